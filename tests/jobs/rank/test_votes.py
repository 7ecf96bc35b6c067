import json
import math
import random

import pytest

from benchmarks.statistics.rank_vicuna import refusing
from evenhand import rank_votes
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.report.progress import Progress


def votes(*rows, prompts=1):
    """Rows such as "x y a", repeated on each prompt."""
    return [
        dict(zip(("model_a", "model_b", "winner"), row.split(), strict=False), prompt_id=prompt)
        for prompt in range(prompts)
        for row in rows
    ]


@pytest.mark.parametrize("rater", ["human", "gpt-3.5-turbo-instruct"])
def test_llmfao_strengths_are_the_published_ones(data, rater):
    ranking = rank_votes([row for row in data.rows("llmfao/comparisons.jsonl") if row["rater"] == rater])
    published = json.loads(data.path("llmfao/published.json").read_text())["bradley_terry"][rater]
    strengths = {model: 10 ** (each["rating"] / 400) for model, each in ranking.ratings.items()}
    total = sum(strengths.values())
    assert {model: each / total for model, each in strengths.items()} == pytest.approx(published, abs=1e-5)


def test_a_tie_is_half_and_ratings_centre_on_1000():
    ranking = rank_votes(votes("x y a", "y x tie", prompts=2))
    assert ranking.rankings == [("x", 0.75), ("y", 0.25)]
    assert ranking.win_matrix == {"x": {"y": 0.75}, "y": {"x": 0.25}}
    assert ranking.ratings["x"]["rating"] == pytest.approx(1000 + 200 * math.log10(3))
    assert (ranking.best_model, ranking.worst_model, ranking.total_comparisons) == ("x", "y", 4)
    assert (ranking.flip_rate, ranking.first_slot_rate) == (None, 1.0)


@pytest.mark.parametrize("swapped", [[], ["x base b"]], ids=["never", "once"])
def test_the_first_slot_is_not_shown_where_the_order_was_not_varied(swapped):
    ranking = rank_votes(
        votes(*["base x a"] * 7, "base x b", *["base y a"] * 7, "base y b", prompts=5) + votes(*swapped)
    )
    assert ranking.first_slot_rate is None and "First slot" not in ranking._repr_html_()


def test_a_strong_model_that_is_mostly_shown_first_is_not_taken_for_a_bias():
    strong_first, strong_second = [*["x y a"] * 9, "x y b"], [*["y x b"] * 9, "y x a"]
    assert rank_votes(votes(*strong_first * 4, *strong_second)).first_slot_rate == pytest.approx(0.5)
    assert rank_votes(votes(*["x y a"] * 40, *["y x a", "y x b"] * 5)).first_slot_rate == pytest.approx(0.75)


def test_a_model_that_wins_everything_has_a_finite_rating_and_a_wide_interval():
    ranking = rank_votes(votes("x y a", "x z a", "y z a", prompts=20))
    for each in ranking.ratings.values():
        assert each["low"] + 50 < each["rating"] < each["high"] - 50 < 3000
    assert ranking.significant and ranking.conclusion == "x is best, beyond chance."


def test_one_prompt_is_never_significant():
    ranking = rank_votes(votes(*["x y a"] * 500))
    assert ranking.best_model == "x" and not ranking.significant
    assert ranking.ratings["x"]["low"] < 1000


def test_votes_with_no_prompt_count_as_one_prompt_each():
    with pytest.warns(EvenhandWarning, match="no prompt_id"):
        assert rank_votes([{"model_a": "x", "model_b": "y", "winner": "a"}] * 20).significant


def test_the_order_of_rows_changes_nothing():
    rng = random.Random(0)
    rows = [row | {"winner": rng.choice("ab")} for row in votes("x y", "x z", "y z", prompts=15)]
    assert rank_votes(rows) == rank_votes(rng.sample(rows, len(rows)))


def test_on_an_uneven_schedule_win_rates_are_against_the_whole_field():
    record = {"v3 v2": 260, "v2 v1": 260, "v1 v0": 390}
    rows = votes(*(f"{pair} {'ab'[n >= wins]}" for pair, wins in record.items() for n in range(400)))
    ranking = rank_votes([row | {"prompt_id": n} for n, row in enumerate(rows)])
    assert (ranking.models, ranking.worst_model) == (["v3", "v2", "v1", "v0"], "v0")
    assert ranking.conclusion == "v3 is best, beyond chance." and ranking.predicted
    odds = [13 / 7, (13 / 7) ** 2, (13 / 7) ** 2 * 39]
    assert ranking.win_rates["v3"] == pytest.approx(sum(each / (1 + each) for each in odds) / 3)


@pytest.mark.parametrize("rater", ["gpt-4", "gpt-3.5"])
def test_vicuna80_win_rates_are_the_published_ones(data, rater):
    ranking = rank_votes([row for row in data.rows("vicuna80/comparisons.jsonl") if row["rater"] == rater])
    published = json.loads(data.path("vicuna80/published.json").read_text())["win_rate"][rater]
    assert ranking.win_rates == pytest.approx(published) and ranking.models == list(published)


@pytest.mark.parametrize(("model", "count"), [("claude", 40), ("claude", 5), ("vicuna", 10), ("bard", 30)])
def test_refusing_does_not_raise_a_rating_at_equal_length(data, model, count):
    data.path("vicuna80")
    assert refusing("gpt-3.5", model, count)[model] < refusing("gpt-3.5", model, 0)[model]


def test_a_slice_allows_for_the_number_of_slices():
    def slices(count):
        rows = [row | {"part": part} for part in range(count) for row in votes("x y a", prompts=7)]
        return [each.figures.significant for each in rank_votes(rows, by="part").slices]

    assert slices(3) == [True] * 3 and slices(4) == [False] * 4


def test_unscored_pairs_could_have_gone_either_way():
    whole = votes("x y a", prompts=120)
    for row in whole[:48]:
        row["winner"] = "b"
    known, gaps = (
        rank_votes(whole),
        rank_votes(whole + [row | {"prompt_id": f"p{n}"} for n, row in enumerate(votes(*["x y"] * 6))]),
    )
    assert known.significant and not gaps.significant and gaps.win_rates == known.win_rates
    assert gaps.ratings["x"]["low"] < known.ratings["x"]["low"] - 5


def test_an_empty_winner_is_unscored():
    ranking = rank_votes(votes("x y a", "x y", prompts=10))
    assert (ranking.coverage, ranking.win_rates["x"]) == (0.5, 1.0)
    assert ranking.inconclusive and ranking.best_model is None and not ranking.significant


def test_failures_that_fall_on_one_model_crown_nobody_though_coverage_passes():
    rows = votes(*(f"m{a} m{b} a" for a in range(10) for b in range(a + 1, 10)), prompts=10)
    with_m0 = [row for row in rows if row["model_a"] == "m0"]
    for row in with_m0[:20]:
        row["winner"] = None
    ranking = rank_votes(rows)
    assert ranking.coverage > 0.95 and ranking.best_model is None
    assert ranking.conclusion == "Inconclusive: only 70 of the 90 pairs with m0 could be scored."


def test_scattered_failures_leave_the_verdict_standing():
    rows = votes(*(f"m{a} m{b} a" for a in range(10) for b in range(a + 1, 10)))
    rows[-1]["winner"] = None
    assert rank_votes(rows).best_model == "m0"


def test_a_winner_may_be_a_side_or_a_models_name():
    expected = rank_votes(votes("x y a", "y x b", "x y tie"))
    assert rank_votes(votes("x y x", "y x X", "x y draw")) == expected
    assert rank_votes(votes("x y model_a", "y x B", "x y TIE")) == expected


def test_an_accent_is_the_same_however_it_is_stored():
    assert rank_votes(votes("caf\xe9 y a", "cafe\u0301 y a")).models == ["caf\xe9", "y"]


def test_a_vote_between_a_model_and_itself_is_left_out():
    with pytest.warns(EvenhandWarning, match="1 vote between a model and itself"):
        assert rank_votes(votes("x y a", "x x b")).total_comparisons == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (votes("w x a", "y z a"), r"never compared.*\(w and x\) and \(y and z\)"),
        (votes("x y a", "x y z"), "row 2: winner is 'z'"),
        (votes("a b a", "b a a"), "row 2: the winner 'a' could be a side or the model"),
        (votes("x y a", "x"), "row 2: model_b is missing"),
        (votes("x y"), "no 'winner' column"),
        (votes("caf\xe9 y a", "cafe\u0301. y a"), "how they were typed"),
        (votes("x x a"), "at least two models"),
        (votes(*(f"x m{n} a" for n in range(600))), "limit of 500"),
    ],
)
def test_bad_votes_name_the_cause(rows, message):
    with pytest.raises(InputError, match=message):
        rank_votes(rows)


def test_length_control_reads_lengths_or_outputs():
    rng = random.Random(0)
    rows = []
    for row in votes("wordy terse", prompts=300):
        a, b = rng.randint(50, 900), rng.randint(20, 520)
        rows.append(row | {"length_a": a, "length_b": b, "winner": rng.choices("ab", [a**2, 2 * b**2])[0]})
    ranking = rank_votes(rows, control="length")
    assert (ranking.best_model, next(iter(ranking.length_control["ratings"]))) == ("wordy", "terse")
    effect = ranking.length_control["points_per_doubling"]
    assert effect["low"] < 400 * math.log10(4) < effect["high"]
    for row in rows:
        row |= {"output_a": "." * row.pop("length_a"), "output_b": "." * row.pop("length_b")}
    assert rank_votes(rows, control="length") == ranking
    with pytest.raises(InputError, match="length_a and length_b"):
        rank_votes(votes("x y a"), control="length")


def test_progress_names_each_stage_and_counts_it_to_its_end(monkeypatch):
    stages, track = [], Progress.track

    def noted(progress, label, items):
        yield from track(progress, label, items)
        stages.append((progress.stage.label, progress.stage.done, progress.stage.total))

    monkeypatch.setattr(Progress, "track", noted)
    rank_votes([{"model_a": "x", "model_b": "y", "winner": "a", "prompt_id": number} for number in range(9)])
    assert list(dict.fromkeys(stages)) == [("Reading votes", 9, None), ("Resampling", 1, 1), ("Testing the lead", 1, 1)]
