"""Size limits for videos and images. Every check needs only a header or timestamps, so it is fast."""

from pathlib import Path

from lookaway.errors import LookawayError

MAX_PIXELS = 8192 * 8192
MAX_FRAMES = 5_000_000
MAX_SECONDS = 48 * 3600
MAX_FPS = 10_000
MAX_TOTAL_PIXELS = 4 * 10**12
"""The sum over all frames, equal to two hours of 4K at 60 fps. A GIF can repeat a large image in 20 bytes per frame."""
MAX_VIDEO_BYTES = 256 * 2**30
MAX_IMAGE_BYTES = 2**30


class VideoError(LookawayError):
    """The video or image at `path` cannot be read completely, for the reason in `cause`."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


def check_limit(path: Path, value: float, limit: int, unit: str) -> None:
    """Raise a `VideoError` that names `path` if `value` exceeds `limit`."""
    if value > limit:
        raise VideoError(path, f"exceeds the limit of {limit:,} {unit}, got {value:,.0f}")


def check_file(path: Path, max_bytes: int) -> None:
    """Raise `VideoError` unless `path` is a regular file of at most `max_bytes`.

    Call this before opening the file, because opening a pipe blocks indefinitely.
    """
    if not path.is_file():
        raise VideoError(path, "not a regular file" if path.exists() else "no such file")
    check_limit(path, path.stat().st_size, max_bytes, "bytes")


def check_frame_size(path: Path, width: int, height: int) -> None:
    """Raise `VideoError` if a frame of `width` by `height` has more than `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise VideoError(path, f"{width}x{height} exceeds the limit of {MAX_PIXELS:,} pixels per frame")


def check_video_extent(path: Path, frame_count: int, pixels_per_frame: int, seconds: float = 0, fps: float = 0) -> None:
    """Raise `VideoError` if the frame count, total pixel count, duration or frame rate exceeds its limit."""
    check_limit(path, frame_count, MAX_FRAMES, "frames")
    check_limit(path, frame_count * pixels_per_frame, MAX_TOTAL_PIXELS, "pixels in all frames")
    check_limit(path, seconds, MAX_SECONDS, "seconds")
    check_limit(path, fps, MAX_FPS, "frames per second")
