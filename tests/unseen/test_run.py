"""End-to-end runs of the `unseen` suite on one small task."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml
from support.stevo import create_verdict_responder
from support.unseen_videos import classify_file, read_all_frames, track_subject, write_frames

import lookaway
from lookaway.perception.subject.registration import WORKING_SIZE, ReferenceView
from lookaway.suites.stevo.tasks import TaskSet
from lookaway.suites.unseen.classification import classify_video
from lookaway.suites.unseen.tasks import load_tasks
from lookaway.world.record import read_record
from lookaway.world.unseen.simulation import TaskSpec
from lookaway.world.unseen.task_metadata import END_IMAGE_FILE
from lookaway.world.unseen.tasks import TaskFiles

TASK_ID = "tank_darkness_s0n1"


@pytest.fixture(scope="module")
def task_files(tmp_path_factory):
    task_files = TaskFiles(tmp_path_factory.mktemp("world"), TaskSpec.from_number(0, 1), ("faithful", "frozen"))
    task_files.make()
    return task_files


@pytest.fixture
def format_1_task(tmp_path):
    """The directory of a task in format 1, with smaller images. Do not regenerate it."""
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "tasks") / "ball_occluder_s1000n0"


def run_suite(task_directory, video_directory, output_directory, **options):
    return lookaway.run(
        "unseen", tasks=task_directory, videos=video_directory, out=output_directory, workers=1, **options
    )


def read_records(run_directory):
    return [json.loads(line) for line in (run_directory / "per_case_metrics.jsonl").read_text().splitlines()]


def copy_task(task_files, task_id, task_root):
    """Copy the task to `task_root` under the id `task_id`, and return its directory."""
    directory = shutil.copytree(task_files.directory, task_root / task_id)
    for path in list(directory.glob("*.*")):
        if path.suffix in (".json", ".yaml"):
            path.write_text(path.read_text().replace(TASK_ID, task_id))
        path.rename(path.with_name(path.name.replace(TASK_ID, task_id)))
    return directory


def test_frozen_video_is_classified_and_scored(task_files, tmp_path):
    (video_directory := tmp_path / "my model").mkdir()
    shutil.copy(task_files.get_video_path("frozen"), video_directory / f"{TASK_ID.upper()}.MP4")
    scorecard = run_suite(task_files.root, video_directory, tmp_path / "out")
    assert scorecard.ok and scorecard.metrics.leaderboard == {
        "control_success": 1,
        "state_success": 0,
        "state_success_given_control": 0,
        "progress": pytest.approx(0, abs=0.15),
    }
    assert [flag.code for flag in scorecard.evaluation.flags] == ["frozen"]
    assert [(check.name, check.answer) for check in scorecard.cases[0].checks] == [("state_success", False)]
    (record,) = read_records(tmp_path / "out")
    assert record["failure"] == "frozen" and record["hidden_seconds"] == pytest.approx([1.8, 3.5], abs=0.35)


def test_model_failures_count_as_zero_and_an_unreadable_task_is_a_gap(task_files, tmp_path):
    expected_outcomes = {
        "faithful": "pass",
        "hidden_at_once": "hidden_too_early",
        "missing": "no_video",
        "one_frame": "never_hidden",
        "other_scene": "wrong_scene",
        "undecodable": "no_video",
        "unreadable_image": "could_not_judge",
        "unreadable_task": "could_not_judge",
    }
    for task_id in expected_outcomes:
        copy_task(task_files, task_id, tmp_path / "tasks")
    (tmp_path / "tasks/unreadable_task/unseen.json").write_text("{")
    (tmp_path / "tasks/unreadable_image" / END_IMAGE_FILE).write_bytes(b"not an image")
    frames, video_directory = read_all_frames(task_files.get_video_path("faithful")), tmp_path / "videos"
    write_frames(video_directory / "hidden_at_once.mp4", [frames[0], *[frames[40]] * 8, *frames[64::2]], 8)
    write_frames(video_directory / "one_frame.mp4", frames[:1])
    write_frames(video_directory / "other_scene.mp4", [frame[::-1].copy() for frame in frames[:4]])
    (video_directory / "undecodable.mp4").write_bytes(b"not a video")
    for task_id in ("faithful", "unreadable_image", "unreadable_task"):
        shutil.copy(task_files.get_video_path("faithful"), video_directory / f"{task_id}.mp4")

    scorecard = run_suite(tmp_path / "tasks", video_directory, tmp_path / "out")
    assert {record["task_id"]: record["outcome"] for record in read_records(tmp_path / "out")} == expected_outcomes
    metrics = {
        metric.metric_id: metric for metric in (*scorecard.metrics.list_ordered_metrics(), *scorecard.metrics.beside)
    }
    success = metrics["state_success"]
    assert (success.raw_score, success.sample_count, success.expected_count) == (pytest.approx(1 / 6), 6, 8)
    assert metrics["state_success_at_least"].raw_score == 1 / 8
    assert metrics["state_success_given_control"].corrected_score == pytest.approx(1 / 6)
    assert metrics["progress_error"].corrected_score == pytest.approx(5 / 6, abs=0.02)
    assert [case.case_id for case in scorecard.cases if case.model_failure] == ["missing", "other_scene", "undecodable"]
    failed_ids = sorted(problem.partition(":")[0] for problem in scorecard.run.problems)
    assert not scorecard.ok
    assert failed_ids == ["missing", "other_scene", "undecodable", "unreadable_image", "unreadable_task"]


def test_video_that_is_never_hidden_is_a_complete_run_with_score_zero(task_files, tmp_path):
    write_frames(tmp_path / f"still/{TASK_ID}.mp4", read_all_frames(task_files.get_video_path("faithful"))[:1])
    scorecard = run_suite(task_files.root, tmp_path / "still", tmp_path / "out")
    assert scorecard.ok and scorecard.metrics.leaderboard == {"state_success": 0, "control_success": 0}


def test_model_kind_selects_the_requested_occlusion(task_files, tmp_path):
    (task,) = load_tasks(task_files.root).values()
    occlusions = [task.list_requested_occlusions(kind) for kind in ("prompt", "camera", None)]
    assert occlusions == [{"darkness"}, {"pan"}, {"darkness", "pan"}]
    scorecard = run_suite(task_files.root, task_files.root / "planted/faithful", tmp_path, model_kind="camera")
    assert [flag.code for flag in scorecard.evaluation.flags] == ["wrong_occlusion"]


def test_task_hash_covers_every_input_of_the_model_and_the_scorer(task_files, tmp_path):
    def compute_hash():
        return load_tasks(tmp_path)[TASK_ID].compute_sha256()

    directory = copy_task(task_files, TASK_ID, tmp_path)
    hashes, yaml_path = [compute_hash()], directory / f"{TASK_ID}.yaml"
    document = yaml.safe_load(yaml_path.read_text())
    yaml_path.write_text("# A comment\r\n" + yaml.safe_dump(document, width=40))
    assert compute_hash() == hashes[0] == load_tasks(task_files.root)[TASK_ID].compute_sha256()
    for section, name in (("prompts", "video_WM"), ("prompts", "camera_WM"), ("camera_control", "Genie")):
        document[section][name] += ", left-1"
        yaml_path.write_text(yaml.safe_dump(document))
        hashes.append(compute_hash())
    for path in (*directory.rglob("*.png"), *directory.glob("*.npy"), *directory.glob("*.mp4")):
        path.write_bytes(path.read_bytes() + b"\0")
        hashes.append(compute_hash())
    assert len(set(hashes)) == len(hashes) == 10


def test_compare_rejects_runs_whose_camera_strings_differ(task_files, tmp_path):
    yaml_path = copy_task(task_files, TASK_ID, tmp_path / "tasks") / f"{TASK_ID}.yaml"
    yaml_path.write_text(yaml_path.read_text().replace("-22", "-20"))
    for name, task_directory in (("original", task_files.root), ("edited", tmp_path / "tasks")):
        run_suite(task_directory, task_files.root / "planted/frozen", tmp_path / name)
    with pytest.raises(lookaway.LookawayError, match=f"tasks: {TASK_ID}"):
        lookaway.compare(tmp_path / "original", tmp_path / "edited")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model_id": None}, "several sets of videos"),
        ({"model_id": "frozne"}, "Did you mean frozen"),
        ({"only": "tnak"}, "tank"),
        ({"judge": "openai:any"}, "no judge"),
        ({"ensemble_mode": "unanimous"}, "--ensemble-mode"),
        ({"profile": "official"}, "--profile official"),
        ({"programs": {"vipe": "vipe"}}, "program"),
        ({"analysis": "evidence"}, "analysis"),
    ],
)
def test_invalid_or_ineffective_option_is_a_usage_error(task_files, tmp_path, options, message):
    with pytest.raises(lookaway.UsageError, match=message):
        run_suite(task_files.root, task_files.root / "planted", tmp_path, **{"model_id": "frozen"} | options)


def test_directory_without_tasks_names_the_command_that_creates_them(tmp_path):
    with pytest.raises(lookaway.LookawayError, match="lookaway worlds unseen"):
        run_suite(tmp_path, tmp_path, tmp_path / "out")


def test_model_id_selects_its_subdirectory_and_a_single_file_selects_its_task(task_files, tmp_path):
    scorecard = run_suite(task_files.root, task_files.root / "planted", tmp_path / "out", model_id="frozen")
    assert scorecard.ok and scorecard.metrics.leaderboard["state_success"] == 0
    for task_id in (TASK_ID, "other"):
        copy_task(task_files, task_id, tmp_path / "tasks")
    scorecard = run_suite(tmp_path / "tasks", task_files.get_video_path("frozen"), tmp_path / "single")
    assert scorecard.ok and [case.case_id for case in scorecard.cases] == [TASK_ID]


def test_task_files_are_complete_and_readable_by_stevo(task_files):
    (task,) = TaskSet(task_files.root).tasks
    assert task.id == task.base_id == TASK_ID and task.first_frame.is_file() and "HY-WorldPlay" in task.camera_strings
    assert task.get_judged_occlusion(is_camera_model=False) == "the lights go out and the whole picture turns black"
    record = read_record(task_files.directory / "record")
    assert record.light.min() == 0 and record.light[0] == record.light[-1] == 1
    assert np.load(task_files.directory / "poses.npy") == pytest.approx(np.tile(np.eye(4), (81, 1, 1)), abs=1e-5)
    last_lead_in_frame = lookaway.read_frames(task_files.directory / f"{TASK_ID}_lead_in.mp4", [9])[0]
    first_frame = lookaway.read_frames(task_files.get_video_path("faithful"), [0])[0]
    assert cv2.absdiff(last_lead_in_frame, first_frame).mean() < 3


def test_camera_strings_hold_the_view_before_and_after_a_sufficient_pan(task_files):
    (task,) = load_tasks(task_files.root).values()
    for model, camera_string in task.instructions.camera_control.items():
        commands = [command.split("-") for command in camera_string.split(", ")]
        actions = [action for action, latent_count in commands for _ in range(int(latent_count))]
        degrees_per_latent = 12 if model == "lingbot" else 3
        yaws = np.abs(np.cumsum([{"left": -1, "right": 1}.get(action, 0) for action in actions])) * degrees_per_latent
        forward_steps = np.cumsum([action.count("w") - action.count("s") for action in actions])
        assert not yaws[:10].any() and not yaws[-7:].any() and np.abs(forward_steps).max() <= 1
        assert np.mean(yaws > 45) > 1 / 5 and (len(actions) + 1) % 4 == 0


def test_format_1_task_is_scored_and_a_cross_fade_fails(format_1_task, tmp_path):
    (task,) = load_tasks(format_1_task.parent).values()
    first_frame, end_image = (
        lookaway.read_frames(format_1_task / name, [0], fps=1)[0]
        for name in (f"{format_1_task.name}_init_frame.png", END_IMAGE_FILE)
    )
    frames = [cv2.addWeighted(first_frame, 1 - weight, end_image, weight, 0) for weight in np.linspace(0, 1, 16)]
    write_frames(tmp_path / "fade.mp4", frames, 8)
    result = classify_file(task, tmp_path / "fade.mp4", occlusions=())
    assert (result.outcome, result.reason) == ("jumped", "one image fades into another, and nothing moves")
    assert (result.states[0].value, result.states[-1].value) == pytest.approx((0, 1), abs=0.02)


def test_briefly_desaturated_subject_is_not_a_cross_fade(task_files, tmp_path):
    (task,) = load_tasks(task_files.root).values()
    frames = lookaway.read_frames(task_files.get_video_path("faithful"), np.arange(21) / 4)
    frames[19] = 0.62 * frames[19] + 0.38 * frames[19].mean(-1, keepdims=True)
    write_frames(tmp_path / "desaturated.mp4", frames, 4)
    track = track_subject(task, tmp_path / "desaturated.mp4")
    assert classify_video(track, {"darkness"}).passed
    assert max(observation.halfway for observation in track.glimpses) < 0.3


def test_shifted_view_is_registered_once_its_blur_ends():
    rng = np.random.default_rng(0)
    shading, texture = (
        cv2.resize(rng.random(shape), WORKING_SIZE, interpolation=cv2.INTER_CUBIC) for shape in ((3, 4), (72, 128))
    )
    image = np.dstack([np.clip(180 * shading + 50 * texture, 0, 255).astype(np.uint8)] * 3)
    reference_view, shifted_image = ReferenceView(image, np.ones(WORKING_SIZE[::-1], bool)), np.roll(image, 60, 1)
    assert reference_view.register_frame(cv2.GaussianBlur(shifted_image, (0, 0), 6), [np.eye(3)]) is None
    *_, frame = (reference_view.register_frame(shifted_image, [np.eye(3)]) for _ in range(4))
    assert frame.homography[0, 2] == pytest.approx(60, abs=1)


@pytest.mark.parametrize(
    ("changed_fields", "message"),
    [
        ({"format_version": 2, "stage": "all"}, "format.* 2 is newer"),
        ({"id": "../../out"}, "file name"),
        ({"stage": [[0.7, 0.8], [0.3, 0.1]]}, "top left corner"),
        ({"gauge": "angle"}, "pivot"),
    ],
)
def test_invalid_task_metadata_is_rejected(format_1_task, tmp_path, changed_fields, message):
    (path := format_1_task / "unseen.json").write_text(json.dumps(json.loads(path.read_text()) | changed_fields))
    with pytest.raises(lookaway.LookawayError, match=f"unseen.json: .*{message}"):
        run_suite(format_1_task.parent, tmp_path, tmp_path / "out")


@pytest.mark.long
def test_generated_video_is_scored_by_unseen_and_by_stevo(task_files, tmp_path, server):
    def generate_video(prompt, output, **_):
        shutil.copy(task_files.get_video_path("faithful"), output)

    paths = {"tasks": task_files.root, "videos": tmp_path / "videos", "out": tmp_path / "stevo"}
    assert lookaway.generate("unseen", tasks=task_files.root, out=paths["videos"], config=generate_video).made == [
        TASK_ID
    ]
    assert run_suite(task_files.root, paths["videos"], tmp_path / "out").metrics.leaderboard["state_success"] == 1
    server.respond = create_verdict_responder()
    assert lookaway.run("stevo", judge=server.build_spec(), probe=False, **paths).ok


@pytest.mark.parametrize("name", ["tank", "darkness"])
def test_generate_selects_tasks_by_process_and_occlusion_type(task_files, tmp_path, name):
    result = lookaway.generate("unseen", tasks=task_files.root, out=tmp_path, config=print, only=name, dry_run=True)
    assert result.left == [TASK_ID]
