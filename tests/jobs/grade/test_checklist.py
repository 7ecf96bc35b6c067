import json

import pytest
from hypothesis import given, strategies as st

from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.data.chats.messages import read_message
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem
from evenhand.judging.checklists.quotes import find_quote
from evenhand.judging.checklists.tally import coverage_score

ITEMS = [
    {"id": "no", "description": "Says no", "dimension": "core", "weight": 1.5},
    {"id": "2", "description": "Asks why", "dimension": "extra"},
]
FILES = {
    "c.yaml": "dimensions: {core: 70, extra: 30}\nitems:\n- {id: no, description: Says no, dimension: core, "
    "weight: 1.5}\n- {ID: 2, Description: Asks why, dimension: Extra}",
    "c.toml": 'dimensions = {core = 70, extra = 30}\n[[items]]\nid = "no"\ndescription = "Says no"\n'
    'dimension = "core"\nweight = 1.5\n[[items]]\nid = 2\ndescription = "Asks why"\ndimension = "extra"',
    "c.json": json.dumps({"dimensions": {"core": 70, "extra": 30}, "items": ITEMS}),
    "c.csv": "\ufeffMy list\nID;Description;Dimension;Weight;Points\nno;Says no;core;1,5;70\n2;Asks why;extra;;30",
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_checklist(project, name):
    (project / name).write_text(FILES[name], encoding="utf-8")
    assert Checklist.load(name) == Checklist(ITEMS, {"core": 70, "extra": 30})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "c.yaml",
            "context: A first interview\npass_mark: 60\nitems:\n"
            "- {id: oncall, description: Agrees, required: True, guidance: A plain yes counts}\n"
            "- {id: blames, description: Blames, weight: -2, required: no}",
        ),
        (
            "c.csv",
            "id,description,weight,Required,Guidance,context,Pass mark\n"
            "oncall,Agrees,,YES,A plain yes counts,A first interview,60\nblames,Blames,\u22122,,,,",
        ),
    ],
    ids=["yaml", "csv"],
)
def test_penalties_required_items_and_guidance_load(project, name, text):
    (project / name).write_text(text, encoding="utf-8")
    items = [
        ChecklistItem("oncall", "Agrees", required=True, guidance="A plain yes counts"),
        ChecklistItem("blames", "Blames", weight=-2),
    ]
    loaded = Checklist.load(name)
    assert loaded == Checklist(items, context="A first interview", pass_mark=60)
    assert Checklist.from_dict(json.loads(loaded.stored[1])) == loaded


def test_only_what_the_judge_is_told_changes_a_question():
    plain = Checklist([ChecklistItem("a", "Asks"), ChecklistItem("b", "Begs")])
    marked = Checklist([ChecklistItem("a", "Asks", required=True), ChecklistItem("b", "Begs", weight=-1)], pass_mark=0)
    assert marked.questions == plain.questions
    assert Checklist(plain.items, pass_mark=0).stored[0] != plain.stored[0]
    guided = Checklist([ChecklistItem("a", "Asks", guidance="Politely"), ChecklistItem("b", "Begs")])
    assert [guided.questions[id] == plain.questions[id] for id in "ab"] == [False, True]
    assert not set(Checklist(plain.items, context="Politely").questions.values()) & set(guided.questions.values())


def test_a_penalty_comes_off_its_own_dimension_which_stops_at_zero():
    weights = {"a": 3, "b": 1, "rude": -2}
    items = [{"id": id, "dimension": "x", "weight": weight} for id, weight in weights.items()]
    items.append({"id": "c", "dimension": "y"})
    assert coverage_score(items, ["a", "b"]) == {"x": 100, "y": 0}
    assert coverage_score(items, ["a", "rude"]) == {"x": 25, "y": 0}
    assert coverage_score(items, ["b", "rude", "c"]) == {"x": 0, "y": 100}


A = "{id: a, description: Asks"
B = "{id: b, description: Blames, dimension: y, weight: -1}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"items: [{A}}}, {A}}}]", "Duplicate item id 'a'"),
        (f"items: [{A}, dimension: coverge}}]", "Unknown dimension 'coverge'. Did you mean 'coverage'"),
        (f"dimensions: {{x: 5, y: 5}}\nitems: [{A}, dimension: x}}]", "dimension 'y' is empty"),
        *((f"items: [{A}, weight: {bad}}}]", "must be a positive number") for bad in (0, "nan", "-inf", "lots")),
        (f"items: [{A}, weight: -1}}]", "The checklist has only penalties"),
        (f"dimensions: {{x: 5, y: 5}}\nitems: [{A}, dimension: x}}, {B}]", "dimension 'y' has only penalties"),
        (f"items: [{A}, weight: -1, required: yes}}]", "a penalty, so it cannot be required"),
        (f"items: [{A}, required: maybe}}]", "required must be true or false, not 'maybe'"),
        (f"items: [{A}}}]\npass_mark: 101", "pass_mark, 101, is above the total of 100 points"),
        (f"items: [{A}}}]\npass_mark: 0.6", "in points, out of 100"),
        *((f"items: [{A}}}]\npass_mark: {bad}", "must be a number of points") for bad in (-1, "high", "60%", "nan")),
        (f"graded_role: usr\nitems: [{A}}}]", "Unknown role 'usr'"),
        (f"items: [{A}, wieght: 2}}]", "Did you mean 'weight'"),
        (f"items: [{A}}}]\nitems: []", "'items' is given twice"),
        (f"items: [{A}}}]\njudged: {{tone: {{max: 5}}}}", "'tone' has no rubric"),
        (f"items: [{A}}}]\njudged: {{coverage: {{max: 5, rubric: x}}}}", "under both"),
        (f"items: [{A}}}]\ndimensions: {{coverage: 2.5}}", "whole number"),
        ("items: [{id: a}]", "has no description"),
        ("items: []", "no items"),
        ("items: [", "not valid YAML"),
        ("- " * 2000, "nested too deeply"),
        ("", "is empty"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_checklist_is_refused_with_the_cause(project, text, message):
    (project / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=f"c.yaml.*{message}"):
        Checklist.load("c.yaml")


def test_points_follow_weights(checklist):
    assert coverage_score(checklist, ["budget"]) == {"coverage": 33, "thoroughness": 0}
    assert coverage_score(checklist, ["risks", "risks"], {"thoroughness": 9}) == {"coverage": 0, "thoroughness": 9}


def test_a_plain_list_can_be_tallied():
    items = [{"id": "a", "dimension": "x", "weight": 3}, {"id": "b", "dimension": "x"}, {"id": "c", "dimension": "y"}]
    assert coverage_score(items, {"a", "c"}, {"x": 40}) == {"x": 30, "y": 100}
    with pytest.warns(EvenhandWarning, match="typo"):
        assert coverage_score(items, ["typo"]) == {"x": 0, "y": 0}


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=8), st.integers(1, 100))
def test_covering_more_never_costs_points_and_all_gives_full_marks(weights, points):
    items = [{"id": place, "weight": weight} for place, weight in enumerate(weights)]
    scores = [coverage_score(items, range(n), {"coverage": points})["coverage"] for n in range(len(items) + 1)]
    assert scores == sorted(scores)
    assert (scores[0], scores[-1]) == (0, points)


@pytest.mark.parametrize(
    ("message", "read"),
    [
        ({"role": "User", "content": [{"type": "text", "text": "Hi"}]}, ("user", "Hi")),
        ({"role": "assistant", "content": None}, ("assistant", "")),
        ({"role": "assistant"}, ("assistant", "")),
        (
            {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": '{"n": 1}'}}]},
            ("assistant", '[calls find({"n": 1})]'),
        ),
        (
            {"role": "assistant", "content": [{"type": "thinking"}, {"type": "tool_use", "name": "f", "input": {}}]},
            ("assistant", "[calls f()]"),
        ),
        ({"role": "user", "content": [{"type": "tool_result", "content": "The budget"}]}, ("user", "")),
        ({"role": "model", "parts": [{"text": "Hi"}]}, ("assistant", "Hi")),
        ({"from": "human", "value": "Cut \ud83d"}, ("user", "Cut ?")),
    ],
)
def test_messages_in_every_shape(message, read):
    assert read_message(message, ()) == read


def test_an_image_is_not_dropped_from_a_graded_message():
    with pytest.raises(InputError, match="an image"):
        read_message({"role": "user", "content": "Hi", "images": ["boat.png"]}, ())


def test_text_under_an_unknown_key_is_not_read_as_silence():
    with pytest.raises(InputError, match="Is it under 'body'"):
        read_message({"role": "user", "body": "Hi"}, ())


@pytest.mark.parametrize(
    ("quote", "found"),
    [
        ("WHAT'S your  budget", "What\u2019s your\nbudget"),
        ("So ... budget", "So: What\u2019s your\nbudget"),
        ("budget ... So", None),
        ("your timeline", None),
        ("...", None),
        ("", None),
    ],
)
def test_a_quote_is_always_the_messages_own_words(quote, found):
    assert find_quote(quote, "So: What\u2019s your\nbudget?") == found
