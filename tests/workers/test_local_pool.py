"""Worker processes on this machine, and the options of a pool."""

import asyncio
import os
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest
from support.fault_injection import inject_fault

from lookaway import LookawayError, UsageError
from lookaway.workers import PoolConfig, devices, map_in_workers, open_worker_pool


def test_worker_is_reused_and_a_fault_fails_only_its_item():
    results = dict(map_in_workers(PoolConfig(workers=1), inject_fault, ["a", "raise", "b", "crash", "c"]))
    assert results["a"] == results["b"] != results["c"] != os.getpid()
    assert str(results["raise"]) == "unexpected KeyError: 'injected'"
    assert str(results["crash"]) == "the worker died (status 9)"


def test_closing_the_iterator_stops_the_workers():
    results = map_in_workers(PoolConfig(workers=1), inject_fault, ["a", "hang"])
    _, pid = next(results)
    start_time = time.monotonic()
    results.close()
    assert time.monotonic() - start_time < 300
    assert not Path(f"/proc/{pid}").exists()


def test_worker_that_dies_while_idle_is_replaced_without_failing_a_call():
    async def call_before_and_after_kill():
        async with open_worker_pool(PoolConfig(workers=1)) as pool:
            first_pid = await pool.call_function(os.getpid)
            os.kill(first_pid, signal.SIGKILL)
            await pool._processes[0].wait()
            return first_pid, await pool.call_function(os.getpid)

    first_pid, second_pid = asyncio.run(call_before_and_after_kill())
    assert first_pid != second_pid


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"executor": "rai"}, "Did you mean ray"),
        ({"ray_address": "127.0.0.1:1"}, "requires --executor ray"),
        ({"executor": "ray", "device": "cuda:1"}, "must be cpu or cuda"),
    ],
)
def test_invalid_or_conflicting_options_are_rejected(options, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        PoolConfig(**options)


def test_each_worker_is_assigned_one_of_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(devices, "count_gpus", lambda: 2)
    monkeypatch.setattr(devices, "MODELS_EXTRA", replace(devices.MODELS_EXTRA, modules=()))
    results = map_in_workers(PoolConfig(device="cuda"), os.getenv, ["CUDA_VISIBLE_DEVICES"] * 2)
    assert {gpu_id for _, gpu_id in results} == {"4", "6"}
    assert devices.list_gpu_ids("cuda:1") == ["6"]
    with pytest.raises(LookawayError, match="sees 2 GPUs"):
        devices.select_device("cuda:2", is_official=True, is_remote=False)
