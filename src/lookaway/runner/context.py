"""The interface through which a case gets measurements and judges' answers."""

from collections.abc import Callable, Mapping, Sequence
from copy import replace
from typing import Any, cast
from weakref import WeakValueDictionary

from pydantic import BaseModel

from lookaway.errors import LookawayError
from lookaway.files import hash_json
from lookaway.judges import EnsembleResult, JudgeEnsemble, JudgeSpec, Question, VideoPart
from lookaway.perception.measurement import Derivation, Measurement, MeasurementFailure, Reading
from lookaway.runner.answer_cache import AnswerCache
from lookaway.runner.clip_info import ClipInfo
from lookaway.runner.measurement_cache import MeasurementCache
from lookaway.runner.memory_planner import MemoryStage
from lookaway.video import Clip
from lookaway.workers import gather_all


class MeasurementError(LookawayError):
    """One measurement failed. The other measurements of its video may be valid."""


class Readings:
    """The readings of one clip. Indexing with a measurement that failed raises `MeasurementError`."""

    def __init__(self, clip: Clip, readings: Mapping[Measurement[Any], Reading | MeasurementFailure]) -> None:
        self._clip, self._readings = clip, readings

    def __getitem__[R: Reading](self, measurement: Measurement[R]) -> R:
        reading = self._readings[measurement]
        if isinstance(reading, MeasurementFailure):
            raise MeasurementError(f"{self._clip.path}: {reading.reason}")
        return cast(R, reading)


class CaseContext:
    """Provides a case with cached measurements and answers, and computes the missing ones that `stage` allows."""

    def __init__(
        self, clips: Mapping[Clip, ClipInfo], measurements: MeasurementCache, answers: AnswerCache, stage: MemoryStage
    ) -> None:
        self._clips, self._measurements, self._answers, self._stage = clips, measurements, answers, stage
        self._video_parts: WeakValueDictionary[str, VideoPart] = WeakValueDictionary()

    def get_clip_info(self, clip: Clip) -> ClipInfo:
        """Return the hash, size and duration of `clip`, which must be one of the case's clips."""
        return self._clips[clip]

    async def measure(self, clip: Clip, *measurements: Measurement[Any]) -> Readings:
        """Return the readings of `measurements` on `clip`. Measurements that are passed together share one decode.

        Raises `VideoError` if the clip cannot be decoded.
        """
        readings = await self._measurements.get_readings(
            clip, self.get_clip_info(clip).sha256, measurements, self._stage
        )
        return Readings(clip, readings)

    async def measure_all(self, measurements: Mapping[Clip, Sequence[Measurement[Any]]]) -> dict[Clip, Readings]:
        """Measure several clips concurrently. An error is raised only after the other clips' readings are stored."""
        readings = await gather_all(
            [self.measure(clip, *clip_measurements) for clip, clip_measurements in measurements.items()]
        )
        return dict(zip(measurements, readings, strict=True))

    async def derive[R: Reading](self, derivation: Derivation[R]) -> R:
        """Return the reading of `derivation`, computed in a worker and cached. Raises `MeasurementError` on failure."""
        readings = await self._measurements.get_readings(
            None, hash_json(derivation.identity()), [derivation], self._stage
        )
        if isinstance(reading := readings[derivation], MeasurementFailure):
            raise MeasurementError(reading.reason)
        return cast(R, reading)

    async def ask[Answer: BaseModel](self, judge: JudgeSpec, question: Question[Answer]) -> Answer:
        """Return the validated answer of `judge` to `question`. Raises `CouldNotJudgeError` if it gives none."""
        return await self._answers.get_answer(judge, question, self._stage)

    async def vote[Answer: BaseModel](
        self,
        panel: JudgeEnsemble,
        question: Callable[[JudgeSpec], Question[Answer]],
        grades_of: Callable[[Answer], Sequence[float]],
    ) -> EnsembleResult[Answer]:
        """Return the result of the ensemble `panel`, whose judges each answer `question(judge)`.

        `grades_of` returns the values of an answer that are voted on. Each vote is cached separately, so a larger
        ensemble or another mode reuses the earlier votes.
        """
        return await panel.collect_votes(
            lambda judge, vote: self.ask(judge, replace(question(judge), vote=vote)), grades_of
        )

    def get_video_part(self, judge: JudgeSpec, clip: Clip) -> VideoPart | None:
        """Return `clip` as a video part of a question, or None if `judge` accepts only frames."""
        if self._answers.clients[judge].judge.form == "frames":
            return None
        sha256 = self.get_clip_info(clip).sha256
        return self._video_parts.setdefault(sha256, VideoPart.from_clip(clip, sha256))
