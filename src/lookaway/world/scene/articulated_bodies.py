"""Articulated scene objects. The gait is computed from the path, so that the feet do not slide."""

from typing import Any

import numpy as np

from lookaway.world.geometry import (
    FloatArray,
    Vector,
    compose_transform,
    compute_forward_vector,
    compute_norm,
    compute_rotation,
    normalise_vectors,
    smooth_over_time,
    smoothstep,
    stack_vectors,
    transform_points,
)
from lookaway.world.scene.scene_object import SceneObject

SIDE_SIGNS = {"left": -1, "right": 1}
_THIGH_LENGTH, _UPPER_ARM_LENGTH, _PALM_LENGTH = 0.43, 0.28, 0.07


def _solve_middle_joint(root: FloatArray, tip: FloatArray, bone_length: float, bend_direction: Vector) -> FloatArray:
    """Return the middle joint of a limb from `root` to `tip` that has two bones of `bone_length`."""
    limb_axis = normalise_vectors(tip - root)
    bend_axis = normalise_vectors(bend_direction - limb_axis * (limb_axis @ bend_direction)[:, None])
    return (root + tip) / 2 + bend_axis * np.sqrt(np.maximum(bone_length**2 - compute_norm(tip - root) ** 2 / 4, 0))[
        :, None
    ]


class LeggedObject(SceneObject):
    """An object with legs. The `gait` channel scales the speed that drives its walk cycle."""

    CHANNEL_DEFAULTS: dict[str, Any] = {"gait": 1}

    def compute_gait(self, body_scale: float) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Return, for each row, the speed, the stride's blend weight, the stride length and the gait cycle count."""
        displacements = np.diff(self.channels["position"], axis=0, append=self.channels["position"][-1:]) * (1, 0, 1)
        displacements[-1] = displacements[-2]
        speed = (
            smooth_over_time(compute_norm(displacements), self.scene_state.fps / 12)
            * self.scene_state.fps
            * self.channels["gait"][:, 0]
        )
        is_reversing = np.sum(
            displacements * compute_forward_vector(self.channels["turn"][:, 0]), -1
        ) < -0.7 * compute_norm(displacements)
        stride_length = np.minimum(0.7 * body_scale + 0.45 * speed, 2.8 * body_scale)
        return (
            speed,
            smoothstep(speed / 0.5),
            stride_length,
            np.cumsum(np.where(is_reversing, -1, 1) * compute_norm(displacements) / stride_length),
        )


class Person(LeggedObject):
    """A person who is 1.78 m tall.

    `*_hand` is a hand's target in the local frame, and `*_reach` is that target's blend weight. `*_foot` is an offset
    that is added to a foot's position.
    """

    CHANNEL_DEFAULTS = {
        "gait": 1,
        "hip": 0.93,
        "back": 0,
        "lean": 0,
        **{f"{side}_hand": (0.26 * sign, 0.85, -0.05) for side, sign in SIDE_SIGNS.items()},
        **{f"{side}_reach": 0 for side in SIDE_SIGNS},
        **{f"{side}_foot": (0, 0, 0) for side in SIDE_SIGNS},
    }
    holding: SceneObject | None = None
    seat: SceneObject | None = None

    def compute_grip_matrices(self, *sides: str) -> FloatArray:
        """Return, for every row, an upright transform at the midpoint of the hands named in `sides`."""
        matrices = self.compute_matrices()
        midpoint = np.mean([self.channels[f"{side}_hand"] for side in sides], 0)
        return compose_transform(matrices[:, :3, :3], transform_points(matrices, midpoint))

    def compute_joints(self) -> dict[str, FloatArray]:
        hip, back, lean = (self.channels[key][:, 0] for key in ("hip", "back", "lean"))
        speed, stride_weight, stride_length, cycle_count = self.compute_gait(1)
        run_weight = smoothstep(speed - 2)
        hip_drop = stride_weight * (
            0.03 + 0.03 * run_weight + 0.018 * (1 - 3 * run_weight) * np.cos(4 * np.pi * (cycle_count - 0.05))
        )
        torso_matrices = compose_transform(
            compute_rotation(stack_vectors(0, -lean - 3 * stride_weight - 11 * run_weight, 0)),
            stack_vectors(0, hip - hip_drop, back),
        )
        spine_heights = {"pelvis": 0, "chest": 0.52, "head": 0.7075}
        joints = {name: transform_points(torso_matrices, (0, height, 0)) for name, height in spine_heights.items()}
        stance_fraction = 0.58 - 0.23 * run_weight
        for side, sign in SIDE_SIGNS.items():
            phase = (cycle_count + (sign + 1) / 4) % 1
            swing_progress = np.maximum(phase - stance_fraction, 0) / (1 - stance_fraction)
            backward_offset = (
                np.where(swing_progress > 0, np.cos(np.pi * swing_progress), 2 * phase / stance_fraction - 1)
                * stride_weight
            )
            foot_lift = stride_weight * np.sin(np.pi * swing_progress**0.7) * (0.11 + 0.3 * run_weight)
            ankle = (
                stack_vectors(0.11 * sign, 0.07 + foot_lift, backward_offset * stride_length * stance_fraction * 0.47)
                + self.channels[f"{side}_foot"]
            )
            hip_joint = joints["pelvis"] + (0.1 * sign, -0.01, 0)
            ankle = (
                hip_joint
                + normalise_vectors(ankle - hip_joint)
                * np.minimum(compute_norm(ankle - hip_joint), 2 * _THIGH_LENGTH)[:, None]
            )
            shoulder = transform_points(torso_matrices, (0.225 * sign, 0.47, 0))
            relaxed_hand_offset = stack_vectors(
                0.05 * sign,
                -0.61 + 0.03 * stride_weight + 0.27 * run_weight,
                -0.04 - 0.22 * backward_offset - 0.12 * run_weight,
            )
            reach_weight = self.channels[f"{side}_reach"]
            palm = (1 - reach_weight) * (shoulder + relaxed_hand_offset) + reach_weight * self.channels[f"{side}_hand"]
            elbow = _solve_middle_joint(shoulder, palm, _UPPER_ARM_LENGTH + _PALM_LENGTH / 2, (0.45 * sign, -0.6, 0.7))
            limb_joints = {
                "hip": hip_joint,
                "knee": _solve_middle_joint(hip_joint, ankle, _THIGH_LENGTH, (0.05 * sign, 0.35, -1)),
                "ankle": ankle,
                "foot-ball": ankle + np.array([0, -0.037, -0.1]),
                "toe": ankle + np.array([0, -0.037, -0.17]),
                "shoulder": shoulder,
                "elbow": elbow,
                "wrist": palm - _PALM_LENGTH * normalise_vectors(palm - elbow),
                "palm": palm,
            }
            joints |= {f"{side}-{name}": rows for name, rows in limb_joints.items()}
        return joints


class Animal(LeggedObject):
    """An animal with four legs and a tail, which are attached to the model's first part, the torso."""

    def compute_joints(self) -> dict[str, FloatArray]:
        torso = self.model.parts[0]
        (width, _, torso_length), height = torso.size, torso.at[1]
        _, stride_weight, _, cycle_count = self.compute_gait(height)
        tail_swing = np.sin(np.arange(len(cycle_count)) / self.scene_state.fps * 9)
        joints = {"rump": stack_vectors(0 * tail_swing, height * 1.1, torso_length * 0.45)}
        joints["tail"] = joints["rump"] + stack_vectors(0.2 * tail_swing, 0.35, 0.45) * min(height, 0.6)
        for side, sign in SIDE_SIGNS.items():
            for leg_name, z_sign in (("front", -1), ("hind", 1)):
                angle = 2 * np.pi * cycle_count + np.pi * (sign == z_sign)
                hip_joint = stack_vectors(0 * tail_swing + sign * width * 0.3, height, z_sign * torso_length * 0.33)
                paw_offset = (
                    stack_vectors(0, np.maximum(-np.sin(angle), 0) * 0.2, -0.4 * np.cos(angle))
                    * (height * stride_weight)[:, None]
                )
                joints |= {
                    f"{side}-{leg_name}-hip": hip_joint,
                    f"{side}-{leg_name}-paw": hip_joint * (1, 0, 1) + paw_offset,
                }
        return joints


class Bird(SceneObject):
    """A bird. The `flying` channel blends from folded wings (0) to flapping wings (1)."""

    CHANNEL_DEFAULTS: dict[str, Any] = {"flying": 0}

    def compute_joints(self) -> dict[str, FloatArray]:
        flying = self.channels["flying"]
        wing_angle = 0.9 * np.sin(np.arange(len(flying)) / self.scene_state.fps * 22)
        joints = {}
        for side, sign in SIDE_SIGNS.items():
            joints[f"{side}-shoulder"] = shoulder = stack_vectors(0 * wing_angle + 0.07 * sign, 0.24, -0.05)
            wing_offset = 0.42 * stack_vectors(sign * np.cos(wing_angle), np.sin(wing_angle), 0.1)
            joints[f"{side}-wing"] = shoulder + flying * wing_offset + (1 - flying) * np.array([0.03 * sign, 0, 0.25])
        return joints


class Car(SceneObject):
    """A car. The `door` channel is the opening angle of the driver's door, in degrees."""

    CHANNEL_DEFAULTS: dict[str, Any] = {"door": 0}
    SEAT_POSITION, ENTRY_POSITION = (-0.4, 0.12, 0.25), (-1.35, 0, 0.75)

    def compute_joints(self) -> dict[str, FloatArray]:
        door_direction = compute_forward_vector(180 - self.channels["door"][:, 0])
        hinge = np.zeros_like(door_direction) + np.array([-0.86, 0.62, -0.7])
        return {"hinge": hinge, "latch": hinge + 1.3 * door_direction}
