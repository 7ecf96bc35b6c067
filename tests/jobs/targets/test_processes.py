"""Functions that are given by name, and so have a process of their own."""

import json
import subprocess
import sys
import time

import pytest

import evenhand
from evenhand import InputError, compare_targets, load_run, score_file
from harness.pictures import noise
from harness.server import Say

SCORE = ["score", "questions.jsonl", "--metric", "exact_match", "--json"]


def failures(result):
    return {row["id"]: row["error"] or row["reason"] for row in result.results() if row["score"] != 1}


@pytest.mark.parametrize(
    ("old", "new", "files"),
    [
        ("old/main.py", "new/main.py", {"main.py": "from app.core import answer", "app/__init__.py": ""}),
        ("old/app/main.py", "app/main.py", {"app/main.py": "from .core import answer", "app/__init__.py": ""}),
        ("old/app/main.py", "app/main.py", {"app/main.py": "from app.core import answer"}),
    ],
)
def test_two_checkouts_each_run_their_own_code(write, old, new, files):
    for folder, body in (("old/", "text"), ("new/" if new.startswith("new") else "", "'broken'")):
        core = {"app/core.py": f"def answer(text): return {body}"}
        write({folder + name: text for name, text in (files | core).items()})
    result = compare_targets("questions.jsonl", {"old": f"{old}:answer", "new": f"{new}:answer"}, "exact_match")
    assert (result.verdict, result.changes[0].difference) == ("worse", -1)


@pytest.mark.parametrize(
    ("kind", "fault", "said"),
    [
        ("def", "os._exit(7)", "ended with code 7"),
        ("def", "time.sleep(60)", "no output in 0.5 s"),
        ("async def", "time.sleep(60)", "no output in 0.5 s"),
        ("async def", "time.sleep(1)", "no output in 0.5 s"),
        ("async def", "sys.exit(2)", "SystemExit: 2 (bot.py, line 5)"),
        ("async def", "await asyncio.gather(leave())", "SystemExit"),
        ("async def", "task = asyncio.create_task(leave()); task.cancel(); await task", "CancelledError"),
        ("async def", "[task.cancel() for task in asyncio.all_tasks()]; await asyncio.sleep(0)", "ended with code"),
    ],
)
def test_a_function_that_hangs_or_exits_fails_one_case(write, monkeypatch, kind, fault, said):
    monkeypatch.setattr("evenhand.jobs.targets.functions.process.SILENCE_SECONDS", 1)
    pause = "await asyncio.sleep(0.02)" if "async" in kind else "time.sleep(0.02)"
    write(
        {
            "bot.py": f"import asyncio, os, sys, time\nasync def leave(): sys.exit()\n{kind} answer(text):\n"
            f"    {pause}\n    if text == 'q12': {fault}\n    {pause}\n    return text"
        }
    )
    with evenhand.run(timeout=0.5):
        found = failures(score_file("questions.jsonl", "exact_match", targets="bot:answer"))
    assert list(found) == [13] and said in found[13]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_calls_overlap_up_to_the_limit(write, kind):
    gate, wait = ("asyncio.Barrier(10)", "await gate") if "async" in kind else ("threading.Barrier(10)", "gate")
    write({"bot.py": f"import asyncio, threading\ngate = {gate}\n{kind} answer(text):\n {wait}.wait()\n return text"})
    with evenhand.run(timeout=10):
        assert failures(score_file("questions.jsonl", "exact_match", targets="bot:answer")) == {}


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_one_call_at_a_time_is_made_in_the_thread_that_imported_it(cli, write, monkeypatch, kind):
    monkeypatch.setenv("EVENHAND_TIMEOUT", "0.5")
    write(
        {
            "bot.py": f"import sqlite3, time\ndatabase = sqlite3.connect(':memory:')\n{kind} answer(text):\n"
            "    if text == 'q12': time.sleep(1)\n    return database.execute('SELECT ?', [text]).fetchone()[0]"
        }
    )
    assert cli(*SCORE, "--target", "bot:answer", "--max-concurrency", 1).json["mean"] == 0.95


def test_what_a_function_does_to_its_process_does_not_reach_the_job(cli, write, project):
    source = (
        "import os, sys\nprint('Loading')\ndef answer(text):\n"
        "    os.chdir(os.path.join(os.path.dirname(__file__), 'elsewhere'))\n"
        "    os.system('echo Working')\n    return text + sys.stdin.read()"
    )
    write({"bot.py": source, "elsewhere/keep": ""})
    ran = cli(*SCORE, "--target", "bot.py:answer", "--output", "out.csv")
    assert ran.json["mean"] == 1 and (project / "out.csv").exists()
    assert ran.err.count("Working") == 20 and "bot" not in sys.modules


def test_a_module_that_exits_as_it_is_imported_is_refused(write):
    write({"bot.py": "import os\nos._exit(3)"})
    with pytest.raises(InputError, match=r"bot:answer cannot be imported\. Its process ended with code 3"):
        score_file("questions.jsonl", "exact_match", targets="bot:answer")


SPENDER = """
from concurrent.futures import ThreadPoolExecutor

def answer(text):
    import evenhand

    ThreadPoolExecutor().submit(evenhand.OpenAIChatModel("gpt-4o", max_output_tokens=50).generate, text).result()
    evenhand.score("exact_match", text, expected=text)
    return text
"""


def test_its_calls_to_evenhand_are_the_jobs_own(write, server):
    write({"bot.py": SPENDER})
    with evenhand.run(cache_enabled=False) as run:
        result = score_file("questions.jsonl", "exact_match", targets="bot:answer")
    assert (run.usage.calls, result.usage.calls, result.usage.cost) == (20, 20, pytest.approx(server.bill))
    assert [each.kind for each in load_run().evaluations] == ["scores"]


def test_its_calls_to_evenhand_stay_within_the_budget(cli, write, server):
    write({"bot.py": SPENDER})
    server.handler = lambda call: Say("Hello", output_tokens=50)
    ran = cli(*SCORE, "--target", "bot:answer", "--budget", 0.005, "--max-concurrency", 1)
    assert (ran.code, ran.json["mean"]) == (3, 1) and 0 < len(server.calls) < 20
    assert ran.json["usage"]["spent"] == pytest.approx(server.bill) and server.bill <= 0.005
    assert "Stopped early. The budget" in ran.err


def test_each_trial_gets_a_reply_of_its_own_from_a_model_that_it_calls(write, server):
    write({"bot.py": "import evenhand\ndef answer(text): return evenhand.OpenAIJudge('gpt-4o-mini').generate(text)"})
    server.handler = lambda call: "Hello"
    for _ in range(2):
        score_file([{"input": "Hi", "expected": "Hello"}], "exact_match", targets="bot:answer", trials=3)
        assert len(server.calls) == 3


def test_a_key_that_only_its_process_has_is_hidden(write):
    key = "sk-app-5Zr8Qw1nB3xT6yU0"
    write({"bot.py": f"import os\nos.environ['APP_API_KEY'] = {key!r}\ndef answer(text): return 'It is {key}'"})
    result = score_file("questions.jsonl", "exact_match", targets="bot:answer")
    assert {item.case.output[:23] for item in result.cases} == {"It is [real credential "}


def test_it_ends_when_the_job_is_killed(spawn, write, project):
    write({"bot.py": "import os, time\ndef answer(text):\n    open(f'{os.getpid()}.pid', 'w')\n    time.sleep(60)"})
    job, deadline = spawn(*SCORE, "--target", "bot:answer", "--max-concurrency", 1), time.monotonic() + 60
    while not list(project.glob("*.pid")) and time.monotonic() < deadline:
        time.sleep(0.05)
    job.kill()
    # The worker has the job's standard error, which closes only when both have ended.
    assert job.communicate(timeout=20) == ("", "") and list(project.glob("*.pid"))


def test_a_worker_imports_no_library():
    script = "import json, sys, evenhand.jobs.targets.functions.worker; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    assert not {"evenhand.llm", "numpy", "pydantic"} & set(loaded)


@pytest.mark.parametrize("kind", ["function", "service"])
def test_an_image_goes_to_a_target_as_it_was_given_and_one_comes_back(write, agent, server, kind):
    image = noise(1, side=12)
    write({"bot.py": "def answer(image): return image"})
    agent.handler = lambda asked: {"output": asked.body["picture"]}
    target = "bot:answer" if kind == "function" else evenhand.HttpTarget(agent.url, body={"picture": "{image}"})
    score_file([{"input": "Copy it.", "image": image}], "answer_relevance", "gpt-4o", targets=target)
    assert server.calls[0].images == [image] and "base64" not in server.calls[0].user


@pytest.mark.parametrize(
    ("files", "old"),
    [
        ({"new/.git/HEAD": "", "old/.git": ""}, "../../old/app/bot.py:answer"),
        ({}, "../../old/app/bot.py:answer"),
        ({}, evenhand.PythonTarget("bot:answer", folder="../../old/app")),
    ],
)
def test_two_checkouts_each_open_their_own_files(write, project, monkeypatch, files, old):
    bot = "def answer(text): return open('prompt.txt').read().format(text)"
    write(
        files | {"old/app/bot.py": bot, "old/app/prompt.txt": "{}", "new/app/bot.py": bot, "new/app/prompt.txt": "No"}
    )
    monkeypatch.chdir("new/app")
    result = compare_targets(project / "questions.jsonl", {"old": old, "new": "bot.py:answer"}, "exact_match")
    assert (result.changes[0].before, result.changes[0].after) == (1, 0)


@pytest.mark.parametrize("new", ["new/", ""])
def test_checkouts_inside_the_jobs_folder_each_open_their_own_files(write, new):
    bot = "def answer(text): return open('prompt.txt').read().format(text)"
    write({"old/bot.py": bot, "old/prompt.txt": "{}", f"{new}bot.py": bot, f"{new}prompt.txt": "No"})
    write({"old/.git": "", "new/.git": ""} if new else {})
    targets = {"old": "old/bot.py:answer", "new": f"{new}bot.py:answer"}
    [change] = compare_targets("questions.jsonl", targets, "exact_match").changes
    assert (change.before, change.after) == (1, 0)


def test_a_worktree_imports_its_own_copy_of_an_installed_folder(write, project, monkeypatch):
    write({".git/HEAD": "", "trees/old/.git": "", "trees/old/evals/bot.py": "from shop import answer"})
    write({"src/shop.py": "answer = lambda text: 'No'", "trees/old/src/shop.py": "answer = lambda text: text"})
    monkeypatch.syspath_prepend(project / "src")
    assert not failures(score_file("questions.jsonl", "exact_match", targets="trees/old/evals/bot.py:answer"))


def test_a_folder_is_for_a_target_that_is_there(cli, write):
    write({"bot.py": "def answer(text): return open('prompt.txt').read().format(text)", "old/prompt.txt": "{}"})
    assert cli(*SCORE, "--target", "a=bot.py:answer", "--folder", "a=old").json["mean"] == 1
    assert "Unknown target 'b'" in cli(*SCORE, "--target", "a=bot.py:answer", "--folder", "b=old").err


BOT, HELPER = "from helper import answer", "answer = lambda text: text"
EDITABLE = """import sys
from importlib.machinery import PathFinder
class Finder:
    find_spec = lambda name, *_: PathFinder.find_spec(name, [{!r}]) if name == "helper" else None
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize(
    ("files", "target"),
    [
        ({"main/.git": "", "rc/.git": "", "rc/bot.py": BOT}, "../rc/bot.py:answer"),
        ({"rc/bot.py": BOT}, "../rc/bot.py:answer"),
        ({".git": "", "main/bot.py": BOT, "rc/bot.py": BOT}, "../rc/bot.py:answer"),
        ({"rc/bot.py": BOT}, evenhand.PythonTarget("bot:answer", "../rc")),
        ({"main/bot.py": BOT, "rc/other.py": ""}, evenhand.PythonTarget("bot.py:answer", "../rc")),
        ({"main/.git": "", "main/trees/rc/.git": "", "main/trees/rc/bot.py": BOT}, "trees/rc/bot.py:answer"),
        ({".git": "", "main/.git": "", "bot.py": BOT}, "../bot.py:answer"),
    ],
)
def test_a_module_that_another_checkout_lacks_is_not_taken_from_the_jobs(write, project, monkeypatch, files, target):
    write(files | {"main/helper.py": HELPER, "main/pyproject.toml": ""})
    monkeypatch.chdir("main")
    monkeypatch.syspath_prepend(project / "main")
    with pytest.raises(InputError, match="No module named 'helper'"):
        score_file(project / "questions.jsonl", "exact_match", targets=target)


def test_an_editable_install_leads_to_the_targets_own_checkout(write, project, monkeypatch):
    write({"main/.git": "", "main/lib/helper.py": "answer = lambda text: 'No'", "rc/.git": ""})
    write({"rc/bot.py": EDITABLE.format(str(project / "main/lib")) + BOT})
    monkeypatch.chdir("main")
    with pytest.raises(InputError, match="No module named 'helper' in"):
        score_file(project / "questions.jsonl", "exact_match", targets="../rc/bot.py:answer")
    (project / "rc/lib").mkdir()
    (project / "rc/lib/helper.py").write_text(HELPER)
    assert not failures(score_file(project / "questions.jsonl", "exact_match", targets="../rc/bot.py:answer"))


@pytest.mark.parametrize(
    ("files", "target"),
    [
        ({".git": "", "app/bot.py": BOT, "main/helper.py": HELPER}, "../app/bot.py:answer"),
        ({"main/app/bot.py": BOT, "main/helper.py": HELPER}, "app/bot.py:answer"),
        (
            {
                "main/.git": "",
                "main/a/.git": "gitdir: ../.git/modules/a",
                "main/a/bot.py": BOT,
                "main/helper.py": HELPER,
            },
            "a/bot.py:answer",
        ),
        (
            {"main/bot.py": BOT, "main/helper.py": HELPER, "data/a.txt": ""},
            evenhand.PythonTarget("bot.py:answer", "../data"),
        ),
        ({"rc/bot.py": BOT, "main/.venv/site-packages/helper.py": HELPER}, "../rc/bot.py:answer"),
    ],
)
def test_a_target_imports_its_own_project_and_what_is_installed(write, project, monkeypatch, files, target):
    write(files)
    monkeypatch.chdir("main")
    monkeypatch.syspath_prepend(project / "main/.venv/site-packages")
    assert not failures(score_file(project / "questions.jsonl", "exact_match", targets=target))
