"""The PROWBench suite, which scores a generated video against the world record of the program that it depicts."""

from lookaway.suites.prowbench.suite import ProwBench

__all__ = ["ProwBench"]
