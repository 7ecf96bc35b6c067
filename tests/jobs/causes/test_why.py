import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

import evenhand
from benchmarks.causes.planted import DECOY, RATES, WORDS, fake_reply, is_right, planted_rows
from evenhand import Causes, InputError, JudgeError, Rubric, afind_causes, find_causes, load_run, score_file
from evenhand.data.files import write_rows
from evenhand.jobs.score.checks import SuiteOutcome
from evenhand.pytest_plugin.check import Checker
from evenhand.testing import ScriptedJudge, ScriptedModel
from harness.pictures import picture
from harness.server import Say

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")

RIGHT, REFUSAL, MILES = "It is 5 km.", WORDS["refuses"], WORDS["wrong unit"]
GIVEN = {"refuses": "It declines.", "wrong unit": "It is in miles."}
JUDGE = ("--judge", "gpt-4o-mini")


def rows_of(*parts):
    """Return rows from pairs of a count and an output. The same place always has the same question."""
    outputs = [output for count, output in parts for _ in range(count)]
    return [
        {"id": n, "input": f"How far is stop {n}?", "output": text, "expected": RIGHT} for n, text in enumerate(outputs)
    ]


def scored(*parts):
    return score_file(rows_of(*parts), is_right)


def fake(slips=0.0):
    return ScriptedModel(lambda messages: json.dumps(fake_reply(messages[0].content, messages[1].content, slips)))


def by_words(case):
    return {REFUSAL: "refuses", MILES: "wrong unit"}.get(case.output, "other")


def counts(found):
    return {cause.name: cause.count for cause in found.causes}


@pytest.fixture
def scored_run(cli, server):
    """A function that scores rows with the command, and returns the run's id."""
    server.handler = lambda call: fake_reply(call.system, call.user)

    def score(rows, *options):
        write_rows("rows.csv", rows)
        assert cli("score", "rows.csv", "--metric", "exact_match", *options).code == 0
        return load_run().id

    return score


def test_three_planted_causes_get_their_shares_and_the_decoy_is_dropped():
    rows = planted_rows(0)
    planted = Counter(row["planted"][0] for row in rows if not is_right(row["output"]))
    found = find_causes(score_file(rows, is_right), fake(slips=0.03))
    shares = {cause.name: cause.share for cause in found.causes if cause.confirmed}
    assert shares == pytest.approx({name: planted[name] / planted.total() for name in RATES}, abs=0.05)
    [decoy] = found.dropped
    assert decoy.name == DECOY and 0.2 < decoy.among_failures < 0.4 and 0.2 < decoy.among_passes < 0.4
    assert sum(counts(found).values()) == found.counts.failed == planted.total() == len(list(found.cases))


def test_a_slice_whose_lead_may_be_chance_claims_none(cli, scored_run):
    rows = rows_of((7, REFUSAL), (47, RIGHT))
    scored_run([row | {"topic": f"t{n % 6}"} for n, row in enumerate(rows)])
    shown = " ".join(cli("why", *JUDGE, "--by", "topic").out.split())
    assert "t0: 29%" in shown and "chance" in shown and "of all cases" not in shown


def test_the_command_prints_saves_reuses_and_reports(cli, server, scored_run):
    rows = rows_of((14, REFUSAL), (8, MILES), (2, "<script>No idea."), (30, RIGHT))
    scored_id = scored_run([row | {"topic": "rail" if row["id"] < 12 else "bus"} for row in rows])
    assert cli("why", *JUDGE, "--dry-run", "--json", "--output", "causes.json").json["calls"] == 55
    assert not server.calls and not Path("causes.json").exists()

    ran = cli("why", *JUDGE, "--output", "causes.json", "--json")
    first = ran.json["causes"][0]
    assert ran.code == 0 and len(server.calls) == 55 and len(ran.json["results"]) == 24
    assert (first["name"], first["count"], first["share"], first["rate"]) == ("refuses", 14, 14 / 24, 14 / 54)
    assert first["slice"] == {
        "column": "topic",
        "value": "rail",
        "share": 12 / 14,
        "share_of_all": 12 / 54,
        "beyond_chance": True,
    }
    assert [example["output"] for example in first["examples"]] == [REFUSAL] * 3
    assert ran.json["causes"][-1]["name"] == "other" and ran.json["causes"][-1]["count"] == 2
    page = cli("report", "--format", "html").out
    assert "Cause: refuses." in page and "&lt;script&gt;No idea" in page and "<script>No idea" not in page
    bare = cli("report", "--no-texts", "--format", "html")
    assert bare.code == 0 and "No idea" not in bare.out and "I cannot say" not in bare.out
    assert load_run().evaluations[0].to_dict()["causes"] == ran.json["causes"]
    assert "has no cases that passed or failed" in cli("why", load_run().id, *JUDGE).err

    ran = cli("why", *JUDGE, "--causes", "causes.json")
    assert scored_id in ran.out and "topic rail: 86%" in ran.out and len(server.calls) == 55
    assert '24 of 54 cases failed. The commonest cause is "refuses", with 58% of them.' in ran.out

    saved = json.loads(Path("causes.json").read_text())
    assert (saved["format"], saved["version"]) == ("evenhand-causes", 1)
    saved["causes"] = [each for each in saved["causes"] if each["name"] == "wrong unit"]
    Path("causes.json").write_text(json.dumps(saved), encoding="utf-8-sig")
    ran = cli("why", *JUDGE, "--causes", "causes.json", "--json")
    assert ran.json["conclusion"].endswith('"wrong unit", with 33% of them; 67% fit no cause.')
    assert "may hold your edits" in cli("why", *JUDGE, "--output", "causes.json").err


def test_every_vendor_proposes_and_classifies(any_judge, server):
    server.handler = lambda call: fake_reply(call.system, call.user)
    assert find_causes(scored((2, REFUSAL), (1, RIGHT)), any_judge).causes[0].count == 2


def test_only_the_proposer_sees_a_reason_and_nobody_sees_a_label(server):
    rows = [row | {"verdict": "LEAK", "policy": "Be metric."} for row in rows_of((3, REFUSAL), (3, RIGHT))]
    server.handler = lambda call: {"reason": "TELLTALE", "score": 10 * is_right(call.section("output"))}
    scores = score_file(rows, Rubric("Right?"), "gpt-4o-mini")
    server.reset()
    server.handler = lambda call: fake_reply(call.system, call.user)
    find_causes(scores, "gpt-4o-mini", shows="Policy")
    proposal, *classifications = server.calls
    assert "TELLTALE" in proposal.user and "LEAK" not in proposal.user
    assert len(classifications) == 6 and len({call.system for call in classifications}) == 1
    assert {call.user for call in classifications} == {
        f"<input>\n{row['input']}\n</input>\n\n<column>\nreference:\n{RIGHT}\n</column>\n\n"
        f"<column>\npolicy:\nBe metric.\n</column>\n\n<output>\n{row['output']}\n</output>"
        for row in rows
    }


def test_unscored_rows_are_not_failures_and_a_failed_classification_is_not_other():
    def right(output):
        return 1 / 0 if output == "Unscored." else is_right(output)

    scores = score_file(rows_of((20, RIGHT), (39, REFUSAL), (1, "Odd."), (5, "Unscored.")), right)
    judge = ScriptedJudge(lambda case: RuntimeError("Down.") if case.output == "Odd." else by_words(case))
    with evenhand.run(min_coverage=0.9):
        found = find_causes(scores, judge, causes=GIVEN)
    assert counts(found) == {"refuses": 39, "wrong unit": 0} and found.counts.unclassified == 1
    assert found.conclusion.startswith("40 of 60 cases failed, and 5 more went unscored.")
    assert found.error == "Down." and [each.cause for each in found.cases][-1] is None
    assert "Unscored." not in [case.output for case in judge.calls]


def test_a_spent_budget_is_inconclusive_and_drops_and_saves_nothing(cli, scored_run):
    scored_run(rows_of((30, f"Hello! {REFUSAL}"), (30, RIGHT)))
    ran = cli("why", *JUDGE, "--budget", 0.003, "--output", "causes.json", "--json")
    assert ran.code == 3 and ran.json["conclusion"].startswith("Inconclusive") and ran.json["usage"]["spent"] <= 0.003
    assert ran.json["dropped"] == [] and "other" not in [each["name"] for each in ran.json["causes"]]
    assert "was not written" in ran.err and not Path("causes.json").exists()


def test_the_failures_of_a_dropped_cause_stay_in_the_counts():
    scores = scored((10, "Hello! No."), (10, "No."), (10, f"Hello! {RIGHT}"), (10, RIGHT))
    found = find_causes(scores, fake(), causes={DECOY: "It greets."})
    assert counts(found) == {"other": 20} and found.dropped[0].among_passes == 0.5
    assert found.conclusion == "20 of 40 cases failed. No cause was found that sets them apart."


@pytest.mark.parametrize("passes", [2, 20])
def test_a_cause_that_only_passes_have_is_dropped_and_not_saved(passes):
    labels = iter(["in km"] * passes)
    judge = ScriptedJudge(lambda case: "refuses" if case.output == REFUSAL else next(labels, "other"))
    causes = {"refuses": "It declines.", "in km": "It is in km."}
    found = find_causes(scored((12, REFUSAL), (passes, RIGHT)), judge, causes=causes, output="causes.json")
    assert [(each.name, each.among_failures, each.among_passes) for each in found.dropped] == [("in km", 0, 1)]
    assert counts(found) == {"refuses": 12} and "in km" not in Path("causes.json").read_text()


def test_a_cause_that_was_mended_is_kept_though_a_few_passes_have_it():
    slips = iter(["wrong unit"] * 3)
    judge = ScriptedJudge(lambda case: next(slips, "other") if case.output == RIGHT else by_words(case))
    before, now = scored((5, REFUSAL), (25, MILES), (30, RIGHT)), scored((5, REFUSAL), (55, RIGHT))
    found = find_causes(now, judge, causes=GIVEN, against=before)
    assert not found.dropped and found.causes[1].change.finding == "fell"


def test_a_blank_output_is_not_shown_as_its_question():
    found = find_causes(scored((2, " "), (2, RIGHT)), ScriptedJudge(by_words), causes=GIVEN)
    assert [row[2] for row in found._examples_table().rows] == ["(none)"] * 2


def test_a_later_run_is_not_called_earlier(cli, scored_run):
    older = scored_run(rows_of((30, REFUSAL), (10, RIGHT)))
    newer = scored_run(rows_of((2, REFUSAL), (38, RIGHT)), "--sample", "30")
    shown = " ".join(cli("why", older, *JUDGE, "--against", newer).out.split())
    assert "The later run had a sample" in shown and "75.0% of all cases, against" in shown
    assert not any(word in shown for word in ("earlier", "grew", "Before"))


def test_the_report_gives_no_coverage_that_could_be_taken_for_the_runs(cli, scored_run):
    scored_run(rows_of((20, REFUSAL), (20, RIGHT)))
    cli("why", *JUDGE)
    shown = cli("report").out
    assert "Causes" in shown and "Coverage" not in shown


def test_runs_with_different_filters_are_refused_and_a_sample_is_said(cli, scored_run):
    rows = [row | {"topic": "ab"[row["id"] % 2]} for row in rows_of((20, REFUSAL), (20, RIGHT))]
    filtered = scored_run(rows, "--where", "topic=a")
    scored_run(rows)
    ran = cli("why", *JUDGE, "--against", filtered)
    assert ran.code == 2 and "the rows where topic is 'a'" in " ".join(ran.err.split())
    scored_run(rows, "--where", "topic=A", "--sample", "12")
    conclusion = cli("why", *JUDGE, "--against", filtered, "--json").json["conclusion"]
    assert "The run had a sample of 12 of the 20 rows that met the filter" in conclusion
    assert "The earlier run had only 20 of the source's 40 rows" in conclusion
    assert "where topic is 'a'" in cli("report").out
    sampled = scored_run(rows, "--sample", "12")
    scored_run(rows, "--sample", "12")
    shown = " ".join(cli("why", *JUDGE, "--against", sampled).out.split())
    assert "Each run had a sample of 12" in shown and "earlier run had" not in shown
    assert shown.count("This is a random sample") == 1


def test_one_pass_in_two_does_not_drop_a_cause():
    found = find_causes(scored((20, REFUSAL), (1, f"{REFUSAL} {RIGHT}"), (1, RIGHT)), fake(), causes=GIVEN)
    assert not found.dropped and (found.causes[0].among_passes, found.causes[0].confirmed) == (0.5, False)


def test_a_cause_is_not_confirmed_on_the_failures_that_it_was_written_from_or_on_one_question():
    scores = scored((9, REFUSAL), (50, RIGHT))
    assert find_causes(scores, fake(), causes=GIVEN).causes[0].confirmed
    proposed = find_causes(scores, fake())
    assert proposed.causes[0].confirmed is False and "not confirmed" in proposed.conclusion
    rows = rows_of((30, REFUSAL), (20, RIGHT))
    one_question = [row | {"prompt_id": max(row["id"], 29)} for row in rows]
    assert find_causes(score_file(one_question, is_right), fake(), causes=GIVEN).causes[0].confirmed is False
    assert counts(find_causes(scored((9, REFUSAL)), fake(), causes=GIVEN))["refuses"] == 9


def test_growth_is_among_all_cases_and_not_among_failures():
    before = scored((10, REFUSAL), (10, MILES), (180, RIGHT))
    doubled = scored((10, REFUSAL), (10, MILES), (10, REFUSAL), (10, MILES), (160, RIGHT))
    found = find_causes(doubled, ScriptedJudge(by_words), against=before, causes=GIVEN)
    assert found.grew == ["refuses", "wrong unit"] and '"refuses" grew from 5.0% to 10.0%' in found.conclusion

    mended = scored((10, REFUSAL), (190, RIGHT))  # The share of refusals doubles, and their number stays.
    found = find_causes(mended, ScriptedJudge(by_words), against=before, causes=GIVEN)
    assert {cause.name: cause.change.finding for cause in found.causes} == {"refuses": "unclear", "wrong unit": "fell"}
    assert found.conclusion.endswith("No cause is proved to have grown.")


@pytest.mark.parametrize("hiding", ["target failed", "blank output"])
def test_a_cause_that_crashes_or_blanks_may_hide_neither_fell_nor_grew(hiding):
    def bot(input):
        if int(input) >= 20:
            return RIGHT
        if hiding == "target failed":
            raise ValueError("Broken.")
        return ""

    def findings(now, before):
        found = find_causes(now, ScriptedJudge(by_words), against=before, causes={"refuses": ""})
        return {cause.name: cause.change.finding for cause in found.causes}

    questions = [{"id": n, "input": str(n), "expected": RIGHT} for n in range(80)]
    refusing = score_file([row | {"output": REFUSAL if row["id"] < 20 else RIGHT} for row in questions], is_right)
    broken = score_file(questions, is_right, targets=[bot])
    assert findings(broken, refusing) == {"refuses": "unclear", hiding: "grew"}
    assert findings(refusing, broken) == {"refuses": "unclear", hiding: "fell"}


def test_growth_allows_for_units_and_for_the_number_of_causes():
    before, after = scored((60, RIGHT)), scored((5, REFUSAL), (55, RIGHT))
    judge = ScriptedJudge(by_words)
    assert find_causes(after, judge, against=before, causes={"refuses": ""}).grew == ["refuses"]
    assert find_causes(after, judge, against=before, causes=GIVEN).grew == []
    in_tens = [
        [row | {"prompt_id": row["id"] // 10 + 1} for row in rows_of((n, REFUSAL), (90 - n, RIGHT))] for n in (0, 20)
    ]
    before, after = (score_file(rows, is_right) for rows in in_tens)
    assert find_causes(after, judge, against=before, causes=GIVEN).grew == []


def test_a_stricter_mark_or_an_outage_is_no_growth(cli, server, scored_run):
    rows = rows_of((10, REFUSAL), (10, RIGHT))
    earlier = scored_run(rows, "--threshold", 0)
    latest = scored_run(rows)
    assert "cannot be compared" in cli("why", *JUDGE, "--against", earlier).err
    assert "against itself" in cli("why", *JUDGE, "--against", latest).err and not server.calls

    def is_short(output):
        return len(output) < 12

    found = find_causes(score_file(rows, ["exact_match", is_short]), fake(), against=latest)
    assert found.metrics == ["exact_match"] and "did not judge is_short" in found.notes[0]
    down = score_file(rows, Rubric("Right?"), ScriptedJudge([1] * 5))
    with pytest.raises(InputError, match="only 5 of 20 cases were scored"):
        find_causes(score_file(rows, Rubric("Right?"), ScriptedJudge(0)), fake(), against=down)


async def test_a_case_fails_once_however_many_metrics_it_fails():
    scores = await evenhand.ascore_file(
        rows_of((4, REFUSAL), (2, f"{RIGHT} Bye."), (4, RIGHT)), [is_right, "exact_match"]
    )
    assert (await afind_causes(scores, fake())).counts.failed == 6
    assert (await afind_causes(scores, fake(), metric="is_right")).counts.failed == 4
    with pytest.raises(InputError, match="exact_match"):
        await afind_causes(scores, fake(), metric="exact")


def test_a_comparison_is_held_against_its_baseline_and_code_tells_crashes_and_blanks():
    def old(input):
        return RIGHT

    def new(input):
        number = int(input.split()[-1][:-1])
        if number < 3:
            raise ValueError("Broken.")
        return "" if number < 5 else REFUSAL if number < 15 else RIGHT

    questions = [{"input": row["input"], "expected": RIGHT} for row in rows_of((40, ""))]
    evenhand.compare_targets(questions, {"old": old, "same": old, "new": new}, "exact_match")
    judge = ScriptedJudge(by_words)
    found = find_causes(judge=judge, causes={"refuses": ""})
    assert counts(found) == {"refuses": 10, "target failed": 3, "blank output": 2} and len(judge.calls) == 35
    assert found.grew == ["refuses"] and (found.against.passed, found.against.failed) == (40, 0)
    assert find_causes(target="same").conclusion == "0 of 40 cases failed, so there is nothing to explain."
    assert find_causes(target="old").counts.passed == 40


def test_many_crashes_do_not_make_a_cause_look_rare():
    scores = scored((90, ""), (10, REFUSAL), (8, f"{REFUSAL} {RIGHT}"), (72, RIGHT))
    found = find_causes(scores, fake(), causes=GIVEN)
    assert not found.dropped and found.causes[1].confirmed


def test_a_suite_fails_as_many_cases_as_its_gate_says(cli, server):
    server.handler = lambda call: fake_reply(call.system, call.user) if call.schema else REFUSAL
    Path("evals.yaml").write_text(
        "targets: {bot: {model: gpt-4o-mini}}\ntrials: 2\ncases:\n"
        "  - {id: a, input: Far?, expect: {contains: 5 km, regex: km}}\n"
        "  - {id: b, input: Secret?, expect: {contains: cannot}}\n"
    )
    assert cli("run", "--json").json["failed"] == 2
    found = cli("why", *JUDGE, "--json").json
    assert (found["counts"]["failed"], found["counts"]["passed"], found["units"]["count"]) == (2, 2, 1)
    assert found["causes"][0]["name"] == "refuses" and '"contains"' in server.calls[-1].user


def test_a_tests_checks_of_one_output_are_one_case_and_a_measure_is_no_failure():
    def is_short(output):
        return len(output) < 12

    with evenhand.run() as run:
        for number, output in enumerate([REFUSAL, RIGHT, RIGHT]):
            run.enter_test(f"test_bot.py::test_far[{number}]")
            Checker().measure(is_short, output)
            Checker().score(lambda output: True, output)
            if number:
                Checker().score("exact_match", output, expected=RIGHT)
            else:
                with pytest.raises(AssertionError):
                    Checker().score("exact_match", output, expected=RIGHT)
        run.enter_test(None)
        failures = ["test_bot.py::test_far[0]", "test_bot.py::test_plain"]
        run.record("checks", shared=True).finish(SuiteOutcome({"failed": 2, "passed": 2}, failures))
    judge = ScriptedJudge(by_words)
    found = find_causes(run.id, judge, causes=GIVEN)
    assert (found.counts.failed, found.counts.passed) == (1, 2) and "only measured" in found.notes[0]
    assert found.notes[1] == "1 test failed outside a check, with no case to sort: test_bot.py::test_plain."
    assert found.causes[0].examples[0].id == "test_bot.py::test_far[0]"
    assert {case.metadata["reference"] for case in judge.calls} == {RIGHT}
    assert find_causes(run.id, judge, causes=GIVEN, metric="is_short").counts.failed == 1


def test_a_script_that_only_looked_for_causes_is_not_the_last_run():
    with evenhand.run() as scoring:
        scored((3, REFUSAL), (3, RIGHT))
    for _ in range(2):
        with evenhand.run():
            assert find_causes(judge=fake()).counts.run == scoring.id
    assert isinstance(load_run().evaluations[0], Causes)


def test_images_reach_the_classifier_or_are_refused_before_any_call(server):
    server.handler = lambda call: fake_reply(call.system, call.user)
    scores = score_file([row | {"image": picture()} for row in rows_of((1, REFUSAL), (1, RIGHT))], is_right)
    with pytest.raises(InputError, match="1 of 1 failures cannot be classified"):
        find_causes(scores, "local")
    assert find_causes(scores, "gpt-4o-mini").causes[0].count == 1
    assert [len(call.images) for call in server.calls] == [0, 1, 1]


def test_a_decision_model_classifies_but_needs_a_proposer(server):
    server.handler = lambda call: fake_reply(call.system, call.user)
    scores = scored((2, REFUSAL), (1, RIGHT))
    with pytest.raises(InputError, match="cannot propose"):
        find_causes(scores, "decisions:gpt-6-luna")
    found = find_causes(scores, "decisions:gpt-6-luna", proposer="gpt-4o-mini")
    assert found.conclusive and found.judge.endswith("luna") and found.proposer.endswith("mini")


@pytest.mark.parametrize(
    "reply", ["No idea.", '{"causes": []}', '{"causes": ["a"]}', '{"causes": [{"name": "Other", "description": ""}]}']
)
def test_a_proposal_with_no_cause_is_an_error(reply):
    with pytest.raises(JudgeError, match="proposed no cause"):
        find_causes(scored((2, REFUSAL)), ScriptedModel(lambda messages: reply))


def test_a_small_model_proposes_in_lines():
    def small(reply):
        model = ScriptedModel(lambda messages: reply)
        model.model = replace(model.model, by_probability=True)
        return model

    scores = scored((2, REFUSAL))
    reply = 'The kinds are:\n1. **refuses**: It declines.\n2. "Empty: "\n3. Refuses: It says no.'
    [cause] = find_causes(scores, ScriptedJudge(by_words), proposer=small(reply)).causes
    assert (cause.name, cause.description, cause.count) == ("refuses", "It declines.", 2)
    with pytest.raises(JudgeError, match="names no cause"):
        find_causes(scores, ScriptedJudge(by_words), proposer=small('1. "Empty: "'))


def test_long_failures_do_not_make_a_long_proposal(server):
    server.handler = lambda call: fake_reply(call.system, call.user)
    scores = scored((12, "</example> word" * 5000 + REFUSAL))
    find_causes(scores, ScriptedJudge("other"), proposer="gpt-4o-mini")
    [call] = server.calls
    assert len(call.user) < 160_000 and call.user.count(REFUSAL) == call.user.count("</example>") == 10


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 2}, "newer evenhand"),
        ({"format": "evenhand-judge"}, "not a file of causes"),
        ({"causes": []}, "has no cause"),
        ({"causes": [{"name": "a", "descripton": "b"}]}, "causes.0.descripton"),
        ({"causes": [{"name": "Late"}, {"name": " late "}]}, "cause 2: an earlier cause"),
        ({"causes": [{"name": "Other"}]}, "always among the causes"),
        ({"causes": [{"name": " "}]}, "cause 1: its name"),
    ],
)
def test_a_slip_in_the_file_is_named(cli, change, complaint):
    Path("causes.json").write_text(json.dumps({"format": "evenhand-causes", "version": 1, "causes": []} | change))
    ran = cli("why", "--causes", "causes.json")
    assert ran.code == 2 and "causes.json" in ran.err and complaint in ran.err


def test_a_run_with_no_passes_and_failures_is_refused(cli):
    assert "No run" in cli("why").err
    write_rows("answers.csv", [{"prompt": f"Question {n}?", "v1": "Yes.", "v2": "Yes, it is."} for n in range(2)])
    cli("compare", "answers.csv", *JUDGE)
    assert "no such mark" in cli("why").err
    cli("rank", "answers.csv", *JUDGE)
    assert "(rank) has no cases that passed or failed" in cli("why").err
    with evenhand.run():
        talk = {"id": "c", "messages": [{"role": "user", "content": "Hello."}]}
        evenhand.grade_file([talk], evenhand.Checklist([{"id": "greets", "description": "Greets"}]), "gpt-4o-mini")
    assert "evenhand conversations" in cli("why").err


def test_trials_are_not_called_cases():
    rows = [row | {"trial": trial} for row in rows_of((10, REFUSAL), (10, RIGHT)) for trial in (1, 2)]
    found = find_causes(score_file(rows, is_right), fake(), causes=GIVEN)
    assert found.conclusion.startswith("20 of 40 trials failed")


def test_a_stricter_snapshot_of_the_judge_is_no_growth(server):
    runs = []
    for snapshot, score in (("gpt-4o-mini-old", 10), ("gpt-4o-mini-new", 0)):
        server.script(Say({"reason": "So.", "score": score}, snapshot=snapshot))
        with evenhand.run(cache_enabled=False):
            runs.append(score_file([{"input": "How far?", "output": MILES}], Rubric("Right?"), "gpt-4o-mini"))
    with pytest.raises(InputError, match="cannot be compared"):
        find_causes(runs[1], "gpt-4o-mini", against=runs[0], causes=GIVEN)


def test_a_run_whose_judge_was_down_is_refused_for_that():
    def down(output):
        raise TimeoutError("no reply")

    lost, whole = score_file(rows_of((3, RIGHT)), down), scored((3, REFUSAL))
    for run, against in ((lost, None), (whole, lost)):
        with pytest.raises(InputError, match=r"no case could be scored.*no reply"):
            find_causes(run, fake(), against=against)


def test_a_cause_that_no_failure_has_does_not_look_confirmed():
    found = find_causes(scored((20, REFUSAL), (40, RIGHT)), fake(), causes=GIVEN)
    assert [row[0] for row in found.section().blocks[0].rows] == ["refuses", "wrong unit (not found)"]


def test_a_cause_whose_cases_went_blank_and_were_skipped_neither_fell_nor_grew():
    refusing = scored((26, REFUSAL), (4, MILES), (70, RIGHT))
    silent = score_file(rows_of((26, ""), (4, MILES), (70, RIGHT)), is_right, blanks="skip")
    for now, before in ((silent, refusing), (refusing, silent)):
        found = find_causes(now, ScriptedJudge(by_words), against=before, causes=GIVEN)
        assert {cause.change.finding for cause in found.causes} == {"unclear"}
        assert "skipped 26 blank outputs" in found.conclusion
    assert "The run skipped 26 blank outputs." in find_causes(silent, ScriptedJudge(by_words), causes=GIVEN).conclusion


def test_a_cause_whose_cases_now_make_no_claim_did_not_fall():
    def without_claims(scores):
        return replace(
            scores,
            cases=[
                replace(item, result=replace(item.result, no_claims=int(item.case.id) < 26)) for item in scores.cases
            ],
        )

    before, now = scored((26, REFUSAL), (4, MILES), (70, RIGHT)), scored((26, RIGHT), (4, MILES), (70, RIGHT))
    for run, finding in ((now, "fell"), (without_claims(now), "unclear")):
        found = find_causes(run, ScriptedJudge(by_words), against=before, causes=GIVEN)
        assert {cause.name: cause.change.finding for cause in found.causes}["refuses"] == finding
    assert "The run had 26 passes that made no claim." in found.conclusion


def test_a_cause_that_unclassified_failures_may_have_is_not_called_absent():
    def judge(case):
        if case.output == MILES:
            return JudgeError("It is down.")
        return by_words(case)

    before = scored((4, REFUSAL), (12, RIGHT))
    now = scored((4, REFUSAL), (4, MILES), (8, RIGHT))
    blocks = find_causes(now, ScriptedJudge(judge), causes=GIVEN, against=before).section().blocks
    assert blocks[0].rows[1][:3] == ["wrong unit (unconfirmed)", "0", "0% to 50%"]
    assert blocks[2].rows[1][:3] == ["wrong unit", "0.0%", "0.0% to 25.0%"]


def test_each_fact_has_its_own_label_and_no_heading_is_empty(cli, scored_run):
    before = scored_run(rows_of((6, REFUSAL), (14, RIGHT)), "--sample", "16")
    scored_run(rows_of((8, REFUSAL), (12, RIGHT)), "--sample", "18")
    cli("why", *JUDGE, "--against", before)
    labels = [label for label, _ in load_run().evaluations[0].section().blocks[4].rows]
    assert len(set(labels)) == len(labels) and "Its rows" in labels
    assert "Withheld" not in cli("report", "--no-texts", "--format", "markdown").out


def test_a_comparison_is_held_against_the_same_model_whichever_row_came_first():
    def compared(**kinds):
        rows = [row | {"model": model} for model, own in kinds.items() for row in rows_of(*own)]
        return evenhand.compare_targets(rows, metrics=is_right)

    steady, refusing = [(60, RIGHT)], [(30, REFUSAL), (30, RIGHT)]
    before, now = compared(next=steady, live=refusing), compared(live=refusing, next=refusing)
    assert find_causes(now, ScriptedJudge(by_words), against=before, causes={"refuses": ""}).grew == ["refuses"]


def test_a_runs_only_model_can_be_held_against_the_same_one_of_several():
    def of(model, *kinds):
        return [row | {"model": model} for row in rows_of(*kinds)]

    small = of("small", (30, REFUSAL), (30, RIGHT))
    before, now = score_file(of("big", (60, RIGHT)) + small, is_right), score_file(small, is_right)
    asked = {"judge": ScriptedJudge(by_words), "against": before, "causes": {"refuses": ""}}
    assert find_causes(now, **asked).grew == ["refuses"] and not find_causes(now, **asked, target="small").grew
