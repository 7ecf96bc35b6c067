"""Defines the result of a ranking, and how it is shown in a report."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, Self

from typing_extensions import TypedDict

from evenhand.core.arguments import check_arguments
from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.outcomes import Cost
from evenhand.core.text import counted, listed
from evenhand.data.cases.slices import Slice, by_column, slice_facets, slicer_for
from evenhand.data.files import write_rows
from evenhand.evidence.units import UnitCount
from evenhand.jobs.evaluation import DRY_RUN, ONLY_REACHED, Evaluation, unstored_field
from evenhand.jobs.rank.preferences import preference_rows
from evenhand.jobs.rank.prompt_units import first_value
from evenhand.judging.results.pairs import ComparedPair
from evenhand.report.sections import Block, Facts, Filter, Listing, Matrix, Section, Table
from evenhand.store.stored import StoredEvaluation


class Rating(TypedDict):
    """A figure on the Elo scale, with the `low` and `high` ends of its 95% interval."""

    rating: float
    low: float
    high: float


class RankRange(TypedDict):
    """The `best` and `worst` rank that a model could have, counted from 1."""

    best: int
    worst: int


class LengthControl(TypedDict):
    """A ranking with the effect of the answers' length taken out.

    Attributes:
        ratings: Each model's rating as it would be if all answers were equally long, best first. A model whose lengths
            are mostly outside its rivals' range has none.
        points_per_doubling: How many rating points an answer gains by being twice as long.
    """

    ratings: dict[str, Rating]
    points_per_doubling: Rating


class CorrectedWinRate(TypedDict):
    """An estimate of the win rate that people would give a model on the same prompts.

    Attributes:
        win_rate: The estimate.
        low: The low end of its 95% interval.
        high: The high end.
        labels: How many of the model's pairs have a label.
    """

    win_rate: float
    low: float
    high: float
    labels: int


class RaceSummary(TypedDict):
    """How an adaptive ranking ended.

    Attributes:
        still_running: The models that were not dropped, best first.
        round_robin_comparisons: How many comparisons a ranking of all pairs would have taken, with each order counted.
    """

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
        pair_counts: How many scored pairs, or votes, each of those shares is of.
        best_model: The leader. It is None if the place is shared or the ranking is inconclusive.
        worst_model: The model in last place, on the same terms.
        total_comparisons: The comparisons that were asked for, with each order counted.
        ratings: Each model's Bradley-Terry `rating` on the Elo scale, with `low` and `high`.
        rank_ranges: The `best` and `worst` rank that each model could have, going by which intervals lie wholly above
            and below its own. A model is surely first only if `significant`.
        significant: Whether `best_model` leads every other model beyond chance.
        inconclusive: The opposite of `conclusive`.
        prompts: How many prompts have a scored pair.
        units: How many independent units the prompts are, and what told them apart.
        flip_rate: The share of pairs whose two orders disagreed.
        first_slot_rate: The share of wins that went to the answer shown first. It is None if the order never varied.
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
    pair_counts: dict[str, dict[str, int]] = field(default_factory=dict)
    best_model: str | None = None
    worst_model: str | None = None
    total_comparisons: int = 0
    ratings: dict[str, Rating] = field(default_factory=dict)
    rank_ranges: dict[str, RankRange] = field(default_factory=dict)
    significant: bool = False
    coverage: float = 0.0
    inconclusive: bool = True
    prompts: int = 0
    units: UnitCount | None = None
    flip_rate: float | None = None
    first_slot_rate: float | None = None
    judge: str | None = None
    cost: Cost = 0.0
    length_control: LengthControl | None = None
    corrected: dict[str, CorrectedWinRate] | None = None
    adaptive: RaceSummary | None = None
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
        """Read a ranking from the records. A job that did not end gives the pairs that it had judged.

        Args:
            stored: The job's entry in the records.
        """
        ranking = super().restore(stored)
        return Comparisons.restore(stored) if ranking is None else ranking

    def without_figures(self) -> Self:
        """Return what a dry run gives: the models' names, and no ranking."""
        return type(self)(conclusion=DRY_RUN, models=sorted(self.models))

    @property
    def conclusive(self) -> bool:
        """Whether enough pairs were scored for the ranking to stand."""
        return not self.inconclusive

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each model, best first."""
        controlled = self.length_control["ratings"] if self.length_control else {}
        corrected = self.corrected or {}
        rows = []
        for model, rate in self.rankings:
            row = {"model": model, "win_rate": rate, **self.ratings.get(model, {})}
            row |= {f"{key}_rank": value for key, value in self.rank_ranges.get(model, {}).items()}
            row |= {f"controlled_{key}": value for key, value in controlled.get(model, {}).items()}
            row |= {f"corrected_{key}": value for key, value in corrected.get(model, {}).items()}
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
        """Return the ranking as a section of a report."""
        blocks: list[Block] = []
        models = list(self.win_rates)
        if models:
            leaderboard = self._leaderboard("", self.ratings, models)
            blocks.append(leaderboard if self.corrected else _with_ranks(leaderboard, models, self.rank_ranges))
            blocks.append(self._matrix(models))
        if self.length_control:
            blocks.append(self._leaderboard_at_equal_length(self.length_control))
        if self.corrected:
            blocks.append(self._corrected_table(self.corrected))
        for column, slices in by_column(self.slices).items():
            blocks.append(_slices_table(column, slices))
        blocks += [self._facts(), _listing(self.cases, self.slices)]
        return Section("Ranking", self.conclusion, blocks, self.notes)

    def _matrix(self, models: list[str]) -> Matrix:
        shares = [[self.win_matrix[model].get(rival) for rival in models] for model in models]
        counts = [[own.get(rival, 0) for rival in models] for own in map(self.pair_counts.get, models) if own]
        matrix = Matrix("How often the row beat the column, with a tie as half", models, shares, counts)
        if not self.judge:
            return replace(matrix, noun="votes")
        return replace(matrix, row_facet="model", column_facet="rival")

    def _leaderboard(self, caption: str, ratings: dict[str, Rating], order: list[str]) -> Table:
        rows, bars = [], []
        for place, model in enumerate(order, 1):
            rating = _as_interval(ratings.get(model))
            bars.append(rating)
            rows.append(
                [
                    f"{place}. {model}",
                    f"{self.win_rates[model]:.1%}",
                    format_figure(rating, ".0f"),
                    format_interval(rating, ".0f"),
                ]
            )
        links = [Filter({"model": model}) for model in order] if self.judge else []
        headers = ["Model", "Win rate", "Rating", "95% interval"]
        return Table(caption, headers, rows, bars=bars, bar_style=".0f", links=links)

    def _leaderboard_at_equal_length(self, control: LengthControl) -> Table:
        effect = _as_interval(control["points_per_doubling"])
        worth = f"{format_figure(effect, '.0f')} points, {format_interval(effect, '.0f')}"
        caption = f"At equal length (doubling an answer is worth {worth})"
        return self._leaderboard(caption, control["ratings"], list(control["ratings"]))

    def _corrected_table(self, corrected: dict[str, CorrectedWinRate]) -> Table:
        def corrected_rate(model: str) -> float:
            return corrected[model]["win_rate"] if model in corrected else -1  # A model with no label comes last.

        rows = []
        raw_rates = dict(self.rankings)
        best_first = sorted(raw_rates, key=corrected_rate, reverse=True)
        for model in best_first:
            interval, label_count = None, 0
            if rate := corrected.get(model):
                interval, label_count = Interval(rate["win_rate"], rate["low"], rate["high"]), rate["labels"]
            rows.append(
                [
                    model,
                    f"{raw_rates[model]:.1%}",
                    format_figure(interval, ".1%"),
                    format_interval(interval, ".0%"),
                    label_count,
                ]
            )
        headers = ["Model", "Raw", "Corrected", "95% interval", "Labels"]
        return _with_ranks(Table("Win rates corrected by the labels", headers, rows), best_first, self.rank_ranges)

    def _facts(self) -> Facts:
        facts = []
        if self.judge:
            facts.append(("Judge", self.judge))
            noun, asked = "pair", self.total_comparisons // 2
        else:
            noun, asked = "vote", self.total_comparisons
        scored = round(self.coverage * asked)
        facts.append(("Scored", f"{scored:,} of {counted(asked, noun)}, on {counted(self.prompts, 'prompt')}"))
        if self.units and self.units.count < self.prompts:
            facts.append(("Units", f"{self.units.count:,}, as prompts with the same {self.units.by} count together"))
        for cause, count in self.errors.items():
            facts.append(("Unscored", f"{counted(count, noun)}: {cause}"))
        if self.flip_rate is not None:
            facts.append(("Flipped", f"{self.flip_rate:.0%} of verdicts changed when the answers swapped places"))
        if self.first_slot_rate is not None:
            facts.append(("First slot", f"{self.first_slot_rate:.0%} of wins went to the first answer (50% is even)"))
        if self.blanks:
            facts.append(("Blank", listed((f"{count:,} from {model}" for model, count in self.blanks.items()), 12)))
        if self.predicted:
            facts.append(("Uneven", "Models met different rivals, so win rates are predicted against the whole field."))
        if self.adaptive:
            share_needed = self.total_comparisons / self.adaptive["round_robin_comparisons"]
            left = counted(len(self.adaptive["still_running"]), "model")
            facts.append(("Adaptive", f"{share_needed:.0%} of all pairs were needed, with {left} left."))
        return Facts(facts)


@dataclass(frozen=True, repr=False, kw_only=True)
class Comparisons(Evaluation):
    """Judged pairs that have no ranking, because they were compared one by one or their job did not end.

    Attributes:
        cases: A `ComparedPair` for each pair.
        so_far: Whether their job did not finish or, if they were compared one by one, their run.
    """

    cases: Sequence[ComparedPair] = unstored_field()
    so_far: bool = unstored_field(False)

    kind = "comparisons"
    case_type = ComparedPair
    instead_of_truth = "Check `.conclusive`, or the `comparison` of each of its `.cases`."

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Comparisons":
        so_far = stored.kind != cls.kind or stored.run.status != "done"
        return cls(cases=list(stored.items(ComparedPair)), so_far=so_far)

    def without_figures(self) -> Self:
        return type(self)()

    @property
    def coverage(self) -> float | None:
        if self.so_far:
            return None
        return sum(compared.comparison.winner is not None for compared in self.cases) / max(1, len(self.cases))

    @property
    def conclusive(self) -> bool:
        return self.coverage == 1

    @property
    def conclusion(self) -> str:
        on_record = f"{counted(len(self.cases), 'pair')} on record."
        return f"{on_record} {ONLY_REACHED}" if self.so_far else on_record

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each pair, with its verdict and its prompt."""
        return [compared.comparison.to_rows()[0] | {"prompt": compared.pair.question} for compared in self.cases]

    def section(self) -> Section:
        return Section("Pairs", self.conclusion, [_listing(self.cases)])


def _with_ranks(table: Table, models: Sequence[str], ranges: Mapping[str, RankRange]) -> Table:
    """Add a column of the ranks that the models could have to a table that has a row for each, if those are known."""
    if not ranges:
        return table
    rows = []
    for row, model in zip(table.rows, models, strict=True):
        best, worst = ranges[model]["best"], ranges[model]["worst"]
        rows.append([*row, str(best) if best == worst else f"{best} to {worst}"])
    return replace(table, headers=[*table.headers, "Rank"], rows=rows)


def _slices_table(column: str, slices: Sequence[Slice[PairwiseAnalysisResult]]) -> Table:
    rows, bars, links = [], [], []
    for one_slice in slices:
        ranking = one_slice.figures
        for model in ranking.models:
            rating = _as_interval(ranking.ratings.get(model))
            bars.append(rating)
            links.append(Filter({column: one_slice.name, "model": model}) if ranking.judge else None)
            rows.append(
                [
                    f"{one_slice.name}: {model}",
                    format_figure(ranking.win_rates.get(model), ".1%"),
                    format_figure(rating, ".0f"),
                    format_interval(rating, ".0f"),
                    f"{ranking.prompts:,}",
                ]
            )
    headers = [column, "Win rate", "Rating", "95% interval", "Prompts"]
    return Table(f"By {column}", headers, rows, bars=bars, bar_style=".0f", links=links)


def _listing(pairs: Iterable[ComparedPair], slices: Sequence[Slice[PairwiseAnalysisResult]] = ()) -> Listing:
    slicer = slicer_for(slices)

    def facets(compared: ComparedPair) -> Iterator[tuple[str, str]]:
        pair = compared.pair
        for name in ("model", "rival"):  # Either side is either, so two choices pick out two models' pairs.
            yield from ((name, model) for model in pair.models)
        if (leader := compared.comparison.leader) is not None:
            yield "winner", {"a": pair.models[0], "b": pair.models[1], "tie": "(a tie)"}[leader.value]
        for column in slicer.columns:
            yield from slice_facets(slicer.keys_in(column, first_value((pair.a, pair.b), column)))

    return Listing("Every pair, with any trouble first", "pairs", "pair", lambda: pairs, facets=facets)


def _as_interval(rating: Rating | None) -> Interval | None:
    return Interval(rating["rating"], rating["low"], rating["high"]) if rating else None
