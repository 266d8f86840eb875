"""The significance test of a calibration, and the storage of its results."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import fisher_exact

import lookaway
from lookaway.calibration.error_rates import FAMILY_SIGNIFICANCE_LEVEL, classify_significance, compute_p_value
from lookaway.calibration.results import (
    AnswerCounts,
    CalibrationHeader,
    StoredCalibration,
    build_calibration_provenance,
    compute_store_key,
    describe_results,
    is_useless,
    save_calibration,
)
from lookaway.judges import open_judge
from lookaway.runner.store import Store

QUESTION_COUNT = 11


def create_counts(correct_count, answer_count):
    return AnswerCounts(right=correct_count, answered=answer_count, asked=answer_count, interval=None)


def classify_counts(faulty, valid):
    significance_level = FAMILY_SIGNIFICANCE_LEVEL / QUESTION_COUNT
    return classify_significance(create_counts(*faulty), create_counts(*valid), significance_level)


def load_sample_result(**changes):
    calibration = StoredCalibration.model_validate_json(Path(__file__).with_name("stored_format_1.json").read_text())
    return calibration.findings[0].model_copy(update=changes)


def get_provenance_entry(judge, **provenance):
    provenance |= {"judges": [judge], "prompts_sha256": load_sample_result().prompts_sha256}
    return build_calibration_provenance(provenance)["calibration"][0]


@pytest.mark.parametrize(
    ("rejected_count", "faulty_count", "accepted_count", "valid_count"),
    [(40, 48, 12, 16), (0, 6, 6, 6), (6, 6, 0, 6), (3, 3, 1, 1), (0, 0, 0, 0)],
)
def test_p_value_equals_fishers_exact_test(rejected_count, faulty_count, accepted_count, valid_count):
    table = [[rejected_count, faulty_count - rejected_count], [valid_count - accepted_count, accepted_count]]
    p_value = compute_p_value(create_counts(rejected_count, faulty_count), create_counts(accepted_count, valid_count))
    assert p_value == pytest.approx(fisher_exact(table, "greater")[1])


@pytest.mark.parametrize("yes_probability", [0, 0.2, 0.5, 0.9, 1])
def test_guessing_is_rarely_classified_as_better_than_chance(yes_probability):
    rng = np.random.default_rng(0)
    samples = rng.binomial((48, 16), (1 - yes_probability, yes_probability), (300, 2)).tolist()
    outcomes = [
        classify_counts((rejected_count, 48), (accepted_count, 16)) for rejected_count, accepted_count in samples
    ]
    assert outcomes.count("no better than chance") >= 285 and outcomes.count("better than chance") <= 1


def test_accurate_judge_is_significant_only_with_enough_answers():
    assert classify_counts((38, 48), (13, 16)) == "better than chance"
    assert classify_counts((3, 3), (1, 1)) == "too few answers to tell"
    assert classify_counts((13, 16), (12, 16)) == "too few answers to tell"  # The p-value is 0.002.


def test_calibration_of_format_1_is_readable():
    assert "caught 0/3 faults, passed 1/1" in describe_results([load_sample_result()], include_counts=True)


def test_calibration_of_a_newer_format_is_reported_and_not_overwritten():
    judge = {"name": "judge"}
    Store().put(key := compute_store_key(judge), CalibrationHeader(format_version=2))
    assert "format 2 is newer" in get_provenance_entry(judge)["summary"]
    with pytest.raises(lookaway.LookawayError, match="calibration of judge: format 2 is newer"):
        save_calibration(judge, [load_sample_result()])
    assert Store().get(key, CalibrationHeader).format_version == 2


def test_one_failed_question_among_inconclusive_ones_does_not_make_a_judge_useless():
    assert is_useless([load_sample_result()])
    assert not is_useless([load_sample_result(), *[load_sample_result(standing="too few answers to tell")] * 2])


def test_calibration_for_another_ensemble_size_is_marked_and_does_not_apply_to_an_analysis():
    judge = {"name": "judge", **load_sample_result().video}

    def get_summary(ensemble_size, **provenance):
        return get_provenance_entry(judge, ensemble={"size": ensemble_size}, **provenance)["summary"]

    save_calibration(judge, [load_sample_result(votes=1)])
    assert "Measured" not in get_summary(1) and "--ensemble-size 1, where this run has 3" in get_summary(3)
    assert get_summary(1, analysis="ensemble").startswith("none with these prompts")
    save_calibration(judge, [load_sample_result(votes=3, standing="better than chance")])
    assert get_summary(1).startswith("useless") and get_summary(3).startswith("better than chance")


@pytest.mark.parametrize("service", ["gemini", "openai", "anthropic"])
def test_run_that_sends_frames_reports_a_calibration_that_also_sent_videos(server, service):
    judge = open_judge(server.build_spec(service))
    save_calibration(judge.identity() | judge.get_video_settings(), [load_sample_result(video={})])
    assert get_provenance_entry(judge.identity())["findings"]
