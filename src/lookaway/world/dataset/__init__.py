"""Datasets in PROWBench's prepared layout."""

from lookaway.world.dataset.episode_selection import plan_dataset

__all__ = ["plan_dataset"]
