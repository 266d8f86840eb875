"""The published judge settings, and the results of the paper, which the report shows for context."""

from pathlib import Path

from lookaway.runner.published import read_published_rows
from lookaway.runner.summary import Published

PUBLISHED_JUDGE = "gemini:gemini-3.1-pro-preview"
PUBLISHED_ENSEMBLE_SIZE = 3
PUBLISHED = Published(
    source="STEVO-Bench (arXiv 2603.13215) and its project site; paper_success comes from third-party summaries",
    note="The paper used other judges, and its Success is a different formula from task_success.",
    rows=read_published_rows(Path(__file__).with_name("published.csv")),
)
