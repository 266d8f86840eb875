"""Locates the final answer in a reply that may also contain reasoning, drafts, corrections and examples.

A statement is a complete JSON object, or a line such as `VERDICT: no`. Only the last statement can be the answer, and
only if its position shows that it is final. Statements are compared on the fields that decide a score.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, get_args

from pydantic import BaseModel, ValidationError

from lookaway.fields import CoercedText
from lookaway.files import format_validation_error
from lookaway.judges.reply_markup import Block, blank_markup, find_blocks, strip_reasoning
from lookaway.judges.reply_wording import is_contradicted, is_withdrawn

EMPTY_REPLY = "the reply is empty"

_MAX_OBJECT_COUNT = 1000
"""Bounds the number of decoding attempts, which keeps the parsing time linear in the reply length."""
_CONTEXT_LENGTH = 300

_OBJECT_START = re.compile(r'\{\s*+"')
_INCOMPLETE_STATEMENT = re.compile(r"""\{\s*+(?:["']|\w++\s*+:|\Z)|:[\s*]*+\Z""")
_ENCLOSING_JSON = re.compile(r'"\s*+:[\s\[]*+\Z')
_LABELLED_LINE = re.compile(r"^(?=([^:\n\0]{1,60}+):([\s*_]*+[^\n\0]*+))", re.MULTILINE)
_LIST_NUMBER = re.compile(r"^[ *]*+(\d{1,3})[.)] ", re.MULTILINE)
_CORRECTION_END = re.compile(
    r"(?:\A[^\w,]*+|[.!?。]\W{0,20}|\b(?:final(?: \w+)?|correction|corrected(?: \w+)?)\**:\W{0,20})\Z", re.IGNORECASE
)
"""Matches the text between two statements unless the second one is part of a sentence, which may only quote it."""

type _ProseParser = Callable[[str], dict[str, Any] | None]


class UnreadableReplyError(Exception):
    """The reply contains no valid answer. The message is sent back to the judge with the next attempt."""


class ParsedReply[Answer: BaseModel](NamedTuple):
    """The final answer of a reply."""

    answer: Answer
    needs_confirmation: bool
    """True if the structure of the reply does not rule out that its free text withdraws the answer."""


class _Statement(NamedTuple):
    start: int
    end: int
    data: dict[str, Any]
    label: str = ""
    """The label of a prose statement, such as `VERDICT`. It is empty for a JSON object."""


def parse_reply[Answer: BaseModel](reply: str, answer_type: type[Answer]) -> ParsedReply[Answer]:
    """Return the final answer in `reply`, validated against `answer_type`.

    An answer that is not JSON is converted by `answer_type.from_prose`, if that method exists.
    Raises `UnreadableReplyError` if the final answer is missing, ambiguous or invalid.
    """
    if not reply.strip():
        raise UnreadableReplyError(EMPTY_REPLY)
    parse_prose: _ProseParser = getattr(answer_type, "from_prose", lambda _: None)
    objects = _find_json_objects(reply)
    masked_reply = _mask_statements(reply, objects)
    text = blank_markup(masked_reply)
    statements = sorted([*objects, *_find_prose_statements(text, parse_prose)], key=lambda statement: statement.start)
    if not statements:
        if (data := parse_prose(strip_reasoning(reply))) is None:
            raise UnreadableReplyError("the reply contains no complete JSON object")
        return ParsedReply(_validate_answer(data, answer_type), needs_confirmation=False)

    last_statement = statements[-1]
    free_text = _mask_statements(text, statements)
    if last_statement.label:  # The other fields of a prose answer, such as `EXPLANATION: ...`, belong to that answer.
        field_line = rf"(?im)^[ *#_-]*+(?:{'|'.join(answer_type.model_fields)})[*_]*+:.*"
        free_text = re.sub(field_line, lambda line: " " * len(line[0]), free_text)
    word_offsets = [word.start() for word in re.finditer(r"[^\W_]+", free_text)]

    def has_free_text(start: int, end: int) -> bool:
        return bisect_left(word_offsets, start) < bisect_left(word_offsets, end)

    blocks = find_blocks(masked_reply)
    reasoning_ends = [
        block.end
        for block in blocks
        if block.is_closed
        and block.end <= last_statement.start
        and (block.has_reasoning_name or has_free_text(block.start, block.end))
    ]
    answer_start = max(reasoning_ends, default=0)
    enclosing_blocks = [block for block in blocks if block.start <= last_statement.start < block.end]
    _check_outside_reasoning(enclosing_blocks, has_free_text, follows_reasoning=bool(reasoning_ends))

    data = (
        (parse_prose(text[answer_start:].replace("\0", "").strip()) or {})
        if last_statement.label
        else last_statement.data
    )
    answer = _validate_answer(data, answer_type)
    scored_values = _get_scored_values(answer)
    _check_not_revised(reply, text, last_statement, answer_start, scored_values)

    has_trailing_text = has_free_text(last_statement.end, len(reply))
    earlier_statements = [statement for statement in statements[:-1] if statement.start >= answer_start]
    conflict = _find_last_conflict(earlier_statements, answer_type, scored_values)
    if conflict is not None:
        successor = statements[statements.index(conflict) + 1]
        if has_trailing_text or not _CORRECTION_END.search(" ".join(text[conflict.end : successor.start].split())):
            raise UnreadableReplyError("the reply contains different answers, and none is clearly the final one")
    is_inside_sentence = re.search(
        r"[\w,] *+\Z", text[max(0, last_statement.start - _CONTEXT_LENGTH) : last_statement.start]
    )
    is_block_ambiguous = any(block.is_tentative or has_free_text(block.start, block.end) for block in enclosing_blocks)
    return ParsedReply(answer, bool(has_trailing_text or conflict or is_inside_sentence or is_block_ambiguous))


def _check_outside_reasoning(
    enclosing_blocks: list[Block], has_free_text: Callable[[int, int], bool], *, follows_reasoning: bool
) -> None:
    """Raise `UnreadableReplyError` if the blocks around the last statement are reasoning and not a mere wrapper.

    A wrapper is closed, and contains nothing but the statement unless the reasoning has already ended.
    """
    blocks = [block for block in enclosing_blocks if not block.is_tentative]
    if (
        any(block.has_reasoning_name for block in enclosing_blocks)
        or any(not block.is_closed and not block.is_token for block in blocks)
        or (blocks and not follows_reasoning and has_free_text(blocks[-1].start, blocks[-1].end))
    ):
        raise UnreadableReplyError("the reply has no answer after its reasoning")


def _check_not_revised(
    reply: str, text: str, last_statement: _Statement, answer_start: int, scored_values: dict[str, Any]
) -> None:
    """Raise `UnreadableReplyError` if the surrounding text marks `last_statement` as a fragment, draft or example.

    `text` is `reply` without JSON objects and markup, and `answer_start` is the offset at which the reasoning ends.
    """
    leading_text, trailing_text = text[answer_start : last_statement.start], text[last_statement.end :]
    introduction = leading_text[-_CONTEXT_LENGTH:]
    is_nested = _OBJECT_START.search(leading_text) and trailing_text.count("}") > trailing_text.count("{")
    if is_nested or _ENCLOSING_JSON.search(introduction) or _INCOMPLETE_STATEMENT.search(trailing_text):
        raise UnreadableReplyError("the last answer in the reply is incomplete or invalid")
    previous_numbers, next_number = _LIST_NUMBER.findall(leading_text), _LIST_NUMBER.search(trailing_text)
    if previous_numbers and next_number and int(next_number[1]) == int(previous_numbers[-1]) + 1:
        raise UnreadableReplyError("the last answer in the reply is an intermediate step of a numbered list")
    is_contradiction = is_contradicted(trailing_text, scored_values)
    if last_statement.label:
        trailing_text = text[last_statement.start :].partition(":")[2]
        is_contradiction |= re.search(rf"(?i)\b{re.escape(last_statement.label)}[\s*_]*+:", trailing_text) is not None
    if is_contradiction or is_withdrawn(introduction, reply[last_statement.start : last_statement.end], trailing_text):
        raise UnreadableReplyError("the text around the answer contradicts or withdraws it")


def _find_last_conflict(
    statements: list[_Statement], answer_type: type[BaseModel], scored_values: dict[str, Any]
) -> _Statement | None:
    """Return the last of `statements` that is a valid answer with other `scored_values`, or None."""
    for statement in statements[::-1]:
        with suppress(UnreadableReplyError):
            if _get_scored_values(_validate_answer(statement.data, answer_type)) != scored_values:
                return statement
    return None


def _validate_answer[Answer: BaseModel](data: dict[str, Any], answer_type: type[Answer]) -> Answer:
    try:
        # Encoding replaces lone surrogates, which could not be written to the store.
        answer = answer_type.model_validate_json(json.dumps(data, ensure_ascii=False).encode(errors="replace"))
    except ValidationError as error:
        raise UnreadableReplyError(format_validation_error(error)) from None
    except RecursionError:
        raise UnreadableReplyError("the reply is nested too deeply") from None
    if not answer.model_fields_set:  # Any object validates against a model whose fields all have defaults.
        raise UnreadableReplyError("the JSON object has none of the requested fields")
    return answer


def _get_scored_values(answer: BaseModel) -> dict[str, Any]:
    """Return the values of `answer` that are not free text, by dotted path, or all values if it has only text."""
    return dict(_iterate_non_prose_values(answer, "")) or answer.model_dump()


def _iterate_non_prose_values(model: BaseModel, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, field in type(model).model_fields.items():
        if isinstance(value := getattr(model, name), BaseModel):
            yield from _iterate_non_prose_values(value, f"{prefix}{name}.")
        elif get_args(CoercedText)[1] not in field.metadata and CoercedText not in get_args(field.annotation):
            yield prefix + name, value


def _find_prose_statements(text: str, parse_prose: _ProseParser) -> list[_Statement]:
    """Return the `LABEL: value` lines of `text` that `parse_prose` accepts because of their label."""
    statements = []
    for line in _LABELLED_LINE.finditer(text):
        label, value = line.groups()
        if (data := parse_prose(f"{label}:{value}")) is not None and parse_prose(f":{value}") is None:
            statements.append(_Statement(line.start(), line.end(2), data, label.strip(" \t*_#>-")))
    return statements


def _mask_statements(text: str, statements: Iterable[_Statement]) -> str:
    """Return `text` with each character of `statements` replaced by NUL, so that all offsets are preserved."""
    characters = list(text)
    for statement in statements:
        characters[statement.start : statement.end] = "\0" * (statement.end - statement.start)
    return "".join(characters)


def is_json_object(text: str) -> bool:
    """Return whether `text` is exactly one JSON object, optionally in a code fence."""
    try:
        return isinstance(json.loads(text.strip().strip("`").removeprefix("json"), strict=False), dict)
    except ValueError, RecursionError:
        return False


def _find_json_objects(text: str) -> list[_Statement]:
    """Return the complete JSON objects of `text` in order, without those nested in another complete object."""
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=_merge_duplicate_keys)
    objects: list[_Statement] = []
    offset = 0
    for _ in range(_MAX_OBJECT_COUNT + 1):
        if (match := _OBJECT_START.search(text, offset)) is None:
            return objects
        try:
            data, offset = decoder.raw_decode(text, match.start())
            objects.append(_Statement(match.start(), offset, data))
        except json.JSONDecodeError as error:
            # An unterminated string in an abandoned draft consumes the opening brace of the next object.
            offset = max(match.start() + 1, text.rfind("{", match.start(), error.pos))
        except ValueError, RecursionError:
            raise UnreadableReplyError("the reply is nested too deeply or contains too long a number") from None
    raise UnreadableReplyError(f"the reply contains more than {_MAX_OBJECT_COUNT:,} JSON objects")


def _merge_duplicate_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Combine conflicting values of one key into a list, which fails validation as a verdict."""
    data: dict[str, Any] = {}
    for key, value in pairs:
        data[key] = [data[key], value] if key in data and data[key] != value else value
    return data
