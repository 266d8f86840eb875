"""Building the tables of a comparison or an agreement analysis, and formatting their cells."""

import math
from collections.abc import Iterable

from lookaway.errors import format_truncated_list
from lookaway.results.agreement import Agreement, JudgeAgreement, RaterAgreement
from lookaway.results.comparison import Comparison, Contrast, MetricColumn, RunScore
from lookaway.results.table_formats import TextTable, render_csv, render_latex, render_markdown
from lookaway.runner.summary import Published
from lookaway.stats import Interval

_AGREEMENT_HEADER = ("answers", "accuracy", "kappa", "AUC", "model ranking")


def format_number(value: float | None, signed: bool = False) -> str:
    """Return `value` with three decimals, or one from 10 upwards. If `signed`, a small value keeps a nonzero digit."""
    if value is None:
        return ""
    if signed and 1e-6 <= abs(value) < 0.0005:
        return f"{value:+.{-math.floor(math.log10(abs(value)))}f}"
    return f"{value:{'+' if signed else ''}z.{3 if abs(value) < 10 else 1}f}"


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by `noun` in the singular or the plural."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def format_interval(interval: Interval | None, signed: bool = False) -> str:
    """Return `LOW to HIGH`, or an empty string if `interval` is None. `signed` is as in `format_number`."""
    return " to ".join(format_number(limit, signed) for limit in interval or ())


def format_rank_range(rank_range: tuple[int, int] | None) -> str:
    """Return `1 to 3`, or a single number if both ends of `rank_range` are equal."""
    return " to ".join(map(str, dict.fromkeys(rank_range or ())))


def format_p_value(p_value: float | None) -> str:
    """Return `p_value` with three decimals, or in scientific notation if it is smaller than that."""
    if p_value is None:
        return ""
    if p_value >= 0.001:
        return f"{p_value:.3f}"
    return f"{p_value:.1e}".replace("e-0", "e-") if p_value > 1e-300 else "<1e-300"


def format_verdict(contrast: Contrast) -> str:
    """Return `settled`, or `tie` with the number of additional cases that `contrast` needs, to two digits."""
    if contrast.settled:
        return "settled"
    additional_cases = float(f"{contrast.more_cases or 0:.2g}")
    return f"tie: about {format_count(additional_cases, 'more case')}" if additional_cases else "tie"


def format_score(score: RunScore | None) -> str:
    """Return the value of `score`, followed by its case count if it is not comparable with the other runs' scores."""
    if score is None:
        return ""
    return format_number(score.value) if score.is_comparable else f"{format_number(score.value)} (n={score.count:,})"


def _format_metric_name(column: MetricColumn) -> str:
    return f"corrected {column.metric_id}" if column.is_corrected else column.metric_id


def format_column_title(column: MetricColumn) -> str:
    """Return the name of the metric of `column`, with an arrow if lower is better."""
    return _format_metric_name(column) + ("" if column.higher_is_better else " ↓")


def format_ranking_title(comparison: Comparison) -> str:
    """Return the name of the metric that ranks `comparison`, and whether lower is better."""
    column = comparison.columns[0]
    return _format_metric_name(column) + ("" if column.higher_is_better else " (lower is better)")


def format_case_count(comparison: Comparison) -> str:
    """Return the number of cases on which `comparison` ranks, such as `12 common cases`."""
    return format_count(comparison.case_count, "common case" if comparison.common_cases else "case")


def build_leaderboard_table(comparison: Comparison) -> TextTable:
    """Return the leaderboard of `comparison`. A corrected score is followed by the published formula's value."""
    rows, published_rows = comparison.leaderboard, _select_published_rows(comparison)
    empty_cells = [""] * len(published_rows)
    columns: list[list[str]] = [
        ["rank", *(str(row.rank or "") for row in rows), *empty_cells],
        ["run", *(row.run for row in rows), *(f"{model} (published)" for model in published_rows)],
    ]
    for column in comparison.columns:
        scores = [row.scores.get(column.metric_id) for row in rows]
        published_cells = [format_number(values.get(column.metric_id)) for values in published_rows.values()]
        last_cells = empty_cells if column.is_corrected else published_cells
        columns.append([format_column_title(column), *map(format_score, scores), *last_cells])
        if is_ranking_column := column is comparison.columns[0]:
            columns.append(
                [
                    "95% interval",
                    *(format_interval(score.interval if score else None) for score in scores),
                    *empty_cells,
                ]
            )
        if column.is_corrected:
            title = format_column_title(column.model_copy(update={"is_corrected": False}))
            columns.append(
                [title, *(format_number(score.raw_score if score else None) for score in scores), *published_cells]
            )
        if is_ranking_column:
            failure_counts = (f"{score.model_failure_count:,}" if score else "" for score in scores)
            columns += [
                ["model failures", *failure_counts, *empty_cells],
                ["likely rank", *(format_rank_range(row.rank_range) for row in rows), *empty_cells],
                ["flagged", *(str(row.flagged) for row in rows), *empty_cells],
            ]
    notes = [
        f"{row.run} lacks {len(row.lacks):,}: {format_truncated_list(row.lacks)}."
        for row in comparison.ranked_rows
        if row.lacks
    ]
    other_counts = [
        f"{column.metric_id} {column.count:,}" for column in comparison.columns if column.count != comparison.case_count
    ]
    if other_counts:
        notes.append(f"Columns with another number of cases: {', '.join(other_counts)}.")
    if comparison.published and published_rows:
        notes.append(_format_published_note(comparison.published))
    header, *cells = zip(*columns, strict=True)
    title = (
        f"{comparison.benchmark}: {format_case_count(comparison)} in {format_count(comparison.scene_count, 'scene')}"
    )
    warnings = [f"{row.run} is not ranked: {row.unranked_reason}." for row in rows if row.unranked_reason]
    return TextTable(title, header, cells, 2, [*notes, *comparison.notes], warnings)


def _select_published_rows(comparison: Comparison) -> dict[str, dict[str, float]]:
    """Return the paper's values of the leaderboard's metrics, by model."""
    rows = comparison.published.rows if comparison.published else {}
    metric_ids = {column.metric_id for column in comparison.columns}
    selected_rows = {model: {name: row[name] for name in row if name in metric_ids} for model, row in rows.items()}
    return {model: row for model, row in selected_rows.items() if row}


def _format_published_note(published: Published) -> str:
    return f"Published rows are context, and are not ranked. They are from {published.source}. {published.note}"


def build_published_table(published: Published) -> TextTable:
    """Return the paper's results in `published`, with a row for each model."""
    metric_ids = list(dict.fromkeys(name for row in published.rows.values() for name in row))
    rows = [[model, *(format_number(row.get(name)) for name in metric_ids)] for model, row in published.rows.items()]
    return TextTable("Published results", ["model", *metric_ids], rows, notes=[_format_published_note(published)])


def build_contrast_table(title: str, contrasts: Iterable[Contrast]) -> TextTable:
    """Return a table called `title`, with a row for each of `contrasts`."""
    header = ["better", "worse", "difference", "95% interval", "scenes won", "tied", "sign test p", "Holm p"]
    rows = [
        [
            contrast.first if contrast.kind == "runs" else f"{contrast.first} ({contrast.kind})",
            contrast.second,
            format_number(contrast.difference, signed=True),
            format_interval(contrast.interval, signed=True),
            f"{contrast.wins:,} of {contrast.wins + contrast.losses:,}",
            f"{contrast.ties:,}",
            *map(format_p_value, (contrast.p, contrast.p_holm, contrast.p_mean_holm)),
            format_verdict(contrast),
        ]
        for contrast in contrasts
    ]
    return TextTable(title, [*header, "t-test Holm p", "verdict"], rows, 2)


def select_adjacent_pairs(comparison: Comparison) -> list[Contrast]:
    """Return the pairs of runs that are next to each other in the leaderboard of `comparison`."""
    indices = {row.run: index for index, row in enumerate(comparison.leaderboard)}
    return [pair for pair in comparison.pairs if abs(indices[pair.first] - indices[pair.second]) == 1]


def _format_agreement_cells(row: JudgeAgreement | RaterAgreement) -> list[str]:
    return [f"{row.count:,}", *map(format_number, (row.accuracy, row.kappa, row.auc, row.ranking))]


def build_agreement_tables(agreement: Agreement) -> list[TextTable]:
    """Return the non-empty tables of `agreement`: corrected rates, the judge's accuracy, and pairs of annotators."""
    rate_rows = [
        [
            rate.run,
            rate.question,
            *map(format_number, (rate.judge_rate, rate.rate)),
            format_interval(rate.interval),
            f"{rate.labelled:,}/{rate.labelled + rate.unlabelled:,}",
        ]
        for rate in agreement.corrected
    ]
    judge_rows = [
        [
            row.question,
            *_format_agreement_cells(row),
            format_interval(row.accuracy_interval),
            str(row.false_positives),
            str(row.false_negatives),
        ]
        for row in agreement.judge
    ]
    pair_rows = [
        [
            pair.question,
            " and ".join(pair.yes_rates),
            *_format_agreement_cells(pair),
            ", ".join(f"{annotator} {rate:.2f}" for annotator, rate in pair.yes_rates.items()),
        ]
        for pair in agreement.between
    ]
    disagreements = [
        f"{' and '.join(pair.yes_rates)} differ on {pair.question} in {format_truncated_list(pair.disagreeing)}."
        for pair in agreement.between
        if pair.disagreeing
    ]
    rate_header = ["run", "question", "judge", "corrected", "95% interval", "labelled"]
    judge_header = ["question", *_AGREEMENT_HEADER, "95% interval of accuracy", "false positives", "false negatives"]
    pair_header = ["question", "annotators", *_AGREEMENT_HEADER, "fraction of yes"]
    tables = [
        TextTable("Rates corrected by the labels (PPI++)", rate_header, rate_rows, 2),
        TextTable("The judge against the annotators' majority", judge_header, judge_rows),
        TextTable("Between annotators", pair_header, pair_rows, 2, disagreements),
    ]
    return [table.drop_empty_columns() for table in tables if table.rows]


def render_table_files(comparison: Comparison) -> dict[str, str]:
    """Return each table of `comparison` as Markdown, LaTeX and CSV, by file name."""
    ranking_title = format_ranking_title(comparison)
    published_records = [
        {"run": f"{model} (published)"} | {f"{metric_id}_raw_score": value for metric_id, value in row.items()}
        for model, row in _select_published_rows(comparison).items()
    ]
    tables = {"leaderboard": (build_leaderboard_table(comparison), comparison.records() + published_records)}
    pair_table = build_contrast_table(f"Paired differences in {ranking_title}", comparison.pairs)
    contrast_table = build_contrast_table(f"Classes and facets, by {ranking_title}", comparison.contrasts)
    tables["pairs"] = pair_table, comparison.records("pairs")
    tables["contrasts"] = contrast_table, comparison.records("contrasts")
    if comparison.published:
        records = [{"model": f"{model} (published)"} | row for model, row in comparison.published.rows.items()]
        tables["published"] = build_published_table(comparison.published), records
    return {
        f"{name}.{suffix}": text
        for name, (table, records) in tables.items()
        if records
        for suffix, text in (("md", render_markdown(table)), ("tex", render_latex(table)), ("csv", render_csv(records)))
    }
