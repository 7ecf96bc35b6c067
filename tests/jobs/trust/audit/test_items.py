"""Auditing a checklist's items against people's labels."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, precision_score, recall_score

from evenhand import Checklist, InputError, audit_checklist, grade_file, list_conversations, load_run
from evenhand.data.files import write_rows
from evenhand.evidence.raters import RaterLabels
from evenhand.jobs.trust.audit.item_labels import ItemLabels
from evenhand.jobs.trust.audit.item_results import measure_checklist
from harness.server import error

IDS = ["price", "date", "rude"]
CHECKLIST = Checklist([{"id": id, "description": f"Says {id}", "weight": -1 if id == "rude" else 1} for id in IDS])


def by_keyword(call):
    text = call.section("output") or call.section("message")
    return {id: {"covered": call.model == "gpt-4o" and id in text, "quote": id} for id in call.schema["properties"]}


@pytest.fixture(autouse=True)
def rows(server, project):
    """People agree with the keyword four times in five."""
    server.handler = by_keyword
    (project / "list.json").write_text(json.dumps(CHECKLIST.to_dict()))
    dice, made = random.Random(0), []
    for number in range(60):
        said = [id for id in IDS if dice.random() < 0.5]
        covered = [id for id in IDS if (id in said) == (dice.random() < 0.8)]
        made.append({"id": number, "output": f"{number} {' '.join(said)}", "covered": covered, "odd": number % 2})
    return made


def test_the_figures_are_those_of_scikit_learn(rows):
    audit = audit_checklist(rows, CHECKLIST, ["gpt-4o", "gpt-4o-mini"])
    keen, silent = audit.judges
    for item in keen.items:
        people, judge = (np.array([item.item in row[name] for row in rows]) for name in ("covered", "output"))
        assert [each.estimate for each in (item.precision, item.recall, item.kappa)] == pytest.approx(
            [measure(people, judge) for measure in (precision_score, recall_score, cohen_kappa_score)]
        )
        assert item.constant == max(people.mean(), 1 - people.mean())
        assert 0 < item.kappa.low < item.kappa.estimate < item.kappa.high
    assert (silent.items[0].precision, silent.items[0].recall.estimate, silent.items[0].kappa.estimate) == (None, 0, 0)
    assert audit.conclusion.startswith("gpt-4o agrees with people on")
    assert ", better than always the commonest answer" in audit.conclusion
    assert load_run().evaluations[0].to_dict() == audit.to_dict()
    assert audit.to_rows()[0]["kappa_low"] == keen.items[0].kappa.low


def test_a_judge_that_only_says_no_is_not_praised(rows):
    rare = [row | {"covered": ["price"] * (row["id"] < 3)} for row in rows]
    conclusion = audit_checklist(rare, CHECKLIST, "gpt-4o-mini").conclusion
    assert conclusion.endswith("98% of answers, not clearly better than always the commonest answer (98%).")


def test_the_best_of_several_judges_must_lead_by_more():
    truth = 1.0 * (np.arange(40) < 15)
    lucky = np.where(np.arange(40) < 7, truth, 0)
    one_rater = RaterLabels.of([(case, 0, label) for case, label in enumerate(truth)], 40, nominal=True)
    names = ["price"] * 40
    labels = ItemLabels(cases=np.arange(40), ids=names, names=names, labels=one_rater, units=np.arange(40))
    others = {f"guess {n}": np.roll(truth, 10 + n) for n in range(9)}
    [alone] = measure_checklist(labels, {"lucky": lucky})
    among_many, *_ = measure_checklist(labels, {"lucky": lucky} | others)
    assert (alone.finding, among_many.finding) == ("better", "unknown")


def test_one_instruction_over_many_texts_is_many_units(rows):
    texts = [row | {"input": "Summarise this.", "context": f"Text {row['id']}"} for row in rows]
    many = audit_checklist(texts, CHECKLIST, "gpt-4o")
    assert many.units.count == 60 and ", better than" in many.conclusion
    one = audit_checklist([row | {"input": "Write."} for row in rows], CHECKLIST, "gpt-4o")
    assert one.units.count == 1 and "not clearly better" in one.conclusion


def test_the_command_reads_ids_from_a_spreadsheet(cli, rows):
    spelt = [row | {"covered": (", ", ";")[row["odd"]].join(row["covered"]).upper()} for row in rows]
    write_rows("labels.csv", spelt)
    command = ("audit", "labels.csv", "--checklist", "list.json", "--judge", "gpt-4o")
    assert "could mean no item or no label" in cli(*command).err
    write_rows("labels.csv", [row | {"covered": row["covered"] or "[]"} for row in spelt])
    assert cli(*command, "--dry-run", "--json").json["calls"] == 60
    ran = cli(*command, "--json")
    assert ran.json["judges"] == audit_checklist(rows, CHECKLIST, "gpt-4o").to_dict()["judges"]
    assert "Precision" in cli(*command, "--output", "items.json").out
    assert [row["item"] for row in json.loads(Path("items.json").read_text())] == IDS
    assert "Commonest" in cli("report", "--format", "html").out
    assert cli(*command, "--where", "odd=1", "--json").json["cases"] == 30
    assert cli(*command, "--rubric", "Is it good?").code == 2


def test_conversations_are_audited_as_they_are_graded_and_not_put_on_record(rows, server):
    talks = [
        {"id": row["id"], "covered": row["covered"], "messages": [{"role": "user", "content": word} for word in words]}
        for row in rows[:12]
        if (words := row["output"].split())
    ]
    found = audit_checklist(iter(talks), CHECKLIST, "gpt-4o").judges
    calls = len(server.calls)
    assert list(list_conversations()) == []
    grade_file(talks, CHECKLIST, "gpt-4o")
    assert len(server.calls) == calls
    assert found == audit_checklist(rows[:12], CHECKLIST, "gpt-4o").judges


def test_a_failed_judgment_is_not_a_no(rows, server):
    server.handler = lambda call: error(400) if "price" in call.section("output") else by_keyword(call)
    audit = audit_checklist(rows, CHECKLIST, "gpt-4o")
    assert audit.judges[0].answered == sum("price" not in row["output"] for row in rows)
    assert audit.conclusion.startswith("Inconclusive")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows, {"output": "x", "covered": ["prise"]}], "row 61: `covered`: Unknown item 'prise'"),
        (lambda rows: [*rows, {"output": "x"}], "row 61: it has no `covered`"),
        (lambda rows: [{"output": "x"}], "no 'covered' column"),
        (lambda rows: [row | {"covered": ""} for row in rows], "blank in every row"),
    ],
)
def test_bad_labels_are_refused_before_any_call(rows, server, change, message):
    with pytest.raises(InputError, match=message):
        audit_checklist(change(rows), CHECKLIST)
    assert not server.calls


def test_judges_with_different_gaps_are_compared_on_the_same_cases(server):
    def answer(call):
        number = int(call.section("output").split()[0])
        is_shy = call.model == "gpt-4o-mini"
        if is_shy and number < 4:
            return error(400)
        is_right = number != 4 if is_shy else number >= 4
        return {id: {"covered": (number % 2 == 1) == is_right, "quote": "text"} for id in call.schema["properties"]}

    server.handler = answer
    rows = [{"id": n, "output": f"{n} text", "covered": IDS if n % 2 else []} for n in range(104)]
    audit = audit_checklist(rows, CHECKLIST, ["gpt-4o-mini", "gpt-4o"])
    assert [each.agreement.estimate for each in audit.judges] == pytest.approx([99 / 100, 100 / 104])
    assert [each.agreement.estimate for each in audit.in_common] == pytest.approx([99 / 100, 1])
    assert audit.conclusion.startswith("gpt-4o agrees")
