"""Describe a Python callable by its code and by the constants that are bound to it, such as a checkpoint's path."""

import dis
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

_SCALAR_TYPES = (str, bytes, int, float)


def describe_callable(function: Callable[..., Any]) -> object:
    """Return a JSON value that changes with the code of `function` or with the immutable values that it reads.

    It covers default arguments, `functools.partial` arguments, closure variables, module constants, wrapped functions
    and a callable object's constructor arguments. Mutable objects, such as a loaded network or a list of results,
    are left out, because they change while the model runs.
    """
    return _describe_callable(function, visited_ids=set())


def _describe_callable(function: Callable[..., Any], visited_ids: set[int]) -> object:
    if id(function) in visited_ids:
        return None
    visited_ids.add(id(function))
    if isinstance(function, partial):
        arguments = _describe_value([function.args, function.keywords], visited_ids, include_mutable=True)
        return [_describe_callable(function.func, visited_ids), arguments]
    if isinstance(function, MethodType):
        return [_describe_callable(function.__func__, visited_ids), _describe_instance(function.__self__, visited_ids)]
    if isinstance(function, FunctionType):
        defaults = (function.__defaults__, *(function.__kwdefaults__ or {}).items())
        values = (defaults, *_collect_external_variables(function).items())
        return [_describe_code(function.__code__), _describe_value(values, visited_ids)]
    if isinstance(call_method := type(function).__call__, FunctionType):
        return [_describe_callable(call_method, visited_ids), _describe_instance(function, visited_ids)]
    return getattr(function, "__qualname__", type(function).__qualname__)


def _describe_code(code: CodeType) -> object:
    """Return the instructions and constants of `code`, which do not depend on comments, line numbers or file names."""
    constants = [
        _describe_code(constant) if isinstance(constant, CodeType) else _describe_value(constant, set())
        for constant in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]


def _list_instructions(code: CodeType) -> list[dis.Instruction]:
    nested_code = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*dis.get_instructions(code), *(item for nested in nested_code for item in _list_instructions(nested))]


def _collect_external_variables(function: FunctionType) -> dict[str, object]:
    """Return the closure and module variables that `function` reads but never assigns."""
    instructions = _list_instructions(function.__code__)
    variables = {}
    for name in (instruction.argval for instruction in instructions if instruction.opname == "LOAD_GLOBAL"):
        value = function.__globals__.get(name)
        # A library's functions and caches are not part of the model's identity.
        if not callable(value) or getattr(value, "__module__", None) == function.__module__:
            variables[name] = value
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not assigned yet.
            variables[name] = cell.cell_contents
    assigned_names = {item.argval for item in instructions if item.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    return {name: value for name, value in sorted(variables.items()) if name not in assigned_names}


def _describe_instance(instance: object, visited_ids: set[int]) -> object:
    """Return the class of `instance` and the attributes that are named after its constructor's parameters."""
    constructor = type(instance).__init__
    names = list(inspect.signature(constructor).parameters) if isinstance(constructor, FunctionType) else []
    attributes = tuple(getattr(instance, name, getattr(instance, f"_{name}", None)) for name in names[1:])
    return [type(instance).__qualname__, _describe_value(attributes, visited_ids)]


def _describe_value(value: object, visited_ids: set[int], *, include_mutable: bool = False) -> object:
    describe_item = partial(_describe_value, visited_ids=visited_ids, include_mutable=include_mutable)
    if isinstance(value, Path):
        return str(value.resolve())
    if isinstance(value, _SCALAR_TYPES):
        return repr(value)
    if isinstance(value, frozenset):
        return sorted(str(describe_item(item)) for item in value)
    if isinstance(value, tuple) or (include_mutable and isinstance(value, list)):
        return [describe_item(item) for item in value]
    if include_mutable and isinstance(value, Mapping):
        return {str(key): describe_item(item) for key, item in value.items()}
    if isinstance(value, FunctionType | MethodType | partial):
        return _describe_callable(value, visited_ids)
    if callable(value) and hasattr(value, "__wrapped__"):  # For example, a loader under `functools.cache`.
        return _describe_callable(value.__wrapped__, visited_ids)
    return None  # A variable that is None until a network is loaded into it has the same description afterwards.
