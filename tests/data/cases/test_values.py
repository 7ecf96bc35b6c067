"""What the user gave reaches the judge as they meant it, or is refused with the cause."""

import dataclasses
import inspect
import json
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

import evenhand
from evenhand import EvenhandError, EvenhandWarning, InputError, Rubric, score, score_file
from evenhand.core.settings import Settings
from evenhand.data.files import read_rows

GOOD = Rubric("Good?")
SIX = "At six."
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


@pytest.mark.parametrize(
    "reply",
    [
        {"model": "m", "choices": [{"message": {"role": "assistant", "content": SIX}}], "usage": {}},
        {"choices": [{"text": SIX, "finish_reason": "stop"}]},
        {
            "role": "assistant",
            "model": "m",
            "usage": {},
            "content": [{"type": "thinking"}, {"type": "text", "text": SIX}],
        },
        {"candidates": [{"content": {"role": "model", "parts": [{"text": SIX, "function_call": None}]}}]},
        {"object": "response", "output": [{"type": "reasoning"}, {"type": "message", "content": [{"text": SIX}]}]},
        {"model": "m", "message": {"role": "assistant", "content": SIX}},
        {"type": "ai", "content": SIX},
        {"from": "gpt", "value": SIX},
        [{"role": "assistant", "content": SIX}],
        [{"type": "text", "text": SIX}],
    ],
    ids=str,
)
def test_a_reply_is_judged_by_its_text(reply, server):
    assert score("exact_match", reply, expected=SIX).score == 1
    score(GOOD, reply)
    evenhand.pairwise("When?", reply, "Soon, I think.")
    assert server.calls[0].section("output") == SIX
    assert {call.section("answer_a") for call in server.calls[1:]} == {SIX, "Soon, I think."}


def test_an_sdks_reply_object_is_judged_by_its_text():
    from openai.types.chat import ChatCompletion

    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": SIX}}
    reply = ChatCompletion(id="c", choices=[choice], created=1, model="m", object="chat.completion")
    assert score("exact_match", reply, expected=SIX).score == 1


def test_a_log_of_replies_is_scored_by_their_text(cli, sample):
    assert cli("score", sample("inspect-log.json"), "--metric", "exact_match", "--json").json["mean"] == 1


def test_data_that_only_looks_like_a_reply_stays_data(server):
    quiz = {"question": "When?", "choices": [{"text": "Six"}], "role": "admin"}
    score(GOOD, quiz)
    assert json.loads(server.calls[0].section("output")) == quiz


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"output": [{"type": "text", "text": "See"}, IMAGE]}, "`output`.*an image"),
        ({"output": "Fine", "input": [{"role": "user", "content": [IMAGE]}]}, "`input`.*an image"),
        ({"output": "Fine", "context": [{"type": "image", "source": {"data": "AAAA"}}]}, "`context`.*image"),
        (
            {"output": "Fine", "trajectory": [{"parts": [{"inline_data": {"data": "AA"}}]}]},
            "`trajectory`.*attached file",
        ),
        ({"output": "data:image/png;base64,AAAA"}, "an image"),
        ({"output": b"Fine"}, "holds bytes"),
        ({"output": object()}, "whose text cannot be found"),
        ({"output": (word for word in "ab")}, "holds a generator"),
        ({"output": {"model": "m", "usage": {}, "choices": []}}, 'fields={"output": '),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_value_with_no_text_is_refused_before_any_call(fields, cause, server):
    with pytest.raises(InputError, match=cause):
        score(GOOD, **fields)
    with pytest.raises(InputError, match=f"row 2: .*{cause}"):
        score_file([{"output": "Fine"}, fields], GOOD)
    with pytest.raises(InputError, match=f"row 1: .*{cause}"):
        evenhand.rank_models([{"input": "q", "model": model} | fields for model in "xy"])
    assert not server.calls


def test_a_function_gets_any_object_as_it_is():
    thing = object()
    assert score(lambda output: output is thing, thing).score == 1


def test_nan_is_an_empty_cell_and_an_empty_array_an_empty_list(server):
    for gap in (float("nan"), np.nan, np.float32("nan"), pd.NA, pd.NaT):
        with pytest.raises(InputError, match="needs an output"):
            score("exact_match", gap, expected=gap)
        score(GOOD, "Fine", context=gap)
    score(GOOD, "Fine", context=np.array([]))
    assert [call.section("context") for call in server.calls] == [None]
    no_call = pd.DataFrame({"output": ["Hello."], "expected_tools": [np.array([])]})
    assert score_file(no_call, "tool_correctness").metrics["tool_correctness"].passed == 1
    with pytest.raises(InputError, match="row 2: exact_match needs `expected`"):
        score_file(pd.DataFrame({"id": [1, 2], "output": ["a", None], "expected": ["a", None]}), "exact_match")


def test_numpy_values_are_the_plain_ones_that_they_hold(server):
    score(GOOD, np.int64(7), context=np.array(["First.", "Second."]))
    assert (server.calls[0].section("output"), server.calls[0].section("context")) == ("7", "First.\n\nSecond.")
    assert score(lambda output: type(output) is float and output == 0.5, np.float32(0.5))


@pytest.mark.parametrize(
    "passages", [["It's six.", 'Say "six",\nthen go'], np.array(["It's six.", "Daily."])], ids=type
)
def test_a_list_as_pandas_writes_it_is_a_list(passages):
    pd.DataFrame({"response": [SIX], "retrieved_contexts": [passages]}).to_csv("rows.csv")
    [item] = score_file("rows.csv", lambda output, context: 1).cases
    assert item.case.context == list(passages) and item.case.metadata == {}


def test_a_list_of_only_empty_passages_is_a_search_that_found_nothing(cli, sample):
    assert cli("score", sample("ragas-export.csv"), "--metric", "faithfulness", "--json").json["mean"] == 0


@pytest.mark.parametrize(
    ("output", "expected", "matches"),
    [
        ("6", ["six", "6"], 1),
        (6, ["six", 6], 1),
        ("seven", ["six", "6"], 0),
        (["six"], ["six", "6"], 0),
        ('["six","6"]', ["six", "6"], 1),
        ([], [], 1),
    ],
)
def test_a_match_with_any_expected_text_will_do(output, expected, matches):
    assert score("exact_match", output, expected=expected).score == matches


def test_a_json_number_is_a_number_for_a_function(lines):
    def near(output, expected):
        return abs(output - expected) < 0.1

    assert score(near, 3.14, expected=3.1)
    assert score_file(lines([{"output": 3.14, "expected": 3.1}]), near).metrics["near"].passed == 1


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Το πλοίο φεύγει στις έξι.", "cp1253"),  # noqa: RUF001
        ("Паром уходит в шесть", "cp1251"),
        ("Prom odpływa o szóstej, źle", "cp1250"),
        ("フェリーは六時に出ます", "cp932"),
        ("Très bien, à bientôt", "mac_roman"),
        ("The refund of ½ of £20 was sent today.", "cp1252"),
    ],
)
def test_a_legacy_encoding_gives_the_right_text(project, text, encoding):
    (project / "rows.csv").write_bytes(f'output\n"{text}"\n'.encode(encoding))
    with pytest.warns(EvenhandWarning, match="`encoding=`"):
        assert [row.text("output") for row in read_rows("rows.csv", ["output"])] == [text]


def test_an_encoding_can_be_named(cli, project):
    (project / "rows.csv").write_bytes("output,expected\nŁ,Ł\n".encode("cp852"))
    assert next(iter(score_file("rows.csv", "exact_match", encoding="cp852").cases)).case.output == "Ł"
    assert (
        "Unknown encoding 'klingon'" in cli("score", "rows.csv", "--metric", "exact_match", "--encoding", "klingon").err
    )
    (project / "rows.csv").write_bytes(b"output\n\x00\x01\x02\x03\x81\x8d\x00\x00\x04\x05" * 9)
    ran = cli("score", "rows.csv", "--rubric", "Good?")
    assert (ran.code, "--encoding" in ran.err) == (2, True)


def test_half_an_emoji_is_scored(project, server):
    (project / "rows.jsonl").write_text(
        '{"output": "Six \\ud83d", "id": "\\udc00"}\n{"output": "\\ud83d\\ude00 \\\\ud83d"}\n'
    )
    assert score_file("rows.jsonl", GOOD).coverage == 1
    assert score(GOOD, "Seven \ud83d").score
    assert {call.section("output") for call in server.calls} == {"Six \ufffd", "😀 \\ud83d", "Seven \ufffd"}
    assert len(server.calls) == 3 and len(evenhand.load_run().evaluations) == 2


def test_an_answer_that_a_workbook_took_for_a_formula_is_its_text():
    pd.DataFrame({"expected": ["=SUM(A1:A3)"] * 2, "output": ["No", "=SUM(A1:A3)"]}).to_excel("rows.xlsx")
    assert openpyxl.load_workbook("rows.xlsx").active["C3"].data_type == "f"
    assert [each["score"] for each in score_file("rows.xlsx", "exact_match").results()] == [0, 1]


class Wrong:
    pass


def public_calls():
    """Every public callable, with good values for what it requires."""
    rows = [{"prompt": "q", "model": model, "output": model} for model in "xy"]
    checklist = evenhand.Checklist([{"id": "a", "description": "Asks"}])
    dataset, names = evenhand.prepare_comparison_data("q", {"x": "a", "y": "b"})
    good = {
        **dict.fromkeys(("source", "labels", "training_data"), rows),
        "path": "rows.jsonl",
        **dict.fromkeys(("model", "strong", "cheap"), "gpt-4o"),
        **dict.fromkeys(("criteria", "question", "output_a", "output_b", "instruction", "message", "prompt"), "Text"),
        "metric": GOOD,
        "metrics": GOOD,
        "checklist": checklist,
        "n": 1,
        "id": "c",
        "run": None,
        "name": "hallucination",
        "judges": ["gpt-4o"],
        "dataset": dataset,
        "model_names": names,
        "model_outputs": {"x": "a", "y": "b"},
        "topics": ["a"],
        "candidates": ["a", "b"],
        "covered": [],
        "items": checklist.items,
        "outputs": ["a"],
        "optimizer": evenhand.COPROOptimizer(),
        "grader_results": [evenhand.GraderResult(1.0)] * 2,
        "role": "user",
        "text": "Hi",
    }
    judge, chat = evenhand.OpenAIJudge("gpt-4o"), evenhand.Conversation(checklist)
    exported = [getattr(evenhand, name) for name in evenhand.__all__]
    made_by_users = [
        each for each in exported if isinstance(each, type) and re.search(r".Judge$|Optimizer", each.__name__)
    ]
    calls = [each for each in exported if inspect.isfunction(each) and not inspect.iscoroutinefunction(each)]
    calls += [each for each in made_by_users if not inspect.isabstract(each)]
    calls += [Rubric, evenhand.Checklist, evenhand.Conversation, evenhand.Checklist.load]
    calls += [judge.score, judge.compare, judge.rank, judge.generate, chat.add, chat.grade]
    for call in calls:
        parameters = inspect.signature(call).parameters.values()
        named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
        required = {each.name: good[each.name] for each in named if each.default is each.empty}
        further = (
            ["fields", "rows", "encoding", "skip_invalid", "blanks"]
            if "reading" in map(str, (each.name for each in parameters))
            else []
        )
        typed = [
            each.name
            for each in named
            if "Any" not in str(each.annotation).split("[")[0] and each.annotation is not object
        ]
        yield from (
            (call, required, name)
            for name in (*typed, *further)
            if (call, name) != (evenhand.COPROOptimizer, "examples")
            and not (call is evenhand.run and name in Settings.model_fields)  # Checked as settings, on entering.
        )


def test_a_wrong_type_for_any_argument_is_an_input_error_that_names_it(server):
    def refusal(call, required, name):
        try:
            call(**required | {name: Wrong()})
        except Exception as error:
            return error

    found = {(call.__qualname__, name): refusal(call, required, name) for call, required, name in public_calls()}
    unnamed = {
        place: error
        for place, error in found.items()
        if not isinstance(error, InputError) or place[1] not in str(error) or "--" in str(error)
    }
    assert unnamed == {} and len(found) > 150 and not server.calls


def test_a_wrong_option_of_a_model_is_named_and_never_shown():
    with pytest.raises(EvenhandError, match="api_key: it should be a valid string") as refusal:
        evenhand.OpenAIJudge(api_key=["sk-secret"])
    assert "sk-secret" not in str(refusal.value)


def test_a_dataclass_is_judged_as_its_fields(server):
    score(GOOD, dataclasses.make_dataclass("Ticket", ["team"])("billing"))
    assert server.calls[0].section("output") == '{"team": "billing"}'


@pytest.mark.parametrize(
    "message, cause",
    [
        ({"content": [IMAGE]}, "an image"),
        ({"content": [{"type": "card", "value": SIX}]}, "a part of type 'card', with 'value'"),
        ({"body": SIX}, "under 'body'"),
        ({"role": "agent", "content": SIX}, "no message is the assistant's.* agent and user"),
    ],
)
def test_an_answer_whose_text_cannot_be_found_is_not_an_empty_one(server, message, cause):
    with pytest.raises(InputError, match=f"row 1: .*{cause}"):
        score_file([{"messages": [{"role": "user", "content": "When?"}, {"role": "assistant"} | message]}], GOOD)
    assert not server.calls


def test_data_that_only_looks_like_a_message_or_an_image_is_data(server):
    ada = {"role": "assistant", "name": "Ada"}
    assert not score("exact_match", ada, expected=ada | {"name": "Bob"}).passed
    assert score("exact_match", {"role": "assistant", "content": {"hour": 6}}, expected='{"hour": 6}').passed
    score(GOOD, SIX, context=[{"page_content": "A timetable.", "metadata": {"type": "image", "source": "a.png"}}])
    assert "A timetable." in server.calls[0].user
    with pytest.raises(InputError, match="no one text"):
        score(GOOD, {"choices": [{"message": {"content": SIX}}] * 2})


def test_a_gap_that_makes_floats_of_whole_numbers_changes_no_answer():
    frame = pd.DataFrame({"output": [42, None], "expected": ["42", "1"], "ratio": [np.inf, 1]})
    results = list(score_file(frame, "exact_match").results())
    assert [each["score"] for each in json.loads(json.dumps(results, allow_nan=False))] == [1, 0]
