"""Encodes videos and images in formats that every player and judge can read."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import av
import cv2
from numpy.typing import NDArray

from lookaway.files import open_atomic_path
from lookaway.video.base import Video
from lookaway.video.clip import Clip
from lookaway.video.container import open_stream
from lookaway.video.frame import Frame, Pixels
from lookaway.video.reader import open_video

VideoFormat = Literal["mp4", "mp4, index last", "webm", "lossless"]
"""An output format: H.264 with its index first or last, VP9, or FFV1 with 16-bit greyscale."""

_FAST_START_OPTIONS = {"movflags": "+faststart"}
_BT601_MATRIX_CODE = 6
_PIXEL_FORMAT_BY_CHANNEL_SHAPE = {(): "gray16le", (3,): "rgb24", (4,): "rgba"}


def write_video(
    path: Path, frames: Iterable[Pixels], fps: float, video_format: VideoFormat = "mp4", *, crf: int = 18
) -> None:
    """Encode `frames` at `fps` in `video_format` with the quality `crf`, and write them atomically to `path`."""
    with open_video_writer(path, fps, video_format, crf=crf) as write_frame:
        for frame in frames:
            write_frame(frame)


@contextmanager
def open_video_writer(
    path: Path, fps: float, video_format: VideoFormat = "mp4", *, crf: int = 18, preset: str = "veryfast"
) -> Iterator[Callable[[NDArray[Any]], None]]:
    """Yield a function that appends one frame to the video at `path`. The file is written atomically.

    A frame is RGB or RGBA, or 16-bit greyscale if `video_format` is `lossless`. `crf` and `preset` configure a lossy
    encoder.
    """
    # A single thread produces identical bytes on every machine, and therefore identical cache keys.
    lossy_options = {"crf": str(crf), "threads": "1"}
    container_format, codec, codec_options = {
        "webm": ("webm", "libvpx-vp9", lossy_options | {"deadline": "realtime"}),
        "lossless": ("matroska", "ffv1", {"threads": "1"}),
    }.get(video_format, ("mp4", "libx264", lossy_options | {"preset": preset}))
    container_options = {"mp4": _FAST_START_OPTIONS, "lossless": {"fflags": "+bitexact"}}.get(video_format, {})
    with (
        open_atomic_path(path) as temporary_path,
        av.open(str(temporary_path.absolute()), "w", container_format, options=container_options) as container,
    ):
        stream = container.add_stream(codec, Fraction(fps).limit_denominator(1001), codec_options)
        assert isinstance(stream, av.VideoStream)

        def write_frame(pixels: NDArray[Any]) -> None:
            if not (encoder := stream.codec_context).is_open:
                encoder.height, encoder.width = pixels.shape[:2]
                has_odd_size = encoder.height % 2 or encoder.width % 2
                encoder.pix_fmt = "gray16le" if video_format == "lossless" else "yuv444p" if has_odd_size else "yuv420p"
                encoder.colorspace = _BT601_MATRIX_CODE  # The matrix that the conversion from RGB applies.
            container.mux(stream.encode(_create_video_frame(pixels, encoder.pix_fmt)))

        yield write_frame
        container.mux(stream.encode())


def copy_lossless_frames(source: Path, frame_range: slice, target: Path) -> None:
    """Copy the frames in `frame_range` of the `lossless` video `source` to `target`, preserving all 16 bits."""
    with (
        open_stream(source) as (container, stream),
        open_video_writer(target, float(stream.guessed_rate or 1), "lossless") as write_frame,
    ):
        for frame in islice(container.decode(stream), frame_range.start, frame_range.stop):
            write_frame(frame.to_ndarray())


def _create_video_frame(pixels: NDArray[Any], pixel_format: str | None) -> av.VideoFrame:
    # The renderer produces RGBA, which OpenCV converts ten times as fast as FFmpeg does.
    if pixels.shape[2:] == (4,) and pixel_format == "yuv420p":
        planes: Any = cv2.cvtColor(pixels, cv2.COLOR_RGBA2YUV_I420)
        return av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
    return av.VideoFrame.from_ndarray(pixels, _PIXEL_FORMAT_BY_CHANNEL_SHAPE[pixels.shape[2:]])


def encode_video(frames: Iterable[Pixels], fps: float, video_format: VideoFormat = "mp4", *, crf: int = 18) -> bytes:
    """Return the bytes of the file that `write_video` writes for the same arguments."""
    with tempfile.TemporaryDirectory() as directory:  # The muxer needs a file on disk to move the index to the front.
        write_video(path := Path(directory, "clip"), frames, fps, video_format, crf=crf)
        return path.read_bytes()


def encode_image(rgb: Pixels, suffix: Literal[".jpg", ".png"] = ".jpg", quality: int = 85) -> bytes:
    """Return `rgb` encoded in the format of `suffix`. `quality` applies only to JPEG."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def convert_to_standard_mp4(clip: Clip) -> bytes:
    """Return `clip` as an H.264 MP4 with its index first, and with no audio, rotation tag or hidden frames.

    If the video stream already meets those conditions, its packets are copied, so no pixel changes. Raises
    `VideoError` if the clip cannot be read.
    """
    video = open_video(clip)
    if not video.is_standard_h264:
        return video.decode_frames(
            lambda frames: encode_video(_resample_to_constant_rate(video, frames), video.timeline.fps)
        )
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "clip")
        with (
            open_stream(clip.path) as (input_container, input_stream),
            av.open(str(output_path), "w", "mp4", options=_FAST_START_OPTIONS) as output_container,
        ):
            output_stream = output_container.add_stream_from_template(input_stream)
            for packet in input_container.demux(input_stream):
                if packet.size:
                    packet.stream = output_stream
                    output_container.mux(packet)
        return output_path.read_bytes()


def _resample_to_constant_rate(video: Video, frames: Iterator[Frame]) -> Iterator[Pixels]:
    """Yield frames at the mean frame rate, cropped to an even size because some servers' decoders require one."""
    repeat_counts = Counter(video.timeline.to_span().frames)
    height, width = video.height & ~1 or 1, video.width & ~1 or 1
    for frame in frames:
        yield from (frame.rgb[:height, :width].copy() for _ in range(repeat_counts[frame.index]))
