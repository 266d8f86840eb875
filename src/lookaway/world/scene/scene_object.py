"""Scene objects. Each has animation channels, which actions write from the object's clock onward."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lookaway.errors import ImpossibleSceneError
from lookaway.fields import is_safe_name
from lookaway.world.geometry import (
    FloatArray,
    compose_transform,
    compute_forward_vector,
    compute_norm,
    compute_rotation,
    smoothstep,
    transform_points,
)
from lookaway.world.primitives import Part, compute_part_bounds, compute_part_matrices
from lookaway.world.record import Entity, Fact, Relation, SceneEvent

Position = Sequence[float] | FloatArray
"""Either (x, z) on the ground, or (x, y, z)."""
EasingCurve = Callable[[FloatArray], FloatArray]


@dataclass(frozen=True)
class Model:
    """The geometry and label of a scene object. Its origin is the centre of its base."""

    label: str
    """The semantic class, such as `crate`. `terrain`, `geometry` and `effect` are never scored."""
    parts: Sequence[Part]
    description: str = ""
    surface: bool = False
    """Whether this is a ground surface, which is excluded from collision checks."""

    @cached_property
    def bounds(self) -> tuple[FloatArray, FloatArray]:
        """The minimum and maximum corners of the box that contains the rigid parts and the origin."""
        rigid_parts = [part for part in self.parts if not part.bone] or [Part("box", (1e-6, 1e-6, 1e-6))]
        low, high = compute_part_bounds(rigid_parts, compute_part_matrices(rigid_parts, np.eye(4)[None], {})[0])
        return np.minimum(low.min(0), 0), np.maximum(high.max(0), 0)


class SceneState:
    """The objects, events and contact relations of a scene, with its timing and random generator."""

    def __init__(self, id: str, seed: int | Sequence[int], seconds: float, fps: float) -> None:
        self.id, self.rng, self.fps = id, np.random.default_rng(seed), fps
        self.frame_count = self.count_frames(seconds)
        self.scenery_seed = int(self.rng.integers(2**62))
        self.objects: dict[str, SceneObject] = {}
        self.events: list[SceneEvent] = []
        self.relations: list[Relation] = []

    def count_frames(self, seconds: float) -> int:
        """Return the number of frames in `seconds`, rounded to the nearest integer."""
        return round(seconds * self.fps)

    def build_error(self, entity_id: str, cause: str) -> ImpossibleSceneError:
        """Return an `ImpossibleSceneError` that names this scene, `entity_id` and `cause`."""
        return ImpossibleSceneError(f"scene {self.id}: entity {entity_id}: {cause}")

    def add(self, model: Model, at: Position = (0, 0), facing: float = 0, *, id: str | None = None) -> SceneObject:
        """Add and return an object with `model`, the position `at` and the yaw `facing`.

        `id` defaults to the model's label, numbered if necessary. Raises `ImpossibleSceneError` if `id` is already in
        use.
        """
        return SceneObject(self, model, at, facing, id=id)


def convert_to_point(position: Position) -> FloatArray:
    """Return `position` as (x, y, z). For two coordinates, y is 0."""
    return np.array((position[0], 0, position[1]) if len(position) == 2 else position, float)


class SceneObject:
    """An animated object with the channels `position`, `turn` (yaw, pitch, roll), `scale` and `exists`.

    A subclass declares additional channels in `CHANNEL_DEFAULTS`. A channel has `frame_count + 1` rows, so that an
    action can last until the end of the scene.
    """

    CHANNEL_DEFAULTS: dict[str, Any] = {}

    def __init__(
        self,
        scene_state: SceneState,
        model: Model,
        at: Position = (0, 0),
        facing: float = 0,
        *,
        id: str | None = None,
        name: str = "",
    ) -> None:
        self.scene_state, self.model = scene_state, model
        numbered_ids = (f"{model.label}-{number}" for number in range(2, len(scene_state.objects) + 3))
        self.id = id or next(
            candidate_id for candidate_id in (model.label, *numbered_ids) if candidate_id not in scene_state.objects
        )
        if self.id in scene_state.objects or not is_safe_name(self.id):
            raise scene_state.build_error(self.id, "an id must be unique, and usable as a file name")
        if not model.parts:
            raise scene_state.build_error(self.id, "its model must have at least one part")
        if len(at) not in (2, 3):
            raise scene_state.build_error(self.id, f"`at` must have 2 or 3 coordinates, got {len(at)}")
        self.name = name or f"the {model.label}"
        self.clock = 0
        """The frame at which the next action starts."""
        self.background = False
        """If True, the object's actions are recorded, but not narrated or judged."""
        self.candidate = False
        """If True, the object is scored even if it never moves."""
        self.state: dict[str, ArrayLike] = {}
        """Additional values for the record, each with one element per frame."""
        initial_values = {
            "position": convert_to_point(at),
            "turn": (facing, 0, 0),
            "scale": (1, 1, 1),
            "exists": 1,
            **self.CHANNEL_DEFAULTS,
        }
        self.channels = {
            key: np.tile(np.asarray(value, float), (scene_state.frame_count + 1, 1))
            for key, value in initial_values.items()
        }
        self._attachment: tuple[int, Callable[[], FloatArray], FloatArray] | None = None
        scene_state.objects[self.id] = self

    @property
    def current_position(self) -> FloatArray:
        """The position at the object's clock."""
        self.update_attachment()
        return np.array(self.channels["position"][self.clock])

    @property
    def yaw(self) -> float:
        return float(self.channels["turn"][self.clock, 0])

    @property
    def remaining_seconds(self) -> float:
        return (self.scene_state.frame_count - self.clock) / self.scene_state.fps

    @property
    def bounds(self) -> tuple[FloatArray, FloatArray]:
        return self.model.bounds

    def ahead(self, metres: float, left: float = 0) -> FloatArray:
        """Return the position that is `metres` in front of the object and `left` metres to its left."""
        return np.asarray(
            self.current_position
            + metres * compute_forward_vector(self.yaw)
            + left * compute_forward_vector(self.yaw + 90)
        )

    def wait(self, seconds: float) -> None:
        """Advance the clock by `seconds`. Raises `ImpossibleSceneError` if that is past the end of the scene."""
        self.clock = self._compute_end_frame(seconds)

    def ease(
        self, seconds: float, curve: EasingCurve = smoothstep, *, meanwhile: bool = False, **targets: ArrayLike
    ) -> None:
        """Interpolate the channels in `targets` to their new values over `seconds`, following `curve`.

        If `meanwhile` is True, the clock does not advance, so the next change overlaps this one. Raises
        `ImpossibleSceneError` for an unknown channel or a duration past the end of the scene.
        """
        fraction = curve(self.compute_progress(min(seconds, self.remaining_seconds) if meanwhile else seconds))[:, None]
        for channel_name, target in targets.items():
            start = self.get_channel(channel_name)[self.clock]
            self.write_channel(channel_name, start + fraction * (np.asarray(target) - start))
        if not meanwhile:
            self.wait(seconds)

    def compute_progress(self, seconds: float) -> FloatArray:
        """Return values that increase linearly from 0 to 1, one for each frame of the next `seconds`."""
        return (
            np.linspace(0, 1, self._compute_end_frame(seconds) - self.clock + 1)
            if self.scene_state.count_frames(seconds)
            else np.ones(1)
        )

    def write_channel(self, channel_name: str, rows: ArrayLike) -> None:
        """Write `rows` to the channel `channel_name` from the clock onward. The last row fills the remaining frames."""
        channel = self.get_channel(channel_name)[self.clock :]
        values = np.asarray(rows, float).reshape(-1, channel.shape[1])[: len(channel)]
        channel[: len(values)], channel[len(values) :] = values, values[-1]

    def get_channel(self, channel_name: str) -> FloatArray:
        """Return the channel `channel_name`. Raises `ImpossibleSceneError` if the object has no such channel."""
        if channel_name not in self.channels:
            raise self.scene_state.build_error(
                self.id, f"has no channel {channel_name!r}; its channels are {', '.join(self.channels)}"
            )
        return self.channels[channel_name]

    def join(self, *others: SceneObject) -> None:
        """Advance the clocks of this object and `others` to the latest among them."""
        latest_clock = max(scene_object.clock for scene_object in (self, *others))
        for scene_object in (self, *others):
            scene_object.clock = latest_clock

    @contextmanager
    def doing(self, action: str, sentence: str, outcome: str, *others: SceneObject) -> Iterator[list[Fact]]:
        """Record the block as an event named `action`, with `others` as additional participants.

        `sentence` describes the action without its subject, and `outcome` describes its end state. Yields a list to
        which the block must append the facts that hold at the end; the simulation verifies them. Raises
        `ImpossibleSceneError` if the event is shorter than one frame, a text is empty, or there are no facts.
        """
        start_frame, facts, last_frame = self.clock, list[Fact](), self.scene_state.frame_count - 1
        for other in others:
            other.candidate = True
        yield facts
        end_frame = min(max(scene_object.clock for scene_object in (self, *others)), last_frame)
        if start_frame >= end_frame:
            raise self.scene_state.build_error(self.id, f"`{action}` must last at least a frame, within the scene")
        if not (facts and action and sentence and outcome):
            raise self.scene_state.build_error(
                self.id, f"`{action}` requires a name, a sentence, an outcome and at least one fact"
            )
        for index, fact in enumerate(facts):
            if fact.place is not None:
                x, y, z = np.round(convert_to_point(fact.place), 3).tolist()
                facts[index] = Fact(fact.subject, fact.predicate, fact.object, (x, y, z))
        times = round(start_frame / self.scene_state.fps, 6), round(end_frame / self.scene_state.fps, 6)
        sentences = (text[0].upper() + text[1:] + "." for text in (f"{self.name} {sentence}", outcome))
        participant_ids = tuple(scene_object.id for scene_object in (self, *others))
        self.scene_state.events.append(
            SceneEvent(
                action,
                self.id,
                participant_ids,
                start_frame,
                end_frame,
                *times,
                next(sentences),
                next(sentences),
                tuple(facts),
                self.background,
            )
        )

    def begin_contact(self, predicate: str, other: SceneObject) -> None:
        """Start the contact relation `predicate` with `other`. The two objects may overlap until `end_contact`."""
        self.scene_state.relations.append(
            Relation(self.id, predicate, other.id, self.clock, self.scene_state.frame_count)
        )

    def end_contact(self, other: SceneObject, delay_seconds: float = 0) -> None:
        """End the active contact relations with `other`, `delay_seconds` after the clock."""
        for index, relation in enumerate(self.scene_state.relations):
            if (relation.subject, relation.object) == (self.id, other.id) and relation.end_frame_exclusive > self.clock:
                end_frame = min(
                    self.clock + self.scene_state.count_frames(delay_seconds) + 1, relation.end_frame_exclusive
                )
                self.scene_state.relations[index] = Relation(
                    self.id, relation.predicate, other.id, relation.start_frame, end_frame
                )

    def attach_to(self, anchor: Callable[[], FloatArray] | None) -> None:
        """Keep the current transform relative to `anchor` from the clock onward. None detaches the object.

        `anchor` returns an upright transform for each frame.
        """
        self.update_attachment()
        self._attachment = None
        if anchor:
            self._attachment = (
                self.clock,
                anchor,
                np.linalg.inv(anchor()[self.clock]) @ self.compute_matrices()[self.clock],
            )

    def update_attachment(self) -> None:
        """Recompute the position and yaw of an attached object, because its anchor may have moved."""
        if self._attachment:
            start, anchor, offset = self._attachment
            matrices = anchor()[start:] @ offset
            yaw = np.unwrap(np.degrees(np.arctan2(-matrices[:, 2, 0], matrices[:, 0, 0])), period=360)
            self.channels["position"][start:] = matrices[:, :3, 3]
            self.channels["turn"][start:, 0] = yaw - yaw[0] + self.channels["turn"][start, 0]

    def compute_matrices(self, row_count: int | None = None) -> FloatArray:
        """Return the local-to-world transforms of the first `row_count` rows, or of all rows if it is None."""
        self.update_attachment()
        position, euler_angles, scale = (
            self.channels[channel_name][:row_count] for channel_name in ("position", "turn", "scale")
        )
        return compose_transform(compute_rotation(euler_angles) * scale[:, None], position)

    def compute_joints(self) -> dict[str, FloatArray]:
        """Return the position of each joint in the local frame, for every row."""
        return {}

    def build_entity(self) -> Entity:
        """Return the object as a record entity.

        Raises `ImpossibleSceneError` for an invalid channel or a missing joint.
        """
        self.update_attachment()
        for channel_name, channel in self.channels.items():
            if not np.isfinite(channel).all():
                raise self.scene_state.build_error(self.id, f"its {channel_name} is not finite")
            if channel_name == "scale" and channel.min() <= 0:
                raise self.scene_state.build_error(self.id, f"its scale must be greater than 0, got {channel.min():g}")
        has_changes = any((channel != channel[0]).any() for channel in self.channels.values())
        dynamic = has_changes or bool(self.CHANNEL_DEFAULTS) or bool(self.state)
        row_count = self.scene_state.frame_count if dynamic else 1
        matrices = self.compute_matrices(row_count)
        joints = {name: rows[:row_count] for name, rows in self.compute_joints().items()}
        if missing_joints := {name for part in self.model.parts for name in part.bone or ()} - joints.keys():
            raise self.scene_state.build_error(self.id, f"a part's bone names the unknown joint {min(missing_joints)}")
        low, high = compute_part_bounds(
            self.model.parts, compute_part_matrices(self.model.parts, np.tile(np.eye(4), (row_count, 1, 1)), joints)
        )
        state_values = (
            {"speed": compute_norm(np.diff(self.channels["position"], axis=0)) * self.scene_state.fps, **self.state}
            if dynamic
            else {}
        )
        columns = {
            state_name: np.round(np.asarray(column, float), 4).tolist() for state_name, column in state_values.items()
        }
        return Entity(
            id=self.id,
            label=self.model.label,
            matrices=matrices,
            low=low.min(1),
            high=high.max(1),
            visible=self.channels["exists"][:row_count, 0] > 0.5,
            positions=matrices[:, :3, 3],
            states=[{state_name: column[row] for state_name, column in columns.items()} for row in range(row_count)],
            dynamic=dynamic,
            candidate=self.candidate,
            surface=self.model.surface,
            name=self.name,
            description=self.model.description,
            parts=self.model.parts,
            joints={name: transform_points(matrices, rows) for name, rows in joints.items()},
        )

    def _compute_end_frame(self, seconds: float) -> int:
        if not 0 <= seconds < np.inf:
            raise self.scene_state.build_error(self.id, f"seconds must be finite and at least 0, got {seconds:g}")
        if (frame := self.clock + self.scene_state.count_frames(seconds)) > self.scene_state.frame_count:
            end_seconds = frame / self.scene_state.fps
            scene_seconds = self.scene_state.frame_count / self.scene_state.fps
            raise self.scene_state.build_error(
                self.id, f"its action ends at {end_seconds:.2f} s, after the scene's {scene_seconds:g} s"
            )
        return frame
