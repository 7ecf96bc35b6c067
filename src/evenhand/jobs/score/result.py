"""The evaluation that scoring gives."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, Self

from evenhand.core.figures import format_apart, format_figure
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, listed, shorten
from evenhand.data.case import FIELDS
from evenhand.data.cases.slices import Slice, SliceKey, Slicer, by_column, slice_facets, slicer_for
from evenhand.data.files.writing import flatten_row
from evenhand.evidence.trials import UNEVEN
from evenhand.evidence.units import UnitCount, UnitFinder, Units
from evenhand.jobs.adaptive import AdaptiveSample
from evenhand.jobs.cascade.summary import CascadeSummary
from evenhand.jobs.evaluation import DRY_RUN, ONLY_REACHED, Evaluation, unstored_field
from evenhand.jobs.score.corrected import CorrectedMean, Correction
from evenhand.jobs.score.summary import HEADERS, MetricSummary, MetricTally
from evenhand.jobs.score.tags import tag_table
from evenhand.jobs.skipped import SkippedBlanks
from evenhand.jobs.suite_gate import SuiteGate, trial_results
from evenhand.jobs.targets.activity import ReplayedRun, TargetActivity
from evenhand.jobs.trials import trial_blocks
from evenhand.judging.metrics.expectations import PASS_RATE, is_untested_prohibition
from evenhand.judging.metrics.turns import UnjudgedTurns
from evenhand.judging.results.scores import ScoredCase
from evenhand.report.sections import Block, Facts, Filter, Histograms, Listing, Section, Table
from evenhand.store.stored import StoredEvaluation, StoredItems

LOWEST_KEPT = 100
NO_MODEL = "(no model)"


class LowRow(NamedTuple):
    """One of the rows that scored lowest. The records hold it as a list."""

    name: str
    metric: str
    score: float | None
    reason: str


@dataclass(frozen=True)
class ScoreFigures:
    """The summary of each metric, over all the rows or one slice."""

    metrics: dict[str, MetricSummary] = field(default_factory=dict)
    models: dict[str, dict[str, MetricSummary]] = field(default_factory=dict, repr=False)
    """Each model's own `metrics`, when the outputs are from several."""

    def summaries(self) -> list[tuple[str, MetricSummary]]:
        """Return the means that stand on their own, by name. One over several models describes none of them."""
        if not self.models:
            return list(self.metrics.items())
        several = len(self.metrics) > 1
        return [
            (f"{model}, {name}" if several else model, own[name])
            for name in self.metrics
            for model, own in self.models.items()
            if name in own
        ]

    def filters(self, within: Mapping[str, str] = {}) -> list[Filter]:
        """Return what picks out the scores behind each of the `summaries`, on a page.

        Args:
            within: The column and the name of the slice that these figures are of.
        """
        if not self.models:
            return [Filter({**within, "metric": name}) for name in self.metrics]
        return [
            Filter({**within, "metric": name, "model": model})
            for name in self.metrics
            for model, own in self.models.items()
            if name in own
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as JSON data. With several metrics there is no one mean, so each is under `metrics`."""
        each = {name: summary.to_dict() for name, summary in self.metrics.items()}
        overall = next(iter(each.values())) if len(each) == 1 else dict.fromkeys(("mean", "low", "high", "pass_rate"))
        models = (
            {"models": {name: ScoreFigures(own).to_dict() for name, own in self.models.items()}} if self.models else {}
        )
        units = to_json_data(self.units)
        return overall | {
            "coverage": self.coverage,
            "conclusive": self.conclusive,
            "units": units,
            "metrics": each,
            **models,
        }

    @property
    def asked(self) -> int:
        return sum(each.asked for each in self.metrics.values())

    @property
    def scored(self) -> int:
        return sum(each.scored for each in self.metrics.values())

    @property
    def coverage(self) -> float | None:
        return None if self.so_far else self.share_scored

    @property
    def share_scored(self) -> float:
        """The share of the rows that it reached which were scored."""
        return self.scored / max(1, self.asked)

    @property
    def so_far(self) -> bool:
        """Whether the job did not finish, so that these are only the rows that it reached."""
        return any(each.so_far for each in self.metrics.values())

    @property
    def units(self) -> UnitCount | None:
        """How many independent units the rows are, for the metric and model that have most."""
        counts = [summary.units for _, summary in self.summaries() if summary.units]
        return max(counts, key=lambda units: units.count, default=None)

    @property
    def conclusive(self) -> bool:
        return self._is_covered

    @property
    def _is_covered(self) -> bool:
        return bool(self.metrics) and all(summary.conclusive for _, summary in self.summaries())


@dataclass(frozen=True, repr=False, kw_only=True)
class Scores(ScoreFigures, Evaluation):
    """The result of `score_file`: each metric's mean, with its interval and pass rate.

    It has the members of every `Evaluation`, and these.

    Attributes:
        metrics: The summary of each metric, by its name.
        models: Each model's own `metrics`, when the outputs are from several.
        slices: The same figures for each value of the columns in `by`.
        corrected: The mean as people's labels correct it, if there were labels.
        adaptive: How many rows an adaptive job needed.
        fail_under: The mean that each metric and model had to reach, if there was one.
        targets: Each target's counts, cost and latency, by its name, if targets made the outputs.
        gate: What a suite's gate found, if the scores are of a suite.
        cascade: What a fitted cascade asked and saved, if the judge is one.
        cases: A `ScoredCase` for each row and metric, in file order.
    """

    slices: list[Slice[ScoreFigures]] = field(default_factory=list)
    lowest: list[LowRow] = field(default_factory=list, repr=False)
    corrected: Correction | None = None
    cases: Iterable[ScoredCase] = unstored_field()
    adaptive: AdaptiveSample | None = None
    fail_under: float | None = None
    targets: dict[str, TargetActivity] = field(default_factory=dict)
    gate: SuiteGate | None = None
    cascade: CascadeSummary | None = None
    skipped: SkippedBlanks | None = field(default=None, repr=False)
    replayed: ReplayedRun | None = field(default=None, repr=False)

    kind = "scores"
    case_type = ScoredCase
    instead_of_truth = "Give the job a mark, as in `score_file(..., fail_under=0.8)`, or check `.conclusive`."

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Scores":
        summary, cases = stored.summary(Scores), stored.items(ScoredCase)
        if summary is None or not summary.metrics:
            corrected = None if summary is None else summary.corrected
            return ScoresTally(stored.run.min_coverage, cases, so_far=stored.broke_off).scores(cases, corrected)
        # Earlier releases stored no notes, but worked out those of a correction.
        return replace(summary, cases=cases, notes=summary.notes or _notes_of(summary.corrected))

    def without_figures(self) -> Self:
        return type(self)(fail_under=self.fail_under)

    @property
    def has_bar(self) -> bool:
        return self.fail_under is not None or self.gate is not None

    @property
    def shortfalls(self) -> list[str]:
        """A metric with too many unscored rows falls short only if it would with a 1 for each of them."""
        if self.gate:
            return self.gate.shortfalls
        if self.fail_under is None:
            return []
        if self.corrected:
            return [
                _under(f"The corrected mean of {name}", mean.mean, self.fail_under)
                for name, mean in self._corrected_means().items()
                if mean and not reaches(mean.at_best or mean.mean, self.fail_under)
            ]
        shortfalls = []
        for name, summary in self.summaries():
            if summary.mean is None:
                continue
            best = summary.mean.estimate if summary.conclusive else summary.mean_at_best
            if not reaches(best, self.fail_under):
                shortfalls.append(_under(f"The mean of {name}", summary.mean.estimate, self.fail_under))
        return shortfalls

    @property
    def is_complete(self) -> bool:
        """Whether enough was scored to make a baseline of it. A suite's gate may be in doubt for lack of one."""
        return self.metrics[PASS_RATE].conclusive if self.gate else self.conclusive

    @property
    def conclusive(self) -> bool:
        if self.gate:
            return self.is_complete and not self.gate.doubts
        if self.corrected and self.fail_under is not None:
            return self._is_covered and all(self._corrected_means().values()) and not self._left_open_by_skips()
        return self._is_covered and not (self._passes_by_omission() or self._passes_unchecked() or self._is_skewed)

    @property
    def _is_skewed(self) -> bool:
        """Whether a mean that is held to a mark has uneven trials."""
        return self.fail_under is not None and any(summary.uneven_trials for _, summary in self.summaries())

    def notes_on_uneven_models(self) -> list[str]:
        """Return a warning if some models have fewer rows than others, as their worst may be the missing ones."""
        rows = {model: max(each.asked for each in own.values()) for model, own in self.models.items()}
        most = max(rows.values(), default=0)
        fewer = listed(f"{model} has {count:,}" for model, count in rows.items() if count < most)
        return [f"Each model is held to the mark on its own rows. The most are {most:,}, and {fewer}."] if fewer else []

    def _corrected_means(self) -> dict[str, CorrectedMean | None]:
        """Return what `fail_under` is held against when there are labels. None is a mean that they cannot correct."""
        assert self.corrected is not None
        if self.models:
            return {model: self.corrected.models.get(model) for model in self.models}
        return dict.fromkeys(self.metrics, self.corrected.overall)

    def _left_open_by_skips(self) -> list[str]:
        """Return a sentence for each corrected mean that its skipped rows could put on either side of the mark."""
        if self.fail_under is None:
            return []
        return [
            f"{name} is inconclusive: the skipped rows could make its corrected mean anything from "
            f"{format_apart(mean.at_worst, self.fail_under, '.3f')} to "
            f"{format_apart(mean.at_best, self.fail_under, '.3f')}, and the mark is {self.fail_under:g}. Label them."
            for name, mean in self._corrected_means().items()
            if mean and mean.at_worst is not None and mean.at_best is not None
            if reaches(mean.at_best, self.fail_under) and not reaches(mean.at_worst, self.fail_under)
        ]

    def _passes_by_omission(self) -> list[tuple[str, MetricSummary]]:
        """Return the means that reach the mark only by leaving out unscored, claimless or missing rows."""
        if self.fail_under is None or self.corrected or self.shortfalls:
            return []
        return [
            (name, summary)
            for name, summary in self.summaries()
            if (summary.not_applicable or summary.missing_trials or summary.scored < summary.asked)
            and not reaches(summary.mean_at_worst, self.fail_under)
        ]

    def _passes_unchecked(self) -> list[tuple[str, MetricSummary]]:
        """Return the means that reach the mark by less than a fitted cascade's unchecked rows could take away."""
        if self.fail_under is None or self.shortfalls:
            return []
        return [
            (name, summary)
            for name, summary in self.summaries()
            if summary.correction and not reaches(summary.mean_at_worst - summary.cascade_margin, self.fail_under)
        ]

    def results(self) -> Iterator[dict[str, Any]]:
        """Yield a dictionary for each row and metric or, for a suite, for each trial of each case, in file order."""
        if self.gate:
            return trial_results(self.cases)
        cases = (
            self.cases.without(*(f"case.{name}" for name in FIELDS))
            if isinstance(self.cases, StoredItems)
            else self.cases
        )
        return (item.to_dict() for item in cases)

    def cases_for_baseline(self) -> Iterator[ScoredCase]:
        """Yield the cases, with their suite's name if they have one, as two suites may share a baseline."""
        return (replace(item, suite=self.gate.name) if self.gate else item for item in self.cases)

    def to_rows(self) -> list[dict[str, Any]]:
        """Return `results()` as a flat table."""
        return list(map(flatten_row, self.results()))

    @property
    def conclusion(self) -> str:
        if self.gate:
            return self.gate.conclusion
        summaries = self.summaries()
        if not summaries:
            return DRY_RUN if self.dry_run else "Nothing was scored."
        if not self._is_covered:
            name, worst = min(summaries, key=lambda each: each[1].scored / each[1].asked)
            gaps = f"{name} is inconclusive: {worst.count_scored('scored')}."
            return f"{gaps} {ONLY_REACHED}" if self.so_far else gaps
        if omitted := self._passes_by_omission():
            name, summary = omitted[0]
            causes = []
            if summary.scored < summary.asked:
                causes.append(f"{summary.asked - summary.scored:,} of {summary.asked:,} went unscored")
            if summary.not_applicable:
                causes.append(f"{summary.not_applicable:,} of {counted(summary.asked, 'output')} made no claim")
            if summary.missing_trials:
                causes.append(f"its cases lack {counted(summary.missing_trials, 'trial')}")
            at_worst = f"with a 0 for each the mean would be {summary.mean_at_worst:.2f}"
            return f"{name} is inconclusive: {', '.join(causes)}, and {at_worst}."
        if self._is_skewed and not self.shortfalls:
            return f"Inconclusive: {UNEVEN}."
        if unchecked := self._passes_unchecked():
            name, summary = unchecked[0]
            return (
                f"{name} is inconclusive: its corrected mean is {format_figure(summary.mean, '.3f')}, and the strong "
                f"judge alone might find {summary.mean_at_worst - summary.cascade_margin:.3f}. Ask it, to settle that."
            )
        if self.corrected:
            return " ".join([self.corrected.conclusion, *self._left_open_by_skips()[:1]])
        with_means = [(name, summary) for name, summary in summaries if summary.mean]
        if not with_means:
            return next(iter(self.metrics.values())).conclusion
        if len(with_means) == 1:
            [(name, summary)] = with_means
            return f"{name}: {summary.conclusion}" if self.models else summary.conclusion
        return self._range_of_means(sorted((each.mean.estimate, name) for name, each in with_means if each.mean))

    def _range_of_means(self, means: Sequence[tuple[float, str]]) -> str:
        (low, lowest), (high, highest) = means[0], means[-1]
        caveats = ""
        if blank := max(summary.blank for summary in self.metrics.values()):
            caveats += f", with {counted(blank, 'blank output')}"
        if silent := max(summary.not_applicable for summary in self.metrics.values()):
            caveats += f", with no claim in {counted(silent, 'output')}"
        if any(summary.correction for summary in self.metrics.values()):
            caveats += ", as corrected from the cascade's sample"
        if f"{low:.2f}" == f"{high:.2f}":
            return f"Every mean is {low:.2f}{caveats}."
        subject = f"{next(iter(self.metrics))} averages" if len(self.metrics) == 1 else "The means run"
        return f"{subject} from {low:.2f} ({shorten(lowest, 40)}) to {high:.2f} ({shorten(highest, 40)}){caveats}."

    def to_dict(self) -> dict[str, Any]:
        trials = to_json_data(self.gate.last.trials) if self.gate else {}
        skipped = {"skipped_blanks": self.skipped.count()} if self.skipped else {}
        return ScoreFigures.to_dict(self) | Evaluation.to_dict(self) | trials | skipped

    __repr__ = Evaluation.__repr__

    def section(self) -> Section:
        if self.gate:
            return self._suite_section(self.gate)
        summaries = self.metrics.values()
        facts = [("Judged by", ", ".join(sorted({each.judge for each in summaries})))] if summaries else []
        facts += self.cascade.facts if self.cascade else []
        facts += [fact for each in summaries for fact in each.facts]
        facts += [(shorten(name, 40), str(activity)) for name, activity in self.targets.items()]
        if blanks := {name: each.blank for name, each in self.summaries() if each.blank}:
            facts.append(("Blank", listed((f"{count:,} ({name})" for name, count in blanks.items()), 12)))
        for _, summary in self.summaries():
            if summary.mean and summary.units and summary.units.count < summary.asked:
                facts.append(("Units", summary.units.among(summary.asked)))
                break
        lowest = [[each.name, each.metric, format_figure(each.score), each.reason] for each in self.lowest]
        brief = Table("Lowest rows", ["Row", "Metric", "Score", "Reason"], lowest, (0, 1, 3))
        blocks: list[Block] = [
            _table(self._by_model(), "Model" if self.models else "Metric", self.summaries(), self.filters()),
            *(table for name, each in self.summaries() if each.classes for table in each.classes.tables(name)),
            *(block for name, each in self.summaries() if each.trials for block in trial_blocks(name, each.trials)),
            *(tag_table(name, each.tags) for name, each in self.summaries() if each.tags),
            *(self._slices(column, slices) for column, slices in by_column(self.slices).items()),
            *([self.corrected.table()] if self.corrected else []),
            Facts([*facts, ("Adaptive", str(self.adaptive))] if self.adaptive else facts),
            Histograms([(name, each.histogram) for name, each in self.summaries() if each.mean]),
            self._listing(brief),
        ]
        return Section("Scores", self.conclusion, blocks, [*self.shortfalls, *self.notes])

    def _suite_section(self, gate: SuiteGate) -> Section:
        """Return a section that goes by whole cases, with one line for each metric and expectation."""
        whole = self.metrics[PASS_RATE]
        judges = sorted({each.judge for each in self.metrics.values() if each is not whole})
        facts = [("Judged by", ", ".join(judges)), *gate.facts, *(self.cascade.facts if self.cascade else ())]
        facts += [(shorten(name, 40), str(activity)) for name, activity in self.targets.items()]
        facts += [fact for each in self.metrics.values() if each is not whole for fact in each.facts]
        failures = [[each.name, each.reason] for each in self.lowest if each.metric == PASS_RATE]
        brief = Table("Cases that did not pass", ["Case", "Reason"], failures, (0, 1))
        blocks: list[Block] = [
            _table("", "Metric", self.summaries(), self.filters()),
            *(trial_blocks(PASS_RATE, whole.trials) if whole.trials else ()),
            *(_pass_rates(column, slices) for column, slices in by_column(self.slices).items()),
            Facts(facts),
            self._listing(brief),
        ]
        return Section(f"Suite {gate.name}", self.conclusion, blocks, self.notes)

    def _listing(self, brief: Table) -> Listing:
        slicer = slicer_for(self.slices)
        only_checks: set[Hashable] = set()

        def trial_of(item: ScoredCase) -> Hashable:
            return item.case.id, item.case.model, item.case.trial

        def facets(item: ScoredCase) -> Iterator[tuple[str, str]]:
            yield "metric", item.result.metric
            if trial_of(item) in only_checks:
                yield "metric", PASS_RATE
            if self.models:
                yield "model", item.case.model or NO_MODEL
            yield from slice_facets(slicer.keys(item.case))
            if item.result.label is not None:
                yield "label", item.result.label
            if item.result.expected_label is not None:
                yield "expected", item.result.expected_label

        def tested() -> Iterator[ScoredCase]:
            """Yield the scores that the tables count. A crash is listed under the pass rate."""
            return (item for item in self.cases if not is_untested_prohibition(item.case, item.result))

        def once_each() -> Iterator[ScoredCase]:
            """Yield a suite's scores. A case's only check stands for its pass rate too, which would repeat it."""
            for trial, group in groupby(tested(), key=trial_of):
                items = list(group)
                checks = [item for item in items if item.result.metric != PASS_RATE]
                if len(items) == 2 and len(checks) == 1 and items[0].result.passed == items[1].result.passed:
                    only_checks.add(trial)
                    items = checks
                yield from items

        items, worst_first = once_each if self.gate else tested, attrgetter("worst_first")
        counts = ": one for each check, and each trial's pass rate unless it repeats a lone check" if self.gate else ""
        caption = f"Every score, worst first{counts}"
        return Listing(caption, "scores", "score", items, brief, order=worst_first, facets=facets)

    def _by_model(self) -> str:
        return next(iter(self.metrics)) if self.models and len(self.metrics) == 1 else ""

    def _slices(self, column: str, slices: Sequence[Slice[ScoreFigures]]) -> Table:
        alone = len(self.summaries()) == 1
        rows = [
            (each.name if alone else f"{each.name}: {name}", summary)
            for each in slices
            for name, summary in each.figures.summaries()
        ]
        links = [link for each in slices for link in each.figures.filters({column: each.name})]
        return _table(f"By {column}", column, rows, links)


def _pass_rates(column: str, slices: Sequence[Slice[ScoreFigures]]) -> Table:
    rows = [(each.name, each.figures.metrics[PASS_RATE]) for each in slices]
    return _table(f"By {column}", column, rows, [Filter({column: each.name, "metric": PASS_RATE}) for each in slices])


def _notes_of(corrected: Correction | None) -> tuple[str, ...]:
    return tuple(corrected.notes) if corrected else ()


def _table(caption: str, noun: str, rows: Sequence[tuple[str, MetricSummary]], links: Sequence[Filter]) -> Table:
    if rows and all(each.classes and not each.mean for _, each in rows):
        cells = [[name, each.classes and each.classes.tally, each.cells()[-1]] for name, each in rows]
        return Table(caption, [noun, "Labels", "Labelled"], cells, (0, 1), links=links)
    return Table(
        caption,
        [noun, *HEADERS],
        [[name, *each.cells()] for name, each in rows],
        bars=[each.mean for _, each in rows],
        bar_scale=(0, 1),
        links=links,
    )


class ScoresTally:
    """Sums up scored rows one at a time: for each metric, model and slice."""

    def __init__(
        self,
        min_coverage: float,
        items: Iterable[ScoredCase] = (),
        slicer: Slicer | None = None,
        *,
        so_far: bool = False,
        is_filtered: bool = False,
    ) -> None:
        self._min_coverage = min_coverage
        self._so_far, self._is_filtered = so_far, is_filtered
        self._slicer = slicer or Slicer((), "")
        self._unit_finders: defaultdict[str, UnitFinder] = defaultdict(UnitFinder)
        self._tallies: dict[SliceKey | None, dict[str | None, dict[str, MetricTally]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(MetricTally))
        )
        """By slice, model and metric. None is all the slices, or all the models. A lone model has no tallies apart."""
        self._models: set[str] = set()
        self._lowest: list[tuple[float, int, ScoredCase]] = []
        """A heap, with the row that is least worth showing on top."""
        self._count = 0
        self._turns = UnjudgedTurns()
        for item in items:
            self.add(item)

    def add(self, item: ScoredCase, parts: Sequence[SliceKey | None] | None = None) -> None:
        """Count a row toward `parts`, which by default are the whole and each of the row's slices."""
        result = item.result
        if is_untested_prohibition(item.case, result):  # In the mean, a crash would read as a breach.
            return
        finder = self._unit_finders[result.metric]
        place = len(finder)
        finder.add(item.case, item.check.test if item.check else None)
        model = item.case.model or NO_MODEL
        if model not in self._models:
            self._add_model(model)
        for key in parts or (None, *self._slicer.keys(item.case)):
            self._tallies[key][None][result.metric].add(item, place)
            if len(self._models) > 1:
                self._tallies[key][model][result.metric].add(item, place)
        self._count += 1
        self._turns.add(result)
        if result.score != 1 and not result.only_labelled:
            # Unscored rows come after the low ones, and before those that passed.
            rank = result.threshold - 1e-6 if result.score is None else result.score
            keep = heapq.heappush if len(self._lowest) < LOWEST_KEPT else heapq.heappushpop
            keep(self._lowest, (-rank, -self._count, item))

    def _add_model(self, model: str) -> None:
        if len(self._models) == 1:  # All the rows so far were the first model's.
            [first] = self._models
            for by_model in self._tallies.values():
                by_model[first] = deepcopy(by_model[None])
        self._models.add(model)

    def scores(self, cases: Iterable[ScoredCase], corrected: Correction | None = None) -> Scores:
        """Return the evaluation of the rows so far, which can be read again from `cases`."""
        lowest = [
            LowRow(
                shorten(item.name, 200), item.result.metric, item.result.score, shorten(item.result.explanation, 400)
            )
            for _, _, item in sorted(self._lowest, reverse=True)
        ]
        units = {metric: finder.units() for metric, finder in self._unit_finders.items()}
        whole = self._figures(None, units)
        slices = self._slicer.ordered({key: self._figures(key, units) for key in self._tallies if key})
        return Scores(
            metrics=whole.metrics,
            models=whole.models,
            slices=slices,
            lowest=lowest,
            corrected=corrected,
            cases=cases,
            notes=(*_notes_of(corrected), *self._turns.notes),
        )

    def _summary(self, tally: MetricTally, units: Units) -> MetricSummary:
        summary = tally.summary(self._min_coverage, units)
        conclusive = summary.conclusive and not self._so_far
        return replace(summary, conclusive=conclusive, so_far=self._so_far, is_filtered=self._is_filtered)

    def _figures(self, key: SliceKey | None, units: Mapping[str, Units]) -> ScoreFigures:
        by_model = {
            model: {name: self._summary(tally, units[name]) for name, tally in tallies.items()}
            for model, tallies in self._tallies[key].items()
        }
        overall = by_model.pop(None, {})
        if len(self._models) < 2:
            only_model = next((model for model in self._models if model != NO_MODEL), None)
            return ScoreFigures({name: replace(each, only_model=only_model) for name, each in overall.items()})
        if key and key[0] == "model":
            return ScoreFigures(overall)
        return ScoreFigures(overall, {model: summaries for model, summaries in by_model.items() if model})


def _under(subject: str, mean: float, mark: float) -> str:
    return f"{subject}, {format_apart(mean, mark, '.3f')}, is under {mark:g}."
