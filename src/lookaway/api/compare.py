"""Load runs and rank them."""

import gc
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lookaway.errors import UsageError
from lookaway.results.atomic_directory import recover_transaction
from lookaway.results.comparison import COMPARISON_FILE, Comparison
from lookaway.results.ranking import rank_runs
from lookaway.results.run_directory import SCORECARD_FILE, RunDirectory, load
from lookaway.results.runs import NamedRun, name_runs

PathArgument = str | os.PathLike[str]


def compare(
    *runs: PathArgument | Iterable[PathArgument],
    out: PathArgument | None = None,
    metric: str | None = None,
    classes: Mapping[str, Collection[str]] | None = None,
    published: bool = False,
    common_cases: bool = False,
) -> Comparison:
    """Rank `runs` by their corrected scores, in which a model's failures count as the worst value.

    A run that lacks cases is listed without a rank, and with the reason.

    Args:
        runs: Run directories, or iterables of them.
        out: The directory in which to write the page and the tables. Nothing is written if it is None.
        metric: The id of the metric to rank by. The default is the headline metric.
        classes: Named sets of runs to test against each other.
        published: Whether to add the results of the benchmark's paper, for context.
        common_cases: Whether to rank all runs on only the cases that all of them have.

    Raises:
        UsageError: If a metric or a run name is unknown, or `out` is a run directory.
        LookawayError: If a run cannot be read, or the runs differ in a setting or an input.
    """
    if output_directory := None if out is None else Path(out).resolve():
        recover_transaction(output_directory)
        if (output_directory / SCORECARD_FILE).exists():
            raise UsageError(f"{out}: is a run directory; --out must be a separate directory for the comparison")
    with _disable_garbage_collection():
        loaded_runs = load_runs(runs, output_directory)
        comparison = rank_runs(
            loaded_runs, metric=metric, classes=classes or {}, published=published, common_cases=common_cases
        )
    if output_directory:
        for row in comparison.leaderboard:
            row.folder = Path(os.path.relpath(row.folder, output_directory)).as_posix()
        RunDirectory(output_directory).write_comparison(comparison)
    return comparison


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Disable the garbage collector, because scanning a scorecard's many acyclic objects doubles the loading time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def load_runs(
    arguments: Iterable[PathArgument | Iterable[PathArgument]], output_directory: Path | None = None
) -> list[NamedRun]:
    """Load the run directories in `arguments`. Raises `UsageError` if there are none.

    Comparisons and `output_directory` are skipped, because a pattern such as `runs/*` also matches them.
    """
    groups = ([argument] if isinstance(argument, str | os.PathLike) else argument for argument in arguments)
    paths = [Path(path) for group in groups for path in group]
    run_paths = [
        path
        for path in paths
        if (path / SCORECARD_FILE).exists()
        or not ((path / COMPARISON_FILE).exists() or path.resolve() == output_directory)
    ]
    if not run_paths:
        prefix = f"{paths[0]}: is a comparison; " if paths else ""
        raise UsageError(f"{prefix}at least one run directory is required")
    return name_runs(run_paths, [load(path) for path in run_paths])
