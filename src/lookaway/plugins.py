"""Loads plug-ins from entry points. Built-in and third-party plug-ins use the same mechanism."""

import difflib
import inspect
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from typing import Any

from lookaway.errors import UsageError


def build_unknown_name_error(category: str, name: str, valid_names: Iterable[str]) -> UsageError:
    """Return an error for an unknown `name` of a `category` such as "suite", with the closest of `valid_names`."""
    choices = sorted(valid_names)
    close_matches = difflib.get_close_matches(name, choices, n=1)
    hint = f" Did you mean {close_matches[0]}?" if close_matches else ""
    return UsageError(f"unknown {category} {name!r}.{hint} Choose from: {', '.join(choices)}")


def filter_accepted_kwargs(function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `options` that `function` accepts as keyword arguments."""
    parameters = inspect.signature(function).parameters if options else {}
    accepts_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    return {name: value for name, value in options.items() if accepts_any_keyword or name in parameters}


def load_plugin(group: str, name: str, category: str) -> Any:
    """Return the object registered as `name` in the entry point group `lookaway.<group>`.

    Raises a `UsageError` that mentions `category` if no such entry point exists.
    """
    registered_plugins = entry_points(group=f"lookaway.{group}")
    if name not in registered_plugins.names:
        raise build_unknown_name_error(category, name, registered_plugins.names)
    return registered_plugins[name].load()
