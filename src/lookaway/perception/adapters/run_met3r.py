"""Runs MEt3R on pairs of images, in both directions."""

from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import numpy as np


def get_version() -> str:
    import_module("met3r")
    return metadata.version("met3r")


@cache
def _load_metric() -> Any:
    settings = {"backbone": "dust3r", "feature_backbone": "dino16", "upsampler": "featup", "distance": "cosine"}
    return import_module("met3r").MEt3R(img_size=None, use_norm=True, **settings).cuda().eval()


def score_pairs(directory: Path, weights: str) -> dict[str, Any]:
    """Return the scores and overlap flags of the pairs in `directory`.

    `weights` is unused, because MEt3R downloads its checkpoints.
    """
    torch, metric, scores, overlaps = import_module("torch"), _load_metric(), [], []
    for pair in torch.as_tensor(np.load(directory / "pairs.npy")).movedim(-1, -3).float() / 127.5 - 1:
        with torch.inference_mode():
            score, masks = metric(torch.stack([pair, pair.flip(0)]).cuda(), return_overlap_mask=True)
        scores.append(score.tolist())
        overlaps.append(masks.flatten(1).bool().any(1).tolist())
    return {"scores": np.array(scores), "overlaps": np.array(overlaps)}


if __name__ == "__main__":
    import_module("adapter_protocol").serve_requests(get_version, score_pairs)
