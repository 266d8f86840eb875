"""Reads a video file with FFmpeg, applying its timestamps, rotation, pixel aspect ratio and colour tags."""

import math
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from lookaway.video import limits
from lookaway.video.base import FrameCountMismatchError, Video
from lookaway.video.colour import convert_to_rgb, has_common_matrix
from lookaway.video.container import open_stream
from lookaway.video.frame import Frame, Pixels
from lookaway.video.limits import VideoError
from lookaway.video.seeking import PacketIndex
from lookaway.video.timeline import Timeline
from lookaway.video.truncation import is_truncated

_TRUNCATED, _DAMAGED = "truncated", "damaged"
_PIXEL_ASPECT_TOLERANCE = 0.01


@dataclass
class _PacketScan:
    """The result of reading every packet of a stream. The lists cover the displayed packets, in file order."""

    has_only_decode_order: bool
    """Whether the container stores no display timestamps, as is the case for AVI."""
    error_description: str | None
    first_frame: av.VideoFrame | None = None
    timestamps: list[int | None] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    keyframe_timestamps: list[int] = field(default_factory=list)
    last_frame_duration: int = 0
    """In units of the stream's time base."""
    has_hidden_packets: bool = False


def _scan_packets(path: Path, container: InputContainer, stream: av.VideoStream) -> _PacketScan:
    """Read the timestamps of all packets, and decode only the first frame."""
    scan = _PacketScan(container.format.name == "avi", _TRUNCATED if is_truncated(path) else None)
    max_timestamp = -math.inf
    try:
        for position, packet in enumerate(container.demux(stream)):
            if scan.first_frame is None:
                scan.first_frame = next(iter(packet.decode()), None)
            if packet.is_corrupt:
                scan.error_description = scan.error_description or f"{_TRUNCATED} or {_DAMAGED}"
                break
            scan.has_hidden_packets |= packet.is_discard
            if packet.size and not packet.is_discard:
                timestamp = packet.dts if packet.pts is None or scan.has_only_decode_order else packet.pts
                scan.timestamps.append(timestamp)
                scan.positions.append(position)
                if timestamp is not None and packet.is_keyframe:
                    scan.keyframe_timestamps.append(timestamp)
                if timestamp is not None and timestamp > max_timestamp:
                    max_timestamp, scan.last_frame_duration = timestamp, packet.duration or 0
            limits.check_limit(path, position, limits.MAX_FRAMES, "frames")
    except av.FFmpegError:
        scan.error_description = scan.error_description or _DAMAGED
    if scan.has_only_decode_order and sum(entry.size > 0 for entry in stream.index_entries) > len(scan.timestamps):
        scan.error_description = scan.error_description or _DAMAGED  # FFmpeg skipped packets that it could not parse.
    return scan


def _build_packet_index(
    path: Path, scan: _PacketScan, first_timestamp: int | None, has_b_frames: bool
) -> PacketIndex | None:
    """Return an index for seeking, or None if the packets' timestamps do not identify the decoded frames."""
    entries = zip(scan.timestamps, scan.positions, strict=True)
    packet_positions = dict(sorted((timestamp, position) for timestamp, position in entries if timestamp is not None))
    # If frames are reordered but timestamped in file order, a decoded frame does not carry its packet's timestamp.
    is_in_decode_order = scan.has_only_decode_order or (has_b_frames and list(packet_positions) == scan.timestamps)
    if is_in_decode_order or len(packet_positions) != len(scan.timestamps) or first_timestamp != min(packet_positions):
        return None
    return PacketIndex(path, packet_positions, sorted(scan.keyframe_timestamps))


def _is_every_packet_displayed(scan: _PacketScan, first_timestamp: int | None) -> bool:
    """Return False if an edit list hides packets or the first ones do not decode.

    Negative timestamps also give False, because a muxer would hide those packets in a copy.
    """
    min_timestamp = min((timestamp for timestamp in scan.timestamps if timestamp is not None), default=0)
    return not scan.has_hidden_packets and first_timestamp == min_timestamp and min_timestamp >= 0


class VideoFile(Video):
    """The video stream that a player displays for the file at `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.stat().st_size:
            raise VideoError(path, "the file is empty")
        with open_stream(path) as (container, stream):
            decoder = stream.codec_context
            self._time_base = float(stream.time_base or 1)
            header_rates = (stream.guessed_rate, stream.average_rate)
            self._declared_rates = [float(rate) for rate in header_rates if rate and rate > 0]
            scan = _scan_packets(path, container, stream)
            self._last_frame_duration = scan.last_frame_duration * self._time_base
            if scan.timestamps:
                self._set_timeline(scan.timestamps)
            first_frame = self._require_first_frame(scan, decoder)
            self._packet_index = _build_packet_index(path, scan, first_frame.pts, decoder.has_b_frames)
            self._set_geometry(first_frame, float(stream.sample_aspect_ratio or 1))
            self.is_standard_h264 = (
                (decoder.name, first_frame.format.name) == ("h264", "yuv420p")
                and "mp4" in container.format.name
                and len(container.streams.video) == 1
                and (self.width, self.height) == (decoder.width, decoder.height)
                and not (self._is_transposed or self._flipped_axes)
                and self.timeline.is_constant_rate
                and _is_every_packet_displayed(scan, first_frame.pts)
                and has_common_matrix(first_frame)
            )
        frame_count = len(self.timeline)
        fps = self.timeline.fps if frame_count > 1 else 0  # The declared rate of a single frame is meaningless.
        limits.check_video_extent(path, frame_count, self.width * self.height, self.timeline.duration, fps)

    def _require_first_frame(self, scan: _PacketScan, decoder: av.VideoCodecContext) -> av.VideoFrame:
        """Return the first frame. Raises `VideoError` if there is none, or if `scan` detected an error."""
        # FFmpeg resets the width to 0 when it rejects a frame size.
        if scan.first_frame is None and not decoder.width and scan.error_description != _TRUNCATED:
            limit_description = f"{limits.MAX_PIXELS:,} pixels per frame"
            raise VideoError(self.path, f"the frame size is damaged, or exceeds the limit of {limit_description}")
        if scan.error_description:
            end_time = self.timeline.duration if scan.timestamps else 0
            location = f"it ends at {end_time:.2f} s, after {len(scan.timestamps)} frames"
            raise VideoError(self.path, f"{scan.error_description}: {location}")
        if scan.first_frame is None or not scan.timestamps:
            raise VideoError(self.path, "contains no frame that can be decoded")
        return scan.first_frame

    def _set_timeline(self, timestamps: list[int | None]) -> None:
        unique_timestamps = sorted({timestamp for timestamp in timestamps if timestamp is not None})
        if unique_timestamps and len(unique_timestamps) == len(timestamps):
            seconds = np.array(unique_timestamps) * self._time_base
            self.timeline = Timeline.from_timestamps(
                seconds, self._last_frame_duration, self._time_base, self._declared_rates
            )
        elif self._declared_rates:
            self.timeline = Timeline.from_frame_rate(len(timestamps), self._declared_rates[0])
        else:
            raise VideoError(self.path, "has neither timestamps nor a frame rate")

    def _set_geometry(self, first_frame: av.VideoFrame, pixel_aspect_ratio: float) -> None:
        # Scalers often leave a ratio that differs slightly from 1, which does not justify resampling.
        has_square_pixels = abs(pixel_aspect_ratio - 1) <= _PIXEL_ASPECT_TOLERANCE
        width = first_frame.width if has_square_pixels else round(first_frame.width * pixel_aspect_ratio)
        limits.check_frame_size(self.path, width, first_frame.height)
        self._unrotated_size = (max(1, width), first_frame.height)
        side_data = first_frame.side_data.get("DISPLAYMATRIX")
        display_matrix = np.frombuffer(bytes(side_data), np.int32)[:5].tolist() if side_data else (1, 0, 0, 0, 1)
        x_from_x, y_from_x, _, x_from_y, y_from_y = display_matrix
        self._is_transposed = abs(y_from_x) > abs(x_from_x)
        axis_scales = (y_from_x, x_from_y) if self._is_transposed else (y_from_y, x_from_x)
        self._flipped_axes = tuple(axis for axis, scale in enumerate(axis_scales) if scale < 0)
        self.width, self.height = self._unrotated_size[::-1] if self._is_transposed else self._unrotated_size

    def _iterate_frames(self) -> Generator[Frame]:
        timestamps: list[int | None] = []
        reformatter = VideoReformatter()
        with open_stream(self.path) as (container, stream):
            try:
                for frame in container.decode(stream):
                    if frame.is_corrupt:
                        raise self._build_decoding_error(len(timestamps))
                    yield Frame(len(timestamps), partial(self._convert_frame, reformatter, frame))
                    timestamps.append(frame.pts)
            except av.FFmpegError:
                raise self._build_decoding_error(len(timestamps)) from None
        if len(timestamps) != len(self.timeline):
            self._set_timeline(timestamps)
            self._packet_index = None
            raise FrameCountMismatchError

    def _try_seek_frames(self, indices: list[int], on_frame: Callable[[Frame], None]) -> bool:
        reformatter, futures = VideoReformatter(), list[Future[None]]()
        # Converting and storing a frame can take as long as decoding it, so it runs in a separate thread.
        with ThreadPoolExecutor(1) as conversion_thread:

            def submit_frame(index: int, decoded_frame: av.VideoFrame) -> None:
                frame = Frame(index, partial(self._convert_frame, reformatter, decoded_frame))
                futures.append(conversion_thread.submit(on_frame, frame))

            has_succeeded = self._packet_index is not None and self._packet_index.decode_frames(indices, submit_frame)
        for future in futures:
            future.result()
        return has_succeeded

    def _convert_frame(self, reformatter: VideoReformatter, frame: av.VideoFrame) -> Pixels:
        try:
            pixels = convert_to_rgb(reformatter, frame, *self._unrotated_size)
        except (av.FFmpegError, OSError, ValueError) as error:
            raise VideoError(self.path, f"cannot convert pixel format {frame.format.name} to RGB: {error}") from None
        if self._is_transposed:
            pixels = pixels.swapaxes(0, 1)
        return np.ascontiguousarray(np.flip(pixels, self._flipped_axes))
