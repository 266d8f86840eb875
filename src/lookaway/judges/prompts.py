"""Loads and renders a suite's prompt templates, with the user's overrides."""

import re
from collections.abc import Collection
from pathlib import Path

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from lookaway.errors import LookawayError
from lookaway.files import hash_json, read_text

MAX_TEMPLATE_BYTES = 2**20


class PromptTemplates:
    """The `*.txt` Jinja templates in `builtin_directory`, overridden by file name from `override_directory`.

    Templates in subdirectories are for models other than judges, so `provenance` excludes them from its hash.
    Raises `LookawayError` for an override that has an unknown name or is not a valid template.
    """

    def __init__(self, builtin_directory: Path, override_directory: Path | None = None) -> None:
        builtin_paths = {path.stem: path for path in builtin_directory.rglob("*.txt")}
        override_paths = {} if override_directory is None else _find_overrides(override_directory, builtin_paths)
        self._paths = builtin_paths | override_paths
        sources = {name: _read_template(path) for name, path in self._paths.items()}
        self._templates = {name: _compile_template(sources[name], path) for name, path in self._paths.items()}
        judge_sources = {path.stem: sources[path.stem] for path in builtin_directory.glob("*.txt")}
        self.provenance = {"prompts_sha256": hash_json(judge_sources), "replaced_prompts": sorted(override_paths)}
        origin = f"from {override_directory}" if override_directory else "lookaway's own"
        self.blocker = f"the prompts are {origin}, not known to be the authors'"

    def render(self, name: str, **variables: object) -> str:
        """Return the template `name` rendered with `variables`. Raises `LookawayError` if rendering fails."""
        try:
            return self._templates[name].render(variables)
        except Exception as error:  # A template can raise any exception type.
            variable_names = ", ".join(variables) or "none"
            raise LookawayError(f"{self._paths[name]}: {error}. Available variables: {variable_names}") from None


def _find_overrides(directory: Path, valid_names: Collection[str]) -> dict[str, Path]:
    paths = {path.stem: path for path in directory.glob("[!.]*.[tT][xX][tT]")}
    unknown_names = sorted(paths.keys() - set(valid_names))
    if unknown_names or not paths:
        contents = f"unknown prompts ({', '.join(unknown_names)})" if unknown_names else "no prompts"
        file_names = ", ".join(f"{name}.txt" for name in sorted(valid_names))
        raise LookawayError(f"{directory}: contains {contents}. The valid names are: {file_names}")
    return paths


def _read_template(path: Path) -> str:
    """Return the text of `path` with normalised line endings. An empty file is valid: it removes a system prompt."""
    return re.sub(r"\r\n?", "\n", read_text(path, MAX_TEMPLATE_BYTES, may_be_empty=True)).strip()


def _compile_template(source: str, path: Path) -> jinja2.Template:
    environment = SandboxedEnvironment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    try:
        return environment.from_string(source)
    except jinja2.TemplateSyntaxError as error:
        raise LookawayError(f"{path}: not a Jinja template: line {error.lineno}: {error.message}") from None
    except RecursionError, SyntaxError, MemoryError, ValueError:
        raise LookawayError(f"{path}: the template is nested too deeply, or contains too large a number") from None
