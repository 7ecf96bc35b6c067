"""Conclusions when answers are blank or absent, leads are skewed, and labels overrule the judge."""

import random

import pytest
from hypothesis import given, settings, strategies as st

from evenhand import ConsensusJudge, rank_models, sample_pairs
from evenhand.judging.judges.strategies import NAMES

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")
REFUSAL = "0"


def answers(table):
    """From each model's outputs, with None for an absent row."""
    return [
        {"prompt": f"q{n}", "model": model, "output": str(output)}
        for model, outputs in table.items()
        for n, output in enumerate(outputs)
        if output is not None
    ]


async def higher(question, first, second):
    return "A" if float(first) > float(second) else "B" if float(first) < float(second) else "tie"


def test_a_blank_loses_with_no_call_and_the_conclusion_counts_it():
    rows = answers({"flaky": [2] * 30 + [""] * 70, "sound": [1] * 100})
    rows[99]["output"] = None
    result = rank_models(rows, higher)
    assert result.win_rates == {"sound": 0.7, "flaky": 0.3} and result.coverage == 1
    assert result.conclusion == "sound is best, beyond chance; 70 answers from flaky were blank."
    assert len(result.preferences()) == 30


@pytest.mark.parametrize("adaptive", [False, True])
@pytest.mark.parametrize("rivals", [{"sound": [1] * 100}, {"sound": [1] * 100, "weak": [0] * 100}])
def test_a_model_is_not_crowned_on_the_few_rows_that_it_has(adaptive, rivals):
    for flaky, blanks in (([2] * 30, "judge"), ([2] * 30 + [""] * 70, "skip")):
        result = rank_models(answers({"flaky": flaky} | rivals), higher, adaptive=adaptive, blanks=blanks)
        assert (result.best_model, result.significant) == (None, False)
        assert "flaky is first, but has only 30 answers where others have 100" in result.conclusion


def test_a_lead_that_its_absent_rows_could_not_undo_stands():
    assert rank_models(answers({"x": [2] * 90, "y": [1] * 100}), higher).significant


def bold_and_steady(first, prompts):
    bold = [9 if n < first else 0 for n in range(prompts)]
    return answers({"bold": bold, "steady": [8] * prompts} | {f"m{n}": [n] * prompts for n in range(1, 5)})


@pytest.mark.parametrize("seed", range(3))
def test_an_adaptive_ranking_answers_the_same_question_as_a_full_one(seed):
    result = rank_models(bold_and_steady(130, 200), higher, adaptive=True, seed=seed)
    assert result.best_model == "steady" and result.win_rates["steady"] == pytest.approx(0.87, abs=0.07)


def test_a_short_run_of_narrow_wins_does_not_rule_out_rare_flops():
    assert rank_models(bold_and_steady(13, 13), higher).conclusion.endswith("among 6 models 13 prompts are too few.")
    assert rank_models(bold_and_steady(18, 18), higher).significant


def test_an_adaptive_ranking_fills_in_pairs_when_its_prompts_run_out():
    rows = answers({"top": [9] * 17, "next": [8] * 17} | {f"m{n}": [n] * 17 for n in range(3)})
    result = rank_models(rows, higher, adaptive=True)
    assert len(result.adaptive["still_running"]) > 1 and result.significant
    assert sum("top" in each.pair.models for each in result.cases) == 4 * 17


def test_prompts_that_share_an_input_count_together():
    rows = [
        {"prompt": f"q{n % 3}", "context": f"c{n}", "model": model, "output": model}
        for n in range(30)
        for model in "12"
    ]
    result = rank_models(rows, higher)
    assert result.prompts == 30 and not result.significant
    assert rank_models([row | {"prompt": "Summarise."} for row in rows], higher).significant


def labelled(rows, count):
    """People prefer the lower output."""
    return [row | {"label": "ab"[float(row["output_a"]) > float(row["output_b"])]} for row in sample_pairs(rows, count)]


def test_the_conclusion_follows_the_corrected_figures():
    rng = random.Random(0)
    rows = answers({"x": [rng.gauss(1.6, 1) for _ in range(200)], "y": [rng.gauss(0, 1) for _ in range(200)]})
    result = rank_models(rows, higher, labels=labelled(rows, 60))
    assert result.rankings[0][0] == "x" and result.corrected["x"]["win_rate"] < 0.2
    assert (result.best_model, result.worst_model) == ("y", "x")
    assert result.conclusion == "y is best, going by people's labels, beyond chance."
    assert not rank_models(rows, higher, labels=labelled(rows, 4)).significant


def test_labels_on_one_matchup_correct_nothing():
    rows = answers({"x": [3] * 60, "y": [2] * 60, "z": [1] * 60})
    labels = [row for row in labelled(rows, 180) if "3" not in (row["output_a"], row["output_b"])]
    result = rank_models(rows, higher, labels=[row | {"label_order": None} for row in labels])
    assert result.corrected is None and not result.significant and "not a random sample" in result.conclusion


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.integers(1, 4), min_size=4, max_size=4), min_size=2, max_size=4),
    st.sets(st.integers(0, 3), min_size=1),
    st.sampled_from(["", REFUSAL]),
)
def test_blanking_or_refusing_never_raises_a_place(table, spoilt, instead):
    def place():
        rates = rank_models(answers({f"m{n}": outputs for n, outputs in enumerate(table)}), higher).win_rates
        return sum(rate > rates["m0"] + 1e-9 for rate in rates.values()), -rates["m0"]

    before = place()
    table[0] = [instead if n in spoilt else output for n, output in enumerate(table[0])]
    assert all(now >= then for now, then in zip(place(), before, strict=True))


@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(["A", "B", "tie", "?"]), min_size=16, max_size=16), st.sampled_from(NAMES), st.booleans()
)
def test_a_panel_of_one_equals_its_judge(slots, strategy, early_stop):
    async def judge(question, first, second):
        return slots[2 * int(question[1:]) + (first > second)]

    rows = answers({"x": [1] * 8, "y": [2] * 8})
    alone, panel = (
        rank_models(rows, each) for each in (judge, ConsensusJudge([judge], strategy, early_stop=early_stop))
    )
    for name in ("conclusion", "win_rates", "ratings", "flip_rate"):
        assert getattr(alone, name) == getattr(panel, name)
    assert [each.comparison.winner for each in alone.cases] == [each.comparison.winner for each in panel.cases]


def test_a_win_and_a_tie_count_three_quarters_though_neither_output_wins():
    def wary(question, first, second):
        return "A" if first > second else "tie"

    for judge in (ConsensusJudge([wary]), ConsensusJudge([wary] * 3, early_stop=True)):
        assert rank_models(answers({"x": [2] * 8, "y": [1] * 8}), judge).win_rates["x"] == 0.75
        assert judge.compare("q", "2", "1") == "tie"
