"""Computes metrics for any videos, without a suite."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, override

from pydantic import BaseModel

from lookaway.api.run import StrPath, parse_name_list
from lookaway.errors import UsageError
from lookaway.files import walk_directory
from lookaway.perception.measurement import Measurement
from lookaway.perception.metrics import VideoMetric, list_metric_names, load_metric
from lookaway.perception.model_registry import NetworkSpec
from lookaway.perception.pixels import VideoLength
from lookaway.runner import Case, CaseContext, ExecutionConfig, ModelResources, Progress, execute_cases
from lookaway.video import Clip, select_video_files
from lookaway.workers import devices


class MeasuredVideo(BaseModel):
    """The metrics of one video, or the `error` that prevented them."""

    video: str
    width: int | None = None
    height: int | None = None
    frame_count: int | None = None
    duration: float | None = None
    metrics: dict[str, float] = {}
    methods: dict[str, str] = {}
    warnings: list[str] | None = None
    """Why the values are not comparable with published ones, if `allow_unknown_weights` admitted other weights."""
    error: str | None = None


def measure(
    videos: StrPath | Iterable[StrPath],
    metrics: str | Iterable[str] = ("flickering", "dynamic"),
    *,
    fps: float | None = None,
    weights_root: StrPath | None = None,
    allow_unknown_weights: bool = False,
    workers: int | None = None,
    executor: str = "local",
    ray_address: str | None = None,
    device: str | None = None,
    timeout: float = ExecutionConfig.timeout,
    progress: Progress | None = None,
) -> list[MeasuredVideo]:
    """Compute `metrics` for each of `videos`, and return one result per video, in order.

    A video that cannot be measured has an `error` in its result, and does not affect the others.

    Args:
        videos: Video files, or directories that are searched for videos.
        metrics: Registered metric names, as a list or separated by commas.
        fps: The frame rate at which a directory of images is read as a video.
        weights_root: The directory of the protocols' weights. By default they are downloaded from the model hub.
        allow_unknown_weights: Accept weights whose hashes differ from the protocols', and record that in `warnings`.
        workers: The number of worker processes. By default there is one per GPU, or one per core.
        executor: "local" or "ray".
        ray_address: The Ray cluster to join. By default the "ray" executor starts one.
        device: "cpu", "cuda" or "cuda:N". By default the GPUs are used only if a metric uses a protocol's network.
        timeout: The time limit for one video, in seconds.
        progress: Receives the number of finished videos, and messages about the weights.

    Raises:
        UsageError: A metric name or another argument is invalid.
        LookawayError: A required package extra or weight file is missing or invalid.
    """
    selected_metrics = {name: load_metric(name) for name in parse_name_list(metrics)}
    if not selected_metrics:
        raise UsageError(f"metrics must name at least one of: {', '.join(list_metric_names())}")
    networks = [
        model for metric in selected_metrics.values() for model in metric.models if isinstance(model, NetworkSpec)
    ]
    if not networks and (weights_root is not None or allow_unknown_weights):
        option = "--allow-unknown-weights" if weights_root is None else "--weights-root"
        raise UsageError(
            f"{option} has no effect, because none of {', '.join(selected_metrics)} uses a protocol's network"
        )
    progress = progress or Progress()
    device = devices.select_device(device, is_official=bool(networks), is_remote=bool(ray_address))
    execution_config = ExecutionConfig(
        workers=workers, timeout=timeout, executor=executor, ray_address=ray_address, device=device
    )
    resources = ModelResources(
        device=device,
        weights_root=None if weights_root is None else Path(weights_root).expanduser(),
        allow_unknown_weights=allow_unknown_weights,
        show_notice=progress.notice,
    )
    measurements = _create_measurements(selected_metrics, networks, resources)
    for warning in resources.blockers:
        progress.notice(warning)

    async def measure_video(path: str, clip: Clip, context: CaseContext) -> MeasuredVideo:
        readings = await context.measure(clip, VideoLength(), *measurements.values())
        values = {}
        for name, metric in selected_metrics.items():
            if (value := metric.extract_value(readings[measurements[name]])) is None:
                frame_count = readings[VideoLength()].frame_count
                return MeasuredVideo(
                    video=path, error=f"{path}: {name} is undefined for this {frame_count}-frame video"
                )
            values[name] = value
        return MeasuredVideo(
            video=path,
            width=context.get_clip_info(clip).width,
            height=context.get_clip_info(clip).height,
            frame_count=readings[VideoLength()].frame_count,
            duration=round(readings[VideoLength()].duration, 6),
            metrics=values,
            methods={name: measurement.method for name, measurement in measurements.items()},
            warnings=resources.blockers or None,
        )

    arguments = [videos] if isinstance(videos, str | os.PathLike) else videos
    paths = [path for argument in arguments for path in _find_videos(argument, fps)]
    clips = {path: Clip(Path(path), fps) for path in paths}
    cases = [Case(path, partial(measure_video, path, clip), (clip,)) for path, clip in clips.items()]
    outcomes = execute_cases(cases, execution_config, progress=_CountOnlyProgress(progress)).outcomes
    return [outcomes[path].result or MeasuredVideo(video=path, error=outcomes[path].problem) for path in paths]


class _CountOnlyProgress(Progress):
    """Forwards the counts to `progress`, but not the messages about videos, which the results already contain."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    @override
    def update(self, done: int, total: int) -> None:
        self._progress.update(done, total)


def _create_measurements(
    metrics: Mapping[str, VideoMetric[Any]], networks: Iterable[NetworkSpec], resources: ModelResources
) -> dict[str, Measurement[Any]]:
    """Fetch the weights that `metrics` require, including `networks`, and return each metric's measurement by name."""
    for name, metric in metrics.items():
        for extra in metric.extras:
            extra.check_installed(f"the metric {name}")
    resources.fetch_resources(*networks)
    return {
        name: metric.create_measurement(
            *(
                resources[model] if isinstance(model, NetworkSpec) else resources.fetch_model(model)
                for model in metric.models
            )
        )
        for name, metric in metrics.items()
    }


def _find_videos(path: StrPath, fps: float | None) -> list[str]:
    """Return the videos under the directory `path`, or `path` itself if there are none."""
    return [str(video) for _, _, files in walk_directory(Path(path)) for video in select_video_files(files, fps)] or [
        os.fspath(path)
    ]
