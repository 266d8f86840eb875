"""The documentation's links resolve, its commands use existing flags, and its generated pages are current."""

import re
import runpy
from collections import Counter
from functools import cache
from urllib.parse import unquote

import pytest
from support.documentation import CODE_BLOCK, REPOSITORY_ROOT, list_commands

DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
PAGE_PATHS = [
    *(REPOSITORY_ROOT / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")),
    *sorted(DOCS_DIRECTORY.glob("*.md")),
]


@pytest.fixture(scope="module")
def reference_script():
    return runpy.run_path(str(REPOSITORY_ROOT / "scripts/generate_reference.py"))


def read_prose(page_path):
    return CODE_BLOCK.sub("", page_path.read_text(encoding="utf-8"))


def list_relative_links(page_path):
    """Return the resolved path and the anchor of each link in the page that has no URL scheme."""
    targets = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", read_prose(page_path)))
    return [
        ((page_path.parent / path).resolve() if path else page_path, anchor)
        for path, _, anchor in (unquote(target).partition("#") for target in targets)
    ]


@cache
def collect_anchors(page_path):
    """Return the anchors that GitHub derives from the page's headings. A repeated heading gets a numeric suffix."""
    headings = re.findall(r"^#+ (.+)$", read_prose(page_path), re.MULTILINE)
    titles = (re.sub(r"\]\([^)]*\)", "", heading).lower() for heading in headings)
    counts = Counter(re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles)
    return {f"{anchor}-{index}" if index else anchor for anchor, count in counts.items() for index in range(count)}


def test_relative_links_and_anchors_resolve():
    links = [(page_path, *link) for page_path in PAGE_PATHS for link in list_relative_links(page_path)]
    broken_links = [
        f"{page_path.name} -> {target_path.name}#{anchor}"
        for page_path, target_path, anchor in links
        if not target_path.exists() or (anchor and anchor not in collect_anchors(target_path))
    ]
    assert len(links) > len(PAGE_PATHS)
    assert not broken_links, "\n".join(broken_links)


@pytest.mark.parametrize("contents_page", ["README.md", "docs/index.md"])
def test_table_of_contents_links_to_every_page(contents_page):
    contents_path = (REPOSITORY_ROOT / contents_page).resolve()
    linked_paths = {contents_path, *(path for path, _ in list_relative_links(contents_path))}
    assert [path.name for path in DOCS_DIRECTORY.glob("*.md") if path.resolve() not in linked_paths] == []


def test_documented_commands_use_only_existing_flags(reference_script):
    build_context, unknown_flags = cache(reference_script["build_command_context"]), []
    # The suite in extending.md is a plug-in, and tests/test_extending.py runs its commands.
    for page_path in (path for path in PAGE_PATHS if path.name != "extending.md"):
        for command_name, *arguments in list_commands(page_path):
            context = build_context(command_name, *(name for name in arguments[:1] if name.isalpha()))
            valid_flags = {flag for parameter in context.command.get_params(context) for flag in parameter.opts}
            flags = {argument.partition("=")[0] for argument in arguments if argument.startswith("--")}
            unknown_flags += [f"{page_path.name}: {command_name} {flag}" for flag in flags - valid_flags]
    assert unknown_flags == []


def test_generated_reference_pages_are_current(reference_script):
    for path, expected_text in reference_script["render_reference_pages"]().items():
        assert path.read_text(encoding="utf-8") == expected_text, f"run scripts/generate_reference.py to update {path}"


def test_every_worldfoundry_variable_is_documented():
    variable_pattern = re.compile(r"WORLDFOUNDRY_[A-Z_]+")
    source = "".join(path.read_text() for path in (REPOSITORY_ROOT / "src/lookaway/cli").glob("*.py"))
    documented_names = set(variable_pattern.findall(read_prose(DOCS_DIRECTORY / "runs.md")))
    assert documented_names and set(variable_pattern.findall(source)) == documented_names
