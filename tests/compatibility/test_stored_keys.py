"""The identifiers that release 0.2.0 stored never change. A changed key silently discards paid judge answers.

`keys-0.2.0.json` was written by that release. Do not regenerate it.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.stored_keys import collect_measurement_keys, collect_stored_keys

from lookaway.perception.pixels import Flickering
from lookaway.perception.subject import SubjectTracking

RELEASED_KEYS = json.loads(Path(__file__).with_name("keys-0.2.0.json").read_text())


@pytest.fixture(scope="module")
def current_keys():
    return collect_stored_keys()


@pytest.mark.parametrize("kind", RELEASED_KEYS)
def test_released_identifiers_are_unchanged(current_keys, kind):
    expected = {name: key for name, key in RELEASED_KEYS[kind].items() if (kind, name) != ("measurements", "Watch")}
    assert {name: current_keys[kind].get(name) for name in expected} == expected


def test_subject_tracking_key_differs_from_the_release_only_in_its_version(monkeypatch):
    """Version 3 deliberately measures again, to detect cheats. No judge's question depends on this measurement."""
    assert SubjectTracking.version == 3
    monkeypatch.setattr(SubjectTracking, "version", 2)
    current, released = collect_measurement_keys()["Watch"], RELEASED_KEYS["measurements"]["Watch"]
    assert current["key"] == released["key"]
    assert set(current["reading_fields"]) >= set(released["reading_fields"])


def test_measurement_subclass_does_not_share_the_cache_name_of_its_base():
    @dataclass(frozen=True)
    class PluginFlickering(Flickering):
        pass

    assert PluginFlickering().identity() == Flickering().identity() | {"kind": "PluginFlickering"}
