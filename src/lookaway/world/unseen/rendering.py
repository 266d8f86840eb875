"""Rendering of a task's frames. Each distinct frame is rendered once, and only in the region that can change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np

from lookaway.files import write_atomically
from lookaway.video import Pixels, open_video_writer
from lookaway.world.render import Renderer
from lookaway.world.unseen.fault_injection import FrameSpec
from lookaway.world.unseen.simulation import CAMERA_NAME, FPS, FRAME_SIZE, TaskSimulation


def render_image(simulation: TaskSimulation, frame_spec: FrameSpec, size: tuple[int, int] = FRAME_SIZE) -> Pixels:
    """Return `frame_spec` as an RGB image whose width and height are `size`."""
    with Renderer(simulation.build_record([frame_spec]), CAMERA_NAME, size) as renderer:
        return renderer.picture("shaded", 0)


def render_videos(simulation: TaskSimulation, videos: Mapping[Path, Sequence[FrameSpec]]) -> None:
    """Write each of `videos`, which maps an output path to its frames."""
    images = _render_frames(simulation, {frame_spec for frame_specs in videos.values() for frame_spec in frame_specs})
    paths_by_frames: dict[tuple[FrameSpec, ...], Path] = {}
    for path, frame_specs in videos.items():
        # All videos of a baseline are identical, so the first is copied.
        if (identical_path := paths_by_frames.setdefault(tuple(frame_specs), path)) != path:
            write_atomically(path, identical_path.read_bytes())
            continue
        with open_video_writer(path, FPS, preset="superfast", crf=20) as write_frame:
            for frame_spec in frame_specs:
                write_frame(images[frame_spec])


def _render_frames(simulation: TaskSimulation, frame_specs: Iterable[FrameSpec]) -> dict[FrameSpec, Pixels]:
    """Return the RGBA image of each of `frame_specs`. In an unoccluded frame, only the stage is rendered."""

    def get_batch_key(frame_spec: FrameSpec) -> tuple[bool, str]:
        return frame_spec.occlusion_step == 0, frame_spec.subject

    with Renderer(simulation.build_record([FrameSpec(0)]), CAMERA_NAME) as renderer:
        background = renderer.render_rgba("shaded", 0).copy()
    (left, top), (right, bottom) = np.round(simulation.stage_corners * FRAME_SIZE).astype(int).tolist()
    images = {}
    for (is_unoccluded, _), group in groupby(sorted(frame_specs, key=get_batch_key), get_batch_key):
        record = simulation.build_record(batch := list(group))
        camera, window = record.cameras[CAMERA_NAME], np.s_[:, :]
        if is_unoccluded:
            record = replace(record, width=right - left, height=bottom - top)
            camera = replace(camera, intrinsics=camera.intrinsics - (0, 0, left, top))
            window = np.s_[top:bottom, left:right]
        with Renderer(record, camera) as renderer:
            for index, frame_spec in enumerate(batch):
                images[frame_spec] = background.copy()
                images[frame_spec][window] = renderer.render_rgba("shaded", index)
    return images
