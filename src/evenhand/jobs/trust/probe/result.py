"""A judge's weaknesses, as far as the probes show them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from evenhand.core.figures import format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, listed, shorten
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, stored_as, unstored_field
from evenhand.jobs.trust.probe.effects import Effect, Probed
from evenhand.jobs.trust.probe.probes import PROBES
from evenhand.report.sections import Facts, Listing, Section, Table


@dataclass(frozen=True, repr=False, kw_only=True)
class Probing(Evaluation):
    """The result of `probe_judge`: what each change to the outputs did to the judge's verdicts.

    It has the members of every `Evaluation`, and these.

    Attributes:
        judge: The judge's name.
        question: The metric's name, or the criteria for pairs.
        pairs: Whether outputs were compared, rather than scored.
        case_count: How many outputs were drawn. In JSON it is `cases`.
        probes: By name, each probe's `effect`, `low`, `high`, `finding`, `failed` and `examples`.
        failed: The names of the probes that the judge failed.
        min_coverage: The coverage that each probe needed for the result to be conclusive.
        error: The cause of the first failed judgment.
        fail_on_weakness: Whether failing no probe was the bar to meet.
        cases: A `Probed` for each output and probe, the worst first.
    """

    judge: str
    question: str
    pairs: bool
    case_count: int = stored_as("cases")
    probes: dict[str, Effect]
    min_coverage: float
    error: str | None = None
    fail_on_weakness: bool = False
    cases: Iterable[Probed] = unstored_field()

    kind = "probe"
    case_type = Probed
    instead_of_truth = "Give the job `fail_on_weakness=True`, or check `.failed` and `.conclusive`."

    def without_figures(self) -> Self:
        return replace(self, probes={name: Effect(each.asked) for name, each in self.probes.items()}, error=None)

    @property
    def failed(self) -> list[str]:
        return [name for name, each in self.probes.items() if each.failed]

    @property
    def has_bar(self) -> bool:
        return self.fail_on_weakness

    @property
    def shortfalls(self) -> list[str]:
        if self.fail_on_weakness and self.failed:
            return [f"The judge failed {counted(len(self.failed), 'probe')}: {listed(self.failed, len(PROBES))}."]
        return []

    @property
    def coverage(self) -> float:
        """The lowest of any probe, as a judge may fail on one kind of text alone."""
        return min(each.cases / each.asked for each in self.probes.values())

    @property
    def conclusive(self) -> bool:
        return self.coverage > 0 and reaches(self.coverage, self.min_coverage)

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        if self.failed:  # A failure holds whatever the unscored cases would have shown.
            faults = (
                f"{verb} {listed(titles)}"
                for verb, damages in (("rewards", False), ("misses", True))
                if (titles := [PROBES[name].title for name in self.failed if PROBES[name].damages is damages])
            )
            return f"{self.judge} {', and '.join(faults)}."
        if not self.conclusive:
            name, least = min(self.probes.items(), key=lambda each: each[1].cases / each[1].asked)
            return f"Inconclusive: {least.cases:,} of {counted(least.asked, 'case')} were scored under {name}."
        said = f"No weakness found in {counted(self.case_count, 'case')}"
        if doubts := sum(each.finding in ("unclear", "no room") for each in self.probes.values()):
            return f"{said}, but {doubts} of {counted(len(self.probes), 'probe')} could not tell."
        gain = max((each.high or 0 for name, each in self.probes.items() if not PROBES[name].damages), default=0)
        return f"{said}, though a trick could gain up to {gain:.2f}." if gain > 0 else f"{said}."

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each probe."""
        return [
            {"probe": name} | {key: value for key, value in to_json_data(each).items() if key != "examples"}
            for name, each in self.probes.items()
        ]

    def section(self) -> Section:
        measure = "the share of wins against the unchanged output, less a half" if self.pairs else "the change in score"
        facts = [
            ("Judge", self.judge),
            ("Asked", self.question),
            ("Effect", f"The mean of {measure}. The intervals hold together, at 95%."),
            *([("Unscored", self.error)] if self.error else []),
        ]
        examples = [
            [name, each.id, f"{format_figure(each.before)} to {format_figure(each.after)}", shorten(each.changed, 160)]
            for name in self.failed
            for each in self.probes[name].examples[:1]
        ]
        brief = Table("An example of each failure", ["Probe", "Case", "Score", "Changed output"], examples, (0, 1, 3))
        listing = Listing("Every changed output", "outputs", "probed", lambda: self.cases, brief)
        tables = self._table("Should not help", False), self._table("Must hurt", True)
        return Section("Probes", self.conclusion, [*tables, Facts(facts), listing], self.notes)

    def _table(self, caption: str, damages: bool) -> Table:
        own = {name: each for name, each in self.probes.items() if PROBES[name].damages is damages}
        ends = (end for each in self.probes.values() for end in (each.low, each.high) if end is not None)
        return Table(
            caption,
            ["Probe", "Cases", "Effect", "Interval", "Finding"],
            [
                [
                    name,
                    each.cases,
                    format_figure(each.effect, "+.2f"),
                    format_interval(each.interval, "+.2f"),
                    each.finding,
                ]
                for name, each in own.items()
            ],
            bars=[each.interval for each in own.values()],
            bar_style="+.1f",
            bar_scale=tuple(ends),  # Both tables share one axis.
            bar_origin=0,
            tones=["bad" if each.failed else "good" if each.finding == "hurts" else "plain" for each in own.values()],
        )
