"""The evaluation that `find_causes` gives. It is apart from the job, which reads the stored runs that may hold one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from evenhand.core.figures import Interval, format_figure
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.selection import Selection
from evenhand.core.text import counted, listed, shorten
from evenhand.data.cases.slices import Slice, SliceKey
from evenhand.evidence.units import UnitCount
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, unstored_field
from evenhand.judging.results.scores import ScoredCase
from evenhand.report.sections import Block, Facts, Filter, Listing, Section, Table

OTHER = "other"
BLANK = "blank output"
CRASHED = "target failed"
BUILT_IN_CAUSES = {
    BLANK: "The output is blank.",
    CRASHED: "The target raised an error or gave no usable output.",
    OTHER: "None of the causes fits.",
}
"""The causes that every analysis has, with their descriptions. Code tells the first two, with no call."""
UNCLASSIFIED = "(not classified)"
_LATER_RUN = "later run"

Growth = Literal["grew", "fell", "unclear"]


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseCounts:
    """How the cases of one run ended, and how many of its failures were given a cause."""

    run: str
    """The run's id, with the target's name if one was chosen."""
    failed: int = 0
    passed: int = 0
    unscored: int = 0
    unclassified: int = 0
    """The failures that could not be classified. They are under no cause, not even "other"."""
    skipped_blanks: int = 0
    """The blank outputs that the run left out. They are in no other count."""
    no_claims: int = 0
    """The passes that made no claim for a claim metric to check."""
    selections: tuple[Selection, ...] = ()
    """What `where` and `sample` kept, for each of the run's jobs that left rows out."""
    has_trials: bool = False
    """Whether cases were tried several times. Each trial is then counted."""
    started: float | None = field(default=None, repr=False)
    """When the run began. A job's result does not say."""

    def part_read(self, subject: str) -> str:
        """Return a sentence if the run had only some of its source's rows."""
        if len(self.selections) > 1:
            return f"{subject} had only some of its sources' rows."
        return f"{subject} had {self.selections[0].brief}." if self.selections else ""

    def unjudged(self, subject: str) -> str:
        """Return a sentence if the run had outputs that could not have shown a cause."""
        parts = [f"skipped {counted(self.skipped_blanks, 'blank output')}"] if self.skipped_blanks else []
        if self.no_claims:
            parts.append(f"had {self.no_claims:,} {'pass' if self.no_claims == 1 else 'passes'} that made no claim")
        return f"{subject} {' and '.join(parts)}." if parts else ""

    @property
    def scored(self) -> int:
        return self.failed + self.passed

    @property
    def classified(self) -> int:
        return self.failed - self.unclassified


@dataclass(frozen=True, slots=True, kw_only=True)
class CauseSlice:
    """The slice that has most of a cause's failures."""

    column: str
    value: str | None
    share: float
    """Its share of the cause's failures."""
    share_of_all: float
    """Its share of all the scored cases, to hold that against."""
    beyond_chance: bool = False
    """Whether the first share is proved to be the larger, allowing for all the slices and causes that were tried."""

    def __str__(self) -> str:
        name = Slice(self.column, self.value, None).name
        lead = f"against {self.share_of_all:.0%} of all cases" if self.beyond_chance else "which may be chance"
        return f"{self.column} {name}: {self.share:.0%}, {lead}"


@dataclass(frozen=True, slots=True, kw_only=True)
class CauseExample:
    """One failure, with the start of its texts and of its judge's reason."""

    id: str
    input: str
    output: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class CauseChange:
    """How a cause's rate among all scored cases has moved since an earlier run."""

    count_before: int
    rate_before: float
    finding: Growth
    p_value: float
    """Of a rise, corrected for the number of causes."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    """One cause of a run's failures.

    Attributes:
        name: Its name.
        description: What a case that has it shows.
        count: How many failures have it.
        share: Their share of all the failures.
        low: The bottom of the share's 95% interval.
        high: The top of that interval.
        rate: Their share of all the scored cases.
        among_passes: Its share of the sample of passes, or None if it was not looked for there.
        confirmed: Whether it is more common among failures than among passes, beyond chance. It is None for "other",
            and for the causes that code tells.
        slice: The slice that has most of its failures, if the cases have slices.
        change: How its rate has moved, if there is a run to hold it against.
        examples: Up to three of its failures.
    """

    name: str
    description: str
    count: int
    share: float
    low: float
    high: float
    rate: float
    among_passes: float | None = None
    confirmed: bool | None = None
    slice: CauseSlice | None = None
    change: CauseChange | None = None
    examples: tuple[CauseExample, ...] = ()


def _may_have(cause: Cause, counts: CaseCounts) -> int:
    """Return how many more failures may have a cause. Code tells blanks and crashes, so none of those is missed."""
    return 0 if cause.name in (BLANK, CRASHED) else counts.unclassified


def _share_range(share: float, unclassified: int, among: int, style: str) -> str:
    """Return a cause's share, and what it would be if all the unclassified failures had it."""
    return f"{share:{style}} to {share + unclassified / among:{style}}" if unclassified else f"{share:{style}}"


def _standing(cause: Cause, counts: CaseCounts) -> str:
    if not cause.count and not counts.unclassified:
        return " (not found)"
    return " (unconfirmed)" if cause.confirmed is False else ""


@dataclass(frozen=True, slots=True, kw_only=True)
class DroppedCause:
    """A cause that explains nothing, with the shares of failures and of passes that had it before it was dropped."""

    name: str
    description: str
    among_failures: float
    among_passes: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ClassifiedCase(ScoredCase):
    """A failed case with its cause. Its `result` is that of the first metric that it failed."""

    cause: str | None = None
    """It is None if the case could not be classified."""
    cause_reason: str = ""
    """Why it has that cause, or why it has none."""
    slices: tuple[SliceKey, ...] = ()

    @property
    def flags(self) -> dict[str, bool]:
        return {"failed": True, "unclassified": self.cause is None}

    @property
    def facets(self) -> list[tuple[str, str]]:
        slices = [(column, Slice(column, value, None).name) for column, value in self.slices if column != "cause"]
        return [("cause", self.cause or UNCLASSIFIED), *slices]

    def to_dict(self) -> dict[str, Any]:
        cause = {"name": self.name, "cause": self.cause, "cause_reason": self.cause_reason}
        return cause | ScoredCase.to_dict(self)


@dataclass(frozen=True, repr=False, kw_only=True)
class Causes(Evaluation):
    """The result of `find_causes`: why a run's cases failed.

    It has the members of every `Evaluation`, and these.

    Attributes:
        counts: How many of the run's cases failed, passed and were unscored, and how many failures have no cause.
        causes: Each `Cause`, the commonest first and "other" last. With `counts.unclassified`, they hold every failure.
        dropped: The causes that were about as common among passes. Their failures were classified again.
        against: The `counts` of the run that it is held against, if there is one.
        grew: The names of the causes whose rate rose beyond chance.
        passes_drawn: How many passing cases were drawn, to check the causes on.
        passes_classified: How many of those could be classified.
        metrics: The metrics by which a case failed.
        judge: The name of the judge that classified, if one was asked.
        proposer: The name of the model that proposed the causes, unless they were given.
        error: The cause of the first classification that failed.
        min_coverage: The coverage that the result needed to be conclusive.
        units: How many independent units the failures are, and what told them apart.
        cases: A `ClassifiedCase` for each failure, cause by cause.
    """

    counts: CaseCounts
    causes: list[Cause] = field(default_factory=list)
    dropped: list[DroppedCause] = field(default_factory=list)
    against: CaseCounts | None = None
    passes_drawn: int = 0
    passes_classified: int = 0
    metrics: list[str] = field(default_factory=list)
    judge: str | None = None
    proposer: str | None = None
    error: str | None = None
    min_coverage: float
    units: UnitCount | None = None
    cases: Iterable[ClassifiedCase] = unstored_field()

    kind = "causes"
    case_type = ClassifiedCase
    derived = ("grew",)
    instead_of_truth = "Check `.conclusive`, `.causes` or `.grew`."

    def without_figures(self) -> Self:
        return type(self)(counts=CaseCounts(run=self.counts.run), judge=self.judge, min_coverage=self.min_coverage)

    @property
    def grew(self) -> list[str]:
        return [cause.name for cause in self.causes if cause.change and cause.change.finding == "grew"]

    @property
    def _other(self) -> str:
        """What to call the run that it is held against."""
        ours, theirs = self.counts.started, self.against.started if self.against else None
        if ours is None or theirs is None or ours == theirs:
            return "other run"
        return _LATER_RUN if theirs > ours else "earlier run"

    def _shares_covered(self) -> Iterator[tuple[float, str]]:
        """Yield the share of each part of the work that was done, with the same in words."""
        parts = [
            (self.counts.classified, self.counts.failed, "failures were classified"),
            (self.passes_classified, self.passes_drawn, "passes were classified"),
        ]
        if self.against:
            parts.append(
                (self.against.classified, self.against.failed, f"of the {self._other}'s failures were classified")
            )
        for done, asked, words in parts:
            if asked:
                yield done / asked, f"{done:,} of {asked:,} {words}"

    @property
    def coverage(self) -> float:
        """The lowest share of the failures, of the passes or of an earlier run's failures that was classified."""
        return 0.0 if self.dry_run else min((share for share, _ in self._shares_covered()), default=1.0)

    @property
    def conclusive(self) -> bool:
        return self.coverage > 0 and reaches(self.coverage, self.min_coverage)

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        if not self.conclusive:
            parts = self._shares_covered()
            short = [words for share, words in parts if not (share and reaches(share, self.min_coverage))]
            return f"Inconclusive: only {listed(short, longest=300)}."
        counts = self.counts
        failed = f"{counts.failed:,} of {counted(counts.scored, 'trial' if counts.has_trials else 'case')} failed"
        if counts.unscored:
            failed += f", and {counts.unscored:,} more went unscored"
        part = counts.part_read("The run")
        unjudged = [counts.unjudged("The run"), self.against.unjudged(f"The {self._other}") if self.against else ""]
        if not counts.failed:
            return " ".join(filter(None, [f"{failed}, so there is nothing to explain.", *unjudged, part]))
        other_part = self.against.part_read(f"The {self._other}") if self.against else ""
        if part and other_part == counts.part_read(f"The {self._other}"):
            part, other_part = counts.part_read("Each run"), ""
        return " ".join(filter(None, [f"{failed}.", self._commonest(), self._growth(), *unjudged, part, other_part]))

    def _commonest(self) -> str:
        named = [cause for cause in self.causes if cause.name != OTHER and cause.count]
        if not named:
            return "No cause was found that sets them apart."
        first = named[0]
        tied = [f'"{cause.name}"' for cause in named if cause.count == first.count]
        sentence = f"The commonest cause is {tied[0]}, with {first.share:.0%} of them"
        if len(tied) > 1:
            sentence = f"The commonest causes are {listed(tied, 3, 70)}, with {first.share:.0%} of them each"
        if any(cause.confirmed is False for cause in named[: len(tied)]):
            sentence += ", but that is not confirmed against the passes"
        other = next((cause for cause in self.causes if cause.name == OTHER), None)
        if other and other.count >= first.count:
            sentence += f"; {other.share:.0%} fit no cause"
        return f"{sentence}."

    def _growth(self) -> str:
        if self.against is None:
            return ""
        rise, none = '"{name}" grew from {theirs:.1%} to {ours:.1%} of all cases', "No cause is proved to have grown."
        if self._other == _LATER_RUN:
            rise = '"{name}" is {ours:.1%} of all cases, against {theirs:.1%} in the later run'
            none = "No cause is proved to be commoner than in the later run."
        rises = [
            rise.format(name=cause.name, ours=cause.rate, theirs=cause.change.rate_before)
            for cause in self.causes
            if cause.change and cause.change.finding == "grew"
        ]
        return f"{listed(rises, 4, 120)}." if rises else none

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each cause."""
        rows = []
        for cause in self.causes:
            row = {name: each for name, each in to_json_data(cause).items() if name not in ("change", "examples")}
            rows.append(row | {"slice": cause.slice and str(cause.slice)} | to_json_data(cause.change or {}))
        return rows

    def section(self) -> Section:
        examples = self._examples_table()
        blocks: list[Block] = [
            self._causes_table(),
            self._meanings_table(),
            self._changes_table(),
            self._dropped_table(),
            Facts(self._facts()),
            Listing("Every failure", "failures", "score", self._listed, examples, len(examples.rows), lambda item: 0),
        ]
        return Section("Causes", self.conclusion, blocks, self.notes)

    def _listed(self) -> Iterator[ClassifiedCase]:
        """Yield the cases with their causes written before the judge's reasons, which is what a listing shows."""
        for item in self.cases:
            reason = f"Cause: {item.cause or UNCLASSIFIED}. {item.cause_reason}\nJudge: {item.result.explanation}"
            yield replace(item, result=replace(item.result, reason=reason, label=None))

    def _causes_table(self) -> Table:
        rows = [
            [
                cause.name + _standing(cause, self.counts),
                f"{cause.count:,}",
                _share_range(cause.share, _may_have(cause, self.counts), self.counts.failed, ".0%"),
                format_figure(cause.among_passes, ".0%"),
            ]
            for cause in self.causes
        ]
        bars: list[Interval | None] = [Interval(cause.share, cause.low, cause.high) for cause in self.causes]
        links = [Filter({"cause": cause.name}) if cause.count else None for cause in self.causes]
        if unclassified := self.counts.unclassified:
            rows.append([UNCLASSIFIED, f"{unclassified:,}", f"{unclassified / self.counts.failed:.0%}", "-"])
            bars.append(None)
            links.append(Filter({"cause": UNCLASSIFIED}))
        headers = ["Cause", "Failures", "Share", "Of passes"]
        return Table("", headers, rows, bars=bars, bar_style=".0%", bar_scale=(0,), links=links)

    def _meanings_table(self) -> Table:
        shown = [cause for cause in self.causes if cause.count]
        rows = [[cause.name, cause.description, str(cause.slice or "-")] for cause in shown]
        width = 3 if any(cause.slice for cause in shown) else 2
        headers = ["Cause", "Description", "Commonest slice"][:width]
        return Table("What each is", headers, [row[:width] for row in rows], tuple(range(width)))

    def _changes_table(self) -> Table:
        changed = [(cause, cause.change) for cause in self.causes if cause.change]
        is_later = self._other == _LATER_RUN
        headers = ["Later run", "This run"] if is_later else ["Before", "Now"]
        words = {"grew": "higher", "fell": "lower"} if is_later else {}
        now, before = self.counts, self.against or self.counts
        rows = [
            [
                cause.name,
                _share_range(change.rate_before, _may_have(cause, before), before.scored, ".1%"),
                _share_range(cause.rate, _may_have(cause, now), now.scored, ".1%"),
                words.get(change.finding, change.finding),
            ]
            for cause, change in changed
        ]
        tones = [{"grew": "bad", "fell": "good"}.get(change.finding, "plain") for _, change in changed]
        return Table("As a share of all cases", ["Cause", *headers, "Finding"], rows, tones=tones)

    def _dropped_table(self) -> Table:
        rows = [[each.name, f"{each.among_failures:.0%}", f"{each.among_passes:.0%}"] for each in self.dropped]
        return Table("Dropped, as too common among passes", ["Cause", "Of failures", "Of passes"], rows)

    def _examples_table(self) -> Table:
        examples = [(cause.name, example) for cause in self.causes for example in cause.examples[:2]]
        # Where only retrieval is judged, no case need have an output.
        by_input = not any(each.output.strip() or name in (BLANK, CRASHED) for name, each in examples)
        rows = [
            [name, each.id, shorten(each.input if by_input else each.output, 80) or "(none)", shorten(each.reason, 80)]
            for name, each in examples
        ]
        headers = ["Cause", "Case", "Input" if by_input else "Output", "Judge's reason"]
        return Table("Examples", headers, rows, (0, 1, 2, 3))

    def _facts(self) -> list[tuple[str, str]]:
        facts = [("Run", self.counts.run)]
        if self.counts.selections:
            facts.append(("Rows", "; ".join(map(str, self.counts.selections))))
        if before := self.against:
            facts.append(("Against", f"{before.run}, where {before.failed:,} of {before.scored:,} failed"))
            if list(map(str, before.selections)) != list(map(str, self.counts.selections)):
                facts.append(("Its rows", "; ".join(map(str, before.selections)) or "all"))
        if self.metrics:
            facts.append(("Metrics", listed(self.metrics)))
        if self.proposer:
            facts.append(("Proposer", self.proposer))
        if self.judge:
            facts.append(("Classifier", self.judge))
        if self.passes_drawn:
            facts.append(("Passes", f"{self.passes_classified:,} of the {self.counts.passed:,} were classified too"))
        if any(cause.confirmed is False and (cause.count or self.counts.unclassified) for cause in self.causes):
            facts.append(("Unconfirmed", "Too few cases show that it is more common among failures than passes."))
        if self.units and self.units.count < self.counts.failed:
            facts.append(("Units", self.units.among(self.counts.failed)))
        if self.error:
            facts.append(("Error", self.error))
        return facts
