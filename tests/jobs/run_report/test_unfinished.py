"""A run that did not finish, or whose gate had no verdict. Its report must not read as whole."""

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
    assert "(interrupted) scored 7 checks before it stopped" in cli("baseline", "save").err


def test_a_suite_that_lacks_its_baseline_leads_with_that(cli, project):
    (project / "echo.py").write_text("def answer(input): return input")
    (project / "evals.yaml").write_text("targets: {a: 'echo.py:answer'}\ncases: [{input: q, expect: {contains: q}}]")
    assert cli("run", "--fail-on-regression").code == 3
    assert "**The gate could not be decided. 1 of 1 case" in cli("report").out
