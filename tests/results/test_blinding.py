"""No annotator sees a verdict and then labels its case, regardless of the port, browser or order of actions."""

import os
import re
import shutil

import pytest
from support.clips import create_indexed_frames
from support.labelling import build_label, create_client, save_answers, serve_to_client
from support.runs import create_case, write_run

import lookaway
from lookaway.results.labels import read_labels
from lookaway.runner.summary import Check
from lookaway.video import Clip, write_video

CHECK_NAMES = ("hidden", "melted")


def assert_results_hidden(client, run_directory):
    exhibits_file = lookaway.load(run_directory).cases[0].exhibits_file
    for path in ("scorecard.json", "checks.json", "per_case_metrics.jsonl", exhibits_file):
        assert client.get(path).status_code == 403, path
    assert client.get("/").is_redirect and client.get("report.html").is_redirect
    assert client.post("api/reveal", json={}).status_code == 403


def assert_results_visible(client):
    assert "c00" in client.get("/").text and client.get("scorecard.json").is_success


def post_label(client, run_directory, annotator, case_id="c11"):
    return client.post("api/labels", json=build_label(run_directory, annotator, case_id)).status_code


def test_partial_labels_hide_results_after_restart_finish_and_in_other_browsers(judged_run):
    with serve_to_client(judged_run) as client:
        assert post_label(client, judged_run, "ada", "c00") == 204
        assert client.post("api/finish").json() == {"in_progress": True}
        assert_results_hidden(client, judged_run)
    for cookies in (client.cookies, None):
        with serve_to_client(judged_run, cookies=cookies) as restarted_client:
            assert_results_hidden(restarted_client, judged_run)
            assert post_label(restarted_client, judged_run, "ada") == 204


def test_reveal_locks_all_cases_for_that_annotator_even_in_a_copy_of_the_run(judged_run, tmp_path):
    save_answers(judged_run, "ada", [False] * 3, CHECK_NAMES)
    with serve_to_client(judged_run) as client:
        assert client.post("api/reveal", json={"annotator": "Ada"}).is_success
        assert_results_visible(client)
    with serve_to_client(copy := shutil.copytree(judged_run, tmp_path / "copy")) as client:
        assert_results_visible(client)  # Nobody is labelling any more.
        assert [post_label(client, copy, "ada", case_id) for case_id in ("c00", "c11")] == [409, 409]
        assert all(entry["locked"] for entry in client.get("api/cases?annotator=ada").json()["cases"])
        assert post_label(client, copy, "bo") == 204
    agreement = lookaway.agreement(copy)
    assert (agreement.annotators, agreement.notes) == ({"ada": 3, "bo": 1}, [])


def test_finished_annotator_and_named_reader_see_results_while_another_is_labelling(judged_run):
    save_answers(judged_run, "zoë b", [True] * 12, CHECK_NAMES)
    save_answers(judged_run, "bo", [True] * 3, CHECK_NAMES)
    with lookaway.view(judged_run) as viewer, create_client(viewer) as client, create_client(viewer) as reader:
        client.get("label?annotator=Zoë B")
        assert_results_hidden(client, judged_run)
        assert client.post("api/finish").json() == {"in_progress": False}
        assert_results_visible(client)
        assert post_label(client, judged_run, "zoë b") == 409
        client.get("label?annotator=bo")  # The next annotator uses the same browser.
        assert_results_hidden(client, judged_run)
        assert post_label(client, judged_run, "bo") == 204
        assert_results_hidden(reader, judged_run)
        reader.post("api/reveal", json={"annotator": "cy"})
        assert_results_visible(reader)
        assert [entry["name"] for entry in reader.get("api/cases").json()["existing_annotators"]] == ["bo", "zoë b"]


@pytest.mark.parametrize("opens_file", [False, True])
def test_anonymous_reveal_locks_the_browser_and_existing_labels(judged_run, opens_file):
    save_answers(judged_run, "ada", [True] * 12, CHECK_NAMES)
    with lookaway.view(judged_run) as viewer, create_client(viewer) as client, create_client(viewer) as other_client:
        assert "verdict-gate" in client.get("/").text
        if opens_file:
            assert client.get("scorecard.json", headers={"Sec-Fetch-Dest": "document"}).is_success
        else:
            assert client.post("api/reveal", json={}).is_success
        assert "verdict-gate" not in client.get("/").text
        assert post_label(client, judged_run, "bo") == post_label(other_client, judged_run, "ada") == 409
        assert post_label(other_client, judged_run, "bo") == 204


def test_finishing_without_labels_returns_to_the_report_and_locks_nothing(judged_run):
    with serve_to_client(judged_run) as client:
        client.get("label?annotator=ada")
        assert_results_hidden(client, judged_run)
        client.post("api/finish")
        assert_results_visible(client)
        assert post_label(client, judged_run, "ada") == 204


def test_regenerated_video_can_be_labelled_after_a_reveal(judged_run, tmp_path):
    with serve_to_client(judged_run) as client:
        client.post("api/reveal", json={"annotator": "ada"})
        write_video(video_path := tmp_path / "new.mp4", create_indexed_frames(3), 8)
        checks = [Check(name="hidden", question="Was it hidden?", answer=True)]
        write_run(
            judged_run, [create_case(f"c{index:02}", 1, clip=Clip(video_path), checks=checks) for index in range(12)]
        )
        assert client.get("scorecard.json").status_code == 403
        assert post_label(client, judged_run, "ada") == 204


def test_blind_server_never_reveals_results(judged_run):
    save_answers(judged_run, "ada", [True] * 12, CHECK_NAMES)
    with serve_to_client(judged_run, blind=True) as client:
        client.get("label?annotator=ada")
        assert client.post("api/finish").status_code == 403
        assert client.post("api/reveal", json={"annotator": "ada"}).status_code == 403
        assert_results_hidden(client, judged_run)
        assert client.get(lookaway.load(judged_run).cases[0].video_file).is_success


def test_read_only_run_with_partial_labels_can_be_browsed(judged_run, monkeypatch):
    save_answers(judged_run, "ada", [True])
    monkeypatch.setattr(os, "access", lambda *_: False)  # File modes would not restrict a test that runs as root.
    with serve_to_client(judged_run) as client:
        assert_results_visible(client)


def test_served_comparison_hides_results_then_includes_new_labels(judged_run, tmp_path):
    assert lookaway.compare(judged_run, out=tmp_path / "comparison").agreement is None
    with lookaway.view(tmp_path / "comparison") as viewer, create_client(viewer) as client:
        (site_path,) = set(re.findall('href="(runs/[^"]+)"', client.get("/").text))
        assert client.post(f"{site_path}api/labels", json=build_label(judged_run)).is_success
        with create_client(viewer) as other_client:
            assert other_client.get("leaderboard.csv").headers["location"] == f"/{site_path}label"
        client.post(f"{site_path}api/reveal", json={"annotator": "ada"})
        assert "ada, 1 case" in client.get("/").text and len(read_labels(judged_run)) == 1
        assert client.get("comparison.json").json()["agreement"]["annotators"] == {"ada": 1}
