"""The baseline file: one line for each check, sorted, with scores but none of the judged text."""

import fnmatch
import json
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter
from pydantic.dataclasses import dataclass

from evenhand.core.errors import InputError, JudgeError
from evenhand.core.settings import project_root
from evenhand.core.text import as_text, fingerprint
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.jobs.score.checks import SuiteOutcome
from evenhand.jobs.stored_runs import StoredRun
from evenhand.judging.metrics.versions import same_metric
from evenhand.judging.results.pairs import Comparison
from evenhand.judging.results.scores import Result, ScoredCase

FILE_NAME = "evenhand-baseline.json"
FORMAT, VERSION = "evenhand-baseline", 1
Key = tuple[str, str]

# A baseline may have 100,000 lines, so they share the values that repeat.
_Name = Annotated[str, AfterValidator(sys.intern)]
_parsed_once = lru_cache(json.loads)
_Snapshots = Annotated[dict[str, list[str]], AfterValidator(lambda each: _parsed_once(json.dumps(each)))]


@dataclass(slots=True)
class BaselineScore:
    check: str
    metric: _Name
    score: Annotated[float, Field(ge=0, le=1)]
    passed: bool
    judge: _Name
    metric_version: _Name
    snapshots: _Snapshots = Field(default_factory=dict, validate_default=True)
    """For each model that answered, what its provider called it."""

    def unlike(self, item: ScoredCase) -> str | None:
        """Why the check's new score cannot be compared with this one, if it cannot."""
        result = item.result
        if self.judge != result.judge:
            return f"judged by {self.judge} then, and {result.judge} now"
        if not same_metric(self.metric_version, result):
            return "the metric's text, or a value that it holds, has changed"
        # Model by model, because a cascade does not always ask the same ones.
        for model, now in _snapshots(item).items():
            if (then := self.snapshots.get(model)) and set(then).isdisjoint(now):
                return f"{model} was {' and '.join(then)} then, and is {' and '.join(now)} now"
        return None


_LINE = TypeAdapter(BaselineScore)


class Baseline(BaseModel):
    checks: list[BaselineScore]
    failed_tests: dict[str, str] = {}
    """The tests that failed outside a check, each with the type of its exception."""

    @classmethod
    def of(cls, cases: Iterable[ScoredCase], suite: SuiteOutcome | None) -> "Baseline":
        lines, explained = [], set()
        for key, item in keyed(cases):
            if (result := item.result).score is not None:
                figures = round(result.score, 4), bool(result.passed)
                lines.append(BaselineScore(*key, *figures, result.judge, result.metric_version, _snapshots(item)))
            if item.check and item.failed:
                explained.add(item.check.test)
        lines.sort(key=attrgetter("check", "metric"))
        return cls(checks=lines, failed_tests={_masked(test): why for test, why in _outside(explained, suite).items()})

    def by_metric(self) -> dict[str, dict[str, BaselineScore]]:
        """Then by check."""
        found: dict[str, dict[str, BaselineScore]] = defaultdict(dict)
        for each in self.checks:
            found[each.metric][each.check] = each
        return found

    def used_up(self) -> dict[str, dict[str, BaselineScore]]:
        """`by_metric`, leaving none here, so that each line's memory is freed as soon as it has been compared."""
        found, self.checks = self.by_metric(), []
        return found

    def knows_any(self, cases: Iterable[ScoredCase]) -> bool:
        known = self.by_metric()
        return any(name in known[metric] for (name, metric), _ in keyed(cases))

    def new_failures(self, explained: Container[str], suite: SuiteOutcome | None) -> list[str]:
        """The tests that failed with no failed check to explain it, and did not fail in that way before."""
        outside = _outside(explained, suite)
        return [test for test, why in outside.items() if self.failed_tests.get(_masked(test)) != why]

    @staticmethod
    def vanished(absent: Iterable[BaselineScore], suite: SuiteOutcome | None) -> list[Key]:
        """The checks that the run should have had. A skipped test's count: a missing key can skip them all."""
        suite = suite or SuiteOutcome({}, [])
        chosen, deselected = {*map(_masked, suite.chosen)}, {*map(_masked, suite.deselected)}

        def wanted(name: str) -> bool:
            # Its folders, file, class and test.
            holders = {name, *(name[: end.start()] for end in re.finditer(r"/|::|\[| \(| #", name))}
            left_out = holders & deselected or any(fnmatch.filter(holders, each) for each in suite.ignored)
            return not left_out and bool(not chosen or holders & chosen)

        return sorted((each.check, each.metric) for each in absent if wanted(each.check))


def default_path() -> Path:
    return project_root(Path.cwd()) / FILE_NAME


def keyed(items: Iterable[ScoredCase]) -> Iterator[tuple[Key, ScoredCase]]:
    """Scores with the name that a baseline knows them by, and their metric. `items` may be read twice."""

    @cache
    def shared_ids() -> set[tuple[object, str]]:
        return {
            key for key, count in Counter((each.case.id, each.result.metric) for each in items).items() if count > 1
        }

    seen = Counter[int]()  # By hash, which is far smaller than a name.
    for item in items:
        name, metric = item.name, item.result.metric
        if check := item.check:
            name = _masked(check.test) + name.removeprefix(check.test)
        # Baselines have always known a row by its id, so its model is added only where the id is not enough.
        elif item.case.model and (item.case.id, metric) not in shared_ids():
            name = as_text(item.case.id)
        seen[key := hash((name, metric))] += 1
        yield (name if seen[key] == 1 else f"{name} #{seen[key]}", metric), item


def _masked(test: str) -> str:
    """pytest builds a parametrised test's id from its values, which may be judged text."""
    return re.sub(r"(?<=\[).*(?=\])", lambda values: fingerprint(values[0]), test, flags=re.DOTALL)


def _outside(explained: Container[str], suite: SuiteOutcome | None) -> dict[str, str]:
    """The tests whose failure no failed check accounts for, each with the type of its exception."""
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
    baseline = Baseline.of(run.scored_cases(), run.suite)
    lines = (json.dumps(_LINE.dump_python(each, exclude_defaults=True), ensure_ascii=False) for each in baseline.checks)
    head = {"format": FORMAT, "version": VERSION} | baseline.model_dump(exclude={"checks"}, exclude_defaults=True)
    with atomic_write(path) as file:
        file.write(json.dumps(head, indent=2, ensure_ascii=False).removesuffix("\n}"))
        file.write(',\n  "checks": [')
        file.writelines(f"{',' if place else ''}\n    {line}" for place, line in enumerate(lines))
        file.write("\n  ]\n}\n")
    return len(baseline.checks)


def load(path: Path) -> Baseline:
    if not path.exists():
        raise InputError(f"There is no baseline at {path}. Run the tests, then save one with: evenhand baseline save")
    return read_versioned(path, Baseline, FORMAT, VERSION, "baseline", _as_line)


def _as_line(found: dict[str, Any]) -> Any:
    """A damaged line stays as it is, so that the error can say which it is."""
    with suppress(ValueError):
        return _LINE.validate_python(found) if "check" in found else found
    return found
