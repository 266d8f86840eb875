"""The probe against `transformers serve` with a small real model."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.small_models import SMALL_VISION_LANGUAGE_MODEL

import lookaway
from lookaway.weights import fetch_weights

pytestmark = pytest.mark.models


@pytest.fixture(scope="module")
def build_judge_spec():
    """Start a loopback server, and yield a function that returns its `JudgeSpec` for a judge input format."""
    model_directory = fetch_weights(SMALL_VISION_LANGUAGE_MODEL).path
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", model_directory]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            for _ in range(900):
                assert process.poll() is None, f"transformers serve exited with status {process.returncode}"
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(1)
            no_image_splitting = {"chat_template_kwargs": {"do_image_splitting": False}}
            yield lambda input_format: lookaway.JudgeSpec(
                f"openai:{model_directory}",
                f"http://127.0.0.1:{port}/v1",
                form=input_format,
                extra_body=no_image_splitting,
            )
        finally:
            os.killpg(process.pid, signal.SIGKILL)  # The model runs in a child process.


def get_check_states(scorecard):
    """Return the state of each probe check by name, and print the details for pytest's failure report."""
    for check in (*scorecard.evaluation.cells, scorecard.evaluation.control):
        print(check["name"], check["state"], check["detail"])
    return {check["name"]: check["state"] for check in scorecard.evaluation.cells}


def test_probe_passes_with_frames_and_fails_when_the_server_drops_the_video(build_judge_spec, tmp_path):
    """Both input formats share one test, so that parallel test processes do not each start a server."""
    # The gate limits the probe to `media-arrives` and the two order checks. One frame takes three CPU seconds.
    (gate_path := tmp_path / "gate.toml").write_text('cells = ["media-arrives"]')
    scorecard = lookaway.probe(build_judge_spec("frames"), out=tmp_path / "frames", gate=gate_path, seed=0)
    check_states = get_check_states(scorecard)
    assert {check["state"] for check in scorecard.evaluation.cells if check["evidence"] == "tokens"} == {"Match"}
    assert check_states["order-forward"] == check_states["order-reversed"] == "Match"
    assert scorecard.evaluation.control["state"] == "Match"

    scorecard = lookaway.probe(build_judge_spec("input_video"), out=tmp_path / "video", seed=0)
    assert (get_check_states(scorecard)["media-arrives"], scorecard.evaluation.verdict) == ("Mismatch", "FAIL")
    assert "the server drops input_video parts" in scorecard.run.error
