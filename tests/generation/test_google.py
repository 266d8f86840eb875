"""Veo and Omni through Google's SDK, against a loopback server."""

import base64
import shutil
import subprocess
import threading
import time
from itertools import count
from pathlib import Path
from typing import override
from unittest.mock import Mock

import pytest
from support.dataset import LOOKAWAY_COMMAND
from support.generation_commands import build_generate_arguments, create_model, generate_stevo, read_records
from support.video_service import VIDEO_BASE64, JsonRequestHandler, start_video_service

import lookaway
from lookaway.generation.backends.base import BackendContext
from lookaway.generation.backends.windowed import WindowedBackend
from lookaway.generation.registry import read_video_model
from lookaway.generation.work_item import GenerationWorkItem, decode_all_frames
from lookaway.runner.generation_tasks import GenerationTask, GenerationWindow

API_KEY = "AIza-test-0123456789"
veo_only = pytest.mark.parametrize("google_server", ["google_veo"], indirect=True)
omni_only = pytest.mark.parametrize("google_server", ["google_omni"], indirect=True)


class GoogleHandler(JsonRequestHandler):
    @override
    def do_GET(self):
        if ":download" in self.path:
            return self.send_json({}, 302, Location=f"{self.server.download_url}/video")
        return self.send_job_status(self.path.partition("?")[0].rpartition("/")[2])

    @override
    def do_POST(self):
        body, server = self.read_json(), self.server
        server.request_headers.append(str(self.headers))
        if "fetchPredictOperation" in self.path:
            return self.send_job_status(body["operationName"])
        if status := server.error_statuses and server.error_statuses.pop(0):
            return self.send_json({"error": {"code": status, "message": f"error for {API_KEY}"}}, status)
        server.jobs.append(body)
        if server.state == "disconnect":
            return self.connection.close()
        job_id = f"job{len(server.jobs)}"
        if "interactions" in self.path:
            return self.send_json({"id": job_id, "status": "in_progress"})
        return self.send_json({"name": f"projects/p/locations/l/publishers/google/models/v/operations/{job_id}"})

    def send_job_status(self, job_id):
        state, video = self.server.state, self.server.video_base64
        self.server.poll_event.set()
        if state == "not_found":
            return self.send_json({"error": {"code": 404, "message": "no such job"}}, 404)
        if "operations" in job_id:
            response = {"raiMediaFilteredCount": 1, "raiMediaFilteredReasons": ["unsafe"]}
            if state == "completed":
                response = {"videos": [{"bytesBase64Encoded": video, "mimeType": "video/mp4"}]}
            return self.send_json({"name": job_id, "done": state != "in_progress", "response": response})
        part = {"type": "text", "text": "unsafe"}
        if state == "completed":
            part = {"type": "video", "data": video, "mime_type": "video/mp4"}
        elif state == "completed_with_uri":
            state, part = "completed", {"type": "video", "uri": "https://127.0.0.1/v1/files/abc:download"}
        return self.send_json({"id": job_id, "status": state, "steps": [{"type": "model_output", "content": [part]}]})


@pytest.fixture(params=["google_veo", "google_omni"])
def google_server(request, stevo, tmp_path, monkeypatch):
    """Yield a loopback Veo or Omni server, with functions that configure the model and generate the task `a`."""
    monkeypatch.setenv("MY_KEY", API_KEY)
    stevo.add_task("a", has_video=False)
    with start_video_service(GoogleHandler) as server:
        server.state, server.video_base64 = "completed", VIDEO_BASE64
        server.request_headers, server.poll_event = [], threading.Event()
        entry = {"type": "api", "provider": request.param, "base_url": server.url}
        entry |= {"poll_interval": 0.01, "api_key_env": "MY_KEY"}
        entry |= {"project": "p"} if request.param == "google_veo" else {}
        server.write_config = lambda **changes: create_model(tmp_path / "model", **entry | changes)
        server.generate_videos = lambda overwrite=False, **changes: generate_stevo(
            stevo, server.write_config(**changes), overwrite=overwrite, workers=1
        )
        yield server


def test_video_is_generated_after_http_429(google_server, stevo):
    google_server.error_statuses = [429]
    assert google_server.generate_videos().made == ["a"] and google_server.generate_videos().kept == ["a"]
    (job,) = google_server.jobs
    assert "A curtain hides it" in str(job) and "image/png" in str(job) and API_KEY in google_server.request_headers[0]
    assert read_records(stevo.video_directory)[0]["service_model_id"].startswith(("veo", "gemini-omni"))


@pytest.mark.long
def test_job_is_fetched_after_a_timeout_and_after_sigkill(google_server, stevo, monkeypatch):
    google_server.state = "in_progress"
    with monkeypatch.context() as patch:  # The clock is simulated, so that no HTTP request can time out instead.
        patch.setattr("lookaway.generation.backends.hosted.time", Mock(monotonic=count(step=1000).__next__))
        assert "repeat the command" in google_server.generate_videos().problems[0]
    google_server.poll_event.clear()
    with subprocess.Popen(
        [*LOOKAWAY_COMMAND, *build_generate_arguments(stevo, google_server.write_config())]
    ) as process:
        assert google_server.poll_event.wait(60)
        process.kill()
    google_server.state = "completed"
    assert google_server.generate_videos().made == ["a"] and len(google_server.jobs) == 1


@veo_only
def test_directory_and_paid_job_of_release_0_2_0_are_continued_unless_the_model_changed(google_server, stevo):
    shutil.rmtree(stevo.task_directory)
    for task_id, prompt in {"a": "first", "b": "second"}.items():
        stevo.add_task(task_id, has_video=False, has_first_frame=False, prompts={"video_WM": prompt})
    shutil.copytree(Path(__file__).with_name("samples") / "0.2.0-veo", stevo.video_directory)
    (stevo.video_directory / "a.mp4").write_bytes(base64.b64decode(VIDEO_BASE64))
    for key, value in {"seconds": 4, "model_id": "veo-3.1-fast-generate-001"}.items():
        with pytest.raises(lookaway.LookawayError, match=rf"has changed \({key}"):
            google_server.generate_videos(**{key: value})
    result = google_server.generate_videos()
    assert (result.kept, result.made, google_server.jobs) == (["a"], ["b"], [])


def test_submission_with_a_lost_reply_is_repeated_only_with_overwrite(google_server):
    google_server.state = "disconnect"
    for _ in range(2):
        assert "may have been paid for" in google_server.generate_videos().problems[0] and len(google_server.jobs) == 1
    google_server.state = "completed"
    assert google_server.generate_videos(overwrite=True).made == ["a"]


def test_job_that_the_service_does_not_find_is_resubmitted_with_overwrite(google_server):
    google_server.state = "not_found"
    assert "--only a --overwrite" in google_server.generate_videos().problems[0]
    google_server.state = "completed"
    assert google_server.generate_videos(overwrite=True).made == ["a"]


def test_job_that_was_temporarily_not_found_is_fetched_later(google_server):
    google_server.state = "not_found"
    assert not google_server.generate_videos().ok
    google_server.state = "completed"
    assert google_server.generate_videos().made == ["a"] and len(google_server.jobs) == 1


def test_job_with_an_undecodable_video_is_resubmitted_only_with_overwrite(google_server):
    google_server.video_base64 = VIDEO_BASE64[:400]
    for _ in range(2):
        assert "does not decode" in google_server.generate_videos().problems[0] and len(google_server.jobs) == 1
    google_server.video_base64 = VIDEO_BASE64
    assert google_server.generate_videos(overwrite=True).made == ["a"] and len(google_server.jobs) == 2


def test_each_window_of_a_long_video_is_a_separate_job(google_server, tmp_path):
    model = read_video_model(google_server.write_config(), None)
    backend = WindowedBackend(model.backend_type(model.config, BackendContext(state_directory=tmp_path)))
    task = GenerationTask("a", "a.mp4", "", windows=[GenerationWindow(0, 1, "first"), GenerationWindow(1, 2, "second")])
    ((item, error_message),) = backend.generate_videos([GenerationWorkItem(task, tmp_path / "item")])
    assert (error_message, len(google_server.jobs), len(decode_all_frames(item.temporary_path).timeline)) == (
        None,
        2,
        16,
    )


@omni_only
def test_omni_starts_from_the_first_frame_and_downloads_a_uri_without_leaking_the_key(google_server):
    class DownloadHandler(JsonRequestHandler):
        @override
        def do_GET(self):
            google_server.request_headers.append(str(self.headers))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + base64.b64decode(VIDEO_BASE64))

    with start_video_service(DownloadHandler) as download_server:
        google_server.state, google_server.download_url = "completed_with_uri", download_server.url
        assert google_server.generate_videos().made == ["a"]
    (job,) = google_server.jobs
    assert [API_KEY in headers for headers in google_server.request_headers] == [True, False]
    assert (job["background"], job["response_format"]["duration"]) == (True, "8s")
    assert job["generation_config"] == {"video_config": {"task": "image_to_video"}}


@veo_only
def test_veo_request_disables_audio_and_sets_the_duration(google_server):
    assert google_server.generate_videos(seconds=4).ok
    parameters = google_server.jobs[0]["parameters"]
    assert (parameters["generateAudio"], parameters["durationSeconds"]) == (False, 4)


@veo_only
def test_veo_credentials_are_not_sent_to_a_url_from_the_environment(google_server, monkeypatch):
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", google_server.url)
    monkeypatch.setenv("GOOGLE_API_KEY", API_KEY)
    monkeypatch.setattr("google.auth.default", Mock(side_effect=AssertionError))
    assert google_server.generate_videos(api_key_env=None, base_url=None).ok and API_KEY not in str(
        google_server.request_headers
    )


def test_repeated_overwrite_submits_only_the_remaining_tasks(google_server, stevo):
    stevo.add_task("b", has_video=False)
    assert google_server.generate_videos().ok
    google_server.error_statuses = [None, 400]
    assert [google_server.generate_videos(overwrite=True).made for _ in range(3)] == [["a"], ["b"], ["a", "b"]]


def test_failed_job_reports_its_cause_and_is_resubmitted(google_server):
    google_server.state = "failed"
    assert "unsafe" in google_server.generate_videos().problems[0]
    google_server.state = "completed"
    assert google_server.generate_videos().made == ["a"] and len(google_server.jobs) == 2


def test_rejected_key_stops_all_submissions_and_is_redacted(google_server, stevo):
    stevo.add_task("b", has_video=False)
    google_server.error_statuses = [403]
    result = google_server.generate_videos()
    assert result.left == ["a", "b"] and not google_server.jobs and API_KEY not in str(result)


def test_default_key_is_not_sent_to_a_custom_base_url(google_server, monkeypatch):
    monkeypatch.setenv("GOOGLE_API_KEY", API_KEY)
    assert google_server.generate_videos(api_key_env=None).ok and API_KEY not in str(google_server.request_headers)


@veo_only
def test_rpm_limit_delays_the_second_submission(google_server, stevo, monkeypatch):
    def skip_long_wait(event, timeout=None):
        if timeout and timeout > 5:
            long_waits.append(timeout)
            timeout = 0
        return original_wait(event, timeout)

    stevo.add_task("b", has_video=False)
    long_waits, original_wait = [], threading.Event.wait
    monkeypatch.setattr(threading.Event, "wait", skip_long_wait)
    start_time = time.monotonic()
    assert google_server.generate_videos(rpm_limit=1).ok
    assert long_waits == [pytest.approx(60, abs=time.monotonic() - start_time)]
