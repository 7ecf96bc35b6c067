"""No command writes over a file that it reads."""

from pathlib import Path

import pytest

from evenhand.jobs.causes.saved import write_causes

SUITE = """
targets: {bot: "run:run.json"}
judge: judge.json
files: [rows.jsonl]
metrics: [{checklist: items.json}]
"""


@pytest.mark.parametrize(
    "command",
    [
        "report run.json --output run.json",
        "report --baseline base.json --output base.json",
        "report --output evenhand-baseline.json",
        "runs export run.json run.json",
        "why run.json --output run.json",
        "why --causes causes.json --output causes.json",
        "run --output rows.jsonl",
        "run --output items.json",
        "run --output run.json",
        "run --output judge.json",
        "run --output evenhand-baseline.json",
        "run --baseline base.json --output base.json",
        "score rows.jsonl --judge judge.json --output judge.json",
        "score rows.jsonl --judge panel --output judge.json",
        "score rows.jsonl --target old=run:run.json:bot --output run.json",
        "score rows.jsonl --target http://127.0.0.1:1 --body @base.json --output base.json",
        "score rows.jsonl --labels base.json --output base.json",
        "compare rows.jsonl --target run:run.json --output run.json",
        "compare rows.jsonl --checklist items.json --output items.json",
        "rank rows.jsonl --judge judge.json --preferences judge.json",
        "audit rows.jsonl --judge judge.json --output judge.json",
        "grade rows.jsonl --checklist items.json --judge judge.json --output judge.json",
        "align rows.jsonl --judge judge.json --output judge.json",
        "label run:run.json --output run.json",
        "sample run:run.json --output run.json",
    ],
)
def test_an_output_that_is_an_input_is_refused(command, cli, monkeypatch):
    Path("pyproject.toml").write_text('[tool.evenhand.judges.panel]\njudges = ["local", "judge.json"]\n')
    Path("rows.jsonl").write_text('{"input": "Why?", "output": "a", "expected": "a", "model": "bot"}\n')
    Path("items.json").write_text('[{"id": "why", "description": "Says why"}]')
    write_causes({"wrong": "It is wrong."}, Path("causes.json"))
    Path("evals.yaml").write_text(SUITE)
    for name in ("base.json", "judge.json", "evenhand-baseline.json"):
        Path(name).write_text("{}")
    cli("score", "rows.jsonl", "--metric", "exact_match")
    cli("runs", "export", cli("runs", "--json").json["runs"][0]["id"], "run.json")
    Path("rows.jsonl").write_text('{"input": "Why?"}\n')
    monkeypatch.setattr("evenhand.jobs.suite.job.resolve_judge", lambda name: None)  # That file is no real judge.
    output = Path(command.split()[-1])
    before = output.read_bytes()
    ran = cli(*command.split())
    assert ran.code == 2 and output.read_bytes() == before
    assert "is also" in ran.err or "exists" in ran.err
