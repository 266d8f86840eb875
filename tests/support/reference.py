"""Read the authors' example run, which is not part of this repository."""

import json
from pathlib import Path

import pytest

REFERENCE_DIRECTORY = Path(__file__).parents[3] / "shared/reference/harnesseval"
FAMILY_NAMES = ["exploratory", "intentional", "physical", "drift", "return", "offscreen"]

needs_reference = pytest.mark.skipif(
    not REFERENCE_DIRECTORY.is_dir(), reason="../shared/reference/harnesseval is absent"
)


def find_reference_file(pattern):
    (path,) = REFERENCE_DIRECTORY.glob(pattern)
    return path


def read_reference_json(pattern):
    return json.loads(find_reference_file(pattern).read_text())


def find_reference_video(family):
    return find_reference_file(f"generation/outputs/*/*/*/*_{family}_*/output.mp4")


def read_official_result(family, skill_id):
    """Return the authors' result of `skill_id` on the case of `family`."""
    bundle = read_reference_json(f"metric_cache/bundles/*/*/*_{family}_*.json")
    return next(skill for skill in bundle["skill_results"] if skill["skill_id"] == skill_id)
