"""Exporting a conversation, and restoring it on any machine."""

import itertools
import json
import zlib
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, example, given, settings, strategies as st

from evenhand import Checklist, Conversation, InputError, load_conversation
from evenhand.jobs.grade.state import _checksum
from evenhand.testing import ScriptedModel
from tests.jobs.grade.conftest import INTERVIEW, by_meaning
from tests.jobs.grade.test_fairness import JUDGED, MESSAGES, add

CHECKLIST = Checklist.from_dict(INTERVIEW | {"judged": JUDGED})
EXAMPLES = itertools.count()
TALK = [("assistant", "Why"), ("user", "Yes"), ("assistant", "No"), ("user", "Why")]


def touchy(messages):
    """Any change to a prompt, in its context or its list of items, may change any answer."""
    prompt = messages[-1].content
    if "<criteria>" in prompt:
        return json.dumps({"reason": "So.", "score": zlib.crc32(prompt.encode()) % 21})
    keys = [line.partition(":")[0] for line in prompt.partition("\n</items>")[0].splitlines()[1:]]
    quote = prompt.rpartition("<message>\n")[2].partition("\n</message>")[0]
    dice = {key: zlib.adler32(str(zlib.crc32((prompt + key).encode())).encode()) for key in keys}
    return json.dumps(
        {key: {"covered": roll % 3 == 0, "quote": quote, "reason": str(roll)} for key, roll in dice.items()}
    )


def essence(grade):
    return grade.total, grade.passed, grade.dimensions, grade.flagged, grade.to_rows()


@st.composite
def deliveries(draw):
    message = st.tuples(
        st.sampled_from(["user", "user", "assistant", "system"]), st.sampled_from(["Yes", "No", "Why", ""])
    )
    script = draw(st.lists(message, min_size=3, max_size=7))
    turns = list(enumerate(script, draw(st.sampled_from([0, 1]))))
    order = draw(st.permutations(turns + draw(st.lists(st.sampled_from(turns), max_size=3))))
    # Each goes to a new and empty folder, or to one of two that have seen some of the conversation.
    return script, turns[0][0], [(each, draw(st.sampled_from([None, None, "a", "b"]))) for each in order]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(deliveries())
@example(
    (
        TALK,
        0,
        [((turn, TALK[turn]), name) for turn, name in zip((2, 1, 3, 0, 1), (None, "a", "b", None, "a"), strict=True)],
    )
)
def test_any_order_of_arrival_across_restores_gives_the_grade_of_the_transcript(machine, delivery):
    script, first, order = delivery
    judge, id = ScriptedModel(touchy), next(EXAMPLES)
    with machine("plain"):
        chat = Conversation(CHECKLIST, id, judge)
        if first == 0:  # The prompts name turns by their numbers.
            chat.add(*script[0], turn=0)
        plain = chat.grade(messages=[{"role": role, "content": text} for role, text in script])
    state = None
    for (turn, (role, text)), name in order:
        with machine(name):
            chat = Conversation.restore(state, judge) if state else Conversation(CHECKLIST, id, judge)
            chat.add(role, text, turn=turn)
            state = json.loads(json.dumps(chat.export()))
    with machine():
        assert essence(Conversation.restore(state, judge).grade()) == essence(plain)
    assert plain.complete


def test_a_restored_conversation_is_the_same_record_and_needs_no_judge(machine, interview, server, monkeypatch):
    with machine():
        chat = Conversation(CHECKLIST, "c", metadata={"team": "north", "share": 1.0})
        chat.grade(messages=MESSAGES)
        chat.correct("asks", False, "Only small talk", by="Ada")
        chat = Conversation(replace(CHECKLIST, dimensions={"coverage": 80}), "c")
        grade, state, record = chat.grade(), chat.export(), load_conversation("c")
    calls = len(server.calls)
    monkeypatch.delenv("OPENAI_API_KEY")
    # A database may sort the keys, and JavaScript writes 1.0 as 1.
    stored = json.dumps(
        json.loads(json.dumps(state), parse_float=lambda text: (float(text) % 1 and float(text)) or int(float(text))),
        sort_keys=True,
    )
    with machine():
        for each in (stored, state):
            chat = Conversation.restore(each)
            assert (chat.grade(), load_conversation("c"), chat.export()) == (grade, record, state)
    assert chat.checklist.out_of == 100
    assert len(server.calls) == calls


def test_restoring_its_own_state_adds_nothing_after_a_turn_was_read_twice(interview):
    chat = Conversation(interview, "c")
    chat.add("user", "For instance, in May.", turn=1)
    chat.grade()
    chat.add("system", "Begin.", turn=0)
    chat.grade()
    state = chat.export()
    assert Conversation.restore(state).export() == state


def test_a_conversation_with_no_messages_can_travel(machine, interview):
    with machine():
        state = Conversation(interview, "c", metadata={"team": "north"}).export()
    with machine():
        chat = Conversation.restore(state)
        assert load_conversation("c") is None
        chat.add("user", "Hello")
        assert (chat.checklist, load_conversation("c")["metadata"]) == (interview, {"team": "north"})


def test_an_old_state_undoes_nothing(interview):
    chat = Conversation(CHECKLIST, "c", metadata={"stage": "early"})
    add(chat, 1, 2)
    chat.correct("example", False, "At first sight")
    old = chat.export()
    add(chat, 3, 4, 5, 6)
    chat.correct("example", True, "On appeal")
    newer = replace(CHECKLIST, pass_mark=110)
    grade = Conversation(newer, "c", metadata={"stage": "late"}).grade()
    before = load_conversation("c")
    restored = Conversation.restore(old)
    assert (restored.checklist, restored.grade(), load_conversation("c")) == (newer, grade, before)
    assert restored.metadata == {"stage": "late"}


def test_copies_that_each_have_some_turns_and_corrections_add_up(machine, interview):
    states = []
    for numbers, ruling in (((1, 2, 5), False), ((3, 4, 6), True)):
        with machine():
            chat = Conversation(interview, "c")
            add(chat, *numbers)
            chat.correct("blames", ruling, "On reflection")
            states.append(chat.export())
    for order in (states, states[::-1]):
        with machine():
            grade = [Conversation.restore(state) for state in order][-1].grade()
            assert (grade.covered, grade.total) == (["oncall", "example", "asks", "blames"], 50)


def contrary(call):
    """It gives the opposite of `by_meaning`, as a judge may on another day."""
    answers = by_meaning(call)
    if "score" in answers:
        return answers | {"score": 3}
    return answers | {
        id: {"covered": not answers[id]["covered"], "quote": "a"} for id in {"example", "blames"} & set(answers)
    }


def test_a_stale_copy_gives_way_to_the_answers_behind_an_issued_grade(machine, interview, server):
    with machine():
        chat = Conversation(CHECKLIST, "c")
        grade, state = chat.grade(messages=MESSAGES), chat.export()
    server.handler = contrary
    with machine():  # Its request failed before its state was saved, and was sent again to the other.
        chat = Conversation(CHECKLIST, "c")
        assert add(chat, 1, 2) == [[], ["blames"]]
        stale = chat.export()
        assert Conversation.restore(state).grade() == grade
        assert Conversation.restore(stale).grade() == grade
        joined = chat.export()
    with machine():
        assert Conversation.restore(joined).grade() == grade


def test_grades_that_were_issued_apart_are_both_kept(machine, interview):
    with machine("early"):
        chat = Conversation(interview, "c")
        early, early_state = chat.grade(messages=MESSAGES[:2]), chat.export()
    with machine("late"):
        chat = Conversation(interview, "c")
        late, late_state = chat.grade(messages=MESSAGES), chat.export()
        assert Conversation.restore(early_state).grade() == late
        assert load_conversation("c")["total"] == 100
    with machine("early"):
        assert essence(Conversation.restore(late_state).grade()) == essence(late)
        assert load_conversation("c", 1)["rows"] == early.to_rows()
        assert len(load_conversation("c")["revisions"]) == 2


@pytest.mark.parametrize(
    ("judge", "messages", "message"),
    [
        (by_meaning, [MESSAGES[0], {"role": "user", "content": "Another person"}], "Turn 2 differs"),
        (contrary, MESSAGES, "An answer that grades were issued on differs"),
        (lambda call: (contrary if "score" in call.schema["properties"] else by_meaning)(call), MESSAGES, "A judged"),
    ],
)
def test_copies_that_contradict_each_other_are_not_joined(machine, interview, server, judge, messages, message):
    with machine():
        chat = Conversation(CHECKLIST, "c")
        chat.grade(messages=MESSAGES)
        state = chat.export()
    server.handler = judge
    chat.grade(messages=messages)
    before = chat.export()
    with pytest.raises(InputError, match=f"{message}.*Nothing was changed"):
        Conversation.restore(state)
    assert chat.export() == before


def without(state, key):
    return {name: value for name, value in state.items() if name != key}


def resealed(state, **record):
    state = without(state, "checksum") | {"record": state["record"] | record}
    return state | {"checksum": _checksum(state)}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state | {"version": 3}, "version 3, from a newer evenhand"),
        (lambda state: state | {"version": "one"}, "damaged"),
        (lambda state: {}, "not from `export`"),
        (lambda state: "[]", "not from `export`"),
        (lambda state: None, "`state` must be a dictionary or text"),
        (lambda state: json.dumps(state)[:-200], "damaged"),
        (lambda state: json.dumps(state).replace("outage", "outrage"), "checksum does not match"),
        (lambda state: state | {"record": state["record"] | {"facts": []}}, "checksum does not match"),
        (lambda state: without(state, "checksum"), "damaged"),
        (lambda state: resealed(state, facts=[]), "damaged"),
        (lambda state: resealed(state, turns=[["one", "user"]]), "damaged"),
        (lambda state: resealed(state, checklist="other"), "damaged"),
    ],
)
def test_damaged_or_newer_state_is_refused_and_changes_nothing(machine, spoil, message):
    with machine():
        chat = Conversation(CHECKLIST, "c", ScriptedModel(touchy))
        chat.grade(messages=MESSAGES)
        state = chat.export()
    with pytest.raises(InputError, match=message):
        Conversation.restore(spoil(state))
    assert load_conversation("c") is None
