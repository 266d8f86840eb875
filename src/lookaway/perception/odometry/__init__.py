"""Estimates camera poses from a video, on a CPU and without weights.

`feature_tracking` tracks corners from frame to frame. `sliding_window` holds the latest keyframes and refines them with
`bundle_adjustment`. `trajectory` composes the motions that leave the window into poses.
"""

from lookaway.perception.odometry.estimator import VisualOdometry
from lookaway.perception.odometry.trajectory import CameraTrajectory

__all__ = ["CameraTrajectory", "VisualOdometry"]
