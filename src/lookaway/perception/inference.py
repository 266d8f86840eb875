"""Functions that load networks and prepare their inputs, shared by the back ends."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lookaway.files import hash_file
from lookaway.weights import Weights, load_strict

_MIN_PADDED_SIDE = 128
"""Below this size, the coarsest level of a flow network's pyramid is a single cell."""


def load_pretrained(class_name: str, weights: Weights, dtype: str, *, allow_offload: bool = False) -> Any:
    """Load `weights` with the transformers class `class_name`, in the precision `dtype`.

    If `allow_offload` is True, the layers that do not fit on the GPU stay in main memory.
    """
    device_map = "auto" if allow_offload and weights.on_gpu else weights.device
    return load_strict(class_name, weights.path, dtype=dtype, device_map=device_map)


def load_checkpoint(weights: Weights, trusted_sha256: str = "") -> dict[str, Any]:
    """Return the tensors of the `.pth` file of `weights`, without the `state_dict` and `module.` wrappers.

    Pickled code in the file runs only if the file's SHA-256 equals `trusted_sha256`.
    """
    import torch

    is_trusted = bool(trusted_sha256) and hash_file(weights.path) == trusted_sha256
    checkpoint = torch.load(weights.path, map_location="cpu", weights_only=not is_trusted)
    return {name.removeprefix("module."): tensor for name, tensor in checkpoint.get("state_dict", checkpoint).items()}


def to_channels_first(images: NDArray[np.uint8], weights: Weights) -> Any:
    """Return `images` as a channels-first tensor on the device of `weights`. It stays 8-bit, to reduce the transfer."""
    import torch

    return torch.from_numpy(images).to(weights.device).movedim(-1, -3).contiguous()


def normalise_images(images: Any, mean: Sequence[float], deviation: Sequence[float]) -> Any:
    """Scale the tensor `images` from 0..255 to 0..1, and normalise each channel by `mean` and `deviation`."""
    from torchvision.transforms.functional import normalize

    return normalize(images / 255, mean, deviation, inplace=True)


def pad_images(images: Any, multiple: int) -> tuple[Any, tuple[Any, slice, slice]]:
    """Pad `images` symmetrically to a multiple of `multiple` by repeating the edges.

    Returns the padded tensor, and the index that removes the padding.
    """
    import torch

    height, width = images.shape[-2:]
    row_padding, column_padding = (max(-side % multiple, _MIN_PADDED_SIDE - side) for side in (height, width))
    top, left = row_padding // 2, column_padding // 2
    padded_images = torch.nn.functional.pad(
        images, (left, column_padding - left, top, row_padding - top), mode="replicate"
    )
    return padded_images, (..., slice(top, top + height), slice(left, left + width))
