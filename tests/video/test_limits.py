"""Oversized or damaged input raises `VideoError`, quickly and within a gigabyte of memory."""

import json
import os
import random
import struct
import subprocess
import sys
import zlib
from contextlib import suppress

import numpy as np
import PIL.Image
import pytest
from support.clips import create_indexed_frames, remux_video, render_camera_path, write_test_video

import lookaway
from lookaway.video import Clip, VideoError, open_video
from lookaway.video.writer import copy_lossless_frames

# Like a run, the script hashes each clip before it opens it. The limit applies to memory allocated after the imports.
MEMORY_LIMITED_SCRIPT = """
import json, pathlib, resource, sys, time
from lookaway.video import Clip, VideoError, open_video
baseline_bytes = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (baseline_bytes + 2**30,) * 2)
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    clip, start_time, cause = Clip(path, 10), time.process_time(), "accepted"
    try:
        clip.compute_content_hash()
        open_video(clip).decode_frames(lambda frames: [frame.rgb.shape for frame in frames])
    except VideoError as error:
        cause = error.cause
    print(json.dumps([path.name, cause, time.process_time() - start_time]))
"""
PIXEL_LIMIT_MESSAGE = "pixels per frame"


def build_png(side_length, frame_count=1):
    """Return a black square PNG. With `frame_count` above 1 it declares an animation, of which it has one frame."""

    def build_chunk(chunk_type, data):
        return len(data).to_bytes(4) + chunk_type + data + zlib.crc32(chunk_type + data).to_bytes(4)

    header = build_chunk(b"IHDR", struct.pack(">IIBBBBB", side_length, side_length, 1, 0, 0, 0, 0))
    if frame_count > 1:
        header += build_chunk(b"acTL", struct.pack(">II", frame_count, 0))
        header += build_chunk(b"fcTL", struct.pack(">IIIIIHHBB", 0, side_length, side_length, 0, 0, 1, 10, 0, 0))
    rows = zlib.compress(bytes(min(side_length, 9000) * (side_length // 8 + 1)), 1)
    return b"\x89PNG\r\n\x1a\n" + header + build_chunk(b"IDAT", rows) + build_chunk(b"IEND", b"")


def build_gif(side_length, frame_count=2):
    one_pixel_frame = b"!\xf9\x04\0\x04\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0"
    header = b"GIF89a" + struct.pack("<HH", side_length, side_length) + b"\x80\0\0\0\0\0\xff\xff\xff"
    return header + one_pixel_frame * frame_count + b";"


def overwrite_bytes(path, marker, offset, replacement):
    """Write `replacement` at `offset` bytes from the last occurrence of `marker`."""
    data = bytearray(path.read_bytes())
    start = data.rindex(marker) + offset
    data[start : start + len(replacement)] = replacement
    path.write_bytes(data)


def create_timestamp_transform(timestamp_step):
    def set_timestamps(packets):
        for index, packet in enumerate(packets):
            packet.pts = packet.dts = index * timestamp_step
            packet.duration = 1
        return packets

    return set_timestamps


def write_invalid_inputs(directory, valid_video, server_url):
    """Write files that must be rejected. Return a fragment of the expected error message, by file name."""
    playlist_header = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n"
    literal_files = {
        "large.png": (build_png(9000), PIXEL_LIMIT_MESSAGE),
        "larger.png": (build_png(32000), PIXEL_LIMIT_MESSAGE),
        "large.apng": (build_png(9000, frame_count=2), PIXEL_LIMIT_MESSAGE),
        "large.gif": (build_gif(9000), PIXEL_LIMIT_MESSAGE),
        "larger.gif": (build_gif(65535), PIXEL_LIMIT_MESSAGE),
        "repeats.gif": (build_gif(4096, 240_000), "pixels in all frames"),
        "raw.y4m": (b"YUV4MPEG2 W16000 H16000 F25:1 C420\nFRAME\n", PIXEL_LIMIT_MESSAGE),
        "concat.mp4": (f"ffconcat version 1.0\nfile '{valid_video}'\n".encode(), "not a video"),
        "files.m3u8": (f"{playlist_header}{valid_video}\n#EXT-X-ENDLIST\n".encode(), "not a video"),
        "urls.m3u8": (f"{playlist_header}{server_url}/a.ts\n".encode(), "not a video"),
    }
    for name, (data, _) in literal_files.items():
        (directory / name).write_bytes(data)
    wide_path = write_test_video(directory / "wide.avi", create_indexed_frames(3), codec="rawvideo")
    overwrite_bytes(wide_path, b"strf", 12, struct.pack("<II", 15000, 15000))
    overwrite_bytes(
        write_test_video(directory / "count.mp4", create_indexed_frames(3)),
        b"stsz",
        8,
        struct.pack(">II", 1, 2**31 - 1),
    )
    remux_video(valid_video, directory / "years.mkv", create_timestamp_transform(2**44))
    remux_video(valid_video, directory / "fast.mp4", create_timestamp_transform(1))
    for name, file_size in (("terabyte.mp4", 2**40), ("gigabytes.png", 2**32)):
        (directory / name).touch()
        os.truncate(directory / name, file_size)
    (directory / "frames").mkdir()
    for name in ("pipe.mp4", "pipe.png", "frames/1.png"):
        os.mkfifo(directory / name)
    return {name: message for name, (_, message) in literal_files.items()} | {
        "wide.avi": PIXEL_LIMIT_MESSAGE,
        "count.mp4": "no frame",
        "years.mkv": "172,800 seconds",
        "fast.mp4": "frames per second",
        **dict.fromkeys(("terabyte.mp4", "gigabytes.png"), " bytes"),
        **dict.fromkeys(("pipe.mp4", "pipe.png", "frames"), "not a regular file"),
    }


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="the memory limit requires Linux")
def test_oversized_input_is_rejected_within_time_and_memory_limits(tmp_path, server):
    (directory := tmp_path / "invalid").mkdir()
    expected = write_invalid_inputs(
        directory, write_test_video(tmp_path / "valid.ts", create_indexed_frames(3)), server.url
    )
    output = subprocess.check_output([sys.executable, "-c", MEMORY_LIMITED_SCRIPT, directory], text=True, timeout=600)
    results = {name: (cause, cpu_seconds) for name, cause, cpu_seconds in map(json.loads, output.splitlines())}
    assert results.keys() == expected.keys()
    assert {name: cause for name, (cause, _) in results.items() if expected[name] not in cause} == {}
    assert max(cpu_seconds for _, cpu_seconds in results.values()) < 10
    assert not server.received_headers


@pytest.mark.parametrize(("fps", "unit"), [(1e-9, "seconds"), (1e9, "frames per second")])
def test_image_sequence_with_extreme_fps_is_rejected(tmp_path, fps, unit):
    (tmp_path / "1.png").write_bytes(build_png(8))
    with pytest.raises(VideoError, match=f"exceeds the limit of .* {unit}"):
        lookaway.read_frames(tmp_path, [0], fps=fps)


def test_lossless_copy_rejects_a_playlist(tmp_path):
    write_test_video(tmp_path / "other.mp4", create_indexed_frames(2))
    (tmp_path / "depth.mkv").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(VideoError, match="not a video"):
        copy_lossless_frames(tmp_path / "depth.mkv", slice(0, 1), tmp_path / "copy.mkv")


def write_valid_file(path):
    """Write a 16-frame video, or a still image, in the format of the suffix of `path`."""
    frames = [
        np.roll(render_camera_path("W", frames_per_move=1)[0], 3 * index, axis=1)[:64, :96] for index in range(16)
    ]
    first_image, *other_images = map(PIL.Image.fromarray, frames)
    if path.name.endswith((".apng", ".animated.webp")):
        first_image.save(path, save_all=True, append_images=other_images, duration=100)
    elif path.suffix in (".png", ".jpg", ".webp", ".tif"):
        first_image.save(path)
    else:
        codec = {".webm": "libvpx-vp9", ".avi": "mpeg4", ".gif": "gif"}.get(path.suffix, "libx264")
        options, pixel_format = {"g": "6", "threads": "1"}, "gray" if codec == "gif" else "yuv420p"
        write_test_video(
            path,
            frames,
            10,
            codec,
            pixel_format,
            configure_stream=lambda stream: stream.codec_context.options.update(options),
        )
    return path


def overwrite_random_bytes(data, seed):
    rng, data = random.Random(seed), bytearray(data)
    for _ in range(rng.choice([1, 1, 3])):
        start, length = rng.randrange(len(data)), rng.choice([1, 1, 4, 64])
        data[start : start + length] = rng.randbytes(len(data[start : start + length]))
    return data


@pytest.mark.parametrize(
    "suffix", ["mp4", "mkv", "webm", "avi", "ts", "gif", "png", "jpg", "webp", "tif", "apng", "animated.webp"]
)
@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 60), marks=pytest.mark.long)], ids=["quick", "long"])
def test_random_damage_raises_video_error_or_gives_a_consistent_video(tmp_path, suffix, seeds):
    """In a format without checksums, damaged bytes can form a different valid video."""
    original_data = write_valid_file(path := tmp_path / f"clip.{suffix}").read_bytes()
    original_frames = lookaway.read_frames(path, [0.2, 1.4], fps=10)
    for seed in seeds:
        path.write_bytes(overwrite_random_bytes(original_data, seed))
        with suppress(VideoError):
            selected_frames = lookaway.read_frames(path, [0.2, 1.4], fps=10)
            video = open_video(Clip(path, 10))
            all_frames = np.array(video.decode_frames(lambda frames: [frame.rgb for frame in frames]))
            assert all_frames.shape == (len(video.timeline), video.height, video.width, 3), seed
            assert selected_frames.shape == (2, *all_frames.shape[1:]) and 0 < video.timeline.duration < np.inf, seed
            assert suffix not in ("mkv", "png", "apng") or np.array_equal(selected_frames, original_frames), seed


@pytest.mark.parametrize(("suffix", "marker"), [("webm", b"\x1f\x43\xb6\x75"), ("avi", b"00dc"), ("gif", b"!\xf9\x04")])
def test_section_that_ffmpeg_would_skip_is_reported_as_damage(tmp_path, suffix, marker):
    data = write_valid_file(path := tmp_path / f"clip.{suffix}").read_bytes()
    start = data.index(marker, len(data) // 4)
    path.write_bytes(data[:start] + b"junk" + data[start + 4 :])
    with pytest.raises(VideoError, match="damaged"):
        lookaway.read_frames(path, [0])
