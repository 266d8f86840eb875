"""The fields that are read from PROWBench's record files, including lookaway's extensions. Others are ignored."""

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from lookaway.world.geometry import Vector
from lookaway.world.record.model import Atmosphere, Relation, SceneEvent

FORMAT_VERSION = 1
MAX_FRAMES, MAX_FPS, MAX_SIDE, MAX_ENTITIES = 20_000, 1000, 8192, 10_000
MAX_STATES, MAX_PARTS = 2_000_000, 20_000_000
"""Both limits apply to the sum over all frames."""
MAX_LINE_LENGTH = 16 * 2**20

Matrix = Annotated[tuple[float, ...], Meta(min_length=16, max_length=16)]
PositiveFloat = Annotated[float, Meta(gt=0)]
ImageSide = Annotated[int, Meta(ge=2, le=MAX_SIDE)]


class CamelCaseStruct(Struct, rename="camel", gc=False):
    """The base class of structs whose JSON keys are in camel case."""


class StoredBoundingBox(CamelCaseStruct):
    min: Vector
    max: Vector
    world_matrix: Matrix


class StoredEntityState(CamelCaseStruct):
    visible: bool = True
    bbox: StoredBoundingBox | None = None
    position: Vector | None = None
    state: dict[str, Any] | None = None


class StoredEntityDefinition(CamelCaseStruct):
    id: str
    semantic_label: str
    interaction_candidate: bool = False
    surface: bool | None = None
    description: str | None = None
    name: str | None = None
    solids: Raw = Raw(b"[]")


class StoredInitialState(CamelCaseStruct):
    entities: dict[str, Raw]


class StoredActor(CamelCaseStruct):
    entity_id: str


class StoredMultiView(CamelCaseStruct):
    actors: list[str] = []


class GeneratorMetadata(CamelCaseStruct):
    origin: dict[str, Any]
    atmosphere: Atmosphere


class RecordVersion(CamelCaseStruct):
    format_version: int


class ManifestHeader(CamelCaseStruct):
    lookaway: RecordVersion | None = None


class ManifestPaths(CamelCaseStruct):
    states: str


class EpisodeManifest(ManifestPaths):
    fps: Annotated[float, Meta(ge=1, le=MAX_FPS)]
    frame_count: Annotated[int, Meta(ge=1, le=MAX_FRAMES)]
    width: ImageSide
    height: ImageSide
    entities: Annotated[list[StoredEntityDefinition], Meta(max_length=MAX_ENTITIES)]
    dynamic_entity_ids: list[str]
    initial: StoredInitialState
    case_id: str | None = None
    actors: list[StoredActor] = []
    multiview: StoredMultiView | None = None
    lookaway: GeneratorMetadata | None = None


class StoredInteraction(CamelCaseStruct):
    phase: str | None = None


class StoredFrame[Joints](CamelCaseStruct):
    index: int
    entities: dict[str, StoredEntityState] = {}
    time: float | None = None
    interaction: StoredInteraction | None = None
    joints: Joints = None  # type: ignore[assignment]  # The decoder cannot skip a value whose type is a union.
    light: Annotated[float, Meta(ge=0, le=10)] = 1


class StoredIntrinsics(CamelCaseStruct):
    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float


class StoredCameraFrame(CamelCaseStruct):
    position: Vector
    quaternion: tuple[float, float, float, float]
    world_to_camera: Matrix
    intrinsics: StoredIntrinsics
    hidden_entity_ids: tuple[str, ...] = ()


class StoredCamera(CamelCaseStruct):
    frames: list[StoredCameraFrame]
    subject_entity_id: str | None = None
    policy: Any = ""


class StoredSceneContext(CamelCaseStruct):
    title: str = ""
    setting: Any = ""


class StoredEventLog(CamelCaseStruct):
    events: list[SceneEvent]
    relations: list[Relation]
