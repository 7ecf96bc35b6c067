import json
import sys

import pytest

APP = """
def called(version, question):
    with open("calls.log", "a") as log:
        print(version, question, file=log)

def v1(question):
    called("v1", question)
    return "wrong" if int(question[1:]) < 30 else "right"

def v2(question, category):
    called("v2", question)
    print("Thinking...")
    return "wrong" if category == "refunds" else "right"
"""


@pytest.fixture
def questions(project):
    """v2 fixes the first 30, and breaks the last 15, which are all the refunds."""
    topics = ["billing", "delivery", "account"]
    rows = [
        {"question": f"q{n}", "expected": "right", "category": "refunds" if n >= 85 else topics[n % 3]}
        for n in range(100)
    ]
    (project / "questions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return rows


@pytest.fixture
def app(project, questions, monkeypatch):
    """Writes bot.py, and returns a function that lists the calls to it."""
    (project / "bot.py").write_text(APP)
    (project / "calls.log").touch()
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda: (project / "calls.log").read_text().splitlines()
    sys.modules.pop("bot", None)


def correctness(call):
    return {"reason": f"It is {call.section('output')}.", "score": 10 if call.section("output") == "right" else 0}


@pytest.fixture
def judge(server):
    server.handler = correctness
    return ["--metric", "answer_correctness", "--judge", "gpt-4o-mini"]
