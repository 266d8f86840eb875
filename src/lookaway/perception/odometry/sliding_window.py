"""The latest keyframes of one shot, which are optimised jointly. A pose is final once it leaves the window."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from lookaway.perception.odometry.bundle_adjustment import (
    ROTATION_ONLY,
    TRANSLATION_ONLY,
    UNCONSTRAINED,
    BundlePrior,
    BundleProblem,
    BundleState,
    back_project,
    estimate_pose,
    project_rays,
)
from lookaway.perception.odometry.feature_tracking import FeatureTracks, FloatArray
from lookaway.perception.odometry.trajectory import KeyframeInterval

MAX_KEYFRAMES = 8
DEPTH_WEIGHT = 0.2  # The weight of the prior that a new point has the mean inverse depth.
RELIABLE_PARALLAX = 5.0  # Above this parallax between near and far points, in pixels, the depths are reliable.
MIN_FLOW = 0.5  # Pixels. Smaller flow is noise.
ROTATION_TOLERANCE = 0.01  # The fraction of the flow that a pure rotation may leave unexplained.
NEAR_PERCENTILE = 98


@dataclass
class FocalLengthEstimate:
    """The log focal length in pixels, and its inverse variance, accumulated over all shots so far."""

    log_focal: float
    weight: float

    def add_evidence(self, log_focal: float, weight: float, fraction: float) -> None:
        """Update the estimate from the posterior `log_focal` and its `weight`.

        Only `fraction` of the information that the posterior adds to this estimate is counted.
        """
        total_weight = self.weight + fraction * max(0.0, weight - self.weight)
        self.log_focal += min(1.0, fraction * weight / total_weight) * (log_focal - self.log_focal)
        self.weight = total_weight


class KeyframeWindow:
    """A sliding window that starts at the first frame of a shot, with every point at depth 1."""

    def __init__(self, first_tracks: FeatureTracks, focal_estimate: FocalLengthEstimate) -> None:
        self._focal_estimate = focal_estimate
        self._focal_weight = focal_estimate.weight
        # For each keyframe, the later frames up to and including the next keyframe.
        self._frames_by_interval: list[list[FeatureTracks]] = []
        self._ids = first_tracks.ids
        self._pixels = first_tracks.pixels[None]  # (keyframes, points, 2); NaN where a point is unobserved.
        self._state = BundleState(
            np.eye(3)[None], np.zeros((1, 3)), np.ones(len(first_tracks)), focal_estimate.log_focal
        )
        self._prior_inverse_depths = np.ones(len(first_tracks))
        self._prior_weights = np.full(len(first_tracks), DEPTH_WEIGHT)

    def find_moving_tracks(self, frame: FeatureTracks) -> NDArray[np.int64]:
        """Return the ids of the tracks in `frame` that moved independently, if the camera has not translated.

        Otherwise a passing car would be interpreted as a near, static object in front of a scene at infinity.
        """
        keyframe_tracks, inverse_depths = self._get_keyframe_tracks(-1)
        source_rows, target_rows = keyframe_tracks.find_common_rows(frame)
        rotation = Rotation.from_rotvec(
            self._estimate_frame_pose(keyframe_tracks, inverse_depths, frame, np.zeros(6), ROTATION_ONLY)[:3]
        ).as_matrix()
        rotated_pixels = project_rays(
            back_project(keyframe_tracks.pixels[source_rows], self._focal) @ rotation, self._focal
        )
        errors = np.linalg.norm(rotated_pixels - frame.pixels[target_rows], axis=1)
        flow = _compute_median_flow(keyframe_tracks, frame)
        is_stationary = flow < MIN_FLOW or np.median(errors) < ROTATION_TOLERANCE * flow
        return np.extract(
            is_stationary & (errors > max(MIN_FLOW, 4 * float(np.median(errors)))), frame.ids[target_rows]
        )

    def add_keyframe(self, frames: list[FeatureTracks], keyframe: FeatureTracks) -> list[KeyframeInterval]:
        """Add the `frames` since the last keyframe, and return the intervals that leave the window.

        `keyframe` is the last of `frames`, with its newly started tracks.
        """
        self._frames_by_interval.append(frames)
        self._add_camera(frames[-1])
        self._add_points(keyframe)
        if len(self._pixels) < MAX_KEYFRAMES:
            return []
        # A keyframe takes part in many optimisations, but its evidence must count only once.
        self._focal_estimate.add_evidence(self._state.log_focal, self._focal_weight, 1 / MAX_KEYFRAMES)
        return [self._pop_interval()]

    def flush_intervals(self) -> list[KeyframeInterval]:
        """Remove and return all the intervals that are still in the window."""
        self._focal_estimate.add_evidence(self._state.log_focal, self._focal_weight, 1)
        return [self._pop_interval() for _ in range(len(self._frames_by_interval))]

    @property
    def _focal(self) -> float:
        return float(np.exp(self._state.log_focal))

    def _get_keyframe_tracks(self, keyframe_index: int) -> tuple[FeatureTracks, FloatArray]:
        """Return the tracks in the keyframe at `keyframe_index`, and their inverse depths in its camera."""
        state = self._state
        point_indices = np.flatnonzero(~np.isnan(self._pixels[keyframe_index, :, 0]))
        host_indices = np.isnan(self._pixels[:, point_indices, 0]).argmin(axis=0)
        inverse_depths = state.inverse_depths[point_indices]
        host_rays = np.einsum(
            "mij,mj->mi",
            state.rotations[host_indices],
            back_project(self._pixels[host_indices, point_indices], self._focal),
        )
        camera_rays = host_rays + inverse_depths[:, None] * (
            state.centres[host_indices] - state.centres[keyframe_index]
        )
        # An outlier's depth can put it behind the camera.
        depth_ratios = np.maximum(camera_rays @ state.rotations[keyframe_index, :, 2], 0.2)
        return FeatureTracks(
            self._ids[point_indices], self._pixels[keyframe_index, point_indices]
        ), inverse_depths / depth_ratios

    def _estimate_frame_pose(
        self,
        keyframe_tracks: FeatureTracks,
        inverse_depths: FloatArray,
        frame: FeatureTracks,
        initial_pose: FloatArray,
        damping: FloatArray = UNCONSTRAINED,
    ) -> FloatArray:
        source_rows, target_rows = keyframe_tracks.find_common_rows(frame)
        return estimate_pose(
            keyframe_tracks.pixels[source_rows],
            inverse_depths[source_rows],
            frame.pixels[target_rows],
            self._focal,
            initial_pose,
            damping,
        )

    def _add_camera(self, frame: FeatureTracks) -> None:
        keyframe_tracks, inverse_depths = self._get_keyframe_tracks(-1)
        # Until translation reveals the depths, different motions explain the same flow. Try each, and use the best.
        recent_translation = np.linalg.norm(self._state.centres[-1] - self._state.centres[-3:][0])
        has_reliable_depths = self._focal * recent_translation * inverse_depths.std() > RELIABLE_PARALLAX
        dampings = [UNCONSTRAINED] if has_reliable_depths else [ROTATION_ONLY, TRANSLATION_ONLY, UNCONSTRAINED]
        initial_states = [
            self._state.append_camera(
                self._estimate_frame_pose(keyframe_tracks, inverse_depths, frame, np.zeros(6), damping)
            )
            for damping in dampings
        ]
        self._pixels = np.pad(self._pixels, ((0, 1), (0, 0), (0, 0)), constant_values=np.nan)
        self._pixels[-1, np.searchsorted(self._ids, frame.ids)] = frame.pixels
        prior = BundlePrior(
            self._prior_inverse_depths, self._prior_weights, self._focal_estimate.log_focal, self._focal_estimate.weight
        )
        problem = BundleProblem(self._pixels, prior)
        self._state, self._focal_weight = min(
            map(problem.optimise_state, initial_states), key=lambda fit: problem.compute_cost(fit[0])
        )

    def _add_points(self, keyframe: FeatureTracks) -> None:
        """Add the new tracks of `keyframe`, each at the median inverse depth of its neighbours."""
        is_new = keyframe.ids > self._ids[-1]
        new_count = int(is_new.sum())
        keyframe_tracks, inverse_depths = self._get_keyframe_tracks(-1)
        distances = np.linalg.norm(keyframe.pixels[is_new, None] - keyframe_tracks.pixels, axis=2)
        initial_inverse_depths = np.median(inverse_depths[distances.argsort(axis=1, kind="stable")[:, :5]], axis=1)
        self._ids = np.concatenate([self._ids, keyframe.ids[is_new]])
        self._pixels = np.pad(self._pixels, ((0, 0), (0, new_count), (0, 0)), constant_values=np.nan)
        self._pixels[-1, len(self._ids) - new_count :] = keyframe.pixels[is_new]
        self._state = replace(self._state, inverse_depths=np.append(self._state.inverse_depths, initial_inverse_depths))
        self._prior_inverse_depths = np.append(self._prior_inverse_depths, np.full(new_count, inverse_depths.mean()))
        self._prior_weights = np.append(self._prior_weights, np.full(new_count, DEPTH_WEIGHT))

    def _pop_interval(self) -> KeyframeInterval:
        """Remove the oldest keyframe, and return the poses of the frames up to the next keyframe."""
        frames, (keyframe_tracks, inverse_depths) = self._frames_by_interval.pop(0), self._get_keyframe_tracks(0)
        rotations, centres = self._state.rotations, self._state.centres
        rotation_vector = Rotation.from_matrix(rotations[0].T @ rotations[1]).as_rotvec()
        translation = (centres[1] - centres[0]) @ rotations[0]
        unit_parallax = np.linalg.norm(self._focal * translation[:2] - keyframe_tracks.pixels * translation[2], axis=1)
        flow = _compute_median_flow(keyframe_tracks, frames[-1])

        poses = np.zeros((len(frames) + 1, 6))
        if flow >= MIN_FLOW:
            has_translation = np.median(unit_parallax * inverse_depths) > max(MIN_FLOW, 3 * ROTATION_TOLERANCE * flow)
            for index, frame in enumerate(frames):
                poses[index + 1] = self._estimate_frame_pose(
                    keyframe_tracks,
                    inverse_depths,
                    frame,
                    poses[index],
                    UNCONSTRAINED if has_translation else ROTATION_ONLY,
                )
            # Bundle adjustment gives the best final pose, so distribute the difference over the interval.
            poses += np.linspace(0, 1, len(poses))[:, None] * (
                np.concatenate([rotation_vector, translation]) - poses[-1]
            )
            poses[:, 3:] *= 1 if has_translation else 0
        self._remove_oldest_keyframe(keyframe_tracks, unit_parallax**2)
        return KeyframeInterval(poses[1:], self._focal, float(np.percentile(inverse_depths, NEAR_PERCENTILE)))

    def _remove_oldest_keyframe(self, oldest_tracks: FeatureTracks, weights: FloatArray) -> None:
        """Make the second keyframe the first. The depths from the removed interval become priors, to preserve scale."""
        second_tracks, inverse_depths = self._get_keyframe_tracks(1)
        source_rows, target_rows = oldest_tracks.find_common_rows(second_tracks)
        rehosted_indices = np.searchsorted(self._ids, oldest_tracks.ids[source_rows])
        updated_inverse_depths = self._state.inverse_depths.copy()
        updated_inverse_depths[rehosted_indices] = self._prior_inverse_depths[rehosted_indices] = inverse_depths[
            target_rows
        ]
        self._prior_weights[rehosted_indices] += weights[source_rows]
        is_retained = ~np.isnan(self._pixels[1:, :, 0]).all(axis=0)
        self._ids, self._pixels = self._ids[is_retained], self._pixels[1:, is_retained]
        self._prior_inverse_depths = self._prior_inverse_depths[is_retained]
        self._prior_weights = self._prior_weights[is_retained]
        state = self._state
        self._state = BundleState(
            state.rotations[1:], state.centres[1:], updated_inverse_depths[is_retained], state.log_focal
        )


def _compute_median_flow(before: FeatureTracks, after: FeatureTracks) -> float:
    source_rows, target_rows = before.find_common_rows(after)
    return float(np.median(np.linalg.norm(after.pixels[target_rows] - before.pixels[source_rows], axis=1)))
