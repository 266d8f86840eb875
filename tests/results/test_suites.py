"""The clusters, checks and exhibits that the suites provide for the report."""

import numpy as np
import pytest
from support.clips import render_camera_path
from support.dataset import HarnessEvalDataset
from support.stevo import create_verdict_responder

import lookaway
from lookaway.results import load_exhibits
from lookaway.stats import compute_rate_interval, mean_interval


def test_stevo_clusters_by_scene_and_its_judge_reasons_survive_an_import(stevo, server, tmp_path):
    for task_id in ("melt_00", "melt_curtain", "burn_curtain", "burn_lightoff"):
        stevo.add_task(task_id)
    server.respond = create_verdict_responder()
    scorecard = stevo.run_suite(server.build_spec())
    assert scorecard.metrics.per_metric["task_success"].interval == compute_rate_interval(2, 2)
    assert scorecard.cases == lookaway.load(stevo.output_directory).cases
    assert [bool(check.question) for check in scorecard.cases[2].checks] == [False, False, True, True]  # The baseline.
    frames, _, state, *_ = load_exhibits(stevo.output_directory, scorecard.cases[0])
    assert [image.time for image in frames.pictures] == [index / 8 for index in range(5)]
    assert [(vote.judge, vote.answer) for vote in state.votes] == [("openai:judge", "yes")] * 2
    imported = lookaway.import_results("stevo", stevo.output_directory, out=tmp_path / "imported")
    assert [vote.reason for vote in imported.cases[0].exhibits[0].votes] == [vote.reason for vote in state.votes]


@pytest.mark.long
def test_harnesseval_plots_the_requested_path_and_clusters_by_scene(tmp_path):
    dataset = HarnessEvalDataset(tmp_path / "data")
    for index, actions in enumerate(("W left W", "S left S", "W right W")):
        dataset.add_case(f"c{index}", frames=render_camera_path(actions), turns="W left W")
        dataset.cases[-1]["world"]["source_tags"] = {"scene": "hall" if index else "yard"}
    dataset.save_manifest()
    scorecard = dataset.run_suite()
    expected = mean_interval([case.score for case in scorecard.cases], clusters="abb")
    assert scorecard.metrics.per_metric["portable_exploratory_transition"].interval == expected
    end_points = [[np.array(line.points[-1]) for line in case.exhibits[1].lines] for case in scorecard.cases]
    errors = [np.linalg.norm(observed - requested) / np.linalg.norm(requested) for observed, requested in end_points]
    assert errors[0] < 0.15 and min(errors[1:]) > 0.4
    assert [case.checks[0].answer for case in scorecard.cases] == [True, False, False]
    assert (
        lookaway.compare(dataset.output_directory).leaderboard[0].scores["portable_exploratory_transition"].interval
        == expected
    )


def test_stevo_model_with_missing_videos_ranks_below_a_model_with_all_videos(stevo, server, tmp_path):
    for task_id in ("a_curtain", "b_curtain", "c_curtain"):
        stevo.add_task(task_id)
    server.respond = create_verdict_responder()
    stevo.run_suite(server.build_spec(), out=tmp_path / "complete", model_id="complete")
    for task_id in ("b_curtain", "c_curtain"):
        (stevo.video_directory / f"{task_id}.mp4").unlink()
    headline = stevo.run_suite(server.build_spec(), out=tmp_path / "crashed", model_id="crashed").metrics.headline
    assert (headline.score, headline.raw_score, headline.case_count) == (pytest.approx(1 / 3), 1, 3)
    for metric in ("task_success", "physical_inaccuracy"):
        rows = lookaway.compare(tmp_path / "crashed", tmp_path / "complete", metric=metric).leaderboard
        assert [(row.run, row.rank) for row in rows] == [("complete", 1), ("crashed", 2)]
        assert rows[1].scores[metric].model_failure_count == 2
