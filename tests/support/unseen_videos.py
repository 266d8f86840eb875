"""Reading, writing and classifying the videos of `unseen` tasks, without a run."""

import cv2

from lookaway.perception.measurement import run_measurements
from lookaway.suites.unseen.classification import classify_video
from lookaway.video import Clip, open_video, write_video
from lookaway.world.unseen.simulation import FPS


def read_all_frames(path):
    return open_video(Clip(path)).decode_frames(lambda frames: [frame.rgb for frame in frames])


def write_frames(path, frames, fps=FPS, crf=23):
    """Encode the RGB `frames`. The encoder converts RGBA faster than RGB."""
    write_video(path, (cv2.cvtColor(frame, cv2.COLOR_RGB2RGBA) for frame in frames), float(fps), crf=crf)


def track_subject(task, path):
    (track,) = run_measurements(open_video(Clip(path)), [task.build_measurement()])
    return track


def classify_file(task, path, occlusions=None):
    """Classify the video at `path`. `occlusions` defaults to those that a run accepts for `task` by default."""
    occlusions = task.list_requested_occlusions() if occlusions is None else occlusions
    return classify_video(track_subject(task, path), occlusions)
