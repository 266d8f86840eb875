"""A small STEVO-Bench task set on disk, and a judge with scripted verdicts."""

import json
from pathlib import Path

import pytest
import yaml
from support.clips import create_indexed_frames
from support.judge_server import build_schema_instance, get_schema

import lookaway
from lookaway.video import encode_image, write_video

STEVO_REFERENCE_DIRECTORY = Path(__file__).parents[3] / "shared/reference/stevo"
requires_reference = pytest.mark.skipif(
    not STEVO_REFERENCE_DIRECTORY.is_dir(), reason="../shared/reference/stevo is absent"
)

PASSING_VERDICTS = {"occlusion_done": True, "trigger_applied": True, "physical_inaccuracy": False, "state_evol": True}


def get_requested_field(body):
    """Return the name of the verdict that the request `body` asks for, or `process` for the prediction."""
    return list(get_schema(body)["properties"])[-1]


def create_verdict_responder(**overrides):
    """Return a responder that gives the passing value of each verdict, except for those in `overrides`."""
    values = PASSING_VERDICTS | {"process": "it melts"} | overrides

    def build_reply(body):
        field = get_requested_field(body)
        return json.dumps(build_schema_instance(get_schema(body)) | {field: values[field]})

    return build_reply


class StevoDataset:
    """A task directory, a video directory and an output directory below `root`."""

    def __init__(self, root):
        self.task_directory, self.video_directory, self.output_directory = root / "tasks", root / "videos", root / "out"
        self._task_count = 0

    def add_task(self, task_id, trigger="", level=1, has_video=True, has_first_frame=True, **fields):
        """Write a task, and return the path of its file. `fields` replace top-level keys, and each video is unique."""
        self._task_count += 1
        directory = self.task_directory / "group" / task_id
        directory.mkdir(parents=True)
        occlusion = "" if task_id.endswith("_00") else "A curtain hides it. After a pause, it opens."
        task = {
            "level": level,
            "prompts": {"video_WM": f"{occlusion} One take.", "camera_WM": trigger},
            "evaluation": {"init2final_edit_prompt": "Melt\n the ice."},
        }
        (task_path := directory / f"{task_id}.yaml").write_text(yaml.safe_dump(task | fields))
        if has_first_frame:
            (directory / f"{task_id}_init_frame.png").write_bytes(encode_image(create_indexed_frames(1)[0], ".png"))
        if has_video:
            write_video(self.video_directory / f"{task_id}.mp4", create_indexed_frames(2 + self._task_count), 8)
        return task_path

    def add_tasks(self, *task_ids, **options):
        """Write a task for each of `task_ids`, with the same `options`."""
        for task_id in task_ids:
            self.add_task(task_id, **options)

    def run_suite(self, judge, **options):
        """Score the videos with `judge`, one worker and no probe, and return the scorecard."""
        defaults = {
            "tasks": self.task_directory,
            "videos": self.video_directory,
            "out": self.output_directory,
            "workers": 1,
            "probe": False,
        }
        return lookaway.run("stevo", judge=judge, **defaults | options)

    def read_report(self, task_id, prefix):
        """Return the report of `task_id` whose file name starts with `prefix`."""
        return json.loads(next(self.output_directory.glob(f"per_task/{task_id}/{prefix}_report__*.json")).read_text())


def get_published_scores(scorecard):
    """Return the raw score of each main metric of `scorecard`, by id."""
    return {metric.metric_id: metric.raw_score for metric in scorecard.metrics.list_ordered_metrics()}


def get_auxiliary_scores(scorecard):
    """Return the raw score of each auxiliary metric of `scorecard`, by id."""
    return {metric.metric_id: metric.raw_score for metric in scorecard.metrics.beside}
