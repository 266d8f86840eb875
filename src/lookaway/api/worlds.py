"""Generation of a suite's tasks with the world engine."""

import re
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from lookaway.api.dataset_build import build_targets
from lookaway.api.run import StrPath
from lookaway.errors import LookawayError, UsageError
from lookaway.files import read_versioned_model, remove_stale_temporary_files, write_files
from lookaway.plugins import load_plugin
from lookaway.runner import ExecutionConfig, Progress
from lookaway.world.making import Request, Work

_MAX_COUNT = 100_000
_SETTINGS_FILE = "lookaway-worlds.json"


class _StoredSettings(BaseModel):
    """The settings with which a plug-in built a directory. `count` and `planted` only add files, and are omitted."""

    format_version: int = 1
    suite: str
    settings: dict[str, Any]


class Worlds(BaseModel):
    """The result of `worlds`."""

    tasks: list[Path]
    """The directories that `run` and `generate` accept as `tasks`."""
    made: list[str] = []
    """The ids of the tasks or episodes that this call generated or completed."""
    kept: list[str] = []
    """The ids of the tasks or episodes that were already complete."""
    problems: list[str] = []

    @property
    def ok(self) -> bool:
        return not self.problems


def worlds(
    suite: str,
    *,
    out: StrPath,
    seed: int = 0,
    count: int | None = None,
    planted: bool = False,
    workers: int | None = None,
    executor: Literal["local", "ray"] = "local",
    ray_address: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Worlds:
    """Generate `count` tasks of `suite` from `seed` in the directory `out`, and return what was generated.

    A repeated call generates only the missing files. `planted` adds videos with injected faults. `workers`, `executor`
    and `ray_address` select the worker processes, `progress` receives updates, and `options` are the suite's options.

    Raises `UsageError` for an invalid argument, and `LookawayError` if `out` was built with another seed or other
    settings, or if all tasks fail with the same error.
    """
    if seed < 0:
        raise UsageError(f"--seed must be at least 0, got {seed}")
    if count is not None and not 1 <= count <= _MAX_COUNT:
        raise UsageError(f"--count must be from 1 to {_MAX_COUNT:,}, got {count}")
    pool_config, progress = (
        ExecutionConfig(workers=workers, executor=executor, ray_address=ray_address),
        progress or Progress(),
    )
    create_build_plan = load_plugin("worlds", suite.lower(), "suite with worlds")
    request = Request(Path(out).absolute(), seed, count, planted, options)
    build_plan: Work = create_build_plan(request)
    pending_targets = [target for target in build_plan.pieces if not target.is_made()]
    if not build_plan.verifies_directory:
        _record_settings(suite.lower(), request)
    try:
        errors = build_targets(pending_targets, progress, pool_config)
    finally:
        remove_stale_temporary_files(request.out, recursive=True)
        task_directories = build_plan.finish()
    pending_ids = {target.id for target in pending_targets}
    if len(errors) == len(pending_targets) > 1 and len(set(map(str, errors.values()))) == 1:
        raise next(iter(errors.values()))  # The cause is common to all targets, such as a machine without OpenGL.
    return Worlds(
        tasks=list(task_directories),
        made=sorted(pending_ids - errors.keys()),
        kept=[target.id for target in build_plan.pieces if target.id not in pending_ids],
        problems=[f"{target_id}: {error}" for target_id, error in errors.items()],
    )


def _record_settings(suite: str, request: Request) -> None:
    """Write the settings of `request` to its directory. Raises `LookawayError` if it was built with other settings."""
    # The default `repr` of an object has its address, which changes in every process.
    settings = to_jsonable_python(
        {"seed": request.seed, **request.options}, fallback=lambda value: re.sub(" at 0x[0-9a-fA-F]+", "", repr(value))
    )
    path = request.out / _SETTINGS_FILE
    if not path.exists() or list(request.out.iterdir()) == [path]:
        write_files(request.out, {_SETTINGS_FILE: _StoredSettings(suite=suite, settings=settings).model_dump()})
        return
    stored_file = read_versioned_model(_StoredSettings, path)
    stored_settings, requested_settings = (
        stored_file.settings | {"suite": stored_file.suite},
        settings | {"suite": suite},
    )
    for name in sorted(stored_settings.keys() | requested_settings.keys()):
        if stored_settings.get(name) != requested_settings.get(name):
            raise LookawayError(
                f"{request.out}: was built with {name}={stored_settings.get(name)!r}, "
                f"got {name}={requested_settings.get(name)!r}; choose another --out"
            )
