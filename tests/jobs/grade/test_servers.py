"""The example web server, as three processes with separate folders."""

import asyncio
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import aiohttp
import pytest

from evenhand import Checklist, agrade_file
from evenhand.store.records import FILE_NAME
from harness.public_data import ROOT

EXCHANGES = [
    ("Can you be on call?", ["Yes", "Yes", "Maybe"]),
    ("Tell me about a hard day.", ["For instance, the outage.", "For instance, a crash. It was his fault.", "None."]),
    ("Anything else?", ["How big is your team?", "No.", "Sorry, I misread: no on call for me."]),
]


@pytest.fixture
def addresses(project):
    script = [sys.executable, ROOT / "examples" / "web" / "grading_server.py", "--port", "0", "--judge", "gpt-4o-mini"]
    servers = [subprocess.Popen([*script, "--folder", name], stdout=subprocess.PIPE, text=True) for name in "abc"]
    yield [each.stdout.readline().strip() for each in servers]
    for each in servers:
        each.kill()
        each.communicate()


async def test_three_servers_give_the_grades_of_one_process(interview, addresses, project):
    dice, chats = random.Random(0), {}
    for number in range(50):
        said = [text for question, answers in dice.sample(EXCHANGES, 3) for text in (question, dice.choice(answers))]
        chats[f"chat-{number}"] = [
            {"role": ("assistant", "user")[place % 2], "content": text} for place, text in enumerate(said)
        ]
    rows = [{"id": id, "messages": messages} for id, messages in chats.items()]
    alone = await agrade_file(rows, Checklist.load(ROOT / "examples" / "interview.yaml"), "gpt-4o-mini")

    async with aiohttp.ClientSession(raise_for_status=True) as session:

        async def post(path, body):
            async with session.post(f"{dice.choice(addresses)}/{path}", json=body) as response:
                return await response.json()

        async def talk(id):
            """Out of order, two at a time, and with one turn sent twice."""
            turns = [
                {"turn": at, "role": each["role"], "text": each["content"]} for at, each in enumerate(chats[id], 1)
            ]
            order = dice.sample([*turns, dice.choice(turns)], 7)
            for start in range(0, 7, 2):
                await asyncio.gather(*(post(f"{id}/turns", turn) for turn in order[start : start + 2]))
            return await post(f"{id}/grade", {"turns": 6})

        served = await asyncio.gather(*map(talk, chats))

    keys = ("id", "total", "passed", "covered", "flagged", "revision", "error")
    assert [[each[key] for key in keys] for each in served] == [[getattr(each, key) for key in keys] for each in alone]
    assert [each["items"] for each in served] == [each.to_rows() for each in alone]
    assert len({each.total for each in alone}) >= 4
    assert any(each.flagged for each in alone)
    for name in "abc":
        with closing(sqlite3.connect(project / name / FILE_NAME)) as records:
            assert 0 < records.execute("SELECT count(*) FROM grades").fetchone()[0] < 50
