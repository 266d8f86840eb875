"""The service-independent content of one call to a judge."""

import asyncio
import base64
import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self

from lookaway.video import Clip, convert_to_standard_mp4


@dataclass(frozen=True)
class Image:
    """An encoded image and its MIME type."""

    cache_tag: ClassVar[str] = "Image"
    """Part of the cache key of every answer about an image. Changing it discards those answers."""

    data: bytes = field(repr=False)
    mime: str = "image/jpeg"

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    async def read(self) -> bytes:
        """Return the encoded image."""
        return self.data


class VideoPart:
    """A clip that is sent as a video. `encode` produces its bytes, at most once and only if a call needs them."""

    cache_tag: ClassVar[str] = "Movie"
    """Part of the cache key of every answer about a video. Changing it discards those answers."""

    def __init__(self, sha256: str, encode: Callable[[], bytes], mime: str = "video/mp4") -> None:
        self.sha256, self.mime = sha256, mime
        self._encode, self._encoding_lock, self._data = encode, asyncio.Lock(), b""

    @classmethod
    def from_clip(cls, clip: Clip, sha256: str) -> Self:
        """Return the part that sends `clip`, whose content hash is `sha256`, as an H.264 MP4."""
        return cls(sha256, partial(convert_to_standard_mp4, clip))

    async def read(self) -> bytes:
        """Return the encoded video."""
        async with self._encoding_lock:
            self._data = self._data or await asyncio.to_thread(self._encode)
        return self._data


MessagePart = str | Image | VideoPart


async def encode_base64(media: Image | VideoPart) -> str:
    """Return the bytes of `media` in base64."""
    return base64.b64encode(await media.read()).decode()


def labelled(images: Sequence[Image], notes: Sequence[str] = ()) -> list[MessagePart]:
    """Return `images` as frames, each after a label with its number and its entry in `notes`, if there are any.

    The labels also prevent some servers from merging adjacent images.
    """
    parts: list[MessagePart] = []
    for index, image in enumerate(images):
        parts += [f"Frame {index + 1}{f' ({notes[index]})' if notes else ''}:", image]
    return parts


def is_frame_label(part: MessagePart) -> bool:
    """Return whether `part` is a label that `labelled` produces."""
    return isinstance(part, str) and re.fullmatch(r"Frame \d+( \(.*\))?:", part, re.DOTALL) is not None


@dataclass(frozen=True)
class Message:
    """One message of a conversation."""

    parts: tuple[MessagePart, ...]
    role: Literal["user", "assistant"] = "user"


@dataclass(frozen=True)
class Request:
    """The messages and generation settings of one call."""

    turns: tuple[Message, ...]
    system: str = ""
    schema: dict[str, Any] | None = None
    """The JSON schema that the server should enforce, or None."""
    vote: int = 0
    """Vote 0 uses temperature 0 if the service supports it. Later votes are sampled, so that they can differ."""
    max_tokens: int | None = None
    """The maximum length of the reply, reasoning included. None selects the service's default."""
    fps: float | None = None
    """Overrides the judge's video sampling rate."""
    json_mode: bool = False
    """Request a JSON object without a schema. It is set for a server that rejects `schema`."""
    omit_temperature: bool = False
    """Set for a server that rejects temperature 0."""
