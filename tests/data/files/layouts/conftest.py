import json

import pytest

from evenhand.data.cases.loader import Cases
from evenhand.data.chats.parsing import calls_of, parse_messages


@pytest.fixture
def save(project):
    def as_lines(records, name="export.jsonl"):
        (project / name).write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
        return name

    return as_lines


@pytest.fixture
def read():
    """What a judge would be given of each case in a source."""

    def cases(source, layout, **reading):
        return [seen(case) for case in Cases(source, from_=layout, **reading)]

    def seen(case):
        steps = parse_messages(case.trajectory or [])
        texts = {name: case.text(name) for name in ("system", "input", "output", "expected")}
        found = texts | {
            "id": case.id,
            "model": case.model,
            "context": case.context,
            "calls": [(call.name, call.arguments) for call in calls_of(steps)] or None,
            "results": [result.text for step in steps for result in step.results] or None,
        }
        return {name: value for name, value in found.items() if value is not None}

    return cases
