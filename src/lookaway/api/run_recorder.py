"""Write the run directory at the end of a command, whether it succeeds or fails."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from lookaway.errors import LookawayError, UsageError
from lookaway.results import RunDirectory, Scorecard, build_scorecard
from lookaway.runner import Benchmark, Summary


class RunRecorder:
    """Records one run of a benchmark in its output directory."""

    def __init__(
        self,
        benchmark: Benchmark,
        output_directory: Path,
        *,
        strict: bool = False,
        imported: bool = False,
        dry_run: bool = False,
    ) -> None:
        """Record the start time. Raises `LookawayError` if `output_directory` is not writable.

        With `strict`, the run fails if the primary metric is unavailable. `imported` marks scores that another tool
        produced. With `dry_run`, existing results are not modified.
        """
        self.started_at = datetime.now(UTC)
        self.benchmark, self.run_directory = benchmark, RunDirectory(output_directory)
        self.strict, self.imported, self.dry_run = strict, imported, dry_run

    @contextmanager
    def record_failure(self, kind: str) -> Iterator[None]:
        """Write a failed scorecard of `kind` if the block raises a `LookawayError` other than a `UsageError`.

        Scripts also read the scorecard after a failure, so it must not report the success of an earlier run.
        """
        try:
            yield
        except UsageError:
            raise
        except LookawayError as error:
            try:
                self.write_results(Summary(kind, problems=[str(error)]), {})
            except LookawayError as write_error:  # For example, the store and the output share one full disk.
                raise LookawayError(f"{error}\n{write_error}") from None
            raise

    def write_results(self, summary: Summary, work: Mapping[str, int]) -> Scorecard:
        """Write the run directory for `summary` and `work`, and return the scorecard."""
        primary_metric = next(
            (metric for metric in summary.metrics if metric.metric_id == self.benchmark.primary_metric), None
        )
        if self.strict and primary_metric and not primary_metric.available:
            summary.problems.append(f"--strict: {primary_metric.metric_id} is unavailable: {primary_metric.reason}")
        scorecard = build_scorecard(self.benchmark, summary, self.started_at, work, imported=self.imported)
        if not (self.dry_run and self.run_directory.has_results()):
            self.run_directory.write_run(self.benchmark, scorecard, summary)
        return scorecard
