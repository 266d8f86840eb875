"""Select the device that networks run on, and query its GPUs and memory."""

import os
import re

from lookaway.errors import LookawayError, UsageError
from lookaway.weights import MODELS_EXTRA

GB = 10**9


def select_device(device: str | None, *, is_official: bool, is_remote: bool) -> str:
    """Validate and return `device`, or return the default device if it is None.

    The official profile (`is_official`) defaults to the GPUs. The portable profile defaults to the CPU, so that it
    gives the same numbers on every machine. With `is_remote`, workers run on a cluster, whose GPUs are not checked.
    """
    if device is None:
        return "cuda" if is_official and (is_remote or count_gpus()) else "cpu"
    if not re.fullmatch(r"cpu|cuda(:[0-9]+)?", device):
        raise UsageError(f"--device must be cpu, cuda (every GPU) or cuda:N (one GPU), got {device!r}")
    if not is_remote:
        list_gpu_ids(device)
    return device


def count_gpus() -> int:
    """Return the number of GPUs that PyTorch sees, or 0 if PyTorch is not installed."""
    if MODELS_EXTRA.find_missing_modules():
        return 0
    import torch

    return int(torch.cuda.device_count())


def list_gpu_ids(device: str) -> list[str]:
    """Return the `CUDA_VISIBLE_DEVICES` ids of the GPUs of `device`. Raises `LookawayError` if it has none."""
    if device == "cpu":
        return []
    MODELS_EXTRA.check_installed(f"--device {device}")
    # A job scheduler may have allocated only some of the machine's GPUs to this process.
    allocated_ids, gpu_count = os.environ.get("CUDA_VISIBLE_DEVICES"), count_gpus()
    visible_ids = allocated_ids.split(",")[:gpu_count] if allocated_ids else list(map(str, range(gpu_count)))
    index = device.partition(":")[2]
    if selected_ids := visible_ids[int(index) : int(index) + 1] if index else visible_ids:
        return selected_ids
    raise LookawayError(f"--device {device}: PyTorch sees {gpu_count} GPUs; run `lookaway doctor` for details")


def get_total_memory(device: str) -> int:
    """Return the total memory of `device` in bytes, on the machine that makes this call."""
    if device == "cpu":
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    import torch

    return int(torch.cuda.get_device_properties(0).total_memory)
