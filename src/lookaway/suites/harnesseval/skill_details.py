"""The optional details of skill results that the report displays. A bundle may hold them in any shape."""

from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from lookaway.suites.harnesseval.fields import Score
from lookaway.suites.harnesseval.skill_result import SkillResult

type _FrameIndex = Annotated[int, Field(ge=0, lt=2**53)]


class _DirectionCheck(BaseModel):
    turn: int
    followed: bool


class ViewpointDetails(BaseModel):
    """Whether the camera followed each scored turn."""

    turns: Annotated[list[_DirectionCheck], Field(min_length=1)]


class DriftDetails(BaseModel):
    """The quality of each chunk, and the similarity of each later chunk to the earlier ones."""

    chunk_quality: Annotated[list[Score], Field(min_length=1)]
    chunk_appearance_similarity: list[Score] = []


class _LoopDetails(BaseModel):
    reference_chunk: str
    return_chunk: str
    pair_score: Score
    frames: list[tuple[_FrameIndex, _FrameIndex]] = []


class ReturnDetails(BaseModel):
    """The score of each loop, and the frames that were compared."""

    pair_details: Annotated[list[_LoopDetails], Field(min_length=1)]


class _VoteDetails(BaseModel):
    q_scores: dict[str, Score]
    reasons: dict[str, str]
    summary: str = ""


class JudgeDetails(BaseModel):
    """The judge's prediction from the first image, and its votes."""

    expected_spec: dict[str, Any] = {}
    votes: list[_VoteDetails] = []
    failed_votes: list[str] = []


def parse_details[Details: BaseModel](details_type: type[Details], skill: SkillResult | None) -> Details | None:
    """Return the metrics and diagnostics of `skill` as `details_type`, or None if they are absent or invalid.

    Invalid details are not an error, because no score depends on them.
    """
    try:
        return details_type.model_validate(skill.metrics | skill.diagnostics) if skill else None
    except ValidationError:
        return None
