"""Score videos on a suite, or import the results of the suite's original tools."""

import os
from collections.abc import Iterable, Mapping
from copy import replace
from pathlib import Path
from typing import Any, get_args

from lookaway.api.run_recorder import RunRecorder
from lookaway.calibration.results import build_calibration_provenance
from lookaway.errors import UsageError
from lookaway.judges import JudgeSpec
from lookaway.plugins import build_unknown_name_error, filter_accepted_kwargs
from lookaway.results import Scorecard
from lookaway.runner import (
    ExecutionConfig,
    JudgeConfig,
    ModelResources,
    Plan,
    Progress,
    RunConfig,
    Selection,
    Suite,
    Summary,
    execute_cases,
    load_suite,
    resolve_task_path,
)
from lookaway.runner.config import Profile
from lookaway.runner.plugin_checks import add_model_failures, check_plan
from lookaway.runner.settings import reject_options
from lookaway.runner.stale_videos import StaleVideoDetector
from lookaway.video import is_video_file
from lookaway.workers.devices import select_device

StrPath = str | os.PathLike[str]


def run(
    suite: str,
    *,
    tasks: StrPath | None = None,
    videos: StrPath | None = None,
    out: StrPath,
    judge: str | JudgeSpec | Iterable[str | JudgeSpec] | None = None,
    ensemble_size: int | None = None,
    ensemble_mode: str = JudgeConfig.ensemble_mode,
    all_votes: bool = False,
    probe: bool = True,
    overwrite: bool = False,
    model_id: str | None = None,
    only: str | Iterable[str] = (),
    limit: int | None = None,
    profile: Profile = "portable",
    prompts: StrPath | None = None,
    fps: float | None = None,
    dry_run: bool = False,
    strict: bool = False,
    fixture: bool = False,
    report_videos: bool = True,
    workers: int | None = None,
    executor: str = "local",
    ray_address: str | None = None,
    device: str | None = None,
    memory: float | None = None,
    weights_root: StrPath | None = None,
    allow_unknown_weights: bool = False,
    programs: Mapping[str, StrPath] | None = None,
    timeout: float = ExecutionConfig.timeout,
    concurrency: int = JudgeConfig.concurrency,
    rpm: float | None = None,
    max_calls: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Scorecard:
    """Score `videos` on the `tasks` of `suite`, write the run directory `out`, and return its scorecard.

    Each keyword has the meaning of the `lookaway run` option of the same name. `probe=False` is `--no-probe`,
    `report_videos=False` is `--no-report-videos`, and `options` are suite-specific. `judge` may be a list, for an
    ensemble. `progress` receives notices and progress updates.

    Cases that fail are listed in the scorecard, whose `ok` is then False. Raises `UsageError` for an invalid option or
    one that cannot have an effect, and `LookawayError` for a problem that prevents the whole run.
    """
    if fixture:
        run_options = {"tasks": tasks, "videos": videos, "dry_run": dry_run, "only": only, "limit": limit, **options}
        flags = {_format_flag(name): value for name, value in run_options.items()}
        reject_options(flags, "--fixture scores a built-in sample")
        return import_results(suite, out=out, strict=strict, fixture=True)
    if videos is None:
        raise UsageError("missing option --videos: pass the directory of the model's videos, or one video")
    if profile not in get_args(Profile.__value__):
        raise build_unknown_name_error("profile", profile, get_args(Profile.__value__))
    reject_options({"--program": programs and profile != "official"}, "only --profile official runs external programs")
    progress, is_remote, suite_instance = progress or Progress(), bool(ray_address), load_suite(suite)
    is_official = profile == "official" and not options.get("score_cached")
    execution_config = ExecutionConfig(
        workers=workers,
        executor=executor,
        ray_address=ray_address,
        timeout=timeout,
        device=select_device(device, is_official=is_official, is_remote=is_remote),
        memory=memory,
    )
    judge_config = JudgeConfig(
        judges=_resolve_judges(judge, suite_instance.default_judge),
        ensemble_size=ensemble_size,
        ensemble_mode=ensemble_mode,
        all_votes=all_votes,
        prompts=None if prompts is None else Path(prompts),
        probe=probe,
        overwrite=overwrite,
        concurrency=concurrency,
        rpm=rpm,
        max_calls=max_calls,
        device=None if is_remote else device,
    )
    resources = ModelResources(
        device=execution_config.device,
        weights_root=None if weights_root is None else Path(weights_root).expanduser(),
        allow_unknown_weights=allow_unknown_weights,
        programs=programs or {},
        timeout=timeout / 2,  # An external program that hangs must leave time for the video's other measurements.
        show_notice=progress.notice,
    )
    run_config = RunConfig(
        tasks=resolve_task_path(suite_instance, tasks or suite_instance.find_default_tasks(Path(videos))),
        videos=Path(videos),
        out=Path(out),
        model_id=model_id,
        fps=fps,
        profile=profile,
        selection=Selection(only=parse_name_list(only), limit=limit),
        judge_config=judge_config,
        options=options,
        kit=resources,
    )
    recorder = RunRecorder(suite_instance.benchmark, run_config.out, strict=strict and not dry_run, dry_run=dry_run)
    with recorder.record_failure("plan" if dry_run else "official_python"):
        summary, work = _score_suite(suite_instance, run_config, execution_config, progress, dry_run=dry_run)
    if not report_videos:
        for case in summary.cases:
            case.clip = None
    return recorder.write_results(summary, work)


def import_results(
    suite: str,
    path: StrPath | None = None,
    *,
    out: StrPath,
    model_id: str | None = None,
    strict: bool = False,
    fixture: bool = False,
    **options: Any,
) -> Scorecard:
    """Score what the original tools of `suite` wrote at `path`, write the run to `out`, and return its scorecard.

    `model_id` selects one of several models in the results. With `strict`, the scorecard is not `ok` if the primary
    metric is unavailable. With `fixture`, a built-in synthetic sample is scored instead. `options` are suite-specific.

    Raises `UsageError` for an invalid option, and `LookawayError` if the results cannot be read.
    """
    if fixture == (path is not None):
        raise UsageError("pass either the path of the results to import, or --fixture")
    suite_instance = load_suite(suite)
    accepted_options = {} if fixture else filter_accepted_kwargs(suite_instance.import_results, options)
    if unknown_names := [name for name in options if name not in accepted_options]:
        raise UsageError(f"{_format_flag(unknown_names[0])} does not apply to this import")
    recorder = RunRecorder(suite_instance.benchmark, Path(out), strict=strict, imported=True)
    with recorder.record_failure("result_normalizer"):
        if path is None:
            summary = suite_instance.build_fixture_summary()
        else:
            summary = suite_instance.import_results(Path(path), model_id, **options)
    return recorder.write_results(summary, {})


def parse_name_list(values: str | Iterable[str]) -> tuple[str, ...]:
    """Return the distinct names in `values`, so that `"a, b"` and `["a", "b"]` are equivalent."""
    items = (values if isinstance(values, str) else ",".join(values)).split(",")
    return tuple(dict.fromkeys(filter(None, map(str.strip, items))))


def _score_suite(
    suite: Suite, run_config: RunConfig, execution_config: ExecutionConfig, progress: Progress, *, dry_run: bool
) -> tuple[Summary, dict[str, int]]:
    """Plan and execute a run, and return its summary with the provenance that all suites share, and its work counts."""
    resources = run_config.kit
    if not suite.uses_networks:
        network_flags = {
            "--profile official": run_config.profile == "official",
            "--weights-root": resources.weights_root,
            "--allow-unknown-weights": resources.allow_unknown_weights,
        }
        reject_options(network_flags, f"{suite.benchmark.name} uses no perception networks")
    plan = suite.plan(run_config)
    check_plan(run_config, plan)
    _reject_unused_options(run_config, plan)
    for notice in plan.notices:
        progress.notice(notice)
    execution = execute_cases(
        plan.cases,
        execution_config
        if resources.provenance
        else replace(execution_config, device="cpu"),  # Only networks use GPUs.
        run_config.judge_config,
        progress,
        extra_clips=plan.extra_clips,
        find_stale_videos=StaleVideoDetector(suite, run_config.tasks, run_config.model_id).find_stale_videos,
        dry_run=dry_run,
    )
    summary = plan.summarise(execution)
    add_model_failures(run_config, plan, execution, summary)
    summary.blockers += resources.blockers
    execution.merge_into_summary(summary)
    for key, value in resources.provenance.items():
        summary.provenance[key] = summary.provenance.get(key, {}) | value if isinstance(value, dict) else value
    if settings := run_config.settings | summary.provenance.get("settings", {}):
        summary.provenance["settings"] = settings
    summary.provenance |= build_calibration_provenance(summary.provenance)
    return summary, execution.work


def _reject_unused_options(run_config: RunConfig, plan: Plan[Any]) -> None:
    config = run_config.judge_config
    if run_config.fps:
        videos = [clip for case in plan.cases for clip in case.clips if clip.path.is_relative_to(run_config.videos)]
        is_ignored = videos and all(is_video_file(clip.path) for clip in videos)
        reject_options({"--fps": is_ignored}, "it applies only to directories of frames; a video file has its own rate")
    if not (config.judges or run_config.options.get("backend_config") or any(case.questions for case in plan.cases)):
        # A network of the official profile can have a prompt too.
        flags = {"--prompts": config.prompts and not run_config.kit.provenance, "--max-calls": config.max_calls}
        reject_options(config.get_ensemble_flags() | config.get_call_flags() | flags, "this run has no judge")
    # A suite that builds its own ensemble, as STEVO-Bench's analyses do, may still read --all-votes.
    if "ensemble" not in run_config.applied_options and run_config.judges:
        reject_options(config.get_ensemble_flags() | {"--all-votes": False}, "this suite does not vote")


def _resolve_judges(
    judges: str | JudgeSpec | Iterable[str | JudgeSpec] | None, default_name: str | None
) -> tuple[JudgeSpec, ...]:
    """Return `judges` as `JudgeSpec`s. A spec with an empty name configures the judge `default_name`."""
    entries = [judges] if isinstance(judges, str | JudgeSpec) else list(judges or ())
    specs = [JudgeSpec(entry) if isinstance(entry, str) else entry for entry in entries or [""]]
    if default_name is None and any(not spec.name and spec != JudgeSpec("") for spec in specs):
        raise UsageError("this suite has no default judge, so the judge options require --judge")
    return tuple(replace(spec, name=name) for spec in specs if (name := spec.name or default_name))


def _format_flag(keyword: str) -> str:
    return f"--{keyword.replace('_', '-')}"
