"""The benchmarks. Each `benchmark_*` function takes a `BenchmarkHarness` and an `InputSize`, and yields table rows."""

import math
import sys
from dataclasses import replace
from importlib.util import find_spec

from support.cluster import start_two_node_cluster

from benchmarks import baselines, inputs, other_tools, timing, workloads
from benchmarks.harness import FeatureTiming, InputSize
from benchmarks.tables import BenchmarkRow
from benchmarks.timing import BenchmarkFailedError, MissingDependencyError, ResourceUsage
from lookaway.runner import JudgeConfig
from lookaway.video import Clip, open_video, sample_uniform_indices

_SAMPLED_FRAME_COUNT = 16
_HOSTED_LATENCY_SECONDS = 1
"""Closer to a hosted judge's latency than the default of `--latency`, which is low to shorten the benchmarks."""
_LARGE_CONCURRENCY = 32
_UPSTREAM_CONCURRENT_TASKS, _UPSTREAM_CALLS_PER_TASK = 8, 13
"""STEVO-Bench's original code scores 8 tasks at a time, each with 13 sequential calls."""
_PROXY_ENCODER_SETTINGS, _SHADED_ENCODER_SETTINGS = ("ultrafast", 18), ("superfast", 20)
"""The x264 preset and CRF with which `lookaway worlds` encodes each type of video."""


def benchmark_help(harness, size):
    def time_fastest_run(*command):
        usages = (timing.time_command(list(command), harness.create_directory()) for _ in range(5))
        return min(usages, key=lambda usage: usage.wall_seconds)

    if size is not InputSize.LARGE:
        baseline = time_fastest_run(sys.executable, "-c", "import typer")
        result = FeatureTiming(time_fastest_run(*workloads.LOOKAWAY_COMMAND, "--help"))
        yield BenchmarkRow("`--help`", "", result, "importing Typer", baseline)


def benchmark_demo(harness, size):
    if size is not InputSize.LARGE:
        result = harness.time_feature("demo", is_slow=True)
        yield BenchmarkRow("`demo`", "", result, *_time_encoding(harness, result, "worlds/**/*.mp4"))


def benchmark_measure(harness, size):
    for description, videos in _get_video_sets(harness, size).items():
        baseline = _time_decoding(harness, videos)
        for metrics, tool_name, *tool_workload in (
            ("flickering", "VBench", other_tools.prepare_vbench_flickering),
            (
                "flickering,dynamic",
                "HarnessEval-W",
                other_tools.prepare_harnesseval_quality,
                harness.options.harnesseval,
            ),
        ):
            result = harness.time_feature("measure", videos, metrics=metrics)
            tool_usages = {tool_name: harness.time_other_tool(*tool_workload, videos)}
            yield BenchmarkRow(f"`measure` {metrics}", description, result, *baseline, tool_usages)


def benchmark_read_frames(harness, size):
    for description, videos in _get_video_sets(harness, size).items():
        timelines = {video: open_video(Clip(video)).timeline for video in videos}
        indices = {
            video: sample_uniform_indices(len(timeline), _SAMPLED_FRAME_COUNT) for video, timeline in timelines.items()
        }
        timestamps = {video: timeline.times[indices[video]].tolist() for video, timeline in timelines.items()}
        result = FeatureTiming(python_usage=harness.time_workload(workloads.prepare_frame_reading, timestamps))
        baseline = harness.time_workload(baselines.prepare_seeking, indices)
        tool_usages = {
            "decord": harness.time_other_tool(other_tools.prepare_decord_reading, indices),
            "torchcodec": harness.time_other_tool(other_tools.prepare_torchcodec_reading, indices),
        }
        feature = f"`read_frames`, {_SAMPLED_FRAME_COUNT} per video"
        yield BenchmarkRow(feature, description, result, "decoding from keyframes", baseline, tool_usages)


def benchmark_motion(harness, size):
    if size is InputSize.LARGE:
        return
    ((description, videos),) = _get_video_sets(harness, size).items()
    result = FeatureTiming(python_usage=harness.time_workload(workloads.prepare_pose_estimation, videos))
    yield BenchmarkRow("camera poses", description, result, *_time_decoding(harness, videos))
    result = FeatureTiming(python_usage=harness.time_workload(workloads.prepare_motion_signals, videos))
    baseline = harness.time_workload(baselines.prepare_optical_flow, videos)
    tool_usage = harness.time_other_tool(other_tools.prepare_harnesseval_signals, harness.options.harnesseval, videos)
    yield BenchmarkRow(
        "physical law signals", description, result, "decoding and flow", baseline, {"HarnessEval-W": tool_usage}
    )


def benchmark_stevo(harness, size):
    description, directory = _get_stevo_tasks(harness, size)
    options = {"tasks": directory / "tasks", "videos": directory / "videos", **harness.get_judge_options("gemini")}
    input_paths = _list_files(options["tasks"], options["videos"])
    if size is InputSize.LARGE:
        options |= {"ensemble_size": 1, "concurrency": _LARGE_CONCURRENCY}
        yield from _benchmark_suite(harness, size, "stevo", f"{description}, one vote", input_paths, **options)
        return
    upstream_usage = _compute_upstream_stevo_usage(harness, size)
    yield from _benchmark_suite(harness, size, "stevo", description, input_paths, upstream_usage, **options)
    if size is InputSize.USUAL:
        harness.latency_seconds = _HOSTED_LATENCY_SECONDS
        try:
            result = harness.time_feature("run", "stevo", is_slow=True, **options)
            yield BenchmarkRow(
                "`run stevo`",
                f"{description}, {_HOSTED_LATENCY_SECONDS} s per call",
                result,
                *_compute_latency_baseline(harness, result.call_count),
                _compute_upstream_stevo_usage(harness, size),
            )
        finally:
            harness.latency_seconds = harness.options.latency


def benchmark_harnesseval(harness, size):
    case_count = size.select_value(3, 6, 60)
    directory = inputs.build_harnesseval_cases(harness.input_directory, case_count)
    options = {"tasks": directory, "videos": directory / "videos", **harness.get_judge_options("openai")}
    input_paths = [directory / "manifest.json", *_list_files(directory / "plans", directory / "videos")]
    description = f"{case_count} cases of 4 s, 480p"
    yield from _benchmark_suite(harness, size, "harnesseval", description, input_paths, **options)


def benchmark_prowbench(harness, size):
    view_count = size.select_value(1, 2, 20)
    directory = inputs.build_prowbench_episodes(harness.input_directory, view_count) / "short"
    options = {"tasks": directory, "videos": directory / "episodes", "representation": "colored-obb", "only": "iou"}
    input_paths = [*directory.rglob("colored-obb/video.mp4"), *directory.rglob("*.json*")]
    yield from _benchmark_suite(harness, size, "prowbench", f"{view_count} views of 5 s, 720p", input_paths, **options)


def benchmark_unseen(harness, size):
    task_count = size.select_value(1, 2, 20)
    directory = inputs.build_unseen_tasks(harness.input_directory, task_count)
    options = {"tasks": directory, "videos": directory / "planted" / "faithful"}
    input_paths = [*_list_files(options["videos"]), *directory.glob("tasks/*/*.json"), *directory.glob("tasks/*/*.png")]
    yield from _benchmark_suite(harness, size, "unseen", f"{task_count} tasks", input_paths, **options)


def benchmark_import(harness, size):
    case_count, view_count = size.select_value(12, 330, 3300), size.select_value(1, 20, 200)
    summary_path = _get_stevo_results(harness, size) / "summary.json"
    results_path = inputs.build_harnesseval_results(harness.input_directory, case_count) / "results.json"
    directory = inputs.build_prowbench_results(harness.input_directory, view_count)
    for suite, description, source, input_paths, options in (
        ("stevo", f"{_get_stevo_task_count(size):,} tasks", summary_path, [summary_path], {}),
        ("harnesseval", f"{case_count:,} cases", results_path, [results_path], {}),
        ("prowbench", f"{view_count} views", directory / "run", _list_files(directory), {"tasks": directory / "tasks"}),
    ):
        result = harness.time_feature("import_results", suite, source, **options)
        yield BenchmarkRow(f"`import {suite}`", description, result, *_time_parsing(harness, input_paths))


def benchmark_worlds(harness, size):
    count = size.select_value(1, 1, 10)
    for suite, description, options, encoder_settings in (
        ("prowbench", f"{3 * count} proxy videos of 5 s, 720p", {"track": "short"}, _PROXY_ENCODER_SETTINGS),
        ("unseen", f"`--count {count}`", {}, _SHADED_ENCODER_SETTINGS),
    ):
        is_slow = size is not InputSize.USUAL
        result = harness.time_feature("worlds", suite, seed=inputs.SEED, count=count, is_slow=is_slow, **options)
        baseline = _time_encoding(harness, result, "**/*.mp4", encoder_settings)
        yield BenchmarkRow(f"`worlds {suite}`", description, result, *baseline)


def benchmark_generate(harness, size):
    description, directory = _get_stevo_tasks(harness, size)
    options = {"tasks": directory / "tasks", "config": directory / "models.yaml"}
    result = harness.time_feature("generate", "stevo", is_slow=size is InputSize.LARGE, **options)
    task_count = _get_stevo_task_count(size)
    sample_count = min(task_count, 225)
    baseline_name, baseline = _time_decoding(harness, [directory / "clip.mp4"] * sample_count)
    baseline = replace(baseline, cpu_seconds=baseline.cpu_seconds * task_count / sample_count)
    yield BenchmarkRow("`generate stevo`", description, result, baseline_name, baseline)


def benchmark_probe(harness, size):
    frame_count = size.select_value(8, 32, 320)
    result = harness.time_feature("probe", frames=frame_count, seed=inputs.SEED, **harness.get_judge_options("openai"))
    baseline = _compute_latency_baseline(harness, result.call_count, concurrency=1)
    yield BenchmarkRow("`probe`", f"{frame_count} frames", result, *baseline)


def benchmark_calibrate(harness, size):
    count = size.select_value(1, 1, 10)
    options = {"count": count, **harness.get_judge_options("openai")}
    # The loopback judge passes every video, so its calibration fails with exit status 1.
    result = harness.time_feature("calibrate", is_slow=size is not InputSize.USUAL, expected_status=1, **options)
    baseline = _time_encoding(harness, result, "**/planted/*/*.mp4")
    yield BenchmarkRow("`calibrate`", f"`--count {count}`, {result.call_count} calls", result, *baseline)


def benchmark_compare(harness, size):
    run_directories = sorted(_get_stevo_results(harness, size).glob("runs/*"))
    description = f"{len(run_directories)} models, {_get_stevo_task_count(size):,} tasks"
    baseline = _time_parsing(harness, [directory / "scorecard.json" for directory in run_directories])
    yield BenchmarkRow("`compare`", description, harness.time_feature("compare", run_directories), *baseline)


def benchmark_report(harness, size):
    run_directory = _get_stevo_results(harness, size) / "runs" / "model-0"
    description = f"{_get_stevo_task_count(size):,} tasks"
    result = FeatureTiming(
        harness.time_workload(workloads.prepare_view_command, run_directory),
        harness.time_workload(workloads.prepare_view_call, run_directory),
    )
    baseline = _time_parsing(harness, [run_directory / "scorecard.json"])
    yield BenchmarkRow("`view`, until its first page", description, result, *baseline)
    empty_page_path = harness.create_directory() / "empty.html"
    empty_page_path.write_text("<!doctype html><p>")
    report_usage, empty_page_usage = (
        harness.time_workload(workloads.prepare_page_rendering, path)
        for path in (run_directory / "report.html", empty_page_path)
    )
    result = FeatureTiming(python_usage=report_usage)
    yield BenchmarkRow("rendering the report", description, result, "an empty page", empty_page_usage)


def benchmark_judges(harness, size):
    question_count = size.select_value(16, 160, 1600)
    concurrency = _LARGE_CONCURRENCY if size is InputSize.LARGE else JudgeConfig.concurrency
    baseline = _compute_latency_baseline(harness, question_count, concurrency)
    for service in ("openai", "anthropic", "gemini"):
        usage = harness.time_workload(
            workloads.prepare_questions, service, harness.server.url, question_count, concurrency
        )
        yield BenchmarkRow(f"`{service}:` judge", "text questions", FeatureTiming(python_usage=usage), *baseline)


def benchmark_embedding(harness, size):
    model_name = "ViT-L-14" if harness.options.large_clip else "ViT-B-32"
    for description, videos in _get_video_sets(harness, size).items():
        arguments = videos, model_name, harness.options.device, harness.create_directory() / "clip.pt"
        inference_usage, total_usage = (
            harness.time_workload(workloads.prepare_embedding, *arguments, is_inference_only)
            for is_inference_only in (True, False)
        )
        result, baseline = FeatureTiming(python_usage=total_usage), ResourceUsage(inference_usage.wall_seconds)
        yield BenchmarkRow(f"embedding with {model_name}", description, result, "inference only", baseline)


def benchmark_ray(harness, size):
    if size is InputSize.LARGE:
        return
    if not find_spec("ray"):
        raise MissingDependencyError("ray is not installed")
    video_spec = (2, 2, 320, 192) if size is InputSize.TINY else (8, 60, 832, 480)
    videos = harness.options.videos or _get_videos(harness, *video_spec)
    with start_two_node_cluster() as (address, _):
        options = {"metrics": "flickering,dynamic,cuts", "executor": "ray", "ray_address": address}
        one_node_result, two_node_result = (
            harness.time_feature("measure", videos, workers=worker_count, is_slow=True, **options)
            for worker_count in (1, 2)
        )
    baseline = ResourceUsage((one_node_result.python_usage or one_node_result.command_usage).wall_seconds / 2)
    yield BenchmarkRow(
        "`measure` on two Ray nodes", f"{len(videos)} videos", two_node_result, "half of one node's time", baseline
    )


DEFAULT_BENCHMARKS = {
    "help": benchmark_help,
    "demo": benchmark_demo,
    "measure": benchmark_measure,
    "read_frames": benchmark_read_frames,
    "motion": benchmark_motion,
    "stevo": benchmark_stevo,
    "harnesseval": benchmark_harnesseval,
    "prowbench": benchmark_prowbench,
    "unseen": benchmark_unseen,
    "import": benchmark_import,
    "worlds": benchmark_worlds,
    "generate": benchmark_generate,
    "probe": benchmark_probe,
    "calibrate": benchmark_calibrate,
    "compare": benchmark_compare,
    "report": benchmark_report,
    "judges": benchmark_judges,
}
OPTIONAL_BENCHMARKS = {"embedding": benchmark_embedding, "ray": benchmark_ray}


def _benchmark_suite(harness, size, suite, description, input_paths, tool_usages=None, **options):
    """Yield the rows of a first run, a fully cached run and a dry run. `input_paths` are the files that a run reads."""
    first_result = harness.time_feature("run", suite, is_slow=size is InputSize.LARGE, **options)
    if suite == "stevo":
        concurrency = options.get("concurrency", JudgeConfig.concurrency)
        baseline = _compute_latency_baseline(harness, first_result.call_count, concurrency)
    else:
        baseline = _time_decoding(harness, [path for path in input_paths if path.suffix == ".mp4"])
    yield BenchmarkRow(f"`run {suite}`", description, first_result, *baseline, tool_usages or {})

    baseline = _time_parsing(harness, input_paths)
    is_slow = size is InputSize.LARGE and suite == "stevo"
    cached_result = harness.time_feature("run", suite, previous=first_result, is_slow=is_slow, **options)
    if cached_result.call_count:
        raise BenchmarkFailedError(f"expected 0 judge calls in a cached run, got {cached_result.call_count}")
    yield BenchmarkRow(f"`run {suite}`, cached", description, cached_result, *baseline)
    dry_run_result = harness.time_feature("run", suite, dry_run=True, is_slow=is_slow, **options)
    yield BenchmarkRow(f"`run {suite} --dry-run`", description, dry_run_result, *baseline)


def _get_videos(harness, video_count, seconds, width, height):
    return sorted(inputs.build_videos(harness.input_directory, video_count, seconds, width, height).glob("*.mp4"))


def _get_video_sets(harness, size):
    """Return the lists of videos to measure at `size`, by their descriptions."""
    if harness.options.videos:
        return {} if size is InputSize.LARGE else {"`--videos`": harness.options.videos}
    video_specs = size.select_value(
        {"2 videos of 2 s, 192p": (2, 2, 320, 192)},
        {"6 videos of 5 s, 480p": (6, 5, 832, 480)},
        {"5 min, 360p": (1, 300, 640, 360), "5 s, 4K": (1, 5, 3840, 2160)},
    )
    return {description: _get_videos(harness, *video_spec) for description, video_spec in video_specs.items()}


def _get_stevo_task_count(size):
    return size.select_value(3, 225, 2250)


def _get_stevo_tasks(harness, size):
    """Return the description and the directory of the STEVO-Bench tasks at `size`."""
    task_count = _get_stevo_task_count(size)
    width, height = (320, 192) if size is InputSize.USUAL else (160, 96)
    directory = inputs.build_stevo_tasks(harness.input_directory, task_count, width, height)
    return f"{task_count:,} tasks, {height}p", directory


def _get_stevo_results(harness, size):
    model_count = size.select_value(2, 2, 20)
    return inputs.build_stevo_results(harness.input_directory, model_count, _get_stevo_task_count(size))


def _list_files(*directories):
    return [path for directory in directories for path in directory.rglob("*") if path.is_file()]


def _time_decoding(harness, videos):
    """Return the name and usage of the baseline that decodes `videos`."""
    return "decoding", harness.time_workload(baselines.prepare_decoding, videos)


def _time_encoding(harness, result, pattern, encoder_settings=_SHADED_ENCODER_SETTINGS):
    """Return the name and usage of the baseline that encodes the output videos of `result` that match `pattern`."""
    videos = sorted(result.output_directory.glob(pattern))
    return "encoding", harness.time_workload(baselines.prepare_encoding, videos, *encoder_settings)


def _time_parsing(harness, paths):
    """Return the name and usage of the baseline that parses or hashes `paths`."""
    return "parsing and hashing", harness.time_workload(baselines.prepare_parsing, paths)


def _compute_latency_baseline(harness, call_count, concurrency=JudgeConfig.concurrency):
    """Return the name and usage of the baseline that only waits for `call_count` judge calls."""
    wall_seconds = call_count * harness.latency_seconds / concurrency
    return f"{call_count:,} calls, concurrency {concurrency}", ResourceUsage(wall_seconds)


def _compute_upstream_stevo_usage(harness, size):
    """Return the time that STEVO-Bench's original code would wait for the judge, as an entry of `tool_usages`."""
    batch_count = math.ceil(_get_stevo_task_count(size) / _UPSTREAM_CONCURRENT_TASKS)
    return {"STEVO-Bench (computed)": ResourceUsage(batch_count * _UPSTREAM_CALLS_PER_TASK * harness.latency_seconds)}
