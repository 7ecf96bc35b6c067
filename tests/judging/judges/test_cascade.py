import pytest

import evenhand
from evenhand import CascadeJudge, ConsensusJudge, Rubric
from evenhand.core.errors import InputError
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge, AlignedQuestion
from evenhand.testing import ScriptedJudge

GOOD = Rubric("Good?")
FAILS = RuntimeError("No reply.")


@pytest.mark.parametrize(
    ("cheap", "score", "why"),
    [
        ([0.9], 0.9, None),
        ([0.9, 1.0], 0.95, None),
        ([0.1, 0.5], 0.3, None),
        ([0.8], 0.2, "near the threshold"),
        ([0.6], 0.2, "near the threshold"),
        ([1.0, 0.1], 0.2, "disagreed"),
        ([1.0, FAILS], 0.2, "failed"),
    ],
)
def test_the_strong_judge_scores_only_in_doubt(cheap, score, why):
    strong = ScriptedJudge(0.2, name="strong", cost=10)
    result = CascadeJudge([ScriptedJudge(each, cost=1) for each in cheap], strong).score(GOOD, "text")
    assert (result.score, result.passed) == (pytest.approx(score), score > 0.7)
    assert len(strong.calls) == bool(why) and result.cost == len(cheap) + 10 * bool(why)
    assert why in result.reason if why else "strong" not in result.reason


@pytest.mark.parametrize(
    ("cheap", "winner", "why"),
    [
        ([["A", "B"], ["A", "B"]], "a", None),
        ([["tie", "tie"]], "tie", None),
        ([["A", "A"]], "b", "flipped"),
        ([["A", "tie"]], "b", "flipped"),
        ([["A", "B"], ["B", "A"]], "b", "disagreed"),
        ([["A", FAILS]], "b", "failed"),
    ],
)
def test_the_strong_judge_compares_only_in_doubt(cheap, winner, why):
    strong = ScriptedJudge(winners=["B", "A"], name="strong")
    verdict = CascadeJudge([ScriptedJudge(winners=each) for each in cheap], strong).compare("q", "one", "two")
    assert verdict == winner and verdict.consistent and len(strong.calls) == 2 * bool(why)
    assert why in verdict.reason if why else "strong" not in verdict.reason


def test_a_doubtful_verdict_does_not_stand_in_for_a_strong_judge_that_failed():
    cascade = CascadeJudge(ScriptedJudge(0.75, "A"), ScriptedJudge(FAILS, FAILS))
    result, verdict = cascade.score(GOOD, "text"), cascade.compare("q", "one", "two")
    assert (result.score, result.passed, verdict.winner) == (None, None, None)
    assert "No reply." in result.error and "No reply." in verdict.error


def test_a_cascade_ranks_and_sits_on_a_panel():
    cascade = CascadeJudge(ScriptedJudge(lambda case: float(case.output)), ScriptedJudge(0.0), threshold=0.5)
    assert cascade.rank(GOOD, ["0.5", "0.9", "0.2"]) == ["0.9", "0.2", "0.5"]
    assert ConsensusJudge([cascade, ScriptedJudge(1.0, name="other")], "average").score(GOOD, "0.7").score == 0.5


def test_a_named_cascade_is_estimated_at_its_dearest_and_spends_less(cli, server, project):
    (project / "pyproject.toml").write_text(
        '[tool.evenhand.judges.thrifty]\ncheap = "gpt-4o-mini"\nstrong = "gpt-4o"\nmargin = 0.05\n'
    )
    (project / "rows.csv").write_text("output\none\ntwo\n")
    command = ("score", "rows.csv", "--rubric", "Good?", "--judge", "thrifty", "--json")
    assert cli(*command, "--dry-run").json["calls"] == 4
    assert "every case" in cli(*command, "--batch").err
    assert cli(*command).json["mean"] == 0.8
    assert [call.model for call in server.calls] == ["gpt-4o-mini"] * 2


def test_one_judge_in_two_seats_is_sampled_twice(server):
    evenhand.score(GOOD, "text", judge=CascadeJudge(["gpt-4o-mini", "gpt-4o-mini"], "gpt-4o", margin=0))
    assert len(server.calls) == 2


@pytest.mark.parametrize("options", [{"cheap": []}, {"margin": 2}, {"threshold": 7}])
def test_nonsense_is_refused(options):
    with pytest.raises(InputError):
        CascadeJudge(**{"cheap": ScriptedJudge(), "strong": ScriptedJudge()} | options)


@pytest.mark.parametrize(("own", "passed"), [(None, False), (0.5, True)])
def test_the_pass_mark_is_the_strong_judges_unless_the_cascade_has_one(own, passed):
    strong = ConsensusJudge([ScriptedJudge(0.75)], threshold=0.95)
    assert CascadeJudge(ScriptedJudge(0.82), strong, threshold=own).score(GOOD, "text").passed == passed


def test_cheap_judges_compare_by_the_criteria_that_the_strong_one_was_aligned_on():
    cheap = ScriptedJudge(winners="tie")
    strong = AlignedJudge(ScriptedJudge(name="strong"), AlignedQuestion(criteria="Shorter is better."), Adjustments())
    CascadeJudge(cheap, strong).compare("q", "one", "two")
    assert {pair.criteria for pair in cheap.calls} == {"Shorter is better."}


def test_a_strong_panel_ranks_by_all_its_members_as_it_does_alone():
    members = [ScriptedJudge(0.0, name="a"), ScriptedJudge(lambda case: float(case.output), name="b", cost=1)]
    panel = ConsensusJudge(members, "average", early_stop=True)
    cascade = CascadeJudge(ScriptedJudge(), panel, agreement=0.9)
    assert cascade.rank(GOOD, ["0.1", "0.9"]) == panel.rank(GOOD, ["0.1", "0.9"]) == ["0.9", "0.1"]
