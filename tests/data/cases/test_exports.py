"""Each recipe in the manual gives the judge the right texts."""

import json
import re
import shlex

import pytest

from harness.public_data import DATA, ROOT

PAGE = (ROOT / "docs" / "exports.md").read_text()
RECIPES = {
    command[1]: command
    for command in map(shlex.split, re.findall(r"[`\n]evenhand ([^`\n]*)", PAGE.partition("## Other layouts")[2]))
}
WHEN, SIX = "When does the ferry leave?", "It leaves at six, every day."
SEEN = {
    "alpaca-rows.json": {"input": WHEN, "output": SIX},
    "alpaca-eval-north.json": {"question": WHEN, "answer_a": SIX, "answer_b": "Soon."},
    "chats-without-ids.jsonl": {"input": WHEN, "output": SIX},
    "deepeval-goldens.json": {"context": "The ferry leaves daily at six.", "output": SIX},
    "inspect-log.json": {"input": WHEN, "expected": SIX, "output": SIX},
    "label-studio.json": {"question": WHEN, "answer_a": SIX, "answer_b": "Soon."},
    "mt-bench-answers.jsonl": {"output": SIX},
    "chosen-rejected.json": {"question": WHEN, "answer_a": SIX, "answer_b": "Soon."},
    "promptfoo-results.json": {"input": WHEN, "output": SIX},
    "ragas-export.csv": {"input": "When?", "output": "At six."},
    "sharegpt.json": {"input": WHEN, "output": SIX},
    "half-emoji.jsonl": {"output": "See you at six \ufffd"},
    "rows.parquet": {},
}


def was_seen(server, texts):
    return texts in [{name: call.section(name) for name in texts} for call in server.calls]


@pytest.mark.parametrize("name", SEEN)
def test_a_recipe_for_a_sample(name, sample, cli, server):
    ran = cli(
        *(sample(word) if re.fullmatch(r"[\w-]+\.(jsonl?|csv|parquet)", word) else word for word in RECIPES[name]),
        "--json",
    )
    assert (ran.code, ran.json["coverage"], ran.json.get("labelled", 1) > 0) == (0, 1, True), ran.err
    assert was_seen(server, SEEN[name]) if SEEN[name] else ran.json["scored"] == 2


def test_every_sample_has_a_recipe():
    assert [path.name for path in (DATA.parent / "samples").glob("*") if path.name not in PAGE] == []
    assert RECIPES.keys() == {*SEEN, "spans.jsonl"}


def test_the_recipe_for_opentelemetry(cli, lines, server):
    def said(key, role, text):
        messages = [{"role": role, "parts": [{"type": "text", "content": text}]}]
        return {"key": f"gen_ai.{key}.messages", "value": {"stringValue": json.dumps(messages)}}

    chat = {"spanId": "a1", "attributes": [said("output", "assistant", SIX), said("input", "user", WHEN)]}
    other = {"spanId": "b2", "attributes": [{"key": "http.method", "value": {"stringValue": "GET"}}]}
    batches = [{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]} for spans in ([other], [other, chat])]
    lines(batches, "spans.jsonl")
    assert [each["id"] for each in cli(*RECIPES["spans.jsonl"], "--json").json["results"]] == ["a1"]
    assert was_seen(server, {"input": WHEN, "output": SIX})


@pytest.mark.parametrize(
    ("name", "layout"),
    [("inspect-log.json", "inspect"), ("label-studio.json", "label-studio"), ("promptfoo-results.json", "promptfoo")],
)
def test_a_layout_gives_what_the_recipe_does(name, layout, sample, cli, server):
    command, _, *options = RECIPES[name]
    metric = options[options.index("--metric") :] if "--metric" in options else []
    assert cli(command, sample(name), "--from", layout, *metric).code == 0
    assert was_seen(server, SEEN[name])
