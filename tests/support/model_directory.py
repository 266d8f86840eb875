"""Create the directory of a fake video model, with its `models.yaml`."""

import shlex
import shutil
import sys
from pathlib import Path

import yaml

_PYTHON = shlex.quote(sys.executable)
_FAKE_TORCHRUN = f"""#!/bin/bash
while [[ $1 == --* ]]; do export LAUNCH="$LAUNCH $1"; shift; done
exec {_PYTHON} "$@"
"""


def create_model_directory(directory, **entry):
    """Write the model `m` with the given `entry` keys into `directory`, and return the path of its `models.yaml`."""
    directory.mkdir(exist_ok=True)
    for name in ("video_model.py", "room.py"):
        shutil.copy(Path(__file__).with_name(name), directory)
    (directory / "run.sh").write_text(f'exec {_PYTHON} video_model.py "$@"\n')
    (directory / "torchrun").write_text(_FAKE_TORCHRUN)
    (directory / "torchrun").chmod(0o755)
    (directory / "models.yaml").write_text(yaml.safe_dump({"models": {"m": {"type": "local"} | entry}}))
    return directory / "models.yaml"
