"""Reading and writing a directory of results: a run or a comparison."""

import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

from lookaway.errors import LookawayError
from lookaway.files import NewerFormatError, parse_versioned_model, read_json, read_versioned_model
from lookaway.results.atomic_directory import AtomicDirectory, recover_transaction
from lookaway.results.comparison import COMPARISON_FILE, Comparison
from lookaway.results.html import render_comparison, render_report
from lookaway.results.labels import LABEL_DIRECTORY, serialise_checks
from lookaway.results.media import get_media_files, remove_media, write_media
from lookaway.results.migrations import migrate_scorecard
from lookaway.results.replacement import has_results, is_comparison_covered, is_run_covered
from lookaway.results.runs import validate_provenance
from lookaway.results.scorecard import Scorecard
from lookaway.results.tables import render_table_files
from lookaway.runner.summary import Benchmark, Summary

SCORECARD_FILE = "scorecard.json"


def load(folder: str | os.PathLike[str]) -> Scorecard:
    """Return the scorecard of the run directory `folder`, which may also be the path of a scorecard file.

    Raises `LookawayError` if the scorecard is missing, corrupt or of a newer format.
    """
    path = Path(folder) / SCORECARD_FILE if Path(folder).is_dir() else Path(folder)
    recover_transaction(path.parent)
    data = read_json(path)
    if (
        not isinstance(data, dict)
        or "format_version" not in data
        or (data["format_version"] == 1 and "run" not in data)
    ):
        raise LookawayError(f"{path}: not a lookaway scorecard")
    scorecard = parse_versioned_model(Scorecard, data, path)
    if "headline" not in scorecard.metrics.model_fields_set:
        migrate_scorecard(scorecard)
    return scorecard


def _render_comparison_files(comparison: Comparison) -> dict[str, Any]:
    links = {row.run: quote(f"{row.folder}/report.html", errors="replace") for row in comparison.leaderboard}
    return {"report.html": render_comparison(comparison, links), COMPARISON_FILE: comparison.model_dump(mode="json")}


class RunDirectory(AtomicDirectory):
    """The output directory of a run or a comparison.

    Earlier results that the new ones do not cover are preserved as the complete directory `results.N.old`.
    """

    def _load_scorecard(self) -> Scorecard | None:
        """Return the current scorecard, or None if it is absent or corrupt."""
        try:
            validate_provenance(scorecard := load(self.path), self.path)
        except NewerFormatError:
            raise
        except LookawayError:
            return None
        return scorecard

    def _load_comparison(self) -> Comparison | None:
        """Return the current comparison, or None if it is absent or corrupt."""
        try:
            return read_versioned_model(Comparison, self.path / COMPARISON_FILE)
        except NewerFormatError:
            raise
        except LookawayError:
            return None

    def has_results(self) -> bool:
        """Return whether the directory contains a comparison, or a run that scored anything."""
        scorecard = self._load_scorecard()
        return has_results(scorecard) if scorecard else (self.path / COMPARISON_FILE).exists()

    def write_run(self, benchmark: Benchmark, scorecard: Scorecard, summary: Summary) -> None:
        """Write a run of `benchmark`: its `scorecard`, its report, and the files and media of `summary`.

        Raises `LookawayError` if a file cannot be written. The earlier results are then unchanged.
        """
        with self._open_transaction():
            earlier = self._load_scorecard()
            existing_media = {f"report/{path.name}" for path in self.path.glob("report/*")}
            write_media(self.path, scorecard.cases)
            is_covered = is_run_covered(earlier, scorecard, self.path) if earlier else not self._read_manifest()

            # An import may be reading the run in this directory, so it removes nothing that it does not replace.
            is_import_over_run = scorecard.normalizer_only and earlier is not None

            def stage_run() -> None:
                if not is_covered:
                    self._stage_earlier_results(earlier, existing_media)
                earlier_media = get_media_files(earlier.cases) if earlier and not is_import_over_run else set()
                self._stage_files(
                    _build_run_files(benchmark, scorecard, summary),
                    preserve_other_files=is_import_over_run,
                    obsolete_names=earlier_media - get_media_files(scorecard.cases),
                )

            try:
                stage_run()
            except LookawayError:
                if not (new_media := get_media_files(scorecard.cases) - existing_media):
                    raise
                remove_media(self.path, new_media, scorecard.cases)  # They may have filled the disk or a quota.
                stage_run()

    def write_comparison(self, comparison: Comparison) -> None:
        """Write `comparison`, its page and its tables. Raises `LookawayError` if a file cannot be written."""
        with self._open_transaction():
            earlier = self._load_comparison()
            if not (is_comparison_covered(earlier, comparison) if earlier else not self._read_manifest()):
                self._stage_earlier_results(None, set())
            self._stage_files(render_table_files(comparison) | _render_comparison_files(comparison))

    def move_run_to_backup(self) -> None:
        """Move the run that is in this directory to `results.N.old`."""
        with self._open_transaction():
            earlier = self._load_scorecard()
            self._stage_earlier_results(earlier, set())
            self._stage_files({}, obsolete_names=[SCORECARD_FILE, *(get_media_files(earlier.cases) if earlier else ())])

    def _stage_earlier_results(self, scorecard: Scorecard | None, existing_media: set[str]) -> None:
        """Stage a backup of the current results. Without a `scorecard`, it includes all of `existing_media`."""
        label_paths = (path.relative_to(self.path).as_posix() for path in (self.path / LABEL_DIRECTORY).rglob("*.json"))
        names = [SCORECARD_FILE, COMPARISON_FILE, *label_paths, *(scorecard.artifacts.values() if scorecard else ())]
        overrides: Mapping[str, Any] = {}
        if comparison := self._load_comparison():
            for row in comparison.leaderboard:  # The backup is one level deeper.
                row.folder = PurePosixPath("..", row.folder).as_posix()
            overrides = _render_comparison_files(comparison)
        self._stage_backup(names, get_media_files(scorecard.cases) if scorecard else existing_media, overrides)


def _build_run_files(benchmark: Benchmark, scorecard: Scorecard, summary: Summary) -> dict[str, Any]:
    """Return the content of each file of a run by name, and list those files in `scorecard.artifacts`."""
    contract = {
        "benchmark_id": benchmark.benchmark_id,
        "name": benchmark.name,
        "primary_metric_id": benchmark.primary_metric,
        "metric_ids": benchmark.metric_ids,
        "primary_metric": benchmark.primary_metric,
    }
    files = {
        **summary.files,
        **serialise_checks(scorecard.cases),
        "benchmark_contract.json": contract,
        "raw_metric_table.jsonl": [metric.model_dump() for metric in summary.metrics],
        "per_case_metrics.jsonl": summary.records,
        "report.html": render_report(scorecard),
    }
    scorecard.artifacts = {PurePosixPath(name).stem: name for name in (*files, SCORECARD_FILE) if "/" not in name}
    # The scorecard is committed last, so its presence shows that the other files are complete.
    return files | {SCORECARD_FILE: scorecard.model_dump(mode="json")}
