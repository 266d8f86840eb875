"""The judged metrics, with a scripted judge on a loopback server."""

import shutil

import cv2
import numpy as np
import pytest
from support.judge_server import ReceivedMedia
from support.prowbench import GLANCE_VIEW, copy_proxy_videos, edit_json, get_metric, set_judge_replies
from support.worlds import get_raw_scores

import lookaway
from lookaway.suites.prowbench.answers import ATTRIBUTES


def run_judged_metrics(server, tasks, output_directory, **options):
    defaults = {"videos": tasks / "episodes", "representation": "colored-obb", "only": "gisr,glra,re_state,facing"}
    options = defaults | {"judge": server.build_spec(), "probe": False, "workers": 1} | options
    return lookaway.run("prowbench", tasks=tasks, out=output_directory, **options)


def test_judged_metrics_need_one_decode_per_view_and_no_call_when_repeated(single_view_dataset, server, tmp_path):
    estimated_calls = run_judged_metrics(server, single_view_dataset, tmp_path, dry_run=True).run.work["calls"]
    set_judge_replies(server, end_state_reached=lambda text: "unknown" if "7.0 m" in text else "yes")
    scorecard = run_judged_metrics(server, single_view_dataset, tmp_path)
    values, (wall_values, glance_values) = get_raw_scores(scorecard), (case.parts for case in scorecard.cases)
    call_count = len(server.requests)
    assert scorecard.ok and scorecard.run.work["decodes"] == 2
    assert scorecard.run.work["calls"] == call_count <= estimated_calls
    assert (wall_values["isr"], glance_values["isr"], values["lra"]) == (0, 1, 1) and values["unknown_rate"] > 0
    assert values["gisr"] == pytest.approx(glance_values["portable_iou"] / 2), "gisr is the mean of per-view products"
    assert (values["foil_rate"], values["lra_margin"]) == (1, 0), "a judge that always says yes accepts every foil"
    assert 0 < values["re_state"] <= 1 and "facing" in values and scorecard.cases[0].checks
    assert not any(case.failed_metrics for case in scorecard.cases)
    event_request = next(body for body in server.requests if "Claimed action" in str(body))
    first_image = next(part for part in server.parse_messages(event_request)[-1] if isinstance(part, ReceivedMedia))
    assert cv2.imdecode(np.frombuffer(first_image.data, np.uint8), cv2.IMREAD_COLOR).shape[0] == 360
    assert (
        get_raw_scores(run_judged_metrics(server, single_view_dataset, tmp_path)) == values
        and len(server.requests) == call_count
    )


def test_invalid_answer_is_a_gap_and_not_a_model_failure(single_view_dataset, server, tmp_path):
    set_judge_replies(server, same_action=lambda text: "perhaps" if "7.0 m" in text.split("\n")[1] else "yes")
    scorecard = run_judged_metrics(server, single_view_dataset, tmp_path, only="isr,lra")
    isr, lra = (scorecard.metrics.per_metric[name] for name in ("isr", "lra"))
    assert not scorecard.ok and isr.sample_count == lra.expected_count == 2 > lra.sample_count
    assert lra.raw_score in (None, 1) and lra.corrected_score == lra.raw_score and lra.model_failure_count == 0
    assert "no valid answer" in scorecard.run.error


def test_missing_video_counts_as_zero_in_the_judged_metrics(single_view_dataset, server, tmp_path):
    set_judge_replies(server)
    shutil.rmtree((videos := copy_proxy_videos(single_view_dataset, tmp_path / "videos")) / GLANCE_VIEW)
    scorecard = run_judged_metrics(server, single_view_dataset, tmp_path / "out", videos=videos, only="isr,lra")
    for metric in (scorecard.metrics.per_metric[name] for name in ("isr", "lra")):
        assert (metric.raw_score, metric.corrected_score, metric.model_failure_count) == (1, 0.5, 1)
    assert [case.corrected_score for case in scorecard.cases] == [1, 0]


@pytest.mark.parametrize(
    ("file_name", "change", "affected_metric"),
    [
        ("events.json", lambda data: data["episodes"].pop("glance"), "isr"),
        ("events.json", lambda data: data["episodes"]["glance"][0].update(phases=["nap"]), "isr"),
        ("descriptions.json", lambda data: data["episodes"]["glance"].clear(), "lra"),
    ],
)
@pytest.mark.long
def test_protocol_error_is_a_gap_in_one_metric_of_one_view(
    single_view_dataset, server, tmp_path, file_name, change, affected_metric
):
    protocol = shutil.copytree(single_view_dataset / "protocol", tmp_path / "protocol")
    edit_json(protocol / file_name, change)
    set_judge_replies(server)
    scorecard = run_judged_metrics(server, single_view_dataset, tmp_path / "out", only="gisr,glra", protocol=protocol)
    counts = {name: get_metric(scorecard, name).sample_count for name in ("iou", "isr", "lra")}
    assert counts == dict.fromkeys(counts, 2) | {affected_metric: 1} and file_name in scorecard.run.error
    assert not any(case.failed_metrics for case in scorecard.cases)


@pytest.mark.long
def test_missing_appearance_descriptions_do_not_affect_other_metrics(four_view_dataset, server, tmp_path):
    tasks = shutil.copytree(
        four_view_dataset, tmp_path / "tasks", ignore=shutil.ignore_patterns("engine.description.txt")
    )
    scorecard = run_judged_metrics(server, tasks, tmp_path / "out", only="iou,compliance")
    assert "engine.description.txt" in scorecard.run.error and get_metric(scorecard, "iou").sample_count == 4
    assert get_metric(scorecard, "compliance").corrected_score is None


@pytest.mark.long
def test_person_who_does_not_reappear_has_no_raw_re_state_and_a_corrected_re_state_of_zero(
    single_view_dataset, server, tmp_path
):
    scorecard = run_judged_metrics(
        server, single_view_dataset, tmp_path, only="re_state", representation="white", tracker="colour"
    )
    re_state = get_metric(scorecard, "re_state")
    assert scorecard.ok and (re_state.raw_score, re_state.corrected_score, re_state.flags) == (None, 0, ["not_back"])
    assert (
        get_raw_scores(scorecard)["strict_re_state"] == 0 and "portable_re_state" in scorecard.cases[1].failed_metrics
    )


@pytest.mark.long
def test_person_who_is_absent_lowers_corrected_compliance_as_much_as_a_mismatch(four_view_dataset, server, tmp_path):
    description_lines = (
        (four_view_dataset / "episodes/crossroads/follow-a/engine.description.txt").read_text().splitlines()
    )
    player_description = dict(line.split(": ") for line in description_lines[1:])["player"]
    unobservable = dict.fromkeys(ATTRIBUTES, "unobservable")
    options = {"representation": "shaded", "only": "compliance"}

    set_judge_replies(
        server, attributes=lambda text: unobservable | {"hair": "mismatch" if player_description in text else "match"}
    )
    scorecard = run_judged_metrics(server, four_view_dataset, tmp_path / "mismatch", **options)
    mismatched = get_metric(scorecard, "compliance")
    assert scorecard.ok and 50 < mismatched.raw_score == mismatched.corrected_score < 100
    assert (
        mismatched.sample_count == get_raw_scores(scorecard)["appearance_coverage"] == 1
        and scorecard.run.work["decodes"] == 4
    )

    set_judge_replies(server, person=lambda text: "absent" if player_description in text else "present")
    absent = get_metric(
        run_judged_metrics(server, four_view_dataset, tmp_path / "absent", overwrite=True, **options), "compliance"
    )
    assert (absent.raw_score, absent.corrected_score) == (100, mismatched.raw_score)


@pytest.mark.long
def test_scene_with_no_identified_person_has_no_raw_compliance_and_counts_as_zero(four_view_dataset, server, tmp_path):
    tasks = shutil.copytree(four_view_dataset, tmp_path / "tasks")
    shutil.copytree(tasks / "episodes/crossroads", empty_episode := tasks / "episodes/empty")
    for path in empty_episode.glob("*/engine.description.txt"):
        path.write_text(path.read_text().replace(": ", ": invisible, "))
    set_judge_replies(server, person=lambda text: "absent" if "invisible" in text else "present")
    scorecard = run_judged_metrics(server, tasks, tmp_path / "out", representation="shaded", only="compliance")
    compliance = scorecard.metrics.per_metric["compliance"]
    assert (compliance.raw_score, compliance.reason) == (None, "the judge identified nobody in empty")
    assert compliance.corrected_score == 50 and "compliance" in scorecard.cases[-1].failed_metrics
    assert compliance.flags == ["nobody_judged"] and get_raw_scores(scorecard)["appearance_coverage"] == 0.5


def reword_timeline(data):
    for segment in data["episodes"]["glance"]["look-away"]["timeline"]:
        segment["description"] += " It rains."


@pytest.mark.parametrize(
    ("only", "file_name", "change"),
    [
        ("isr,glance", "events.json", lambda data: data["episodes"]["glance"][0].update(action="flies")),
        ("lra,behind-a-wall", "descriptions.json", reword_timeline),
    ],
    ids=["event", "foil sentence"],
)
def test_runs_with_different_questions_are_not_compared(single_view_dataset, server, tmp_path, only, file_name, change):
    set_judge_replies(server)
    reworded = shutil.copytree(single_view_dataset / "protocol", tmp_path / "protocol")
    edit_json(reworded / file_name, change)
    for model_id, protocol in (
        ("default", None),
        ("explicit", single_view_dataset / "protocol"),
        ("reworded", reworded),
    ):
        assert run_judged_metrics(
            server, single_view_dataset, tmp_path / model_id, only=only, model_id=model_id, protocol=protocol
        ).ok
    assert len(lookaway.compare(tmp_path / "default", tmp_path / "explicit").leaderboard) == 2
    with pytest.raises(lookaway.LookawayError, match=only.partition(",")[2]):
        lookaway.compare(tmp_path / "default", tmp_path / "reworded")


def test_requested_metric_is_listed_even_without_a_value(single_view_dataset, server, tmp_path):
    set_judge_replies(server)
    scorecard = run_judged_metrics(
        server, single_view_dataset, tmp_path, only="unknown_rate,strict_re_state,behind-a-wall"
    )
    assert get_raw_scores(scorecard)["unknown_rate"] == 0
    assert "no view has" in get_metric(scorecard, "strict_re_state").reason
