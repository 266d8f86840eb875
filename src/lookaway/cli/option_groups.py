"""Declare a group of options once, as a dataclass, and pass it to a command as one argument."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, signature
from typing import Any


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with each dataclass parameter replaced by its fields, because Typer reads only a signature."""
    parameters = signature(command).parameters
    group_types: dict[str, Any] = {
        name: parameter.annotation for name, parameter in parameters.items() if is_dataclass(parameter.annotation)
    }
    expanded_parameters = [
        member.replace(kind=Parameter.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for member in (signature(group_types[name]).parameters.values() if name in group_types else [parameter])
    ]

    @wraps(command)
    def call_with_groups(**values: Any) -> None:
        groups = {
            name: group_type(**{field.name: values.pop(field.name) for field in fields(group_type)})
            for name, group_type in group_types.items()
        }
        command(**values, **groups)

    call_with_groups.__signature__ = signature(command).replace(parameters=expanded_parameters)  # type: ignore[attr-defined]
    call_with_groups.__annotations__ = {parameter.name: parameter.annotation for parameter in expanded_parameters}
    return call_with_groups
