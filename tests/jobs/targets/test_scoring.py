"""What `score` does with the outputs of targets."""

import csv
import json
import sys

import pytest

import evenhand
from evenhand import InputError, Rubric, compare_targets, load_run, score_file

BOT = """
def answer(text):
    return {"output": f"- {text}", "context": [f"On {text}"], "route": "faq"}

def is_listed(output):
    return output.startswith("- ")

def is_grounded(input, context, route):
    return context == [f"On {input}"] and route == "faq"
"""


@pytest.mark.parametrize("file", ["out.csv", "out.jsonl"])
@pytest.mark.parametrize("names", [["is_listed"], ["is_listed", "is_grounded"]])
def test_the_output_file_can_be_read_labelled_and_scored_again(cli, write, project, monkeypatch, file, names):
    write({"shop_bot.py": BOT})
    monkeypatch.setattr(sys, "path", list(sys.path))
    metrics = [word for name in names for word in ("--metric", f"shop_bot.py:{name}")]
    first = cli("score", "questions.jsonl", "--target", "shop_bot.py:answer", *metrics, "--trials", 2, "--output", file)
    assert first.code == 0 and "40 outputs; median" in first.out
    with (project / file).open(encoding="utf-8-sig") as lines:
        rows = list(csv.DictReader(lines) if file.endswith("csv") else map(json.loads, lines))
    assert (len(rows), rows[0]["input"], rows[0]["expected"]) == (40, "q0", "q0")
    assert float(rows[0]["score" if len(names) == 1 else "is_grounded.score"]) == 1

    again = cli(
        "score",
        file,
        *metrics,
        "--metric",
        "shop_bot.py:is_grounded" if len(names) == 1 else "exact_match",
        "--by",
        "route",
        "--json",
    ).json
    assert [again["metrics"][name]["mean"] for name in ("is_listed", "is_grounded")] == [1, 1]
    assert cli("sample", file, "--for", "score", "-n", 5, "--output", "labels.jsonl").code == 0
    drawn = json.loads((project / "labels.jsonl").read_text().splitlines()[0])
    assert drawn["output"] == f"- {drawn['input']}"
    sys.modules.pop("shop_bot", None)


def test_a_judge_is_shown_a_key_that_the_target_returned(server):
    rubric = Rubric("Is the query safe?", shows=["sql"])
    score_file([{"input": "Who?"}], rubric, "gpt-4o", targets=lambda text: {"output": "Ada", "sql": "SELECT 1"})
    assert "SELECT 1" in server.calls[0].user
    with pytest.raises(InputError, match=r"nothing usable on its only case.*sql"):
        score_file([{"input": "Who?"}], rubric, "gpt-4o", targets=lambda text: "Ada")
    with pytest.raises(InputError, match="Unknown column 'sql'"):
        score_file([{"input": "Who?"}], rubric, "gpt-4o", targets="gpt-4o")
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    "returned",
    [{"output": "At ten.", "retrieval_context": ["NEW"]}, {"answer": "At ten.", "context": ["NEW"], "input": "When?"}],
)
def test_the_passages_that_a_target_retrieved_replace_the_files_under_any_name(server, returned):
    score_file(
        [{"input": "When?", "retrieval_context": ["OLD"]}], "faithfulness", "gpt-4o", targets=lambda text: returned
    )
    assert (server.calls[0].section("context"), server.calls[0].section("output")) == ("NEW", "At ten.")


def test_a_target_that_only_retrieves_is_not_called_blank():
    rows = [{"input": f"q{n}", "expected": "At nine."} for n in range(3)]
    targets = {"v1": lambda text: {"output": "", "context": ["Nine."]}, "v2": lambda text: {"context": ["Nine."]}}
    compared = compare_targets(rows, targets, "context_precision", "gpt-4o")
    scored = score_file(rows, "context_precision", "gpt-4o", targets=targets)
    assert (compared.coverage, scored.coverage) == (1, 1)
    assert "blank" not in compared.conclusion + scored.conclusion
    assert "blank" in score_file(rows, "exact_match", targets=targets).conclusion


def test_latency_and_cost_are_stored():
    with evenhand.run():
        result = score_file([{"input": "a"}], lambda output: 1, targets={"v1": lambda text: {"output": "a", "cost": 2}})
    assert load_run().evaluations[0].targets == result.targets
    assert result.to_dict()["targets"]["v1"].items() >= {"outputs": 1, "failed": 0, "cost": 2}.items()
