"""Measurements and functions that inject faults. They are in this module so that a worker process can import them."""

import asyncio
import os
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from lookaway.perception.measurement import Derivation, Measurement, Meter, Reading
from lookaway.weights import Weights

_HANG_MARKER_VARIABLE = "HANG_MARKER_PATH"


class WorkerReading(Reading):
    """Identifies the process that took a measurement."""

    pid: int


class LengthSumReading(Reading):
    byte_count: int


@dataclass(frozen=True)
class FaultInjectingMeasurement(Measurement[WorkerReading]):
    """A measurement that injects `fault`.

    `fault` is one that `inject_fault` accepts, "append" to modify the file `path`, or "wait" to block until it exists.
    """

    method = "test"
    fault: str = "none"
    path: str = ""

    def meter(self, span) -> Meter[WorkerReading]:
        yield 0
        inject_fault(self.fault)
        if self.fault == "append":
            with Path(self.path).open("ab") as file:
                file.write(bytes(8))
        while self.fault == "wait" and not Path(self.path).exists():
            time.sleep(0.01)
        return WorkerReading(pid=os.getpid())


@dataclass(frozen=True)
class MemoryReservingMeasurement(Measurement[WorkerReading]):
    """A measurement that reserves memory for `weights` without loading them."""

    method = "test"
    weights: Weights
    should_fail: bool = False

    def meter(self, span) -> Meter[WorkerReading]:
        yield 0
        if self.should_fail:
            raise ValueError("injected fault")
        return WorkerReading(pid=os.getpid())


@dataclass(frozen=True)
class LengthSum(Derivation[LengthSumReading]):
    """A derivation of the total length of `chunks`."""

    method = "test"
    chunks: tuple[bytes, ...]

    def derive(self) -> LengthSumReading:
        return LengthSumReading(byte_count=sum(map(len, self.chunks)))


def inject_fault(fault):
    """Hang, exit or raise if `fault` is "hang", "crash" or "raise". For any other value, return the process id."""
    if fault == "hang":
        if marker_path := os.environ.get(_HANG_MARKER_VARIABLE):
            Path(marker_path).touch()
        time.sleep(600)
    if fault == "crash":
        os._exit(9)
    if fault == "raise":
        raise KeyError("injected")
    return os.getpid()


def expire_timeout_on_hang(monkeypatch, marker_directory):
    """Make `asyncio.timeout` expire as soon as `inject_fault` hangs.

    A test can then use a timeout that is too long to expire by accident on a machine under load.
    """
    marker_path, original_timeout = marker_directory / "hanging", asyncio.timeout

    async def expire_on_hang(timeout):
        while not marker_path.exists():
            await asyncio.sleep(0.01)
        marker_path.unlink()
        timeout.reschedule(0)

    @asynccontextmanager
    async def open_timeout(seconds):
        async with original_timeout(seconds) as timeout:
            expiry_task = asyncio.create_task(expire_on_hang(timeout))
            try:
                yield timeout
            finally:
                expiry_task.cancel()

    monkeypatch.setenv(_HANG_MARKER_VARIABLE, str(marker_path))
    monkeypatch.setattr(asyncio, "timeout", open_timeout)


def wait_for_process_exit(pid):
    """Wait up to two minutes for the process `pid` to exit, and return whether it did."""
    for _ in range(2400):
        try:
            if not Path(f"/proc/{int(pid)}/cmdline").read_bytes():  # A zombie process has an empty command line.
                return True
        except FileNotFoundError, ProcessLookupError:
            return True
        time.sleep(0.05)
    return False
