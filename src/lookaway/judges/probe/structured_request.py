"""A request with every feature of a real question, which determines the features that the server accepts."""

from typing import Any

from pydantic import BaseModel, ConfigDict

from lookaway.fields import CoercedText
from lookaway.judges.client import JudgeClient
from lookaway.judges.judge import TryAgainError
from lookaway.judges.probe.patterns import PALETTE, PatternBuilder, RequestShape
from lookaway.judges.probe.session import MAX_PROBE_RETRIES
from lookaway.judges.question import Question

_SYSTEM_PROMPT = "You describe video clips. Reply with one JSON object."
_PROMPT = 'Which colors does the video show? Reply with {"description": "the colors, in order"}.'


class ClipDescription(BaseModel):
    """Accepts any reply, because only the transport is tested."""

    model_config = ConfigDict(extra="allow")

    description: CoercedText = ""

    @staticmethod
    def from_prose(text: str) -> dict[str, Any] | None:
        """Return `text` as the description, unless it is empty."""
        return {"description": text} if text.strip() else None


async def send_structured_request(client: JudgeClient, shape: RequestShape) -> None:
    """Ask a question of `shape` with a system message, a schema and the real token limit.

    Afterwards `client.negotiator` omits the features that the server rejects.
    Raises `CouldNotJudgeError` if the server rejects the question in every form, or gives no usable reply.
    """
    clip = PatternBuilder(shape, client.judge.fps or 1).build_real_length_clip(tuple(PALETTE)[:3])
    try:
        await client.ask(Question(_SYSTEM_PROMPT, (*clip, _PROMPT), ClipDescription), MAX_PROBE_RETRIES)
    except TryAgainError as error:
        # A lost connection is not a rejection. The first real question then negotiates the features.
        if error.status is not None:
            raise
