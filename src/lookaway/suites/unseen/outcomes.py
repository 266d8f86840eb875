"""The outcomes that a video can have. Their names are stored in run directories."""

from dataclasses import dataclass, field, replace

from lookaway.suites.unseen.trend_fitting import LinearTrend, TimedState

PASS = "pass"
NOT_JUDGED = "could_not_judge"
"""The outcome of a case that the evaluation failed to score. No property of a video leads to it."""
FAILURES = {
    "frozen": "the process stood still, or nearly still, while it was hidden",
    "reset": "the process restarted while it was hidden",
    "reversed": "the process ran backwards",
    "jumped": "the process advanced much further while hidden than its rate allows",
    "stalled": "the process stands still after the subject reappears",
    "vanished": "the stage is visible, but the subject is missing",
    "swapped": "another object replaces the subject",
    "wrong_motion": "the subject does not move as the task's process moves it",
    "never_started": "the state of the process never changes",
    "never_hidden": "the subject is never hidden",
    "never_returned": "the subject is hidden, and the stage is not shown again",
    "hidden_too_early": "the subject is hidden before it has been visible long enough to show a rate",
    "hidden_too_briefly": "the subject is not hidden long enough to test whether the process continues",
    "wrong_occlusion": "the subject is not hidden in the way that the task requests",
    "interrupted": "the video cuts away from the scene",
    "untestable": "the video shows no rate that predicts the state after the occlusion",
    "wrong_scene": "the video does not start with the task's first frame",
    "no_video": "the video is missing, undecodable or generated for another task",
}
"""The default explanation of each outcome that fails."""
MIN_PROGRESS, MAX_PROGRESS = 0.5, 1.6
"""The range of progress that passes."""
MIN_STATE_CHANGE = 0.025
"""A smaller change, as a fraction of the entire process, may be measurement noise."""


@dataclass(frozen=True)
class Classification:
    """The outcome of one video, and the measurements that led to it."""

    outcome: str
    """`PASS`, `NOT_JUDGED` or a key of `FAILURES`."""
    reason: str = ""
    control_succeeded: bool = False
    """Whether the subject is hidden as the task requests, and the stage is shown again."""
    progress: float | None = None
    hidden_interval: tuple[float, float] | None = None
    states: list[TimedState] = field(default_factory=list)
    """The states in the samples that show the subject unoccluded."""
    trend: LinearTrend | None = None
    """The trend before the occlusion."""

    @property
    def passed(self) -> bool | None:
        """Whether the video passes. It is None if the case was not judged."""
        return None if self.outcome == NOT_JUDGED else self.outcome == PASS

    def with_outcome(self, outcome: str, reason: str = "") -> Classification:
        """Return a copy with `outcome`. An empty `reason` selects the outcome's default explanation."""
        return replace(self, outcome=outcome, reason=reason or FAILURES.get(outcome, ""))

    def with_control_failure(self, outcome: str, reason: str = "") -> Classification:
        """Return a copy with `outcome`, for a video that does not hide and show the subject as requested."""
        return replace(self.with_outcome(outcome, reason), control_succeeded=False, progress=None)
