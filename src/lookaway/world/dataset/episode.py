"""Generate one episode of a dataset: simulate or copy its record, and then render its views."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lookaway.errors import ImpossibleSceneError, LookawayError
from lookaway.files import write_files
from lookaway.world.cameras import added
from lookaway.world.content.script import Script, get_layout_name
from lookaway.world.content.scripts import SCRIPTS
from lookaway.world.dataset.view import ExtraOutput, ViewBuilder
from lookaway.world.narration import get_main_subject
from lookaway.world.record import Record, read_record, serialise_record, writer
from lookaway.world.record.reader import find_camera_files, get_context_path, get_states_path
from lookaway.world.scene.scene import Layout, Scene

_TRACK_SECONDS = {"short": 5, "long": 30, "multi": 5}
_MAX_ATTEMPTS = 5


@dataclass(frozen=True)
class EpisodeSpec:
    """The script, layout and seed from which an episode is simulated."""

    script: Script
    layout: Layout
    seed: tuple[int, ...]

    def simulate(self, episode_id: str, attempt: int = 0) -> Record:
        """Return the record of the episode `episode_id`, retrying with a new seed if the scene is impossible.

        Random positions can make people collide. Raises `ImpossibleSceneError` if all attempts fail, and
        `LookawayError` if the script adds no camera.
        """
        scene = Scene(
            episode_id,
            self.layout,
            seed=(*self.seed, attempt),
            seconds=_TRACK_SECONDS[self.script.track],
            title=self.script.title,
        )
        try:
            self.script.stage(scene)
            record = scene.simulate()
        except ImpossibleSceneError:
            if attempt + 1 == _MAX_ATTEMPTS:
                raise
            return self.simulate(episode_id, attempt + 1)
        if not record.cameras:
            raise LookawayError(f"the script {self.script.name} sets no camera")
        record.origin = {
            "script": self.script.name,
            "layout": get_layout_name(self.layout),
            "seed": [*self.seed, attempt],
        }
        return record


EpisodeSource = EpisodeSpec | Path | dict[str, bytes]
"""The specification of a simulation, or an existing record as its directory or its file contents."""


@dataclass(frozen=True)
class EpisodeBuildTarget:
    """The build target for the episode `id` in the directory `dataset`."""

    dataset: Path
    id: str
    source: EpisodeSource
    cameras: tuple[str, ...] = ()
    """The names of the rigs to add to the record."""
    extra_outputs: tuple[ExtraOutput, ...] = ()
    include_faults: bool = False

    @property
    def directory(self) -> Path:
        return self.dataset / "episodes" / self.id

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a custom script as its record, because a worker cannot import it from a notebook or `__main__`."""
        source = (
            self._build_record_files()
            if isinstance(self.source, EpisodeSpec) and not self._is_built_in
            else self.source
        )
        return EpisodeBuildTarget, (
            self.dataset,
            self.id,
            source,
            self.cameras,
            self.extra_outputs,
            self.include_faults,
        )

    def is_made(self) -> bool:
        """Return whether the record and all views exist. Raises `LookawayError` if the stored record is different."""
        # A custom script may have changed, so simulate it and compare its record before rendering anything.
        files = {} if self._is_built_in else self._build_record_files()
        writer.require_same_record(self.directory, files)
        camera_names = {*find_camera_files(self.directory), *self.cameras}
        has_record = all((self.directory / name).is_file() for name in (*files, "manifest.json", "cameras.json"))
        return (
            has_record
            and bool(camera_names)
            and all(self._create_view_builder(name).is_complete() for name in camera_names)
        )

    def make(self) -> None:
        """Write the missing record files, cameras and views. Raises `LookawayError` if no camera is available."""
        if not (self._is_built_in and (self.directory / "manifest.json").exists()):
            writer.write_missing_record_files(self.directory, self._build_record_files())
        # Render from the stored record, so that a later run with --record produces the same frames.
        record = read_record(self.directory)
        if new_camera_names := [name for name in self.cameras if name not in record.cameras]:
            if (subject_id := get_main_subject(record)) is None:
                raise LookawayError(f"{self.directory}: no camera or event names a subject for a new camera")
            record.cameras |= {name: added(record, name, subject_id) for name in new_camera_names}
        write_files(self.directory, writer.serialise_cameras(record, new_camera_names))
        record = read_record(self.directory) if new_camera_names else record
        if not record.cameras:
            raise LookawayError(f"{self.directory}: has no camera; add one with --camera")
        for name in record.cameras:
            if not (view_builder := self._create_view_builder(name)).is_complete():
                view_builder.write_missing_files(record)

    @property
    def _is_built_in(self) -> bool:
        return isinstance(self.source, EpisodeSpec) and self.source.script in SCRIPTS.values()

    def _build_record_files(self) -> dict[str, bytes]:
        if isinstance(self.source, EpisodeSpec):
            return serialise_record(self.source.simulate(self.id))
        return _read_record_files(self.source) if isinstance(self.source, Path) else self.source

    def _create_view_builder(self, camera_name: str) -> ViewBuilder:
        return ViewBuilder(self.dataset, self.id, camera_name, self.extra_outputs, self.include_faults)


def _read_record_files(source: Path) -> dict[str, bytes]:
    """Return the record files in the directory `source`, by path in the prepared layout. The manifest is last."""
    states_path = get_states_path(source).relative_to(source).as_posix()
    files = {f"{name}/camera.json": file for name, file in find_camera_files(source).items()}
    files |= {name: source / name for name in (states_path, "logs/events.json")}
    files |= {"scene-context.json": get_context_path(source), "manifest.json": source / "manifest.json"}
    return {name: file.read_bytes() for name, file in files.items() if file.is_file()}
