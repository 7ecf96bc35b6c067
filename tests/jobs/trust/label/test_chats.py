"""What people and judges are shown of two chats, however a file holds them."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from evenhand import InputError, audit_judges, compare_targets, rank_models, sample_pairs
from evenhand.data.chats.transcripts import numbered
from evenhand.data.files import write_rows
from evenhand.jobs.labels.sampling import output_pool, pair_pool
from evenhand.jobs.trust.label import forms
from evenhand.jobs.trust.label.blocks import blocks_in
from evenhand.jobs.trust.label.panels import case_panels
from evenhand.testing import ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")


def said(*texts):
    return [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]


def chat(n, tool):
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": tool, "arguments": "{}"}}]}
    question, answer = said(f"Q{n}", "Done")
    return [question, call, {"role": "tool", "tool_call_id": "c", "content": "ok"}, answer]


def shown(row):
    panels = case_panels(next(iter(pair_pool(row))).cells)
    return [
        [f"{each.heading}: {' '.join(block.text for block in each.blocks)}" for each in panel.passages]
        for panel in (*panels["given"], *panels["answers"])
    ]


LAYOUTS = {
    "sides": lambda n: [{"output_a": chat(n, "x"), "output_b": chat(n, "y")}],
    "preferences": lambda n: [{"prompt": f"Q{n}", "chosen": chat(n, "x"), "rejected": chat(n, "y")}],
    "replies": lambda n: [{"messages": chat(n, "x")[:1], "output_a": chat(n, "x")[1:], "output_b": chat(n, "y")[1:]}],
    "trajectories": lambda n: [
        {"prompt": f"Q{n}", "output_a": "Done", "output_b": "Done"}
        | {"trajectory_a": chat(n, "x")[1:3], "Trajectory B": json.dumps(chat(n, "y")[1:3])}
    ],
    "long": lambda n: [{"model": tool, "messages": chat(n, tool)} for tool in "xy"],
    "long with a prompt": lambda n: [{"prompt": f"Q{n}", "model": tool, "messages": chat(n, tool)} for tool in "xy"],
    "wide": lambda n: [{"prompt": f"Q{n}", "first": chat(n, "x")[1:], "second": chat(n, "y")[1:]}],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_side_keeps_its_own_calls_on_the_page_in_the_file_and_before_the_judge(layout, judge_who_wants):
    rows = [row for n in range(6) for row in LAYOUTS[layout](n)]
    question, *sides = shown(rows)
    assert question == [": Q0"] and [side[-1].endswith(": Done") for side in sides] == [True, True]
    assert [side[:-1] for side in sides] == [[f"assistant calls {t}: ", f"tool {t} returns: ok"] for t in "xy"]

    def calls_x(*values):
        return any(mark in str(values) for mark in ("'x'", "calls x"))

    labels = [
        row | {"label": "a" if calls_x(row["output_a"], row.get("trajectory_a")) else "b"}
        for row in sample_pairs(rows, 6)
    ]
    judge = judge_who_wants("x")
    assert audit_judges(labels, judge, recheck=0).to_dict()["judges"]["scripted"]["accuracy"] == 1
    best = rank_models(rows, ScriptedJudge(winners="tie"), labels=labels).to_dict()["best_model"]
    assert best == rank_models(rows, judge).to_dict()["best_model"] and best in ("x", "output_a", "chosen", "first")
    assert compare_targets(rows, judge=judge, labels=labels).corrected.labels == 6


def test_chats_that_part_at_a_question_or_a_system_prompt_show_and_export_their_own():
    row = {"chosen": said("Hi", "Yes?", "Sum?", "4"), "rejected": said("Hi", "Yes?", "Day?", "Monday")}
    assert shown([row]) == [
        ["user: Hi", "assistant: Yes?"],
        ["user: Sum?", "assistant: 4"],
        ["user: Day?", "assistant: Monday"],
    ]
    judge = ScriptedJudge(winners=lambda question, a, b: "A" if a == "4" else "B")
    [exported] = rank_models([row], judge).preferences()
    assert exported["prompt"] + exported["chosen"] == row["chosen"]
    row = {side: [{"role": "system", "content": side}, *said("Hi", "Yes?")] for side in ("chosen", "rejected")}
    assert shown([row]) == [[": Hi"], ["system: chosen", "assistant: Yes?"], ["system: rejected", "assistant: Yes?"]]


def test_chats_that_share_nothing_are_refused():
    with pytest.raises(InputError, match="row 1: its two chats differ from their first message"):
        sample_pairs([{"chosen": said("Sum?", "4"), "rejected": said("Day?", "Monday")}], 1)


def test_pairs_that_differ_only_in_their_steps_are_each_drawn():
    rows = [{"output_a": chat(0, "x"), "output_b": chat(0, tool)} for tool in "yzz"]
    assert len({row["id"] for row in sample_pairs(rows, 9)}) == 2


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("One.\n\nTwo.\n- an item\n  that goes on\n\n  and on", ["prose"]),
        ("Try:\n```py\nx = 1\n\ny = 2\n```\nThat is all.", ["prose", "code", "prose"]),
        ("Cut off:\n~~~\nx = 1", ["prose", "code"]),
        ("So:\n\ndef f():\n    a = 1\n\n    return a\n\nDone.", ["prose", "code", "prose"]),
        ("Prices\nPlan | Cost\n--- | ---:\nPro | 5 | extra\nMore.", ["prose", "table", "prose"]),
        ("Plan    Cost\nPro     5", ["code"]),
    ],
)
def test_code_and_tables_are_told_from_prose(text, kinds):
    assert [block.kind for block in blocks_in(text)] == kinds


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.lists(st.sampled_from(["a", "b", "|", "|-|-|", "```", "\n", "\n", "  ", "- ", "\\|"])).map("".join))
def test_no_word_is_lost_in_the_layout(text):
    drawn = "".join(block.text + "".join(map("".join, block.rows)) for block in blocks_in(text))
    assert list(filter(str.isalpha, drawn)) == list(filter(str.isalpha, text))


def test_what_follows_the_answer_is_shown_under_it():
    def after(pool):
        panels = case_panels(next(iter(pool)).cells)["after"]
        return [(panel.title, *(each.blocks[0].text for each in panel.passages)) for panel in panels]

    assert after(output_pool([{"messages": said("Q", "A", "Thanks")}])) == [("After the answer", "Thanks")]
    assert after(output_pool([{"messages": chat(0, "x")[:3]}])) == [("After the answer", "ok")]
    assert after(output_pool([{"messages": chat(0, "x")}])) == []
    pair = {"output_a": said("Q", "A"), "output_b": said("Q", "B", "No!")}
    assert after(pair_pool([pair])) == [("After answer B", "No!")]


def test_a_saved_pair_quotes_the_side_that_was_chosen(labelling):
    with labelling(pair_pool([{"prompt": "Q", "output_a": "x", "output_b": "y"}]), forms.better_side(None)) as tab:
        a, b = (panel["passages"][0]["blocks"][0]["text"] for panel in tab.state["case"]["answers"])
        for label, quoted in {"b": f"B: {b}", "a": f"A: {a}", "tie": f"A: {a} · B: {b}"}.items():
            tab.label(label)
            assert tab.state["saved"]["excerpt"] == f"Q → {quoted}"
            tab.reopen(1)


def test_drawn_pairs_meet_verdicts_by_the_sources_ids_whichever_way_round(labelling):
    rows = [
        {"id": n, "prompt": f"Q{n}", "output_a": "good", "output_b": "bad", "model_a": "xz"[n % 2], "model_b": "y"}
        for n in range(8)
    ]
    with labelling(pair_pool(rows), forms.better_side(None), output="ada.csv") as tab:
        while case := tab.state["case"]:
            tab.label("a" if "good" in str(case["answers"][0]) else "b")
    drawn = sample_pairs(rows, 8, seed=5)
    assert {row["output_a"] for row in drawn} == {"good", "bad"}
    write_rows("bo.csv", [row | {"label": "a" if row["output_a"] == "good" else "b"} for row in drawn])
    verdicts = [{"id": n, "judge": "j", "order": "ab", "winner": "a"} for n in range(8)]
    for labels in ("ada.csv", ["ada.csv", "bo.csv"]):
        figures = audit_judges(labels, verdicts=verdicts).judges["j"]
        assert (figures.asked, figures.accuracy.estimate) == (8, 1)


def weather(ids):
    """Two calls at once, whose results come in the other order."""
    calls = [
        {"id": id, "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
        for id, city in zip(ids, ("Oslo", "Rome"), strict=True)
    ]
    results = [
        {"role": "tool", "tool_call_id": id, "content": text} for id, text in zip(ids, ("2C", "30C"), strict=True)
    ]
    question, answer = said("Q", "Done")
    return [question, {"role": "assistant", "tool_calls": calls}, *results[::-1], answer]


def test_each_result_is_tied_to_its_call_on_the_page_for_the_judge_and_in_the_report(cli, server):
    row = {"id": 1, "messages": weather("xy")}
    assert shown([{"output_a": weather("xy"), "output_b": chat("", "x")}])[1][:4] == [
        'assistant calls weather (call 1): {"city": "Oslo"}',
        'assistant calls weather (call 2): {"city": "Rome"}',
        "tool weather (call 2) returns: 30C",
        "tool weather (call 1) returns: 2C",
    ]
    write_rows("chats.jsonl", [row | {"label": "no"}])
    cli("audit", "chats.jsonl", "--rubric", "Right?", "--judge", "gpt-4o", "--recheck", 0)
    for text in (str(server.calls[0].body), cli("report", "--format", "html").out):
        assert "3. assistant calls weather" in text and "(step 3) returns: 30C" in text


def test_an_id_that_two_calls_share_ties_no_result_to_either():
    assert numbered(weather("xx")).splitlines()[3:5] == ["4. tool returns: 30C", "5. tool returns: 2C"]
    panel = shown([{"output_a": weather("xx"), "output_b": chat("", "x")}])[1]
    assert panel[2:4] == ["tool returns: 30C", "tool returns: 2C"]


def test_an_answer_that_ends_in_a_call_is_shown_as_a_call():
    question, call = chat(0, "x")[:2]
    sides = {"output_a": [question, call], "output_b": [question, call | {"content": "Wait"}]}
    assert shown([sides])[1:] == [["assistant calls x: "], ["assistant: Wait", "assistant calls x: "]]
    for row, heading in [
        ({"messages": [question, call]}, "assistant calls x"),
        ({"input": "Q", "output": call}, "assistant calls x"),
        ({"input": "Q", "output": "[calls x({})]"}, ""),
    ]:
        [answer] = case_panels(next(iter(output_pool([row]))).cells)["answers"]
        assert [each.heading for each in answer.passages] == [heading]
