"""Build the audit files that WorldFoundry's runner writes for a run."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from lookaway.runner import ClipInfo, Execution
from lookaway.suites.harnesseval.manifest import InputIssue
from lookaway.suites.harnesseval.plan import HarnessEvalRunPlan
from lookaway.suites.harnesseval.score_files import ScoreRecord
from lookaway.suites.harnesseval.skill_result import RolloutResult
from lookaway.video import VideoError

SELECTED_MANIFEST_FILE = "selected_manifest.json"


def build_input_files(run_plan: HarnessEvalRunPlan, execution: Execution[RolloutResult]) -> dict[str, Any]:
    """Return the audit of all inputs of `run_plan`, and its selected cases and plans, by relative path."""
    manifest, rows = run_plan.manifest, list[dict[str, Any]]()
    for rollout in run_plan.model_rollouts.rollouts:
        task, issues = rollout.task, list(rollout.issues)
        clip_info = execution.clips.get(rollout.video) if rollout.video else None
        if isinstance(clip_info, VideoError):
            issues.append(InputIssue("invalid_video", str(clip_info), task.case_id))
        rows.append(
            {
                "case_id": task.case_id,
                "model_id": run_plan.model_id,
                **task.taxonomy.model_dump(),
                "status": "invalid" if issues else "ok",
                "issues": [issue.code for issue in issues],
                "messages": [issue.message for issue in issues],
                "video": clip_info.model_dump() if isinstance(clip_info, ClipInfo) else None,
            }
        )
    invalid_rows = [row for row in rows if row["issues"]]
    issue_codes = [code for row in rows for code in row["issues"]] + [issue.code for issue in manifest.issues]
    selected_ids = {rollout.task.case_id for rollout in run_plan.rollouts}
    unmatched_paths = run_plan.model_rollouts.unmatched_paths
    return {
        "inventory/rollout_matrix.jsonl": rows,
        "inventory/INPUT_AUDIT.json": {
            "schema_version": "harnesseval.inventory",
            "status": "failed" if issue_codes else "passed",
            "case_count": len(rows),
            "model_count": 1,
            "expected_rollout_count": len(rows),
            "valid_rollout_count": len(rows) - len(invalid_rows),
            "invalid_rollout_count": len(invalid_rows),
            "family_case_counts": dict(Counter(task.family for task in manifest.tasks)),
            "issue_counts": dict(Counter(issue_codes)),
            "manifest_issues": [asdict(issue) for issue in manifest.issues],
            "unexpected_rollouts": [os.path.relpath(path, run_plan.run_config.videos) for path in unmatched_paths],
            "invalid_rollouts": invalid_rows,
        },
        SELECTED_MANIFEST_FILE: manifest.build_subset(selected_ids),
        "skill_plan.json": {
            "cases": [plan.model_dump() for case_id, plan in run_plan.skill_plans.items() if case_id in selected_ids]
        },
    }


def build_completion_files(
    records: Sequence[ScoreRecord], scored_ids: Sequence[str], problems: Mapping[str, list[str]]
) -> dict[str, Any]:
    """Return the files that list the skill results of `records`, the `scored_ids` and the other cases' `problems`."""
    skill_audits: dict[str, list[dict[str, Any]]] = {}
    for record in records:
        for skill in record.skills:
            entry = {"case_id": record.case_id, **skill.model_dump(include={"status", "score", "notes"})}
            skill_audits.setdefault(f"skill_audits/{skill.skill_id}.json", []).append(entry)
    blocked_cases = {case_id: problems[case_id] for case_id in problems.keys() - set(scored_ids)}
    return {
        **skill_audits,
        "score_execution.json": {"scored": scored_ids, "blocked": blocked_cases},
        "completion_audit.json": {
            "status": "failed" if problems else "passed",
            "expected_count": len(scored_ids) + len(blocked_cases),
            "scored_count": len(scored_ids),
            "missing_case_ids": sorted(blocked_cases),
        },
    }
