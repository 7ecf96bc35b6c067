"""A ranking in 80 columns. The conclusion comes last, so that it is still on screen after a long table."""

import textwrap
from collections.abc import Mapping
from itertools import pairwise

from evenhand.cli.terminal import out, safe, say, show_table
from evenhand.core.text import counted, shorten
from evenhand.ranking.result import Corrected, LengthControl, PairwiseAnalysisResult, Rating

MATRIX_MODELS = 8
_BAR_WIDTHS = range(8, 31)


def show_ranking(ranking: PairwiseAnalysisResult) -> None:
    if ranking.rankings:
        _leaderboard(ranking)
        _matrix(ranking)
    if ranking.length_control:
        _length(ranking, ranking.length_control)
    if ranking.corrected:
        _corrected(ranking, ranking.corrected)
    _facts(ranking)
    say()
    out.print(safe(ranking.conclusion, "bold"), soft_wrap=not out.is_terminal)


def _leaderboard(ranking: PairwiseAnalysisResult) -> None:
    room = out.width - 47 - max(map(len, ranking.win_rates))
    bars = _bars(ranking.ratings, min(room, _BAR_WIDTHS[-1])) if room >= _BAR_WIDTHS[0] else {}
    rows: list[list[object]] = [
        [place, model, f"{rate:.1%}", *_figures(ranking.ratings.get(model)), *([bars.get(model, "")] if bars else [])]
        for place, (model, rate) in enumerate(ranking.rankings, 1)
    ]
    show_table(["#", "Model", "Win rate", "Rating", "95% interval", *([""] if bars else [])], rows, left=(1, 5))
    say()


def _figures(rating: Rating | None) -> list[str]:
    return [f"{rating['rating']:.0f}", f"{rating['low']:.0f} to {rating['high']:.0f}"] if rating else ["-", "-"]


def _bars(ratings: Mapping[str, Rating], width: int) -> dict[str, str]:
    start = min((each["low"] for each in ratings.values()), default=0)
    span = max((each["high"] for each in ratings.values()), default=0) - start or 1
    bars = {}
    for model, each in ratings.items():
        low, at, high = (
            round((end - start) / span * (width - 1)) for end in (each["low"], each["rating"], each["high"])
        )
        bars[model] = " " * low + "-" * (at - low) + "o" + "-" * (high - at)
    return bars


def _matrix(ranking: PairwiseAnalysisResult) -> None:
    models = list(ranking.win_rates)[:MATRIX_MODELS]
    rest = len(ranking.win_rates) > len(models)
    say("How often the row beat the column" + (f", for the first {len(models)} (--json has all):" if rest else ":"))
    named = sum(len(model) + 3 for model in models) + max(map(len, models)) < 55
    rows: list[list[object]] = []
    for place, model in enumerate(models, 1):
        rates = ranking.win_matrix[model]
        rows.append(
            [place, shorten(model, 22), *(f"{rates[rival]:.0%}" if rival in rates else "-" for rival in models)]
        )
    show_table(["#", "Model", *(models if named else (f"#{row[0]}" for row in rows))], rows, left=(1,))
    say()


def _length(ranking: PairwiseAnalysisResult, control: LengthControl) -> None:
    raw = {model: place for place, model in enumerate(ranking.win_rates, 1)}
    effect = _figures(control["points_per_doubling"])
    say(f"At equal length (doubling an answer is worth {effect[0]} points, {effect[1]}):")
    rows: list[list[object]] = [
        [place, model, *_figures(rating), raw[model]]
        for place, (model, rating) in enumerate(control["ratings"].items(), 1)
    ]
    show_table(["#", "Model", "Rating", "95% interval", "Raw #"], rows, left=(1,))
    say()


def _corrected(ranking: PairwiseAnalysisResult, corrected: Mapping[str, Corrected]) -> None:
    say("Win rates corrected by the labels:")
    rows: list[list[object]] = []
    for model, rate in ranking.rankings:
        figures: list[object] = ["-", "-", 0]
        if each := corrected.get(model):
            figures = [f"{each['win_rate']:.1%}", f"{each['low']:.0%} to {each['high']:.0%}", each["labels"]]
        rows.append([model, f"{rate:.1%}", *figures])
    show_table(["Model", "Raw", "Corrected", "95% interval", "Labels"], rows)
    say()


def _facts(ranking: PairwiseAnalysisResult) -> None:
    noun, asked = ("pair", len(ranking.pairs)) if ranking.pairs else ("vote", ranking.total_comparisons)
    if ranking.judge:
        _fact("Judge", ranking.judge)
    scored = f"{round(ranking.coverage * asked):,} of {counted(asked, noun)}, on {counted(ranking.prompts, 'prompt')}"
    _fact("Scored", scored)
    for cause, count in ranking.errors.items():
        _fact("Unscored", f"{counted(count, noun)}: {cause}")
    if ranking.flip_rate is not None:
        _fact("Flips", f"{ranking.flip_rate:.0%} of verdicts changed when the answers swapped places")
    if ranking.first_slot_rate is not None:
        _fact("First slot", f"{ranking.first_slot_rate:.0%} of wins went to the first answer (50% is even)")
    by_win_rate = [ranking.ratings[model]["rating"] for model in ranking.win_rates if model in ranking.ratings]
    if any(lower > higher + 1 for higher, lower in pairwise(by_win_rate)):
        _fact("Uneven", "Models met different rivals. Only the rating allows for that.")
    if race := ranking.adaptive:
        _fact(
            "Adaptive",
            f"{ranking.total_comparisons / race['round_robin_comparisons']:.0%} of all pairs were needed, with "
            f"{counted(len(race['still_running']), 'model')} left. Win rates are estimated against the whole field.",
        )


def _fact(label: str, text: str) -> None:
    lines = textwrap.wrap(text, max(out.width - 12, 30), break_long_words=False, break_on_hyphens=False)
    say(f"{label:12}" + f"\n{'':12}".join(lines))
