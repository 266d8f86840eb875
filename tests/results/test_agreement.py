"""Agreement statistics from stored and imported labels."""

import pytest
from support.clips import create_indexed_frames
from support.dataset import write_json
from support.labelling import save_answers
from support.runs import create_case, write_run

import lookaway
from lookaway.results.labels import read_labels
from lookaway.stats.raters import estimate_corrected_rate
from lookaway.video import Clip, write_video


def test_statistics_match_values_computed_from_the_answers(judged_run):
    save_answers(judged_run, "ada", [True, False, True, True, False, None])
    save_answers(judged_run, "bo", [True, False, True, True, True])
    save_answers(judged_run, "ada", [False], ["melted"])
    agreement = lookaway.agreement(judged_run)
    hidden, melted, derived = agreement.judge
    assert (hidden.count, hidden.accuracy, hidden.kappa, hidden.auc) == pytest.approx((4, 0.75, 0.5, 5 / 6))
    assert (melted.false_positives, derived.false_positives, derived.auc) == (1, 1, None)
    (pair,) = agreement.between
    assert (pair.accuracy, pair.yes_rates, pair.disagreeing) == (0.8, {"ada": 0.6, "bo": 0.8}, ["c04"])
    expected = estimate_corrected_rate([1, 0, 1, 1, 0.5], [1, 0, 1, 0, 1], [0, 1, 0, 1, 0, 1, 0])
    assert (agreement.corrected[0].rate, agreement.corrected[0].interval) == expected[:2]
    assert lookaway.agreement(judged_run, annotators=["Bo"]).judge[0].count == 5


def test_partial_annotator_changes_neither_other_pairs_nor_the_judges_case_count(judged_run):
    save_answers(judged_run, "ada", [True] * 4 + [False] * 4)
    judge_agreement = lookaway.agreement(judged_run).judge
    save_answers(judged_run, "adda", [False, True])
    assert lookaway.agreement(judged_run).judge == judge_agreement and judge_agreement[0].count == 8
    save_answers(judged_run, "bo", [True] * 3 + [False] * 4 + [True])
    pairs = [(*pair.yes_rates, pair.count, pair.kappa) for pair in lookaway.agreement(judged_run).between]
    assert pairs == [("ada", "bo", 8, 0.5), ("ada", "adda", 2, 0), ("adda", "bo", 2, 0)]


def test_kappa_is_omitted_when_both_raters_give_one_constant_answer(judged_run, run_command):
    for annotator in ("ada", "bo"):
        save_answers(judged_run, annotator, [True, True], ["melted"])
    agreement = lookaway.agreement(judged_run)
    assert [(row.accuracy, row.kappa) for row in (*agreement.judge, *agreement.between)] == [(1, None)] * 2
    _, output, _ = run_command("agreement", judged_run)
    assert "ada and bo" in output and "kappa" not in output.lower()


def test_label_of_a_replaced_video_is_retained_but_not_used(judged_run, tmp_path):
    save_answers(judged_run, "ada", [True])
    previous_video_file = lookaway.load(judged_run).cases[0].video_file
    write_video(tmp_path / "clip.mp4", create_indexed_frames(3), 8)
    write_run(judged_run, [create_case(f"c{index:02}", 1, clip=Clip(tmp_path / "clip.mp4")) for index in range(12)])
    assert "no longer has their video or question: 1 of" in lookaway.agreement(judged_run).notes[0]
    assert len(read_labels(judged_run)) == 1 and not (judged_run / previous_video_file).exists()


def test_imported_annotations_give_model_ranking_agreement(tmp_path):
    for model, judge_answers, human_answers in (("x", "110", "100"), ("y", "001", "011")):
        tasks = [
            {
                "task_id": f"t{index}",
                "llm_evals": {"judge": {"state_evol": judge_answers[index]}},
                "annotations": {"ada": {"state_evol": human_answers[index]}},
            }
            for index in range(3)
        ]
        write_json(tmp_path / model / "summary.json", {"tasks": tasks})
        write_json(tmp_path / model / "per_task/t0/human_bo_report.json", {"state_evol": None, "occlusion_done": True})
        lookaway.import_results("stevo", tmp_path / model, out=tmp_path / f"run-{model}")
    (row,) = lookaway.compare(tmp_path.glob("run-*")).agreement.judge
    assert (row.count, row.accuracy, row.ranking) == pytest.approx((6, 4 / 6, 2 / 3))
