"""A ranking's outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any

from typing_extensions import TypedDict

from evenhand.core.arguments import check_arguments
from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import Cost
from evenhand.core.text import counted, listed
from evenhand.data.cases.slices import Slice, by_column
from evenhand.data.files import write_rows
from evenhand.jobs.evaluation import Evaluation, unstored_field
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


@dataclass(frozen=True, slots=True)
class PairwiseAnalysisResult(Evaluation):
    """A model with no scored pair is in `models` only."""

    conclusion: str
    models: list[str]
    rankings: list[tuple[str, float]]
    win_rates: dict[str, float]
    win_matrix: dict[str, dict[str, float]]
    best_model: str | None
    worst_model: str | None
    total_comparisons: int
    ratings: dict[str, Rating]
    significant: bool
    coverage: float
    inconclusive: bool
    prompts: int
    flip_rate: float | None = None
    first_slot_rate: float | None = None
    judge: str | None = None
    cost: Cost = 0.0
    length_control: LengthControl | None = None
    corrected: dict[str, Corrected] | None = None
    adaptive: Adaptive | None = None
    errors: dict[str, int] = field(default_factory=dict)
    """The commonest reasons for unscored pairs, and how many pairs each cost."""
    notes: tuple[str, ...] = ()
    slices: "list[Slice[PairwiseAnalysisResult]]" = field(default_factory=list)
    predicted: bool = False
    """The schedule was uneven, so the win rates are those that the ratings predict against the whole field."""
    blanks: dict[str, int] = field(default_factory=dict)
    """Each model's blank answers, which lose."""
    pairs: Iterable[ComparedPair] = unstored_field()

    kind = "ranking"

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> Evaluation:
        summary = stored.summary(cls)
        return replace(summary, pairs=stored.items(ComparedPair)) if summary else Comparisons.restore(stored)

    @property
    def conclusive(self) -> bool:
        return not self.inconclusive

    def to_rows(self) -> list[dict[str, Any]]:
        """One row a model, best first."""
        controlled = self.length_control["ratings"] if self.length_control else {}
        rows = []
        for model, rate in self.rankings:
            row = {"model": model, "win_rate": rate, **self.ratings.get(model, {})}
            row |= {f"controlled_{key}": value for key, value in controlled.get(model, {}).items()}
            row |= {f"corrected_{key}": value for key, value in (self.corrected or {}).get(model, {}).items()}
            rows.append(row)
        return rows

    def to_dict(self) -> dict[str, Any]:
        slices = [each.to_dict() for each in self.slices]
        return {**to_json_data(replace(self, slices=[])), "slices": slices}

    @check_arguments
    def preferences(self, *, best_vs_worst: bool = False) -> list[dict[str, Any]]:
        """`prompt, chosen, rejected` for each pair in which one output won in both orders, or one pair a prompt."""
        return preference_rows(self.pairs, best_vs_worst)

    @check_arguments
    def save_preferences(self, path: str | PathLike[str], *, best_vs_worst: bool = False) -> int:
        """Write `preferences` to a file, and count them."""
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
        return Section("Ranking", self.conclusion, [*blocks, self._facts(), _listing(self.pairs)], self.notes)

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


@dataclass(frozen=True, slots=True)
class Comparisons(Evaluation):
    """Pairs with no ranking: they were compared one by one, or the job did not end."""

    pairs: list[ComparedPair]

    kind = "comparisons"

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Comparisons":
        return cls(list(stored.items(ComparedPair)))

    @property
    def coverage(self) -> float:
        return sum(each.comparison.winner is not None for each in self.pairs) / max(1, len(self.pairs))

    @property
    def conclusive(self) -> bool:
        return self.coverage == 1

    @property
    def conclusion(self) -> str:
        return f"{counted(len(self.pairs), 'pair')} on record."

    def to_rows(self) -> list[dict[str, Any]]:
        return [each.comparison.to_rows()[0] | {"prompt": each.pair.question} for each in self.pairs]

    def to_dict(self) -> dict[str, Any]:
        return {"conclusion": self.conclusion, "coverage": self.coverage}

    def section(self) -> Section:
        return Section("Pairs", self.conclusion, [_listing(self.pairs)])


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
