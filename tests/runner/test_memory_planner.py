"""Models that do not fit in memory together are loaded in successive stages."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.clips import create_indexed_frames, write_test_video
from support.fault_injection import LengthSum, MemoryReservingMeasurement
from support.questions import CountAnswer

from lookaway.judges import CouldNotJudgeError, Question
from lookaway.perception.measurement import SegmentMeasurement
from lookaway.perception.pixels import Flickering
from lookaway.perception.sam2 import BoxTracks, TrackSeed
from lookaway.runner import Asking, Case, ExecutionConfig, JudgeConfig, MeasurementError, execute_cases
from lookaway.runner.memory_planner import MemoryStage, sum_model_bytes
from lookaway.video import Clip
from lookaway.weights import Weights
from lookaway.workers.devices import GB


def build_weights(name, gigabytes):
    return Weights(name, Path(), name, memory_bytes=gigabytes * GB)


def test_models_that_exceed_memory_run_in_two_stages_and_a_failed_measurement_is_not_retried(tmp_path):
    large, medium = (
        MemoryReservingMeasurement(build_weights("large", 58)),
        MemoryReservingMeasurement(build_weights("medium", 16)),
    )
    small = SegmentMeasurement(MemoryReservingMeasurement(build_weights("small", 1)), 0, 2)
    failing = MemoryReservingMeasurement(build_weights("large", 58), should_fail=True)

    def build_case(frame_count):
        clip = Clip(write_test_video(tmp_path / f"{frame_count}.mp4", create_indexed_frames(frame_count)))

        async def score_case(context):
            readings = await context.measure(clip, medium, Flickering(), small, large, failing)
            with pytest.raises(MeasurementError, match="injected fault"):
                readings[failing]
            length_sum = await context.derive(LengthSum((b"ab", bytes(frame_count))))
            return readings[large].pid, readings[small].pid, readings[medium].pid, length_sum.byte_count

        return Case(str(frame_count), score_case, (clip,))

    execution = execute_cases([build_case(3), build_case(4)], ExecutionConfig(workers=1, memory=80))
    large_pid, small_pid, medium_pid, byte_count = execution.outcomes["3"].result
    assert large_pid == small_pid != medium_pid and byte_count == 5
    assert execution.outcomes["4"].result == (large_pid, large_pid, medium_pid, 6)
    assert (execution.work["stages"], execution.work["decodes"], execution.work["measurements"]) == (2, 4, 10)


@given(st.lists(st.integers(0, 100), max_size=8), st.integers(1, 100))
def test_stage_reserves_at_least_one_model_and_every_additional_model_that_fits(model_gigabytes, capacity_gigabytes):
    model_sets = {frozenset({build_weights(str(index), size)}) for index, size in enumerate(model_gigabytes)}
    capacity_bytes = capacity_gigabytes * GB
    reserved_models = MemoryStage(None, capacity_bytes, model_sets).reserved_models
    assert bool(reserved_models) == bool(model_sets)
    assert len(reserved_models) == 1 or sum_model_bytes(reserved_models) <= capacity_bytes
    for models in model_sets:
        assert models <= reserved_models or sum_model_bytes(reserved_models | models) > capacity_bytes
    assert MemoryStage(None, math.inf, model_sets).reserved_models == frozenset().union(*model_sets)


def test_measurement_key_depends_on_nested_fields_and_the_device_type():
    weights, seed = build_weights("sam", 1), TrackSeed(1, "crate", 0, (1, 2, 3, np.float64(4)))
    measurements = [
        BoxTracks(weights, (seed,)),
        BoxTracks(replace(weights, device="cuda"), (seed,)),
        BoxTracks(weights, (replace(seed, slot=1),)),
    ]
    assert len({str(measurement.identity()) for measurement in measurements}) == 3
    # The CPU key equals the key of stores that were written without a device.
    assert MemoryReservingMeasurement(weights).identity()["weights"] == "sam"


def test_unanswered_question_is_not_asked_again_in_the_next_stage(tmp_path, server):
    clip, judge, call_counts = (
        Clip(write_test_video(tmp_path / "a.mp4", create_indexed_frames(2))),
        server.build_spec(),
        [],
    )
    server.respond = lambda _: "no idea"

    async def score_case(context):
        await context.measure(clip, MemoryReservingMeasurement(build_weights("large", 58)))
        with pytest.raises(CouldNotJudgeError, match="no valid answer"):
            await context.ask(judge, Question("", ("How many?",), CountAnswer))
        call_counts.append(len(server.requests))
        return (await context.measure(clip, MemoryReservingMeasurement(build_weights("medium", 16)))) is not None

    case = Case("a", score_case, (clip,), (Asking(judge),))
    execution = execute_cases([case], ExecutionConfig(workers=1, memory=80), JudgeConfig(probe=False))
    assert execution.outcomes["a"].result and execution.work["stages"] == 2
    assert call_counts[0] == call_counts[1] > 0
