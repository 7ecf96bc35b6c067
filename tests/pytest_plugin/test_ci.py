import json
from pathlib import Path

import pytest

import evenhand
from harness.server import Say, agreeable


def test_the_estimate_counts_real_requests_and_learns_from_a_run(suite, server, cli, project):
    server.handler = lambda call: Say(agreeable(call), output_tokens=400)
    run = suite("""
        import os

        @pytest.mark.parametrize("n", range(3))
        def test_many(check, n):
            text = f"Answer {n} {os.environ.get('RELEASE')}"
            panel = evenhand.ConsensusJudge(["gpt-4o", "gpt-4o-mini"])
            check.hallucination(text, judge=panel, repeats=2)
            check.compare("Why?", text, "No")
            with evenhand.run(budget=1):
                assert evenhand.score("answer_relevance", text, "Why?").passed
            check.answer_relevance("The same every time", input="Why?")
    """)
    first = cli("estimate", "--json", "-n2").json
    assert (first["calls"], first["cached"], first["tests"]) == (22, 2, 3)
    assert {name: line["calls"] for name, line in first["by_metric"].items()} == {
        "hallucination": 12,
        "pairwise": 6,
        "answer_relevance": 4,
    }
    assert not server.calls
    assert cli("runs", "--json").json["runs"] == []

    assert run().returncode == 0
    assert len(server.calls) == 22
    assert server.bill <= first["at_most"]

    server.calls, server.bill = [], 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RELEASE", "two, with a longer name")
        second = cli("estimate", "--json").json
        run()
    assert second["calls"] == len(server.calls) == 21
    assert second["expected"] == pytest.approx(server.bill, rel=0.15)


def test_the_estimate_names_unpriced_models_and_says_that_the_tests_run(suite, cli):
    suite("def test_one(check): check.hallucination('Paris')")
    ran = cli("estimate", "--judge", "openai:qwen3-32b")
    assert "No price is known for openai:qwen3-32b" in ran.out
    assert "own code does run" in ran.err


def test_the_gate_from_no_baseline_to_a_regression(suite, server, cli, project):
    suite("""
        @pytest.mark.parametrize("answer", [f"private answer {n}" for n in range(8)])
        def test_answers(check, answer):
            check.measure("answer_relevance", answer, input=f"Why {answer}?")
    """)
    gate = ("ci", "--fail-on-regression", "--no-cache", "--json")
    server.script({"reason": "private reason", "score": 9})
    missing = cli(*gate)
    assert (missing.code, len(server.calls), cli("report").code) == (2, 8, 0)
    for options in ([], ["--no-texts"]):
        assert "**The gate could not be decided, as there was no baseline. 8 checks" in cli("report", *options).out
    assert 'errors="1"' in cli("report", "--format", "junit").out
    assert cli(*missing.err.rpartition(": evenhand ")[2].split()).code == 0
    saved = (project / "evenhand-baseline.json").read_text()
    assert "private" not in saved
    assert len(json.loads(saved)["checks"]) == 8

    server.script({"score": 6})
    fallen = cli(*gate)
    assert (fallen.code, fallen.json["changes"]["verdict"]) == (1, "regressed")
    assert "fell from 0.90 to 0.60" in cli("report").out
    ungated = cli("ci", "--no-cache")
    assert ungated.code == 0 and "Without --fail-on-regression, this does not" in " ".join(ungated.out.split())
    assert fallen.err.splitlines()[-1].startswith("Failed: answer_relevance fell")
    assert "earlier baseline: answer_relevance fell from 0.90 to 0.60" in " ".join(cli("baseline", "save").out.split())
    assert cli("baseline", "save", "--json").json["regression"] is None


def test_an_excused_failure_does_not_hide_the_checks_after_it(suite, cli, monkeypatch):
    suite("""
        import os

        def test_many(check):
            for n in range(40):
                check.measure("exact_match", "a", input=f"Many {n}?", expected="a")

        def test_two(check):
            check.exact_match(os.environ.get("FIRST", "a"), input="First?", expected="a")
            check.exact_match("a", input="Second?", expected="a")
    """)
    cli("ci")
    cli("baseline", "save")
    monkeypatch.setenv("FIRST", "b")
    newly = cli("ci", "--fail-on", "new")
    assert (newly.code, newly.err.splitlines()[-1]) == (1, "Failed: 1 test newly failed.")
    cli("baseline", "save")
    excused = cli("ci", "--fail-on", "new")
    assert excused.code == 3
    assert excused.err.splitlines()[-1] == "Inconclusive: tests failed before they reached 1 of the baseline's checks."


def test_bad_settings_and_a_broken_import_are_bad_input(suite, cli):
    suite("def test_one(check): check.hallucination('Paris', judge='openai:')")
    ran = cli("ci")
    assert (ran.code, evenhand.load_run().info.status) == (2, "failed") and "ollama:MODEL" in ran.err
    assert "could not be decided, as the settings were bad" in cli("report").out
    suite("import no_such_module")
    assert (cli("ci").code, evenhand.load_run().info.status) == (2, "failed")


def test_many_new_tests_pass_the_gate_only_if_they_assert(suite, cli):
    old = """
        @pytest.mark.parametrize("n", range(12))
        def test_old(check, n):
            check.measure("exact_match", "a", input=f"Old {n}?", expected="a")
    """
    new = """
        @pytest.mark.parametrize("n", range(13))
        def test_new(check, n):
            check.CALL"a", input=f"New {n}?", expected="a")
    """
    suite(old)()
    cli("baseline", "save")
    for call, code in (("exact_match(", 0), ('measure("exact_match", ', 3)):
        suite(old + new.replace("CALL", call))
        assert cli("ci", "--fail-on-regression").code == code


def test_ci_with_no_money_is_inconclusive_and_with_a_low_score_fails(suite, server, cli):
    suite("def test_one(check): check.answer_relevance('Paris', input='Where?')")
    assert cli("ci", "--budget", 0).code == 3
    assert cli("baseline", "save").code == 3
    server.script({"score": 1})
    assert cli("ci", "--name", "nightly").code == 1
    listed = cli("runs", "--json").json["runs"][0]
    assert (listed["name"], listed["conclusion"]) == ("nightly", "1 test failed; 1 check: 1 failed.")
    assert cli("ci", "--budget", -1).code == 2


def test_vanished_checks_are_inconclusive_unless_they_were_left_out_on_purpose(suite, cli, project, monkeypatch):
    source = """
        import os, pytest

        @pytest.mark.skipif("SKIP" in os.environ, reason="No key")
        @pytest.mark.parametrize("text", ["a b", "c::d", "e/f"])
        def test_many(check, text):
            check.exact_match(text, expected=text)
            check.exact_match(text, expected=text, name="again")

        def test_one(check):
            check.exact_match("a", expected="a")
    """
    suite(source)
    for name in ("test_b.py", "test_c.py"):
        (project / "more").mkdir(exist_ok=True)
        (project / "more" / name).write_text("def test_b(check): check.exact_match('b', expected='b')")
    assert (cli("ci").code, cli("baseline", "save").code) == (0, 0)

    def gate(*arguments):
        ran = cli("ci", "--fail-on-regression", "--json", *arguments)
        return ran.code, ran.json["changes"]["expected"]

    assert gate("-k", "not many", "-n1", "--ignore=more/test_b.py", "--ignore-glob=*_c.py") == (0, 1)
    assert gate("test_app.py::test_many[c::d]", "./more/") == (0, 4)
    monkeypatch.setenv("SKIP", "1")
    assert gate("test_app.py") == (3, 7)
    assert "only 1 of the baseline's 7 checks" in cli("report").out


def test_fail_on_new_lets_through_only_what_failed_in_the_same_way_before(suite, cli, project, monkeypatch):
    suite("""
        import os

        LATER = "LATER" in os.environ

        @pytest.mark.parametrize("text", ["private"])
        def test_known_assertion(text):
            assert text == ""

        def test_known_check(check):
            check.exact_match("a", expected="b")

        def test_new_check(check):
            check.exact_match("b" if LATER else "a", expected="a")

        def test_new_exception():
            raise KeyError if LATER else ValueError

        def test_mended_check_and_new_assertion(check):
            check.exact_match("a" if LATER else "b", expected="a")
            assert False
    """)
    assert (cli("ci", "--fail-on", "new").code, cli("baseline", "save").code) == (2, 0)
    assert "private" not in (project / "evenhand-baseline.json").read_text()
    same = cli("ci", "--fail-on", "new")
    assert same.code == 0 and "4 tests failed as in the baseline, and none newly." in same.err
    assert cli("ci", "--fail-on-regression").code == 1
    monkeypatch.setenv("LATER", "1")
    later = cli("ci", "--fail-on", "new", "--json")
    new = [test.partition("::test_")[2] for test in later.json["changes"]["newly_failing_tests"]]
    assert (later.code, new) == (1, ["mended_check_and_new_assertion", "new_check", "new_exception"])
    assert later.json["conclusion"] == "3 tests newly failed, and 2 tests failed as in the baseline."

    cli("baseline", "save")
    assert cli("report", "--json").json == later.json
    assert cli("runs", "--json").json["runs"][0]["conclusion"] == later.json["conclusion"]
    now = cli("report", "--baseline", "evenhand-baseline.json", "--json").json["conclusion"]
    assert "and none newly. The run's own verdict was another" in now and now.endswith(later.json["conclusion"])


def test_plain_pytest_keeps_its_baseline_and_counts_tests_as_pytest_does(suite, cli, monkeypatch):
    run = suite("""
        import os

        def quality(output):
            return float(output)

        @pytest.fixture
        def broken():
            raise OSError

        @pytest.mark.parametrize("n", range(6))
        def test_scored(check, n):
            check.score(quality, os.environ.get("SCORE", "1"), input=f"Q{n}")

        def test_unjudged(check):
            check.score(quality, os.environ.get("WORD", "1"))

        def test_with_a_broken_fixture(broken):
            pass
    """)
    run()
    cli("baseline", "save")
    assert cli("report", "--json").json["changes"] is None  # It had none, and is not compared with itself.
    monkeypatch.setenv("SCORE", "0")
    monkeypatch.setenv("WORD", "none")
    gated = cli("ci", "--fail-on", "new", "--tb=no")
    assert "7 failed, 1 error" in gated.out
    assert "8 tests failed: 6 newly" in gated.err and "pytest lists 1 of them under errors." in gated.err
    assert "7 failed, 1 error" in run().stdout
    Path("evenhand-baseline.json").unlink()
    report = cli("report", "--json").json
    assert report["changes"]["verdict"] == "regressed" and report["changes"]["baseline"]["is_own"]
    assert (report["changes"]["failed_tests"], report["changes"]["unjudged_tests"]) == (7, 1)
    assert report["summaries"][0]["conclusion"].startswith("7 tests failed (1 unscored) and 1 test had an")


def test_ci_gates_each_slice_and_a_later_report_agrees(suite, cli, monkeypatch):
    suite("""
        import os

        def quality(output):
            return float(output)

        @pytest.mark.parametrize("n", range(12))
        @pytest.mark.parametrize(("topic", "later"), [("Billing", "0.2"), ("Shipping", "0.9"), (None, "0.9")])
        def test_answers(check, topic, later, n):
            check.measure(quality, later if "LATER" in os.environ else "0.65", metadata={"Topic": topic})
    """)
    typo = cli("ci", "--by", "topics")
    assert (typo.code, "Did you mean 'Topic'?" in typo.err, cli("report").code) == (2, True, 0)
    cli("baseline", "save")
    monkeypatch.setenv("LATER", "1")
    ran = cli("ci", "--fail-on-regression", "--by", "topic", "--json")
    assert (ran.code, ran.json["changes"]["metrics"][0]["regressed"]) == (1, False)
    assert [each["value"] for each in ran.json["changes"]["slices"] if each["regressed"]] == ["Billing"]
    assert [each["value"] for each in ran.json["slices"]] == ["Billing", "Shipping", None]
    assert "**Regression: quality where Topic is Billing fell from 0.65 to 0.20" in cli("report").out
    cli("baseline", "save")
    assert cli("report", "--max-drop", 0.1, "--json").json["changes"]["verdict"] == "regressed"


def test_fail_on_new_does_not_hide_another_plugins_failure(suite, cli, project, monkeypatch):
    suite("""
        def test_known(check): check.exact_match('a', expected='b')
        def test_good(check): check.exact_match('a', expected='a')
    """)
    (project / "conftest.py").write_text(
        "import os, pytest\n\n@pytest.hookimpl(wrapper=True)\ndef pytest_runtestloop(session):\n"
        "    result = yield\n    session.testsfailed += 'UNDER_FLOOR' in os.environ\n    return result\n"
    )
    assert (cli("ci").code, cli("baseline", "save").code, cli("ci", "--fail-on", "new").code) == (1, 0, 0)
    monkeypatch.setenv("UNDER_FLOOR", "1")
    assert cli("ci", "--fail-on", "new").code == 1


def test_saving_a_part_of_the_suite_keeps_the_rest_of_the_baseline(suite, cli, project, monkeypatch):
    source = """
        import os

        def quality(output):
            return float(output)

        @pytest.mark.parametrize("n", range(8))
        def test_many(check, n):
            check.measure(quality, os.environ.get("SCORE", "0.9"))

        def test_one(check):
            check.measure(quality, "1")
    """
    suite(source)
    assert (cli("ci").code, cli("baseline", "save").code) == (0, 0)
    cli("ci", "-k", "one")
    assert "Kept 8 checks that did not run" in cli("baseline", "save", "--prune").out
    (project / "rows.csv").write_text("output,expected\na,a\n")
    cli("score", "rows.csv", "--metric", "exact_match")
    assert cli("baseline", "save", "--json").json["kept"] == 9
    monkeypatch.setenv("SCORE", "0.1")
    assert cli("ci", "--max-drop", 0.05).code == 1
    assert "is ruled out" not in cli("report").out

    suite(source.replace("check.measure(quality, os", "raise OSError; check.measure(quality, os"))
    cli("ci")
    assert cli("baseline", "save", "--prune", "--json").json["removed"] == 0

    suite(source.replace("range(8)", "range(2)"))
    cli("ci")
    assert "add --prune" in cli("baseline", "save").out
    assert cli("baseline", "save", "--prune", "--json").json["removed"] == 6


@pytest.mark.parametrize("options", ["", "-p evenhand -p xdist -n 2"])
def test_the_estimate_works_where_pytest_loads_no_plugin_by_itself(suite, cli, monkeypatch, options):
    suite("def test_one(check): check.hallucination('Paris')")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", options)
    assert cli("estimate", "--json").json["calls"] == 1


def test_ci_says_that_a_fitted_cascade_asks_only_its_strong_judge(suite, server, cli, project):
    suite("def test_one(check): check.answer_relevance('Paris', input='Where?')")
    with (project / "pyproject.toml").open("a") as settings:
        settings.write('\n[tool.evenhand.judges.fitted]\ncheap = "gpt-4o-mini"\nstrong = "gpt-4o"\nagreement = 0.9\n')
    ran = cli("ci", "--judge", "fitted", "--json")
    assert [call.model for call in server.calls] == ["gpt-4o"]
    assert "only its strong judge" in str(ran.json["summaries"][0]["notes"])
    assert "only its strong judge" in ran.err


def test_tests_that_crash_before_their_checks_are_a_fall_in_the_history(suite, cli, monkeypatch):
    run = suite("""
        import os

        @pytest.mark.parametrize("n", range(30))
        def test_many(check, n):
            assert n < 3 or "BROKEN" not in os.environ
            check.exact_match("a", expected="a", input=f"Question {n}")
    """)
    assert run("--evenhand-name", "nightly").returncode == 0
    monkeypatch.setenv("BROKEN", "1")
    cli("ci", "--name", "nightly", "--tb=no")
    history = cli("history", "nightly", "--json").json
    assert [each["metrics"]["exact_match"]["mean"] for each in history["runs"]] == [1, 1]
    assert [each["metric"] for each in history["drift"]] == ["tests passed"]


def test_a_run_that_stopped_at_an_excused_failure_does_not_pass(suite, cli):
    suite("""
        def test_many(check):
            for n in range(40):
                check.measure("exact_match", "a", input=f"Many {n}?", expected="a")

        def test_known():
            assert False

        def test_last(check):
            check.exact_match("a", input="Last?", expected="a")
    """)
    cli("ci")
    cli("baseline", "save")
    stopped = cli("ci", "--fail-on", "new", "-x", "--json")
    headline = "Inconclusive: pytest stopped early, so some tests did not run."
    assert (stopped.code, stopped.json["conclusion"]) == (3, headline)
    assert (stopped.json["changes"]["vanished"], stopped.json["changes"]["not_reached"]) == ([], 1)
    assert "stopped early" in evenhand.load_run().checks.conclusion
