"""The baseline file: one line for each check, sorted, with scores but none of the judged text."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from evenhand.config.settings import project_root
from evenhand.core.errors import InputError, JudgeError
from evenhand.datasets.atomic import replacing
from evenhand.metrics.base import fingerprint
from evenhand.report.stored import Entry, StoredRun

FILE_NAME = "evenhand-baseline.json"
VERSION = 1
Key = tuple[str, str]


class Line(BaseModel):
    check: str
    metric: str
    score: float = Field(ge=0, le=1)
    passed: bool
    judge: str
    metric_version: str


class _File(BaseModel):
    format: Literal["evenhand-baseline"]
    version: int = Field(ge=1)
    checks: list[Line]


def default_path() -> Path:
    return project_root(Path.cwd()) / FILE_NAME


def keyed(checks: Iterable[Entry]) -> dict[Key, Entry]:
    """Checks by the name that a baseline knows them by, and their metric."""
    found: dict[Key, Entry] = {}
    seen: Counter[Key] = Counter()
    for check in checks:
        name = check["name"]
        if "test" in check:  # pytest builds a parametrised test's id from its values, which may be judged text.
            test = re.sub(r"(?<=\[).*(?=\])", lambda values: fingerprint(values[0]), check["test"], flags=re.DOTALL)
            name = test + name.removeprefix(check["test"])
        key = (name, check["metric"])
        seen[key] += 1
        retried = "test" in check and not check.get("label")  # A test that was run again stands by its last try.
        found[key if seen[key] == 1 or retried else (f"{name} #{seen[key]}", key[1])] = check
    return found


def save(run: StoredRun, path: Path) -> int:
    if not run.checks:
        raise InputError(f"The run {run.info.id} ({run.info.kind}) has no scores. `evenhand runs` lists the others.")
    if not run.conclusive:
        state = "" if run.info.status == "done" else f" ({run.info.status})"
        raise JudgeError(
            f"The run {run.info.id}{state} scored {run.scored:,} of {len(run.checks):,} checks, "
            "so a baseline from it would have gaps. Run it again first."
        )
    lines = [
        Line.model_validate(check | {"check": name, "score": round(check["score"], 4)}).model_dump()
        for (name, _), check in sorted(keyed(run.checks).items())
        if check["score"] is not None
    ]
    body = ",\n".join(f"    {json.dumps(line, ensure_ascii=False)}" for line in lines)
    with replacing(path) as file:
        file.write(f'{{\n  "format": "evenhand-baseline",\n  "version": {VERSION},\n  "checks": [\n{body}\n  ]\n}}\n')
    return len(lines)


def load(path: Path) -> dict[Key, Line]:
    try:
        data = json.loads(path.read_bytes())
        if isinstance(data, dict) and isinstance(data.get("version"), int) and data["version"] > VERSION:
            raise InputError(f"{path} was written by a newer evenhand. Upgrade to read it.")
        return {(line.check, line.metric): line for line in _File.model_validate(data).checks}
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(
            f"There is no baseline at {path}. Run the tests, then save one with: evenhand baseline save"
        ) from None
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc'])) or 'the top level'}: {fault['msg']}"
    except (OSError, ValueError, RecursionError) as error:
        cause = str(error)
    raise InputError(f"The baseline {path} is damaged ({cause}). Restore it, or run: evenhand baseline save")
