"""No id or path in an input file causes a write outside the output directory."""

import shutil

import pytest
from support.clips import create_indexed_frames
from support.dataset import HarnessEvalDataset, build_case, write_json
from support.stevo import PASSING_VERDICTS, create_verdict_responder

import lookaway

pytestmark = pytest.mark.long


@pytest.fixture
def output_directory(tmp_path):
    """A deeply nested output directory. The teardown checks that nothing was written to its ancestors."""
    directory = tmp_path.joinpath(*"abcdefgh", "out")
    yield directory
    assert {path for path in tmp_path.glob("a/**/*") if not path.is_relative_to(directory)} <= set(directory.parents)


@pytest.fixture
def unsafe_names(tmp_path):
    """Names that would lead out of a directory, or be invalid, as a component of a path."""
    return ["..", " ..", "../up", "../" * 7 + "up", "..\\..\\up", str(tmp_path / "a/absolute"), "x/../../../up", "a\0b"]


def generate_frames(prompt, *_, **__):
    return create_indexed_frames(2)


def list_scored_ids(scorecard):
    return [result.case_id for result in scorecard.cases if result.score is not None]


def test_unsafe_ids_in_stevo_files_are_problems_and_write_nothing(stevo, server, output_directory, unsafe_names):
    server.respond = create_verdict_responder()
    stevo.add_task("valid")
    for index, name in enumerate(unsafe_names):
        stevo.add_task(f"t{index}", id=name)
    result = lookaway.generate(
        "stevo", tasks=stevo.task_directory, out=output_directory / "videos", config=generate_frames
    )
    assert result.made == ["valid"] and len(result.problems) == len(unsafe_names)
    for name in unsafe_names:
        with pytest.raises(lookaway.LookawayError):
            lookaway.generate(
                "stevo", tasks=stevo.task_directory, out=output_directory, config=generate_frames, model_id=name
            )

    write_json(stevo.video_directory / "map.json", dict.fromkeys(["valid", *unsafe_names], "valid.mp4"))
    scorecard = stevo.run_suite(server.build_spec(model="../../up"), out=output_directory / "run", model_id="../../up")
    assert list_scored_ids(scorecard) == ["valid"] and len(scorecard.run.problems) == 2 * len(unsafe_names)

    evaluations = {
        "llm_evals": {"../../up": PASSING_VERDICTS},
        "annotations": dict.fromkeys(unsafe_names, PASSING_VERDICTS),
    }
    entries = [{"task_id": name, "task_level": name, **evaluations} for name in unsafe_names[1:]]
    run_directory = write_json(stevo.task_directory / "run/summary.json", {"tasks": entries}).parent
    shutil.copy(stevo.video_directory / "valid.mp4", stevo.task_directory)
    report = {"task_id": unsafe_names[2], "wm_video": "../valid.mp4", "state_evol": True}
    write_json(run_directory / "per_task/x/se_report.json", report)
    imported = lookaway.import_results("stevo", run_directory, out=output_directory / "imported", model_id="../../up")
    assert len(imported.cases) == len(entries)


def test_unsafe_ids_in_harnesseval_files_are_problems_and_write_nothing(tmp_path, output_directory, unsafe_names):
    dataset, video_directory = HarnessEvalDataset(tmp_path / "data"), output_directory / "videos"
    dataset.add_case("valid", frames=create_indexed_frames(2))
    dataset.cases += map(build_case, unsafe_names)
    dataset.cases += [
        build_case(f"t{index}") | {"taxonomy": {"primary_axis": name, "probe_family": "drift_resistance"}}
        for index, name in enumerate(unsafe_names)
    ]
    dataset.save_manifest()
    result = lookaway.generate("harnesseval", tasks=dataset.manifest_path, out=video_directory, config=generate_frames)
    assert result.made == ["valid"] and len(result.problems) == 2 * len(unsafe_names)

    scorecard = dataset.run_suite(out=output_directory / "run")
    assert list_scored_ids(scorecard) == ["valid"] and len(scorecard.run.problems) == 2 * len(unsafe_names)
    axis_directory = video_directory / "outputs/transition_correctness"
    for name in unsafe_names:
        with pytest.raises(lookaway.LookawayError):
            dataset.run_suite(out=output_directory / "flat", videos=axis_directory, model_id=name)

    dataset.output_directory = output_directory / "run"
    records = [dataset.read_records()["valid"] | {"case_id": name, "model_id": "../../up"} for name in unsafe_names[1:]]
    score_path = write_json(dataset.root / "scores.json", records)
    imported = lookaway.import_results("harnesseval", score_path, out=output_directory / "imported")
    assert len(imported.cases) == len(records)
