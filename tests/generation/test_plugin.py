"""A hosted model from another package, which inherits the handling of paid jobs."""

import functools
import os
import shutil
import time
from pathlib import Path
from typing import override

import pytest
from support.dataset import run_cli
from support.generation_commands import add_tasks, build_generate_arguments, create_model, generate_stevo
from support.video_service import VIDEO_BASE64, JsonRequestHandler, start_video_service

import lookaway


class AcmeHandler(JsonRequestHandler):
    @override
    def do_POST(self):
        body = self.read_json()
        if self.server.error_statuses:
            return self.send_json({}, self.server.error_statuses.pop(0))
        self.server.jobs.append(body)
        return self.send_json({"id": str(len(self.server.jobs))})

    @override
    def do_GET(self):
        status = self.server.get_status(int(self.path.rpartition("/")[2]))
        self.send_json({"status": status, "video": VIDEO_BASE64, "reason": "unsafe"})


@pytest.fixture
def acme_server(tmp_path, monkeypatch):
    """Install the `acme` plug-in, and yield the loopback server of its video service."""
    metadata_directory = tmp_path / "site/acme_video-1.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Name: acme-video\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[lookaway.generators]\nacme = acme_video:AcmeBackend\n")
    shutil.copy(Path(__file__).parents[1] / "support/acme_video.py", tmp_path / "site")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    with start_video_service(AcmeHandler) as server:
        entry = {"type": "api", "provider": "acme", "base_url": server.url, "poll_interval": 0.01}
        server.get_status = lambda job_number: "done"
        server.write_config = lambda **changes: create_model(tmp_path / "model", **entry | changes)
        yield server


def test_plugin_generates_through_the_command_line_after_http_429(acme_server, stevo):
    add_tasks(stevo, "first")
    acme_server.error_statuses = [429]
    assert run_cli(*build_generate_arguments(stevo, acme_server.write_config(guidance=7))).returncode == 0
    (job,) = acme_server.jobs
    assert (job["prompt"], job["guidance"], job["model_id"]) == ("first", 7, "acme-1")
    assert (stevo.video_directory / "a.mp4").exists()


def test_plugin_config_rejects_an_unknown_key(acme_server, stevo):
    with pytest.raises(lookaway.LookawayError, match=r"unknown keys: guidence.*guidance"):
        generate_stevo(stevo, acme_server.write_config(guidence=7))


@pytest.mark.parametrize("status", [502, 504, 524])
def test_submission_with_a_gateway_error_is_not_repeated(acme_server, stevo, status):
    add_tasks(stevo, "first")
    acme_server.error_statuses = [status]
    for _ in range(2):
        assert "may have been paid for" in generate_stevo(stevo, acme_server.write_config()).problems[0]
    assert not acme_server.jobs


def test_interrupted_job_is_fetched_by_the_next_command(acme_server, stevo):
    add_tasks(stevo, "first")
    acme_server.get_status = lambda job_number: "running"
    assert "repeat the command" in generate_stevo(stevo, acme_server.write_config(timeout=1)).problems[0]
    acme_server.get_status = lambda job_number: "done"
    result = generate_stevo(stevo, acme_server.write_config())
    assert (result.problems, result.made, len(acme_server.jobs)) == ([], ["a"], 1)


def test_plugin_key_identifies_the_model_without_being_listed(acme_server, stevo):
    add_tasks(stevo, "first", "second")
    assert generate_stevo(stevo, acme_server.write_config(), only="a").ok
    with pytest.raises(lookaway.LookawayError, match=r"has changed \(guidance\)"):
        generate_stevo(stevo, acme_server.write_config(guidance=7), only="b")
    assert generate_stevo(stevo, acme_server.write_config(guidance=5, poll_interval=0.02, rpm_limit=6000)).made == ["b"]


@pytest.mark.parametrize("change", [{"guidance": 7}, {"seconds": 4}])
def test_pending_job_is_neither_resubmitted_nor_credited_to_a_changed_model(acme_server, stevo, change):
    add_tasks(stevo, "first")
    acme_server.get_status = lambda job_number: "running"
    assert not generate_stevo(stevo, acme_server.write_config(timeout=1)).ok
    acme_server.get_status = lambda job_number: "done"
    with pytest.raises(lookaway.LookawayError, match="paid jobs were submitted for a"):
        generate_stevo(stevo, acme_server.write_config(**change))
    assert len(acme_server.jobs) == 1
    assert (
        generate_stevo(stevo, acme_server.write_config(**change), overwrite=True).made == ["a"]
        and len(acme_server.jobs) == 2
    )
    assert (
        generate_stevo(stevo, acme_server.write_config(), overwrite=True).made == ["a"] and len(acme_server.jobs) == 2
    )


def test_pending_job_is_fetched_from_a_new_url_with_assume_same_model(acme_server, stevo):
    add_tasks(stevo, "first")
    acme_server.get_status = lambda job_number: "running"
    assert not generate_stevo(stevo, acme_server.write_config(timeout=1)).ok
    acme_server.get_status = lambda job_number: "done"
    config_path = acme_server.write_config(base_url=f"{acme_server.url}/v2")
    assert generate_stevo(stevo, config_path, assume_same_model=True).made == ["a"] and len(acme_server.jobs) == 1


def test_hung_service_receives_no_further_jobs(acme_server, stevo):
    add_tasks(stevo, *"12345678")
    acme_server.get_status = lambda job_number: "running"
    assert len(generate_stevo(stevo, acme_server.write_config(timeout=1, poll_interval=0.2)).left) == 8
    assert len(acme_server.jobs) <= 6
    acme_server.get_status = lambda job_number: "done"
    assert generate_stevo(stevo, acme_server.write_config()).ok and len(acme_server.jobs) == 8


def test_queued_job_does_not_time_out_while_other_jobs_finish(acme_server, stevo):
    add_tasks(stevo, *"1234")
    start_time = functools.cache(time.monotonic)
    acme_server.get_status = lambda job_number: (
        "done" if time.monotonic() - start_time() > job_number * 0.8 else "running"
    )
    assert generate_stevo(stevo, acme_server.write_config(timeout=2, poll_interval=0.2)).ok
