"""List the differences from the published protocol that make a score incomparable with the published results."""

from collections.abc import Iterable, Sequence

from lookaway.suites.stevo.published_results import PUBLISHED_ENSEMBLE_SIZE, PUBLISHED_JUDGE
from lookaway.suites.stevo.task_record import TaskRecord
from lookaway.suites.stevo.tasks import MIN_OFFICIAL_TASK_COUNT, is_baseline
from lookaway.suites.stevo.upstream_export import slugify_judge


def list_count_blockers(records: Sequence[TaskRecord], task_count: int | None = None) -> list[str]:
    """Return the blockers about the number of judged `records`. `task_count` is None for imported results."""
    judged_ids = [record.task_id for record in records if record.verdicts]
    blockers = []
    if task_count is None and len(judged_ids) < MIN_OFFICIAL_TASK_COUNT:
        blockers.append(f"{len(judged_ids)} tasks were judged, and STEVO-Bench has at least {MIN_OFFICIAL_TASK_COUNT}")
    elif len(judged_ids) < (task_count or 0):
        blockers.append(f"{len(judged_ids)} of the {task_count} tasks in the task directory were judged")
    if baseline_count := sum(map(is_baseline, judged_ids)):
        blockers.append(f"the metrics include {baseline_count} baselines, in which nothing is hidden")
    return blockers


def list_ensemble_blockers(judge_slugs: Iterable[str], sizes: Sequence[int], modes: Iterable[str]) -> list[str]:
    """Return the blockers about the judges, the ensemble sizes and the voting modes that were used."""
    blockers, published_slug = [], slugify_judge(PUBLISHED_JUDGE)
    if other_judges := sorted(set(judge_slugs) - {published_slug}):
        blockers.append(f"the judge is {', '.join(other_judges)}, not {published_slug}")
    if sizes and min(sizes) < PUBLISHED_ENSEMBLE_SIZE:
        blockers.append(f"the ensemble size is {min(sizes)}, under {PUBLISHED_ENSEMBLE_SIZE}")
    if other_modes := sorted(set(modes) - {"majority"}):
        blockers.append(f"the vote mode is {', '.join(other_modes)}, not majority")
    return blockers
