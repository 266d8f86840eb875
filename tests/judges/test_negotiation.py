"""Servers that reject an optional feature of a request."""

import json

import pytest
from support.judge_server import SERVICES, HttpResponse, get_schema
from support.questions import QUESTION, VALID_REPLY, ask_question, build_chat_response, build_error_response

from lookaway.judges import CouldNotJudgeError

pytestmark = pytest.mark.usefixtures("retry_delays")


def list_features(body):
    text = json.dumps(body)
    markers = {
        "schema": ["json_schema", "responseJsonSchema"],
        "json mode": ["json_schema", "json_object"],
        "system": ['"system"', '"developer"', "systemInstruction"],
        "temperature": ['"temperature"'],
        "token limit": ["max_tokens", "max_output_tokens", "maxOutputTokens"],
    }
    return {feature for feature, names in markers.items() if any(name in text for name in names)}


def reject_features(server, rejected_features, response):
    server.respond = lambda body: response if rejected_features & list_features(body) else VALID_REPLY


@pytest.mark.parametrize("service", SERVICES)
@pytest.mark.parametrize(
    ("feature", "response"),
    [
        ("schema", build_error_response(400, "JSON mode is not enabled for this model")),
        ("schema", build_error_response(422, "Fonction indisponible")),
        ("system", build_error_response(500, "System role not supported")),
        ("system", HttpResponse(500, "Internal Server Error")),
    ],
)
def test_only_the_rejected_feature_is_disabled(server, service, feature, response):
    ask_question(server.build_spec(service))
    all_features = list_features(server.requests[0])
    reject_features(server, {feature}, response)
    assert ask_question(server.build_spec(service))[0] == 7
    body = server.requests[-1]
    expected_features = all_features - (
        {feature, "json mode"} if (service, feature) == ("anthropic", "schema") else {feature}
    )
    assert list_features(body) == expected_features
    assert QUESTION.system in str(body) and "additionalProperties" in str(body)


@pytest.mark.parametrize("message", ["Bad request", "Invalid: temperature, response_format, system message"])
def test_features_are_negotiated_once_for_concurrent_questions(server, message):
    reject_features(server, {"json mode", "system"}, build_error_response(400, message))
    assert ask_question(server.build_spec(), repetitions=40, concurrency=4)[0] == 7
    assert all(list_features(body) == {"temperature", "token limit"} for body in server.requests[-30:])
    assert sum(bool({"json mode", "system"} & list_features(body)) for body in server.requests) < 60


def test_token_limit_that_exceeds_the_context_is_omitted(server):
    reject_features(server, {"token limit"}, build_error_response(400, "This model's maximum context length is 8192"))
    assert ask_question(server.build_spec())[1]["calls"] == 2
    assert list_features(server.requests[-1]) == {"schema", "json mode", "system", "temperature"}


def test_base_url_without_a_version_is_corrected(server):
    assert ask_question(server.build_spec(base_url=server.url.removesuffix("/v1")), repetitions=4)[0] == 7


def test_transient_rejection_disables_nothing(server):
    server.script, server.respond = [build_error_response(400, "upstream failure")], lambda _: VALID_REPLY
    ask_question(server.build_spec())
    assert server.requests[-1] == server.requests[0]


def test_rejection_that_no_feature_causes_is_reported_after_one_more_call(server):
    server.respond = lambda _: build_error_response(400, "corrupt file")
    with pytest.raises(CouldNotJudgeError, match="HTTP 400: corrupt file"):
        ask_question(server.build_spec())
    assert len(server.requests) == 2


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
def test_answer_that_the_server_reports_as_reasoning_is_read(server, field):
    server.script = [build_chat_response(content=None, **{field: f"\n{VALID_REPLY}"})]
    count, usage = ask_question(server.build_spec())
    assert (count, usage["calls"]) == (7, 1)
    server.script = [build_chat_response(**{field: '{"count": 1}'})]
    assert ask_question(server.build_spec())[0] == 7


def test_schema_is_disabled_if_it_leaves_only_a_draft_in_the_reasoning(server):
    draft_only = build_chat_response(content="", reasoning_content='It could be {"count": 1}')
    server.respond = lambda body: draft_only if get_schema(body) else VALID_REPLY
    assert ask_question(server.build_spec())[0] == 7


def test_truncated_reply_is_requested_again_without_the_token_limit(server):
    server.script = [build_chat_response("length")]
    ask_question(server.build_spec())
    assert [body.get("max_tokens") for body in server.requests] == [8192, None]
