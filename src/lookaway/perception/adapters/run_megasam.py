"""Runs MegaSaM through HarnessEval-W's package, which loads Depth Anything, UniDepth and the tracker once each."""

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

_BACKEND_MODULE = "harnesseval.metric_backends.megasam"


def get_version() -> str:
    import_module(_BACKEND_MODULE)
    if not (checkout := import_module("harnesseval.paths").DEPENDENCIES_ROOT / "mega-sam").is_dir():
        raise FileNotFoundError(f"{checkout}: no such directory; set HARNESSEVAL_DEPENDENCIES_ROOT to its parent")
    return f"harnesseval {import_module('harnesseval').__version__}"


@cache
def _load_pipeline(weights: str) -> Any:
    dependency_directory = import_module("harnesseval.paths").DEPENDENCIES_ROOT
    return import_module(_BACKEND_MODULE).ResidentMegaSamPipeline(
        dependencies_root=dependency_directory, weights_root=Path(weights)
    )


def estimate_poses(directory: Path, weights: str) -> dict[str, Any]:
    """Return the poses of the JPEG frames in `directory`, using the checkpoints in the directory `weights`."""
    pipeline = _load_pipeline(weights)
    frame_directory = directory / "frames"
    relative_depth_directory = directory / "mono"
    metric_depth_directory = directory / "metric"
    frame_count = pipeline.run_depth_anything(frame_directory, relative_depth_directory / "scene")
    pipeline.run_unidepth(frame_directory, metric_depth_directory, "scene")
    buffer_size = import_module(_BACKEND_MODULE).droid_buffer_size(frame_count)
    with np.load(
        pipeline.run_camera_tracking(
            frame_directory,
            relative_depth_directory,
            metric_depth_directory,
            "scene",
            directory / "tracking",
            buffer_size,
        )
    ) as result:
        return {"cam_c2w": result["cam_c2w"]}


if __name__ == "__main__":
    import_module("adapter_protocol").serve_requests(get_version, estimate_poses)
