"""Select the tasks that a command works on. `run` and `generate` share this, so they select the same tasks."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import zip_longest

from lookaway.errors import LookawayError, UsageError, format_truncated_list
from lookaway.fields import normalise_name
from lookaway.plugins import build_unknown_name_error


@dataclass(frozen=True)
class TaskError:
    """The reason why one task cannot be scored. It does not affect the other tasks."""

    message: str
    is_model_failure: bool = False
    """If True, the task counts as the worst value. If False, it is excluded from the score."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The values of `--only`, `--pattern` and `--limit`."""

    only: tuple[str, ...] = ()
    pattern: str | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise UsageError(f"--limit must be at least 1, got {self.limit}")


@dataclass(frozen=True)
class TaskEntry:
    """The properties of a task that a `Selection` refers to."""

    id: str
    group: str = ""
    """`--limit` takes one task from each group in rotation, so that a short run covers every group."""
    aliases: Collection[str] = ()
    """Other names that select this task in `--only`, such as its scene or family."""
    limit_unit: str | None = None
    """Tasks that share this value, such as the views of an episode, count once towards `--limit`."""
    is_readable: bool = True
    """Under `--limit`, unreadable tasks are selected only after all readable tasks."""


def select_tasks(entries: Sequence[TaskEntry], selection: Selection) -> list[str]:
    """Return the ids of the `entries` that `selection` selects, in the order of `entries`.

    Raises `UsageError` if `selection.only` has an unknown name, and `LookawayError` if no task is selected.
    """
    valid_names = {normalise_name(name): name for entry in entries for name in (entry.id, *entry.aliases)}
    if unknown_names := [name for name in selection.only if normalise_name(name) not in valid_names]:
        raise build_unknown_name_error("task or group in --only", unknown_names[0], valid_names.values())
    requested_names = set(map(normalise_name, selection.only))
    matches = [
        entry
        for entry in entries
        if (not requested_names or not requested_names.isdisjoint(map(normalise_name, (entry.id, *entry.aliases))))
        and fnmatchcase(entry.id, selection.pattern or "*")
    ]
    if not matches:
        raise LookawayError(
            f"no task was selected by --pattern {selection.pattern or '*'!r}"
            + (f" and --only {','.join(selection.only)}" if selection.only else "")
            + (f"; the task ids are {format_truncated_list(entry.id for entry in entries)}" if entries else "")
        )
    units_by_group: dict[str, dict[str, None]] = {}
    for entry in matches:
        if entry.is_readable:
            units_by_group.setdefault(entry.group, {})[entry.limit_unit or entry.id] = None
    ordered_units = [*interleave_groups(units_by_group.values()), *(entry.limit_unit or entry.id for entry in matches)]
    selected_units = set(list(dict.fromkeys(ordered_units))[: selection.limit])
    return [entry.id for entry in matches if (entry.limit_unit or entry.id) in selected_units]


def interleave_groups[T](groups: Iterable[Iterable[T]]) -> list[T]:
    """Return the first item of each of `groups`, then the second item of each, and so on."""
    return [item for items in zip_longest(*groups) for item in items if item is not None]
