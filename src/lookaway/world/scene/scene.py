"""The `Scene` class, which simulates objects, actions, cameras and a layout to produce a record."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from lookaway.errors import UsageError
from lookaway.fields import is_safe_name
from lookaway.world.cameras import Rig
from lookaway.world.narration import compute_phases
from lookaway.world.record import Atmosphere, Record
from lookaway.world.record.schema import MAX_FPS, MAX_FRAMES, MAX_SIDE
from lookaway.world.scene.scene_object import SceneObject, SceneState
from lookaway.world.scene.site import Site
from lookaway.world.scene.validation import find_violations

Layout = Callable[[Site], None]
MAX_SCRIPT_OBJECTS = 250


class Scene(SceneState):
    """A scene that lasts `seconds` at `fps`, with frames of `size` (width, height).

    `layout` builds the scenery during `simulate`, and `seed` initialises `rng`. Raises `UsageError` if `id` is not a
    valid file name, or if `fps`, the frame count or `size` is out of range.
    """

    def __init__(
        self,
        id: str,
        layout: Layout | None = None,
        *,
        seed: int | Sequence[int] = 0,
        seconds: float = 5,
        fps: float = 30,
        size: tuple[int, int] = (1280, 720),
        title: str = "",
    ) -> None:
        if not is_safe_name(id):
            raise UsageError(f"scene {id}: its id must be usable as a file name")
        if not 1 <= fps <= MAX_FPS:
            raise UsageError(f"scene {id}: fps must be from 1 to {MAX_FPS:,}, got {fps}")
        if not 2 <= seconds * fps <= MAX_FRAMES:
            raise UsageError(f"scene {id}: seconds * fps must be from 2 to {MAX_FRAMES:,} frames, got {seconds * fps}")
        if not 2 <= min(size) <= max(size) <= MAX_SIDE:
            raise UsageError(f"scene {id}: each side of size must be from 2 to {MAX_SIDE} pixels, got {size}")
        super().__init__(id, seed, seconds, fps)
        self.layout, self.size, self.title = layout, size, title
        self.cameras: dict[str, Rig] = {}
        """The rigs by camera name. The first camera's subject is the main subject, whose actions name the phases."""
        self.actors: list[SceneObject] = []
        """In a multi-view scene, the people that the cameras follow."""
        self.light = np.ones(self.frame_count)
        self.atmosphere, self.setting = Atmosphere(), ""
        """A layout overrides `atmosphere` and `setting`."""

    def build_preliminary_record(self) -> Record:
        """Return a record of the current objects and cameras, without building the layout or validating the motion."""
        if len(self.objects) > MAX_SCRIPT_OBJECTS:
            raise self.build_error(
                list(self.objects)[-1],
                f"over the limit of {MAX_SCRIPT_OBJECTS} objects, excluding the layout's scenery",
            )
        if not self.objects:
            raise UsageError(f"scene {self.id}: must contain at least one object")
        for name in self.cameras:
            if not is_safe_name(name) or name[0] == "." or name in ("scene", "logs", "cameras", "views"):
                raise UsageError(f"scene {self.id}: {name!r} is not a valid directory name for a camera")
        record = Record(
            id=self.id,
            fps=self.fps,
            width=self.size[0],
            height=self.size[1],
            entities={object_id: scene_object.build_entity() for object_id, scene_object in self.objects.items()},
            phases=[""] * self.frame_count,
            light=self.light,
            setting=self.setting,
            atmosphere=self.atmosphere,
            events=sorted(self.events, key=lambda event: event.start_frame),
            relations=self.relations,
            actors=[actor.id for actor in self.actors],
            origin={},
        )
        record.cameras = {name: rig(record) for name, rig in self.cameras.items()}
        return record

    def simulate(self) -> Record:
        """Build the layout, validate the scene, and return its record.

        Raises `ImpossibleSceneError`, naming the entity and the cause, if validation fails.
        """
        record = self.build_preliminary_record()
        if self.layout:
            # The scenery uses a separate state, so that repeated calls return the same record.
            scenery_state = SceneState(self.id, self.scenery_seed, self.frame_count / self.fps, self.fps)
            scenery_state.objects |= self.objects
            self.layout(site := Site(scenery_state, record))
            record.entities |= {
                object_id: scene_object.build_entity()
                for object_id, scene_object in scenery_state.objects.items()
                if object_id not in self.objects
            }
            record.atmosphere, record.setting = site.atmosphere, site.setting
        if violation := next(find_violations(record), None):
            raise self.build_error(*violation)
        title = ", in ".join(filter(None, (self.title or self.id, record.setting)))
        return replace(record, phases=compute_phases(record), title=title)
