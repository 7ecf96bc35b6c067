"""The logs and results of Inspect, promptfoo, OpenAI's batches, Label Studio and LangSmith's datasets."""

import json
import sys
from typing import get_args

import pytest

from evenhand import InputError, score_file
from evenhand.core.defaults import LayoutName
from evenhand.data.cases.loader import Cases
from evenhand.data.files import read_rows
from evenhand.data.files.layouts.table import LAYOUTS

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

WHEN, SIX = "When does the ferry leave?", "At six."
ASKED, ANSWERED = {"role": "user", "content": WHEN}, {"role": "assistant", "content": SIX}


def test_the_option_offers_every_layout(cli):
    assert set(get_args(LayoutName)) == LAYOUTS.keys()
    assert cli("score", "x.json", "--from", "otl", "--metric", "exact_match").code == 2
    with pytest.raises(InputError, match="Did you mean 'otel'"):
        score_file("x.json", "exact_match", from_="otl")


def sample(id=1, epoch=1, **more):
    messages = [ASKED | {"source": "input"}, ANSWERED | {"source": "generate"}]
    output = {"model": "north-1", "choices": [{"message": messages[1], "stop_reason": "stop"}]}
    return {"id": id, "epoch": epoch, "input": WHEN, "target": SIX, "messages": messages, "output": output, **more}


def log(*samples, task="ferry", model="north"):
    return {"status": "success", "eval": {"task": task, "model": model}, "samples": list(samples)}


def test_an_inspect_samples_input_is_the_question_alone(save, read):
    case = {"id": 1, "input": WHEN, "output": SIX, "expected": SIX}
    assert read(save([log(sample())]), "inspect") == [case | {"model": "north"}]
    assert read(save([log(sample())]), None) == [case]


def test_an_agents_answer_is_what_it_submitted(read):
    call = {
        "role": "assistant",
        "content": "",
        "tool_calls": [{"id": "c", "function": "submit", "arguments": {"a": 6}}],
    }
    done = {"role": "tool", "tool_call_id": "c", "function": "submit", "content": "attachment://h"}
    agent = sample(messages=[ASKED, call, done], attachments={"h": "Noted."})
    agent["output"] = {"choices": [{"message": call}], "completion": SIX}
    [case] = read([log(agent)], "inspect")
    assert (case["input"], case["output"], case["calls"], case["results"]) == (
        WHEN,
        SIX,
        [("submit", {"a": 6})],
        ["Noted."],
    )


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_ZSTANDARD])
@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_an_eval_archive_has_each_sample_once_and_its_epochs_are_trials(compression, cli):
    with zipfile.ZipFile("log.eval", "w", compression) as archive:
        archive.writestr("_journal/start.json", json.dumps(log()))
        archive.writestr("samples/2_epoch_1.json", json.dumps(sample(2, error={"message": "Requeued"})))
        for id, epoch in [(10, 1), (2, 2), (10, 2), (2, 1)]:
            archive.writestr(f"samples/{id}_epoch_{epoch}.json", json.dumps(sample(id, epoch)))
    ran = cli("score", "log.eval", "--from", "inspect", "--metric", "exact_match", "--json")
    assert [(each["id"], each["trial"], each["score"]) for each in ran.json["results"]] == [
        (id, epoch, 1) for id in (2, 10) for epoch in (1, 2)
    ]
    assert "Add --from inspect" in cli("score", "log.eval", "--metric", "exact_match").err


def test_a_damaged_archive_is_refused(project):
    (project / "log.eval").write_bytes(b"PK\x03\x04 and no more")
    with pytest.raises(InputError, match=r"log\.eval cannot be opened"):
        score_file("log.eval", "exact_match", from_="inspect")


def test_logs_of_several_tasks_and_models_stay_apart(save):
    logs = [log(sample()), log(sample(), model="south"), log(sample(), task="pier")]
    cases = Cases([save([each], f"{n}.json") for n, each in enumerate(logs)], from_="inspect")
    assert [(case.id, case.model, case.metadata["file"]) for case in cases] == [
        ("ferry/1", "north", "0"),
        ("ferry/1", "south", "1"),
        ("pier/1", "north", "2"),
    ]


def promptfoo_result(test, column=0, output=SIX, **more):
    return {
        "testIdx": test,
        "promptIdx": column,
        "promptId": f"template {column}",
        "prompt": {"raw": f"Style {column}: when does boat {test} leave?"},
        "provider": {"id": "north", "label": ""},
        "response": {"output": output},
        "vars": {"boat": test, "target": "French", "context": "Boats leave at six."},
        "testCase": {"assert": [{"type": "equals", "value": SIX}, {"type": "contains", "value": "six"}]},
        **more,
    }


def completion(id, message=ANSWERED):
    body = {"object": "chat.completion", "model": "north", "choices": [{"message": message}], "usage": {}}
    return {"id": f"b-{id}", "custom_id": id, "response": {"status_code": 200, "body": body}, "error": None}


EXPIRED = {"id": "b", "custom_id": "q2", "response": None, "error": {"code": "batch_expired", "message": "Too late."}}


@pytest.mark.parametrize(
    ("layout", "records", "cause"),
    [
        ("inspect", [log(sample(), sample(2, error={"message": "Too late."}))], "could not finish"),
        ("promptfoo", [promptfoo_result(1), promptfoo_result(2, output=None, error="Too late.")], "gave no output"),
        ("openai-batch", [completion("q1"), EXPIRED], "the request failed"),
    ],
)
def test_a_run_that_failed_is_no_answer_and_counts_against_its_models_coverage(layout, records, cause, save):
    with pytest.raises(InputError, match=rf"export.jsonl, row 2 \(id q?2\): .*{cause}.*Too late"):
        score_file(save(records), lambda output: 1, from_=layout)
    scores = score_file(save(records), lambda output: 1, from_=layout, skip_invalid=True)
    assert (scores.coverage, scores.models, scores.conclusive) == (0.5, {}, False)


def test_promptfoo_results_with_two_prompts(save, read):
    results = [promptfoo_result(test, column) for test in (0, 1) for column in (1, 0)]
    results[0]["error"] = "An assertion failed."
    name = save([{"evalId": "e", "results": {"version": 3, "results": results}}], "results.json")
    assert read(name, "promptfoo")[0] == {
        "id": 0,
        "model": "north, prompt 2",
        "input": "Style 1: when does boat 0 leave?",
        "output": SIX,
        "expected": SIX,
        "context": "Boats leave at six.",
    }
    assert score_file(name, "exact_match", from_="promptfoo").units.count == 2
    assert read(name, "promptfoo", fields={"expected": "vars.target"})[0]["expected"] == "French"


@pytest.mark.parametrize(
    "reading",
    [
        {"from_": "promptfoo"},
        {"rows": "results.results", "fields": {"input": "prompt.raw", "output": "response.output"}},
    ],
)
def test_a_templates_id_does_not_make_all_rows_one_input(reading, save):
    name = save([{"results": {"results": [promptfoo_result(test) for test in range(12)]}}], "results.json")
    assert score_file(name, lambda output: 1, **reading).units.count == 12


@pytest.mark.parametrize(
    ("cell", "expected"),
    [(SIX, SIX), ("yes", "yes"), ("6:10", "6:10"), (f"equals: {SIX}", SIX)]
    + [(cell, None) for cell in ("grade:Gives a time", "similar(0.8):Six", "is-json", "not-equals:x", "file://a.py")],
)
def test_only_an_assertion_of_equality_is_a_reference(cell, expected, project, read):
    (project / "tests.csv").write_text(f"question,__expected,__description\n{WHEN},{cell},times\n")
    [case] = read("tests.csv", "promptfoo")
    assert (case["input"], case.get("expected")) == (WHEN, expected)


def test_promptfoo_tests_in_yaml_are_questions_for_a_target(project, cli, server):
    (project / "tests.yaml").write_text(
        "# Questions, by topic\ndefaultTest: {vars: {context: Daily.}}\ntests:\n"
        f"- vars:\n    question: {WHEN}\n  assert:\n  - {{type: factuality, value: {SIX}}}\n"
    )
    command = ["score", "tests.yaml", "--target", "gpt-5.4-mini", "--metric", "answer_correctness"]
    assert "--from promptfoo" in cli(*command).err
    assert cli(*command, "--from", "promptfoo").code == 0
    assert (server.calls[-1].section("input"), server.calls[-1].section("expected")) == (WHEN, SIX)


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ({"vars": {"question": "file://q.txt"}}, "in another file"),
        ({"vars": {"question": ["When?", "Where?"]}}, "several tests"),
        ({"prompts": [], "tests": "file://tests.csv"}, "tests.csv"),
    ],
)
def test_what_promptfoo_would_expand_is_not_judged_as_written(test, cause):
    with pytest.raises(InputError, match=cause):
        Cases([test], from_="promptfoo")


def request(id, text=WHEN):
    body = {"model": "north", "messages": [{"role": "system", "content": "Be brief."}, ASKED | {"content": text}]}
    return {"custom_id": id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def test_a_batchs_results_are_joined_to_its_requests(save, read):
    items = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Oban."}]},
    ]
    retried = {"custom_id": "q2", "response": {"status_code": 200, "body": {"object": "response", "output": items}}}
    asked = {"custom_id": "q2", "body": {"instructions": "Be brief.", "input": "Where?"}}
    files = [save([retried, EXPIRED, completion("q1")], "out.jsonl"), save([request("q1"), asked], "in.jsonl")]
    assert [(case["id"], case["system"], case["input"], case["output"]) for case in read(files, "openai-batch")] == [
        ("q1", "Be brief.", WHEN, SIX),
        ("q2", "Be brief.", "Where?", "Oban."),
    ]


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([request("q1"), request("q2"), completion("q1")], "has no result"),
        ([request("q1"), request("q1", "Where?"), completion("q1")], "cannot be told apart"),
    ],
)
def test_a_request_that_cannot_be_joined_is_refused(records, cause, read):
    with pytest.raises(InputError, match=cause):
        read(records, "openai-batch")


def annotation(rater, choice, **more):
    result = [
        {"from_name": "better", "type": "choices", "value": {"choices": [choice]}},
        {"from_name": "why", "type": "textarea", "value": {"text": ["Exact."]}},
    ]
    return {"completed_by": rater, "result": result, **more}


def task(id, *annotations):
    data = {"prompt": f"{WHEN} ({id})", "response_a": SIX, "response_b": "Soon.", "label": "b"}
    return {"id": id, "data": data, "annotations": list(annotations), "predictions": [annotation(None, "b")]}


def test_only_peoples_annotations_are_labels():
    tasks = [task(1, annotation(7, "b", was_cancelled=True), annotation(8, "a")), task(2)]
    rows = read_rows(tasks, ["id", "label"], ["note"], from_="label-studio")
    assert [(row.get("id"), row.get("label"), row.get("note")) for row in rows] == [(1, "a", "Exact."), (2, None, None)]


def test_each_annotator_is_a_rater_for_a_job_that_reads_labels():
    tasks = [task(1, annotation({"id": 7, "email": "ada@example.com"}, "a"), annotation(8, "tie"))]
    rows = read_rows(tasks, ["label", "rater"], from_="label-studio")
    assert [(row.get("rater"), row.get("label")) for row in rows] == [("ada@example.com", "a"), (8, "tie")]
    assert len(list(read_rows(tasks, ["output_a"], from_="label-studio"))) == 1


def test_with_several_controls_the_user_chooses_the_label():
    rated = annotation(7, "a")
    rated["result"].append({"from_name": "stars", "value": {"rating": 4}})
    with pytest.raises(InputError, match=r"no 'label' column.*'better', 'stars'"):
        read_rows([task(1, rated)], ["label"], from_="label-studio")
    [row] = read_rows([task(1, rated)], ["label"], from_="label-studio", fields={"label": "stars"})
    assert row.get("label") == 4


@pytest.mark.parametrize(
    ("choice", "mapping"),
    [("a_winner", []), ("Top", ["--map", "label=(label=='Top' && 'a') || (label=='Bottom' && 'b') || label"])],
)
def test_an_audit_of_a_projects_own_choices(choice, mapping, save, cli):
    ran = cli("audit", save([task(1, annotation(7, choice)), task(2)]), "--from", "label-studio", *mapping, "--json")
    assert (ran.code, ran.json["labelled"]) == (0, 1), ran.err


def test_a_langsmith_examples_outputs_are_the_reference(read):
    example = {"id": "e1", "inputs": {"question": WHEN, "context": ["Daily."]}, "outputs": {"answer": SIX}}
    assert read([example], "langsmith") == [{"id": "e1", "input": WHEN, "expected": SIX, "context": ["Daily."]}]


SPAN = {"context": {"trace_id": "t", "span_id": "s"}, "attributes": {"input.value": WHEN, "output.value": SIX}}
SPAN_PATHS = ["--map", 'input=attributes."input.value"', "--map", 'output=attributes."output.value"']
ENCODED = {"id": "g1", "input": json.dumps([ASKED]), "output": json.dumps(ANSWERED), "expected": SIX}
TWICE_ENCODED = {"id": "t1", "input": WHEN, "output": json.dumps(json.dumps({"messages": [ASKED, ANSWERED]}))}


@pytest.mark.parametrize(
    ("record", "options", "layout"),
    [
        (completion("q1"), ["--rubric", "Is it clear?"], "openai-batch"),
        (promptfoo_result(1), ["--metric", "answer_relevance"], "promptfoo"),
        (promptfoo_result(1), ["--rubric", "Is it clear?", "--map", "output=response.output"], "promptfoo"),
        (SPAN, ["--metric", "faithfulness", *SPAN_PATHS], "openinference"),
        (ENCODED, ["--metric", "answer_relevance"], "langfuse"),
        (TWICE_ENCODED, ["--metric", "answer_relevance"], "langfuse"),
        (
            {"question": WHEN, "__expected": "grade:Gives a time"},
            ["--target", "gpt-5.4-mini", "--metric", "answer_correctness"],
            "promptfoo",
        ),
    ],
)
def test_a_value_that_would_be_misread_is_an_error_that_names_the_layout(record, options, layout, save, cli, server):
    ran = cli("score", save([record]), *options)
    assert (ran.code, f"--from {layout}" in ran.err, server.calls) == (2, True, []), ran.err


@pytest.mark.parametrize(
    ("record", "options"),
    [
        (SPAN, SPAN_PATHS),
        (SPAN, ["--from", "openinference"]),
        (ENCODED, ["--from", "langfuse"]),
        (ENCODED, ["--map", "output=from_json(output)"]),
        (TWICE_ENCODED, ["--from", "langfuse"]),
        (TWICE_ENCODED, ["--map", "output=from_json(from_json(output)).messages[-1]"]),
        ({"custom_id": "q", "body": {}, "input": WHEN, "response": SIX}, []),
    ],
)
def test_the_same_values_with_a_layout_or_a_path(record, options, save, cli, server):
    assert cli("score", save([record]), "--metric", "answer_relevance", *options).code == 0
    [call] = server.calls
    assert (call.section("input"), call.section("output")) == (WHEN, SIX)


def test_an_older_logs_output_is_its_text_without_the_call_that_submitted_it(read):
    submitted = ANSWERED | {"tool_calls": [{"id": "c", "function": "submit", "arguments": {"answer": SIX}}]}
    agent = sample(messages=[ASKED, submitted], output={"model": "north-1", "choices": [{"message": submitted}]})
    [case] = read([log(agent)], "inspect")
    assert (case["output"], case["calls"]) == (SIX, [("submit", {"answer": SIX})])
    [case] = read([log(agent)], "inspect", fields={"output": "output.choices[0].message.tool_calls[0].function"})
    assert case["output"] == "submit"
