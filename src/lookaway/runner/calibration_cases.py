"""The types that a suite uses to support `lookaway calibrate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from lookaway.video import Clip

type SceneSource = Literal["engine", "footage"]


@dataclass(frozen=True)
class CalibrationQuestion:
    """A suite's question whose correct answer follows from the kind of video: `faithful`, or an injected fault.

    A kind that is in neither `faulty_kinds` nor `valid_kinds` is not asked about.
    """

    name: str
    """With the suite's name as a prefix, this is the id of the question in `--only` and in stored calibrations."""
    title: str
    """A short wording for reports, to which the correct answer is yes for a valid video."""
    faulty_kinds: tuple[str, ...]
    valid_kinds: tuple[str, ...] = ("faithful",)
    supports_footage: bool = False
    """True if the correct answer is also known for the user's videos, which have no task files."""
    requires_pan: bool = False
    """True if the wording applies only to a subject that a camera pan hides."""

    @property
    def kinds(self) -> tuple[str, ...]:
        """Every kind of video that the question is asked about."""
        return (*self.valid_kinds, *self.faulty_kinds)

    def is_applicable(self, source: SceneSource, occlusion_type: str) -> bool:
        """Return whether the question applies to a scene with this `source` and `occlusion_type`."""
        return self.supports_footage if source == "footage" else occlusion_type == "pan" or not self.requires_pan


@dataclass(frozen=True, kw_only=True)
class CalibrationScene:
    """A rendered task, or one of the user's videos. Each kind of video of a scene has the same description."""

    id: str
    occlusion_type: str
    prompt: str
    first_frame: Path
    action: str = ""
    """The action that starts the process. It is empty for footage."""
    expected_change: str = ""
    """How the last frame should differ from the first, as an editing instruction. It is empty for footage."""
    task_directory: Path | None = None
    """The task's files, as `lookaway worlds unseen` writes them. It is None for footage."""

    @property
    def source(self) -> SceneSource:
        """`engine` for a rendered task, and `footage` for one of the user's videos."""
        return "engine" if self.task_directory else "footage"


@dataclass(frozen=True)
class CalibrationVideo:
    """A video of `scene`, and the `questions` that one suite must ask about it in the case `case_id`."""

    case_id: str
    scene: CalibrationScene
    clip: Clip
    questions: Sequence[CalibrationQuestion]


class CalibrationAnswer(NamedTuple):
    """A judge's answer to a calibration question. `accepts` is None if the judge gave no valid answer."""

    accepts: bool | None
    reason: str


type CalibrationAnswers = dict[str, CalibrationAnswer]
"""The result of a calibration case, by question name."""
