"""Runs external programs.

Each program runs in a long-lived adapter script in a separate Python interpreter, and exchanges data through files.
"""

import json
import os
import re
import select
import subprocess
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.format import read_array
from numpy.typing import NDArray

from lookaway.errors import LookawayError
from lookaway.perception.poses import Poses
from lookaway.perception.runtime import get_runtime
from lookaway.weights import Weights
from lookaway.workers.subprocesses import read_log_tail, run_process_group

_VERSION_TIMEOUT_SECONDS = 300
_MAX_ARRAY_BYTES = 2**28
_RESULT_ARRAY_NAMES = ("cam_c2w", "data", "scores", "overlaps")
_EXCLUDED_VARIABLES = re.compile(r"PYTHON(PATH|HOME)|\w+_NUM_THREADS|OPENCV_FOR_THREADS_NUM|\w*(_KEY|_AUTH_TOKEN)")
"""The environment variables that an adapter does not inherit: this process's settings, and judges' API keys.

The hub token is inherited, because a program may download gated weights.
"""


@dataclass(frozen=True)
class ExternalProgram(Weights):
    """An external program. `sha256` covers its version, and its weights if lookaway provides them."""

    python: str = field(default="", compare=False)
    timeout: float = field(default=1800, compare=False)

    def process_directory(self, directory: Path, **request: object) -> dict[str, NDArray[Any]]:
        """Run the program on the files in `directory` with the arguments `request`, and return its result arrays.

        Raises:
            LookawayError: The program failed or exceeded `timeout`. The next call restarts it.
        """
        runtime = get_runtime()
        adapter = runtime.get_program_process(self, lambda: _AdapterProcess(self.name, self.python))
        try:
            adapter.send_request({"directory": str(directory), "weights": str(self.path), **request}, self.timeout)
        except LookawayError:
            runtime.stop_program(self)
            raise
        return read_arrays(directory / "result.npz", *_RESULT_ARRAY_NAMES)


class _AdapterProcess(ExitStack):
    def __init__(self, name: str, python: str) -> None:
        super().__init__()
        self._name, self._log = name, self.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        script = Path(__file__).with_name("adapters") / f"run_{name}.py"
        environment = {key: value for key, value in os.environ.items() if not _EXCLUDED_VARIABLES.fullmatch(key)}
        pipe = subprocess.PIPE
        try:
            self._process = self.enter_context(
                run_process_group(
                    [python, script], stdin=pipe, stdout=pipe, stderr=self._log, env=environment, bufsize=0
                )
            )
        except OSError as error:
            self.close()
            raise LookawayError(f"{python} cannot be started: {error.strerror}") from None

    def send_request(self, request: Mapping[str, object], timeout: float) -> str:
        """Send `request` and return the reply. Raise `LookawayError` if the process exits or exceeds `timeout`."""
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        if not select.select([self._process.stdout], [], [], timeout)[0]:
            raise LookawayError(f"{self._name} did not finish within {timeout:g} s; increase --timeout")
        if not (reply := self._process.stdout.readline()):
            raise LookawayError(f"{self._name} stopped: {read_log_tail(self._log) or 'it printed no error message'}")
        return str(reply.decode(errors="replace").strip())


def read_program_version(name: str, python: str) -> str:
    """Return the version of the program `name`. Raise `LookawayError` if the interpreter `python` cannot import it."""
    with _AdapterProcess(name, python) as adapter:
        return adapter.send_request({}, _VERSION_TIMEOUT_SECONDS)


def read_arrays(path: Path, *names: str) -> dict[str, NDArray[Any]]:
    """Return the arrays called `names` from the `.npz` file at `path`. Missing arrays are omitted.

    Other arrays are not read, because MegaSaM's files also contain every frame.

    Raises:
        LookawayError: The file is missing or unreadable.
    """
    try:
        if not path.is_file():
            raise ValueError("it is not a regular file" if path.exists() else "no such file")
        with zipfile.ZipFile(path) as archive:
            readable_names = [entry.filename for entry in archive.infolist() if entry.file_size <= _MAX_ARRAY_BYTES]
            return {name: read_array(archive.open(f"{name}.npy")) for name in names if f"{name}.npy" in readable_names}
    except Exception as error:  # A damaged archive raises many exception types.
        raise LookawayError(f"{path}: not a readable .npz file: {error}") from None


def validate_poses(matrices: NDArray[Any] | None, expected_count: int, source: object) -> Poses:
    """Return `matrices` as a `Poses` reading.

    Raises:
        LookawayError: `matrices` are not `expected_count` finite rigid transforms. The message names `source`.
    """
    is_float = matrices is not None and matrices.shape[1:] == (4, 4) and matrices.dtype.kind == "f"
    if matrices is None or not is_float or not (np.abs(matrices) <= np.finfo("f4").max).all():
        raise LookawayError(f"{source}: contains no finite 4x4 camera-to-world matrices")
    if len(matrices) != expected_count:
        raise LookawayError(f"{source}: contains {len(matrices)} poses, but expected {expected_count} for this video")
    rotations = matrices[:, :3, :3].astype(float)
    if not np.allclose(rotations @ rotations.mT, np.eye(3), atol=0.01) or (np.linalg.det(rotations) < 0).any():
        raise LookawayError(f"{source}: contains a matrix whose upper-left 3x3 block is not a rotation")
    return Poses(packed=matrices.astype("<f4").tobytes(), lost=0)
