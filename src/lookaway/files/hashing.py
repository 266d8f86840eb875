"""SHA-256 hashes of files and JSON values."""

import hashlib
import json
from pathlib import Path


def hash_file(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the content of `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(value: object) -> str:
    """Return the hexadecimal SHA-256 of `value`, serialised as compact JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
