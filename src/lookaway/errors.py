"""Exceptions that the command line prints as a message, without a traceback."""

from collections.abc import Iterable


class LookawayError(Exception):
    """An operation failed or an input is missing. The message names the file or service, and the cause."""


class UsageError(LookawayError):
    """The arguments are invalid, for example an unknown name or conflicting options."""


class ImpossibleSceneError(LookawayError):
    """A scene script describes actions that its geometry does not allow."""


def format_truncated_list(names: Iterable[str], max_count: int = 5) -> str:
    """Return the first `max_count` of `names` separated by commas, followed by the number of omitted names."""
    all_names = list(names)
    omitted_count = len(all_names) - max_count
    return ", ".join(all_names[:max_count]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
