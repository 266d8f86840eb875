"""The project site's leaderboard, which is shown for context."""

from pathlib import Path

from lookaway.runner.published import read_published_rows
from lookaway.runner.summary import Published

PUBLISHED = Published(
    source="the HarnessEval-W project site, 100-case public set, September 2026",
    note="These used the authors' judge, prompts and networks. The site's Overall is a mean over cases, not the macro.",
    rows=read_published_rows(Path(__file__).with_name("published.csv")),
)
