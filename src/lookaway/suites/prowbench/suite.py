"""The suite's entry point."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lookaway.errors import LookawayError
from lookaway.files import parse_options
from lookaway.judges import JudgeEnsemble, PromptTemplates
from lookaway.runner import Case, Plan, RunConfig, Suite, Summary
from lookaway.runner.calibration_cases import CalibrationAnswers, CalibrationQuestion, CalibrationVideo
from lookaway.runner.generation_tasks import GenerationPlan, ModelInputs
from lookaway.runner.suite import SuiteCommand
from lookaway.suites.prowbench.download import DATASET
from lookaway.suites.prowbench.metric_definitions import BENCHMARK, PROMPT_DIRECTORY


class ProwBench(Suite):
    """PROWBench scores a video against its world record. Each method imports only the modules that it needs."""

    benchmark = BENCHMARK
    dataset = DATASET
    prompt_directory = PROMPT_DIRECTORY
    examples = {
        "run": "lookaway run prowbench --tasks tasks --videos videos/mine --judge openai:MODEL --out runs/mine",
        "import": "lookaway import prowbench their_run --tasks tasks --out runs/imported",
        "worlds": "lookaway worlds prowbench --track short --count 10 --out worlds",
        "generate": "lookaway generate prowbench --tasks tasks --config models.yaml --out videos/mine",
    }

    def get_option_model(self, command: SuiteCommand) -> type[BaseModel] | None:
        """Return the model of the suite's own options for `command`, or None if it has none."""
        from lookaway.suites.prowbench.generation import GenerateOptions
        from lookaway.suites.prowbench.importer import ImportOptions
        from lookaway.suites.prowbench.options import RunOptions
        from lookaway.world.dataset.episode_selection import EpisodeOptions

        models: dict[SuiteCommand, type[BaseModel]] = {
            "run": RunOptions,
            "import": ImportOptions,
            "generate": GenerateOptions,
            "worlds": EpisodeOptions,
        }
        return models[command]

    def plan(self, job: RunConfig) -> Plan[Any]:
        """Return the cases of `job`. Raises `LookawayError` if its tasks, videos or options are invalid."""
        from lookaway.suites.prowbench.plan import ProwBenchRunPlan

        return ProwBenchRunPlan(job).build_plan()

    def import_results(self, path: Path, model_id: str | None, **options: Any) -> Summary:
        """Return the summary of the tracks and trajectories at `path`. `options` are the fields of `ImportOptions`."""
        from lookaway.suites.prowbench.importer import ImportOptions, import_run

        return import_run(path, model_id, parse_options(ImportOptions, options))

    def commission(self, tasks: Path, model: ModelInputs) -> GenerationPlan:
        """Return the generation task of each view at `tasks` for `model`."""
        from lookaway.suites.prowbench.generation import GenerateOptions, plan_generation

        return plan_generation(tasks, model, parse_options(GenerateOptions, model.options))

    def list_task_prompts(self, tasks: Path) -> dict[str, set[str]]:
        """Return the prompts of all representations of each view at `tasks`, by view id."""
        from lookaway.suites.prowbench.dataset import REPRESENTATIONS, DatasetOptions, find_dataset

        prompts: dict[str, set[str]] = {}
        for view in find_dataset(tasks, DatasetOptions()).views:
            for representation in REPRESENTATIONS:
                with suppress(LookawayError):  # A dataset need not have every representation.
                    prompt = "\n".join(view.read_prompts(representation))
                    prompts.setdefault(view.id, set()).add(prompt)
        return prompts

    def list_calibration_questions(self) -> Sequence[CalibrationQuestion]:
        """Return the event question and the segment question."""
        from lookaway.suites.prowbench.calibration import CALIBRATION_QUESTIONS

        return CALIBRATION_QUESTIONS

    def build_calibration_cases(
        self, videos: Sequence[CalibrationVideo], ensemble: JudgeEnsemble, prompts: PromptTemplates
    ) -> list[Case[CalibrationAnswers]]:
        """Return a case for each of `videos` that asks `ensemble` its questions, rendered from `prompts`."""
        from lookaway.suites.prowbench.calibration import build_calibration_case
        from lookaway.suites.prowbench.questions import ProwBenchJudgeConfig

        return [build_calibration_case(video, ProwBenchJudgeConfig(ensemble, prompts)) for video in videos]
