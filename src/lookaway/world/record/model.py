"""The in-memory record: the state of every entity at every frame, the events and the cameras."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lookaway.world.geometry import MAX_METRES, FloatArray, Vector
from lookaway.world.primitives import Part, parse_hex_colour

NEAR, FAR = 0.08, 180.0
_SCENERY_LABELS = ("terrain", "effect", "geometry")


@dataclass(eq=False)
class Entity:
    """An object in a record. Each array has one row per frame, or a single row if the entity never changes."""

    id: str
    label: str
    matrices: FloatArray
    """The local-to-world transforms. `low` and `high` are the corners of the bounding box in the local frame."""
    low: FloatArray
    high: FloatArray
    visible: NDArray[np.bool_]
    """Whether the entity exists in each frame. This is independent of any camera."""
    positions: FloatArray
    states: Sequence[dict[str, Any]]
    dynamic: bool = False
    candidate: bool = False
    surface: bool = False
    name: str = ""
    """The noun phrase that refers to the entity in sentences."""
    description: str = ""
    parts: Sequence[Part] = ()
    joints: dict[str, FloatArray] = field(default_factory=dict)
    """The joint positions in world coordinates."""

    @property
    def tracked(self) -> bool:
        """Whether the benchmark scores the entity, and `colored-obb` draws its box."""
        return (self.dynamic or self.candidate) and self.label not in _SCENERY_LABELS

    def get_row_index(self, frame: int) -> int:
        """Return the array index that holds the state at `frame`."""
        return min(frame, len(self.matrices) - 1)

    def resample_frames(self, frame_indices: NDArray[np.intp]) -> Entity:
        """Return the entity with its states resampled at `frame_indices`."""
        if len(self.matrices) == 1:
            return self
        arrays = {
            name: getattr(self, name)[frame_indices] for name in ("matrices", "low", "high", "visible", "positions")
        }
        joints = {name: positions[frame_indices] for name, positions in self.joints.items()}
        return replace(self, **arrays, joints=joints, states=[self.states[row] for row in frame_indices])


class Fact(msgspec.Struct, frozen=True, omit_defaults=True):
    """A statement that `predicate` holds for the entity `subject`, and for the entity `object` or position `place`."""

    subject: str
    predicate: str
    object: str | None = None
    place: Vector | None = None


class SceneEvent(msgspec.Struct, frozen=True, rename="camel"):
    """An action, with its participants, time range, description and end state."""

    action: str
    actor: str
    participants: tuple[str, ...]
    start_frame: int
    end_frame: int
    """The frame at which `end_state` holds."""
    start_seconds: float
    end_seconds: float
    sentence: str
    outcome: str
    """The description of `end_state`."""
    end_state: tuple[Fact, ...]
    background: bool = False


class Relation(msgspec.Struct, frozen=True, rename="camel"):
    """An intentional contact between two entities, during which they may overlap."""

    subject: str
    predicate: str
    object: str
    start_frame: int
    end_frame_exclusive: int


class Atmosphere(msgspec.Struct, frozen=True, rename="camel"):
    """The lighting of the shaded view. Raises `ValueError` if a field is out of range."""

    sky: str = "#5d93d8"
    horizon: str = "#cfdeea"
    sun: Vector = (-0.5, 0.8, 0.45)
    """The direction toward the light source."""
    sunlight: float = 0.75
    ambient: float = 0.5
    haze: float = 220
    """The distance in metres at which objects have mostly faded to the horizon colour."""
    shadow_reach: float = 36
    """The width of the area in front of the camera that receives shadows. A smaller area gives sharper shadows."""

    def __post_init__(self) -> None:
        for colour in (self.sky, self.horizon):
            parse_hex_colour(colour)
        if not 0 < max(map(abs, self.sun)) < MAX_METRES:
            raise ValueError(f"sun must be a finite, non-zero direction, got {self.sun}")
        for name, distance in (("haze", self.haze), ("shadow reach", self.shadow_reach)):
            if not 0 < distance < MAX_METRES:
                raise ValueError(f"{name} must be greater than 0 and less than {MAX_METRES:,}, got {distance}")
        for name, intensity in (("sunlight", self.sunlight), ("ambient", self.ambient)):
            if not 0 <= intensity <= 10:
                raise ValueError(f"{name} must be from 0 to 10, got {intensity}")


@dataclass(eq=False)
class CameraTrack:
    """The pose and intrinsics of a camera at each frame."""

    to_world: FloatArray
    to_camera: FloatArray
    intrinsics: FloatArray
    """fx, fy, cx, cy at each frame, in the record's pixels."""
    hidden: Sequence[Sequence[str]]
    """For each frame, the ids of the entities that are not drawn."""
    subject: str | None = None
    policy: str = ""

    @property
    def first_person(self) -> bool:
        return self.subject in self.hidden[0]


class PhaseSpan(NamedTuple):
    """A range of consecutive frames with the same phase. `stop` is exclusive."""

    phase: str
    start: int
    stop: int


@dataclass(eq=False)
class Record:
    """The ground truth of an episode: its entities, events, lighting and cameras."""

    id: str
    fps: float
    width: int
    height: int
    entities: dict[str, Entity]
    phases: Sequence[str]
    """The phase name of each frame."""
    light: FloatArray
    """The brightness of each frame, from 0 (dark) to 1."""
    title: str = ""
    setting: str = ""
    atmosphere: Atmosphere = field(default_factory=Atmosphere)
    events: Sequence[SceneEvent] = ()
    relations: Sequence[Relation] = ()
    cameras: dict[str, CameraTrack] = field(default_factory=dict)
    actors: Sequence[str] = ()
    """The ids of the people that the cameras of a multi-view episode follow."""
    origin: dict[str, Any] | None = None
    """The script, layout and seed of the simulation, or None for a record that lookaway did not generate."""

    @property
    def frame_count(self) -> int:
        return len(self.phases)

    @property
    def seconds(self) -> float:
        return self.frame_count / self.fps

    @property
    def tracked(self) -> list[Entity]:
        return [entity for entity in self.entities.values() if entity.tracked]

    def get_frame_indices(self, times: ArrayLike) -> NDArray[np.intp]:
        """Return the index of the frame nearest to each of `times`, which are in seconds."""
        return np.asarray(np.minimum(np.round(self.fps * np.asarray(times)), self.frame_count - 1), np.intp)


def compute_phase_spans(phases: Sequence[str]) -> list[PhaseSpan]:
    """Return the ranges of consecutive equal names in `phases`."""
    spans, start = [], 0
    for phase, frames in groupby(phases):
        spans.append(PhaseSpan(phase, start, start := start + len(list(frames))))
    return spans
