"""Score a case from its video."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, override

from lookaway.errors import LookawayError
from lookaway.judges import CouldNotJudgeError, JudgeEnsemble, PromptTemplates
from lookaway.perception.activity import Activity
from lookaway.perception.flow import MotionSignals
from lookaway.perception.measurement import Measurement, Reading, SegmentMeasurement
from lookaway.perception.megasam import read_poses
from lookaway.perception.pixels import FrameFingerprints, FrameSimilarity, SampledFrames
from lookaway.perception.poses import Poses
from lookaway.runner import Asking, CaseContext, Flag, MeasurementError, Readings
from lookaway.suites.harnesseval import constants, flags, physical_laws, questions, revisit
from lookaway.suites.harnesseval.camera_actions import SCORED_TOKENS, list_turns
from lookaway.suites.harnesseval.drift import compute_segment_starts, score_drift
from lookaway.suites.harnesseval.profiles import Profile
from lookaway.suites.harnesseval.rollouts import Rollout
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.harnesseval.skill_result import InvalidSegmentsError, RolloutResult, SkillError, SkillResult
from lookaway.video import Clip, sample_uniform_indices

_MAX_LOST_POSE_FRACTION = 0.1
_MAX_FINGERPRINT_DISTANCE = 0.02

type MeasurementRequests = Iterable[tuple[Clip, Measurement[Any]]]
type ReadingsByClip = Mapping[Clip, Readings]


@dataclass(frozen=True)
class SkillScoringConfig:
    """The settings that all cases of a run share."""

    prompts: PromptTemplates
    ensembles: Mapping[str, JudgeEnsemble]
    """The judge ensemble of each judge skill, by skill id."""
    profile: Profile


class _SkillScorer(ABC):
    """Scores one skill of one case. The constructor raises `SkillError` if that is known to be impossible."""

    def __init__(self, skill_id: str, rollout: Rollout, video: Clip, config: SkillScoringConfig) -> None:
        self.skill_id, self.rollout, self.video, self.config = skill_id, rollout, video, config
        self.task, self.profile = rollout.task, config.profile
        self.clips: tuple[Clip, ...] = (video,)
        self.questions: tuple[Asking, ...] = ()
        # The skills that compute `poses` or `judge_frames` store them for the report.
        self.poses: Poses | None = None
        self.judge_frames: SampledFrames | None = None
        self.prepare_inputs()

    @abstractmethod
    def prepare_inputs(self) -> None:
        """Read and validate what the skill needs from the case, before any video is opened."""

    @abstractmethod
    def list_measurements(self, context: CaseContext) -> MeasurementRequests:
        """Return the measurements that `compute_result` reads, each with its clip."""

    @abstractmethod
    async def compute_result(self, context: CaseContext, readings: ReadingsByClip) -> SkillResult:
        """Return the skill's result from `readings`. Judge questions go through `context`."""


class _ObservationScorer(_SkillScorer):
    @override
    def prepare_inputs(self) -> None:
        self.components = self.profile.get_components(self.skill_id)

    @override
    def list_measurements(self, context: CaseContext) -> MeasurementRequests:
        return [(self.video, component.measurement) for component in self.components.values()]

    @override
    async def compute_result(self, context: CaseContext, readings: ReadingsByClip) -> SkillResult:
        values = {
            name: component.extract_value(readings[self.video][component.measurement])
            for name, component in self.components.items()
        }
        return self.profile.score_observation(self.skill_id, values)


class _ViewpointScorer(_SkillScorer):
    @override
    def prepare_inputs(self) -> None:
        self.turns = list_turns(self.task.action)
        if not SCORED_TOKENS.intersection(self.turns):
            raise SkillError(f"none of its {len(self.turns)} turns is one of {' '.join(sorted(SCORED_TOKENS))}")
        self.pose_source = self.profile.get_pose_source(self.task)

    @override
    def list_measurements(self, context: CaseContext) -> MeasurementRequests:
        if not isinstance(self.pose_source, Path):
            return [(self.video, self.pose_source)]
        clip_info = context.get_clip_info(self.video)
        try:
            self.poses = read_poses(self.pose_source, clip_info.frame_count, clip_info.fps)
        except LookawayError as error:
            raise SkillError(str(error)) from None
        return []

    @override
    async def compute_result(self, context: CaseContext, readings: ReadingsByClip) -> SkillResult:
        from lookaway.suites.harnesseval.navigation import (  # SciPy is slow to import.
            compute_corrected_nav_score,
            compute_nav_score,
        )

        if not isinstance(self.pose_source, Path):
            self.poses = readings[self.video][self.pose_source]
        assert self.poses
        matrices, lost_count, perspective = self.poses.cam_c2w, self.poses.lost, self.task.perspective
        metrics = compute_nav_score(matrices, self.turns, perspective)
        metrics["corrected_NavScore"], direction_checks = compute_corrected_nav_score(matrices, self.turns, perspective)
        metrics |= {"turns_given": len(self.turns), "turns_scored": sum(turn in SCORED_TOKENS for turn in self.turns)}
        skill_flags = [*flags.detect_turn_flags(self.turns), *flags.detect_direction_flags(direction_checks)]
        if lost_count > _MAX_LOST_POSE_FRACTION * len(matrices):
            message = f"{lost_count} of {len(matrices)} poses could not be estimated, and count as a stationary camera"
            skill_flags.append(Flag(code="camera_lost", message=message))
        return SkillResult(
            skill_id=self.skill_id,
            score=metrics["NavScore"],
            metrics=metrics,
            diagnostics={"turns": direction_checks},
            flags=skill_flags,
        )


class _DriftScorer(_SkillScorer):
    @override
    def prepare_inputs(self) -> None:
        self.chunk_count, self.segments = len(self.task.chunk_ids), self.rollout.segments
        if self.chunk_count < 2:
            raise SkillError(f"the drift skill needs at least 2 chunks, got {self.chunk_count}")
        if self.segments and len(self.segments) != self.chunk_count:
            raise InvalidSegmentsError(
                f"the metadata lists {len(self.segments)} segments for {self.chunk_count} chunks"
            )
        self.components = self.profile.get_components(self.skill_id)
        self.embedding_measurement = self.profile.get_embedding_measurement()
        self.clips += self.segments

    def _split_by_chunk[R: Reading](self, measurement: Measurement[R]) -> list[tuple[Clip, Measurement[R]]]:
        if self.segments:
            return [(segment, measurement) for segment in self.segments]
        return [
            (self.video, SegmentMeasurement(measurement, index, self.chunk_count)) for index in range(self.chunk_count)
        ]

    def _list_segment_checks(self, context: CaseContext) -> Iterator[tuple[Clip, FrameFingerprints, FrameFingerprints]]:
        """Yield each segment, a sample of its frames, and the frames of the full video that must match them."""
        lengths = [context.get_clip_info(segment).frame_count for segment in self.segments]
        starts = compute_segment_starts(lengths, context.get_clip_info(self.video).frame_count) if lengths else []
        for segment, length, start in zip(self.segments, lengths, starts, strict=True):
            # Concatenation may have dropped the first or the last frame.
            indices = sample_uniform_indices(length, 9)[1:-1] or [0]
            yield (
                segment,
                FrameFingerprints(tuple(indices)),
                FrameFingerprints(tuple(start + index for index in indices)),
            )

    @override
    def list_measurements(self, context: CaseContext) -> MeasurementRequests:
        for segment, segment_frames, video_frames in self._list_segment_checks(context):
            yield from ((segment, segment_frames), (self.video, video_frames))
        for component in self.components.values():
            yield from self._split_by_chunk(component.measurement)

    @override
    async def compute_result(self, context: CaseContext, readings: ReadingsByClip) -> SkillResult:
        for segment, segment_frames, video_frames in self._list_segment_checks(context):
            distance = readings[segment][segment_frames].compute_distance(readings[self.video][video_frames])
            if distance > _MAX_FINGERPRINT_DISTANCE:
                raise InvalidSegmentsError(f"{segment.path} does not match its chunk of {self.video.path.name}")

        def get_chunk_readings[R: Reading](measurement: Measurement[R]) -> list[R]:
            return [readings[clip][chunk_measurement] for clip, chunk_measurement in self._split_by_chunk(measurement)]

        columns = [
            map(component.extract_value, get_chunk_readings(component.measurement))
            for component in self.components.values()
        ]
        chunks = [dict(zip(self.components, row, strict=True)) for row in zip(*columns, strict=True)]
        qualities = [quality for quality in map(self.profile.compute_chunk_quality, chunks) if quality is not None]
        if len(qualities) < self.chunk_count:
            raise SkillError("a quality component of a chunk is outside [0, 1]")
        embeddings = [reading.mean_embedding for reading in get_chunk_readings(self.embedding_measurement)]
        result = score_drift(qualities, embeddings)
        result.diagnostics = {"chunks": chunks, "boundary_source": "segments" if self.segments else "equal parts"}
        return result


class _ReturnScorer(_SkillScorer):
    @override
    def prepare_inputs(self) -> None:
        if not self.task.chunk_ids:
            raise SkillError("the return skill needs at least 1 chunk, got 0")
        self.profile.get_embedding_measurement()  # Raises early if the network, which this skill shares, is missing.

    @override
    def list_measurements(self, context: CaseContext) -> MeasurementRequests:
        self.loops = revisit.select_loops(self.task, context.get_clip_info(self.video).frame_count)
        self.similarity_measurement = self.profile.get_similarity_measurement(self.loops.sample_pairs)
        return [(self.video, FrameSimilarity(revisit.SAMPLE_COUNT)), (self.video, self.similarity_measurement)]

    @override
    async def compute_result(self, context: CaseContext, readings: ReadingsByClip) -> SkillResult:
        video_readings, fps = readings[self.video], context.get_clip_info(self.video).fps
        views, activity = video_readings[FrameSimilarity(revisit.SAMPLE_COUNT)], video_readings[Activity()]
        result = revisit.score_return(self.loops, views, video_readings[self.similarity_measurement].values)
        if not activity.view_left:
            result.flags.append(Flag(code="never_left", message="the camera never left the first view", voids=True))
        if cut_frame := revisit.find_cut_to_reference(self.loops, views, [round(time * fps) for time in activity.cuts]):
            message = f"the video returns to the reference view with a cut at {cut_frame / fps:.2f} s"
            result.flags.append(Flag(code="returns_by_cut", message=message, voids=True))
        if self.loops.dropped_windows:
            message = f"return windows name unknown chunks: {', '.join(self.loops.dropped_windows)}"
            result.flags.append(Flag(code="return_window_dropped", message=message))
        return result


class _LawScorer(_SkillScorer):
    @override
    def prepare_inputs(self) -> None:
        self.engine_id, self.sample_id = physical_laws.get_engine_ids(self.task, self.rollout.metadata.variant_id)
        self.has_laws = bool(physical_laws.get_laws(self.engine_id, self.sample_id))

    @override
    def list_measurements(self, context: CaseContext) -> MeasurementRequests:
        return [(self.video, MotionSignals())] if self.has_laws else []

    @override
    async def compute_result(self, context: CaseContext, readings: ReadingsByClip) -> SkillResult:
        signals = readings[self.video][MotionSignals()] if self.has_laws else None
        return physical_laws.score_laws(self.engine_id, self.sample_id, signals)


class _JudgeScorer(_SkillScorer):
    @override
    def prepare_inputs(self) -> None:
        if self.skill_id not in self.config.ensembles:
            raise SkillError("the run has no judge: add --judge")
        if self.rollout.first_image is None:
            raise SkillError("the judge needs the case's first image")
        first_image, ensemble = self.rollout.first_image, self.config.ensembles[self.skill_id]
        self.spec = questions.build_case_spec(self.skill_id, self.task, self.rollout.metadata.variant_id)
        self.skill_questions = questions.SkillQuestions(
            self.skill_id, self.spec, first_image, self.video, ensemble, self.config.prompts
        )
        self.questions = self.skill_questions.askings
        self.clips += (first_image,)

    @override
    def list_measurements(self, context: CaseContext) -> MeasurementRequests:
        for clip, measurements in self.skill_questions.list_measurements(context).items():
            yield from ((clip, measurement) for measurement in measurements)

    @override
    async def compute_result(self, context: CaseContext, readings: ReadingsByClip) -> SkillResult:
        self.judge_frames = readings[self.video][questions.FRAME_SAMPLER]
        result = await self.skill_questions.judge_video(context, readings)
        declared_text = self.rollout.metadata.interaction_action.selected_variant.text
        if declared_text and declared_text != self.spec.get("selected_variant_text", declared_text):
            message = "the action in the metadata differs from the manifest's; the judge received the manifest's"
            result.flags.append(Flag(code="action_differs", message=message))
        return result


_SCORER_TYPES: dict[str, type[_SkillScorer]] = {
    **dict.fromkeys(constants.OBSERVATION_SKILLS, _ObservationScorer),
    constants.VIEWPOINT: _ViewpointScorer,
    constants.DRIFT: _DriftScorer,
    constants.RETURN: _ReturnScorer,
    constants.LAW: _LawScorer,
    **dict.fromkeys(RUBRICS, _JudgeScorer),
}


class CaseScorer:
    """Scores `video` on `skill_ids`. An error in one skill does not affect the others."""

    def __init__(self, rollout: Rollout, video: Clip, skill_ids: list[str], config: SkillScoringConfig) -> None:
        self._video, self._task, self._methods = video, rollout.task, config.profile.methods
        self._scorers: list[_SkillScorer] = []
        self.planning_errors: dict[str, LookawayError] = {}
        """By skill id, the errors that are known before any video is opened."""
        for skill_id in skill_ids:
            try:
                self._scorers.append(_SCORER_TYPES[skill_id](skill_id, rollout, video, config))
            except SkillError as error:
                self.planning_errors[skill_id] = error

    @property
    def clips(self) -> tuple[Clip, ...]:
        return tuple(dict.fromkeys([self._video, *(clip for scorer in self._scorers for clip in scorer.clips)]))

    @property
    def questions(self) -> tuple[Asking, ...]:
        return tuple(question for scorer in self._scorers for question in scorer.questions)

    async def score_video(self, context: CaseContext) -> RolloutResult:
        """Return the result of every skill. All measurements are requested together, so the video is decoded once."""
        measurements: dict[Clip, list[Measurement[Any]]] = {self._video: [Activity()]}
        results = {skill_id: _build_error_result(skill_id, error) for skill_id, error in self.planning_errors.items()}
        for scorer in self._scorers:
            try:
                for clip, measurement in scorer.list_measurements(context):
                    measurements.setdefault(clip, []).append(measurement)
            except SkillError as error:
                results[scorer.skill_id] = _build_error_result(scorer.skill_id, error)
        readings = await context.measure_all(measurements)
        for scorer in self._scorers:
            if scorer.skill_id in results:
                continue
            try:
                result = await scorer.compute_result(context, readings)
                result.diagnostics["method"] = self._methods[scorer.skill_id]
            except (SkillError, MeasurementError, CouldNotJudgeError) as error:
                result = _build_error_result(scorer.skill_id, error)
            results[scorer.skill_id] = result
        video_flags = [
            *flags.detect_activity_flags(readings[self._video][Activity()], self._task),
            *flags.detect_length_flags(context.get_clip_info(self._video), self._task),
        ]
        return RolloutResult(
            list(results.values()),
            video_flags,
            next((scorer.poses for scorer in self._scorers if scorer.poses), None),
            next((scorer.judge_frames for scorer in self._scorers if scorer.judge_frames), None),
        )


def _build_error_result(skill_id: str, error: LookawayError) -> SkillResult:
    result = SkillResult.create_unavailable(skill_id, str(error))
    if isinstance(error, InvalidSegmentsError):
        result.flags = [Flag(code="invalid_segments", message=str(error), voids=True)]
    return result
