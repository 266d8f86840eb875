"""The interface of a suite. A suite reads its task files; the runner opens videos, calls judges and writes files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import BaseModel

from lookaway.datasets import DatasetSpec, find_downloaded_dataset
from lookaway.errors import UsageError
from lookaway.judges import JudgeEnsemble, PromptTemplates
from lookaway.plugins import load_plugin
from lookaway.runner.calibration_cases import CalibrationAnswers, CalibrationQuestion, CalibrationVideo
from lookaway.runner.cases import Case, Plan
from lookaway.runner.config import RunConfig
from lookaway.runner.generation_tasks import GenerationPlan, ModelInputs
from lookaway.runner.summary import Benchmark, Summary

type SuiteCommand = Literal["run", "import", "generate", "worlds"]


class Suite(ABC):
    """A benchmark. Packages provide suites through the entry point group `lookaway.suites`."""

    benchmark: ClassVar[Benchmark]
    default_judge: ClassVar[str | None] = None
    dataset: ClassVar[DatasetSpec | None] = None
    """The data set that `lookaway download` fetches. Once it is downloaded, it is the default of `--tasks`."""
    uses_networks: ClassVar[bool] = True
    """If False, `--profile official` and the options about weights are errors, because they cannot have an effect."""
    uses_judge: ClassVar[bool] = True
    """If False, `--help` omits the judge options."""
    examples: ClassVar[Mapping[SuiteCommand, str]] = {}
    """An example command line for each command's `--help`."""
    prompt_directory: ClassVar[Path | None] = None
    """The built-in prompt templates. A suite that has calibration questions must set it."""

    def get_option_model(self, command: SuiteCommand) -> type[BaseModel] | None:
        """Return the model of the suite-specific options of `command`, which defines its flags, or None."""
        return None

    def find_default_tasks(self, videos: Path) -> Path | None:
        """Return the tasks that are stored with `videos`, or None. They take precedence over a download."""
        return None

    @abstractmethod
    def plan(self, job: RunConfig) -> Plan[Any]:
        """Read and validate the tasks of `job`, and return its cases. Raises `LookawayError` if none can be scored."""

    def import_results(self, path: Path, model_id: str | None) -> Summary:
        """Score the original tools' results of `model_id` at `path`. An override may add keyword options."""
        raise UsageError(f"{self.benchmark.name} has no results to import")

    def build_fixture_summary(self) -> Summary:
        """Return the summary of a built-in synthetic sample, for testing a pipeline."""
        raise UsageError(f"{self.benchmark.name} has no fixture")

    def commission(self, tasks: Path, model: ModelInputs) -> GenerationPlan:
        """Return the videos that `model` must generate for the tasks at `tasks`."""
        raise UsageError(f"{self.benchmark.name} has no videos to generate")

    def list_task_prompts(self, tasks: Path) -> dict[str, set[str]]:
        """Return every prompt that a model may be given for each task at `tasks`, by task id.

        `run` rejects a video whose generation record has none of them. A task that is not listed is not checked.
        """
        return {}

    def list_calibration_questions(self) -> Sequence[CalibrationQuestion]:
        """Return the questions on which `lookaway calibrate` measures a judge's error rates."""
        return ()

    def build_calibration_cases(
        self, videos: Sequence[CalibrationVideo], ensemble: JudgeEnsemble, prompts: PromptTemplates
    ) -> list[Case[CalibrationAnswers]]:
        """Return a case for each of `videos` that asks `ensemble` its questions, exactly as scoring asks them."""
        raise UsageError(f"{self.benchmark.name} has no calibration questions")


def normalise_suite_name(name: str) -> str:
    """Return the entry point name of the suite `name`. It accepts `harnesseval-w` and `stevo-bench` too."""
    return name.lower().removesuffix("-w").removesuffix("-bench")


def load_suite(name: str) -> Suite:
    """Return the suite called `name`. Raises `UsageError` if no package provides it."""
    suite: type[Suite] = load_plugin("suites", normalise_suite_name(name), "suite")
    return suite()


def resolve_task_path(suite: Suite, tasks: str | os.PathLike[str] | None) -> Path | None:
    """Return `tasks` if it is given, else the directory of the suite's downloaded data set, else None."""
    if tasks is not None:
        return Path(tasks)
    return find_downloaded_dataset(suite.dataset) if suite.dataset else None
