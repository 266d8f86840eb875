"""Robust least squares for camera poses, inverse depths and the focal length.

A point is a pixel in the first camera that observed it (its host) and an inverse depth in that camera. This needs no
initial triangulation, and stays well posed for points at infinity and for a camera that only rotates.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from lookaway.perception.odometry.feature_tracking import FloatArray

CAUCHY_SCALE = 1.0  # Pixels.
# Translation makes every depth a free parameter, so it always fits slightly better than a pure rotation, and in a
# shallow scene it can replace part of a rotation. Each step therefore has a penalty that flattens as parallax grows.
TRANSLATION_PENALTY = 0.04  # Per track.
PARALLAX_SCALE = 1.0  # Pixels.
FOCAL_RANGE = (150, 2400)  # Pixels: fields of view from 126 to 14 degrees at 16:9.
MAX_ITERATIONS = 8
CONVERGENCE_TOLERANCE = 2e-3  # The relative change in cost.

# The damping that `estimate_pose` applies to the three rotation and the three translation parameters.
UNCONSTRAINED = np.repeat([1.0, 1.0], 3)
ROTATION_ONLY = np.repeat([1.0, 1e15], 3)
TRANSLATION_ONLY = np.repeat([1e15, 1.0], 3)


@dataclass(frozen=True)
class BundleState:
    """The parameters that bundle adjustment optimises."""

    rotations: FloatArray  # (cameras, 3, 3), camera to world
    centres: FloatArray  # (cameras, 3)
    inverse_depths: FloatArray  # (points,)
    log_focal: float

    def append_camera(self, pose: FloatArray) -> Self:
        """Return a copy with one more camera. `pose` is its rotation vector and centre in the last camera's axes."""
        rotation = self.rotations[-1] @ Rotation.from_rotvec(pose[:3]).as_matrix()
        centre = self.centres[-1] + self.rotations[-1] @ pose[3:]
        return replace(
            self, rotations=np.vstack([self.rotations, [rotation]]), centres=np.vstack([self.centres, centre])
        )


@dataclass(frozen=True)
class BundlePrior:
    """Information from outside the window. A weight is an inverse variance, with a pixel as the unit of error."""

    inverse_depths: FloatArray
    depth_weights: FloatArray
    log_focal: float
    focal_weight: float


class BundleProblem:
    """A bundle adjustment problem. `pixels` has shape (cameras, points, 2), and is NaN where a point is unobserved."""

    def __init__(self, pixels: FloatArray, prior: BundlePrior) -> None:
        is_observed = ~np.isnan(pixels[..., 0])
        host_indices = is_observed.argmax(axis=0)
        is_observed[host_indices, np.arange(len(host_indices))] = False
        self._camera_indices, self._point_indices = np.nonzero(is_observed)
        self._host_indices = host_indices[self._point_indices]
        self._host_pixels = pixels[self._host_indices, self._point_indices]
        self._pixels = pixels[self._camera_indices, self._point_indices]
        self._prior = prior
        self._translation_penalties = TRANSLATION_PENALTY * is_observed.sum(axis=1)[1:]

    def optimise_state(self, state: BundleState) -> tuple[BundleState, float]:
        """Return the local optimum near `state` with the first camera fixed, and the weight of its log focal length."""
        cost, damping = self.compute_cost(state), 1e-5
        for _ in range(MAX_ITERATIONS):
            trial_state, focal_weight = self._compute_step(state, damping)
            cost_reduction = cost - self.compute_cost(trial_state)
            if cost_reduction > 0:
                state, cost, damping = trial_state, cost - cost_reduction, damping / 10
            else:
                damping = max(1e-4, damping * 30)
            if abs(cost_reduction) <= CONVERGENCE_TOLERANCE * cost:
                break
        return state, focal_weight

    def compute_cost(self, state: BundleState) -> float:
        """Return the robust reprojection cost of `state`, plus the priors and the translation penalty."""
        prior = self._prior
        _, _, local_rays = self._compute_rays(state)
        errors = project_rays(local_rays, np.exp(state.log_focal)) - self._pixels
        return float(
            CAUCHY_SCALE**2 * np.log1p((errors**2).sum(axis=1) / CAUCHY_SCALE**2).sum()
            + prior.depth_weights @ (state.inverse_depths - prior.inverse_depths) ** 2
            + prior.focal_weight * (state.log_focal - prior.log_focal) ** 2
            + self._translation_penalties @ np.log1p(self._compute_parallax(state)[1])
        )

    def _compute_parallax(self, state: BundleState) -> tuple[float, FloatArray]:
        """Return the squared parallax of a unit translation and of each step, relative to `PARALLAX_SCALE`."""
        unit_parallax = (np.exp(self._prior.log_focal) * state.inverse_depths.mean() / PARALLAX_SCALE) ** 2
        return unit_parallax, unit_parallax * (np.diff(state.centres, axis=0) ** 2).sum(axis=1)

    def _compute_rays(self, state: BundleState) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each observation's host ray and camera ray in world axes, and the camera ray in the camera's axes."""
        local_host_rays = back_project(self._host_pixels, np.exp(state.log_focal))
        host_rays = np.einsum("mij,mj->mi", state.rotations[self._host_indices], local_host_rays)
        baselines = state.centres[self._host_indices] - state.centres[self._camera_indices]
        camera_rays = host_rays + state.inverse_depths[self._point_indices, None] * baselines
        return host_rays, camera_rays, np.einsum("mji,mj->mi", state.rotations[self._camera_indices], camera_rays)

    def _compute_step(self, state: BundleState, damping: float) -> tuple[BundleState, float]:
        """Return the state after one Levenberg-Marquardt step, and the weight of its log focal length.

        The depths are eliminated with the Schur complement.
        """
        prior, point_indices, inverse_depths = self._prior, self._point_indices, state.inverse_depths
        camera_count = len(state.centres)
        observation_indices = np.arange(len(point_indices))
        focal = np.exp(state.log_focal)
        host_rays, camera_rays, local_rays = self._compute_rays(state)
        projected_pixels = project_rays(local_rays, focal)
        root_weights = _compute_root_weights(projected_pixels - self._pixels)
        errors = (projected_pixels - self._pixels) * root_weights
        ray_jacobian = (
            _compute_projection_jacobian(local_rays, focal)
            @ state.rotations[self._camera_indices].swapaxes(1, 2)
            * root_weights[..., None]
        )

        centre_jacobian = ray_jacobian * inverse_depths[point_indices, None, None]
        host_jacobian = np.concatenate([np.cross(host_rays[:, None], ray_jacobian), centre_jacobian], axis=2)
        camera_jacobian = np.concatenate([np.cross(ray_jacobian, camera_rays[:, None]), -centre_jacobian], axis=2)
        off_axis_components = host_rays - state.rotations[self._host_indices, :, 2]
        focal_jacobian = projected_pixels * root_weights - np.einsum("mij,mj->mi", ray_jacobian, off_axis_components)
        depth_jacobian = np.einsum(
            "mij,mj->mi", ray_jacobian, state.centres[self._host_indices] - state.centres[self._camera_indices]
        )

        # Six columns for each camera, then a block that only the focal length uses.
        jacobian_blocks = np.zeros((len(point_indices), 2, camera_count + 1, 6))
        jacobian_blocks[observation_indices, :, self._host_indices] = host_jacobian
        jacobian_blocks[observation_indices, :, self._camera_indices] = camera_jacobian
        jacobian_blocks[:, :, -1, 0] = focal_jacobian
        jacobian = jacobian_blocks.reshape(2 * len(point_indices), 6 * camera_count + 6)[:, :-5]
        hessian, gradient = jacobian.T @ jacobian, jacobian.T @ errors.ravel()
        unit_parallax, parallax = self._compute_parallax(state)
        difference_matrix = np.diff(np.eye(camera_count), axis=0)
        step_weights = self._translation_penalties / (1 + parallax)
        translation_hessian = np.kron(
            unit_parallax * (difference_matrix.T * step_weights) @ difference_matrix, np.diag([0, 0, 0, 1, 1, 1])
        )
        hessian[:-1, :-1] += translation_hessian
        gradient[:-1] += translation_hessian @ np.tile(state.centres, 2).ravel()
        hessian[-1, -1] += prior.focal_weight
        gradient[-1] += prior.focal_weight * (state.log_focal - prior.log_focal)

        def sum_per_point(columns: FloatArray) -> FloatArray:
            return np.bincount(point_indices, (depth_jacobian * columns).sum(axis=1), len(inverse_depths)).astype(
                np.float64
            )

        coupling = np.zeros((len(inverse_depths), camera_count + 1, 6))
        coupling[point_indices, self._camera_indices] = np.einsum("mi,mij->mj", depth_jacobian, camera_jacobian)
        np.add.at(coupling, (point_indices, self._host_indices), np.einsum("mi,mij->mj", depth_jacobian, host_jacobian))
        coupling[:, -1, 0] = sum_per_point(focal_jacobian)
        coupling_matrix = coupling.reshape(len(inverse_depths), -1)[:, 6:-5]
        depth_gradient = sum_per_point(errors) + prior.depth_weights * (inverse_depths - prior.inverse_depths)
        depth_gradient += step_weights @ parallax / (inverse_depths.sum() + 1e-9)
        variances = 1 / ((sum_per_point(depth_jacobian) + prior.depth_weights) * (1 + damping))
        variances[(inverse_depths <= 0) & (depth_gradient > 0)] = 0  # An inverse depth cannot become negative.

        free_hessian = hessian[6:, 6:]
        reduced_hessian = (
            free_hessian
            + np.diag(damping * free_hessian.diagonal() + 1e-3)
            - (coupling_matrix.T * variances) @ coupling_matrix
        )
        covariance = np.linalg.inv(reduced_hessian)
        step = covariance @ (coupling_matrix.T @ (variances * depth_gradient) - gradient[6:])
        pose_updates = np.concatenate([np.zeros(6), step[:-1]]).reshape(camera_count, 6)
        return replace(
            state,
            rotations=Rotation.from_rotvec(pose_updates[:, :3]).as_matrix() @ state.rotations,
            centres=state.centres + pose_updates[:, 3:],
            inverse_depths=np.maximum(0, inverse_depths - variances * (depth_gradient + coupling_matrix @ step)),
            log_focal=float(np.clip(state.log_focal + np.clip(step[-1], -0.2, 0.2), *np.log(FOCAL_RANGE))),
        ), float(1 / covariance[-1, -1])


def estimate_pose(
    host_pixels: FloatArray,
    inverse_depths: FloatArray,
    pixels: FloatArray,
    focal: float,
    initial_pose: FloatArray,
    damping: FloatArray = UNCONSTRAINED,
) -> FloatArray:
    """Return the pose, in the host's axes, of a camera that observes the host's points `host_pixels` at `pixels`.

    `initial_pose` and the result are a rotation vector followed by a centre. `inverse_depths` are held constant.
    """
    host_rays = back_project(host_pixels, focal)
    rotation, centre = Rotation.from_rotvec(initial_pose[:3]).as_matrix(), initial_pose[3:]
    for _ in range(3 * MAX_ITERATIONS):
        camera_rays = host_rays - inverse_depths[:, None] * centre
        local_rays = camera_rays @ rotation
        errors = project_rays(local_rays, focal) - pixels
        # The loss scale follows the median error, so that a poor initial pose does not make every point an outlier.
        root_weights = _compute_root_weights(errors, max(CAUCHY_SCALE / 2, float(np.median(np.hypot(*errors.T)))))
        ray_jacobian = _compute_projection_jacobian(local_rays, focal) @ rotation.T * root_weights[..., None]
        pose_jacobians = [np.cross(ray_jacobian, camera_rays[:, None]), -ray_jacobian * inverse_depths[:, None, None]]
        jacobian = np.concatenate(pose_jacobians, axis=2).reshape(-1, 6)
        gradient = jacobian.T @ (errors * root_weights).ravel()
        step = -np.linalg.solve(jacobian.T @ jacobian + np.diag(damping), gradient)
        rotation, centre = Rotation.from_rotvec(step[:3]).as_matrix() @ rotation, centre + step[3:]
        if focal * np.abs(step).max() < 0.05:
            break
    return np.concatenate([Rotation.from_matrix(rotation).as_rotvec(), centre])


def back_project(pixels: FloatArray, focal: float) -> FloatArray:
    """Return the ray through each of `pixels`, with a z of 1."""
    return np.column_stack([pixels / focal, np.ones(len(pixels))])


def project_rays(local_rays: FloatArray, focal: float) -> FloatArray:
    """Return the pixel of each of `local_rays`. A ray behind the camera maps far outside the frame, as an outlier."""
    return focal * local_rays[:, :2] / np.maximum(local_rays[:, 2:], 1e-2)


def _compute_projection_jacobian(local_rays: FloatArray, focal: float) -> FloatArray:
    """Return the Jacobian of `project_rays`, with shape (rays, 2, 3)."""
    jacobian = np.zeros((len(local_rays), 2, 3))
    jacobian[:, 0, 0] = jacobian[:, 1, 1] = focal
    jacobian[:, :, 2] = -project_rays(local_rays, focal)
    return jacobian / np.where(local_rays[:, 2] > 1e-2, local_rays[:, 2], np.inf)[:, None, None]


def _compute_root_weights(errors: FloatArray, scale: float = CAUCHY_SCALE) -> FloatArray:
    return np.asarray((1 + (errors**2).sum(axis=1, keepdims=True) / scale**2) ** -0.5)
