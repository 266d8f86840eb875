"""Deciding whether new results may replace earlier ones: only if they cover everything that the earlier ones did."""

import math
from pathlib import Path, PurePosixPath

from lookaway.results.comparability import RunInputs, find_differences
from lookaway.results.comparison import Comparison
from lookaway.results.headline import has_values
from lookaway.results.media import HASH_LENGTH
from lookaway.results.scorecard import Scorecard
from lookaway.runner.summary import CaseResult

_SOURCE_KEYS = ("generated_artifact_dir", "results_path")
_PROBE_KEYS = {"form", "shape"}


def has_results(scorecard: Scorecard) -> bool:
    """Return whether `scorecard` contains a score, which may consist of the model's failures alone."""
    return scorecard.evaluation.scored or scorecard.metrics.headline is not None


def _get_video_hash(case: CaseResult) -> str | None:
    """Return the prefix of the video's hash. Release 0.2.0 recorded it only in `video_file`."""
    if case.video_sha256:
        return case.video_sha256[:HASH_LENGTH]
    return PurePosixPath(case.video_file).stem if case.video_file else None


def _is_case_covered(earlier: CaseResult, new: CaseResult | None, has_same_source: bool) -> bool:
    if new is None or not {*earlier.parts, *earlier.failed_metrics} <= {*new.parts, *new.failed_metrics}:
        return False
    if not earlier.parts and earlier.score is None:
        return True
    if earlier.score is not None and new.score is None:
        return False
    if earlier_hash := _get_video_hash(earlier):
        return earlier_hash == _get_video_hash(new)
    # Without a hash, the video is assumed to be the same only if it has the same source and the same scores.
    return has_same_source and earlier.score in (None, new.score) and earlier.parts.items() <= new.parts.items()


def _get_identity(scorecard: Scorecard) -> tuple[object, ...]:
    evaluation = scorecard.evaluation
    probe_request = evaluation.model_dump(mode="json", include=_PROBE_KEYS) if evaluation.kind == "probe" else None
    return scorecard.benchmark, evaluation.kind, evaluation.model_id, scorecard.normalizer_only, probe_request


def _get_calibrated_prompts(scorecard: Scorecard) -> set[tuple[object, object]]:
    records = scorecard.provenance.get("calibration") if scorecard.evaluation.kind == "calibration" else None
    findings = (finding for record in records or () for finding in record.get("findings", ()))
    return {(finding.get("id"), finding.get("prompts_sha256")) for finding in findings}


def is_run_covered(earlier: Scorecard, new: Scorecard, directory: Path) -> bool:
    """Return whether `new` scores at least the cases, videos and metrics of `earlier`, with the same settings.

    `directory` is the run directory of `earlier`.
    """
    if not has_results(earlier):
        return True
    if _get_identity(earlier) != _get_identity(new) or _get_calibrated_prompts(earlier) - _get_calibrated_prompts(new):
        return False
    earlier_inputs, new_inputs = RunInputs("earlier", earlier, directory), RunInputs("new", new)
    if any(find_differences([earlier_inputs, new_inputs])):
        return False
    new_metrics, is_import_of_totals = new.metrics.per_metric, earlier.normalizer_only and not earlier.cases
    for metric in filter(has_values, earlier.metrics.list_ordered_metrics()):
        if (new_metric := new_metrics.get(metric.metric_id)) is None or not has_values(new_metric):
            return False
        if is_import_of_totals and metric.raw_score != new_metric.raw_score:
            return False
    new_cases = {case.case_id: case for case in new.cases}
    has_same_source = all(earlier.dataset.get(key) == new.dataset.get(key) for key in _SOURCE_KEYS)
    if not all(_is_case_covered(case, new_cases.get(case.case_id), has_same_source) for case in earlier.cases):
        return False
    # If the earlier run may have had another `--crop`, which it did not record, its scores must be reproduced.
    return (
        "setting crop" in earlier_inputs.settings
        or not earlier_inputs.crops
        or all(case.score in (None, new_cases[case.case_id].score) for case in earlier.cases)
    )


def is_comparison_covered(earlier: Comparison, new: Comparison) -> bool:
    """Return whether `new` contains every run, score and test of `earlier`, ranked by the same metric."""
    if (earlier.benchmark, earlier.metric) != (new.benchmark, new.metric) or (earlier.published and not new.published):
        return False
    new_rows = {row.folder: row for row in new.leaderboard}
    for row in earlier.leaderboard:
        if (new_row := new_rows.get(row.folder)) is None or new_row.model_id != row.model_id:
            return False
        if (row.rank is not None and new_row.rank is None) or not set(row.classes) <= set(new_row.classes):
            return False
        for metric_id, score in row.scores.items():
            new_score = new_row.scores.get(metric_id)
            if not new_score or new_score.count != score.count or not math.isclose(new_score.value, score.value):
                return False
    return True
