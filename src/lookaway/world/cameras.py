"""Camera rigs. A rig is any function from a record to a camera track, so it can be applied after the simulation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from lookaway.errors import ImpossibleSceneError, LookawayError
from lookaway.world.collision import (
    compute_collision_boxes,
    concatenate_boxes,
    detect_segment_intersections,
    get_collidable_entities,
)
from lookaway.world.geometry import (
    UP,
    FloatArray,
    compose_transform,
    compute_forward_vector,
    compute_look_at,
    compute_norm,
    compute_rotation,
    compute_yaw,
    smooth_over_time,
    smoothstep,
)
from lookaway.world.record import CameraTrack, Entity, Record

Rig = Callable[[Record], CameraTrack]


def track(
    record: Record, to_world: ArrayLike, *, fov: float = 53, subject: str | None = None, policy: str = ""
) -> CameraTrack:
    """Return a camera track for `record` from `to_world`, which is a single 4x4 matrix or one matrix per frame.

    `fov` is the vertical field of view in degrees. If `policy` is `first-person`, the entity `subject` is not drawn.
    Raises `LookawayError` if `fov` is out of range.
    """
    if not 1 <= fov < 170:
        raise LookawayError(f"a camera's fov must be at least 1 and less than 170 degrees, got {fov:g}")
    matrices = np.broadcast_to(np.asarray(to_world, float), (record.frame_count, 4, 4))
    focal_length = record.height / 2 / np.tan(np.radians(fov / 2))
    intrinsics = np.tile([focal_length, focal_length, record.width / 2, record.height / 2], (record.frame_count, 1))
    hidden_ids = (subject,) if subject and policy == "first-person" else ()
    return CameraTrack(
        matrices, np.linalg.inv(matrices), intrinsics, [hidden_ids] * record.frame_count, subject, policy
    )


def _get_subject_trajectory(record: Record, entity_id: str) -> tuple[Entity, FloatArray, FloatArray]:
    """Return the entity `entity_id`, and its position and yaw at every frame."""
    if entity_id not in record.entities:
        raise ImpossibleSceneError(
            f"scene {record.id}: entity {entity_id}: a camera follows it, but it is not in the scene"
        )
    entity = record.entities[entity_id]
    matrices = np.broadcast_to(entity.matrices, (record.frame_count, 4, 4))
    # Derive the yaw from the local X axis, which stays horizontal when the entity falls forward.
    return entity, matrices[:, :3, 3], np.unwrap(compute_yaw(matrices[:, :3, 0]) + 90, period=360)


def _smooth_trajectory(values: FloatArray, sigma_frames: float) -> FloatArray:
    """Smooth `values` over time. Odd reflection preserves the velocity at the first and last frames."""
    padding_count = round(4 * sigma_frames)
    padded = np.pad(
        values, [(padding_count, padding_count), *[(0, 0)] * (values.ndim - 1)], "reflect", reflect_type="odd"
    )
    return smooth_over_time(padded, sigma_frames)[padding_count:-padding_count]


@dataclass(frozen=True)
class Follow:
    """A rig that follows `subject` at a fixed `distance` and `height`."""

    subject: str = "player"
    angle: float = 0
    """The azimuth in degrees, measured from directly behind the subject toward its right."""
    distance: float = 4.4
    height: float = 2.1
    fov: float = 53
    turning: bool = True
    """Whether the camera rotates around the subject when the subject turns."""

    def __call__(self, record: Record) -> CameraTrack:
        _, positions, yaw_angles = _get_subject_trajectory(record, self.subject)
        target = _smooth_trajectory(positions, 0.4 * record.fps)
        bearing = (
            smooth_over_time(yaw_angles, 0.9 * record.fps) if self.turning else np.full_like(yaw_angles, yaw_angles[0])
        )
        eye = target - self.distance * compute_forward_vector(bearing + self.angle) + self.height * UP
        return track(
            record, compute_look_at(eye, target + 1.2 * UP), fov=self.fov, subject=self.subject, policy="follow"
        )


@dataclass(frozen=True)
class FirstPerson:
    """A rig at the head of `subject` that faces in the subject's direction, tilted by `pitch` degrees."""

    subject: str = "player"
    pitch: float = -12
    fov: float = 62

    def __call__(self, record: Record) -> CameraTrack:
        entity, positions, yaw_angles = _get_subject_trajectory(record, self.subject)
        eye = entity.joints.get("head", positions + 0.92 * entity.high[:, 1:2] * UP)
        euler_angles = smooth_over_time(yaw_angles, 0.25 * record.fps)[:, None] * (1, 0, 0) + (0, self.pitch, 0)
        to_world = compose_transform(compute_rotation(euler_angles), _smooth_trajectory(eye, 0.15 * record.fps))
        return track(record, to_world, fov=self.fov, subject=self.subject, policy="first-person")


def _compute_orbit_radius(path: FloatArray) -> float:
    return 4 + 1.3 * float(compute_norm(path - (path.min(0) + path.max(0)) / 2 * (1, 0, 1)).max())


@dataclass(frozen=True)
class Orbit:
    """A rig that moves `sweep` degrees around the path of `subject`. The default `distance` keeps the path in view."""

    subject: str = "player"
    angle: float = 30
    sweep: float = 70
    height: float = 2.4
    fov: float = 53
    distance: float | None = None

    def __call__(self, record: Record) -> CameraTrack:
        _, positions, yaw_angles = _get_subject_trajectory(record, self.subject)
        centre = (positions.min(0) + positions.max(0)) / 2 * (1, 0, 1)
        radius = self.distance or _compute_orbit_radius(positions)
        bearing = yaw_angles[0] + self.angle + self.sweep * np.linspace(0, 1, record.frame_count)
        to_world = compute_look_at(centre - radius * compute_forward_vector(bearing) + self.height * UP, centre + UP)
        return track(record, to_world, fov=self.fov, subject=self.subject, policy="orbit" if self.sweep else "static")


@dataclass(frozen=True)
class Static(Orbit):
    """A fixed camera that faces the centre of the path of `subject`."""

    angle: float = 60
    sweep: float = 0


@dataclass(frozen=True)
class LookAway:
    """A rig that pans `rig` away by `degrees` and then returns.

    The pan starts at `leave`, and the return ends at `back`. Both are fractions of the episode's duration.
    """

    rig: Rig = Static()
    leave: float = 0.2
    back: float = 0.8
    degrees: float = 100
    pan_seconds: float = 1

    def __call__(self, record: Record) -> CameraTrack:
        base_track, times = self.rig(record), np.arange(record.frame_count) / record.fps
        pan_seconds = min(self.pan_seconds, (self.back - self.leave) * record.seconds / 2)
        pan_fraction = smoothstep((times - self.leave * record.seconds) / pan_seconds) * smoothstep(
            (self.back * record.seconds - times) / pan_seconds
        )
        axes = compute_rotation(pan_fraction[:, None] * (self.degrees, 0, 0)) @ base_track.to_world[:, :3, :3]
        to_world = compose_transform(axes, base_track.to_world[:, :3, 3])
        return CameraTrack(
            to_world, np.linalg.inv(to_world), base_track.intrinsics, base_track.hidden, base_track.subject, "look-away"
        )


RIGS: dict[str, Callable[[str], Rig]] = {
    "follow": Follow,
    "first-person": FirstPerson,
    "static": Static,
    "orbit": Orbit,
    "look-away": lambda subject: LookAway(Static(subject)),
}


def added(record: Record, name: str, subject: str) -> CameraTrack:
    """Return a track of the rig `name` in `RIGS` for `subject`, in a `record` whose scenery already exists.

    The rig's angle and distance are varied, and the variant in which the scenery least often occludes the subject is
    returned.
    """
    entity, positions, _ = _get_subject_trajectory(record, subject)
    scenery = concatenate_boxes(
        compute_collision_boxes(obstacle)
        for obstacle in get_collidable_entities(record)
        if not obstacle.dynamic and obstacle is not entity
    )
    frame_stride = max(1, record.frame_count // 50)

    tracks_by_occlusion: dict[int, CameraTrack] = {}
    for rig in _generate_rig_variants(RIGS[name](subject), positions):
        camera = rig(record)
        tracks_by_occlusion.setdefault(
            int(
                detect_segment_intersections(
                    [scenery], camera.to_world[::frame_stride, :3, 3], positions[::frame_stride] + UP
                ).sum()
            ),
            camera,
        )
        if 0 in tracks_by_occlusion:
            break
    return tracks_by_occlusion[min(tracks_by_occlusion)]


def _generate_rig_variants(rig: Rig, path: FloatArray) -> Iterator[Rig]:
    """Yield variants of `rig`, the most similar first. A closer variant has a wider `fov`, to cover the same area."""
    if isinstance(rig, LookAway):
        yield from (replace(rig, rig=variant) for variant in _generate_rig_variants(rig.rig, path))
    elif isinstance(rig, Follow | Orbit):
        distance = rig.distance or _compute_orbit_radius(path)
        for distance_scale, angle_offset in product((1, 0.7, 0.45), (0, 30, -30, 60, -60, 90, -90, 120, -120, 180)):
            fov = round(2 * np.degrees(np.arctan(np.tan(np.radians(rig.fov / 2)) / distance_scale)))
            yield replace(rig, angle=rig.angle + angle_offset, distance=distance * distance_scale, fov=fov)
    else:
        yield rig
