"""Interrupt a function that hangs in this process's main thread."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from lookaway.generation.progress_monitor import POLL_INTERVAL_SECONDS, GenerationTimeoutError, ProgressMonitor

_SIGNAL = signal.SIGURG
"""Job schedulers and test runners do not use this signal, and it is ignored if it arrives after the function ends."""


class _TimeoutInterrupt(BaseException):
    """Not an `Exception`, so that a retry loop in the function cannot catch it."""


class MainThreadInterrupter:
    """Applies timeouts to code in the main thread.

    The code is not moved to another thread, because PyTorch keeps its device and its gradient mode per thread.
    """

    def __init__(self) -> None:
        self._monitor: ProgressMonitor | None = None

    @contextmanager
    def enforce_timeout(self, monitor: ProgressMonitor) -> Iterator[None]:
        """Raise `GenerationTimeoutError` if the block exceeds the timeout of `monitor`. Printing counts as progress."""
        finished, errors = threading.Event(), list[GenerationTimeoutError]()

        def watch_progress() -> None:
            while not finished.wait(POLL_INTERVAL_SECONDS):
                try:
                    monitor.check_progress()
                except GenerationTimeoutError as error:
                    errors.append(error)
                    monitor.record_progress()  # The function gets time to clean up before the next interrupt.
                    signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)

        def raise_interrupt(*_: object) -> None:
            if errors and not finished.is_set():
                raise _TimeoutInterrupt

        self._monitor, previous_handler = monitor, signal.signal(_SIGNAL, raise_interrupt)
        stdout, stderr = (_ObservedStream(stream, self) for stream in (sys.stdout, sys.stderr))
        threading.Thread(target=watch_progress, daemon=True).start()
        try:
            with redirect_stdout(stdout), redirect_stderr(stderr):
                yield
        except _TimeoutInterrupt:
            raise errors[0] from None
        finally:
            finished.set()
            signal.signal(_SIGNAL, previous_handler or signal.SIG_DFL)

    def record_progress(self) -> None:
        """Restart the current timeout. A logger may hold a stream from an earlier block, so streams call this."""
        if self._monitor:
            self._monitor.record_progress()


class _ObservedStream:
    def __init__(self, stream: TextIO, interrupter: MainThreadInterrupter) -> None:
        self._stream, self._interrupter = stream, interrupter

    def write(self, text: str) -> int:
        self._interrupter.record_progress()
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
