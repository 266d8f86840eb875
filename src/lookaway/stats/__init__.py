"""Confidence intervals, paired tests and inter-rater agreement."""

from lookaway.stats.intervals import Interval, compute_rate_interval, mean_interval

__all__ = ["Interval", "compute_rate_interval", "mean_interval"]
