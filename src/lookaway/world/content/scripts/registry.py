"""The script registry, and functions that the built-in scripts share."""

from collections.abc import Callable

from lookaway.world import actions
from lookaway.world.content.actors import person
from lookaway.world.content.layouts import OUTDOORS
from lookaway.world.content.script import Script, ScriptFunction, Track
from lookaway.world.scene.articulated_bodies import Person
from lookaway.world.scene.scene import Scene


class ScriptRegistry(dict[str, Script]):
    """The scripts of one track, by name."""

    def __init__(self, track: Track) -> None:
        self.track = track

    def register(self, name: str, *, title: str, outdoors: bool = False) -> Callable[[ScriptFunction], ScriptFunction]:
        """Return a decorator that registers a script. `name` is its `--script` value and is stored in episode ids."""

        def add_script(script_function: ScriptFunction) -> ScriptFunction:
            self[name] = Script(script_function, title, self.track, OUTDOORS if outdoors else Script.layouts, name=name)
            return script_function

        return add_script


def add_player(scene: Scene) -> Person:
    """Add the main subject to `scene` at the origin, and return it."""
    return person(scene, id="player")


def walk_until_end(walker: Person, speed: float = 1.4) -> None:
    """Make `walker` walk straight ahead at `speed` until the scene ends."""
    actions.walk(walker, walker.ahead(speed * walker.remaining_seconds), seconds=walker.remaining_seconds)


def jitter_value(scene: Scene, value: float) -> float:
    """Return `value` multiplied by a random factor from 0.85 to 1.1, drawn from the generator of `scene`."""
    return value * scene.rng.uniform(0.85, 1.1)
