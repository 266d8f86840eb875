"""Temporary directories, a loopback judge, and timing of lookaway through its command line and its Python API."""

import json
import tempfile
import time
from dataclasses import dataclass
from enum import Enum
from functools import partial
from pathlib import Path

from support.judge_server import JudgeServer, build_schema_instance, get_schema
from support.simulated_model import SimulatedVisionModel

from benchmarks import timing, workloads
from benchmarks.timing import MissingDependencyError, ResourceUsage


class InputSize(Enum):
    """The size of a benchmark's inputs."""

    TINY = "tiny"
    USUAL = "usual"
    LARGE = "large"

    def select_value(self, tiny, usual, large):
        """Return the argument that is named after this size."""
        return {InputSize.TINY: tiny, InputSize.USUAL: usual, InputSize.LARGE: large}[self]


@dataclass
class FeatureTiming:
    """The usage of one feature through the command line, the Python API, or both."""

    command_usage: ResourceUsage | None = None
    python_usage: ResourceUsage | None = None
    output_directory: Path | None = None
    store_directory: Path | None = None
    call_count: int = 0
    """The number of judge calls that the command made."""


class BenchmarkHarness:
    """Times workloads in new processes, and answers their judge calls on `server` after `latency_seconds`."""

    def __init__(self, options, temporary_directory: Path, server: JudgeServer):
        self.options, self.server = options, server
        self.input_directory = options.inputs or temporary_directory / "inputs"
        self.latency_seconds = options.latency
        self._temporary_directory = temporary_directory
        self._answer_probe = SimulatedVisionModel(server)
        self._reply_times = []
        server.respond = self._build_reply

    def get_judge_options(self, service):
        """Return the options that select the loopback judge with the API of `service`."""
        return {"judge": f"{service}:judge", "base_url": self.server.url}

    def create_directory(self):
        """Return a new, empty directory, which is deleted when the benchmarks end."""
        return Path(tempfile.mkdtemp(dir=self._temporary_directory))

    def time_workload(self, prepare_workload, *arguments):
        """Return the usage of the function that `prepare_workload(*arguments)` returns, with an empty store."""
        return timing.time_call(partial(prepare_workload, *arguments), self.create_directory())

    def time_other_tool(self, prepare_workload, *arguments):
        """Return the usage of another tool's workload, or the reason why that tool is unavailable."""
        try:
            return self.time_workload(prepare_workload, *arguments)
        except MissingDependencyError as error:
            return f"skipped: {error}"

    def time_feature(self, function_name, *arguments, previous=None, is_slow=False, expected_status=0, **options):
        """Time `lookaway.<function_name>(*arguments, **options)` and the equivalent command, and return both timings.

        Each gets an empty store and output directory, or those of the `FeatureTiming` `previous`. If `is_slow`, the
        Python call is timed only with `--thorough`. The command must exit with `expected_status`.
        """

        def prepare_directories():
            store_directory = previous.store_directory if previous else self.create_directory()
            if function_name == "measure":
                return store_directory, options
            return store_directory, options | {
                "out": previous.output_directory if previous else self.create_directory()
            }

        store_directory, command_options = prepare_directories()
        command = _build_command(function_name, arguments, command_options)
        self._reply_times.clear()
        command_usage = timing.time_command(command, store_directory, expected_status=expected_status)
        result = FeatureTiming(command_usage, None, command_options.get("out"), store_directory, len(self._reply_times))
        if self.options.thorough or not is_slow:
            store_directory, python_options = prepare_directories()
            prepare_workload = partial(workloads.prepare_api_call, function_name, arguments, python_options)
            result.python_usage = timing.time_call(prepare_workload, store_directory)
        return result

    def _build_reply(self, body):
        """Return a passing verdict, so that all votes agree. The probe's questions get their correct answers."""
        reply_time = time.perf_counter() + self.latency_seconds
        self._reply_times.append(reply_time)
        self.server.requests.clear()
        self.server.received_headers.clear()
        if schema := get_schema(body):
            fields = build_schema_instance(schema)
            reply = json.dumps(fields | {name: False for name in fields if name == "physical_inaccuracy"})
        else:
            reply = self._answer_probe(body)
        time.sleep(max(0, reply_time - time.perf_counter()))
        return reply


def _build_command(function_name, arguments, options):
    """Return the command line that is equivalent to `lookaway.<function_name>(*arguments, **options)`."""
    command = [*workloads.LOOKAWAY_COMMAND, function_name.removesuffix("_results")]
    for argument in arguments:
        command += argument if isinstance(argument, list) else [argument]
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        command += [flag] if value is True else [flag, value]
    return list(map(str, command))
