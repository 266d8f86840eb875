"""Validation of the judge options."""

import pytest

from lookaway import UsageError
from lookaway.cli.judge_options import JudgeOptions
from lookaway.judges import JudgeSpec, open_judge


@pytest.mark.parametrize(
    ("name", "settings", "expected_message"),
    [
        ("gpt-5.5", {}, "SERVICE:MODEL"),
        ("openai:", {}, "must name a model"),
        ("openai:m", {"base_url": "127.0.0.1:8000"}, "base URL"),
        ("openai:m", {"form": "video"}, "requires --base-url"),
        ("openai:m", {"wire_api": "rest"}, "--wire-api must be chat or responses, got 'rest'"),
        ("openai:m", {"max_frames": 3}, "--max-frames .* at least 4, got 3"),
        ("openai:m", {"timeout": 0}, "--judge-timeout .* got 0"),
        ("gemini:m", {"fps": 30}, "--judge-fps .* got 30"),
        ("gemini:m", {"wire_api": "chat"}, "--wire-api has no effect"),
        ("anthropic:m", {"wire_api": "responses"}, "--wire-api has no effect"),
        ("anthropic:m", {"form": "video"}, "--judge-input must be frames"),
        ("anthropic:m", {"fps": 2}, "--judge-fps has no effect"),
        ("local:m", {"base_url": "http://127.0.0.1:1/v1"}, "--base-url has no effect"),
        ("local:m", {"api_key_env": "KEY"}, "--api-key-env has no effect"),
        ("local:m", {"extra_body": {"top_k": 1}}, "--extra-body has no effect"),
        ("local:m", {"timeout": 5}, "--judge-timeout has no effect"),
    ],
)
def test_invalid_or_ineffective_setting_is_a_usage_error(name, settings, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        open_judge(JudgeSpec(name, **settings))


def test_shared_option_applies_only_to_the_judges_that_support_it():
    specs = JudgeOptions(wire_api="chat", judge_timeout=5).build_specs(["openai:a", "gemini:b", "local:c"])
    assert [(spec.wire_api, spec.timeout) for spec in specs] == [("chat", 5), (None, 5), (None, 300)]


def test_shared_option_that_no_judge_supports_is_a_usage_error():
    with pytest.raises(UsageError, match="--wire-api has no effect"):
        open_judge(JudgeOptions(wire_api="chat").build_specs(["gemini:a", "anthropic:b"])[0])
