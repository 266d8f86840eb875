"""Small simulated datasets, and access to PROWBench's reference data, which is not part of this repository."""

import json
from functools import cache
from pathlib import Path

import pytest

import lookaway
from lookaway.scenes import Scene, Script, actions, cameras, layouts, person, props, save_record
from lookaway.world.content.scripts import SCRIPTS

REFERENCE_DIRECTORY = Path(__file__).parents[3] / "shared/reference/prowbench"
GOLDEN_DIRECTORY = REFERENCE_DIRECTORY / "golden"
FORMAT_1_DATASET = Path(__file__).parents[1] / "world/format-1"
"""A dataset in format 1, with one view of four frames. Do not regenerate it."""
_DEFAULT_FRAME_SIZE = (320, 180)

needs_golden = pytest.mark.skipif(not GOLDEN_DIRECTORY.is_dir(), reason="../shared/reference/prowbench is absent")


@cache
def load_golden_values():
    """Return the values that PROWBench's code computed for the golden cases, or empty values if they are absent."""
    return (
        json.loads((GOLDEN_DIRECTORY / "expected.json").read_text())
        if GOLDEN_DIRECTORY.is_dir()
        else {"views": {}, "cases": []}
    )


def simulate_episode(script, layout=layouts.park, seed=0, **settings):
    """Return the record of `script`, which is a `Script` or a registered name. `settings` are passed to `Scene`."""
    script = SCRIPTS[script] if isinstance(script, str) else script
    settings = {"seconds": 30 if script.track == "long" else 5, "size": _DEFAULT_FRAME_SIZE} | settings
    scene = Scene(script.name, layout, seed=seed, title=script.title, **settings)
    script.stage(scene)
    return scene.simulate()


def behind_a_wall(scene):
    """Stage a person who walks behind a wall, and a bystander who waves. The function's name is the episode id."""
    player, bystander = person(scene, (-3.5, 0), -90, id="player"), person(scene, (3, 2), 180, id="other")
    scene.add(props.Model("wall", [props.solid((2.8, 3, 0.2), "#a0a0a0", "bricks")]), (0, 1.2))
    actions.walk(player, (3.5, 0), seconds=5)
    bystander.background = True
    actions.wave(bystander)
    scene.cameras["static"] = cameras.Static(angle=90, height=1.6)


WALL_SCRIPT = Script(behind_a_wall, "A walk behind a wall")


def render_dataset(output_directory, *records, **options):
    """Render `records` into `output_directory`, and return the directory to pass as `--tasks`."""
    for record in records:
        save_record(record, output_directory / "records" / record.id)
    result = lookaway.worlds(
        "prowbench", out=output_directory, record=output_directory / "records", workers=1, **options
    )
    assert result.ok, result.problems
    (task_directory,) = result.tasks
    return task_directory


def get_raw_scores(scorecard):
    """Return the available raw scores of `scorecard`, by metric id without the `portable_` prefix."""
    metrics = (*scorecard.metrics.list_ordered_metrics(), *scorecard.metrics.beside)
    return {metric.metric_id.removeprefix("portable_"): metric.raw_score for metric in metrics if metric.available}
