"""Score one view, or compare the views of a scene. Each video is decoded once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lookaway.errors import LookawayError, format_truncated_list
from lookaway.perception.frame_prefix import FramePrefix
from lookaway.perception.measurement import Measurement
from lookaway.perception.pixels import Flickering
from lookaway.runner import CaseContext, Readings, TaskError
from lookaway.suites.prowbench.alignment import Alignment, ShortVideoError, is_present
from lookaway.suites.prowbench.appearance import CrossViewAppearanceScorer, find_observations
from lookaway.suites.prowbench.backends import MeasurementBackends, build_met3r_frames, list_true_seeds
from lookaway.suites.prowbench.camera import get_true_trajectory, is_static
from lookaway.suites.prowbench.external_outputs import read_met3r_distances
from lookaway.suites.prowbench.ground_truth import GroundTruth
from lookaway.suites.prowbench.judged_metrics import ViewJudge
from lookaway.suites.prowbench.matching import TrackAssignment, TrackSet, compute_mean
from lookaway.suites.prowbench.metric_definitions import FROZEN_SENSITIVE_METRICS, MEASUREMENTS, METRICS, EvidenceKind
from lookaway.suites.prowbench.protocol import ProtocolFiles
from lookaway.suites.prowbench.questions import ProwBenchJudgeConfig, ViewQuestionSet
from lookaway.suites.prowbench.videos import CropMode, OutputMetadata, build_geometry, check_metadata
from lookaway.suites.prowbench.view_result import ViewResult
from lookaway.video import Clip
from lookaway.workers import gather_all

_FLAGGED_LOST_FRACTION, _FAILED_LOST_FRACTION = 0.25, 0.5
"""Limits on the fraction of camera poses that could not be estimated."""
_MIN_MOTION, _MIN_STATIC_CAMERA_MOTION = 0.05, 0.01
"""Limits on `motion`, in 8-bit levels. A correct video from a static camera changes in only a small region."""


@dataclass(frozen=True, kw_only=True)
class ViewInput:
    """A view's video and ground truth, and the kinds of evidence to collect for it."""

    truth: GroundTruth
    clip: Clip
    metadata: OutputMetadata
    crop_mode: CropMode
    representation: str | None
    kinds: frozenset[EvidenceKind]
    protocol: ProtocolFiles | None


class _InvalidVideoError(LookawayError):
    """The video decodes, but its length, crop or metadata does not fit the record."""


@dataclass(frozen=True)
class Scorer:
    """The scoring functions of a run's cases. `judge_config` is None if no judged metric is selected."""

    backends: MeasurementBackends
    judge_config: ProwBenchJudgeConfig | None

    async def score_view(self, view_input: ViewInput, context: CaseContext) -> list[ViewResult]:
        """Return the single result of `view_input`."""
        try:
            video_scorer = _VideoScorer(self, view_input, context)
        except _InvalidVideoError as error:
            return [
                ViewResult(
                    view_input.truth.view, error=TaskError(str(error), isinstance(error.__cause__, ShortVideoError))
                )
            ]
        return [await video_scorer.score_video()]

    async def score_scene(self, view_inputs: Sequence[ViewInput], context: CaseContext) -> list[ViewResult]:
        """Return each view's result in the metrics that compare the views `view_inputs`.

        This is a separate case, so that an invalid video does not affect the other metrics of the other views.
        """
        video_scorers = [_VideoScorer(self, view_input, context) for view_input in view_inputs]
        alignments = [video_scorer.alignment for video_scorer in video_scorers]
        readings = await gather_all(video_scorer.measure_video() for video_scorer in video_scorers)
        results = [ViewResult(view_input.truth.view) for view_input in view_inputs]
        scene_result, kinds = ViewResult(results[0].view), view_inputs[0].kinds
        if self.judge_config and "appearance" in kinds:
            with scene_result.capture_error("appearance"):
                appearance_scorer = CrossViewAppearanceScorer(alignments, readings, self.judge_config, context)
                scene_result.record_values(**await appearance_scorer.score_scene(results))
        if "met3r" in kinds:
            with scene_result.capture_error("met3r"):
                distances = await self._compute_view_distances(alignments, readings, context)
                if self.backends.is_official and None in distances:
                    scene_result.add_flag("no_overlap", "MEt3R detected no overlap between two views of the scene")
                elif measured_distances := [distance for distance in distances if distance is not None]:
                    scene_result.record_values(met3r=compute_mean(measured_distances))
                elif all(alignment.uncropped is alignment for alignment in alignments):
                    # The portable substitute takes the overlap from the record's depth, so no video would have a value.
                    scene_result.undefined_metrics.add("met3r")
        for result in results:
            result.merge_scene_result(scene_result)
        return results

    async def _compute_view_distances(
        self, alignments: Sequence[Alignment], readings: Sequence[Readings], context: CaseContext
    ) -> list[float | None]:
        if directory := self.backends.output_directories.get("met3r"):
            return read_met3r_distances(directory, [alignment.truth for alignment in alignments])
        pngs_by_view = [
            view_readings[build_met3r_frames(alignment)].pngs
            for alignment, view_readings in zip(alignments, readings, strict=True)
        ]
        return (await context.derive(self.backends.build_view_comparison(alignments, pngs_by_view))).values


class _VideoScorer:
    """Measures and scores one video. The constructor raises `_InvalidVideoError` if it does not fit the record."""

    def __init__(self, scorer: Scorer, view_input: ViewInput, context: CaseContext) -> None:
        self._input, self._context = view_input, context
        self._backends, self._judge_config = scorer.backends, scorer.judge_config
        truth, kinds, crop_mode = view_input.truth, view_input.kinds, view_input.crop_mode
        try:
            clip_info = context.get_clip_info(view_input.clip)
            geometry = build_geometry(clip_info, view_input.metadata, truth.record, crop_mode)
            self.alignment = alignment = Alignment(truth, geometry)
            check_metadata(clip_info, view_input.metadata)
        except LookawayError as error:
            raise _InvalidVideoError(f"{view_input.clip.path}: {error}") from error
        self._result = ViewResult(truth.view, clip=view_input.clip)
        self._result.record_geometry(
            alignment, is_stretch_intended=crop_mode == "full", is_crop_from_model=crop_mode == "auto"
        )
        self._tracking = self._backends.build_tracking(alignment) if "tracks" in kinds else None
        self._pose_estimation = self._backends.build_pose_estimation(alignment) if "camera" in kinds else None
        self._metric_measurements = {
            metric_id: self._backends.build_metric_measurement(alignment, metric_id)
            for metric_id in sorted(kinds & MEASUREMENTS.keys())
        }
        self._motion_dependent_ids = [
            metric_id for metric_id in FROZEN_SENSITIVE_METRICS if METRICS[metric_id].evidence_kinds <= kinds
        ]
        self._flickering = (
            FramePrefix(Flickering(), alignment.scored_frame_count) if self._motion_dependent_ids else None
        )
        self._question_set = self._judge_config and ViewQuestionSet(
            alignment, kinds, view_input.protocol, self._judge_config.prompts, self._result
        )

    async def measure_video(self) -> Readings:
        """Return all readings of the video. The view's case and the scene's case share one decode."""
        measurements: list[Measurement[Any]] = [
            *filter(None, (self._tracking, self._pose_estimation, self._flickering)),
            *self._metric_measurements.values(),
            *(self._question_set.measurements if self._question_set else ()),
        ]
        if "appearance" in self._input.kinds:
            measurements += [observation.subject_crop for observation in find_observations(self.alignment)]
        if "met3r" in self._input.kinds and "met3r" not in self._backends.output_directories:
            measurements.append(build_met3r_frames(self.alignment))
        return await self._context.measure(self._input.clip, *measurements)

    async def score_video(self) -> ViewResult:
        """Return the view's result in all metrics that need only this video."""
        readings, result, tracking = await self.measure_video(), self._result, None
        with result.capture_error("tracks"):
            tracking = await self._score_tracks(readings)
        if self._flickering:
            with result.capture_error("warp"):
                self._score_motion(255 * (1 - readings[self._flickering].value))
        if "camera" in self._input.kinds:
            with result.capture_error("camera"):
                self._score_camera(readings)
        for metric_id, measurement in self._metric_measurements.items():
            with result.capture_error(metric_id):
                self._score_measured_metric(metric_id, readings, measurement)
        if self._question_set and self._judge_config:
            await ViewJudge(self._question_set, self._judge_config, self._context, readings, result).score_questions(
                tracking
            )
        return result

    async def _score_tracks(self, readings: Readings) -> tuple[TrackSet, TrackAssignment] | None:
        if not self._tracking:
            return None
        if isinstance(self._input.crop_mode, tuple) and self._crop_excludes_all_entities():
            raise LookawayError("--crop excludes every evaluated entity of this view")
        first_pass = readings[self._tracking]
        frames, seeded_ids = first_pass.frames, list[int]()
        if measurement := self._backends.build_second_pass(self.alignment, first_pass):
            second_pass = (await self._context.measure(self._input.clip, measurement))[measurement]
            frames, seeded_ids = second_pass.frames, list(second_pass.seeded)
            if seeded_ids:
                frames = {
                    index: [*first_pass.frames.get(index, ()), *detections] for index, detections in frames.items()
                }
        elif self._backends.tracker == "sam3" and (seeds := list_true_seeds(self.alignment, first_pass)):
            message = f"SAM 3 detected no {seeds[0].label}; the published method would start a track on its true box"
            self._result.add_flag("not_seeded", message)
        tracks = TrackSet(self.alignment, frames, self._input.clip.path)
        return tracks, self._result.score_tracks(self.alignment, tracks, seeded_ids)

    def _crop_excludes_all_entities(self) -> bool:
        is_in_frame, is_in_crop = (
            is_present(source.published_boxes).any() for source in (self.alignment.uncropped, self.alignment)
        )
        return bool(is_in_frame and not is_in_crop)

    def _score_camera(self, readings: Readings) -> None:
        poses, view = readings[self._pose_estimation] if self._pose_estimation else None, self._input.truth.view
        file_stem = "__".join(filter(None, (view.episode, view.camera, self._input.representation)))
        self._result.score_camera(self.alignment, self._backends.get_trajectory(self.alignment, poses, file_stem))
        if poses and (lost_fraction := poses.lost / len(poses.cam_c2w)) > _FLAGGED_LOST_FRACTION:
            camera_metrics = [metric.id for metric in METRICS.values() if "camera" in metric.evidence_kinds]
            self._result.add_flag(
                "camera_lost",
                f"{lost_fraction:.0%} of the camera poses could not be estimated, and repeat the previous pose",
                failed_metrics=camera_metrics if lost_fraction > _FAILED_LOST_FRACTION else (),
            )

    def _score_measured_metric(self, metric_id: str, readings: Readings, measurement: Measurement[Any]) -> None:
        if (value := readings[measurement].value) is None:
            self._result.add_flag("unmeasurable", f"the video's content has no measurable {metric_id}")
        else:
            self._result.record_values(**{metric_id: MEASUREMENTS[metric_id].scale * value})

    def _score_motion(self, motion: float) -> None:
        self._result.record_values(motion=motion)
        if motion < _MIN_MOTION:
            is_failure = motion < _MIN_STATIC_CAMERA_MOTION or not is_static(get_true_trajectory(self.alignment))
            self._result.add_flag(
                "frozen",
                f"the frames barely change, which can favour {format_truncated_list(self._motion_dependent_ids)}",
                failed_metrics=self._motion_dependent_ids if is_failure else (),
            )
