"""`report --by`, on runs whose jobs were not given the column."""

import json

import pytest

import evenhand

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")

JUDGE = "gpt-4o-mini"
CHECKLIST = evenhand.Checklist([{"id": "greets", "description": "Greets"}])


def answers():
    """v2 is right where v1 is wrong, except on billing."""
    return [
        {"id": n, "input": f"Q{n}", "Topic": topic, "model": model, "expected": "Yes.", "output": output}
        for n, topic in enumerate(["billing"] * 8 + ["Shipping", "shipping "] * 16)
        for model, output in zip(("v1", "v2"), ("Yes.", "No") if topic == "billing" else ("No", "Yes."), strict=True)
    ]


def chats():
    return [{"id": n, "team": "ab"[n % 2], "messages": [{"role": "user", "content": f"Hi {n}"}]} for n in range(4)]


JOBS = {
    "topic": [
        lambda **by: evenhand.compare_targets(answers(), None, "exact_match", **by),
        lambda **by: evenhand.rank_models(answers()[:32], JUDGE, **by),
    ],
    "team": [lambda **by: evenhand.grade_file(chats(), CHECKLIST, JUDGE, **by)],
}


@pytest.mark.parametrize(("column", "job"), [(column, job) for column, jobs in JOBS.items() for job in jobs])
def test_the_slices_are_those_that_the_job_would_give(cli, column, job):
    with evenhand.run(cache_enabled=False):
        wanted = json.loads(json.dumps(job(by=column).to_dict()["slices"]))
    with evenhand.run(cache_enabled=False):
        conclusion = job().conclusion
    report = cli("report", "--by", column.upper(), "--json").json
    assert len(wanted) == 2 and report["conclusion"] == conclusion
    assert report["summaries"][0]["slices"] == wanted
    unknown = cli("report", "--by", "nonsense")
    assert unknown.code == 2 and "nonsense" in unknown.err


def test_a_later_slice_does_not_change_a_comparisons_verdict(cli):
    assert evenhand.compare_targets(answers(), None, "exact_match", fail_on_regression=True).passed
    assert "no part in the verdict" in cli("report", "--by", "topic").out
    assert 'name="Comparison"><system-out' in cli("report", "--by", "topic", "--format", "junit").out


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        (lambda: evenhand.rank_votes([{"model_a": "a", "model_b": "b", "winner": "a", "topic": "x"}]), "has none"),
        (lambda: evenhand.compare_targets(answers(), None, "exact_match", adaptive=True), "adaptive comparison"),
    ],
)
def test_a_run_that_cannot_be_sliced_says_why(cli, job, cause):
    job()
    ran = cli("report", "--by", "topic")
    assert ran.code == 2 and cause in ran.err
