"""Scripts for multi-view episodes, in which a camera follows each of four people."""

import numpy as np

from lookaway.world import actions
from lookaway.world.cameras import Follow
from lookaway.world.content.actors import choose_random, person
from lookaway.world.content.scripts.registry import ScriptRegistry
from lookaway.world.geometry import compute_forward_vector
from lookaway.world.scene.scene import Scene

SCRIPTS = ScriptRegistry("multi")


def _add_four_actors(scene: Scene, *routes: tuple[float, ...]) -> None:
    """Add a person and a following camera for each of the four `routes`.

    A route is `(x, z, yaw, speed, left_offset)`. Its first half is straight, and its second half ends `left_offset`
    metres to the left.
    """
    for letter, (x, z, facing, speed, left_offset) in zip("abcd", routes, strict=True):
        position = np.array([x, z]) + scene.rng.uniform(-0.12, 0.12, 2)
        walker = person(scene, position, facing, id="player" if letter == "a" else f"participant-{letter}")
        move_action = actions.run if speed > 2.5 else actions.walk
        move_action(walker, walker.ahead(2.5 * speed), seconds=2.5)
        if speed < 1:
            actions.wave(walker, 2.4)
        else:
            move_action(walker, walker.ahead(speed), walker.ahead(2.3 * speed, left_offset), seconds=2.5)
        scene.actors.append(walker)
        scene.cameras[f"follow-{letter}"] = Follow(walker.id, angle=scene.rng.uniform(-12, 12), height=2.4)


@SCRIPTS.register("staggered", title="Four people walk in a staggered line")
def build_staggered(scene: Scene) -> None:
    _add_four_actors(scene, *((1.3 * index - 2, -1.1 * index, 0, 1.3, 0) for index in range(4)))


@SCRIPTS.register("opposing", title="Two pairs pass each other")
def build_opposing(scene: Scene) -> None:
    _add_four_actors(
        scene, (-1.8, 3, 0, 1.3, 0), (0.6, 3.4, 0, 1.2, 0), (-0.6, -5, 180, 1.3, 0), (1.8, -5.5, 180, 1.4, 0)
    )


@SCRIPTS.register("crossroads", title="Four paths cross")
def build_crossroads(scene: Scene) -> None:
    _add_four_actors(
        scene, (1.2, 3.4, 0, 1.2, 0), (3.4, -1.2, 90, 1.2, 0), (-1.2, -3.4, 180, 1.2, 0), (-3.4, 1.2, 270, 1.2, 0)
    )


@SCRIPTS.register("overtake", title="A runner overtakes three walkers")
def build_overtake(scene: Scene) -> None:
    _add_four_actors(scene, (0, 4, 0, 2.7, 0), (-1.3, 0, 0, 1.2, 0), (1.3, -1, 0, 1.3, 0), (2.6, 0.5, 0, 1.1, 0))


@SCRIPTS.register("wheel", title="Four people turn together")
def build_wheel(scene: Scene) -> None:
    left_offset = choose_random(scene.rng, (-1.6, 1.6))
    _add_four_actors(scene, *((1.6 * index - 2.4, 0, 0, 1.2, left_offset) for index in range(4)))


@SCRIPTS.register("converge", title="Four people meet and wave")
def build_converge(scene: Scene) -> None:
    _add_four_actors(
        scene, *((*(-3.9 * compute_forward_vector(facing))[::2], facing, 0.9, 0) for facing in (0, 80, 170, 260))
    )
