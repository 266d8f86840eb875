"""Measure a judge's error rates by asking it the suites' questions about videos with known answers."""

from collections.abc import Iterable
from pathlib import Path

from lookaway.api.calibration_scenes import PreparedFootage, prepare_footage, render_scenes
from lookaway.api.run import StrPath, parse_name_list
from lookaway.api.run_recorder import RunRecorder
from lookaway.calibration.cases import build_trials, load_calibrated_suite, select_questions
from lookaway.calibration.results import load_calibration, save_calibration
from lookaway.calibration.summary import BENCHMARK, summarise_calibration
from lookaway.errors import UsageError
from lookaway.files import remove_stale_temporary_files
from lookaway.judges import JudgeEnsemble, JudgeSpec, open_judge
from lookaway.results import Scorecard
from lookaway.runner import ExecutionConfig, JudgeConfig, Progress, Summary, execute_cases
from lookaway.workers import run_blocking

MAX_SCENE_COUNT = 1000


def calibrate(
    judge: str | JudgeSpec,
    *,
    out: StrPath,
    videos: StrPath | None = None,
    count: int = 16,
    limit: int = 16,
    seed: int = 0,
    only: str | Iterable[str] = (),
    prompts: StrPath | None = None,
    ensemble_size: int = 1,
    probe: bool = True,
    overwrite: bool = False,
    dry_run: bool = False,
    workers: int | None = None,
    concurrency: int = JudgeConfig.concurrency,
    rpm: float | None = None,
    max_calls: int | None = None,
    progress: Progress | None = None,
) -> Scorecard:
    """Measure the error rates of `judge` on videos with injected faults, and return the scorecard.

    The videos show `count` scenes rendered from `seed`, and up to `limit` of the user's `videos`. They are written to
    `out` with the scorecard. `only` selects suites or question ids, `prompts` overrides the templates of one suite, and
    `ensemble_size` is the number of votes on each question. The other parameters are those of `run`.

    The results are stored, and later runs with this judge report them. The scorecard is not `ok` if the judge is no
    better than chance. Raises `UsageError` for an invalid argument, and `LookawayError` if no video is usable.
    """
    _check_ranges(seed, limit, count, has_videos=bool(videos))
    spec, progress = JudgeSpec(judge) if isinstance(judge, str) else judge, progress or Progress()
    execution_config = ExecutionConfig(workers=workers)
    judge_config = JudgeConfig(concurrency=concurrency, rpm=rpm, max_calls=max_calls, probe=probe, overwrite=overwrite)
    questions_by_suite, ensemble = (
        select_questions(parse_name_list(only)),
        JudgeEnsemble.from_judges([spec], ensemble_size),
    )
    questions = [question for suite_questions in questions_by_suite.values() for question in suite_questions]
    if prompts and len(questions_by_suite) > 1:
        suite_names = ", ".join(questions_by_suite)
        raise UsageError(f"--prompts replaces the prompts of one suite; select one of {suite_names} with --only")
    if videos and not any(question.supports_footage for question in questions):
        raise UsageError("none of the questions in --only applies to footage; omit --videos or --only")
    recorder, output_directory = RunRecorder(BENCHMARK, Path(out), dry_run=dry_run), Path(out).absolute()
    with recorder.record_failure("calibration"):
        # An invalid judge, a missing API key or a stored calibration of a newer format is reported before rendering.
        run_blocking((opened_judge := open_judge(spec)).close())
        load_calibration(opened_judge.identity())
        suites = [
            load_calibrated_suite(name, suite_questions, Path(prompts) if prompts else None)
            for name, suite_questions in questions_by_suite.items()
        ]
        footage = PreparedFootage([], [], {})
        if videos:
            footage = prepare_footage(Path(videos), output_directory, limit, progress, workers)
        scenes = render_scenes(output_directory, seed, count, questions, progress, workers) + footage.scenes
        remove_stale_temporary_files(output_directory, recursive=True)
        trials = build_trials(scenes, suites, ensemble)
        cases = [trial.case for trial in trials]
        execution = execute_cases(cases, execution_config, judge_config, progress, dry_run=dry_run)
        if dry_run:
            summary = Summary("plan", spec.name, problems=footage.problems, dataset=footage.dataset)
            return recorder.write_results(summary, execution.work)
        summary, results = summarise_calibration(trials, execution, ensemble)
        save_calibration(execution.judges[0], results)
    execution.merge_into_summary(summary)
    summary.problems += footage.problems
    summary.dataset = {"seed": seed, "count": count, **footage.dataset}
    return recorder.write_results(summary, execution.work)


def _check_ranges(seed: int, limit: int, count: int, *, has_videos: bool) -> None:
    if seed < 0:
        raise UsageError(f"--seed must be at least 0, got {seed}")
    if limit < 1:
        raise UsageError(f"--limit must be at least 1, got {limit}")
    if not (0 if has_videos else 1) <= count <= MAX_SCENE_COUNT:
        raise UsageError(f"--count must be from 1 (or 0 with --videos) to {MAX_SCENE_COUNT}, got {count}")
