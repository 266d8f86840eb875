"""The `unseen` suite, which measures without a judge whether a process continues while it is hidden."""

from lookaway.suites.unseen.suite import Unseen

__all__ = ["Unseen"]
