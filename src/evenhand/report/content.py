"""Everything that a report of one run draws on."""

import time
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from evenhand.core.text import counted, dollars
from evenhand.report import sections
from evenhand.report.changes import Changes
from evenhand.report.sections import Section
from evenhand.report.stored import Entry, StoredRun

JSON_VERSION = 1
_SUMMARIES = {
    "ranking": sections.ranking_section,
    "audit": sections.audit_section,
    "optimization": sections.optimization_section,
}


@dataclass(frozen=True)
class Report:
    run: StoredRun
    changes: Changes | None = None
    conversations: tuple[Entry, ...] = ()
    """The graded conversations that are still on record."""

    @cached_property
    def sections(self) -> list[Section]:
        run = self.run
        found = [build(entry) for kind, build in _SUMMARIES.items() for entry in run.of(kind)]
        deleted = len(run.of("conversation")) - len(self.conversations)
        found += [sections.grades_section(entry, self.conversations, deleted) for entry in run.of("grade")[-1:]]
        if run.checks:
            found.append(sections.scores_section(run))
        found += map(sections.corrected_section, run.of("corrected"))
        if self.changes:  # The first section gives the headline, and bad news comes first.
            place = len(found) if self.changes.verdict == "no regression" else 0
            found.insert(place, sections.changes_section(self.changes))
        return [*found, sections.cost_section(run)] if run.spending else found

    @property
    def pairs(self) -> list[Entry]:
        """Pairs from rankings, and those compared one by one outside a test."""
        return [*self.run.of("pair"), *(each for each in self.run.of("comparison") if "test" not in each)]

    @property
    def title(self) -> str:
        return f"evenhand {self.run.info.kind} {self.run.info.title}".strip()

    @property
    def conclusion(self) -> str:
        said = next((section.conclusion for section in self.sections if section.conclusion), None)
        said = said or (f"{counted(len(self.pairs), 'pair')} on record." if self.pairs else "Nothing was judged.")
        status = self.run.info.status
        return said if status == "done" else f"The run did not finish ({status}), so this is partial. {said}"

    @property
    def coverage(self) -> float | None:
        """The lowest of any part of the run."""
        shares = [section.entry["coverage"] for section in self.sections if "coverage" in section.entry]
        if self.run.checks:
            shares.append(self.run.scored / len(self.run.checks))
        if self.pairs:
            shares.append(sum(pair["winner"] is not None for pair in self.pairs) / len(self.pairs))
        return min(shares, default=None)

    @property
    def facts(self) -> dict[str, str]:
        info, usage = self.run.info, self.run.usage
        return {
            "Coverage": sections.figure(self.coverage, ".1%"),
            "Spent": dollars(usage.cost) + ("" if info.budget is None else f" of {dollars(info.budget)}"),
            "Calls": f"{usage.calls:,}" + (f", and {usage.cached:,} cached" if usage.cached else ""),
            "Started": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(info.started)),
        }

    def to_dict(self) -> dict[str, Any]:
        run = self.run
        cost = {
            name: {key: usage.to_dict() | {"saved": usage.saved} for key, usage in run.usage_by(by).items()}
            for name, by in (("by_metric", "purpose"), ("by_model", "model"))
        }
        return {
            "version": JSON_VERSION,
            "run": asdict(run.info),
            "conclusion": self.conclusion,
            "coverage": self.coverage,
            "usage": run.usage.to_dict(),
            "cost": cost,
            "metrics": {name: summary.to_dict() for name, summary in run.metrics.items()},
            "checks": run.checks,
            "tests": next(iter(run.of("tests")), None),
            "changes": self.changes and self.changes.to_dict(),
            "summaries": [{"kind": each.kind} | each.entry for each in self.sections if each.entry],
            "pairs": self.pairs,
            "conversations": self.conversations,
        }
