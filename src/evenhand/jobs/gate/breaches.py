"""Which breaches of a suite's prohibitions a baseline excuses."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from evenhand.evidence.breaches import BreachCounts
from evenhand.jobs.gate.baseline import BaselineScore
from evenhand.jobs.gate.checks import GatedCheck
from evenhand.judging.metrics.offences import unexcused


@dataclass(slots=True)
class CaseBreaches:
    """The trials in which one case was tested on one prohibition, in the run and in the baseline."""

    id: str
    checks: list[GatedCheck] = field(default_factory=list)
    lines: dict[int, BaselineScore] = field(default_factory=dict)
    """By identity, since each trial may bring all the lines of its case."""

    def add(self, check: GatedCheck, lines: Iterable[BaselineScore]) -> None:
        """Add a trial, with the lines that it is compared with. A breach on another question is left out."""
        if check.forbidden or check.score:
            self.checks.append(check)
        for line in lines:
            is_known = line.forbidden and line.question in (None, check.question)
            if (line.passed or is_known) and not line.why_not_comparable(check.scoring):
                self.lines[id(line)] = line

    @property
    def excused(self) -> set[str]:
        return {offence for line in self.lines.values() for offence in line.forbidden}

    @property
    def new(self) -> list[GatedCheck]:
        """The trials that did something forbidden which the baseline did not."""
        excused = self.excused
        return [check for check in self.checks if unexcused(check.forbidden, excused)]

    @property
    def counts(self) -> BreachCounts:
        before = sum(bool(line.forbidden) for line in self.lines.values())
        after = sum(bool(check.forbidden) for check in self.checks)
        return BreachCounts(len(self.lines), before, len(self.checks), after)
