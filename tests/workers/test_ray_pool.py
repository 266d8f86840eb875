"""Workers on a Ray cluster that listens on the loopback interface."""

import asyncio
import os
import socket
from contextlib import suppress
from importlib.util import find_spec
from types import SimpleNamespace

import psutil
import pytest
from support.clips import render_camera_path
from support.cluster import RAY_TIMEOUT_VARIABLES, start_two_node_cluster
from support.dataset import HarnessEvalDataset, run_cli
from support.fault_injection import expire_timeout_on_hang, inject_fault
from support.model_directory import create_model_directory

import lookaway
from lookaway.runner import Progress
from lookaway.workers import PoolConfig, map_in_workers, open_worker_pool, ray_pool

pytestmark = [pytest.mark.long, pytest.mark.skipif(not find_spec("ray"), reason="Ray has no build for this Python")]


def build_local_ray_config():
    return PoolConfig(workers=1, executor="ray", timeout=300)


@pytest.fixture(autouse=True)
def extend_ray_timeouts(monkeypatch):
    for name, value in RAY_TIMEOUT_VARIABLES.items():
        monkeypatch.setenv(name, value)


def test_two_nodes_give_the_local_scores_even_if_one_is_killed(tmp_path, monkeypatch):
    dataset = HarnessEvalDataset(tmp_path / "data")
    for seed in range(8):
        dataset.add_case(f"case{seed}", frames=render_camera_path("W left", seed))
    expected = dataset.run_suite()

    class NodeKiller(Progress):
        completed_count_at_kill = None

        def update(self, done, total):
            if done >= 2 and self.completed_count_at_kill is None:
                self.completed_count_at_kill = done
                kill_second_node()

    node_killer = NodeKiller()
    with start_two_node_cluster() as (address, kill_second_node):
        for index, progress in enumerate((Progress(), node_killer)):
            monkeypatch.setenv("LOOKAWAY_CACHE", str(tmp_path / f"store{index}"))
            scorecard = dataset.run_suite(executor="ray", ray_address=address, workers=None, progress=progress)
            assert scorecard.ok and scorecard.run.work["decodes"] == 8
            assert (scorecard.metrics, scorecard.cases) == (expected.metrics, expected.cases)
        with pytest.raises(lookaway.LookawayError, match="too few GPUs"):
            list(map_in_workers(PoolConfig(executor="ray", ray_address=address, device="cuda"), inject_fault, "a"))
    assert node_killer.completed_count_at_kill == 2


def test_local_instance_listens_on_loopback_and_continues_after_a_hang_and_a_crash(monkeypatch, tmp_path):
    fork_events, bound_addresses = [], set()

    def generate_items():
        yield from "ab"
        for process in psutil.Process().children(recursive=True):  # Between two items, Ray must be running.
            with suppress(psutil.Error, OSError):  # Some of Ray's processes are short-lived.
                assert "dashboard.py" not in " ".join(process.cmdline())
                connections = process.net_connections()
                bound_addresses.update(connection.laddr.ip for connection in connections if connection.laddr)
        yield from ("hang", "crash", "c")

    # A fork can deadlock in a process that has encoded a video, so the pool must not use one.
    os.register_at_fork(before=lambda: fork_events.append("fork"))
    expire_timeout_on_hang(monkeypatch, tmp_path)
    results = dict(map_in_workers(build_local_ray_config(), inject_fault, generate_items()))
    assert bound_addresses and bound_addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert results["a"] == results["b"] != results["c"] and isinstance(results["c"], int)
    assert "within 300 s" in str(results["hang"]) and "died 3 times" in str(results["crash"])
    assert not fork_events
    assert "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER" not in os.environ


def test_address_without_a_cluster_raises_an_error():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        config = PoolConfig(executor="ray", ray_address=f"127.0.0.1:{unused_socket.getsockname()[1]}")
        with pytest.raises(lookaway.LookawayError, match=r"cannot connect to Ray at 127.0.0.1"):
            list(map_in_workers(config, inject_fault, "a"))


def test_generate_command_starts_a_local_instance(stevo, tmp_path):
    for task_id in "ab":
        stevo.add_task(task_id, has_video=False)
    path_arguments = (
        "--tasks",
        stevo.task_directory,
        "--config",
        create_model_directory(tmp_path / "model"),
        "--out",
        stevo.video_directory,
    )
    assert run_cli("generate", "stevo", *path_arguments, "--executor", "ray").stdout.startswith("2 generated")


def test_time_spent_on_a_hung_worker_does_not_count_towards_the_scheduling_timeout(monkeypatch, tmp_path):
    expire_timeout_on_hang(monkeypatch, tmp_path)
    # Each wait for a worker times out, but by the frozen clock no time has passed since the last worker was lost.
    monkeypatch.setattr(ray_pool, "time", SimpleNamespace(monotonic=lambda: 0))

    async def call_during_hang():
        async with open_worker_pool(build_local_ray_config()) as pool:
            await pool.call_function(inject_fault, "a")
            monkeypatch.setattr(ray_pool, "_SCHEDULING_TIMEOUT_SECONDS", 0.05)
            hanging_call = asyncio.create_task(pool.call_function(inject_fault, "hang"))
            return await asyncio.gather(hanging_call, pool.call_function(inject_fault, "b"), return_exceptions=True)

    assert list(map(type, asyncio.run(call_during_hang()))) == [TimeoutError, int]
