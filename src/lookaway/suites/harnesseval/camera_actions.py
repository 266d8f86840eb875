"""Parse the camera actions of a case. The protocol calls each action a turn, and names it with a token such as `W`."""

import re

from lookaway.suites.harnesseval.manifest import Action

TRANSLATION_DIRECTIONS = {"W": (0, 0, 1), "S": (0, 0, -1), "A": (-1, 0, 0), "D": (1, 0, 0)}
"""The direction of each translation token: x is right, y is down and z is forward."""
ROTATION_AXES = {"left": (0, -1, 0), "right": (0, 1, 0), "up": (1, 0, 0), "down": (-1, 0, 0)}
"""The axis of each rotation token."""
DIAGONAL_TOKENS = ("W+A", "W+D", "S+D")
SCORED_TOKENS = frozenset(
    {*TRANSLATION_DIRECTIONS, *ROTATION_AXES, *DIAGONAL_TOKENS, *(f"W+{rotation}" for rotation in ROTATION_AXES)}
)
"""The tokens that the published NavScore covers."""

_ALIASES = {"forward": "W", "backward": "S", "back": "S"} | {
    token.lower(): token for token in (*TRANSLATION_DIRECTIONS, *ROTATION_AXES)
}
_TRANSLATION_VERBS, _ROTATION_VERBS = "move|go|walk|travel|drive|fly", "turn|pan|look|rotate|pivot|swing"


def _compile_phrase(verbs: str, max_gap: int, directions: str, synonym: str | None = None) -> re.Pattern[str]:
    """Match one of `verbs` with one of `directions` at most `max_gap` characters later, or `synonym` alone."""
    pattern = rf"\b({verbs})\b[^.;]{{0,{max_gap}}}\b({directions})\b"
    return re.compile(rf"{pattern}|\b{synonym}\b" if synonym else pattern)


_PHRASES = {
    "W": _compile_phrase(f"{_TRANSLATION_VERBS}|continue|proceed", 48, "forward|ahead|straight", "advance"),
    "S": _compile_phrase(_TRANSLATION_VERBS, 48, "backwards?", "back away"),
    "A": _compile_phrase("strafe|slide|step", 32, "left|leftward"),
    "D": _compile_phrase("strafe|slide|step", 32, "right|rightward"),
    "left": _compile_phrase(_ROTATION_VERBS, 64, "left|leftward"),
    "right": _compile_phrase(_ROTATION_VERBS, 64, "right|rightward"),
    "up": _compile_phrase("look|tilt|pitch", 32, "up|upward"),
    "down": _compile_phrase("look|tilt|pitch", 32, "down|downward"),
}


def parse_phrase(text: str) -> str | None:
    """Return the token that `text` describes by the protocol's phrase rule, or None if it is absent or ambiguous."""
    normalised_text = " ".join(text.lower().split())
    tokens = [token for token, phrase in _PHRASES.items() if phrase.search(normalised_text)]
    if "W" in tokens and (rotation := next((token for token in tokens if token in ROTATION_AXES), None)):
        return f"W+{rotation}"
    return tokens[0] if len(tokens) == 1 else None


def list_turns(action: Action) -> list[str]:
    """Return the token of each turn of `action`. A turn whose text describes no token is returned as that text."""
    turns = []
    for chunk in action.chunks:
        turns += [control.action for control in chunk.effective_controls if control.action is not None]
        if chunk.effective_text and not chunk.effective_controls:
            turns.append(parse_phrase(chunk.effective_text) or chunk.effective_text)
    return turns or ([action.action] if action.action else [])


def normalise_token(turn: str) -> str | None:
    """Return the canonical token of `turn`, or None if it is unknown or contradictory.

    This also accepts spellings that the protocol skips, such as `forward`, `w` and `left+S`.
    """
    names = [re.sub("^(cam|look|yaw|pitch)_", "", name.strip().lower()) for name in re.split("[+,]", turn)]
    if not all(name in _ALIASES for name in names):
        return None
    tokens = {_ALIASES[name] for name in names}
    if {"W", "S"} <= tokens or {"A", "D"} <= tokens or len(tokens & ROTATION_AXES.keys()) > 1:
        return None
    return "+".join(sorted(tokens, key=[*TRANSLATION_DIRECTIONS, *ROTATION_AXES].index))
