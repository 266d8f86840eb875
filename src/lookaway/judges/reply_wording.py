"""Checks the free text around an answer for a statement that contradicts or withdraws it."""

import re
from collections.abc import Mapping
from typing import Any

_RETRACTION = re.compile(
    r"(?:^|[.!?:;(])[^\w.!?:;(\n]*+(?:(?:but|no|oh)\W{1,3})?"
    r"(?:wait|actually|hold on|oops|hmm+|sorry|let me (?!know|explain)|\w+ing again"
    r"|(?:up)?on (?:second|reflect|review|closer))"
    r"|\b(?:correction|(?:was|just|only) a draft|my (?:mistake|first|draft)|i meant?|reconsider\w*|retract"
    r"|(?:scratch|disregard) that|(?:i|that|this|above)(?: is|'s| was) (?:wrong|incorrect|not right))\b",
    re.IGNORECASE | re.MULTILINE,
)
_HEDGE = re.compile(
    r"\b(?:maybe|perhaps|(?:could|might|would) \w+|for (?:example|instance)|e\.g|such as|example|draft)\W*+\Z",
    re.IGNORECASE,
)
_NON_LATIN_WORD = re.compile(r"[^\W\x00-\u024f]{2}")
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


def is_contradicted(text: str, scored_values: Mapping[str, Any]) -> bool:
    """Return whether `text` gives another value for one of `scored_values`, whose keys are dotted field paths."""
    text = text.lower()
    for path, value in scored_values.items():
        name = r"\b" + re.escape(path.rpartition(".")[2].lower()).replace("_", "[_ ]") + r"\b"
        for assigned_text in re.findall(name + r"[\"'`* ]{0,4}[:=][\s\"'`*]{0,8}(-?\w++(?:\.\d++)?)", text):
            if _is_different(assigned_text, value):
                return True
        if isinstance(value, bool):
            opposite = str(not value).lower()
            if re.search(rf"{name}[^.,\n]{{0,20}}\b{opposite}\b", text) or (value and re.search(rf"\bno {name}", text)):
                return True
    booleans = {str(value).lower() for value in scored_values.values() if isinstance(value, bool)}
    return bool(booleans) and not booleans.issuperset(re.findall(r"\b(true|false)\b(?![ -]\w)", text))


def is_withdrawn(introduction: str, answer: str, trailing_text: str) -> bool:
    """Return whether a common English phrase marks `answer` as hypothetical or retracts it.

    This is a safeguard for replies that no follow-up request has settled, and can only cause a rejection. A
    `trailing_text` that switches to another script cannot be checked, and counts as a retraction.
    """
    switches_script = _NON_LATIN_WORD.search(trailing_text) and not _NON_LATIN_WORD.search(introduction + answer)
    return bool(_HEDGE.search(introduction) or _RETRACTION.search(trailing_text) or switches_script)


def _is_different(assigned_text: str, value: Any) -> bool:
    """Return whether the lower-case word `assigned_text` has the type of `value` but is not equal to it."""
    if isinstance(value, bool):
        return _BOOLEANS.get(assigned_text, value) != value
    if isinstance(value, int | float):
        return re.fullmatch(r"-?\d+(?:\.\d+)?", assigned_text) is not None and float(assigned_text) != value
    return isinstance(value, str) and not value.lower().startswith(assigned_text)
