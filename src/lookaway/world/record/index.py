"""The schema of `index.json`, which holds a dataset's name and its expected views."""

from pathlib import Path

from lookaway.fields import LenientModel, SafeName
from lookaway.files import read_versioned_model

FORMAT_VERSION = 1
"""The version of the dataset layout and of all files except the records. PROWBench's datasets have no version."""


class DatasetIndexEntry(LenientModel):
    episode: SafeName
    camera: SafeName


class DatasetIndex(LenientModel):
    format_version: int = FORMAT_VERSION
    dataset: str | None = None
    samples: list[DatasetIndexEntry] = []


def read_index(dataset: Path) -> DatasetIndex:
    """Return the index of the directory `dataset`, or an empty index if it has none.

    Raises `LookawayError` if the file is invalid or has a newer format.
    """
    return read_versioned_model(DatasetIndex, path) if (path := dataset / "index.json").exists() else DatasetIndex()
