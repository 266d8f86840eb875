"""Runs ViPE's default pipeline, without depth alignment, on frames with known intrinsics."""

import random
from collections.abc import Iterator
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import numpy as np


def get_version() -> str:
    import_module("vipe.pipeline.default")
    return metadata.version("nvidia-vipe")


@cache
def _load_pipeline() -> Any:
    settings = ["pipeline=default", "streams=raw_mp4_stream", "streams.base_path=none"]
    settings += ["pipeline.init.intrinsics=gt", "pipeline.post.depth_align_model=null"]
    settings += [f"pipeline.output.path={gettempdir()}"]
    config = import_module("vipe.config.parse").parse_typed_config("default", hydra_args=settings)
    pipeline = import_module("vipe.pipeline").make_pipeline(config.pipeline)
    pipeline.return_payload = True
    return pipeline


def estimate_poses(
    directory: Path, weights: str, fps: float, intrinsics: list[float], phrases: list[str]
) -> dict[str, Any]:
    """Return the poses of the `.npy` frames in `directory`, with the objects that match `phrases` masked."""
    torch, streams_module = import_module("torch"), import_module("vipe.streams.base")
    pinhole_type = import_module("vipe.utils.cameras").CameraType.PINHOLE
    frame_paths = sorted(directory.glob("*.npy"))

    class NumpyFrameStream(streams_module.VideoStream):  # type: ignore[misc,name-defined]
        def frame_size(self) -> Any:
            return np.load(frame_paths[0]).shape[:2]

        def name(self) -> str:
            return directory.name

        def fps(self) -> float:
            return fps

        def attributes(self) -> set[Any]:
            return {streams_module.FrameAttribute.INTRINSICS}

        def __len__(self) -> int:
            return len(frame_paths)

        def __iter__(self) -> Iterator[Any]:
            for frame_index, frame_path in enumerate(frame_paths):
                rgb = (torch.as_tensor(np.load(frame_path)).float() / 255).cuda()
                yield streams_module.VideoFrame(
                    frame_index, rgb, camera_type=pinhole_type, intrinsics=torch.tensor(intrinsics).float()
                )

    def add_mask_processor(stream: Any) -> Any:
        mask_config = pipeline.init_cfg.instance
        tracker = import_module("vipe.pipeline.processors").TrackAnythingProcessor(
            phrases,
            add_sky=mask_config.add_sky,
            sam_run_gap=int(fps * mask_config.kf_gap_sec),
            model_cache=pipeline.model_cache,
        )
        return streams_module.ProcessedVideoStream(stream, [tracker])

    pipeline = _load_pipeline()
    # ViPE's default processors estimate the intrinsics even with `pipeline.init.intrinsics=gt`.
    pipeline._add_init_processors = add_mask_processor
    for set_seed in (random.seed, np.random.seed, torch.manual_seed):
        set_seed(0)
    return {"data": pipeline.run(NumpyFrameStream()).payload.get_view_trajectory(0).matrix().detach().cpu().numpy()}


if __name__ == "__main__":
    import_module("adapter_protocol").serve_requests(get_version, estimate_poses)
