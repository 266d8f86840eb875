"""A downscaled copy of HarnessEval-W's example that every network can process on a CPU, and fake external programs."""

import shutil
import sys
from itertools import islice
from pathlib import Path

import numpy as np
from support import tiny_networks
from support.reference import REFERENCE_DIRECTORY

from lookaway.perception.model_registry import REQUIREMENTS_BY_SUITE, NetworkSpec
from lookaway.video import Clip, open_video, write_video


def save_harnesseval_weights(root):
    """Save small versions of HarnessEval-W's networks under `root`, and return `root`."""
    return tiny_networks.save_networks(
        root, *(spec for spec in REQUIREMENTS_BY_SUITE["harnesseval"] if isinstance(spec, NetworkSpec))
    )


def write_small_reference(directory, frame_step=1, size=(112, 64)):
    """Write every `frame_step`th frame and pose of the six videos. Return the video and pose directories."""
    video_directory, ignore_videos = directory / "videos", shutil.ignore_patterns("*.mp4")
    shutil.copytree(
        REFERENCE_DIRECTORY / "generation", video_directory, ignore=ignore_videos, copy_function=shutil.copyfile
    )
    for path in (REFERENCE_DIRECTORY / "generation").rglob("output.mp4"):
        video = open_video(Clip(path))
        frames = video.decode_frames(
            lambda frames: [frame.get_resized_pixels(size) for frame in islice(frames, 0, None, frame_step)]
        )
        write_video(video_directory / path.relative_to(REFERENCE_DIRECTORY / "generation"), frames, video.timeline.fps)
    (directory / "poses").mkdir()
    for path in (REFERENCE_DIRECTORY / "metric_cache").rglob("*.pose.npz"):
        np.savez(directory / "poses" / path.name, cam_c2w=np.load(path)["cam_c2w"][::frame_step])
    return video_directory, directory / "poses"


def create_interpreter(directory, modules, versions=()):
    """Return the path of a Python wrapper in `directory` that can import a fake external program.

    `modules` maps file paths to source text, and `versions` lists the distribution names and versions to install.
    """
    files = modules | {
        f"{name.replace('-', '_')}-{version}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n"
        for name, version in versions
    }
    script = f'#!/bin/sh\n[ -z "$PYTHONPATH" ] || exit 7\nPYTHONPATH={directory} exec {sys.executable} "$@"\n'
    for name, text in (files | {"python": script}).items():
        Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
        Path(directory, name).write_text(text)
    Path(directory, "python").chmod(0o755)
    return Path(directory, "python")


FAKE_MEGASAM_MODULES = {
    "harnesseval/__init__.py": "__version__ = '0.2.0'",
    "harnesseval/paths.py": "import pathlib; DEPENDENCIES_ROOT = pathlib.Path(__file__).parent",
    "harnesseval/mega-sam/README": "",
    "harnesseval/metric_backends/megasam.py": """
import os, time, numpy

def droid_buffer_size(frame_count):
    return max(1024, frame_count)

class ResidentMegaSamPipeline:
    def __init__(self, dependencies_root, weights_root):
        print("loaded", (weights_root / "megasam_final.pth").stat())

    def run_depth_anything(self, image_root, output_root):
        return len(list(image_root.glob("*.jpg")))

    def run_unidepth(self, image_root, output_root, scene_name):
        pass

    def run_camera_tracking(self, frames_dir, mono_root, metric_root, scene_name, runtime_root, buffer_size):
        count = self.run_depth_anything(frames_dir, None)
        if count == 3:
            raise MemoryError("CUDA is out of memory")
        if count == 5:
            open(os.environ["HANGING_PID_PATH"], "w").write(str(os.getpid()))
            time.sleep(600)
        poses = numpy.tile(numpy.eye(4, dtype="f4"), (count, 1, 1))
        poses[:, 2, 3] = numpy.arange(count) / 10
        numpy.savez(output := frames_dir / "scene_droid.npz", cam_c2w=poses)
        return output
""",
}
FAKE_VIPE_MODULES = {
    "vipe/config/parse.py": """
from types import SimpleNamespace
def parse_typed_config(config_name, hydra_args):
    assert {"pipeline.init.intrinsics=gt", "pipeline.post.depth_align_model=null"} <= set(hydra_args)
    return SimpleNamespace(pipeline=None)
""",
    "vipe/pipeline/default.py": "",
    "vipe/pipeline/processors.py": "def TrackAnythingProcessor(mask_phrases, add_sky, sam_run_gap, model_cache): return len(mask_phrases), sam_run_gap",  # noqa: E501
    "vipe/pipeline/__init__.py": """
from types import SimpleNamespace
import torch
torch.Tensor.cuda = lambda self: self

class Pipeline:
    init_cfg, model_cache = SimpleNamespace(instance=SimpleNamespace(add_sky=True, kf_gap_sec=2.0)), None

    def run(self, video):
        stream, (tracker,) = self._add_init_processors(video)
        poses = torch.eye(4).repeat(len(stream), 1, 1)
        for frame, pose in zip(stream, poses):
            pose[3], pose[2, 3] = frame.intrinsics, frame.rgb.mean()
        poses[0, 3] = torch.tensor([*tracker, *stream.frame_size()])
        trajectory = SimpleNamespace(matrix=lambda: poses)
        return SimpleNamespace(payload=SimpleNamespace(get_view_trajectory=lambda view: trajectory))

def make_pipeline(config):
    return Pipeline()
""",
    "vipe/streams/base.py": """
from collections import namedtuple
VideoStream, VideoFrame = object, namedtuple("VideoFrame", "raw_frame_idx rgb camera_type intrinsics")
def ProcessedVideoStream(stream, processors): return stream, processors
""",
    "vipe/utils/cameras.py": "class CameraType: PINHOLE = 'pinhole'",
}
FAKE_MET3R_MODULES = {
    "met3r.py": """
import torch
torch.Tensor.cuda = lambda self: self

class MEt3R(torch.nn.Module):
    def __init__(self, img_size, use_norm, backbone, feature_backbone, upsampler, distance):
        super().__init__()

    def forward(self, images, return_overlap_mask):
        assert images.shape == (2, 2, 3, 192, 336)
        return images[:, 0].mean((1, 2, 3)) + 1, images[:, 0, 0] > -0.85
"""
}
