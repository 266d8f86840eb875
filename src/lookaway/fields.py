"""Pydantic field types for input that users and judges write."""

import unicodedata
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

_MAX_NAME_BYTES = 200


class LenientModel(BaseModel):
    """A model that preserves unknown fields, treats null as an absent field and rejects non-finite numbers."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class SuiteOptions(BaseModel, extra="forbid", use_attribute_docstrings=True):
    """The base of a suite's options. Each field becomes a command-line flag, whose help is the field's docstring."""


def is_safe_name(name: str) -> bool:
    """Return whether `name` can be used as a file name in the output directory."""
    return (
        name.strip() not in ("", ".", "..")
        and not {"/", "\\"} & set(name)
        and name.isprintable()
        and len(name.encode()) <= _MAX_NAME_BYTES
    )


def _validate_name(name: str) -> str:
    if not is_safe_name(name):
        raise ValueError(
            f"an id must be usable as a file name: 1 to {_MAX_NAME_BYTES} bytes, not . or .., "
            "and no slash or invisible character"
        )
    return name


def normalise_name(name: str) -> str:
    """Return `name` normalised for comparison, as macOS decomposes accents in file names and Windows ignores case."""
    return unicodedata.normalize("NFC", name).strip().casefold()


SafeName = Annotated[str, AfterValidator(_validate_name)]
"""An id that is also a valid file name."""
# Answer models use these aliases. A `type` statement would move them to `$defs`, which would change the cache keys.
T = TypeVar("T")
CoercedList = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
"""A list. A single value is converted to a list of one element."""
CoercedText = Annotated[str, BeforeValidator(lambda value: value if isinstance(value, str) else str(value or ""))]
"""Free text from a judge, which affects no score. Any JSON value is converted, as a server may ignore the schema."""
