"""Shell commands that add packages to the environment in which lookaway runs."""

import json
import shlex
import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

_MAX_PYTHON_VERSIONS = {"ray": (3, 14)}
"""The extras that have no build for newer Python versions."""


def format_extra_hint(extra_name: str, packages_without_dependencies: Sequence[str] = ()) -> str:
    """Return the instruction that installs the extra `extra_name`, followed by `packages_without_dependencies`.

    The command lists the extra's requirements, not lookaway: no registry has lookaway, and the wheel or the repository
    that it was installed from may be gone.
    """
    max_version = _MAX_PYTHON_VERSIONS.get(extra_name)
    if max_version and sys.version_info[:2] > max_version:
        version = "{}.{}".format(*max_version)
        return (
            f"it needs Python {version}, so install lookaway with that version "
            f"(in a checkout: `make install EXTRAS={extra_name} PYTHON=python{version}`)"
        )
    constraints_file = _find_constraints_file()
    constraints = ["-c", str(constraints_file)] if constraints_file else []
    setup_commands, installer = _select_installer()
    commands = [*setup_commands, [*installer, *constraints, *_read_requirements(extra_name)]]
    if packages_without_dependencies:
        commands.append([*installer, "--no-deps", *packages_without_dependencies])
    return f"run `{' && '.join(map(shlex.join, commands))}`"


def _select_installer() -> tuple[list[list[str]], list[str]]:
    """Return the commands that provide an installer, and the start of that installer's command line."""
    pip = [sys.executable, "-m", "pip", "install"]
    if find_spec("pip"):
        return [], pip
    if uv := shutil.which("uv"):
        return [], [uv, "pip", "install", "--python", sys.executable]
    return [[sys.executable, "-m", "ensurepip"]], pip


def _read_requirements(extra_name: str) -> list[str]:
    entries = (requirement.partition(";") for requirement in distribution("lookaway").requires or ())
    return [specifier for specifier, _, marker in entries if marker.strip() == f"extra == '{extra_name}'"]


def _find_constraints_file() -> Path | None:
    """Return the tested versions of the checkout, if lookaway is an editable install of one."""
    origin = json.loads(distribution("lookaway").read_text("direct_url.json") or "{}")
    if not origin.get("dir_info", {}).get("editable"):
        return None
    constraints_file = Path.from_uri(origin["url"]) / "constraints.txt"
    return constraints_file if constraints_file.is_file() else None
