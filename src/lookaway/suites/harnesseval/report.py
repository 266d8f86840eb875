"""The benchmark's report: family scores over the cases that every model has, and their macro averages."""

import csv
import html
import io
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from lookaway.suites.harnesseval.constants import FAMILIES, MACROS, OBSERVATION_SKILLS, PLAUSIBILITY, QUALITY_SKILLS
from lookaway.suites.harnesseval.rounding import compute_complete_mean6, compute_non_null_mean6
from lookaway.suites.harnesseval.score_files import SCORE_FILE_SCHEMA, ScoreRecord

REPORT_SCHEMA = "harnesseval.report"
SCORING_POLICY = {
    "name": "all_families_core_observation_50_50",
    "core_weight": 0.5,
    "observation_weight": 0.5,
    "observation_skills": list(OBSERVATION_SKILLS),
    "observation_denominator": "numeric_available_dimensions",
}

_TIE_BREAK_MODEL_ID = "seedance-2.0-standard"
"""The model that the original tools list first among equal scores."""

type Cohorts = dict[str, dict[str, list[ScoreRecord]]]


def build_cohorts(records: Sequence[ScoreRecord], field: str = "family_scores") -> Cohorts:
    """Return, by model and family, the `records` of the cases in which every model has a value of `field`."""
    model_ids = sorted({record.model_id for record in records})
    scored_records = [record for record in records if record.raw_values[field] is not None]
    model_counts = Counter((record.family, record.case_id) for record in scored_records)
    cohorts: Cohorts = {model_id: {family: [] for family in FAMILIES} for model_id in model_ids}
    for record in sorted(scored_records, key=lambda record: record.case_id):
        if model_counts[record.family, record.case_id] == len(model_ids):
            cohorts[record.model_id][record.family].append(record)
    return cohorts


def build_report(records: Sequence[ScoreRecord]) -> dict[str, Any]:
    """Return the `harnesseval.report` document of `records`, with one leaderboard row for each model."""
    cohorts = build_cohorts(records)
    coverage = Counter((record.model_id, record.family) for record in records)
    rows = []
    for model_id, records_by_family in cohorts.items():
        row: dict[str, Any] = {
            "model_id": model_id,
            "coverage": {family: coverage[model_id, family] for family in FAMILIES},
        }
        for metric_id, field in MACROS.items():
            row[field] = {
                family: compute_non_null_mean6(record.raw_values[field] for record in cohort)
                for family, cohort in records_by_family.items()
            }
            row[metric_id] = compute_complete_mean6(row[field].values())
        rows.append(row)
    rows.sort(
        key=lambda row: (
            row["overall_macro"] is None,
            -(row["overall_macro"] or 0),
            row["model_id"] != _TIE_BREAK_MODEL_ID,
        )
    )
    first_cohort = next(iter(cohorts.values()), {})
    return {
        "schema_version": REPORT_SCHEMA,
        "score_count": len(records),
        "model_count": len(cohorts),
        "schemas": {SCORE_FILE_SCHEMA: len(records)},
        "common_case_counts": {family: len(first_cohort.get(family, [])) for family in FAMILIES},
        "scoring_policy": SCORING_POLICY,
        "observation_groups": {"quality": list(QUALITY_SKILLS), "physical_plausibility": [PLAUSIBILITY]},
        "observation_count_distribution": dict(Counter(str(len(record.dimensions)) for record in records)),
        "leaderboard": rows,
    }


def build_leaderboard_files(report: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of the original tools' four leaderboard files for `report`, by file name."""
    header = ["model", "overall", "observation_quality", "observation_physical_plausibility"]
    header += [
        f"{'transition' if family.axis.startswith('transition') else 'persistence'}_{family.short_name}"
        for family in FAMILIES.values()
    ]
    macro_ids = ("overall_macro", "observation_quality_macro", "observation_physical_plausibility_macro")
    markdown_lines = ["# HarnessEval-W", "", f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    csv_text = io.StringIO()
    writer = csv.writer(csv_text, lineterminator="\n")
    writer.writerow(header)
    for row in report["leaderboard"]:
        model_id, scores = row["model_id"], [*(row[macro_id] for macro_id in macro_ids), *row["family_scores"].values()]
        cells = ["" if score is None else f"{score:.6f}" for score in scores]
        # The leading quote stops a spreadsheet from evaluating the model id as a formula.
        writer.writerow([f"'{model_id}" if model_id.lstrip().startswith(tuple("=+-@")) else model_id, *cells])
        escaped_model_id = re.sub(r"[|\[\]*_`]", r"\\\g<0>", html.escape(model_id))
        markdown_lines.append(f"| {' | '.join([escaped_model_id, *cells])} |")
    return {
        "summary.json": report,
        "leaderboard_latest.json": report,
        "leaderboard_latest.csv": csv_text.getvalue(),
        "LEADERBOARD.md": "\n".join(markdown_lines) + "\n",
    }
