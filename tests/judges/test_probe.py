"""`lookaway.probe` against a simulated vision model with injected server faults."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.clips import create_indexed_frames, write_test_video
from support.dataset import run_cli
from support.judge_server import HttpResponse, JudgeServer
from support.simulated_model import SimulatedVisionModel

import lookaway
from lookaway.judges import CallBudget, JudgeClient, open_judge
from lookaway.judges.probe import ProbeResult, RequestShape
from lookaway.judges.probe.colour_parsing import ColourReading, diagnose_readings, parse_colours
from lookaway.judges.probe.session import ProbeSession

JUDGE_CONFIGS = {
    "frames": ("openai", {}),
    "video": ("openai", {"form": "video", "fps": 2}),
    "video without fps": ("openai", {"form": "video"}),
    "gemini": ("gemini", {"fps": 2}),
    "anthropic": ("anthropic", {}),
    "responses": ("responses", {}),
}


@pytest.fixture(scope="module")
def reference_video(tmp_path_factory):
    return write_test_video(
        tmp_path_factory.mktemp("reference") / "reference.mp4", create_indexed_frames(1) * 48, fps=4
    )


@pytest.fixture
def run_probe(server, tmp_path, reference_video):
    """Return a function that probes a server with `fault`, and returns the scorecard and its checks by name."""

    def probe_server(fault, config="frames", seed=0, **options):
        service, settings = JUDGE_CONFIGS[config]
        server.respond = SimulatedVisionModel(server, fault)
        judge = server.build_spec(service, **settings)
        scorecard = lookaway.probe(judge, out=tmp_path / "out", like=reference_video, seed=seed, **options)
        return scorecard, {check["name"]: check for check in scorecard.evaluation.cells}

    return probe_server


@pytest.mark.parametrize(
    ("fault", "config", "check_name", "expected_hint"),
    [
        ("drops media", "video", "media-arrives", "drops video parts"),
        ("drops media", "anthropic", "media-arrives", "drops frames parts"),
        ("needs faststart", "video", "index-at-end", "faststart"),
        ("caches by text", "gemini", "back-to-back", "prompt cache"),
        ("crosstalk", "frames", "heterogeneous-concurrency", "--concurrency 1"),
        ("merges adjacent images", "frames", "adjacent-images", "text between them"),
        ("decoder order", "video", "order-forward", "out of order"),
        ("images first", "video", "video-before-image", "images before video"),
        ("mixed offsets", "gemini", "mixed-media", "frames to the still"),
        ("ignores fps", "gemini", "sampling-rate", "fps is ignored"),
        ("skips frames", "video", "real-length", "skips frames"),
        ("samples twice", "video", "real-length", "samples too few"),
        ("default timestamps", "video", "timing", "default timestamps"),
        ("first image only", "responses", "order-forward", "only the first frame"),
        ("grey", "video", "order-reversed", "vision encoder"),
        ("keeps first 18", "video", "real-length", "last frames are dropped"),
        ("keeps last 18", "frames", "real-length", "earliest frames are dropped"),
    ],
)
def test_server_fault_fails_its_check_with_a_hint(run_probe, fault, config, check_name, expected_hint):
    scorecard, checks = run_probe(fault, config, seed=len(fault))
    assert (scorecard.evaluation.verdict, scorecard.ok) == ("FAIL", False)
    assert checks[check_name]["state"] in ("Mismatch", "WrongOrder", "NotSeen")
    assert expected_hint in checks[check_name]["detail"]
    if fault in ("decoder order", "grey"):
        assert {check["state"] for check in checks.values() if check["evidence"] == "tokens"} == {"Match"}
    if fault == "images first":
        assert checks["mixed-media"]["state"] == "Match"
    if fault == "drops media":
        assert checks["mixed-media-pads"]["state"] == checks["backend-parity"]["state"] == "Skipped"


@pytest.mark.parametrize(
    ("behaviour", "config"),
    [
        *((None, config) for config in ("frames", "video", "responses")),
        ("exactly 8 frames", "video without fps"),
        ("at least 4 frames", "video"),
        ("at most 12 frames", "video without fps"),
        ("template tokens", "frames"),
        ("reasons first", "frames"),
        ("no usage", "frames"),
        ("verbose", "anthropic"),
        ("throttles", "gemini"),
    ],
)
def test_correct_server_passes_the_probe_despite_harmless_variations(run_probe, behaviour, config):
    scorecard, checks = run_probe(behaviour, config, seed=len(behaviour or config))
    assert (scorecard.evaluation.verdict, scorecard.run.problems) == ("PASS", [])
    metrics = scorecard.metrics.leaderboard
    assert (metrics["control_held"], metrics["conc_4_correct"]) == (1, 4)
    assert metrics["legs_passed"] == metrics["legs_asserted"] == len(checks) - metrics["legs_skipped"]
    assert (metrics["legs_skipped"] > 0) == (behaviour in ("exactly 8 frames", "at most 12 frames", "no usage"))


def test_rejected_input_format_is_inconclusive_and_another_format_passes(run_probe, server, reference_video, tmp_path):
    scorecard, checks = run_probe("rejects data uris", "video")
    assert scorecard.evaluation.verdict == "INCONCLUSIVE"
    assert {check["state"] for check in checks.values()} == {"Skipped"}
    assert "does not accept video input" in scorecard.run.error and "--judge-input" in scorecard.run.error
    assert lookaway.probe(server.build_spec(form="input_video"), out=tmp_path / "base64", like=reference_video).ok


def test_control_that_names_the_colours_makes_the_probe_vacuous(run_probe):
    scorecard, _ = run_probe("leaks")
    assert (scorecard.evaluation.verdict, scorecard.metrics.leaderboard["control_held"]) == ("VACUOUS", 0)


@pytest.mark.parametrize(
    "response", [HttpResponse(500), HttpResponse(401), "", HttpResponse(400, {"error": {"message": "Invalid URL"}})]
)
def test_http_error_or_empty_reply_makes_the_probe_inconclusive(server, tmp_path, response):
    server.respond = lambda body: SimulatedVisionModel(server)(body)._replace(text="") if response == "" else response
    assert lookaway.probe(server.build_spec(retries=0), out=tmp_path, frames=4).evaluation.verdict == "INCONCLUSIVE"


def test_unreachable_server_is_inconclusive(tmp_path):
    with JudgeServer() as stopped_server:
        pass
    scorecard = lookaway.probe(stopped_server.build_spec(retries=0), out=tmp_path)
    assert scorecard.evaluation.verdict == "INCONCLUSIVE" and "cannot be reached" in scorecard.run.error


def test_gate_determines_the_required_checks(run_probe, tmp_path):
    def get_verdict(gate_text, fault):
        (tmp_path / "gate.toml").write_text(gate_text)
        return run_probe(fault, "video", gate=tmp_path / "gate.toml")[0].evaluation.verdict

    assert get_verdict('cells = ["real-length"]\njudge = "openai:judge"', "needs faststart") == "PASS"
    assert get_verdict('cells = ["index-at-end"]', "needs faststart") == "FAIL"
    assert get_verdict("cells = []", "decoder order") == "FAIL"
    assert get_verdict('cells = ["group-proportionality"]', "no usage") == "INCONCLUSIVE"
    for gate_text, cause in {
        'cells = ["timeing"]': "mean timing",
        "cells = [": "TOML",
        'cells = []\ninput = "frames"': "for frames",
    }.items():
        with pytest.raises(lookaway.LookawayError, match=rf"gate\.toml.*{cause}"):
            get_verdict(gate_text, None)


@pytest.mark.long
@pytest.mark.parametrize(("fault", "exit_status", "verdict"), [(None, 0, "PASS"), ("grey", 1, "FAIL")])
def test_command_line_reports_the_verdict_and_applies_max_frames(server, tmp_path, fault, exit_status, verdict):
    server.respond = SimulatedVisionModel(server, fault)
    process = run_cli(
        "probe", "--judge", "openai:judge", "--base-url", server.url, "--max-frames", 6, "--out", tmp_path
    )
    scorecard = json.loads((tmp_path / "scorecard.json").read_text())
    assert (process.returncode, scorecard["evaluation"]["verdict"]) == (exit_status, verdict)
    assert max(map(server.count_images, server.requests)) == scorecard["provenance"]["judges"][0]["max_frames"] == 6
    assert re.search(r"order-reversed +\w+ +shown", process.stdout)
    assert verdict in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("reply", "expected_colours", "expected_other_colours"),
    [
        ("Lime green, RED; blue.", "green red blue", ""),
        ("red, red, green, red", "red green red", ""),
        ("First red, a reddish colored green, and red stays", "red green", ""),
        ("It starts with red and green.\nThen blue, yellow", "red green blue yellow", ""),
        ("<think>blue</think>grey", "", "grey"),
        ("blue?</think>yellow", "yellow", ""),
        ("[THINK]red, blue[/THINK]blue, red", "blue red", ""),
        ("<|channel>thought red, blue", "", ""),
        ("Red, green, blue. Wait, that is reversed: blue, green, red.", "blue green red", ""),
    ],
)
def test_parse_colours_reads_the_final_sequence(reply, expected_colours, expected_other_colours):
    assert parse_colours(reply) == (tuple(expected_colours.split()), tuple(expected_other_colours.split()))


@given(
    st.lists(st.sampled_from(["red", "Grey", "blue", ", ", " and ", "<think>", "</think>"]) | st.text()).map("".join)
)
def test_arbitrary_reply_has_a_reading_and_a_diagnosis(reply):
    colours, other_colours = parse_colours(reply, is_still_last=True)
    displayed_colours = ("red", "green", "blue")
    reading = ColourReading(shown=displayed_colours, read=colours, other_colours=other_colours, input_tokens=None)
    assert all(colour in reply.lower().replace("gray", "grey") for colour in colours)
    assert diagnose_readings([reading], [reading] * 4)


def test_probe_result_from_an_earlier_release_loads():
    result = ProbeResult.model_validate_json(Path(__file__).with_name("probe_result_v1.json").read_bytes())
    assert (result.verdict, result.list_server_problems(), result.shape.frames) == ("PASS", [], 3)


def test_guessable_colour_order_is_never_drawn(server):
    session = ProbeSession(JudgeClient(open_judge(server.build_spec()), CallBudget(), 1), RequestShape(False), 3)
    guessable_order = ("red", "green", "blue", "yellow")
    sequences = {session.draw_colours() for _ in range(400)}
    assert len(sequences) == 22 and not {guessable_order, guessable_order[::-1]} & sequences
