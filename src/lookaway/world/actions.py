"""The public actions. Each starts at its actor's clock, advances the clock, and records an event and its end state.

An action raises `ImpossibleSceneError` if its preconditions do not hold, or if it would end after the scene.
"""

from lookaway.world.scene.locomotion import (
    brake,
    climb,
    drive,
    fall,
    fly,
    jump,
    relax,
    run,
    short_of,
    stand,
    turn,
    walk,
)
from lookaway.world.scene.manipulation import (
    close_door,
    hand_over,
    kick,
    knock_over,
    open_door,
    pet,
    pick_up,
    push,
    put_down,
    shake_hands,
    start_with,
    throw,
)
from lookaway.world.scene.postures import crouch, enter, sit, stand_up, wave

__all__ = [
    "brake",
    "climb",
    "close_door",
    "crouch",
    "drive",
    "enter",
    "fall",
    "fly",
    "hand_over",
    "jump",
    "kick",
    "knock_over",
    "open_door",
    "pet",
    "pick_up",
    "push",
    "put_down",
    "relax",
    "run",
    "shake_hands",
    "short_of",
    "sit",
    "stand",
    "stand_up",
    "start_with",
    "throw",
    "turn",
    "walk",
    "wave",
]
