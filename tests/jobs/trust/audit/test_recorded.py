import csv
import json

import numpy as np
import pytest
from scipy.stats import spearmanr

from evenhand import audit_judges, load_run
from evenhand.jobs.stored_runs import StoredRun
from evenhand.jobs.trust.audit.rules import VoteTable
from evenhand.jobs.trust.audit.selection import select
from evenhand.llm.gateway import current_run


def pairs(count=24):
    """Output a is always the longer, and people prefer it half the time."""
    return [
        {"id": n, "instruction": f"q{n}", "output_a": "longer", "output_b": "short", "label": "ab"[n % 2]}
        for n in range(count)
    ]


def verdicts(judge, pick, count=24):
    return [
        {"id": n, "judge": judge, "order": order, "winner": pick(n, order)}
        for n in range(count)
        for order in ("ab", "ba")
    ]


RIGHT = verdicts("right", lambda n, order: "ab"[n % 2])


@pytest.fixture
def audit(cli, save):
    def run(labels, rows, *options):
        return cli("audit", save("labels.csv", labels), "--verdicts", save("verdicts.jsonl", rows), *options)

    return run


def test_each_kind_of_bias_shows_in_its_own_figure(audit):
    rows = RIGHT + verdicts("first", lambda n, order: order[0]) + verdicts("wordy", lambda n, order: "a")
    found = audit(pairs(), rows, "--json").json
    names = ("accuracy", "kappa", "consistency", "first_slot_rate", "length_bias")
    assert {judge: [each[name] for name in names] for judge, each in found["judges"].items()} == {
        "right": [1, 1, 1, 0.5, 0],
        "first": [0.5, 0, 0, 1, 0],
        "wordy": [0.5, 0, 1, 0.5, 0.5],
    }
    assert found["judges"]["right"]["intervals"]["accuracy"][0] < 0.9
    assert (found["recommended"]["judges"], found["recommended"]["weights"]) == (["right"], [1])
    assert found["disagreements"][0]["verdicts"] == {"first": "tie", "right": "b", "wordy": "a"}


@pytest.mark.parametrize("options", [(), ("--where", "topic=x", "--sample", "6")])
def test_a_filter_on_the_verdicts_is_told_and_so_is_what_a_sample_was_drawn_from(options, audit, cli):
    labels = [row | {"topic": "xy"[row["id"] // 12]} for row in pairs()]
    rows = [row | {"prompt": prompt} for row in RIGHT for prompt in ("plain", "rules")]
    found = audit(labels, rows, "--where", "prompt=plain", "--json", *options).json
    assert found["selection"]["verdicts_where"] == {"prompt": ["plain"]}
    assert "only the verdicts where prompt is 'plain'" in found["notes"][0] and "'plain'" in cli("report").out
    bare = cli("report", "--no-texts", "--json")
    assert "plain" not in bare.out and "A filter chose which recorded verdicts" in bare.json["conclusion"]
    assert ("a sample of 6 of the 12 rows that met the filter" in bare.json["conclusion"]) == bool(options)


def test_a_judge_no_better_than_guessing_is_not_put_forward(audit):
    out = audit(pairs(), verdicts("wordy", lambda n, order: "a")).out
    assert "No judge here does better" in out and "[tool.evenhand.judges" not in out


def test_a_win_and_a_tie_count_three_quarters_as_in_a_ranking(audit):
    rows = verdicts("wary", lambda n, order: "tie" if order == "ba" else "ab"[n % 2])
    found = audit(pairs(), rows, "--json").json
    assert found["judges"]["wary"]["verdict_accuracy"] == pytest.approx(found["recommended"]["accuracy"]) == 0.75
    assert "with a tie half right" in found["conclusion"] and "agrees" not in found["conclusion"]


def test_a_lenient_judge_is_described_by_both_its_errors(audit):
    labels = [{"id": n, "label": "yes" if n < 50 else "no"} for n in range(100)]
    rows = [{"id": n, "judge": "soft", "score": int(n < 80)} for n in range(100)]
    found = audit(labels, rows, "--json").json
    assert "passing 60% of bad answers and failing 0% of good ones" in found["conclusion"]
    assert found["judges"]["soft"]["confusion"] == {
        "pass": {"pass": 50, "fail": 0, "unscored": 0},
        "fail": {"pass": 30, "fail": 20, "unscored": 0},
    }
    assert ["soft", "fail", "30", "20", "0"] in map(str.split, audit(labels, rows).out.splitlines())
    assert "passing 100% of bad answers" in audit(labels[45:55], rows).out


@pytest.mark.parametrize("judged", [13, 40, 100])  # The first is too few for a recommendation.
@pytest.mark.parametrize("on_scale", [False, True])
def test_the_headline_says_how_many_cases_it_rests_on(audit, judged, on_scale):
    labels = [{"id": n, "label": 1 + n % 5 if on_scale else ["no", "yes"][n % 2]} for n in range(judged)]
    labels += [{"id": n, "label": ""} for n in range(judged, 100)]
    rows = [{"id": n, "judge": "j", "score": 1 + n % 5 if on_scale else n % 2} for n in range(judged)]
    conclusion = audit(labels, rows, "--json", *(["--scale", 1, 5] if on_scale else [])).json["conclusion"]
    assert (f"That rests on the {judged} of 100 cases" in conclusion) is (judged < 100)


def test_every_case_is_written_with_each_verdict_and_reason(audit, project):
    rows = [row | {"reason": "=Long. " * 100} for row in RIGHT] + verdicts("shy", lambda n, order: None, 1)
    for name in ("cases.csv", "cases.jsonl"):
        audit(pairs(), rows, "--output", name)
    first, *others = map(json.loads, (project / "cases.jsonl").read_text().splitlines())
    assert (first["id"], first["output_b"], first["label"], len(others)) == ("0", "short", "a", 23)
    assert first["verdicts"] == {
        "right": {"verdict": "a", "score": 1, "reason": "=Long. " * 100, "error": None},
        "shy": {"verdict": None, "score": None, "reason": "", "error": "no verdict was recorded"},
    }
    table = list(csv.DictReader((project / "cases.csv").read_text("utf-8-sig").splitlines()))
    assert [row["right.verdict"] for row in table] == [row["label"] for row in pairs()]
    assert table[0]["right.reason"].startswith("'=Long.")
    assert list(load_run().evaluations[-1].results()) == [first, *others]
    assert "also an input" in audit(pairs(), rows, "--output", "labels.csv").err


def test_an_unscored_verdict_is_wrong_and_too_many_are_inconclusive(audit):
    ran = audit(pairs(), verdicts("shy", lambda n, order: None if n < 6 else "ab"[n % 2]), "--json")
    shy = ran.json["judges"]["shy"]
    assert (shy["accuracy"], shy["failure_rate"], shy["consistency"], shy["kappa"]) == (0.75, 0.25, 1, 1)
    assert ran.code == 3 and ran.json["conclusion"].startswith("Inconclusive")


def test_without_labels_it_reports_what_needs_none(audit):
    rows = RIGHT + verdicts("twin", lambda n, order: "ab"[n % 2])
    ran = audit([row | {"label": None} for row in pairs()], rows, "--json")
    assert ran.code == 0 and ran.json["recommended"] is None and "no labels" in ran.err
    assert [ran.json["judges"]["twin"][name] for name in ("accuracy", "consistency")] == [None, 1]
    assert ran.json["agreement"]["alpha"] == 1


@pytest.mark.parametrize("spellings", [("A", "b"), ("1", "2"), ("Output A", " B ")])
def test_pair_labels_may_be_spelt_as_people_do(audit, spellings):
    labels = [row | {"label": spellings[row["id"] % 2]} for row in pairs()]
    assert audit(labels, RIGHT, "--json").json["judges"]["right"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("labels", "rows", "options", "code", "cause"),
    [
        ([row | {"id": f"x{row['id']}"} for row in pairs()], RIGHT, [], 2, "matches a labelled case"),
        ([*pairs(), pairs()[0] | {"label": "b"}], RIGHT, [], 2, "row 26: a conflicting duplicate"),
        (pairs(), [*RIGHT, RIGHT[0] | {"winner": "b"}], [], 2, "row 49: a conflicting duplicate of row 1"),
        ([row | {"label": row["id"] % 2} for row in pairs()], RIGHT, [], 2, "Write a, b or tie"),
        (pairs(), [RIGHT[0] | {"order": "first"}], [], 2, "Write ab when"),
        (pairs(), [*RIGHT, RIGHT[0] | {"judge": "Right"}], [], 2, "look like one judge"),
        (pairs(), [{"id": 0, "judge": "j", "score": 1}], [], 2, "holds pairs"),
        (pairs(), RIGHT, ["--where", "judge=rigt"], 2, "Did you mean 'right'"),
        (pairs(), RIGHT, ["--where", "juge=right"], 2, "Did you mean 'judge'"),
        (pairs(), RIGHT, ["--judge", "gpt-4o"], 2, "take no judge"),
        ([row | {"label": "a"} for row in pairs()], RIGHT, [], 0, "all of one class"),
        (pairs(8), RIGHT, [], 0, "too few labels"),
    ],
)
def test_bad_input_names_its_cause(audit, labels, rows, options, code, cause):
    ran = audit(labels, rows, *options)
    assert ran.code == code and cause in ran.err
    assert "[tool.evenhand.judges" not in ran.out


def test_repeated_rows_change_nothing_and_numbered_repeats_give_repeatability(audit):
    once = audit(pairs(), RIGHT, "--json").json
    twice = audit(pairs()[::-1] + pairs(), RIGHT * 2, "--json").json
    assert twice.pop("run_id") != once.pop("run_id") and twice == once
    second = [row | {"repeat": 1} for row in verdicts("right", lambda n, order: "a")]
    right = audit(pairs(), second + RIGHT, "--json").json["judges"]["right"]
    assert (right["accuracy"], right["repeatability"]) == (1, 0.5)


def test_scores_get_a_rank_correlation_and_a_threshold_and_those_off_the_scale_are_counted(audit):
    labels = [{"id": n, "label": 1 + n % 5} for n in range(40)]
    scores = [-1] + [1 + (n % 5) / 2 + n / 1000 for n in range(1, 40)]
    rows = [{"id": n, "judge": "harsh", "score": score} for n, score in enumerate(scores)]
    assert "--label-scale" in audit(labels, rows).err
    assert "--scale 1 5" in audit(labels, rows, "--label-scale", 1, 5).err

    found = audit(labels, rows, "--scale", 1, 5, "--json").json
    harsh = found["judges"]["harsh"]
    assert harsh["unscored"] == 1 and harsh["errors"] == {"the score is outside the scale 1 to 5": 1}
    assert harsh["accuracy"] == pytest.approx(23 / 39)  # At 0.7 it fails everything.
    assert harsh["rank_correlation"] == pytest.approx(spearmanr(scores[1:], np.arange(1, 40) % 5).statistic)
    assert 0.26 < harsh["best_threshold"] < 0.375
    assert found["recommended"]["accuracy"] == pytest.approx(39 / 40)


def test_the_best_of_many_coin_flippers_is_not_reported_as_skilled(monkeypatch):
    rng, nested, naive = np.random.default_rng(0), [], []
    monkeypatch.setattr("evenhand.jobs.trust.audit.selection.MOST_REPEATS", 1)
    for _ in range(20):
        votes, truth = 1.0 * (rng.random((60, 10)) < 0.5), 1.0 * (rng.random(60) < 0.5)
        nested.append(select(VoteTable(votes, votes < 0, truth, True), np.arange(60)).nested.credit.mean())
        naive.append((votes == truth[:, None]).mean(axis=0).max())
    assert np.mean(naive) > 0.58 and np.mean(nested) < 0.54


def test_copies_of_one_prompt_do_not_count_as_fresh_evidence(audit):
    def low(group):
        labels = [row | {"instruction": f"q{row['id'] // group}"} for row in pairs(100)]
        rows = verdicts("j", lambda n, order: "ab"[(n + (n < 30)) % 2], 100)
        return audit(labels, rows, "--json").json["candidates"][0]["low"]

    assert low(10) < low(1) - 0.15


@pytest.mark.parametrize(
    ("fields", "units"),
    [
        (lambda n: {"input": "Write a poem."}, {"count": 1, "by": "input"}),
        (lambda n: {"input": f"Q{n % 3}"}, {"count": 3, "by": "input"}),
        (lambda n: {"input": "Summarise this.", "context": f"Text {n // 2}"}, {"count": 20, "by": "prompt"}),
        (lambda n: {"input": "Write a poem.", "prompt_id": n}, {"count": 40, "by": "prompt_id"}),
    ],
)
def test_the_units_are_those_of_score(audit, cli, fields, units):
    labels = [{"id": n, "output": f"{n}", "expected": "0", "label": n % 2} | fields(n) for n in range(40)]
    ran = audit(labels, [{"id": n, "judge": "j", "score": n % 2} for n in range(40)], "--json")
    assert ran.json["units"] == units == cli("score", "labels.csv", "--metric", "exact_match", "--json").json["units"]
    assert (ran.json["recommended"] is None) == (units["count"] < 5) == ("it takes 5 independent units" in ran.err)


def test_the_run_records_the_summary_and_the_result_is_a_table(save):
    result = audit_judges(save("labels.csv", pairs()), verdicts=save("verdicts.csv", RIGHT))
    run = current_run()
    assert StoredRun.load(run.settings).evaluations == [result]
    assert result.to_rows()[0]["accuracy_high"] == 1 and "Use right alone" in result._repr_html_()


def test_the_page_filters_by_peoples_label_and_by_the_judge(audit, cli):
    wordy = verdicts("wordy", lambda n, order: "a")
    for rows, facet in ((RIGHT, "judge&#39;s label"), (RIGHT + wordy, "judge that differs")):
        audit(pairs(), rows)
        page = cli("report", "--format", "html").out
        assert f"Filter by {facet}" in page and "Filter by people&#39;s label" in page
