"""Run a `FunctionCaller` in a child process, which can be killed even if the function hangs in native code."""

import os
import pickle
import select
import subprocess
import sys
from contextlib import ExitStack, suppress

from lookaway.errors import LookawayError
from lookaway.generation.backends.function_caller import FunctionCaller
from lookaway.generation.progress_monitor import POLL_INTERVAL_SECONDS, ProgressMonitor
from lookaway.workers.subprocesses import run_process_group

_EXIT_TIMEOUT_SECONDS = 10
_SERVER_SOURCE = f"from {__name__} import serve_requests; serve_requests()"


class FunctionProcess:
    """A child process that keeps a function loaded. What the function prints is copied to standard error."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        # -P keeps a `random.py` in the working directory from shadowing a library, and -u disables output buffering.
        command = [sys.executable, "-P", "-u", "-c", _SERVER_SOURCE]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(path or os.getcwd() for path in sys.path)}  # noqa: PTH109
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self._process = self._stack.enter_context(run_process_group(command, env=environment, **pipes))

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def send_request(self, method_name: str, pickled_arguments: bytes, monitor: ProgressMonitor) -> None:
        """Call `method_name` of the child's `FunctionCaller`, or `load` to create it, and raise the call's error.

        The process is stopped if it exceeds the timeout of `monitor`, or if this call is interrupted.
        """
        assert self._process.stdin
        try:
            pickle.dump((method_name, pickled_arguments), self._process.stdin)
            self._process.stdin.flush()
            error = self._wait_for_reply(monitor)
        except EOFError, BrokenPipeError:
            self.close()
            raise LookawayError(f"the function's process exited with status {self._process.returncode}") from None
        except BaseException:
            self._stack.close()
            raise
        if error:
            raise error

    def close(self) -> None:
        """Let the process run its exit handlers, then stop it and all its children."""
        with suppress(BrokenPipeError, subprocess.TimeoutExpired), self._stack:
            if self.is_running:
                sys.stderr.write(self._process.communicate(timeout=_EXIT_TIMEOUT_SECONDS)[1].decode(errors="replace"))

    def _wait_for_reply(self, monitor: ProgressMonitor) -> LookawayError | None:
        replies, output = self._process.stdout, self._process.stderr
        assert replies and output
        while True:
            was_running = self.is_running
            readable_pipes = select.select([replies, output], [], [], POLL_INTERVAL_SECONDS)[0]
            if output in readable_pipes and (data := os.read(output.fileno(), 2**16)):
                sys.stderr.write(data.decode(errors="replace"))
                monitor.record_progress()
            if replies in readable_pipes:
                error: LookawayError | None = pickle.load(replies)
                return error
            if not was_running:  # The function's own children may keep the pipes open.
                raise EOFError
            monitor.check_progress()


def serve_requests() -> None:
    """Answer the requests of a `FunctionProcess` until standard input closes. This runs in the child process."""
    with os.fdopen(os.dup(0), "rb") as requests, os.fdopen(os.dup(1), "wb") as replies, suppress(EOFError):
        # The function must neither read the requests nor print among the replies.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        caller = None
        while True:
            method_name, pickled_arguments = pickle.load(requests)
            reply = None
            try:
                if method_name == "load":
                    caller = FunctionCaller(*pickle.loads(pickled_arguments))
                else:
                    getattr(caller, method_name)(*pickle.loads(pickled_arguments))
            except LookawayError as error:
                reply = error
            pickle.dump(reply, replies)
            replies.flush()
