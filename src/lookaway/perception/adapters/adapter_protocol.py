"""The adapter's side of the protocol: one JSON line per request, one line per reply, and arrays in `result.npz`."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np


def serve_requests(get_version: Callable[[], str], handle_request: Callable[..., dict[str, Any]]) -> None:
    """Answer each request on standard input with `handle_request`, or with `get_version` if the request is empty.

    An exception ends the process, and the parent reports the end of its log.
    """
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Redirect the program's output, so that it does not mix with the replies.
    for line in sys.stdin:
        if request := json.loads(line):
            directory = Path(request.pop("directory"))
            np.savez(directory / "result.npz", **handle_request(directory, **request))
        print("done" if request else get_version(), file=replies, flush=True)
