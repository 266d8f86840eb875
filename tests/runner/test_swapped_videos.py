"""The cache of first-frame thumbnails. The suites' tests cover the detection itself."""

import json
import shutil

import pytest
from support.clips import render_camera_path

from lookaway.runner import swapped_videos
from lookaway.runner.swapped_videos import find_swapped_videos
from lookaway.video import Clip, encode_image, write_video


@pytest.fixture
def task_files(tmp_path):
    """Return the videos and first images of the tasks a and b. Both videos start from the image of a."""
    for seed, task_id in enumerate("ab"):
        (tmp_path / f"{task_id}.png").write_bytes(encode_image(render_camera_path("stay", seed)[0], ".png"))
        write_video(tmp_path / f"{task_id}.mp4", render_camera_path("stay", 0)[:1], 12)
    videos = {task_id: Clip(tmp_path / f"{task_id}.mp4") for task_id in "ab"}
    return videos, {task_id: tmp_path / f"{task_id}.png" for task_id in "ab"}


def test_repeated_check_decodes_no_frame(task_files, monkeypatch):
    assert find_swapped_videos(*task_files) == {"b": "a"}
    monkeypatch.setattr(swapped_videos, "read_frames", lambda *_, **__: pytest.fail("a frame was decoded again"))
    assert find_swapped_videos(*task_files) == {"b": "a"}


def test_replaced_video_is_checked_again(task_files, tmp_path):
    assert find_swapped_videos(*task_files) == {"b": "a"}
    write_video(tmp_path / "b.mp4", render_camera_path("stay", 1)[:1], 12)
    assert find_swapped_videos(*task_files) == {}


def test_thumbnail_with_the_wrong_pixel_count_is_decoded_again(task_files, isolated_store):
    find_swapped_videos(*task_files)
    entry_paths = list(isolated_store.rglob("*.json"))
    for path in entry_paths:
        path.write_text(json.dumps(json.loads(path.read_text()) | {"pixels": "AAAA"}))
    assert entry_paths and find_swapped_videos(*task_files) == {"b": "a"}


def test_unwritable_store_does_not_prevent_the_check(task_files, isolated_store):
    shutil.rmtree(isolated_store)
    isolated_store.touch()
    assert find_swapped_videos(*task_files) == {"b": "a"}
