"""Reads text, JSON and YAML input within size limits. Every error names the file."""

import gzip
import json
import re
import stat
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml
from pydantic import BaseModel, ValidationError

from lookaway.errors import LookawayError, UsageError

MAX_JSON_BYTES = 256 * 2**20
MAX_YAML_BYTES = 2**20
MAX_EXPANDED_YAML_BYTES = 4 * 2**20
MAX_DEPTH = 64

_MAX_REPORTED_ERRORS = 4
_NESTING_ERROR_MESSAGE = f"nested deeper than the limit of {MAX_DEPTH} levels"
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_YAML_MERGE_KEY = "<<"


def read_text(path: Path, max_bytes: int = MAX_JSON_BYTES, *, may_be_empty: bool = False) -> str:
    """Return the text of a UTF-8, UTF-16 or UTF-32 file. A file whose name ends in `.gz` is decompressed.

    Raises `LookawayError` if `path` cannot be read, has more than `max_bytes`, or is blank and not `may_be_empty`.
    """
    try:
        if not stat.S_ISREG((file_status := path.stat()).st_mode):  # Reading a pipe or a device may never finish.
            raise LookawayError(f"{path}: {'a directory, not a' if path.is_dir() else 'not a regular'} file")
        if (byte_count := file_status.st_size) <= max_bytes:
            is_compressed = path.suffix == ".gz"
            with (gzip.open if is_compressed else open)(path, "rb") as file:
                byte_count = len(data := file.read(max_bytes + 1 if is_compressed else byte_count))
        if byte_count > max_bytes:
            raise LookawayError(f"{path}: larger than the limit of {max_bytes >> 20} MB")
        text = data.decode(json.detect_encoding(data))
    except UnicodeError as error:
        raise LookawayError(f"{path}: not Unicode text; save it as UTF-8 ({error})") from None
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise LookawayError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if (not text or text.isspace()) and not may_be_empty:
        raise LookawayError(f"{path}: the file is empty")
    return text


def _describe_duplicate_key(keys: Iterable[Any]) -> str:
    return f"the key {Counter(keys).most_common(1)[0][0]!r:.200} is given twice"


def _build_object_with_unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError(_describe_duplicate_key(key for key, _ in pairs))
    return fields


def _check_nesting_depth[T](data: T, path: Path) -> T:
    """Return `data` if it is nested at most `MAX_DEPTH` levels, so that later code can safely recurse over it."""
    containers: list[Any] = [[data]]
    for _ in range(MAX_DEPTH + 1):
        children = (child for node in containers for child in (node.values() if type(node) is dict else node))
        if not (containers := [child for child in children if type(child) is dict or type(child) is list]):
            return data
    raise LookawayError(f"{path}: {_NESTING_ERROR_MESSAGE}")


def read_json(path: Path) -> Any:
    """Return the parsed JSON file at `path`. Raises `LookawayError` for invalid JSON or a duplicate key.

    `NaN` and `Infinity` are returned as strings, so numeric fields reject them and the data can be saved as valid JSON.
    """
    text = read_text(path)
    try:
        data = json.loads(text, object_pairs_hook=_build_object_with_unique_keys, parse_constant=str)
    except RecursionError:
        raise LookawayError(f"{path}: {_NESTING_ERROR_MESSAGE}") from None
    except json.JSONDecodeError as error:
        raise LookawayError(f"{path}: not valid JSON: {error}{_describe_next_character(text[error.pos :])}") from None
    except ValueError as error:
        raise LookawayError(f"{path}: {error}") from None
    _check_nesting_depth(data, path)
    if _SURROGATE_ESCAPE.search(text):
        # Text that was truncated inside an emoji has a lone surrogate, which can be neither printed nor saved.
        return json.loads(json.dumps(data, ensure_ascii=False).encode(errors="replace"))
    return data


def _describe_next_character(remaining_text: str) -> str:
    """Return the character at a syntax error in escaped form, because tabs and no-break spaces are invisible."""
    return f" (found {remaining_text[0]!a})" if remaining_text else " (the file ends there)"


def decode_struct[T](struct_type: type[T], text: str | msgspec.Raw, source: Path | str) -> T:
    """Return the JSON `text` decoded as `struct_type`. Raises a `LookawayError` that names `source` if it is invalid.

    Use this for large machine-written files. It is stricter than `read_model`, and several times as fast.
    """
    try:
        return msgspec.json.decode(text, type=struct_type)
    except (msgspec.DecodeError, RecursionError) as error:
        excerpt = ""
        if offset_match := re.search(r"\(byte (\d+)\)$", str(error)):  # The cause is often a NaN that Python wrote.
            offset, data = int(offset_match[1]), text.encode() if isinstance(text, str) else bytes(text)
            excerpt = f" (found {data[offset : offset + 9].decode(errors='replace')!a})"
        raise LookawayError(f"{source}: {error}{excerpt}") from None


def read_struct[T](struct_type: type[T], path: Path) -> T:
    """Return the JSON file at `path` decoded as `struct_type`. Raises `LookawayError` if it is invalid."""
    return decode_struct(struct_type, read_text(path), path)


class _StringScalarLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Loads every scalar except null as a string, so `id: 007` is not 7 and `prompt: no` is not False."""

    yaml_implicit_resolvers = {
        first_character: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first_character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    yaml_constructors = {
        tag: constructor if tag is None or tag.endswith((":null", ":seq", ":map")) else yaml.SafeLoader.construct_scalar
        for tag, constructor in yaml.SafeLoader.yaml_constructors.items()
    }


class _OpenYamlCollection(NamedTuple):
    start_event: yaml.CollectionStartEvent
    size_at_start: int
    child_values: list[Any]


def _check_yaml_limits(text: str) -> None:
    """Raise `ValueError` for a duplicate key, excessive nesting or excessive alias expansion.

    Only parser events are examined, so the cost is linear in the length of `text`.
    """
    expanded_size, anchor_sizes = 0, dict[str | None, int]()
    open_collections: list[_OpenYamlCollection] = []
    for event in yaml.parse(text, _StringScalarLoader):
        if open_collections and isinstance(event, yaml.NodeEvent):
            # An alias or a collection has no value. Like the merge key, it is exempt from the duplicate check.
            open_collections[-1].child_values.append(getattr(event, "value", _YAML_MERGE_KEY))
        if isinstance(event, yaml.ScalarEvent):
            anchor_sizes[event.anchor] = len(event.value) + 2
        if isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
            expanded_size += anchor_sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append(_OpenYamlCollection(event, expanded_size, []))
            expanded_size += 2
            anchor_sizes[event.anchor] = MAX_EXPANDED_YAML_BYTES  # A recursive alias expands infinitely.
        elif isinstance(event, yaml.CollectionEndEvent):
            start_event, size_at_start, child_values = open_collections.pop()
            anchor_sizes[start_event.anchor] = expanded_size - size_at_start
            keys = [key for key in child_values[::2] if key != _YAML_MERGE_KEY]
            if isinstance(start_event, yaml.MappingStartEvent) and len(set(keys)) < len(keys):
                raise ValueError(_describe_duplicate_key(keys))
        if len(open_collections) > MAX_DEPTH:
            raise ValueError(_NESTING_ERROR_MESSAGE)
        if expanded_size > MAX_EXPANDED_YAML_BYTES:
            raise ValueError(f"its aliases expand it beyond the limit of {MAX_EXPANDED_YAML_BYTES >> 20} MB")


def read_yaml(path: Path) -> Any:
    """Return the parsed YAML file at `path`, with every scalar except null as a string.

    Raises `LookawayError` for invalid YAML, a duplicate key or a file over a limit.
    """
    text = read_text(path, MAX_YAML_BYTES)
    try:
        _check_yaml_limits(text)
        return _check_nesting_depth(yaml.load(text, _StringScalarLoader), path)
    except RecursionError:
        raise LookawayError(f"{path}: {_NESTING_ERROR_MESSAGE}") from None
    except ValueError as error:
        raise LookawayError(f"{path}: {error}") from None
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        problem_mark = getattr(error, "problem_mark", None)
        excerpt = _describe_next_character(text[problem_mark.index :]) if problem_mark else ""
        raise LookawayError(f"{path}: not valid YAML: {cause}{excerpt}") from None


def format_validation_error(error: ValidationError) -> str:
    """Return the first few failures in `error`, each formatted as `field: message (found value)`."""
    descriptions = []
    for details in error.errors()[:_MAX_REPORTED_ERRORS]:
        field_path = ".".join(map(str, details["loc"]))
        message = "should be an object with named fields" if details["type"] == "model_type" else details["msg"]
        excerpt = f" (found {details['input']!r:.60})" if isinstance(details["input"], str | int | float) else ""
        descriptions.append(f"{field_path}: {message.removeprefix('Value error, ')}{excerpt}".removeprefix(": "))
    return "; ".join(descriptions)


def parse_model[Model: BaseModel](model: type[Model], data: object, source: Path | str) -> Model:
    """Return `data` validated as `model`. Raises a `LookawayError` that names `source` if it is invalid."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise LookawayError(f"{source}: {format_validation_error(error)}") from None


def parse_options[Model: BaseModel](model: type[Model], options: Mapping[str, Any]) -> Model:
    """Return a suite's `options` validated as `model`. Raises `UsageError` if they are invalid."""
    try:
        return model.model_validate(options)
    except ValidationError as error:
        raise UsageError(f"invalid option for this suite: {format_validation_error(error)}") from None


def read_model[Model: BaseModel](model: type[Model], path: Path) -> Model:
    """Return the JSON file at `path` validated as `model`. Raises `LookawayError` if it is invalid."""
    return parse_model(model, read_json(path), path)
