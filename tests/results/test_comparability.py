"""`compare` rejects runs that differ in a setting or an input."""

import shutil
from pathlib import Path

import pytest
from support.clips import create_indexed_frames
from support.dataset import edit_json
from support.runs import create_case, write_run
from support.stevo import create_verdict_responder

import lookaway
from lookaway.video import encode_image

SAMPLES = Path(__file__).with_name("samples")
PROVENANCE = {
    "plans_sha256": {"c001": "y"},
    "new_input_sha256": {"c001": "y"},
    "rubric_sha256": "y",
    "weights": {"dino": "y"},
    "settings": {"frames": 4, "crop": None},
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"judges": [{"name": "openai:other"}]}, "judge: openai:judge in a, but openai:other in b"),
        ({"judges": [{"name": "openai:judge", "fps": 2}]}, "judge: .* fps 2 in b"),
        ({"prompts_sha256": "b"}, "prompts"),
        ({"profile": "official"}, "profile: portable in a, but official in b"),
        ({"plans_sha256": {"c001": "z"}}, "plans: c001"),
        ({"new_input_sha256": {"c001": "z"}}, "new input: c001"),
        ({"rubric_sha256": "z"}, "rubric: y in a, but z in b"),
        ({"weights": {"dino": "z"}}, "weights of dino"),
        ({"weights": {"clip": "y"}}, "networks: dino in a, but clip in b"),
        ({"settings": {"frames": 8}}, "setting frames"),
        ({"settings": {"crop": "center"}}, "setting crop: None in a, but center in b"),
    ],
)
def test_runs_with_different_provenance_are_rejected(tmp_path, change, message):
    first = write_run(tmp_path / "a", [0, 1], provenance=PROVENANCE)
    second = write_run(tmp_path / "b", [0, 1], provenance=PROVENANCE | change)
    with pytest.raises(lookaway.LookawayError, match=message):
        lookaway.compare(first, second, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("provenance", [{}, {"settings": {"frames": 4.0}}, {"results_sha256": "z", "device": "cuda"}])
def test_unrecorded_and_irrelevant_values_are_not_differences(tmp_path, provenance):
    first = write_run(tmp_path / "a", [0, 1], provenance=PROVENANCE | {"results_sha256": "y", "device": "cpu"})
    assert len(lookaway.compare(first, write_run(tmp_path / "b", [0, 1], provenance=provenance)).ranked_rows) == 2


def test_task_prompts_must_match_between_models_of_the_same_kind(tmp_path):
    def write_model_run(name, prompt, model_kind):
        return write_run(tmp_path / name, [create_case("x", 1, prompt=prompt)], evaluation={"model_kind": model_kind})

    first = write_model_run("a", "It melts.", "prompt")
    assert len(lookaway.compare(first, write_model_run("b", "Ice.", "camera")).ranked_rows) == 2
    with pytest.raises(lookaway.LookawayError, match=r"task prompts .*: x in a against c"):
        lookaway.compare(first, write_model_run("c", "It has melted.", "prompt"))


@pytest.mark.parametrize(
    ("size", "crop", "settings", "is_comparable"),
    [
        ((640, 360), (0, 0, 320, 180), {}, True),
        ((256, 256), (70, 0, 180, 180), {}, True),  # `--crop center` explains both.
        ((320, 180), (0, 0, 320, 180), {"crop": "auto"}, True),
        ((320, 180), (80, 45, 160, 90), {}, False),
        ((320, 180), (0, 0, 160, 90), {"crop": "0,0,160,90"}, False),
        ((320, 180), (70, 0, 180, 180), {}, False),
    ],
)
def test_prowbench_runs_without_a_crop_setting_are_compared_by_their_recorded_crops(
    tmp_path, size, crop, settings, is_comparable
):
    def write_model_run(name, size, crop, settings):
        record = {"case_id": "c000", "footage": {"width": size[0], "height": size[1], "crop_xywh": crop}}
        run = write_run(
            tmp_path / name, [1], provenance={"settings": settings}, records=[record, {"case_id": "failed"}]
        )
        edit_json(run / "scorecard.json", benchmark={"benchmark_id": "prowbench", "name": "PROWBench"})
        return run

    runs = write_model_run("a", (320, 180), (0, 0, 320, 180), {}), write_model_run("b", size, crop, settings)
    if is_comparable:
        assert len(lookaway.compare(runs).ranked_rows) == 2
    else:
        with pytest.raises(lookaway.LookawayError, match="crop of c000: 0,0,320,180 in a, but"):
            lookaway.compare(runs)


def test_subset_of_the_tasks_is_accepted_but_an_edited_task_is_rejected(stevo, server, tmp_path):
    task_file = stevo.add_task("a_curtain")
    stevo.add_task("b_curtain")
    server.respond = create_verdict_responder()
    runs = tmp_path / "subset", tmp_path / "full"
    stevo.run_suite(server.build_spec(), out=runs[0], limit=1)
    stevo.run_suite(server.build_spec(), out=runs[1])
    assert [(row.rank, row.lacks) for row in lookaway.compare(runs).leaderboard] == [(1, []), (None, ["b_curtain"])]
    task_file.write_text(task_file.read_text().replace("the ice", "the wax"))
    stevo.run_suite(server.build_spec(), out=runs[0], limit=1)
    with pytest.raises(lookaway.LookawayError, match="tasks: a_curtain"):
        lookaway.compare(runs)


def test_runs_with_different_first_frames_are_rejected(stevo, server, tmp_path):
    first_frame = stevo.add_task("a_curtain").with_name("a_curtain_init_frame.png")
    server.respond = create_verdict_responder()
    stevo.run_suite(server.build_spec(), out=tmp_path / "a")
    first_frame.write_bytes(encode_image(create_indexed_frames(9)[8], ".png"))
    stevo.run_suite(server.build_spec(), out=tmp_path / "b")
    with pytest.raises(lookaway.LookawayError, match="first frames: a_curtain"):
        lookaway.compare(tmp_path / "a", tmp_path / "b")


def test_scorecards_without_task_hashes_are_rejected_if_their_task_sets_differ(tmp_path):
    for name in "ab":
        shutil.copytree(SAMPLES / "first-stevo", tmp_path / name)
        edit_json(tmp_path / name / "scorecard.json", provenance={"tasks_sha256": name})
    with pytest.raises(lookaway.LookawayError, match="not the same task files"):
        lookaway.compare(tmp_path / "a", tmp_path / "b")


@pytest.mark.parametrize(
    "provenance",
    [{"judges": 5}, {"judges": ["a"]}, {"judges": [{}]}, {"weights": ["a"]}, {"tasks_sha256": [1]}, {"inputs": 1}],
    ids=str,
)
def test_corrupt_provenance_raises_an_error_that_names_the_key(tmp_path, provenance):
    run = shutil.copytree(SAMPLES / "labelled", tmp_path / "run")
    edit_json(run / "scorecard.json", provenance=provenance)
    with pytest.raises(lookaway.LookawayError, match=f"run: the scorecard's provenance: {next(iter(provenance))}"):
        lookaway.compare(run)
