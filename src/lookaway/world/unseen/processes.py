"""The processes. Each has one state that changes steadily, and a subject whose colour is unique in its scene."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np

from lookaway.world.content.actors import person
from lookaway.world.content.props import solid
from lookaway.world.geometry import FloatArray, Vector, stack_vectors
from lookaway.world.primitives import Part
from lookaway.world.scene.scene_object import Model, SceneObject, SceneState
from lookaway.world.unseen.task_metadata import StateKind

_STEEL, _DARK_GREY, _WHITE = "#8d9197", "#2c2d30", "#eeede8"


class ProcessConfig(NamedTuple):
    """The scene to which a process adds its objects, and the randomly drawn parameters of the process."""

    scene: SceneState
    completion: FloatArray
    """The completed fraction of the process in each simulated frame, from 0 to at most 1."""
    colour: str
    """The subject's colour, as `#rrggbb`."""
    colour_name: str
    direction: int
    """1 for motion to the right, and -1 for motion to the left."""
    allows_glow: bool
    """False if the occlusion is darkness, in which a glowing flame would reveal the state."""

    @property
    def direction_name(self) -> str:
        return "right" if self.direction > 0 else "left"


@dataclass(frozen=True)
class ProcessDescription:
    """The properties of a process that the prompt and the scorer use."""

    noun: str
    """The noun phrase for the subject in the prompt."""
    action: str
    """The sentence of the prompt that describes the process."""
    edit_prompt: str
    """The expected change, worded as an edit of the first frame."""
    stevo_level: int
    """The STEVO-Bench category."""
    state_kind: StateKind
    landmarks: Sequence[Vector] = ()
    """The world coordinates of `TaskMetadata.marks`."""
    needs_hall: bool = False
    """Whether the process is too large for a table."""


def _add_object(
    config: ProcessConfig, label: str, parts: Sequence[Part], origin: Vector = (0, 0, 0), **channels: FloatArray
) -> SceneObject:
    """Add an object to the scene, and animate it with the per-frame values of `channels`."""
    scene_object = config.scene.add(Model(label, parts), origin)
    for name, values in channels.items():
        scene_object.write_channel(name, values)
    return scene_object


def _build_cylinder(diameter: float, height: float, colour: str, origin: Vector = (0, 0, 0)) -> Part:
    return solid((diameter, height, diameter), colour, at=origin, shape="cylinder")


def build_ball(config: ProcessConfig) -> ProcessDescription:
    diameter, distances = 0.15, config.direction * (1.2 * config.completion - 0.62)
    sphere = Part("sphere", (diameter,) * 3, colour=config.colour)
    stripe = Part("cylinder", (diameter * 1.01, 0.014, diameter * 1.01), colour=_WHITE)
    angles = stack_vectors(0, 0, -np.degrees(2 * distances / diameter))
    _add_object(config, "ball", [sphere, stripe], position=stack_vectors(distances, diameter / 2, 0), turn=angles)
    _add_object(config, "block", [solid((0.05, 0.09, 0.22), _DARK_GREY)], (config.direction * 0.69, 0, 0))
    action = f"The {config.colour_name} ball rolls slowly and steadily to the {config.direction_name} along the table."
    return ProcessDescription("the ball", action, f"Move the ball well to the {config.direction_name}.", 2, "position")


def build_tank(config: ProcessConfig) -> ProcessDescription:
    width, height, depth, liquid_levels = 0.42, 0.5, 0.2, 0.05 + 0.43 * config.completion
    sides, faces = (-width / 2, width / 2), (-depth / 2, depth / 2)
    edges = [solid((0.014, height, 0.014), _DARK_GREY, at=(side, 0, face)) for side in sides for face in faces]
    edges += [solid((0.014, 0.012, depth), _DARK_GREY, at=(side, height, 0)) for side in sides]
    edges += [solid((width, 0.012, 0.014), _DARK_GREY, at=(0, level, face)) for level in (0, height) for face in faces]
    glass = Part("box", (width, height, depth), (0, height / 2, 0), "#dfe9ec", opacity=0.1)
    tap = [
        _build_cylinder(0.035, 0.62, _STEEL, (0.3, 0, 0)),
        solid((0.25, 0.035, 0.035), _STEEL, at=(0.195, 0.6, 0)),
        _build_cylinder(0.04, 0.06, _STEEL, (0.08, 0.56, 0)),
    ]
    tank = _add_object(config, "tank", [*edges, glass, *tap])
    stream = Part("cylinder", (0.012, 0.55, 0.012), (0, 0.285, 0), "#e3ecf0", opacity=0.7)
    _add_object(config, "effect", [stream], (0.08, 0, 0))
    liquid = solid((width - 0.012, 1, depth - 0.012), config.colour)
    _add_object(config, "liquid", [liquid], scale=stack_vectors(1, liquid_levels, 1)).begin_contact("in", tank)
    action = (
        f"Water runs from the tap, and the level of the {config.colour_name} liquid in the tank rises slowly and "
        f"steadily."
    )
    return ProcessDescription("the tank", action, "Raise the level of the liquid a good deal.", 1, "height")


def build_candle(config: ProcessConfig) -> ProcessDescription:
    heights = 0.54 - 0.44 * config.completion
    _add_object(config, "saucer", [_build_cylinder(0.26, 0.012, _STEEL), _build_cylinder(0.15, 0.025, _STEEL)])
    wax = _build_cylinder(0.11, 1, config.colour)
    _add_object(config, "candle", [wax], (0, 0.025, 0), scale=stack_vectors(1, heights, 1))
    glow, flicker = 1.0 if config.allows_glow else 0.0, np.sin(np.arange(len(heights)) * 1.7)
    flame = [
        _build_cylinder(0.005, 0.02, _DARK_GREY),
        Part("sphere", (0.032, 0.05, 0.032), (0, 0.04, 0), "#ffe9a0", glow=glow, shadow=False),
        Part("cone", (0.028, 0.05, 0.028), (0, 0.075, 0), "#ffdf88", glow=glow, shadow=False),
    ]
    _add_object(
        config, "effect", flame, position=stack_vectors(0, heights + 0.025, 0), turn=stack_vectors(0, 0, 4 * flicker)
    )
    action = f"In time-lapse, the {config.colour_name} candle burns down steadily and gets shorter."
    return ProcessDescription("the candle", action, "Make the candle much shorter.", 1, "height")


def build_balloon(config: ProcessConfig) -> ProcessDescription:
    diameters = 0.12 + 0.33 * config.completion
    hose = Part("cylinder", (0.022, 0.45, 0.022), (config.direction * 0.25, 0.012, 0), _DARK_GREY, turn=(0, 0, 90))
    pump = solid((0.18, 0.13, 0.13), _STEEL, "ribs", (config.direction * 0.52, 0, 0), grain=0.1)
    nozzle = [_build_cylinder(0.12, 0.03, _DARK_GREY), _build_cylinder(0.025, 0.09, _STEEL)]
    _add_object(config, "pump", [*nozzle, hose, pump])
    balloon = [
        Part("sphere", (1, 1.15, 1), (0, 0.62, 0), config.colour),
        Part("cone", (0.4, 0.2, 0.4), (0, 0.07, 0), config.colour, turn=(0, 0, 180)),
    ]
    _add_object(config, "balloon", balloon, (0, 0.09, 0), scale=stack_vectors(diameters, diameters, diameters))
    action = f"The pump runs, and the {config.colour_name} balloon inflates slowly and steadily."
    return ProcessDescription("the balloon", action, "Make the balloon much larger.", 1, "size")


def build_ice(config: ProcessConfig) -> ProcessDescription:
    widths, heights = 0.34 - 0.08 * config.completion, 0.48 - 0.42 * config.completion
    puddle_diameters = 0.38 + 0.16 * config.completion
    _add_object(config, "hotplate", [solid((0.62, 0.05, 0.56), _STEEL), _build_cylinder(0.55, 0.06, _DARK_GREY)])
    puddle = Part("cylinder", (1, 0.004, 1), colour="#c9d2d6", opacity=0.45)
    _add_object(config, "effect", [puddle], (0, 0.063, 0), scale=stack_vectors(puddle_diameters, 1, puddle_diameters))
    block = Part("box", (1, 1, 0.7), (0, 0.5, 0), config.colour, turn=(20, 0, 0), opacity=0.86)
    _add_object(config, "ice", [block], (0, 0.06, 0), scale=stack_vectors(widths, heights, widths))
    action = f"In time-lapse, the block of {config.colour_name} ice melts steadily on the hotplate and gets lower."
    return ProcessDescription("the block of ice", action, "Make the block much lower.", 4, "height")


def build_timer_hand(config: ProcessConfig) -> ProcessDescription:
    pivot_height = 0.34
    dial = [
        Part("cylinder", (diameter, depth, diameter), (0, pivot_height, 0), colour, turn=(0, 90, 0))
        for diameter, depth, colour in ((0.6, 0.06, _DARK_GREY), (0.55, 0.066, _WHITE), (0.035, 0.11, _DARK_GREY))
    ]
    for angle in np.arange(12) * np.pi / 6:
        tick_position = (-0.245 * np.sin(angle), pivot_height + 0.245 * np.cos(angle), 0.034)
        dial.append(Part("box", (0.012, 0.04, 0.004), tick_position, _DARK_GREY, turn=(0, 0, np.degrees(angle))))
    timer = _add_object(config, "timer", [*dial, solid((0.3, 0.06, 0.14), _DARK_GREY)])
    hand = [
        solid((0.042, 0.17, 0.008), config.colour),
        solid((0.075, 0.06, 0.008), config.colour, at=(0, 0.17, 0), shape="prism"),
    ]
    pivot = (0, pivot_height, 0.044)
    angles = stack_vectors(0, 0, config.scene.rng.uniform(0, 360) - 260 * config.completion)
    _add_object(config, "hand", hand, pivot, turn=angles).begin_contact("on", timer)
    action = f"The {config.colour_name} hand of the timer turns clockwise, slowly and steadily."
    return ProcessDescription("the timer", action, "Turn the hand well on, clockwise.", 2, "angle", [pivot])


def build_dominoes(config: ProcessConfig) -> ProcessDescription:
    domino_count, spacing, height, thickness = 20, 0.068, 0.19, 0.026
    fallen_counts = 1 + (domino_count - 4) * config.completion
    domino = solid((thickness, height, 0.09), config.colour, at=(-config.direction * thickness / 2, 0, 0))
    tilts = np.zeros_like(fallen_counts)
    for index in reversed(range(domino_count)):
        # A fallen domino rests on the next, so its tilt follows from the tilt of the next.
        resting_tilts = tilts + np.arcsin((spacing * np.cos(tilts) - thickness) / height)
        tilts = resting_tilts * np.clip(fallen_counts - index, 0, 1)
        origin = (config.direction * spacing * (index - domino_count / 2 + 0.7), 0, 0)
        _add_object(config, "domino", [domino], origin, turn=stack_vectors(0, 0, -config.direction * np.degrees(tilts)))
    action = (
        f"In slow motion, the {config.colour_name} dominoes topple one after another toward the "
        f"{config.direction_name}, at a steady pace."
    )
    # Only standing dominoes reach above this line.
    cutoff_line = [(-0.6, 0.7 * height, 0.0), (0.6, 0.7 * height, 0.0)]
    edit_prompt = "Topple many more of the dominoes."
    return ProcessDescription("the row of dominoes", action, edit_prompt, 5, "position", cutoff_line)


def build_walker(config: ProcessConfig) -> ProcessDescription:
    walker = person(config.scene, facing=-90 * config.direction, id="walker")
    shirt_colour = walker.model.parts[0].colour
    parts = [
        msgspec.structs.replace(part, colour=config.colour if part.colour == shirt_colour else _DARK_GREY)
        if part.texture == "cloth"
        else part
        for part in walker.model.parts
    ]
    walker.name = f"the person in the {config.colour_name} top"
    walker.model = replace(walker.model, parts=parts, description=walker.name)
    walker.write_channel("position", stack_vectors(config.direction * (5.8 * config.completion - 2.9), 0, 0))
    action = (
        f"The person in the {config.colour_name} top strolls to the {config.direction_name} at a slow, steady pace."
    )
    edit_prompt = f"Move the person well to the {config.direction_name}."
    return ProcessDescription("the person", action, edit_prompt, 6, "position", needs_hall=True)


PROCESSES: dict[str, Callable[[ProcessConfig], ProcessDescription]] = {
    "ball": build_ball,
    "tank": build_tank,
    "candle": build_candle,
    "balloon": build_balloon,
    "ice": build_ice,
    "hand": build_timer_hand,
    "dominoes": build_dominoes,
    "walker": build_walker,
}
"""The builders, which add a process to a scene and describe it. The keys are stored in task ids."""
