"""A fault in a user's metric or provider costs one row, gives its cause, and shows no key."""

import json
import math
import sys

import numpy as np
import pytest

import evenhand
from evenhand import InputError, Metric, Model, ModelJudge, Provider, Reply, ScaleMetric, Score, SettingsError, Unscored
from evenhand.core.calls import SKILLS
from evenhand.judging.metrics.computed import ExactMatch
from evenhand.judging.metrics.quality import AnswerRelevance
from evenhand.llm.providers.openai import OpenAIProvider
from tests.llm.gateway.test_user_functions import ENDINGS, throw

KEY = "sk-house-AbCdEf0123456789ZyXwVu9876543210"
ROWS = [{"input": "Well?", "output": "Fine"}, {"input": "Well?", "output": "Bad"}]
FAULTS = ENDINGS | {"401 for [real credential": lambda: throw(ValueError(f"401 for {KEY}"))}


@pytest.fixture(autouse=True)
def key(monkeypatch, project):
    monkeypatch.setenv("HOUSE_API_KEY", KEY)
    yield
    assert not any(KEY[:20].encode() in path.read_bytes() for path in project.rglob("*") if path.is_file())


def metric_with(place, act):
    """A metric that, for the bad row, returns what `act` does from the method `place`."""

    class House(ScaleMetric):
        name, prompt, shows, local_prompts = "house", "Is it good?", ("output",), ("{output}",)

        def check(self, case):
            return act() if (place, case.output) == ("check", "Bad") else super().check(case)

        async def compute(self, case):
            return act() if (place, case.output) == ("compute", "Bad") else None

        async def measure(self, case, model, sample):
            return act() if (place, case.output) == ("measure", "Bad") else await super().measure(case, model, sample)

        def read(self, case, reply):
            return act() if (place, case.output) == ("read", "Bad") else super().read(case, reply)

    return House()


def judge_with(send=None, check=lambda: None):
    class House(Provider):
        vendor, endpoint = "house", "house-1"

        def check(self):
            check()

        async def send(self, request):
            return send() if "Bad" in request.messages[-1].content else Reply('{"reason": "", "score": 8}', "small")

    provider = House("small")
    return ModelJudge(Model(provider.name, dict.fromkeys(SKILLS, provider)))


def error_of_bad_row(metric, judge="gpt-4o"):
    scores = evenhand.score_file(ROWS, metric, judge, fail_under=0.1)
    fine, bad = (each.result for each in scores.cases)
    assert fine.score is not None and bad.score is None and not scores
    assert KEY[:20] not in json.dumps(list(scores.results()))
    return bad.error


@pytest.mark.parametrize("cause", FAULTS)
@pytest.mark.parametrize("place", ["check", "compute", "measure", "read", "send"])
def test_whatever_it_raises_the_row_is_unscored(place, cause):
    if place == "send":
        assert cause in error_of_bad_row("answer_relevance", judge_with(FAULTS[cause]))
    else:
        assert cause in error_of_bad_row(metric_with(place, FAULTS[cause]))


@pytest.mark.parametrize("place", ["compute", "measure", "read"])
def test_only_a_score_from_0_to_1_is_a_score(place):
    for value in (9, -1, math.nan, None, "0.9"):
        metric = metric_with(place, lambda value=value: Score(value, "Why"))
        assert error_of_bad_row(metric) == f"house returned {value!r}, not a score from 0 to 1."
    assert error_of_bad_row(metric_with(place, lambda: 0.9)) == "house returned 0.9, not a Score or an Unscored."
    assert "house returned" in error_of_bad_row(metric_with(place, lambda: "x" * 50 + KEY))
    assert error_of_bad_row(metric_with(place, lambda: Unscored("No licence."))) == "No licence."
    result = evenhand.score(metric_with(place, lambda: Score(np.float32(0.5), "Half")), "Bad", judge="gpt-4o")
    assert type(result.score) is float and result.score == 0.5


def test_a_metric_that_is_code_must_return_something():
    class Forgetful(Metric):
        name, version = "forgetful", "1"

        async def compute(self, case):
            pass

    assert evenhand.score(Forgetful(), "Fine").error == "forgetful returned None, not a Score or an Unscored."


def test_a_reply_that_could_not_be_read_is_still_in_its_rows_cost(server):
    result = evenhand.score(metric_with("read", sys.exit), "Bad", judge="gpt-4o")
    assert result.cost == pytest.approx(server.bill) and server.bill


def test_a_check_still_refuses_the_file_before_any_call(server):
    with pytest.raises(InputError, match="Too short"):
        evenhand.score_file(ROWS, metric_with("check", lambda: throw(InputError("Too short"))), "gpt-4o")
    assert not server.calls


def test_an_exit_in_a_metric_is_not_the_commands(cli, project, monkeypatch):
    (project / "rows.csv").write_text("output\nFine\n")
    (project / "house_metrics.py").write_text(
        "import sys, evenhand\n"
        "class Leaving(evenhand.Metric):\n"
        "    name, version = 'leaving', '1'\n"
        "    async def compute(self, case): sys.exit(0)\n"
        "leaving = Leaving()\n"
    )
    monkeypatch.syspath_prepend(project)
    assert cli("score", "rows.csv", "--metric", "house_metrics:leaving", "--fail-under", 0.9).code == 3


@pytest.mark.parametrize("returned", [None, '{"reason": "", "score": 8}', Reply(None, "small"), Reply("", "small", 5)])
def test_a_provider_must_return_a_reply(returned):
    assert "not a Reply" in error_of_bad_row("answer_relevance", judge_with(lambda: returned))


def test_a_key_in_a_providers_reply_is_not_cached():
    judge = judge_with(lambda: Reply(json.dumps({"reason": f"I was sent {KEY}", "score": 8}), "small"))
    assert "hidden by evenhand" in judge.score("answer_relevance", "Bad", "Well?").reason


def test_a_providers_check_that_exits_is_an_error_in_the_settings():
    with pytest.raises(SettingsError, match=r"house:small raised SystemExit\(0\)"):
        judge_with(check=lambda: sys.exit(0)).score("answer_relevance", "Fine", "Well?")


@pytest.mark.parametrize(
    ("owner", "method", "metric"),
    [
        (ExactMatch, "check", "exact_match"),
        (ExactMatch, "compute", "exact_match"),
        (AnswerRelevance, "measure", "answer_relevance"),
        (AnswerRelevance, "read", "answer_relevance"),
        (OpenAIProvider, "send", "answer_relevance"),
    ],
)
def test_a_bug_in_a_built_in_class_is_not_hidden(monkeypatch, owner, method, metric):
    monkeypatch.setattr(owner, method, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        evenhand.score(metric, "Fine", input="Well?", expected="Fine", judge="gpt-4o")


def test_a_provider_with_no_price_does_not_escape_the_budget():
    with evenhand.run(budget=1), pytest.raises(evenhand.SettingsError, match="price"):
        evenhand.score_file(ROWS[:1], "answer_relevance", judge_with())
