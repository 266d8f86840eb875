"""Ensembles: several votes on one question. Only the votes that can still change the result are requested.

A vote is one or more grades from 0 to 1, where yes is 1. Each mode selects one rank among the sorted votes:
`unanimous` the lowest, `majority` the lower median and `any` the highest.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Self

from lookaway.errors import UsageError
from lookaway.judges.judge import CouldNotJudgeError, JudgeSpec
from lookaway.plugins import build_unknown_name_error

EnsembleMode = Literal["majority", "unanimous", "any"]

_MODES_BY_NAME: dict[str, EnsembleMode] = {
    "majority": "majority",
    "unanimous": "unanimous",
    "any": "any",
    "any_true": "any",
    "unanimous_true": "any",  # STEVO-Bench's name for this mode.
}
_MAX_ENSEMBLE_SIZE = 99


def parse_ensemble_mode(name: str) -> EnsembleMode:
    """Return the mode that `name` denotes. Raises `UsageError` if it is unknown."""
    if (mode := _MODES_BY_NAME.get(name.replace("-", "_"))) is None:
        raise build_unknown_name_error("ensemble mode", name, set(_MODES_BY_NAME.values()))
    return mode


@dataclass(frozen=True)
class EnsembleResult[Answer]:
    """The combined grades of an ensemble, and the votes from which they follow."""

    grades: list[float]
    answers: list[Answer]
    """The answers of the members that were asked and answered, in member order."""
    failures: list[str]
    """The error messages of the members that could not answer."""


@dataclass(frozen=True)
class JudgeEnsemble:
    """An ensemble of judges. With `all_votes`, every member is asked even after the result is determined."""

    members: tuple[JudgeSpec, ...]
    mode: EnsembleMode = "majority"
    all_votes: bool = False

    @classmethod
    def from_judges(
        cls, judges: Sequence[JudgeSpec], size: int, mode: str = "majority", all_votes: bool = False
    ) -> Self:
        """Return an ensemble of `size` members, assigned from `judges` round-robin.

        Raises `UsageError` if `size` is out of range or `mode` is unknown.
        """
        if not len(judges) <= size <= _MAX_ENSEMBLE_SIZE:
            raise UsageError(
                f"--ensemble-size must be from {len(judges)}, the number of judges, to {_MAX_ENSEMBLE_SIZE}, got {size}"
            )
        return cls(tuple(judges[index % len(judges)] for index in range(size)), parse_ensemble_mode(mode), all_votes)

    async def collect_votes[Answer](
        self, ask: Callable[[JudgeSpec, int], Awaitable[Answer]], get_grades: Callable[[Answer], Sequence[float]]
    ) -> EnsembleResult[Answer]:
        """Collect votes until the result is determined, and return the result that asking every member would give.

        `ask(judge, vote_index)` returns one member's answer, and `get_grades` converts it to grades.
        Raises `CouldNotJudgeError` if a member that could not answer might have changed the result.
        """
        pending_votes = [(judge, self.members[:index].count(judge)) for index, judge in enumerate(self.members)]
        answers: list[Answer] = []
        failures: list[str] = []
        grade_columns: list[Sequence[float]] = [()]
        while True:
            nearest_outcomes = [self._find_nearest_outcome(grades) for grades in grade_columns]
            required_count = max(0 if answers else 1, *(vote_count for vote_count, _ in nearest_outcomes))
            if not required_count and not (self.all_votes and pending_votes):
                return EnsembleResult([outcome for _, outcome in nearest_outcomes], answers, failures)
            if required_count > len(pending_votes):
                raise CouldNotJudgeError(failures[0])
            batch_size = len(pending_votes) if self.all_votes else required_count
            batch, pending_votes = pending_votes[:batch_size], pending_votes[batch_size:]
            for reply in await asyncio.gather(*(ask(*vote) for vote in batch), return_exceptions=True):
                if isinstance(reply, CouldNotJudgeError):
                    failures.append(str(reply))
                elif isinstance(reply, BaseException):
                    raise reply
                else:
                    answers.append(reply)
            grade_columns = list(zip(*map(get_grades, answers), strict=True)) or [()]

    def _find_nearest_outcome(self, grades: Sequence[float]) -> tuple[int, float]:
        """Return the minimum number of further votes that could determine the result, and that result."""
        size = len(self.members)
        rank = {"unanimous": 0, "majority": (size - 1) // 2, "any": size - 1}[self.mode]

        def count_missing_votes(outcome: float) -> int:
            missing_low_votes = rank + 1 - sum(grade <= outcome for grade in grades) if outcome < 1 else 0
            missing_high_votes = size - rank - sum(grade >= outcome for grade in grades) if outcome > 0 else 0
            return max(0, missing_low_votes, missing_high_votes)

        return min((count_missing_votes(outcome), float(outcome)) for outcome in {0, 1, *grades})
