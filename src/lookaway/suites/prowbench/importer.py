"""Score the tracks and camera trajectories that PROWBench's tools, or any other tools, wrote."""

import math
from pathlib import Path
from typing import Annotated

import msgspec

from lookaway.errors import LookawayError, UsageError, format_truncated_list
from lookaway.fields import is_safe_name
from lookaway.files import decode_struct, read_struct, read_text
from lookaway.runner import Summary, TaskError
from lookaway.suites.prowbench.alignment import Alignment, Crop, ShortVideoError, VideoGeometry
from lookaway.suites.prowbench.camera import get_true_trajectory, has_opencv_axes
from lookaway.suites.prowbench.dataset import DatasetOptions, View, find_dataset
from lookaway.suites.prowbench.ground_truth import GroundTruth, read_ground_truths
from lookaway.suites.prowbench.matching import FIRST_SEEDED_TRACK_ID, TrackSet
from lookaway.suites.prowbench.metric_definitions import EVIDENCE_KINDS, EvidenceKind, list_computable_metrics
from lookaway.suites.prowbench.summary import MetricSelection, build_summary
from lookaway.suites.prowbench.trajectories import FrameIndex, FrameRate, find_trajectory_file, read_trajectory
from lookaway.suites.prowbench.view_result import ViewResult, list_undefined_metrics

MAX_TRACK_COUNT = 5000
_DIRECTORY_NAMES = {"tracks": "preds", "camera": "camera_traj"}
_Count = Annotated[float, msgspec.Meta(ge=1, le=10**7, multiple_of=1)]


class ImportOptions(DatasetOptions):
    """The options of `lookaway import prowbench`."""

    tasks: Path | None = None
    """The dataset that the imported run was scored on."""


class _Sample(msgspec.Struct):
    """A line of a run's `samples.jsonl`, which describes one video."""

    episode: str
    camera: str
    representation: str
    fps: FrameRate
    width: _Count
    height: _Count
    frame_count: _Count
    crop_xywh: Crop | None = None
    method: str | None = None


class _Detection(msgspec.Struct, gc=False):
    track_id: int | float | str
    box: tuple[float, float, float, float]
    label: str | None = None


class _FrameDetections(msgspec.Struct, gc=False):
    frame: FrameIndex
    detections: list[_Detection] = []


class _TracksFile(msgspec.Struct):
    width: _Count
    height: _Count
    fps: float
    frame_count: _Count
    frames: list[_FrameDetections]


def import_run(path: Path, model_id: str | None, options: ImportOptions) -> Summary:
    """Return the summary of the upstream run at `path`, which is its directory or its `samples.jsonl`.

    `model_id` names the run. Raises `LookawayError` if the run is unreadable or has no view of `options.tasks`.
    """
    dataset = find_dataset(options.tasks, options)
    run_directory = path.parent if path.name == "samples.jsonl" else path
    samples = _read_samples(samples_path := run_directory / "samples.jsonl", options.representation)
    samples_by_view: dict[str, list[_Sample]] = {}
    for sample in samples:
        samples_by_view.setdefault(f"{sample.episode}/{sample.camera}", []).append(sample)
    # An upstream run covers one dataset, so the other datasets of a download are not scored.
    groups = {view.group for view in dataset.views if view.id in samples_by_view}
    unknown_ids = sorted(samples_by_view.keys() - {view.id for view in dataset.views})
    if not groups:
        raise LookawayError(
            f"{samples_path}: {unknown_ids[0]} is not a view of {dataset.root}, nor is any other sample"
        )
    kinds = frozenset(kind for kind, name in _DIRECTORY_NAMES.items() if (run_directory / name).is_dir())
    if not kinds:
        raise LookawayError(f"{run_directory}: has neither a preds nor a camera_traj directory")
    if "tracks" not in kinds and (options.entities or options.first_person_filter):
        raise UsageError(f"--entities and --first-person-filter have no effect: {run_directory} has no preds directory")
    results = [
        _score_view(run_directory, view, truth, samples_by_view.get(view.id, []), kinds)
        for view, truth in read_ground_truths([view for view in dataset.views if view.group in groups])
    ]
    skip_reasons = dict.fromkeys(EVIDENCE_KINDS - kinds, "needs the videos: `lookaway run prowbench`")
    skip_reasons |= {
        kind: f"the run has no {name} directory" for kind, name in _DIRECTORY_NAMES.items() if kind not in kinds
    }
    methods = {"tracks": "imported tracks", "camera": "imported poses"}
    summary = build_summary(
        kind="result_normalizer",
        model_id=model_id or next(filter(None, (sample.method for sample in samples)), run_directory.absolute().name),
        dataset=dataset,
        selection=MetricSelection(kinds=kinds, skip_reasons=skip_reasons, methods=methods),
        representation=samples[0].representation,
        results=results,
    )
    if unknown_ids:
        summary.problems.append(
            f"{samples_path}: these samples are not views of {dataset.root}: {format_truncated_list(unknown_ids)}"
        )
    summary.blockers.append("the tracks and poses were imported, so the tracker and the pose estimator are unknown")
    return summary


def _read_samples(path: Path, representation: str | None) -> list[_Sample]:
    """Return the samples of `representation`, or of the only representation in the file `path`."""
    lines = enumerate(read_text(path).split("\n"), 1)
    samples = [decode_struct(_Sample, line, f"{path}: line {number}") for number, line in lines if line.strip()]
    if not samples:
        raise LookawayError(f"{path}: contains no sample")
    names = sorted({sample.representation for sample in samples})
    if (representation not in names) if representation else len(names) > 1:
        raise UsageError(
            f"{path}: a run scores the videos of one representation; choose with --representation from: "
            f"{format_truncated_list(names)}"
        )
    if not is_safe_name(representation := representation or names[0]):
        raise LookawayError(f"{path}: `representation` must be usable as a file name, got {representation[:80]!r}")
    samples = [sample for sample in samples if sample.representation == representation]
    if len(methods := sorted({sample.method for sample in samples if sample.method})) > 1:
        raise LookawayError(f"{path}: a run must have one `method`, got {format_truncated_list(methods)}")
    return samples


def _align_sample(samples_path: Path, truth: GroundTruth, samples: list[_Sample]) -> Alignment | TaskError:
    if not samples:
        return TaskError(f"{samples_path}: has no sample for this view", is_model_failure=True)
    if len(samples) > 1:
        return TaskError(f"{samples_path}: has {len(samples)} samples for this view; keep one")
    (sample,) = samples
    geometry = VideoGeometry(
        int(sample.width), int(sample.height), sample.fps, int(sample.frame_count), sample.crop_xywh
    )
    try:
        return Alignment(truth, geometry)
    except LookawayError as error:
        return TaskError(f"{samples_path}: {error}", is_model_failure=isinstance(error, ShortVideoError))


def _score_view(
    run_directory: Path,
    view: View,
    truth: GroundTruth | TaskError,
    samples: list[_Sample],
    kinds: frozenset[EvidenceKind],
) -> ViewResult:
    result = ViewResult(view, expected_metrics=list_computable_metrics(kinds) - {"depth_trans"})
    if isinstance(truth, TaskError):
        result.error = truth
        return result
    if isinstance(alignment := _align_sample(run_directory / "samples.jsonl", truth, samples), TaskError):
        result.error, alignment = alignment, Alignment.from_record(truth)
    else:
        _score_sample(run_directory, samples[0], alignment, kinds, result)
    result.expected_metrics -= list_undefined_metrics(alignment, has_estimated_depth=False)
    result.truth = truth.copy_without_geometry()
    return result


def _score_sample(
    run_directory: Path, sample: _Sample, alignment: Alignment, kinds: frozenset[EvidenceKind], result: ViewResult
) -> None:
    file_stem = f"{sample.episode}__{sample.camera}__{sample.representation}"
    result.record_geometry(alignment, is_stretch_intended=sample.crop_xywh is not None, is_crop_from_model=True)
    if "tracks" in kinds:
        with result.capture_error("tracks"):
            tracks = read_tracks(run_directory / "preds" / f"{file_stem}.json", alignment)
            result.score_tracks(alignment, tracks, _find_seeded_ids(alignment, tracks))
    if "camera" in kinds:
        with result.capture_error("camera"):
            estimate = read_trajectory(find_trajectory_file(run_directory / "camera_traj", file_stem), alignment)
            result.score_camera(alignment, estimate)
            if has_opencv_axes(get_true_trajectory(alignment), estimate):
                result.add_flag("axes", "the trajectory fits much better in OpenCV's axes (+Y down, +Z forward)")


def _find_seeded_ids(alignment: Alignment, tracks: TrackSet) -> list[float | str]:
    """Return the tracks that start on a true box. PROWBench's tools give them a reserved id and an undetected label."""
    reserved_ids = range(FIRST_SEEDED_TRACK_ID, FIRST_SEEDED_TRACK_ID + len(alignment.truth.evaluated_entities))
    labels_by_id = dict(zip(tracks.ids, tracks.labels, strict=True))
    detected_labels = {label for track_id, label in labels_by_id.items() if track_id not in reserved_ids}
    return [track_id for track_id, label in labels_by_id.items() if label not in detected_labels]


def read_tracks(path: Path, alignment: Alignment) -> TrackSet:
    """Read the prediction file `path`. Raises `LookawayError` if it is invalid or does not match `alignment`."""
    tracks_file, geometry = read_struct(_TracksFile, path), alignment.geometry
    for name in ("width", "height", "frame_count", "fps"):
        actual, expected = getattr(tracks_file, name), getattr(geometry, name)
        if not math.isclose(actual, expected, rel_tol=1e-5):
            raise LookawayError(f"{path}: its {name} is {actual:g}, but samples.jsonl has {expected}")
    frames: dict[int, list[_Detection]] = {}
    track_ids: set[float | str] = set()
    for frame in tracks_file.frames:
        frame_track_ids = {detection.track_id for detection in frame.detections}
        if frame.frame in frames or not 0 <= frame.frame < geometry.frame_count:
            raise LookawayError(f"{path}: frame {frame.frame:g} is listed twice, or is not in the video")
        if len(frame_track_ids) < len(frame.detections):
            raise LookawayError(f"{path}: frame {frame.frame:g}: a track id is used twice")
        for detection in frame.detections:
            left, top, right, bottom = detection.box
            if not (-1e9 < left < right < 1e9 and -1e9 < top < bottom < 1e9):
                raise LookawayError(
                    f"{path}: frame {frame.frame:g}: track {detection.track_id} has an empty box; expected "
                    f"x0, y0, x1, y1 with x0 < x1 and y0 < y1, got {detection.box}"
                )
        frames[int(frame.frame)] = frame.detections
        track_ids |= frame_track_ids
    if len(track_ids) > MAX_TRACK_COUNT:
        raise LookawayError(f"{path}: over the limit of {MAX_TRACK_COUNT:,} tracks")
    return TrackSet(alignment, frames, path)
