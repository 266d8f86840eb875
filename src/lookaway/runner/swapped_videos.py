"""Detect a video that starts from another task's first image, such as one that was saved under the wrong name."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, PositiveInt

from lookaway.files import hash_json
from lookaway.runner.store import Store, StoreError
from lookaway.video import Clip, VideoError, read_frames
from lookaway.workers import get_default_worker_count

type _Thumbnail = NDArray[np.float32]
type _Vectors = NDArray[np.float32]

_THUMBNAIL_LONG_SIDE = 128
_COMPARISON_SIZE = (32, 18)


class _CachedThumbnail(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    shape: tuple[PositiveInt, PositiveInt]
    pixels: bytes


def find_swapped_videos(
    videos: Mapping[str, Clip],
    first_images: Mapping[str, Path | Sequence[Path]],
    *,
    max_mismatch_correlation: float = 0.6,
    min_match_correlation: float = 0.9,
) -> dict[str, str]:
    """Return, for each task whose video belongs to another task, the id of that other task.

    `videos` and `first_images` are keyed by task id. A task may have several images. A video is reported only if its
    first frame has at most `max_mismatch_correlation` with its task's images and at least `min_match_correlation` with
    another task's, so a model that restyles its input is never reported. Unreadable files are skipped.
    """
    paths_by_task = {
        task_id: (paths,) if isinstance(paths, Path) else tuple(paths) for task_id, paths in first_images.items()
    }
    if len(set(paths_by_task.values())) < 2:
        return {}
    store = Store()
    load_image = cache(lambda path: load_first_frame_thumbnail(Clip(path, fps=1), store))

    @cache
    def get_image_vectors(path: Path, frame_shape: tuple[int, ...]) -> _Vectors | None:
        """Return the vectors of the whole image, of its crop to `frame_shape`, and of the whole image again."""
        if (image := load_image(path)) is None:
            return None
        return _normalise_pixels(image, _crop_to_aspect(image, frame_shape), image)

    def find_source_task(task_id: str) -> str | None:
        if (frame := load_first_frame_thumbnail(videos[task_id], store)) is None:
            return None
        get_frame_vectors = cache(lambda shape: _normalise_pixels(frame, frame, _crop_to_aspect(frame, shape)))

        def compute_similarity(path: Path) -> float | None:
            """Return the best correlation with the image, whether the model stretched, cropped or padded it."""
            image, image_vectors = load_image(path), get_image_vectors(path, frame.shape)
            if image is None or image_vectors is None:
                return None
            return float(np.vecdot(get_frame_vectors(image.shape), image_vectors).max())

        def list_similarities(other_id: str) -> list[float]:
            return [value for value in map(compute_similarity, paths_by_task[other_id]) if value is not None]

        if max(list_similarities(task_id), default=1) > max_mismatch_correlation:
            return None
        similarities = {other_id: max(list_similarities(other_id), default=0) for other_id in paths_by_task}
        best_id = max(similarities, key=similarities.__getitem__)
        return best_id if similarities[best_id] >= min_match_correlation else None

    task_ids = [task_id for task_id in videos if task_id in first_images]
    with ThreadPoolExecutor(get_default_worker_count()) as threads:
        source_ids = dict(zip(task_ids, threads.map(find_source_task, task_ids), strict=True))
    return {task_id: source_id for task_id, source_id in source_ids.items() if source_id is not None}


def load_first_frame_thumbnail(clip: Clip, store: Store) -> _Thumbnail | None:
    """Return the first frame of `clip` downscaled and in greyscale, or None if it is unreadable.

    The thumbnail is cached in `store`, because decoding it would take most of the time of a repeated run.
    """
    try:
        key = hash_json(["first-frame-thumbnail", _THUMBNAIL_LONG_SIDE, clip.compute_content_hash()])
        if entry := store.get(key, _CachedThumbnail):
            with suppress(ValueError):  # A corrupt entry is replaced.
                return np.frombuffer(entry.pixels, np.uint8).reshape(entry.shape).astype(np.float32)
        (frame,) = read_frames(clip.path, [0], fps=clip.fps)
    except VideoError:
        return None
    scale = _THUMBNAIL_LONG_SIDE / max(frame.shape[:2])
    size = [max(1, round(side * scale)) for side in (frame.shape[1], frame.shape[0])]
    thumbnail = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size, interpolation=cv2.INTER_AREA)
    with suppress(StoreError):  # A read-only store can still serve a run whose results are all cached.
        store.put(key, _CachedThumbnail(shape=(size[1], size[0]), pixels=thumbnail.tobytes()))
    return np.asarray(thumbnail, np.float32)


def _crop_to_aspect(image: _Thumbnail, target_shape: tuple[int, ...]) -> _Thumbnail:
    """Return the largest central region of `image` that has the aspect ratio of `target_shape`."""
    image_size, target_size = np.array(image.shape), np.array(target_shape)
    top, left = ((image_size - target_size * min(image_size / target_size)) / 2).astype(int)
    return image[top : image.shape[0] - top, left : image.shape[1] - left]


def _normalise_pixels(*images: _Thumbnail) -> _Vectors:
    """Return one row per image: its pixels as a zero-mean unit vector of a fixed length, or zeros if it is uniform."""
    resized_images = [cv2.resize(image, _COMPARISON_SIZE, interpolation=cv2.INTER_AREA).ravel() for image in images]
    vectors = np.array(resized_images, np.float32)
    vectors -= vectors.mean(axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1))
