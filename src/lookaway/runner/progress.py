"""The interface through which a long operation reports its progress."""


class Progress:
    """Receives the progress of an operation. This base class discards it."""

    def notice(self, message: str) -> None:
        """Show `message` to the user."""

    def update(self, done: int, total: int) -> None:
        """Record that `done` of `total` items have finished."""
