"""Rendering a table as Markdown, LaTeX or CSV. Text is escaped, so it is never interpreted as markup or a formula."""

import csv
import html
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # At the start of a row, a bracket or an asterisk would be parsed as an argument of the line break.
    "]": "{]}",
    "*": "{*}",
    "↓": r"$\downarrow$",
}
_FORMULA_PREFIXES = ("=", "+", "-", "@")


class TextTable(NamedTuple):
    """A table whose cells are already formatted as text."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_column_count: int = 1
    """The number of leading columns that hold names and are left-aligned. The others hold numbers."""
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    """Notes without which the table would mislead. LaTeX typesets them, whereas `notes` become comments."""

    def drop_empty_columns(self) -> TextTable:
        """Return the table without the numeric columns in which every cell is empty."""
        indices = [
            index
            for index in range(len(self.header))
            if index < self.text_column_count or any(row[index] for row in self.rows)
        ]
        header, *rows = ([row[index] for index in indices] for row in (self.header, *self.rows))
        return self._replace(header=header, rows=rows)


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def _escape_markdown(text: str) -> str:
    escaped = html.escape(_collapse_whitespace(text), quote=False)
    return re.sub(r"[\\|\[\]*`~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", escaped)


def render_markdown(table: TextTable) -> str:
    """Return `table` as a Markdown section with a heading, the table and its notes."""
    alignments = "|---" * table.text_column_count + "|--:" * (len(table.header) - table.text_column_count) + "|"
    header, *rows = (f"| {' | '.join(map(_escape_markdown, row))} |" for row in (table.header, *table.rows))
    notes = map(_escape_markdown, (*table.warnings, *table.notes))
    return "\n\n".join([f"## {_escape_markdown(table.title)}", "\n".join([header, alignments, *rows]), *notes]) + "\n"


def _escape_latex(text: str) -> str:
    escaped = "".join(_LATEX_ESCAPES.get(character, character) for character in _collapse_whitespace(text))
    return re.sub(r"(?<!\S)[-+]\d+\.\d+(?!\S)", r"$\g<0>$", escaped)  # Math mode typesets a hyphen as a minus sign.


def render_latex(table: TextTable) -> str:
    """Return `table` as a `tabular` environment without a float or a caption. It requires the booktabs package."""
    column_count = len(table.header)
    header, *rows = (" & ".join(map(_escape_latex, row)) + r" \\" for row in (table.header, *table.rows))
    comments = (f"% {_collapse_whitespace(line)}" for line in (table.title, *table.notes))
    alignments = "l" * table.text_column_count + "r" * (column_count - table.text_column_count)
    warnings = (
        rf"\multicolumn{{{column_count}}}{{l}}{{\footnotesize {_escape_latex(line)}}} \\" for line in table.warnings
    )
    body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule", *warnings]
    return "\n".join([*comments, rf"\begin{{tabular}}{{{alignments}}}", *body, r"\end{tabular}", ""])


def _format_csv_cell(value: Any) -> Any:
    """Round a float, and prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{value}"
    return f"{value:.6g}" if isinstance(value, float) else value


def render_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """Return `records` as CSV, with a column for each key that any of them has."""
    columns, buffer = list(dict.fromkeys(name for record in records for name in record)), io.StringIO()
    rows = (columns, *(map(record.get, columns) for record in records))
    csv.writer(buffer).writerows(map(_format_csv_cell, row) for row in rows)
    return buffer.getvalue()
