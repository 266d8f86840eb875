"""Generate the benchmarks' inputs. Each `build_*` function caches its result in a directory."""

import json
import random
import shutil
from functools import wraps
from itertools import cycle, islice

import cv2
import numpy as np
from support.dataset import build_case, build_weight_free_plan, write_json
from support.room import build_trajectory, render_view
from support.stevo import PASSING_VERDICTS, StevoDataset

import lookaway
from lookaway.files import write_files
from lookaway.scenes import Scene, layouts, read_record, save_record
from lookaway.suites.harnesseval.constants import FAMILIES, OBSERVATION_SKILLS
from lookaway.video import encode_image, write_video
from lookaway.world.content.scripts import SCRIPTS
from lookaway.world.geometry import convert_to_quaternions
from lookaway.world.record import compute_ground_truth_boxes

FPS = 12
"""Up to 14 fps, `flickering` reads every frame, as VBench does, so both do the same work."""
SEED = 77

_MAX_SIMULATED_EPISODES = 20
"""A simulation takes a second, so further episodes are copies with other ids."""
_COPYING_MODEL_SOURCE = """import shutil
from pathlib import Path

def generate_video(prompt, image, camera_control, output):
    shutil.copyfile(Path(__file__).with_name("clip.mp4"), output)
"""


def cache_in_directory(build_input):
    """Decorate `build_input(directory, *arguments)` so that it runs once for each set of arguments.

    The decorated function takes the root directory of all inputs instead of `directory`, and returns `directory`.
    """

    @wraps(build_input)
    def get_or_build(root_directory, *arguments):
        directory = root_directory / "-".join(map(str, (build_input.__name__.removeprefix("build_"), *arguments)))
        completion_marker = directory.with_name(f"{directory.name}.complete")
        if not completion_marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(parents=True)
            build_input(directory, *arguments)
            completion_marker.touch()
        return directory

    return get_or_build


@cache_in_directory
def build_videos(directory, video_count, seconds, width, height):
    """Write `video_count` videos of a camera that moves through a room."""
    source_path = directory / "0.mp4"
    write_video(source_path, _render_room((width, height), seconds * FPS), FPS, crf=23)
    _write_distinct_copies(source_path, [directory / f"{index}.mp4" for index in range(video_count)])


@cache_in_directory
def build_stevo_tasks(directory, task_count, width, height):
    """Write STEVO-Bench tasks, their videos and a video model that copies a clip.

    The tasks need the maximum number of judge calls: each has a trigger, and no two have a question in common.
    """
    task_set, frames = StevoDataset(directory), list(_render_room((width, height), 5 * FPS))
    write_video(directory / "clip.mp4", frames, FPS, crf=23)
    task_paths = [
        task_set.add_task(f"t{index}_curtain", f"Trigger {index}.", has_video=False) for index in range(task_count)
    ]
    _write_distinct_copies(
        directory / "clip.mp4", [task_set.video_directory / f"{path.stem}.mp4" for path in task_paths]
    )
    for index, task_path in enumerate(task_paths):
        frames[0][0, 0, :2] = divmod(index, 256)
        task_path.with_name(f"{task_path.stem}_init_frame.png").write_bytes(encode_image(frames[0], ".png"))
    (directory / "model.py").write_text(_COPYING_MODEL_SOURCE)
    (directory / "models.yaml").write_text("models: {copier: {type: python, function: 'model.py:generate_video'}}")


@cache_in_directory
def build_harnesseval_cases(directory, case_count):
    """Write HarnessEval-W cases and videos of the three families whose core skills need no weights."""
    frames = list(_render_room((832, 480), 4 * FPS))
    write_video(directory / "clip.mp4", frames, FPS, crf=23)
    (directory / "first.png").write_bytes(encode_image(frames[0], ".png"))
    cases = []
    for index, family in enumerate(islice(cycle(("exploratory", "intentional", "physical")), case_count)):
        case_id = f"c{index}"
        cases.append(build_case(case_id, family, text=f"open door {index}"))
        plan_path = directory / "plans" / cases[-1]["taxonomy"]["probe_family"] / f"{case_id}.skill_plan.json"
        write_json(plan_path, build_weight_free_plan(case_id, family))
    write_json(directory / "manifest.json", {"cases": cases})
    video_paths = [directory / "videos" / f"{entry['case_id']}.mp4" for entry in cases]
    _write_distinct_copies(directory / "clip.mp4", video_paths)


@cache_in_directory
def build_prowbench_episodes(directory, episode_count):
    """Write a PROWBench dataset of the short track."""
    lookaway.worlds("prowbench", out=directory, seed=SEED, count=episode_count, track="short")


@cache_in_directory
def build_unseen_tasks(directory, task_count):
    """Write `unseen` tasks with their rendered videos."""
    lookaway.worlds("unseen", out=directory, seed=SEED, count=task_count, planted=True)


@cache_in_directory
def build_stevo_results(directory, model_count, task_count):
    """Write an imported run with random verdicts for each model, and the last model's upstream `summary.json`."""
    for model_index in range(model_count):
        generator, model_id = random.Random(model_index), f"model-{model_index}"
        tasks = [
            {
                "task_id": f"scene_{index // 3}_{('cardboard', 'curtain', 'lightoff')[index % 3]}",
                "task_level": index // 3 % 7,
                "llm_evals": {
                    "judge": {name: generator.random() < 0.5 + model_index / 100 for name in PASSING_VERDICTS}
                },
            }
            for index in range(task_count)
        ]
        summary_path = write_json(directory / "summary.json", {"tasks": tasks})
        lookaway.import_results("stevo", summary_path, out=directory / "runs" / model_id, model_id=model_id)


@cache_in_directory
def build_harnesseval_results(directory, case_count):
    """Write upstream HarnessEval-W results with random scores."""
    generator = random.Random(SEED)
    records = [
        {
            "schema_version": "harnesseval.skill_eval",
            "case_id": f"c{index}",
            "model_id": "model",
            "taxonomy": {"probe_family": family},
            "case_score": {"score": generator.random()},
            "observation_quality": {"dimensions": {skill: generator.random() for skill in OBSERVATION_SKILLS}},
        }
        for index, family in enumerate(islice(cycle(FAMILIES), case_count))
    ]
    write_json(directory / "results.json", records)


@cache_in_directory
def build_prowbench_results(directory, episode_count):
    """Write episode records, and the upstream run of a perfect tracker and pose estimator on them."""
    scripts = [script for script in SCRIPTS.values() if script.track == "short"]
    samples = []
    for index, script in enumerate(islice(cycle(scripts), min(episode_count, _MAX_SIMULATED_EPISODES))):
        scene = Scene(f"e{index}", layouts.LAYOUTS["beach"], seed=(SEED, index))
        script.stage(scene)
        record_directory = directory / "simulated" / scene.id
        save_record(scene.simulate(), record_directory)
        views = list(_build_ground_truth_outputs(read_record(record_directory, scenery=False)))
        for episode_index in range(index, episode_count, _MAX_SIMULATED_EPISODES):
            episode_id = f"e{episode_index}"
            for path in shutil.copytree(record_directory, directory / "tasks/episodes" / episode_id).rglob("*.json"):
                path.write_text(path.read_text().replace(f'"{scene.id}"', f'"{episode_id}"'))
            for sample, contents_by_subdirectory in views:
                samples.append(sample | {"episode": episode_id})
                file_name = f"{episode_id}__{sample['camera']}__white.json"
                files = {f"{name}/{file_name}": content for name, content in contents_by_subdirectory.items()}
                write_files(directory / "run", files)
    shutil.rmtree(directory / "simulated")
    (directory / "run" / "samples.jsonl").write_text("".join(json.dumps(sample) + "\n" for sample in samples))


def _build_ground_truth_outputs(record):
    """Yield, for each camera of `record`, its `samples.jsonl` entry and its output files by subdirectory."""
    geometry = {"width": record.width, "height": record.height, "fps": record.fps, "frame_count": record.frame_count}
    for camera_name, camera in record.cameras.items():
        tracks = [
            (entity.label, np.round(compute_ground_truth_boxes(record, entity, camera)).tolist())
            for entity in record.tracked
        ]
        detections = [
            {
                "frame": frame_index,
                "detections": [
                    {"track_id": track_id, "label": label, "box": boxes[frame_index]}
                    for track_id, (label, boxes) in enumerate(tracks)
                    if boxes[frame_index][0] >= 0
                ],
            }
            for frame_index in range(record.frame_count)
        ]
        poses = zip(camera.to_world[:, :3, 3].tolist(), convert_to_quaternions(camera.to_world).tolist(), strict=True)
        trajectory = [
            {"frame": frame_index, "position": position, "quaternion": quaternion}
            for frame_index, (position, quaternion) in enumerate(poses)
        ]
        contents_by_subdirectory = {
            "preds": json.dumps(geometry | {"frames": detections}),
            "camera_traj": json.dumps(geometry | {"frames": trajectory}),
        }
        yield {"camera": camera_name, "representation": "white", **geometry}, contents_by_subdirectory


def _render_room(frame_size, frame_count):
    """Return `frame_count` RGB frames of a camera that moves forwards and backwards through a textured room."""
    render_size = min(frame_size, (1280, 720))
    poses = build_trajectory((48, (0, 50, 0), (0, 0, 4)))[:frame_count]
    frames = [cv2.applyColorMap(render_view(pose, render_size), cv2.COLORMAP_BONE) for pose in poses]
    looped_frames = islice(cycle(frames + frames[::-1]), frame_count)
    return (cv2.resize(frame, frame_size, interpolation=cv2.INTER_CUBIC) for frame in looped_frames)


def _write_distinct_copies(source_path, target_paths):
    """Copy an MP4 file with a unique `free` box appended, because lookaway measures identical files only once."""
    content = source_path.read_bytes()
    for index, path in enumerate(target_paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content + (12).to_bytes(4) + b"free" + index.to_bytes(4))
