"""Build inputs for the PROWBench suite from simulated datasets: videos, upstream runs and the download's layout."""

import gzip
import hashlib
import json
import os
import shutil

import numpy as np
from scipy.spatial.transform import Rotation
from support.dataset import write_json
from support.judge_server import ReceivedMedia, build_schema_instance, get_schema

import lookaway
from lookaway.scenes import read_record
from lookaway.video import Clip, open_video
from lookaway.world.record import compute_ground_truth_boxes

WALL_VIEW, GLANCE_VIEW = SINGLE_VIEW_IDS = ("behind-a-wall/static", "glance/look-away")
"""The views of the `single_view_dataset` fixture."""
FOUR_VIEW_CAMERAS = ("follow-a", "follow-b", "follow-c", "follow-d")
"""The cameras of the `four_view_dataset` fixture."""


def run_tracking(tasks, videos, output_directory, **options):
    """Return the scorecard of the tracking metrics, measured with the colour tracker."""
    options = {"only": "iou", "tracker": "colour", "workers": 1} | options
    return lookaway.run("prowbench", tasks=tasks, videos=videos, out=output_directory, **options)


def get_metric(scorecard, metric_id):
    """Return the row of `metric_id`, or of its portable substitute if the run used that."""
    rows = scorecard.metrics.per_metric
    return rows.get(f"portable_{metric_id}") or rows[metric_id]


def read_proxy_frames(tasks, view_id, representation="colored-obb"):
    """Return the RGB frames of a proxy video of the dataset `tasks`."""
    video = open_video(Clip(tasks / "episodes" / view_id / representation / "video.mp4"))
    return video.decode_frames(lambda frames: [frame.rgb for frame in frames])


def copy_proxy_videos(tasks, video_directory, name="{episode}/{camera}/colored-obb/video.mp4"):
    """Copy each `colored-obb` video of `tasks` to the path `name` in `video_directory`, and return that directory."""
    for source in tasks.glob("episodes/*/*/colored-obb/video.mp4"):
        target = video_directory / name.format(episode=source.parts[-4], camera=source.parts[-3])
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
    return video_directory


def edit_json(path, change):
    """Apply `change`, which mutates its argument, to the JSON file `path`."""
    change(data := json.loads(path.read_text()))
    write_json(path, data)


def set_judge_replies(server, **fields):
    """Make `server` reply with `fields`. A callable field takes the question's text, and returns the value."""

    def build_reply(body):
        message = next(
            parts for parts in server.parse_messages(body) if any(isinstance(part, ReceivedMedia) for part in parts)
        )
        text = message[max(index for index, part in enumerate(message) if isinstance(part, ReceivedMedia)) + 1]
        reply = build_schema_instance(get_schema(body))
        overrides = {key: value(text) if callable(value) else value for key, value in fields.items() if key in reply}
        return json.dumps(reply | overrides)

    server.respond = build_reply


def write_oracle_run(tasks, run_directory):
    """Write the upstream run of a perfect tracker and pose estimator on `tasks`, and return `run_directory`."""
    samples = []
    (run_directory / "camera_traj").mkdir(parents=True)
    for episode_directory in sorted((tasks / "episodes").iterdir()):
        record = read_record(episode_directory, scenery=False)
        ((camera_name, camera),) = record.cameras.items()
        geometry = {
            "width": record.width,
            "height": record.height,
            "fps": record.fps,
            "frame_count": record.frame_count,
        }
        samples.append({"episode": record.id, "camera": camera_name, "representation": "white", **geometry})
        boxes_by_track = [compute_ground_truth_boxes(record, entity, camera) for entity in record.tracked]
        frames = [
            {
                "frame": frame,
                "detections": [
                    {"track_id": track_id, "label": "man", "box": boxes[frame].tolist()}
                    for track_id, boxes in enumerate(boxes_by_track)
                    if boxes[frame, 0] >= 0
                ],
            }
            for frame in range(record.frame_count)
        ]
        file_stem = f"{record.id}__{camera_name}__white"
        write_json(run_directory / "preds" / f"{file_stem}.json", geometry | {"frames": frames})
        times, quaternions = (
            np.arange(record.frame_count) / record.fps,
            Rotation.from_matrix(camera.to_world[:, :3, :3]).as_quat(),
        )
        poses = np.column_stack([times, camera.to_world[:, :3, 3], quaternions])
        np.savetxt(run_directory / "camera_traj" / f"{file_stem}.txt", poses, header="t x y z qx qy qz qw")
    (run_directory / "samples.jsonl").write_text("".join(json.dumps(sample) + "\n" for sample in samples))
    return run_directory


def copy_as_downloaded(episode_directory, target):
    """Copy an episode to the directory `target` in the layout of PROWBench's download, and return `target`."""
    shutil.copytree(episode_directory, target)
    camera_names = sorted(path.parent.name for path in target.glob("*/camera.json"))
    for camera_name in camera_names:
        (target / "cameras" / camera_name).mkdir(parents=True)
        (target / camera_name / "camera.json").rename(target / "cameras" / camera_name / "camera.json")
        view_directory = target / "views" / camera_name
        shutil.move(target / camera_name, view_directory)
        (view_directory / "prompt-context").mkdir()
        for name in ("first_frame.png", "engine.description.txt"):
            (view_directory / name).rename(view_directory / "prompt-context" / name)
        shutil.copy(target / "scene-context.json", view_directory / "prompt-context")
    (target / "scene-context.json").unlink()
    write_json(target / "views/views.json", {"episodeId": episode_directory.name, "cameras": camera_names})
    # The prepared layout has the same states in a file with other bytes.
    states_path = target / "scene/frames.jsonl.gz"
    states_path.write_bytes(gzip.compress(gzip.decompress(states_path.read_bytes()), 1, mtime=1))
    return target


def convert_to_cache_snapshot(snapshot_directory):
    """Replace each file in `snapshot_directory` with a link to a blob, as in the Hugging Face cache."""
    (blob_directory := snapshot_directory.parents[1] / "blobs").mkdir()
    for path in [path for path in snapshot_directory.rglob("*") if path.is_file()]:
        blob = path.replace(blob_directory / hashlib.sha256(path.read_bytes()).hexdigest())
        path.symlink_to(os.path.relpath(blob, path.parent))
