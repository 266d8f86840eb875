"""JSON and YAML files are parsed in all common encodings, and rejected quickly if they exceed a limit."""

import errno
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from lookaway import LookawayError
from lookaway.files import decode_struct, files_below, read_json, read_yaml, resolve_input_path, walk_directory
from lookaway.files.parsing import MAX_DEPTH, MAX_JSON_BYTES, MAX_YAML_BYTES


@pytest.fixture
def parse_text(tmp_path):
    def write_and_read(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return (read_yaml if name.endswith(".yaml") else read_json)(tmp_path / name)

    return write_and_read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_unicode_encodings_give_the_same_value(parse_text, encoding):
    assert parse_text("a.json", '{"a": "é"}\r\n', encoding) == parse_text("a.yaml", "a: é\r\n", encoding) == {"a": "é"}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.json", '[NaN, -Infinity, "\\ud83d", "\\ud83d\\ude00"]', ["NaN", "-Infinity", "?", "😀"]),
        ("a.yaml", "[007, no, .nan, 1:30, !!bool x, !!timestamp y, ~]", ["007", "no", ".nan", "1:30", "x", "y", None]),
        ("a.yaml", "- &a {x: 1, y: 2}\n- {<<: *a, y: 3}", [{"x": "1", "y": "2"}, {"x": "1", "y": "3"}]),
        ("a.yaml", "[a, b, a, {a: a, b: a}]", ["a", "b", "a", {"a": "a", "b": "a"}]),
    ],
)
def test_special_scalars_and_aliases_are_parsed_to_plain_values(parse_text, name, text, expected):
    assert parse_text(name, text) == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", '{"x": {"a": 1, "b": 2, "a": 3}}', "the key 'a' is given twice"),
        ("a.yaml", "x:\n  a: [1]\n  b: 2\n  'a': 3", "the key 'a' is given twice"),
        ("a.json", "{\u201ca\u201d: 1}", r"line 1 column 2.*found '\\u201c'"),
        ("a.yaml", "é: é\nb:\n\tc: 1", r"line 3.*found '\\t'"),
        ("a.json", '{"a": [', "the file ends there"),
        ("a.json", "\ufeff \n", "the file is empty"),
    ],
)
def test_invalid_file_is_rejected_with_its_name_and_the_cause(parse_text, name, text, cause):
    with pytest.raises(LookawayError, match=f"{name}: .*{cause}"):
        parse_text(name, text)


def test_struct_decoder_reports_a_nan_literal():
    with pytest.raises(LookawayError, match=r"a\.json: .*found 'NaN"):
        decode_struct(list[str | float], '["é", NaN]', "a.json")


def test_legacy_windows_encoding_is_rejected(parse_text):
    with pytest.raises(LookawayError, match="save it as UTF-8"):
        parse_text("a.yaml", "a: café au lait", "cp1252")


@pytest.mark.parametrize("name", ["a.json", "a.yaml"])
def test_nesting_is_accepted_up_to_the_depth_limit(parse_text, name):
    deepest_text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert parse_text(name, deepest_text) == json.loads(deepest_text)
    with pytest.raises(LookawayError, match="64 levels"):
        parse_text(name, f"[{deepest_text}]")


def test_yaml_dump_with_many_aliases_is_accepted(parse_text):
    shared_arguments = [f"--option-{number}" for number in range(20)]
    models = {f"model-{number}": {"extra_args": shared_arguments} for number in range(300)}
    assert (text := yaml.safe_dump(models)).count("*id001") == 299 and parse_text("a.yaml", text) == models


def test_windows_separators_and_decomposed_accents_are_resolved(tmp_path):
    (file := tmp_path / "clips/é.mp4").parent.mkdir()
    file.touch()
    assert (
        resolve_input_path(" .\\clips\\e\u0301.mp4", tmp_path).samefile(file)
        and resolve_input_path(str(file), tmp_path / "x") == file
    )
    assert str(resolve_input_path("D:\\clips\\a.mp4", tmp_path)) == "D:/clips/a.mp4"


def test_symlinks_are_followed_without_cycles(tmp_path, monkeypatch):
    for name in ("root/a/1.JSON", "root/__MACOSX/2.json", "root/.hidden/3.json", "other/4.json"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    for link, target in {"root/b": "other", "other/back": "root", "root/a/up": "."}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    monkeypatch.chdir(tmp_path / "other")
    assert [file.as_posix() for file in files_below(Path("../root"), ".json")] == [
        "../root/a/1.JSON",
        "../root/b/4.json",
    ]


def test_unreadable_directory_is_an_error_when_results_are_listed(tmp_path, monkeypatch):
    (tmp_path / "unreadable").mkdir()

    def fail_on_unreadable(path, original_scandir=os.scandir):
        if str(path).endswith("unreadable"):  # File permissions have no effect on the root user.
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return original_scandir(path)

    monkeypatch.setattr(os, "scandir", fail_on_unreadable)
    assert len(list(walk_directory(tmp_path))) == 1
    with pytest.raises(LookawayError, match="unreadable: Permission denied"):
        files_below(tmp_path, ".json")


RESOURCE_LIMITED_READER = """
import resource, sys
from pathlib import Path
from lookaway.errors import LookawayError
from lookaway.files import read_json, read_yaml

resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in map(Path, sys.argv[1:]):
    try:
        (read_yaml if path.suffix == ".yaml" else read_json)(path)
    except LookawayError as error:
        print(error)
"""


def build_alias_chain(length, template):
    """Return YAML with `length` anchors, each of which is `template` with `*` as an alias of the previous one."""
    lines = (f"a{index + 1}: &a{index + 1} {template.replace('*', f'*a{index}')}\n" for index in range(length))
    return "a0: &a0 {x: y}\n" + "".join(lines)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_oversized_inputs_are_rejected_within_a_memory_limit(tmp_path):
    contents = {
        "deep.json": ("[" * 10**7, "64 levels"),
        "deep.yaml": ("[" * 10**6, "nest"),
        "indented.yaml": ("- " * 10**5, "64 levels"),
        "chained.yaml": (build_alias_chain(100, "[*]"), "64 levels"),
        "doubled.yaml": (build_alias_chain(60, "[*, *]"), "limit of 4 MB"),
        "merged.yaml": (build_alias_chain(60, "{<<: [*, *]}"), "limit of 4 MB"),
        "wide.yaml": (f"a: &a {'x' * 10**5}\nb: [{'*a, ' * 10**5}]", "limit of 4 MB"),
        "digits.json": ("1" * 10**7, "limit"),
    }
    causes = {name: cause for name, (_, cause) in contents.items()}
    for name, (text, _) in contents.items():
        (tmp_path / name).write_text(text)
    for name, size in {"big.json": MAX_JSON_BYTES, "big.yaml": MAX_YAML_BYTES}.items():
        (tmp_path / name).touch()
        os.truncate(tmp_path / name, size + 1)
        causes[name] = f"limit of {size >> 20} MB"
    (tmp_path / "compressed.json.gz").write_bytes(gzip.compress(b" " * 2**22) * 1000)
    os.mkfifo(tmp_path / "pipe.json")
    (tmp_path / "device.yaml").symlink_to("/dev/zero")
    causes |= {"compressed.json.gz": "limit of 256 MB", "pipe.json": "not a regular", "device.yaml": "not a regular"}
    result = subprocess.run(
        [sys.executable, "-c", RESOURCE_LIMITED_READER, *(tmp_path / name for name in causes)],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    for (name, cause), line in zip(causes.items(), result.stdout.splitlines(), strict=True):
        assert line.startswith(f"{tmp_path / name}: ") and cause in line
