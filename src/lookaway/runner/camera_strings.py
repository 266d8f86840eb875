"""Camera strings such as `s-3, right-20, left-20`: a list of actions, each with its duration in latent frames."""

import re
from typing import NamedTuple

from lookaway.errors import LookawayError

FRAMES_PER_LATENT = 4
MAX_LATENTS = 10_000
MAX_CHARACTERS = 100_000

_ACTION_PATTERN = "left|right|up|down|w|s|a|d"
_COMMAND_PATTERN = re.compile(rf"({_ACTION_PATTERN})({_ACTION_PATTERN})?({_ACTION_PATTERN})?\s*-\s*([0-9]{{1,18}})")


class CameraCommand(NamedTuple):
    """Simultaneous camera actions, such as `("w", "left")`, and their duration."""

    actions: tuple[str, ...]
    latent_count: int


def parse_camera_string(text: str) -> list[CameraCommand]:
    """Return the commands in `text`. Raise `LookawayError` if it is malformed or exceeds a limit."""
    if len(text) > MAX_CHARACTERS:
        raise LookawayError(
            f"camera string {text[:60]!r}: it must have at most {MAX_CHARACTERS:,} characters, got {len(text):,}"
        )
    commands = []
    for token in filter(None, map(str.strip, text.split(","))):
        if not (match := _COMMAND_PATTERN.fullmatch(token.lower())):
            raise LookawayError(f"camera string {text!r:.200}: {token!r:.60} is not ACTION-LATENTS, as in right-20")
        commands.append(CameraCommand(tuple(filter(None, match.groups()[:3])), int(match[4])))
    latent_count = sum(command.latent_count for command in commands)
    if not 0 < latent_count <= MAX_LATENTS:
        raise LookawayError(
            f"camera string {text!r:.200}: it must last from 1 to {MAX_LATENTS:,} latents, got {latent_count:,}"
        )
    return commands


def normalise_camera_string(text: str) -> str:
    """Return `text` in the spelling that the models' parsers expect. Raise `LookawayError` if it is invalid."""
    return ", ".join(f"{''.join(actions)}-{latent_count}" for actions, latent_count in parse_camera_string(text))


def count_camera_frames(text: str) -> int:
    """Return the frame count of a video that follows `text`. Raise `LookawayError` if it is invalid."""
    return FRAMES_PER_LATENT * sum(command.latent_count for command in parse_camera_string(text)) + 1
