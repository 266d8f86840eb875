"""Generate a long video with a model that makes short videos. Each window starts from the end of the previous one."""

import math
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from lookaway.errors import LookawayError
from lookaway.files import read_json, write_atomically, write_files
from lookaway.generation.backends.base import GenerationBackend, WorkItemResults
from lookaway.generation.config import ModelConfig
from lookaway.generation.work_item import GenerationWorkItem, decode_all_frames
from lookaway.runner.generation_tasks import FrameRange, GenerationTask, GenerationWindow
from lookaway.video import Clip, Frame, Video, encode_image, is_video_file, open_video, open_video_writer, read_frames
from lookaway.video.writer import copy_lossless_frames

_REENCODING_CRF = 12


class WindowedBackend(GenerationBackend[ModelConfig]):
    """Generates the windows of each task with `backend`, and concatenates them. Finished windows are reused.

    The first windows of all tasks are generated together, then the second windows, and so on, so that a daemon loads
    its model once for each window index.
    """

    supports_workers = True

    def __init__(self, backend: GenerationBackend[Any]) -> None:
        super().__init__(backend.config, backend.context)
        self._backend = backend

    def check_task(self, task: GenerationTask) -> None:
        self._backend.check_task(task)

    def close(self) -> None:
        self._backend.close()

    def generate_pending(self, items: Sequence[GenerationWorkItem]) -> WorkItemResults:
        active_items = {item.task.task_id: item for item in items}
        for window_index in range(max((len(item.task.windows) for item in items), default=0)):
            with closing(self._generate_windows(dict(active_items), window_index)) as results:
                for item, error_message in results:
                    if error_message or window_index + 1 == len(item.task.windows):
                        del active_items[item.task.task_id]
                        yield item, error_message or _concatenate_windows(item)

    def _generate_windows(self, items: dict[str, GenerationWorkItem], window_index: int) -> WorkItemResults:
        """Yield each of `items` when its window `window_index` exists or has failed."""
        window_items = []
        for item in items.values():
            if item.get_window_path(window_index).exists():
                yield item, None
                continue
            try:
                window_items.append(_build_window_item(item, window_index))
            except LookawayError as error:
                yield item, str(error)
        with closing(self._backend.generate_videos(window_items)) as results:
            for window_item, error_message in results:
                item = items[window_item.task.task_id]
                error_message = error_message or _commit_window(item, window_index, window_item)
                if error_message and len(item.task.windows) > 1:
                    error_message = f"window {window_index + 1} of {len(item.task.windows)}: {error_message}"
                yield item, error_message


def _build_window_item(item: GenerationWorkItem, window_index: int) -> GenerationWorkItem:
    task, window = item.task, item.task.windows[window_index]
    directory = item.get_window_path(window_index).with_suffix("")
    inputs = {
        name: _extract_frames(value, directory / f"{name}{value.path.suffix}")
        if isinstance(value, FrameRange)
        else value
        for name, value in (task.inputs if window.inputs is None else window.inputs).items()
    }
    image = task.image
    if window_index:
        inputs["previous_video"] = image = item.get_window_path(window_index - 1)
    if image and is_video_file(image):
        last_timestamp = float(open_video(Clip(image)).timeline.times[-1])
        timestamp = min(task.windows[window_index - 1].seconds, last_timestamp) if window_index else 0
        write_atomically(directory / "first_frame.png", encode_image(read_frames(image, [timestamp])[0], ".png"))
        image = directory / "first_frame.png"
    return GenerationWorkItem(replace(task, prompt=window.prompt, image=image, inputs=inputs, windows=()), directory)


def _extract_frames(frame_range: FrameRange, target: Path) -> Path:
    source, indices = frame_range.path, slice(frame_range.start, frame_range.stop)
    if source.suffix == ".json":
        document = read_json(source)
        write_files(target.parent, {target.name: document | {"frames": document["frames"][indices]}})
    elif source.suffix == ".mkv":
        copy_lossless_frames(source, indices, target)
    else:
        video = open_video(Clip(source))
        with open_video_writer(target, video.timeline.fps, crf=_REENCODING_CRF) as write_frame:
            video.decode_frames(
                lambda frames: [write_frame(frame.rgb) for frame in islice(frames, indices.start, indices.stop)]
            )
    return target


def _commit_window(item: GenerationWorkItem, window_index: int, window_item: GenerationWorkItem) -> str | None:
    """Store the video of `window_item` as a finished window of `item`, or return why it is unusable."""
    expected_seconds, path = item.task.windows[window_index].seconds, window_item.temporary_path
    try:
        timeline = decode_all_frames(path).timeline
    except LookawayError as error:
        return str(error)
    if len(timeline) < math.floor(expected_seconds * timeline.fps + 1e-6):
        window_item.mark_job_failed()
        short_path = path.replace(path.with_stem("short"))  # Otherwise every later command would reuse it.
        return (
            f"{short_path} lasts {timeline.duration:.2f} s, not {expected_seconds:g} s; "
            "set --window to the duration that the model generates"
        )
    window_item.commit_video(item.get_window_path(window_index))
    return None


def _concatenate_windows(item: GenerationWorkItem) -> str | None:
    """Write the whole video of `item` at its first window's size and frame rate, or return an error message."""
    window_paths = [item.get_window_path(index) for index in range(len(item.task.windows))]
    item.temporary_path.unlink(missing_ok=True)
    item.completion_marker.touch()  # It must exist before the windows are deleted. The video is written atomically.
    if len(window_paths) == 1:
        window_paths[0].replace(item.temporary_path)
        return None
    try:
        videos = [open_video(Clip(path)) for path in window_paths]
        size, fps = (videos[0].width, videos[0].height), videos[0].timeline.fps

        def copy_frames(window: GenerationWindow, video: Video, frames: Iterator[Frame]) -> None:
            output_indices = range(*(math.ceil(time * fps - 1e-6) for time in (window.start, window.end)))
            repeat_counts = Counter(
                video.timeline.find_frame_indices([index / fps - window.start for index in output_indices])
            )
            for frame in frames:
                for _ in range(repeat_counts[frame.index]):
                    write_frame(frame.get_resized_pixels(size))

        with open_video_writer(item.temporary_path, fps, crf=_REENCODING_CRF) as write_frame:
            for video, window in zip(videos, item.task.windows, strict=True):
                video.decode_frames(partial(copy_frames, window, video))
    except LookawayError as error:
        return str(error)
    for path in window_paths:
        shutil.rmtree(path.with_suffix(""), ignore_errors=True)
        path.unlink()
    return None
