"""The server of `lookaway view`: which files it serves, which requests it accepts and how it stores labels."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.clips import create_indexed_frames
from support.dataset import write_json
from support.labelling import build_label, serve_to_client
from support.runs import create_case, write_run

import lookaway
from lookaway.results import load_exhibits
from lookaway.results.labels import read_labels
from lookaway.runner.summary import Check
from lookaway.video import Clip, write_video

SAMPLE_DIRECTORY = Path(__file__).with_name("samples")
CHECK_FIELDS = {"name": "hidden", "question": "Was it hidden?", "answer": True}


@pytest.fixture
def client(judged_run):
    with serve_to_client(judged_run) as http_client:
        yield http_client


def test_only_files_listed_in_the_scorecard_are_served(client, judged_run, tmp_path):
    first_case = lookaway.load(judged_run).cases[0]
    range_response = client.get(first_case.video_file, headers={"Range": "bytes=4-7"})
    assert (range_response.status_code, range_response.content) == (206, b"ftyp")
    assert "SECRET" in client.get(first_case.exhibits_file).text and client.get("scorecard.json").is_success
    (judged_run / "notes.txt").write_text("private")
    (judged_run / "per_case_metrics.jsonl").unlink()
    (judged_run / "per_case_metrics.jsonl").symlink_to(tmp_path / "clip.mp4")
    unlisted_paths = ("notes.txt", ".lookaway-files.json", "report", "%00")
    external_paths = ("%2e%2e/clip.mp4", "report/..%2f..%2fclip.mp4", f"%2f{tmp_path}/clip.mp4")
    for path in (*unlisted_paths, *external_paths, "per_case_metrics.jsonl"):
        assert client.get(path).status_code == 404, path


def test_cross_origin_requests_are_rejected(client, judged_run):
    for headers in (
        {"Host": "other.test"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert client.get("scorecard.json", headers=headers).status_code == 403
        assert client.post("api/labels", json=build_label(judged_run), headers=headers).status_code == 403
    assert client.post("api/labels", content=json.dumps(build_label(judged_run))).status_code == 415
    assert not read_labels(judged_run)


def test_invalid_labels_are_rejected(client, judged_run):
    for overrides, expected_status in (
        ({"annotator": "../x"}, 400),
        ({"answer": "yes"}, 400),
        ({"case_id": "x"}, 409),
        ({"name": "x" * 200_000}, 413),
    ):
        assert client.post("api/labels", json=build_label(judged_run) | overrides).status_code == expected_status
    assert client.get("api/cases?annotator=..").status_code == 400 and not read_labels(judged_run)


def test_labelling_api_returns_shuffled_cases_without_verdicts(client):
    assert "Blind labelling" in client.get("/?annotator=ada", follow_redirects=True).text
    cases = client.get("api/cases?annotator=ada").json()["cases"]
    assert len({json.dumps(entry | {"case_id": ""}) for entry in cases}) == 1  # The verdicts of these cases differ.
    case_ids = [entry["case_id"] for entry in cases]
    assert case_ids != sorted(case_ids)


def test_served_comparison_includes_its_runs(judged_run, tmp_path):
    lookaway.compare(judged_run, out=tmp_path / "comparison")
    with serve_to_client(tmp_path / "comparison") as client:
        (site_path,) = set(re.findall('href="(runs/[^"]+)"', client.get("/").text))
        assert "c00" in client.get(site_path).text
        assert client.get("leaderboard.csv").is_success and client.get(".lookaway-files.json").status_code == 404
        assert client.get(f"{site_path}?annotator=ada", follow_redirects=True).url.path == f"/{site_path}label"
        assert client.post(f"{site_path}api/labels", json=build_label(judged_run)).is_success
        assert read_labels(judged_run) and client.get("leaderboard.csv").is_redirect


def test_run_urls_in_a_comparison_do_not_depend_on_rank(tmp_path):
    write_video(video_path := tmp_path / "clip.mp4", create_indexed_frames(2), 8)
    case_fields = {"clip": Clip(video_path), "checks": [Check(**CHECK_FIELDS)]}

    def get_site_paths(scores):
        runs = [
            write_run(tmp_path / name, [create_case("c00", score, **case_fields)]) for name, score in scores.items()
        ]
        lookaway.compare(runs, out=tmp_path / "comparison")
        with serve_to_client(tmp_path / "comparison") as client:
            links = re.findall(r'href="(runs/[^"]+)"[^>]*>(\w)', client.get("/").text)
            assert "Blind labelling" in client.get("/?annotator=ada", follow_redirects=True).text
            for site_path, _ in links:
                client.cookies.clear()
                client.get(f"{site_path}label?annotator=ada")
                assert client.get("/").headers["location"] == f"/{site_path}label"
        return {name: site_path for site_path, name in links}

    assert get_site_paths({"a": 0, "b": 1}) == get_site_paths({"a": 1, "b": 0}) != {}


def test_concurrent_labels_through_two_servers_are_all_saved(client, judged_run):
    template = build_label(judged_run)
    labels = [
        template | {"annotator": annotator, "case_id": f"c{index:02}", "name": check_name}
        for index in range(12)
        for check_name in ("hidden", "melted")
        for annotator in ("ada", "bo")
    ]
    with serve_to_client(judged_run) as other_client, ThreadPoolExecutor(8) as pool:

        def post_label(index):
            return (other_client if index % 3 == 1 else client).post("api/labels", json=labels[index]).status_code

        assert set(pool.map(post_label, range(len(labels)))) == {204}
    assert len(read_labels(judged_run)) == 48 and lookaway.agreement(judged_run).annotators == {"ada": 12, "bo": 12}


def test_directories_from_earlier_releases_are_served():
    for name, expected_text in (
        ("first-stevo", "melt_curtain"),
        ("labelled", "sample, 1 case"),
        ("compared", "2 runs"),
    ):
        with serve_to_client(SAMPLE_DIRECTORY / name) as client:
            assert expected_text in client.get("/").text
    labelled_run = SAMPLE_DIRECTORY / "labelled"
    assert lookaway.agreement(labelled_run).judge[0].false_positives == 1
    (events,) = load_exhibits(labelled_run, lookaway.load(labelled_run).cases[0])
    assert events.bands[0].label == "opens"


def test_commands_fail_without_labels_or_a_run_and_print_agreement_otherwise(judged_run, tmp_path, run_command):
    assert run_command("agreement", judged_run)[0] == run_command("view", tmp_path / "missing")[0] == 1
    assert "PPI++" in run_command("agreement", SAMPLE_DIRECTORY / "labelled")[1]


def test_label_does_not_apply_to_an_edited_question(client, judged_run, tmp_path):
    def rewrite_check(**overrides):
        """Write the run again with a modified check. Return the answer that the page displays, and the agreement."""
        check = Check(**CHECK_FIELDS | overrides)
        write_run(
            judged_run,
            [create_case(f"c{index:02}", 1, clip=Clip(tmp_path / "clip.mp4"), checks=[check]) for index in range(12)],
        )
        cases = client.get("api/cases?annotator=ada").json()["cases"]
        (question,) = next(entry["questions"] for entry in cases if entry["case_id"] == "c00")
        return question.get("answer"), lookaway.agreement(judged_run)

    assert client.post("api/labels", json=build_label(judged_run)).is_success
    for overrides in ({"item": "renumbered"}, {"question": "Was it shown?"}):
        answer, agreement = rewrite_check(**overrides)
        assert answer is None and not agreement.judge and "1 of the labels" in agreement.notes[0]
    assert client.post("api/labels", json=build_label(judged_run) | {"question": "Was it hidden?"}).status_code == 409
    assert client.post("api/labels", json=build_label(judged_run, answer=False)).is_success
    answer, agreement = rewrite_check()
    assert answer is True and agreement.judge[0].true_positives == 1


def test_invalid_file_in_label_directory_is_skipped_and_reported(client, judged_run):
    client.post("api/labels", json=build_label(judged_run))
    (judged_run / "labels/ada/partial.json").touch()
    write_json(judged_run / "labels/notes.json", {"todo": 1})
    client.post("api/reveal", json={"annotator": "ada"})
    assert client.get("/").is_success and client.get("api/cases?annotator=ada").is_success
    agreement = lookaway.compare(judged_run).agreement
    assert agreement.annotators == {"ada": 1}
    assert "partial.json" in agreement.notes[0] and "notes.json" in agreement.notes[0]


def test_non_utf8_case_id_can_be_labelled_and_missing_video_is_reported(judged_run, tmp_path):
    checks = [Check(**CHECK_FIELDS)]
    cases = [
        create_case("caf\udce9", 1, clip=Clip(tmp_path / "clip.mp4"), checks=checks),
        create_case("missing", 1, checks=checks),
    ]
    run_directory = write_run(tmp_path / "other-run", cases)
    with serve_to_client(run_directory) as client:
        (entry,) = client.get("api/cases").json()["cases"]
        body = json.dumps(build_label(run_directory, "Zoë", entry["case_id"]))
        assert client.post("api/labels", content=body, headers={"Content-Type": "application/json"}).is_success
    agreement = lookaway.agreement(run_directory, annotators="ZOE\u0308")
    assert agreement.annotators == {"zoë": 1} and "no video to label: missing" in agreement.notes[0]
