"""A run that did not finish, whose counts must not read as those of a whole."""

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
