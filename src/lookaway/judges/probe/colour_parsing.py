"""Extracts the colours from a probe reply, and infers the cause of an incorrect sequence."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise, takewhile

from pydantic import BaseModel

from lookaway.judges.probe.patterns import PALETTE, Colours
from lookaway.judges.reply_markup import strip_reasoning

GREY_NAMES = frozenset({"grey", "gray"})

_OTHER_COLOURS = GREY_NAMES | {"black", "white", "orange", "purple", "pink", "brown", "cyan", "magenta", "violet"}
_LIST_WORDS = frozenset({*PALETTE, *_OTHER_COLOURS, "and", "then", "lime"})
_COLOUR_NAME = re.compile(rf"\b(?:{'|'.join([*PALETTE, *_OTHER_COLOURS])})\b", re.IGNORECASE)


class ColourReading(BaseModel):
    """The colours that one clip showed and those that the judge named. The field names are stored."""

    shown: Colours
    read: Colours
    other_colours: Colours
    """The named colours that are not in the palette."""
    input_tokens: int | None

    @property
    def is_correct(self) -> bool:
        return self.read == self.shown

    @property
    def is_in_order(self) -> bool:
        """True if at least two colours were named in the correct order. A weak model omits or repeats colours."""
        named_colours = [colour for colour in dict.fromkeys(self.read) if colour in self.shown]
        return len(named_colours) > 1 and named_colours == [colour for colour in self.shown if colour in named_colours]

    @property
    def missed_indices(self) -> set[int]:
        return {index for index, colour in enumerate(self.shown) if colour not in self.read}

    def __str__(self) -> str:
        return f"shown {', '.join(self.shown)}; read {', '.join(self.read + self.other_colours[:3]) or 'no colour'}"


def extract_final_text(reply: str) -> str:
    """Return the lower-case text of `reply` after its reasoning, or "" if there is none."""
    return strip_reasoning(reply, _COLOUR_NAME).strip().lower()


def is_colour_list(text: str) -> bool:
    """Return whether the lower-case `text` consists only of colour names and conjunctions."""
    words = set(re.findall(r"\w+", text))
    return bool(words) and words <= _LIST_WORDS


def parse_colours(reply: str, *, is_still_last: bool = False) -> tuple[Colours, Colours]:
    """Return the palette colours of `reply` in order, and the other colours that it names.

    In prose only the first mention of a colour counts. In a plain list a colour that recurs is a second occurrence.
    `is_still_last` says that a grey image was sent after the clip, so that a list that starts with grey is misordered.
    """
    text = _remove_drafts(extract_final_text(reply))
    words = re.findall(r"\w+", text)
    mentions = [word for word in words if word in PALETTE]
    is_list = is_colour_list(text)
    colours = [colour for colour, _ in groupby(mentions)] if is_list else list(dict.fromkeys(mentions))
    if is_still_last and is_list and mentions and words[0] in GREY_NAMES:
        colours.insert(0, "grey")
    return tuple(colours), tuple(dict.fromkeys(word for word in words if word in _OTHER_COLOURS))


def find_always_missed(readings: Sequence[ColourReading], *, require_different_colours: bool = False) -> set[int]:
    """Return the indices whose colour was missed in all `readings`.

    With `require_different_colours`, an index counts only if it showed more than one colour across the readings.
    """
    missed_indices = set.intersection(*(reading.missed_indices for reading in readings))
    if require_different_colours:
        return {index for index in missed_indices if len({reading.shown[index] for reading in readings}) > 1}
    return missed_indices


def diagnose_readings(incorrect_readings: Sequence[ColourReading], order_readings: Sequence[ColourReading]) -> str:
    """Return the likely cause and fix of one check's `incorrect_readings`.

    `order_readings` are the readings of the order checks, in the order in which they were requested.
    """
    last_reading, missed_indices = incorrect_readings[-1], find_always_missed(incorrect_readings)
    if not last_reading.read and GREY_NAMES & set(last_reading.other_colours):
        return "the model sees grey, so its media placeholders get no pixels: check the server's vision encoder"
    if not last_reading.read:
        return "the model names none of the colours: check that it is a vision model and that its media arrive"
    repeats_previous = (later.read in (earlier.read, earlier.shown) for earlier, later in pairwise(order_readings))
    if len(order_readings) > 2 and all(repeats_previous):
        return "the answers ignore the clip: disable the server's prompt cache, or include the media in its key"
    if all(reading.read == reading.shown[:1] for reading in incorrect_readings):
        return "only the first frame is seen: raise the server's limit on images or frames per request"
    if not any(reading.is_in_order or len(reading.read) == 1 for reading in incorrect_readings):
        return "frames reach the model out of order: check how the server orders the frames that it decodes"
    if len(last_reading.shown) - 1 in missed_indices:
        return "the last frames are dropped: raise the server's frame limit"
    if 0 in missed_indices:
        return "the earliest frames are dropped: raise the server's context length"
    if missed_indices:
        return "frames in the middle are lost: the server skips frames, or samples too few; raise its frame count"
    return "colours are missed or repeated, in the correct order: the model is weak"


def _remove_drafts(text: str) -> str:
    """Return the colour list that ends `text` if it restates colours from earlier prose, and otherwise `text`."""
    clauses = [clause for clause in re.split(r"[.:!?\n]", text) if re.search(r"\w", clause)]
    list_clauses = list(takewhile(is_colour_list, reversed(clauses)))[::-1]
    final_colours = PALETTE.keys() & re.findall(r"\w+", " ".join(list_clauses))
    earlier_words = re.findall(r"\w+", " ".join(clauses[: len(clauses) - len(list_clauses)]))
    return " ".join(list_clauses) if len(final_colours) > 1 and final_colours & set(earlier_words) else text
