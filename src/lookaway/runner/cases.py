"""The cases that a suite plans, and their outcomes."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from lookaway.runner.clip_info import ClipInfo
from lookaway.runner.context import CaseContext
from lookaway.runner.preflight import Asking
from lookaway.runner.summary import Summary
from lookaway.video import Clip, VideoError


@dataclass(frozen=True)
class Case[T]:
    """One unit of scoring, such as one task's video."""

    id: str
    score: Callable[[CaseContext], Awaitable[T]]
    """Computes the result. It may be started more than once, so it must have no side effects."""
    clips: tuple[Clip, ...] = ()
    """Every clip that the case may measure. If one of them cannot be opened, the case is not started."""
    questions: tuple[Asking, ...] = ()
    """Every question that the case may ask, so that judges can be probed and the cost bounded in advance."""


@dataclass(frozen=True)
class Outcome[T]:
    """The result of a case, or the problem that prevented one. Both are None if a dry run skipped the case."""

    result: T | None = None
    problem: str | None = None
    video_errors: tuple[VideoError, ...] = ()
    """The clips that are missing, undecodable or generated for another task. Worker crashes are excluded."""

    def get_model_failure(self, *videos: Clip) -> str | None:
        """Return why one of the model's `videos` is invalid, or None if the case failed for another reason."""
        errors = (error for error in self.video_errors for video in videos if error.path.is_relative_to(video.path))
        return next(map(str, errors), None)


@dataclass
class Execution[T]:
    """The outcomes and resource usage of executing a plan's cases."""

    dry_run: bool = False
    outcomes: dict[str, Outcome[T]] = field(default_factory=dict)
    """The outcome of each case, by case id."""
    clips: dict[Clip, ClipInfo | VideoError] = field(default_factory=dict)
    judges: list[dict[str, Any]] = field(default_factory=list)
    """The scorecard entry of each judge."""
    blockers: list[str] = field(default_factory=list)
    """The warnings about the judges whose answers were used."""
    stop_reason: str | None = None
    """Why the run ended early, if it did."""
    work: dict[str, int] = field(default_factory=dict)
    """The decodes, calls and tokens that this run used. For a dry run, upper bounds on those that remain."""

    def merge_into_summary(self, summary: Summary) -> None:
        """Add the failed cases, judges, blockers and video hashes to `summary`, so that no suite can omit them."""
        summary.blockers += self.blockers
        if self.judges and not self.dry_run:
            summary.provenance.setdefault("judges", self.judges)
        reported_text = "\n".join(summary.problems)
        problems = (f"{case_id}: {outcome.problem}" for case_id, outcome in self.outcomes.items() if outcome.problem)
        summary.problems += [problem for problem in problems if problem not in reported_text]
        for case in summary.cases:
            if case.clip and isinstance(info := self.clips.get(case.clip), ClipInfo):
                case.video_sha256 = info.sha256
        if self.stop_reason:
            summary.problems.insert(0, f"the run stopped early: {self.stop_reason}. Repeat the command to resume it")


@dataclass(frozen=True)
class Plan[T]:
    """The cases of a run, and the function that turns their outcomes into a `Summary`."""

    cases: Sequence[Case[T]]
    summarise: Callable[[Execution[T]], Summary]
    notices: Sequence[str] = ()
    """Messages that are shown to the user before any case starts."""
    extra_clips: Sequence[Clip] = ()
    """Clips that are opened and validated although no case measures them."""
