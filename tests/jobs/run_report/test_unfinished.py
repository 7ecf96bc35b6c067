"""A run that did not finish, or whose gate had no verdict. Its report must not read as whole."""

import json

import pytest

import evenhand


def test_an_interrupted_run_has_no_coverage_and_no_whole(cli, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), evenhand.run():
        patch.setattr("evenhand.jobs.score.job.ScoresTally.scores", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            evenhand.score_file([{"output": "a", "expected": "a"}] * 7, "exact_match")
        raise KeyboardInterrupt
    for options in ([], ["--no-texts"], ["--format", "junit"]):
        report = cli("report", *options).out
        assert "7 scored so far" in report and "7 of 7" not in report and "100.0%" not in report
    assert cli("report", "--json").json["coverage"] is None
    assert evenhand.load_run().evaluations[0].coverage is None
    assert '"coverage": 1' not in json.dumps(cli("report", "--json").json)
    assert '"conclusive": true' not in json.dumps(cli("report", "--json").json)
    assert "(interrupted) scored 7 checks before it stopped" in cli("baseline", "save").err


def test_a_job_that_broke_off_is_inconclusive_though_its_run_and_single_checks_ended_well(cli, monkeypatch):
    with monkeypatch.context() as patch, evenhand.run():
        evenhand.score("exact_match", "a", expected="a")
        patch.setattr("evenhand.jobs.score.job.ScoresTally.scores", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            evenhand.score_file([{"output": "a", "expected": "a", "topic": "t"}] * 7, "exact_match")
    found = {each.kind: each for each in evenhand.load_run().evaluations}
    assert found["checks"].conclusive and not found["scores"].conclusive
    assert found["scores"].conclusion.endswith("no random sample.")
    assert [each["conclusive"] for each in cli("report", "--json", "--by", "topic").json["slices"]] == [False]
    assert "one of its jobs did not finish" in cli("baseline", "save").err


def test_a_suite_that_lacks_its_baseline_leads_with_that(cli, project):
    (project / "echo.py").write_text("def answer(input): return input")
    (project / "evals.yaml").write_text("targets: {a: 'echo.py:answer'}\ncases: [{input: q, expect: {contains: q}}]")
    assert cli("run", "--fail-on-regression").code == 3
    assert "**The gate could not be decided. 1 of 1 case" in cli("report").out


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize("kind", ["compare", "rank", "grade"])
def test_no_kind_of_unfinished_job_has_a_coverage(server, cli, monkeypatch, kind):
    answers = [{"input": f"Q{n}", "model": name, "output": name, "expected": "x"} for n in range(5) for name in "xy"]
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    checklist = evenhand.Checklist([{"id": "greets", "description": "Greets"}])
    jobs = {
        "compare": lambda: evenhand.compare_targets(answers, metrics="exact_match"),
        "rank": lambda: evenhand.rank_models(answers, judge=lambda *texts: "tie"),
        "grade": lambda: evenhand.grade_file([{"messages": chat}], checklist, judge="gpt-4o-mini"),
    }
    monkeypatch.setattr("evenhand.llm.gateway.journal.EvaluationRecorder.finish", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        jobs[kind]()
    [unfinished] = evenhand.load_run().evaluations
    assert list(unfinished.cases) and unfinished.coverage is None
    assert cli("report", "--json", "--no-texts").json["summaries"][0]["coverage"] is None
