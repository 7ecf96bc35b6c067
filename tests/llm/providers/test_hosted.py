import socket

import pytest

import evenhand
from evenhand import AnthropicJudge, GeminiJudge, OpenAIChatModel, OpenAIJudge, Rubric, SettingsError, score
from harness.server import Raw, Say, agreeable, error
from tests.support.isolation import loopback_only  # noqa: F401

RUBRIC = Rubric("Is it polite?")


def test_every_vendor_gets_a_schema_and_a_cap(server, any_judge):
    assert score(RUBRIC, "Hello", judge=any_judge).score == 0.8
    (call,) = server.calls
    assert call.cap == 2048
    assert list(call.schema["properties"]) == ["reason", "score"]
    assert call.schema["properties"]["score"]["enum"] == list(range(11))
    assert '"score"' in call.system
    assert ("temperature" in str(call.body)) == (call.vendor != "anthropic")


@pytest.mark.parametrize(
    ("refused", "requests"),
    [("temperature", 3), ("max_completion_tokens", 3), ("max_tokens", 3), ("response_format", 4)],
)
def test_a_refused_parameter_is_dropped_once_and_the_cap_never(server, refused, requests):
    server.handler = lambda call: error(400, f"Unsupported: '{refused}'") if refused in call.body else agreeable(call)
    judge = OpenAIJudge("gpt-4o")
    assert [judge.score(RUBRIC, text).score for text in ("One", "Two")] == [0.8, 0.8]
    assert len(server.calls) == requests
    assert all(call.cap == 2048 for call in server.calls)


def test_a_server_that_refuses_every_cap_is_never_called_without_one(server):
    server.handler = lambda call: error(400, f"Unknown: {[key for key in call.body if 'max' in key]}")
    assert score(RUBRIC, "Hello", judge="gpt-4o").score is None
    assert all(call.cap for call in server.calls)


@pytest.mark.parametrize(
    ("judge", "complaint"),
    [("claude-haiku-4-5", "output_config.format: not supported"), ("gemini-2.5-flash", "JSON mode is not enabled")],
)
def test_a_model_without_structured_output_is_asked_in_words(server, judge, complaint):
    server.handler = lambda call: error(400, complaint) if call.schema else agreeable(call)
    assert score(RUBRIC, "Hello", judge=judge).score == 0.8


@pytest.mark.parametrize(
    ("judge", "full", "cached"),
    [("gpt-4o-mini-2024-07-18", 0.15, 0.075), ("claude-haiku-4-5", 1, 0.1), ("gemini-2.5-flash", 0.3, 0.03)],
)
def test_cached_and_reasoning_tokens_are_each_billed_once(server, judge, full, cached):
    output = {0.15: 0.6, 1: 5, 0.3: 2.5}[full]
    server.script(Say({"score": 5}, input_tokens=1000, cached_tokens=900, output_tokens=10, reasoning_tokens=900))
    assert score(RUBRIC, "Hello", judge=judge).cost == pytest.approx((100 * full + 900 * cached + 910 * output) / 1e6)


@pytest.mark.parametrize(
    ("kind", "path"), [(OpenAIJudge, "/v1"), (AnthropicJudge, ""), (GeminiJudge, "")], ids=lambda each: str(each)[-15:]
)
def test_another_server_gets_only_the_key_named_for_it(server, monkeypatch, kind, path):
    for name in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, "ambient-secret")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Proxy-Key: ambient-secret")
    monkeypatch.setenv("HOUSE_KEY", "house-key")
    assert kind("one", base_url=server.url + path).score(RUBRIC, "Hello")
    assert kind("two", base_url=server.url + path, api_key_env="HOUSE_KEY", headers={"X-Team": "qa"}).score(
        RUBRIC, "Hi"
    )
    assert "secret" not in str([call.headers for call in server.calls])
    assert "house-key" in str(server.calls[1].headers)
    assert server.calls[1].headers["x-team"] == "qa"


def test_azure_is_called_by_deployment(server, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    assert OpenAIJudge("grader", azure_endpoint=server.url, api_version="2024-10-21").score(RUBRIC, "Hello")
    (call,) = server.calls
    assert call.path == "/openai/deployments/grader/chat/completions?api-version=2024-10-21"
    assert call.headers["api-key"] == "azure-key"
    assert "sk-openai" not in str(call.headers)


@pytest.mark.parametrize("wrap", [lambda text: error(401, text), Say], ids=["error", "reply"])
def test_a_key_that_the_server_echoes_is_stored_nowhere(server, any_judge, project, wrap):
    server.handler = lambda call: wrap(f"Bad key in {[v for v in call.headers.values() if 'secret' in v]}")
    with evenhand.run():
        result = score(RUBRIC, "Hello", judge=any_judge)
    assert "Bad key" in result.error
    assert "secret" not in repr(result)
    assert not any(b"secret" in path.read_bytes() for path in project.rglob("*") if path.is_file())


def test_a_missing_key_is_an_error_before_any_call(server, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(SettingsError, match="ANTHROPIC_API_KEY"):
        evenhand.ConsensusJudge(["gpt-4o", "claude-haiku-4-5"]).score(RUBRIC, "Hello")
    assert not server.calls


@pytest.mark.parametrize("kind", [OpenAIJudge, AnthropicJudge, GeminiJudge])
def test_a_server_that_is_down_costs_nothing_and_is_named(kind):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        result = kind("some-model", base_url=url).score(RUBRIC, "Hello")
    assert f"{url} cannot be reached" in result.error
    assert result.cost == 0


def test_a_chat_model_writes_and_judges(server):
    model = OpenAIChatModel(model="qwen3-32b")
    assert model.generate("Say something") == "A reply."
    assert model.score(RUBRIC, "Hello").cost is None
    server.script(Say("Half a", finish="length"))
    with pytest.raises(evenhand.JudgeError, match="cut off"):
        model.generate("Say more")


def ending_with(reason, **more):
    """A whole verdict, in a body that both OpenAI's and Anthropic's providers read."""
    text = '{"score": 9}'
    claudes = {"content": [{"type": "text", "text": text}], "stop_reason": reason}
    return Raw(200, {"choices": [{"message": {"content": text}, "finish_reason": reason}]} | claudes | more)


@pytest.mark.parametrize("judge", ["gpt-4o", "claude-haiku-4-5"])
def test_only_a_known_ending_is_a_whole_reply(server, judge):
    for reason in (None, "eos", "eos_token", "end_turn", "stop_sequence"):
        server.script(ending_with(reason))
        assert score(RUBRIC, f"Ends with {reason}", judge=judge).score == 0.9
    for reason in ("model_length", "network_error"):
        server.script(ending_with(reason))
        assert reason in score(RUBRIC, "Hello", judge=judge).error
    server.script({"score": 3})
    assert score(RUBRIC, "Hello", judge=judge).score == 0.3


def test_claudes_refusal_is_given_in_its_own_words(server):
    details = {"type": "refusal", "category": "cyber", "explanation": "It asks for malware."}
    server.script(ending_with("refusal", stop_details=details))
    assert score(RUBRIC, "Hello", judge="claude-haiku-4-5").error == "The model refused: cyber: It asks for malware."
