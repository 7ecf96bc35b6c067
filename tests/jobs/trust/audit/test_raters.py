"""Audits and alignments with labels from several people, and audits by slice."""

import json
import random
from dataclasses import replace
from pathlib import Path

import krippendorff
import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from evenhand import (
    Checklist,
    InputError,
    Rubric,
    align_judge,
    audit_checklist,
    audit_judges,
    load_run,
    pairwise,
    sample_pairs,
    score_file,
)
from evenhand.core.errors import SettingsError
from evenhand.data.files import write_rows
from evenhand.evidence.ceiling import standings
from evenhand.evidence.raters import RaterLabels
from evenhand.evidence.weak_spots import CaseParts
from evenhand.jobs.labels.tables import write_table
from evenhand.jobs.trust.audit.recorded import ORDERS
from evenhand.testing import ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


@pytest.fixture(autouse=True)
def one_split(monkeypatch):
    """The recommendation's repeats are the slow part, and not at issue."""
    monkeypatch.setattr("evenhand.jobs.trust.audit.selection.MOST_REPEATS", 1)


def team(cases=300, error=0.1, raters="xyz", seed=0):
    """Odd cases are good."""
    dice = random.Random(seed)
    return [
        {"id": n, "input": f"Question {n}", "output": f"Answer {n}", "topic": "ab"[n % 4 // 2], "rater": rater}
        | {"label": "yes" if n % 2 != (dice.random() < error) else "no"}
        for n in range(cases)
        for rater in raters
    ]


def judge(name, cases=300, error=lambda n: 0.0):
    dice = random.Random(name)
    return [{"id": n, "judge": name, "score": int(n % 2 != (dice.random() < error(n)))} for n in range(cases)]


def rounded(result):
    """Sums in another order differ in their last digits."""
    return json.loads(json.dumps(result.to_dict()), parse_float=lambda text: round(float(text), 9))


def test_pandalms_published_kappas_come_from_its_own_file_with_no_call(data, cli, server):
    people = [f"--where=rater=human{n}" for n in (1, 2, 3)]
    ran = cli("audit", data.path("pandalm/comparisons.jsonl"), *people, "--json")
    kappas = ran.json["raters"]["kappas"]
    found = {f"{a}|{b}": round(kappas[f"human{a}"][f"human{b}"], 2) for a, b in ("12", "13", "23")}
    assert found == json.loads(data.path("pandalm/published.json").read_text())["cohen_kappa"]
    assert (ran.code, ran.json["cases"], ran.json["judges"], server.calls) == (0, 999, {}, [])


def test_hannas_people_barely_agree_and_that_comes_first(data):
    stories = data.rows("hanna/scores.jsonl")
    scores = np.array([story["human"]["relevance"] for story in stories])
    labels = [
        {"id": story["id"], "prompt_id": story["prompt_id"], "annotator": place, "label": label}
        for story in stories
        for place, label in enumerate(story["human"]["relevance"])
    ]
    verdicts = [{"id": each["id"], "judge": "gpt", "score": each["llm"]["ChatGPT"]["relevance"]} for each in stories]
    result = audit_judges(labels, verdicts=verdicts, scale=(1, 5))
    assert result.raters.alpha.estimate == pytest.approx(krippendorff.alpha(scores.T, level_of_measurement="interval"))
    assert result.conclusion.startswith("The 3 raters barely agree (alpha 0.14,")
    # It is nearer to a rater than they are to each other, and that shows nothing.
    assert result.raters.judges["gpt"].difference.low > 0
    assert (result.raters.judges["gpt"].finding, result.recommended) == ("unknown", None)


@pytest.mark.parametrize(
    ("cases", "error", "sentence"),
    [
        (300, 0.03, "j is as good as one more person: on 300 cases"),
        (300, 0.3, "j is worse than one more person"),
        (24, 0.1, "It is not known whether j is as good as one more person"),
    ],
)
def test_one_sentence_compares_the_judge_with_one_more_person(cases, error, sentence):
    result = audit_judges(team(cases), verdicts=judge("j", cases, lambda n: error))
    assert result.conclusion.startswith(sentence)
    assert {"names", "alpha", "kappas", "ceiling"} <= result.to_dict()["raters"].keys()
    assert load_run().evaluations[-1] == result


@pytest.mark.parametrize("raters", ["xy", "xyz"])
def test_as_good_says_when_only_two_raters_set_the_bar(raters):
    result = audit_judges(team(raters=raters), verdicts=judge("j"))
    caveat = f"That bar is set by two raters (alpha {result.raters.alpha.estimate:.2f})"
    assert result.raters.judges["j"].finding == "as good"
    assert (caveat in result.conclusion) == (len(raters) == 2)


def test_the_sentence_names_a_pass_mark_that_it_depends_on():
    harsh = [row | {"score": 0.2 + 0.4 * row["score"]} for row in judge("j", 100)]
    conclusion = audit_judges(team(100), verdicts=harsh).conclusion
    assert conclusion.startswith("j is worse than one more person: on 100 cases and with a threshold of 0.7,")


def test_both_sentences_of_a_conclusion_take_one_judge_for_the_best():
    """Any score between two raters' is as near to them as another, and only the middle one is their mean."""
    labels = [{"id": n, "rater": gap, "label": 1 + n % 7 + gap} for n in range(40) for gap in (0, 2)]
    scores = {"edge": 1, "middle": 2}
    verdicts = [{"id": n, "judge": name, "score": n % 7 + low} for n in range(40) for name, low in scores.items()]
    conclusion = audit_judges(labels, verdicts=verdicts, scale=(1, 9)).conclusion
    assert conclusion.startswith("middle, the best of 2 judges,") and "middle has a mean error of 0.00" in conclusion


def test_an_even_split_is_no_label_whatever_the_order_of_the_rows():
    rows, verdicts = team(60, 0.15, "xy"), judge("j", 60)
    split = sum(first["label"] != second["label"] for first, second in zip(rows[::2], rows[1::2], strict=True))
    forward, backward = (audit_judges(each, verdicts=verdicts) for each in (rows, rows[::-1]))
    assert rounded(forward) == rounded(backward)
    assert (forward.labelled, forward.raters.judges["j"].cases) == (60 - split, 60)
    assert f"evenly split on {split} cases" in " ".join(forward.notes)
    aligned = [align_judge(each, verdicts=verdicts) for each in (rows, rows[::-1])]
    assert rounded(aligned[0]) == rounded(aligned[1])
    assert aligned[0].trained_on + aligned[0].held_out == 60 - split and aligned[0].raters.names == ["x", "y"]


def test_files_of_the_same_cases_are_raters_and_files_of_others_are_not(cli, save, server):
    rows = team(40, raters=["ann", "bo"])
    plain = [{name: cell for name, cell in row.items() if name != "rater"} for row in rows]
    write_table("ann.csv", [row | {"note": "=Hm"} for row in plain[::2]])
    save("bo.jsonl", plain[1::2][::-1])
    ran = cli("audit", "ann.csv", "bo.jsonl", "--json")
    assert ran.json["raters"] == json.loads(json.dumps(audit_judges(rows).to_dict()["raters"])) and not server.calls
    assert (
        cli(
            "audit",
            "ann.csv",
            "bo.jsonl",
            "--rubric",
            "Right?",
            "--recheck",
            0,
            "--dry-run",
            "--json",
            "--judge",
            "gpt-4o",
        ).json["calls"]
        == 40
    )

    parts = [save("first.csv", plain[:40:2]), save("second.csv", plain[40::2])]
    whole = audit_judges(parts, verdicts=judge("j", 40))
    assert (whole.raters, whole.labelled) == (None, 40)
    assert "name a metric" in cli("audit", *parts).err


def test_a_pair_that_raters_saw_both_ways_round_is_judged_once_and_keeps_its_verdicts(save):
    answers = [{"prompt": f"Q{n}", "x": f"good {n}", "y": f"bad {n}"} for n in range(30)]
    drawn = [sample_pairs(answers, 30, seed=seed) for seed in (0, 1)]
    ann, bo = ([row | {"label": "ab"["good" in row["output_b"]]} for row in rows] for rows in drawn)
    files = [save("ann.csv", ann), save("bo.csv", bo)]
    for seen in (ann, bo):
        verdicts = [{"id": row["id"], "judge": "j", "order": "ab", "winner": row["label"]} for row in seen]
        result = audit_judges(files, verdicts=verdicts)
        assert (result.case_count, result.raters.alpha.estimate, result.raters.judges["j"].judge) == (30, 1, 1)
        assert result.judges["j"].first_slot_rate.estimate == np.mean([row["label"] == "a" for row in seen])
    by_hand = ann[0] | {"output_a": ann[0]["output_b"], "output_b": ann[0]["output_a"]}
    with pytest.raises(InputError, match=r"row 2 of ann.csv has the same id with the sides exchanged"):
        audit_judges(["ann.csv", save("cy.csv", [by_hand])], verdicts=verdicts)


def test_a_report_without_texts_keeps_the_finding_and_names_no_rater(cli, save):
    verdicts = judge("first", 40) + judge("second", 40, lambda n: 0.3)
    result = audit_judges(team(40, raters=["Ann", "Bob"]), verdicts=verdicts, by="topic")
    out = cli("report", "--format", "markdown", "--no-texts").out
    assert result.raters.conclusion.partition(":")[0] in out and "first against the others" in out
    assert "Each judge, by topic" in out and "Ann" not in out and "Question" not in out


def test_hundreds_of_raters_may_each_label_a_few_cases():
    dice = random.Random(0)
    rows = [row | {"rater": f"{row['rater']}{dice.randrange(100)}"} for row in team(600)]
    result = audit_judges(rows, verdicts=judge("j", 600, lambda n: 0.05))
    assert len(result.raters.names) > 290 and len(result.raters.kappas) == 100
    assert result.raters.judges["j"].finding == "as good"


def test_slices_and_a_paired_test_show_where_two_judges_differ(cli, save):
    labels = save("labels.csv", team(200, 0, "x"))
    verdicts = judge("steady", 200, lambda n: 0.05) + judge("uneven", 200, lambda n: 0.5 * (n % 4 > 1))
    command = ("audit", labels, "--verdicts", save("verdicts.csv", verdicts), "--by", "topic")
    found = cli(*command, "--json").json
    right = np.mean([row["score"] == row["id"] % 2 for row in verdicts[200:] if row["id"] % 4 > 1])
    assert [each["judges"]["uneven"]["accuracy"] for each in found["slices"]] == pytest.approx([1, right])
    findings = {(each["judge"], each["value"]): each["finding"] for each in found["differences"]}
    assert findings[("steady", None)] == findings[("steady", "b")] == "better" != findings[("steady", "a")]
    report = cli("report", "--format", "markdown").out
    assert "uneven where topic is b" in report and "Each judge, by topic" in report
    assert "Did you mean 'topic'" in cli(*command, "--by", "topik").err


def test_a_scale_leads_with_error_and_correlation_until_a_pass_mark_is_chosen(cli, save):
    labels = save("labels.csv", [{"id": n, "label": 1 + n % 4} for n in range(40)])
    verdicts = save("verdicts.csv", [{"id": n, "judge": "kind", "score": 2 + n % 4} for n in range(40)])
    command = ("audit", labels, "--verdicts", verdicts, "--scale", 1, 5)
    out = cli(*command).out
    assert "kind has a mean error of 1.00 from people's label" in out and "a rank correlation of 1.00" in out
    assert "Accuracy" not in out and "threshold of" not in out and "--threshold" in out
    chosen = cli(*command, "--threshold", 0.5, "--json").json
    assert chosen["conclusion"].startswith("On the scale 1 to 5") and "Use kind alone" in chosen["conclusion"]
    assert chosen["judges"]["kind"]["mean_offset"] == pytest.approx(0.25)


@pytest.mark.parametrize("command", ["audit", "align"])
def test_a_disagreement_shows_the_whole_case(cli, save, command):
    rows = [row | {"context": f"<b>Passage {row['id']}", "note": f"Says {row['rater']}"} for row in team(40, 0)]
    verdicts = save("verdicts.csv", judge("j", 40, lambda n: 0.3))
    found = cli(command, save("labels.csv", rows), "--verdicts", verdicts, "--json").json
    number = found["disagreements"][0]["id"]
    texts = {"input": f"Question {number}", "context": f"<b>Passage {number}", "output": f"Answer {number}"}
    assert found["disagreements"][0]["case"] == texts
    page, markdown = (cli("report", "--format", name).out for name in ("html", "markdown"))
    assert f"&lt;b&gt;Passage {number}" in page and "Says z" in page and f"Input: Question {number}" in markdown


def test_a_disagreement_shows_a_further_column_that_the_judge_saw():
    rows = [row | {"policy": "No refunds"} for row in team(4, 0, "x")]
    result = audit_judges(
        rows, ScriptedJudge(lambda *_, **__: 1.0), metric=Rubric("Right?", shows=["policy"]), recheck=0
    )
    assert result.disagreements[0].case == {"input": "Question 0", "output": "Answer 0", "policy": "No refunds"}


def test_align_says_what_to_do_next_and_learns_from_no_outvoted_note(cli, save):
    rows = team(120, 0)
    for row in rows[2::3]:
        row |= {"note": "Outvoted", "label": "yes"} if row["label"] == "no" and row["id"] < 20 else {}
    lenient = [row | {"score": 0.8 + row["score"] / 10} for row in judge("j", 120)]
    result = align_judge(rows, verdicts=lenient)
    assert result.improved and result.next_step.startswith("Save the judge with")
    assert not any(case.note for case in result.cases)
    assert align_judge(rows, verdicts=judge("j", 120)).next_step.startswith("Keep the judge as it is")
    out = cli("align", save("labels.csv", team(120, 0.4)), "--verdicts", save("verdicts.csv", lenient))
    assert "Get the raters to agree first" in out.out and "barely agree" in out.err


@pytest.mark.parametrize("options", [["--verdicts", "verdicts.csv"], ["--labels", "verdicts.csv"]])
def test_no_error_advises_a_mapping_that_cannot_reach_its_file(cli, save, options):
    save("labels.csv", [{"text_id": "d1", "output": "A", "expected": "A", "label": "pass"}])
    save("verdicts.csv", [{"text_id": "d1", "judge": "old", "score": 1, "label": "pass"}])
    command = ["audit"] if "--verdicts" in options else ["score", "--metric", "exact_match"]
    ran = cli(*command, "labels.csv", "--map", "id=text_id", *options)
    assert ran.code == 2 and f"Rename the column that holds it to 'id', as --map does not reach {options[0]}" in ran.err
    assert "FIELD=PATH" not in ran.err


def test_one_rater_with_two_labels_is_refused_before_any_call(cli, save, server):
    rows = team(4, 0)
    ran = cli(
        "audit", save("labels.csv", [*rows, rows[1] | {"label": "yes"}]), "--rubric", "Right?", "--judge", "gpt-4o"
    )
    assert ran.code == 2 and "row 14: " in ran.err and "that of row 3" in ran.err and "'y'" in ran.err
    assert not server.calls


def by_keyword(call):
    """Find each item whose last word is in the output."""
    words = {line.split(":")[0]: line.split()[-1] for line in call.section("items").splitlines()}
    return {key: {"covered": word in call.section("output"), "quote": word} for key, word in words.items()}


def own_lists(cases=30):
    """The judge finds what is said, and people differ from it on one price in three."""
    rows = []
    for n in range(cases):
        criteria = [f"Names city{n}", "Gives the price"][:: 1 if n % 2 else -1]
        said = [criterion for place, criterion in enumerate(sorted(criteria)) if n >> place & 1]
        found = [each for each in criteria if (each in said) != ("price" in each and n % 3 == 0)]
        rows.append({"id": n, "output": " ".join([f"{n}.", *said]), "criteria": criteria, "covered": found})
    return rows


def test_each_rows_own_criteria_are_audited_one_by_one(cli, save, server):
    server.handler, rows = by_keyword, own_lists()
    command = ("--metric", "checklist", "--judge", "gpt-4o", "--json")
    [found] = cli("audit", save("labels.jsonl", rows), *command).json["judges"]
    people, judged = ([each in row[name] for row in rows for each in row["criteria"]] for name in ("covered", "output"))
    assert found["overall"]["kappa"]["estimate"] == pytest.approx(cohen_kappa_score(people, judged))
    assert [(item["item"], item["agreement"]["estimate"]) for item in found["items"]] == [("Gives the price", 2 / 3)]
    assert found["constant"] < 0.6 and found["finding"] == "better"

    def figures(spell):
        spelt = [row | {"covered": spell([each in row["covered"] for each in row["criteria"]])} for row in rows]
        return audit_checklist(spelt, judges="gpt-4o").to_dict()["judges"]

    assert figures(list) == figures(lambda flags: [*map(int, flags)]) == [found]
    assert figures(lambda flags: [place for place, flag in enumerate(flags, 1) if flag]) == [found]
    with pytest.raises(InputError, match="row 1: `covered` has 3 answers for 2 criteria"):
        figures(lambda flags: [*flags, True])


def test_a_checklist_with_no_labels_is_refused_before_any_call(cli, save, server):
    rows = [{name: cell for name, cell in row.items() if name != "covered"} for row in own_lists(3)]
    ran = cli("audit", save("labels.jsonl", rows), "--metric", "checklist", "--judge", "gpt-4o")
    assert ran.code == 2 and "`covered` column" in ran.err and not server.calls


def test_a_checklist_takes_several_raters_with_a_judge_or_alone(cli, save, server):
    server.handler = by_keyword
    checklist = Checklist([{"id": id, "description": f"Says {id}"} for id in ("price", "date")])
    said = [[id for place, id in enumerate(("price", "date")) if n >> place & 1] for n in range(24)]
    ann = [{"id": n, "output": f"{n} {' '.join(ids)}", "covered": ids, "half": n // 12} for n, ids in enumerate(said)]
    bo = [row | {"covered": []} if row["id"] == 3 else row for row in ann]
    files = [save("ann.jsonl", ann), save("bo.csv", bo)]
    alone = cli("audit", *files, "--json").json["raters"]
    assert (alone["ceiling"], alone["disputed"], server.calls) == (pytest.approx(46 / 48), 1, [])
    result = audit_checklist(files, checklist, "gpt-4o", by="half")
    assert len(server.calls) == 24 and result.raters.alpha.estimate == alone["alpha"]
    assert (result.judges[0].agreement.estimate, result.raters.judges["gpt-4o"].judge) == (1, pytest.approx(47 / 48))
    assert [each.figures.labelled for each in result.slices] == [11, 12]
    assert load_run().evaluations[-1] == result and "one more person" in result._repr_html_()
    assert "--checklist FILE" in cli("audit", "ann.jsonl").err


@pytest.mark.parametrize("careless", [["coin"], ["coin", "dice"]])
def test_careless_raters_do_not_make_a_worse_judge_as_good(careless):
    rows = team(400, 0.01, "vwxyz") + team(400, 0.5, careless, seed=1)
    result = audit_judges(rows, verdicts=judge("j", 400, lambda n: 0.06))
    standing = result.raters.judges["j"]
    assert standing.difference.estimate > 0 and sorted(result.raters.outliers) == careless
    assert (standing.finding, standing.without_outliers.finding) == ("unknown", "worse")
    assert "coin" in result.conclusion and "j is worse: it agrees" in result.conclusion
    assert load_run().evaluations[-1] == result


@pytest.mark.parametrize("cases_each", [30, 3])
def test_careless_labels_under_many_names_do_not_make_a_worse_judge_as_good(cases_each):
    experts = team(600, 0.02, "xy")
    crowd = [row | {"rater": f"c{n // cases_each}"} for n, row in enumerate(team(600, 0.35, "c", seed=1))]

    def finding(rows, error):
        return audit_judges(rows, verdicts=judge("j", 600, lambda n: error)).raters.judges["j"].finding

    assert (finding(experts, 0.12), finding(experts + crowd, 0.12)) == ("worse", "unknown")
    assert finding(experts + crowd, 0.01) == "as good"


def test_a_judge_that_errs_only_on_the_rare_label_is_not_called_as_good():
    dice = random.Random(0)
    rows = [
        {"id": n, "rater": rater, "label": (n % 8 > 0) != (dice.random() < 0.05)}
        for n in range(1200)
        for rater in "xyz"
    ]
    verdicts = [{"id": n, "judge": "j", "score": int(n % 8 > 0 or n % 40 < 16)} for n in range(1200)]
    result = audit_judges(rows, verdicts=verdicts)
    assert result.conclusion.startswith("j matches one more person only overall")
    assert "It is worse where a rater says no" in result.conclusion and not result.raters.outliers


def test_the_comparison_is_of_the_judge_that_the_conclusion_names():
    gappy = [row | {"score": None} if row["id"] < 2 else row for row in judge("gappy", 60)]
    steady = judge("steady", 60, lambda n: n == 9)
    result = audit_judges(team(60, 0, "x"), verdicts=gappy + steady)
    assert next(iter(result.judges)) == result.differences[0].judge == "gappy"


def test_a_column_that_reading_uses_up_is_sliced_or_refused():
    rows = [
        {"id": n, "prompt": f"Q{n}", "output_a": "x", "output_b": "y", "model_a": "pq"[n % 3 > 0], "model_b": "r"}
        | {"label": "a"}
        for n in range(6)
    ]
    verdicts = [{"id": n, "judge": "j", "order": "ab", "winner": "a"} for n in range(6)]
    slices = audit_judges(rows, verdicts=verdicts, by=["model_a", "label"]).slices
    assert [(each.value, each.figures.cases) for each in slices] == [("p", 2), ("q", 4), ("a", 6)]
    with pytest.raises(SettingsError, match="'model_a' is about a whole row"):
        score_file(rows, lambda output: 1, by="model_a")


def test_a_checklists_raters_are_audited_alone_if_there_is_no_judge(cli, save, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    Path("c.yaml").write_text("items:\n" + "".join(f"  - {{id: {id}, description: Is {id}}}\n" for id in "pqrs"))
    for name, first in {"x": ["p"], "z": []}.items():
        save(f"{name}.jsonl", [{"id": 1, "output": "A", "covered": first}, {"id": 2, "output": "B", "covered": ["q"]}])
    ran = cli("audit", "x.jsonl", "z.jsonl", "--checklist", "c.yaml", "--json")
    assert (ran.code, ran.json["raters"]["ceiling"]) == (0, 7 / 8)
    assert "No judge is set" in cli("audit", "x.jsonl", "--checklist", "c.yaml").err


def points(truths, seed=0):
    """Three raters on a scale of 1 to 5, who are often a point out."""
    dice = random.Random(seed)
    return [
        {"id": n, "rater": rater, "label": min(5, max(1, truth + dice.choice((-1, 0, 0, 1))))}
        for n, truth in enumerate(truths)
        for rater in "xyz"
    ]


@pytest.mark.parametrize(("for_the_worst", "worse_on"), [(1, []), (3, ["a rater says 1"])])
def test_on_a_scale_a_judge_that_is_kind_to_the_rare_worst_answers_is_not_as_good(for_the_worst, worse_on):
    truths = [3 + n % 3 if n % 16 else 1 for n in range(640)]
    verdicts = [{"id": n, "judge": "j", "score": for_the_worst if t == 1 else t} for n, t in enumerate(truths)]
    result = audit_judges(points(truths), verdicts=verdicts, scale=(1, 5))
    standing = result.raters.judges["j"]
    assert (standing.finding, list(standing.worse_on)) == ("uneven" if worse_on else "as good", worse_on)
    assert ("where a rater says 1: it is 2.00 points away" in result.conclusion) == bool(worse_on)


def test_a_judge_that_is_near_in_points_and_passes_every_bad_answer_is_not_as_good():
    truths = [4 + n % 2 if n % 4 else 2 for n in range(400)]
    verdicts = [{"id": n, "judge": "j", "score": max(truth, 2.3)} for n, truth in enumerate(truths)]
    plain, marked = (
        audit_judges(points(truths), verdicts=verdicts, scale=(1, 5), threshold=mark) for mark in (None, 0.3)
    )
    assert (plain.raters.judges["j"].finding, marked.raters.judges["j"].finding) == ("as good", "uneven")
    assert "It is worse where a rater's label fails: it agrees 0.0% of the time" in marked.conclusion


def test_a_judge_that_never_sees_a_tie_is_not_as_good():
    dice, truths = random.Random(0), ["ab"[n % 2] if n % 11 else "tie" for n in range(660)]
    rows = [
        {"id": n, "rater": rater, "label": dice.choice("ab") if dice.random() < 0.15 else truth}
        for n, truth in enumerate(truths)
        for rater in "xyz"
    ]
    verdicts = [
        {"id": n, "judge": "j", "order": "ab", "winner": truth.replace("tie", "a")} for n, truth in enumerate(truths)
    ]
    standing = audit_judges(rows, verdicts=verdicts).raters.judges["j"]
    assert (standing.finding, list(standing.worse_on)) == ("uneven", ["a rater says tie"])


def test_a_slice_on_which_the_judge_is_worse_is_named(cli):
    rows = [row | {"topic": "law" if row["id"] < 30 else "other"} for row in team(600)]
    result = audit_judges(rows, verdicts=judge("j", 600, lambda n: n < 30), by="topic")
    assert result.conclusion.startswith("j matches one more person only overall")
    assert list(result.raters.judges["j"].worse_on) == ["topic is law"] and load_run().evaluations[-1] == result
    assert "It is worse where topic is law: it agrees" in cli("report", "--format", "markdown", "--no-texts").out


@pytest.mark.parametrize(
    ("error", "worse_on"),
    [
        (lambda n: 0.05, []),
        (lambda n: 0.5 * (n >= 300), ["only one rater gave a label"]),
        (lambda n: n >= 570, ["topic is law and only one rater gave a label"]),
    ],
)
def test_cases_with_one_rater_count_against_a_judge(error, worse_on):
    rows = [row for row in team(600) if row["id"] < 300 or row["rater"] == "x"]
    rows = [row | {"topic": "law" if row["id"] >= 570 else "other"} for row in rows]
    result = audit_judges(rows, verdicts=judge("j", 600, error), by="topic")
    standing = result.raters.judges["j"]
    assert (standing.finding, list(standing.worse_on)) == ("uneven" if worse_on else "as good", worse_on)
    assert all(f"It is worse where {part}" in result.conclusion for part in worse_on)


def test_cases_with_one_rater_keep_a_judge_from_being_as_good_without_proof():
    rows = [row for row in team(400) if row["id"] < 300 or row["rater"] == "x"]
    result = audit_judges(rows, verdicts=judge("j", 400, lambda n: n >= 300 and n % 5 == 0))
    standing = result.raters.judges["j"]
    assert (standing.finding, standing.worse_on) == ("unknown", {})
    assert "trails where only one rater gave a label" in result.conclusion and "Use " not in result.conclusion


@pytest.mark.parametrize("better_slot", [0, 1, None])
def test_a_judge_must_beat_always_picking_one_slot(better_slot):
    rows = [row | {"label": "a" if row["label"] == "yes" else "b"} for row in team()]
    rows = [{name: row[name] for name in ("id", "rater", "label")} for row in rows]
    slots = [n // 2 % 2 if better_slot is None else better_slot for n in range(300)]
    verdicts = [
        {"id": n, "judge": "j", "order": ORDERS[n % 2 == slot], "winner": "ba"[n % 2]} for n, slot in enumerate(slots)
    ]
    result = audit_judges(rows, verdicts=verdicts)
    standing = result.raters.judges["j"]
    expected = ("as good", None, True) if better_slot is None else ("unknown", "one order", False)
    assert (standing.finding, standing.doubt, bool(result.recommended)) == expected


def test_a_second_raters_column_is_not_ignored_in_silence():
    further = {"label_ben": "no", "Label 3": "no", "label2": "yes", "label_why": "It is rude", "label_order": 1}
    result = audit_judges([row | further for row in team(30, raters="x")], verdicts=judge("j", 30))
    assert any("not the labels in 'label_ben', 'Label 3' and 'label2'. For several" in note for note in result.notes)


@pytest.mark.parametrize(
    ("in_source", "in_sheet", "noted"), [("n", "n", True), ("id", "n", False), ("n", "output", False)]
)
def test_labels_that_are_matched_by_row_number_alone_get_a_note(in_source, in_sheet, noted):
    source = [{in_source: n, "input": f"Q{n}", "output": f"A{n}"} for n in range(1, 9)]
    sheet = [{"id": n, in_sheet: f"A{n}", "label": n % 2} for n in range(1, 5)]
    result = score_file(source, lambda output: 1.0, labels=sheet)
    assert any("by row number alone" in note for note in result.notes) == noted


@pytest.mark.parametrize(
    ("prompts", "advice"), [("PQ", "`evenhand rank pairs.csv`"), ("PP", "`evenhand audit labels.csv`")]
)
def test_a_sample_advises_only_a_command_that_takes_its_source(cli, prompts, advice):
    pairs = [{"instruction": each, "output_a": f"x{n}", "output_b": f"y{n}"} for n, each in enumerate(prompts)]
    write_rows("pairs.csv", [row | {"model_a": "m", "model_b": "k"} for row in pairs])
    assert advice in cli("sample", "pairs.csv").out


def test_a_judge_that_misses_one_item_of_a_checklist_is_not_as_good(server):
    ids, dice = [f"item{letter}" for letter in "abcdefghijklmnopqrst"], random.Random(0)
    said = [[id for id in ids if dice.random() < 0.5] for _ in range(60)]
    rows = [
        {"id": n, "output": f"{n} {' '.join(own)}", "rater": rater}
        | {"covered": [id for id in ids if (id in own) != (dice.random() < 0.08)]}
        for n, own in enumerate(said)
        for rater in "xy"
    ]
    server.handler = lambda call: by_keyword(call) | {"itema": {"covered": False, "quote": ""}}
    checklist = Checklist([{"id": id, "description": f"Says {id}"} for id in ids])
    standing = audit_checklist(rows, checklist, "gpt-4o").raters.judges["gpt-4o"]
    assert (standing.finding, list(standing.worse_on)) == ("uneven", ["the item is itema"])


@pytest.mark.parametrize("respelt", ["labels", "verdicts"])
def test_verdicts_find_ids_that_a_spreadsheet_respelt(respelt):
    ids = {"labels": ["007", "1.10", "1e3", "x"], "verdicts": ["007", "1.10", "1e3", "x"]}
    ids[respelt] = ["7", "1.1", "1.00E+03", "x"]
    labels = [{"id": id, "label": "yes"} for id in [*ids["labels"], "12345678901234567890"]]
    verdicts = [{"id": id, "judge": "j", "score": int(id == "x")} for id in [*ids["verdicts"], "12345678901234567891"]]
    result = audit_judges(labels, verdicts=verdicts)
    assert result.judges["j"].accuracy.estimate == 1 / 4 and "spell 3 ids in two ways" in " ".join(result.notes)
    with pytest.raises(InputError, match="Spell each id one way"):
        audit_judges(labels, verdicts=[*verdicts, {"id": "07", "judge": "j", "score": 1}])


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_judge_with_no_score_on_a_slice_is_not_as_good(is_listed):
    rows = [row | {"topic": "law" if row["id"] < 12 else "other"} for row in team(600)]
    verdicts = judge("j", 600)[12:] + [{"id": n, "judge": "j", "score": None} for n in range(12 * is_listed)]
    whole, sliced = (audit_judges(rows, verdicts=verdicts, by=by) for by in (None, "topic"))
    assert (whole.raters.judges["j"].finding, sliced.raters.judges["j"].finding) == ("as good", "unknown")
    assert "It left 2.0% of its labelled cases unscored" in whole.conclusion
    assert sliced.raters.judges["j"].thin_on == {"topic is law": 0} and load_run().evaluations[-1] == sliced
    assert "0.0% where topic is law" in sliced.conclusion
    assert sliced.conclusion.endswith("But do not rely on j where topic is law.")


def test_other_judges_verdicts_do_not_make_up_a_judges_coverage():
    verdicts = [row | {"score": None} if row["id"] < 66 else row for row in judge("j", 600)]
    result = audit_judges(team(600, 0.15), verdicts=verdicts + judge("k", 600) + judge("l", 600))
    assert result.conclusive and [result.raters.judges[name].finding for name in "jk"] == ["unknown", "as good"]


def test_with_one_rater_the_conclusion_says_what_went_unscored():
    rows = [row | {"topic": "law" if row["id"] < 2 else "other"} for row in team(100, raters="x")]
    verdicts = [row | {"score": None} if row["id"] < 2 else row for row in judge("j", 100)]
    conclusion = audit_judges(rows, verdicts=verdicts, by="topic").conclusion
    assert conclusion.endswith("j left 2 of 100 verdicts unscored, and has no figure where topic is law.")


@pytest.mark.parametrize(("raters", "words"), [("x", "1 of 40 cases unscored"), ("xy", "0.0% where topic is law")])
def test_a_checklists_conclusion_says_what_went_unscored(server, raters, words):
    rows = [
        {"id": n, "output": "itema" if n % 2 else f"None {n}", "covered": ["itema"] * (n % 2), "rater": rater}
        | ({"topic": "other"} if n else {"topic": "law", "output": "Unanswerable"})
        for n in range(40)
        for rater in raters
    ]
    server.handler = lambda call: "No idea" if "Unanswerable" in str(call) else by_keyword(call)
    result = audit_checklist(rows, Checklist([{"id": "itema", "description": "Says itema"}]), "gpt-4o", by="topic")
    assert words in result.conclusion and "where topic is law" in result.conclusion


@pytest.mark.parametrize("column", ["rater", "desk"])
@pytest.mark.parametrize("label", [{}, {"covered": ["a"]}])
def test_a_column_that_tells_raters_apart_is_no_slice(column, label):
    rows = [row | label | {"desk": "east" if row["rater"] == "x" else "west"} for row in team(8)]
    rows = [{name: cell for name, cell in row.items() if not label or name != "label"} for row in rows]
    with pytest.raises(InputError, match=r"tells one case's raters apart.*by_rater"):
        audit_judges(rows, by=column)


def test_raters_who_share_no_case_are_slices():
    rows = [row | {"rater": "xy"[row["id"] < 4]} for row in team(8, 0, "x")]
    result = audit_judges(rows, verdicts=judge("j", 8, lambda n: n < 4), by="rater")
    assert {each.name: each.figures.judges["j"].accuracy.estimate for each in result.slices} == {"x": 1, "y": 0}


def test_audit_checklist_measures_the_raters_alone_if_no_judge_is_set(monkeypatch, cli):
    monkeypatch.setattr("evenhand.jobs.trust.audit.items.has_default_judge", lambda: False)
    rows = [row | {"covered": ["a"] * (row["label"] == "yes")} for row in team(40)]
    result = audit_checklist(rows, Checklist([{"id": id, "description": f"Says {id}"} for id in "ab"]), by="topic")
    assert result.conclusion.startswith("The 3 raters agree") and result.conclusive and not result.judges
    assert [row["rater"] for row in result.to_rows()] == list("xyz") and load_run().evaluations[-1] == result
    assert "The raters' agreement, by topic" in cli("report", "--format", "markdown").out
    assert cli("report", "--output", "report.html").code == 0


def test_a_standing_that_is_not_known_says_why_and_what_would_settle_it(monkeypatch):
    """Two careful people label every case, and many careless ones a few each."""
    monkeypatch.setenv("EVENHAND_MIN_COVERAGE", "0.5")  # The second judge has only a few verdicts.
    crowd = [row | {"rater": f"{row['rater']}{row['id'] // 5}"} for row in team(600, 0.15, "uv", seed=1)]
    verdicts = judge("j", 600, lambda n: 0.07) + judge("k", 12, lambda n: 0.2)
    result = audit_judges(team(600, 0.01, "xy") + crowd, verdicts=verdicts)
    assert {name: each.doubt for name, each in result.raters.judges.items()} == {
        "j": "busiest raters",
        "k": "unscored",
    }
    told = result.conclusion + str(next(result.raters.blocks()))
    assert "worse than the raters who labelled most" in told and "What it did not score could decide it" in told
    few = audit_judges(team(12), verdicts=judge("k", 12, lambda n: 0.2))
    assert few.raters.judges["k"].doubt == "few cases" and "Too few independent cases" in few.conclusion


def test_asking_again_cannot_average_away_a_judges_changes_of_mind():
    """It is right on most askings of every case, but wrong on a third of any one round."""
    verdicts = [
        {"id": n, "judge": "j", "repeat": repeat, "score": int(n % 2 != (n % 3 == repeat))}
        for n in range(300)
        for repeat in range(3)
    ]
    assert audit_judges(team(), verdicts=verdicts).raters.judges["j"].finding == "worse"


def as_pairs(labels):
    return [{"id": row["id"], "rater": row["rater"], "label": "ba"[row["label"] == "yes"]} for row in labels]


@pytest.mark.parametrize("raters", ["x", "xyz"])
@pytest.mark.parametrize("lost_orders", [None, ["ab", "ba"], ["ba"]])
def test_an_absent_row_counts_as_an_empty_one(raters, lost_orders):
    labels, column, verdicts = team(80, raters=raters), "score", judge("j", 80)
    if lost_orders:
        labels, column = as_pairs(labels), "winner"
        verdicts = [
            {"id": n, "judge": "j", "order": order, "winner": "ba"[n % 2]} for n in range(80) for order in ORDERS
        ]
    lost = [row for row in verdicts if row["id"] % 4 == 0 and (not lost_orders or row["order"] in lost_orders)]
    absent = audit_judges(labels, verdicts=[row for row in verdicts if row not in lost])
    empty = audit_judges(labels, verdicts=[row | {column: ""} if row in lost else row for row in verdicts])
    assert absent.inconclusive and absent.coverage == 1 - len(lost) / len(verdicts)
    assert replace(absent.judges["j"], errors={}) == replace(empty.judges["j"], errors={})
    assert (absent.raters, absent.candidates, absent.conclusion) == (empty.raters, empty.candidates, empty.conclusion)
    assert any(f"no row for {len(lost)} of {len(verdicts)}" in note and "are right" in note for note in absent.notes)


@pytest.mark.parametrize("live", [True, False])
def test_a_win_and_a_tie_stand_as_the_tie_that_a_user_gets(live):
    def first_if_better(question, first, second):
        return "A" if first == "good" else "tie"

    labels = [
        row | {"instruction": f"Q{row['id']}", "output_a": ["bad", "good"][odd], "output_b": ["good", "bad"][odd]}
        for row in as_pairs(team(80))
        for odd in [row["id"] % 2]
    ]
    verdicts = [
        {"id": n, "judge": "j", "order": order, "winner": order[0] if order[0] == "ba"[n % 2] else "tie"}
        for n in range(80)
        for order in ORDERS
    ]
    result = audit_judges(labels, first_if_better, recheck=0) if live else audit_judges(labels, verdicts=verdicts)
    [(name, standing)] = result.raters.judges.items()
    assert pairwise("Q", "good", "bad", judge=first_if_better) == "tie"
    assert (standing.finding, standing.judge) == ("worse", 0.5)
    given = {(case.verdicts[name].verdict, case.verdicts[name].score) for case in result.cases}
    assert given == {("tie", 0.25), ("tie", 0.75)}


def test_labels_that_use_only_the_ends_of_a_scale_are_points():
    labels = [row | {"label": 1 if row["rater"] == "x" else 5} for row in team(30)]
    rows = [row for row in labels if row["rater"] == "x"]
    corrected = score_file(rows, lambda output: 1.0, labels=labels, label_scale=(1, 5)).corrected
    assert corrected.overall.mean == pytest.approx(2 / 3) and "would pass" not in corrected.conclusion
    result = audit_judges(labels, verdicts=[row | {"score": 1} for row in judge("j", 30)], label_scale=(1, 5))
    assert result.judges["j"].mean_error.estimate == pytest.approx(1 / 3)


def test_the_order_of_the_rows_does_not_spell_a_slice():
    labels = [row | {"topic": "yelp" if row["id"] < 5 else "Yelp"} for row in team(10)]
    for rows in (labels, labels[::-1]):
        assert [each.value for each in audit_judges(rows, by="topic").slices] == ["Yelp"]


def test_a_judge_that_is_worse_than_a_person_is_not_urged_on_the_reader():
    conclusion = audit_judges(team(error=0.02), verdicts=judge("j", error=lambda n: 0.2)).conclusion
    assert "j is worse" in conclusion and "The best on offer is j alone" in conclusion and "Use " not in conclusion


def test_careless_raters_are_named_as_the_cause_and_excuse_no_judge():
    labels = team(300, 0.02, "ab") + team(300, 0.2, "cde", seed=1)
    doubts = set()
    for error in (0.12, 0.15, 0.18):
        result = audit_judges(labels, verdicts=judge("j", 300, lambda n, error=error: error))
        doubts.add(result.raters.judges["j"].doubt)
        assert "The best on offer is j" in result.conclusion
        assert not any(words in result.conclusion for words in ("Too few", "Use ", "do not rely"))
    assert "lowered bar" in doubts


@pytest.mark.parametrize(("size", "doubt"), [(12, "few cases"), (5, "weak part")])
def test_a_reversed_slice_is_named_though_it_has_too_few_units_for_proof(size, doubt):
    rows = [row | ({"topic": "law", "input": "One question"} if row["id"] < size else {}) for row in team()]
    result = audit_judges(rows, verdicts=judge("j", error=lambda n: n < size), by="topic")
    assert list(result.raters.judges["j"].suspect_on) == ["topic is law"]
    assert "not proved, it may be worse where topic is law: it agrees" in result.conclusion
    assert result.raters.judges["j"].doubt == doubt
    assert result.conclusion.endswith("But do not rely on j where topic is law.")
    assert not audit_judges(rows, verdicts=judge("j"), by="topic").raters.judges["j"].suspect_on


@pytest.mark.parametrize(
    ("size", "wrong", "lone", "by", "part"),
    [
        (20, 11, range(200), "topic", "topic is law and only one rater gave a label"),
        (6, 6, range(200), "topic", "topic is law and only one rater gave a label"),
        (6, 6, range(3), "topic", "topic is law"),
        (12, 7, range(12), None, "only one rater gave a label"),
    ],
)
def test_a_part_with_one_rater_gives_no_stronger_claim_than_with_three(size, wrong, lone, by, part):
    rows = [row for row in team(600) if row["id"] not in lone or row["rater"] == "x"]
    rows = [
        row | ({"topic": "law", "label": "yes" if row["id"] % 2 else "no"} if row["id"] < size else {}) for row in rows
    ]
    result = audit_judges(rows, verdicts=judge("j", 600, lambda n: n < wrong), by=by)
    standing = result.raters.judges["j"]
    assert (standing.finding, list(standing.suspect_on)) == ("unknown", [part])
    assert f"trails where {part}," in result.conclusion and "Use " not in result.conclusion


def test_an_equal_judge_is_usually_as_good_though_many_cases_have_one_rater():
    parts = CaseParts(slices={f"topic is {n}": np.arange(n, 1000, 50) for n in range(50)})
    findings = []
    for seed in range(20):
        answers = (np.arange(1000) % 2 != (np.random.default_rng(seed).random((4, 1000)) < 0.1)).astype(float)
        given = [(n, rater, answers[rater, n]) for n in range(1000) for rater in range(1 if n < 400 else 3)]
        labels, asked = RaterLabels.of(given, 1000, nominal=True), np.ones(1000, dtype=bool)
        findings.append(standings(labels, {"j": answers[3]}, {"j": asked}, np.arange(1000), parts=parts)["j"].finding)
    assert findings.count("as good") > 10


@pytest.mark.parametrize(("status", "count"), [("agreed", 1), ("settled", 1), ("", 0)])
def test_an_audit_of_settled_labels_says_that_it_leaves_the_raters_out(status, count):
    rows = [row | {"label_status": status} for row in team(30, raters="x")]
    checklist = Checklist([{"id": "polite", "description": "It is polite"}])
    found = [{name: row[name] for name in ("id", "input", "output", "label_status")} | {"covered": []} for row in rows]
    for result in (audit_judges(rows, verdicts=judge("j", 30)), audit_checklist(found, checklist, ScriptedJudge(1))):
        assert sum("audit the raters' own files" in note for note in result.notes) == count


@pytest.mark.parametrize("labels", ["120", "012", "210"])
def test_pair_labels_of_0_1_and_2_are_refused_for_the_0(labels):
    rows = [{"id": n, "output_a": f"x{n}", "output_b": f"y{n}", "label": label} for n, label in enumerate(labels)]
    with pytest.raises(InputError, match=f"row {labels.index('0') + 1}: label is '0'.* 1, 2 or tie"):
        audit_judges(rows, verdicts=[{"id": 0, "judge": "j", "order": "ab", "winner": "a"}])


def test_a_judge_that_passes_a_third_of_rare_failures_is_not_as_good():
    dice = random.Random(0)
    labels = [
        {"id": n, "rater": rater, "label": "yes" if (n >= 42) != (dice.random() < 0.03) else "no"}
        for n in range(600)
        for rater in "xyz"
    ]

    def audited(missed):
        verdicts = [{"id": n, "judge": "j", "score": int(n >= 42 or n < missed)} for n in range(600)]
        return audit_judges(labels, verdicts=verdicts)

    result = audited(14)
    assert (result.raters.judges["j"].finding, result.raters.judges["j"].doubt) == ("unknown", "weak part")
    assert "trails where a rater says no, so have several people label more such cases" in result.conclusion
    assert result.conclusion.endswith("But do not rely on j where a rater says no.")
    assert audited(0).raters.judges["j"].finding == "as good"


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_with_no_sides_never_hides_that_others_exchanged_theirs(order):
    pairs = [{"id": n, "output_a": f"x{n}", "output_b": f"y{n}", "label": "a"} for n in range(20)]
    exchanged = [row | {"output_a": row["output_b"], "output_b": row["output_a"], "label": "b"} for row in pairs]
    write_rows("bare.jsonl", [{"id": n, "label": "a"} for n in range(20)])
    write_rows("b.jsonl", exchanged)
    with pytest.raises(InputError, match="output_a"):
        audit_judges(["bare.jsonl", "b.jsonl"][::order])


def test_the_first_note_shows_a_question_that_was_reworded():
    rows = [row | {"asked": "Is it good?"} for row in team(cases=40, raters="x")]
    for job in (audit_judges, align_judge):
        result = job(rows, ScriptedJudge(0.5), metric=Rubric("Is it right?"), where={"rater": "x"})
        assert result.notes[0].startswith("People were asked 'Is it good?', but the judging is by 'Is it right?'.")


def test_rounding_never_puts_the_coverage_on_its_mark():
    verdicts = judge("j", cases=999)[50:]
    conclusion = audit_judges(team(cases=999, raters="x"), verdicts=verdicts).conclusion
    assert conclusion == "Inconclusive: 94.99% of verdicts were scored, under 95%."


def test_a_judge_that_is_proved_worse_on_a_part_is_not_recommended():
    rows = [row | {"topic": "law" if row["id"] < 16 else "tax"} for row in team()]
    result = audit_judges(rows, verdicts=judge("j", error=lambda n: 1 if n < 16 else 0.05), by="topic")
    standing = result.raters.judges["j"]
    assert (standing.doubt, list(standing.worse_on)) == ("weak part", ["topic is law"])
    assert result.conclusion.startswith("j is worse than one more person where topic is law, though not proved so")
    assert "label more" not in result.conclusion and "Use " not in result.conclusion
    shown = str(result.section().blocks)
    assert "Not recommended" in shown and "pyproject" not in shown and "[tool.evenhand" not in shown
    assert not any("settings" in note for note in result.notes)


def test_a_caution_does_not_list_every_label():
    raters = audit_judges(team(), verdicts=judge("j")).raters
    thin = replace(raters.judges["j"], thin_on={"a rater says yes": 0.9, "a rater says no": 0.9})
    raters = replace(raters, judges={"j": thin})
    assert raters.caution(["j"]).endswith("several labels, so do not rely on it.") and raters.any_falls_short(["j"])


def test_even_splits_are_not_called_missing_labels():
    result = audit_judges(team(cases=100, raters="xy"), verdicts=judge("j", cases=100))
    assert result.split == result.raters.disputed == 100 - result.labelled > 0
    assert f"{result.labelled} of 100 cases: the raters are evenly split on {result.split}." in result.conclusion
    few = audit_judges(team(cases=21, error=0.05, raters="xy"), verdicts=judge("j", cases=21))
    assert f"No recommendation: the raters are evenly split on {few.split} cases" in " ".join(few.notes)


@pytest.mark.parametrize("job", [audit_judges, align_judge])
def test_a_conclusion_says_that_a_filter_left_out_the_disputes(job):
    rows = [row | {"label_status": "agreed"} for row in team(cases=120, raters="x")]
    rows[:2] = [row | {"label_status": "disputed", "label": ""} for row in rows[:2]]
    rows[2] |= {"label_status": "settled"}

    def conclusion(rows, **where):
        return job(rows, verdicts=judge("j", cases=120), where=where).conclusion

    assert "leaves out 3 disputed cases" in conclusion(rows, label_status="agreed")
    assert "leaves out 2 disputed cases" in conclusion(rows, label_status="agreed", topic="a")
    assert "disputed" not in conclusion(rows, topic="b")


def test_align_holds_out_the_same_pairs_whichever_way_round_they_are():
    answers = [{"input": f"Q{n}", "model": model, "output": f"{model} {n}"} for n in range(40) for model in "uv"]

    def held_out(seed):
        rows = [row | {"label": "ab"[row["output_a"][0] == "u"]} for row in sample_pairs(answers, 40, seed=seed)]
        verdicts = [{"id": row["id"], "judge": "j", "order": "ab", "winner": "a"} for row in rows]
        return {case.text for case in align_judge(rows, verdicts=verdicts).cases}

    assert len(held_out(0)) == 20 and held_out(0) == held_out(1)


def with_tie_breaks(rows, third_of):
    """Return the first two labels of each case, and those with the third wherever the two differ."""
    firsts, thirds = [], []
    for n in range(len(rows) // 3):
        two = rows[3 * n : 3 * n + 3]
        third = two.pop(third_of(n))
        firsts += two
        thirds += [third] * (two[0]["label"] != two[1]["label"])
    return firsts, firsts + thirds


@pytest.mark.parametrize(
    ("third_of", "note"), [(lambda n: 0, "The labels of x follow"), (lambda n: n % 3, "three labels")]
)
def test_labels_that_break_ties_decide_the_case_and_no_figure_on_agreement(third_of, note):
    verdicts = judge("j", error=lambda n: 0.1)
    two, three = (audit_judges(rows, verdicts=verdicts, by="topic") for rows in with_tie_breaks(team(), third_of))
    assert two.split > 0 == three.split and note in " ".join(three.notes) and note not in " ".join(two.notes)
    figures = [
        (each.raters.alpha.estimate, each.raters.judges["j"].difference.low, each.slices[0].figures.alpha.estimate)
        for each in (two, three)
    ]
    assert figures[0] == pytest.approx(figures[1])


def test_third_labels_that_cannot_be_told_apart_leave_the_finding_unknown():
    rows = team()
    mixed = rows[:30] + with_tie_breaks(rows[30:], lambda n: n % 3)[1]
    result = audit_judges(mixed, verdicts=judge("j", error=lambda n: 0.1))
    assert (result.raters.judges["j"].finding, result.raters.judges["j"].doubt) == ("unknown", "tie-breaks")


def test_more_raters_on_some_cases_are_not_taken_for_tie_breakers():
    rows = [row for row in team(600, 0.2, "vwxyz") if row["rater"] in "vwxyz"[: 2 + row["id"] % 4]]
    raters = audit_judges(rows).raters
    assert (raters.tie_breakers, raters.third_labels) == ([], None)


def test_a_threshold_that_fails_the_test_is_not_recommended_over_one_that_passed():
    dice = random.Random(0)
    rows = [
        {"id": n, "rater": rater, "label": "yes" if (n >= 200) != (dice.random() < 0.03) else "no"}
        for n in range(3000)
        for rater in "xyz"
    ]
    scores = [0.5 if 150 <= n < 270 else 0.9 if n >= 200 else 0.1 for n in range(3000)]
    result = audit_judges(rows, verdicts=[{"id": n, "judge": "j", "score": each} for n, each in enumerate(scores)])
    assert result.raters.judges["j"].finding == "as good"
    assert (result.candidates[0].threshold, result.recommended.threshold) == (0.3, 0.7)


def test_a_judge_that_is_worse_on_a_part_is_not_recommended_over_one_that_passed():
    rows = [row | {"topic": "law" if row["id"] < 20 else "art"} for row in team(600)]
    verdicts = judge("j", 600, lambda n: n < 20) + judge("k", 600, lambda n: 0.06)
    result = audit_judges(rows, verdicts=verdicts, by="topic")
    assert result.judges["j"].accuracy.estimate > result.judges["k"].accuracy.estimate
    assert result.recommended.judges == ["k"] and "Use k alone" in result.conclusion


def test_a_judge_with_one_answer_is_first_said_to_be_no_better_than_a_constant():
    rows = [row for row in team(400) if row["id"] % 2 or row["id"] < 30]
    verdicts = [{"id": row["id"], "judge": "j", "score": 1} for row in rows[::3]]
    assert audit_judges(rows, verdicts=verdicts).conclusion.startswith("j does no better than one answer for every")


@pytest.mark.parametrize("is_lower", [True, False])
def test_a_judge_that_is_as_good_has_a_clearly_lower_slice_named(is_lower):
    rows = [row | {"topic": "legal" if row["id"] < 60 else "chat"} for row in team(600)]
    rows = [row for row in rows if row["topic"] == "chat" or row["rater"] == "x"]
    verdicts = judge("j", 600, lambda n: is_lower and n < 60 and n % 5 == 0)
    result = audit_judges(rows, verdicts=verdicts, by="topic")
    assert result.raters.judges["j"].finding == "as good"
    assert ("less often where topic is legal" in result.conclusion) == is_lower


def test_a_name_in_only_the_first_row_makes_no_second_rater():
    write_rows("ana.csv", [row | {"rater": "" if row["id"] else "Ana"} for row in team(4, raters="x")])
    with pytest.raises(InputError, match=r"row 3: .* row 2 names 'Ana'.* name in 3 rows \(3, 4 and 5\)"):
        audit_judges("ana.csv", verdicts=judge("j", 4))
    write_rows("ana.csv", [row | ({} if row["id"] else {"rater": "", "label": ""}) for row in team(4, raters="x")])
    assert audit_judges("ana.csv", verdicts=judge("j", 4)).labelled == 3


def test_raters_slips_do_not_excuse_a_judge_that_misses_a_quarter_of_rare_failures():
    dice = random.Random(0)
    labels = [
        {"id": n, "rater": rater, "label": (n >= 60) != (dice.random() < 0.05)} for n in range(1000) for rater in "xyz"
    ]

    def audited(missed):
        verdicts = [{"id": n, "judge": "j", "score": int(n >= 60 or n < missed)} for n in range(1000)]
        return audit_judges(labels, verdicts=verdicts)

    result = audited(14)
    assert result.raters.judges["j"].doubt == "rare label" and "Use " not in result.conclusion
    assert "not proved to catch what the raters catch" in result.conclusion
    assert [audited(missed).raters.judges["j"].finding == "as good" for missed in (0, 60)] == [True, False]


def test_advice_names_whose_labels_it_met_and_no_threshold_that_changes_nothing():
    conclusion = audit_judges(team(100), verdicts=judge("j", 100)).conclusion
    assert "j alone: it agrees with the raters' majority on" in conclusion and "threshold" not in conclusion


def test_a_fitted_threshold_is_not_passed_off_as_the_one_held_against_the_raters():
    labels = [{"id": n, "rater": rater, "label": 1 + n % 5} for n in range(100) for rater in "xy"]
    verdicts = [{"id": n, "judge": "j", "score": [1, 2, 4, 4.4, 5][n % 5]} for n in range(100)]
    result = audit_judges(labels, verdicts=verdicts, scale=(1, 5), label_scale=(1, 5), threshold=0.7)
    assert "agrees with the raters' mean on 100.0%" in result.conclusion
    assert result.conclusion.endswith(f"at a threshold of 0.7, and says nothing of {result.recommended.threshold:g}.")


def table(result, caption):
    return next(each for each in result.section().blocks if getattr(each, "caption", "").startswith(caption))


def unscored_on(skipped, verdicts):
    return [row | {"score": None} if row["id"] in skipped else row for row in verdicts]


def disputed(rows):
    return {n for n in range(300) if len({row["label"] for row in rows if row["id"] == n}) > 1}


def test_a_rater_stands_beside_a_judge_on_the_cases_that_it_scored():
    rows = team(error=0.05, raters="xy")
    result = audit_judges(rows, verdicts=unscored_on(disputed(rows), judge("j", error=lambda n: 0.03)))
    rater, scored = result.raters.by_rater["x"], 300 - len(disputed(rows))
    assert rater.agreement < rater.judges["j"] < rater.where_scored["j"] == 1 and rater.scored == {"j": scored}
    assert table(result, "Each rater's").rows[0][2:4] == [str(scored), "100.0%"]


def test_a_judge_that_skips_the_disputes_is_in_doubt_for_that():
    rows = team(error=0.04)
    standing = audit_judges(rows, verdicts=unscored_on(disputed(rows), judge("j"))).raters.judges["j"]
    assert (standing.finding, standing.doubt) == ("unknown", "unscored")


@pytest.mark.parametrize("on_scale", [False, True])
def test_a_judge_gains_nothing_on_another_by_skipping_hard_cases(on_scale):
    rows = team(error=0, raters="x")
    if on_scale:
        rows = [row | {"label": 5 if row["id"] % 2 else 1} for row in rows]
    shy = unscored_on(range(20), judge("shy", error=lambda n: 20 <= n < 28))
    verdicts = shy + judge("whole", error=lambda n: n < 20)
    result = audit_judges(rows, verdicts=verdicts, by="topic", label_scale=(1, 5) if on_scale else None)
    assert result.judges["shy"].accuracy.estimate > result.judges["whole"].accuracy.estimate
    assert list(result.judges) == ["whole", "shy"] and result.common_cases == 280
    assert [result.in_common[name].accuracy.estimate for name in result.judges] == pytest.approx([1, 272 / 280])
    perfect = "0.00" if on_scale else "100.0%"
    assert table(result, "Each judge on the 280").rows[0][1].startswith(perfect)
    assert ["a", "whole", "140 of 150", perfect] in [row[:4] for row in table(result, "Each judge, by topic").rows]
    assert load_run().evaluations[-1] == result


def test_judges_that_scored_few_of_the_same_cases_are_shown_apart():
    verdicts = unscored_on(range(100), judge("late")) + unscored_on(range(200, 300), judge("early"))
    result = audit_judges(team(raters="x"), verdicts=verdicts)
    assert (result.common_cases, result.in_common) == (100, {}) and len(table(result, "Each judge apart").headers) == 2
