"""What must hold before a grade goes on someone's record."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace

import pytest

from evenhand import Checklist, Conversation, InputError, JudgeError, SettingsError, load_conversation, run
from evenhand.jobs.grade.questions import context_for
from evenhand.judging.judges.registry import ConsensusJudge
from evenhand.store.conversation_record import Turn
from harness.server import Say, error
from tests.jobs.grade.conftest import by_meaning

SCRIPT = [
    ("assistant", "Tell me about a hard day."),
    ("user", "For instance, the outage in May."),
    ("assistant", "Can you be on call?"),
    ("user", "Yes"),
    ("assistant", "Any questions?"),
    ("user", "How big is your team?"),
]
MESSAGES = [{"role": role, "content": text} for role, text in SCRIPT]
JUDGED = {"technique": {"max": 20, "rubric": "Well ordered"}}


def said(checklist, *script, id="c"):
    chat = Conversation(checklist, id)
    for role, text in script:
        chat.add(role, text)
    return chat


def add(chat, *numbers, first=1):
    return [chat.add(*SCRIPT[number - first], turn=number) for number in numbers]


@pytest.mark.parametrize(
    ("script", "total", "passed", "conclusion"),
    [
        (SCRIPT, 100, True, "(coverage 100 of 100), passed."),
        ([*SCRIPT, ("user", "It was his fault.")], 50, False, "not passed."),
        ([*SCRIPT[:2], *SCRIPT[4:]], 75, False, "not passed without oncall."),
        ([("user", "It was his fault.")], 0, False, "0 of 100"),
    ],
    ids=["all", "a penalty", "no required item", "never below 0"],
)
def test_passing_needs_the_mark_and_every_required_item(interview, script, total, passed, conclusion):
    grade = said(interview, *script).grade()
    assert (grade.total, grade.passed, grade.to_dict()["passed"]) == (total, passed, passed)
    assert conclusion in grade.conclusion


def test_there_is_no_verdict_without_a_mark_or_a_whole_grade(interview, server):
    assert said(Checklist(interview.items[1:]), *SCRIPT, id="unmarked").grade().passed is None
    assert said(replace(interview, pass_mark=None), *SCRIPT[2:4], id="required").grade().passed is True
    server.script(error(400))
    assert Conversation(interview).grade(messages=MESSAGES).passed is None


@pytest.mark.parametrize("method", ["per_turn", "single_prompt"])
def test_the_judge_is_told_the_context_and_the_guidance(interview, server, method):
    server.reset()
    Conversation(replace(interview, judged=JUDGED)).grade(method, messages=MESSAGES[:2])
    assert server.calls
    for call in server.calls:
        assert "A first interview for a support role" in call.system
        assert "A plain yes counts" in call.section("items")


def test_a_no_keeps_its_reason_and_prefers_the_near_miss(interview, cli):
    chat = said(interview, ("user", "Hello"), SCRIPT[2], ("user", "Maybe at weekends"), ("user", "Bye"))
    first = chat.grade()
    oncall, example = first.awards[:2]
    assert (oncall.covered, oncall.turn, oncall.quote, oncall.reason) == (
        False,
        3,
        "Maybe",
        "Maybe at weekends is not it.",
    )
    assert (example.turn, example.reason, example.corrected) == (4, "Bye is not it.", False)
    assert 'Turn 3 ("Maybe"): Maybe at weekends is not it.' in " ".join(cli("explain", "c").out.split())
    chat.add("user", "One more thing")
    assert chat.grade().awards[1].turn == 5
    assert load_conversation("c", 1)["rows"] == first.to_rows()


@pytest.mark.parametrize(
    ("numbers", "missing", "words"),
    [((5, 6), (1, 2, 3, 4), "Turns 1 to 4 are missing"), ((1, 2, 4, 6), (3, 5), "Turns 3 and 5 are missing")],
)
@pytest.mark.parametrize("method", ["per_turn", "single_prompt"])
def test_missing_turns_leave_a_grade_incomplete_until_they_come(interview, numbers, missing, words, method, server):
    chat = Conversation(replace(interview, judged=JUDGED), "c")
    add(chat, *numbers)
    calls = len(server.calls)
    for grade in (chat.grade(method), chat.tally()):
        assert (grade.total, grade.revision, grade.missing_turns) == (None, None, missing)
        assert words in grade.error
    assert len(server.calls) == calls
    assert chat.grade(messages=MESSAGES).total == 115


def test_only_the_caller_can_know_that_the_end_is_missing(interview):
    chat = Conversation(interview, "c")
    add(chat, 1, 2, 3, 4)
    assert chat.grade(turns=6).missing_turns == (5, 6)
    assert load_conversation("c")["revisions"] == []
    add(chat, 5, 6)
    assert chat.grade(turns=6).total == 100


def test_a_turn_number_that_could_never_be_reached_is_refused(interview):
    with pytest.raises(InputError, match="up to 10,000"):
        Conversation(interview, "c").add("user", "Yes", turn=1_767_225_600)
    assert load_conversation("c") is None


def test_an_answer_waits_for_its_question(interview, server):
    chat = Conversation(interview, "c")
    assert add(chat, 1, 2, 4, 6, 5) == [[], ["example"], [], [], []]
    assert len(server.calls) == 1
    assert add(chat, 3, 4) == [["oncall", "asks"], ["oncall"]]
    assert (chat.grade().total, len(server.calls)) == (100, 3)


def test_a_late_turn_0_has_the_rest_read_again(interview):
    chat = Conversation(interview, "c")
    assert chat.add("user", "Yes", turn=1) == []
    assert chat.add("assistant", "Can you be on call?", turn=0) == ["oncall"]
    assert chat.grade().covered == ["oncall"]


async def test_a_reply_that_turn_0_has_overtaken_is_not_kept(interview, server):
    chat, asked = Conversation(interview, "c"), asyncio.Event()
    loop = asyncio.get_running_loop()

    def first_is_quicker(call):
        loop.call_soon_threadsafe(asked.set)
        return Say(by_meaning(call), delay=0.6 if "on call?" in call.user else 0.3)

    server.handler = first_is_quicker
    early = asyncio.create_task(chat.aadd("user", "Yes", turn=1))
    await asked.wait()
    assert await chat.aadd("assistant", "Can you be on call?", turn=0) == await early == ["oncall"]


async def test_turns_that_arrive_at_once_are_asked_as_if_in_order(interview, server):
    await Conversation(interview, "plain").agrade(messages=MESSAGES)
    plain, server.calls, server.latency = [call.user for call in server.calls], [], 0.05
    chat = Conversation(interview, "c")
    await asyncio.gather(*(chat.aadd(role, text, turn=turn) for turn, (role, text) in enumerate(SCRIPT, 1)))
    assert [call.user for call in server.calls] == plain


@pytest.mark.parametrize(
    "between",
    [
        [("assistant", "Take your time.")],
        [("user", "Let me think."), ("assistant", "Take your time.")],
        [("tool", f"Slot {number} is free.") for number in range(12)],
    ],
    ids=["a nudge", "a pause", "tools"],
)
def test_the_judge_sees_a_question_that_came_a_while_ago(interview, between):
    assert said(interview, SCRIPT[2], *between).add("user", "Yes") == ["oncall"]


def test_context_is_bounded():
    turns = [Turn(number, ("user", "assistant")[number % 2], "Words") for number in range(100)]
    assert [turn.turn for turn in context_for(turns, "user")] == [95, 96, 97, 98, 99]
    assert len(context_for(turns, "agent")) == 20
    assert len(context_for([turn._replace(text="x" * 15_000) for turn in turns], "user")) == 2


@pytest.mark.parametrize("judged", [{}, JUDGED], ids=["items alone", "a judged dimension"])
@pytest.mark.parametrize("alone", [True, False], ids=["nothing else to ask", "other items open"])
def test_a_yes_that_is_taken_back_is_flagged(interview, judged, alone, cli):
    checklist = replace(interview, judged=judged, items=interview.items[: 1 if alone else None])
    chat = said(checklist, *SCRIPT[2:4], ("user", "One moment"), ("user", "Sorry, I misread: no"))
    grade = chat.grade()
    assert (grade.flagged, grade.covered, grade.awards[0].taken_back) == (["oncall"], ["oncall"], 4)
    assert "with oncall flagged for review" in grade.conclusion
    assert "turn 4 may take it back" in " ".join(cli("explain", "c").out.split())
    chat.correct("oncall", False, "They took it back.")
    assert (chat.grade().flagged, chat.grade().passed) == ([], False)


@pytest.mark.parametrize(("later", "flagged"), [(3, ["oncall"]), (0, []), (1, []), (2, []), (9, [])])
def test_single_prompt_flags_it_too(interview, server, later, flagged):
    server.script({"items": {"oncall": {"turn": 2, "covered": True, "quote": "Yes", "taken_back": later}}})
    messages = [*MESSAGES[2:4], {"role": "user", "content": "Sorry, I misread: no"}]
    chat = Conversation(replace(interview, items=interview.items[:1]))
    assert chat.grade("single_prompt", messages=messages).flagged == flagged


def test_a_turn_that_could_take_something_back_must_be_read(interview, server):
    chat = said(replace(interview, items=interview.items[:1]), *SCRIPT[2:4])
    server.script(error(400))
    with pytest.raises(JudgeError):
        chat.add("user", "Sorry, I misread: no")
    assert chat.grade().unknown_turns == (3,)


def paraphrasing(mends):
    def judge(call):
        answers = by_meaning(call)
        if "asks" in answers and not (mends and call.section("feedback")):
            answers["asks"] = {"covered": True, "quote": "the size of the group"}
        return answers

    return judge


def test_one_bad_quote_is_asked_about_again_with_what_was_wrong(interview, server):
    server.handler = paraphrasing(mends=True)
    assert Conversation(interview).add("user", "For instance, how big is your team?") == ["example", "asks"]
    _, second = server.calls
    assert list(second.schema["properties"]) == ["asks"]
    assert "asks: The quote 'the size of the group' is not in the text" in second.section("feedback")


def test_good_facts_stand_though_one_quote_stays_bad(interview, server):
    server.handler = paraphrasing(mends=False)
    chat = Conversation(interview)
    with pytest.raises(JudgeError, match="Item 'asks'"):
        chat.add("user", "For instance, how big is your team?")
    assert [fact.item for fact in chat.history] == ["example"]
    assert chat.tally().total is None
    chat.correct("asks", True, "It is there.")
    assert chat.tally().total == 75


@pytest.mark.parametrize("method", ["per_turn", "single_prompt"])
@pytest.mark.parametrize("numbers", [(1, 2, 3, 4), (2, 4)], ids=["refused", "turns lost too"])
def test_a_person_can_finish_any_grade(interview, server, method, numbers, monkeypatch):
    server.script(Say("I cannot help with that.", finish="refusal"))
    chat = Conversation(replace(interview, judged=JUDGED), "c")
    for number in numbers:
        with suppress(JudgeError):
            add(chat, number)
    assert not chat.grade(method).complete
    for item in interview.items:
        chat.correct(item.id, item.id in ("oncall", "example"), "I read it.", by="Ada")
    assert not chat.grade(method).complete
    chat.correct("technique", 12, "I read it.", by="Ada")
    monkeypatch.delenv("OPENAI_API_KEY")
    calls = len(server.calls)
    grade = chat.grade(method)
    assert (grade.total, grade.passed, grade.revision, len(server.calls)) == (87, True, 1, calls)


def test_a_person_need_only_rule_on_what_is_unknown(interview, server):
    chat = said(interview, *SCRIPT[:2])
    server.handler = lambda call: error(400) if call.section("message") == "Yes" else by_meaning(call)
    unknown = [each.item for each in chat.grade(messages=MESSAGES).awards if each.covered is None]
    assert unknown == ["oncall", "blames"]
    for item in unknown:
        chat.correct(item, item == "oncall", "I read it.")
    assert chat.tally().total == 100


def test_a_person_can_correct_a_judged_dimension(interview, server, cli):
    chat = Conversation(replace(interview, judged=JUDGED), "c")
    first = chat.grade(messages=MESSAGES)
    calls = len(server.calls)
    chat.correct("technique", 0, "On appeal", by="Ada")
    second = chat.grade()
    assert (first.total, second.total, second.revision) == (115, 100, 2)
    assert second.awards[-1].remark == "Corrected by Ada: On appeal"
    assert "c: 118 of 120" in cli("correct", "c", "technique", "--points", 18, "--reason", "On review").out
    assert cli("correct", "c", "technique", "--covered", "--reason", "Yes").code == 2
    assert load_conversation("c", 1)["total"] == 115
    doubled = replace(interview, judged={"technique": {"max": 40, "rubric": "Well ordered"}})
    assert Conversation(doubled, "c").grade().dimensions["technique"] == 36
    assert len(server.calls) == calls
    chat.add("user", "And another thing.")  # Which the person has not seen.
    assert chat.grade().dimensions["technique"] == 15


@pytest.mark.parametrize("method", ["per_turn", "single_prompt"])
def test_200_items_work_with_schemas_that_every_vendor_accepts(server, any_judge, method):
    items = [{"id": f"a-fairly-long-name-for-topic-{number:03}", "description": "Raises it"} for number in range(200)]

    def judge(call):
        if len(json.dumps(call.schema)) > 6000:  # Claude has refused one of 7,400 bytes.
            return error(400, "The compiled grammar is too large")
        asked = call.schema["properties"]
        if "score" in asked:
            return {"reason": "Fine.", "score": 15, "missed": [items[199]["id"]]}
        keys = asked["items"]["properties"] if "items" in asked else asked
        answers = {id: {"covered": id[-1] == "0", "quote": "All", "turn": 1} for id in keys}
        return {"items": answers, "judged": {"technique": {"score": 15}}} if "items" in asked else answers

    server.handler = judge
    chat = Conversation(Checklist(items, judged=JUDGED), judge=any_judge)
    grade = chat.grade(method, messages=[{"role": "user", "content": "All of it"}])
    assert (grade.total, len(grade.covered)) == (25, 20)
    assert len(server.calls) == {"per_turn": 11, "single_prompt": 16}[method]


def test_a_panel_keeps_the_answers_that_a_failed_member_could_not_change(interview, server):
    def judge(call):
        answers = by_meaning(call)
        if call.model == "gpt-4o":
            answers["asks"] = {"covered": False, "reason": "No."}
        return error(400) if call.vendor == "anthropic" else answers

    server.handler = judge
    chat = Conversation(interview, "c", ConsensusJudge(["gpt-4o", "gpt-4o-mini", "claude-haiku-4-5"]))
    with pytest.raises(JudgeError):
        chat.add("user", "For instance, how big is your team?")
    assert [fact.item for fact in chat.history] == ["example"]


@pytest.mark.parametrize("address", ["postgresql://ada:SECRET@db/grades", "postgresql+asyncpg://db/x", "s3://bucket"])
def test_an_address_is_not_a_folder(project, address, cli, monkeypatch):
    with pytest.raises(SettingsError, match="must be a folder") as refusal, run(records_dir=address):
        pass
    monkeypatch.setenv("EVENHAND_RECORDS_DIR", address)
    ran = cli("conversations")
    assert ran.code == 2
    assert "SECRET" not in str(refusal.value) + ran.err
    assert {path.name for path in project.iterdir()} <= {".evenhand"}
