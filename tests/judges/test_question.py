"""Reading a reply, and limiting a question's images."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from support.questions import QUESTION, VALID_REPLY, CountAnswer

from lookaway.judges import CouldNotJudgeError, Image, Question, labelled
from lookaway.judges.reply_parsing import UnreadableReplyError
from lookaway.suites.stevo.answers import PhysicsAnswer, StateEvolutionAnswer

DRAFT, FINAL = '{"physical_inaccuracy": true}', '{"physical_inaccuracy": false}'
PHYSICS_QUESTION, STATE_QUESTION = Question("", (), PhysicsAnswer), Question("", (), StateEvolutionAnswer)
REASONING_DELIMITERS = [
    ("<think>", "</think>"),
    ("", "</think>"),
    ("<|channel>thought\n", "<channel|>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<unused94>thought ", "<unused95>"),
    ('<details type="reasoning">', "</details>"),
]


@pytest.mark.parametrize(("opening", "closing"), REASONING_DELIMITERS)
def test_only_the_answer_after_delimited_reasoning_is_read(opening, closing):
    reasoning = f"{opening}It could be {DRAFT}, so\nVERDICT: yes\n{closing}"
    assert PHYSICS_QUESTION.parse_answer(f"{reasoning}{FINAL}\nHope that helps.").physical_inaccuracy is False
    assert STATE_QUESTION.parse_answer(f"{reasoning}VERDICT: no").state_evol is False
    for question in (PHYSICS_QUESTION, STATE_QUESTION):
        for reply in (reasoning, f"{reasoning}I do not know.", *([f"{opening}Maybe {DRAFT}"] if opening else [])):
            with pytest.raises(UnreadableReplyError):
                question.parse_answer(reply)


@pytest.mark.parametrize(
    "reply",
    [
        f"```json\n{FINAL}\n```",
        f"Sure {{so}}: {FINAL} Bye.",
        f"[{FINAL}]",
        f"<answer>{FINAL}</answer>",
        f"<|begin_of_box|>{FINAL}<|end_of_box|><|im_end|>",
        f"The <image> shows a candle.\n{FINAL}",
        f"{FINAL}\n\nExplanation: the candle burns down and no object teleports, but the flame flickers.",
        f"{FINAL}\nOnce more: {FINAL}.",
        f"{DRAFT}\nWait, that is wrong. {FINAL}",
        f"{DRAFT}\nCorrection:\n```json\n{FINAL}\n```",
        f"%%% ponder {DRAFT} %%% {FINAL}",
        f'The format is {{"physical_inaccuracy": true or false}}.\n{FINAL}',
        f'<think>{{"notes": "abandoned</think>{FINAL}',
        f'{{"draft": {DRAFT}, "physical_inaccuracy": false}}',
        '{"notes": "a sign says </think> {\\"physical_inaccuracy\\": true}", "physical_inaccuracy": false}',
        f"{DRAFT} " * 50 + FINAL,
    ],
)
def test_final_json_answer_is_read(reply):
    assert PHYSICS_QUESTION.parse_answer(reply).physical_inaccuracy is False


@pytest.mark.parametrize(
    "reply",
    [
        f'{DRAFT}\nFinal: {{"physical_inaccuracy": fal',
        f"{DRAFT}\nFinal: {{",
        f"{DRAFT}\nFinal:\n```json",
        f"{DRAFT}\n{{'physical_inaccuracy': False}}",
        f'{DRAFT}\n{{"physical_inaccuracy": "unsure"}}',
        f'{DRAFT}\n{{"verdict": false}}',
        f"{DRAFT}\nWait, the motion is fine.",
        f"{DRAFT} On reflection the motion is fine.",
        f"{DRAFT}\nThe answer is false.",
        f"{DRAFT}\nphysical_inaccuracy: no",
        f"I could write {DRAFT} here. Looking at all of the frames, the motion is smooth and plausible.",
        f"{FINAL}\nA violation would be {DRAFT}",
        f"{FINAL}\nFor example:\n```json\n{DRAFT}\n```",
        f"{FINAL}\n(The other option: {DRAFT}.)",
        f"{FINAL}<think>or {DRAFT}</think>",
        f"[{FINAL}, {DRAFT}]",
        f"I cannot see the clip. An answer is, e.g. {DRAFT}",
        f"{FINAL}, not {DRAFT}",
        f'{{"notes": oops, "draft": {DRAFT}',
        f'{{"draft": {DRAFT}, "physical_inaccuracy": fal',
        f'{{"notes": "not {DRAFT} at all", "physical_inaccuracy": false}}',
        f'{{"answer": {DRAFT}}}',
        '{"physical_inaccuracy": false, "physical_inaccuracy": true}',
    ],
)
def test_reply_with_an_ambiguous_or_invalid_final_answer_is_unreadable(reply):
    with pytest.raises(UnreadableReplyError):
        PHYSICS_QUESTION.parse_answer(reply)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("VERDICT: yes\nWait, the ice is unchanged.\nVERDICT: no", False),
        ('{"state_evol": true}\nOn a closer look it is unchanged.\nVERDICT: no', False),
        ('VERDICT: yes\n{"state_evol": false}', False),
        ("VERDICT: No\nEXPLANATION: The ice should be smaller, but it is not.", False),
        ("<answer>VERDICT: [NO]</answer>", False),
        ("VERDICT: yes\nWait, the ice is unchanged.", None),
        ("VERDICT: yes\nThe ice is unchanged, so my final verdict: no", None),
        ("VERDICT: yes. VERDICT: no", None),
        ("VERDICT: no\nExample of the other case:\nVERDICT: yes", None),
        ("VERDICT: yes\nVERDICT:", None),
        ("VERDICT: yes\nVERDICT: unclear", None),
        ('VERDICT: yes\n{"state_evol": fa', None),
    ],
)
def test_prose_verdict_is_read_only_if_it_is_final(reply, expected):
    if expected is None:
        with pytest.raises(UnreadableReplyError):
            STATE_QUESTION.parse_answer(reply)
    else:
        assert STATE_QUESTION.parse_answer(reply).state_evol is expected


def test_unrelated_object_is_not_an_answer_whose_fields_all_have_defaults():
    class OptionalCount(BaseModel):
        count: int = 0

    with pytest.raises(UnreadableReplyError, match="none of the requested fields"):
        Question("", (), OptionalCount).parse_answer('{"error": "overloaded"}')


@pytest.mark.parametrize(
    "reply", ['{"count":' * 100_000, '{"a":' + "[" * 900 + "]" * 900 + "}", VALID_REPLY + " " * 10**6], ids=len
)
def test_deeply_nested_or_oversized_reply_is_unreadable(reply):
    with pytest.raises(UnreadableReplyError):
        QUESTION.parse_answer(reply)


@pytest.mark.parametrize("fragment", ['{"', '{"a": 1}', "{ ", "<a", "<a>", "</a>", ".", ": ", " ", "\n", "a", "a:\n"])
def test_parsing_time_is_linear_in_the_reply_length(fragment):
    filler, started_at = fragment * (100_000 // len(fragment)), time.process_time()
    for reply in (f'{filler}{{"state_evol": true}}', f'{{"state_evol": true}}{filler}x', f"VERDICT: no\n{filler}x"):
        try:
            STATE_QUESTION.parse_answer(reply)
        except UnreadableReplyError as error:
            assert str(error)
    assert time.process_time() - started_at < 3  # A quadratic scan of this length takes minutes.


@given(st.lists(st.sampled_from(["{", "}", '"count"', ":", "7", "[", "NaN", '"\\ud800"', "</think>"]) | st.text()))
def test_arbitrary_reply_is_an_answer_or_unreadable(fragments):
    try:
        answer = QUESTION.parse_answer("".join(fragments))
    except UnreadableReplyError as error:
        assert str(error)
    else:
        assert isinstance(answer.count, int)


@given(st.text(), st.text(), st.integers(1, len(VALID_REPLY)))
def test_draft_is_never_returned_whatever_surrounds_it(opening, closing, final_length):
    try:
        answer = QUESTION.parse_answer(f'{opening}{{"count": 1}}{closing}{VALID_REPLY[:final_length]}')
    except UnreadableReplyError:
        return
    assert answer.count == 7


@given(st.integers(2, 40), st.integers(4, 45), st.booleans())
def test_limit_images_retains_the_reference_the_end_frames_and_their_labels(frame_count, max_frames, has_reference):
    reference = ["Starting image:", Image(b"reference")] if has_reference else []
    notes = [f"{index} s" for index in range(frame_count)]
    frames = labelled([Image(bytes([index])) for index in range(frame_count)], notes)
    question = Question("", (*reference, *frames, "How many?"), CountAnswer)
    limited = question.limit_images(max_frames)
    retained = limited.parts[len(reference) : -1]
    indices = [image.data[0] for image in retained[1::2]]
    assert (list(limited.parts[: len(reference)]), limited.parts[-1]) == (reference, "How many?")
    assert len(indices) == min(frame_count, max_frames - has_reference) and indices == sorted(set(indices))
    assert (indices[0], indices[-1]) == (0, frame_count - 1)
    assert list(retained[::2]) == [f"Frame {index + 1} ({index} s):" for index in indices]
    assert (limited.get_cache_identity() == question.get_cache_identity()) == (
        frame_count + has_reference <= max_frames
    )


def test_limit_images_subsamples_unlabelled_images_unless_all_are_required():
    images = tuple(Image(bytes([index])) for index in range(7))
    assert Question("", images, CountAnswer).limit_images(4).parts == images[::2]
    with pytest.raises(CouldNotJudgeError, match="7 images and cannot be reduced to --max-frames 4"):
        Question("", images, CountAnswer, requires_all_images=True).limit_images(4)
