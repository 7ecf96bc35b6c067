import pytest

from harness.server import Say, agreeable


def test_failures_show_at_the_users_line_and_unjudged_reads_differently(suite, server, cli):
    def judge(call):
        if call.section("output") == "refused":
            return Say("No.", finish="refusal")
        if call.section("output") == "rude":
            return {"reason": f"{call.model} found it rude.", "score": 2}
        return agreeable(call)

    server.handler = judge
    ran = suite("""
        POLITE = evenhand.Rubric("Polite?")
        PANEL = evenhand.ConsensusJudge(["gpt-4o", "gpt-4o-mini"])

        def test_every_metric(check):
            check.hallucination("Paris", context=["Paris is big."], threshold=0.8)
            check.faithfulness("Paris", context="Paris is big.")
            check.answer_relevance("Paris", input="Where?")
            check.answer_correctness("Paris", expected="Paris")
            check.summarization("Big.", input="Paris is big.")
            check.trajectory_goal_completion([{"role": "user", "content": "Go"}])
            check.exact_match("Paris", expected="Paris")
            check.compare("Where?", "In Paris", "Here")
            assert check.measure(POLITE, "rude").score == 0.2

        @pytest.mark.asyncio
        async def test_async(check):
            await check.ahallucination("Rome")
            check.hallucination("Oslo")

        def test_low(check):
            check.score(metric=POLITE, output="rude", judge=PANEL)

        def test_lost(check):
            check.compare("Where?", "Here", "In Paris", winner=("a", "tie"))

        def test_unjudged(check):
            try:
                check.measure(POLITE, "refused")
            except Exception:
                pass
    """)("-v")
    out = ran.stdout
    assert "3 failed, 2 passed" in out
    assert '>       check.score(metric=POLITE, output="rude", judge=PANEL)' in out
    assert "Polite? scored 0.20, under the threshold of 0.7." in out
    assert "openai:gpt-4o-mini: 0.20 (fail). gpt-4o-mini found it rude." in out
    assert "The verdict is b, not a or tie." in out
    assert "test_unjudged UNSCORED" in out
    assert "The model refused" in out
    assert "evenhand/" not in out.partition("FAILURES")[2]
    assert "14 checks: 10 passed, 2 failed, 1 measured, 1 unscored. Coverage 93%." in out
    assert cli("report", "--json").json["usage"]["spent"] == pytest.approx(server.bill)


def test_four_workers_share_one_budget_and_one_record(suite, server, cli):
    server.latency = 0.05
    server.script(Say({"score": 9}, output_tokens=500))
    ran = suite("""
        @pytest.mark.parametrize("n", range(20))
        def test_check(check, n):
            check.answer_relevance(f"Answer {n}", input="Why?")

        @pytest.mark.parametrize("n", range(10))
        def test_direct(n, tmp_path, monkeypatch):
            monkeypatch.chdir(tmp_path)
            assert evenhand.OpenAIJudge("gpt-4o").score("answer_relevance", f"Direct {n}", "Why?")
    """)("-n4", "--evenhand-budget", "0.1")
    report = cli("report", "--json").json
    assert 0.07 < server.bill <= 0.1
    assert report["usage"]["spent"] == pytest.approx(server.bill)
    assert len(report["checks"]) == 30
    assert f"{30 - len(server.calls)} failed, {len(server.calls)} passed" in ran.stdout
    assert len(cli("runs", "--json").json["runs"]) == 1


def test_a_killed_worker_loses_no_finished_result_and_blocks_nobody(suite, server, cli):
    server.handler = lambda call: Say({"score": 9}, delay=30 * (call.section("output") == "hangs"))
    run = suite("""
        import os, threading

        def test_dies(check):
            check.answer_relevance("finished", input="Why?")
            threading.Timer(0.5, os.kill, [os.getpid(), 9]).start()
            check.answer_relevance("hangs", input="Why?")

        def test_later(check):
            check.answer_relevance("later", input="Why?")
    """)
    # The dead worker's hold leaves too little for another call, and must not be waited for.
    ran = run("-n1", "--evenhand-budget", "0.04")
    assert "crashed" in ran.stdout
    assert {check["output"]: check["score"] for check in cli("report", "--json").json["checks"]} == {
        "finished": 0.9,
        "later": None,
    }
    assert run("-k", "later", "--evenhand-budget", "0.04").returncode == 0


def test_a_bad_option_stops_pytest_before_any_test(suite, server):
    run = suite("def test_one(check): check.hallucination('Paris')")
    for option, cause in (("--evenhand-budget=-1", "budget"), ("--evenhand-profile=cii", "Unknown profile")):
        ran = run(option)
        assert (ran.returncode, cause in ran.stdout + ran.stderr) == (2, True)
    assert not server.calls


def test_an_unrelated_suite_gets_no_output_files_or_imports(suite, project):
    ran = suite("""
        import sys

        def test_light():
            loaded = {name for name in sys.modules if name.startswith(("evenhand", "pydantic", "numpy", "openai"))}
            assert loaded == {"evenhand", "evenhand.core", "evenhand.core.host", "evenhand.pytest_plugin"}
    """)("-q")
    assert ran.returncode == 0
    assert "evenhand" not in ran.stdout
    assert not (project / ".evenhand").exists()


def test_a_flaky_test_that_passes_on_a_rerun_is_one_passed_check(suite, cli):
    ran = suite("""
        answers = iter(["wrong", "right"])

        @pytest.mark.flaky(reruns=1)
        def test_answer(check):
            check.exact_match(next(answers), expected="right")
    """)()
    assert ran.returncode == 0 and "1 check: 1 passed." in ran.stdout
    assert [each["score"] for each in cli("report", "--json").json["checks"]] == [1]


def test_an_unrelated_pool_opens_no_run_though_evenhand_is_imported(suite, project):
    run = suite("""
        import multiprocessing
        from concurrent.futures import ProcessPoolExecutor
        from tests.support.wrappers import changed_methods
        from evenhand import score

        def test_pools():
            with ProcessPoolExecutor(1) as executor, multiprocessing.get_context("spawn").Pool(1) as pool:
                assert list(executor.map(abs, [-1])) == pool.map(abs, [-1]) == [1]
            assert not changed_methods()
    """)
    (project / "pyproject.toml").write_text("[tool.evenhand]\nbugdet = 1\n")
    ran = run("-q")
    assert ran.returncode == 0 and "evenhand" not in ran.stdout
    assert not (project / ".evenhand").exists()


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_pools_that_judge_before_the_suite_has_are_capped_with_no_wrapper(suite, project, server, cli, workers):
    server.script(Say({"score": 8}, output_tokens=1000))
    run = suite("""
        from tests.support.wrappers import changed_methods
        from tests.support.workers import START_METHODS, perform

        def test_pools():
            for method in START_METHODS:
                perform((("pool", method), [method]))
            assert not changed_methods()
    """)
    (project / "pyproject.toml").write_text("[tool.evenhand]\nbudget = 0.06\n")
    ran = run(workers)
    assert ran.returncode == 0 and 0.03 < server.bill <= 0.06
    assert f"Spent ${server.bill:.4f} of $0.0600" in ran.stdout
    assert [each["status"] for each in cli("runs", "--json").json["runs"]] == ["done"]


def test_a_key_in_a_tests_parameter_reaches_no_record(suite, project, cli, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "Zq7Lk-4fT9xQ2mVb7LcZ81hYw0-Pd3Rs6Nu5Ge")
    suite("""
        import os

        @pytest.mark.parametrize("token", [os.environ["SHOP_API_KEY"]])
        def test_signs_in(check, token):
            check.score("exact_match", "no", expected="yes")
    """)()
    report = cli("report", "--json")
    assert len(report.json["tests"]["failures"]) == len(report.json["checks"]) == 1 and key not in report.out
    assert not any(key.encode() in path.read_bytes() for path in (project / ".evenhand").rglob("*") if path.is_file())
