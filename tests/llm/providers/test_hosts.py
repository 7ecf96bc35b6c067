"""Clouds, gateways and local servers, each acting as its documents or its users say."""

import json

import anthropic
import openai
import pytest
from google import genai
from google.oauth2.credentials import Credentials

import evenhand
from evenhand import AnthropicJudge, GeminiJudge, OpenAIJudge, Rubric, SettingsError, score
from evenhand.judging.judges.registry import resolve_model
from harness.server import Raw, Say, agreeable, error
from tests.support.isolation import loopback_only  # noqa: F401

RUBRIC = Rubric("Is it polite?")
LONG = "The parcel left our warehouse on Monday morning. " * 1700  # About 20,000 tokens.


class StaticCredentials(Credentials):
    def refresh(self, request):
        pass


@pytest.fixture(autouse=True)
def hosts(server, monkeypatch, loopback_only):  # noqa: F811
    """Every host is the loopback server, and every credential is static."""
    variables = {
        "OPENROUTER_BASE_URL": f"{server.url}/api/v1",
        "OPENROUTER_API_KEY": "openrouter-key",
        "OLLAMA_HOST": server.url.removeprefix("http://"),
        "AZURE_OPENAI_ENDPOINT": server.url,
        "AZURE_OPENAI_API_KEY": "azure-key",
        "ANTHROPIC_BEDROCK_BASE_URL": server.url,
        "AWS_BEDROCK_BASE_URL": f"{server.url}/openai/v1",
        "AWS_REGION": "us-east-1",
        "AWS_BEARER_TOKEN_BEDROCK": "bedrock-key",
        "ANTHROPIC_VERTEX_BASE_URL": f"{server.url}/v1",
        "GOOGLE_VERTEX_BASE_URL": server.url,
        "GOOGLE_CLOUD_PROJECT": "acme",
        "OPENAI_ORG_ID": "org-secret",
        "OPENAI_CUSTOM_HEADERS": "X-Proxy: ambient-secret",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Proxy: ambient-secret",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("google.auth.default", lambda **_: (StaticCredentials("google-token"), "acme"))


def completion(message, finish="stop", **more):
    usage = {"prompt_tokens": 100, "completion_tokens": 10} | more.pop("usage", {})
    return Raw(200, {"choices": [{"message": message, "finish_reason": finish, **more}], "usage": usage})


VERTEX = "projects/acme/locations/global/publishers"


@pytest.mark.parametrize(
    ("name", "path", "key"),
    [
        ("azure:gpt-5.4-mini", "/openai/v1/chat/completions", "azure-key"),
        ("openrouter:qwen/qwen3-32b", "/api/v1/chat/completions", "openrouter-key"),
        ("ollama:qwen3:8b", "/v1/chat/completions", "no-key"),
        ("bedrock:global.anthropic.claude-haiku-5-5", "/model/global.anthropic.claude-haiku-5-5/invoke", "bedrock-key"),
        ("bedrock:qwen.qwen3-32b-v1:0", "/openai/v1/chat/completions", "bedrock-key"),
        ("vertex:claude-haiku-5-5", f"/v1/{VERTEX}/anthropic/models/claude-haiku-5-5:rawPredict", "google-token"),
        (
            "vertex:gemini-3.8-flash",
            f"/v1beta1/{VERTEX}/google/models/gemini-3.8-flash:generateContent",
            "google-token",
        ),
    ],
)
def test_each_host_is_called_under_a_budget_with_its_own_key_alone(server, name, path, key):
    with evenhand.run(budget=1):
        result = score(RUBRIC, "Hello", judge=name)
    assert (result.score, result.judge, result.error) == (0.8, name, None)
    assert (result.cost == 0) == name.startswith("ollama")
    (call,) = server.calls
    assert (call.path, call.headers["authorization"]) == (path, f"Bearer {key}")
    assert call.schema and call.cap == 2048
    assert "secret" not in str(call.headers)


@pytest.mark.parametrize("model", ["global.anthropic.claude-haiku-5-5", "qwen.qwen3-32b-v1:0"])
def test_bedrock_signs_with_aws_credentials_and_hides_their_token(server, monkeypatch, model):
    pytest.importorskip("boto3")
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK")
    for name, value in {
        "ACCESS_KEY_ID": "AKIDEXAMPLE",
        "SECRET_ACCESS_KEY": "x",
        "SESSION_TOKEN": "aws-session",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    server.handler = lambda call: {"score": 8, "reason": f"Signature {call.headers['x-amz-security-token']}"}
    assert score(RUBRIC, "Hello", judge=f"bedrock:{model}").reason == "Signature [hidden]"
    assert server.calls[0].headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/")


@pytest.mark.parametrize("model", ["claude-haiku-5-5", "gemini-3.8-flash"])
def test_a_cloud_sign_in_that_fails_is_free_and_stops_the_calls(server, monkeypatch, model):
    tries = []

    def no_credentials(**_):
        tries.append(1)
        raise RuntimeError("Your default credentials were not found.")

    monkeypatch.setattr("google.auth.default", no_credentials)
    with evenhand.run(judges={"mine": {"model": f"vertex:{model}", "project": "another"}}):
        results = [score(RUBRIC, text, judge="mine") for text in "ab"]
    assert all("credentials were not found" in each.error and each.cost == 0 for each in results)
    assert len(tries) == 1 and not server.calls


@pytest.mark.parametrize("model", ["vertex:claude-haiku-5-5", "vertex:gemini-3.8-flash", "bedrock:anthropic.claude-x"])
def test_the_clouds_credentials_do_not_go_to_a_base_url_of_ones_own(server, model):
    with evenhand.run(judges={"mine": {"model": model, "base_url": server.url}}):
        assert score(RUBRIC, "Hello", judge="mine")
    assert not any(word in str(server.calls[0].headers) for word in ("google-token", "bedrock-key", "secret"))


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("bedrock:anthropic.claude-x", "AWS_REGION"),
        ("vertex:gemini-3.8-flash", "GOOGLE_CLOUD_PROJECT"),
        ("openrouter:qwen/qwen3-32b", "OPENROUTER_API_KEY"),
        ("azure:grader", "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_what_a_host_lacks_is_named_before_any_call(monkeypatch, name, variable):
    monkeypatch.delenv(variable)
    with pytest.raises(SettingsError, match=variable):
        score(RUBRIC, "Hello", judge=name)


@pytest.mark.parametrize(
    ("name", "variables", "address"),
    [
        ("ollama:qwen3", {}, "http://127.0.0.1:11434/v1"),
        ("ollama:qwen3", {"OLLAMA_HOST": "0.0.0.0"}, "http://127.0.0.1:11434/v1"),
        ("ollama:qwen3", {"OLLAMA_HOST": "http://box:80/"}, "http://box:80/v1"),
        ("openrouter:a/b", {}, "https://openrouter.ai/api/v1"),
        ("bedrock:anthropic.claude-x", {}, "https://bedrock-runtime.us-east-1.amazonaws.com"),
        ("vertex:gemini-3.8-flash", {}, "https://aiplatform.googleapis.com"),
        ("vertex:claude-x", {"CLOUD_ML_REGION": "us-east5"}, "https://us-east5-aiplatform.googleapis.com/v1"),
        ("azure:grader", {"AZURE_OPENAI_ENDPOINT": "https://a.example/openai/v1/"}, "https://a.example/openai/v1"),
    ],
)
def test_where_each_host_is_by_default(monkeypatch, name, variables, address):
    """Nothing is sent."""
    for each in ("OLLAMA_HOST", "OPENROUTER_BASE_URL", "GOOGLE_VERTEX_BASE_URL"):
        monkeypatch.delenv(each)
    for cloud in ("BEDROCK", "VERTEX"):
        monkeypatch.delenv(f"ANTHROPIC_{cloud}_BASE_URL")
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    assert resolve_model(name).providers["write"].endpoint == address


def test_a_cloud_client_of_ones_own_is_named_and_priced_for_its_cloud(server):
    url = server.url
    vertex = {"vertexai": True, "project": "p", "location": "global", "credentials": Credentials("token")}
    judges = [
        OpenAIJudge(
            "gpt-5.4-mini", client=openai.AsyncAzureOpenAI(api_version="1", azure_ad_token_provider=lambda: "token")
        ),
        AnthropicJudge("global.anthropic.claude-haiku-5-5", client=anthropic.AsyncAnthropicBedrock(api_key="token")),
        AnthropicJudge(
            "claude-haiku-5-5", client=anthropic.AsyncAnthropicVertex(region="us", project_id="p", access_token="token")
        ),
        GeminiJudge("gemini-3.8-flash", client=genai.Client(**vertex, http_options={"base_url": url}).aio),
    ]
    with evenhand.run(budget=1):
        results = [judge.score(RUBRIC, "Hello") for judge in judges]
    assert [result.judge.partition(":")[0] for result in results] == ["azure", "bedrock", "vertex", "vertex"]
    assert all(result.cost for result in results)
    assert [call.headers["authorization"] for call in server.calls] == ["Bearer token"] * 4
    assert server.calls[0].path.startswith("/openai/deployments/gpt-5.4-mini/")
    assert results[2].cost == pytest.approx(1.1 * results[1].cost)


@pytest.mark.parametrize(
    ("judge", "factor"),
    [
        ({"model": "vertex:gemini-2.5-flash"}, 1),
        ({"model": "vertex:gemini-2.5-flash", "region": "europe-west4"}, 1.1),
        ({"model": "azure:gpt-4o"}, 1.2),
    ],
)
def test_a_cloud_is_booked_at_the_most_that_its_region_can_add(server, judge, factor):
    with evenhand.run(judges={"mine": judge}):
        assert score(RUBRIC, "Hello", judge="mine").cost == pytest.approx(factor * server.bill)


def test_vertex_takes_the_flex_tier_in_headers(server):
    with evenhand.run(
        judges={"mine": {"model": "vertex:gemini-2.5-flash", "service_tier": "flex", "extra_body": {"a": 1}}}
    ):
        assert score(RUBRIC, "Hello", judge="mine").cost == pytest.approx(server.bill / 2)
    assert server.calls[0].headers["x-vertex-ai-llm-shared-request-type"] == "flex"
    assert server.calls[0].headers["authorization"] == "Bearer google-token"


def test_ollama_is_capped_by_the_only_name_that_it_reads(server):
    assert score(RUBRIC, "Hello", judge="ollama:qwen3")
    assert [name for name in server.calls[0].body if "max" in name] == ["max_tokens"]


@pytest.mark.parametrize(
    "text", [LONG, "包裹于星期一上午离开了我们的仓库。" * 1200, "x" * 80_000], ids=["prose", "Chinese", "one word"]
)
def test_a_prompt_that_the_server_cut_is_unscored_and_not_stored(server, any_judge, text):
    server.script(Say({"score": 10}, input_tokens=2050), {"score": 3})
    result = score(RUBRIC, text, judge=any_judge)
    assert result.score is None and "cut the prompt: it read 2,050 tokens" in result.error
    assert score(RUBRIC, text, judge=any_judge).score == 0.3


@pytest.mark.parametrize(
    ("text", "tokens"),
    [(LONG, 15_400), (("-" * 79 + "\n") * 500, 1200), (" " * 50_000 + "Hi", 600)],
    ids=["prose", "rules", "spaces"],
)
def test_a_prompt_that_only_makes_few_tokens_is_scored(server, text, tokens):
    server.script(Say({"score": 10}, input_tokens=tokens))
    assert score(RUBRIC, text, judge="ollama:qwen3").score == 1


def test_qwen_on_dashscope_works_with_no_set_up(server):
    refusal = error(400, "parameter.enable_thinking must be set to false for non-streaming calls")
    server.handler = lambda call: agreeable(call) if call.body.get("enable_thinking") is False else refusal
    assert all(score(RUBRIC, text, judge="openai:qwen3-32b") for text in "ab")
    assert len(server.calls) == 3
    assert "enable_thinking" in OpenAIJudge("qwen3-32b", extra_body={"enable_thinking": True}).score(RUBRIC, "a").error


@pytest.mark.parametrize(
    ("reasoning", "finish", "expected"),
    [('{"score": 7}', "stop", 0.7), ('Maybe {"score": 7}, or', "stop", None), ('{"score": 7}', "length", None)],
)
def test_lm_studios_answer_is_read_from_its_reasoning_only_when_that_is_all_of_it(server, reasoning, finish, expected):
    server.script(completion({"content": "", "reasoning_content": reasoning}, finish))
    assert score(RUBRIC, "Hello", judge="openai:qwen3.5-9b").score == expected


ROUTED = "openrouter:qwen/qwen3-32b"


@pytest.mark.parametrize(
    ("fault", "scored", "calls"),
    [
        (Raw(200, {"error": {"code": 429, "message": "Upstream is busy"}}), True, 2),
        (Raw(200, {"error": {"code": 502, "message": "Upstream is down"}}), True, 2),
        (Raw(200, {"error": {"code": 400, "message": "Upstream refuses this"}}), False, 1),
        (Raw(200, {"error": {"code": 402, "message": "Upstream wants credit"}}), False, 1),
        (completion({"content": '{"score": 1}'}, "error"), True, 2),
        (
            completion({"content": '{"score": 1}'}, "error", error={"code": 403, "message": "Upstream moderation"}),
            False,
            1,
        ),
        (error(402, "Calls in flight hold the credit", retry_after=0.01), True, 2),
    ],
)
def test_openrouters_errors_are_classed_by_their_code_and_never_stored(server, fault, scored, calls):
    server.script(fault, {"score": 9})
    result = score(RUBRIC, "Hello", judge=ROUTED)
    assert (result.score, len(server.calls)) == (0.9 if scored else None, calls)
    assert scored or "Upstream" in result.error
    with evenhand.run():
        assert score(RUBRIC, "Hello", judge=ROUTED).score == 0.9


def test_openrouter_takes_effort_in_its_own_form_and_says_what_it_charged(server):
    server.script(completion({"content": json.dumps({"score": 9})}, usage={"cost": 0.0042}))
    with evenhand.run(judges={"mine": {"model": ROUTED, "reasoning_effort": "low"}}):
        assert score(RUBRIC, "Hello", judge="mine").cost == 0.0042
    assert server.calls[0].body["reasoning"] == {"effort": "low"}


@pytest.mark.parametrize(
    "fault",
    [
        error(400, "You have reached your specified API usage limits.", type="invalid_request_error"),
        error(422, "Budget has been exceeded!", type="budget_exceeded"),
    ],
    ids=["Anthropic", "LiteLLM"],
)
def test_a_spent_limit_stops_the_calls(server, any_judge, fault):
    server.script(fault)
    assert all(fault.body["error"]["message"] in score(RUBRIC, text, judge=any_judge).error for text in "abc")
    assert len(server.calls) == 1


def test_groqs_failed_json_is_asked_once_more_with_the_schema(server):
    failed = error(400, "Generated JSON does not match the expected json_schema", code="json_validate_failed")
    server.script(failed, {"score": 9}, failed)
    assert [score(RUBRIC, text, judge="openai:llama").score for text in "ab"] == [0.9, None]
    assert [bool(call.schema) for call in server.calls] == [True] * 4


@pytest.mark.parametrize(
    "complaint",
    [
        "System role not supported",
        "Unsupported value: 'messages[0].role' does not support 'system' with this model.",
        "Developer instruction is not enabled for models/gemma-3-27b-it",
        "Conversation roles must alternate user/assistant/user/assistant/...",
    ],
)
def test_a_model_without_a_system_role_gets_its_instructions_from_the_user(server, any_judge, complaint):
    server.handler = lambda call: error(400, complaint) if call.system else agreeable(call)
    assert all(score(RUBRIC, text, judge=any_judge) for text in "ab")
    refused, resent, _ = server.calls
    assert resent.messages == [f"{refused.system}\n\n{refused.user}"]


@pytest.mark.parametrize(
    ("judge", "complaint"),
    [
        ("claude-haiku-5-5", "The compiled grammar is too large"),
        ("claude-haiku-5-5", "Schemas contains too many parameters with union types (17)"),
        ("claude-haiku-5-5", "output_config.format.schema: 'minimum' is not supported"),
        ("gemini-3.8-flash", "The schema has too many states"),
        ("gemini-3.8-flash", "Invalid value at 'generation_config.response_json_schema'"),
        ("gpt-6-luna", "Invalid schema for response_format 'reply': 'uri' is not a valid format"),
    ],
)
def test_only_a_schema_that_is_refused_is_left_out(server, judge, complaint):
    large = Rubric("Is it polite?")
    large.schema = {**RUBRIC.schema, "description": "x" * 7000}
    server.handler = lambda call: error(400, complaint) if len(str(call.schema)) > 7000 else agreeable(call)
    assert all(score(metric, text, judge=judge) for metric, text in [(large, "a"), (large, "b"), (RUBRIC, "c")])
    assert [bool(call.schema) for call in server.calls] == [True, False, False, True]
