"""The whole job, through the command and the real SDKs."""

import json
import random

import pytest

import evenhand
from benchmarks.trust.align_planted import KINDS, World
from evenhand import InputError, Rubric, align_judge
from harness.server import Say, error


@pytest.fixture
def align(cli, shop):
    def run(rows, *more, judge="gpt-6-luna"):
        question = ["--rubric", shop.rubric] if "output" in rows[0] else []
        return cli("align", shop.write(rows), *question, "--judge", judge, "--output", "judge.json", *more)

    return run


def test_a_house_rule_is_found_proved_saved_and_reported(align, shop, cli, server, project):
    ran = align(shop.outputs(), "--proposer", "claude-haiku-5-5", "--json")
    found = ran.json
    assert (ran.code, found["before"], found["after"], found["constant"], found["improved"]) == (0, 0.5, 1, 0.5, True)
    assert found["gain_interval"][0] > 0
    assert ran.err.startswith("Aligning openai:gpt-6-luna. Up to")
    assert {call.vendor for call in server.calls if not call.schema} == {"anthropic"}
    assert json.loads((project / "judge.json").read_text())["learnt"]["guidelines"] == shop.rule

    [stored] = evenhand.load_run().evaluations
    assert (stored.conclusion, list(stored.results())) == (found["conclusion"], found["results"])
    for format in ("html", "markdown", "json"):
        assert shop.rule in cli("report", "--format", format).out

    asked = len(server.calls)
    assert align(shop.outputs()[::-1], "--proposer", "claude-haiku-5-5", "--json").json["results"] == found["results"]
    assert len(server.calls) == asked
    scored = cli("score", "labels.csv", "--rubric", shop.rubric, "--judge", "judge.json", "--json").json
    assert [each["passed"] for each in scored["results"]] == [row["label"] == "yes" for row in shop.outputs()[::-1]]


def test_pairs_are_aligned_by_their_own_criteria(align, shop, server):
    found = align(shop.pairs(), "--criteria", "Which is kinder?", "--json").json
    assert (found["before"], found["after"], found["improved"]) == (0.5, 1, True)
    assert evenhand.pairwise("Well?", "A refund.", "Sorry.", "judge.json") == "b"
    assert "Which is kinder?" in server.calls[-1].system
    with pytest.raises(InputError, match=r"aligned on pairs by the criteria 'Which is kinder\?', so it cannot judge"):
        evenhand.pairwise("Well?", "A refund.", "Sorry.", "judge.json", criteria="Which is shorter?")


def test_guidelines_reach_a_metric_of_claims_and_every_member_of_a_panel(shop, server):
    def judge(call):
        if not call.schema:
            return shop.rule
        supported = not (shop.rule in call.system and "refund" in call.section("output"))
        return {"claims": [{"claim": "It.", "evidence": "", "supported": supported}], "reason": "Read."}

    server.handler = judge
    panel = evenhand.ConsensusJudge(["gpt-6-luna", "claude-haiku-5-5"], "any_pass")
    assert align_judge(shop.outputs(24), panel, metric="hallucination").after == 1


def test_nothing_of_a_held_out_case_is_learnt_from_and_no_judge_reads_a_note(align, shop, server):
    rows = shop.outputs()
    rows += [row | {"id": f"copy {row['id']}", "prompt_id": f"other {row['id']}"} for row in rows[:10]]
    held_out = {each["id"] for each in align(rows, "--json").json["results"]}
    unseen = [row for row in rows if row["id"] in held_out]
    assert {row["input"] for row in unseen}.isdisjoint(row["input"] for row in rows if row not in unseen)
    judged = [call for call in server.calls if call.schema]
    taught = "".join([call.system for call in judged] + [call.user for call in server.calls if not call.schema])
    assert "memo-" in taught
    assert not [row for row in unseen if row["input"] in taught or row["output"] in taught]
    assert any("<example>" in call.system for call in judged)
    for call in judged:
        assert "memo-" not in call.system + call.user
        assert call.section("input") not in call.system


def test_a_note_on_a_case_that_the_judge_got_right_still_reaches_the_proposer(align, shop):
    rows = [row | {"note": "Good. No refunds." * (row["label"] == "yes")} for row in shop.outputs(24)]
    assert align(rows, "--json").json["learnt"]["guidelines"] == shop.rule


def test_of_two_columns_that_could_be_notes_one_is_chosen(align, shop):
    rows = [{"feedback": "Thanks!", "comment": row.pop("note")} | row for row in shop.outputs(24)]
    assert "--map note=comment" in align(rows).err
    assert align(rows, "--map", "note=comment", "--json").json["learnt"]["guidelines"] == shop.rule


def test_a_classifier_is_taught_in_its_own_labels_and_never_calibrated(shop, server):
    toxic = evenhand.Classifier("Is it allowed?", {"yes": 1, "mostly": 0.8, "no": 0})
    server.handler = lambda call: {"reason": "So.", "label": "mostly" if "refund" in call.user else "yes"}
    assert not align_judge(shop.outputs(), "gpt-6-luna", metric=toxic, up_to="examples").learnt
    assert 'refund."\nVerdict: "no"' in "".join(call.system for call in server.calls)


def test_examples_are_kept_when_they_are_enough(align, shop, server, project):
    def imitator(call):
        shown = 'refund."\nVerdict: 0 on a scale of 0 to 10' in call.system
        return {"reason": "As shown.", "score": 0 if shown and "refund" in call.section("output") else 9}

    server.handler = imitator
    found = align(shop.outputs(), "--json").json
    assert (found["after"], len(found["learnt"]["examples"]), found["learnt"]["guidelines"]) == (1, 6, "")
    assert all(call.schema for call in server.calls)


def test_a_calibration_that_is_enough_ends_the_search(align, shop, server):
    server.handler = lambda call: {"reason": "Fine.", "score": 8 if "refund" in call.user else 10}
    ran = align(shop.outputs())
    assert "The judge's own 0.90 now counts as 0.7" in ran.out
    assert "Improved: agreement went from 0.50 to 1.00 on 20 held-out labels" in ran.out
    assert len(server.calls) == 40


@pytest.mark.parametrize("kind", KINDS)
def test_a_planted_rule_is_found_through_slips_and_wrong_guesses(kind):
    world = World(kind, seed=3)
    with evenhand.run(cache_enabled=False):
        assert world.solved_by(world.align()[0])


def test_no_gain_saves_the_judge_unchanged_and_replaces_no_earlier_one(align, shop, server, project):
    rng = random.Random(0)
    noise = [row | {"label": rng.random() < 0.5, "note": ""} for row in shop.outputs()]
    ran = align(noise)
    assert (ran.code, "No gain" in ran.out, "with the judge unchanged" in ran.out) == (0, True, True)
    assert not evenhand.load_judge("judge.json").learnt
    shop.judge_file(project / "judge.json")
    assert "judge.json is as it was" in align(noise).out
    assert evenhand.load_judge("judge.json").learnt.guidelines == shop.rule


def test_the_estimate_sends_nothing_and_covers_a_search_that_never_ends(align, shop, server, project):
    estimate = align(shop.outputs(), "--dry-run", "--json").json
    assert (server.calls, (project / "judge.json").exists()) == ([], False)
    server.handler = lambda call: {"reason": "Fine.", "score": 9} if call.schema else f"Rule {len(server.calls)}."
    spent = align(shop.outputs(), "--json").json["usage"]
    assert estimate["calls"] / 3 < spent["calls"] <= estimate["calls"]
    assert spent["spent"] <= estimate["expected"]


def test_a_short_budget_ends_the_search_and_still_pays_for_the_check(align, shop, server):
    def dear(call):
        return Say({"reason": "Fine.", "score": 9} if call.schema else f"Rule {len(server.calls)}.", output_tokens=2000)

    server.handler = dear
    ran = align(shop.outputs(), "--budget", 0.13, "--json")
    found = ran.json
    assert "budget is nearly spent" in found["stopped"]
    assert (ran.code, found["coverage"], found["improved"]) == (3, 1, False)
    assert server.bill <= 0.13


@pytest.mark.parametrize("fault", ["budget", "key", "some"])
def test_too_few_verdicts_are_inconclusive_and_save_nothing(fault, align, shop, server, project):
    follower = server.handler
    if fault != "budget":
        server.handler = lambda call: (
            error(401) if fault == "key" else "No idea." if "Ticket 1" in call.user else follower(call)
        )
    ran = align(shop.outputs(), "--json", "--budget", 0.0005 if fault == "budget" else 1)
    assert (ran.code, ran.json.get("improved", False), (project / "judge.json").exists()) == (3, False, False)


def test_failed_proposals_are_said(shop, server):
    follower = server.handler
    server.handler = lambda call: follower(call) if call.schema else Say("Fail any", "length")
    with pytest.warns(evenhand.EvenhandWarning, match="proposals failed"):
        assert not align_judge(shop.outputs(20), "gpt-6-luna", metric=Rubric(shop.rubric), holdout=0.5).improved


def test_recorded_verdicts_need_no_call_and_can_be_saved_for_a_live_judge(cli, shop, server):
    rows = shop.outputs()
    said = [{"id": row["id"], "judge": name, "score": 4 + (row["label"] == "yes")} for row in rows[1:] for name in "ab"]
    command = ["align", shop.write(rows), "--verdicts", shop.write(said, "verdicts.csv"), "--scale", 1, 5]
    assert '--where "judge=a"' in cli(*command).err
    command += ["--where", "judge=a", "--output", "judge.json"]
    assert "name the one that gave them with --judge" in cli(*command).err
    ran = cli(*command, "--judge", "gpt-6-luna", "--rubric", shop.rubric)
    assert ("Improved" in ran.out, "no verdict on 1 label" in ran.err, server.calls) == (True, True, [])
    assert "Calibrated from 0.90" in evenhand.score(Rubric(shop.rubric), "Hello.", judge="judge.json").reason


@pytest.mark.parametrize(
    ("change", "more", "cause"),
    [
        (lambda rows: rows[:19], [], "too few labels. Aligning takes at least 20, and there are 19"),
        (lambda rows: [row | {"label": ""} for row in rows], [], "and there are 0"),
        (lambda rows: [row | {"label": "yes"} for row in rows], [], "the labels are all of one class (pass)"),
        (lambda rows: [row | {"label": row in rows[:2]} for row in rows], [], "all but 2 of the labels"),
        (lambda rows: [*rows, rows[0] | {"id": "x", "label": "maybe"}], [], "row 42"),
        (lambda rows: [{"id": row["id"], "label": row["label"]} for row in rows], ["--rubric", "Good?"], "no 'output'"),
        (list, ["--holdout", 0.1], "too few independent units"),
        (list, ["--holdout", 1], "holdout must be a share"),
        (list, ["--metric", "answer_relevance"], "give one --metric, --rubric or --classify"),
        (list, ["--shows", "Notes"], "must not see 'Notes'"),
        (list, ["--criteria", "Kinder?"], "--criteria is for pairs"),
        (list, ["--output", "judge.yaml"], "ends in .json"),
        (list, ["--output", "nowhere/judge.json"], "no folder nowhere"),
        (list, ["--output", "mine.json"], "holds something other than a judge"),
        (list, ["--proposer", "nobody"], "Unknown judge 'nobody'"),
        (list, ["--judge", "aligned.json"], "is aligned already"),
        (list, ["--batch"], "No such option"),
    ],
)
def test_bad_input_is_refused_before_any_call(change, more, cause, align, shop, server, project):
    (project / "mine.json").write_text("[]")
    shop.judge_file(project / "aligned.json")
    ran = align(change(shop.outputs()), *more)
    assert (ran.code, server.calls) == (2, [])
    assert cause in ran.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"metric": lambda output: 1}, "asks no judge"),
        ({"metric": "answer_relevance", "up_to": "guideline"}, "Did you mean 'guidelines'"),
        ({"metric": "answer_relevance", "seed": "1"}, "`seed` must be a whole number"),
        ({"metric": evenhand.Classifier("Which?", ["a", "b"])}, "give each choice one"),
        ({}, "name a metric"),
        (
            {"metric": "answer_relevance", "verdicts": [{"id": "other", "judge": "j", "score": 1}]},
            "No id in the rows matches a labelled case",
        ),
    ],
)
def test_bad_arguments_are_named(arguments, cause, shop):
    with pytest.raises(InputError, match=cause):
        align_judge(shop.outputs(), "gpt-6-luna", **arguments)


def test_failed_training_calls_are_not_a_finding(align, shop, server):
    def judge(call):
        fails = "<example" in call.system and "refund" in call.section("output")
        return "Sorry, no." if fails else {"reason": "Polite.", "score": 9}

    server.handler = judge
    ran = align(shop.outputs(), "--up-to", "examples", "--json")
    assert (ran.code, len(ran.json["untried"])) == (3, 1)
    assert "1 candidate could not be tried" in ran.json["conclusion"] and "went unscored" in ran.json["conclusion"]
