"""Measure the time and memory of a command, or of one Python call in a new process."""

import os
import pickle
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

type WorkloadFactory = Callable[[], Callable[[], Any]]
"""Performs the imports and other set-up, and returns the function to time."""

_PROJECT_PACKAGES = ("lookaway", "support", "benchmarks")


class BenchmarkFailedError(Exception):
    """A timed process failed, or gave an unexpected result."""


class MissingDependencyError(Exception):
    """A workload needs an optional package or program that is not installed."""


@dataclass(frozen=True)
class ResourceUsage:
    """The time and memory that a workload used."""

    wall_seconds: float
    cpu_seconds: float | None = None
    peak_megabytes: float | None = None
    return_value: Any = None
    process_seconds: float | None = None
    """The wall-clock time of the process that ran a Python call, including its start-up and imports."""


def time_command(command: list[str], store_directory: Path, *, expected_status: int = 0) -> ResourceUsage:
    """Run `command` with `store_directory` as its store, and return the usage of its process tree.

    Raises `BenchmarkFailedError` if its exit status is not `expected_status`.
    """
    import psutil  # Imported here so that it does not add to the memory of the timed processes.

    has_exited, peak_bytes = threading.Event(), 0

    def sample_memory(root: psutil.Process) -> None:
        nonlocal peak_bytes
        # A sample costs a few milliseconds, so the interval grows with the elapsed time.
        while not has_exited.wait(min(0.2, 0.02 + (time.perf_counter() - start_time) / 20)):
            with suppress(psutil.Error):
                processes = (root, *root.children(recursive=True))
                peak_bytes = max(peak_bytes, sum(process.memory_info().rss for process in processes))

    with tempfile.TemporaryFile("w+") as log_file:
        environment = os.environ | {"LOOKAWAY_CACHE": str(store_directory)}
        start_time, start_cpu_seconds = time.perf_counter(), _get_child_cpu_seconds()
        child = subprocess.Popen(command, stdout=log_file, stderr=log_file, env=environment)
        threading.Thread(target=sample_memory, args=(psutil.Process(child.pid),), daemon=True).start()
        exit_status, wall_seconds = child.wait(), time.perf_counter() - start_time
        has_exited.set()
        if exit_status != expected_status:
            log_file.seek(0)
            raise BenchmarkFailedError(
                f"expected exit status {expected_status}, got {exit_status}: {log_file.read()[-1500:]}"
            )
    return ResourceUsage(wall_seconds, _get_child_cpu_seconds() - start_cpu_seconds, peak_bytes / 2**20)


def time_call(prepare_workload: WorkloadFactory, store_directory: Path) -> ResourceUsage:
    """Return the usage of the function that `prepare_workload` returns, called in a new process.

    Raises `MissingDependencyError` if a third-party import fails, and `BenchmarkFailedError` for any other error.
    """
    with tempfile.TemporaryDirectory() as directory:
        message_path = Path(directory, "message.pickle")
        message_path.write_bytes(pickle.dumps(prepare_workload))
        script = f"from {__name__} import {run_pickled_workload.__name__} as run; run()"
        process_usage = time_command([sys.executable, "-c", script, str(message_path)], store_directory)
        result = pickle.loads(message_path.read_bytes())
    if isinstance(result, MissingDependencyError):
        raise result
    return replace(result, peak_megabytes=process_usage.peak_megabytes, process_seconds=process_usage.wall_seconds)


def run_pickled_workload() -> None:
    """Run the workload in the file `sys.argv[1]`, and overwrite that file with the result. `time_call` starts this."""
    message_path = Path(sys.argv[1])
    try:
        workload = pickle.loads(message_path.read_bytes())()
    except (ImportError, MissingDependencyError) as error:
        if isinstance(error, ImportError) and (error.name or "").partition(".")[0] in _PROJECT_PACKAGES:
            raise  # The benchmark is out of date, so it must fail instead of being skipped.
        message_path.write_bytes(pickle.dumps(MissingDependencyError(str(error))))
        return
    start_time, start_cpu_seconds = time.perf_counter(), time.process_time() + _get_child_cpu_seconds()
    result = workload()
    wall_seconds = time.perf_counter() - start_time
    cpu_seconds = time.process_time() + _get_child_cpu_seconds() - start_cpu_seconds
    # A workload that must exclude part of its work times itself, and returns its usage.
    usage = (
        result if isinstance(result, ResourceUsage) else ResourceUsage(wall_seconds, cpu_seconds, return_value=result)
    )
    message_path.write_bytes(pickle.dumps(usage))


def _get_child_cpu_seconds() -> float:
    """Return the user and system time of the child processes that have been reaped."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
