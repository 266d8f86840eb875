"""Run an external command so that none of its processes outlives the caller, and read its log."""

import os
import re
import select
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

_GRACE_PERIOD_SECONDS = 35
"""torchrun waits 30 seconds before it kills its workers, which are in process groups of their own."""
_LOG_TAIL_BYTES = 20_000
_MAX_LINE_LENGTH = 300
# The watchdog is detached and waits for its standard input to close, so it acts even after `kill -9` of this process.
_WATCHDOG_SCRIPT = """exec 3<&0; (read _ <&3 || ! kill -TERM -"$0" || {
for _ in $(seq "$1"); do sleep 1; kill -0 -"$0" || exit; done; kill -KILL -"$0"; }) &"""


@contextmanager
def run_process_group(command: Sequence[object], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command` with the `Popen` `options`, yield its process, and terminate its whole process group on exit."""
    # A shell exits before its children have cleaned up. All of them inherit this pipe, which closes with the last.
    read_descriptor, write_descriptor = os.pipe()
    arguments = list(map(str, command))
    with (
        open(read_descriptor, "rb") as read_end,  # noqa: PTH123
        open(write_descriptor, "wb") as write_end,  # noqa: PTH123
        subprocess.Popen(arguments, start_new_session=True, pass_fds=[write_descriptor], **options) as process,
        subprocess.Popen(
            ["sh", "-c", _WATCHDOG_SCRIPT, str(process.pid), str(_GRACE_PERIOD_SECONDS)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as watchdog,
    ):
        try:
            write_end.close()
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):  # macOS raises PermissionError for a group of zombies.
                os.killpg(process.pid, signal.SIGTERM)  # torchrun needs SIGTERM to stop its own workers.
                select.select([read_end], [], [], _GRACE_PERIOD_SECONDS)
                os.killpg(process.pid, signal.SIGKILL)
            watchdog.communicate(b"\n")  # A second Ctrl-C skips this line, and the watchdog then kills the group.


def read_log_tail(log: IO[bytes]) -> str:
    """Return the last line of `log` that reports an exception, or else its last line."""
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
    lines = log.read().decode(errors="replace").strip().splitlines()
    # torchrun prints its own ChildFailedError after the real cause.
    errors = [line for line in lines if re.search(r"\w(Error|Exception): ", line) and "ChildFailedError" not in line]
    return (errors or lines or [""])[-1].strip()[:_MAX_LINE_LENGTH]
