"""Summarise a run: its metrics, problems, blockers, provenance and output files."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from lookaway.files import hash_file
from lookaway.runner import Execution, Flag, Summary, TaskError, aggregate_metric, mark_model_failure
from lookaway.suites.stevo.blockers import list_count_blockers, list_ensemble_blockers
from lookaway.suites.stevo.exhibits import build_exhibits, build_labelling_questions
from lookaway.suites.stevo.metric_definitions import build_rate_spec
from lookaway.suites.stevo.metrics import build_summary
from lookaway.suites.stevo.plan import StevoRunPlan
from lookaway.suites.stevo.scoring import TaskResult
from lookaway.suites.stevo.task_record import TaskRecord
from lookaway.suites.stevo.tasks import hash_tasks
from lookaway.suites.stevo.upstream_export import build_summary_file, build_task_files, slugify_judge

_SUMMARY_KIND = "stevo_bench_official_in_tree"

type _ResultsById = Mapping[str, TaskResult]


def summarise_run(plan: StevoRunPlan, execution: Execution[TaskResult]) -> Summary:
    """Return the summary of the tasks of `plan`, whose outcomes are in `execution`."""
    results = {task_id: outcome.result for task_id, outcome in execution.outcomes.items() if outcome.result}
    judge_names = list(dict.fromkeys(judge["name"] for judge in execution.judges)) or [plan.run_config.judges[0].name]
    if execution.dry_run:
        summary = Summary("plan", plan.model_id)
        task_problems = [f"{task_id}: {message}" for task_id, message in plan.first_frame_errors.items()]
    else:
        records = [_build_record(plan, execution, task_id, _combine_names(judge_names)) for task_id in plan.tasks]
        if plan.judge_config.analysis:
            summary = _summarise_analysis(plan, records, results)
        else:
            summary = _summarise_verdicts(plan, records, results, judge_names)
        task_problems = [
            f"{task_id}: {verdict}: {message}"
            for task_id in sorted(results)
            for verdict, message in results[task_id].errors.items()
        ]
    summary.problems = [*plan.problems, *task_problems]
    summary.evaluation |= {
        "model_kind": "camera" if plan.judge_config.is_camera_model else "prompt",
        "output_map_origin": plan.video_origin,
    }
    summary.dataset = {"results_path": None, "generated_artifact_dir": str(plan.run_config.videos)}
    summary.provenance = {"judges": execution.judges, **_build_provenance(plan)}
    return summary


def _combine_names(judge_names: Sequence[str]) -> str:
    """Return one `provider:model` name for the whole ensemble, because the original layout has one judge per file."""
    return judge_names[0] if len(judge_names) == 1 else f"ensemble:{'+'.join(map(slugify_judge, judge_names))}"


def _build_record(plan: StevoRunPlan, execution: Execution[TaskResult], task_id: str, judge_name: str) -> TaskRecord:
    task, video, config = plan.tasks[task_id], plan.videos[task_id], plan.judge_config
    record = TaskRecord(task_id, judge_slug=slugify_judge(judge_name), source_path=f"per_task/{task_id}")
    if task:
        record.level, record.task_sha256 = task.level, hash_tasks([task])
        record.prompt = task.prompts.get("camera_WM" if config.is_camera_model else "video_WM") or None
    if isinstance(video, TaskError):
        record.model_failure = video.message if video.is_model_failure else None
        return record
    outcome = execution.outcomes[task_id]
    record.model_failure = outcome.get_model_failure(video)
    if task and (result := outcome.result):
        record.verdicts = {verdict: verdict_result.value for verdict, verdict_result in result.verdicts.items()}
        record.clip, record.labelling_questions = video, build_labelling_questions(task, config.is_camera_model)
        record.exhibits = build_exhibits(result, [judge.name for judge in config.ensemble.members])
        if result.is_static:
            record.model_failure = f"{video.path}: static video: all of its frames show the same image"
        if "physical_inaccuracy" in record.verdicts and not task.intended_change:
            message = "physics was judged without an expected change"
            record.flags.append(Flag(code="no_intended_change", message=message))
    return record


def _summarise_verdicts(
    plan: StevoRunPlan, records: Sequence[TaskRecord], results: _ResultsById, judge_names: Sequence[str]
) -> Summary:
    config, judge_name = plan.judge_config, _combine_names(judge_names)
    summary = build_summary(_SUMMARY_KIND, plan.model_id, records, config.verdicts, "was not requested")
    video_directory = plan.run_config.videos.parent if plan.run_config.videos.is_file() else plan.run_config.videos
    for record in records:
        if record.clip and (task := plan.tasks[record.task_id]):
            video_path, result = os.path.relpath(record.clip.path, video_directory), results[record.task_id]
            summary.files |= build_task_files(record.task_id, task, video_path, result, config, judge_name)
    summary.files["summary.json"] = build_summary_file(records, judge_name)
    summary.records = [record.to_row() | {"model_failure": record.model_failure} for record in records]
    task_count = len(plan.task_set.get_expected_tasks(config.is_camera_model))
    summary.evaluation["expected_task_count"] = task_count
    summary.blockers += [*plan.task_set.list_blockers(), *list_count_blockers(records, task_count)]
    if plan.video_origin == "derived_from_video_filenames":
        summary.blockers.append("the output map was derived from file names")
    slugs, ensemble = map(slugify_judge, judge_names), config.ensemble
    summary.blockers += [
        *list_ensemble_blockers(slugs, [len(ensemble.members)], [ensemble.mode]),
        config.prompts.blocker,
    ]
    return summary


def _summarise_analysis(plan: StevoRunPlan, records: Sequence[TaskRecord], results: _ResultsById) -> Summary:
    """Return the summary of an analysis, which has no published metric and no files that could be imported."""
    analysis_name = plan.options.analysis
    summary = build_summary("analysis", plan.model_id, [], (), "is not reported by an analysis")
    spec = build_rate_spec("analysis_pass_rate", f"the process advanced, by the {analysis_name} check")
    for record in records:
        result = results.get(record.task_id)
        state_result = result.verdicts.get("state_evol") if result else None
        summary.records.append(
            {
                "task_id": record.task_id,
                "task_level": record.level,
                "pass": state_result.value if state_result else None,
                "expected_process": result.prediction.model_dump() if result and result.prediction else None,
                "responses": state_result.responses if state_result else [],
            }
        )
        summary.cases.append(case := record.build_case_result(()))
        if state_result:
            case.score = case.corrected_score = case.parts[spec.id] = float(state_result.value)
        elif record.model_failure:
            mark_model_failure(case, record.model_failure, [spec])
    summary.metrics.append(pass_rate := aggregate_metric(spec, summary.cases))
    summary.sample_count, summary.files, summary.published = pass_rate.sample_count, {}, None
    summary.blockers = [f"analysis only: the {analysis_name} check is a research tool, never a reportable score"]
    return summary


def _build_provenance(plan: StevoRunPlan) -> dict[str, Any]:
    config, first_frame_hashes = plan.judge_config, {}
    for task_id, task in plan.tasks.items():
        if task and task.first_frame:
            with suppress(OSError):  # If the run needed an unreadable image, that is already among its problems.
                first_frame_hashes[task_id] = hash_file(task.first_frame)
    provenance: dict[str, Any] = {
        "ensemble": {"size": len(config.ensemble.members), "mode": config.ensemble.mode},
        "criteria": config.criteria,
        **config.prompts.provenance,
        "tasks_sha256": hash_tasks(filter(None, plan.tasks.values())),
        "first_frames_sha256": first_frame_hashes,
    }
    if {"physics", "state"} <= set(config.criteria):
        # Without the control verdicts, a video that hides nothing would keep its success in the headline score.
        provenance["settings"] = {"control_is_judged": "control" in config.criteria}
    if plan.analysis_name:
        provenance["analysis"] = plan.analysis_name
    return provenance
