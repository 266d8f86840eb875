"""A question for a judge: its request, its cache identity and the validation of its reply."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

from pydantic import BaseModel

from lookaway.judges.judge import CouldNotJudgeError
from lookaway.judges.reply_parsing import ParsedReply, UnreadableReplyError, parse_reply
from lookaway.judges.request import Image, Message, MessagePart, Request, is_frame_label
from lookaway.video import sample_uniform_indices

MAX_REPLY_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Question[Answer: BaseModel]:
    """A system prompt, the text and media of one user message, and the model that the answer must validate against."""

    system: str
    parts: tuple[MessagePart, ...]
    answer_type: type[Answer]
    vote: int = 0
    """The index of this repetition of the question. Each repetition has a separate cached answer."""
    requires_all_images: bool = False
    """True if the images are not frames of one clip, so that `--max-frames` must not drop any of them."""

    def build_request(self) -> Request:
        """Return the request that asks this question."""
        return Request((Message(self.parts),), self.system, _build_strict_schema(self.answer_type), self.vote)

    def get_cache_identity(self) -> dict[str, object]:
        """Return this question's part of the cache key of its answer."""
        parts = [part if isinstance(part, str) else {part.cache_tag: part.sha256} for part in self.parts]
        schema = _build_strict_schema(self.answer_type)
        return {"system": self.system, "parts": parts, "schema": schema, "vote": self.vote}

    def limit_images(self, max_frames: int | None) -> Self:
        """Return this question with at most `max_frames` images, or unchanged if it is within the limit.

        The labelled frames are subsampled evenly, including the first and the last, and keep their original labels.
        Other images, such as a reference image, are retained. If no image is labelled, all of them count as frames.
        Raises `CouldNotJudgeError` if the question cannot be reduced to `max_frames` images.
        """
        image_indices = [index for index, part in enumerate(self.parts) if isinstance(part, Image)]
        if max_frames is None or len(image_indices) <= max_frames:
            return self
        labelled_indices = [index for index in image_indices if index and is_frame_label(self.parts[index - 1])]
        frame_indices = labelled_indices or image_indices
        retained_count = max_frames - (len(image_indices) - len(frame_indices))
        if self.requires_all_images or retained_count < 2:
            raise CouldNotJudgeError(
                f"the question has {len(image_indices)} images and cannot be reduced to --max-frames {max_frames}"
            )
        dropped_indices = set(frame_indices) - {
            frame_indices[index] for index in sample_uniform_indices(len(frame_indices), retained_count)
        }
        if labelled_indices:
            dropped_indices |= {index - 1 for index in dropped_indices}
        return replace(self, parts=tuple(part for index, part in enumerate(self.parts) if index not in dropped_indices))

    def parse_answer(self, reply: str) -> Answer:
        """Return the final answer in `reply`, validated against `answer_type`.

        An answer that is not JSON is converted by `answer_type.from_prose`, if that method exists.
        Raises `UnreadableReplyError` if the final answer is missing, ambiguous or invalid.
        """
        return self.parse_reply(reply).answer

    def parse_reply(self, reply: str) -> ParsedReply[Answer]:
        """Return the answer that `parse_answer` returns, and whether a follow-up request should confirm it."""
        if len(reply) > MAX_REPLY_CHARACTERS:
            raise UnreadableReplyError(f"the reply is longer than {MAX_REPLY_CHARACTERS:,} characters")
        return parse_reply(reply, self.answer_type)


@cache
def _build_strict_schema(answer_type: type[BaseModel]) -> dict[str, Any]:
    """Return the JSON schema in the form that services enforce: every field is required and no other is allowed."""
    schema = answer_type.model_json_schema()
    for node in (schema, *schema.get("$defs", {}).values()):
        if "properties" in node:
            node.pop("description", None)
            node.update(required=list(node["properties"]), additionalProperties=False)
            for field in node["properties"].values():
                field.pop("default", None)
                field.pop("title", None)
    return schema
