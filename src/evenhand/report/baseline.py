"""The baseline file: one line for each check, sorted, with scores but none of the judged text."""

import fnmatch
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, Field

from evenhand.config.settings import project_root
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.text import as_text, fingerprint
from evenhand.datasets.atomic import replacing
from evenhand.datasets.versioned import read_versioned
from evenhand.metrics.versions import same_metric
from evenhand.report.stored import StoredRun
from evenhand.results.pairs import Comparison
from evenhand.results.scores import Result, ScoredCase
from evenhand.scoring.checks import SuiteOutcome

FILE_NAME = "evenhand-baseline.json"
FORMAT, VERSION = "evenhand-baseline", 1
Key = tuple[str, str]


class BaselineScore(BaseModel):
    check: str
    metric: str
    score: float = Field(ge=0, le=1)
    passed: bool
    judge: str
    metric_version: str
    snapshots: dict[str, list[str]] = {}
    """For each model that answered, what its provider called it."""

    def unlike(self, item: ScoredCase) -> str | None:
        """Why the check's new score cannot be compared with this one, if it cannot."""
        result = item.result
        if self.judge != result.judge:
            return f"judged by {self.judge} then, and {result.judge} now"
        if not same_metric(self.metric_version, result.metric_version):
            return "the metric's text, or a value that it holds, has changed"
        # Model by model, because a cascade does not always ask the same ones.
        for model, now in _snapshots(item).items():
            if (then := self.snapshots.get(model)) and set(then).isdisjoint(now):
                return f"{model} was {' and '.join(then)} then, and is {' and '.join(now)} now"
        return None


class Baseline(BaseModel):
    checks: list[BaselineScore]
    failed_tests: dict[str, str] = {}
    """The tests that failed outside a check, each with the type of its exception."""

    @classmethod
    def of(cls, cases: Iterable[ScoredCase], suite: SuiteOutcome | None) -> "Baseline":
        checks = keyed(cases)
        lines = [
            BaselineScore(
                check=name,
                metric=metric,
                score=round(result.score, 4),
                passed=bool(result.passed),
                judge=result.judge,
                metric_version=result.metric_version,
                snapshots=_snapshots(item),
            )
            for (name, metric), item in sorted(checks.items())
            if (result := item.result).score is not None
        ]
        return cls(checks=lines, failed_tests={_masked(test): why for test, why in _outside(checks, suite).items()})

    @cached_property
    def scores(self) -> dict[Key, BaselineScore]:
        return {(each.check, each.metric): each for each in self.checks}

    def new_failures(self, checks: Mapping[Key, ScoredCase], suite: SuiteOutcome | None) -> list[str]:
        """The tests that failed outside a check, and did not fail in that way before."""
        return [test for test, why in _outside(checks, suite).items() if self.failed_tests.get(_masked(test)) != why]

    def vanished(self, checks: Mapping[Key, ScoredCase], suite: SuiteOutcome | None) -> list[Key]:
        """The checks that the run should have had. A skipped test's count: a missing key can skip them all."""
        suite = suite or SuiteOutcome({}, [])
        chosen, deselected = {*map(_masked, suite.chosen)}, {*map(_masked, suite.deselected)}

        def wanted(name: str) -> bool:
            # Its folders, file, class and test.
            holders = {name, *(name[: end.start()] for end in re.finditer(r"/|::|\[| \(| #", name))}
            left_out = holders & deselected or any(fnmatch.filter(holders, each) for each in suite.ignored)
            return not left_out and bool(not chosen or holders & chosen)

        return [key for key in self.scores if key not in checks and wanted(key[0])]


def default_path() -> Path:
    return project_root(Path.cwd()) / FILE_NAME


def keyed(items: Iterable[ScoredCase]) -> dict[Key, ScoredCase]:
    """Scores by the name that a baseline knows them by, and their metric."""
    found: dict[Key, ScoredCase] = {}
    seen: Counter[Key] = Counter()
    items = list(items)
    ids = Counter((item.case.id, item.result.metric) for item in items)
    for item in items:
        # Baselines have always known a row by its id, so its model is added only where the id is not enough.
        name = item.name if item.check or ids[item.case.id, item.result.metric] > 1 else as_text(item.case.id)
        if check := item.check:
            name = _masked(check.test) + name.removeprefix(check.test)
        seen[key := (name, item.result.metric)] += 1
        found[key if seen[key] == 1 else (f"{name} #{seen[key]}", key[1])] = item
    return found


def _masked(test: str) -> str:
    """pytest builds a parametrised test's id from its values, which may be judged text."""
    return re.sub(r"(?<=\[).*(?=\])", lambda values: fingerprint(values[0]), test, flags=re.DOTALL)


def _outside(checks: Mapping[Key, ScoredCase], suite: SuiteOutcome | None) -> dict[str, str]:
    """The tests whose failure no failed check accounts for, each with the type of its exception."""
    explained = {item.check.test for item in checks.values() if item.check and item.failed}
    raised = {test: suite.raised.get(test, "AssertionError") for test in suite.failures} if suite else {}
    return {test: why for test, why in raised.items() if why != "AssertionError" or test not in explained}


def _snapshots(item: ScoredCase) -> dict[str, list[str]]:
    def of(verdict: Result | Comparison) -> dict[str, list[str]]:
        if verdict.votes:
            return {model: names for vote in verdict.votes for model, names in of(vote).items()}
        return {verdict.judge: list(verdict.snapshots)} if verdict.snapshots else {}

    return of(item.compared.comparison if item.compared else item.result)


def save(run: StoredRun, path: Path) -> int:
    if not run.scores:
        raise InputError(f"The run {run.info.id} ({run.info.kind}) has no scores. `evenhand runs` lists the others.")
    if not run.conclusive:
        state = "" if run.info.status == "done" else f" ({run.info.status})"
        raise JudgeError(
            f"The run {run.info.id}{state} scored {run.scored}, so a baseline from it would have gaps. "
            "Run it again first."
        )
    baseline = Baseline.of(run.scored_cases(), run.checks.suite if run.checks else None)
    lines = (json.dumps(each.model_dump(exclude_defaults=True), ensure_ascii=False) for each in baseline.checks)
    head = {"format": FORMAT, "version": VERSION} | baseline.model_dump(exclude={"checks"}, exclude_defaults=True)
    with replacing(path) as file:
        file.write(json.dumps(head, indent=2, ensure_ascii=False).removesuffix("\n}"))
        file.write(',\n  "checks": [\n' + ",\n".join(f"    {line}" for line in lines) + "\n  ]\n}\n")
    return len(baseline.checks)


def load(path: Path) -> Baseline:
    if not path.exists():
        raise InputError(f"There is no baseline at {path}. Run the tests, then save one with: evenhand baseline save")
    return read_versioned(path, Baseline, FORMAT, VERSION, "baseline")
