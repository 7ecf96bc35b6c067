"""What is fitted with no call, and what a calibrated judge then does."""

from statistics import fmean

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.isotonic import IsotonicRegression

import evenhand
from benchmarks.trust import align_hanna, align_no_gain, align_planted
from evenhand import CascadeJudge, ConsensusJudge, InputError, Rubric, align_judge
from evenhand.core.outcomes import Answered
from evenhand.jobs.trust.align.fitting import isotonic, tie_margin
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge, AlignedQuestion
from evenhand.judging.judges.calibration import calibrated, check_curve, own_mark, share_by
from evenhand.judging.results.pairs import Round, Slot
from evenhand.testing import ScriptedJudge

GOOD = Rubric("Is it good?")
tenths = st.integers(0, 10).map(lambda each: each / 10)
LENIENT = ((0.0, 0.0), (0.9, 0.7), (1.0, 1.0))


def reader():
    """Its score is the number at the start of the output."""
    return ScriptedJudge(lambda case: float(case.output.split()[0]))


def rows(pairs):
    return [{"id": n, "output": f"{score} {n}", "label": label} for n, (score, label) in enumerate(pairs)]


def aligned(base, curve):
    return AlignedJudge(base, AlignedQuestion.of(GOOD), Adjustments(0.7, curve))


@given(st.lists(st.tuples(tenths, tenths), min_size=1, max_size=30), tenths)
def test_the_fit_is_scikit_learns_and_never_falls(points, threshold):
    scores, labels = np.array(points).T
    curve = isotonic(scores, labels)
    check_curve(curve)
    between = np.linspace(scores.min(), scores.max(), 23)
    expected = IsotonicRegression(out_of_bounds="clip").fit(scores, labels).predict(between)
    assert [calibrated(curve, each) for each in between] == pytest.approx(expected, abs=1e-5)
    mark = own_mark(curve, threshold)
    assert mark == 1 or calibrated(curve, mark) >= threshold - 1e-9
    assert mark == 0 or calibrated(curve, mark - 1e-4) < threshold


def test_a_score_outside_those_seen_gets_no_benefit_of_the_doubt():
    harsh = isotonic(np.array([0.4, 0.5]), np.array([0.8, 0.9]))
    assert [calibrated(harsh, each) for each in (0, 0.2, 1)] == pytest.approx([0, 0.4, 1])
    lenient = isotonic(np.array([0.8, 0.9]), np.array([0.3, 0.5]))
    assert calibrated(lenient, 1) == pytest.approx(0.6)


@given(st.lists(st.tuples(st.integers(-4, 4), st.sampled_from([0, 0.5, 1])), min_size=1, max_size=20))
def test_no_other_tie_margin_is_nearer_the_labels(points):
    leans, labels = np.array(points).T / [[4], [1]]

    def distance(margin):
        return sum(abs(share_by(lean, margin) - label) for lean, label in zip(leans, labels, strict=True))

    assert distance(tie_margin(leans, labels)) == min(map(distance, {0, *np.unique(abs(leans))[:-1]}))


def test_a_lenient_judge_gets_a_pass_mark():
    judge = reader()
    found = align_judge(rows([(1, True), (0.8, False)] * 20), judge, metric=GOOD)
    assert (found.before, found.after, found.constant, found.improved) == (0.5, 1, 0.5, True)
    assert own_mark(found.learnt.calibration, 0.7) == pytest.approx(0.9)
    assert [found.judge.score(GOOD, each).passed for each in ("0.85", "0.95")] == [False, True]
    assert len(judge.calls) == 20 + 2 * 20 + 2


def test_sharper_scores_are_no_gain_when_no_verdict_changes():
    found = align_judge(rows([(0.8, True), (0.3, False)] * 20), reader(), metric=GOOD)
    assert (found.before, found.after, found.improved, bool(found.learnt)) == (1, 1, False, False)


def test_a_blank_stays_at_zero_and_is_left_out_of_the_fit():
    blanks = [{"id": f"blank {n}", "input": f"Q{n}", "output": " ", "label": 0} for n in range(10)]
    found = align_judge(rows([(0, 0.6), (0.5, 0.9)] * 20) + blanks, reader(), metric=GOOD)
    assert found.after == pytest.approx(1)
    assert [found.judge.score(GOOD, each).score for each in ("0", "")] == [0.6, 0]


def test_a_failure_is_never_calibrated():
    result = aligned(ScriptedJudge(TimeoutError("No reply.")), ((0, 0.9), (1, 1))).score(GOOD, "Hello.")
    assert (result.score, result.passed, result.error) == (None, None, "No reply.")


def test_a_failed_vote_is_weighed_against_the_calibrated_mark():
    def panel():
        return ConsensusJudge([*(ScriptedJudge(0.95, name=n) for n in "abc"), ScriptedJudge(name="down")], "average")

    assert panel().score(GOOD, "Hello.").passed
    assert aligned(panel(), LENIENT).score(GOOD, "Hello.").score is None


def test_a_cascade_doubts_near_the_calibrated_mark():
    strong = ScriptedJudge(0.2, name="strong")
    result = aligned(CascadeJudge(ScriptedJudge(0.95), strong), LENIENT).score(GOOD, "Hello.")
    assert (result.passed, result.threshold, len(strong.calls)) == (False, 0.7, 1)


def test_a_calibration_cannot_pass_a_checklist_without_its_required_item(server):
    checklist = evenhand.Checklist([{"id": "sorry", "description": "Apologises", "required": True}])
    metric = evenhand.judging.judges.shortcuts.make_metrics(checklist)[0]
    server.script({"sorry": {"covered": False, "quote": "", "reason": "No."}})
    judge = AlignedJudge(
        evenhand.OpenAIJudge("gpt-6-luna"), AlignedQuestion.of(metric), Adjustments(0.7, ((0, 0.9), (1, 1)))
    )
    result = judge.score(checklist, "Go away.")
    assert (result.score, result.passed) == (0.9, False)


def test_a_win_and_a_tie_is_no_gain_unless_it_changes_side():
    def timid(question, first, second):
        return "A" if "good" in first or "clear" in first else "B" if "clear" in second else "tie"

    def align(sides):
        names = ("output_a", "output_b", "label")
        rows = [dict(zip(names, each, strict=True), instruction=f"Q{n}") for n, each in enumerate(sides * 20)]
        return align_judge(rows, timid)

    clear = [("clear", "poor", "a"), ("poor", "clear", "b")]
    found = align([*clear, ("good", "poor", "a"), ("poor", "good", "b")])
    assert (found.before, found.after, found.improved, bool(found.learnt)) == (1, 1, False, False)
    assert found.conclusion.startswith("No gain")
    found = align([*clear, ("good", "poor", "tie"), ("poor", "good", "tie")])
    assert (found.before, found.after, found.improved) == (0.75, 1, True)
    assert [found.judge.compare("Q", "poor", each).leader for each in ("clear", "good")] == ["b", "tie"]


@pytest.mark.simulation
@pytest.mark.parametrize("world", align_no_gain.WORLDS)
def test_a_calibration_that_only_looks_like_a_gain_is_seldom_called_one(world):
    assert sum(align_no_gain.improved(world, seed, 100) for seed in range(20)) <= 1


def test_a_lucky_lead_over_the_constant_guess_is_unproven():
    labelled = rows([(0.5, True)] * 80 + [(0.1, False)] * 14 + [(0.1, True)] * 6)
    found = align_judge(labelled, reader(), metric=GOOD, seed=1)
    assert found.finding == "better" and found.correlation.low > 0 and found.lead.low < 0 < found.lead.estimate
    assert not found.improved and found.conclusion.startswith("The lead over a constant guess is unproven: agreement")


def test_labels_and_verdicts_are_shown_on_the_peoples_scale():
    labelled = rows([(0.25, 2), (0.75, 4), (1, 5)] * 20 + [(0.25, 5)] * 6)
    found = align_judge(labelled, reader(), metric=GOOD, label_scale=(1, 5))
    said = [[each.verdict for each in found._whole_case(case).opinions[:2]] for case in found.disagreements]
    assert ["5", "2"] in said


def test_the_split_takes_whole_units_by_the_rule_of_every_job():
    def align(fields):
        labelled = [row | fields(row["id"]) for row in rows([(1, True), (0.8, False)] * 40)]
        return align_judge(labelled, reader(), metric=GOOD)

    found = align(lambda n: {"input": "Summarise this.", "context": f"Text {n // 4}"})
    assert (found.held_out, found.units.count, found.units.by) == (40, 10, "prompt")
    assert len({int(case.id) // 4 for case in found.cases}) == 10
    with pytest.raises(InputError, match="80 rows are 3 independent units, as those with the same input"):
        align(lambda n: {"input": f"Q{n % 3}"})


def test_learning_only_the_usual_label_is_no_gain(project):
    verdicts = [{"id": n, "judge": "j", "score": 0} for n in range(60)]
    with pytest.warns(evenhand.EvenhandWarning, match="tells none of them apart"):
        found = align_judge([{"id": n, "label": 0.7 + n % 3 / 10} for n in range(60)], verdicts=verdicts)
    assert found.gain_interval[0] > 0
    assert not found.improved
    assert "a constant guess gets 0.93" in found.conclusion
    with pytest.raises(InputError, match="no judge to save"):
        found.save("judge.json")


@pytest.mark.parametrize("kind", align_planted.KINDS)
def test_noise_is_seldom_called_a_gain(kind):
    assert sum(align_planted.false_claims(kind, range(20), 40)) <= 1


@pytest.mark.parametrize("judge", align_hanna.JUDGES)
def test_hannas_recorded_scores_come_to_half_the_error(judge, data):
    stories = data.rows("hanna/scores.jsonl")
    runs = [align_hanna.errors(align_hanna.align(stories, judge, seed)) for seed in range(10)]
    before, after, constant = map(fmean, zip(*runs, strict=True))
    assert after < min(before / 2, constant)


def test_a_judge_that_gives_probabilities_learns_where_people_see_a_tie():
    class Chances(ScriptedJudge):
        async def sample_round(self, pair, sample):
            chance = 0.6 + (float(pair.output_a) - float(pair.output_b)) / 4  # It also favours the first slot.
            return Answered(Round(Slot.A if chance > 0.5 else Slot.B, probability=chance))

    sides = [("0.5", "0.2", "a"), ("0.2", "0.5", "b"), ("0.5", "0.45", "tie"), ("0.45", "0.5", "tie")] * 10
    pairs = [dict(zip(("output_a", "output_b", "label"), each, strict=True)) for each in sides]
    found = align_judge([each | {"instruction": f"Q{n}"} for n, each in enumerate(pairs)], Chances())
    assert (found.before, found.after) == (0.75, 1)
    assert [found.judge.compare("Q", "0.5", each) for each in ("0.2", "0.46", "0.9")] == ["a", "tie", "b"]
