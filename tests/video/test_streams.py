"""Stream selection and edit lists: the reader and a judge both receive the frames that a player displays."""

import hashlib
import io
import random
import struct

import av
import numpy as np
import pytest
from av.stream import Disposition
from support.clips import create_indexed_frames, read_frame_indices, remux_video, write_test_video

import lookaway
from lookaway.video import Clip, convert_to_standard_mp4, open_video

FULL_SIZE, THUMBNAIL_SIZE = (64, 48), (32, 24)
DEFAULT_DISPOSITION, NO_DISPOSITION = Disposition.default, Disposition(0)


def write_streams(path, stream_specs):
    """Write one stream for each (frame count, size, disposition). Stream `n` starts with frame index `10 * n`."""
    with av.open(str(path), "w") as container:
        streams = [container.add_stream("mjpeg" if count == 1 else "libx264", 10) for count, _, _ in stream_specs]
        for stream, (frame_count, size, disposition) in zip(streams, stream_specs, strict=True):
            stream.codec_context.width, stream.codec_context.height = size
            stream.codec_context.pix_fmt = "yuvj420p" if frame_count == 1 else "yuv420p"
            stream.disposition = disposition
        for stream, (frame_count, size, _) in zip(streams, stream_specs, strict=True):
            for pixels in create_indexed_frames(10 * stream.index + frame_count, size)[-frame_count:]:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            container.mux(stream.encode())
    return path


def assert_upload_contains(path, expected_indices):
    """Assert that the bytes for a judge contain exactly `expected_indices`, with or without edit lists."""
    upload = convert_to_standard_mp4(Clip(path))
    for options in ({}, {"ignore_editlist": "1"}):
        with av.open(io.BytesIO(upload), options=options) as container:
            (stream,) = container.streams
            assert stream.frames == len(expected_indices)
            assert (
                read_frame_indices(frame.to_ndarray(format="rgb24") for frame in container.decode(stream))
                == expected_indices
            )


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize(
    ("stream_specs", "expected_index"),
    [
        pytest.param([(5, FULL_SIZE, NO_DISPOSITION), (5, FULL_SIZE, DEFAULT_DISPOSITION)], 1, id="second is default"),
        pytest.param(
            [(5, FULL_SIZE, NO_DISPOSITION), (5, THUMBNAIL_SIZE, DEFAULT_DISPOSITION)], 1, id="smaller is default"
        ),
        pytest.param(
            [(5, FULL_SIZE, DEFAULT_DISPOSITION), (5, FULL_SIZE, DEFAULT_DISPOSITION)], 0, id="both are default"
        ),
        pytest.param([(1, FULL_SIZE, DEFAULT_DISPOSITION), (5, FULL_SIZE, NO_DISPOSITION)], 1, id="cover image track"),
        pytest.param(
            [(5, THUMBNAIL_SIZE, DEFAULT_DISPOSITION), (5, FULL_SIZE, DEFAULT_DISPOSITION)], 1, id="thumbnail track"
        ),
        pytest.param(
            [(5, FULL_SIZE, DEFAULT_DISPOSITION), (1, (128, 96), Disposition.attached_pic)], 0, id="attached cover art"
        ),
    ],
)
def test_displayed_stream_is_selected(tmp_path, suffix, stream_specs, expected_index):
    path = write_streams(tmp_path / f"clip.{suffix}", stream_specs)
    expected_indices = [10 * expected_index + offset for offset in range(5)]
    assert read_frame_indices(lookaway.read_frames(path, np.arange(5) / 10)) == expected_indices
    assert_upload_contains(path, expected_indices)
    has_file_hash = Clip(path).compute_content_hash() == hashlib.sha256(path.read_bytes()).hexdigest()
    assert has_file_hash == (expected_index == 0)  # Results cached for the first stream must not be reused.


def write_trimmed_clip(path, start_frame, frame_count, max_b_frames):
    """Write 30 frames at 10 fps, with an edit list that displays `frame_count` of them from `start_frame`."""
    options = {"g": "10", "bf": str(max_b_frames), "sc_threshold": "0", "b_strategy": "0", "crf": "10"}
    write_test_video(
        path, create_indexed_frames(30), configure_stream=lambda stream: stream.codec_context.options.update(options)
    )
    data = bytearray(path.read_bytes())
    movie_scale, media_scale = (struct.unpack_from(">I", data, data.rindex(box) + 16)[0] for box in (b"mvhd", b"mdhd"))
    entry_offset = data.rindex(b"elst") + 12
    media_time = struct.unpack_from(">Ii", data, entry_offset)[1] + round(start_frame * media_scale / 10)
    struct.pack_into(">Ii", data, entry_offset, round(frame_count * movie_scale / 10), media_time)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("max_b_frames", [0, 3])
@pytest.mark.parametrize(("start_frame", "frame_count"), [(18, 12), (0, 12), (10, 10), (20, 10), (4, 9), (29, 1)])
def test_upload_of_trimmed_clip_contains_only_displayed_frames(tmp_path, start_frame, frame_count, max_b_frames):
    path = write_trimmed_clip(tmp_path / "clip.mp4", start_frame, frame_count, max_b_frames)
    assert len(open_video(Clip(path)).timeline) == frame_count
    assert_upload_contains(path, list(range(start_frame, start_frame + frame_count)))


@pytest.mark.parametrize("seed", range(8))
def test_upload_matches_reader_when_edit_starts_inside_a_frame(tmp_path, seed):
    rng = random.Random(seed)
    path = write_trimmed_clip(tmp_path / "clip.mp4", rng.uniform(0, 20), rng.uniform(2, 10), seed % 4)
    assert_upload_contains(
        path, open_video(Clip(path)).decode_frames(lambda frames: read_frame_indices(frame.rgb for frame in frames))
    )


def test_upload_omits_undecodable_packets_before_first_keyframe(tmp_path):
    complete_path = write_trimmed_clip(tmp_path / "complete.mp4", 0, 30, max_b_frames=0)
    path = remux_video(complete_path, tmp_path / "clip.mp4", lambda packets: packets[4:])
    assert_upload_contains(path, list(range(10, 30)))


def test_upload_of_untrimmed_h264_is_not_encoded_again(tmp_path):
    path = write_trimmed_clip(tmp_path / "clip.mp4", 0, 30, max_b_frames=3)
    with av.open(str(path)) as original, av.open(io.BytesIO(convert_to_standard_mp4(Clip(path)))) as upload:
        assert list(map(bytes, upload.demux())) == list(map(bytes, original.demux()))
