"""The baseline file: one line for each check, sorted, with scores but none of the judged text."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel, Field

from evenhand.config.settings import project_root
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.text import as_text, fingerprint
from evenhand.datasets.atomic import replacing
from evenhand.datasets.versioned import read_versioned
from evenhand.report.stored import StoredRun
from evenhand.results.scores import ScoredCase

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


class _File(BaseModel):
    checks: list[BaselineScore]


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
        if check := item.check:  # pytest builds a parametrised test's id from its values, which may be judged text.
            test = re.sub(r"(?<=\[).*(?=\])", lambda values: fingerprint(values[0]), check.test, flags=re.DOTALL)
            name = test + name.removeprefix(check.test)
        seen[key := (name, item.result.metric)] += 1
        found[key if seen[key] == 1 else (f"{name} #{seen[key]}", key[1])] = item
    return found


def save(run: StoredRun, path: Path) -> int:
    if not run.scores:
        raise InputError(f"The run {run.info.id} ({run.info.kind}) has no scores. `evenhand runs` lists the others.")
    if not run.conclusive:
        state = "" if run.info.status == "done" else f" ({run.info.status})"
        raise JudgeError(
            f"The run {run.info.id}{state} scored {run.scored}, so a baseline from it would have gaps. "
            "Run it again first."
        )
    lines = [
        {"check": name, "metric": metric, "score": round(result.score, 4), "passed": result.passed}
        | {"judge": result.judge, "metric_version": result.metric_version}
        for (name, metric), item in sorted(keyed(run.scored_cases()).items())
        if (result := item.result).score is not None
    ]
    body = ",\n".join(f"    {json.dumps(line, ensure_ascii=False)}" for line in lines)
    with replacing(path) as file:
        file.write(f'{{\n  "format": "{FORMAT}",\n  "version": {VERSION},\n  "checks": [\n{body}\n  ]\n}}\n')
    return len(lines)


def load(path: Path) -> dict[Key, BaselineScore]:
    if not path.exists():
        raise InputError(f"There is no baseline at {path}. Run the tests, then save one with: evenhand baseline save")
    return {(each.check, each.metric): each for each in read_versioned(path, _File, FORMAT, VERSION, "baseline").checks}
