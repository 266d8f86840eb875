"""The HarnessEval-W implementation of the runner's `Suite` interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import override

from pydantic import BaseModel

from lookaway.datasets import DatasetSpec
from lookaway.judges import JudgeEnsemble, PromptTemplates
from lookaway.runner import Benchmark, Case, Plan, RunConfig, Suite, Summary
from lookaway.runner.calibration_cases import CalibrationAnswers, CalibrationQuestion, CalibrationVideo
from lookaway.runner.generation_tasks import GenerationPlan, ModelInputs
from lookaway.runner.suite import SuiteCommand
from lookaway.suites.harnesseval import generation, importer
from lookaway.suites.harnesseval.calibration import CALIBRATION_QUESTIONS, build_calibration_case
from lookaway.suites.harnesseval.constants import METRIC_IDS
from lookaway.suites.harnesseval.manifest import find_manifest
from lookaway.suites.harnesseval.options import HarnessEvalOptions
from lookaway.suites.harnesseval.plan import HarnessEvalRunPlan
from lookaway.suites.harnesseval.questions import PROMPT_DIRECTORY
from lookaway.suites.harnesseval.skill_result import RolloutResult
from lookaway.suites.harnesseval.summary import summarise_run


class HarnessEval(Suite):
    """Scores videos, metric bundles or score files on HarnessEval-W."""

    benchmark = Benchmark(
        benchmark_id="harnesseval-w",
        name="HarnessEval-W",
        metric_ids=METRIC_IDS,
        primary_metric="overall_macro",
        upstream_revision="ed4ccc6486b8271723ee8baea60d89b32d0a7518",
        standing_blocker="the full 100-case set, and parity with the authors' judge and checkpoints, are not verified",
    )
    dataset = DatasetSpec(
        repository="MirroS-Lab/HarnessEval-W",
        revision="f1ce86417bb86955ecccf3f1f4a26adaa0456efa",
        patterns=("data/*", "README.md"),
    )
    prompt_directory = PROMPT_DIRECTORY
    examples = {
        "run": "lookaway run harnesseval --tasks tasks --videos videos/mine --judge openai:MODEL --out runs/mine",
        "import": "lookaway import harnesseval evaluation --out runs/imported",
        "generate": "lookaway generate harnesseval --tasks tasks --config models.yaml --out videos/mine",
    }

    def get_option_model(self, command: SuiteCommand) -> type[BaseModel] | None:
        """Return the model of the suite's own options for `command`, or None if it has none."""
        return HarnessEvalOptions if command == "run" else None

    @override
    def find_default_tasks(self, videos: Path) -> Path | None:
        return find_manifest(videos)

    @override
    def plan(self, job: RunConfig) -> Plan[RolloutResult]:
        run_plan = HarnessEvalRunPlan(job, job.parse_options(HarnessEvalOptions))
        all_videos = [rollout.video for rollout in run_plan.model_rollouts.rollouts if rollout.video]
        return Plan(
            run_plan.cases,
            lambda execution: summarise_run(run_plan, execution),
            run_plan.notices,
            # The original tools audit every video before they apply --limit.
            extra_clips=all_videos if job.selection.limit else (),
        )

    @override
    def import_results(self, path: Path, model_id: str | None) -> Summary:
        return importer.import_results(path, model_id)

    @override
    def build_fixture_summary(self) -> Summary:
        return importer.build_fixture_summary()

    @override
    def commission(self, tasks: Path, model: ModelInputs) -> GenerationPlan:
        return generation.plan_generation(tasks, model)

    @override
    def list_task_prompts(self, tasks: Path) -> dict[str, set[str]]:
        prompts: dict[str, set[str]] = {}
        for camera_field in (None, "camera"):  # A model with camera control gets a prompt without the camera actions.
            for generation_task in self.commission(tasks, ModelInputs("model", camera_field=camera_field)).tasks:
                prompts.setdefault(generation_task.task_id, set()).add(generation_task.prompt)
        return prompts

    @override
    def list_calibration_questions(self) -> Sequence[CalibrationQuestion]:
        return list(CALIBRATION_QUESTIONS.values())

    @override
    def build_calibration_cases(
        self, videos: Sequence[CalibrationVideo], ensemble: JudgeEnsemble, prompts: PromptTemplates
    ) -> list[Case[CalibrationAnswers]]:
        return [build_calibration_case(video, ensemble, prompts) for video in videos]
