"""A minimal question, and functions that ask it without the runner."""

import asyncio

from pydantic import BaseModel
from support.judge_server import HttpResponse

from lookaway.judges import CallBudget, Image, JudgeClient, Question, open_judge

VALID_REPLY = '{"count": 7}'


class CountAnswer(BaseModel):
    count: int


QUESTION = Question("Be exact.", ("How many?", Image(b"jpeg\xff\xfe")), CountAnswer)


def ask_question(spec, repetitions=1, concurrency=8):
    """Ask `QUESTION` concurrently `repetitions` times, and return the first count and the total usage."""

    async def ask_all():
        client = JudgeClient(open_judge(spec), CallBudget(), concurrency)
        try:
            await client.judge.check()
            replies = await asyncio.gather(*(client.ask(QUESTION) for _ in range(repetitions)))
        finally:
            await client.judge.close()
        return replies[0][0].count, client.budget.get_usage()

    return asyncio.run(ask_all())


def build_error_response(status, message, **fields):
    """Return an error response that permits an immediate retry."""
    return HttpResponse(status, {"error": {"message": message, "code": status, **fields}}, {"Retry-After": "0"})


def build_chat_response(finish_reason="stop", **message):
    """Return a chat completion of `VALID_REPLY`, with the fields in `message` overridden."""
    return HttpResponse(
        200, {"choices": [{"finish_reason": finish_reason, "message": {"content": VALID_REPLY} | message}]}
    )
