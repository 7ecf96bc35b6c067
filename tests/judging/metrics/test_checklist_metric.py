"""A checklist as a metric, for one output."""

import json
import re
from dataclasses import replace

import pytest

import evenhand
from evenhand import CascadeJudge, Checklist, ConsensusJudge, InputError, score, score_file
from evenhand.core.calls import Reply
from evenhand.data.files import write_rows
from evenhand.llm.gateway import current_run
from evenhand.pytest_plugin.check import Checker
from evenhand.testing import ScriptedJudge, ScriptedModel
from harness.server import error

REPLY = Checklist(
    [
        {"id": "sorry", "description": "Apologises"},
        {"id": "friday", "description": "Gives a date", "required": True, "guidance": "A weekday is enough"},
        {"id": "refund", "description": "Offers money back", "weight": 4},
        {"id": "fault", "description": "Blames the customer", "weight": -2},
    ],
    context="A late parcel",
    pass_mark=30,
)


def answers(call, finds=lambda id, output: id in output):
    asked, output = call.schema["properties"], call.section("output")
    if "score" in asked:
        return {"reason": "Warm.", "score": 5}
    return {
        id: {"covered": True, "quote": id if id in output else output}
        if finds(id, output)
        else {"covered": False, "quote": "", "reason": f"No {id}."}
        for id in asked
    }


@pytest.fixture(autouse=True)
def keyword_judge(server):
    server.handler = answers


def test_each_item_has_its_answer_and_quote(server, any_judge):
    result = score(REPLY, "So sorry, it comes on friday.", input="Where is my refund?", judge=any_judge)
    assert (result.score, result.threshold, result.passed) == (pytest.approx(1 / 3), 0.3, True)
    assert [(each.id, each.covered, each.quote, each.reason) for each in result.items[1:3]] == [
        ("friday", True, "friday", ""),
        ("refund", False, "", "No refund."),
    ]
    assert result.reason == "2 of 3 items covered. Missed: Offers money back."
    assert result.to_dict()["items"][0]["quote"] == "sorry"
    [call] = server.calls
    assert ("A late parcel" in call.system, "A weekday is enough" in call.section("items")) == (True, True)
    assert result.cost == pytest.approx(server.bill)


@pytest.mark.parametrize(
    ("output", "expected", "passed"),
    [
        ("sorry refund", 5 / 6, False),
        ("friday refund fault", 1 / 2, True),
        ("friday fault", 0, False),
        ("  ", 0, False),
    ],
    ids=["no required item", "a penalty", "never below 0", "blank"],
)
def test_the_score_is_the_tally_and_passing_needs_every_required_item(output, expected, passed, server):
    result = score(REPLY, output)
    assert (result.score, result.passed, len(server.calls)) == (pytest.approx(expected), passed, bool(output.strip()))


def test_a_calls_threshold_comes_before_the_pass_mark_and_the_setting_after():
    assert score(REPLY, "sorry friday", threshold=0.5).passed is False
    assert score(replace(REPLY, pass_mark=None), "sorry friday").threshold == 0.7


def test_a_failed_check_names_the_required_item():
    with pytest.raises(
        AssertionError, match=r"0.83, but lacks a required item.\nReason: .*Required, and missed: Gives"
    ):
        Checker().score(REPLY, "sorry refund")


def test_a_judged_dimension_adds_its_points():
    result = score(replace(REPLY, judged={"tone": {"max": 20, "rubric": "Warm"}}), "sorry friday refund")
    assert (result.score, result.items[-1].points, result.items[-1].covered) == (105 / 120, 5, None)


def test_a_yes_with_words_from_the_input_is_not_a_yes_or_a_no(server):
    server.handler = lambda call: answers(call) | {"refund": {"covered": True, "quote": "my refund"}}
    result = score(REPLY, "sorry", input="Where is my refund?", judge="gpt-4o")
    assert (result.score, result.items) == (None, ())
    assert "Item 'refund': The quote 'my refund' is not in" in result.error
    assert result.cost == pytest.approx(server.bill)


def test_200_items(server):
    checklist = Checklist([{"id": f"<{number}>", "description": f"Says {number}"} for number in range(200)])
    server.handler = lambda call: {
        key: {"covered": int(number) % 4 == 0, "quote": "All"}
        for key, number in re.findall(r"(\S+): Says (\d+)", call.user)
    }
    result = score(checklist, "All")
    assert [each.id for each in result.items if each.covered] == [f"<{number}>" for number in range(0, 200, 4)]


def by_model(found):
    return lambda call: answers(call, lambda id, _: id in found[call.model]) if found[call.model] else error(400)


def test_a_panel_votes_on_each_item(server):
    found = {"gpt-4o": "sorry friday", "gpt-4o-mini": "sorry refund", "claude-haiku-4-5": "friday refund fault"}
    server.handler, panel = by_model(found), ConsensusJudge(list(found))
    result = panel.score(REPLY, "One")
    assert ([each.covered for each in result.items], result.score) == ([True, True, True, False], 1)
    assert len(result.votes) == 3
    found["claude-haiku-4-5"] = None
    assert panel.score(REPLY, "Two").score is None
    found["gpt-4o-mini"] = found["gpt-4o"]
    assert panel.score(REPLY, "Three").passed


def test_repeats_vote_on_each_item(server):
    turns = iter(["sorry friday", "friday", "friday refund sorry"])
    server.handler = lambda call: answers(call, lambda id, _, said=next(turns): id in said)  # noqa: B008
    result = score(REPLY, "One", repeats=3)
    assert (result.score, sorted(result.samples)) == (pytest.approx(1 / 3), pytest.approx([1 / 6, 1 / 3, 1]))


def test_a_cascade_asks_the_strong_judge_when_cheap_ones_differ_on_a_required_item(server):
    found = {"gpt-4o-mini": "friday refund", "claude-haiku-4-5": "sorry friday refund", "gpt-4o": "sorry"}
    server.handler, cascade = by_model(found), CascadeJudge(["gpt-4o-mini", "claude-haiku-4-5"], "gpt-4o")
    result = cascade.score(REPLY, "One")
    assert (len(result.votes), result.score) == (2, pytest.approx(sum(each.points for each in result.items) / 100))
    found["gpt-4o-mini"] = "sorry refund"
    assert [each.id for each in cascade.score(REPLY, "Two").items if each.covered] == ["sorry"]


def test_a_scripted_judge_stands_in():
    assert ConsensusJudge([ScriptedJudge(0.5, name=name) for name in "ab"]).score(REPLY, "One").score == 0.5


def test_an_optimiser_improves_on_a_checklist():
    def writer(messages):
        return "sorry friday refund" if "Be generous" in messages[0].content else "sorry"

    proposer = ScriptedModel(lambda messages: "Be generous.", name="proposer")
    optimizer = evenhand.COPROOptimizer(depth=1, breadth=1, max_demos=0, proposer=proposer)

    @evenhand.optimize(optimizer=optimizer, metric=REPLY, model=ScriptedModel(writer))
    def reply(complaint: str) -> str:
        """Reply."""

    best = reply.optimize([{"complaint": f"Parcel {n}"} for n in range(30)])
    assert best.program(complaint="Late") == "sorry friday refund"


def test_the_local_judge_reads_a_long_output_in_windows():
    pytest.importorskip("transformers")
    prompts = []

    async def model(provider, request):
        prompts.append(prompt := request.messages[0].content)
        yes = 0.9 if "Friday" in prompt and "gives a date" in prompt else 0.1
        return Reply("", provider.name, probabilities=(yes, 1 - yes))

    current_run().transport = model
    criteria = ["Gives a date", "Prices are up.", "Is it polite?"]
    result = score("checklist", "Words. " * 400 + "Friday.", metadata={"criteria": criteria}, judge="local")
    assert [each.covered for each in result.items] == [True, False, False]
    assert result.items[0].quote.endswith("Friday.")
    assert {prompt.splitlines()[-1].removesuffix(" Answer yes or no.") for prompt in prompts} == {
        "Based on the text, can we conclude that the text gives a date?",
        "Based on the text, can we conclude that Prices are up?",
        "Is it polite?",
    }


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.csv"])
def test_each_row_can_have_its_own_criteria(cli, server, name):
    server.handler = lambda call: {
        key: {"covered": word in call.section("output"), "quote": word}
        for key, word in re.findall(r"(\S+): Says (\w+)", call.user)
    }
    criteria = [
        ["Says red", "Says blue"],
        [{"description": "Says red", "weight": 3}, "Says green", {"criterion": "Says tan", "points": -1}],
        "Says red\nSays tan\n",
    ]
    write_rows(name, [{"output": "red tan", "Criteria": each} for each in criteria])
    ran = cli("score", name, "--metric", "checklist", "--json")
    assert [each["score"] for each in ran.json["results"]] == [0.5, 0.5, 1]


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        *((empty, "row 2: It has no `criteria`") for empty in (None, [], " ")),
        ([{"description": "Is rude", "weight": -1}], "row 2: The checklist has only penalties"),
        ([{"description": "Says so", "wieght": 2}], "row 2: Item 1: Unknown key 'wieght'"),
        (["Says so", ""], "row 2: Item '2' has no description"),
        (7, "row 2: criteria must be a list"),
    ],
)
def test_a_row_with_bad_criteria_is_refused_before_any_call(server, criteria, message):
    rows = [{"output": "One", "criteria": ["Says so"]}, {"output": "Two", "criteria": criteria}]
    with pytest.raises(InputError, match=message):
        score_file(rows, "checklist")
    assert not server.calls
    assert score_file(rows, "checklist", skip_invalid=True).coverage == 0.5


def test_one_checklist_for_a_file_is_stored_and_reported(cli, project):
    (project / "list.json").write_text(json.dumps(REPLY.to_dict()))
    write_rows("rows.csv", [{"output": "<b>sorry</b> friday refund"}, {"output": "sorry refund"}])
    assert cli("score", "rows.csv", "--checklist", "list.json", "--dry-run", "--json").json["calls"] == 2
    ran = cli("score", "rows.csv", "--checklist", "list.json", "--json")
    assert [each["passed"] for each in ran.json["results"]] == [True, False]
    assert next(iter(evenhand.load_run().evaluations[0].cases)).result.items[1].quote == "friday"
    assert "Gives a date <q>friday</q>" in cli("report", "--format", "html").out
    assert cli("score", "rows.csv", "--metric", "checklist").code == 2


def test_peoples_labels_give_the_published_scores_of_realsumm(data):
    criteria = {row["prompt_id"]: row["criteria"] for row in data.rows("realsumm/rubrics.jsonl")}
    rows = [row | {"criteria": criteria[row["prompt_id"]]} for row in data.rows("realsumm/outputs.jsonl")]
    labels = {row["id"]: dict(zip(row["criteria"], row["labels"], strict=True)) for row in rows}

    def people(messages):
        """Two systems can write one summary and be labelled apart, so the input says whose it is."""
        items, id, output = re.findall(r"<\w+>\n(.*?)\n</\w+>", messages[-1].content, re.DOTALL)
        said = {" ".join(text.split()): label for text, label in labels[id].items()}
        asked = (line.split(": ", 1) for line in items.splitlines())
        return json.dumps({key: {"covered": said[text], "quote": output[:30]} for key, text in asked})

    with evenhand.run(cache_enabled=False):
        given = [{name: row[name] for name in ("id", "output", "criteria")} | {"input": row["id"]} for row in rows]
        scores = [each.result.score for each in score_file(given, "checklist", ScriptedModel(people)).cases]
    differing = [row for row, ours in zip(rows, scores, strict=True) if abs(ours - row["published_score"]) > 1e-6]
    assert (len(rows) - len(differing), {row["model"] for row in differing}) == (2425, {"bart_out"})
