"""The immutable configuration classes of a run."""

from collections.abc import Collection, Mapping, Sequence
from copy import replace
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from lookaway.errors import UsageError
from lookaway.files import parse_options
from lookaway.judges import JudgeEnsemble, JudgeSpec, parse_ensemble_mode
from lookaway.runner.resources import ModelResources
from lookaway.runner.selection import Selection
from lookaway.runner.settings import extract_settings
from lookaway.workers import PoolConfig

type Profile = Literal["portable", "official"]


@dataclass(frozen=True, kw_only=True)
class ExecutionConfig(PoolConfig):
    """Where measurements run, and with how much time and memory. No field changes a score."""

    timeout: float = 3600
    """The maximum duration of one video's measurements, in seconds."""
    memory: float | None = None
    """The gigabytes of one GPU, or of the machine, that may be used. The default is all of it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_positive({"--timeout": self.timeout, "--memory": self.memory})


@dataclass(frozen=True, kw_only=True)
class JudgeConfig:
    """The judges of a run, how they vote, and the limits on their calls."""

    judges: tuple[JudgeSpec, ...] = ()
    ensemble_size: int | None = None
    """The number of votes on each question. The default is the suite's."""
    ensemble_mode: str = "majority"
    all_votes: bool = False
    """If True, the remaining votes are collected even when they cannot change the result."""
    prompts: Path | None = None
    """A directory of templates that replace the suite's."""
    probe: bool = True
    overwrite: bool = False
    """If True, cached answers are requested again."""
    concurrency: int = 16
    """The maximum number of concurrent calls to each judge."""
    rpm: float | None = None
    """The maximum number of calls per minute to each judge."""
    max_calls: int | None = None
    """The maximum number of calls in the run, including retries and the probe."""
    device: str | None = None
    """The device of `local:` judges. The default is the GPUs, if there are any."""

    def __post_init__(self) -> None:
        parse_ensemble_mode(self.ensemble_mode)
        _check_positive({"--concurrency": self.concurrency, "--rpm": self.rpm})
        if self.max_calls is not None and self.max_calls < 0:
            raise UsageError(f"--max-calls must be at least 0, got {self.max_calls}")

    def get_ensemble_flags(self) -> dict[str, bool]:
        """Return whether each ensemble option is set, by its flag."""
        return {
            "--ensemble-size": self.ensemble_size is not None,
            "--ensemble-mode": self.ensemble_mode != JudgeConfig.ensemble_mode,
            "--all-votes": self.all_votes,
        }

    def get_call_flags(self) -> dict[str, bool]:
        """Return whether each option that only affects judge calls is set, by its flag."""
        return {
            "--overwrite": self.overwrite,
            "--rpm": self.rpm is not None,
            "--concurrency": self.concurrency != JudgeConfig.concurrency,
        }


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The inputs and options of one run, as `Suite.plan` receives them."""

    tasks: Path | None
    videos: Path
    out: Path
    model_id: str | None = None
    fps: float | None = None
    """The frame rate of videos that are directories of images."""
    profile: Profile = "portable"
    selection: Selection = field(default_factory=Selection)
    judge_config: JudgeConfig = field(default_factory=JudgeConfig)
    options: Mapping[str, Any] = field(default_factory=dict)
    """The suite-specific options, not yet validated."""
    kit: ModelResources = field(default_factory=ModelResources)
    """Provides the networks and external programs."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The settings among the options that `parse_options` has parsed. The runner adds them to the scorecard."""
    applied_options: set[Literal["selection", "ensemble"]] = field(default_factory=set)
    """The groups of options that the suite has read. The runner rejects the others, because they have no effect."""

    @property
    def judges(self) -> tuple[JudgeSpec, ...]:
        return self.judge_config.judges

    def build_selection(self, *, pattern: str | None = None, exclude_names: Collection[str] = ()) -> Selection:
        """Return the task selection with `pattern`. `exclude_names` are `--only` values that are not tasks."""
        self.applied_options.add("selection")
        only = tuple(name for name in self.selection.only if name not in exclude_names)
        return replace(self.selection, only=only, pattern=pattern)

    def panel(self, judges: Sequence[JudgeSpec], default_size: int = 1) -> JudgeEnsemble:
        """Return the ensemble of `judges`. It has `default_size` votes unless `--ensemble-size` was given."""
        self.applied_options.add("ensemble")
        config = self.judge_config
        size = max(default_size, len(judges)) if config.ensemble_size is None else config.ensemble_size
        return JudgeEnsemble.from_judges(judges, size, config.ensemble_mode, config.all_votes)

    def parse_options[Model: BaseModel](self, model: type[Model]) -> Model:
        """Return the suite's options as `model`, and record every field that is not marked `NotASetting`.

        Raises `UsageError` for an unknown or invalid option.
        """
        options = parse_options(model, self.options)
        self.settings.update(extract_settings(options))
        return options


def _check_positive(values_by_flag: Mapping[str, float | None]) -> None:
    for flag, value in values_by_flag.items():
        if value is not None and not value > 0:
            raise UsageError(f"{flag} must be greater than 0, got {value}")
