"""Opens users' video files with FFmpeg and selects the stream to read. No other module opens them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from lookaway.video import limits
from lookaway.video.limits import VideoError
from lookaway.video.truncation import is_truncated

# By default, FFmpeg also decodes text files as ANSI art and follows playlists to other files and hosts.
_WHITELIST_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,gif,flv,mpegts,mpeg,ogg,asf,mxf,nut,ivf,yuv4mpegpipe",
    "protocol_whitelist": "file",
}
# A frame can be larger than the header declares. FFmpeg's pixel count includes the padding of each row.
_DECODER_OPTIONS = {"max_pixels": str(limits.MAX_PIXELS * 9 // 8)}
# Metadata tags need not be valid UTF-8. PyAV 19 accepts such tags and has removed the option.
_METADATA_OPTIONS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}

_AUXILIARY_DISPOSITIONS = Disposition.timed_thumbnails | Disposition.still_image | Disposition.dependent
_MAX_PROBED_PACKETS = 1000
_THUMBNAIL_AREA_RATIO = 4


@contextmanager
def open_stream(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Yield the container at `path` and the video stream that a player would display.

    Raises `VideoError` if the file is not a video, has no decodable stream or exceeds a limit.
    """
    with _open_container(path) as container:
        stream = _select_stream(path, container)
        decoder = stream.codec_context
        limits.check_frame_size(path, decoder.width, decoder.height)
        limits.check_video_extent(path, len(stream.index_entries), decoder.width * decoder.height)
        # Decoder threads suppress errors, and several videos are already decoded in parallel.
        decoder.thread_count = 1
        decoder.options = dict(_DECODER_OPTIONS)
        yield container, stream


def find_alternate_stream_index(path: Path) -> int | None:
    """Return the index of the displayed stream of `path`, or None if it is the first or the file cannot be opened."""
    with suppress(VideoError), _open_container(path, skip_frame="all") as container:
        if (index := _select_stream(path, container).index) != _list_video_streams(container)[0].index:
            return index
    return None


def _open_container(path: Path, **decoder_options: str) -> InputContainer:
    limits.check_file(path, limits.MAX_VIDEO_BYTES)
    options = _WHITELIST_OPTIONS | _DECODER_OPTIONS | decoder_options
    try:
        return cast(InputContainer, av.open(str(path.absolute()), options=options, **_METADATA_OPTIONS))
    except av.FFmpegError:
        if is_truncated(path):
            file_size = path.stat().st_size
            raise VideoError(path, f"truncated after {file_size:,} bytes, before its index or first frame") from None
        raise VideoError(path, "not a video, or its header is missing or damaged") from None


def _list_video_streams(container: InputContainer) -> list[av.VideoStream]:
    """Return the video streams, excluding attached cover art."""
    return [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]


def _select_stream(path: Path, container: InputContainer) -> av.VideoStream:
    """Return the stream that a player displays.

    Each rule narrows the candidates, unless no candidate satisfies it: not marked as a thumbnail or still image; more
    than one frame; marked as the default; decodable; not a reduced-size preview. The first remaining stream is used.
    """
    streams = _list_video_streams(container)
    if len(streams) > 1:
        packet_counts = _count_initial_packets(path)
        streams = [stream for stream in streams if not stream.disposition & _AUXILIARY_DISPOSITIONS] or streams
        streams = [stream for stream in streams if packet_counts[stream.index] > 1] or streams
        streams = [stream for stream in streams if stream.disposition & Disposition.default] or streams
        preview_area = max(map(_get_frame_area, streams)) / _THUMBNAIL_AREA_RATIO
        streams = [stream for stream in streams if _get_frame_area(stream) > preview_area] or streams
    if not streams or not streams[0].codec_context:
        raise VideoError(path, "contains no video stream that can be decoded")
    return streams[0]


def _get_frame_area(stream: av.VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height if stream.codec_context else 0


def _count_initial_packets(path: Path) -> Counter[int]:
    """Return a lower bound on each video stream's frame count, by stream index. Not every header declares one."""
    with _open_container(path, skip_frame="all") as container, suppress(av.FFmpegError):
        streams = _list_video_streams(container)
        packet_counts = Counter[int]()
        for packet in islice(container.demux(tuple(streams)), _MAX_PROBED_PACKETS):
            packet_counts[packet.stream_index] += packet.size > 0
            if all(packet_counts[stream.index] > 1 for stream in streams):
                break
        packet_counts |= Counter({stream.index: stream.frames for stream in streams})
    return packet_counts
