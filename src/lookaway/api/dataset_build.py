"""Build the targets of a data set, such as episodes and tasks, in worker processes."""

from collections.abc import Sequence
from contextlib import closing

from lookaway.errors import LookawayError
from lookaway.runner import ExecutionConfig, Progress
from lookaway.workers import PoolConfig, map_in_workers
from lookaway.world.making import BuildTarget, run_build_target
from lookaway.world.unseen.tasks import TaskFiles


def build_targets(
    targets: Sequence[BuildTarget], progress: Progress, pool_config: PoolConfig
) -> dict[str, LookawayError]:
    """Build `targets` in the workers of `pool_config`, and return the error of each target that failed, by id."""
    errors = {}
    progress.update(0, len(targets))
    # Closing the iterator stops the workers, also if Ctrl-C interrupts the body of the loop.
    with closing(map_in_workers(pool_config, run_build_target, targets)) as outcomes:
        for completed_count, (target, outcome) in enumerate(outcomes, 1):
            if isinstance(outcome, LookawayError):
                errors[target.id] = outcome
            progress.update(completed_count, len(targets))
    return dict(sorted(errors.items()))


def build_missing_targets(
    targets: Sequence[BuildTarget], progress: Progress, workers: int | None = None
) -> dict[str, LookawayError]:
    """Build those of `targets` that do not exist with `workers` processes, and return the errors by id."""
    pending_targets = [target for target in targets if not target.is_made()]
    return build_targets(pending_targets, progress, ExecutionConfig(workers=workers)) if pending_targets else {}


def render_tasks(tasks: Sequence[TaskFiles], progress: Progress, workers: int | None = None) -> None:
    """Render those of `tasks` that do not exist with `workers` processes. Raises the first error, if any fails."""
    if errors := build_missing_targets(tasks, progress, workers):
        raise next(iter(errors.values()))
