"""Seeded files of any size: texts of uneven length in several scripts, shared prompts and uneven schedules."""

import json
import math
import random
import re
from itertools import accumulate

import openpyxl

from evenhand.data.files import write_rows
from harness.pictures import data_url, noise

VOCABULARY = """the a of to and your our is was we you order refund parcel account invoice week card address delivery
please sorry thanks today tomorrow sent charged returned cancel change help team "express" <b> café 配送 возврат 👍"""
WORDS = VOCABULARY.split()
_draw = random.Random(0)
_ZIPF = [1 / place for place in range(1, len(WORDS) + 1)]
SENTENCES = [" ".join(_draw.choices(WORDS, _ZIPF, k=_draw.randint(5, 20))).capitalize() + "." for _ in range(5000)]
TOPICS = ["billing", "shipping", "returns", "account", "warranty", "privacy", "stock", "other"]


def text(draw, sentences):
    return " ".join(draw.choices(SENTENCES, k=math.ceil(sentences * draw.lognormvariate(0, 0.6))))


def questions(draw, count):
    for id in range(count):
        topic = TOPICS[min(int(draw.expovariate(0.4)), len(TOPICS) - 1)]
        yield {"id": f"q{id}", "input": f"Order {id}: {text(draw, 1)}", "expected": text(draw, 2), "topic": topic}


def outputs(draw, count):
    for row in questions(draw, count):
        output = row["expected"] if draw.random() < 0.7 else text(draw, 2)
        yield row | {"output": output, "context": [text(draw, 1), text(draw, 1)]}


def agents(draw, count):
    """Rows that also have tool calls, of which a fifth are wrong."""
    for row in outputs(draw, count):
        wanted = [
            {"name": draw.choice(TOPICS), "arguments": {"query": text(draw, 1)}} for _ in range(draw.randint(0, 4))
        ]
        calls = [each if draw.random() < 0.8 else each | {"name": "search"} for each in wanted]
        yield row | {"expected_tools": wanted, "trajectory": [{"role": "assistant", "tool_calls": calls}]}


def labelled(draw, count):
    return (row | {"label": draw.choice(["pass", "fail"])} for row in outputs(draw, count))


def ratings(draw, count):
    """Three of 200 raters label each case of `labelled`, which draws the same, and each errs one time in ten."""
    noise = random.Random(2)
    for row in labelled(draw, count):
        wrong = {"pass": "fail", "fail": "pass"}[row["label"]]
        for rater in noise.sample(range(200), 3):
            yield row | {"rater": f"rater-{rater}", "label": wrong if noise.random() < 0.1 else row["label"]}


def verdicts(draw, count):
    """Five judges' scores of `labelled`, which draws the same."""
    noise = random.Random(1)
    for row in labelled(draw, count):
        for judge in range(5):
            score = noise.gauss(0.85 if row["label"] == "pass" else 0.5, 0.1 + judge / 20)
            yield {"id": row["id"], "judge": f"judge-{judge}", "score": round(min(max(score, 0), 1), 2)}


def answers(draw, count):
    for row in questions(draw, count):
        yield from ({"prompt": row["input"], "model": f"m{size}", "output": text(draw, size)} for size in (2, 3, 4, 5))


def votes(draw, count, models=100):
    """As in an arena: some models are drawn ten times as often as others, and a prompt has five votes on average."""
    strengths = [draw.gauss(0, 1) for _ in range(models)]
    popularity = list(accumulate(10 ** draw.random() for _ in range(models)))
    for _ in range(count):
        a = b = 0
        while a == b:
            a, b = draw.choices(range(models), cum_weights=popularity, k=2)
        won = draw.random() < 1 / (1 + math.exp(strengths[b] - strengths[a]))
        winner = "tie" if draw.random() < 0.15 else "a" if won else "b"
        yield {"model_a": f"m{a}", "model_b": f"m{b}", "winner": winner, "prompt_id": draw.randrange(count // 5)}


def chats(draw, count):
    for id in range(count):
        roles = ["user", "assistant"] * draw.randint(2, 8)
        yield {"id": f"c{id}", "messages": [{"role": role, "content": text(draw, 1)} for role in roles]}


def days(draw, count):
    return (row | {"day": number // 200} for number, row in enumerate(outputs(draw, 200 * count)))


def pictures(draw, count):
    """Each row has another image of 50 kB."""
    return (row | {"image": data_url(noise(row["id"], side=130))} for row in outputs(draw, count))


def goals(draw, count):
    return ({"id": row["id"], "user": {"goal": row["input"], "max_turns": 3}} for row in questions(draw, count))


def spans(draw, count):
    """As OpenTelemetry's file exporter writes them: a trace for each row, with a span of HTTP and one of chat."""

    def said(key, role, content):
        messages = [{"role": role, "parts": [{"type": "text", "content": content}]}]
        return {"key": f"gen_ai.{key}.messages", "value": {"stringValue": json.dumps(messages)}}

    for row in outputs(draw, count):
        request = {"traceId": row["id"], "spanId": f"{row['id']}-http", "attributes": []}
        messages = [said("input", "user", row["input"]), said("output", "assistant", row["output"])]
        chat = {"traceId": row["id"], "spanId": row["id"], "parentSpanId": request["spanId"], "attributes": messages}
        yield {"resourceSpans": [{"scopeSpans": [{"spans": [request, chat]}]}]}


ROWS = {
    "questions": questions,
    "outputs": outputs,
    "agents": agents,
    "labelled": labelled,
    "ratings": ratings,
    "verdicts": verdicts,
    "answers": answers,
    "votes": votes,
    "arena": lambda draw, models: votes(draw, 100_000, models),
    "chats": chats,
    "days": days,
    "pictures": pictures,
    "goals": goals,
    "spans": spans,
    "stray": lambda draw, _: outputs(draw, 20),
}
"""By the stem of a file's name. Its suffix chooses the format."""


def write_inputs(commands, size, folder):
    """Each file that the commands name."""
    for stem, suffix in set(re.findall(rf"\b({'|'.join(ROWS)})(\.(?:csv|jsonl|xlsx))", commands)):
        path, rows = folder / (stem + suffix), ROWS[stem](random.Random(0), size)
        if suffix == ".xlsx":
            write_workbook(path, list(rows), f"Z{size}" if stem == "stray" else None)
        else:
            write_rows(path, rows)


def write_workbook(path, rows, stray):
    book = openpyxl.Workbook()
    for cells in (rows[0], *(row.values() for row in rows)):
        book.active.append(list(map(str, cells)))
    if stray:
        book.active[stray] = "x"
    book.save(path)
