"""The interface between `lookaway worlds` and a suite's world generator: independent, resumable build targets."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from lookaway.world.gl import open_context


@dataclass(frozen=True)
class Request:
    """The arguments of `lookaway worlds`."""

    out: Path
    """The output directory."""
    seed: int = 0
    count: int | None = None
    """The number of tasks. None selects the suite's default."""
    planted: bool = False
    """Whether to write videos with injected faults too."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The suite's options."""


class BuildTarget(Protocol):
    """A build target, such as a task or an episode. It is pickled, and built in a worker process."""

    @property
    def id(self) -> str: ...

    def is_made(self) -> bool:
        """Return whether all files exist. Raises `LookawayError` if existing files belong to another target."""

    def make(self) -> None:
        """Write the missing files. Each file must be written atomically."""


@dataclass(frozen=True)
class Work:
    """The build plan that a world generator returns for a `Request`."""

    pieces: Sequence[BuildTarget]
    """The build targets, including those that already exist."""
    finish: Callable[[], Sequence[Path]]
    """Writes the index files of the completed targets, and returns the directories that `--tasks` accepts."""
    verifies_directory: bool = False
    """True if the plug-in itself rejects a directory that was built with conflicting settings.

    Otherwise `worlds` records the seed and all options in the directory, and rejects a later call with other values.
    """


def run_build_target(target: BuildTarget) -> None:
    """Build `target` in a worker process. Raises `LookawayError` if OpenGL is unavailable."""
    os.environ.setdefault("LP_NUM_THREADS", "0")  # Each core has a worker, so Mesa's software driver needs no threads.
    open_context()  # Called first, so that every target reports the same error on a machine without OpenGL.
    target.make()
