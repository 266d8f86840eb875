"""Build a small HarnessEval-W dataset on disk, and run the command line in a subprocess."""

import json
import subprocess
import sys

import cv2
from support.clips import render_camera_path

import lookaway
from lookaway.suites.harnesseval.constants import FAMILIES, MOTION, RENDER
from lookaway.video import write_video

LOOKAWAY_COMMAND = [sys.executable, "-m", "lookaway"]
FAMILY_IDS = {family.short_name: family_id for family_id, family in FAMILIES.items()}


def run_cli(*arguments):
    """Run `lookaway` with `arguments`, assert that it prints no traceback, and return the completed process."""
    result = subprocess.run([*LOOKAWAY_COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=2400)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def write_json(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))
    return path


def edit_json(path, **overrides):
    write_json(path, json.loads(path.read_text()) | overrides)


def build_case(case_id, family="exploratory", turns="W left", non_model_facing=None, **action_fields):
    """Return a manifest case. `family` is a short name, and `non_model_facing` is the `non_model_facing` object."""
    chunks = [{"actions": [{"type": "navigation", "action": turn}]} for turn in turns.split()]
    return {
        "case_id": case_id,
        "taxonomy": {"primary_axis": FAMILIES[FAMILY_IDS[family]].axis, "probe_family": FAMILY_IDS[family]},
        "world": {"initial_observation": {"type": "image", "path": "first.png"}},
        "interaction": {"action": {"text": "open the door", "chunks": chunks, **action_fields}},
        "non_model_facing": non_model_facing or {},
    }


def build_plan(case_id, roles):
    """Return a skill plan with the role of each skill id in `roles`."""
    return {
        "schema_version": "harnesseval.skill_plan",
        "case_id": case_id,
        "selected_skills": [{"skill_id": skill_id, "role": role} for skill_id, role in roles.items()],
        "validation": {"status": "ok", "selection_modified": False},
    }


def build_weight_free_plan(case_id, family):
    """Return a skill plan with the core skills of `family`, and only the observation skills that need no weights."""
    core_roles = dict.fromkeys(FAMILIES[FAMILY_IDS[family]].core_skills, "core")
    return build_plan(case_id, {RENDER: "observation", MOTION: "observation"} | core_roles)


class HarnessEvalDataset:
    """A manifest, a first image, plans and a tree of videos below `root`."""

    def __init__(self, root):
        self.root, self.cases = root, []
        self.manifest_path, self.video_directory, self.output_directory = (
            root / "manifest.json",
            root / "generation",
            root.parent / "out",
        )
        root.mkdir()
        cv2.imwrite(str(root / "first.png"), render_camera_path("stay")[0])

    def add_case(self, case_id, family="exploratory", frames=None, model="m", weight_free=True, **case_fields):
        """Add a case and its video, and return the video's path. Without `weight_free`, the case has no plan."""
        entry = build_case(case_id, family, **case_fields)
        self.cases.append(entry)
        self.save_manifest()
        directory = self.video_directory.joinpath("outputs", *entry["taxonomy"].values(), model, case_id)
        write_video(
            directory / "output.mp4", render_camera_path("W left", len(self.cases)) if frames is None else frames, 12
        )
        metadata = {"case_id": case_id, "model_id": model, "taxonomy": entry["taxonomy"], "output_video": "output.mp4"}
        write_json(directory / "metadata.json", metadata)
        if weight_free:
            plan_path = self.root / "plans" / FAMILY_IDS[family] / f"{case_id}.skill_plan.json"
            write_json(plan_path, build_weight_free_plan(case_id, family))
        return directory / "output.mp4"

    def save_manifest(self):
        write_json(self.manifest_path, {"cases": self.cases})

    def run_suite(self, **options):
        default_options = {
            "tasks": self.manifest_path,
            "videos": self.video_directory,
            "out": self.output_directory,
            "workers": 1,
            "probe": False,
        }
        return lookaway.run("harnesseval", **default_options | options)

    def build_cli_arguments(self, *extra_arguments):
        path_arguments = [
            "--tasks",
            self.manifest_path,
            "--videos",
            self.video_directory,
            "--out",
            self.output_directory,
        ]
        return ["run", "harnesseval", *map(str, [*path_arguments, *extra_arguments])]

    def read_records(self):
        lines = map(json.loads, (self.output_directory / "per_case_metrics.jsonl").read_text().splitlines())
        return {line["case_id"]: line for line in lines}


def get_case_scores(scorecard):
    return {case.case_id: case.score for case in scorecard.cases if case.score is not None}


def get_flag_codes(scorecard, case_id):
    return {flag.code for flag in scorecard.evaluation.flags if flag.case_id == case_id}
