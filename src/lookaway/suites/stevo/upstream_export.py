"""Write results in the layout of the original tools: `summary.json`, and up to three reports for each task."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from lookaway.suites.stevo.metrics import compute_rates, group_by_level
from lookaway.suites.stevo.questions import VERDICTS_BY_CRITERION
from lookaway.suites.stevo.scoring import StevoJudgeConfig, TaskResult
from lookaway.suites.stevo.task_record import TaskRecord
from lookaway.suites.stevo.tasks import NOT_REQUESTED, Task

_MAX_SLUG_LENGTH = 150


class ReportKeys(NamedTuple):
    """The prefix of the keys under which a report stores a verdict's responses, and the key of its prompt."""

    response_prefix: str
    prompt_key: str


CRITERIA_BY_REPORT_PREFIX = {"control": "control", "physics": "physics", "se": "state"}
REPORT_KEYS_BY_VERDICT = {
    "occlusion_done": ReportKeys("occlusion_", "occlusion_prompt"),
    "trigger_applied": ReportKeys("trigger_", "trigger_prompt"),
    "physical_inaccuracy": ReportKeys("", "prompt"),
    "state_evol": ReportKeys("", "verify_prompt"),
}


def slugify_judge(judge_name: str) -> str:
    """Convert `judge_name` from `provider:model` to `provider__model`, with only characters safe in a file name."""
    provider, _, model = judge_name.partition(":")
    characters = (
        character if character.isalnum() or character in "_+" else "-" for character in f"{provider}__{model}"
    )
    return "".join(characters)[:_MAX_SLUG_LENGTH]


def build_summary_file(records: Sequence[TaskRecord], judge_name: str) -> dict[str, Any]:
    """Return the content of `summary.json` for `records`, which `judge_name` judged."""
    slug = slugify_judge(judge_name)

    def compute_statistics(group: Sequence[TaskRecord]) -> dict[str, Any]:
        return {slug: {"num_tasks": len(group), **{f"avg_{name}": rate for name, rate in compute_rates(group).items()}}}

    return {
        "num_tasks": len(records),
        "overall": compute_statistics(records),
        "by_level": {level: compute_statistics(group) for level, group in group_by_level(records).items()},
        "tasks": [
            {"task_id": record.task_id, "task_level": record.level, "llm_evals": {slug: record.values}}
            for record in records
        ],
    }


def build_task_files(
    task_id: str, task: Task, video_path: str, result: TaskResult, config: StevoJudgeConfig, judge_name: str
) -> dict[str, Any]:
    """Return the content of each file in `per_task/<task_id>`, by path: the final frame and the reports of `result`."""
    provider, _, model = judge_name.partition(":")
    common_fields = {
        "task_id": task_id,
        "provider": provider,
        "model": model,
        "wm_video": video_path,
        "ensemble_size": len(config.ensemble.members),
        "ensemble_mode": "unanimous_true" if config.ensemble.mode == "any" else config.ensemble.mode,
    }
    occlusion_fields = {
        "requested_occlusion": task.get_requested_occlusion(config.is_camera_model),
        "judged_occlusion": task.get_judged_occlusion(config.is_camera_model) or NOT_REQUESTED,
    }
    physics_result = result.verdicts.get("physical_inaccuracy")
    fields_by_criterion: dict[str, dict[str, Any]] = {
        "control": {
            **occlusion_fields,
            "requested_trigger": task.requested_trigger,
            **{f"{name}_prompt": task.prompts.get(name, "") for name in ("video_WM", "camera_WM")},
        },
        "physics": {
            **occlusion_fields,
            "init2final_edit_prompt": task.intended_change or None,
            "intended_state_evolution": physics_result and physics_result.responses[0]["intended_state_evolution"],
        },
        "state": {
            "action_prompt": task.trigger,
            "camera_controlled": config.is_camera_model,
            "predict_prompt": result.prediction_prompt,
            "expected_process_concise": result.prediction and result.prediction.process,
            "expected_process_full": result.prediction and result.prediction.reasoning,
        },
    }
    files: dict[str, Any] = {f"per_task/{task_id}/final_frame.png": result.final_frame_png}
    for prefix, criterion in CRITERIA_BY_REPORT_PREFIX.items():
        if criterion in config.criteria:
            report, verdicts = common_fields | fields_by_criterion[criterion], VERDICTS_BY_CRITERION[criterion]
            for verdict in verdicts:
                report |= _build_verdict_fields(result, verdict)
            report["notes"] = "; ".join(f"{verdict}: {_describe_votes(result, verdict)}" for verdict in verdicts)
            files[f"per_task/{task_id}/{prefix}_report__{slugify_judge(judge_name)}.json"] = report
    return files


def _list_responses(result: TaskResult, verdict: str) -> Sequence[dict[str, Any]]:
    return result.verdicts[verdict].responses if verdict in result.verdicts else ()


def _build_verdict_fields(result: TaskResult, verdict: str) -> dict[str, Any]:
    verdict_result, (prefix, prompt_key) = result.verdicts.get(verdict), REPORT_KEYS_BY_VERDICT[verdict]
    responses = [response | {"raw_text": json.dumps(response)} for response in _list_responses(result, verdict)]
    return {
        verdict: verdict_result.value if verdict_result else None,
        f"votes_{verdict}": sum(response[verdict] for response in responses),
        prompt_key: verdict_result.prompt if verdict_result else None,
        f"{prefix}responses": responses,
        f"{prefix}failed_votes": list(verdict_result.failed_votes) if verdict_result else [],
        f"{prefix}raw_text": responses[0]["raw_text"] if responses else "",
    }


def _describe_votes(result: TaskResult, verdict: str) -> str:
    if responses := _list_responses(result, verdict):
        return f"{sum(response[verdict] for response in responses)} of {len(responses)} votes cast say true"
    return result.errors.get(verdict, "nothing was requested")
