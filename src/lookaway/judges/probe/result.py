"""The stored result of a probe, and the verdict that follows from it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from lookaway.judges.negotiation import RequestFeature
from lookaway.judges.probe.colour_parsing import ColourReading, find_always_missed
from lookaway.judges.probe.patterns import RequestShape

ORDER_CHECKS = ("order-forward", "order-reversed")

CheckState = Literal["Match", "Mismatch", "WrongOrder", "NotSeen", "Skipped", "Error"]
ProbeVerdict = Literal["PASS", "FAIL", "VACUOUS", "INCONCLUSIVE"]


class ProbeCheck(BaseModel):
    """The outcome of one check. Scorecards and gate files call it a cell."""

    name: str
    evidence: Literal["tokens", "reading"]
    state: CheckState
    detail: str = ""
    """The observation and, for a failure, how to fix it."""
    attempts: list[ColourReading] = []
    numbers: dict[str, float] = {}

    @property
    def has_failed(self) -> bool:
        return self.state in ("Mismatch", "WrongOrder", "NotSeen")

    def __str__(self) -> str:
        return f"{self.name}: {self.state}: {self.detail}"


class ProbeResult(BaseModel):
    """All checks of one judge with one request shape."""

    judge: dict[str, Any]
    form: str
    shape: RequestShape
    seed: int
    made_at: datetime
    cells: list[ProbeCheck]
    control: ProbeCheck
    """The order question without a clip. It matches if the judge cannot answer it."""
    required: list[str]
    """The names of the checks that must not be skipped."""
    disabled_features: list[RequestFeature] = []
    """The request features that the server rejected."""

    @property
    def verdict(self) -> ProbeVerdict:
        if any(check.has_failed for check in self.cells):
            return "FAIL"
        if self.control.has_failed:
            return "VACUOUS"
        return "INCONCLUSIVE" if self.list_problems() else "PASS"

    def list_problems(self) -> list[ProbeCheck]:
        """Return the checks that prevent a PASS: failures first, then errors and required checks that were skipped."""
        unmatched_checks = [check for check in (*self.cells, self.control) if check.state != "Match"]
        problems = [check for check in unmatched_checks if check.state != "Skipped" or check.name in self.required]
        return sorted(problems, key=lambda check: not check.has_failed)

    def list_server_problems(self) -> list[ProbeCheck]:
        """Return the problems that a weak model does not explain."""
        return [check for check in self.list_problems() if not self._is_model_weakness(check)]

    def _is_model_weakness(self, check: ProbeCheck) -> bool:
        if not check.has_failed or not check.attempts:
            return False
        checks = {other.name: other for other in self.cells}
        # Billed frames may still be blank. The frame-coverage check detects that, and is never a model weakness.
        are_all_frames_billed = "real-length-tokens" in checks and checks["real-length-tokens"].state == "Match"
        pairs = list(zip(*(checks[name].attempts for name in ORDER_CHECKS), strict=False))
        incorrect_readings = [reading for reading in check.attempts if not reading.is_correct]
        if check.name in ORDER_CHECKS:
            # Three colours in the correct order, in both directions, are unlikely to be guessed.
            is_ordered = any(
                all(reading.is_in_order and len(reading.missed_indices) <= 1 for reading in pair) for pair in pairs
            )
            is_index_lost = bool(find_always_missed(incorrect_readings, require_different_colours=True))
            return is_ordered and (are_all_frames_billed or not is_index_lost)
        if check.name == "real-length":
            # A model that misreads short clips may also miss the middle marker, which has index 1.
            misreads_short_clips = any(not reading.is_correct for pair in pairs for reading in pair)
            return are_all_frames_billed or find_always_missed(incorrect_readings) <= (
                {1} if misreads_short_clips else set()
            )
        return bool(incorrect_readings) and sum(not reading.is_in_order for reading in incorrect_readings) <= 1
