"""`lookaway.probe`: runs the video-fidelity probe on one judge."""

import secrets
from dataclasses import replace
from pathlib import Path

from lookaway.api.run import StrPath
from lookaway.api.run_recorder import RunRecorder
from lookaway.errors import UsageError
from lookaway.judges import CallBudget, Judge, JudgeClient, JudgeSpec, open_judge
from lookaway.judges.probe import CHECKS, ORDER_CHECKS, ProbeResult, RequestShape, run_probe
from lookaway.results import Scorecard
from lookaway.runner import JudgeConfig, Progress
from lookaway.suites import probe_benchmark
from lookaway.video import Clip, open_video
from lookaway.workers import run_blocking

_MAX_FRAME_COUNT = 10_000
_CONCURRENCY = 16
"""The checks need four concurrent calls, even after throttling has halved the limit twice."""


def probe(
    judge: str | JudgeSpec,
    *,
    out: StrPath,
    like: StrPath | None = None,
    frames: int = RequestShape.frames,
    gate: StrPath | None = None,
    seed: int | None = None,
    rpm: float | None = None,
    max_calls: int | None = None,
    progress: Progress | None = None,
) -> Scorecard:
    """Check that frames reach `judge` completely and in order, and write the run directory `out`.

    Args:
        like: A video whose duration, size and frame rate the real-length checks use.
        frames: The number of images in the real-length checks, for a judge that receives frames.
        gate: A TOML file that names the checks to run, all of which must pass.
        seed: Determines the colours. The default is a random seed, which is recorded.
        rpm: The maximum number of calls per minute.
        max_calls: The maximum number of calls.
        progress: Receives progress updates.

    Returns the scorecard, which is `ok` only if the verdict is PASS.
    Raises `UsageError` for an invalid argument, and `LookawayError` if `like` or `gate` cannot be read.
    """
    if not 0 < frames <= _MAX_FRAME_COUNT:
        raise UsageError(f"--frames must be from 1 to {_MAX_FRAME_COUNT:,}, got {frames}")
    judge_config = JudgeConfig(concurrency=_CONCURRENCY, rpm=rpm, max_calls=max_calls)
    recorder, budget = RunRecorder(probe_benchmark.BENCHMARK, Path(out)), CallBudget(judge_config.max_calls)
    spec = JudgeSpec(judge) if isinstance(judge, str) else judge

    async def probe_judge() -> ProbeResult:
        opened_judge = open_judge(spec)
        try:
            shape = _build_shape(opened_judge, frames, like)
            required_names = probe_benchmark.read_gate(Path(gate), spec.name, opened_judge.form).cells if gate else ()
            return await run_probe(
                JudgeClient(opened_judge, budget, judge_config.concurrency, judge_config.rpm),
                shape,
                secrets.randbelow(2**31) if seed is None else seed,
                ("media-arrives", *ORDER_CHECKS) if gate else CHECKS,
                required_names,
                (progress or Progress()).update,
            )
        finally:
            await opened_judge.close()

    with recorder.record_failure("probe"):
        result = run_blocking(probe_judge())
    return recorder.write_results(probe_benchmark.summarise_probe(result), budget.get_usage())


def _build_shape(judge: Judge, frame_count: int, reference_path: StrPath | None) -> RequestShape:
    shape = RequestShape(judge.form != "frames", frame_count)
    if shape.whole and (frame_count != RequestShape.frames or judge.spec.max_frames):
        option = "--max-frames" if judge.spec.max_frames else "--frames"
        raise UsageError(f"{option} has no effect, because {judge.spec.name} receives video; add --judge-input frames")
    if reference_path is not None:
        video = open_video(Clip(Path(reference_path)))
        shape = replace(
            shape, size=(video.width, video.height), seconds=video.timeline.duration, fps=video.timeline.fps
        )
    return shape.limit_images(judge.spec.max_frames)
