"""Synthetic worlds with known ground truth: scenes, records, cameras and rendering."""
