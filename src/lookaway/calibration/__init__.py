"""Measure a judge's error rates on videos with injected faults. Suites supply the questions through `Suite`."""
