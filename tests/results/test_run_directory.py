"""Writing a run directory: transactions, unrelated files, and failures of the file system."""

import errno
import fcntl
import hashlib
import json
import os
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.clips import create_indexed_frames
from support.runs import create_case, write_run

import lookaway
from lookaway.files.atomic_write import fsync_path
from lookaway.results import RunDirectory, load_exhibits
from lookaway.runner.exhibits import Picture, Pictures
from lookaway.video import Clip, write_video


def import_fixture(output_directory):
    return lookaway.import_results("harnesseval", out=output_directory, fixture=True)


def read_all_files(directory):
    paths = (Path(parent, name) for parent, _, names in os.walk(directory) for name in names)
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths}


def create_failing_call(error_number):
    def raise_error(*_):
        raise OSError(error_number, os.strerror(error_number))

    return raise_error


def simulate_full_disk(monkeypatch, is_full):
    """Make `Path.write_bytes` fail for each path for which `is_full` returns true."""
    write_bytes, raise_error = Path.write_bytes, create_failing_call(errno.ENOSPC)
    monkeypatch.setattr(
        Path, "write_bytes", lambda path, data: (raise_error if is_full(path) else write_bytes)(path, data)
    )


def test_unrelated_file_is_renamed_to_a_backup_once(tmp_path):
    (tmp_path / "report.html").write_text("unrelated")
    import_fixture(tmp_path)
    import_fixture(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.glob("*.old")} == {"report.html.1.old": "unrelated"}


def test_manifest_entries_outside_the_directory_are_not_removed(tmp_path):
    (outside_file := tmp_path / "outside").touch()
    import_fixture(tmp_path / "out")
    manifest = dict.fromkeys(["../outside", str(outside_file)], (hashlib.sha256().hexdigest(),))
    (tmp_path / "out/.lookaway-files.json").write_text(json.dumps(manifest))
    import_fixture(tmp_path / "out")
    assert outside_file.exists()


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "", ".", "a\0", "link/x", "x" * 300, "report.html/x"])
def test_invalid_file_name_from_a_suite_changes_nothing(tmp_path, name):
    run = write_run(tmp_path / "run", [1])
    (run / "link").symlink_to(tmp_path)
    original_files = read_all_files(tmp_path)
    with pytest.raises(lookaway.LookawayError, match=r"outside the run directory|cannot be written"):
        write_run(run, [0], files={name: "text"})
    assert read_all_files(tmp_path) == original_files


@pytest.mark.long
@pytest.mark.parametrize("model", ["same", "other"])
def test_kill_at_any_step_leaves_exactly_one_current_run(tmp_path, monkeypatch, model):
    def write_and_read(model, score):
        cases = [create_case("a", score, video_sha256="a" * 64, exhibits=[Pictures(title=str(score), pictures=[])])]
        files = {"per_task/a.json": score, f"per_task/only{score}.json": 0}
        return read_all_files(write_run(run, cases, model, records=[{"score": score}], files=files))

    def wrap_with_snapshot(function):
        return lambda *arguments, **keywords: snapshots.append(read_all_files(run)) or function(*arguments, **keywords)

    def select_current_files(files):
        return {name: data for name, data in files.items() if not re.match(r"\.|report/|.*\.old", name)}.items()

    run, snapshots = tmp_path / "run", []
    old_files = write_and_read("same", 0)
    with monkeypatch.context() as patch:
        for name in ("rename", "replace", "unlink", "fsync"):
            patch.setattr(os, name, wrap_with_snapshot(getattr(os, name)))
        new_files = write_and_read(model, 1)
    assert len(snapshots) > 20 and ("results.1.old/scorecard.json" in new_files) == (model == "other")
    valid_states = [select_current_files(files) for files in (old_files, new_files)]
    for index, snapshot in enumerate(snapshots):
        state, directory = select_current_files(snapshot), tmp_path / str(index)
        assert state in valid_states if "scorecard.json" in snapshot else any(state <= valid for valid in valid_states)
        for name, data in snapshot.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(data)
        is_committed = lookaway.load(directory).cases[0].score == 1
        RunDirectory(directory)
        recovered_files = read_all_files(directory)
        if is_committed:
            assert recovered_files == new_files
        else:
            assert recovered_files.items() >= old_files.items()
            assert select_current_files(recovered_files) == valid_states[0]


def test_concurrent_runs_into_one_directory_are_all_kept(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda score: write_run(tmp_path, [score], str(score), records=[{"score": score}]), range(4)))
    records = {
        lookaway.load(path).cases[0].score: json.loads(path.with_name("per_case_metrics.jsonl").read_text())
        for path in tmp_path.rglob("scorecard.json")
    }
    assert records == {score: {"score": score} for score in range(4)}


def test_full_disk_leaves_the_earlier_run_unchanged(tmp_path, monkeypatch):
    original_files = read_all_files(write_run(tmp_path, [1]))
    simulate_full_disk(monkeypatch, lambda path: path.name == "scorecard.json")
    with pytest.raises(lookaway.LookawayError, match=r"scorecard\.json: cannot be written: No space"):
        write_run(tmp_path, [0])
    assert read_all_files(tmp_path) == original_files


def test_read_only_directory_with_a_pending_transaction_loads_the_earlier_run(tmp_path, monkeypatch):
    write_run(tmp_path, [1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "rename", create_failing_call(errno.EROFS))
        with pytest.raises(lookaway.LookawayError, match="Read-only"):
            write_run(tmp_path, [0])
        assert lookaway.load(tmp_path).cases[0].score == 1
    assert lookaway.load(tmp_path).cases[0].score == 0


def test_file_system_without_locks_gets_no_marker_file(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", create_failing_call(errno.ENOSYS))
    with warnings.catch_warnings(action="error", category=UserWarning):  # filelock warns when it uses a marker file.
        assert lookaway.load(write_run(tmp_path, [1])).ok


def test_file_system_without_hard_links_gets_a_copy_of_the_kept_media(judged_run, monkeypatch):
    monkeypatch.setattr(os, "link", create_failing_call(errno.EPERM))
    write_run(judged_run, [1])
    assert len(list(judged_run.glob("results.1.old/report/*.mp4"))) == 1


def test_fsync_needs_no_write_permission(tmp_path, monkeypatch):
    """A model that runs in a container writes videos that belong to another user."""
    (video := tmp_path / "video").touch(0o444)
    modes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: modes.append(fcntl.fcntl(descriptor, fcntl.F_GETFL)))
    fsync_path(video)
    assert [mode & os.O_ACCMODE for mode in modes] == [os.O_RDONLY]


def test_truncated_copy_of_a_video_is_copied_again(judged_run, tmp_path):
    (copy,) = judged_run.glob("report/*.mp4")
    copy.write_bytes(b"truncated")
    write_run(judged_run, [create_case("a", 1, clip=Clip(tmp_path / "clip.mp4"))])
    assert copy.read_bytes() == (tmp_path / "clip.mp4").read_bytes()


def test_case_with_a_corrupt_video_is_saved_and_loads_equal(tmp_path):
    (video := tmp_path / "corrupt.mp4").write_bytes(b"not a video")
    cases = [
        create_case("a", 1, clip=Clip(video), exhibits=[Pictures(title="é", pictures=[Picture(jpeg=b"\xff\xfe")])])
    ]
    scorecard = lookaway.load(write_run(tmp_path / "run", cases))
    assert scorecard.cases == cases and scorecard.cases[0].video_file is None
    assert load_exhibits(tmp_path / "run", scorecard.cases[0]) == cases[0].exhibits


def test_videos_that_fill_the_disk_are_removed_to_save_the_scores(tmp_path, monkeypatch):
    write_video(video := tmp_path / "clip.mp4", create_indexed_frames(4), 8)
    run = tmp_path / "run"
    simulate_full_disk(monkeypatch, lambda _: any(run.glob("report/*.mp4")))
    scorecard = lookaway.load(write_run(run, [create_case("a", 1, clip=Clip(video))]))
    assert scorecard.ok and scorecard.cases[0].video_file is None
    assert "lacks the video or frames of a" in (run / "report.html").read_text()


def test_file_named_report_is_preserved_and_the_scores_are_saved(tmp_path):
    (tmp_path / "report").write_text("unrelated")
    write_run(tmp_path, [create_case("a", 1, exhibits=[Pictures(title="t", pictures=[])])])
    assert lookaway.load(tmp_path).ok and (tmp_path / "report").read_text() == "unrelated"
