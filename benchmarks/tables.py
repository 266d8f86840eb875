"""Format benchmark results as Markdown tables."""

from dataclasses import dataclass, field

import numpy as np

from benchmarks.harness import FeatureTiming
from benchmarks.timing import ResourceUsage

_FEATURE_COLUMNS = (
    "Feature",
    "Input",
    "Command line (s)",
    "Python (s)",
    "CPU (s)",
    "Memory (MB)",
    "Baseline (s)",
    "Time / baseline",
)
_TOOL_COLUMNS = (
    "Feature",
    "Input",
    "Other tool",
    "Time (s)",
    "Time / lookaway",
    "CPU time / lookaway",
    "Process time / lookaway",
    "Time / baseline",
    "Memory (MB)",
    "Values",
)
_VALUE_TOLERANCE = 1e-6


@dataclass
class BenchmarkRow:
    """The timing of one feature on one input, with its baseline and the timings of other tools."""

    feature: str
    input_description: str
    timing: FeatureTiming
    baseline_name: str
    baseline_usage: ResourceUsage
    """It is compared in CPU time if it has one, and otherwise in wall-clock time."""
    tool_usages: dict[str, ResourceUsage | str] = field(default_factory=dict)
    """The usage of each other tool, or the reason why it was skipped."""

    @property
    def usage(self) -> ResourceUsage:
        """The usage of the Python call if that was timed, and otherwise of the command."""
        return self.timing.python_usage or self.timing.command_usage

    def format_cells(self):
        """Return this row's cells in the feature table."""
        usages = (self.timing.command_usage, self.timing.python_usage)
        baseline_seconds = self.baseline_usage.cpu_seconds or self.baseline_usage.wall_seconds
        return [
            self.feature,
            self.input_description,
            *(_format_seconds(usage.wall_seconds) if usage else "" for usage in usages),
            _format_seconds(self.usage.cpu_seconds),
            f"{max(usage.peak_megabytes for usage in usages if usage):.0f}",
            f"{self.baseline_name}: {_format_seconds(baseline_seconds)}",
            self._format_baseline_ratio(self.usage),
        ]

    def format_tool_cells(self):
        """Yield the cells of each other tool's line in the tool table."""
        command_usage = self.timing.command_usage
        process_seconds = command_usage.wall_seconds if command_usage else self.usage.process_seconds
        for tool_name, tool_usage in self.tool_usages.items():
            leading_cells = [self.feature, self.input_description, tool_name]
            if isinstance(tool_usage, str):
                yield [*leading_cells, *[""] * (len(_TOOL_COLUMNS) - len(leading_cells) - 1), tool_usage]
                continue
            yield [
                *leading_cells,
                _format_seconds(tool_usage.wall_seconds),
                _format_ratio(tool_usage.wall_seconds, self.usage.wall_seconds),
                _format_ratio(tool_usage.cpu_seconds, self.usage.cpu_seconds),
                _format_ratio(tool_usage.process_seconds, process_seconds),
                self._format_baseline_ratio(tool_usage),
                f"{tool_usage.peak_megabytes:.0f}" if tool_usage.peak_megabytes else "",
                _describe_difference(tool_usage.return_value, self.usage.return_value),
            ]

    def _format_baseline_ratio(self, usage):
        if self.baseline_usage.cpu_seconds:
            return _format_ratio(usage.cpu_seconds, self.baseline_usage.cpu_seconds)
        return _format_ratio(usage.wall_seconds, self.baseline_usage.wall_seconds)


def format_table_line(cells):
    """Return `cells` as one line of a Markdown table."""
    return f"| {' | '.join(cells)} |"


def format_feature_table(rows):
    """Return the table of lookaway's timings in `rows`."""
    return _format_table(_FEATURE_COLUMNS, [row.format_cells() for row in rows])


def format_tool_table(rows):
    """Return the table of the other tools' timings in `rows`."""
    return _format_table(_TOOL_COLUMNS, [cells for row in rows for cells in row.format_tool_cells()])


def _format_table(column_names, cell_rows):
    separator = "|---" * len(column_names) + "|"
    return "\n".join([format_table_line(column_names), separator, *map(format_table_line, cell_rows)])


def _describe_difference(tool_values, lookaway_values):
    if tool_values is None:
        return ""
    if list(map(np.shape, tool_values)) != list(map(np.shape, lookaway_values)):
        return "different shapes"
    pairs = zip(tool_values, lookaway_values, strict=True)
    max_difference = max(np.abs(np.subtract(*pair, dtype=float)).max() for pair in pairs)
    return f"differ by {max_difference:.1g}" if max_difference > _VALUE_TOLERANCE else "equal"


def _format_seconds(seconds):
    if seconds is None:
        return ""
    return f"{seconds:.2g}" if seconds < 9.95 else f"{seconds:.0f}"


def _format_ratio(numerator, denominator):
    if numerator is None or not denominator:
        return ""
    ratio = numerator / denominator
    decimal_count = 2 if ratio < 2 else 1 if ratio < 10 else 0
    return f"{ratio:.{decimal_count}f}\N{MULTIPLICATION SIGN}"
