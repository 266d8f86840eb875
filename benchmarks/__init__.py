"""Benchmarks of every feature, compared with a baseline and with other tools. See `python -m benchmarks --help`."""

import sys
from pathlib import Path

# The loopback judge server and the synthetic room are in tests/support.
sys.path.append(str(Path(__file__).parents[1] / "tests"))
