from statistics import fmean

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

import evenhand
from benchmarks.statistics.panel_calls import shares_of_calls
from evenhand import ConsensusJudge, InputError, JudgeError, Rubric
from evenhand.judging.judges.strategies import NAMES
from evenhand.testing import ScriptedJudge

RUBRIC = Rubric("Good?")
DOWN = RuntimeError("The judge is down.")


def seats(*scores):
    return [ScriptedJudge(score, name=f"judge{place}", cost=place / 100) for place, score in enumerate(scores)]


def test_a_panel_asks_its_judges_at_once_and_shows_each_vote(server):
    server.latency = 0.2
    server.handler = lambda call: {
        "reason": call.model,
        "score": {"gpt-4o": 9, "gpt-4o-mini": 6, "gpt-4.1": 2}[call.model],
    }
    panel = ConsensusJudge(["gpt-4o", "gpt-4o-mini", "gpt-4.1"], "weighted_average", [0.5, 0.35, 0.15], threshold=0.69)
    result = panel.score(metric=RUBRIC, output="Hello")
    assert (result.score, result.passed, result.disagreement) == (pytest.approx(0.69), True, pytest.approx(0.7))
    assert [vote.reason for vote in result.votes] == ["gpt-4o", "gpt-4o-mini", "gpt-4.1"]
    assert result.cost == pytest.approx(sum(vote.cost for vote in result.votes))
    assert server.most_in_flight == 3


def test_one_judge_in_two_seats_is_sampled_twice(server):
    ConsensusJudge(["gpt-4o"] * 3).score(RUBRIC, "Hello")
    assert len(server.calls) == 3


def test_an_unscored_panel_names_the_cause():
    result = ConsensusJudge(seats(0.9, DOWN, 0.1)).score(RUBRIC, "Hello")
    assert (result.score, result.passed) == (None, None)
    assert "judge1: The judge is down." in result.error


def test_a_panel_can_sit_in_a_panel():
    result = ConsensusJudge([ConsensusJudge(seats(0.9, 0.8, 0.1)), *seats(1.0)], "unanimous").score(RUBRIC, "Hello")
    assert (result.score, len(result.votes[0].votes)) == (0.8, 3)


def test_early_stopping_asks_the_cheapest_first():
    cheap, middle, dear = seats(0.9, 0.8, 0.1)
    assert ConsensusJudge([dear, cheap, middle], early_stop=True).score(RUBRIC, "Hello")
    assert [len(judge.calls) for judge in (cheap, middle, dear)] == [1, 1, 0]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([name for name in NAMES if name != "borda_count"]),
    st.lists(st.sampled_from([0.0, 0.4, 0.7, 0.9, 1.0, DOWN]), min_size=1, max_size=6),
)
def test_early_stopping_never_changes_pass_or_fail(name, scores):
    full, early = (ConsensusJudge(seats(*scores), name, early_stop=stop).score(RUBRIC, "Hi") for stop in (False, True))
    assert early.passed == full.passed


async def test_early_stopping_saves_a_fifth_of_the_calls_on_recorded_verdicts(data):
    assert fmean(await shares_of_calls(data.rows("llmbar/verdicts.jsonl"), pairs=False)) <= 0.8


def test_early_stopping_spares_the_last_judge_of_a_settled_pair():
    judges = [ScriptedJudge(winners=["A", "B"], name=name) for name in "xyz"]
    assert ConsensusJudge(judges, early_stop=True).compare("Why?", "One", "Two") == "a"
    assert [len(judge.calls) for judge in judges] == [2, 2, 0]


def test_rank_orders_outputs_and_borda_ignores_how_far_apart_scores_are():
    def judges():
        tables = [{"x": 0.6, "y": 0.5}, {"x": 0.6, "y": 0.5}, {"x": 0.0, "y": 1.0}]
        return seats(*(lambda case, table=table: table[case.output] for table in tables))

    assert ConsensusJudge(judges(), "average").rank(metric=RUBRIC, outputs=["x", "y"]) == ["y", "x"]
    assert ConsensusJudge(judges(), "borda_count").rank(metric=RUBRIC, outputs=["y", "x"]) == ["x", "y"]
    with pytest.raises(JudgeError, match="down"):
        ConsensusJudge(seats(0.5, DOWN), "borda_count").rank(RUBRIC, ["x", "y"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"strategy": "majority"}, "Did you mean 'majority_vote'"),
        ({"strategy": "weighted_average", "weights": [1]}, "2 judges but 1 weights"),
        ({"strategy": "weighted_average", "weights": [1, -1]}, "negative"),
        ({"weights": [1, 2]}, "ignores weights"),
        ({"threshold": 7}, "from 0 to 1"),
        ({"trim_percent": 0.5}, "trim_percent"),
        ({"judges": []}, "at least one"),
        ({"strategy": "borda_count"}, "not in score"),
    ],
)
def test_a_bad_panel_is_refused_before_any_call(server, options, cause):
    with pytest.raises(InputError, match=cause):
        ConsensusJudge(**{"judges": ["gpt-4o", "gpt-4o-mini"]} | options).score(RUBRIC, "Hello")
    assert not server.calls


def test_judges_and_panels_can_be_named_in_the_settings(server, project, monkeypatch):
    monkeypatch.setenv("HOUSE_KEY", "house-key")
    (project / "pyproject.toml").write_text(f"""
        [tool.evenhand]
        judge_model = "jury"
        [tool.evenhand.judges]
        house = {{ model = "openai:qwen3-32b", base_url = "{server.url}/house", api_key_env = "HOUSE_KEY" }}
        jury = {{ judges = ["house", "gpt-4o"], strategy = "unanimous", threshold = 0.9 }}
        loop = {{ judges = ["loop"] }}
        odd = {{ model = "gpt-4o", weights = [1] }}
    """)
    result = evenhand.score(RUBRIC, "Hello")
    assert (result.score, result.passed) == (0.8, False)
    assert {call.headers["authorization"] for call in server.calls if "house" in call.path} == {"Bearer house-key"}
    for name, cause in (("loop", "contains itself"), ("odd", "Unknown setting 'weights'"), ("jurry", "mean 'jury'")):
        with pytest.raises(evenhand.SettingsError, match=cause):
            evenhand.score(RUBRIC, "Hello", judge=name)
