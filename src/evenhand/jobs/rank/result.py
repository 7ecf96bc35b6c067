"""A ranking's outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Self

from typing_extensions import TypedDict

from evenhand.core.arguments import check_arguments
from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.outcomes import Cost
from evenhand.core.text import counted, listed
from evenhand.data.cases.slices import Slice, by_column
from evenhand.data.files import write_rows
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, unstored_field
from evenhand.jobs.rank.preferences import preference_rows
from evenhand.judging.results.pairs import ComparedPair
from evenhand.report.sections import Block, Facts, Listing, Matrix, Section, Table
from evenhand.store.stored import StoredEvaluation


class Rating(TypedDict):
    rating: float
    low: float
    high: float


class LengthControl(TypedDict):
    ratings: dict[str, Rating]
    """Best first, as they would be if all answers were equally long."""
    points_per_doubling: Rating


class Corrected(TypedDict):
    """The win rate that people would give on the same prompts."""

    win_rate: float
    low: float
    high: float
    labels: int


class Adaptive(TypedDict):
    still_running: list[str]
    round_robin_comparisons: int


@dataclass(frozen=True, repr=False, kw_only=True)
class PairwiseAnalysisResult(Evaluation):
    """The result of a ranking, from `rank_models`, `rank_votes` or `analyze_and_rank_models`.

    It has the members of every `Evaluation`, and these.

    Attributes:
        models: Every model, best first. One with no scored pair is in no other attribute.
        rankings: Each model with its win rate, best first.
        win_rates: Each model's share of the wins, with a tie as half.
        win_matrix: Each model's share of the wins against each rival.
        best_model: The leader. It is None if the place is shared or the ranking is inconclusive.
        worst_model: The last, on the same terms.
        total_comparisons: The comparisons that were asked for, with each order counted.
        ratings: Each model's Bradley-Terry `rating` on the Elo scale, with `low` and `high`.
        significant: Whether `best_model` leads every other model beyond chance.
        inconclusive: The opposite of `conclusive`.
        prompts: How many prompts have a scored pair.
        flip_rate: The share of pairs whose two orders disagreed.
        first_slot_rate: The share of wins that went to the answer shown first.
        judge: The judge's name. It is None for votes.
        cost: The dollars that its verdicts cost, or None if a price is unknown.
        length_control: The ratings as if all answers were equally long, if that was asked for.
        corrected: The win rates as people's labels correct them, if there were labels.
        adaptive: The models that an adaptive job did not drop, and how many comparisons a full ranking takes.
        errors: The commonest reasons for unscored pairs, and how many pairs each cost.
        slices: A ranking for each value of the columns in `by`.
        predicted: Whether the schedule was uneven, so that the win rates are those which the ratings predict.
        blanks: How many blank answers each model gave. They lose.
        cases: A `ComparedPair` for each pair that was put to the judge.
    """

    conclusion: str = "Nothing was ranked."
    models: list[str] = field(default_factory=list)
    rankings: list[tuple[str, float]] = field(default_factory=list)
    win_rates: dict[str, float] = field(default_factory=dict)
    win_matrix: dict[str, dict[str, float]] = field(default_factory=dict)
    best_model: str | None = None
    worst_model: str | None = None
    total_comparisons: int = 0
    ratings: dict[str, Rating] = field(default_factory=dict)
    significant: bool = False
    coverage: float = 0.0
    inconclusive: bool = True
    prompts: int = 0
    flip_rate: float | None = None
    first_slot_rate: float | None = None
    judge: str | None = None
    cost: Cost = 0.0
    length_control: LengthControl | None = None
    corrected: dict[str, Corrected] | None = None
    adaptive: Adaptive | None = None
    errors: dict[str, int] = field(default_factory=dict)
    slices: "list[Slice[PairwiseAnalysisResult]]" = field(default_factory=list)
    predicted: bool = False
    blanks: dict[str, int] = field(default_factory=dict)
    cases: Iterable[ComparedPair] = unstored_field()

    kind = "ranking"
    case_type = ComparedPair
    instead_of_truth = "Check `.best_model` and `.significant`, or `.conclusive`."

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> Evaluation:
        ranking = super().restore(stored)
        return Comparisons.restore(stored) if ranking is None else ranking

    def without_figures(self) -> Self:
        return type(self)(conclusion=DRY_RUN, models=sorted(self.models))

    @property
    def conclusive(self) -> bool:
        return not self.inconclusive

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each model, best first."""
        controlled = self.length_control["ratings"] if self.length_control else {}
        rows = []
        for model, rate in self.rankings:
            row = {"model": model, "win_rate": rate, **self.ratings.get(model, {})}
            row |= {f"controlled_{key}": value for key, value in controlled.get(model, {}).items()}
            row |= {f"corrected_{key}": value for key, value in (self.corrected or {}).get(model, {}).items()}
            rows.append(row)
        return rows

    @check_arguments
    def preferences(self, *, best_vs_worst: bool = False) -> list[dict[str, Any]]:
        """Return `prompt, chosen, rejected` for each pair in which one output won in both orders.

        Args:
            best_vs_worst: Keep only one pair for each prompt: its best answer against its worst.
        """
        return preference_rows(self.cases, best_vs_worst)

    @check_arguments
    def save_preferences(self, path: str | PathLike[str], *, best_vs_worst: bool = False) -> int:
        """Write `preferences` to a file, and return how many there are.

        Args:
            path: The file to write, such as a .jsonl.
            best_vs_worst: Keep only one pair for each prompt: its best answer against its worst.
        """
        rows = self.preferences(best_vs_worst=best_vs_worst)
        write_rows(path, rows)
        return len(rows)

    def section(self) -> Section:
        models, blocks = list(self.win_rates), list[Block]()
        if models:
            shares = [[self.win_matrix[model].get(rival) for rival in models] for model in models]
            blocks += [
                self._leaderboard("", self.ratings, models),
                Matrix("How often the row beat the column", models, shares),
            ]
        if control := self.length_control:
            effect = _interval(control["points_per_doubling"])
            worth = f"{format_figure(effect, '.0f')} points, {format_interval(effect, '.0f')}"
            caption = f"At equal length (doubling an answer is worth {worth})"
            blocks.append(self._leaderboard(caption, control["ratings"], list(control["ratings"])))
        if self.corrected:
            blocks.append(self._corrected(self.corrected))
        blocks += (_slices_table(column, slices) for column, slices in by_column(self.slices).items())
        return Section("Ranking", self.conclusion, [*blocks, self._facts(), _listing(self.cases)], self.notes)

    def _leaderboard(self, caption: str, ratings: dict[str, Rating], order: list[str]) -> Table:
        bars = [_interval(ratings.get(model)) for model in order]
        rows = [
            [
                f"{place}. {model}",
                f"{self.win_rates[model]:.1%}",
                format_figure(bar, ".0f"),
                format_interval(bar, ".0f"),
            ]
            for place, (model, bar) in enumerate(zip(order, bars, strict=True), 1)
        ]
        return Table(caption, ["Model", "Win rate", "Rating", "95% interval"], rows, bars=bars, bar_style=".0f")

    def _corrected(self, corrected: dict[str, Corrected]) -> Table:
        rows = []
        for model, rate in sorted(self.rankings, key=lambda row: -corrected.get(row[0], {"win_rate": -1})["win_rate"]):
            each = corrected.get(model)
            found = Interval(each["win_rate"], each["low"], each["high"]) if each else None
            rows.append(
                [
                    model,
                    f"{rate:.1%}",
                    format_figure(found, ".1%"),
                    format_interval(found, ".0%"),
                    each["labels"] if each else 0,
                ]
            )
        return Table("Win rates corrected by the labels", ["Model", "Raw", "Corrected", "95% interval", "Labels"], rows)

    def _facts(self) -> Facts:
        noun, asked = ("pair", self.total_comparisons // 2) if self.judge else ("vote", self.total_comparisons)
        scored = f"{round(self.coverage * asked):,} of {counted(asked, noun)}, on {counted(self.prompts, 'prompt')}"
        facts = [*([("Judge", self.judge)] if self.judge else []), ("Scored", scored)]
        facts += [("Unscored", f"{counted(count, noun)}: {cause}") for cause, count in self.errors.items()]
        if self.flip_rate is not None:
            facts.append(("Flips", f"{self.flip_rate:.0%} of verdicts changed when the answers swapped places"))
        if self.first_slot_rate is not None:
            facts.append(("First slot", f"{self.first_slot_rate:.0%} of wins went to the first answer (50% is even)"))
        if self.blanks:
            facts.append(("Blank", listed((f"{count:,} from {model}" for model, count in self.blanks.items()), 12)))
        if self.predicted:
            facts.append(("Uneven", "Models met different rivals, so win rates are predicted against the whole field."))
        if race := self.adaptive:
            needed = f"{self.total_comparisons / race['round_robin_comparisons']:.0%} of all pairs were needed"
            left = counted(len(race["still_running"]), "model")
            facts.append(("Adaptive", f"{needed}, with {left} left."))
        return Facts(facts)


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparisons(Evaluation):
    """Pairs with no ranking: they were compared one by one, or the job did not end.

    Attributes:
        cases: A `ComparedPair` for each.
    """

    cases: Sequence[ComparedPair] = unstored_field()

    kind = "comparisons"
    case_type = ComparedPair
    instead_of_truth = "Check `.conclusive`, or the `comparison` of each of its `.cases`."

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Comparisons":
        return cls(cases=list(stored.items(ComparedPair)))

    def without_figures(self) -> Self:
        return type(self)()

    @property
    def coverage(self) -> float:
        return sum(each.comparison.winner is not None for each in self.cases) / max(1, len(self.cases))

    @property
    def conclusive(self) -> bool:
        return self.coverage == 1

    @property
    def conclusion(self) -> str:
        return f"{counted(len(self.cases), 'pair')} on record."

    def to_rows(self) -> list[dict[str, Any]]:
        return [each.comparison.to_rows()[0] | {"prompt": each.pair.question} for each in self.cases]

    def section(self) -> Section:
        return Section("Pairs", self.conclusion, [_listing(self.cases)])


def _slices_table(column: str, slices: Sequence[Slice[PairwiseAnalysisResult]]) -> Table:
    rows, bars = [], []
    for each in slices:
        found = each.figures
        for model, rate in {model: found.win_rates.get(model) for model in found.models}.items():
            bars.append(bar := _interval(found.ratings.get(model)))
            rows.append(
                [
                    f"{each.name}: {model}",
                    format_figure(rate, ".1%"),
                    format_figure(bar, ".0f"),
                    format_interval(bar, ".0f"),
                    f"{found.prompts:,}",
                ]
            )
    return Table(
        f"By {column}", [column, "Win rate", "Rating", "95% interval", "Prompts"], rows, bars=bars, bar_style=".0f"
    )


def _listing(pairs: Iterable[ComparedPair]) -> Listing:
    return Listing("Every pair, with any trouble first", "pairs", "pair", lambda: pairs)


def _interval(rating: Rating | None) -> Interval | None:
    return Interval(rating["rating"], rating["low"], rating["high"]) if rating else None
