import pytest

from evenhand.conversation.checklist import Checklist

CHECKLIST = {
    "dimensions": {"coverage": 50, "thoroughness": 30},
    "items": [
        {"id": "budget", "description": "Asks about the budget", "dimension": "coverage", "weight": 2},
        {"id": "timeline", "description": "Asks about the timeline", "dimension": "coverage"},
        {"id": "risks", "description": "Asks about risks", "dimension": "thoroughness"},
    ],
    "judged": {"technique": {"max": 20, "rubric": "Well ordered"}},
}


def by_keyword(call):
    """A judge that finds an item wherever its id is written, and gives technique 15 of 20."""
    asked = call.schema["properties"]
    if "score" in asked:
        return {"reason": "Orderly.", "score": 15, "missed": []}
    return {id: {"covered": id in call.section("message"), "quote": id} for id in asked}


@pytest.fixture
def keyword_judge(server):
    server.handler = by_keyword
    return by_keyword


@pytest.fixture
def checklist():
    return Checklist.from_dict(CHECKLIST)


@pytest.fixture
def transcript():
    return [
        {"role": "user", "content": "What is your budget?"},
        {"role": "assistant", "content": "Small, and there are risks."},
        {"role": "user", "content": "And the timeline, given that budget?"},
    ]
