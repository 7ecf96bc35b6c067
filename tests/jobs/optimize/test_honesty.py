import json

import numpy as np
import pytest
from scipy import stats

import evenhand
from benchmarks.claims.optimiser import hanna_pairs, on_fifteen
from benchmarks.optimizers.planted import NOISY, FakeModel, examples, follower, on_noise, one_step
from evenhand import COPROOptimizer, EvenhandWarning
from evenhand.evidence.paired import FEWEST_TO_PROVE, paired_difference
from evenhand.jobs.optimize.proposals import PURPOSE
from harness.public_data import DATA


@pytest.fixture(autouse=True)
def _uncached():
    with evenhand.run(cache_enabled=False):
        yield


def tuned_by(score, count=40, **options):
    """There is one candidate. `score(is_candidate, number)` is an example's score, or None if the judge fails."""

    async def metric(output, input):
        return score(output == "New.", int(input))

    model = FakeModel(lambda request: "New." if request.purpose == PURPOSE else request.system)
    program = one_step(COPROOptimizer(1, 1, max_demos=0), model, metric)
    return program.optimize([str(number) for number in range(count)], **options)


@pytest.mark.simulation
@pytest.mark.parametrize("name", NOISY)
def test_on_noise_a_gain_is_claimed_in_at_most_5_of_100_runs(name):
    results = [on_noise(name, seed) for seed in range(100)]
    assert sum(each.history[-1].score > each.history[0].score for each in results) > 30  # The search was fooled.
    assert sum(each.improved for each in results) <= 5


@pytest.mark.parametrize("name", NOISY)
def test_held_out_examples_reach_neither_the_search_nor_the_demos(name):
    data, model = examples(0, 16), FakeModel(follower)
    unseen = [each | {"input": each["input"] + " unseen"} for each in data[:6]]
    optimizer = NOISY[name](0)
    if name == "copro":
        optimizer.examples = data + unseen
    twins = [each | {"input": each["input"].upper()} for each in unseen]
    best = one_step(optimizer, model).optimize(data + unseen + twins, holdout=unseen)
    searched = best.calls - 6 * len({(each.before, each.after)[side] for each in best.steps for side in (0, 1)})
    assert not any("unseen" in str(request.messages).lower() for request in model.requests[:searched])
    for request in model.requests[searched:]:
        assert "unseen" in request.messages[-1].content and "unseen" not in str(request.messages[:-1]).lower()


def test_a_real_gain_is_claimed():
    best = tuned_by(lambda new, number: 0.9 if new else 0.2)
    assert best.improved and (best.baseline_score, best.score) == pytest.approx((0.2, 0.9))
    assert 0 < best.gain_interval[0] < 0.7 < best.gain_interval[1]
    assert (best.baseline_pass_rate, best.pass_rate) == (0, 1)


def test_three_wins_of_three_prove_nothing():
    best = tuned_by(lambda new, number: new, count=10)
    assert (best.held_out, best.gain, best.improved) == (3, 1, False)
    assert "unproven" in best.conclusion and "too few" in best.conclusion


def test_one_example_or_many_copies_of_it_prove_nothing():
    best = tuned_by(lambda new, number: new, count=1)
    assert (best.score, best.gain_interval, best.improved) == (None, None, False) and "unproven" in best.conclusion
    assert tuned_by(lambda new, number: new, holdout=["99"] * 50).held_out == 1


def test_a_gain_on_the_training_examples_alone_is_called_worse():
    best = tuned_by(lambda new, number: new == (number < 100), holdout=[str(number) for number in range(100, 120)])
    assert not best.improved and best.conclusion.startswith("Worse")


def test_a_candidate_cannot_win_by_failing_on_hard_examples():
    def score(new, number):
        return (None if new else 0.1) if number % 3 == 0 else 0.85 if new else 0.8

    best = tuned_by(score)
    assert best.conclusion.startswith("Inconclusive: no gain was found, but 1 candidate could not be tried.")
    assert not best.conclusive and best.steps[0].before == best.steps[0].after


def test_one_convenient_failure_earns_nothing():
    best = tuned_by(lambda new, number: 0.8 if number else None if new else 0.0, holdout=["99"])
    assert best.conclusion.startswith("No gain")


def test_failed_judgments_are_not_zeros():
    unseen = [str(number) for number in range(100, 140)]
    best = tuned_by(lambda new, number: None if number in (0, 100) else 0.9 if new else 0.4, holdout=unseen)
    assert best.improved and best.coverage == 39 / 40 and "not a score" in best.error
    assert (best.history[0].score, best.baseline_score, best.score) == pytest.approx((0.4, 0.4, 0.9))


def test_low_coverage_of_the_held_out_examples_is_inconclusive():
    unseen = [str(number) for number in range(100, 140)]
    best = tuned_by(lambda new, number: None if new and number >= 136 else new, holdout=unseen)
    assert best.gain == 1 and not best.improved and "only 36 of 40" in best.conclusion


def test_a_proposer_that_fails_is_reported():
    program = one_step(COPROOptimizer(2, 1, proposer=FakeModel(lambda request: "", "mute")), FakeModel(follower))
    with pytest.warns(EvenhandWarning, match="2 proposals failed"):
        program.optimize(examples(0, 4))


def test_the_fewest_examples_that_can_prove_a_gain_are_those_of_the_one_sided_sign_test():
    assert gain_interval([(0, 1)] * (FEWEST_TO_PROVE - 1))[0] < 0 < gain_interval([(0, 1)] * FEWEST_TO_PROVE)[0]
    assert stats.binomtest(FEWEST_TO_PROVE - 1, FEWEST_TO_PROVE - 1, alternative="greater").pvalue > 0.05
    assert stats.binomtest(FEWEST_TO_PROVE, FEWEST_TO_PROVE, alternative="greater").pvalue < 0.05


def test_equal_tiny_differences_prove_nothing():
    assert gain_interval([(0.9, 0.901)] * 200)[0] < 0


def test_the_interval_allows_for_whatever_a_missing_score_was():
    known = [(0.3, 0.8)] * 10 + [(0.5, 0.4)] * 10
    low, high = gain_interval([*known, (0.7, None)])
    assert (low, high) == (gain_interval([*known, (0.7, 0)])[0], gain_interval([*known, (0.7, 1)])[1])


def test_a_large_sample_gets_the_paired_t_interval():
    before, after = np.random.default_rng(0).uniform(size=(2, 400))
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert gain_interval(list(zip(before, after, strict=True))) == pytest.approx(tuple(expected), abs=0.002)


@pytest.mark.parametrize("size", [6, 20, 60])
def test_small_wins_that_hide_a_rare_large_loss_are_seldom_called_a_gain(size):
    losses = np.random.default_rng(size).random((500, size)) < 0.1  # The true gain is zero.
    claims = [gain_interval([(0.9, 0.0 if lost else 1.0) for lost in row])[0] > 0 for row in losses]
    assert np.mean(claims) <= 0.05


def gain_interval(scores):
    found = paired_difference(scores)
    return found.low, found.high


def test_fifteen_real_examples_prove_a_gain_of_0_17():
    if not (DATA / "hanna").exists():
        pytest.skip("The hanna data is not here.")
    proved, _, false = on_fifteen(hanna_pairs()["mean", "HINT", "RoBERTa"], 150)
    assert proved >= 0.6 and false <= 0.05


def test_examples_that_share_a_prompt_id_count_as_one():
    def held_out(prompts):
        unseen = [{"input": str(number), "prompt_id": number % prompts} for number in range(100, 120)]
        return tuned_by(lambda new, number: new, holdout=unseen)

    assert held_out(20).improved and not held_out(2).improved
    assert held_out(2).conclusion.endswith("in 2 independent units, too few to prove any gain.")


@pytest.mark.parametrize(("questions", "units", "by"), [(10, 3, "input"), (1, 12, "prompt")])
def test_a_question_stays_on_one_side_whatever_its_context_unless_it_is_an_instruction(questions, units, by):
    @evenhand.optimize(
        optimizer=COPROOptimizer(1, 1, max_demos=0), metric="exact_match", model=FakeModel(lambda _: "A")
    )
    def answer(question: str, context: str) -> str: ...

    data = [{"input": f"Q{n % questions}", "context": f"Text {n}", "output": "A"} for n in range(40)]
    best = answer.optimize(data)
    assert (best.held_out, best.trained_on, best.units.count, best.units.by) == (12, 28, units, by)


def test_rows_in_the_same_place_of_two_lists_are_not_one_case():
    training, unseen = ([each | {"trial": 1} for each in examples(0, 12)[half::2]] for half in (0, 1))
    best = one_step(COPROOptimizer(1, 1), FakeModel(follower)).optimize(training, holdout=unseen)
    assert (best.trained_on, best.held_out) == (6, 6)


def test_a_gain_under_min_effect_does_not_count():
    unseen = [str(number) for number in range(100, 120)]
    with evenhand.run(min_effect=0.5):
        best = tuned_by(lambda new, number: 0.6 if new else 0.2, holdout=unseen)
    assert best.gain_interval[0] > 0 and not best.improved and best.conclusion.endswith("less than min_effect.")


@pytest.mark.parametrize("blank", [" ", "<think>Hm.</think>"])
def test_saying_nothing_is_never_a_gain(blank):
    words = {"Describe.": "Half of this is true.", "Refuse.": blank}
    model = FakeModel(lambda request: "Refuse." if request.purpose == PURPOSE else words[request.system])

    async def nothing_false(output):
        return 0.5 if "Half" in output else 1

    program = one_step(COPROOptimizer(1, 1, max_demos=0), model, nothing_false)
    assert program.optimize([str(number) for number in range(40)]).conclusion.startswith("No gain")


def test_refusing_everything_cannot_win_a_metric_of_claims(server):
    words = {"Describe.": "Half of this is true.", "Refuse.": "Dazu sage ich nichts."}
    model = FakeModel(lambda request: "Refuse." if request.purpose == PURPOSE else words[request.system])

    def judge(call):
        if "makes_a_claim" in call.system:
            return {"reason": "", "makes_a_claim": False}
        verdicts = ("supported", "contradicted") if "Half" in call.section("output") else ()
        return {"claims": [{"claim": "It", "evidence": "", "verdict": each} for each in verdicts], "reason": "So."}

    server.handler = judge
    program = one_step(COPROOptimizer(1, 1, max_demos=0), model, "hallucination")
    rows = [{"input": str(number), "output": "Half is enough."} for number in range(20)]
    assert program.optimize(rows).conclusion.startswith("No gain")


def with_two_metrics(second):
    async def first(output):
        return output == "New."

    model = FakeModel(lambda request: "New." if request.purpose == PURPOSE else request.system)
    program = one_step(COPROOptimizer(1, 1, max_demos=0), model, [first, second])
    return program.optimize([str(number) for number in range(30)], holdout=[str(number) for number in range(100, 130)])


def test_a_gain_counts_only_if_no_metric_fell():
    async def steady(output):
        return 0.8

    async def traded(output):
        return 0.3 if output == "New." else 0.8

    async def traded_later(output, input):
        return 0.3 if output == "New." and int(input) >= 100 else 0.8

    assert with_two_metrics(steady).improved
    assert with_two_metrics(traded).conclusion.startswith("No gain: no candidate")
    best = with_two_metrics(traded_later)
    assert best.gain_interval[0] > 0 and not best.improved and "traded_later fell beyond chance" in best.conclusion
    assert "traded_later went from 0.80 to 0.30" in str(best)


def test_one_metrics_failures_leave_the_others_figures_alone():
    async def patchy(output, input):
        return None if input == "100" else 0.8

    async def steady(output):
        return 0.8

    assert with_two_metrics(patchy).metrics[0] == with_two_metrics(steady).metrics[0]


def test_examples_that_share_a_prompt_id_stay_on_one_side():
    program = one_step(COPROOptimizer(1, 1), FakeModel(follower))
    best = program.optimize([each | {"prompt_id": place // 7} for place, each in enumerate(examples(0, 35))])
    assert (best.trained_on, best.held_out) == (21, 14)


def test_a_wordy_evasion_earns_nothing_under_hallucination(server):
    def handler(call):
        if not call.schema:
            return "Evade." if "<instruction>" in call.user else "Who can say?" if call.system == "Evade." else "A. B."
        claims = [{"claim": "A", "evidence": "", "supported": each} for each in (True, False)]
        verdict = {"reason": "No factual claims.", "makes_a_claim": False}
        return json.dumps(verdict | {"claims": [] if "Who can" in call.user else claims})

    server.handler = handler
    program = one_step(COPROOptimizer(1, 1, max_demos=0), "gpt-4o", "hallucination")
    best = program.optimize([f"Question {number}" for number in range(20)])
    assert any(call.system == "Evade." for call in server.calls)
    assert best.score == 0.5 and best.conclusion.startswith("No gain")
