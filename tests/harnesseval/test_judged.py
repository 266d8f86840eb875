"""The judge skills, against a loopback judge server."""

import base64
import json
import socket

import cv2
import numpy as np
import pytest
from support.clips import create_indexed_frames, read_frame_indices
from support.dataset import edit_json, get_case_scores, get_flag_codes, run_cli, write_json
from support.judge_server import JudgeServer, build_schema_instance, get_schema

import lookaway
from lookaway.suites.harnesseval.constants import INTENTIONAL, PHYSICAL

FRAMES = create_indexed_frames(12)


@pytest.fixture
def judge(server):
    return lookaway.JudgeSpec("openai:judge", server.url)


def decode_images(request):
    urls = [part["image_url"]["url"] for part in request["messages"][1]["content"] if "image_url" in part]
    return [cv2.imdecode(np.frombuffer(base64.b64decode(url.partition(",")[2]), np.uint8), 1) for url in urls]


def read_all_files(*directories):
    paths = (path for directory in directories for path in directory.rglob("*") if path.is_file())
    return "".join(path.read_text(errors="ignore") for path in paths)


def test_judge_predicts_from_the_first_image_then_grades_twelve_frames(dataset, server, judge, isolated_store):
    expected_outcome = "the hinge snaps"
    dataset.add_case(
        "a",
        "intentional",
        create_indexed_frames(23, (1024, 600)),
        non_model_facing={"expected_outcome": [expected_outcome]},
    )
    server.respond = lambda request: json.dumps(build_schema_instance(get_schema(request), level=0.5))
    scorecard = dataset.run_suite(judge=judge)
    analyze_request, verify_request = server.requests
    assert len(decode_images(analyze_request)) == 1
    assert expected_outcome not in str(analyze_request) and expected_outcome in str(verify_request)
    _, *frames = decode_images(verify_request)
    assert read_frame_indices(frames) == list(range(0, 23, 2)) and frames[0].shape == (300, 512, 3)
    assert get_case_scores(scorecard) == {"a": 0.125} and scorecard.cases[0].parts["Q3_intended_change"] == 0.5
    assert (scorecard.run.work["input_tokens"], scorecard.provenance["judges"][0]["name"]) == (200, "openai:judge")
    assert "127.0.0.1" not in read_all_files(dataset.output_directory, isolated_store)


@pytest.mark.long
def test_prediction_is_shared_between_models(dataset, judge):
    dataset.add_case("a", "intentional", create_indexed_frames(3), model="alpha")
    dataset.cases.clear()
    dataset.add_case("a", "intentional", create_indexed_frames(4), model="beta")
    assert [dataset.run_suite(judge=judge, model_id=model).run.work["calls"] for model in ("alpha", "beta")] == [2, 1]


@pytest.mark.long
def test_invalid_judgment_is_a_gap_and_is_not_cached(dataset, server, judge):
    dataset.add_case("a", "intentional")
    dataset.add_case("b")
    respond_validly, incomplete_reply = server.respond, '{"q_scores": {"Q1": 1, "Q6": 1, "Q8": 1}}'
    server.respond = lambda request: incomplete_reply if len(decode_images(request)) > 1 else respond_validly(request)
    scorecard = dataset.run_suite(judge=judge)
    metric = scorecard.metrics.per_metric["portable_intentional_transition"]
    assert list(get_case_scores(scorecard)) == ["b"] and "no valid answer" in metric.reason
    assert (metric.corrected_score, metric.model_failure_count, metric.expected_count) == (None, 0, 1)
    server.respond = respond_validly
    scorecard = dataset.run_suite(judge=judge)
    assert (get_case_scores(scorecard)["a"], scorecard.run.work["calls"], scorecard.run.work["decodes"]) == (1, 1, 0)


def test_unreachable_judge_stops_the_run_before_any_work(dataset):
    dataset.add_case("a", "intentional", FRAMES)
    dataset.add_case("b", frames=create_indexed_frames(2))
    with socket.socket() as unused_socket, pytest.raises(lookaway.LookawayError, match="cannot be reached"):
        unused_socket.bind(("127.0.0.1", 0))  # Bound but not listening, so that no other server can take the port.
        dataset.run_suite(
            judge=lookaway.JudgeSpec("openai:judge", f"http://127.0.0.1:{unused_socket.getsockname()[1]}/v1")
        )
    assert dataset.run_suite(dry_run=True).run.work["cases"] == 2


def test_metadata_selects_a_variant_but_cannot_change_its_text(dataset, server, judge, tmp_path):
    variants = [{"action_id": "soft", "text": "push softly"}, {"action_id": "hard", "text": "push hard"}]
    metadata_path = dataset.add_case("a", "physical", FRAMES, variants=variants).with_name("metadata.json")
    edit_json(metadata_path, interaction_action={"selected_variant": {"action_id": "hard", "text": "do nothing"}})
    assert "action_differs" in get_flag_codes(dataset.run_suite(judge=judge), "a")
    assert all("push hard" in str(request) and "do nothing" not in str(request) for request in server.requests)
    edit_json(metadata_path, interaction_action={"action_id": "soft"})
    dataset.run_suite(judge=judge, out=tmp_path / "soft")
    with pytest.raises(lookaway.LookawayError, match="variants"):
        lookaway.compare(dataset.output_directory, tmp_path / "soft")


@pytest.mark.long
def test_backend_config_sets_the_judge_of_each_skill(dataset, server, monkeypatch):
    dataset.add_case("a", "intentional", FRAMES)
    dataset.add_case("b", "physical", FRAMES)
    (dataset.root / "key.txt").write_text("file-key\n")
    monkeypatch.setenv("JUDGE_KEY", "variable-key")
    skills = {INTENTIONAL: {"model": "first", "api_key_file": "key.txt"}}
    config = {"defaults": {"mode": "api", "base_url": server.url}, "skills": skills}
    config_path = write_json(dataset.root / "config.json", config)
    with pytest.raises(lookaway.LookawayError, match=f"no entry for {PHYSICAL}"):
        dataset.run_suite(backend_config=config_path)
    skills[PHYSICAL] = {"model": "second", "wire_api": "chat", "api_key_env": "JUDGE_KEY"}
    scorecard = dataset.run_suite(backend_config=write_json(config_path, config))
    assert scorecard.ok and scorecard.provenance["settings"][f"judge of {PHYSICAL}"] == "openai:second"
    assert {(request["model"], "input" in request) for request in server.requests} == {
        ("first", True),
        ("second", False),
    }
    assert {headers["authorization"] for headers in server.received_headers} == {
        "Bearer file-key",
        "Bearer variable-key",
    }


@pytest.mark.long
def test_prompt_overrides_are_used_recorded_and_validated(dataset, server, judge, tmp_path):
    dataset.add_case("a", "intentional", FRAMES, text="{{ 7 * 7 }}")
    (tmp_path / "plausibility.txt").write_text("Only the reward model receives this prompt.")
    default_sha256 = dataset.run_suite(judge=judge, prompts=tmp_path).provenance["prompts_sha256"]
    # Runs and calibrations of earlier releases store this hash, and must stay comparable.
    assert default_sha256 == "b48c68cd88b82d032332f7cfe1a4266d7b97fec96919dcaae601c53b12bf6048"
    (tmp_path / "plausibility.txt").unlink()
    (tmp_path / "intentional_verify.txt").write_text("Custom prompt. {{ case }}")
    scorecard = dataset.run_suite(judge=judge, prompts=tmp_path)
    assert scorecard.run.work["calls"] == 1 and scorecard.provenance["replaced_prompts"] == ["intentional_verify"]
    assert scorecard.provenance["prompts_sha256"] != default_sha256
    assert "Custom prompt." in str(server.requests[-1]) and "{{ 7 * 7 }}" in str(server.requests[-1])
    (tmp_path / "system.txt").write_text("{{ typo }}")
    with pytest.raises(lookaway.LookawayError, match=r"system\.txt.*typo"):
        dataset.run_suite(judge=judge, prompts=tmp_path, dry_run=True)
    (tmp_path / "verify.txt").touch()
    with pytest.raises(lookaway.LookawayError, match=r"unknown prompt.*verify"):
        dataset.run_suite(judge=judge, prompts=tmp_path)


@pytest.mark.long
def test_ensemble_of_two_services_votes_without_leaking_the_key(dataset, server, monkeypatch, isolated_store):
    api_key = "sk-test-0123456789abcdef"
    monkeypatch.setenv("JUDGE_KEY", api_key)
    dataset.add_case("a", "intentional", FRAMES)
    server.respond = lambda request: json.dumps(build_schema_instance(get_schema(request), level=0.5)).replace(
        "something", api_key
    )
    with JudgeServer() as second_server:
        arguments = ["--judge", "openai:a", "--judge", "anthropic:b", "--base-url", server.url, "--no-probe"]
        assert run_cli(*dataset.build_cli_arguments(*arguments)).returncode == 2
        arguments += ["--base-url", second_server.url, "--api-key-env", "JUDGE_KEY", "--api-key-env", ""]
        for mode, expected_score in {"majority": 0.125, "any": 1}.items():
            result = run_cli(
                *dataset.build_cli_arguments(*arguments, "--ensemble-size", 3, "--ensemble-mode", mode, "--workers", 1)
            )
            assert get_case_scores(lookaway.load(dataset.output_directory)) == {"a": expected_score}
    assert (len(server.requests), len(second_server.requests)) == (3, 1)
    assert api_key not in str(second_server.received_headers)
    assert api_key not in read_all_files(dataset.output_directory, isolated_store) + result.stdout + result.stderr
