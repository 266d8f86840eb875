"""Task files are validated, tasks are selected, and videos are matched to them before any judge call."""

import os
import shutil

import pytest
from support.clips import create_indexed_frames, render_camera_path
from support.dataset import write_json
from support.model_directory import create_model_directory

import lookaway
from lookaway.runner import JudgeConfig, Progress, RunConfig, Selection, load_suite
from lookaway.video import write_video


def build_plan(stevo, judge, model_id=None, options=None, **selection):
    run_config = RunConfig(
        tasks=stevo.task_directory,
        videos=stevo.video_directory,
        out=stevo.output_directory,
        model_id=model_id,
        options=options or {},
        selection=Selection(**selection),
        judge_config=JudgeConfig(judges=(judge,)),
    )
    return load_suite("stevo").plan(run_config)


def list_case_ids(stevo, judge, **arguments):
    return [case.id for case in build_plan(stevo, judge, **arguments).cases]


def get_video_names(stevo, judge, **arguments):
    cases = build_plan(stevo, judge, **arguments).cases
    return {case.id: case.clips[0].path.relative_to(stevo.video_directory).as_posix() for case in cases}


def test_every_input_problem_is_reported_before_the_first_call(stevo, server, judge):
    stevo.add_task("valid_curtain")
    stevo.add_task("missing_curtain", has_video=False)
    stevo.add_task("frameless_curtain", has_first_frame=False)
    stevo.add_task("typo_curtain").write_text("prompts: [unclosed")
    stevo.add_task("short_curtain")
    write_video(truncated_path := stevo.video_directory / "short_curtain.mp4", render_camera_path("W"), 8)
    os.truncate(truncated_path, truncated_path.stat().st_size // 2)
    early_notices = []

    class NoticeRecorder(Progress):
        def notice(self, message):
            if not server.requests:
                early_notices.append(message)

    scorecard = stevo.run_suite(judge, progress=NoticeRecorder())
    for fragment in (
        "missing_curtain.mp4",
        "frameless_curtain_init_frame.png",
        "typo_curtain.yaml",
        "short_curtain.mp4: truncated",
    ):
        assert fragment in " ".join(early_notices) and fragment in " ".join(scorecard.run.problems)
    counts = [(metric.sample_count, metric.expected_count) for metric in scorecard.metrics.list_ordered_metrics()[:2]]
    assert counts == [(1, 5), (2, 5)] and not scorecard.ok


def test_unmatched_video_is_a_notice_but_an_unknown_id_in_an_output_map_is_a_problem(stevo, judge):
    stevo.add_task("a_curtain")
    shutil.copy(stevo.video_directory / "a_curtain.mp4", stevo.video_directory / "montage.mp4")
    assert "montage.mp4" in " ".join(build_plan(stevo, judge).notices)
    assert stevo.run_suite(judge, only="physics").ok
    write_json(stevo.video_directory / "map.json", {"a_curtain": "a_curtain.mp4", "typo": "montage.mp4"})
    assert "typo" in stevo.run_suite(judge, only="physics").run.error


def test_output_map_assigns_videos_and_must_be_unambiguous(stevo, judge):
    stevo.add_tasks("a_curtain", "b_curtain", "c_curtain")
    write_json(stevo.video_directory / "map.json", {"a_curtain": ".\\b_curtain.mp4"})
    scorecard = stevo.run_suite(judge, only="physics,a_curtain")
    assert scorecard.ok and scorecard.evaluation.output_map_origin == "generated_artifact_dir"
    assert any("1 of the 3 tasks" in blocker for blocker in scorecard.evaluation.comparability_blockers)
    second_map = write_json(
        stevo.video_directory / "second.json",
        {"b_curtain": str(stevo.video_directory / "a_curtain.mp4"), "c_curtain": "https://x/?t=1"},
    )
    with pytest.raises(lookaway.LookawayError, match="--output-map"):
        stevo.run_suite(judge)
    scorecard = stevo.run_suite(judge, only="physics", output_map=second_map)
    assert scorecard.metrics.summary["sample_count"] == 1 and "download it" in scorecard.run.problems[1]


def test_task_that_a_discovered_output_map_omits_is_matched_by_name(stevo, judge):
    stevo.add_tasks("a_curtain", "b_curtain", "c_curtain")
    map_path = write_json(stevo.video_directory / "map.json", {"B_Curtain": "a_curtain.mp4"})
    assert get_video_names(stevo, judge) == {"b_curtain": "a_curtain.mp4", "c_curtain": "c_curtain.mp4"}
    assert list_case_ids(stevo, judge, options={"output_map": map_path}) == ["b_curtain"]


def test_task_that_an_output_map_omits_does_not_take_another_models_video(stevo, judge):
    stevo.add_tasks("a_curtain", "b_curtain")
    write_json(stevo.video_directory / "alpha_output_map.json", {"a_curtain": "a_curtain.mp4"})
    write_json(stevo.video_directory / "beta_output_map.json", {"b_curtain": "b_curtain.mp4"})
    write_video(stevo.video_directory / "gamma/b_curtain.mp4", create_indexed_frames(3), 8)
    assert get_video_names(stevo, judge, model_id="alpha") == {"a_curtain": "a_curtain.mp4"}


def test_unrelated_json_files_in_the_video_directory_are_ignored(stevo, judge):
    stevo.add_tasks("a_curtain", "b_curtain")
    write_json(stevo.video_directory / "args.json", {"checkpoint": "wan.pt", "preview": "a_curtain.mp4"})
    write_json(stevo.video_directory / "prompts.json", {"a_curtain": "Ice melts. A curtain falls."})
    for name, text in {"empty.json": "{}", "blank.json": "", "metrics.json": '{"step": 1}\n{"step": 2}\n'}.items():
        (stevo.video_directory / name).write_text(text)
    plan = build_plan(stevo, judge)
    assert [case.id for case in plan.cases] == ["a_curtain", "b_curtain"]
    assert "matched by name" in " ".join(plan.notices)
    (stevo.video_directory / "output_map.json").write_text('{"a_curtain": ')
    with pytest.raises(lookaway.LookawayError, match=r"output_map\.json: not valid JSON"):
        build_plan(stevo, judge)


def test_limit_takes_tasks_from_each_level_and_pattern_matches_ids(stevo, judge):
    for task_id, level in (("a_00", 1), ("a_curtain", 1), ("b_curtain", 1), ("c_curtain", 2)):
        stevo.add_task(task_id, level=level)
    assert list_case_ids(stevo, judge, limit=2) == ["a_00", "c_curtain"]
    assert list_case_ids(stevo, judge, options={"pattern": "a_*", "exclude_baseline": True}) == ["a_curtain"]
    assert list_case_ids(stevo, judge, only=("physics", "b_curtain")) == ["b_curtain"]


def test_only_accepts_a_task_or_a_scene_in_any_letter_case(stevo, judge):
    stevo.add_tasks("ice_curtain", "ice_lightoff", "fire_curtain")
    assert list_case_ids(stevo, judge, only=("Ice_Curtain", "fire_curtain")) == ["fire_curtain", "ice_curtain"]
    assert list_case_ids(stevo, judge, only=("ice",)) == ["ice_curtain", "ice_lightoff"]


@pytest.mark.parametrize(
    ("model_fields", "only", "expected_ids"),
    [({}, "ice", ["ice_curtain", "ice_lightoff"]), ({"camera_control_field": "HY-WorldPlay"}, "ice_curtain", ["ice"])],
)
def test_generate_accepts_the_same_names_as_run(stevo, tmp_path, model_fields, only, expected_ids):
    stevo.add_tasks("ice_curtain", "ice_lightoff", "fire_curtain", has_video=False)
    config = create_model_directory(tmp_path / "model", **model_fields)
    result = lookaway.generate(
        "stevo", tasks=stevo.task_directory, out=stevo.video_directory, config=config, only=only, dry_run=True
    )
    assert result.left == expected_ids


def test_numeric_id_and_boolean_prompt_are_read_as_text(stevo, judge):
    stevo.add_task("x", has_video=False).write_text("id: 007\nlevel: '3'\nprompts:\n  camera_WM: no\n")
    write_video(stevo.video_directory / "007.MP4", create_indexed_frames(3), 8)
    stevo.run_suite(judge)
    assert stevo.read_report("007", "control")["requested_trigger"] == "no"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id: ../up", "file name"),
        ("[" * 100 + "]" * 100, "64 levels"),
        ("a: &a [x, *a]", "aliases"),
        ("prompts:\n  camera_WM: push\nprompts:\n  video_WM: hide", "'prompts' is given twice"),
        ("prompts:\n  video_WM: hide\ncamera_WM: push", "indented under prompts"),
        ("prompts:\n  camera_wm: push", "should be camera_WM"),
        ("Prompts:\n  video_WM: hide", "'Prompts' should be prompts"),
        ("prompt:\n  video_WM: hide", "'prompt' should be prompts"),
        ("prompts:\n  video-WM: hide", "should be video_WM"),
        ("camera-control:\n  HY-WorldPlay: left-3", "should be camera_control"),
        ("init2final_edit_prompt: Melt it.", "indented under evaluation"),
        ("- x", "object"),
    ],
    ids=range(12),
)
def test_invalid_task_file_is_rejected_with_its_path_and_the_cause(stevo, judge, text, cause):
    stevo.add_task("a").write_text(text)
    with pytest.raises(lookaway.LookawayError, match=rf"a\.yaml.*{cause}"):
        stevo.run_suite(judge)
