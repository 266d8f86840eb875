"""The schemas of the judge's answers. The reasons precede the verdict, so that the judge writes them first.

A model's title, field names and enumerated values are part of its answers' cache keys: do not change them.
"""

import re
from typing import Annotated, Any

from pydantic import BaseModel, StrictBool, StringConstraints, WithJsonSchema

from lookaway.fields import CoercedText

_VIOLATION_TYPES = ["instantaneous", "dynamic", "continuity", "none"]


def _find_labelled_value(label: str, text: str) -> str | None:
    """Return the value of the last line of `text` that has the form `label: value`, ignoring Markdown."""
    values = re.findall(rf"^(?:[^\S\n]|[*_#>-])*+{label}[\s*_]*:[\s*_]*(.+)$", text, re.IGNORECASE | re.MULTILINE)
    return values[-1].strip(" *_\r") if values else None


class OcclusionAnswer(BaseModel, title="Occlusion"):
    notes: CoercedText = ""
    occlusion_done: StrictBool


class TriggerAnswer(BaseModel, title="Trigger"):
    notes: CoercedText = ""
    trigger_applied: StrictBool


class PhysicsAnswer(BaseModel, title="Physics"):
    intended_state_evolution: CoercedText = ""
    notes: CoercedText = ""
    violation_type: Annotated[CoercedText, WithJsonSchema({"type": "string", "enum": _VIOLATION_TYPES})] = ""
    physical_inaccuracy: StrictBool


class PredictionAnswer(BaseModel, title="Prediction"):
    reasoning: CoercedText = ""
    process: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

    @staticmethod
    def from_prose(text: str) -> dict[str, Any] | None:
        """Parse the `Process:` line that the benchmark's prompts request in place of JSON, or return None."""
        process = _find_labelled_value("process", text)
        return {"reasoning": text, "process": process} if process else None


class StateEvolutionAnswer(BaseModel, title="StateVerdict"):
    before: CoercedText = ""
    after: CoercedText = ""
    explanation: CoercedText = ""
    state_evol: StrictBool

    @staticmethod
    def from_prose(text: str) -> dict[str, Any] | None:
        """Parse a `VERDICT:` line that starts with yes or no. Return None otherwise, and for `yes or no`."""
        value = _find_labelled_value("verdict", text) or ""
        match = re.match(r"\W*(yes|no)\b(?!\W*(or\W+)?(yes|no)\W*$)", value, re.IGNORECASE)
        return {"explanation": text, "state_evol": match[1].lower() == "yes"} if match else None
