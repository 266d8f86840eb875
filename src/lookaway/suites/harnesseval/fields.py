"""Field types that the benchmark's JSON files share."""

from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, Field

from lookaway.suites.harnesseval.constants import FAMILIES, SKILLS


def _build_name_validator(kind: str, valid_names: Collection[str]) -> AfterValidator:
    def validate_name(name: str) -> str:
        if name not in valid_names:
            raise ValueError(f"unknown {kind}; expected one of {', '.join(valid_names)}")
        return name

    return AfterValidator(validate_name)


FamilyId = Annotated[str, _build_name_validator("family", FAMILIES)]
SkillId = Annotated[str, _build_name_validator("skill", SKILLS)]
Score = Annotated[float, Field(strict=True, ge=0, le=1, allow_inf_nan=False)]
Count = Annotated[int, Field(strict=True, ge=0)]
NonEmptyString = Annotated[str, Field(min_length=1)]
