"""Presents the video-fidelity probe as a benchmark: reads its gate file and summarises its result."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from lookaway.errors import LookawayError
from lookaway.files import parse_model, read_text
from lookaway.judges.probe import CHECKS, ProbeResult
from lookaway.plugins import build_unknown_name_error
from lookaway.runner import Benchmark, Metric, Summary

_MAX_GATE_BYTES = 2**20
_CONCURRENCY_METRICS = {
    f"conc_{level}_{quantity}": (f"concurrency-{level}", quantity)
    for level in (1, 2, 4)
    for quantity in ("correct", "wall_ms")
}
"""Maps a metric id to the name of its check and the key in that check's `numbers`."""

BENCHMARK = Benchmark(
    benchmark_id="video-fidelity",
    name="Video fidelity",
    metric_ids=("legs_passed", "legs_asserted", "legs_skipped", "control_held", *_CONCURRENCY_METRICS),
    primary_metric="legs_passed",
    upstream_revision=None,
    standing_blocker="a probe checks one server, model and input format, and is not a ranking",
)


class ProbeGate(BaseModel):
    """The checks that must pass, and optionally the only judge and input format to which the gate applies."""

    model_config = ConfigDict(extra="forbid")

    cells: list[str]
    judge: str | None = None
    input: str | None = None


def read_gate(path: Path, judge_name: str, input_format: str) -> ProbeGate:
    """Return the gate in the TOML file `path`.

    Raises `LookawayError` if the file is invalid, or is restricted to another `judge_name` or `input_format`.
    """
    try:
        gate = parse_model(ProbeGate, tomllib.loads(read_text(path, _MAX_GATE_BYTES)), path)
    except (ValueError, RecursionError) as error:
        raise LookawayError(f"{path}: not valid TOML: {error}") from None
    for name in gate.cells:
        if name not in CHECKS:
            raise LookawayError(f"{path}: {build_unknown_name_error('cell', name, CHECKS)}")
    for expected, actual in ((gate.judge, judge_name), (gate.input, input_format)):
        if expected not in (None, actual):
            raise LookawayError(f"{path}: the gate is for {expected}, but the probe uses {actual}")
    return gate


def summarise_probe(result: ProbeResult) -> Summary:
    """Return the metrics, records and problems of `result` for its scorecard."""
    states = [check.state for check in result.cells]
    numbers_by_check = {check.name: check.numbers for check in result.cells}
    values: dict[str, float | None] = {
        "legs_passed": states.count("Match"),
        "legs_asserted": len(states) - states.count("Skipped"),
        "legs_skipped": states.count("Skipped"),
        "control_held": result.control.state == "Match",
    }
    for metric_id, (check_name, quantity) in _CONCURRENCY_METRICS.items():
        values[metric_id] = numbers_by_check.get(check_name, {}).get(quantity)
    metrics = [
        Metric(
            metric_id=metric_id,
            raw_score=value,
            reason="the check produced no reading" if value is None else None,
            higher_is_better=not metric_id.endswith(("skipped", "ms")),
            unit="ms" if metric_id.endswith("ms") else "count",
            sample_count=int(value is not None),
            expected_count=int(value is not None),
            method=f"clips of plain colours as {result.form}",
        )
        for metric_id, value in values.items()
    ]
    return Summary(
        "probe",
        result.judge["name"],
        metrics,
        records=[check.model_dump() for check in (*result.cells, result.control)],
        sample_count=len(states),
        problems=[str(check) for check in result.list_problems()],
        evaluation={
            "verdict": result.verdict,
            **result.model_dump(mode="json", include={"cells", "control", "seed", "form", "shape", "required"}),
        },
        provenance={"judges": [result.judge]},
    )
