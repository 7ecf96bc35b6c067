"""Grading reads messages as every other job does, and says whose it graded."""

import pytest

from evenhand import Checklist, grade_file
from evenhand.store.conversation_record import Turn, differs

ITEMS = [{"id": "greets", "description": "Greets"}]


@pytest.mark.parametrize(("role", "said"), [("user", "Hi"), ("assistant", "Hello.")])
def test_the_result_names_the_graded_role(role, said, server):
    state = {"messages": [{"type": "human", "content": "Hi"}, {"type": "ai", "content": "<think>Hm</think>Hello."}]}
    grades = grade_file([{"messages": state}], Checklist(ITEMS, graded_role=role))
    assert f"graded on the {role}'s messages" in grades.conclusion
    assert [call.section("message") for call in server.calls] == [said]


@pytest.mark.parametrize(
    ("role", "stored", "now", "is_an_edit"),
    [
        ("assistant", "<think>Hm</think>Six.", "Six.", False),
        ("assistant", "At \nsix\n.", "At six.", False),
        ("tool", "", '{"hour": 6}', False),
        ("assistant", "<think>Hm</think>Six.", "Seven.", True),
        ("user", "", "Hi", True),
    ],
)
def test_a_turn_that_an_earlier_release_read_otherwise_is_no_edit(role, stored, now, is_an_edit):
    assert differs(Turn(1, role, stored), Turn(1, role, now)) == is_an_edit
