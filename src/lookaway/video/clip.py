"""Identifies video sources: video files, animated images and directories of frames."""

import re
from dataclasses import dataclass
from pathlib import Path

from lookaway.files import hash_file, hash_json
from lookaway.video.animation_chunks import is_animated_image
from lookaway.video.container import find_alternate_stream_index
from lookaway.video.limits import MAX_IMAGE_BYTES, MAX_VIDEO_BYTES, VideoError, check_file

VIDEO_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif", ".apng"})
"""Suffixes that always denote a video. `is_video_file` also recognises animated `.webp` and `.png` files."""
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"})

_ANIMATION_SUFFIXES = frozenset({".gif", ".apng", ".png", ".webp"})
_MAX_THUMBNAIL_COUNT = 4


@dataclass(frozen=True)
class Clip:
    """A video source. `fps` applies to a directory of frames or a still image; a video file has its own frame rate."""

    path: Path
    fps: float | None = None

    def list_image_files(self) -> list[Path]:
        """Return the image files in numeric order, or an empty list for a video file or an animated image.

        Raises `VideoError` if the path is missing, exceeds a size limit or is a directory without still images.
        """
        if self.path.is_dir():
            files = _list_frame_files(self.path)
        elif _has_image_suffix(self.path) and not is_video_file(self.path):
            files = [self.path]
        else:
            check_file(self.path, MAX_VIDEO_BYTES)
            return []
        for file in files:
            check_file(file, MAX_IMAGE_BYTES)
        return sorted(files, key=_get_numeric_sort_key)

    def compute_content_hash(self) -> str:
        """Return a hash of the content, independent of file names and locations. Raises `VideoError` if unreadable.

        For a video file this is its SHA-256, unless the displayed stream is not the first. The hash then includes the
        stream index, because release 0.2.0 cached results for the first stream under the file's SHA-256.
        """
        try:
            if images := self.list_image_files():
                return hash_json([self.fps, *map(hash_file, images)])
            file_hash, stream_index = hash_file(self.path), find_alternate_stream_index(self.path)
            return file_hash if stream_index is None else hash_json([file_hash, stream_index])
        except OSError as error:
            raise VideoError(self.path, str(error.strerror)) from None


def is_video_file(path: Path) -> bool:
    """Return whether `path` has a video suffix, or is a `.webp` or `.png` file that contains an animation."""
    suffix = path.suffix.lower()
    return suffix in VIDEO_SUFFIXES or (suffix in _ANIMATION_SUFFIXES and is_animated_image(path))


def select_video_files(files: list[Path], fps: float | None) -> list[Path]:
    """Return the videos among the `files` of one directory, including animated images.

    An animated WebP or PNG with the same stem as another video is a preview of that video, and is omitted. The result
    is empty if the directory contains an image sequence and a single preview of it. An animated image can be such a
    preview, and so can any video if `fps` is not None.
    """
    videos = [file for file in files if is_video_file(file)]
    image_count = sum(map(_has_image_suffix, set(files) - set(videos)))
    primary_stems = {video.stem for video in videos if not _is_webp_or_png(video)}
    videos = [video for video in videos if not (_is_webp_or_png(video) and video.stem in primary_stems)]
    may_be_preview = len(videos) == 1 and (fps is not None or videos[0].suffix.lower() in _ANIMATION_SUFFIXES)
    return [] if may_be_preview and image_count > _MAX_THUMBNAIL_COUNT else videos


def _list_frame_files(directory: Path) -> list[Path]:
    """Return the images in `directory`, excluding animated previews."""
    # Names that start with a dot are macOS resource forks.
    files = [file for file in directory.iterdir() if _has_image_suffix(file) and not file.name.startswith(".")]
    frame_patterns = {_get_name_pattern(file) for file in files if not is_video_file(file)}
    if not frame_patterns:
        raise VideoError(directory, "the directory contains no still images")
    # An animation that is named like the frames is retained, so that it causes an error instead of a missing frame.
    return [file for file in files if _get_name_pattern(file) in frame_patterns]


def _has_image_suffix(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def _is_webp_or_png(file: Path) -> bool:
    return file.suffix.lower() in (".webp", ".png", ".apng")


def _get_name_pattern(file: Path) -> str:
    return re.sub(r"[0-9]+", "0", file.name.casefold())


def _get_numeric_sort_key(file: Path) -> tuple[list[str | int], str]:
    tokens = re.split(r"([0-9]+)", file.stem.casefold())
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], file.name
