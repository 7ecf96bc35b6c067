import itertools
import re

import pytest

from evenhand.judging.checklists.checklist import Checklist
from evenhand.llm.gateway import run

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


INTERVIEW = {
    "context": "A first interview for a support role",
    "pass_mark": 60,
    "items": [
        {"id": "oncall", "description": "Agrees to be on call", "required": True, "guidance": "A plain yes counts"},
        {"id": "example", "description": "Gives an example", "weight": 2},
        {"id": "asks", "description": "Asks about the team"},
        {"id": "blames", "description": "Blames a colleague", "weight": -2},
    ],
}
CUES = {"example": "For instance", "asks": "your team", "blames": "his fault"}


def by_meaning(call):
    """A judge that needs the question to understand "Yes", and that notices when it is taken back."""
    asked, message = call.schema["properties"], call.section("message")
    if "score" in asked:
        return {"reason": "Orderly.", "score": 15, "missed": []}
    cues = CUES | {"oncall.taken_back": "I misread"}
    if re.search(r"<previous>\nassistant: [^<]*on call", call.user):
        cues["oncall"] = "Yes"
    return {
        id: {"covered": True, "quote": cues[id], "reason": ""}
        if id in cues and cues[id] in message
        else {
            "covered": False,
            "quote": "Maybe" * (id == "oncall" and "Maybe" in message),
            "reason": f"{message} is not it.",
        }
        for id in asked
    }


@pytest.fixture
def interview(server):
    server.handler = by_meaning
    return Checklist.from_dict(INTERVIEW)


@pytest.fixture
def machine(project):
    """A run with a folder of its own: a new and empty one, unless it is named."""
    numbers = itertools.count()

    def at(name=None):
        return run(records_dir=project / "machines" / str(name or next(numbers)), cache_enabled=False)

    return at
