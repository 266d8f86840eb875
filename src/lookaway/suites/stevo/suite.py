"""The STEVO-Bench implementation of the runner's `Suite` interface."""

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
from lookaway.suites.stevo import importer
from lookaway.suites.stevo.calibration import CALIBRATION_QUESTIONS, build_calibration_case
from lookaway.suites.stevo.generation import plan_generation
from lookaway.suites.stevo.metric_definitions import METRICS, PRIMARY_METRIC_ID
from lookaway.suites.stevo.options import StevoOptions
from lookaway.suites.stevo.plan import StevoRunPlan
from lookaway.suites.stevo.published_results import PUBLISHED_JUDGE
from lookaway.suites.stevo.questions import PROMPT_DIRECTORY
from lookaway.suites.stevo.scoring import TaskResult
from lookaway.suites.stevo.summary import summarise_run
from lookaway.suites.stevo.tasks import TaskSet


class Stevo(Suite):
    """Judges whether a process continues to evolve while it is occluded."""

    benchmark = Benchmark(
        benchmark_id="stevo-bench",
        name="STEVO-Bench",
        metric_ids=tuple(METRICS),
        primary_metric=PRIMARY_METRIC_ID,
        upstream_revision="680fb6ee2733894ebc8e5584c08146f4bf7e6415",
        standing_blocker="a submission needs all of the benchmark's tasks under the official ensemble settings",
    )
    dataset = DatasetSpec(repository="JhanLiufu/StEvo-Bench")
    default_judge = PUBLISHED_JUDGE
    uses_networks = False
    prompt_directory = PROMPT_DIRECTORY
    examples = {
        "run": "lookaway run stevo --tasks tasks --videos videos/mine --judge gemini:MODEL --out runs/mine",
        "import": "lookaway import stevo their_run --out runs/imported",
        "generate": "lookaway generate stevo --tasks tasks --config models.yaml --out videos/mine",
    }

    @override
    def get_option_model(self, command: SuiteCommand) -> type[BaseModel] | None:
        return StevoOptions if command == "run" else None

    @override
    def plan(self, job: RunConfig) -> Plan[TaskResult]:
        run_plan = StevoRunPlan(job, job.parse_options(StevoOptions))
        return Plan(run_plan.cases, lambda execution: summarise_run(run_plan, execution), run_plan.notices)

    @override
    def import_results(self, path: Path, model_id: str | None) -> Summary:
        return importer.import_results(path, model_id)

    @override
    def build_fixture_summary(self) -> Summary:
        return importer.build_fixture_summary()

    @override
    def commission(self, tasks: Path, model: ModelInputs) -> GenerationPlan:
        return plan_generation(tasks, model)

    @override
    def list_task_prompts(self, tasks: Path) -> dict[str, set[str]]:
        task_set = TaskSet(tasks)
        tasks_by_id = task_set.get_expected_tasks(is_camera_model=True)
        tasks_by_id |= task_set.get_expected_tasks(is_camera_model=False)
        return {
            task_id: {*task.prompts.values(), task.prompts.get("camera_WM", "")}
            for task_id, task in tasks_by_id.items()
        }

    @override
    def list_calibration_questions(self) -> Sequence[CalibrationQuestion]:
        return list(CALIBRATION_QUESTIONS.values())

    @override
    def build_calibration_cases(
        self, videos: Sequence[CalibrationVideo], ensemble: JudgeEnsemble, prompts: PromptTemplates
    ) -> list[Case[CalibrationAnswers]]:
        return [build_calibration_case(video, ensemble, prompts) for video in videos]
