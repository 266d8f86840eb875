"""Checks the format version of stored files, so that a release never misreads a file from a later one."""

from pathlib import Path

from pydantic import BaseModel

from lookaway.errors import LookawayError
from lookaway.files.parsing import parse_model, read_json


class NewerFormatError(LookawayError):
    """A later release wrote the file, so it must be neither read nor replaced."""


def check_format_version(version: object, max_version: int, source: object) -> None:
    """Raise a `NewerFormatError` that names `source` if `version` is an integer greater than `max_version`."""
    if isinstance(version, int) and version > max_version:
        raise NewerFormatError(
            f"{source}: format {version} is newer than format {max_version}, the latest that this version of lookaway "
            "reads; upgrade it"
        )


def parse_versioned_model[Model: BaseModel](model: type[Model], data: object, source: Path) -> Model:
    """Return `data` validated as `model`, whose default `format_version` is the latest that can be read.

    Raises `NewerFormatError` for a later version and `LookawayError` for invalid data. Both name `source`.
    """
    if isinstance(data, dict):
        check_format_version(data.get("format_version"), model.model_fields["format_version"].default, source)
    return parse_model(model, data, source)


def read_versioned_model[Model: BaseModel](model: type[Model], path: Path) -> Model:
    """Return the JSON file at `path`, validated by `parse_versioned_model`."""
    return parse_versioned_model(model, read_json(path), path)
