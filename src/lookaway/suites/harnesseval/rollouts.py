"""Find each case's video, in the benchmark's `outputs/` tree or in any directory of videos named by case id."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BeforeValidator, Field

from lookaway.errors import LookawayError, UsageError, format_truncated_list
from lookaway.fields import LenientModel, is_safe_name, normalise_name
from lookaway.files import is_file, read_model, resolve_input_path
from lookaway.runner import TaskError, VideoName, build_video_index
from lookaway.runner.video_index import create_clip
from lookaway.suites.harnesseval.constants import FAMILIES
from lookaway.suites.harnesseval.manifest import InputIssue, Manifest, Task, Variant
from lookaway.video import Clip, is_video_file

_SEGMENT_PATH_KEYS = AliasChoices("segment_video", "output_video", "output_video_path", "video_path")
_GROUP_NAMES = {name for family_id, family in FAMILIES.items() for name in (family_id, family.short_name, family.axis)}


class _Segment(LenientModel):
    path: str = Field(validation_alias=_SEGMENT_PATH_KEYS)


class _GeneratedAction(LenientModel):
    action_id: str | None = None
    selected_variant: Variant = Variant()


class RolloutMetadata(LenientModel):
    """The content of the `metadata.json` next to a video in the `outputs/` tree."""

    case_id: str | None = None
    model_id: str | None = Field(default=None, validation_alias=AliasChoices("model_id", "model_slug"))
    taxonomy: dict[str, Any] = {}
    video_path: str = Field(default="", validation_alias=AliasChoices("output_video", "video_path"))
    video: Annotated[dict[str, Any], BeforeValidator(lambda value: value if isinstance(value, dict) else {})] = {}
    action_id: str | None = None
    interaction_action: _GeneratedAction = _GeneratedAction()
    segments: list[_Segment] = []

    @property
    def variant_id(self) -> str | None:
        """The id of the action variant that the video was generated for."""
        action = self.interaction_action
        return action.selected_variant.action_id or self.action_id or action.action_id


@dataclass
class Rollout:
    """The input files of one case, and the errors in them."""

    task: Task
    video: Clip | None = None
    metadata: RolloutMetadata = field(default_factory=RolloutMetadata)
    first_image: Clip | None = None
    segments: tuple[Clip, ...] = ()
    issues: list[InputIssue] = field(default_factory=list)

    def add_issue(self, code: str, message: str, *, is_model_failure: bool) -> None:
        """Append an `InputIssue` of this case."""
        self.issues.append(InputIssue(code, message, self.task.case_id, self.task.family, is_model_failure))

    def set_video(self, video: Clip | TaskError) -> None:
        """Store `video`, or add the issue that it describes."""
        if isinstance(video, TaskError):
            code = "missing_video" if video.is_model_failure else "invalid_video"
            self.add_issue(code, video.message, is_model_failure=video.is_model_failure)
        else:
            self.video = video


@dataclass(frozen=True)
class ModelRollouts:
    """The rollouts of one model."""

    model_id: str
    rollouts: list[Rollout]
    unmatched_paths: list[Path]
    """The videos or rollout directories that match no case."""
    notices: list[str]

    def __post_init__(self) -> None:
        _check_model_id(self.model_id)


def find_rollouts(video_path: Path, manifest: Manifest, model_id: str | None, fps: float | None) -> ModelRollouts:
    """Return a rollout for each valid case of `manifest`, or only for its case if `video_path` is a single file.

    `model_id` selects one model's videos, and `fps` is the frame rate of directories of frames. Raises `UsageError` if
    the model is ambiguous or unknown, and `LookawayError` if no video matches a case.
    """
    tree_roots = [video_path / "outputs", video_path]
    if model_id is not None:
        _check_model_id(model_id)
        tree_roots.append(video_path / model_id / "outputs")
    for tree_root in tree_roots:
        family_directories = (tree_root / family.axis / family_id for family_id, family in FAMILIES.items())
        if model_directories := [path for directory in family_directories for path in _list_subdirectories(directory)]:
            if fps is not None:
                raise UsageError(f"--fps cannot have an effect, because {tree_root} holds video files, not frames")
            model_id = _select_model_id(tree_root, model_directories, model_id)
            return _find_in_tree(tree_root, [path for path in model_directories if path.name == model_id], manifest)
    if video_path.is_file():
        case_directory = video_path.absolute().parent
        for task in manifest.tasks:
            if (normalise_name(task.case_id), task.family) == (
                normalise_name(case_directory.name),
                case_directory.parent.parent.name,
            ):
                model_id = _select_model_id(video_path, [case_directory.parent], model_id)
                return ModelRollouts(model_id, [_read_rollout(task, case_directory, video_path.name)], [], [])
    return _find_by_name(video_path, manifest, model_id, fps)


def _check_model_id(model_id: str) -> None:
    """Raise `UsageError` unless `model_id` is a valid directory name. It names a subdirectory of the run."""
    if not is_safe_name(model_id):
        raise UsageError(f"--model-id must be usable as a directory name, got {model_id!r}")


def _list_subdirectories(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("[!.]*") if path.is_dir())


def _find_by_name(video_path: Path, manifest: Manifest, model_id: str | None, fps: float | None) -> ModelRollouts:
    case_ids = [issue.case_id for issue in manifest.issues] + [task.case_id for task in manifest.tasks]
    case_ids_by_key = {normalise_name(case_id): case_id for case_id in case_ids}

    def parse_path(components: tuple[str, ...]) -> VideoName | None:
        """Accept `<case>.mp4` and `<case>/<any name>.mp4`."""
        for index in reversed(range(len(components))[-2:]):
            if case_id := case_ids_by_key.get(normalise_name(components[index])):
                return VideoName(case_id, components[:index])
        return None

    index = build_video_index(
        video_path, model_id=model_id, fps=fps, parse_path=parse_path, task_ids=case_ids, group_names=_GROUP_NAMES
    )
    # A case's directory may hold the video's frames as well as the video.
    index.videos = {case_id: list(filter(is_file, paths)) or paths for case_id, paths in index.videos.items()}
    rollouts = [Rollout(task) for task in manifest.tasks if not index.is_single_file or task.case_id in index.videos]
    for rollout in rollouts:
        rollout.set_video(index.get_clip(rollout.task.case_id))
    return ModelRollouts(index.model_id, rollouts, index.unmatched_videos, index.notices)


def _select_model_id(tree_root: Path, model_directories: list[Path], requested_id: str | None) -> str:
    model_ids = sorted({directory.name for directory in model_directories})
    if requested_id is None and len(model_ids) > 1:
        raise UsageError(f"{tree_root}: holds several models; select one with --model-id: {', '.join(model_ids)}")
    if requested_id is not None and requested_id not in model_ids:
        raise UsageError(f"{tree_root}: --model-id must be one of {', '.join(model_ids)}, got {requested_id}")
    return requested_id or model_ids[0]


def _find_in_tree(tree_root: Path, model_directories: list[Path], manifest: Manifest) -> ModelRollouts:
    """Match cases to the subdirectories of `model_directories`, which are one model's directories in each family."""
    model_id = model_directories[0].name
    case_directories: dict[tuple[str, str], list[Path]] = {}
    for model_directory in model_directories:
        for directory in _list_subdirectories(model_directory):
            case_directories.setdefault((model_directory.parent.name, normalise_name(directory.name)), []).append(
                directory
            )
    rollouts = []
    for task in manifest.tasks:
        if candidates := case_directories.get((task.family, normalise_name(task.case_id))):
            directory = next((path for path in candidates if path.name == task.case_id), candidates[0])
            candidates.remove(directory)
            rollouts.append(_read_rollout(task, directory, _find_video_name(directory)))
        else:
            expected_path = (
                tree_root / task.taxonomy.primary_axis / task.family / model_id / task.case_id / "output.mp4"
            )
            rollouts.append(Rollout(task))
            rollouts[-1].add_issue("missing_rollout_directory", f"{expected_path}: no such file", is_model_failure=True)
    unmatched_paths = [directory for directories in case_directories.values() for directory in directories]
    names = format_truncated_list((path.name for path in unmatched_paths), 10)
    notices = [f"rollouts that match no valid case are ignored ({len(unmatched_paths)}): {names}"] if names else []
    return ModelRollouts(model_id, rollouts, unmatched_paths, notices)


def _find_video_name(directory: Path) -> str:
    """Return `output.mp4`, unless `directory` has only an `output` video of another format."""
    paths = sorted(directory.glob("output.*", case_sensitive=False))
    names = [path.name for path in paths if path.stem.lower() == "output" and is_video_file(path)]
    return names[0] if names and "output.mp4" not in names else "output.mp4"


def _read_rollout(task: Task, directory: Path, video_name: str) -> Rollout:
    """Return the rollout of `task` in `directory`.

    Missing or invalid metadata is a gap, because the user's scripts write it. It is a model failure only if it states
    that the video belongs to another case.
    """
    rollout, video_path, metadata_path = Rollout(task), directory / video_name, directory / "metadata.json"
    missing_video = TaskError(f"{video_path}: no such file", is_model_failure=True)
    rollout.set_video(create_clip(video_path, None) if video_path.exists() else missing_video)
    try:
        rollout.metadata = read_model(RolloutMetadata, metadata_path)
    except LookawayError as error:
        code = "invalid_metadata" if metadata_path.is_file() else "missing_metadata"
        rollout.add_issue(code, str(error), is_model_failure=False)
        return rollout
    for code, message in _check_metadata(rollout, video_path).items():
        is_other_case = code == "metadata_case_id_mismatch" and rollout.metadata.case_id is not None
        rollout.add_issue(code, f"{metadata_path}: {message}", is_model_failure=is_other_case)
    rollout.segments = tuple(Clip(_resolve_path(segment.path, directory)) for segment in rollout.metadata.segments)
    return rollout


def _check_metadata(rollout: Rollout, video_path: Path) -> dict[str, str]:
    """Return a message, by issue code, for each field of the metadata that describes another rollout."""
    task, metadata, directory = rollout.task, rollout.metadata, video_path.parent
    messages = {
        f"metadata_{field_name}_mismatch": f"{field_name} must be {expected!r}, got {actual!r}"
        for field_name, actual, expected in (
            ("case_id", metadata.case_id, task.case_id),
            ("model_id", metadata.model_id, directory.parent.name),
            ("primary_axis", metadata.taxonomy.get("primary_axis"), task.taxonomy.primary_axis),
            ("probe_family", metadata.taxonomy.get("probe_family"), task.family),
        )
        if normalise_name(str(actual)) != normalise_name(expected)
    }
    declared_path = _resolve_path(metadata.video_path, directory)
    has_expected_name = declared_path.name.lower() in ("output.mp4", video_path.name.lower())
    if not metadata.video_path:
        messages["metadata_missing_video_path"] = "output_video or video_path is required"
    elif rollout.video and not (declared_path.parent == directory and has_expected_name):
        if not is_file(declared_path):
            messages["metadata_video_missing"] = f"names the video {declared_path}, which does not exist"
        elif not declared_path.samefile(video_path):
            messages["metadata_video_path_mismatch"] = f"names the video {declared_path}, not {video_path}"
    return messages


def _resolve_path(declared_path: str, directory: Path) -> Path:
    """Resolve a path from the metadata in `directory`. One that contains `<model>/<case>/` works in a moved tree."""
    posix_path = "/" + declared_path.replace("\\", "/")
    _, separator, relative_path = posix_path.rpartition(f"/{directory.parent.name}/{directory.name}/")
    return resolve_input_path(relative_path if separator else declared_path, directory)
