"""Effort, tiers, extra fields and the user's own client, as each vendor's API takes them."""

import asyncio

import anthropic
import httpx2
import openai
import pytest
from google import genai

import evenhand
from evenhand import AnthropicJudge, GeminiJudge, InputError, OpenAIJudge, Rubric, SettingsError
from evenhand.judging.judges.registry import resolve_judge
from harness.server import Say, agreeable, error
from tests.support.isolation import loopback_only  # noqa: F401

RUBRIC = Rubric("Is it polite?")
EACH_SDK = [(OpenAIJudge, "gpt-6-luna"), (AnthropicJudge, "claude-sonnet-5-6"), (GeminiJudge, "gemini-2.5-flash")]


def plain(value):
    """Gemini's API reads a name in either spelling, and its SDK sends some of each."""
    return (
        {key.replace("_", "").lower(): plain(each) for key, each in value.items()} if isinstance(value, dict) else value
    )


@pytest.mark.parametrize(
    ("kind", "model", "effort", "path", "sent"),
    [
        (OpenAIJudge, "gpt-6-luna", "low", "reasoningeffort", "low"),
        (AnthropicJudge, "claude-sonnet-5-6", "max", "outputconfig.effort", "max"),
        (GeminiJudge, "gemini-3.8-flash", "low", "generationconfig.thinkingconfig", {"thinkinglevel": "LOW"}),
        (GeminiJudge, "gemini-2.5-flash", "low", "generationconfig.thinkingconfig", {"thinkingbudget": 1024}),
        (GeminiJudge, "gemini-2.5-flash", "none", "generationconfig.thinkingconfig", {"thinkingbudget": 0}),
    ],
)
def test_effort_is_sent_in_the_vendors_own_form_beside_the_schema(server, kind, model, effort, path, sent):
    assert kind(model, reasoning_effort=effort).score(RUBRIC, "Hello")
    (call,) = server.calls
    found = plain(call.body)
    for name in path.split("."):
        found = found[name]
    assert found == sent and call.schema
    assert "temperature" not in call.body
    assert kind(model).score(RUBRIC, "Hello") and len(server.calls) == 2


@pytest.mark.parametrize("model", ["gemini-3-pro-preview", "gemini-4-neon", "gemini-flash-latest"])
def test_later_geminis_get_a_temperature_only_from_the_user(server, model):
    GeminiJudge(model).score(RUBRIC, "Hello")
    GeminiJudge(model, temperature=0).score(RUBRIC, "Hello")
    assert [call.body["generationConfig"].get("temperature") for call in server.calls] == [None, 0]


@pytest.mark.parametrize(
    ("model", "reasons"),
    [
        *((model, True) for model in ("gpt-5", "gpt-5-mini", "gpt-5.5", "gpt-6-luna", "o3")),
        *((model, False) for model in ("gpt-5.4-mini", "gpt-4o", "gpt-35-turbo", "gpt-oss-120b", "qwen3-32b")),
    ],
)
def test_a_model_that_reasons_unasked_is_sent_nothing_that_it_would_refuse(server, model, reasons):
    assert OpenAIJudge(model).score(RUBRIC, "Hello")
    assert {"temperature", "max_tokens"} - server.calls[0].body.keys() == (
        {"temperature", "max_tokens"} if reasons else set()
    )


def test_gemini_gets_its_temperature(server):
    GeminiJudge("gemini-2.5-flash").score(RUBRIC, "Hello")
    GeminiJudge("gemini-2.5-flash", temperature=0.4).score(RUBRIC, "Hello")
    GeminiJudge("gemini-2.5-flash").generate("Hello", temperature=0.9)
    assert [call.body["generationConfig"]["temperature"] for call in server.calls] == [0, 0.4, 0.9]


@pytest.mark.parametrize(
    ("kind", "model", "options", "cause"),
    [
        (AnthropicJudge, "claude-sonnet-5-6", {"temperature": 0}, "temperature does not apply"),
        (AnthropicJudge, "claude-sonnet-5-6", {"service_tier": "flex"}, "service_tier does not apply"),
        (AnthropicJudge, "claude-sonnet-5-6", {"reasoning_effort": "none"}, "only low, medium"),
        (GeminiJudge, "gemini-3.8-flash", {"reasoning_effort": "max"}, "reasoning_effort"),
        (GeminiJudge, "gemini-4-neon", {"reasoning_effort": "none"}, "cannot have its thinking turned off"),
        (GeminiJudge, "gemini-2.5-flash", {"reasoning_effort": "xhigh"}, "above high"),
        (GeminiJudge, "gemini-2.5-flash", {"extra_body": {"generationConfig": {"maxOutputTokens": 9}}}, "budget"),
        (OpenAIJudge, "gpt-6-luna", {"reasoning_effort": "lots"}, "reasoning_effort"),
        (OpenAIJudge, "gpt-6-luna", {"extra_body": {"max_tokens": 99999}}, "Use max_output_tokens"),
        (OpenAIJudge, "gpt-6-luna", {"extra_body": {"n": 8}}, "budget"),
        (OpenAIJudge, "gpt-6-luna", {"extra_body": {"a": object()}}, "extra_body"),
        (OpenAIJudge, "gpt-6-luna", {"region": "eu"}, "region does not apply"),
        (OpenAIJudge, "gpt-6-luna", {"client": "a string"}, "AsyncOpenAI"),
        (evenhand.LocalJudge, "some/model", {"reasoning_effort": "low"}, "does not apply"),
    ],
)
def test_an_option_that_cannot_be_taken_is_an_error(kind, model, options, cause):
    with pytest.raises(SettingsError, match=cause):
        kind(model, **options)


@pytest.mark.parametrize(
    ("kind", "options", "complaint"),
    [
        (OpenAIJudge, {"temperature": 0.5}, "Unsupported value: 'temperature' does not support 0.5"),
        (OpenAIJudge, {"reasoning_effort": "low"}, "Unrecognized request argument: reasoning_effort"),
        (OpenAIJudge, {"service_tier": "flex"}, "Invalid service_tier argument"),
        (AnthropicJudge, {"reasoning_effort": "low"}, "output_config.effort: not supported by this model"),
        (GeminiJudge, {"reasoning_effort": "low"}, "Thinking level is not supported for this model"),
    ],
)
def test_an_option_that_the_model_refuses_is_never_dropped(server, kind, options, complaint):
    server.script(error(400, complaint), {"score": 9})
    judge = kind("some-model", **options)
    assert all(f"does not take this {min(options)}" in judge.score(RUBRIC, text).error for text in "ab")
    assert len(server.calls) == 1


def test_only_our_own_temperature_is_dropped_for_a_reasoning_model(server):
    complaint = error(400, "'temperature' is not supported with reasoning_effort 'low'")
    server.handler = lambda call: complaint if "temperature" in call.body else agreeable(call)
    judge = OpenAIJudge("grader", reasoning_effort="low")
    assert judge.score(RUBRIC, "Hello")
    with pytest.raises(evenhand.JudgeError, match="temperature"):
        judge.generate("Hello", temperature=0.7)
    with pytest.raises(SettingsError, match="no temperature"):
        AnthropicJudge("claude-sonnet-5-6").generate("Hello", temperature=0.7)


@pytest.mark.parametrize(
    ("kind", "model", "nest"),
    [(*EACH_SDK[0], "response_format"), (*EACH_SDK[1], "output_config"), (*EACH_SDK[2], "generationConfig")],
)
def test_extra_body_is_merged_in_and_is_part_of_the_request(server, kind, model, nest):
    for seed in (1, 2, 2):
        assert kind(model, extra_body={"top": True, nest: {"seed": seed}}).score(RUBRIC, "Hello")
    assert [(call.body["top"], call.body[nest]["seed"]) for call in server.calls] == [(True, 1), (True, 2)]
    assert all(call.schema and call.cap for call in server.calls)


def test_all_but_the_client_are_settings(server, project):
    (project / "pyproject.toml").write_text(
        '[tool.evenhand.judges.mine]\nmodel = "gpt-6-luna"\nreasoning_effort = "high"\nservice_tier = "flex"\n'
        "extra_body = { verbosity = 'low' }"
    )
    assert evenhand.score(RUBRIC, "Hello", judge="mine")
    assert {"reasoning_effort": "high", "service_tier": "flex", "verbosity": "low"}.items() <= server.calls[
        0
    ].body.items()
    with pytest.raises(SettingsError, match="only in Python"), evenhand.run(judges={"a": {"model": "m", "client": 1}}):
        pass


@pytest.fixture(params=EACH_SDK, ids=lambda each: each[1])
def with_client(request, server):
    """Makes a judge on a client of the user's own, with the SDK's retries left on."""
    kind, model = request.param

    def make(key="my-own-key", team="search", http=None):
        headers = {"X-Team": team}
        if kind is GeminiJudge:
            options = {"base_url": server.url, "headers": headers, "httpx_async_client": http, "retry_options": {}}
            client = genai.Client(api_key=key, http_options=options)
        else:
            sdk, path = (openai.AsyncOpenAI, "/v1") if kind is OpenAIJudge else (anthropic.AsyncAnthropic, "")
            client = sdk(base_url=server.url + path, api_key=key, default_headers=headers, http_client=http)
        return kind(model, client=client)

    return make


def test_the_users_client_signs_the_call_which_is_still_priced_and_cached(server, with_client):
    with evenhand.run(budget=1):
        assert with_client().score(RUBRIC, "Hello").cost == pytest.approx(server.bill)
        assert with_client(key="rotated-key").score(RUBRIC, "Hello").cost == 0
        assert with_client(team="sales").score(RUBRIC, "Hello").cost > 0
    assert [call.headers["x-team"] for call in server.calls] == ["search", "sales"]
    assert "my-own-key" in str(server.calls[0].headers) and "secret" not in str(server.calls[0].headers)


def test_the_users_client_makes_no_retries_outside_the_budget(server, with_client):
    server.handler = lambda call: Say("", output_tokens=call.cap, drop=True)
    with evenhand.run(budget=1, max_retries=1) as run:
        assert not with_client().score(RUBRIC, "Hello")
    assert len(server.calls) == run.usage.calls == 2
    assert server.bill <= run.usage.spent


def test_the_users_http_client_is_used_and_left_as_it_was(server, with_client):
    seen = []

    async def note(request):
        seen.append(request.method)

    http = httpx2.AsyncClient(event_hooks={"request": [note]})
    assert with_client(http=http).score(RUBRIC, "Hello")
    assert seen == ["POST"] and http.event_hooks == {"request": [note], "response": []}


def test_the_users_client_still_works_on_their_own_event_loop(server):
    client = openai.AsyncOpenAI()

    async def both():
        for text in "ab":
            await client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}], max_tokens=9)
            assert await OpenAIJudge("gpt-6-luna", client=client).ascore(RUBRIC, text)
        await client.close()

    asyncio.run(both())
    assert len(server.calls) == 4


def test_a_client_from_a_release_with_other_insides_is_refused_with_a_way_round(server):
    client = openai.AsyncOpenAI()
    del client._client
    with pytest.raises(SettingsError, match="give base_url, api_key and headers"):
        OpenAIJudge(client=client).score(RUBRIC, "Hello")
    assert not server.calls


def test_a_client_must_be_async_and_comes_alone():
    with pytest.raises(SettingsError, match="AsyncOpenAI or one of its kind, not OpenAI"):
        OpenAIJudge(client=openai.OpenAI())
    with pytest.raises(SettingsError, match="api_key cannot go with client"):
        OpenAIJudge(client=openai.AsyncOpenAI(), api_key="another")


@pytest.mark.parametrize(("kind", "model"), EACH_SDK)
def test_generate_takes_a_list_of_messages(server, kind, model):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        evenhand.Message("assistant", "Hello"),
        {"role": "user", "content": "Bye"},
    ]
    assert kind(model).generate(messages) == "A reply."
    assert (server.calls[0].system, server.calls[0].messages) == ("Be brief.", ["Hi", "Hello", "Bye"])


@pytest.mark.parametrize(
    "messages",
    [
        [],
        ["Hi"],
        [{"content": "Hi"}],
        [{"role": "tool", "content": "4"}],
        [{"role": "user", "content": [{"type": "image"}]}],
    ],
)
def test_generate_refuses_what_it_could_not_send(messages):
    with pytest.raises(InputError, match="`prompt`"):
        OpenAIJudge().generate(messages)


def test_results_and_records_name_the_snapshot_that_answered(server, any_judge):
    server.handler = lambda call: Say(agreeable(call), snapshot="the-model-2026-03-17")
    for _ in ("paid for", "from the cache"):
        with evenhand.run() as run:
            result = evenhand.score(RUBRIC, "Hello", judge=any_judge)
            comparison = resolve_judge(any_judge).compare("Why?", "Because.", "No")
        (stored,) = evenhand.load_run(run.id).scored_cases()
        assert result.snapshots == comparison.snapshots == stored.result.snapshots == ("the-model-2026-03-17",)
    assert len(server.calls) == 3
