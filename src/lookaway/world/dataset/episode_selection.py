"""Selection of the episodes that a seed generates. An episode does not depend on how many episodes are requested."""

import re
from collections.abc import Collection, Iterator, Sequence
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import numpy as np
from pydantic import BeforeValidator, InstanceOf

from lookaway.errors import LookawayError, UsageError
from lookaway.fields import SuiteOptions, is_safe_name
from lookaway.files import hash_file, parse_options
from lookaway.plugins import build_unknown_name_error, load_plugin
from lookaway.world.cameras import RIGS
from lookaway.world.content.layouts import LAYOUTS
from lookaway.world.content.script import Script, Track, get_layout_name
from lookaway.world.content.scripts import SCRIPTS
from lookaway.world.dataset.episode import EpisodeBuildTarget, EpisodeSource, EpisodeSpec
from lookaway.world.dataset.index import write_index
from lookaway.world.dataset.view import ExtraOutput
from lookaway.world.making import Request, Work
from lookaway.world.record import read_record
from lookaway.world.record.index import read_index
from lookaway.world.record.reader import find_episode_directories, get_states_path
from lookaway.world.scene.scene import Layout
from lookaway.world.seeded_content import SEEDED_LAYOUT_NAMES, SEEDED_SCRIPT_NAMES

_TRACKS: tuple[Track, ...] = get_args(Track)
_DEFAULT_EPISODE_COUNTS = {"short": 150, "long": 10, "multi": 10}
"""The sizes of the tracks in the PROWBench paper."""
_SEEDED_EPISODE_ID = re.compile(rf"(?:{'|'.join(_TRACKS)})(\d+)-\d{{3,}}-")
_MAX_SHORT_SECONDS = 15


def _parse_list_option(argument: Any) -> list[Any]:
    """Return the distinct values in `argument`, which is a string such as `"a, b"`, a list, or a single object."""
    values: list[Any] = []
    for item in argument if isinstance(argument, list | tuple) else [argument]:
        values += item.replace(",", " ").split() if isinstance(item, str) else [item]
    return list(dict.fromkeys(values))


type _ListOption[T] = Annotated[tuple[T, ...], BeforeValidator(_parse_list_option)]


class EpisodeOptions(SuiteOptions):
    """The options of `lookaway worlds prowbench`."""

    track: _ListOption[Track] = ()
    """The kinds of episode: short (5 s), long (30 s) or multi (4 views). Default: all three."""
    script: _ListOption[str | InstanceOf[Script]] = ()
    """Use only these scripts: A,B."""
    layout: _ListOption[str] = ()
    """Use only these layouts: A,B."""
    also: _ListOption[ExtraOutput] = ()
    """Also write these renders: A,B."""
    camera: _ListOption[str] = ()
    """Add these cameras: follow, first-person, static, orbit or look-away."""
    record: Path | None = None
    """Render this existing episode or data set instead of simulating new episodes."""


class _PlannedEpisode(NamedTuple):
    dataset_directory: Path
    id: str
    source: EpisodeSource


def plan_dataset(request: Request) -> Work:
    """Return the work that `lookaway worlds prowbench` does for `request`.

    Raises `UsageError` for an invalid option, and `LookawayError` if `request.out` contains a conflicting dataset.
    """
    options = parse_options(EpisodeOptions, request.options)
    _check_names("camera", options.camera, RIGS)
    if options.record:
        planned_episodes = list(_plan_recorded_episodes(request, options, options.record))
    else:
        planned_episodes = list(_plan_seeded_episodes(request, options))
    _check_single_origin(request.out, planned_episodes)
    build_targets = [
        EpisodeBuildTarget(*episode, options.camera, options.also, request.planted) for episode in planned_episodes
    ]
    # The slowest episodes start first, so that the workers finish at about the same time.
    build_targets.sort(key=lambda target: target.dataset.name == "short")
    directories = sorted({target.dataset for target in build_targets})
    return Work(build_targets, lambda: list(filter(write_index, directories)), verifies_directory=True)


def _check_single_origin(output_directory: Path, episodes: Sequence[_PlannedEpisode]) -> None:
    """Raise `LookawayError` if an existing episode has another origin than `episodes`: another seed, or `--record`."""

    def describe_origin(episode_id: str) -> str:
        match = _SEEDED_EPISODE_ID.match(episode_id)
        return f"--seed {match[1]}" if match else "--record"

    requested_origins = {describe_origin(episode.id) for episode in episodes}
    directories = {output_directory / track for track in _TRACKS} | {episode.dataset_directory for episode in episodes}
    for path in sorted(path for directory in directories for path in directory.glob("episodes/[!.]*/")):
        if (origin := describe_origin(path.name)) not in requested_origins:
            raise LookawayError(
                f"{path}: was made with {origin}, but the new episodes come from "
                f"{' and '.join(sorted(requested_origins))}; choose another --out"
            )


def _check_options_take_effect(
    options: EpisodeOptions, requested_scripts: Sequence[Script], selected_scripts: Sequence[Script]
) -> None:
    """Raise `UsageError` if the other options exclude a requested script or layout."""
    if excluded_names := [script.name for script in requested_scripts if script not in selected_scripts]:
        raise UsageError(f"--script {excluded_names[0]} has no effect, because --track or --layout excludes it")
    usable_layouts = {get_layout_name(layout) for script in selected_scripts for layout in script.layouts}
    if excluded_names := [name for name in options.layout if name not in usable_layouts]:
        raise UsageError(f"--layout {excluded_names[0]} has no effect, because no selected script can use it")


def _check_names(kind: str, names: Sequence[str], valid_names: Collection[str]) -> None:
    if unknown_names := [name for name in names if name not in valid_names]:
        raise build_unknown_name_error(kind, unknown_names[0], valid_names)


def _resolve_dataset_directory(output_directory: Path, track: str) -> Path:
    """Return the directory of `track`. `output_directory` may be that directory itself, from an earlier call."""
    is_track_directory = output_directory.name == track and (output_directory / "episodes").is_dir()
    directory = output_directory if is_track_directory else output_directory / track
    if (directory / "samples.jsonl").exists() and not (directory / "protocol").is_dir():
        raise LookawayError(f"{directory}: contains a dataset that lookaway did not write; choose another --out")
    read_index(directory)  # Raises an error for a newer format, which must not be overwritten.
    return directory


def _list_allowed_layouts(script: Script, options: EpisodeOptions) -> list[Layout]:
    if options.layout:
        return [layout for layout in script.layouts if get_layout_name(layout) in options.layout]
    opt_in_layouts = [layout for name, layout in LAYOUTS.items() if name not in SEEDED_LAYOUT_NAMES]
    return [layout for layout in script.layouts if layout not in opt_in_layouts] or list(script.layouts)


def _plan_seeded_episodes(request: Request, options: EpisodeOptions) -> Iterator[_PlannedEpisode]:
    requested_scripts = [_load_script(script) for script in options.script]
    scripts = requested_scripts or [SCRIPTS[name] for name in SEEDED_SCRIPT_NAMES]
    script_layouts = (get_layout_name(layout) for script in scripts for layout in script.layouts)
    _check_names("layout", options.layout, {*LAYOUTS, *script_layouts})
    scripts = [script for script in scripts if _list_allowed_layouts(script, options)]
    available_tracks = [track for track in _TRACKS if any(script.track == track for script in scripts)]
    default_tracks = available_tracks[:1] if request.count and not options.script else available_tracks
    tracks = options.track or default_tracks or ["short"]
    if selected_scripts := [script for script in scripts if script.track in tracks]:
        _check_options_take_effect(options, requested_scripts, selected_scripts)
    for track in tracks:
        if not (track_scripts := [script for script in scripts if script.track == track]):
            raise UsageError(f"no script of the track `{track}` matches --script and --layout")
        yield from _plan_track(request, options, track, track_scripts)


def _plan_track(
    request: Request, options: EpisodeOptions, track: Track, scripts: Sequence[Script]
) -> Iterator[_PlannedEpisode]:
    directory, seed = _resolve_dataset_directory(request.out, track), (request.seed, _TRACKS.index(track))
    existing_by_number = {path.name.split("-")[1]: path for path in directory.glob("episodes/*-*-*")}
    for index in range(request.count or _DEFAULT_EPISODE_COUNTS[track]):
        script = _sample_without_replacement(scripts, seed, index)
        layout = _sample_without_replacement([LAYOUTS[name] for name in SEEDED_LAYOUT_NAMES], (*seed, 1), index)
        if layout not in (allowed_layouts := _list_allowed_layouts(script, options)):
            layout = _sample_without_replacement(allowed_layouts, (*seed, 2), index)
        # The id contains the seed, so that videos of one seed cannot be scored against the episodes of another.
        number = f"{index + 1:03}"
        episode_id = f"{track}{request.seed}-{number}-{get_layout_name(layout)}-{script.name}"
        if not is_safe_name(episode_id):
            raise UsageError(f"the episode id {episode_id!r} cannot be a file name; change the seed, script or layout")
        if (existing_path := existing_by_number.get(number)) and existing_path.name != episode_id:
            raise LookawayError(
                f"{existing_path}: made with another --seed, --script or --layout; choose another --out"
            )
        yield _PlannedEpisode(directory, episode_id, EpisodeSpec(script, layout, (*seed, index)))


def _sample_without_replacement[T](choices: Sequence[T], seed: tuple[int, ...], index: int) -> T:
    """Return item `index` of an endless sequence of shuffled copies of `choices`."""
    cycle_index, offset = divmod(index, len(choices))
    permutation: list[int] = np.random.default_rng([*seed, cycle_index]).permutation(len(choices)).tolist()
    return choices[permutation[offset]]


def _load_script(argument: str | Script) -> Script:
    """Return the built-in or plug-in script that `argument` names, or `argument` itself if it is a script."""
    if isinstance(argument, Script):
        return argument
    _check_names("script", [argument], {*SCRIPTS, *entry_points(group="lookaway.scripts").names})
    if not isinstance(script := SCRIPTS.get(argument) or load_plugin("scripts", argument, "script"), Script):
        raise LookawayError(f"the entry point {argument} of `lookaway.scripts` must name a `Script`, got {script!r}")
    return script


def _hash_record(episode_directory: Path) -> list[str]:
    return [hash_file(path) for path in (episode_directory / "manifest.json", get_states_path(episode_directory))]


def _plan_recorded_episodes(request: Request, options: EpisodeOptions, record_path: Path) -> Iterator[_PlannedEpisode]:
    if options.script or options.layout or options.track or request.seed:
        raise UsageError("--record simulates nothing, so it takes no --seed, --track, --script or --layout")
    if not (directories := find_episode_directories(record_path)):
        raise LookawayError(f"{record_path}: contains no episode; an episode is a directory with a manifest.json")
    directories_by_id: dict[str, Path] = {}
    for directory in directories:
        if len(directories_by_id) == request.count:
            break
        record = read_record(directory, scenery=False)
        if not is_safe_name(record.id) or record.id[0] == ".":
            raise LookawayError(f"{directory}: its `caseId` {record.id!r:.80} cannot be a file name")
        if (earlier_directory := directories_by_id.setdefault(record.id, directory)) != directory:
            if _hash_record(earlier_directory) != _hash_record(directory):
                raise LookawayError(f"{directory} and {earlier_directory}: two records are both called {record.id}")
            continue
        track = "multi" if record.actors else "long" if record.seconds > _MAX_SHORT_SECONDS else "short"
        yield _PlannedEpisode(_resolve_dataset_directory(request.out, track), record.id, directory.absolute())
