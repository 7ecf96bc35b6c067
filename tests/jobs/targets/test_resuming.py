import asyncio
import signal
import time

import pytest
from aiohttp import web

import evenhand
from evenhand import InputError, ascore_file, rank_models, score_file
from evenhand.testing import ScriptedJudge
from tests.support.signals import KILL

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
ROWS = [{"input": f"q{n}"} for n in range(20)]
BOT = """
import os, time

def answer(text):
    while len(open("calls.log").readlines()) >= 8 and os.path.exists("hang"):
        time.sleep(0.05)
    with open("calls.log", "a") as log:
        print(text, file=log)
    return text
"""


class Bot:
    """Answers with its `version`, and is rate-limited after so many calls."""

    def __init__(self, version, calls=20):
        self.version, self.calls = version, calls

    async def __call__(self, text):
        self.calls -= 1
        if self.calls < 0:
            raise web.HTTPTooManyRequests
        return self.version


def answers(bot, rows=ROWS, **options):
    result = score_file(rows, lambda output: 1, targets={"bot": bot}, **options)
    return "".join(sorted(item.case.output for item in result.cases)), " ".join(result.notes)


@pytest.mark.parametrize("stop", [KILL, signal.SIGINT])
def test_a_stopped_command_goes_on_where_it_was(cli, spawn, write, project, stop):
    command = ["score", "questions.jsonl", "--target", "bot:answer", "--metric", "exact_match", "--max-concurrency", 1]
    write({"bot.py": BOT, "hang": "", "calls.log": ""})
    process, deadline = spawn(*command), time.monotonic() + 60
    while len((project / "calls.log").read_text().split()) < 8 and time.monotonic() < deadline:
        time.sleep(0.05)
    time.sleep(1)
    process.send_signal(stop)
    _, said = process.communicate(timeout=30)
    assert ("with --resume goes on" in said) == (stop == signal.SIGINT) and "Traceback" not in said
    (project / "hang").unlink()
    assert cli("report").code == 0
    ran = cli(*command, "--resume", "--json")
    assert (ran.json["mean"], len((project / "calls.log").read_text().split())) == (1, 20)
    assert "Resuming with 8 outputs of bot:answer" in ran.err
    assert not list(project.glob(".evenhand/*.lock"))


def test_outputs_are_reused_only_on_request_and_only_from_the_last_run():
    assert "To go on with the 15 outputs made so far, add `resume`." in answers(Bot("a", 15))[1]
    assert answers(Bot("b", 5))[0] == "b" * 5
    assert answers(Bot("c", 5), resume=True)[0] == "b" * 5 + "c" * 5
    assert answers(Bot("d"), resume=True)[0] == "b" * 5 + "c" * 5 + "d" * 10
    outputs, notes = answers(Bot("e"), resume=True)
    assert outputs == "e" * 20 and "no unfinished run of bot" in notes


def test_a_question_that_was_edited_is_asked_again_and_a_dry_run_takes_nothing():
    answers(Bot("a", 15))
    with evenhand.run(dry_run=True):
        assert "Resuming with 15 outputs" in answers(Bot("b"), resume=True)[1]
    assert answers(Bot("c"), [{"input": row["input"] + "?"} for row in ROWS], resume=True)[0] == "c" * 20


@pytest.mark.parametrize(("calls", "cause"), [(10, "had other environment variables"), (20, "no unfinished run")])
def test_an_older_run_is_never_resumed_for_its_environment(monkeypatch, calls, cause):
    for model, limit in [("a", 10), ("b", calls)]:
        monkeypatch.setenv("APP_MODEL", model)
        answers(Bot(model, limit))
    monkeypatch.setenv("APP_MODEL", "a")
    outputs, notes = answers(Bot("c"), resume=True)
    assert outputs == "c" * 20 and cause in notes


def test_the_last_run_is_resumed_in_a_new_terminal(monkeypatch):
    monkeypatch.setenv("TERMINAL_WINDOW", "2")
    answers(Bot("b", 10))
    monkeypatch.setenv("TERMINAL_WINDOW", "3")
    assert "That run had other environment variables." in answers(Bot("b"), resume=True)[1]


async def test_a_job_that_is_still_running_is_never_resumed():
    halfway, go_on = asyncio.Event(), asyncio.Event()

    def bot(version):
        async def answer(id):
            if version == "a" and id == 1:
                await asyncio.sleep(0.3)
                halfway.set()
                await go_on.wait()
            return version

        return answer

    first = asyncio.create_task(ascore_file(ROWS, lambda output: 1, targets=bot("a")))
    await halfway.wait()
    second = await ascore_file(ROWS, lambda output: 1, targets=bot("b"), resume=True)
    go_on.set()
    await first
    assert {item.case.output for item in second.cases} == {"b"}
    assert "is still running" in " ".join(second.notes)


def test_a_service_resumes_with_a_new_key_and_not_at_another_address(agent, monkeypatch):
    target = evenhand.HttpTarget("${AGENT_URL}", headers={"Authorization": "Bearer ${AGENT_KEY}"})
    agent.handler = lambda asked: asked.path[1] if agent.calls.index(asked) < 15 else web.Response(status=502)
    for path, key, outputs in [("a", "1", "a" * 15), ("b", "1", "b" * 15), ("a", "2", "a" * 20)]:
        monkeypatch.setenv("AGENT_URL", f"{agent.url}/{path}")
        monkeypatch.setenv("AGENT_KEY", key)
        agent.calls.clear()
        assert answers(target, resume=True)[0] == outputs
    assert len(agent.calls) == 5


def test_a_ranking_resumes():
    rank_models(ROWS, ScriptedJudge(winners="tie"), targets={"a": Bot("a"), "b": Bot("b", 10)})
    again = {"a": Bot("a", 0), "b": Bot("b", 10)}
    assert rank_models(ROWS, ScriptedJudge(winners="tie"), targets=again, resume=True).coverage == 1


def test_it_needs_a_target():
    with pytest.raises(InputError, match="`resume` reuses the outputs of targets"):
        score_file([{"output": "a"}], lambda output: 1, resume=True)
