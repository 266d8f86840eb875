"""The STEVO-Bench suite, which occludes a running process and checks that its state continues to evolve."""

from lookaway.suites.stevo.suite import Stevo

__all__ = ["Stevo"]
