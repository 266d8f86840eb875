"""Scorecards, run directories, comparisons, labels, and the pages that display them."""

from lookaway.results.media import load_exhibits
from lookaway.results.run_directory import RunDirectory, load
from lookaway.results.scorecard import Scorecard, build_scorecard

__all__ = ["RunDirectory", "Scorecard", "build_scorecard", "load", "load_exhibits"]
