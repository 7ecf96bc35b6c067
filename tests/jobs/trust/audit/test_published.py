"""Recorded verdicts of real judges, against the figures that their authors published."""

import json
from collections import defaultdict

import pytest

from evenhand import audit_judges
from evenhand.jobs.trust.audit.cases import CasesToAudit, read_labelled
from evenhand.jobs.trust.audit.measures import measure
from evenhand.jobs.trust.audit.recorded import ORDERS, open_verdicts, read_verdicts

WEAKER = ["ChatGPT", "ChatGPT-0301", "Falcon", "LLaMA2", "PaLM2"]


def llmbar(data, **where):
    """The rules were chosen on the verdicts of the Vanilla prompt, so they are tested on another's."""
    verdicts = data.path("llmbar/verdicts.jsonl")
    return audit_judges(data.path("llmbar/cases.jsonl"), verdicts=verdicts, where={"prompt": "Vanilla_NoRules"} | where)


@pytest.mark.parametrize(("name", "count"), [("llmbar", 120), ("mtbench", 8)])
def test_every_accuracy_in_the_llmbar_paper_is_reproduced(data, save, monkeypatch, name, count):
    # The jackknife is the slow part, and not at issue.
    monkeypatch.setattr("evenhand.jobs.trust.audit.measures.jackknife", lambda *args, **keywords: None)
    recorded = defaultdict(list)
    for row in data.rows(f"{name}/verdicts.jsonl"):
        recorded[row["id"].rpartition("-")[0]].append(row | {"judge": f"{row['judge']}/{row['prompt']}", "raw": ""})
    found = {}
    for subset, rows in recorded.items():
        table = CasesToAudit(data.path(f"{name}/cases.jsonl"), (), ["label"], where={"subset": subset})
        cases = read_labelled(table, True)
        for each in read_verdicts(open_verdicts(save("verdicts.jsonl", rows)), cases, {}, None, 0.5):
            found[subset, each.judge] = 100 * measure(each, cases, 0.5).accuracy.estimate
    published = data.rows(f"{name}/published.jsonl")
    expected = {(row["subset"], f"{row['judge']}/{row['prompt']}"): row["accuracy_pct"] for row in published}
    assert len(expected) == count
    assert found == pytest.approx(expected, abs=0.051)


def test_vicuna80s_accuracies_are_reproduced(data, monkeypatch):
    monkeypatch.setattr("evenhand.jobs.trust.audit.measures.jackknife", lambda *args, **keywords: None)
    published = json.loads(data.path("vicuna80/published.json").read_text())["accuracy_3way"]
    verdicts = data.path("vicuna80/verdicts.jsonl")
    result = audit_judges(data.path("vicuna80/cases.jsonl"), verdicts=verdicts, where={"judge": list(published)})
    assert {name: each.accuracy.estimate for name, each in result.judges.items()} == pytest.approx(published)


def test_a_judge_that_always_picks_the_first_slot_is_never_recommended(data):
    cases = data.rows("vicuna80/cases.jsonl")
    rows = [{"id": case["id"], "judge": "first", "order": each, "winner": each[0]} for case in cases for each in ORDERS]
    result = audit_judges(cases, verdicts=rows)
    assert result.recommended is None and result.rejected.baseline == pytest.approx(0.56)
    assert result.conclusion.startswith("No judge here does better") and "agrees" not in result.conclusion


def test_pandalms_kappas_between_its_three_people_are_reproduced(data, save):
    cases = data.rows("pandalm/cases.jsonl")
    labels = save("labels.jsonl", [{"id": case["id"], "label": case["human_votes"][0]} for case in cases])
    votes = [
        {"id": case["id"], "judge": str(person), "order": "ab", "winner": case["human_votes"][person - 1]}
        for case in cases
        for person in (2, 3)
    ]
    result = audit_judges(labels, verdicts=save("votes.jsonl", votes))
    kappas = result.judges["2"].kappa.estimate, result.judges["3"].kappa.estimate, result.agreement.kappas["2"]["3"]
    assert [round(kappa, 2) for kappa in kappas] == [0.85, 0.88, 0.86]


def test_weak_judges_do_not_drag_down_the_recommendation(data):
    result = llmbar(data)
    assert next(each for each in result.candidates if each.method == "majority").accuracy < 0.61
    assert result.recommended.accuracy >= result.judges["GPT-4"].accuracy.estimate - 0.02


def test_a_cascade_nearly_matches_gpt_4_with_under_half_of_its_calls(data):
    result = llmbar(data, subset="Natural")
    cascade, alone = result.candidates[-1], result.judges["GPT-4"].accuracy.estimate
    assert result.recommended.accuracy >= alone - 0.02
    assert cascade.judges[-1] == "GPT-4" and cascade.accuracy >= alone - 0.015 and cascade.strong_rate <= 0.5


def test_judges_of_like_strength_gain_from_a_panel(data):
    result = llmbar(data, subset="Natural", judge=WEAKER)
    assert result.recommended.accuracy >= max(each.accuracy.estimate for each in result.judges.values()) + 0.05


def test_mixed_prompt_variants_are_refused_with_a_way_out(data, cli):
    ran = cli("audit", data.path("llmbar/cases.jsonl"), "--verdicts", data.path("llmbar/verdicts.jsonl"))
    assert ran.code == 2 and "conflicting duplicate" in ran.err and '--where "prompt=Vanilla"' in ran.err
