"""`read_frames` skips packets, and must return exactly the frames of a sequential decode."""

import random
import re

import av
import numpy as np
import pytest
from support.clips import remux_video, render_camera_path, write_test_video

import lookaway
from lookaway.video import Clip, VideoError, open_video
from lookaway.video.video_file import VideoFile

FRAME_COUNT = 48
GOP_PARAMETERS = "keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0"
OPEN_GOP_OPTIONS = {"x264-params": f"{GOP_PARAMETERS}:open-gop=1"}
VARIABLE_TIMES = np.cumsum(np.random.default_rng(0).integers(10, 200, FRAME_COUNT) / 1000).tolist()


def write_pan_video(path, codec="libx264", codec_options=None, **encode_arguments):
    image = render_camera_path("W", frames_per_move=1)[0]
    frames = [np.roll(image, 3 * index, axis=1)[:64, :96] for index in range(FRAME_COUNT)]
    codec_options = {"threads": "1"} | (codec_options or {"x264-params": GOP_PARAMETERS})

    def configure_encoder(stream):
        stream.codec_context.options.update(codec_options)

    return write_test_video(path, frames, codec=codec, configure_stream=configure_encoder, **encode_arguments)


def write_remuxed_video(path, transform_packets, **arguments):
    return remux_video(write_pan_video(path.with_stem("original"), **arguments), path, transform_packets)


def shift_start_to_sixth_frame(packets):
    offset = sorted(packet.pts for packet in packets)[5]
    for packet in packets:
        packet.pts, packet.dts = packet.pts - offset, packet.dts - offset
    return packets


def assign_timestamps_in_file_order(packets):
    for packet, timestamp in zip(packets, sorted(packet.pts for packet in packets), strict=True):
        packet.pts = packet.dts = timestamp
    return packets


def mark_all_as_keyframes(packets):
    for packet in packets:
        packet.is_keyframe = True
    return packets


def drop_first_gop(packets):
    keyframe_positions = [position for position, packet in enumerate(packets) if packet.is_keyframe]
    return packets[keyframe_positions[1] :]


def write_concatenated_video(path):
    """Join the halves of two encodings with different headers. The second sends its headers only once."""
    first_path, second_path = (
        write_pan_video(path.with_stem(f"{crf}"), codec_options={"x264-params": f"{GOP_PARAMETERS}:cabac=0:crf={crf}"})
        for crf in (23, 18)
    )
    header_unit_types = (7, 8)  # Sequence and picture parameter sets.

    def concatenate_packets(first_packets):
        with av.open(str(second_path)) as container:
            yield from first_packets[: FRAME_COUNT // 2]
            second_packets = [packet for packet in container.demux() if packet.size]
            for index, packet in enumerate(second_packets[FRAME_COUNT // 2 :]):
                units = [unit for unit in re.split(b"\0?\0\0\1", bytes(packet)) if unit]
                units = [unit for unit in units if index == 0 or unit[0] & 31 not in header_unit_types]
                new_packet = av.Packet(b"".join(b"\0\0\0\1" + unit for unit in units))
                new_packet.pts, new_packet.dts, new_packet.time_base = packet.pts, packet.dts, packet.time_base
                yield new_packet

    return remux_video(first_path, path, concatenate_packets)


SEEKABLE_VIDEOS = {
    "b-frames.mp4": write_pan_video,
    "clip.ts": write_pan_video,
    "fragmented.mp4": lambda path: write_pan_video(path, options={"movflags": "frag_keyframe+empty_moov"}),
    "variable-rate.mp4": lambda path: write_pan_video(path, times=VARIABLE_TIMES),
    "variable-rate.mkv": lambda path: write_pan_video(path, times=VARIABLE_TIMES),
    "open-gop.mp4": lambda path: write_pan_video(path, codec_options=OPEN_GOP_OPTIONS),
    "open-gop-hevc.mkv": lambda path: write_pan_video(
        path, "libx265", {"x265-params": f"{GOP_PARAMETERS}:log-level=none:pools=none"}
    ),
    "open-gop-mpeg2.ts": lambda path: write_pan_video(path, "mpeg2video", {"g": "12", "bf": "2"}, fps=25),
    "live.webm": lambda path: write_pan_video(
        path, "libvpx-vp9", {"g": "12", "deadline": "realtime"}, options={"live": "1"}
    ),
    "clip.gif": lambda path: write_pan_video(path, "gif", {"g": "12"}, pixel_format="gray"),
    "concatenated.ts": write_concatenated_video,
    "edit-list.mp4": lambda path: write_remuxed_video(path, shift_start_to_sixth_frame),
}
FALLBACK_VIDEOS = {
    "clip.avi": write_pan_video,
    "intra-refresh.mp4": lambda path: write_pan_video(
        path, codec_options={"x264-params": "keyint=12:intra-refresh=1:bframes=0"}
    ),
    "interlaced.mp4": lambda path: write_pan_video(
        path, codec_options={"x264-params": f"{GOP_PARAMETERS}:interlaced=1"}
    ),
    "wrong-timestamps.mp4": lambda path: write_remuxed_video(path, assign_timestamps_in_file_order),
    "no-keyframe-table.mp4": lambda path: write_remuxed_video(path, mark_all_as_keyframes),
    "no-first-keyframe.mkv": lambda path: write_remuxed_video(path, lambda packets: packets[5:], times=VARIABLE_TIMES),
    "trimmed-open-gop.mkv": lambda path: write_remuxed_video(path, drop_first_gop, codec_options=OPEN_GOP_OPTIONS),
}
"""Videos for which `read_frames` may have to fall back to a sequential decode."""


def decode_sequentially(path):
    video = open_video(Clip(path))
    all_frames = np.array(video.decode_frames(lambda frames: [frame.rgb for frame in frames]))
    return all_frames, video.timeline.times


@pytest.mark.parametrize("name", [*SEEKABLE_VIDEOS, *FALLBACK_VIDEOS])
@pytest.mark.parametrize("stride", [16, pytest.param(1, marks=pytest.mark.long)])
def test_seeking_returns_the_frames_of_a_sequential_decode(tmp_path, monkeypatch, name, stride):
    frames, times = decode_sequentially(path := (SEEKABLE_VIDEOS | FALLBACK_VIDEOS)[name](tmp_path / name))
    if name in SEEKABLE_VIDEOS:
        monkeypatch.setattr(VideoFile, "_iterate_frames", None)  # A fallback to sequential decoding now fails.
    indices = range(len(frames))
    for selection in [*([index] for index in indices[::-stride]), random.Random(0).choices(indices, k=6), indices]:
        assert np.array_equal(lookaway.read_frames(path, times[selection]), frames[selection]), selection


def test_damaged_keyframe_fails_dependent_frames_and_sequential_decodes_only(tmp_path):
    frames, times = decode_sequentially(path := write_pan_video(tmp_path / "clip.mp4"))
    with av.open(str(path)) as container:
        keyframe = [packet for packet in container.demux() if packet.is_keyframe][1]
    data = bytearray(path.read_bytes())
    start, stop = keyframe.pos + keyframe.size // 2, keyframe.pos + keyframe.size
    data[start:stop] = bytes(stop - start)
    path.write_bytes(data)
    assert np.array_equal(lookaway.read_frames(path, times[[5, 30]]), frames[[5, 30]])
    with pytest.raises(VideoError, match="damaged"):
        lookaway.read_frames(path, times[[5, 15]])
    with pytest.raises(VideoError, match="damaged"):
        decode_sequentially(path)
