"""Read the code blocks of a documentation page, and install the plug-in package that a page defines."""

import os
import re
import shlex
import tomllib
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def list_code_blocks(page_path, language):
    """Return the text of each code block in `language` of the Markdown file at `page_path`."""
    blocks = CODE_BLOCK.findall(page_path.read_text(encoding="utf-8"))
    return [code for block_language, code in blocks if block_language == language]


def list_commands(page_path):
    """Return the arguments of each `lookaway` command in the shell blocks of the page, without the program name."""
    lines = "".join(list_code_blocks(page_path, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("lookaway ")]


def write_named_files(page_path, directory):
    """Save in `directory` each code block of the page whose first line is a comment with a file name."""
    for _, code in CODE_BLOCK.findall(page_path.read_text(encoding="utf-8")):
        if match := re.match(r"# (\w+\.\w+)\n", code):
            (directory / match[1]).write_text(code, encoding="utf-8")


def install_plugin_package(page_path, site_directory, monkeypatch):
    """Install the page's Python blocks as `my_package`, with the entry points of its TOML block."""
    entry_points = tomllib.loads("".join(list_code_blocks(page_path, "toml")))["project"]["entry-points"]
    sections = [
        f"[{group}]\n" + "".join(f"{name} = {target}\n" for name, target in targets.items())
        for group, targets in entry_points.items()
    ]
    (metadata_directory := site_directory / "my_package-1.dist-info").mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("".join(sections))
    (site_directory / "my_package.py").write_text("\n".join(list_code_blocks(page_path, "python")))
    monkeypatch.syspath_prepend(site_directory)
    monkeypatch.setenv("PYTHONPATH", str(site_directory), prepend=os.pathsep)
