"""A user's tests, one for each row of the file that ROWS names."""

import os

import pytest
from app import rows


@pytest.mark.parametrize("row", rows(os.environ["ROWS"]), ids=lambda row: row["id"])
def test_answer(check, row):
    check.measure("answer_relevance", row["output"], input=row["input"], metadata={"topic": row["topic"]})
    check.exact_match(row["expected"], expected=row["expected"])
