"""The main loop of a worker: read pickled calls from standard input, and write the results to standard output."""

import os
import pickle
import queue
import shutil
import sys
import tempfile
import threading
from contextlib import suppress

from lookaway.errors import LookawayError

LENGTH_PREFIX_BYTES = 8


def add_length_prefix(payload: bytes) -> bytes:
    """Return `payload` preceded by its length, which is the framing of messages between driver and worker."""
    return len(payload).to_bytes(LENGTH_PREFIX_BYTES) + payload


def execute_call(payload: bytes) -> bytes:
    """Execute the pickled call `payload`, and return its pickled result, or its exception as a `LookawayError`."""
    try:
        function, arguments = pickle.loads(payload)
        return pickle.dumps(function(*arguments))
    except LookawayError as error:
        return pickle.dumps(error)
    except Exception as error:  # A failed call must not stop the worker, which may have loaded large models.
        return pickle.dumps(LookawayError(f"unexpected {type(error).__name__}: {error}"))


def serve_calls(temporary_directory: str) -> None:
    """Execute calls until standard input closes, then remove `temporary_directory` and exit the process."""
    result_stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Redirect what libraries print, so that it cannot corrupt the results.
    tempfile.tempdir = os.environ["TMPDIR"] = temporary_directory
    payloads: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read_calls() -> None:
        while length := int.from_bytes(sys.stdin.buffer.read(LENGTH_PREFIX_BYTES)):
            payloads.put(sys.stdin.buffer.read(length))
        # The driver has exited or was killed, so exit immediately, even during a call.
        shutil.rmtree(temporary_directory, ignore_errors=True)
        os._exit(0)

    threading.Thread(target=read_calls, daemon=True).start()
    while True:
        result = execute_call(payloads.get())
        with suppress(BrokenPipeError):
            result_stream.write(add_length_prefix(result))
            result_stream.flush()


if __name__ == "__main__":
    serve_calls(sys.argv[1])
