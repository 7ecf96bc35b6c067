"""Conversations that released versions stored or exported keep their grades, and regrade the same with no call.

conversations-3.json holds the grades as the release that wrote conversations-3.sql gave them.
"""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from evenhand import Conversation, load_conversation, run
from evenhand.jobs.grade.tracking import reopen
from evenhand.store.records import FILE_NAME

SAMPLES = Path(__file__).with_name("released")
ISSUED = json.loads((SAMPLES / "conversations-3.json").read_text())


def open_sample(project, name):
    (project / ".evenhand").mkdir()
    with closing(sqlite3.connect(project / ".evenhand" / FILE_NAME)) as connection:
        connection.executescript((SAMPLES / name).read_text(encoding="utf-8"))


@pytest.fixture
def released(project):
    open_sample(project, "conversations-3.sql")


def same(grade, issued):
    return {key: grade[key] for key in issued} == issued


def test_each_regrades_the_same_here_and_after_a_restore(released, server, project):
    for id, revisions in ISSUED.items():
        if not revisions:
            continue
        chat = reopen(id)
        messages = [{"role": each["role"], "content": each["text"]} for each in load_conversation(id)["messages"]]
        for grade in (chat.grade(), chat.tally(), chat.grade(messages=messages)):
            assert same(grade.to_dict(), revisions[-1]), id
        assert all(same(*each) for each in zip(load_conversation(id)["revisions"], revisions, strict=True))
        state = chat.export()
        with run(records_dir=project / "elsewhere"):
            assert same(Conversation.restore(state).grade().to_dict(), revisions[-1]), id
        reweighted = replace(chat.checklist, items=[replace(item, weight=1) for item in chat.checklist.items])
        assert Conversation(reweighted, id).grade().revision == len(revisions) + 1
    assert (reopen("ungraded").grade().total, reopen("unknown").tally().unknown_turns) == (75, (3,))
    assert not server.calls


def test_the_first_sample_regrades_the_same(project, server):
    open_sample(project, "records-3.sql")
    grade = reopen("call-1").grade()
    assert (grade.total, grade.revision, grade.checklist.version) == (86, 2, "73fa7d2aa5729949")
    assert not server.calls


def test_a_grade_that_lacked_turns_stays_until_they_are_given(released, server, cli):
    assert str(reopen("last-two").grade()) == "last-two: 0 of 100 (coverage 0 of 100). Turns 1 to 3 are missing."
    assert "With gaps   by-tens, last-two" in cli("conversations").out
    said = ["What is your budget?", "Small.", "Fine.", "March.", "Thanks."]
    messages = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(said)]
    server.handler = lambda call: {
        id: {"covered": id in call.section("message"), "quote": id} for id in call.schema["properties"]
    }
    assert reopen("last-two").grade(messages=messages).total == 50
    assert [call.section("message") for call in server.calls] == said[::2]  # The last was read without the rest.
    assert load_conversation("last-two", 1)["total"] == 0


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("conversation-state-*.json")), ids=lambda sample: sample.stem)
def test_an_exported_state_restores(sample, server):
    grade = Conversation.restore(json.loads(sample.read_text())).grade()
    assert (grade.total, grade.passed, grade.revision, grade.flagged) == (93, True, 2, ["oncall"])
    assert (grade.awards[2].reason, grade.metadata) == ("Sorry, I misread: no is not it.", {"team": "north"})
    assert not server.calls
