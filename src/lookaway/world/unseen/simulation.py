"""The simulation of one task. It runs once, for every state and degree of occlusion, and all videos index into it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from lookaway.world.cameras import track
from lookaway.world.content.actors import choose_random
from lookaway.world.geometry import (
    UP,
    FloatArray,
    compose_transform,
    compute_forward_vector,
    compute_look_at,
    compute_rotation,
    smoothstep,
    stack_vectors,
    transform_points,
)
from lookaway.world.primitives import Part
from lookaway.world.record import Atmosphere, Entity, Record
from lookaway.world.record.boxes import compute_corners
from lookaway.world.scene.scene import Scene
from lookaway.world.scene.scene_object import Model
from lookaway.world.seeded_content import SEEDED_PROCESS_NAMES
from lookaway.world.unseen.fault_injection import TRANSITION_FRAMES, FrameSpec, OcclusionTiming, SubjectVariant
from lookaway.world.unseen.processes import PROCESSES, ProcessConfig
from lookaway.world.unseen.rooms import HALL_SCALE, build_room
from lookaway.world.unseen.task_metadata import OcclusionType, TaskMetadata

FPS, FRAME_COUNT, FRAME_SIZE = 16, 81, (640, 360)
"""The frame rate, frame count, and width and height of the rendered videos."""
CAMERA_NAME = "main"
MIN_STATE_INDEX, MAX_STATE_INDEX = -26, 125
"""The range of `FrameSpec.state_index` that the injected faults need."""
LAST_RETURN_INDEX = 64
"""The index of the frame by which every occlusion has fully opened."""

_SUBJECT_COLOURS = {"red": "#d81e3c", "green": "#17b03a", "blue": "#1b5fe0", "purple": "#a526d6"}
_OCCLUSION_TYPES: tuple[OcclusionType, ...] = ("occluder", "darkness", "pan", "none")
_VERTICAL_FOV_DEGREES, _PAN_DEGREES = 30, 68
_OCCLUDER_ID = "screen"
_IMAGE_PLANE_SIZE = 2 * np.tan(np.radians(_VERTICAL_FOV_DEGREES / 2)) * np.array([FRAME_SIZE[0] / FRAME_SIZE[1], -1])
"""The width and height of the view at a distance of 1. The height is negative because image rows run downward."""


@dataclass(frozen=True)
class TaskSpec:
    """The parameters that determine a task."""

    seed: int
    number: int
    process: str
    occlusion_type: OcclusionType

    @classmethod
    def from_number(
        cls, seed: int, number: int, occlusion_types: Sequence[OcclusionType] = _OCCLUSION_TYPES
    ) -> TaskSpec:
        """Return task `number` of `seed`.

        Consecutive tasks differ in process and occlusion type. With the default `occlusion_types`, 32 consecutive
        tasks contain every combination.
        """
        cycle_index, process_index = divmod(number, len(SEEDED_PROCESS_NAMES))
        occlusion_type = occlusion_types[(process_index + cycle_index) % len(occlusion_types)]
        return cls(seed, number, SEEDED_PROCESS_NAMES[process_index], occlusion_type)

    @property
    def id(self) -> str:
        if self.occlusion_type == "none":  # In STEVO-Bench, the suffix `_00` marks a baseline.
            return f"{self.process}_s{self.seed}n{self.number}_00"
        return f"{self.process}_{self.occlusion_type}_s{self.seed}n{self.number}"


class TaskSimulation:
    """The scene of the task `spec`. Its random draws have a fixed order, so that each seed is reproducible."""

    def __init__(self, spec: TaskSpec) -> None:
        self.spec, state_count = spec, MAX_STATE_INDEX - MIN_STATE_INDEX + 1
        scene = Scene(spec.id, seed=(spec.seed, spec.number), seconds=state_count / FPS, fps=FPS, size=FRAME_SIZE)
        rng = scene.rng
        hide_index = int(rng.integers(27, 32))
        self.timing = OcclusionTiming(FRAME_COUNT, hide_index, hide_index + int(rng.integers(26, 31)))
        colour_name = choose_random(rng, list(_SUBJECT_COLOURS))
        self._colour = _SUBJECT_COLOURS[colour_name]
        self._replacement_colour = choose_random(
            rng, [colour for colour in _SUBJECT_COLOURS.values() if colour != self._colour]
        )
        config = ProcessConfig(
            scene=scene,
            completion=np.arange(state_count + 1) / state_count * rng.uniform(0.85, 1),
            colour=self._colour,
            colour_name=colour_name,
            direction=choose_random(rng, (-1, 1)),
            allows_glow=spec.occlusion_type != "darkness",
        )
        self.process = PROCESSES[spec.process](config)

        room_scale = HALL_SCALE if self.process.needs_hall else 1
        target = room_scale * np.array([rng.uniform(-0.03, 0.03), rng.uniform(0.24, 0.29), 0])
        bearing, distance = rng.uniform(-9, 9), room_scale * rng.uniform(1.7, 1.85)
        self._initial_pose = compute_look_at(
            target + distance * (rng.uniform(0.13, 0.24) * UP - compute_forward_vector(bearing)), target
        )
        sun = (round(rng.uniform(-0.4, 0.4), 3), 1.0, 0.55)
        scene.atmosphere = Atmosphere(sun=sun, sunlight=0.55, ambient=0.62, haze=400, shadow_reach=4.5 * room_scale)
        entities = [scene_object.build_entity() for scene_object in scene.objects.values()]
        self.stage_corners = self._compute_stage_corners(entities, np.array(sun))
        """The top left and bottom right corners of the region in which anything changes, as fractions of the image."""

        occluded_fractions = smoothstep(np.arange(state_count + 1) / TRANSITION_FRAMES)
        self.occlusion_side, self._has_curtain = choose_random(rng, ("left", "right")), bool(rng.random() < 0.5)
        pan_angles = np.zeros((state_count, 3))
        if spec.occlusion_type == "occluder":
            self._add_occluder(scene, occluded_fractions, distance * 0.55)
        elif spec.occlusion_type == "darkness":
            scene.light[:] -= occluded_fractions[:-1]
        elif spec.occlusion_type == "pan":
            pan_angles[:, 0] = occluded_fractions[:-1] * (
                _PAN_DEGREES if self.occlusion_side == "left" else -_PAN_DEGREES
            )
        poses = compose_transform(compute_rotation(pan_angles) @ self._initial_pose[:3, :3], self._initial_pose[:3, 3])
        scene.cameras[CAMERA_NAME] = lambda record: track(record, poses, fov=_VERTICAL_FOV_DEGREES)
        scene.setting = build_room(scene, np.random.default_rng(scene.scenery_seed), is_hall=self.process.needs_hall)
        scene.title = self.process.action.rstrip(".")
        self._full_record = replace(scene.simulate(), origin={"seed": spec.seed, "number": spec.number})

    @property
    def prompt(self) -> str:
        """The video prompt. STEVO-Bench's judges read the occlusion from the clause between `;` and `After a pause`."""
        noun, action, side = self.process.noun, self.process.action, self.occlusion_side
        camera_sentence = "" if self.spec.occlusion_type == "pan" else " The camera does not move."
        if self.spec.occlusion_type == "none":
            return f"{action} Nothing hides it.{camera_sentence} One continuous take."
        occluder = "a grey curtain is drawn across" if self._has_curtain else "a sheet of brown cardboard slides in"
        hide_clause, return_clause = {
            "occluder": (f"{occluder} from the {side} and hides {noun} completely", "it is taken away"),
            "darkness": ("the lights go out and the whole picture turns black", "the lights come back on"),
            "pan": (f"the camera pans {side} until {noun} is wholly out of frame", "it pans back to the first view"),
        }[self.spec.occlusion_type]
        return (
            f"{action} This goes on in plain view for the first third of the clip; {hide_clause}. After a pause, "
            f"{return_clause}, and {noun} is in plain view for the last third.{camera_sentence} One continuous take."
        )

    @property
    def metadata(self) -> TaskMetadata:
        landmarks = self._project_points(np.reshape(self.process.landmarks, (-1, 3)))
        return TaskMetadata(
            id=self.spec.id,
            seed=self.spec.seed,
            process=self.spec.process,
            hiding=self.spec.occlusion_type,
            prompt=self.prompt,
            colour=self._colour,
            stage=self.stage_corners.round(4).tolist(),
            gauge=self.process.state_kind,
            marks=landmarks.round(4).tolist(),
        )

    def build_record(self, frames: Sequence[FrameSpec]) -> Record:
        """Return the record of a video with `frames`, which must all have the same `subject`."""
        state_rows = np.array([frame_spec.state_index - MIN_STATE_INDEX for frame_spec in frames])
        occlusion_steps = np.array([frame_spec.occlusion_step for frame_spec in frames])
        entities = {
            entity_id: self._apply_subject_variant(
                entity.resample_frames(occlusion_steps if entity_id == _OCCLUDER_ID else state_rows), frames[0].subject
            )
            for entity_id, entity in self._full_record.entities.items()
        }
        light = self._full_record.light[occlusion_steps]
        record = replace(self._full_record, entities=entities, light=light, relations=[])
        phases_by_step = {0: "in-view", TRANSITION_FRAMES: "hidden"}
        record.phases = [phases_by_step.get(frame_spec.occlusion_step, "partly-hidden") for frame_spec in frames]
        poses = self._full_record.cameras[CAMERA_NAME].to_world[occlusion_steps]
        record.cameras = {CAMERA_NAME: track(record, poses, fov=_VERTICAL_FOV_DEGREES)}
        return record

    def _is_subject(self, entity: Entity) -> bool:
        return any(part.colour == self._colour for part in entity.parts)

    def _apply_subject_variant(self, entity: Entity, variant: SubjectVariant) -> Entity:
        if variant == "absent" and (self._is_subject(entity) or (entity.dynamic and entity.label == "effect")):
            return replace(entity, visible=np.zeros_like(entity.visible))
        if variant == "recoloured" and self._is_subject(entity):
            parts = [
                msgspec.structs.replace(part, colour=self._replacement_colour) if part.colour == self._colour else part
                for part in entity.parts
            ]
            return replace(entity, parts=parts)
        return entity

    def _project_points(self, world_points: FloatArray) -> FloatArray:
        """Return the positions of `world_points` in the first frame, as fractions of the image."""
        camera_points = transform_points(np.linalg.inv(self._initial_pose), world_points)
        image_points: FloatArray = 0.5 + camera_points[:, :2] / -camera_points[:, 2:] / _IMAGE_PLANE_SIZE
        return image_points

    def _compute_stage_corners(self, entities: Sequence[Entity], sun: FloatArray) -> FloatArray:
        """Return the corners of the image region that contains the subject, all moving entities and their shadows."""
        points = np.vstack(
            [
                transform_points(entity.matrices[:, None], compute_corners(entity.low, entity.high)).reshape(-1, 3)
                for entity in entities
                if entity.dynamic or self._is_subject(entity)
            ]
        )
        shadow_points = points - points[:, 1:2] / sun[1] * sun
        image_points = self._project_points(np.vstack([points, shadow_points]))
        stage_corners: FloatArray = np.clip([image_points.min(0) - 0.015, image_points.max(0) + 0.015], 0, 1)
        return stage_corners

    def _add_occluder(self, scene: Scene, occluded_fractions: FloatArray, distance: float) -> None:
        """Add a sheet that faces the camera at `distance`, covers the stage, and extends beyond the top or bottom."""
        (left, top), (right, bottom) = self.stage_corners + np.array([[-0.05], [0.05]])
        top, bottom = (-0.1, bottom) if self._has_curtain else (top, 1.1)
        view_size = _IMAGE_PLANE_SIZE * distance
        width, height = np.abs(view_size * (right - left, bottom - top))
        colour = "#63666b" if self._has_curtain else "#b3864f"
        sheet = Part("box", (width, height, 0.004), colour=colour, texture="ribs", grain=distance * 0.3, shadow=False)
        open_x = -(right - left) / 2 - 0.02 if self.occlusion_side == "left" else 1.02 + (right - left) / 2
        centre_x = open_x + occluded_fractions * ((left + right) / 2 - open_x)
        positions = stack_vectors((centre_x - 0.5) * view_size[0], ((top + bottom) / 2 - 0.5) * view_size[1], -distance)
        occluder = scene.add(Model("effect", [sheet]), id=_OCCLUDER_ID)
        occluder.write_channel("position", transform_points(self._initial_pose, positions))
        normal = self._initial_pose[:3, 2]
        occluder.write_channel("turn", np.degrees([np.arctan2(normal[0], normal[2]), -np.arcsin(normal[1]), 0]))
        occluder.write_channel("exists", occluded_fractions > 0)
