import json

import pytest

from harness.public_data import DATA


@pytest.fixture
def lines(project):
    def save(rows, name="rows.jsonl"):
        (project / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    return save


@pytest.fixture
def sample():
    """A small file in another tool's layout."""

    def find(name):
        if not (path := DATA.parent / "samples" / name).exists():
            pytest.skip(f"{name} is absent: set EVENHAND_TEST_DATA to the folder of public data, beside samples/")
        return path

    return find
