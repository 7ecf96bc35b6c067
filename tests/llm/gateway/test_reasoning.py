"""Models that think: the cap, the reservation and the estimate."""

import pytest

import evenhand
from evenhand import OpenAIJudge, Rubric, score, score_file
from evenhand.core.calls import Tokens
from harness.server import Say, agreeable, error, thinker
from tests.support.isolation import loopback_only  # noqa: F401

RUBRIC = Rubric("Is it polite?")
ROWS = [{"output": f"Text {number}"} for number in range(60)]


def scored(judge, rows=ROWS):
    return sum(each.result.score is not None for each in score_file(rows, RUBRIC, judge).cases)


@pytest.mark.parametrize(
    ("judge", "settings", "wasted"),
    [
        *((judge, {}, 3) for judge in ("gpt-6-luna", "claude-sonnet-5-6", "gemini-2.5-flash")),
        ("gpt-6-luna", {"max_concurrency": 64}, 3),
        ("gpt-6-luna", {"budget": 5}, 1),
    ],
    ids=str,
)
def test_a_judge_that_thinks_for_3000_tokens_scores_every_row_and_wastes_few_calls(server, judge, settings, wasted):
    server.handler, server.latency = thinker(3000), 0.02
    with evenhand.run(**settings) as run:
        assert scored(judge) == 60
    assert len(server.calls) <= 60 + wasted
    assert run.usage.spent == pytest.approx(server.bill)
    with evenhand.run():
        assert scored(judge) == 60
        assert score(RUBRIC, "A new text", judge=judge)
    assert len(server.calls) == run.usage.calls + 1


def test_there_is_only_one_more_try(server):
    server.handler = thinker(50_000)
    assert "cut off at 16,384" in score(RUBRIC, "Hello", judge="gpt-4o").error
    assert [call.cap for call in server.calls] == [2048, 16384]


@pytest.mark.parametrize(("budget", "caps"), [(0.12, [2048, 8192]), (0.07, [2048, 4096]), (0.05, [2048])])
def test_the_cap_grows_only_as_far_as_the_budget_allows(server, budget, caps):
    server.handler = thinker(3000)
    with evenhand.run(budget=budget) as run:
        result = score(RUBRIC, "Hello", judge="gpt-4o")
    assert [call.cap for call in server.calls] == caps and server.bill <= budget
    assert (bool(result), bool(run.budget.refused)) == (len(caps) == 2, len(caps) == 1)


@pytest.mark.parametrize("complaint", ["max_tokens is too large", "Range of max_tokens should be [1, 4096]"])
def test_a_cap_that_the_model_cannot_take_is_lowered_and_never_dropped(server, complaint):
    server.handler = lambda call: error(400, complaint) if call.cap > 4096 else thinker(3000)(call)
    assert scored("gpt-4o", ROWS[:6]) == 6
    assert all(call.body["max_tokens"] == call.body["max_completion_tokens"] for call in server.calls)


def test_a_cap_that_the_user_set_holds_even_if_it_is_the_default(server):
    server.handler = thinker(3000)
    assert "max_output_tokens" in OpenAIJudge("gpt-4o", max_output_tokens=2048).score(RUBRIC, "Hello").error
    with evenhand.run(max_output_tokens=2048):
        assert "max_output_tokens" in score(RUBRIC, "Hello", judge="gpt-4o").error
    assert [call.cap for call in server.calls] == [2048, 2048]


def test_raising_a_cap_buys_only_the_replies_that_were_cut_off(server):
    server.handler = lambda call: thinker(3000 if call.section("output") == "Text 1" else 10)(call)
    assert scored(OpenAIJudge("gpt-4o", max_output_tokens=500), ROWS[:5]) == 4
    with evenhand.run(max_output_tokens=5000):
        assert scored("gpt-4o", ROWS[:5]) == 5
    assert len(server.calls) == 6


def test_free_text_is_reused_under_any_cap_that_it_fits(server):
    server.handler = lambda call: Say("Whole", output_tokens=100) if call.cap >= 100 else Say("Wh", "length")
    model = OpenAIJudge("gpt-4o")
    assert [model.generate("Hi", max_tokens=cap) for cap in (200, 400, 100, None)] == ["Whole"] * 4
    assert len(server.calls) == 1
    with pytest.raises(evenhand.JudgeError, match="cut off"):
        model.generate("Hi", max_tokens=50)


def test_free_text_and_checklists_get_the_larger_cap_too(server):
    server.handler = thinker(3000)
    assert OpenAIJudge("gpt-4o").generate("Hi") == "A reply."
    chat = [{"id": "c", "messages": [{"role": "user", "content": "Can you be on call?"}]}]
    evenhand.grade_file(chat, evenhand.Checklist([{"id": "a", "description": "Asks"}]), judge="gpt-4o-mini")
    assert [call.cap for call in server.calls] == [2048, 16384] * 2


def beyond_the_cap(tokens):
    return lambda call: Say(agreeable(call), reasoning_tokens=tokens())


@pytest.mark.parametrize(("budget", "any_scored"), [(0.1, False), (3, True)])
def test_a_model_known_to_bill_beyond_its_cap_never_passes_the_budget(server, budget, any_scored):
    server.handler = beyond_the_cap(iter([10, 10, *[60_000] * 60]).__next__)
    with evenhand.run(budget=budget, prices={"grok-4": {"input": 3, "output": 15}}):
        assert bool(scored("openai:grok-4")) == any_scored
    assert server.bill <= budget


def test_alibabas_reasoning_is_allowed_for_unless_it_is_off_or_limited():
    """Nothing is sent."""

    def allowance(**extra):
        judge = OpenAIJudge("qwen3-32b", base_url="https://dashscope.aliyuncs.com/compatible-mode/v1", extra_body=extra)
        return judge.model.providers["write"].uncapped.output

    assert (allowance(), allowance(enable_thinking=False), allowance(thinking_budget=500)) == (131_072, 0, 500)
    assert OpenAIJudge("qwen3-32b").model.providers["write"].uncapped == Tokens()


@pytest.mark.parametrize("budget", [0.1, 0.5])
def test_another_that_does_so_is_found_out_by_its_first_reply(server, budget):
    server.handler, server.latency = beyond_the_cap(lambda: 9000), 0.02
    with evenhand.run(budget=budget, max_concurrency=30) as run:
        assert scored("gpt-4o")
    assert run.usage.spent == pytest.approx(server.bill) and server.bill <= budget


def test_the_estimate_allows_for_reasoning_and_learns_for_each_effort(server, cli, project):
    (project / "rows.csv").write_text("output\n" + "\n".join("abcde"))
    table = "[tool.evenhand.judges.{0}]\nmodel = 'gpt-6-luna'\nreasoning_effort = '{0}'\n"
    (project / "pyproject.toml").write_text("".join(map(table.format, ("none", "low", "high"))))

    def run(judge, *more):
        return cli("score", "rows.csv", "--rubric", "Good?", "--judge", judge, "--json", "--no-cache", *more).json

    before = {judge: run(judge, "--dry-run") for judge in ("none", "low", "gpt-6-luna", "high")}
    expected = [each["expected"] for each in before.values()]
    assert expected == sorted(set(expected))
    server.handler = thinker(6000)
    run("high")
    assert server.bill <= before["high"]["at_most"]
    server.bill, learnt = 0.0, run("high", "--dry-run")["expected"]
    run("high")
    assert learnt == pytest.approx(server.bill, rel=0.3)
    assert run("low", "--dry-run")["expected"] == before["low"]["expected"]
