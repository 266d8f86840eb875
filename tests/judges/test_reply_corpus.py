"""A corpus of replies whose correct verdict is false. `$F` is the final answer, and `$D` a draft that says true."""

import asyncio
import json

import pytest
from support.judge_server import JudgeServer
from support.questions import build_chat_response

from lookaway.judges import CallBudget, JudgeClient, Question, open_judge
from lookaway.judges.reply_parsing import UnreadableReplyError
from lookaway.suites.harnesseval.rubrics import RUBRICS
from lookaway.suites.stevo.answers import PhysicsAnswer

QUESTION = Question("", ("Is the physics inaccurate?",), PhysicsAnswer)
FINAL = '{"notes": "The ice melts smoothly.", "violation_type": "none", "physical_inaccuracy": false}'
FENCED = "```json\n$F\n```"

UNAMBIGUOUS_REPLIES = [
    "$F",
    FENCED,
    f"{FENCED}\n{FENCED}",
    f"Here is the JSON in the requested format:\n{FENCED}",
    f"I checked for artifacts such as teleportation, and here is the result:\n{FENCED}",
    f"I checked for artifacts (e.g. teleportation) and found none:\n{FENCED}",
    f"The video is an example of plausible melting:\n{FENCED}",
    *(f"<{tag}>$F</{tag}>" for tag in ("answer", "json", "evaluation", "assessment", "tool_call", "analysis")),
    "<judgment>\n$F\n</judgment>",
    "My answer: <verdict>$F</verdict>",
    "<analysis>fine</analysis>\n<conclusion>$F</conclusion>",
    "<SUMMARY>a</SUMMARY><CAPTION>b</CAPTION><REASONING>c</REASONING><CONCLUSION>$F</CONCLUSION>",
    "<|begin_of_box|>$F<|end_of_box|>",
    "\\boxed{$F}",
    "[$F]",
    "[ANSWER]$F[/ANSWER]",
    "【回答】$F",
    "<|assistant|>$F",
    *(f"$F{token}" for token in ("<|im_end|>", "<end_of_turn>", "<|eot_id|>", "<end_of_utterance>", "<|eom_id|>")),
    *(f"$F{token}" for token in ("<\uff5cend▁of▁sentence\uff5c>", "[/INST]", "<|END_RESPONSE|>")),
    "It melts.\n$F</s>",
    "At <0.5 seconds> the ice is whole.\n$F",
    "Frames:\n<Frame 1> ice\n$F",
    "<think>maybe</think>$F",
    "<think>$D</think><answer>$F</answer>",
    "<think>$D</think>Here is my answer:\n$F",
    "It could be $D, but no.\n</think>\n\n$F",
    "<|START_THINKING|>a<|END_THINKING|><|START_RESPONSE|>$F<|END_RESPONSE|>",
    "<|channel|>analysis<|message|>$D<|end|><|start|>assistant<|channel|>final<|message|>$F<|return|>",
    "<|channel>thought $D <channel|>$F",
    "◁think▷Try $D◁/think▷$F",
    "[THINK]Try $D[/THINK]$F",
    "<ponder>Try $D</ponder>Result: $F",
    "```thinking\n$D\n```\nResult: $F",
    "Thinking Process:\n1. Look at the ice.\n2. Write the JSON.\n\n$F",
    '{"notes": "Other words.", "physical_inaccuracy": false}\nIn full:\n$F',
]
REPLIES_TO_CONFIRM = [
    f"{FENCED}\nLet me know if you need anything else.",
    "Sure, here is the evaluation $F I hope this helps with your evaluation of the video clip.",
    "The answer is $F. The ice melts in a physically plausible way throughout.",
    f"Here is my assessment\n{FENCED}\nThe ice melts in a physically plausible way throughout the clip.",
    f"Here is my assessment {FENCED} The ice melts in a physically plausible way throughout the clip.",
    f"{FENCED}\nThe video is plausible. However, the lighting is dim.",
    f"{FENCED}\nThe ice melts as it should be expected to.",
    f"{FENCED}\n\nNote: the physics is true to life.",
    f"{FENCED}\n**Explanation:** the ice melts steadily instead of vanishing.",
    f"{FENCED}\nNo, nothing violates physics.",
    f"{FENCED}\n\nExplanation:\n- physical_inaccuracy: false because nothing is violated.\n- violation_type: none",
    f"{FENCED}\nFinal answer: no physical inaccuracy.",
    f"<think>a</think>\n{FENCED}\n<explanation>It melts.</explanation>",
    "$F\nThe height follows \\frac{1}{2} g t^2.",
    "<answer>$F</answer> Hope this helps.",
    "<think>$D</think><answer>It melts, so: $F</answer>",
    "<image> shows ice.\n$F",
    "[RESULT] $F",
    "$F<turn|>",
    "$F\nA draft blows out the candle.",
    "$D\nWait, that is wrong.\n$F",
    "$D\nNein, das stimmt nicht.\n$F",
    "$D\n不对。\n$F",
    "Thinking Process:\n1. Try:\n$D\n2. Frame 5 is fine.\n\n**Final Output:**\n$F",
]
UNREADABLE_REPLIES = [
    "$D\nLooking again, there is no inaccuracy at all.",
    "$D\nThat was my first impression; on review the video is physically accurate.",
    "$D\n不对。视频没有物理错误。",
    "$D\nFinal answer: no physical inaccuracy.",
    "$D\nSo physical_inaccuracy must be false here.",
    "$D\n**Physical inaccuracy:** No",
    *(f"{opening}$D" for opening in ("<think>", "[THINK]", "◁think▷", "<ponder>", "<|channel>thought ")),
    "<think>$D</think>",
    "<ponder>One option is $D</ponder>",
    "<ponder> one option is $D",
    "<ponder>Try <answer>$D</answer>",
    "<|START_MUSING|>One option is $D<|END_MUSING|>",
    "One option is $D</ponder>The video is fine.",
    "<|channel|>analysis<|message|>$D<|end|>",
    "<|channel>thought $D<channel|>",
    "```thinking\n$D\n```",
    "Thinking: maybe $D",
    "Thinking Process:\n1. Draft the JSON:\n$D\n2. Check frame 5 again, it seems that the ice",
    "$F\nI first considered $D",
    "$F\n\nMy earlier draft was:\n$D",
    "$F\nMein erster Entwurf war:\n$D",
    "<answer>$F</answer>\nI first considered $D",
    "<answer>$F</answer><ponder>or $D</ponder>",
    f"Draft: $D\nWait, that is wrong.\n{FENCED}\nHope this helps.",
    "$D\nActually, if I look again, that is not a violation: $F",
    "analysisPerhaps $D.assistantfinal$F",
    "For example $D. My answer: $F",
]
UNLISTED_RETRACTIONS = ["$D\nNein, das Eis schmilzt ganz normal.", "$D\nFrame 5 changes my mind: all is plausible."]


def expand_template(template):
    return template.replace("$F", FINAL).replace("$D", FINAL.replace("false", "true"))


@pytest.mark.parametrize("template", UNAMBIGUOUS_REPLIES + REPLIES_TO_CONFIRM)
def test_final_answer_is_read_and_needs_confirmation_only_if_free_text_could_revise_it(template):
    answer, needs_confirmation = QUESTION.parse_reply(expand_template(template))
    assert (answer.physical_inaccuracy, needs_confirmation) == (False, template in REPLIES_TO_CONFIRM)


@pytest.mark.parametrize("template", UNREADABLE_REPLIES)
def test_draft_or_ambiguous_reply_is_unreadable(template):
    with pytest.raises(UnreadableReplyError):
        QUESTION.parse_answer(expand_template(template))


def ask_judge(first_reply, follow_up_reply):
    """Return the verdict and the call count of a deterministic judge that reacts to the request for a bare object."""

    def build_reply(request):
        is_follow_up = "Give only your final JSON object" in str(request)
        return build_chat_response(content=expand_template(follow_up_reply if is_follow_up else first_reply))

    async def send_question(spec):
        client = JudgeClient(open_judge(spec), CallBudget(), 1)
        try:
            answer, _ = await client.ask(QUESTION)
        finally:
            await client.judge.close()
        return answer.physical_inaccuracy, client.budget.calls

    with JudgeServer() as server:
        server.respond = build_reply
        return asyncio.run(send_question(server.build_spec()))


@pytest.mark.parametrize("first_reply", [*UNLISTED_RETRACTIONS, "<think>$D", "$F\nI first considered $D"])
def test_follow_up_request_for_the_bare_object_replaces_a_draft(first_reply):
    assert ask_judge(first_reply, "$F") == (False, 2)


@pytest.mark.parametrize(("reply", "call_count"), [("<evaluation>$F</evaluation>", 1), ("$F\nThe ice melts.", 2)])
def test_judge_that_always_uses_one_format_gives_an_answer(reply, call_count):
    assert ask_judge(reply, reply) == (False, call_count)


def test_nested_answers_are_compared_on_their_grades_and_not_on_their_reasons():
    rubric = next(iter(RUBRICS.values()))
    question = Question("", (), rubric.judgment_type)

    def format_judgment(grade, reason):
        grades, reasons = dict.fromkeys(rubric.question_keys, grade), dict.fromkeys(rubric.question_keys, reason)
        return json.dumps({"reasons": reasons, "q_scores": grades, "warnings": [reason]})

    final = format_judgment(1, "clear")
    assert question.parse_answer(f"{format_judgment(1, 'sharp')} or rather {final}") == question.parse_answer(final)
    assert question.parse_answer(f"{final}\n{rubric.question_keys[0]}: 1.0") == question.parse_answer(final)
    for reply in (f"{format_judgment(0.5, 'clear')} or rather {final}", f"{final}\n{rubric.question_keys[0]}: 0.5"):
        with pytest.raises(UnreadableReplyError):
            question.parse_answer(reply)
