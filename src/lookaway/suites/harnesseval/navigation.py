"""NavScore, which measures how accurately a camera follows its turns, and how consistent its repeated turns are.

Poses stay in float32 wherever the published code keeps them so, because float64 raises the score by up to 0.003.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation, Slerp

from lookaway.suites.harnesseval.camera_actions import (
    DIAGONAL_TOKENS,
    ROTATION_AXES,
    SCORED_TOKENS,
    TRANSLATION_DIRECTIONS,
    normalise_token,
)

type Array = NDArray[Any]

_SAMPLES_PER_TURN = 20
_TOKEN_GROUPS = {
    "W": "WS",
    "S": "WS",
    "A": "AD",
    "D": "AD",
    "left": "yaw",
    "right": "yaw",
    "up": "pitch",
    "down": "pitch",
}
_MIRROR_AXES = {"AD": 0, "yaw": 0, "pitch": 1, "WS": 2}
_MAX_DIRECTION_ERROR_DEGREES = 60
_MIN_ROTATION_DEGREES = 3
_MIN_TRANSLATION = 0.01


@dataclass(frozen=True)
class Trajectory:
    """A sequence of camera-to-world poses."""

    rotations: Array
    positions: Array

    def get_slice(self, start: int, stop: int) -> Trajectory:
        """Return the poses from index `start` up to `stop`."""
        return Trajectory(self.rotations[start:stop], self.positions[start:stop])

    @cached_property
    def path_length(self) -> float:
        return float(np.linalg.norm(np.diff(self.positions, axis=0), axis=1).sum())

    @cached_property
    def rotation_degrees(self) -> float:
        return float(sum(_compute_angles(self.rotations[:-1], self.rotations[1:]).tolist()))

    @cached_property
    def displacement(self) -> float:
        """The distance from the first position to the last."""
        return float(np.linalg.norm(self.positions[-1] - self.positions[0]))

    @cached_property
    def local_trajectory(self) -> Trajectory:
        """This trajectory in the coordinates of its first pose."""
        to_local, origin = self.rotations[0].T, self.positions[0]
        return Trajectory(to_local @ self.rotations, (to_local @ (self.positions - origin)[..., None])[..., 0])

    def compute_errors(self, other: Trajectory) -> tuple[float, float]:
        """Return the mean distance and the mean angle between corresponding poses of this trajectory and `other`."""
        distance = np.linalg.norm(self.positions - other.positions, axis=1).mean()
        return float(distance), float(np.mean(_compute_angles(self.rotations, other.rotations)))


class _Turn(NamedTuple):
    turn_index: int
    token: str
    trajectory: Trajectory

    @property
    def direction(self) -> Array:
        """The requested unit direction of translation, or zero."""
        direction = np.sum(
            [TRANSLATION_DIRECTIONS.get(component, (0, 0, 0)) for component in self.token.split("+")], axis=0
        )
        return np.asarray(direction / (np.linalg.norm(direction) or 1))

    @property
    def axis(self) -> Array:
        """The requested axis of rotation, or zero."""
        return np.asarray(
            np.sum([ROTATION_AXES.get(component, (0, 0, 0)) for component in self.token.split("+")], axis=0)
        )

    @property
    def groups(self) -> set[str]:
        return {_TOKEN_GROUPS[component] for component in self.token.split("+")}


def compute_nav_score(poses: Array, tokens: Sequence[str], perspective: str) -> dict[str, float]:
    """Return the published NavScore metrics.

    `poses` are camera-to-world matrices of shape (n, 4, 4). `tokens` has one entry for each turn, and at least one
    must be in `SCORED_TOKENS`. With a `perspective` other than `first_person`, a rotation is an orbit.
    """
    scored_tokens = [token if token in SCORED_TOKENS else None for token in tokens]
    return _compute_metrics(poses, scored_tokens, perspective, is_corrected=False)


def compute_corrected_nav_score(
    poses: Array, tokens: Sequence[str], perspective: str
) -> tuple[float, list[dict[str, Any]]]:
    """Return the corrected NavScore and the direction check of each turn.

    The parameters are those of `compute_nav_score`.

    Unlike the published formula, this scores every recognisable token, compares a diagonal with a diagonal, mirrors
    opposite compound turns, uses Consistency only if there are pairs, and multiplies the result by the fraction of
    turns that moved in the requested direction.
    """
    canonical_tokens = [normalise_token(token) for token in tokens]
    metrics = _compute_metrics(poses, canonical_tokens, perspective, is_corrected=True)
    direction_checks = [_check_direction(turn, perspective) for turn in _split_turns(poses, canonical_tokens)[1]]
    followed_fraction = sum(check["followed"] for check in direction_checks) / len(direction_checks)
    return metrics["NavScore" if metrics["consistency_pairs"] else "Accuracy"] * followed_fraction, direction_checks


def _compute_angles(first_rotations: Array, second_rotations: Array) -> Array:
    traces = np.trace(first_rotations.transpose(0, 2, 1) @ second_rotations, axis1=1, axis2=2).astype(float)
    return np.asarray(np.degrees(np.arccos(np.clip((traces - 1) / 2, -1, 1))))


def _split_turns(poses: Array, tokens: Sequence[str | None]) -> tuple[Trajectory, list[_Turn]]:
    """Return the trajectory from the first scored turn to the last, and those turns. A token of None is not scored."""
    if len(poses) < 2 * len(tokens):  # Repeat the poses, because a turn of one pose would match any reference exactly.
        poses = np.repeat(poses, _SAMPLES_PER_TURN * len(tokens), axis=0)[:: len(poses)]
    trajectory, turn_length = Trajectory(poses[:, :3, :3], poses[:, :3, 3]), len(poses) // len(tokens)
    turns = [
        _Turn(index, token, trajectory.get_slice(index * turn_length, (index + 1) * turn_length))
        for index, token in enumerate(tokens)
        if token
    ]
    return trajectory.get_slice(turns[0].turn_index * turn_length, (turns[-1].turn_index + 1) * turn_length), turns


def _compute_metrics(
    poses: Array, tokens: Sequence[str | None], perspective: str, *, is_corrected: bool
) -> dict[str, float]:
    trajectory, turns = _split_turns(np.asarray(poses, np.float32), tokens)
    heading, position = trajectory.rotations[0], trajectory.positions[0]
    turn_errors = []
    for turn in turns:
        pose_count = len(turn.trajectory.positions)
        if turn.token in DIAGONAL_TOKENS and not is_corrected:
            rotations, offsets = np.tile(np.eye(3), (pose_count, 1, 1)), np.zeros((pose_count, 3))
        elif turn.axis.any():
            rotations, offsets = _build_reference_rotation(turn, perspective)
        else:
            distance = turn.trajectory.displacement if turn.trajectory.displacement > 0.1 else 1
            rotations = np.tile(heading.astype(np.float64), (pose_count, 1, 1))
            offsets = np.linspace(0, distance, pose_count)[:, None] * (heading @ turn.direction)
        reference = Trajectory(rotations, position + offsets)
        heading, position = rotations[-1], reference.positions[-1]
        turn_errors.append(_resample_trajectory(reference).compute_errors(_resample_trajectory(turn.trajectory)))
    mean_distance, mean_angle = np.mean(turn_errors, axis=0).tolist()
    translation_error, rotation_error = _normalise_errors(
        (mean_distance, mean_angle), trajectory.path_length, trajectory.rotation_degrees
    )
    pair_errors = [
        _compute_pair_errors(first_turn, second_turn, is_corrected)
        for first_turn, second_turn in combinations(turns, 2)
        if first_turn.groups == second_turn.groups
    ]
    pair_translation_error, pair_rotation_error = np.mean(pair_errors or [(0, 0)], axis=0).tolist()
    accuracy = 1 - (translation_error + rotation_error) / 2
    consistency = 1 - (pair_translation_error + pair_rotation_error) / 2
    return {
        "NavScore": (accuracy + consistency) / 2,
        "Accuracy": accuracy,
        "Consistency": consistency,
        "nATE_t": translation_error,
        "nATE_r": rotation_error,
        "cnATE_t": pair_translation_error,
        "cnATE_r": pair_rotation_error,
        "consistency_pairs": len(pair_errors),
        "ATE_t": mean_distance,
        "ATE_r": mean_angle,
        "total_path_length": trajectory.path_length,
        "total_rotation_deg": trajectory.rotation_degrees,
    }


def _normalise_errors(errors: tuple[float, float], path_length: float, rotation_degrees: float) -> tuple[float, float]:
    distance, angle = errors
    return min(1, distance / max(path_length, 0.5)), min(1, angle / max(rotation_degrees, 10))


def _build_reference_rotation(turn: _Turn, perspective: str) -> tuple[Array, Array]:
    """Return the rotations and position offsets of an ideal rotation with the same magnitude as `turn`."""
    trajectory, measured_angle = turn.trajectory, turn.trajectory.rotation_degrees
    pose_count, half_angle_sine = len(trajectory.positions), np.sin(np.radians(measured_angle) / 2)
    angle, radius = 30.0, 1.0
    if measured_angle >= 5 and half_angle_sine >= 1e-6:
        angle, radius = max(measured_angle, 30), max(1, trajectory.displacement / (2 * half_angle_sine))
    fractions = np.linspace(0, 1, pose_count)[:, None]
    shortest_rotation = Rotation.from_rotvec(turn.axis * angle, degrees=True).as_rotvec()
    rotations, translation = Rotation.from_rotvec(fractions * shortest_rotation).as_matrix(), 2 * turn.direction
    if perspective == "first_person":
        offsets = np.cumsum(rotations @ translation / max(pose_count - 1, 1), axis=0)
    else:  # The camera orbits a subject in front of it.
        forward_axes = rotations[:, :, 2]
        offsets = fractions * translation - radius * forward_axes
        lateral_axes = np.cross(forward_axes, (0, -1, 0))
        lateral_axes /= np.linalg.norm(lateral_axes, axis=1, keepdims=True) + 1e-12
        rotations = np.stack([lateral_axes, np.cross(forward_axes, lateral_axes), forward_axes], axis=2)
    offsets -= offsets[0]
    measured_offset = float(np.linalg.norm(trajectory.positions - trajectory.positions[0], axis=1).mean())
    reference_offset = np.linalg.norm(offsets, axis=1).mean() + 1e-12
    scale = 1 if measured_angle < 3 or measured_offset < 0.1 else measured_offset / reference_offset
    return trajectory.rotations[0] @ rotations, scale * offsets @ trajectory.rotations[0].T


def _resample_trajectory(trajectory: Trajectory) -> Trajectory:
    """Return poses that are equally spaced by arc length along `trajectory`."""
    pose_count = len(trajectory.positions)
    if pose_count <= 2:
        return trajectory
    arc_lengths = np.concatenate([[0.0], np.cumsum(np.linalg.norm(np.diff(trajectory.positions, axis=0), axis=1))])
    total_length = arc_lengths[-1]
    if total_length < 1e-8:
        indices = np.linspace(0, pose_count - 1, _SAMPLES_PER_TURN).astype(int)
        return Trajectory(trajectory.rotations[indices], trajectory.positions[indices])
    target_lengths, knots = np.linspace(0, total_length, _SAMPLES_PER_TURN), arc_lengths / total_length
    for index in range(1, pose_count):
        if knots[index] <= knots[index - 1]:
            knots[index] = knots[index - 1] + 1e-12
    slerp = Slerp(knots, Rotation.from_matrix(trajectory.rotations))
    rotations = slerp(np.clip(target_lengths / total_length, 0, knots[-1]))
    coordinates = [np.interp(target_lengths, arc_lengths, coordinate) for coordinate in trajectory.positions.T]
    return Trajectory(rotations.as_matrix(), np.column_stack(coordinates))


def _compute_pair_errors(first_turn: _Turn, second_turn: _Turn, is_corrected: bool) -> tuple[float, float]:
    first, second = first_turn.trajectory.local_trajectory, second_turn.trajectory.local_trajectory
    signs = np.ones(3, np.float32)
    if is_corrected or "+" not in first_turn.token:
        for component in set(first_turn.token.split("+")) - set(second_turn.token.split("+")):
            signs[_MIRROR_AXES[_TOKEN_GROUPS[component]]] = -1
    mirrored_second = Trajectory(second.rotations * np.outer(signs, signs), second.positions * signs)
    return _normalise_errors(
        first.compute_errors(mirrored_second),
        (first.path_length + second.path_length) / 2,
        (first.rotation_degrees + second.rotation_degrees) / 2,
    )


def _check_direction(turn: _Turn, perspective: str) -> dict[str, Any]:
    """Return the rotation of `turn` about the requested axis, its direction error, and whether both are acceptable."""
    trajectory, is_followed = turn.trajectory.local_trajectory, True
    check: dict[str, Any] = {"turn": turn.turn_index + 1, "token": turn.token}
    if turn.axis.any():
        steps = Rotation.from_matrix(trajectory.rotations[:-1].transpose(0, 2, 1) @ trajectory.rotations[1:])
        angle = float(steps.as_rotvec(degrees=True).sum(axis=0) @ turn.axis)
        check["swing_deg"], is_followed = angle, angle >= _MIN_ROTATION_DEGREES
    # An orbit is not checked, because its lateral motion dominates the requested translation.
    if turn.direction.any() and (perspective == "first_person" or not turn.axis.any()):
        # Sum the steps in camera coordinates, so that moving forward along a curve still counts as forward.
        translation = np.einsum("nij,ni->j", trajectory.rotations[:-1], np.diff(trajectory.positions, axis=0))
        distance = float(np.linalg.norm(translation))
        cosine = np.clip(translation @ turn.direction / distance, -1, 1) if distance >= _MIN_TRANSLATION else None
        error = check["direction_error_deg"] = None if cosine is None else float(np.degrees(np.arccos(cosine)))
        is_followed = is_followed and error is not None and error <= _MAX_DIRECTION_ERROR_DEGREES
    return check | {"followed": is_followed}
