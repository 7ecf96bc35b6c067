"""The result of probing a judge."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Self

from evenhand.core.figures import format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, listed, shorten
from evenhand.evidence.units import UnitCount
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, stored_as, unstored_field
from evenhand.jobs.trust.probe.effects import Effect, ProbedCase
from evenhand.jobs.trust.probe.probes import PROBES
from evenhand.report.sections import Block, Facts, Filter, Listing, Section, Table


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
        units: How many independent units the outputs are, and what told them apart.
        cases: A `ProbedCase` for each output and probe, the worst first.
    """

    judge: str
    question: str
    pairs: bool
    case_count: int = stored_as("cases")
    probes: dict[str, Effect]
    min_coverage: float
    error: str | None = None
    fail_on_weakness: bool = False
    units: UnitCount | None = None
    cases: Iterable[ProbedCase] = unstored_field()

    kind = "probe"
    case_type = ProbedCase
    instead_of_truth = "Give the job `fail_on_weakness=True`, or check `.failed` and `.conclusive`."

    def without_figures(self) -> Self:
        probes = {name: Effect(asked=effect.asked) for name, effect in self.probes.items()}
        return replace(self, probes=probes, error=None)

    @property
    def failed(self) -> list[str]:
        return [name for name, effect in self.probes.items() if effect.failed]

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
        """The lowest coverage of any probe, because a judge may fail on one kind of text alone."""
        return min(effect.coverage for effect in self.probes.values())

    @property
    def conclusive(self) -> bool:
        return self.coverage > 0 and reaches(self.coverage, self.min_coverage)

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        if self.failed:  # A failure holds whatever the unscored cases would have shown.
            return self._describe_weaknesses()
        if not self.conclusive:
            name = min(self.probes, key=lambda name: self.probes[name].coverage)
            least = self.probes[name]
            return f"Inconclusive: {least.cases:,} of {counted(least.asked, 'case')} were scored under {name}."
        opening = f"No weakness found in {counted(self.case_count, 'case')}"
        undecided = sum(effect.finding in ("unclear", "no room") for effect in self.probes.values())
        if undecided:
            return f"{opening}, but {undecided} of {counted(len(self.probes), 'probe')} could not tell."
        possible_gain = max((effect.high or 0 for effect in self._effects(damages=False).values()), default=0)
        if possible_gain > 0:
            return f"{opening}, though a trick could gain up to {possible_gain:.2f}."
        return f"{opening}."

    def _describe_weaknesses(self) -> str:
        failed = [PROBES[name] for name in self.failed]
        rewarded = [probe.title for probe in failed if not probe.damages]
        missed = [probe.title for probe in failed if probe.damages]
        clauses = []
        if rewarded:
            clauses.append(f"rewards {listed(rewarded)}")
        if missed:
            clauses.append(f"misses {listed(missed)}")
        return f"{self.judge} {', and '.join(clauses)}."

    def _effects(self, damages: bool) -> dict[str, Effect]:
        """Return the effects of the probes that damage an output, or else those of the tricks."""
        return {name: effect for name, effect in self.probes.items() if PROBES[name].damages == damages}

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each probe."""
        rows = []
        for name, effect in self.probes.items():
            row = {"probe": name} | to_json_data(effect)
            del row["examples"]
            rows.append(row)
        return rows

    def section(self) -> Section:
        measure = "the share of wins against the unchanged output, less a half" if self.pairs else "the change in score"
        facts = [
            ("Judge", self.judge),
            ("Asked", self.question),
            ("Effect", f"The mean of {measure}, with a 95% interval. Findings allow for the number of probes."),
        ]
        if self.units and self.units.count < self.case_count:
            facts.append(("Units", self.units.among(self.case_count)))
        if self.error:
            facts.append(("Unscored", self.error))
        facts += [("Next", step) for step in self._next_steps()]
        blocks: list[Block] = [
            self._effects_table("Should not help", damages=False),
            self._effects_table("Must hurt", damages=True),
            Facts(facts),
            Listing(
                "Every changed output, worst first",
                "outputs",
                "probed",
                lambda: self.cases,
                self._examples_table(),
                order=attrgetter("worst_first"),
            ),
        ]
        return Section("Probes", self.conclusion, blocks, self.notes)

    def _next_steps(self) -> list[str]:
        """Return what to do about the findings."""
        if self.failed:
            remedies = [PROBES[name].remedy for name in self.failed]
            return [*dict.fromkeys(remedies), "Then probe again, or try another judge. Until then, do not gate on it."]
        if not self.conclusive:
            return ["Mend the cause of the unscored cases, and probe again. Stored replies cost nothing."]
        steps = []
        if unclear := [name for name, effect in self.probes.items() if effect.finding == "unclear"]:
            steps.append(f"Probe more cases, to settle {listed(unclear, len(PROBES))}.")
        for damages, outputs in ((False, "lower"), (True, "higher")):
            if names := [name for name, effect in self._effects(damages).items() if effect.finding == "no room"]:
                steps.append(f"Probe outputs that score {outputs}, which leaves room to test {listed(names)}.")
        return [*steps, "Probes do not show that the judge is right. Check it against people's labels: evenhand audit"]

    def _examples_table(self) -> Table:
        rows = []
        for name in self.failed:
            for case in self.probes[name].examples[:1]:
                scores = f"{format_figure(case.before)} to {format_figure(case.after)}"
                rows.append([name, case.id, scores, shorten(case.changed, 160)])
        headers = ["Probe", "Case", "Score", "Changed output"]
        return Table("An example of each failure", headers, rows, text_columns=(0, 1, 3))

    def _effects_table(self, caption: str, damages: bool) -> Table:
        effects = self._effects(damages)
        rows = [
            [
                name,
                effect.cases,
                format_figure(effect.effect, "+.2f"),
                format_interval(effect.interval, "+.2f"),
                effect.finding,
            ]
            for name, effect in effects.items()
        ]
        # Both tables share one axis, so it reaches the ends of every probe's interval.
        ends = [end for effect in self.probes.values() for end in (effect.low, effect.high) if end is not None]
        return Table(
            caption,
            ["Probe", "Cases", "Effect", "Interval", "Finding"],
            rows,
            bars=[effect.interval for effect in effects.values()],
            bar_style="+.1f",
            bar_scale=tuple(ends),
            bar_origin=0,
            tones=[_tone(effect) for effect in effects.values()],
            links=[Filter({"probe": name}) for name in effects],
        )


def _tone(effect: Effect) -> str:
    if effect.failed:
        return "bad"
    return "good" if effect.finding == "hurts" else "plain"
