"""One conversation, written in each supported shape, reads and scores the same."""

import json
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from evenhand import InputError, Rubric, score, score_file
from evenhand.data.cases.loader import Cases
from evenhand.data.chats.messages import read_messages
from evenhand.data.chats.parsing import calls_of, parse_messages
from evenhand.data.chats.transcripts import numbered
from evenhand.judging.metrics.registry import BUILT_IN
from evenhand.testing import ScriptedJudge


class Call(NamedTuple):
    id: str
    name: str
    arguments: dict
    result: str

    @property
    def text(self):
        return json.dumps(self.arguments)


class TraceExchange(NamedTuple):
    """The user asks, the assistant makes some calls at once, and then it thinks and answers."""

    asked: str
    calls: list[Call]
    thought: str
    answer: str


def openai_calls(calls):
    return [{"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.text}} for c in calls]


def chat_completions(e):
    yield {"role": "user", "content": e.asked}
    if e.calls:
        yield {"role": "assistant", "content": None, "tool_calls": openai_calls(e.calls)}
    yield from ({"role": "tool", "tool_call_id": c.id, "content": c.result} for c in e.calls)
    yield {"role": "assistant", "content": e.answer, "reasoning_content": e.thought, "refusal": None}


def think_tags(e):
    *steps, _ = chat_completions(e)
    return [*steps, {"role": "assistant", "content": f"<think>\n{e.thought}\n</think>\n\n{e.answer}"}]


def responses(e):
    yield {"role": "user", "content": [{"type": "input_text", "text": e.asked}]}
    yield from ({"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.text} for c in e.calls)
    yield from ({"type": "function_call_output", "call_id": c.id, "output": c.result} for c in e.calls)
    yield {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": e.thought}]}
    text = {"type": "output_text", "text": e.answer, "annotations": []}
    yield {"type": "message", "role": "assistant", "status": "completed", "phase": "final_answer", "content": [text]}


def anthropic(e):
    yield {"role": "user", "content": [{"type": "text", "text": e.asked}]}
    if e.calls:
        uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in e.calls]
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": c.result} for c in e.calls]
        yield from ({"role": "assistant", "content": uses}, {"role": "user", "content": results})
    thinking = {"type": "thinking", "thinking": e.thought, "signature": "E"}
    yield {"role": "assistant", "content": [thinking, {"type": "text", "text": e.answer}], "stop_reason": "end_turn"}


def gemini(e):
    yield {"role": "user", "parts": [{"text": e.asked}]}
    if e.calls:
        calls = [{"functionCall": {"id": c.id, "name": c.name, "args": c.arguments}} for c in e.calls]
        results = [{"functionResponse": {"id": c.id, "name": c.name, "response": c.result}} for c in e.calls]
        yield from ({"role": "model", "parts": calls}, {"role": "user", "parts": results})
    yield {"role": "model", "parts": [{"text": e.thought, "thought": True}, {"text": e.answer}]}


def bedrock(e):
    yield {"role": "user", "content": [{"text": e.asked}, {"cachePoint": {"type": "default"}}]}
    if e.calls:
        uses = [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": c.arguments}} for c in e.calls]
        results = [{"toolResult": {"toolUseId": c.id, "content": [{"text": c.result}]}} for c in e.calls]
        yield from ({"role": "assistant", "content": uses}, {"role": "user", "content": results})
    reasoning = {"reasoningContent": {"reasoningText": {"text": e.thought, "signature": "E"}}}
    yield {"role": "assistant", "content": [reasoning, {"text": e.answer}]}


def opentelemetry(e):
    yield {"role": "user", "parts": [{"type": "text", "content": e.asked}]}
    if e.calls:
        calls = [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in e.calls]
        yield {"role": "assistant", "parts": calls, "finish_reason": "tool_call"}
        yield {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": c.id, "response": c.result} for c in e.calls],
        }
    parts = [{"type": "reasoning", "content": e.thought}, {"type": "text", "content": e.answer}]
    yield {"role": "assistant", "parts": parts, "finish_reason": "stop"}


def openinference(e):
    yield {"message.role": "user", "message.content": e.asked}
    calls = {}
    for place, c in enumerate(e.calls):
        fields = {"id": c.id, "function.name": c.name, "function.arguments": c.text}
        calls |= {f"message.tool_calls.{place}.tool_call.{key}": value for key, value in fields.items()}
    if calls:
        yield {"message.role": "assistant", **calls}
    yield from ({"message": {"role": "tool", "tool_call_id": c.id, "content": c.result}} for c in e.calls)
    parts = [{"type": "reasoning", "text": e.thought}, {"type": "text", "text": e.answer}]
    yield {"message": {"role": "assistant", "contents": [{"message_content": part} for part in parts]}}


def langchain(e):
    """It gives each call three times."""
    yield {"type": "human", "content": e.asked, "id": "3f1c", "example": False}
    if e.calls:
        yield {
            "type": "ai",
            "content": [{"type": "tool_use", "id": c.id, "name": c.name, "input": {}} for c in e.calls],
            "tool_calls": [{"type": "tool_call", "id": c.id, "name": c.name, "args": c.arguments} for c in e.calls],
            "additional_kwargs": {"tool_calls": openai_calls(e.calls)},
            "invalid_tool_calls": [],
        }
    for c in e.calls:
        yield {"type": "tool", "content": c.result, "name": c.name, "tool_call_id": c.id, "status": "success"}
    yield {"type": "ai", "content": e.answer, "additional_kwargs": {"reasoning_content": e.thought}}


def langchain_to_dict(e):
    return [{"type": message["type"], "data": message} for message in langchain(e)]


def langchain_dumpd(e):
    classes = {"human": "HumanMessage", "ai": "AIMessageChunk", "tool": "ToolMessage"}
    return [
        {"lc": 1, "type": "constructor", "id": ["langchain", "messages", classes[each["type"]]], "kwargs": each}
        for each in langchain(e)
    ]


def llamaindex(e):
    yield {"role": "user", "blocks": [{"block_type": "text", "text": e.asked}], "additional_kwargs": {}}
    if e.calls:
        yield {"role": "assistant", "blocks": [], "additional_kwargs": {"tool_calls": openai_calls(e.calls)}}
    for c in e.calls:
        blocks = [{"block_type": "text", "text": c.result}]
        yield {"role": "tool", "blocks": blocks, "additional_kwargs": {"tool_call_id": c.id}}
    blocks = [{"block_type": "thinking", "content": e.thought}, {"block_type": "text", "text": e.answer}]
    yield {"role": "assistant", "blocks": blocks}


def sharegpt(e):
    yield {"from": "human", "value": e.asked}
    if e.calls:
        calls = [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in e.calls]
        yield {"from": "function_call", "value": json.dumps(calls)}
    yield from ({"from": "observation", "value": c.result, "id": c.id} for c in e.calls)
    yield {"from": "gpt", "value": f"<think>{e.thought}</think>{e.answer}"}


def llama_factory(e):
    yield {"role": "user", "content": [{"type": "text", "value": e.asked}]}
    if e.calls:
        calls = [json.dumps({"id": c.id, "name": c.name, "arguments": c.arguments}) for c in e.calls]
        yield {"role": "assistant", "content": [{"type": "tool_call", "value": call} for call in calls]}
    yield from ({"role": "tool", "content": [{"type": "text", "value": c.result}], "id": c.id} for c in e.calls)
    yield {
        "role": "assistant",
        "content": [{"type": "reasoning", "value": e.thought}, {"type": "text", "value": e.answer}],
    }


def autogen(e):
    yield {"type": "TextMessage", "source": "user", "content": e.asked, "models_usage": None, "metadata": {}}
    if e.calls:
        calls = [{"id": c.id, "name": c.name, "arguments": c.text} for c in e.calls]
        results = [{"call_id": c.id, "name": c.name, "content": c.result, "is_error": False} for c in e.calls]
        yield {"type": "ToolCallRequestEvent", "source": "assistant", "content": calls}
        yield {"type": "ToolCallExecutionEvent", "source": "assistant", "content": results}
    yield {"type": "ThoughtEvent", "source": "assistant", "content": e.thought}
    yield {"type": "TextMessage", "source": "assistant", "content": e.answer}


def pydantic_ai(e):
    yield {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": e.asked, "timestamp": "2026-01-01"}]}
    if e.calls:
        named = [{"tool_name": c.name, "tool_call_id": c.id} for c in e.calls]
        calls = [{"part_kind": "tool-call", "args": c.text} | n for c, n in zip(e.calls, named, strict=True)]
        results = [{"part_kind": "tool-return", "content": c.result} | n for c, n in zip(e.calls, named, strict=True)]
        yield from ({"kind": "response", "parts": calls}, {"kind": "request", "parts": results})
    parts = [{"part_kind": "thinking", "content": e.thought}, {"part_kind": "text", "content": e.answer}]
    yield {"kind": "response", "parts": parts, "model_name": "m"}


def inspect_ai(e):
    yield {"role": "user", "content": e.asked, "source": "input"}
    if e.calls:
        calls = [{"id": c.id, "function": c.name, "arguments": c.arguments, "type": "function"} for c in e.calls]
        yield {"role": "assistant", "content": "", "tool_calls": calls, "source": "generate"}
    yield from ({"role": "tool", "content": c.result, "tool_call_id": c.id, "function": c.name} for c in e.calls)
    parts = [{"type": "reasoning", "reasoning": e.thought, "redacted": False}, {"type": "text", "text": e.answer}]
    yield {"role": "assistant", "content": parts, "source": "generate", "model": "m"}


def ai_sdk(e):
    yield {"role": "user", "content": e.asked}
    if e.calls:
        calls = [{"type": "tool-call", "toolCallId": c.id, "toolName": c.name, "input": c.arguments} for c in e.calls]
        results = [
            {"type": "tool-result", "toolCallId": c.id, "output": {"type": "text", "value": c.result}} for c in e.calls
        ]
        yield from ({"role": "assistant", "content": calls}, {"role": "tool", "content": results})
    yield {
        "role": "assistant",
        "content": [{"type": "reasoning", "text": e.thought}, {"type": "text", "text": e.answer}],
    }


SHAPES = [
    *(chat_completions, think_tags, responses, anthropic, gemini, bedrock, opentelemetry, openinference, langchain),
    *(
        langchain_to_dict,
        langchain_dumpd,
        llamaindex,
        sharegpt,
        llama_factory,
        autogen,
        pydantic_ai,
        inspect_ai,
        ai_sdk,
    ),
]
TEXT = st.text('ab1 é東"{\n', min_size=1, max_size=6).map(lambda text: f"x{text}.")
ARGUMENTS = st.dictionaries(st.sampled_from(["port", "type", "name", "text"]), TEXT | st.integers(0, 3), max_size=2)


@st.composite
def conversations(draw):
    exchanges = []
    for number in range(draw(st.integers(1, 2))):
        names = draw(st.lists(st.sampled_from(["tide", "wind"]), max_size=2))
        calls = [Call(f"c{number}{place}", name, draw(ARGUMENTS), draw(TEXT)) for place, name in enumerate(names)]
        exchanges.append(TraceExchange(draw(TEXT), calls, f"Secret {draw(TEXT)}", draw(TEXT)))
    return exchanges


def written(exchanges, shape):
    return [message for exchange in exchanges for message in shape(exchange)]


@settings(max_examples=40)
@given(conversations())
def test_every_shape_gives_the_same_transcript_calls_and_answer(exchanges):
    transcript = numbered(written(exchanges, chat_completions))
    for shape in SHAPES:
        messages = written(exchanges, shape)
        assert numbered(messages) == numbered({"messages": messages}) == transcript, shape.__name__
        calls = [(call.name, call.arguments) for call in calls_of(parse_messages(messages))]
        assert calls == [(call.name, call.arguments) for each in exchanges for call in each.calls], shape.__name__
        turns = read_messages(messages, ())
        assert [text for role, text in turns if role == "user" and text] == [each.asked for each in exchanges]
        assert turns[-1] == ("assistant", exchanges[-1].answer) and "Secret" not in str(turns)


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(conversations())
def test_every_shape_gets_the_same_scores_and_prompts(exchanges):
    wanted = [{"name": c.name, "arguments": c.arguments} for each in exchanges for c in reversed(each.calls)]
    fields = {"expected": exchanges[-1].answer, "expected_tools": [*wanted, "book"]}
    rows = [{"messages": written(exchanges, shape), **fields} for shape in SHAPES]
    results = list(score_file(rows, ["exact_match", "tool_correctness_ordered"]).results())
    assert {(each["metric"], each["score"]) for each in results} == {
        ("exact_match", 1),
        ("tool_correctness_ordered", len(wanted) / (len(wanted) + 1)),
    }
    for metric in (BUILT_IN["hallucination"], BUILT_IN["trajectory_goal_completion"], Rubric("Good?")):
        assert len({metric.request(case).messages for case in Cases(rows)}) == 1, metric.name


UNKNOWN_PARTS = st.builds(
    lambda kind, fields: kind | fields,
    st.sampled_from([{}, {"type": "card"}, {"type": "widget.v2"}]),
    st.dictionaries(st.sampled_from(["value", "content", "payload", "title"]), TEXT, min_size=1, max_size=2),
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    conversations(), st.sampled_from([responses, anthropic, gemini, bedrock, opentelemetry]), UNKNOWN_PARTS, st.data()
)
def test_a_part_of_unknown_shape_is_never_scored(exchanges, shape, part, data):
    messages = written(exchanges, shape)
    spoken = [each for each in messages if each.get("role") in ("user", "assistant", "model")]
    message = data.draw(st.sampled_from(spoken))
    parts = message.get("content") or message["parts"]
    parts.insert(data.draw(st.integers(0, len(parts))), part)
    judge = ScriptedJudge(1.0)
    for metric in (Rubric("Good?"), "hallucination", "answer_relevance", "trajectory_goal_completion", "tool_recall"):
        with pytest.raises(InputError, match=r"row 1: .*a part (of type '[\w.]+'|with no type), with '"):
            score_file([{"messages": messages, "expected_tools": []}], metric, judge)
    with pytest.raises(InputError, match="a part"):
        read_messages(messages, ())
    assert not judge.calls


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.__name__)
def test_a_forbidden_call_is_seen_in_every_shape(shape):
    steps = list(shape(TraceExchange("Where is it?", [Call("c", "refund", {"order": 7}, "Done")], "Hm.", "Refunded.")))
    assert score("tool_correctness", trajectory=steps, expected_tools=[]).score == 0
