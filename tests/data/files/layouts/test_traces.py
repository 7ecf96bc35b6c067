"""A trace is one case, whichever tool wrote it and however its spans are spread."""

import json
import random
from datetime import UTC, datetime

import pandas as pd
import pytest

from evenhand import Checklist, EvenhandWarning, InputError, grade_file, score_file
from evenhand.data.cases.loader import Cases

TRACE = "a" * 32
START = 1_790_000_000
BRIEF, ASK, ANSWER = "Be brief.", "Move my booking to Friday.", "You sail on Friday."
PASSAGES = ["Changes are free.", "Friday has two boats."]
CALLS = [("find", {"name": "Ada"}), ("rebook", {"booking": 7, "day": "Friday"})]
RESULTS = ["booking 7", "done"]
CASE = {"id": TRACE, "system": BRIEF, "input": ASK, "output": ANSWER, "context": PASSAGES}
CASE |= {"calls": CALLS, "results": RESULTS}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def calling(id, name, arguments):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def result(id, text):
    return {"role": "tool", "tool_call_id": id, "content": text}


def span(id, kind, input=None, output=None, *, parent=1, name=None, end=None, **more):
    """A span in no tool's layout. Its id is also the second at which it starts."""
    times = {"start": START + id, "end": START + (end or id + 0.5)}
    given = {"id": f"{id:016x}", "parent": parent and f"{parent:016x}", "kind": kind, "name": name or kind}
    return {"trace": TRACE, "input": input, "output": output, **given, **times, **more}


def episode():
    history = [{"role": "system", "content": BRIEF}, user(ASK)]
    spans = [span(1, "chain", ASK, ANSWER, parent=None, end=99), span(2, "retriever", ASK, PASSAGES)]
    for number, ((name, arguments), text) in enumerate(zip(CALLS, RESULTS, strict=True)):
        reply = calling(f"c{number}", name, arguments)
        spans.append(span(3 + 2 * number, "llm", history, reply))
        spans.append(span(4 + 2 * number, "tool", arguments, text, name=name))
        history = [*history, reply, result(f"c{number}", text)]
    return [*spans, span(7, "llm", history, assistant(ANSWER))]


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def text_of(value):
    return value if isinstance(value, str) else json.dumps(value)


def in_parts(message):
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": message["content"]}]
    elif "tool_calls" in message:
        parts = [{"type": "tool_call", "id": call["id"], **call["function"]} for call in message["tool_calls"]]
    else:
        parts = [{"type": "text", "content": message["content"]}]
    return {"role": message["role"], "parts": parts}


def gen_ai(each):
    if each["kind"] == "llm":
        system, *messages = map(in_parts, each["input"])
        return {
            "gen_ai.operation.name": "chat",
            "gen_ai.system_instructions": json.dumps(system["parts"]),
            "gen_ai.input.messages": json.dumps(messages),
            "gen_ai.output.messages": json.dumps([in_parts(each["output"])]),
        }
    if each["kind"] == "tool":
        return {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": each["name"],
            "gen_ai.tool.call.arguments": json.dumps(each["input"]),
            "gen_ai.tool.call.result": each["output"],
        }
    if each["kind"] == "retriever":
        documents = [{"id": str(place), "content": text} for place, text in enumerate(each["output"])]
        return {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": json.dumps(documents)}
    return {"gen_ai.operation.name": "invoke_agent"}


def flattened(prefix, value):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {name: leaf for key, item in items for name, leaf in flattened(f"{prefix}.{key}", item).items()}
    return {} if value is None else {prefix: value}


def older_gen_ai(each):
    if each["kind"] != "llm":
        return gen_ai(each)
    return flattened("gen_ai.prompt", each["input"]) | flattened("gen_ai.completion", [each["output"]])


def open_inference(each):
    def wrapped(message):
        return {"message": message | {"tool_calls": [{"tool_call": call} for call in message.get("tool_calls", ())]}}

    attributes = {"openinference.span.kind": each["kind"].upper()}
    if each["kind"] == "llm":
        attributes |= flattened("llm.input_messages", [wrapped(message) for message in each["input"]])
        return attributes | flattened("llm.output_messages", [wrapped(each["output"])])
    if each["kind"] in ("retriever", "reranker"):
        name = "retrieval.documents" if each["kind"] == "retriever" else "reranker.output_documents"
        return attributes | flattened(name, [{"document": {"content": text}} for text in each["output"]])
    sides = {f"{side}.value": text_of(each[side]) for side in ("input", "output") if each[side] is not None}
    return attributes | sides


def otlp(each, attributes):
    record = {
        "traceId": each["trace"],
        "spanId": each["id"],
        "parentSpanId": each["parent"] or "",
        "name": each["name"],
        "startTimeUnixNano": str(int(each["start"] * 10**9)),
        "endTimeUnixNano": str(int(each["end"] * 10**9)),
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
    resource = {"attributes": [{"key": "env", "value": {"stringValue": "prod"}}]}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [record]}]}]}


def jaeger(each, attributes):
    record = {
        "traceID": each["trace"],
        "spanID": each["id"],
        "operationName": each["name"],
        "references": [{"refType": "CHILD_OF", "spanID": each["parent"]}] if each["parent"] else [],
        "startTime": each["start"] * 10**6,
        "duration": (each["end"] - each["start"]) * 10**6,
        "tags": [{"key": key, "type": "string", "value": value} for key, value in attributes.items()],
    }
    return {"data": [{"traceID": each["trace"], "spans": [record], "processes": {}}]}


def sdk(each, attributes):
    return {
        "name": each["name"],
        "context": {"trace_id": "0x" + each["trace"], "span_id": "0x" + each["id"]},
        "parent_id": each["parent"] and "0x" + each["parent"],
        "start_time": iso(each["start"]),
        "end_time": iso(each["end"]),
        "attributes": attributes,
    }


def phoenix(each):
    record = sdk(each, {}) | {"context.trace_id": each["trace"], "context.span_id": each["id"]}
    attributes = open_inference(each)
    record |= {"span_kind": attributes.pop("openinference.span.kind")}
    del record["context"], record["attributes"]
    return record | {f"attributes.{key}": value for key, value in attributes.items()}


def langfuse(each):
    return {
        "id": each["id"],
        "traceId": each["trace"],
        "parentObservationId": each["parent"],
        "type": {"llm": "GENERATION"}.get(each["kind"], each["kind"].upper()),
        "name": each["name"],
        "startTime": iso(each["start"]),
        "endTime": iso(each["end"]),
        "input": each["input"] and json.dumps(each["input"]),
        "output": each["output"] and json.dumps(each["output"]),
        "promptId": "template",
        "level": "ERROR" if "error" in each else "DEFAULT",
        "statusMessage": each.get("error"),
        "metadata": each.get("metadata"),
    }


def langsmith(each):
    inputs, outputs = {"question": each["input"]}, {"output": each["output"]}
    if each["kind"] == "llm":
        inputs, outputs = {"messages": [each["input"]]}, {"generations": [[{"text": "", "message": each["output"]}]]}
    elif each["kind"] == "tool":
        inputs = {"input": str(each["input"])}
    elif each["kind"] == "retriever":
        outputs = {"documents": [{"page_content": text, "metadata": {}} for text in each["output"]]}
    times = {"start_time": iso(each["start"])[:-6], "end_time": iso(each["end"])[:-6]}
    ids = {"id": each["id"], "trace_id": each["trace"], "parent_run_id": each["parent"]}
    return {"name": each["name"], "run_type": each["kind"], "inputs": inputs, "outputs": outputs, **ids, **times}


WRITERS = {
    "otlp": ("otel", lambda each: otlp(each, gen_ai(each))),
    "older otlp": ("otel", lambda each: otlp(each, older_gen_ai(each))),
    "jaeger": ("otel", lambda each: jaeger(each, gen_ai(each))),
    "sdk": ("otel", lambda each: sdk(each, gen_ai(each))),
    "the other convention": ("otel", lambda each: otlp(each, open_inference(each))),
    "openinference": ("openinference", lambda each: sdk(each, open_inference(each))),
    "phoenix": ("openinference", phoenix),
    "langfuse": ("langfuse", langfuse),
    "langsmith": ("langsmith", langsmith),
}


@pytest.fixture
def one(read):
    """The only case of some spans."""

    def case(spans, **reading):
        [found] = read([langfuse(each) for each in spans], "langfuse", **reading)
        return found

    return case


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("seed", range(4))
def test_spans_in_any_order_and_any_files_are_one_case(writer, seed, save, read):
    layout, write = WRITERS[writer]
    other = [each | {"trace": "b" * 32, "start": each["start"] + 0.25} for each in episode()]
    records = [write(each) for each in [*episode(), *other, episode()[3]]]  # One span was exported twice.
    random.Random(seed).shuffle(records)
    files = [save(records[start::3], f"part{start}.jsonl") for start in range(3)]
    assert read(files, layout) == [CASE, CASE | {"id": "b" * 32}]


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("missing", [{1}, {4, 6}, {3, 5}, {3, 4, 5, 6}, {5}])
def test_a_call_is_found_once_wherever_it_is_on_record(writer, missing, read):
    layout, write = WRITERS[writer]
    assert read([write(each) for each in episode() if int(each["id"], 16) not in missing], layout) == [CASE]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json", None])
def test_a_frame_of_spans_in_any_format(suffix, project, read):
    frame = pd.DataFrame(map(phoenix, episode()))
    name = f"spans.{suffix}"
    if suffix == "json":
        frame.to_json(name, orient="records", indent=2)
    elif suffix:
        getattr(frame, f"to_{suffix}")(name)
    assert read(name if suffix else frame, "openinference") == [CASE]


def test_spans_as_the_console_exporter_prints_them(project, read):
    (project / "spans.json").write_text("".join(json.dumps(sdk(s, gen_ai(s)), indent=4) + "\n" for s in episode()))
    assert read("spans.json", "otel") == [CASE]


def test_messages_that_were_logged_apart_from_their_span(read):
    def logged(name, body, time):
        values = [{"key": key, "value": {"stringValue": text_of(value)}} for key, value in body.items()]
        ids = {"traceId": TRACE, "spanId": f"{2:016x}", "timeUnixNano": str((START + time) * 10**9)}
        record = {"eventName": name, "body": {"kvlistValue": {"values": values}}, **ids}
        return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}

    records = [
        logged("gen_ai.choice", {"message": {"content": ANSWER}}, 3),
        logged("gen_ai.user.message", {"content": ASK}, 2),
        otlp(span(2, "llm"), {"gen_ai.operation.name": "chat"}),
        logged("gen_ai.system.message", {"content": BRIEF}, 1),
    ]
    assert read(records, "otel") == [{"id": TRACE, "system": BRIEF, "input": ASK, "output": ANSWER}]


def test_runs_nested_in_their_parent_with_no_trace_id(read):
    root, *children = (
        {k: v for k, v in langsmith(each).items() if k not in ("trace_id", "parent_run_id")} for each in episode()
    )
    assert read([root | {"child_runs": children}], "langsmith") == [CASE | {"id": root["id"]}]


def test_a_langfuse_trace_around_its_observations(read):
    trace = {"id": TRACE, "input": json.dumps(json.dumps({"args": [ASK], "kwargs": {}})), "output": json.dumps(ANSWER)}
    observations = [langfuse(each | {"parent": None}) for each in episode()[1:]]
    for record in ({"trace": trace, "observations": observations}, trace | {"observations": observations}):
        assert read([record], "langfuse") == [CASE]


def test_the_same_call_made_twice_counts_twice(one):
    refund = calling("call_0", "refund", {"order": 1})  # Some servers give every call one id.
    first = [user(ASK), refund, result("call_0", "sent")]
    spans = [
        span(2, "llm", [user(ASK)], refund),
        span(3, "tool", {"order": 1}, "sent", name="refund"),
        span(4, "llm", first, refund),
        span(5, "tool", {"order": 1}, "sent again", name="refund"),
        span(6, "llm", [*first, refund, result("call_0", "sent again")], assistant(ANSWER)),
    ]
    case = one(spans)
    assert (case["calls"], case["results"]) == ([("refund", {"order": 1})] * 2, ["sent", "sent again"])


def test_work_that_two_libraries_traced_counts_once(one):
    refund = calling(None, "refund", {"order": 1})
    spans = [
        span(2, "llm", [user(ASK)], refund, end=4),
        span(3, "llm", [user(ASK)], refund, parent=2),
        span(5, "tool", {"order": 1}, "sent", name="refund", end=7),
        span(6, "tool", {"args": [1]}, "sent", name="refund", parent=5),
        span(8, "llm", [user(ASK)], assistant(ANSWER)),
    ]
    assert one(spans)["calls"] == [("refund", {"order": 1})]


def test_a_tool_that_no_model_asked_for_is_a_call_and_its_failure_is_kept(one):
    spans = [span(1, "chain", ASK, ANSWER, parent=None), span(2, "tool", {"order": 1}, name="refund", error="Declined")]
    case = one(spans)
    assert (case["calls"], case["results"]) == ([("refund", {"order": 1})], ["Declined"])


def test_the_calls_of_an_earlier_trace_are_history_and_not_this_ones(one):
    history = [user("Refund me."), calling("c", "refund", {}), result("c", "sent"), assistant("Done."), user(ASK)]
    case = one([span(2, "llm", history, calling("d", *CALLS[0])), span(3, "llm", history, assistant(ANSWER))])
    assert case["calls"] == CALLS[:1]
    assert "calls refund" in case["input"]


def test_several_turns_in_one_trace_keep_each_call_once(one):
    first = [user("Refund me."), calling("c", "refund", {}), result("c", "sent")]
    spans = [
        span(2, "llm", first[:1], first[1]),
        span(3, "llm", first, assistant("Done.")),
        span(4, "llm", [*first, assistant("Done."), user(ASK)], assistant(ANSWER)),
    ]
    case = one(spans)
    assert (case["calls"], case["results"], case["output"]) == ([("refund", {})], ["sent"], ANSWER)


@pytest.mark.parametrize("kind", ["evaluator", "guardrail", "tool"])
def test_a_model_that_checks_or_serves_a_tool_does_not_answer(kind, one):
    spans = [
        span(2, "llm", [user(ASK)], assistant(ANSWER)),
        span(3, kind, end=5),
        span(4, "llm", [user("Is it safe?")], assistant("Safe."), parent=3),
    ]
    case = one(spans)
    assert (case["input"], case["output"]) == (ASK, ANSWER)


@pytest.mark.parametrize(
    ("given", "gave"),
    [
        (ASK, ANSWER),
        (ASK, {"text": ANSWER, "raw": {"choices": [{"text": ANSWER}]}}),
        ({"question": ASK, "session_id": "s1", "history": []}, {"answer": ANSWER, "question": ASK, "sources": []}),
        ({"args": [], "kwargs": {"query": ASK}}, {"text": ANSWER, "run_id": 5}),
        ({"messages": [["user", ASK]]}, {"messages": [user(ASK), {"type": "ai", "content": ANSWER}]}),
    ],
)
def test_what_the_application_was_asked_and_gave_beats_its_models_prompts(given, gave, one):
    spans = [
        span(1, "chain", given, gave, parent=None, end=9),
        span(2, "llm", [user(f"Use these passages to answer: {ASK}")], assistant(ANSWER)),
        span(3, "llm", [user("Rate that answer.")], assistant("9")),
    ]
    assert one(spans) == {"id": TRACE, "input": ASK, "output": ANSWER}


def test_an_object_with_no_known_answer_is_judged_whole_with_a_note_or_mapped(one):
    spans = [span(1, "chain", {"question": ASK, "ticket": "T 7"}, {"body": ANSWER, "mood": "calm"}, parent=None)]
    with pytest.warns(EvenhandWarning) as notes:
        case = one(spans)
    assert (json.loads(case["input"]), json.loads(case["output"])) == (spans[0]["input"], spans[0]["output"])
    assert ["root.input.KEY" in str(notes[0].message), "root.output.KEY" in str(notes[1].message)] == [True, True]
    mapped = one(spans, fields={"input": "root.input.question", "output": "root.output.body"})
    assert (mapped["input"], mapped["output"]) == (ASK, ANSWER)


@pytest.mark.parametrize(
    ("gave", "judged"),
    [
        ({"response": {"comment": "Fool.", "response": "ok"}}, {"comment": "Fool.", "response": "ok"}),
        ({"response": [], "comment": "Fool."}, None),
        ({"draft": ANSWER, "sent": "Fool."}, None),
        ({"messages": [user(ASK), assistant(ANSWER)], "report": "Fool."}, {"messages": [ANSWER], "report": "Fool."}),
    ],
)
def test_unwrapping_an_output_drops_nothing(gave, judged, one):
    spans = [span(1, "chain", ASK, gave, parent=None, end=9), span(2, "llm", [user(ASK)], assistant(ANSWER))]
    with pytest.warns(EvenhandWarning, match="judged whole"):
        assert json.loads(one(spans)["output"]) == (judged or gave)


@pytest.mark.parametrize("asked", [{"question": ASK}, {"messages": [user(ASK)]}])
def test_unwrapping_an_input_drops_nothing(asked, one):
    given = asked | {"ticket": "T 7"}
    spans = [span(1, "chain", given, ANSWER, parent=None, end=9), span(2, "llm", [user(ASK)], assistant(ANSWER))]
    with pytest.warns(EvenhandWarning, match="judged whole"):
        assert json.loads(one(spans)["input"]) == given


def test_passages_beside_the_answer_are_only_the_context(one):
    gave = {"input": ASK, "context": [f"page_content='{each}'" for each in PASSAGES], "answer": ANSWER}
    case = one([span(1, "chain", ASK, gave, parent=None, end=9), span(2, "retriever", ASK, PASSAGES)])
    assert (case["output"], case["context"]) == (ANSWER, PASSAGES)


def test_a_mapped_output_ends_the_trajectory():
    run = {"id": "1", "run_type": "chain", "inputs": {"question": ASK}, "outputs": {"body": ANSWER, "mood": "calm"}}
    [case] = Cases([run], from_="langsmith", fields={"output": "root.output.body"})
    assert case.trajectory == [user(ASK), assistant(ANSWER)]


def test_a_batch_of_posts_and_patches_is_read(save, read):
    post = {"id": TRACE, "run_type": "chain", "inputs": {"question": ASK}}
    batch = {"post": [post], "patch": [{"id": TRACE, "outputs": {"answer": ANSWER}}]}
    assert read(save([batch]), "langsmith") == [{"id": TRACE, "input": ASK, "output": ANSWER}]


def test_a_trace_that_failed_has_a_blank_answer_and_not_its_last_draft(one):
    spans = [span(1, "chain", ASK, parent=None, end=9, error="Timeout"), span(2, "llm", [user(ASK)], assistant("Hm."))]
    assert one(spans)["output"] == ""


def test_a_reranker_replaces_what_was_retrieved(read):
    spans = [*episode(), span(8, "reranker", ASK, PASSAGES[1:])]
    assert read(list(map(phoenix, spans)), "openinference")[0]["context"] == PASSAGES[1:]


def test_documents_that_are_only_ids_are_no_context(read):
    ids = {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": '[{"id": "d1", "score": 0.9}]'}
    records = [sdk(each, ids if each["kind"] == "retriever" else gen_ai(each)) for each in episode()]
    assert "context" not in read(records, "otel")[0]


def test_a_call_that_is_not_on_record_is_never_taken_for_no_call(one):
    reply = {"role": "assistant", "content": "refund(1)", "finish_reason": "tool_calls"}
    spans = [span(2, "llm", [user(ASK)], [reply]), span(3, "llm", [user(ASK)], assistant(ANSWER))]
    with pytest.raises(InputError, match=r"not on record.*trajectory"):
        one(spans)
    assert one(spans, fields={"trajectory": ""}) == {"id": TRACE, "input": ASK, "output": ANSWER}


def test_metadata_slices_and_is_never_taken_for_a_field():
    metadata = {"env": "prod", "context": "mobile", "target": "French", "expected": ANSWER, "langgraph_step": 3}
    [case] = Cases([langfuse(span(1, "chain", ASK, ANSWER, parent=None, metadata=metadata))], from_="langfuse")
    assert (case.context, case.expected, case.prompt_id, case.model) == (None, ANSWER, None, None)
    assert case.metadata == {
        "name": "chain",
        "started": iso(START + 1),
        "latency": 0.5,
        "env": "prod",
        "metadata.context": "mobile",
        "metadata.target": "French",
    }


def test_the_command_judges_a_trace_with_its_passages_and_notes_what_it_left_out(cli, save, server):
    health_check = otlp(span(1, "http", parent=None) | {"trace": "c" * 32}, {"http.route": "/health"})
    name = save([health_check, *(otlp(each, gen_ai(each)) for each in episode())])
    ran = cli("score", name, "--from", "otel", "--metric", "faithfulness", "--by", "env", "--json")
    assert [each["id"] for each in ran.json["results"]] == [TRACE]
    assert [each["value"] for each in ran.json["slices"]] == ["prod"]
    assert "Left out 1 trace" in ran.json["notes"][0]
    assert PASSAGES[0] in server.calls[0].section("context")


def test_grading_reads_the_tools_steps_too(server):
    checklist = Checklist([{"id": "day", "description": "Names the day"}], graded_role="assistant")
    grades = grade_file(list(map(langsmith, episode())), checklist, from_="langsmith")
    assert grades.graded == 1
    assert [
        text for text in (ASK, "booking 7", "rebook") if text not in str([call.body for call in server.calls])
    ] == []


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"gen_ai.operation.name": "chat"}, "its messages were not recorded"),
        ({"gen_ai.input.messages": json.dumps([in_parts(user(ASK))])[:50]}, "its messages are cut short"),
        (
            gen_ai(episode()[-1])
            | {"gen_ai.output.messages": '[{"role": "assistant", "parts": [{"type": "x", "y": 1}]}]'},
            "'x'",
        ),
    ],
)
def test_a_trace_that_cannot_be_read_is_named_or_counts_against_coverage(attributes, cause, save):
    broken = sdk(span(9, "llm") | {"trace": "b" * 32}, attributes)
    name = save([broken, *(sdk(each, gen_ai(each)) for each in episode())])
    with pytest.raises(InputError, match=rf"export.jsonl, row 2 \(id b+\): .*{cause}"):
        score_file(name, lambda output: 1, from_="otel")
    assert score_file(name, lambda output: 1, from_="otel", skip_invalid=True).coverage == 0.5


def test_a_line_that_was_cut_is_named(save, project):
    name = save(map(langfuse, episode()))
    (project / name).write_text((project / name).read_text()[:-30])
    with pytest.raises(InputError, match=r"^export.jsonl, row 7: not valid JSON"):
        score_file(name, lambda output: 1, from_="langfuse")


@pytest.mark.parametrize("writer", WRITERS)
def test_without_the_option_or_with_another_the_error_names_it(writer, cli, save):
    layout, write = WRITERS[writer]
    layout = "openinference" if writer == "the other convention" else layout
    name = save(map(write, episode()))
    for wrong in ([], ["--from", "openai-batch"]):
        ran = cli("score", name, "--metric", "faithfulness", *wrong)
        assert (ran.code, f"--from {layout}" in ran.err) == (2, True), ran.err


@pytest.mark.parametrize("writer", WRITERS)
def test_a_damaged_record_is_read_or_refused_and_never_a_crash(writer, recwarn):
    layout, write = WRITERS[writer]
    generator = random.Random(0)
    for _ in range(60):
        records = json.loads(json.dumps([write(each) for each in episode()]))
        holder = generator.choice(records)
        while True:
            key = generator.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and generator.random() < 0.8):
                break
            holder = holder[key]
        holder[key] = generator.choice([None, 5, -1e300, "", "x", [], [1], [[]], {}, {"a": 1}, [{}], True])
        try:
            assert all(case.id for case in Cases(records, from_=layout))
        except InputError as error:
            assert "the rows" in str(error)


def test_one_retrievers_repeats_keep_their_places(read):
    spans = [span(1, "chain", ASK, ANSWER, parent=None), span(2, "retriever", ASK, ["a", "a", "b"])]
    spans.append(span(3, "retriever", ASK, ["b", "c"]))
    [case] = read([otlp(each, open_inference(each)) for each in spans], "openinference")
    assert case["context"] == ["a", "a", "b", "c"]


@pytest.mark.parametrize(
    ("ran", "counted"),
    [({"sum": 999}, {"sum": 999}), ({"sum": "1"}, {"sum": 1}), ({"sum": 1, "currency": "EUR"}, {"sum": 1})],
)
def test_a_call_has_the_arguments_with_which_it_ran(read, ran, counted):
    spans = [span(1, "chain", ASK, ANSWER, parent=None), span(2, "llm", [user(ASK)], calling("c", "pay", {"sum": 1}))]
    spans.append(span(3, "tool", ran, "paid", name="pay"))
    [case] = read([otlp(each, open_inference(each)) for each in spans], "openinference")
    assert (case["calls"], case["results"]) == ([("pay", counted)], ["paid"])


def test_a_result_with_no_call_is_kept_and_no_tool_metric_passes_it(read):
    reply = span(1, "llm", [user(ASK), result("c", "deleted")], assistant(ANSWER), parent=None)
    records = [otlp(reply, open_inference(reply))]
    assert read(records, "openinference")[0]["results"] == ["deleted"]
    with pytest.raises(InputError, match="its call is not on record"):
        score_file(records, "tool_correctness", from_="openinference", fields={"expected_tools": "`[]`"})


def test_a_run_that_was_posted_and_then_patched_is_one_run(read):
    runs = list(map(langsmith, episode()))
    posts = [{key: value for key, value in run.items() if key != "outputs"} for run in runs]
    patches = [{"operation": "patch", "id": run["id"], "outputs": run["outputs"]} for run in runs]
    assert read([*patches, *posts], "langsmith") == read(runs, "langsmith")


def inferred(id, kind, input, output, trace=TRACE, **attributes):
    """A span under OpenInference's conventions, within the first."""
    attributes |= {"openinference.span.kind": kind, "input.value": text_of(input), "output.value": text_of(output)}
    times = {"start_time": START + id, "end_time": START + (99 if id == 1 else id + 0.5)}
    ids = {"trace_id": trace, "span_id": f"{id:016x}", "parent_span_id": None if id == 1 else f"{1:016x}"}
    return {"name": kind, "attributes": attributes, **ids, **times}


@pytest.mark.parametrize("printed", ["", "\nTwo seats left."])
@pytest.mark.filterwarnings("ignore:.*judged whole")
def test_the_code_that_an_agent_ran_is_the_tools_that_it_called(read, printed):
    asked = [{"role": "system", "content": BRIEF}, user(f"New task:\n{ASK}")]
    code = {"id": "c", "type": "function", "function": {"name": "python_interpreter", "arguments": "find('Ada')"}}
    retold = [
        {"role": "tool-call", "content": f"Calling tools:\n{[code]}"},
        {"role": "tool-response", "content": f"Observation:\nExecution logs:\nbooking 7{printed}"},
    ]
    tool = {"tool.name": "find", "tool.parameters": '{"name": {}, "day": {}}'}
    spans = [
        inferred(1, "AGENT", {"task": ASK}, ANSWER),
        inferred(2, "LLM", asked, assistant("find('Ada')")),
        inferred(3, "TOOL", {"args": ["Ada"], "kwargs": {"day": 5}}, "booking 7", **tool),
        inferred(4, "LLM", [*asked, *retold], assistant(ANSWER)),
    ]
    [case] = read(spans, "openinference")
    assert (case["system"], case["calls"]) == (BRIEF, [("find", {"name": "Ada", "day": 5})])
    results = "".join(case["results"])
    assert (results.count("booking 7"), "Two seats" in results) == (1, bool(printed))


def test_the_system_prompt_is_found_within_a_span_that_has_only_the_question(read):
    inner = inferred(3, "LLM", [{"role": "system", "content": BRIEF}, user(ASK)], assistant(ANSWER))
    spans = [
        inferred(1, "CHAIN", ASK, ANSWER),
        inferred(2, "LLM", ASK, ANSWER),
        inner | {"parent_span_id": f"{2:016x}"},
    ]
    assert [case["system"] for case in read(spans, "openinference")] == [BRIEF]


def test_indexing_is_left_out_and_an_answer_from_a_cache_is_not(read):
    spans = [
        inferred(1, "LLM", [user(ASK)], assistant(ANSWER)),
        inferred(1, "CHAIN", {"nodes": ["a"], "progress": True}, ["a1", "a2"], trace="b" * 32),
        inferred(1, "CHAIN", ASK, ANSWER, trace="c" * 32),
    ]
    with pytest.warns(EvenhandWarning, match="Left out 1 trace with no call"):
        assert [case["id"] for case in read(spans, "openinference")] == [TRACE, "c" * 32]


def test_a_reply_that_two_libraries_traced_side_by_side_counts_once(one):
    copies = [
        span(
            20 + number, "llm", [user(ASK)], calling(None, *call), start=START + 2.9 + 2 * number, end=3.6 + 2 * number
        )
        for number, call in enumerate(CALLS)
    ]
    assert one([*episode(), *copies]) == CASE


def test_two_agents_that_make_the_same_call_at_once_make_two(one):
    spans = [span(1, "chain", ASK, ANSWER, parent=None, end=99)]
    spans += [span(id, "llm", [user(ASK)], calling(f"c{id}", *CALLS[0]), end=4) for id in (2, 3)]
    spans += [span(id, "tool", CALLS[0][1], "7", name="find", end=7) for id in (5, 6)]
    assert one(spans)["calls"] == [CALLS[0]] * 2


def test_a_printed_question_is_the_one_in_the_prompt(one):
    printed = f"content={ASK!r} additional_kwargs={{}} response_metadata={{}}"
    assert one([span(1, "chain", printed, ANSWER, parent=None, end=99), *episode()[1:]]) == CASE


def test_calls_recorded_with_no_arguments_have_those_of_their_spans(one):
    spans = [span(1, "chain", ASK, ANSWER, parent=None, end=99)]
    for number, (name, arguments) in enumerate(CALLS):
        spans.append(span(3 + 2 * number, "llm", [user(ASK)], calling(None, name, {})))
        spans.append(span(4 + 2 * number, "tool", arguments, "done", name=name))
    assert one(spans)["calls"] == CALLS


@pytest.mark.parametrize(("answer", "system"), [(ANSWER, BRIEF), ("Friday.", "Plan."), ("Neither said this.", None)])
def test_the_system_prompt_is_that_of_the_call_which_answered(one, answer, system):
    spans = [
        span(1, "chain", ASK, answer, parent=None, end=99),
        span(2, "llm", [{"role": "system", "content": "Plan."}, user(ASK)], assistant("Friday.")),
        span(3, "llm", [{"role": "system", "content": BRIEF}, user(f"{ASK} Facts: Friday.")], assistant(ANSWER)),
    ]
    case = one(spans)
    assert (case.get("system"), case["input"]) == (system, ASK)


def test_a_printed_call_counts_and_one_that_is_cut_is_refused(read):
    def trace(text):
        history = [{"role": "system", "content": BRIEF}, user(ASK)]
        spans = [span(2, "llm", history, assistant(text)), span(3, "llm", history, assistant(ANSWER))]
        return [otlp(each, gen_ai(each)) for each in spans]

    printed = "ResponseFunctionToolCall(arguments='{}', call_id='c', name='transfer_to_desk', id=None)"
    assert read(trace(printed), "otel")[0]["calls"] == [("transfer_to_desk", {})]
    with pytest.raises(InputError, match="only as a printout"):
        read(trace(printed[:50]), "otel")


AGAIN = [user(ASK), calling("again", "find", {"name": "Bo"}), result("again", "booking 7")]


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        (span(8, "llm", AGAIN, assistant(ANSWER)), "2 answered calls of 'find', which has 1 span"),
        (span(4, "tool", {"surname": "Byron"}, "booking 7", name="find"), "'find' and its span have different"),
        (span(9, "tool", CALLS[0][1], "booking 7", name="find", start=START + 4.1, end=4.4), "'find' has two spans"),
    ],
)
def test_calls_that_disagree_with_the_tools_spans_are_refused(one, changed, cause):
    spans = [*(each for each in episode() if each["id"] != changed["id"]), changed]
    with pytest.raises(InputError, match=cause):
        one(spans)
    assert one(spans, fields={"trajectory": ""})["output"] == ANSWER


@pytest.mark.parametrize("arguments", [{}, {"name": "Ada"}])
def test_a_callbacks_own_arguments_are_not_the_tools(one, arguments):
    callback = {"input_str": str(arguments), "inputs": arguments, "kwargs": {"color": "green", "name": None}}
    spans = [span(2, "llm", [user(ASK)], calling("c", "find", arguments)), span(3, "tool", callback, "7", name="find")]
    assert one(spans)["calls"] == [("find", arguments)]


def test_another_calls_system_prompt_is_not_given_to_the_answer(one):
    spans = [
        span(1, "chain", ASK, ANSWER, parent=None, end=9),
        span(2, "llm", [{"role": "system", "content": "Classify it."}, user(ASK)], assistant("booking")),
        span(3, "llm", None, assistant(ANSWER)),
    ]
    assert "system" not in one(spans)


def checked(*more):
    return [span(2, "llm", [user(ASK)], assistant(ANSWER)), *more]


@pytest.mark.parametrize("root", [[], [span(1, "chain", ASK, parent=None, end=9)]])
def test_a_last_call_that_may_be_a_check_is_the_answer_only_on_request(one, root):
    spans = checked(*root, span(3, "llm", [user(f"Is this safe? {ANSWER}")], assistant("Safe.")))
    with pytest.raises(InputError, match="may be a check and not the answer"):
        one(spans)
    assert one(spans, fields={"output": "output"})["output"] == "Safe."


def test_a_span_around_a_check_says_which_reply_is_the_answer(one):
    check = span(3, "llm", [user(f"Is this safe? {ANSWER}")], assistant("Safe."))
    assert one(checked(span(1, "chain", ASK, ANSWER, parent=None, end=9), check))["output"] == ANSWER


@pytest.mark.parametrize(
    ("asked", "said", "last"),
    [
        (ASK, "booking", [user(ASK)]),
        (f"Classify: {ASK}", "booking", [user(ASK)]),
        ("Which day?", "Friday", [user("Which day?"), assistant("Friday"), user(ASK)]),
        ("Name this chat.", "A ferry", [user(ASK)]),
    ],
)
def test_a_call_after_a_router_or_an_earlier_turn_is_the_answer(one, asked, said, last):
    spans = [span(2, "llm", [user(asked)], assistant(said)), span(3, "llm", last, assistant(ANSWER))]
    assert one(spans)["output"] == ANSWER
