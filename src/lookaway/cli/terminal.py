"""Terminal output. Results go to standard output, and progress and errors to standard error."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lookaway.errors import format_truncated_list
from lookaway.results import Scorecard, tables
from lookaway.results.agreement import Agreement
from lookaway.results.comparison import Comparison
from lookaway.results.headline import Headline, build_headline
from lookaway.results.media import describe_missing_media
from lookaway.results.table_formats import TextTable
from lookaway.runner import Progress

if TYPE_CHECKING:
    from lookaway.api.measure import MeasuredVideo

_MAX_LINES, _MAX_CASES_PER_FLAG, _MAX_COLUMNS = 30, 3, 8
_DRY_RUN_TEMPLATE = (
    "Dry run: {cases:,} cases are pending. They need at most {decodes:,} decodes ({frames:,} frames) and {calls:,} "
    "judge calls, excluding retries ({probe_calls} for the probe), with about {input_tokens:,} input tokens and "
    "at most {output_tokens:,} output tokens."
)
_JUDGE_USAGE_TEMPLATE = "Judge: {calls:,} calls, {input_tokens:,} input tokens, {output_tokens:,} output tokens"

# Markup is disabled so that a name such as `[red]` is printed literally.
_stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
_stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def _escape_controls(text: str) -> str:
    """Escape the control characters in `text`, which may come from a judge or a file, so the terminal ignores them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _print_line(text: str, style: str | None = None) -> None:
    _stdout.print(_escape_controls(text), style=style)


def _print_heading(text: str) -> None:
    _stdout.print(f"\n{_escape_controls(text)}", style="bold")


def _print_report_path(output_directory: Path) -> None:
    _stdout.print(f"\nReport: {_escape_controls(str(output_directory / 'report.html'))}")


def print_error(message: str) -> None:
    """Print `message` to standard error as an error."""
    _stderr.print(Text.assemble(("error: ", "bold red"), _escape_controls(message)))


class TerminalProgress(Progress):
    """A progress bar on standard error, for use as a context manager."""

    def __init__(self, show_notices: bool = True) -> None:
        """With `show_notices`, a limited number of messages are printed above the bar."""
        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
        self._bar = progress.Progress(*columns, console=_stderr, transient=True, disable=not _stderr.is_terminal)
        self._task = self._bar.add_task("", total=None)
        self._remaining_lines = _MAX_LINES if show_notices else 0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def notice(self, message: str) -> None:
        """Print `message`, unless the limit on lines has been reached."""
        if self._remaining_lines:
            self._remaining_lines -= 1
            text = message if self._remaining_lines else "(further messages are in the run directory)"
            _stderr.print(_escape_controls(text), style="dim")

    def update(self, done: int, total: int) -> None:
        """Show that `done` of `total` items are complete."""
        self._bar.update(self._task, completed=done, total=total)


def print_scorecard(scorecard: Scorecard, output_directory: Path, as_json: bool) -> int:
    """Print `scorecard`, which was written to `output_directory`, as text or `as_json`. Return the exit status."""
    kind = scorecard.evaluation.kind
    if as_json:
        document = scorecard.model_dump(mode="json") | {"ok": scorecard.ok, "output_dir": str(output_directory)}
        print(json.dumps(document, sort_keys=True))
    elif kind == "plan":
        _print_line(_DRY_RUN_TEMPLATE.format_map(scorecard.run.work))
    else:
        (_print_probe if kind == "probe" else _print_run)(scorecard)
        _print_report_path(output_directory)
    if media_warning := describe_missing_media(scorecard.cases):
        _stderr.print(_escape_controls(media_warning), style="yellow")
    if as_json or kind != "probe":
        print_problems(scorecard.run.problems)
    return scorecard.run.returncode


def print_problems(problems: Sequence[str]) -> None:
    """Print `problems`, which have the form `SUBJECT: CAUSE`, to standard error with one line for each cause."""
    subjects_by_cause: dict[str, list[str]] = {}
    for problem in problems:
        subject, _, cause = problem.partition(": ")
        subjects_by_cause.setdefault(cause, []).append(subject)
    for cause, (first_subject, *other_subjects) in list(subjects_by_cause.items())[:_MAX_LINES]:
        suffix = f" and {len(other_subjects)} more" if other_subjects else ""
        print_error(f"{first_subject}{suffix}: {cause}".removesuffix(": "))
    if len(subjects_by_cause) > _MAX_LINES:
        print_error(f"and {len(subjects_by_cause) - _MAX_LINES} more, under run.problems in the scorecard")


def _print_probe(scorecard: Scorecard) -> None:
    probe = scorecard.evaluation.model_dump()
    _print_line(f"{probe['model_id']}, with clips as {probe['form']} (seed {probe['seed']})", "bold")
    for check in (*probe["cells"], probe["control"]):
        state = (f"{check['state']:12}", {"Match": "green", "Skipped": "dim"}.get(check["state"], "bold red"))
        _stdout.print(Text.assemble(f"  {check['name']:27}", state, _escape_controls(check["detail"])))
    _print_line(probe["verdict"], "bold green" if scorecard.ok else "bold red")


def _print_run(scorecard: Scorecard) -> None:
    _print_heading(f"{scorecard.benchmark['name']}: {scorecard.evaluation.model_id or 'no model selected'}")
    if scorecard.metrics.headline:
        _print_headline(scorecard.metrics.headline)
    _print_metrics(scorecard)
    if scorecard.run.work.get("calls"):
        _print_line(_JUDGE_USAGE_TEMPLATE.format_map(scorecard.run.work))
    for calibration in scorecard.provenance.get("calibration") or ():
        _print_line(f"Calibration of {calibration['judge']}: {calibration['summary']}")
    _print_flags(scorecard)
    if scorecard.evaluation.comparability_blockers:
        _print_heading("Not comparable with published scores")
    for reason in scorecard.evaluation.comparability_blockers:
        _print_line(f"  {reason}")


def _print_headline(headline: Headline) -> None:
    direction = "" if headline.higher_is_better else " (lower is better)"
    score = tables.format_number(headline.score) or "unavailable"
    details = [f"95% interval {tables.format_interval(headline.interval)}"] if headline.interval else []
    details.append(tables.format_count(headline.case_count, "case"))
    if headline.model_failure_count:
        details.append(f"including {tables.format_count(headline.model_failure_count, 'model failure')}")
    if (missing_count := headline.expected_count - headline.case_count) > 0:
        details.append(f"{missing_count:,} more could not be scored")
    _print_line(f"Headline: corrected {headline.metric_id}{direction} {score} ({', '.join(details)})", "bold")
    if headline.reason:
        _print_line(f"Reason: {headline.reason}")
    raw_score = tables.format_number(headline.raw_score) or "unavailable"
    _print_line(f"{headline.metric_id} by the published formula: {raw_score}")
    _stdout.print()


def _print_metrics(scorecard: Scorecard) -> None:
    headline, rows = scorecard.metrics.headline, []
    unavailable_ids_by_reason: dict[str | None, list[str]] = {}
    for metric in scorecard.metrics.get_all_metrics().values():
        if metric.available or metric.expected_count:
            is_headline = headline and headline.metric_id == metric.metric_id
            corrected_result = headline if headline and is_headline else build_headline(metric, scorecard.cases)
            rows.append(
                (
                    metric.metric_id + ("" if metric.higher_is_better else " (lower is better)"),
                    _format_precise_score(corrected_result.score),
                    tables.format_interval(corrected_result.interval),
                    _format_precise_score(metric.raw_score) or "unavailable",
                    str(metric.model_failure_count or ""),
                    f"{corrected_result.case_count}/{metric.expected_count}",
                    "flagged" if metric.flags else "",
                )
            )
        elif metric.metric_id in scorecard.metrics.per_metric:
            unavailable_ids_by_reason.setdefault(metric.reason, []).append(metric.metric_id)
    _print_rows(("metric", "corrected", "95% interval", "published formula", "model failures", "cases", ""), rows)
    for reason, metric_ids in unavailable_ids_by_reason.items():
        _print_line(f"Unavailable: {format_truncated_list(metric_ids, 1)} ({reason})", "dim")


def _print_flags(scorecard: Scorecard) -> None:
    if scorecard.evaluation.flags:
        _print_heading("Flags")
    for code, flags in scorecard.evaluation.group_flags_by_code().items():
        for flag in flags[:_MAX_CASES_PER_FLAG]:
            label = (f"  {code}", "bold red" if flag.voids else "yellow")
            _stdout.print(Text.assemble(label, _escape_controls(f" {flag.case_id}: {flag.message}")))
        if len(flags) > _MAX_CASES_PER_FLAG:
            _print_line(f"  {code}: {len(flags) - _MAX_CASES_PER_FLAG} more", "dim")


def print_comparison(comparison: Comparison, output_directory: Path | None, as_json: bool) -> None:
    """Print `comparison` as tables or `as_json`. `output_directory` is where its page was written, if anywhere."""
    if as_json:
        print(json.dumps(comparison.model_dump(mode="json")))
        return
    leaderboard = tables.build_leaderboard_table(comparison.model_copy(update={"published": None})).drop_empty_columns()
    if omitted_columns := leaderboard.header[_MAX_COLUMNS:]:
        leaderboard = leaderboard._replace(
            header=leaderboard.header[:_MAX_COLUMNS],
            rows=[row[:_MAX_COLUMNS] for row in leaderboard.rows],
            notes=[*leaderboard.notes, f"--out and --json also have {format_truncated_list(omitted_columns)}."],
        )
    _print_table(leaderboard)
    _print_table(tables.build_contrast_table("Each run against the next", tables.select_adjacent_pairs(comparison)))
    _print_table(tables.build_contrast_table("Classes and facets", comparison.contrasts))
    if comparison.published:
        _print_table(tables.build_published_table(comparison.published))
    if comparison.agreement:
        print_agreement(comparison.agreement, as_json=False)
    if output_directory:
        _print_report_path(output_directory)


def print_agreement(agreement: Agreement, as_json: bool) -> None:
    """Print `agreement` as tables or `as_json`."""
    if as_json:
        print(json.dumps(agreement.model_dump(mode="json")))
        return
    for table in tables.build_agreement_tables(agreement):
        _print_table(table)
    for note in agreement.notes:
        _print_line(note, "dim")


def print_measurements(results: Sequence[MeasuredVideo]) -> None:
    """Print a row for each of `results`, which must not be empty and must all have the same metrics."""
    rows = [
        (
            result.video,
            f"{result.width}x{result.height}",
            str(result.frame_count),
            f"{result.duration:.2f}",
            *(f"{value:.6g}" for value in result.metrics.values()),
        )
        for result in results
    ]
    _print_rows(("video", "size", "frames", "seconds", *results[0].metrics), rows)


def _format_precise_score(value: float | None) -> str:
    return "" if value is None else f"{value:.6f}"


def _print_table(table: TextTable) -> None:
    if table.rows:
        _print_heading(table.title)
        _print_rows(table.header, table.rows, table.text_column_count)
        for warning in table.warnings:
            _print_line(warning, "yellow")
        for note in table.notes:
            _print_line(note, "dim")


def _print_rows(header: Sequence[str], rows: Sequence[Sequence[str]], text_column_count: int = 1) -> None:
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(Text(_escape_controls(title)), justify="left" if index < text_column_count else "right")
    for row in rows:
        table.add_row(*(Text(_escape_controls(cell)) for cell in row))
    # The terminal's width is ignored, because fitting the table to it would truncate names and digits.
    Console(width=10_000).print(table)
