"""Generate the files of one view from its record. Existing files are not regenerated."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from lookaway.files import hash_file, write_files
from lookaway.video import encode_image, open_video_writer
from lookaway.video.writer import VideoFormat
from lookaway.world.dataset.fault_injection import FAULTS, inject_fault
from lookaway.world.dataset.prompts import ViewTextBuilder
from lookaway.world.record import Record
from lookaway.world.record.visibility import (
    DEPTH_SAMPLES_FILE,
    DEPTH_SIZE,
    DEPTH_UNITS_PER_METRE,
    get_depth_sample_times,
    read_visibility,
)
from lookaway.world.record.writer import serialise_oriented_boxes
from lookaway.world.render import PROXIES, Renderer, RenderMode
from lookaway.world.render.visibility import VisibilityMeter

ExtraOutput = Literal["shaded", "depth", "ids"]
NARRATION_FILE = "story.json"
_DERIVED_FILES = (
    NARRATION_FILE,
    "engine.description.txt",
    "colored-obb/color-map.json",
    "colored-obb/obb-frames.jsonl.gz",
)


@dataclass(frozen=True)
class ViewBuilder:
    """The view `camera` of `episode` in the directory `dataset`."""

    dataset: Path
    episode: str
    camera: str
    extra_outputs: tuple[ExtraOutput, ...] = ()
    include_faults: bool = False

    @property
    def directory(self) -> Path:
        return self.dataset / "episodes" / self.episode / self.camera

    @property
    def render_modes(self) -> list[RenderMode]:
        return [*PROXIES, *(extra_output for extra_output in self.extra_outputs if extra_output == "shaded")]

    def get_video_paths(self) -> dict[str, Path]:
        """Return the path of each video, by render mode or extra output name."""
        return {render_mode: self.directory / render_mode / "video.mp4" for render_mode in self.render_modes} | {
            extra_output: self.directory / f"{extra_output}.mkv"
            for extra_output in self.extra_outputs
            if extra_output != "shaded"
        }

    def get_fault_video_paths(self) -> dict[tuple[str, RenderMode], Path]:
        """Return the path of each fault-injected video, by fault kind and render mode."""
        fault_directory = self.dataset / "planted"
        render_modes = self.render_modes[len(PROXIES) - 1 :] if self.include_faults else []
        return {
            (kind, render_mode): fault_directory / kind / self.episode / self.camera / render_mode / "video.mp4"
            for kind in FAULTS
            for render_mode in render_modes
        }

    def is_complete(self) -> bool:
        """Return whether all files of the view exist."""
        other_paths = [
            self.directory / render_mode / name
            for render_mode in self.render_modes
            for name in ("sample.json", "prompt.txt")
        ]
        other_paths += [
            self.directory / name for name in ("visibility.json", "first_frame.png", "prompt.txt", *_DERIVED_FILES)
        ]
        return all(
            path.is_file()
            for path in (*self.get_video_paths().values(), *self.get_fault_video_paths().values(), *other_paths)
        )

    def write_missing_files(self, record: Record) -> None:
        """Render and write the missing files of the view from `record`."""
        with Renderer(record, self.camera) as renderer:
            self._render_videos(renderer)
            visibility = read_visibility(self.directory / "visibility.json", record.frame_count)
            first_frame = encode_image(renderer.picture("shaded", 0), ".png")
        # `is_complete` does not check the depth samples, so write them before the files that it checks.
        files: dict[str, Any] = {DEPTH_SAMPLES_FILE: self._render_depth_samples(record)} if record.actors else {}
        files |= {
            "first_frame.png": first_frame,
            **self._build_text_files(record, ViewTextBuilder(record, self.camera, visibility)),
        }
        # Do not overwrite an existing first frame or prompt, because the user may have replaced it.
        names_to_write = [
            name for name in files if name.endswith("sample.json") or not (self.directory / name).exists()
        ]
        write_files(self.directory, {name: files[name] for name in names_to_write})
        for (kind, render_mode), path in self.get_fault_video_paths().items():
            if not path.exists():
                with (
                    Renderer(*inject_fault(kind, record, self.camera, visibility)) as renderer,
                    _open_video_writer(path, render_mode, record) as write_frame,
                ):
                    for frame in range(record.frame_count):
                        write_frame(renderer.render_rgba(render_mode, frame))

    def _render_videos(self, renderer: Renderer) -> None:
        record, visibility_path = renderer.record, self.directory / "visibility.json"
        visibility_meter = None if visibility_path.exists() else VisibilityMeter(renderer)
        with ExitStack() as stack:
            writers = {
                kind: stack.enter_context(_open_video_writer(path, kind, record))
                for kind, path in self.get_video_paths().items()
                if not path.exists()
            }
            for frame in range(record.frame_count):
                if visibility_meter or "colored-obb" in writers:
                    obb_image = renderer.render_rgba("colored-obb", frame)
                    if "colored-obb" in writers:
                        writers["colored-obb"](obb_image)
                    if visibility_meter:
                        visibility_meter.measure_frame(frame, obb_image)
                for kind, write_frame in writers.items():
                    if kind != "colored-obb":
                        write_frame(_render_frame(renderer, kind, frame))
        if visibility_meter:
            write_files(self.directory, {visibility_path.name: msgspec.json.encode(visibility_meter.build_result())})

    def _build_text_files(self, record: Record, text_builder: ViewTextBuilder) -> dict[str, Any]:
        files: dict[str, Any] = {
            NARRATION_FILE: text_builder.build_protocol_entries(),
            "prompt.txt": text_builder.build_prompt(None),
            "engine.description.txt": text_builder.describe_people(),
            "colored-obb/color-map.json": {"subjects": text_builder.describe_subjects()},
            "colored-obb/obb-frames.jsonl.gz": serialise_oriented_boxes(record),
        }
        relative_directory = self.directory.relative_to(self.dataset).as_posix()
        for render_mode in self.render_modes:
            files[f"{render_mode}/prompt.txt"] = text_builder.build_prompt(render_mode)
            files[f"{render_mode}/sample.json"] = {
                "episode": self.episode,
                "camera": self.camera,
                "representation": render_mode,
                "perspective": "first-person" if text_builder.camera.first_person else "third-person",
                "width": record.width,
                "height": record.height,
                "fps": record.fps,
                "frames": record.frame_count,
                "durationSeconds": record.seconds,
                "video": f"{relative_directory}/{render_mode}/video.mp4",
                "sha256": hash_file(video := self.get_video_paths()[render_mode]),
                "bytes": video.stat().st_size,
                "prompt": f"{relative_directory}/{render_mode}/prompt.txt",
                "promptFiles": [f"{relative_directory}/{render_mode}/prompt.txt"],
                "firstFrame": f"{relative_directory}/first_frame.png",
            }
        return files

    def _render_depth_samples(self, record: Record) -> bytes:
        with Renderer(record, self.camera, DEPTH_SIZE) as renderer:
            depth_maps = [
                _render_frame(renderer, "depth", frame)
                for frame in record.get_frame_indices(get_depth_sample_times(record.seconds) or [0])
            ]
        return cv2.imencode(".png", np.vstack(depth_maps))[1].tobytes()


def _open_video_writer(path: Path, kind: str, record: Record) -> AbstractContextManager[Callable[[NDArray[Any]], None]]:
    video_format: VideoFormat = "lossless" if kind in ("depth", "ids") else "mp4"
    return open_video_writer(path, record.fps, video_format, preset="ultrafast" if kind in PROXIES else "veryfast")


def _render_frame(renderer: Renderer, kind: Any, frame: int) -> NDArray[Any]:
    if kind == "depth":
        return np.round(renderer.render_depth(frame) * DEPTH_UNITS_PER_METRE).astype(np.uint16)
    return renderer.render_instance_ids(frame) if kind == "ids" else renderer.render_rgba(kind, frame)
