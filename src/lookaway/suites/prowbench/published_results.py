"""The results that PROWBench's authors published, which the report shows for context."""

import csv
from importlib.resources import files

from lookaway.runner.summary import Published


def read_published_results(dataset_name: str) -> Published | None:
    """Return the published table of the dataset `dataset_name`, or None if it has none."""
    csv_rows = csv.DictReader((files(__package__) / "published.csv").read_text().splitlines())
    scores_by_model = {
        row["method"]: {metric_id: float(value) for metric_id, value in list(row.items())[3:] if value}
        for row in csv_rows
        if row["dataset"] == dataset_name
    }
    if not scores_by_model:
        return None
    return Published(
        source=f"Huang et al., PROWBench (arXiv 2610.02205), {dataset_name}",
        note="These results come from the authors' videos, prompts and tools.",
        rows=scores_by_model,
    )
