"""The area in which a layout places scenery, after the actions and cameras are known."""

from collections.abc import Callable, Iterable

import numpy as np

from lookaway.world.collision import OrientedBoxes, concatenate_boxes, detect_overlap
from lookaway.world.geometry import UP, FloatArray, compute_norm, compute_rotation, transform_points
from lookaway.world.record import Atmosphere, Entity, Record
from lookaway.world.scene.scene_object import Model, Position, SceneObject, SceneState, convert_to_point

ModelFactory = Callable[[np.random.Generator], Model]
_RESERVED_SURFACE_LABELS = ("road", "path", "water")


def _sample_swept_area(entities: Iterable[Entity]) -> FloatArray:
    """Return ground points that cover the area that `entities` occupy in any frame."""
    point_sets: list[FloatArray] = [np.zeros((0, 3))]
    for entity in entities:
        sample_counts = np.ceil((entity.high - entity.low).max(0) / 0.6).astype(int) + 1
        fractions = np.stack(np.meshgrid(*(np.linspace(0, 1, count) for count in sample_counts)), -1).reshape(-1, 1, 3)
        local_points = entity.low[::4] + fractions * (entity.high - entity.low)[::4]
        point_sets.append(transform_points(entity.matrices[::4], local_points).reshape(-1, 3))
    return _snap_to_ground_grid(np.vstack(point_sets))


def sample_occupied_ground(record: Record) -> FloatArray:
    """Return ground points that cover the objects' paths in `record` and each camera's line of sight to its subject."""
    point_sets = [_sample_swept_area(entity for entity in record.entities.values() if not entity.surface)]
    for camera in record.cameras.values():
        eye = camera.to_world[::4, :3, 3]
        subject_positions = record.entities[camera.subject].positions[::4] if camera.subject else eye
        point_sets += [eye + fraction * (subject_positions - eye) for fraction in np.linspace(-0.15, 1, 16)]
    return _snap_to_ground_grid(np.vstack(point_sets))


def _compute_footprint(model: Model, at: Position, facing: float) -> OrientedBoxes:
    """Return the footprint of `model`. Terrain has a smaller one, because hills are round and may overlap."""
    (low, high), axes = model.bounds, compute_rotation((facing, 0, 0))
    half_size = (high - low) * (1, 0, 1) * (0.35 if model.label == "terrain" else 0.5) + UP
    centre = (convert_to_point(at) + axes @ (low + high) / 2) * (1, 0, 1)
    return OrientedBoxes(centre[None, None], (axes * half_size)[None, None])


def _snap_to_ground_grid(points: FloatArray) -> FloatArray:
    return np.unique(np.round(points * (4, 0, 4)) / 4, axis=0)


class Site:
    """Places scenery so that it avoids the paths and the cameras' lines of sight in `action_record`."""

    def __init__(self, scene_state: SceneState, action_record: Record) -> None:
        self.scene_state, self.rng = scene_state, scene_state.rng
        self.atmosphere, self.setting = Atmosphere(), ""
        """The layout sets `atmosphere` and `setting`. The setting is a phrase such as `a city street`."""
        self._occupied_points = np.vstack([np.zeros((1, 3)), sample_occupied_ground(action_record)])
        self.low, self.high = self._occupied_points.min(0), self._occupied_points.max(0)
        """The minimum and maximum corners of the ground area that the actions and cameras use."""
        self.centre = (self.low + self.high) / 2
        self.max_elevation = max(
            [0.0, *(float(entity.positions[:, 1].max()) for entity in action_record.entities.values())]
        )
        """The maximum height of any object's origin above the ground."""
        self._occupied_points = np.vstack(
            [
                self._occupied_points,
                _sample_swept_area(entity for entity in action_record.entities.values() if entity.label == "road"),
            ]
        )
        self._footprints: list[tuple[str, OrientedBoxes]] = []

    def has_label(self, label: str) -> bool:
        """Return whether the scene contains an object with `label`."""
        return any(scene_object.model.label == label for scene_object in self.scene_state.objects.values())

    def add(self, model: Model, at: Position, facing: float = 0) -> SceneObject:
        """Add and return an object with `model`, the position `at` and the yaw `facing`, without checking for overlap.

        Use this for floors, and for walls outside `low` and `high`.
        """
        if model.label in _RESERVED_SURFACE_LABELS or not (model.surface or model.label == "ceiling"):
            self._footprints.append((model.label, _compute_footprint(model, at, facing)))
        return self.scene_state.add(model, at, facing)

    def place(self, model: Model, at: Position, facing: float = 0) -> bool:
        """Add `model` at the position `at` with the yaw `facing` if that area is free. Return whether it was added."""
        (low, high), position = model.bounds, convert_to_point(at)
        local_points = (self._occupied_points - position) @ compute_rotation((facing, 0, 0))
        if compute_norm((local_points - np.clip(local_points, low, high)) * (1, 0, 1)).min() < 0.6:
            return False
        footprints = [footprint for label, footprint in self._footprints if (label, model.label) != ("road", "vehicle")]
        if footprints and detect_overlap(_compute_footprint(model, at, facing), concatenate_boxes(footprints)).any():
            return False
        self.add(model, at, facing)
        return True

    def scatter(self, make: ModelFactory, count: float, margin: float, *, square: bool = False) -> None:
        """Place up to `count` models from the factory `make` at random, within `margin` metres of the action area.

        `count` is scaled by up to 2.5 for a large area. If `square` is True, each yaw is a multiple of 90 degrees.
        """
        low, high = self.low - margin, self.high + margin
        area_ratio = (high - low)[0] * (high - low)[2] / (2 * margin + 12) ** 2
        remaining_count = round(count * np.clip(area_ratio, 1, 2.5))
        for _ in range(3 * remaining_count):
            facing = 90 * self.rng.integers(4) if square else self.rng.uniform(0, 360)
            if remaining_count and self.place(make(self.rng), self.rng.uniform(low, high)[::2], float(facing)):
                remaining_count -= 1
