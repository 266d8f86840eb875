"""Read a paper's results table from the CSV file that a suite ships."""

import csv
from pathlib import Path


def read_published_rows(path: Path, **filters: str) -> dict[str, dict[str, float]]:
    """Return the scores in the CSV file at `path`, by the `method` column and then by metric.

    Only the rows whose columns have the values in `filters` are read. Empty cells, the filtered columns and the
    descriptive `inputs` column are omitted.
    """
    text_columns = {"method", "inputs", *filters}
    return {
        row["method"]: {name: float(value) for name, value in row.items() if value and name not in text_columns}
        for row in csv.DictReader(path.read_text().splitlines())
        if filters.items() <= row.items()
    }
