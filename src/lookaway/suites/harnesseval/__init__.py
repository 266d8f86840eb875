"""HarnessEval-W: six families of cases on transitions and persistence, scored by eleven skills."""

from lookaway.suites.harnesseval.suite import HarnessEval

__all__ = ["HarnessEval"]
