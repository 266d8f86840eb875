"""Workloads that call lookaway from Python.

Each `prepare_*` function performs its imports, and returns the function to time. The imports are local so that a
process loads, and is charged the memory of, only what its workload needs.
"""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import lookaway
from benchmarks.timing import MissingDependencyError, ResourceUsage

LOOKAWAY_COMMAND = [sys.executable, "-m", "lookaway"]

_EMBEDDING_BATCH_SIZE = 32


def subsample_pixels(frames):
    """Return every 16th row and column of `frames`, which suffices to compare two video readers."""
    return frames[:, ::16, ::16].copy()


def prepare_api_call(function_name, arguments, options):
    """Call `lookaway.<function_name>(*arguments, **options)`. A `base_url` option becomes part of the judge."""
    function = getattr(lookaway, function_name)
    if base_url := options.pop("base_url", None):
        options["judge"] = lookaway.JudgeSpec(options["judge"], base_url)

    def call_function():
        result = function(*arguments, **options)
        if function_name == "measure":
            return [value for video_result in result for value in video_result.metrics.values()]
        # The loopback judge passes every video, so its calibration is expected to fail.
        assert function_name == "calibrate" or getattr(result, "ok", True), result
        return None

    return call_function


def prepare_frame_reading(timestamps_by_video):
    """Read the frames at the given timestamps of each video."""
    read_frames = lookaway.read_frames
    return lambda: [subsample_pixels(read_frames(path, timestamps)) for path, timestamps in timestamps_by_video.items()]


def prepare_pose_estimation(videos):
    """Estimate the camera poses of each video."""
    import lookaway.perception.odometry  # noqa: F401
    from lookaway.perception.poses import CameraPoses

    measure_videos = _prepare_measurement(videos, CameraPoses())
    return lambda: [reading.lost for reading in measure_videos()]


def prepare_motion_signals(videos):
    """Compute the motion signals of HarnessEval-W's physical law skill for each video."""
    from lookaway.perception.flow import MotionSignals

    measure_videos = _prepare_measurement(videos, MotionSignals())
    return lambda: [velocity for reading in measure_videos() for velocity in reading.left_vy]


def prepare_questions(service, base_url, question_count, concurrency):
    """Ask text questions. The time runs from the first call to the last stored answer, excluding the SDK's import."""
    from support.questions import CountAnswer

    from lookaway.judges import Question
    from lookaway.runner import Asking, Case, ExecutionConfig, JudgeConfig, Progress, execute_cases

    judge, timestamps = lookaway.JudgeSpec(f"{service}:judge", base_url), []

    class TimestampRecorder(Progress):
        def update(self, done, total):
            timestamps.append((time.perf_counter(), time.process_time()))

    async def score_case(index, context):
        return await context.ask(judge, Question("Be exact.", (f"Question {index}",), CountAnswer))

    def ask_questions():
        cases = [
            Case(str(index), partial(score_case, index), questions=(Asking(judge),)) for index in range(question_count)
        ]
        execution = execute_cases(cases, ExecutionConfig(), JudgeConfig(concurrency=concurrency), TimestampRecorder())
        assert execution.work["calls"] == execution.work["answers"] == question_count
        return ResourceUsage(*(end - start for start, end in zip(timestamps[0], timestamps[-1], strict=True)))

    return ask_questions


def prepare_view_call(run_directory):
    """Serve `run_directory` with `lookaway.view`, and fetch its first page."""
    start_viewer = lookaway.view

    def fetch_first_page():
        with start_viewer(run_directory) as viewer:
            _fetch_page(viewer.url)

    return fetch_first_page


def prepare_view_command(run_directory):
    """Serve `run_directory` with the `view` command, and fetch its first page."""

    def fetch_first_page():
        with subprocess.Popen([*LOOKAWAY_COMMAND, "view", run_directory], stdout=subprocess.PIPE, text=True) as server:
            try:
                _fetch_page(next(word for word in server.stdout.readline().split() if word.startswith("http://")))
            finally:
                server.kill()

    return fetch_first_page


def prepare_page_rendering(page_path):
    """Render the HTML file `page_path` in Chromium. The CPU time is that of the page's main thread."""
    from support.browser import CHROMIUM_PATH, launch_chromium

    if not CHROMIUM_PATH:
        raise MissingDependencyError("chromium is not on PATH")

    def render_page():
        with launch_chromium() as browser:
            page = browser.new_page()
            devtools_session = page.context.new_cdp_session(page)
            devtools_session.send("Performance.enable", {"timeDomain": "threadTicks"})
            start_time = time.perf_counter()
            page.goto(page_path.as_uri())
            page.evaluate("new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)))")
            wall_seconds = time.perf_counter() - start_time
            metrics = devtools_session.send("Performance.getMetrics")["metrics"]
            cpu_seconds = next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
            return ResourceUsage(wall_seconds, cpu_seconds)

    return render_page


def prepare_embedding(videos, model_name, device, weights_path, is_inference_only):
    """Embed the frames of `videos` with a full-size CLIP model, whose random weights take as long as trained ones.

    If `is_inference_only`, the model receives the same number of frames as preprocessed batches, with no decoding.
    """
    import open_clip
    import torch
    from support.tiny_networks import save_as_torchscript

    from lookaway.perception.clip_model import BackgroundConsistency, _load_model
    from lookaway.video import Clip, open_video
    from lookaway.weights import Weights

    if not Path(weights_path).exists():
        save_as_torchscript(open_clip.create_model(f"{model_name}-quickgelu"), weights_path)
    weights = Weights(model_name, weights_path, model_name, device)
    model = _load_model(weights)
    images = torch.randn(_EMBEDDING_BATCH_SIZE, 3, 224, 224).to(device, model.visual.conv1.weight.dtype)

    @torch.inference_mode()
    def embed_images(*frame_counts):
        for frame_count in frame_counts:
            for start in range(0, frame_count, _EMBEDDING_BATCH_SIZE):
                model.encode_image(images[: frame_count - start]).cpu()

    embed_images(8)  # Warms up the model.
    if is_inference_only:
        return partial(embed_images, *(len(open_video(Clip(video)).timeline.to_span().every(2)) for video in videos))
    return _prepare_measurement(videos, BackgroundConsistency(weights))


def _prepare_measurement(videos, measurement):
    from lookaway.perception.measurement import run_measurements
    from lookaway.video import Clip, open_video

    return lambda: [run_measurements(open_video(Clip(video)), [measurement])[0] for video in videos]


def _fetch_page(url):
    with build_opener(ProxyHandler({}), HTTPCookieProcessor()).open(url) as response:
        response.read()
