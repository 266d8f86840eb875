"""Evaluate video world models: does a generated video keep its world?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lookaway.errors import LookawayError, UsageError

if TYPE_CHECKING:
    from lookaway.api.calibrate import calibrate
    from lookaway.api.compare import compare
    from lookaway.api.demo import demo
    from lookaway.api.doctor import doctor
    from lookaway.api.download import download
    from lookaway.api.generate import generate
    from lookaway.api.measure import measure
    from lookaway.api.probe import probe
    from lookaway.api.run import import_results, run
    from lookaway.api.view import agreement, view
    from lookaway.api.worlds import worlds
    from lookaway.judges import JudgeSpec
    from lookaway.results import Scorecard, load
    from lookaway.results.comparison import Comparison
    from lookaway.video import read_frames

__all__ = [
    "Comparison",
    "JudgeSpec",
    "LookawayError",
    "Scorecard",
    "UsageError",
    "agreement",
    "calibrate",
    "compare",
    "demo",
    "doctor",
    "download",
    "generate",
    "import_results",
    "load",
    "measure",
    "probe",
    "read_frames",
    "run",
    "view",
    "worlds",
]

# Imported on first use, so that `lookaway --help` and each worker process start quickly.
_MODULES_BY_NAME = {
    "Comparison": "results.comparison",
    "JudgeSpec": "judges",
    "Scorecard": "results",
    "agreement": "api.view",
    "calibrate": "api.calibrate",
    "compare": "api.compare",
    "demo": "api.demo",
    "doctor": "api.doctor",
    "download": "api.download",
    "generate": "api.generate",
    "import_results": "api.run",
    "load": "results",
    "measure": "api.measure",
    "probe": "api.probe",
    "read_frames": "video",
    "run": "api.run",
    "view": "api.view",
    "worlds": "api.worlds",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'lookaway' has no attribute {name!r}")
    return getattr(import_module(f"lookaway.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
