"""Mutate one value of a JSON document, so that it remains syntactically valid."""

import gzip
import json

EDGE_CASE_VALUES = [
    *(None, True, 0, -1, 1, 0.5, 1e-320, 1e9, -1e308, 10**9, 10**400, float("nan")),
    *("", " ", "1", "../x", "\0", [], {}),
]
_DESCENT_PROBABILITY = 0.88


def read_document(path):
    """Return the content of the JSON or JSON Lines file at `path`, which may be compressed."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return list(map(json.loads, content.splitlines())) if ".jsonl" in path.name else json.loads(content)


def write_document(path, document):
    """Write `document` to `path` in the format that its suffixes denote."""
    content = "\n".join(map(json.dumps, document if ".jsonl" in path.name else [document])).encode()
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)


def edit_document(path, modify_document):
    """Rewrite the file at `path` after `modify_document` has changed its content in place."""
    modify_document(document := read_document(path))
    write_document(path, document)


def mutate_document(node, rng, replacements=EDGE_CASE_VALUES):
    """Delete a random value below `node`, or replace it with a variant, a sibling or one of `replacements`."""
    key = rng.choice(keys := list(node) if isinstance(node, dict) else range(len(node)))
    if (value := node[key]) and isinstance(value, dict | list) and rng.random() < _DESCENT_PROBABILITY:
        mutate_document(value, rng, replacements)
    elif (sample := rng.random()) < 0.15:
        del node[key]
    elif sample < 0.4:
        list_variants = [value * 2, value[::-1], [0] * len(value)] if isinstance(value, list) else []
        node[key] = json.loads(json.dumps(rng.choice([[value], node[rng.choice(keys)], *list_variants])))
    else:
        node[key] = rng.choice(replacements)
