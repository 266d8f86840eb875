"""Read the tensors of a TorchScript archive, the format of OpenAI's CLIP weights. PyTorch 2.16 no longer loads it."""

import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

_STORAGE_DTYPES = {
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "FloatStorage": "float32",
    "DoubleStorage": "float64",
    "IntStorage": "int32",
    "LongStorage": "int64",
    "BoolStorage": "bool",
}


def read_torchscript_tensors(path: Path) -> dict[str, Any]:
    """Return the tensors of the archive at `path` on the CPU, named as in its `state_dict`. None of its code is run.

    Raises:
        ValueError: The file is a ZIP file, but not a TorchScript archive.
        pickle.UnpicklingError: The archive contains an object that is neither a module nor a tensor.
    """
    with zipfile.ZipFile(path) as archive:
        root = archive.namelist()[0].partition("/")[0]
        if f"{root}/constants.pkl" not in archive.namelist():
            raise ValueError("it is not a TorchScript archive")
        with archive.open(f"{root}/data.pkl") as file:
            return dict(_iterate_tensors(_ArchiveUnpickler(file, archive, root).load()))


class _ScriptModule:
    """Receives the attributes of a module of any class."""


class _ArchiveUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], archive: zipfile.ZipFile, root: str) -> None:
        super().__init__(file)
        self._archive, self._root = archive, root

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "__torch__":
            return _ScriptModule
        if module == "torch" and name in _STORAGE_DTYPES:
            return _STORAGE_DTYPES[name]
        if module == "torch.jit._pickle":  # These functions only attach a static type to a list or a dictionary.
            return lambda container, *_: container
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda storage, offset, size, stride, *_: storage.as_strided(size, stride, offset)
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        raise pickle.UnpicklingError(f"it holds an object of the unsupported type {module}.{name}")

    def persistent_load(self, storage_id: Any) -> Any:
        import torch

        _, dtype_name, key, *_ = storage_id
        content = bytearray(self._archive.read(f"{self._root}/data/{key}"))
        return torch.frombuffer(content, dtype=getattr(torch, dtype_name))


def _iterate_tensors(module: _ScriptModule, prefix: str = "") -> Iterator[tuple[str, Any]]:
    import torch

    for name, value in vars(module).items():
        if isinstance(value, _ScriptModule):
            yield from _iterate_tensors(value, f"{prefix}{name}.")
        elif isinstance(value, torch.Tensor):
            yield prefix + name, value
