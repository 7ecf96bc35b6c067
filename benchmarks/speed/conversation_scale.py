"""Cost and time from 20 to 200 turns (target: linear), and tallying 10,000 stored conversations (target: 10 s).

The judge is a fake, billed at gpt-4o-mini's prices and four bytes a token. Nothing is sent.
"""

import asyncio
import json
import os
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import evenhand
from evenhand.core.calls import Reply, Tokens
from evenhand.data.files import write_rows

CONVERSATIONS = 10_000
CHECKLIST = evenhand.Checklist(
    [{"id": f"topic-{number:02}", "description": f"Asks about topic {number}"} for number in range(13)],
    judged={"technique": {"max": 20, "rubric": "Well ordered"}},
)


async def fake(provider, request):
    prompt = request.messages[-1].content
    message = prompt.rpartition("<message>")[2]
    asked = request.schema["properties"]
    answers = {id: {"covered": id in message, "quote": id} for id in asked}
    text = json.dumps({"reason": "Orderly.", "score": 15} if "score" in asked else answers)
    sent = sum(len(each.content) for each in request.messages) + len(json.dumps(request.schema))
    return Reply(text, provider.model, Tokens(sent // 4, len(text) // 4))


@contextmanager
def timed(folder):
    figures = {}
    with evenhand.run(records_dir=folder, cache_enabled=False, judge_model="gpt-4o-mini") as run:
        run.transport = fake
        wall, cpu = time.perf_counter(), time.process_time()
        yield figures
        figures |= {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu} | run.usage.to_dict()


def messages(count, topics=()):
    text = "A sentence of about the length that people type in a chat, and then a little more. "
    said = [text + " ".join(f"topic-{topic:02}" for topic in topics), *[text] * (count - 1)]
    return [{"role": ("user", "assistant")[turn % 2], "content": each} for turn, each in enumerate(said)]


async def live(turns):
    """No item is ever covered, so every call asks about all 13: the worst case."""
    for _ in range(10):
        chat = evenhand.Conversation(CHECKLIST)
        for message in messages(turns):
            await chat.aadd(message["role"], message["content"])
        assert (await chat.agrade()).complete


def main(folder):
    first = None
    with timed(folder / "warm"):
        asyncio.run(live(2))
    for turns in (20, 50, 100, 200):
        with timed(folder / str(turns)) as figures:
            asyncio.run(live(turns))
        first = first or figures
        ratios = ", ".join(f"{name} x{figures[name] / first[name]:.1f}" for name in ("calls", "spent", "cpu"))
        print(
            f"{turns:>3} turns: ${figures['spent'] / 10:.4f}, {figures['cpu'] * 100:.0f} CPU ms. Against 20: {ratios}"
        )

    path = folder / "calls.jsonl"
    write_rows(path, ({"id": id, "messages": messages(20, range(id % 14))} for id in range(CONVERSATIONS)))
    reweighted = replace(CHECKLIST, items=[replace(item, weight=at + 1) for at, item in enumerate(CHECKLIST.items)])
    for label, checklist in (("first grade", CHECKLIST), ("regrade", CHECKLIST), ("new weights", reweighted)):
        with timed(folder / "many") as figures:
            assert evenhand.grade_file(path, checklist).coverage == 1
        print(f"{CONVERSATIONS:,} of 20 turns, {label}: {figures['calls']:,} calls, ", end="")
        print(f"{figures['cpu']:.1f} CPU s, {figures['wall']:.1f} s")


if __name__ == "__main__":
    os.environ["OPENAI_API_KEY"] = "never-sent"
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
