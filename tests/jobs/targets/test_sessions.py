"""A conversation is several calls to a target with one session."""

import asyncio
from collections import defaultdict

import pytest
from aiohttp import web

from evenhand import Case, HttpTarget
from evenhand.data.cases.loader import Cases
from evenhand.jobs.targets.names import resolve_targets
from evenhand.jobs.targets.sessions import Session

BOT = """
import os
from collections import defaultdict

heard = defaultdict(list)

def answer(input, messages, session):
    if input == "Crash":
        os._exit(1)
    heard[session].append(input)
    return f"{'+'.join(heard[session])} of {len(messages)}"
"""
QUESTIONS = [Case(input="A", id=1, trial=trial) for trial in (1, 2, 3)]


@pytest.fixture
async def ready():
    targets = []

    async def prepare(given):
        targets.extend(resolve_targets(given))
        await targets[-1].prepare(Cases([{"input": "A"}]))
        targets[-1].expect(QUESTIONS)
        return targets[-1]

    yield prepare
    for target in targets:
        await target.close()


async def say(target, session, text):
    session.add("user", text)
    output = await target.make(session)
    session.add("assistant", output.value)
    return output


async def talk(target, question):
    session = Session(question)
    return [(await say(target, session, text)).value for text in "AB"]


@pytest.mark.parametrize("kind", ["function", "session", "cookie"])
async def test_a_target_remembers_its_own_session_and_no_other(ready, write, agent, kind):
    write({"bot.py": BOT})
    heard = defaultdict(list)

    def remember(asked):
        key = asked.body["session"] if kind == "session" else asked.headers.get("cookie", f"n={len(heard)}")
        heard[key].append(asked.body["input"])
        text = f"{'+'.join(heard[key])} of {len(asked.body['messages'])}"
        return web.Response(text=text, headers={"Set-Cookie": key} if kind == "cookie" else {})

    agent.handler = remember
    target = await ready("bot:answer" if kind == "function" else HttpTarget(agent.url))
    assert await asyncio.gather(*(talk(target, each) for each in QUESTIONS)) == [["A of 1", "A+B of 3"]] * 3


async def test_a_model_is_sent_the_conversation_so_far_and_answers_each_trial_afresh(ready, server):
    target = await ready("gpt-4o")
    await asyncio.gather(*(talk(target, each) for each in QUESTIONS))
    assert sorted(call.messages for call in server.calls) == [["A"]] * 3 + [["A", "A reply.", "B"]] * 3


async def test_a_conversation_that_a_restart_has_wiped_is_unscored(ready, write):
    write({"bot.py": BOT})
    target, bystander = await ready("bot:answer"), Session(QUESTIONS[0])
    await say(target, bystander, "A")
    assert (await say(target, Session(QUESTIONS[1]), "Crash")).failure
    assert "was restarted" in (await say(target, bystander, "B")).unscored
