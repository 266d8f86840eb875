"""Reject options that have no effect, and derive the settings in which compared runs must agree."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from lookaway.errors import UsageError
from lookaway.files import files_below, hash_file, hash_json


class NotASetting:
    """Marks an option that compared runs may differ in: `Annotated[str, NotASetting]`.

    Use it for an option that only selects tasks, describes the model, or locates an input whose hash the suite records
    itself. Every other option is a setting, so a new option cannot be forgotten.
    """


def extract_settings(options: BaseModel) -> dict[str, Any]:
    """Return the JSON values of the fields of `options` that are settings. A path is replaced by its content hash."""
    names = (name for name, field in type(options).model_fields.items() if NotASetting not in field.metadata)
    values = {name: getattr(options, name) for name in names}
    return {
        name: _hash_path(value) if isinstance(value, Path) else to_jsonable_python(value, fallback=repr)
        for name, value in values.items()
    }


def reject_options(options: Mapping[str, object], reason: str) -> None:
    """Raise `UsageError` if any of `options`, keyed by flag, is set. `reason` says why it cannot have an effect."""
    if flags := [flag for flag, value in options.items() if value]:
        raise UsageError(f"{', '.join(flags)} cannot have an effect, because {reason}")


def _hash_path(path: Path) -> str | None:
    if path.is_dir():
        return hash_json({file.relative_to(path).as_posix(): hash_file(file) for file in files_below(path, "")})
    return hash_file(path) if path.is_file() else None
