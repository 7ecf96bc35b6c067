import json
from pathlib import Path

import pytest

from evenhand import load_run, rank_models
from evenhand.data.files import write_rows

SYSTEM = {"role": "system", "content": "Be brief."}
HISTORY = [
    SYSTEM,
    {"role": "user", "content": "Hi", "name": "ada"},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": [{"type": "text", "text": "Weather?"}]},
]
CALL = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
GOOD, BAD = {"role": "assistant", "content": None, "tool_calls": [CALL]}, {"role": "assistant", "content": "No."}


def longer(question, first, second):
    return "A" if len(first) > len(second) else "B"


def said(text):
    return [{"role": "assistant", "content": text}]


def trained_on(rows, **options):
    return [(row["prompt"], row["chosen"], row["rejected"]) for row in rank_models(rows, longer).preferences(**options)]


@pytest.mark.parametrize(
    "rows",
    [
        [{"model": "a", "messages": [*HISTORY, GOOD]}, {"model": "b", "messages": [*HISTORY, BAD]}],
        [{"model": "a", "prompt": HISTORY, "output": [GOOD]}, {"model": "b", "prompt": HISTORY, "output": [BAD]}],
        [{"model": "a", "messages": HISTORY, "output": [GOOD]}, {"model": "b", "messages": HISTORY, "output": "No."}],
        [{"chosen": [*HISTORY, GOOD], "rejected": [*HISTORY, BAD]}],
        [{"prompt": HISTORY, "chosen": [GOOD], "rejected": [BAD]}],
        [{"prompt": HISTORY, "completions": [[BAD], [GOOD]]}],
    ],
)
def test_messages_come_back_as_they_came_and_from_the_records_too(rows):
    assert trained_on(rows) == [(HISTORY, [GOOD], [BAD])]
    assert load_run().evaluations[0].preferences()[0]["prompt"] == HISTORY


def test_an_answer_of_several_messages_keeps_its_prompt_and_its_steps():
    steps = [GOOD, {"role": "tool", "tool_call_id": "1", "content": "Rain"}, *said("It rains.")]
    assert trained_on([{"prompt": HISTORY, "chosen": steps, "rejected": [BAD]}]) == [(HISTORY, steps, [BAD])]


def test_a_system_prompt_is_part_of_the_prompt_and_makes_every_row_a_chat():
    rows = [
        {"prompt": prompt, "system": system, "model": model, "output": model}
        for prompt, system in (("One?", None), ("Two?", "Be brief."))
        for model in ("long", "no")
    ]
    assert trained_on(rows) == [
        ([{"role": "user", "content": "One?"}], said("long"), said("no")),
        ([SYSTEM, {"role": "user", "content": "Two?"}], said("long"), said("no")),
    ]


def test_other_shapes_of_message_become_what_a_chat_template_reads():
    rows = [
        {"model": text, "conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": text}]}
        for text in ("long", "no")
    ]
    assert trained_on(rows) == [([{"role": "user", "content": "Hi"}], said("long"), said("no"))]


def test_plain_text_keeps_its_spaces():
    assert trained_on([{"prompt": "It is\n", "completions": [" blue", " a"]}]) == [("It is\n", " blue", " a")]


def test_best_against_worst_is_one_row_a_prompt_and_never_a_blank(cli):
    write_rows("answers.jsonl", [{"prompt": each, "completions": ["xx", "xxxx", "", "x", "xxx"]} for each in "AB"])
    ran = cli("rank", "answers.jsonl", "--judge", "gpt-4o-mini", "--preferences", "out.jsonl", "--best-vs-worst")
    assert "Wrote 2 preferences" in ran.err
    rows = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert rows == [{"prompt": each, "chosen": "xxxx", "rejected": "x"} for each in "AB"]
    assert "--preferences" in cli("rank", "answers.jsonl", "--best-vs-worst").err


def test_wins_that_go_round_in_a_circle_have_no_best():
    beats = {("rock", "scissors"), ("scissors", "paper"), ("paper", "rock")}
    rows = [{"prompt": "Play.", "completions": ["rock", "paper", "scissors"]}]
    ranking = rank_models(rows, lambda _, first, second: "A" if (first, second) in beats else "B")
    assert (len(ranking.preferences()), ranking.preferences(best_vs_worst=True)) == (3, [])
