"""The reader returns the frames, times, sizes and colours that a player displays."""

import os
import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.clips import create_indexed_frames, read_frame_indices, remux_video, render_camera_path, write_test_video

import lookaway
from lookaway.video import Clip, Span, Timeline, VideoError, open_video, sample_uniform_indices, write_video

VIDEO_FORMATS = [
    ("clip.mp4", "libx264", "yuv420p", {"movflags": "+faststart"}),
    ("fragmented.mp4", "libx264", "yuv420p", {"movflags": "frag_keyframe+empty_moov"}),
    ("ten-bit.mov", "libx264", "yuv420p10le", {"movflags": "+faststart"}),
    ("clip.mkv", "libx264", "yuv420p", {}),
    ("clip.webm", "libvpx-vp9", "yuv420p", {}),
    ("live.webm", "libvpx", "yuv420p", {"live": "1"}),
    ("clip.avi", "mpeg4", "yuv420p", {}),
    ("h264.avi", "libx264", "yuv420p", {}),
    ("clip.gif", "gif", "gray", {}),
    ("clip.ts", "libx264", "yuv420p", {}),
]


def decode_video(path, fps=None):
    video = open_video(Clip(path, fps))
    return video, video.decode_frames(lambda frames: [frame.rgb for frame in frames])


@pytest.mark.parametrize(("name", "codec", "pixel_format", "options"), VIDEO_FORMATS)
def test_supported_format_returns_frames_at_their_timestamps(tmp_path, name, codec, pixel_format, options):
    path = write_test_video(tmp_path / name, create_indexed_frames(20), 10, codec, pixel_format, options=options)
    video, frames = decode_video(path)
    assert read_frame_indices(frames) == list(range(20))
    assert (video.width, video.height, video.timeline.fps, video.timeline.duration) == (64, 48, 10, 2)
    assert read_frame_indices(lookaway.read_frames(path, [1.9, 0, 0.099, 0.1, 0.3, 0.3, 99])) == [19, 0, 0, 1, 3, 3, 19]


@pytest.mark.parametrize("retained_fraction", [0.5, 0.9])
@pytest.mark.parametrize(("name", "codec", "pixel_format", "options"), VIDEO_FORMATS)
def test_truncated_file_error_reports_where_it_ends(tmp_path, name, codec, pixel_format, options, retained_fraction):
    path = write_test_video(tmp_path / name, render_camera_path("W left"), 10, codec, pixel_format, options=options)
    os.truncate(path, int(path.stat().st_size * retained_fraction))
    with pytest.raises(VideoError, match=rf"{name}: truncated.*(ends at \d\.\d\d s|after [\d,]+ bytes)"):
        decode_video(path)


def test_mp4_truncated_before_its_index_reports_its_size(tmp_path):
    path = write_test_video(tmp_path / "clip.mp4", render_camera_path("W left"))
    os.truncate(path, 5000)
    with pytest.raises(VideoError, match="truncated after 5,000 bytes"):
        decode_video(path)


def test_damaged_packets_raise_video_error_with_their_time(tmp_path):
    path = write_test_video(tmp_path / "clip.mp4", render_camera_path("W left"), options={"movflags": "+faststart"})
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3 : len(data) * 2 // 3 + 2000] = bytes(2000)
    path.write_bytes(data)
    with pytest.raises(VideoError, match=r"damaged.* s, after \d+ frames"):
        decode_video(path)


def test_overstated_frame_count_in_header_is_ignored(tmp_path):
    path = write_test_video(tmp_path / "clip.avi", create_indexed_frames(10), codec="mpeg4")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, 50)
    struct.pack_into("<I", data, data.index(b"strh") + 40, 50)
    path.write_bytes(data)
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == 50
    (result,) = lookaway.measure(path, "flickering")
    assert (result.frame_count, result.duration) == (10, 1)


@pytest.mark.parametrize("name", ["edit-list.mp4", "no-first-keyframe.mkv"])
def test_video_starting_between_keyframes_counts_only_decoded_frames(tmp_path, name):
    def set_short_gop(stream):
        stream.codec_context.options = {"g": "10", "bf": "0", "sc_threshold": "0"}

    original_path = write_test_video(
        tmp_path / "original.mp4", create_indexed_frames(30), configure_stream=set_short_gop
    )

    def start_at_fifth_packet(packets):
        offset = packets[4].pts
        for packet in packets:
            packet.pts, packet.dts = packet.pts - offset, packet.dts - offset
        return packets if name.endswith("mp4") else packets[4:]

    remux_video(original_path, tmp_path / name, start_at_fifth_packet)
    first_index = 4 if name.endswith("mp4") else 10
    video, frames = decode_video(tmp_path / name)
    assert read_frame_indices(frames) == list(range(first_index, 30))
    assert len(video.timeline) == 30 - first_index
    assert read_frame_indices(lookaway.read_frames(tmp_path / name, [0, 0.5])) == [first_index, first_index + 5]


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_variable_rate_video_selects_frames_by_timestamp(tmp_path, name):
    path = write_test_video(tmp_path / name, create_indexed_frames(6), times=[5, 5.1, 5.15, 6, 6.05, 7])
    assert read_frame_indices(lookaway.read_frames(path, [0, 0.12, 0.15, 0.99, 1, 1.9, 2])) == [0, 1, 2, 2, 3, 4, 5]
    assert open_video(Clip(path)).timeline.to_span().frames == [2, 2, 2, 4, 4, 4]


@pytest.mark.parametrize(
    ("delays", "expected"), [([100, 500, 100, 300], [0, 1, 1, 2, 3, 3]), ([100, 100, 100, 700], [0, 1, 3, 3, 3, 3])]
)
def test_gif_with_unequal_delays_selects_frames_by_time(tmp_path, delays, expected):
    first_image, *other_images = map(PIL.Image.fromarray, create_indexed_frames(4))
    first_image.save(tmp_path / "clip.gif", save_all=True, append_images=other_images, duration=delays, loop=0)
    assert read_frame_indices(lookaway.read_frames(tmp_path / "clip.gif", [0, 0.1, 0.59, 0.6, 0.7, 0.99])) == expected
    assert open_video(Clip(tmp_path / "clip.gif")).timeline.duration == pytest.approx(1)


@pytest.mark.parametrize("rate", [Fraction(24), Fraction(25), Fraction(30000, 1001), Fraction(60)])
def test_millisecond_timestamps_preserve_the_exact_frame_rate(tmp_path, rate):
    path = write_test_video(tmp_path / "clip.mkv", create_indexed_frames(30), rate)
    assert open_video(Clip(path)).timeline.fps == float(rate)
    assert read_frame_indices(lookaway.read_frames(path, [index / rate for index in range(30)])) == list(range(30))


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)])
def test_rotation_and_mirror_tags_are_applied(tmp_path, degrees, mirrored):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :16] = 255
    path = write_test_video(
        tmp_path / "clip.mp4",
        [image],
        configure_stream=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    expected = np.rot90(image, degrees // 90)[:, :: -1 if mirrored else 1]
    video, (frame,) = decode_video(path)
    assert (video.height, video.width) == expected.shape[:2]
    assert np.abs(frame.astype(int) - expected).mean() < 2


def test_anamorphic_video_has_its_displayed_width(tmp_path):
    def set_aspect_ratio(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    path = write_test_video(tmp_path / "clip.mp4", create_indexed_frames(1), configure_stream=set_aspect_ratio)
    assert lookaway.read_frames(path, [0]).shape == (1, 48, 96, 3)


@pytest.mark.parametrize(("name", "codec"), [("clip.mp4", "libx264"), ("clip.webm", "libvpx-vp9")])
@pytest.mark.parametrize("colour_range", [1, 2])
@pytest.mark.parametrize("matrix", [1, 6])
def test_colour_matrix_and_range_tags_are_applied(tmp_path, matrix, colour_range, name, codec):
    def set_colour_tags(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, colour_range

    colour = (200, 40, 90)
    path = write_test_video(
        tmp_path / name, [np.full((48, 64, 3), colour, np.uint8)], codec=codec, configure_stream=set_colour_tags
    )
    with av.open(str(path)) as container:
        luma = bytes(next(container.decode(video=0)).planes[0])[0]
    weights = (0.2126, 0.7152, 0.0722) if matrix == 1 else (0.299, 0.587, 0.114)
    expected_luma = np.dot(weights, colour)
    assert luma == pytest.approx(expected_luma if colour_range == 2 else 16 + expected_luma * 219 / 255, abs=1.5)
    assert lookaway.read_frames(path, [0])[0, 24, 32].tolist() == pytest.approx(colour, abs=4)


@pytest.mark.parametrize("size", [(65, 47), (33, 48), (1, 1)])
def test_odd_frame_size_is_preserved(tmp_path, size):
    write_video(tmp_path / "clip.mp4", create_indexed_frames(3, size), 10)
    write_test_video(tmp_path / "clip.webm", create_indexed_frames(3, size), codec="libvpx-vp9")
    for name in ("clip.mp4", "clip.webm"):
        frames = lookaway.read_frames(tmp_path / name, [0, 0.2])
        assert frames.shape == (2, size[1], size[0], 3) and frames.dtype == np.uint8
        assert read_frame_indices(frames) == [0, 2]


def test_avi_remuxed_from_mp4_preserves_its_timeline(tmp_path):
    mp4_path = write_test_video(
        tmp_path / "clip.mp4",
        render_camera_path("W left"),
        codec="mpeg4",
        configure_stream=lambda stream: stream.codec_context.options.update(bf="2"),
    )
    timeline = open_video(Clip(remux_video(mp4_path, tmp_path / "clip.avi", list))).timeline
    assert (timeline.is_constant_rate, timeline.duration) == (True, pytest.approx(2.5))


def test_frame_directory_is_read_in_numeric_order_and_validated(tmp_path):
    for index, frame in enumerate(create_indexed_frames(12)):
        PIL.Image.fromarray(frame).save(tmp_path / f"frame{index}.PNG")
    (tmp_path / "._frame1.png").write_bytes(b"resource fork")
    assert read_frame_indices(decode_video(tmp_path, fps=4)[1]) == list(range(12))
    assert read_frame_indices(lookaway.read_frames(tmp_path, [2.5], fps=4)) == [10]
    with pytest.raises(VideoError, match="--fps"):
        decode_video(tmp_path)
    cv2.imwrite(str(tmp_path / "frame12.png"), np.zeros((8, 8, 3), np.uint8))
    with pytest.raises(VideoError, match=r"frame12\.png: 8x8"):
        decode_video(tmp_path, fps=4)


@pytest.mark.parametrize("name", ["é ü clip.MP4", "http:a%d.mp4", "-x.mp4"])
def test_file_name_with_special_characters_is_read(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / name, create_indexed_frames(2), 10)
    assert read_frame_indices(lookaway.read_frames(name, [0.1])) == [1]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("clip.mp4", None, "no such file"),
        ("clip.mp4", b"", "empty"),
        ("clip.mp4", b"<html>Access denied</html>", "not a video"),
        ("clip.txt", b"notes\n" * 500, "not a video"),
        ("clip.mp4", b"ffconcat version 1.0\nfile other.mp4\n", "not a video"),
    ],
)
def test_non_video_file_raises_video_error_with_its_cause(tmp_path, name, content, cause):
    write_video(tmp_path / "other.mp4", create_indexed_frames(2), 10)
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(VideoError, match=f"{name}: .*{cause}"):
        lookaway.read_frames(tmp_path / name, [0])


@pytest.mark.parametrize("time", [-1, float("nan"), float("inf")])
def test_negative_or_non_finite_time_raises_usage_error(tmp_path, time):
    with pytest.raises(lookaway.UsageError):
        lookaway.read_frames(write_test_video(tmp_path / "clip.mp4", create_indexed_frames(2)), [time])


@given(st.integers(1, 2000), st.integers(1, 40))
def test_uniform_indices_are_distinct_and_include_both_ends(frame_count, sample_count):
    indices = sample_uniform_indices(frame_count, sample_count)
    assert indices == sorted(set(indices)) and len(indices) == min(sample_count, frame_count)
    assert indices[0] == 0 and (len(indices) == 1 or indices[-1] == frame_count - 1)


@given(st.integers(1, 500), st.integers(1, 20))
def test_segments_are_non_empty_and_cover_the_span(frame_count, segment_count):
    segments = [
        Span(list(range(frame_count)), 24).get_segment(index, segment_count).frames for index in range(segment_count)
    ]
    assert all(segments) and set().union(*segments) == set(range(frame_count))


@given(st.lists(st.integers(1, 900), min_size=1, max_size=50))
def test_each_frame_is_displayed_at_its_timestamp(delays):
    timestamps = np.cumsum(delays) / 100
    timeline = Timeline.from_timestamps(timestamps, 0.04, 0.01, [25])
    assert timeline.find_frame_indices(timestamps - timestamps[0]) == list(range(len(delays)))
    assert timeline.to_span().frames == sorted(timeline.to_span().frames)


def test_non_utf8_metadata_is_ignored(tmp_path):
    data = (path := write_test_video(tmp_path / "clip.mp4", create_indexed_frames(3))).read_bytes()
    assert b"Lavf" in data and b"VideoHandler" in data
    path.write_bytes(data.replace(b"Lavf", b"L\xe9vf").replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert len(open_video(Clip(path)).timeline) == 3
