"""The `Script` class, which populates a scene with objects, actions and cameras."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from lookaway.errors import UsageError
from lookaway.plugins import build_unknown_name_error
from lookaway.world.content.layouts import INDOORS, LAYOUTS, OUTDOORS
from lookaway.world.scene.scene import Layout, Scene

Track = Literal["short", "long", "multi"]
ScriptFunction = Callable[[Scene], None]


@dataclass(frozen=True)
class Script:
    """A function, `stage`, that populates a scene, with the `title`, `track` and compatible `layouts` of its episodes.

    Raises `UsageError` if `track` is unknown, or if `layouts` is not a non-empty sequence of functions.
    """

    stage: ScriptFunction
    title: str = ""
    track: Track = "short"
    layouts: tuple[Layout, ...] = (*OUTDOORS, *INDOORS)
    name: str = field(default="", kw_only=True)
    """Stored in episode ids. It defaults to the name of the `stage` function."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or _get_function_name(self.stage))
        if self.track not in get_args(Track):
            raise build_unknown_name_error("track", self.track, get_args(Track))
        if not (isinstance(self.layouts, Sequence) and self.layouts and all(map(callable, self.layouts))):
            raise UsageError(
                f"script {self.name}: layouts must be a tuple of layout functions, such as (layouts.park,), "
                f"got {self.layouts!r}"
            )


def get_layout_name(layout: Layout) -> str:
    """Return the registered name of a built-in `layout`, or the function name of any other."""
    return next((name for name, function in LAYOUTS.items() if function is layout), _get_function_name(layout))


def _get_function_name(function: Callable[..., None]) -> str:
    """Return the hyphenated name of `function`, which may be a partial or a lambda."""
    wrapped_function = getattr(function, "func", function)
    return str(getattr(wrapped_function, "__name__", type(wrapped_function).__name__)).strip("<>").replace("_", "-")
