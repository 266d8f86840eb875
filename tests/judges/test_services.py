"""Each service's SDK against a loopback server."""

import asyncio
import json
import logging
import threading
import time
import traceback

import pytest
from support.judge_server import ENDLESS_BODY, SERVICES, HttpResponse, JudgeServer, ReceivedMedia, get_schema
from support.questions import QUESTION, VALID_REPLY, ask_question, build_chat_response, build_error_response

from lookaway.judges import (
    CouldNotJudgeError,
    JudgeUnusableError,
    Message,
    Request,
    UnsupportedInputError,
    VideoPart,
    open_judge,
)

API_KEY = "sk-test-0123456789abcdef"
CREDENTIAL_VARIABLES = [
    *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
    *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY", "GEMINI_API_KEY"),
]
DAILY_QUOTA_FAILURE = {
    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
    "violations": [{"quotaId": "RequestsPerDayPerProject"}],
}

pytestmark = pytest.mark.usefixtures("retry_delays")
for_every_service = pytest.mark.parametrize("service", SERVICES)


def build_gemini_response(finish_reason, **candidate):
    content = {"parts": [{"text": VALID_REPLY}]}
    return HttpResponse(200, {"candidates": [{"finishReason": finish_reason, "content": content} | candidate]})


@for_every_service
def test_question_is_sent_completely_and_its_usage_is_counted(server, service):
    count, usage = ask_question(server.build_spec(service))
    (body,) = server.requests
    assert (count, usage) == (7, {"calls": 1, "input_tokens": 100, "output_tokens": 10})
    assert server.parse_messages(body)[-1] == ["How many?", ReceivedMedia("image", b"jpeg\xff\xfe")]
    assert QUESTION.system in str(body) and get_schema(body)["additionalProperties"] is False
    assert ("temperature" in str(body)) == (service in ("openai", "responses"))
    assert ("input" in body) == (service == "responses")


@for_every_service
def test_transient_errors_and_invalid_replies_are_retried(server, service):
    errors = [build_error_response(429, "slow down"), build_error_response(503, "busy"), HttpResponse(200, "<html>")]
    server.script = [*errors, HttpResponse(200, {}), "", "seven", '{"count": "many"}']
    count, usage = ask_question(server.build_spec(service))
    assert (count, usage["calls"]) == (7, 8)


@pytest.mark.parametrize(
    ("service", "response", "cause"),
    [
        ("openai", build_chat_response("length"), "cut off"),
        ("openai", build_chat_response("abort"), "aborted"),
        ("openai", build_chat_response("content_filter"), "blocked"),
        ("openai", build_chat_response(content=None, refusal="No."), "refused"),
        ("openai", build_chat_response(content=None), "empty"),
        (
            "responses",
            HttpResponse(
                200, {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}, "output": []}
            ),
            "cut off",
        ),
        (
            "anthropic",
            HttpResponse(200, {"stop_reason": "max_tokens", "content": [{"type": "text", "text": VALID_REPLY}]}),
            "cut off",
        ),
        ("anthropic", HttpResponse(200, {"stop_reason": "refusal", "content": []}), "refused"),
        (
            "anthropic",
            HttpResponse(200, {"stop_reason": "schema_enforcement_failed", "content": []}),
            "schema_enforcement",
        ),
        ("gemini", HttpResponse(200, {"promptFeedback": {"blockReason": "SAFETY"}}), "blocked"),
        ("gemini", build_gemini_response("RECITATION"), "blocked"),
        ("gemini", build_gemini_response("MAX_TOKENS"), "cut off"),
        ("gemini", build_gemini_response("CONTINUATION", continuationToken="bW9yZQ=="), "cut off"),
    ],
)
def test_completion_without_an_answer_raises_could_not_judge(server, service, response, cause):
    server.respond = lambda _: response
    with pytest.raises(CouldNotJudgeError, match=cause):
        ask_question(server.build_spec(service))
    assert len(server.requests) == (2 if cause in ("blocked", "refused") else 6)
    assert cause in server.parse_messages(server.requests[1])[-1][-1]


@for_every_service
@pytest.mark.parametrize(
    "respond",
    [lambda _: time.sleep(60), lambda _: HttpResponse(200, ENDLESS_BODY)],
    ids=["no response", "endless body"],
)
def test_slow_server_times_out(server, service, respond):
    server.respond = respond
    with pytest.raises(CouldNotJudgeError, match=r"no reply within 0\.2 s"):
        ask_question(server.build_spec(service, timeout=0.2, retries=0))


def test_responses_api_commentary_is_not_the_answer(server):
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in {"final_answer": VALID_REPLY, "commentary": '{"count": 1}'}.items()
    ]
    server.script = [HttpResponse(200, {"status": "completed", "error": None, "output": output})]
    assert ask_question(server.build_spec("responses"))[0] == 7
    assert server.requests[0]["input"][-1]["content"][-1]["detail"] == "auto"  # The API's types require this field.


@pytest.mark.parametrize(
    ("service", "response", "expected_calls"),
    [
        ("openai", build_error_response(429, "Request too large for judge on tokens per min (TPM): Limit 30000"), 1),
        ("openai", HttpResponse(200, {"error": {"code": 502, "message": "too large upstream"}}), 2),
        ("openai", HttpResponse(200, {"error": {"code": "upstream_timeout", "message": "too large a queue"}}), 2),
        (
            "responses",
            HttpResponse(200, {"status": "failed", "error": {"code": "image_too_large", "message": "too large"}}),
            1,
        ),
        (
            "responses",
            HttpResponse(200, {"status": "failed", "error": {"code": "server_error", "message": "too large"}}),
            2,
        ),
    ],
)
def test_error_is_retried_according_to_its_cause_not_its_status(server, service, response, expected_calls):
    server.respond = lambda _: response
    with pytest.raises(CouldNotJudgeError, match="too large") as error_info:
        ask_question(server.build_spec(service, retries=1))
    assert len(server.requests) == expected_calls and not isinstance(error_info.value, JudgeUnusableError)


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(400, "Provider returned error", metadata={"raw": "the real cause"}),
        build_error_response(
            400, "Provider error", metadata={"raw": json.dumps({"error": {"message": "the real cause"}})}
        ),
        build_error_response(400, "Bad request", innererror={"message": "the real cause"}),
        HttpResponse(422, {"detail": [{"msg": "the real cause", "input": "x" * 5000}]}),
        HttpResponse(200, {"error": "the real cause"}),
        HttpResponse(
            200, {"choices": [{"error": {"code": 400, "message": "Failed", "metadata": {"raw": "the real cause"}}}]}
        ),
    ],
)
def test_error_message_includes_the_nested_cause(server, response):
    server.respond = lambda _: response
    with pytest.raises(CouldNotJudgeError, match=r"the real cause$"):
        ask_question(server.build_spec(retries=0))


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(400, "At most 12 image(s) may be provided in one prompt."),
        build_error_response(400, "Image count 32 exceeds limit 12 per request."),
        build_error_response(500, "this model only supports one image"),
        build_error_response(400, "Provider returned error", metadata={"raw": "Too many images in request"}),
        HttpResponse(413, "Payload Too Large"),
    ],
)
def test_image_limit_error_names_max_frames(server, response):
    server.respond = lambda _: response
    with pytest.raises(CouldNotJudgeError, match="set --max-frames"):
        ask_question(server.build_spec())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "response",
    [
        HttpResponse(429),
        HttpResponse(429, {}, {"Retry-After": "1"}),
        HttpResponse(429, {}, {"Retry-After": "0"}),
        HttpResponse(503),
    ],
)
def test_default_retries_continue_beyond_a_one_minute_quota_window(server, retry_delays, response):
    server.respond = lambda _: response if sum(retry_delays) < 61 else VALID_REPLY
    assert ask_question(server.build_spec())[0] == 7


def test_retries_end_if_throttling_never_ends(server, retry_delays):
    server.respond = lambda _: HttpResponse(429)
    with pytest.raises(CouldNotJudgeError, match="HTTP 429"):
        ask_question(server.build_spec())
    assert 90 <= sum(retry_delays) < 130


def test_upload_that_is_cancelled_before_its_response_is_deleted(server, monkeypatch):
    monkeypatch.setattr("lookaway.judges.gemini.MAX_INLINE_BYTES", 1)
    upload_received, judge_closed = threading.Event(), threading.Event()
    server.accepts_file_names, server.on_upload = True, lambda: (upload_received.set(), judge_closed.wait(60))

    async def cancel_upload():
        judge = open_judge(server.build_spec("gemini"))
        call = asyncio.create_task(judge.complete(Request((Message((VideoPart("sha", lambda: b"video"),)),))))
        assert await asyncio.to_thread(upload_received.wait, 60) and list(server.files.values()) == [b"video"]
        call.cancel()
        await judge.close()

    asyncio.run(cancel_upload())
    judge_closed.set()
    assert not server.files


@for_every_service
def test_throttled_models_endpoint_does_not_fail_the_check(server, service):
    server.models_response = build_error_response(429, "Rate limit reached for this key")
    assert ask_question(server.build_spec(service))[0] == 7


@for_every_service
def test_extra_body_is_merged_into_the_request(server, service):
    ask_question(server.build_spec(service, extra_body={"top_k": 3}))
    assert server.requests[0]["top_k"] == 3


@pytest.mark.parametrize(
    ("service", "response"),
    [
        ("openai", build_error_response(404, "no model judge")),
        ("openai", build_error_response(429, "exhausted", type="insufficient_quota")),
        ("openai", HttpResponse(429, {}, {"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"})),
        ("anthropic", build_error_response(401, "invalid x-api-key")),
        ("anthropic", build_error_response(400, "Your credit balance is too low")),
        ("gemini", build_error_response(400, "API key not valid. Please pass a valid API key.")),
        ("gemini", build_error_response(429, "quota", details=[DAILY_QUOTA_FAILURE])),
        ("gemini", build_error_response(400, "User location is not supported for the API use.")),
        ("gemini", build_gemini_response("PUP_LIMITED_DISABLED")),
    ],
)
def test_fatal_error_stops_all_further_calls(server, service, response):
    server.respond = lambda _: response
    with pytest.raises(JudgeUnusableError):
        ask_question(server.build_spec(service), repetitions=5, concurrency=1)
    assert len(server.requests) == 1


def test_unsupported_input_is_not_retried_despite_status_500(server):
    server.respond = lambda _: build_error_response(500, "video input is not supported")
    with pytest.raises(UnsupportedInputError):
        ask_question(server.build_spec())
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("service", "response", "expected_seconds"),
    [
        ("openai", HttpResponse(429, {}, {"Retry-After": "7"}), 7),
        ("openai", HttpResponse(429, {}, {"Retry-After": "1", "Retry-After-Ms": "250"}), 0.25),
        ("anthropic", HttpResponse(529, {}, {"Retry-After": "2.5"}), 2.5),
        ("gemini", HttpResponse(429, {"error": {"code": 429, "details": [{"retryDelay": "53s"}]}}), 54),
    ],
)
def test_requested_retry_delay_is_parsed(server, service, response, expected_seconds):
    server.script = [response]
    with pytest.raises(CouldNotJudgeError) as error_info:
        ask_question(server.build_spec(service, retries=0))
    assert (error_info.value.after, error_info.value.throttled) == (expected_seconds, True)


@for_every_service
def test_calls_run_concurrently_up_to_the_limit(server, service):
    barrier, active_calls, active_counts = threading.Barrier(3, timeout=20), [], []

    def reply_after_barrier(body):
        active_calls.append(body)
        active_counts.append(len(active_calls))
        barrier.wait()
        active_calls.pop()
        return VALID_REPLY

    server.respond = reply_after_barrier
    assert ask_question(server.build_spec(service), repetitions=9, concurrency=3)[1]["calls"] == 9
    assert max(active_counts) == 3


@for_every_service
@pytest.mark.parametrize("is_url_from_environment", [False, True])
def test_credentials_are_never_sent_to_a_custom_url(server, monkeypatch, service, is_url_from_environment):
    for name in CREDENTIAL_VARIABLES:
        monkeypatch.setenv(name, API_KEY)
    custom_headers = f"Authorization: Bearer {API_KEY}\nx-api-key: {API_KEY}\nX-Gate: {API_KEY}"
    for prefix in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{prefix}_CUSTOM_HEADERS", custom_headers)
    for prefix in ("OPENAI", "ANTHROPIC", "GOOGLE_GEMINI"):
        monkeypatch.setenv(f"{prefix}_BASE_URL", server.url)
    ask_question(server.build_spec(service, base_url=None if is_url_from_environment else server.url))
    assert server.received_headers and API_KEY not in str(server.received_headers)


@for_every_service
def test_redirect_is_not_followed(server, service):
    with JudgeServer() as redirect_target:
        server.respond = lambda _: HttpResponse(307, {}, {"Location": f"{redirect_target.url}/messages"})
        with pytest.raises(JudgeUnusableError, match="307"):
            ask_question(server.build_spec(service))
    assert not redirect_target.received_headers


@for_every_service
@pytest.mark.parametrize("status", [400, 401, 500])
def test_named_key_is_sent_but_never_logged(server, monkeypatch, caplog, service, status):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("JUDGE_KEY", f"{API_KEY}\n")
    server.respond = lambda _: build_error_response(status, f"error for {API_KEY}", metadata={"raw": API_KEY})
    with pytest.raises(CouldNotJudgeError) as error_info:
        ask_question(server.build_spec(service, api_key_env="JUDGE_KEY", retries=0))
    assert API_KEY in str(server.received_headers[-1])
    assert API_KEY not in "".join(traceback.format_exception(error_info.value)) + caplog.text


@for_every_service
@pytest.mark.parametrize("variable", ["JUDGE_KEY", API_KEY])
def test_missing_key_is_reported_before_any_request(server, service, variable):
    with pytest.raises(JudgeUnusableError, match="needs a key") as error_info:
        ask_question(server.build_spec(service, api_key_env=variable))
    assert not server.received_headers and API_KEY not in str(error_info.value)


@for_every_service
def test_rejected_key_or_unreachable_server_is_reported_before_any_question(server, service):
    server.models_response = build_error_response(401, "unauthorised")
    with pytest.raises(JudgeUnusableError, match="--api-key-env"):
        ask_question(server.build_spec(service))
    assert not server.requests
    with JudgeServer() as stopped_server:
        pass
    with pytest.raises(JudgeUnusableError, match="cannot be reached"):
        asyncio.run(open_judge(stopped_server.build_spec(service)).check())


def test_unlisted_model_gives_a_warning(server):
    server.models_response = HttpResponse(200, {"data": [{"id": "other"}]})
    assert "lists only other" in asyncio.run(open_judge(server.build_spec()).check())
