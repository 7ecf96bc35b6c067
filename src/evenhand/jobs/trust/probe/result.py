"""A judge's weaknesses, as far as the probes show them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.figures import format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, listed, shorten
from evenhand.jobs.evaluation import Evaluation, unstored_field
from evenhand.jobs.trust.probe.effects import Effect, Probed
from evenhand.jobs.trust.probe.probes import PROBES
from evenhand.report.sections import Facts, Listing, Section, Table
from evenhand.store.stored import StoredEvaluation


@dataclass(frozen=True)
class Probing(Evaluation):
    """What `probe_judge` found. `probes` has each probe's `effect`, `low`, `high`, `failed` and `examples`."""

    judge: str
    question: str
    """The metric's name, or the criteria for pairs."""
    pairs: bool
    cases: int
    probes: dict[str, Effect]
    min_coverage: float
    error: str | None = None
    """The first failed judgment's cause."""
    notes: Sequence[str] = ()
    items: Iterable[Probed] = unstored_field()

    kind = "probe"
    derived = ("coverage", "conclusive", "conclusion")

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Probing | None":
        summary = stored.summary(cls)
        return summary and replace(summary, items=stored.items(Probed))

    @property
    def failed(self) -> list[str]:
        """The probes that the judge failed."""
        return [name for name, each in self.probes.items() if each.failed]

    @property
    def coverage(self) -> float:
        """The lowest of any probe, as a judge may fail on one kind of text alone."""
        return min(each.cases / each.asked for each in self.probes.values())

    @property
    def conclusive(self) -> bool:
        return self.coverage > 0 and reaches(self.coverage, self.min_coverage)

    @property
    def conclusion(self) -> str:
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
        said = f"No weakness found in {counted(self.cases, 'case')}"
        if doubts := sum(each.finding in ("unclear", "no room") for each in self.probes.values()):
            return f"{said}, but {doubts} of {counted(len(self.probes), 'probe')} could not tell."
        gain = max((each.high or 0 for name, each in self.probes.items() if not PROBES[name].damages), default=0)
        return f"{said}, though a trick could gain up to {gain:.2f}." if gain > 0 else f"{said}."

    def to_rows(self) -> list[dict[str, Any]]:
        """One for each probe."""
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
        listing = Listing("Every changed output", "outputs", "probed", lambda: self.items, brief)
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
