"""The public API for writing custom scripts, actions and layouts."""

from lookaway.errors import ImpossibleSceneError
from lookaway.world import actions, cameras
from lookaway.world.content import layouts, props
from lookaway.world.content.actors import animal, bird, car, person
from lookaway.world.content.bystanders import bystanders
from lookaway.world.content.script import Script
from lookaway.world.primitives import Part
from lookaway.world.record import Fact, Record, read_record, save_record
from lookaway.world.render import Renderer
from lookaway.world.scene.scene import Scene
from lookaway.world.scene.scene_object import Model
from lookaway.world.scene.site import Site

__all__ = [
    "Fact",
    "ImpossibleSceneError",
    "Model",
    "Part",
    "Record",
    "Renderer",
    "Scene",
    "Script",
    "Site",
    "actions",
    "animal",
    "bird",
    "bystanders",
    "cameras",
    "car",
    "layouts",
    "person",
    "props",
    "read_record",
    "save_record",
]
