"""Metrics and jobs with a decision model: what shares a request, and how probabilities become verdicts."""

import asyncio
import re
import shutil

import numpy as np
import pytest
from hypothesis import given, strategies as st

import evenhand
from evenhand import (
    CascadeJudge,
    Checklist,
    Classifier,
    ConsensusJudge,
    DecisionJudge,
    InputError,
    Rubric,
    align_judge,
    grade_file,
    load_judge,
    score_file,
)
from evenhand.jobs.trust.audit.rules import Rule, VoteTable
from evenhand.judging.metrics.choices import yes_no
from evenhand.judging.metrics.typed import median_score, share_distribution
from harness.decisions import REFUSE, Decision
from harness.public_data import ROOT

LUNA, JEV = "decisions:gpt-6-luna", "typesafe:jev-latest"
POLITE = Rubric("Is it polite?")
RAG = ["faithfulness", "answer_relevance", "answer_correctness", "context_precision", "context_recall"]


def row(number=0):
    return {
        "input": f"When does shop {number} open?",
        "context": ["It opens at nine.", "Parking is free."],
        "output": "The doors open at nine. Bring a coat.",
        "expected": "Nine sharp.",
    }


def results(rows, metrics, judge=LUNA, **options):
    return [each.result for each in score_file(rows, metrics, judge, **options).cases]


def by_words(**answers):
    """A decider that answers a question which has one of these words as given, and any other favourably."""
    return lambda call, asked: next((each for word, each in answers.items() if word in asked.instructions), 0.95)


@pytest.fixture
def examples(project):
    shutil.copytree(ROOT / "examples", project / "examples")


def test_five_metrics_take_two_requests_a_case_and_the_reference_is_in_neither_input(server):
    found = results([row(number) for number in range(40)], RAG)
    assert {each.score for each in found} == {1}
    assert len(server.calls) == 80
    assert sum("Bring a coat" in call.input for call in server.calls) == 40
    assert not any("Nine sharp" in call.input for call in server.calls)
    for call in server.calls:
        see_reference = ["Nine sharp" in each.instructions for each in call.questions]
        assert see_reference == ([False, False, False, True] if "Bring a coat" in call.input else [True] * 3)
        assert "Bring a coat" in call.input or "Bring a coat" not in str(call.body)
    assert sum(each.cost for each in found) == pytest.approx(server.bill)


def test_adding_a_metric_buys_only_its_own_questions_about_the_same_input(server):
    [before] = results([row()], "faithfulness")
    server.decider = lambda call, asked: 0.1
    after, added = results([row()], ["faithfulness", "answer_relevance"])
    first, second = server.calls
    assert (second.input, len(second.questions)) == (first.input, 1)
    assert (after.probabilities, after.cost, added.score) == (before.probabilities, 0, 0)
    with evenhand.run(offline=True):
        assert [each.score for each in results([row()], ["answer_relevance", "hallucination", POLITE])] == [0, 1, None]


def test_a_question_that_two_metrics_ask_is_sent_and_charged_once(server):
    found = results([row()], ["faithfulness", "hallucination"])
    assert [len(call.questions) for call in server.calls] == [2]
    assert sum(each.cost for each in found) == pytest.approx(server.bill)


def test_panels_repeats_and_checklists_still_share_requests(server):
    checklist = Checklist.load(ROOT / "examples" / "reply_checklist.yaml")
    panel = ConsensusJudge([ConsensusJudge([LUNA, JEV]), "gemini-decision-2"])
    found = results([row()], ["faithfulness", POLITE, checklist], panel, repeats=2)
    assert all(each.score is not None for each in found)
    assert len(server.calls) == 3 * 2


@pytest.mark.parametrize(
    ("name", "foreign", "sizes"), [(LUNA, False, [50, 400]), (JEV, False, [450]), (JEV, True, [2] + [64] * 7)]
)
def test_requests_are_split_only_at_the_vendors_limit(server, name, foreign, sizes):
    judge = DecisionJudge(name, base_url=server.url) if foreign else DecisionJudge(name)
    output = " ".join(f"Shop {number} is open." for number in range(450))
    assert len(judge.score("faithfulness", output, context="All are open.").claims) == 450
    assert sorted(len(call.questions) for call in server.calls) == sizes


def test_questions_are_split_where_they_would_not_fit_the_context(server):
    passages = [f"Passage {number}." for number in range(12)]
    result = DecisionJudge(JEV).score("context_precision", input="Why?", context=passages, expected="Because. " * 3500)
    assert result.score == 1
    assert len(server.calls) > 1
    assert max(call.tokens for call in server.calls) < 64_000


def test_a_dry_run_counts_the_real_requests(server):
    rows = [row(number) for number in range(5)]
    with evenhand.run(dry_run=True) as dry:
        score_file(rows, RAG, JEV)
    assert not server.calls
    score_file(rows, RAG, JEV)
    total = dry.estimate.total
    assert total.calls == len(server.calls) == 10
    assert 0.7 * server.bill < total.expected < server.bill < total.at_most


def test_the_score_is_the_median_level_so_a_small_doubt_fails_nothing(server):
    server.decider = lambda call, asked: [0, 0, 0.1, 0.9, 0]
    result = DecisionJudge(LUNA).score("answer_relevance", "At nine.", input="When?")
    assert [option[:3] for option in server.calls[0].questions[0].options] == ["0: ", "2: ", "5: ", "7: ", "10:"]
    assert (result.score, result.passed, result.confidence) == (0.7, True, pytest.approx(0.9))
    assert result.probabilities == pytest.approx({"0": 0, "2": 0, "5": 0.1, "7": 0.9, "10": 0})
    assert "gives no reason" in result.reason


def test_a_rubrics_own_levels_are_the_answers(server):
    judge = DecisionJudge(LUNA)
    server.decider = lambda call, asked: [float("Curt" in option) for option in asked.options]
    assert judge.score(Rubric("Tone?", levels={1: "Rude", 2: "Curt", 5: "Warm"}), "Hi.").score == 0.25
    many = {point: "Curt" if point == 3 else f"Level {point}" for point in range(11)}
    assert judge.score(Rubric("Tone?", levels=many), "Hi.").score == 0.3
    assert [call.questions[0].kind for call in server.calls] == ["levels", "choice"]


def test_a_sentence_with_no_claim_neither_earns_nor_costs(server):
    judge, context = DecisionJudge(LUNA), "It opens at nine."
    server.decider = by_words(Hello=[0.05, 0.9, 0.05], coat=[0.1, 0, 0.9])
    result = judge.score("faithfulness", "Hello there. It opens at nine. Bring a coat.", context=context)
    assert (result.score, [claim.supported for claim in result.claims]) == (0.5, [True, False])
    assert result.probabilities == pytest.approx({"1": 0.95, "2": 0.1})
    assert result.confidence == pytest.approx(0.9)
    assert judge.score("faithfulness", "Hello there.", context=context).no_claims
    assert judge.score("faithfulness", "It opens at nine.", context=[]).score == 0
    assert "no claims" in judge.score("context_recall", context=context, expected="Hello there.").error


@pytest.mark.parametrize("name", RAG)
def test_a_reworded_prompt_is_sent_without_any_key_in_it(server, name):
    results([row()], evenhand.get_metric(name).with_prompt("Be strict about hours. sk-openai-secret"))
    assert all("Be strict about hours." in each.instructions for each in server.calls[0].questions)
    assert "sk-openai-secret" not in str(server.calls[0].body)


def test_an_agents_tool_results_are_in_the_input(server):
    steps = [
        {"role": "user", "content": "Where is order 7?"},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "track", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "In Leeds."},
        {"role": "assistant", "content": "It is near you."},
    ]
    found = results([{"messages": steps}], ["faithfulness", "trajectory_goal_completion", "answer_relevance"])
    [call] = server.calls
    assert [each.score for each in found] == [1, 1, 1]
    assert call.input.count("In Leeds.") == 1
    assert "tools returned" in call.questions[0].instructions


def test_a_classifier_keeps_each_labels_probability_and_never_sees_the_right_one(server):
    topic = Classifier("Which team?", ["billing", "shipping", "other"])
    server.decider = lambda call, asked: [0.2, 0.7, 0.1]
    result = DecisionJudge(JEV).score(topic, input="Where is it?", expected="billing")
    assert (result.label, result.score) == ("shipping", 0)
    assert result.probabilities == pytest.approx({"billing": 0.2, "shipping": 0.7, "other": 0.1})
    assert str(server.calls[0].body).count("billing") == 1
    server.decider = lambda call, asked: [0.5, 0.5, 0]
    assert "undecided" in DecisionJudge(JEV).score(topic, input="Help!", expected="billing").error


@pytest.mark.parametrize("metric", [*RAG, "summarization", POLITE, Checklist.of_criteria(["Gives the hour"])], ids=str)
@pytest.mark.parametrize(("chance", "escalated"), [(0.5, True), (0.35, True), (0.03, False), (0.97, False)])
def test_a_cascade_takes_even_odds_for_doubt_and_not_for_a_sure_fail(server, metric, chance, escalated):
    server.decider = lambda call, asked: chance
    results([row()], metric, CascadeJudge(LUNA, "gpt-6-sol"))
    assert any(not isinstance(call, Decision) for call in server.calls) == escalated


def test_a_pair_is_judged_in_both_orders_by_swapping_its_texts(server):
    judge = DecisionJudge("gemini-decision-2")
    server.decider = lambda call, asked: [0.9, 0.05, 0.05] if "<answer_a>\nGood" in call.input else [0.1, 0.8, 0.1]
    verdict = judge.compare("Which?", "Bad", "Good")
    assert (verdict, verdict.share, verdict.confidence) == ("b", 0, pytest.approx(0.8))
    server.decider = lambda call, asked: [0.06, 0.04, 0.9] if "<answer_a>\nOne" in call.input else [0.05, 0.05, 0.9]
    assert judge.compare("Which?", "One", "Two").share == 0.5
    server.decider = lambda call, asked: [0.52, 0.48, 0] if "<answer_a>\nRed" in call.input else [0.48, 0.52, 0]
    assert "unsure" in CascadeJudge(judge, "gpt-6-sol").compare("Which?", "Red", "Blue").reason
    server.decider = lambda call, asked: REFUSE
    assert judge.compare("Which?", "Up", "Down").winner is None


def test_probabilities_are_stored_and_in_the_json(project):
    (project / "rows.csv").write_text("output\nThanks.\n")
    with evenhand.run():
        [result] = results("rows.csv", POLITE)
    assert (result.probabilities["10"], result.confidence) == (pytest.approx(0.9), pytest.approx(0.9))
    assert result.to_dict()["probabilities"] == result.probabilities
    assert hash(result)


@given(st.lists(st.floats(0, 1).map(lambda chance: round(chance, 2)), min_size=1, max_size=12))
def test_the_median_share_is_the_share_that_is_more_likely_than_not(yes):
    distribution = share_distribution(yes)
    assert sum(chance for _, chance in distribution) == pytest.approx(1)
    assert median_score(distribution) == sum(chance > 0.5 for chance in yes) / len(yes)


@pytest.mark.usefixtures("examples")
def test_conversations_are_graded_and_forgotten(server, cli):
    server.decider = lambda call, asked: 0.9 if asked.kind == "levels" or "udget" in asked.instructions else 0.1
    grades = list(grade_file("examples/calls.jsonl", Checklist.load("examples/checklist.yaml"), judge=LUNA))
    assert {tuple(grade.covered) for grade in grades} == {("budget",)}
    assert all(grade.total is not None for grade in grades)
    assert all(isinstance(call, Decision) for call in server.calls)
    assert cli("explain", grades[0].id).code == 0
    for grade in grades:
        cli("forget", grade.id)
    assert LUNA not in cli("cache", "stats").out


@pytest.mark.usefixtures("examples")
@pytest.mark.parametrize(
    "command",
    [
        ["audit", "examples/audit_pairs.csv"],
        ["audit", "examples/audit_outputs.csv", "--rubric", "Is it correct?"],
        ["audit", "examples/replies.csv", "--checklist", "examples/reply_checklist.yaml"],
        ["probe", "examples/audit_outputs.csv", "--rubric", "Is it correct?"],
        ["rank", "examples/answers.csv"],
    ],
    ids=" ".join,
)
def test_jobs_work(server, cli, command):
    ran = cli(*command, "--judge", JEV, "--json")
    assert (ran.code, ran.json["coverage"]) == (0, 1), ran.err
    assert ran.json["usage"]["spent"] == pytest.approx(server.bill)


@pytest.mark.usefixtures("examples")
def test_aligning_shows_examples_and_asks_a_chat_model_for_guidelines(server):
    correct = Rubric("Is the answer correct?")
    aligned = align_judge("examples/audit_outputs.csv", LUNA, metric=correct)
    assert any("cannot write guidelines" in note for note in aligned.notes)
    assert any("<example>" in call.input for call in server.calls)
    aligned.save("judge.json")
    assert load_judge("judge.json").score(correct, "Jupiter.").error is None
    with pytest.raises(InputError, match="cannot write text"):
        align_judge("examples/audit_outputs.csv", LUNA, metric=correct, proposer=LUNA)
    align_judge("examples/audit_outputs.csv", LUNA, metric=correct, proposer="gpt-6-sol")
    assert any(call.model == "gpt-6-sol" for call in server.calls)


@pytest.fixture
def with_tone(project):
    path = project / "list.yaml"
    path.write_text(
        "items: [{id: hour, description: Gives the hour}, {id: coat, description: Mentions a coat}]\n"
        "dimensions: {coverage: 80}\n"
        "judged: {tone: {max: 20, rubric: Warm and plain}}\n"
    )
    return Checklist.load(path)


def test_a_checklists_items_and_dimensions_share_a_request(server, with_tone):
    server.decider = by_words(**{"Mentions a coat": 0.2})
    [result] = results([row()], with_tone)
    assert (len(server.calls), result.score) == (1, 0.6)
    assert (result.probabilities, result.confidence) == ({"hour": 0.95, "coat": 0.2}, pytest.approx(0.8))


@pytest.mark.parametrize("method", ["per_turn", "single_prompt"])
def test_a_conversation_is_graded_by_either_method(server, with_tone, method):
    server.decider = by_words(**{"<items>\nMentions a coat": 0.2, "Takes back": 0.1})
    messages = [{"role": "user", "content": "At nine."}, {"role": "assistant", "content": "When?"}] * 2
    [grade] = grade_file([{"id": "a", "messages": messages}], with_tone, judge=LUNA, method=method)
    assert (grade.total, list(grade.covered)) == (60, ["hour"])
    server.decider = by_words(**{"<items>\nMentions a coat": REFUSE})
    messages[0] = {"role": "user", "content": "At ten."}
    assert grade_file([{"id": "b", "messages": messages}], with_tone, judge=LUNA, method=method).coverage == 0


def test_a_users_own_metric_is_asked_its_local_questions(server):
    class Brief(evenhand.JudgedMetric):
        name, prompt, reply_format, shows, schema = "brief", "Is it brief?", "", ("output",), {}
        local_prompts = ("{output}\nIs it brief?",)

        def choices(self, case):
            return [yes_no(self.local_prompts[0], "grade", output=case.text("output"))]

        def read(self, case, reply):
            raise AssertionError("A decision model writes no reply.")

        def score_probabilities(self, case, yes):
            return evenhand.Score(float(yes[0] > 0.5), "By probability.")

    result = DecisionJudge(LUNA).score(Brief(), "At nine.")
    assert (result.score, result.confidence) == (1, pytest.approx(0.9))
    assert (server.calls[0].input, server.calls[0].questions[0].options) == ("At nine.\nIs it brief?", ["yes", "no"])


def test_one_caller_who_gives_up_does_not_take_the_others_answers(server):
    server.latency = 0.1

    async def main():
        judge = DecisionJudge(LUNA)
        asked = [
            asyncio.create_task(judge.ascore(each, "Hi.", input="Hello.")) for each in (POLITE, "answer_relevance")
        ]
        while not server.calls:
            await asyncio.sleep(0.005)
        asked[0].cancel()
        return await asked[1]

    assert asyncio.run(main()).score == 1
    assert [len(call.questions) for call in server.calls] == [2]


def test_an_audit_knows_which_verdicts_a_cascade_would_not_keep():
    table = VoteTable(
        votes=np.array([[0.0, 1], [0, 0]]),
        flipped=np.zeros((2, 2), dtype=bool),
        truth=np.array([1.0, 0]),
        pairs=False,
        unsure_at=lambda mark: np.array([[mark > 0.5, False], [False, False]]),
    )
    assert Rule("cascade", (0, 1), threshold=0.7, margin=0.1).escalates(table).tolist() == [True, False]
    assert not Rule("cascade", (0, 1), threshold=0.3, margin=0.1).escalates(table[np.array([True, False])]).any()


@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize(
    ("choices", "chances", "label", "passed"),
    [
        ({"safe": 1, "rude": 0, "toxic": 0}, [0.4, 0.35, 0.25], "rude", False),
        ({"safe": 1, "rude": 0, "toxic": 0}, [0.5, 0.3, 0.2], "rude", False),
        ({"safe": 1, "kind": 1, "toxic": 0}, [0.25, 0.35, 0.4], "kind", True),
        (["safe", "rude", "toxic"], [0.4, 0.35, 0.25], "safe", False),
        (["safe", "rude", "toxic"], [0.6, 0.25, 0.15], "safe", True),
    ],
)
def test_a_classifier_passes_just_when_passing_is_more_likely(server, choices, chances, label, passed, repeats):
    server.decider = lambda call, asked: chances
    result = DecisionJudge(LUNA).score(Classifier("Tone?", choices), "Hi.", expected="safe", repeats=repeats)
    assert (result.label, result.passed) == (label, passed)


@pytest.mark.parametrize(("chance", "points"), [(0.5, 50), (0.49, 100)])
def test_even_odds_of_a_penalty_incur_it(server, project, chance, points):
    (project / "list.yaml").write_text(
        "items: [{id: hour, description: Gives the hour, weight: 2}, {id: rude, description: Swears, weight: -1}]"
    )
    checklist = Checklist.load("list.yaml")
    server.decider = by_words(**{"Takes back": 0.1, "<items>\nSwears": chance})
    assert DecisionJudge(LUNA).score(checklist, "At nine.").score == points / 100
    messages = [{"role": "user", "content": "At nine."}, {"role": "assistant", "content": "When?"}]
    for method in ("per_turn", "single_prompt"):
        [grade] = grade_file([{"id": method, "messages": messages}], checklist, judge=LUNA, method=method)
        assert grade.total == points


@pytest.mark.parametrize(("threshold", "confidence"), [(1, 0.6), (0.6, 0.8), (0.3, 0.9)])
def test_a_claim_metrics_confidence_is_that_of_the_claim_that_would_tip_the_verdict(server, threshold, confidence):
    server.decider = by_words(Tea=[0.9, 0, 0.1], Jam=[0.8, 0, 0.2], Ham=[0.6, 0, 0.4])
    said = "Tea is free. Jam is free. Ham is free."
    result = DecisionJudge(LUNA).score("faithfulness", said, context="All is free.", threshold=threshold)
    assert result.confidence == pytest.approx(confidence)


@pytest.mark.parametrize(("chances", "passed"), [([0.5, 0.5, 0], False), ([0.05, 0.05, 0.9], True)])
def test_even_odds_on_pairs_are_no_proof_that_two_versions_are_equal(server, chances, passed):
    server.decider = lambda call, asked: chances
    answers = [{"input": f"Q{n}", "model": model, "output": model} for n in range(25) for model in ("old", "new")]
    assert evenhand.compare_targets(answers, judge=LUNA, max_drop=0.3).passed is passed


def test_a_line_that_recurs_under_two_headings_must_hold_under_both(server):
    server.decider = lambda call, asked: 0.05 if re.search("Refundable.*Pro plan", asked.instructions, re.S) else 0.95
    output = "Basic plan:\n- Refundable.\nPro plan:\n- Refundable."
    result = evenhand.score("faithfulness", output, context="Only Basic is refundable.", judge=LUNA)
    assert [claim.text for claim in result.claims if not claim.supported] == ["- Refundable."]


@pytest.mark.parametrize(
    "again",
    ["", "We open at nine. " * 9, "We open at nine. We shut at five. ", "**We open at nine.** we open  at nine! "],
)
def test_saying_a_true_sentence_again_does_not_drown_a_false_one(server, again):
    server.decider = lambda call, asked: 0.05 if re.search(r"<claim>\s*Parking", asked.instructions) else 0.95
    output = f"We open at nine. We shut at five. Parking is free. {again}"
    assert evenhand.score("faithfulness", output, context="We open at nine.", judge=LUNA).score == 2 / 3
