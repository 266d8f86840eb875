"""Replies in the format of the benchmark's prompts are parsed, and incomplete replies are rejected."""

import pytest

from lookaway.judges import Question
from lookaway.judges.reply_parsing import UnreadableReplyError
from lookaway.suites.stevo.answers import OcclusionAnswer, PredictionAnswer, StateEvolutionAnswer


def parse_reply(answer_type, reply):
    return Question("", (), answer_type).parse_answer(reply)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("**VERDICT:** Yes\nEXPLANATION: it melted", True),
        ("Before: ice.\nverdict: No, the eyes stay shut, yes really", False),
    ],
)
def test_verdict_line_is_parsed(reply, expected):
    assert parse_reply(StateEvolutionAnswer, reply).state_evol is expected


def test_process_line_is_parsed():
    assert parse_reply(PredictionAnswer, "It is hot.\n**Process:** The ice melts.").process == "The ice melts."


@pytest.mark.parametrize(
    ("answer_type", "reply"),
    [
        (StateEvolutionAnswer, "VERDICT: Yes or No"),
        (StateEvolutionAnswer, "VERDICT: Not sure"),
        (StateEvolutionAnswer, "I cannot help with that."),
        (StateEvolutionAnswer, '{"explanation": "no verdict"}'),
        (StateEvolutionAnswer, '{"state_evol": "yes"}'),
        (PredictionAnswer, '{"process": " "}'),
        (PredictionAnswer, "Sorry."),
        (OcclusionAnswer, '{"notes": "x"}'),
    ],
)
def test_reply_without_a_definite_value_is_rejected(answer_type, reply):
    with pytest.raises(UnreadableReplyError):
        parse_reply(answer_type, reply)


def test_reply_with_many_blank_lines_is_parsed_in_linear_time():
    assert parse_reply(StateEvolutionAnswer, "Hm." + "\n" * 200_000 + "So:\nVERDICT: no").state_evol is False
