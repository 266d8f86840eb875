"""A headless OpenGL context, on a GPU or on Mesa's software driver."""

import importlib
import sys
from contextlib import suppress
from functools import cache

import moderngl

from lookaway.errors import LookawayError

_INSTALL_HINT = (
    "Install a GPU driver with EGL, or Mesa's software driver: `apt-get install libegl1 libgl1 libgl1-mesa-dri` on "
    "Debian and Ubuntu, `dnf install mesa-libEGL mesa-libGL mesa-dri-drivers` on Fedora"
)


@cache
def open_context() -> moderngl.Context:
    """Return the process's OpenGL context, creating it on the first call. Use it only on the creating thread.

    Raises `LookawayError` if headless OpenGL 3.3 is unavailable.
    """
    # Mesa's software driver exports its LLVM symbols globally. Triton would bind to them and crash if loaded later.
    with suppress(ImportError):
        importlib.import_module("triton")
    # The unversioned library names are installed only by the development packages.
    egl_settings = {"backend": "egl", "libgl": "libGL.so.1", "libegl": "libEGL.so.1"} if sys.platform == "linux" else {}
    try:
        return moderngl.create_context(require=330, standalone=True, **egl_settings)  # type: ignore[arg-type]
    except Exception as error:  # moderngl raises no more specific type.
        raise LookawayError(f"rendering requires headless OpenGL 3.3 ({error}). {_INSTALL_HINT}") from None
