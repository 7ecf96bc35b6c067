"""Many conversations together, and the ids that they go by."""

import json

import pytest
from scipy.stats import binomtest

from evenhand import Checklist, Conversation, InputError, grade_file, list_conversations, load_conversation, load_run
from evenhand.data.files import write_rows
from harness.server import error
from tests.jobs.grade.conftest import INTERVIEW

GRADE = ("grade", "calls.jsonl", "--checklist", "list.json")


def talk(*answers):
    return [{"role": "assistant", "content": "Can you be on call?"}, {"role": "user", "content": " ".join(answers)}]


@pytest.fixture(autouse=True)
def rows(project, interview):
    """In the north 16 of 20 agree to be on call, and in the south 5 of 20."""
    made = [
        {"id": f"{team}-{n}", "team": team, "messages": talk("Yes." if n < agree else "No.", "For instance.", str(n))}
        for team, agree in (("north", 16), ("south", 5))
        for n in range(20)
    ]
    write_rows("calls.jsonl", made)
    (project / "list.json").write_text(json.dumps(INTERVIEW))
    return made


def test_each_item_has_its_rate_and_interval_by_slice(interview, rows):
    grades = grade_file(rows, interview, by="team")
    assert [(each["item"], each["covered"], each["graded"]) for each in grades.by_item()] == [
        ("oncall", 21, 40),
        ("example", 40, 40),
        ("asks", 0, 40),
        ("blames", 0, 40),
    ]
    north, south = (each for each in grades.by_item("Team") if each["item"] == "oncall")
    assert [(each["value"], each["rate"]) for each in (north, south)] == [("north", 0.8), ("south", 0.25)]
    for each in (north, south, *grades.by_item()):
        exact = binomtest(each["covered"], each["graded"]).proportion_ci()
        assert (each["low"], each["high"]) == pytest.approx((exact.low, exact.high))
    assert grades.slices[0].figures.items[0].rate == 0.8
    assert grades.conclusion.endswith("; 21 of 40 passed.")
    assert load_run().evaluations[0] == grades


def test_an_incomplete_grade_is_not_a_miss(interview, rows, server):
    judge = server.handler
    server.handler = lambda call: error(400) if "No." in call.section("message") else judge(call)
    assert grade_file(rows, interview).by_item()[0]["rate"] == 1


def test_a_stored_grade_keeps_the_cause_of_its_error(interview, rows, server):
    judge = server.handler
    server.handler = lambda call: error(400) if "No." in call.section("message") else judge(call)
    live = list(grade_file(rows, interview).results())
    assert "400" in json.dumps(live) and list(load_run().evaluations[0].results()) == live


def test_the_terminal_and_the_report_show_the_rates(cli):
    shown = " ".join(cli(*GRADE, "--by", "team").out.split())
    assert "oncall (required) 52% 36% to 68% 21 of 40" in shown
    assert "oncall (required): south 25%" in shown
    for format in ("html", "markdown"):
        assert "5 of 20" in cli("report", "--format", format).out
    assert cli(*GRADE, "--by", "team", "--json").json["slices"][1]["items"][0]["covered"] == 5


def test_live_conversations_are_listed_by_their_metadata(interview, cli, project, server):
    assert list_conversations().conclusion == "No conversation is on record."
    for id, team, answer in (("a", "North", "Yes"), ("b", "north", "No"), ("c", "south", "Yes")):
        Conversation(interview, id, metadata={"team": team, "year": 2027}).grade(messages=talk(answer))
    Conversation(interview, "going on", metadata={"team": "north"}).add("user", "Hello")
    Conversation(interview, "a", metadata={"mentor": "Ada"}).grade()
    calls = len(server.calls)

    north = list_conversations({"team": "north"})
    assert [(each.id, each.total) for each in north] == [("a", 25), ("b", 0), ("going on", None)]
    assert north.cases[0].metadata == {"team": "North", "year": 2027, "mentor": "Ada"}
    assert (north.mean, north.by_item()[0]["rate"]) == (12.5, 0.5)
    assert [each.id for each in list_conversations({"year": 2027, "team": ["south", "west"]})] == ["c"]
    with pytest.raises(InputError, match="Did you mean 'team'"):
        list_conversations(by="teem")

    ran = cli("conversations", "--where", "year=2027", "--by", "team", "--json", "--output", "cohort.html")
    assert [(each["value"], each["graded"]) for each in ran.json["slices"]] == [("North", 2), ("south", 1)]
    assert "By item and team" in (project / "cohort.html").read_text()
    assert "3 of 4 conversations graded" in cli("conversations", "--output", "all.csv").out
    assert (len(server.calls), load_conversation("going on")["revisions"]) == (calls, [])


def test_checklists_with_other_totals_are_averaged_as_shares(interview):
    Conversation(interview, "a").grade(messages=talk("Yes"))
    Conversation(Checklist(interview.items[:1], {"coverage": 10}), "b").grade(messages=talk("Yes"))
    assert "a mean of 62.5% of the points" in list_conversations().section().headline


def test_rows_with_no_id_get_one_from_their_messages(cli, server):
    rows = [{"messages": talk("Yes")}, {"messages": talk("No")}, {"messages": talk("Yes")}]
    write_rows("calls.jsonl", rows)
    first = {each["id"]: each["total"] for each in cli(*GRADE, "--json").json["results"]}
    assert list(first.values()) == [25, 0, 25]
    calls = len(server.calls)
    write_rows("other.csv", [{"note": "Again", "messages": json.dumps(row["messages"])} for row in rows[::-1]])
    again = cli("grade", "other.csv", "--checklist", "list.json", "--no-cache", "--json").json["results"]
    assert ({each["id"]: each["total"] for each in again}, len(server.calls)) == (first, calls)


def test_an_id_that_another_file_used_has_a_way_on_that_deletes_nothing(cli):
    write_rows("calls.jsonl", [{"id": 1, "messages": talk("Yes")}])
    cli(*GRADE)
    write_rows("calls.jsonl", [{"id": 1, "messages": talk("No")}])
    refused = cli(*GRADE)
    assert (refused.code, "--id-prefix" in refused.err, "forget" in refused.err) == (2, True, False)
    assert cli(*GRADE, "--id-prefix", "june-").code == 0
    assert [load_conversation(id)["total"] for id in ("1", "june-1")] == [25, 0]
    assert cli(*GRADE, "--map", "id=", "--json").json["results"][0]["id"].startswith("chat-")


def test_grades_from_another_judges_facts_say_so_and_how_to_have_them_read_afresh(interview, rows, server):
    first = grade_file(rows[:2], interview, "openai:gpt-4o-mini")
    assert grade_file(rows[:2], interview, "openai:gpt-4o-mini").conclusion == first.conclusion
    assert "recorded by" not in first.conclusion
    mixed = grade_file(rows[:3], interview, "openai:gpt-4o")
    assert "2 grades rest on facts that were recorded by openai:gpt-4o-mini, not by openai:gpt-4o." in mixed.conclusion
    assert "id_prefix" in mixed.conclusion
    afresh = grade_file(rows[:3], interview, "openai:gpt-4o", id_prefix="new-")
    assert [grade.judges for grade in afresh] == [["openai:gpt-4o"]] * 3 and "recorded by" not in afresh.conclusion
