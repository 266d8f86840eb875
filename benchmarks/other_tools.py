"""Workloads of other tools, called as their documentation shows.

Each `prepare_*` function performs its imports, and returns the function to time.
"""

import os
import sys

from benchmarks.timing import MissingDependencyError
from benchmarks.workloads import subsample_pixels


def prepare_vbench_flickering(videos):
    """Compute VBench's temporal flickering of each video."""
    from vbench.temporal_flickering import cal_score

    return lambda: [cal_score(str(video)) for video in videos]


def prepare_decord_reading(indices_by_video):
    """Read the requested frames of each video with decord."""
    from decord import VideoReader

    def read_frames(path, frame_indices):
        return VideoReader(str(path)).get_batch(frame_indices).asnumpy()

    return lambda: [subsample_pixels(read_frames(path, indices)) for path, indices in indices_by_video.items()]


def prepare_torchcodec_reading(indices_by_video):
    """Read the requested frames of each video with torchcodec."""
    try:
        from torchcodec.decoders import VideoDecoder

        VideoDecoder(next(iter(indices_by_video)))
    except (OSError, RuntimeError) as error:
        raise MissingDependencyError("torchcodec cannot load FFmpeg's shared libraries") from error

    def read_frames(path, frame_indices):
        # A thread count of 0 uses every core, which is faster than the default of 1.
        decoder = VideoDecoder(path, dimension_order="NHWC", num_ffmpeg_threads=0)
        return decoder.get_frames_at(frame_indices).data.numpy()

    return lambda: [subsample_pixels(read_frames(path, indices)) for path, indices in indices_by_video.items()]


def prepare_harnesseval_quality(checkout, videos):
    """Compute the temporal flickering and dynamic degree of each video with the HarnessEval-W `checkout`."""
    _add_checkout_to_path(checkout)
    from harnesseval.metrics.video_quality.evaluator import VideoQualityEvaluator

    evaluator = VideoQualityEvaluator("cpu", ["temporal_flickering", "dynamic_degree"])
    return lambda: [
        score for video in videos for score in evaluator.evaluate(str(video), verbose=False)["summary"].values()
    ]


def prepare_harnesseval_signals(checkout, videos):
    """Compute the physical law skill's motion signals of each video with the HarnessEval-W `checkout`."""
    _add_checkout_to_path(checkout)
    import cv2  # noqa: F401
    from harnesseval.skill_backend.physical_law import LocalBackend

    return lambda: [velocity for video in videos for velocity in LocalBackend().infer(video)["signals"]["left_vy"]]


def _add_checkout_to_path(checkout):
    if checkout is None:
        raise MissingDependencyError("--harnesseval was not given")
    sys.path.insert(0, str(checkout / "src"))
    sys.dont_write_bytecode = True
    # This directory contains no RAFT weights, so HarnessEval-W falls back to Farneback flow.
    os.environ["HARNESSEVAL_DEPENDENCIES_ROOT"] = os.environ["LOOKAWAY_CACHE"]
