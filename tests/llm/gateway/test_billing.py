"""What is booked is what is billed, and a job that gets nothing for its money stops."""

import json
import time
from datetime import UTC, datetime

import pytest

import evenhand
from evenhand import AnthropicJudge, GeminiJudge, OpenAIJudge, Rubric, SettingsError, score, score_file
from evenhand.core.calls import SKILLS, Tokens
from evenhand.llm.prices import find_price
from harness import decisions
from harness.server import Raw, Say, agreeable, error
from tests.support.isolation import loopback_only  # noqa: F401

RUBRIC = Rubric("Is it polite?")
ROWS = [{"output": f"Text {number}"} for number in range(40)]


def price_at(model, url):
    """Nothing is sent."""
    return find_price(OpenAIJudge(model, base_url=url).model.providers["write"], {})


@pytest.mark.parametrize(("kind", "model"), [(OpenAIJudge, "gpt-6-luna"), (GeminiJudge, "gemini-2.5-flash")])
@pytest.mark.parametrize(("asked", "served"), [("flex", "flex"), ("flex", "standard"), (None, "priority")])
def test_a_call_is_booked_in_the_tier_that_served_it(server, kind, model, asked, served):
    server.script(Say({"score": 8}, tier=served))
    assert kind(model, service_tier=asked).score(RUBRIC, "Hello").cost == pytest.approx(server.bill)
    body = server.calls[0].body
    assert body.get("service_tier", body.get("serviceTier")) == asked
    assert kind(model).score(RUBRIC, "Hello").cost == 0


def test_flex_is_not_assumed_of_another_server_that_says_nothing_of_it(server):
    judge = OpenAIJudge("gpt-6-luna", service_tier="flex", base_url=server.url)
    assert judge.score(RUBRIC, "Hello").cost == pytest.approx(server.bill)


def test_a_dearer_tier_that_nobody_asked_for_does_not_pass_the_budget(server):
    server.handler, server.latency = lambda call: Say({"score": 8}, output_tokens=call.cap, tier="priority"), 0.02
    with evenhand.run(budget=0.3, max_concurrency=30, max_output_tokens=2000) as run:
        score_file(ROWS, RUBRIC, "gpt-6-sol")
    assert 0.2 < server.bill <= 0.3 and run.usage.spent == pytest.approx(server.bill)


@pytest.mark.parametrize(
    ("asked", "served"),
    [({"speed": "fast"}, {"speed": "fast"}), ({"inference_geo": "us"},) * 2, (None, {"inference_geo": "us"})],
    ids=["fast", "in the US", "in the US by the workspace's default"],
)
@pytest.mark.parametrize("budget", [0.022, 0.06, 0.2])
def test_claudes_dearer_terms_are_set_aside_and_booked(server, asked, served, budget):
    server.handler = lambda call: Say({"score": 8}, output_tokens=call.cap, usage=served)
    with evenhand.run(budget=budget, max_output_tokens=2000) as run:
        score_file(ROWS, RUBRIC, AnthropicJudge("claude-sonnet-5-6", extra_body=asked))
    assert budget - 0.05 < server.bill <= budget and run.usage.spent == pytest.approx(server.bill)


def test_a_cache_write_for_an_hour_costs_double(server):
    judge = AnthropicJudge("claude-haiku-4-5", extra_body={"cache_control": {"type": "ephemeral", "ttl": "1h"}})
    usage = {"cache_creation": {"ephemeral_1h_input_tokens": 600, "ephemeral_5m_input_tokens": 200}}
    server.script(Say({"score": 8}, input_tokens=1000, written_tokens=800, output_tokens=10, usage=usage))
    assert judge.score(RUBRIC, "Hello").cost == pytest.approx((200 + 200 * 1.25 + 600 * 2 + 10 * 5) / 1e6)
    provider = judge.model.providers["write"]
    assert find_price(provider, {}).at_most(Tokens(1000), provider.terms) == pytest.approx(1.1 * 2000 / 1e6)


def test_a_servers_own_tools_cannot_go_with_a_budget(server):
    judge = OpenAIJudge("gpt-6-luna", extra_body={"web_search_options": {}})
    with evenhand.run(budget=1), pytest.raises(SettingsError, match=r"web_search_options .* no bound"):
        judge.score(RUBRIC, "Hello")
    assert not server.calls and judge.score(RUBRIC, "Hello")


def test_flex_waits_longer_unless_the_user_set_the_timeout(server, monkeypatch):
    judge = OpenAIJudge("gpt-6-luna", service_tier="flex")
    server.script(error(429, "Resource unavailable"), {"score": 8})
    started = time.monotonic()
    assert judge.score(RUBRIC, "Busy at first")
    assert time.monotonic() - started >= 20 * 0.01

    server.script(Say({"score": 8}, delay=0.3))
    with evenhand.run(max_retries=0) as run:
        run.settings.__dict__["timeout"] = 0.05  # The default, made short.
        assert "no reply in 0.05 s" in score(RUBRIC, "Slow", judge="gpt-6-luna").error
        assert judge.score(RUBRIC, "Slow")
    with evenhand.run(max_retries=0, timeout=0.05):
        assert "no reply in 0.05 s" in judge.score(RUBRIC, "Slow again").error


def test_a_regional_endpoint_costs_a_tenth_more():
    tokens = Tokens(1000, 100)
    usual, regional = (price_at("gpt-6-luna", f"https://{part}api.openai.com/v1") for part in ("", "eu."))
    assert regional.of(tokens) == pytest.approx(1.1 * usual.of(tokens))
    assert regional.at_most(tokens) == pytest.approx(1.1 * usual.at_most(tokens))


def test_a_price_that_changes_with_the_hour_is_booked_for_its_hour_and_reserved_at_its_dearest(monkeypatch):
    from genai_prices import Usage, calc_price

    price, tokens, costs = price_at("deepseek-v4-flash", "https://api.deepseek.com"), Tokens(1000, 100), set()
    for hour in (0, 2, 12):
        moment = datetime(2026, 12, 1, hour, 5, tzinfo=UTC)
        monkeypatch.setattr("evenhand.llm.prices.time.time", moment.timestamp)
        usage = Usage(input_tokens=1000, output_tokens=100)
        listed = calc_price(usage, "deepseek-v4-flash", provider_id="deepseek", genai_request_timestamp=moment)
        assert price.of(tokens) == pytest.approx(float(listed.total_price))
        costs.add(price.of(tokens))
    assert len(costs) == 2 and price.at_most(tokens) == pytest.approx(max(costs))


@pytest.mark.parametrize(
    ("model", "hint"),
    [("qwen3-32b", r"input = 0\.\d+ +# as listed for \w+.*\noutput = 0\.\d+$"), ("house-7b", "input =\noutput =$")],
)
def test_the_hint_for_an_unknown_price_invents_no_figure(model, hint):
    with evenhand.run(budget=1), pytest.raises(SettingsError, match=hint):
        score(RUBRIC, "Hello", judge=f"openai:{model}")


def reply_with(vendor, given, made, cached):
    text = json.dumps({"score": 8})
    return {
        "openai": {
            "choices": [{"message": {"content": text}, "finish_reason": "stop"}],
            "usage": {
                "prompt_tokens": given,
                "completion_tokens": made,
                "prompt_tokens_details": {"cached_tokens": cached},
            },
        },
        "anthropic": {
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": given, "output_tokens": made, "cache_read_input_tokens": -cached},
        },
        "gemini": {
            "candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": given,
                "candidatesTokenCount": made,
                "cachedContentTokenCount": cached,
            },
        },
    }[vendor]


@pytest.mark.parametrize(
    "counts",
    [
        (-5, 10, 0),
        (100, -1e6, 0),
        (float("inf"), 10, 0),
        (100, float("nan"), 0),
        (10**30, 1, 0),
        (100, 10, 900),
        (100, 0, 0),
        ("many", [], 0),
    ],
    ids=str,
)
def test_usage_that_cannot_be_true_is_charged_at_the_worst_case(server, any_judge, counts):
    with evenhand.run(budget=1, max_retries=0):
        server.script(Say("", drop=True))
        worst = score(RUBRIC, "Hello", judge=any_judge).cost
        server.handler = lambda call: Raw(200, reply_with(call.vendor, *counts))
        assert score(RUBRIC, "Hello", judge=any_judge).cost == worst > 0


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Raw(200, "<html>Sign in</html>"), "Sign in"),
        ("I would rather chat.", "rather chat"),
        (Say("", "length"), "cut off"),
        (error(400, "Unknown parameter: verbosity"), "verbosity"),
    ],
    ids=["a page", "prose", "cut off", "a 400"],
)
def test_a_job_whose_every_reply_is_unusable_stops_early_with_the_cause(server, cli, project, any_judge, reply, cause):
    (project / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    server.script(reply)
    ran = cli("score", "rows.jsonl", "--rubric", "Good?", "--judge", any_judge)
    assert ran.code == 3 and "Stopped early. 8 calls in a row" in ran.err and cause in ran.err
    assert len(server.calls) <= 20


@pytest.mark.parametrize(
    "fails",
    [lambda number, tries: tries == 1, lambda number, tries: number % 3],
    ids=["every first try", "two rows in three"],
)
def test_a_judge_that_is_only_unreliable_is_not_stopped(server, fails):
    def handler(call):
        tries = sum(each.user == call.user for each in server.calls)
        return "No verdict" if fails(int(call.section("output").split()[1]), tries) else agreeable(call)

    server.handler = handler
    with evenhand.run(max_concurrency=1):
        score_file(ROWS, RUBRIC, "gpt-4o")
    assert len({call.user for call in server.calls}) == 40


def test_rejections_do_not_stop_a_job_whose_model_has_answered(server):
    server.script({"score": 8}, error(400, "Not this one"))
    assert score(RUBRIC, "Hello", judge="gpt-4o")
    score_file(ROWS, RUBRIC, "gpt-4o")
    assert len(server.calls) == 41


@pytest.mark.parametrize(
    "refusal", [Say("I cannot", "refusal"), error(400, code="content_filter"), error(400, "The prompt is too long")]
)
def test_refusals_do_not_stop_a_job(server, refusal):
    server.script(refusal)
    score_file(ROWS[:12], RUBRIC, "gpt-4o")
    assert len(server.calls) == 12


@pytest.mark.parametrize(
    "usage", [{"tokens": Tokens()}, {"tokens": Tokens(input=50)}, {"tokens": Tokens(), "billed": 0.0}, {"billed": -1.0}]
)
def test_a_users_provider_that_counts_no_tokens_cannot_escape_the_budget(project, usage):
    class House(evenhand.Provider):
        vendor, endpoint, calls = "house", "house-1", 0

        def check(self):
            pass

        async def send(self, request):
            self.calls += 1
            return evenhand.Reply('{"reason": "Fine.", "score": 8}', self.model, **usage)

    (project / "pyproject.toml").write_text("[tool.evenhand.prices.small]\ninput = 1\noutput = 10\n")
    provider = House("small")
    with evenhand.run(budget=0.1):
        scores = score_file(ROWS, RUBRIC, evenhand.ModelJudge(evenhand.Model("house", dict.fromkeys(SKILLS, provider))))
    assert 0 < provider.calls < 6
    assert 0.05 < scores.usage.cost <= 0.1


@pytest.mark.parametrize("more", [{}, {"cost": 0}])
@pytest.mark.parametrize("name", ["decisions:gpt-6-luna", "typesafe:jev-latest", "gemini-decision-2", "gpt-6-luna"])
def test_a_server_that_counts_no_tokens_is_not_free(server, name, more):
    zeros = dict.fromkeys(["input_tokens", "total_input_tokens", "prompt_tokens", "completion_tokens"], 0)
    usage = {"usage": zeros | more}
    server.decider = lambda call, question: Raw(200, decisions.render(call, [0.9]) | usage)
    server.script(Raw(200, {"choices": [{"message": {"content": '{"score": 8}'}, "finish_reason": "stop"}]} | usage))
    result = score(RUBRIC, "Hello", judge=name)
    assert result.passed
    assert result.cost > 0
