"""Find the generated video of each view, and the region of the record's frame that it shows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import ValidationInfo, field_validator

from lookaway.errors import LookawayError, UsageError, format_truncated_list
from lookaway.fields import LenientModel, normalise_name
from lookaway.files import read_model
from lookaway.runner import ClipInfo, RunConfig, TaskError, VideoIndex, VideoName, build_video_index
from lookaway.runner.swapped_videos import find_swapped_videos
from lookaway.suites.prowbench.alignment import Crop, VideoGeometry
from lookaway.suites.prowbench.dataset import DATASET_NAMES, REPRESENTATIONS, Dataset, View, list_groups
from lookaway.video import Clip, is_video_file
from lookaway.world.record import Record

type CropMode = Literal["auto", "full", "center"] | Crop
_GENERIC_NAMES = ("video", "frames")
_AUXILIARY_NAMES = ("depth", "ids")
"""The names of the videos from `lookaway worlds` that are not RGB images."""
_MAX_MISMATCH_CORRELATION, _MIN_MATCH_CORRELATION = 0.9, 0.97
"""These are higher than for photographs, because the renders of different episodes share a horizon."""
_TEXT_ONLY_INPUTS = ("text", "C")


class OutputMetadata(LenientModel):
    """The contents of the optional `output.json` in a video's directory."""

    crop_xywh: Crop | None = None
    width: int | None = None
    height: int | None = None
    frame_count: int | None = None
    fps: float | None = None
    inputs: str | None = None
    """The model's inputs, in the letters of the published table."""
    method: str | None = None
    """The model's id."""

    @field_validator("inputs", "method", mode="before")
    @classmethod
    def _ignore_other_formats(cls, value: object, info: ValidationInfo) -> object:
        """The protocol does not define these keys, so another tool's file may use them for anything."""
        pattern = r"text|[A-Z]( [A-Z])*" if info.field_name == "inputs" else ".+"
        return value if isinstance(value, str) and re.fullmatch(pattern, value) else None


@dataclass(frozen=True)
class Submission:
    """One model's videos of one representation. The task ids of `index` are view ids."""

    index: VideoIndex
    representation: str | None
    subdirectory_model_id: str | None
    """The name of the subdirectory that contains all the videos, if there is one."""


class _VideoPathParser:
    """Parses `[MODEL/]EPISODE[/CAMERA][/REPRESENTATION][/video]`, in which `__` is equivalent to a slash.

    The resulting task id is `EPISODE/CAMERA/REPRESENTATION`, with an empty representation if the path has none.
    """

    def __init__(self, root: Path, views: Sequence[View]) -> None:
        self._root = root.absolute()
        self._views_by_download_directory = {view.episode_directory / "views" / view.camera: view for view in views}
        self._views_by_episode: dict[str, dict[str, View]] = {}
        for view in views:
            self._views_by_episode.setdefault(normalise_name(view.episode), {})[normalise_name(view.camera)] = view
        self.parent_paths: set[tuple[str, ...]] = set()

    def parse_path(self, components: tuple[str, ...]) -> VideoName | None:
        """Return the task that the relative path `components` names, or None."""
        # The download's proxy videos are in directories that are not named after the episode id.
        if view := self._views_by_download_directory.get(self._root.joinpath(*components).parent.parent):
            return VideoName(f"{view.id}/{components[-2]}", ()) if components[-1] == "video" else None
        names = "/".join(components).replace("__", "/").split("/")
        keys = list(map(normalise_name, names[:-1] if normalise_name(names[-1]) in _GENERIC_NAMES else names))
        episode_index = next((index for index, key in enumerate(keys) if key in self._views_by_episode), None)
        if episode_index is None or components[-1] in _AUXILIARY_NAMES:
            return None
        views_by_camera, remainder = self._views_by_episode[keys[episode_index]], keys[episode_index + 1 :]
        if remainder and remainder[0] in views_by_camera and len(remainder) <= 2:
            view, representation = views_by_camera[remainder[0]], "".join(remainder[1:])
        elif len(views_by_camera) == 1 and "/".join(remainder) in ("", *REPRESENTATIONS):
            view, representation = next(iter(views_by_camera.values())), "".join(remainder)
        else:
            return None
        self.parent_paths.add(parents := tuple(names[:episode_index]))
        return VideoName(f"{view.id}/{representation}", parents)


def find_submission(run_config: RunConfig, dataset: Dataset, representation: str | None) -> Submission:
    """Return the videos in `run_config.videos` that were generated from `representation`, or from the only one present.

    Raises `LookawayError` if no video matches a view, or if the model or the representation is ambiguous.
    """
    parser = _VideoPathParser(run_config.videos, dataset.views)
    group_names = {*DATASET_NAMES, *DATASET_NAMES.values(), *(group.name for group in list_groups(dataset.views))}
    index = build_video_index(
        run_config.videos,
        model_id=run_config.model_id,
        fps=run_config.fps,
        parse_path=parser.parse_path,
        task_ids=[view.id.replace("/", "__") for view in dataset.views],
        group_names=group_names,
    )
    names = {task_id.rpartition("/")[2] for task_id in index.videos}
    representation, selected_names = _select_representation(index.directory, names, representation)
    videos: dict[str, list[Path]] = {}
    for task_id, paths in index.videos.items():
        view_id, _, name = task_id.rpartition("/")
        if name in selected_names:
            videos.setdefault(view_id, []).extend(paths)
    subdirectories = {
        tuple(name for name in parents if name not in group_names)[-1:] for parents in parser.parent_paths
    }
    subdirectory_name = "".join(subdirectories.pop()) if len(subdirectories) == 1 else ""
    return Submission(replace(index, videos=videos), representation, subdirectory_name or None)


def _select_representation(directory: Path, names: set[str], requested: str | None) -> tuple[str | None, set[str]]:
    """Return the run's representation, and which of the `names` in the videos' paths are scored.

    A name that is not in `REPRESENTATIONS` is treated as a file name, so a duplicate video affects only its view.
    """
    if requested and normalise_name(requested) in names:
        return requested, {normalise_name(requested)}
    representation_names = sorted(names.intersection(REPRESENTATIONS))
    if requested and names != {""}:
        raise UsageError(
            f"{directory}: no video is of --representation {requested}; choose with --representation from: "
            f"{format_truncated_list(sorted(filter(None, names)))}"
        )
    if len(representation_names) > 1:
        raise UsageError(
            f"{directory}: a run scores the videos of one representation; choose with --representation from: "
            f"{', '.join(representation_names)}"
        )
    only_name = next(iter(names)) if len(names) == 1 else None
    return requested or next(iter(representation_names), only_name or None), names


def read_output_metadata(clip: Clip) -> OutputMetadata | TaskError:
    """Return the `output.json` of `clip`. The file describes `video.mp4`, or else the only video in its directory."""
    if not (path := clip.path.parent / "output.json").exists():
        return OutputMetadata()
    videos = [sibling for sibling in path.parent.glob("[!.]*") if is_video_file(sibling)]
    if normalise_name(clip.path.stem) not in _GENERIC_NAMES and videos != [clip.path]:
        return OutputMetadata()
    try:
        return read_model(OutputMetadata, path)
    except LookawayError as error:
        return TaskError(str(error))


def find_foreign_videos(
    outputs: Mapping[View, tuple[Clip, OutputMetadata]], views: Sequence[View], representation: str | None
) -> dict[View, TaskError]:
    """Return a model failure for each of `outputs` that starts from the first frame or the proxy of another view.

    `views` are all views of the dataset, and `representation` selects their proxy videos.
    """
    names = "first_frame.png", f"{representation if representation in REPRESENTATIONS else 'colored-obb'}/video.mp4"
    first_images = {view.id: [path for name in names if (path := view.find_file(name))] for view in views}
    clips = {view.id: clip for view, (clip, metadata) in outputs.items() if metadata.inputs not in _TEXT_ONLY_INPUTS}
    source_ids = find_swapped_videos(
        clips,
        first_images,
        max_mismatch_correlation=_MAX_MISMATCH_CORRELATION,
        min_match_correlation=_MIN_MATCH_CORRELATION,
    )
    return {
        view: TaskError(
            f"{clips[view.id].path}: the video starts from the first frame of another view, {source_ids[view.id]}",
            is_model_failure=True,
        )
        for view in outputs
        if view.id in source_ids
    }


def check_single_model(metadata_by_path: Mapping[Path, OutputMetadata], model_id: str | None) -> None:
    """Raise `UsageError` if the `output.json` files from `lookaway generate` name several models, or not `model_id`."""
    paths_by_model = {entry.method: path for path, entry in metadata_by_path.items() if entry.method and entry.inputs}
    descriptions = (f"{path} by {method}" for method, path in paths_by_model.items())
    if len(paths_by_model) > 1:
        raise UsageError(
            f"the videos were generated by several models: {format_truncated_list(descriptions)}. Score "
            "one model at a time"
        )
    for method, path in paths_by_model.items():
        if model_id and normalise_name(method) not in (
            normalise_name(model_id),
            normalise_name(model_id.rpartition("/")[2]),
        ):
            raise UsageError(f"{path}: its output.json records the model {method}, but --model-id is {model_id}")


def parse_crop(text: str) -> CropMode:
    """Return the value `text` of `--crop` as a mode or a rectangle. Raises `UsageError` if it is neither."""
    match text:
        case "auto" | "full" | "center":
            return text
    try:
        left, top, width, height = map(float, text.replace(",", " ").split())
    except ValueError:
        raise UsageError(f"--crop must be auto, full, center or X,Y,W,H, got {text!r}") from None
    return left, top, width, height


def check_metadata(clip_info: ClipInfo, metadata: OutputMetadata) -> None:
    """Raise `LookawayError` if `metadata` contradicts the video's `clip_info`."""
    for name in ("width", "height", "frame_count", "fps"):
        declared, actual = getattr(metadata, name), getattr(clip_info, name)
        if declared is not None and not abs(declared - actual) <= 0.001:
            raise LookawayError(f"{name} is {declared:g} in its output.json, but {actual:g} in the video")


def build_geometry(clip_info: ClipInfo, metadata: OutputMetadata, record: Record, crop_mode: CropMode) -> VideoGeometry:
    """Return the geometry of `clip_info` in `record`. If `crop_mode` is `auto`, `metadata` provides the crop."""
    crop: Crop | None = None
    if crop_mode == "auto":
        crop = metadata.crop_xywh
    elif crop_mode == "center":
        scale = min(record.width / clip_info.width, record.height / clip_info.height)
        width, height = round(clip_info.width * scale, 1), round(clip_info.height * scale, 1)
        crop = round((record.width - width) / 2, 1), round((record.height - height) / 2, 1), width, height
    elif isinstance(crop_mode, tuple):
        crop = crop_mode
    return VideoGeometry(clip_info.width, clip_info.height, clip_info.fps, clip_info.frame_count, crop)
