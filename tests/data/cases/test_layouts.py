"""Rows in the layouts that people bring."""

import json
import re
from pathlib import Path

import pytest

import evenhand
from evenhand import InputError, Rubric, rank_models, score_file
from evenhand.data.cases.loader import Cases

GOOD = Rubric("Good?")
ASK, ANSWER = {"role": "user", "content": "When?"}, {"role": "assistant", "content": "At six."}
CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "book", "arguments": '{"seat": 4}'}}]}


def test_a_pairs_judge_sees_the_context_the_reference_and_the_system_prompt(server):
    given = {"context": "Ferries leave at six.", "expected": "Six", "system": "Be brief."}
    rank_models([{"prompt": "When?", "model": model, "output": model * 2} | given for model in "xy"])
    rank_models([{"prompt": "Wide?", "x": "a", "y": "b"} | given])
    assert [{name: call.section(name) for name in given} for call in server.calls] == [given] * 4


def test_one_question_with_two_contexts_is_two_prompts(server):
    rows = [{"prompt": "Open?", "context": shop, "model": model, "output": model} for shop in "AB" for model in "xy"]
    assert rank_models(rows).prompts == 2
    assert len({row["id"] for row in evenhand.sample_pairs(rows, 2)}) == 2
    with pytest.raises(InputError, match=r'another `context` is another prompt.*fields={"context": ""}'):
        rank_models([rows[0], rows[3]])
    assert rank_models([rows[0], rows[3]], fields={"context": ""}).prompts == 1


def test_the_last_assistant_message_is_the_output():
    [case] = Cases([{"messages": (messages := [{"role": "system", "content": "Be brief."}, ASK, ANSWER])}])
    assert (case.system, case.input, case.output, case.trajectory) == ("Be brief.", "When?", "At six.", messages)
    [case] = Cases([{"messages": [ASK, ANSWER, ASK, ANSWER]}])
    assert (case.input, case.output) == ([ASK, ANSWER, ASK], "At six.")


@pytest.mark.parametrize("metric", [GOOD, "trajectory_goal_completion", "answer_relevance", "hallucination"], ids=str)
def test_a_judge_sees_the_conversation_behind_an_output_once(metric, server):
    score_file([{"messages": [ASK, CALL, {"role": "tool", "content": "Booked 4"}], "output": "Done."}], metric)
    [call] = server.calls
    assert (call.user.count("Booked 4"), call.user.count("book"), call.section("output")) == (1, 1, "Done.")


def test_a_tool_call_is_an_output():
    [case] = Cases([{"messages": [ASK, CALL]}])
    assert case.output == '[calls book({"seat": 4})]' and not case.blank


def test_conversations_can_be_ranked(server):
    rows = [{"model": model, "messages": [ASK, ANSWER | {"content": model}]} for model in ("x", "longer")]
    assert rank_models(rows).best_model == "longer"
    assert {call.section("question") for call in server.calls} == {"When?"} and "steps" not in server.calls[0].user


def test_a_pairs_judge_sees_each_sides_steps(server):
    rank_models([{"prompt": "Book", "model": model, "output": "Done.", "trajectory": [model]} for model in "xy"])
    assert {(call.section("steps_a"), call.section("steps_b")) for call in server.calls} == {
        ("1. x", "1. y"),
        ("1. y", "1. x"),
    }


@pytest.mark.parametrize(
    "row",
    [
        lambda n: {"prompt": f"When {n}?", "chosen": "At six.", "rejected": "Soon."},
        lambda n: {
            "prompt": [ASK | {"content": f"When {n}?"}],
            "chosen": [ANSWER],
            "rejected": [ANSWER | {"content": "Soon."}],
        },
        lambda n: {
            side: [ASK | {"content": f"When {n}?"}, ANSWER | {"content": text}]
            for side, text in (("chosen", "At six."), ("rejected", "Soon."))
        },
    ],
    ids=["texts", "messages", "whole conversations"],
)
def test_chosen_and_rejected_are_labelled_pairs(row, server):
    rows = list(map(row, range(40)))
    audit = evenhand.audit_judges(rows, ["gpt-4o", lambda question, first, second: "A"], recheck=0)
    assert [each.accuracy.estimate for each in audit.judges.values()] == [1, 0.5]
    assert audit.recommended.baseline < 0.7
    assert {call.section("question") for call in server.calls} == {f"When {n}?" for n in range(40)}
    assert rank_models(rows).win_rates == {"chosen": 1, "rejected": 0}


def test_completions_are_several_outputs_for_one_prompt():
    scores = score_file([{"prompt": "When?", "expected": "6", "completions": ["6", "7"]}], "exact_match")
    assert [(each["id"], each["model"], each["score"]) for each in scores.results()] == [
        (1, "completion 1", 1),
        (1, "completion 2", 0),
    ]
    named = [{"model": "x", "response": "Six, daily."}, {"model": "y", "response": "Six"}]
    assert rank_models([{"instruction": "When?", "completions": named}]).best_model == "x"


def test_both_context_and_retrieved_passages_is_an_error_with_both_choices(cli, lines, server):
    score = (
        "score",
        lines([{"output": "Six", "context": ["Ferries"], "retrieval_context": ["At six"]}]),
        "--metric",
        "faithfulness",
    )
    ran = cli(*score)
    assert ran.code == 2 and "--map context=context or --map context=retrieval_context" in ran.err
    assert cli(*score, "--map", "context=retrieval_context").code == 0
    assert [call.section("context") for call in server.calls] == ["At six"]


def test_an_instruction_and_its_input_both_make_the_prompt(server):
    rows = [
        {"instruction": "Translate.", "input": "Hund", "output": "Dog"},
        {"instruction": "Greet.", "input": "", "output": "Hi"},
    ]
    assert [case.input for case in Cases(rows, ["input"])] == ["Translate.\n\nHund", "Greet."]
    rank_models([rows[0] | {"model": "x"}, rows[0] | {"model": "y", "output": "Hound"}])
    assert server.calls[0].section("question") == "Translate.\n\nHund"


@pytest.mark.parametrize("key", ["trajectory", "candidates"])
def test_one_line_that_holds_a_list_of_objects_is_one_row(lines, key):
    [case] = Cases(lines([{"output": "Done.", key: [{"input": "a", "output": "1"}, {"input": "b", "output": "2"}]}]))
    assert case.output == "Done."


@pytest.mark.parametrize(
    ("columns", "doubt"),
    [
        ({"gpt": "a", "claude": "b", "feedback": "c", "version": "2"}, "'feedback' and 'version'"),
        ({"gpt": "a", "claude": "b", "gpt-4o-high-cost": "c"}, "'gpt-4o-high-cost'"),
        ({"gpt": "a", "claude": "b", "what went wrong": "c"}, "'what went wrong'"),
        ({"north": "a", "south": "b", "stars": "4"}, "'stars'"),
    ],
    ids=str,
)
def test_a_wide_files_doubtful_column_stops_the_job(cli, lines, server, columns, doubt):
    ran = cli("rank", lines([{"prompt": "q"} | columns]))
    assert (ran.code, server.calls) == (2, [])
    assert f"are models: {doubt}." in ran.err and "--model" in ran.err and all(map(ran.err.__contains__, columns))
    first, *_, last = columns
    assert set(cli("rank", "rows.jsonl", "--model", first, "--model", last, "--json").json["models"]) == {first, last}


def test_a_figure_about_a_model_is_no_model():
    assert set(rank_models([{"prompt": "q", "gpt": "a", "claude": "b", "gpt_cost": 0.2}]).models) == {"gpt", "claude"}


def test_a_missing_field_is_answered_with_the_paths_that_hold_text(cli, lines):
    ran = cli("score", lines([{"ok": True, "result": {"final text": "It leaves at six."}}]), "--rubric", "Good?")
    assert ran.code == 2 and """result."final text": 'It leaves at six.'""" in ran.err
    assert cli("score", "rows.jsonl", "--rubric", "Good?", "--map", 'output=result."final text"').code == 0


def test_rows_that_lie_deeper_are_pointed_out(cli, project):
    (project / "log.json").write_text(json.dumps({"run": {"cases": [{"output": "Six"}]}}))
    assert "--rows run.cases" in cli("score", "log.json", "--rubric", "Good?").err
    assert cli("score", "log.json", "--rubric", "Good?", "--rows", "run.cases", "--json").json["scored"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--map", "output=reply.txt"], "the path 'reply.txt' matches nothing"),
        (["--map", "output=reply.["], "neither a column nor a JMESPath"),
        (["--map", "output=join(' ', reply)"], "Invalid type|invalid type"),
        (["--map", "output=reply.text"], "row 2: Good\\? needs an output"),
        (["--map", "output=note", "--map", "contxt=reply.text"], "Did you mean 'context'"),
        (["--map", "output"], "FIELD=PATH"),
        (["--rows", "cases"], "the path 'cases' to the rows matches nothing"),
        (["--map", "output=note", "--by", "notes"], "Unknown column 'notes'"),
        (["--map", "output=note", "--shows", "policy"], "Unknown column 'policy'"),
        (["other.jsonl", "--map", "output=note"], "columns disagree: only rows.jsonl has 'reply'"),
        (["rows.jsonl"], "given twice"),
    ],
    ids=str,
)
def test_bad_reading_options_are_refused_before_any_call(cli, lines, server, options, cause):
    lines([{"note": "c"}], "other.jsonl")
    ran = cli(
        "score",
        lines([{"note": "a", "reply": {"text": "Six"}}, {"note": "b", "reply": {}}]),
        "--rubric",
        "Good?",
        *options,
    )
    assert (ran.code, server.calls) == (2, []) and re.search(cause, ran.err), ran.err


def test_parquet_without_its_extra_says_so(cli, project, monkeypatch):
    (project / "rows.parquet").write_bytes(b"PAR1 and no more")
    assert "cannot be read as Parquet" in cli("score", "rows.parquet", "--rubric", "Good?").err
    monkeypatch.setattr("evenhand.core.errors.find_spec", lambda name: None)
    assert 'pip install ".[parquet]"' in cli("score", "rows.parquet", "--rubric", "Good?").err


def test_each_of_several_files_is_a_model_in_a_ranking(cli, lines):
    files = [lines([{"id": 1, "question": "When?", "answer": text}], f"{text}.jsonl") for text in ("v1", "v1.5")]
    assert cli("rank", *files, "--json").json["best_model"] == "v1.5"
    assert "--map model=file" in cli("score", *files, "--rubric", "Good?").err
    assert list(cli("score", *files, "--rubric", "Good?", "--map", "model=file", "--json").json["models"]) == [
        "v1",
        "v1.5",
    ]


def test_rows_that_cannot_be_judged_count_against_coverage(cli, project):
    rows = ['{"output": "a", "expected": "a"}', '{"output": "b"}', '{"output": "cut', "[1]"]
    (project / "rows.jsonl").write_text("\n".join(rows))
    ran = cli("score", "rows.jsonl", "--metric", "exact_match", "--skip-invalid", "--json")
    assert (ran.code, ran.json["coverage"], ran.json["mean"]) == (3, 0.25, 1)
    assert [each["error"] and each["error"][:18] for each in ran.json["results"]] == [
        None,
        *(f"rows.jsonl, row {n}:" for n in (2, 3, 4)),
    ]


def test_every_job_counts_the_rows_that_it_skips(server):
    answers = [{"prompt": f"q{n}", "model": model, "output": model} for n in range(3) for model in ("x", "yy")]
    answers += [
        {"prompt": "q3", "model": "x", "output": b"bytes"},
        {"prompt": "q3", "model": "yy", "output": "y"},
        {"output": "z"},
    ]
    ranking = rank_models(answers, skip_invalid=True)
    assert (ranking.coverage, ranking.inconclusive) == (pytest.approx(3 / 5), True)
    votes = [{"model_a": "x", "model_b": "y", "winner": winner} for winner in ("a", "x", "b", "nobody")]
    assert evenhand.rank_votes(votes, skip_invalid=True).coverage == 0.75
    chats = [{"id": 1, "messages": [ASK]}, {"id": 2, "messages": "Hello"}]
    assert (
        evenhand.grade_file(chats, evenhand.Checklist([{"id": "a", "description": "Asks"}]), skip_invalid=True).coverage
        == 0.5
    )
    with pytest.warns(evenhand.EvenhandWarning):
        audit = evenhand.audit_judges(
            [{"output": "a", "label": 1}, {"output": b"b", "label": 0}], metric=GOOD, skip_invalid=True
        )
    assert audit.coverage == 0.5 and [each.failure_rate.estimate for each in audit.judges.values()] == [0]


def test_blank_outputs_can_be_absent_rows(project):
    (project / "rows.csv").write_text("output,expected\na,a\n,b\n  ,c\n")
    assert score_file("rows.csv", "exact_match").metrics["exact_match"].asked == 3
    assert score_file("rows.csv", "exact_match", blanks="skip").metrics["exact_match"].asked == 1


@pytest.mark.parametrize("header", ["id,model,question,answer", "question,x,y,z"])
def test_notes_above_the_header_are_not_taken_for_it(project, header):
    (project / "rows.csv").write_text(f"Model,gpt-4o\nId,7\n\n{header}\nq,a,b,c\n")
    assert [case.output for case in Cases("rows.csv", models=[])][-1] == "c"


def test_a_row_of_units_is_not_a_blank_answer(project):
    (project / "rows.csv").write_text("question,answer,latency\n,,ms\nWhen?,Six,20\n")
    with pytest.raises(InputError, match="row 2: it has no input and no output"):
        score_file("rows.csv", GOOD)


def test_a_third_response_is_ranked_too(server):
    ranking = rank_models([{"prompt": "When?", "response_1": "a", "response_2": "bb", "response_3": "ccc"}])
    assert sorted(ranking.models) == ["response_1", "response_2", "response_3"]


def test_the_name_of_a_wide_file_is_no_model(server, lines):
    files = [lines([{"prompt": name, "x": "a", "y": "bb"}], f"{name}.jsonl") for name in ("monday", "tuesday")]
    assert sorted(rank_models(files).models) == ["x", "y"]


def test_a_count_of_turns_or_steps_is_only_a_column():
    [case] = Cases([{"input": "When?", "output": "At six.", "turns": 3, "steps": 4, "documents": 2}])
    assert (case.trajectory, case.context, case.metadata) == (None, None, {"turns": 3, "steps": 4, "documents": 2})


def test_both_halves_of_a_prompt_can_be_mapped():
    [case] = Cases([{"do": "Add.", "on": "1, 2", "output": "3"}], fields={"instruction": "do", "input": "on"})
    assert case.input == "Add.\n\n1, 2"


def test_skipped_blanks_are_counted_in_the_output_the_json_and_the_report(cli):
    Path("rows.csv").write_text("input,output,expected\nq1,a,a\nq2,,a\nq3,,a\n")
    command = ("score", "rows.csv", "--metric", "exact_match", "--blanks", "skip")
    note = "The figures leave out 2 blank outputs, as asked."
    assert cli(*command, "--json").json["notes"].count(note) == 1
    shown = cli(*command)
    assert note in shown.out + shown.err and note in cli("report").out
