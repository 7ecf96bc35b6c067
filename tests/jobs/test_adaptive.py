"""No job stops early while units larger than the usual one could still overturn its verdict."""

import pytest

from evenhand import compare_targets, rank_models, score_file

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")


def answers(usual="b", hot="a", copies=40, **columns):
    """Return 100 questions with the `usual` output, and one asked many times with the `hot` output. "b" is right."""
    rows = [{"input": f"Q{n}", "output": usual} for n in range(100)]
    rows += [{"input": f"Hot {n}", "prompt_id": "hot", "output": hot} for n in range(copies)]
    return [row | {"id": f"r{n}", "expected": "b"} | columns for n, row in enumerate(rows)]


def two_models(copies=40):
    """Return the answers of a new model that wins each usual question, and loses the hot one."""
    return answers("a", "b", copies, model="old") + answers("b", "a", copies, model="new")


async def later(question, first, second):
    return "A" if first > second else "B"


def says_why(result):
    return any("cannot stop early" in note for note in result.notes)


@pytest.mark.parametrize(("usual", "hot", "mark", "mean"), [("b", "a", 0.75, 100 / 140), ("a", "b", 0.25, 40 / 140)])
def test_a_score_is_the_whole_files(usual, hot, mark, mean):
    result = score_file(answers(usual, hot), "exact_match", adaptive=True, fail_under=mark)
    assert result.metrics["exact_match"].mean.estimate == pytest.approx(mean)
    assert result.passed == (mean >= mark) and says_why(result)


def test_many_trials_of_one_case_weigh_as_much():
    rows = answers(copies=0, trial=0)
    rows += [rows[0] | {"trial": trial, "output": "a"} for trial in range(1, 41)]
    assert score_file(rows, "exact_match", adaptive=True, fail_under=0.5).adaptive.cases == 140


@pytest.mark.parametrize("column", ["topic", "model"])
def test_a_unit_may_be_large_for_only_one_slice_or_model(column):
    others = [row | {"id": f"{row['id']} {n}"} for row in answers(copies=0, **{column: "y"}) for n in range(4)]
    by = column if column == "topic" else None
    result = score_file(answers(**{column: "x"}) + others, "exact_match", adaptive=True, fail_under=0.5, by=by)
    assert sum(row["id"].startswith("r") and " " not in row["id"] for row in result.results()) == 140


@pytest.mark.parametrize("bar", [{}, {"max_drop": 0.05}, {"fail_on_regression": True}])
def test_a_comparison_is_the_whole_files(bar):
    rows = two_models(copies=150)
    early, whole = (compare_targets(rows, metrics="exact_match", adaptive=each, **bar) for each in (True, False))
    assert (early.conclusion, early.passed) == (whole.conclusion, whole.passed)
    assert early.adaptive.cases == 250 and says_why(early) and not says_why(whole)


def test_a_large_unit_that_the_baseline_lacks_counts_against_coverage():
    rows = answers("a", copies=0, model="old") + answers(model="new")
    early, whole = (compare_targets(rows, metrics="exact_match", adaptive=each) for each in (True, False))
    assert early.conclusion == whole.conclusion and not early.conclusive


def test_a_ranking_is_the_whole_files():
    early, whole = (rank_models(two_models(copies=150), later, adaptive=each) for each in (True, False))
    assert early.win_rates == whole.win_rates and early.best_model == "old"


@pytest.mark.parametrize("seed", range(5))
def test_a_few_units_that_are_somewhat_large_are_not_missed(seed):
    def rows(usual, hot, **columns):
        repeated = [{"input": f"Hot {n}", "prompt_id": f"{seed} {n // 8}", "output": hot} for n in range(120)]
        more = [row | {"id": f"hot {n}", "expected": "b"} | columns for n, row in enumerate(repeated)]
        return answers(usual, copies=0, **columns) + more

    both = rows("a", "b", model="old") + rows("b", "a", model="new")
    assert not score_file(rows("b", "a"), "exact_match", adaptive=True, fail_under=0.5).passed
    assert not compare_targets(both, metrics="exact_match", adaptive=True, max_drop=0.05, seed=seed).passed
    assert rank_models(both, later, adaptive=True, seed=seed).best_model == "old"


def test_one_repeated_question_in_a_large_file_only_delays_the_stop():
    rows = [{"input": f"Q{max(n, 3)}", "id": n, "output": "b", "expected": "b"} for n in range(2000)]
    result = score_file(rows, "exact_match", adaptive=True, fail_under=0.5)
    assert 20 * 4**2 <= result.adaptive.cases < 500 and not says_why(result)
