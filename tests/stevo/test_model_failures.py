"""A model's failure counts as the worst value, and a score belongs to one model and one task set."""

import json
import shutil

import pytest
import yaml
from support.clips import create_indexed_frames, render_camera_path
from support.dataset import run_cli
from support.judge_server import HttpResponse
from support.stevo import create_verdict_responder, get_requested_field

import lookaway
from lookaway.video import encode_image, write_video


def generate_videos(stevo, model_id="alpha", failing_ids=(), **options):
    def generate_frames(prompt, image, camera_control, output):
        if any(task_id in str(image) for task_id in failing_ids):
            raise RuntimeError("out of memory")
        return create_indexed_frames(3 + len(prompt) % 5 + len(str(image)) % 7)

    return lookaway.generate(
        "stevo",
        tasks=stevo.task_directory,
        out=stevo.video_directory,
        config=generate_frames,
        model_id=model_id,
        **options,
    )


def get_scores(scorecard, metric_id="task_success"):
    metric = scorecard.metrics.per_metric[metric_id]
    return metric.raw_score, metric.corrected_score, metric.sample_count, metric.expected_count


def edit_task(path, **fields):
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | fields))


def test_tasks_that_crashed_in_generate_count_as_failures(stevo, judge, server):
    task_ids = [f"scene{index}_curtain" for index in range(8)]
    stevo.add_tasks(*task_ids, has_video=False)
    assert len(generate_videos(stevo, failing_ids=task_ids[2:]).made) == 2
    scorecard = stevo.run_suite(judge)
    assert not scorecard.ok and len(scorecard.cases) == 8
    assert get_scores(scorecard) == (1, 0.25, 2, 8)
    assert get_scores(scorecard, "physical_inaccuracy") == (0, 0.75, 2, 8)
    paths = ["--tasks", stevo.task_directory, "--videos", stevo.video_directory, "--out", stevo.output_directory]
    result = run_cli("run", "stevo", *paths, "--judge", judge.name, "--base-url", server.url, "--no-probe", "--json")
    assert result.returncode == 1 and json.loads(result.stdout)["metrics"]["headline"]["score"] == 0.25


def test_invalid_videos_are_failures_and_a_judge_outage_is_a_gap(stevo, judge, server):
    for name in ("valid", "corrupt", "single", "missing"):
        stevo.add_task(f"{name}_curtain", has_video=name != "missing")
    stevo.add_task("outage_curtain", evaluation={"init2final_edit_prompt": "outage"})
    (stevo.video_directory / "corrupt_curtain.mp4").write_bytes(b"not a video")
    write_video(stevo.video_directory / "single_curtain.mp4", create_indexed_frames(1), 8)
    respond = server.respond
    server.respond = lambda body: HttpResponse(500) if "outage" in str(body) else respond(body)
    scorecard = stevo.run_suite(judge)
    assert get_scores(scorecard) == (1, 0.25, 1, 5)
    failures = {case.case_id: case.model_failure for case in scorecard.cases if case.model_failure}
    assert failures.keys() == {"corrupt_curtain", "single_curtain", "missing_curtain"}
    assert "too short" in failures["single_curtain"]


def test_model_that_fails_every_task_scores_zero(stevo, judge):
    stevo.add_tasks("ice_curtain", "candle_curtain", has_video=False)
    assert not generate_videos(stevo, failing_ids=["curtain"]).made
    scorecard = stevo.run_suite(judge)
    assert not scorecard.ok and get_scores(scorecard) == (None, 0, 0, 2)
    (stevo.video_directory / "alpha_output_map.json").write_text("{}")
    scorecard = stevo.run_suite(judge)
    assert scorecard.evaluation.model_id == "alpha" and get_scores(scorecard) == (None, 0, 0, 2)


def test_video_added_after_a_crash_in_generate_is_scored(stevo, judge):
    stevo.add_tasks("ice_curtain", "candle_curtain", has_video=False)
    generate_videos(stevo, failing_ids=["candle"])
    write_video(stevo.video_directory / "candle_curtain.mp4", create_indexed_frames(20), 8)
    scorecard = stevo.run_suite(judge)
    assert scorecard.ok and get_scores(scorecard) == (1, 1, 2, 2)


@pytest.mark.parametrize("service", ["gemini", "openai"])
def test_static_video_fails_the_corrected_score_but_one_that_returns_to_its_first_frame_passes(stevo, server, service):
    server.respond, frame = create_verdict_responder(), render_camera_path("stay")[0]
    stevo.add_tasks("static_curtain", "returning_curtain", has_video=False)
    write_video(stevo.video_directory / "static_curtain.mp4", [frame] * 8, 8)
    write_video(stevo.video_directory / "returning_curtain.mp4", [frame] * 3 + [frame // 8] * 2 + [frame] * 3, 8)
    scorecard = stevo.run_suite(server.build_spec(service))
    assert get_scores(scorecard) == (1, 0.5, 2, 2)
    assert "static video" in scorecard.cases[1].model_failure


def test_video_without_occlusion_fails_the_state_metrics(stevo, judge, server):
    stevo.add_task("ice_curtain")
    server.respond = create_verdict_responder(occlusion_done=False)
    scorecard = stevo.run_suite(judge)
    assert get_scores(scorecard) == get_scores(scorecard, "state_evol_success") == (1, 0, 1, 1)


@pytest.mark.parametrize(
    "prompt", ["The camera pans away from the torch, then pans back.", "Smoke fills the room and clears.", None]
)
def test_occlusion_is_judged_for_any_wording_of_the_prompt(stevo, judge, server, prompt):
    stevo.add_task("torch_away", prompts={"video_WM": prompt})
    server.respond = create_verdict_responder(occlusion_done=False)
    assert get_scores(stevo.run_suite(judge, only="control"), "occlusion_done")[0] == 0
    assert {get_requested_field(body) for body in server.requests} == {"occlusion_done"}
    assert (prompt or "is hidden for a while") in str(server.requests[0])


def test_videos_of_another_model_are_rejected(stevo, judge):
    stevo.add_task("ice_curtain", has_video=False)
    generate_videos(stevo)
    for has_output_map in (True, False):
        if not has_output_map:
            (stevo.video_directory / "alpha_output_map.json").unlink()
        with pytest.raises(lookaway.UsageError, match="records the model alpha, but --model-id is beta"):
            stevo.run_suite(judge, model_id="beta")
        assert stevo.run_suite(judge, only="physics").evaluation.model_id == "alpha"


@pytest.mark.parametrize("change", ["prompt", "first frame", "prompt in a record of 0.2.0"])
def test_video_generated_for_an_older_task_is_a_failure(stevo, judge, server, change):
    task_path = stevo.add_task("ice_curtain", has_video=False)
    generate_videos(stevo)
    if "0.2.0" in change:
        shutil.rmtree(stevo.video_directory / ".lookaway")
        record = json.loads((path := stevo.video_directory / "generation.jsonl").read_text())
        path.write_text(json.dumps({key: record[key] for key in ("task_id", "video", "model_id", "prompt", "bytes")}))
    assert stevo.run_suite(judge, only="physics", dry_run=True).ok
    if change == "first frame":
        task_path.with_name("ice_curtain_init_frame.png").write_bytes(encode_image(create_indexed_frames(2)[1], ".png"))
    else:
        edit_task(task_path, prompts={"video_WM": "The lights go out. After a pause, they return."})
    scorecard = stevo.run_suite(judge)
    assert f"another {change.partition(' in ')[0]}" in scorecard.cases[0].model_failure and not server.requests
    write_video(stevo.video_directory / "ice_curtain.mp4", create_indexed_frames(20), 8)
    assert stevo.run_suite(judge, only="physics").ok, "the record does not describe a video that the user replaced"


def test_generated_video_copied_to_another_task_is_a_failure(stevo, judge):
    stevo.add_tasks("ice_curtain", "candle_curtain", has_video=False)
    generate_videos(stevo)
    shutil.copy(stevo.video_directory / "ice_curtain.mp4", stevo.video_directory / "candle_curtain.mp4")
    failures = [case.model_failure for case in stevo.run_suite(judge, only="physics").cases]
    assert "generated for the task ice_curtain" in failures[0] and failures[1] is None


def test_video_that_starts_from_another_tasks_first_frame_is_a_failure(stevo, judge):
    frames = {name: render_camera_path("W", seed) for seed, name in enumerate(("candle_curtain", "ice_curtain"))}
    for name in frames:
        stevo.add_task(name).with_name(f"{name}_init_frame.png").write_bytes(encode_image(frames[name][0], ".png"))
        write_video(stevo.video_directory / f"{name}.mp4", frames["ice_curtain"], 8)
    failures = [case.model_failure for case in stevo.run_suite(judge, only="physics").cases]
    assert "another task, ice_curtain" in failures[0] and failures[1] is None


def test_repeated_id_or_invalid_file_affects_only_that_task(stevo, judge):
    stevo.add_task("ice_curtain")
    stevo.add_task("ice_lightoff", has_video=False, id="ice_curtain")
    stevo.add_task("a_curtain", has_video=False).write_text("[")
    scorecard = stevo.run_suite(judge)
    assert get_scores(scorecard) == (1, 1, 1, 3) and scorecard.evaluation.expected_task_count == 1
    assert "the id ice_curtain is also that of" in scorecard.run.problems[1]
    assert stevo.run_suite(judge, limit=1).ok


def test_blockers_report_an_unofficial_or_incomplete_task_set(stevo, judge):
    stevo.add_task("ice_curtain")
    blockers = " ".join(stevo.run_suite(judge, only="physics").leaderboard_blockers)
    assert "not STEVO-Bench's official tasks" in blockers and "225" not in blockers
    (stevo.task_directory / "group").rename(stevo.task_directory / "image_implied")
    assert "only 1 of STEVO-Bench's 221" in " ".join(stevo.run_suite(judge, only="physics").leaderboard_blockers)


def test_single_file_is_scored_on_its_task_alone(stevo, judge):
    stevo.add_tasks("ice_curtain", "candle_curtain")
    scorecard = stevo.run_suite(judge, videos=stevo.video_directory / "ice_curtain.mp4", only="physics")
    assert scorecard.ok and [case.case_id for case in scorecard.cases] == ["ice_curtain"]


def test_run_directory_inside_the_video_directory_is_not_read_as_videos(stevo, judge):
    stevo.add_task("ice_curtain")
    for _ in range(2):
        assert stevo.run_suite(judge, out=stevo.video_directory / "run", only="physics").ok


def test_worldfoundry_command_line_takes_its_defaults_from_the_environment(stevo, judge, server, monkeypatch):
    stevo.add_task("ice_curtain")
    monkeypatch.setenv("WORLDFOUNDRY_STEVO_BENCH_TASK_ROOT", str(stevo.task_directory))
    monkeypatch.setenv("WORLDFOUNDRY_STEVO_BENCH_VLM_PROVIDER", "openai")
    monkeypatch.setenv("WORLDFOUNDRY_BENCHMARK_OUTPUT_DIR", str(stevo.output_directory))
    flags = ["--judge-model", "judge", "--base-url", server.url, "--no-probe", "--criterion", "all", "--summarize"]
    result = run_cli("run", "stevo-bench", "--run-official", "--generated-artifact-dir", stevo.video_directory, *flags)
    assert (
        result.returncode == 0
        and lookaway.load(stevo.output_directory).provenance["judges"][0]["name"] == "openai:judge"
    )
    result = run_cli(
        "run",
        "stevo-bench",
        "--official-results-path",
        stevo.output_directory,
        "--output-dir",
        stevo.task_directory / "imported",
    )
    assert result.returncode == 0 and lookaway.load(stevo.task_directory / "imported").normalizer_only


@pytest.mark.parametrize(
    "options",
    [{"profile": "official"}, {"analysis": "loose", "ensemble_mode": "any"}, {"analysis": "loose", "only": "physics"}],
)
def test_option_without_effect_is_an_error(stevo, judge, options):
    stevo.add_task("ice_curtain")
    with pytest.raises(lookaway.UsageError):
        stevo.run_suite(judge, **options)
