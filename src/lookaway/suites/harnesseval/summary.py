"""Build the summary of a run from the outcomes of its cases."""

import io
import os
from collections import Counter
from typing import Any

import numpy as np

from lookaway.runner import ClipInfo, Execution, Outcome, Summary
from lookaway.suites.harnesseval.audit_files import build_completion_files, build_input_files
from lookaway.suites.harnesseval.exhibits import add_exhibits, format_prompt
from lookaway.suites.harnesseval.metrics import summarise_records
from lookaway.suites.harnesseval.plan import HarnessEvalRunPlan
from lookaway.suites.harnesseval.provenance import build_provenance, get_record_provenance, list_blockers
from lookaway.suites.harnesseval.report import build_leaderboard_files
from lookaway.suites.harnesseval.rollouts import Rollout
from lookaway.suites.harnesseval.score_files import UNSCORED_CASES_FILE, ScoreRecord, UnscoredCase, build_score_file
from lookaway.suites.harnesseval.skill_plans import build_default_plan
from lookaway.suites.harnesseval.skill_result import RolloutResult


def summarise_run(run_plan: HarnessEvalRunPlan, execution: Execution[RolloutResult]) -> Summary:
    """Return the metrics, problems, blockers and output files of the `execution` of `run_plan`."""
    provenance = build_provenance(run_plan, execution)
    problems = _collect_problems(run_plan, execution)
    if execution.dry_run:
        families = [rollout.task.family for rollout in run_plan.rollouts]
        families += [issue.family for issue in run_plan.manifest_issues if issue.family]
        summary = Summary("plan", run_plan.model_id, evaluation={"case_counts": dict(Counter(families))})
    else:
        summary = _summarise_scores(run_plan, execution, provenance, problems)
        _add_case_details(run_plan, execution, summary)
    summary.problems = [f"{case_id}: {message}" for case_id, messages in problems.items() for message in messages]
    summary.blockers, summary.provenance = list_blockers(run_plan, execution), provenance
    summary.dataset = {"is_official": run_plan.manifest.is_public_set, "task_count": len(run_plan.manifest.tasks)}
    summary.files |= build_input_files(run_plan, execution)
    return summary


def _collect_problems(run_plan: HarnessEvalRunPlan, execution: Execution[RolloutResult]) -> dict[str, list[str]]:
    """Return the error messages of each selected case that has any, by case id."""
    problems: dict[str, list[str]] = {}
    for issue in run_plan.manifest_issues:
        problems.setdefault(issue.case_id, []).append(issue.message)
    for rollout in run_plan.rollouts:
        case_id = rollout.task.case_id
        outcome, messages = execution.outcomes.get(case_id, Outcome()), [issue.message for issue in rollout.issues]
        if outcome.problem:
            messages.append(outcome.problem)
        if execution.dry_run:
            messages += run_plan.unscorable_reasons.get(case_id, ())
        elif outcome.result:
            plan = run_plan.skill_plans[case_id]
            required_ids = plan.get_skill_ids("core") + (
                [] if run_plan.is_portable else plan.get_skill_ids("observation")
            )
            messages += [
                f"{skill.skill_id}: {'; '.join(map(str, skill.notes)) or f'no score ({skill.status})'}"
                for skill in outcome.result.skills
                if skill.skill_id in required_ids and skill.score is None
            ]
        if messages:
            problems[case_id] = messages
    return problems


def _summarise_scores(
    run_plan: HarnessEvalRunPlan,
    execution: Execution[RolloutResult],
    provenance: dict[str, Any],
    problems: dict[str, list[str]],
) -> Summary:
    model_id, manifest = run_plan.model_id, run_plan.manifest
    records, scored_ids, files = [], [], dict[str, Any]()
    unscored_cases = [
        UnscoredCase(
            case_id=issue.case_id,
            model_id=model_id,
            family=issue.family,
            reason=issue.message,
            is_model_failure=False,
            task_sha256=manifest.case_hashes.get(issue.case_id),
        )
        for issue in run_plan.manifest_issues
        if issue.family
    ]
    for rollout in run_plan.rollouts:
        task, outcome = rollout.task, execution.outcomes.get(rollout.task.case_id, Outcome())
        failure_reason, relative_path = (
            _get_failure_reason(rollout, outcome),
            f"{model_id}/{task.family}/{task.case_id}",
        )
        if outcome.result and rollout.video and isinstance(clip_info := execution.clips[rollout.video], ClipInfo):
            record_provenance = get_record_provenance(run_plan, task, provenance) | {"video": clip_info.model_dump()}
            plan = run_plan.skill_plans[task.case_id]
            document = build_score_file(task, model_id, plan, outcome.result, record_provenance)
            document["paths"] = {"output_video": os.path.relpath(rollout.video.path, run_plan.run_config.videos)}
            records.append(record := ScoreRecord.model_validate(document))
            if outcome.result.poses:
                np.savez(archive := io.BytesIO(), cam_c2w=outcome.result.poses.cam_c2w)
                pose_directory = "portable_poses" if run_plan.is_portable else "poses"
                files[f"{pose_directory}/{relative_path}.pose.npz"] = archive.getvalue()
            if (record.case_score if run_plan.is_portable else record.final_score).score is not None:
                scored_ids.append(task.case_id)
                files[f"evaluation/rollout_scores/{relative_path}.scores.json"] = document
                continue
            failure_reason = record.disqualifying_flag.message if record.disqualifying_flag else None
        skill_plan = run_plan.skill_plans.get(task.case_id) or build_default_plan(task)
        unscored_cases.append(
            UnscoredCase(
                case_id=task.case_id,
                model_id=model_id,
                family=task.family,
                reason=failure_reason or problems.get(task.case_id, ["the case was not run"])[-1],
                is_model_failure=failure_reason is not None,
                skill_ids=skill_plan.get_skill_ids(),
                scene=task.scene,
                task_sha256=manifest.case_hashes.get(task.case_id),
            )
        )
    summary = summarise_records("official_python", records, unscored_cases, model_id, is_portable=run_plan.is_portable)
    leaderboard_files = build_leaderboard_files(summary.files["official_report.json"])
    files |= {f"evaluation/{name}": content for name, content in leaderboard_files.items()}
    if unscored_cases:
        unscored_path = f"evaluation/rollout_scores/{model_id}/{UNSCORED_CASES_FILE}"
        files[unscored_path] = [case.model_dump() for case in unscored_cases]
    summary.files |= files | build_completion_files(records, scored_ids, problems)
    return summary


def _get_failure_reason(rollout: Rollout, outcome: Outcome[RolloutResult]) -> str | None:
    """Return why the model's files for `rollout` are missing or invalid, or None if they are valid."""
    if issue := next((issue for issue in rollout.issues if issue.is_model_failure), None):
        return issue.message
    return outcome.get_model_failure(rollout.video, *rollout.segments) if rollout.video else None


def _add_case_details(run_plan: HarnessEvalRunPlan, execution: Execution[RolloutResult], summary: Summary) -> None:
    """Give each case of `summary` its prompt, its video and its exhibits for the report."""
    rollouts = {rollout.task.case_id: rollout for rollout in run_plan.rollouts}
    ensembles = run_plan.scoring_config.ensembles if run_plan.scoring_config else {}
    judge_names = {skill_id: [judge.name for judge in ensemble.members] for skill_id, ensemble in ensembles.items()}
    for case in summary.cases:
        if (rollout := rollouts.get(case.case_id)) is None:
            continue
        case.prompt, result = format_prompt(rollout.task), execution.outcomes.get(case.case_id, Outcome()).result
        if result and rollout.video and isinstance(clip_info := execution.clips[rollout.video], ClipInfo):
            case.clip = rollout.video
            add_exhibits(case, rollout.task, result, clip_info, judge_names)
