import json
from pathlib import Path

import pytest
import yaml

from evenhand.jobs.targets.names import named_targets


@pytest.fixture
def suite(monkeypatch):
    """Write evals.yaml. Its targets are the functions given, which run in this process to save time."""

    def write(text, path="evals.yaml", **functions):
        def in_process(given):
            return named_targets([(name, functions.get(name, target)) for name, target in given])

        monkeypatch.setattr("evenhand.jobs.suite.parts.named_targets", in_process)
        body = text if isinstance(text, str) else yaml.safe_dump(text)
        targets = f"\ntargets: {json.dumps(dict.fromkeys(functions, 'app:answer'))}\n" if functions else ""
        Path(path).write_text(body + targets, encoding="utf-8")

    return write
