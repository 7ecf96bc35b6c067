import json

import pytest

from tests.support.server import Say, agreeable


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
            check.measure("answer_relevance", answer, input="Why?")
    """)
    gate = ("ci", "--fail-on-regression", "--no-cache", "--json")
    missing = cli(*gate)
    assert (missing.code, "evenhand baseline save" in missing.err, server.calls) == (2, True, [])

    server.script({"reason": "private reason", "score": 9})
    assert cli("ci", "--no-cache").code == 0
    assert cli("baseline", "save").code == 0
    saved = (project / "evenhand-baseline.json").read_text()
    assert "private" not in saved
    assert len(json.loads(saved)["checks"]) == 8

    server.script({"score": 6})
    fallen = cli(*gate)
    assert (fallen.code, fallen.json["changes"]["verdict"]) == (1, "regressed")
    assert "fell from 0.90 to 0.60" in cli("report").out


def test_ci_with_no_money_is_inconclusive_and_with_a_low_score_fails(suite, server, cli):
    suite("def test_one(check): check.answer_relevance('Paris', input='Where?')")
    assert cli("ci", "--budget", 0).code == 3
    assert cli("baseline", "save").code == 3
    server.script({"score": 1})
    assert cli("ci").code == 1
    assert cli("ci", "--budget", -1).code == 2
