"""Check which features this machine can run, and report how to install the others."""

import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel

from lookaway.api.run import StrPath
from lookaway.errors import LookawayError
from lookaway.perception.model_registry import (
    NONCOMMERCIAL_EXTRA,
    OFFICIAL_EXTRA,
    REQUIREMENTS_BY_SUITE,
    ExternalProgramSpec,
    NetworkSpec,
)
from lookaway.plugins import build_unknown_name_error
from lookaway.runner import ModelResources
from lookaway.runner.store import Store
from lookaway.runner.weight_files import locate_network
from lookaway.weights import MODELS_EXTRA, PackageExtra
from lookaway.workers import PoolConfig, devices, get_default_worker_count, map_in_workers
from lookaway.workers.base import RAY_EXTRA

_API_KEY_VARIABLES = {
    "gemini": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
}
_FEATURES_BY_EXTRA = {
    RAY_EXTRA: "--executor ray",
    MODELS_EXTRA: "local: judges, and the portable profile's networks",
    OFFICIAL_EXTRA: "--profile official",
    NONCOMMERCIAL_EXTRA: "--profile official",
}
_RENDERER_TIMEOUT_SECONDS = 60


class DoctorCheck(BaseModel):
    """The result of checking one requirement."""

    name: str
    needed_for: str
    ok: bool
    detail: str
    """What was detected if `ok`, otherwise how to install or fix it."""
    required: bool = False
    """Whether the `doctor` command fails without it."""


def doctor(
    suite: str | None = None,
    *,
    weights_root: StrPath | None = None,
    programs: Mapping[str, StrPath] | None = None,
) -> list[DoctorCheck]:
    """Check the store, renderer, API keys, extras, GPUs, weights and external programs, without any network request.

    Args:
        suite: A suite whose official profile's requirements are marked as `required`. By default those of all suites
            are listed as optional.
        weights_root: The directory of the official weights. By default the hub's cache is searched.
        programs: Each external program's Python interpreter, or a directory of its output files, by program name.

    Returns:
        One result for each requirement.

    Raises:
        UsageError: `suite` has no official profile, a program name is unknown, or `weights_root` is not a directory.
    """
    if suite is not None and suite not in REQUIREMENTS_BY_SUITE:
        raise build_unknown_name_error("suite with an official profile", suite, REQUIREMENTS_BY_SUITE)
    weights_directory = None if weights_root is None else Path(weights_root).expanduser()
    resources = ModelResources(weights_root=weights_directory, programs=programs or {})
    return [*_check_machine(suite), *_check_official_profile(resources, suite)]


def _run_check(name: str, needed_for: str, check: Callable[[], object], *, required: bool = False) -> DoctorCheck:
    try:
        ok, detail = True, str(check())
    except LookawayError as error:
        ok, detail = False, str(error).removeprefix(f"{name}: ")
    except Exception as error:  # A broken library or driver is reported like any other failed check.
        ok, detail = False, f"it fails with {type(error).__name__}: {' '.join(str(error).split())[:300]}"
    return DoctorCheck(name=name, needed_for=needed_for, ok=ok, detail=detail, required=required)


def _check_machine(suite: str | None) -> Iterator[DoctorCheck]:
    capacity = f"{get_default_worker_count()} workers, {devices.get_total_memory('cpu') / devices.GB:.0f} GB of memory"
    yield _run_check(f"lookaway {version('lookaway')}", "everything", lambda: capacity)
    yield _run_check("store", "everything", Store().check_writable, required=True)
    yield _run_check("renderer", "worlds, demo, calibrate", _check_renderer)
    for service, variable_names in _API_KEY_VARIABLES.items():
        yield _run_check(f"{service} key", f"--judge {service}:MODEL", partial(_check_api_key, variable_names))
    for extra, feature in _FEATURES_BY_EXTRA.items():
        is_required = suite is not None and extra is not RAY_EXTRA
        yield _run_check(f"{extra.name} extra", feature, partial(_check_extra, extra), required=is_required)
    yield _run_check("GPU", "a fast --profile official", _check_gpus)


def _check_official_profile(resources: ModelResources, suite: str | None) -> Iterator[DoctorCheck]:
    suites_by_spec: dict[NetworkSpec | ExternalProgramSpec, list[str]] = {}
    for suite_name in [suite] if suite else REQUIREMENTS_BY_SUITE:
        for spec in REQUIREMENTS_BY_SUITE[suite_name]:
            suites_by_spec.setdefault(spec, []).append(suite_name)
            if isinstance(spec, ExternalProgramSpec) and spec.network and not resources.get_output_directory(spec):
                suites_by_spec.setdefault(spec.network, []).append(suite_name)
    for spec, suite_names in suites_by_spec.items():
        check = partial(_check_resource, resources, spec)
        yield _run_check(spec.name, f"official {', '.join(suite_names)}", check, required=bool(suite))


def _check_resource(resources: ModelResources, spec: NetworkSpec | ExternalProgramSpec) -> object:
    if isinstance(spec, ExternalProgramSpec):
        return resources.get_output_directory(spec) or resources.get_program_version(spec)
    return locate_network(spec, resources.weights_root)


def _check_renderer() -> str:
    """Return the OpenGL renderer's name. A worker reads it, because a broken graphics driver can crash its process."""
    ((_, result),) = map_in_workers(
        PoolConfig(workers=1, timeout=_RENDERER_TIMEOUT_SECONDS), _get_renderer_name, [None]
    )
    if isinstance(result, LookawayError):
        raise result
    return result


def _get_renderer_name(_: None) -> str:
    from lookaway.world.gl import open_context

    return str(open_context().info["GL_RENDERER"])


def _check_api_key(variable_names: tuple[str, ...]) -> str:
    if variable_name := next(filter(os.environ.get, variable_names), None):
        return f"{variable_name} is set"
    raise LookawayError(f"run `export {variable_names[0]}=YOUR_KEY`")


def _check_extra(extra: PackageExtra) -> str:
    if extra.find_missing_modules():
        raise LookawayError(extra.install_hint)
    return "installed"


def _check_gpus() -> str:
    MODELS_EXTRA.check_installed("GPU detection")
    import torch

    if not (gpu_count := devices.count_gpus()):
        hint = "it is a build without CUDA" if torch.version.cuda is None else "check `nvidia-smi`"
        raise LookawayError(f"PyTorch {torch.__version__} detects no GPU ({hint}); networks would run on the CPU")
    return f"{gpu_count} x {torch.cuda.get_device_name(0)}, {devices.get_total_memory('cuda') / devices.GB:.0f} GB each"
