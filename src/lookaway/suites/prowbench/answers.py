"""The schemas of the judge's answers. Each begins with a description of the frames, before any verdict.

A model's title, docstring, field names and enumerated values are part of its answers' cache keys: do not change them.
"""

from functools import cache
from itertools import combinations
from typing import Any, Literal

from pydantic import BaseModel, create_model

from lookaway.fields import CoercedText

Ternary = Literal["yes", "no", "unknown"]
Presence = Literal["present", "absent", "ambiguous"]
Match = Literal["match", "mismatch", "unobservable", "unspecified"]
Agreement = Literal["consistent", "inconsistent", "unobservable"]
ATTRIBUTES = ("clothing_color", "clothing_style", "hair", "accessories", "build")


class DescribedAnswer(BaseModel, title="Seen"):
    description: CoercedText


class EventAnswer(DescribedAnswer, title="EventAnswer"):
    action_seen: Ternary
    end_state_reached: Ternary


class SegmentAnswer(DescribedAnswer, title="SegmentAnswer"):
    same_action: Ternary


class StateAnswer(DescribedAnswer, title="StateAnswer"):
    state: Literal["walking", "standing", "unknown"]


class FacingAnswer(DescribedAnswer, title="FacingAnswer"):
    facing: Literal["toward", "away", "left", "right", "unknown"]


def _create_attribute_model(name: str, verdict_type: Any) -> type[BaseModel]:
    fields: dict[str, Any] = dict.fromkeys(ATTRIBUTES, (verdict_type, ...))
    return create_model(name, **fields)


def _create_answer_model(name: str, **fields: Any) -> type[DescribedAnswer]:
    return create_model(name, __base__=DescribedAnswer, __cls_kwargs__={"title": name}, **fields)


ComplianceAnswer = _create_answer_model(
    "ComplianceAnswer", person=(Presence, ...), attributes=(_create_attribute_model("Matches", Match), ...)
)
_Agreements = _create_attribute_model("Agreements", Agreement)


@cache
def build_consistency_answer_type(view_count: int) -> type[DescribedAnswer]:
    """Return the answer model for `view_count` views. It has a required field for each view and each pair of views."""
    view_numbers = range(1, view_count + 1)
    fields: dict[str, Any] = {f"person_in_{number}": (Presence, ...) for number in view_numbers}
    fields |= {f"pair_{first}_{second}": (_Agreements, ...) for first, second in combinations(view_numbers, 2)}
    return _create_answer_model("ConsistencyAnswer", **fields)
