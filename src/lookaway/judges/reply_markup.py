"""Finds the delimited blocks of a reply, such as `<think>...</think>`, by the syntax of their delimiters."""

import re
from collections import Counter
from dataclasses import dataclass

_DELIMITER = re.compile(
    r"<\|\w{1,20}\|>\w{1,20}<\|message\|>"
    r"|<[/|\uff5c]{0,2}[^\W\d][\w:.▁-]{0,40}(?: \w++=[^<>\n]{1,60})?[|\uff5c]?>"
    r"|[◁⟦]/?[^\W\d][\w ]{0,30}[▷⟧]"
    r"|\[/[^\W\d][\w ]{0,30}\]|\[[A-Z_]{5,30}\]"
)
_OTHER_MARKUP = re.compile(r"```(?:[a-z]++(?=\s*+[\n{])|json)?|\\\w++(?=\{)|</?[a-z]{1,2} ?/?>", re.IGNORECASE)
_LABELLED_FENCE = re.compile(r"```(\w++)(.*?)(?:```|\Z)", re.DOTALL)
_END_TOKEN = re.compile(r"(?<![a-z])end(?![a-z])", re.IGNORECASE)
_REASONING_NAME = re.compile(r"think|thought|reason|draft|scratch|analysis<", re.IGNORECASE)
_WORD = re.compile(r"\w")


@dataclass
class Block:
    """The range of a reply from an opening delimiter to the end of its closing delimiter."""

    start: int
    end: int
    opening: str
    """The opening delimiter, or the closing one if a chat template has consumed the opening one."""
    is_closed: bool = False
    is_tentative: bool = False
    """True if the only delimiter may be a word of a sentence (`<image> shows`) or the end of the turn."""

    @property
    def is_token(self) -> bool:
        """True for a special token such as `<|assistant|>`, whose block needs no closing delimiter."""
        return _is_token(self.opening)

    @property
    def has_reasoning_name(self) -> bool:
        """True if the name declares reasoning. Only the name distinguishes `<think>{...}</think>` from a wrapper."""
        return _REASONING_NAME.search(self.opening) is not None


def blank_markup(text: str) -> str:
    """Return `text` with its delimiters and code fences replaced by line breaks, so that all offsets are preserved."""
    for pattern in (_OTHER_MARKUP, _DELIMITER):
        text = pattern.sub(lambda match: "\n" * len(match[0]), text)
    return text


def find_blocks(text: str) -> list[Block]:
    """Return the blocks of `text`, ordered by their start. An unclosed block extends to the end of `text`."""
    fences = (Block(*match.span(), match[1], is_closed=True) for match in _LABELLED_FENCE.finditer(text))
    blocks = [fence for fence in fences if fence.has_reasoning_name]
    stack: list[Block] = []
    open_counts: Counter[str] = Counter()
    previous_end, text_end = 0, len(text.rstrip())

    def close_blocks(name: str | None, end: int) -> None:
        """Close the open blocks up to the innermost one called `name`, or all of them if `name` is None."""
        while stack:
            block = stack.pop()
            block_name = _get_name(block.opening)
            open_counts[block_name] -= 1
            block.end, block.is_closed = end, block_name == name or not block.is_tentative
            if block_name == name:
                block.is_tentative = False
                return

    for match in _DELIMITER.finditer(_OTHER_MARKUP.sub(lambda markup: " " * len(markup[0]), text)):
        delimiter, name = match[0], _get_name(match[0])
        has_slash = "/" in delimiter[:3]
        has_closing_pipe = delimiter.endswith("|>") and not _is_token(delimiter)
        is_repeated = bool(stack) and not stack[-1].is_tentative and _get_name(stack[-1].opening) == name
        if has_slash or has_closing_pipe or _END_TOKEN.search(delimiter) or (is_repeated and not _is_token(delimiter)):
            if (has_slash or has_closing_pipe) and not open_counts[name]:
                is_end_of_turn = has_closing_pipe and match.end() == text_end
                blocks.append(Block(previous_end, match.end(), delimiter, not is_end_of_turn, is_end_of_turn))
            close_blocks(name if open_counts[name] else None, match.end())
            previous_end = match.end()
            continue
        if _is_token(delimiter) and stack and stack[-1].is_token:
            close_blocks(_get_name(stack[-1].opening), match.start())
        stack.append(Block(match.start(), len(text), delimiter, is_tentative=_is_used_as_word(text, match)))
        blocks.append(stack[-1])
        open_counts[name] += 1
    return sorted(blocks, key=lambda block: block.start)


def strip_reasoning(reply: str, answer_pattern: re.Pattern[str] = _WORD) -> str:
    """Return the text of `reply` after its reasoning and without markup, for an answer that is free text.

    A block is reasoning if it is unclosed, if its name says so, or if `answer_pattern` matches after it.
    """
    text = blank_markup(reply)
    answer_start = max((match.start() for match in answer_pattern.finditer(text)), default=-1)
    reasoning_ends = [
        block.end
        for block in find_blocks(reply)
        if block.has_reasoning_name
        or (not block.is_tentative and (block.end <= answer_start or not (block.is_closed or block.is_token)))
    ]
    return text[max(reasoning_ends, default=0) :]


def _is_token(delimiter: str) -> bool:
    return delimiter[1:2] in ("|", "\uff5c") and delimiter[-2] == delimiter[1]


def _get_name(delimiter: str) -> str:
    """Return the letters of the first word of `delimiter`, so that `<unused94>` pairs with `<unused95>`."""
    return re.sub(r"[\W\d]", "", delimiter.partition(" ")[0]).lower()


def _is_used_as_word(text: str, delimiter: re.Match[str]) -> bool:
    """Return whether `delimiter` is inside a sentence, or is the label of a line, as in `<image> shows ice`."""
    is_inside_sentence = re.fullmatch(r"[\w:,] ", text[max(0, delimiter.start() - 2) : delimiter.start()])
    return bool(
        is_inside_sentence or re.match(r" (?:\0|[^\0\n]*+(?!\0))", text[delimiter.end() : delimiter.end() + 200])
    )
