"""Deriving what the scorecards of earlier releases did not store."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from lookaway.results.scorecard import Scorecard

_ASPECT_RATIO_TOLERANCE = 0.02
_PIXEL_TOLERANCE = 0.5
_UNMATCHED_VIDEO_SUFFIX = " has no such task"


def migrate_scorecard(scorecard: Scorecard) -> None:
    """Add the missing fields, in place, to a `scorecard` that was written by release 0.2.0 or earlier."""
    # Release 0.1.0 is recognised by the absence of the paper's results.
    if not scorecard.published and scorecard.benchmark["benchmark_id"] in ("stevo-bench", "harnesseval-w"):
        _derive_case_values(scorecard)
    scorecard.metrics.headline = scorecard.compute_headline()
    scorecard.run.omitted_case_ids = _find_omitted_case_ids(scorecard)


def _find_omitted_case_ids(scorecard: Scorecard) -> list[str]:
    """Return the failed cases that a released suite reported only as a problem, in the form `CASE_ID: cause`."""
    if any(metric.sample_count < metric.expected_count for metric in scorecard.metrics.list_ordered_metrics()):
        return []  # The counts include the failed cases.
    case_problems = (problem for problem in scorecard.run.problems if not problem.endswith(_UNMATCHED_VIDEO_SUFFIX))
    subjects = {match[1] for problem in case_problems if (match := re.match(r"(\w[\w/-]*): ", problem))}
    return sorted(subjects - {name for case in scorecard.cases for name in (case.case_id, case.cluster)})


def _derive_case_values(scorecard: Scorecard) -> None:
    """Derive each case's scene and metric values from its score, which is all that release 0.1.0 stored."""
    for case in scorecard.cases:
        values: dict[str, float | None] = {}
        if scorecard.benchmark["benchmark_id"] == "stevo-bench":
            case.cluster = re.sub("_(cardboard|curtain|lightoff|00)$", "", case.case_id)
            controls = [case.parts.get(name) for name in ("occlusion_done", "trigger_applied")]
            values = {
                "analysis_pass_rate" if scorecard.evaluation.kind == "analysis" else "task_success": case.score,
                "task_success_occluded": None if case.group == "baseline" else case.score,
                "state_evol_success": case.parts.get("state_evol"),
                "control_success": None if None in controls else float(all(controls)),
            }
        elif "portable_core_macro" in scorecard.metrics.per_metric:
            metric_ids = ("portable_core_macro", "portable_core_case_mean", f"portable_{case.group}")
            values = dict.fromkeys(metric_ids, case.score)
        elif "overall_macro" in scorecard.metrics.per_metric:
            values = dict.fromkeys(("overall_macro", "overall_case_mean", case.group), case.score)
        case.parts |= {metric_id: value for metric_id, value in values.items() if value is not None}
    for metric in scorecard.metrics.list_ordered_metrics():
        metric.macro = metric.metric_id.endswith("_macro")


class RecordedCrop(BaseModel):
    """The size of a PROWBench video, and the region of the ground truth's image that it was scored against."""

    width: float
    height: float
    crop_xywh: tuple[float, float, float, float]

    def is_compatible_with(self, other: RecordedCrop) -> bool:
        """Return whether one value of `--crop` gives both crops: one region, or `center` on two aspect ratios."""
        if np.allclose(self.crop_xywh, other.crop_xywh, atol=_PIXEL_TOLERANCE):
            return True
        first, second = np.array(self.crop_xywh), np.array(other.crop_xywh)
        has_same_centre = np.allclose(first[:2] + first[2:] / 2, second[:2] + second[2:] / 2, atol=_PIXEL_TOLERANCE)
        is_maximal = min(first[:2]) <= _PIXEL_TOLERANCE and min(second[:2]) <= _PIXEL_TOLERANCE
        is_undistorted = all(
            math.isclose(
                crop.width * crop.crop_xywh[3], crop.height * crop.crop_xywh[2], rel_tol=_ASPECT_RATIO_TOLERANCE
            )
            for crop in (self, other)
        )
        return has_same_centre and is_maximal and is_undistorted


class _CaseRecord(BaseModel):
    case_id: str
    footage: RecordedCrop


def read_recorded_crops(run_directory: Path, scorecard: Scorecard) -> dict[str, RecordedCrop]:
    """Return the crop of each case of a PROWBench run, by case id. Release 0.2.0 recorded `--crop` only in this form.

    The result is empty for another suite, or if the per-case records are no longer in `run_directory`.
    """
    crops: dict[str, RecordedCrop] = {}
    path = run_directory / "per_case_metrics.jsonl"
    if scorecard.benchmark["benchmark_id"] == "prowbench" and path.is_file():
        for line in path.read_bytes().splitlines():
            with suppress(ValidationError):  # A case that failed has no crop.
                record = _CaseRecord.model_validate_json(line)
                crops[record.case_id] = record.footage
    return crops
