import pytest

from lookaway import LookawayError
from lookaway.judges import PromptTemplates


@pytest.fixture
def load_override(tmp_path):
    """Return a function that loads prompts in which `data` overrides the template `ask`."""

    def load_prompts(data, file_name="ask.txt"):
        for path, content in {
            tmp_path / "builtin/ask.txt": b"default",
            tmp_path / "override" / file_name: data,
        }.items():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)
        return PromptTemplates(tmp_path / "builtin", tmp_path / "override")

    return load_prompts


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_encoding_and_line_endings_change_neither_the_text_nor_the_hash(load_override, encoding, newline):
    source = "Café\n{{ subject }}\n"
    prompts = load_override(source.replace("\n", newline).encode(encoding))
    assert prompts.render("ask", subject="{{ 1 }}") == "Café\n{{ 1 }}"
    assert prompts.provenance == load_override(source.encode()).provenance


@pytest.mark.parametrize("data", [b"", b"\n", "".encode("utf-8-sig"), "\r\n".encode("utf-16")])
def test_empty_template_with_an_upper_case_extension_is_accepted(load_override, data):
    assert load_override(data, "ask.TXT").render("ask") == ""


@pytest.mark.parametrize(
    "source",
    ["{{ 1 / 0 }}", "{% include 'x' %}", "{{ ''.__class__.__mro__ }}", "{{", "{{" + "(" * 5000, " " * 2**21],
    ids=lambda source: source[:12],
)
def test_invalid_template_raises_an_error_that_names_the_file(load_override, source):
    with pytest.raises(LookawayError, match=r"override/ask\.txt"):
        load_override(source.encode()).render("ask")
