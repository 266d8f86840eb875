"""The interface of a suite, and the runner that computes each measurement and answer once."""

from lookaway.runner.cases import Case, Execution, Outcome, Plan
from lookaway.runner.clip_info import ClipInfo
from lookaway.runner.config import ExecutionConfig, JudgeConfig, RunConfig
from lookaway.runner.context import CaseContext, MeasurementError, Readings
from lookaway.runner.measurement_cache import WorkerVideoError
from lookaway.runner.metrics import MetricSpec, aggregate_metric, mark_model_failure
from lookaway.runner.preflight import Asking
from lookaway.runner.progress import Progress
from lookaway.runner.questions import BoundQuestion, QuestionSpec
from lookaway.runner.resources import ModelResources
from lookaway.runner.scheduler import execute_cases
from lookaway.runner.selection import Selection, TaskEntry, TaskError, select_tasks
from lookaway.runner.settings import NotASetting
from lookaway.runner.store import StoreError
from lookaway.runner.suite import Suite, load_suite, resolve_task_path
from lookaway.runner.summary import Benchmark, CaseResult, Flag, Metric, Summary
from lookaway.runner.video_index import VideoIndex, VideoName, build_name_parser, build_video_index

__all__ = [
    "Asking",
    "Benchmark",
    "BoundQuestion",
    "Case",
    "CaseContext",
    "CaseResult",
    "ClipInfo",
    "Execution",
    "ExecutionConfig",
    "Flag",
    "JudgeConfig",
    "MeasurementError",
    "Metric",
    "MetricSpec",
    "ModelResources",
    "NotASetting",
    "Outcome",
    "Plan",
    "Progress",
    "QuestionSpec",
    "Readings",
    "RunConfig",
    "Selection",
    "StoreError",
    "Suite",
    "Summary",
    "TaskEntry",
    "TaskError",
    "VideoIndex",
    "VideoName",
    "WorkerVideoError",
    "aggregate_metric",
    "build_name_parser",
    "build_video_index",
    "execute_cases",
    "load_suite",
    "mark_model_failure",
    "resolve_task_path",
    "select_tasks",
]
