"""Measure the time and memory of lookaway's features, and print Markdown tables. See docs/performance.md."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from support.judge_server import JudgeServer

from benchmarks.features import DEFAULT_BENCHMARKS, OPTIONAL_BENCHMARKS
from benchmarks.harness import BenchmarkHarness, InputSize
from benchmarks.tables import format_feature_table, format_table_line, format_tool_table
from benchmarks.timing import BenchmarkFailedError, MissingDependencyError

_BENCHMARKS = DEFAULT_BENCHMARKS | OPTIONAL_BENCHMARKS
_SIZES_BY_NAME = {size.value: [size] for size in InputSize} | {"both": [InputSize.USUAL, InputSize.LARGE]}


def parse_arguments():
    """Return the command-line options. Exits with status 2 if a feature name is unknown."""

    def parse_path(text):
        return Path(text).absolute()

    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "features",
        nargs="*",
        help=f"default: {', '.join(DEFAULT_BENCHMARKS)}; run only if named: {', '.join(OPTIONAL_BENCHMARKS)}",
    )
    parser.add_argument(
        "--size",
        choices=_SIZES_BY_NAME,
        default="both",
        help="tiny only checks that a benchmark runs; large is ten times usual; both (the default) is usual and large",
    )
    parser.add_argument("--inputs", type=parse_path, metavar="DIR", help="cache the generated inputs in this directory")
    parser.add_argument(
        "--harnesseval", type=parse_path, metavar="DIR", help="a HarnessEval-W checkout to compare with"
    )
    parser.add_argument("--videos", type=parse_path, nargs="+", metavar="FILE", help="replace the generated videos")
    parser.add_argument("--latency", type=float, default=0.1, help="seconds per judge call (default: 0.1)")
    parser.add_argument("--thorough", action="store_true", help="also time the slowest commands through the Python API")
    parser.add_argument("--device", default="cpu", help="the device of the embedding benchmark (default: cpu)")
    parser.add_argument("--large-clip", action="store_true", help="embed with CLIP ViT-L/14 instead of ViT-B/32")
    options = parser.parse_args()
    if unknown_names := sorted(set(options.features) - set(_BENCHMARKS)):
        parser.error(f"features must be among {', '.join(_BENCHMARKS)}, got {', '.join(unknown_names)}")
    return options


def main():
    """Run the selected benchmarks and print their tables. Return the exit status, which is 1 if any of them failed."""
    options, rows, exit_status = parse_arguments(), [], 0
    start_time, initial_load = time.perf_counter(), os.getloadavg()[0]
    with JudgeServer() as server, tempfile.TemporaryDirectory() as temporary_directory:
        os.environ["LOOKAWAY_CACHE"] = temporary_directory
        harness = BenchmarkHarness(options, Path(temporary_directory), server)
        for name in options.features or DEFAULT_BENCHMARKS:
            for size in _SIZES_BY_NAME[options.size]:
                try:
                    for row in _BENCHMARKS[name](harness, size):
                        rows.append(row)
                        for cells in (row.format_cells(), *row.format_tool_cells()):
                            print(
                                f"{time.perf_counter() - start_time:4.0f} s", format_table_line(cells), file=sys.stderr
                            )
                except MissingDependencyError as error:
                    print(f"- {name} was skipped: {error}")
                except BenchmarkFailedError as error:
                    exit_status = 1
                    print(f"- {name} failed: {error}")
    print(f"\n{format_feature_table(rows)}\n\n{format_tool_table(rows)}\n")
    minutes = (time.perf_counter() - start_time) / 60
    print(f"The run took {minutes:.1f} minutes on {os.cpu_count()} cores, at an initial load of {initial_load:.1f}.")
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
