"""Decodes selected frames of a file from only the packets that they depend on.

Packets are read and skipped instead of seeking, because demuxing is cheap and is exact in every container.
"""

import math
import os
from bisect import bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import av

from lookaway.video.container import open_stream

_MAX_THREADS = 8
_CODECS_WITH_PERSISTENT_HEADERS = ("h264", "hevc", "mpeg4", "mpeg2video")

FrameCallback = Callable[[int, av.VideoFrame], None]
"""Receives a frame's index in display order, and the frame."""


@dataclass
class _PacketRange:
    """The packets from position `start` up to `stop` in file order, which decode independently of all others."""

    start: int
    stop: int
    requested_frames: dict[int, int]
    """The index of each frame that has yet to be delivered, by timestamp."""


@dataclass(frozen=True)
class PacketIndex:
    """The position of each frame's packet in the file at `path`."""

    path: Path
    packet_positions: dict[int, int]
    """Positions in file order, by timestamp. The keys are in display order."""
    keyframe_timestamps: list[int]
    """In ascending order."""

    def decode_frames(self, frame_indices: list[int], on_frame: FrameCallback) -> bool:
        """Call `on_frame` for each of `frame_indices`. Returns False if the decoder's output contradicts the index."""
        packet_ranges = self._compute_packet_ranges(frame_indices)
        range_queue = iter(packet_ranges)
        thread_count = min(len(packet_ranges), os.cpu_count() or 1, _MAX_THREADS)
        with ThreadPoolExecutor(thread_count) as pool:
            try:
                return all(pool.map(lambda _: self._decode_ranges(range_queue, on_frame), range(thread_count)))
            finally:
                packet_ranges.clear()  # After a failure or Ctrl-C, no thread must start another range.

    def _compute_packet_ranges(self, frame_indices: list[int]) -> list[_PacketRange]:
        timestamps, packet_ranges = list(self.packet_positions), list[_PacketRange]()
        for frame_index in frame_indices:
            # Search by timestamp, not position: in an open GOP, frames stored after a keyframe refer to the GOP before.
            keyframe_count = bisect_right(self.keyframe_timestamps, timestamp := timestamps[frame_index])
            start = self.packet_positions[self.keyframe_timestamps[keyframe_count - 1]] if keyframe_count else 0
            stop = self.packet_positions[timestamp] + 1
            if not packet_ranges or start >= packet_ranges[-1].stop:
                packet_ranges.append(_PacketRange(start, stop, {}))
            packet_ranges[-1].stop = max(packet_ranges[-1].stop, stop)
            packet_ranges[-1].requested_frames[timestamp] = frame_index
        return packet_ranges

    def _decode_ranges(self, range_queue: Iterator[_PacketRange], on_frame: FrameCallback) -> bool:
        with open_stream(self.path) as (container, stream):
            packets, position = container.demux(stream), 0
            try:
                for packet_range in range_queue:
                    _skip_packets(stream.codec_context, islice(packets, packet_range.start - position))
                    range_packets = islice(packets, packet_range.stop - packet_range.start)
                    frames = _decode_packets(stream.codec_context, range_packets, packet_range)
                    if not _deliver_frames(frames, packet_range, on_frame):
                        return False
                    position = packet_range.stop
            except av.FFmpegError:
                return False
        return True


def _skip_packets(decoder: av.VideoCodecContext, packets: Iterator[Any]) -> None:
    """Consume `packets` without decoding frames. Headers are still parsed, since one may be sent once in mid-stream."""
    decoder.skip_frame = "ALL"
    for packet in packets:
        if decoder.name in _CODECS_WITH_PERSISTENT_HEADERS:
            decoder.decode(packet)
    decoder.skip_frame = "DEFAULT"
    if decoder.is_open:
        decoder.flush_buffers()


def _decode_packets(
    decoder: av.VideoCodecContext, packets: Iterator[Any], packet_range: _PacketRange
) -> Iterator[av.VideoFrame]:
    for packet in packets:
        # About half of H.264 frames are non-reference frames. HEVC's equivalent flag applies only per temporal layer.
        if decoder.name == "h264":
            decoder.skip_frame = "DEFAULT" if packet.pts in packet_range.requested_frames else "NONREF"
        yield from decoder.decode(packet)
    yield from decoder.decode(None)
    decoder.flush_buffers()


def _deliver_frames(frames: Iterator[av.VideoFrame], packet_range: _PacketRange, on_frame: FrameCallback) -> bool:
    """Pass the requested frames to `on_frame`. Returns False if one is missing or may differ from a full decode."""
    previous_timestamp = -math.inf
    for output_index, frame in enumerate(frames):
        # A container can mark any packet as a keyframe, and each field of an interlaced frame can have its own packet.
        is_false_keyframe = packet_range.start > 0 and output_index == 0 and not frame.key_frame
        if frame.is_corrupt or frame.interlaced_frame or is_false_keyframe:
            return False
        if frame.pts is None or frame.pts <= previous_timestamp:
            return False
        previous_timestamp = frame.pts
        if frame.pts in packet_range.requested_frames:
            on_frame(packet_range.requested_frames.pop(frame.pts), frame)
    return not packet_range.requested_frames
