"""The environment variables from which WorldFoundry's command lines take their defaults."""

import os
from pathlib import Path

from lookaway.runner.suite import normalise_suite_name

_COMMON_VARIABLES = {"videos": "WORLDFOUNDRY_GENERATED_ARTIFACT_DIR", "out": "WORLDFOUNDRY_BENCHMARK_OUTPUT_DIR"}
_VARIABLES_BY_SUITE = {
    "stevo": _COMMON_VARIABLES
    | {
        "tasks": "WORLDFOUNDRY_STEVO_BENCH_TASK_ROOT",
        "vlm_provider": "WORLDFOUNDRY_STEVO_BENCH_VLM_PROVIDER",
        "judge_model": "WORLDFOUNDRY_STEVO_BENCH_JUDGE_MODEL",
        "results_path": "WORLDFOUNDRY_STEVO_BENCH_RESULTS_PATH",
    },
    "harnesseval": _COMMON_VARIABLES
    | {
        "tasks": "WORLDFOUNDRY_HARNESSEVAL_MANIFEST",
        "plan_root": "WORLDFOUNDRY_HARNESSEVAL_PLAN_ROOT",
        "model_id": "WORLDFOUNDRY_HARNESSEVAL_MODEL_ID",
        "backend_config": "WORLDFOUNDRY_HARNESSEVAL_BACKEND_CONFIG",
        "results_path": "WORLDFOUNDRY_HARNESSEVAL_RESULTS_PATH",
    },
}


class EnvironmentDefaults:
    """The option defaults that the environment holds for one suite."""

    def __init__(self, suite_name: str) -> None:
        self._variables = _VARIABLES_BY_SUITE.get(normalise_suite_name(suite_name), {})

    def get_text(self, option: str) -> str | None:
        """Return the default of `option`, or None if its variable is unset or empty."""
        return os.environ.get(self._variables.get(option, ""), "").strip() or None

    def get_path(self, option: str) -> Path | None:
        """Return the default of `option` as a path, or None if its variable is unset or empty."""
        return Path(text).expanduser() if (text := self.get_text(option)) else None
