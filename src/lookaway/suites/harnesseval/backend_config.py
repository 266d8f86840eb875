"""Read the judges and the weights directory from the original tools' backend config."""

from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveFloat

from lookaway.errors import LookawayError, format_truncated_list
from lookaway.fields import LenientModel
from lookaway.files import parse_model, read_model, resolve_input_path
from lookaway.judges import JudgeSpec
from lookaway.suites.harnesseval.constants import OBSERVATION_SKILLS
from lookaway.suites.harnesseval.fields import SkillId


class _BackendConfig(LenientModel):
    defaults: dict[str, Any] = {}
    skills: dict[SkillId, dict[str, Any]]


class _JudgeEntry(LenientModel):
    mode: Literal["api"] = "api"
    base_url: str
    model: str
    wire_api: Literal["chat", "responses"] = "responses"
    api_key_env: str | None = None
    api_key_file: str | None = None
    timeout: PositiveFloat = 90
    retries: NonNegativeInt | None = None


class _LocalModelEntry(LenientModel):
    weights_root: str | None = None


def read_weights_root(config_path: Path) -> Path | None:
    """Return the observation skills' `weights_root` in the config at `config_path`, or None if it has none.

    Raises `LookawayError` if the config is invalid or the skills name different directories.
    """
    config = read_model(_BackendConfig, config_path)
    entries = [
        parse_model(_LocalModelEntry, config.defaults | config.skills.get(skill_id, {}), config_path)
        for skill_id in OBSERVATION_SKILLS
    ]
    directories = {
        resolve_input_path(entry.weights_root, config_path.parent) for entry in entries if entry.weights_root
    }
    if len(directories) > 1:
        raise LookawayError(
            f"{config_path}: the observation skills must share one weights_root, got "
            f"{format_truncated_list(sorted(map(str, directories)))}"
        )
    return next(iter(directories), None)


def read_judges(config_path: Path, skill_ids: set[str]) -> dict[str, JudgeSpec]:
    """Return the judge of each of `skill_ids` in the config at `config_path`.

    Raises `LookawayError` if a skill's entry is missing or invalid.
    """
    config, judges = read_model(_BackendConfig, config_path), {}
    for skill_id in sorted(skill_ids):
        if skill_id not in config.skills:
            raise LookawayError(f"{config_path}: skills has no entry for {skill_id}, which a skill plan selects")
        entry = parse_model(_JudgeEntry, config.defaults | config.skills[skill_id], f"{config_path}: {skill_id}")
        judges[skill_id] = JudgeSpec(
            f"openai:{entry.model}",
            api_key_file=resolve_input_path(entry.api_key_file, config_path.parent) if entry.api_key_file else None,
            **entry.model_dump(include={"base_url", "wire_api", "api_key_env", "timeout", "retries"}),
        )
    return judges
