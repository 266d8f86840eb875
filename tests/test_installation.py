"""The Makefile's choice of interpreter, and the install commands that error messages print."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest

from lookaway import installation

REPOSITORY_ROOT = Path(__file__).parents[1]


@pytest.fixture
def checkout_directory(tmp_path):
    """A directory with the build files, and an empty `bin` directory that serves as the whole PATH."""
    shutil.copytree(REPOSITORY_ROOT / "scripts", tmp_path / "scripts")
    for name in ("Makefile", "pyproject.toml", "constraints.txt", ".python-version"):
        shutil.copy(REPOSITORY_ROOT / name, tmp_path)
    (tmp_path / "bin").mkdir()
    return tmp_path


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def write_old_python(path):
    """Write an interpreter that reports version 3.12."""
    code = "import sys; sys.version_info = (3, 12, 0); exec(sys.argv[-1])"
    write_script(path, f'exec {shlex.quote(sys.executable)} -c "{code}" "$@"')


def run_make_dry_run(checkout_directory, *arguments):
    environment = {
        "PATH": str(checkout_directory / "bin"),
        "HOME": str(checkout_directory),
        "PIP_INDEX_URL": "http://127.0.0.1:1/simple",
    }
    command = [shutil.which("make"), "--dry-run", "demo", *arguments]
    return subprocess.run(command, cwd=checkout_directory, env=environment, capture_output=True, text=True)


def test_make_with_only_an_old_python_prints_one_line(checkout_directory):
    write_old_python(checkout_directory / "bin/python3")
    result = run_make_dry_run(checkout_directory)
    (message,) = result.stderr.splitlines()
    assert result.returncode == 2 and not result.stdout and "needs Python 3.14 or later" in message


@pytest.mark.parametrize("path", ["bin/python3", ".pyenv/versions/3.15.1/bin/python3"])
def test_make_finds_python_behind_a_shim_that_fails_in_the_checkout(checkout_directory, path):
    write_script(checkout_directory / "bin/python3.14", "exit 127")
    write_script(
        checkout_directory / path, f'[ -e .python-version ] && exit 127\nexec {shlex.quote(sys.executable)} "$@"'
    )
    planned_commands = run_make_dry_run(checkout_directory).stdout
    assert f'"{sys._base_executable}" -m venv' in planned_commands and "--clear" not in planned_commands
    assert "UV_DEFAULT_INDEX='http://127.0.0.1:1/simple'" in planned_commands


def test_make_replaces_only_an_environment_of_an_old_python(checkout_directory):
    (checkout_directory / "bin/python3").symlink_to(sys._base_executable)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", checkout_directory / ".venv"], check=True)
    result = run_make_dry_run(checkout_directory)
    assert result.returncode == 0 and "-m venv" not in result.stdout
    (checkout_directory / ".venv/bin/python").unlink()
    write_old_python(checkout_directory / ".venv/bin/python")
    assert "-m venv --clear .venv" in run_make_dry_run(checkout_directory).stdout


@pytest.mark.parametrize("is_editable", [True, False])
def test_extra_hint_lists_requirements_and_only_a_checkouts_constraints(tmp_path, monkeypatch, is_editable):
    (source := tmp_path / "my checkout").mkdir()
    (source / "constraints.txt").touch()
    (tmp_path / "METADATA").write_text(distribution("lookaway").read_text("METADATA"))
    origin = {"url": source.as_uri(), "dir_info": {"editable": is_editable}}
    (tmp_path / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr(installation, "distribution", lambda _: Distribution.at(tmp_path))
    arguments = shlex.split(installation.format_extra_hint("official", ["hpsv3==1.0.0"]).split("`")[1])
    extras = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    expected_names = {requirement.partition(">=")[0] for requirement in extras["models"]} | {"open-clip-torch"}
    assert {argument.partition(">=")[0] for argument in arguments if ">=" in argument} == expected_names
    assert arguments[-2:] == ["--no-deps", "hpsv3==1.0.0"]
    assert (str(source / "constraints.txt") in arguments) == is_editable


def test_extra_hint_without_pip_uses_uv_or_ensurepip(tmp_path, monkeypatch):
    monkeypatch.setattr(installation, "find_spec", lambda _: None)
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    assert installation.format_extra_hint("models").startswith(f"run `{shlex.quote(sys.executable)} -m ensurepip && ")
    write_script(tmp_path / "uv", "")
    assert installation.format_extra_hint("models").startswith(f"run `{tmp_path}/uv pip install --python ")


def test_ray_hint_on_python_3_15_asks_for_3_14(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 15, 1))
        hint = installation.format_extra_hint("ray")
    assert "make install EXTRAS=ray PYTHON=python3.14" in hint
