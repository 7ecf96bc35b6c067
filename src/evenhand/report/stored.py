"""A run as it was recorded, whether or not it finished."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evenhand.config.settings import Settings
from evenhand.core.errors import InputError
from evenhand.core.pairs import Winner
from evenhand.core.text import counted
from evenhand.core.usage import Account, Usage
from evenhand.metrics.pairwise import PURPOSE
from evenhand.scoring.summary import MetricSummary
from evenhand.store.records import FILE_NAME, RunInfo, Runs, open_records

Entry = dict[str, Any]


@contextmanager
def recorded_runs(settings: Settings) -> Iterator[Runs]:
    if not (settings.records_dir / FILE_NAME).exists():
        raise InputError(f"No run is recorded in {settings.records_dir} yet.")
    with closing(open_records(settings.records_dir)) as database:
        yield Runs(database)


@dataclass(frozen=True)
class StoredRun:
    info: RunInfo
    entries: dict[str, list[Entry]]
    """By kind, in the order recorded."""
    spending: dict[Account, Usage]

    @classmethod
    def load(cls, runs: Runs, run: str | None = None) -> "StoredRun":
        info = runs.find(run)
        entries: defaultdict[str, list[Entry]] = defaultdict(list)
        for kind, entry in runs.entries(info.id):
            entries[kind].append(entry)
        return cls(info, dict(entries), runs.spending(info.id))

    def of(self, kind: str) -> list[Entry]:
        return self.entries.get(kind, [])

    @property
    def usage(self) -> Usage:
        return sum(self.spending.values(), Usage())

    def usage_by(self, field: str) -> dict[str, Usage]:
        """By "model" or by "purpose"."""
        totals: defaultdict[str, Usage] = defaultdict(Usage)
        for account, usage in self.spending.items():
            totals[getattr(account, field)] += usage
        return dict(sorted(totals.items()))

    @cached_property
    def checks(self) -> list[Entry]:
        """Every score, and every comparison that a test made, each with a `name`."""
        found = [*self.of("score"), *(_as_score(each) for each in self.of("comparison") if "test" in each)]
        found.sort(key=lambda entry: entry.get("test", ""))  # Workers finish in any order.
        return [entry | {"name": _name(entry, place)} for place, entry in enumerate(found, start=1)]

    @cached_property
    def metrics(self) -> dict[str, MetricSummary]:
        summaries: dict[str, MetricSummary] = {}
        for check in self.checks:
            if check["metric"] not in summaries:
                summaries[check["metric"]] = MetricSummary(check["metric"], self.info.min_coverage)
            summaries[check["metric"]].add(check)
        return summaries

    @property
    def scored(self) -> int:
        return sum(len(summary.scores) for summary in self.metrics.values())

    @property
    def tally(self) -> str:
        """As in "12 checks: 9 passed, 2 failed, 1 not judged"."""
        low = sum(map(failed, self.checks))
        passed = sum(check["passed"] is True and _asserted(check) for check in self.checks)
        unscored = len(self.checks) - self.scored
        counts = {"passed": passed, "failed": low, "measured": self.scored - passed - low, "not judged": unscored}
        parts = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        return f"{counted(len(self.checks), 'check')}: {parts}"

    @property
    def conclusive(self) -> bool:
        return self.info.status == "done" and all(summary.conclusive for summary in self.metrics.values())


def failed(check: Entry) -> bool:
    return check["passed"] is False and _asserted(check)


def _asserted(check: Entry) -> bool:
    """In a test, a score that was only measured neither passes nor fails."""
    return "test" not in check or bool(check.get("asserted"))


def _as_score(comparison: Entry) -> Entry:
    """The score is the share of the win that went to the output which should win."""
    wanted = comparison.get("wanted", ["a"])
    score = passed = None
    if winner := comparison["winner"]:
        share = Winner(winner).share
        passed = winner in wanted
        score = share if "a" in wanted else 1 - share if "b" in wanted else float(passed)
    output = f"a: {comparison['output_a']}\nb: {comparison['output_b']}"
    shown = {"input": comparison["prompt"], "output": output, "threshold": None}
    return comparison | shown | {"metric": PURPOSE, "score": score, "passed": passed}


def _name(entry: Entry, place: int) -> str:
    if "test" not in entry:
        return str(entry.get("id", place))
    if entry.get("label"):
        return f"{entry['test']} ({entry['label']})"
    return str(entry["test"] if entry["number"] == 1 else f"{entry['test']} #{entry['number']}")
