"""Find the views at `--tasks`: PROWBench's download, its prepared layout, or datasets from `lookaway worlds`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from lookaway.errors import LookawayError, UsageError, format_truncated_list
from lookaway.fields import LenientModel, SafeName, SuiteOptions, normalise_name
from lookaway.files import read_model, read_text
from lookaway.runner import NotASetting, TaskEntry
from lookaway.world.record.index import DatasetIndex, read_index
from lookaway.world.record.reader import find_camera_files, find_episode_directories

DATASET_NAMES = {
    "verified_first_frame": "verified_ff_40",
    "unverified_first_frame": "unverified_ff_90",
    "gunfight": "gunfight",
    "long_video": "long_horizon",
    "multi_view": "multi4",
}
"""The name of each published dataset, by the name of its directory in the download."""
PUBLISHED_VIEW_COUNTS = dict(zip(DATASET_NAMES.values(), (40, 90, 20, 10, 40), strict=True))
REPRESENTATIONS = ("white", "mixed", "colored-obb", "shaded", "none")
_UNKNOWN_CAMERA = "unknown-camera"


class DatasetOptions(SuiteOptions):
    """The options that `run` and `import` share. None selects the published setting of each dataset."""

    entities: Literal["dynamic", "dynamic_or_candidate"] | None = None
    """The entities that are scored. Default: the dataset's published setting."""
    first_person_filter: Literal["auto", "off"] | None = None
    """Whether the player is excluded in first-person views. Default: the dataset's published setting."""
    representation: Annotated[str | None, NotASetting] = None
    """The proxy representation from which the videos were generated."""


class _ViewsFile(LenientModel):
    episode_id: SafeName | None = Field(default=None, alias="episodeId")
    cameras: list[SafeName] = []


@dataclass(frozen=True)
class Group:
    """One dataset, such as `verified_ff_40`, with its scoring settings."""

    name: str
    root: Path
    includes_candidates: bool = True
    """Whether static objects that are interaction candidates are evaluated, in addition to dynamic entities."""
    excludes_wearer: bool = True
    """Whether a first-person camera's wearer is excluded from the evaluated entities."""
    excludes_wearer_from_zoom: bool = True
    """Whether the wearer is excluded from the region that is enlarged for the judge."""

    @property
    def has_published_name(self) -> bool:
        """Whether `name` is one of PROWBench's five datasets."""
        return self.name in PUBLISHED_VIEW_COUNTS

    @property
    def aliases(self) -> tuple[str, ...]:
        """The dataset's name, and the name of its directory in the download."""
        return self.name, *(directory for directory, name in DATASET_NAMES.items() if name == self.name)


@dataclass(frozen=True)
class View:
    """One camera of one episode. Each view is a case, and has one video."""

    episode: str
    camera: str
    episode_directory: Path
    """The episode's directory."""
    group: Group
    error_message: str | None = None
    """Why the view cannot be scored, if that is known before its record is read."""

    @property
    def id(self) -> str:
        """The case id: `EPISODE/CAMERA`."""
        return f"{self.episode}/{self.camera}"

    @property
    def aliases(self) -> tuple[str, ...]:
        """The other names that select this view in `--only`."""
        return self.episode, *self.group.aliases

    @property
    def has_download_layout(self) -> bool:
        """Whether the view's files are in `views/CAMERA`. In the prepared layout they are in `CAMERA`."""
        return not (self.episode_directory / self.camera / "camera.json").exists()

    def find_file(self, *names: str) -> Path | None:
        """Return the first of the view's files `names` that exists, or None.

        A broken symbolic link counts as existing, so that reading it reports an error.
        """
        directory = self.episode_directory / "views" / self.camera
        directories = (
            (directory, directory / "prompt-context")
            if self.has_download_layout
            else (self.episode_directory / self.camera,)
        )
        paths = (directory / name for name in names for directory in directories)
        return next((path for path in paths if path.exists(follow_symlinks=False)), None)

    def read_prompts(self, representation: str) -> list[str]:
        """Return the generation prompt for `representation`, or one prompt per window for PROWBench's long episodes.

        Raises `LookawayError` if the view has no readable prompt for it.
        """
        prefixes = ("", "colored-obb/") if representation == "none" else (f"{representation}/",)
        names = [f"{prefix}{name}" for prefix in prefixes for name in ("prompt.txt", "video.h3-ref2va.txt")]
        window_paths = list(
            takewhile(bool, (self.find_file(f"{prefixes[-1]}prompts/win{index}.txt") for index in count()))
        )
        if not (paths := list(filter(None, window_paths or [self.find_file(*names)]))):
            raise LookawayError(f"{self.episode_directory}: {self.camera} has no {names[0]}")
        return ["\n".join(map(str.rstrip, read_text(path).strip().splitlines())) for path in paths]

    def to_task_entry(self) -> TaskEntry:
        """Return the view's entry for `select_tasks`. The views of an episode count once towards `--limit`."""
        return TaskEntry(self.id, self.group.name, self.aliases, self.episode, is_readable=not self.error_message)


@dataclass(frozen=True)
class Dataset:
    """All views at `--tasks`, which may belong to several groups."""

    root: Path
    views: list[View]


def list_groups(views: Iterable[View]) -> list[Group]:
    """Return the distinct groups of `views`, in order."""
    return list(dict.fromkeys(view.group for view in views))


def find_dataset(tasks: Path | None, settings: DatasetOptions) -> Dataset:
    """Return the views at or below the directory `tasks`, with `settings` applied to their groups.

    The views of an episode that is incomplete or has a repeated id get an `error_message`. Raises `LookawayError` if
    `tasks` contains no episode.
    """
    if tasks is None:
        raise UsageError(
            "--tasks is required: get a dataset with `lookaway download prowbench` or `lookaway worlds prowbench`"
        )
    if not tasks.is_dir():
        raise LookawayError(f"{tasks}: no such directory")
    directories_by_root: dict[Path, list[Path]] = {}
    for directory in _find_episodes(tasks.absolute()):
        parent = _strip_version(directory).parent
        directories_by_root.setdefault(parent.parent if parent.name == "episodes" else parent, []).append(directory)
    if not directories_by_root:
        raise LookawayError(f"{tasks}: contains no episode; expected directories with a manifest.json")
    views = []
    for root, directories in directories_by_root.items():
        is_entire_group = root.is_relative_to(tasks.absolute())
        views += _list_group_views(root, directories, settings, is_entire_group=is_entire_group)
    root = tasks.absolute() if len(directories_by_root) > 1 else views[0].group.root
    return Dataset(root, _merge_repeated_episodes(views))


def _find_episodes(tasks: Path) -> list[Path]:
    """Return the episode directories at or below `tasks`, including downloaded episodes that lack their manifest."""
    directories = find_episode_directories(tasks)
    complete_episodes = set(map(_strip_version, directories))
    group_roots = {tasks, *tasks.glob("*/"), *tasks.glob("episodes/*/"), *(path.parent for path in complete_episodes)}
    for root in group_roots:
        if root.name not in DATASET_NAMES or not root.is_relative_to(tasks):
            continue
        for directory in set(root.glob("[!.]*/")) - complete_episodes:
            if any((directory / name).is_dir() for name in ("views", "versions", "scene", "cameras", "logs")):
                directories.append(min(directory.glob("versions/[!.]*/"), default=directory))
    return sorted(directories)


def _strip_version(directory: Path) -> Path:
    return directory.parent.parent if directory.parent.name == "versions" else directory


def _create_group(name: str, root: Path, settings: DatasetOptions) -> Group:
    default_entities = "dynamic" if name == "long_horizon" else "dynamic_or_candidate"
    default_filter = "off" if name in ("long_horizon", "multi4") else "auto"
    default_zoom_filter = "off" if name == "multi4" else "auto"
    return Group(
        name,
        root,
        includes_candidates=(settings.entities or default_entities) == "dynamic_or_candidate",
        excludes_wearer=(settings.first_person_filter or default_filter) == "auto",
        excludes_wearer_from_zoom=(settings.first_person_filter or default_zoom_filter) == "auto",
    )


def _list_group_views(
    root: Path, directories: Sequence[Path], settings: DatasetOptions, *, is_entire_group: bool
) -> list[View]:
    """Return the views of the episodes `directories`. Missing episodes and cameras are included, so they are gaps."""
    index = read_index(root)
    group = _create_group(index.dataset or DATASET_NAMES.get(root.name, root.name), root, settings)
    views = [view for directory in directories for view in _list_episode_views(directory, group)]
    if is_entire_group:
        views += _list_missing_views(group, index, views)
    directories_with_views = {view.episode_directory for view in views}
    return views + [
        View(_strip_version(directory).name, _UNKNOWN_CAMERA, directory, group, f"{directory}: contains no camera.json")
        for directory in directories
        if directory not in directories_with_views
    ]


def _list_episode_views(directory: Path, group: Group) -> list[View]:
    """Return a view for each camera that the episode at `directory` has or lists."""
    episode, cameras = _strip_version(directory).name, list(find_camera_files(directory))
    path = directory / "views" / "views.json"
    # A downloaded episode's id is only in this file, and differs from the name of its directory.
    is_required = group.has_published_name and path.parent.is_dir()
    try:
        views_file = read_model(_ViewsFile, path) if is_required or path.exists() else _ViewsFile()
    except LookawayError as error:
        return [View(episode, camera, directory, group, str(error)) for camera in cameras]
    cameras = sorted({*cameras, *views_file.cameras})
    return [View(views_file.episode_id or episode, camera, directory, group) for camera in cameras]


def _list_missing_views(group: Group, index: DatasetIndex, existing_views: Iterable[View]) -> list[View]:
    """Return the views that `index` lists but whose files do not exist."""
    existing_names = {(view.episode, view.camera) for view in existing_views}
    return [
        View(episode, camera, group.root / "episodes" / episode, group)
        for episode, camera in dict.fromkeys((sample.episode, sample.camera) for sample in index.samples)
        if (episode, camera) not in existing_names
    ]


def _merge_repeated_episodes(views: Sequence[View]) -> list[View]:
    """Return `views` with unique ids. A repeated episode id is an error, since a video could depict either episode."""
    directories_by_episode: dict[str, dict[str, None]] = {}
    for view in views:
        directories_by_episode.setdefault(normalise_name(view.episode), {})[str(view.episode_directory)] = None
    unique_views: dict[str, View] = {}
    for view in views:
        if len(directories := directories_by_episode[normalise_name(view.episode)]) > 1:
            message = (
                f"the episode id {view.episode} is repeated in {format_truncated_list(directories)}; keep only "
                "one of them"
            )
            view = replace(view, error_message=message)
        unique_views.setdefault(normalise_name(view.id), view)
    return list(unique_views.values())
