"""evenhand leaves the user's process as it was, and works beside the libraries that do not."""

import os
import subprocess
import sys
from textwrap import dedent

import pytest

from harness.server import Say
from tests.support.scripts import run_script, with_test_helpers

# Sentry imports every library that it can trace. These take seconds, and no call here uses them.
NOT_INSTALLED = ["anthropic", "botocore", "fastapi", "google.genai", "huggingface_hub", "sqlalchemy", "starlette"]
TRACERS = {
    "sentry": f"import sys; sys.modules.update(dict.fromkeys({NOT_INSTALLED})); sentry_sdk.init()",
    "opentelemetry": "from opentelemetry.instrumentation.threading import ThreadingInstrumentor\n"
    "ThreadingInstrumentor().instrument()",
}
# Two requests at once, each of which judges in a thread, a timer and a pool, and must see its own trace there.
SERVE = """
    import threading
    from concurrent.futures import ThreadPoolExecutor

    import evenhand
    import sentry_sdk
    from opentelemetry import context
    from tests.support.workers import judge

    def trace_label():
        return context.get_value("request") if TRACER == "opentelemetry" else sentry_sdk.get_isolation_scope()._name

    def handle(name, budget, pool):
        context.attach(context.set_value("request", name))
        sentry_sdk.get_isolation_scope()._name = name
        seen = []
        def work(text):
            seen.append((judge(name + text), trace_label()))
        with evenhand.run(budget=budget):
            for thread in (threading.Thread(target=work, args=["1"]), threading.Timer(0, work, ["2"])):
                thread.start()
                thread.join()
            pool.submit(work, "3").result()
        return seen

    def serve():
        with ThreadPoolExecutor(2) as requests, ThreadPoolExecutor(1) as pool:
            poor, rich = requests.submit(handle, "poor", 0, pool), requests.submit(handle, "rich", 1, pool)
            return poor.result(), rich.result()

    def check_serving():
        assert serve() == ([(None, "poor")] * 3, [(0.8, "rich")] * 3)
        with evenhand.run(budget=1) as run:
            assert evenhand.score_file([{"output": "A row"}], evenhand.Rubric("Polite?"), "gpt-4o").coverage == 1
        assert run.usage.calls == 1
"""
OPEN_A_REQUESTS_RUN = """
    def open_a_run():
        with evenhand.run(budget=1):
            judge("First")
    with ThreadPoolExecutor(1) as early:
        early.submit(open_a_run).result()
"""


@pytest.mark.parametrize("under_pytest", [False, True], ids=["script", "pytest"])
@pytest.mark.parametrize("first", ["tracer", "evenhand"])
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_tracer_and_the_budgets_both_reach_threads_whichever_starts_first(project, tracer, first, under_pytest):
    start = [TRACERS[tracer]] if first == "tracer" else [OPEN_A_REQUESTS_RUN, TRACERS[tracer]]
    parts = [f"TRACER = {tracer!r}", SERVE, *start]
    if not under_pytest:
        run_script(*parts, "check_serving()")
        return
    test = "def test_it(check):\n    check_serving()\n    check.hallucination('Paris', judge='gpt-4o')"
    (project / "test_app.py").write_text("\n".join(map(dedent, [*parts, test])))
    command = [sys.executable, "-m", "pytest", "-p", "evenhand.pytest_plugin", "-W", "error::pytest.PytestWarning"]
    environment = with_test_helpers() | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": ""}
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 0, ran.stdout


def test_importing_changes_nothing_in_the_process(project):
    run_script("""
        import atexit, gc, logging, os, signal, sys, threading, warnings
        from tests.support.wrappers import changed_methods

        hooks = []
        def watch(owner, name):
            original = getattr(owner, name)
            def watched(*args, **kwargs):
                hooks.append(sys._getframe(1).f_globals["__name__"])
                return original(*args, **kwargs)
            setattr(owner, name, watched)
        watch(atexit, "register")
        if hasattr(os, "register_at_fork"):
            watch(os, "register_at_fork")

        def state():
            return (
                dict(os.environ), list(sys.path), threading.enumerate(), gc.get_threshold(), sys.getswitchinterval(),
                signal.getsignal(signal.SIGINT), sys.excepthook, threading.excepthook, warnings.formatwarning,
                list(logging.root.handlers), os.listdir(),
            )

        before = state()
        from evenhand import *
        import evenhand.testing
        assert state() == before
        assert not changed_methods()
        # The list of secrets renews a lock of its own after a fork, and does nothing else.
        assert {module for module in hooks if module.startswith("evenhand")} <= {"evenhand.core.secrets"}
    """)


@pytest.mark.skipif(os.name == "nt", reason="gevent's selectors need POSIX")
def test_under_gevent_every_call_works_and_the_hosts_greenlets_are_in_no_loop(server):
    server.script(Say({"score": 8}, output_tokens=1000, delay=0.05))
    run_script("""
        from gevent import monkey; monkey.patch_all()
        import asyncio, gevent, evenhand
        from tests.support.workers import judge

        async def from_the_users_own_loop():
            return (await evenhand.ascore(evenhand.Rubric("Polite?"), "Awaited", judge="gpt-4o")).score

        def handle(name, budget):
            with evenhand.run(budget=budget) as run:
                return [judge(name + text) for text in "12"], run.usage.calls

        def nested(output):
            assert asyncio._get_running_loop() is None
            return judge(output)

        assert asyncio.run(from_the_users_own_loop()) == 0.8
        assert [judge(text) for text in "abc"] == [0.8] * 3
        assert asyncio._get_running_loop() is None
        requests = [gevent.spawn(handle, name, budget) for name, budget in (("x", 1), ("y", 0), ("z", 1))]
        assert [each.get() for each in requests] == [([0.8, 0.8], 2), ([None, None], 0), ([0.8, 0.8], 2)]
        assert evenhand.score_file([{"output": "One"}, {"output": "Two"}], nested).coverage == 1
    """)
    assert len(server.calls) == 10 and server.most_in_flight > 1
