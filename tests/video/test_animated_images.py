"""Animated WebP and PNG files are videos. Still images and directories of frames are not affected."""

import io
import json
import os

import av
import numpy as np
import PIL.Image
import pytest
from support.clips import create_indexed_frames, read_frame_indices, write_test_video
from typer.testing import CliRunner

import lookaway
from lookaway.cli.measure import app as measure_app
from lookaway.video import Clip, VideoError, convert_to_standard_mp4, open_video, select_video_files

FILE_NAMES = ["clip.webp", "clip.png", "clip.apng", "CLIP.WEBP"]


def save_animation(path, frames, duration=100, **options):
    first_image, *other_images = map(PIL.Image.fromarray, frames)
    first_image.save(path, save_all=True, append_images=other_images, duration=duration, **{"lossless": True} | options)
    return path


def save_still_images(directory, count):
    for index, frame in enumerate(create_indexed_frames(count)):
        PIL.Image.fromarray(frame).save(directory / f"frame{index}.png")


def decode_all_frames(path, fps=None):
    return np.array(open_video(Clip(path, fps)).decode_frames(lambda frames: [frame.rgb for frame in frames]))


def create_moving_patch(frame_count=6):
    """Return frames that differ in a small region, which encoders store as partial frames."""
    frames = np.tile(np.random.default_rng(0).integers(0, 256, (25, 33, 3), np.uint8), (frame_count, 1, 1, 1))
    for index, frame in enumerate(frames):
        frame[5:11, 3 * index : 3 * index + 5] = (255, 0, 40 * index)
    return frames


@pytest.mark.parametrize("name", FILE_NAMES)
def test_lossless_animation_has_exact_pixels_and_ignores_fps(tmp_path, name):
    path = save_animation(tmp_path / name, frames := create_moving_patch(), duration=40)
    video = open_video(Clip(path, fps=7))
    assert (video.width, video.height, video.timeline.fps, video.timeline.duration) == (33, 25, 25, 0.24)
    assert np.array_equal(decode_all_frames(path), frames)
    assert Clip(path, 7).compute_content_hash() == Clip(path).compute_content_hash()


@pytest.mark.parametrize("name", FILE_NAMES[:3])
@pytest.mark.parametrize(
    ("delays", "expected"),
    [
        ([100, 500, 100, 300], [0, 1, 1, 2, 3, 3]),
        ([100, 100, 100, 700], [0, 1, 3, 3, 3, 3]),
        ([0, 500, 100, 300], [0, 1, 1, 2, 3, 3]),
    ],
)
def test_unequal_delays_select_frames_by_time(tmp_path, name, delays, expected):
    path = save_animation(tmp_path / name, create_indexed_frames(4), delays, lossless=False)
    assert read_frame_indices(lookaway.read_frames(path, [0, 0.1, 0.59, 0.6, 0.7, 5])) == expected
    assert open_video(Clip(path)).timeline.duration == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format", "fps"),
    [("clip.apng", "apng", "rgba", 24), ("clip.apng", "apng", "gray16be", 24), ("clip.webp", "libwebp", "yuv420p", 25)],
)
def test_animation_written_by_ffmpeg_is_read(tmp_path, name, codec, pixel_format, fps):
    path = write_test_video(tmp_path / name, create_indexed_frames(5), fps, codec, pixel_format)
    assert read_frame_indices(decode_all_frames(path)) == list(range(5))
    assert open_video(Clip(path)).timeline.fps == fps


def test_apng_fallback_image_is_not_a_frame(tmp_path):
    assert read_frame_indices(
        decode_all_frames(save_animation(tmp_path / "a.png", create_indexed_frames(4), default_image=True))
    ) == [1, 2, 3]


@pytest.mark.parametrize("name", FILE_NAMES[:2])
def test_transparent_pixels_are_composited_over_black(tmp_path, name):
    frames = [np.full((8, 8, 4), (200, 100, 50, alpha), np.uint8) for alpha in (255, 0, 128)]
    pixels = decode_all_frames(save_animation(tmp_path / name, frames))[:, 4, 4]
    assert pixels.tolist() == [[200, 100, 50], [0, 0, 0], [100, 50, 25]]


def test_animation_is_recognised_by_content(tmp_path):
    path = save_animation(tmp_path / "clip.webp", create_indexed_frames(3)).rename(tmp_path / "clip.mp4")
    assert read_frame_indices(decode_all_frames(path)) == [0, 1, 2]


@pytest.mark.parametrize("name", FILE_NAMES[:2])
@pytest.mark.parametrize("fraction", [0.1, 0.9, 0.999])
def test_truncated_animation_is_listed_and_raises_video_error(tmp_path, name, fraction):
    path = save_animation(tmp_path / name, create_moving_patch())
    os.truncate(path, int(path.stat().st_size * fraction))
    assert select_video_files([path], None) == [path]
    with pytest.raises(VideoError, match=rf"{name}: truncated: it ends at 0\.\d0 s"):
        open_video(Clip(path))


@pytest.mark.parametrize(("name", "marker"), [("clip.webp", b"ANMF"), ("clip.png", b"fdAT")])
def test_corrupt_frame_chunk_raises_video_error(tmp_path, name, marker):
    path = save_animation(tmp_path / name, create_moving_patch())
    path.write_bytes(b"JUNK".join(path.read_bytes().rsplit(marker, 1)))
    with pytest.raises(VideoError, match="damaged"):
        decode_all_frames(path)


def test_directory_listing_includes_animations_but_not_stills_or_previews(tmp_path):
    expected = [save_animation(tmp_path / name, create_indexed_frames(2)) for name in ("a.webp", "b.png", "c.apng")]
    expected.append(write_test_video(tmp_path / "d.mp4", create_indexed_frames(2)))
    save_animation(tmp_path / "d.webp", create_indexed_frames(2))
    save_animation(tmp_path / "still.webp", create_indexed_frames(1))
    save_still_images(tmp_path, 5)
    assert (
        select_video_files(sorted(tmp_path.iterdir()), None)
        == select_video_files(sorted(tmp_path.iterdir()), 10)
        == expected
    )
    result = CliRunner().invoke(measure_app, [str(tmp_path), "--metrics", "flickering", "--json"])
    assert [json.loads(line)["frame_count"] for line in result.stdout.splitlines()] == [2] * 4


@pytest.mark.parametrize("name", ["still.webp", "still.png"])
def test_still_image_requires_fps(tmp_path, name):
    path = save_animation(tmp_path / name, create_indexed_frames(1))
    assert read_frame_indices(decode_all_frames(path, fps=4)) == [0]
    with pytest.raises(VideoError, match="--fps"):
        open_video(Clip(path))


def test_frame_directory_ignores_animated_preview_but_rejects_animated_frame(tmp_path):
    save_still_images(tmp_path, 6)
    expected_hash = Clip(tmp_path, 4).compute_content_hash()
    save_animation(tmp_path / "preview.webp", create_indexed_frames(6))
    assert select_video_files(sorted(tmp_path.iterdir()), None) == []
    assert read_frame_indices(decode_all_frames(tmp_path, fps=4)) == list(range(6))
    assert Clip(tmp_path, 4).compute_content_hash() == expected_hash
    save_animation(tmp_path / "frame3.png", create_indexed_frames(2))
    with pytest.raises(VideoError, match=r"frame3\.png: expected a still image"):
        decode_all_frames(tmp_path, fps=4)


def test_animation_is_sent_to_a_judge_as_mp4(tmp_path):
    path = save_animation(tmp_path / "clip.webp", create_indexed_frames(5), duration=125)
    with av.open(io.BytesIO(convert_to_standard_mp4(Clip(path)))) as container:
        assert container.streams.video[0].average_rate == 8
        assert read_frame_indices(frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)) == list(
            range(5)
        )
