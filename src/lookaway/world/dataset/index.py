"""The index and protocol files that list the completed views of a dataset."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lookaway.files import read_model, write_files
from lookaway.world.dataset.view import NARRATION_FILE
from lookaway.world.record.index import FORMAT_VERSION, DatasetIndexEntry


class _StoredNarration(BaseModel):
    """The judged events and the description of one view."""

    events: list[Any]
    view: Any


def write_index(dataset_directory: Path) -> bool:
    """Write the index and protocol files of `dataset_directory`. Return False, and write nothing, if it has no view."""
    samples = [
        read_model(DatasetIndexEntry, path)
        for path in sorted(dataset_directory.glob("episodes/[!.]*/*/*/sample.json"))
        if path.with_name("video.mp4").is_file() and (path.parents[1] / NARRATION_FILE).is_file()
    ]
    if not samples:
        return False
    dataset_name = dataset_directory.name
    sample_rows = [{"dataset": dataset_name, **sample.model_dump()} for sample in samples]
    events_by_episode: dict[str, list[Any]] = {}
    views_by_episode: dict[str, dict[str, Any]] = {}
    for episode, camera in dict.fromkeys((sample.episode, sample.camera) for sample in samples):
        narration = read_model(_StoredNarration, dataset_directory / "episodes" / episode / camera / NARRATION_FILE)
        events_by_episode.setdefault(episode, []).extend(narration.events)
        views_by_episode.setdefault(episode, {})[camera] = narration.view
    files = {
        "protocol/events.json": {
            "schema": "prowbench.protocol.events.v1",
            "dataset": dataset_name,
            "window_pad_seconds": 0.15,
            "episodes": events_by_episode,
        },
        "protocol/descriptions.json": {
            "schema": "prowbench.protocol.descriptions.v1",
            "dataset": dataset_name,
            "episodes": views_by_episode,
        },
        "index.json": {
            "format_version": FORMAT_VERSION,
            "dataset": dataset_name,
            "episodes": list(views_by_episode),
            "samples": sample_rows,
        },
        "samples.jsonl": sample_rows,
    }
    write_files(dataset_directory, files)
    return True
