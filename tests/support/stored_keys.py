"""Collect every identifier that lookaway stores: cache keys, stored field names and registered names."""

import dataclasses
import hashlib
import importlib
import pkgutil
import types
import typing
from pathlib import Path

from pydantic import BaseModel

import lookaway
from lookaway.files import hash_json
from lookaway.judges import Image, JudgeSpec, Question, VideoPart, labelled, open_judge
from lookaway.perception.measurement import Measurement
from lookaway.perception.pixels import Flickering
from lookaway.suites.harnesseval import physical_laws, rubrics
from lookaway.suites.prowbench import answers as prowbench_answers
from lookaway.suites.stevo import answers as stevo_answers
from lookaway.weights import Weights
from lookaway.world.content.layouts import LAYOUTS
from lookaway.world.content.scripts import SCRIPTS
from lookaway.world.unseen.processes import PROCESSES

PACKAGE_DIRECTORY = Path(lookaway.__file__).parent
SCALAR_EXAMPLES = {int: 3, float: 0.5, str: "text", bytes: b"bytes", bool: True, Path: Path("path")}


def build_example(annotation):
    """Return a fixed value of the type `annotation`."""
    annotation = getattr(annotation, "__value__", annotation)
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in SCALAR_EXAMPLES:
        return SCALAR_EXAMPLES[origin]
    if origin is Measurement:
        return Flickering()
    if origin in (typing.Union, types.UnionType):
        return build_example(arguments[0])
    if origin is tuple:
        return tuple(build_example(argument) for argument in arguments if argument is not ...)
    if issubclass(origin, Weights):
        return origin("name", Path("path"), "hash", "cuda:0", settings="settings")
    hints = typing.get_type_hints(origin)
    names = [field.name for field in dataclasses.fields(origin)] if dataclasses.is_dataclass(origin) else hints
    return origin(**{name: build_example(hints[name]) for name in names})


def list_subclasses(base):
    subclasses = [subclass for child in base.__subclasses__() for subclass in (child, *list_subclasses(child))]
    return [subclass for subclass in subclasses if subclass.__module__.startswith("lookaway.")]


def list_field_names(model):
    """Return the field names of `model` and of its nested models."""
    schema = model.model_json_schema()
    return sorted(name for node in (schema, *schema.get("$defs", {}).values()) for name in node.get("properties", ()))


def collect_measurement_keys():
    for module in pkgutil.walk_packages([str(PACKAGE_DIRECTORY / "perception")], "lookaway.perception."):
        if ".adapters." not in module.name:
            importlib.import_module(module.name)
    measurements = [build_example(cls) for cls in list_subclasses(Measurement) if hasattr(cls, "method")]
    return {
        measurement.identity()["kind"]: {
            "key": hash_json(measurement.identity()),
            "reading_fields": list_field_names(measurement.reading_type),
        }
        for measurement in measurements
    }


def collect_question_keys():
    answer_types = [prowbench_answers.build_consistency_answer_type(view_count) for view_count in (2, 3, 4)]
    for module in (stevo_answers, prowbench_answers, rubrics):
        values = vars(module).values()
        answer_types += [value for value in values if isinstance(value, type) and issubclass(value, BaseModel)]
    answer_types += [rubric.judgment_type for rubric in rubrics.RUBRICS.values()]
    parts = (*labelled([Image(b"image")], ["note"]), VideoPart("hash", bytes))
    questions = [
        Question("system", parts, answer_type, vote=1) for answer_type in answer_types if answer_type is not BaseModel
    ]
    return {
        hash_json(question.get_cache_identity()): question.build_request().schema["title"] for question in questions
    }


def collect_judge_identities():
    specs = [
        JudgeSpec("openai:model", "http://127.0.0.1:1/v1"),
        JudgeSpec("openai:model", "http://127.0.0.1:1/v1", wire_api="responses", extra_body={"top_k": 1}),
        JudgeSpec("openai:model", "http://127.0.0.1:1/v1", form="video", fps=4),
        JudgeSpec("anthropic:model", "http://127.0.0.1:1/v1"),
        JudgeSpec("gemini:model", "http://127.0.0.1:1/v1"),
    ]
    judges = map(open_judge, specs)  # Opening a judge makes no connection.
    return {hash_json([judge.identity(), judge.get_video_settings()]): judge.spec.name for judge in judges}


def collect_stored_keys():
    """Return each kind of stored identifier as a mapping, so that later releases can add entries."""
    engine_ids = " ".join(physical_laws.ENGINE_IDS_BY_LAW.values()).split()
    return {
        "measurements": collect_measurement_keys(),
        "questions": collect_question_keys(),
        "judges": collect_judge_identities(),
        "prompts": {
            path.relative_to(PACKAGE_DIRECTORY / "suites").as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in PACKAGE_DIRECTORY.glob("suites/*/prompts/**/*.txt")
        },
        "scripts": {name: script.name for name, script in SCRIPTS.items()},
        "layouts": {name: index for index, name in enumerate(LAYOUTS)},
        "processes": {name: index for index, name in enumerate(PROCESSES)},
        "laws": {engine_id: [law.name for law in physical_laws.get_laws(engine_id)] for engine_id in engine_ids},
    }
