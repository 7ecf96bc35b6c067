"""Making one row of each trace: what was asked, the tools that were called, what was retrieved, and the answer."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import takewhile
from typing import Any, NamedTuple

from evenhand.core.advice import field_option
from evenhand.core.decoding import decoded
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import as_text, counted
from evenhand.data.chats.conversations import final_answer, role_of
from evenhand.data.files.layouts.exchanges import (
    Messages,
    answer_messages,
    asked_messages,
    conversation_fields,
    lists_of_passages,
    prompt_in,
    question_in,
    reply_messages,
    request_messages,
)
from evenhand.data.files.layouts.records import ToolRow, object_in
from evenhand.data.files.layouts.spans import EPOCH, SECOND, Span, SpanKind, SpanTree, passages_in
from evenhand.data.files.layouts.tool_steps import (
    ToolStep,
    call_signature,
    calls_in_messages,
    holds_tools,
    step_messages,
    tool_steps,
)

_STOPS_TO_CALL = ("tool_calls", "tool_call", "tool_use")
_HELPERS: tuple[SpanKind, ...] = ("tool", "retriever", "reranker")
"""The kinds of span whose own calls to a model answer them, and not the user."""


class _TracedChat(NamedTuple):
    whole: Messages
    trajectory: Messages
    """The same, unless the history has the calls of earlier traces. It then starts at the user's last message."""


class _TraceExchange(NamedTuple):
    prompt: Messages
    reply: Messages


def trace_rows(spans: Iterable[Span]) -> Iterator[ToolRow]:
    """Yield a row for each trace, oldest first. One that has nothing to judge, such as a health check, is left out."""
    by_trace: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        by_trace[span.trace].append(span)
    trees = sorted(map(SpanTree, by_trace.values()), key=lambda tree: (tree.root.start, tree.root.trace))
    left_out = chores = 0
    traces_models = any(tree.of_kind("model") for tree in trees)
    for tree in trees:
        path = _path_of_answer(tree)
        if not path:
            left_out += 1
            continue
        try:
            row = _row(tree, path)
        except InputError as error:
            row = ToolRow(file=tree.root.file, fields={"id": tree.root.trace}, fault=str(error))
        if traces_models and _is_chore(tree, row):
            chores += 1
        else:
            yield row
    if chores:
        warn_all([f"Left out {counted(chores, 'trace')} with no call to a model or a tool, no question and no answer."])
    if left_out and left_out < len(trees):
        warn_all([f"Left out {counted(left_out, 'trace')} with nothing to judge: no model's reply, input or output."])


def _is_chore(tree: SpanTree, row: ToolRow) -> bool:
    """Return whether a trace only turned data into data, as indexing does. An answer from a cache is no chore."""
    if tree.of_kind("model", "tool") or row.fields.get("error"):
        return False
    asked, given = decoded(row.fields.get("input")), decoded(row.fields.get("output"))
    return isinstance(asked, dict) and isinstance(given, dict | list)


def _path_of_answer(tree: SpanTree) -> list[Span]:
    """Return the spans that may hold the answer, from the root down to the last call to a model."""
    innermost = tree.of_kind("model", outside=_HELPERS)
    if not innermost:
        filled = [span for span in tree.of_kind("other", outside=_HELPERS) if _is_filled(span)]
        innermost = [span for span in filled if not any(map(_is_filled, tree.around(span)))]
        innermost += [span for span in filled if span.output is not None and not _has_output_around(tree, span)]
    if not innermost:
        return []
    last = max(innermost, key=lambda span: (max(span.start, span.end), len(list(tree.around(span))), span.start))
    return [*reversed(list(tree.around(last))), last]


def _is_filled(span: Span) -> bool:
    return span.input is not None or span.output is not None


def _has_output_around(tree: SpanTree, span: Span) -> bool:
    return any(outer.output is not None for outer in tree.around(span))


def _row(tree: SpanTree, path: Sequence[Span]) -> ToolRow:
    calls = tree.of_kind("model", outside=_HELPERS)
    prompts = [prompt_in(request_messages(call.input)) for call in calls]
    answer = _answer(tree, path, calls)
    prompt = _prompt(path, _sent(tree, calls, prompts), answer or [], has_every_prompt=all(prompts))
    if not prompt and answer is None:
        raise InputError("its messages were not recorded. Turn on the capture of content in what traces it.")

    steps, doubt = tool_steps(tree, answer or [])
    if not _has_all_calls(tree, steps):
        doubt = doubt or "it used a tool whose call is not on record"
    asking = (call for call, own in zip(calls, prompts, strict=True) if _after_system(own) == _after_system(prompt))
    asked_at = next((call.start for call in asking), 0)
    conversation, trajectory = _conversation(prompt, [] if doubt else steps, answer or [], asked_at)
    fields = {
        "id": tree.root.trace,
        **conversation_fields(prompt, answer),
        "trajectory": None if doubt else trajectory,
        "context": _passages(tree),
        "name": tree.root.name or None,
        "llm": next((span.model for span in reversed(path) if span.model), None),
        "error": next((span.error for span in path if span.error), None),
        **_times(tree),
    }
    gaps = {}
    if doubt:
        choice = field_option("trajectory", "")
        gaps["trajectory"] = f"{doubt}. To judge only its answer, add {choice}."
    if answer and _may_be_a_check(path, calls, prompts):
        gaps["output"] = (
            "its last call to a model quotes an earlier one's reply, so it may be a check and not the answer. Record "
            f"the answer on a span around both calls. If the last reply is it, add {field_option('output', 'output')}."
        )
    root = {
        "input": next((span.input for span in path if span.input is not None), None),
        "output": next((span.output for span in path if span.output is not None), None),
    }
    attributes = {name: value for span in reversed(path) for name, value in span.original.items()}
    return ToolRow(
        file=tree.root.file,
        fields=fields,
        columns={name: value for span in reversed(path) for name, value in span.columns.items() if value is not None},
        original={"messages": conversation, "root": root, "attributes": attributes},
        caveats=_objects_judged_whole(fields, calls),
        gaps=gaps,
    )


def _may_be_a_check(path: Sequence[Span], calls: Sequence[Span], prompts: Sequence[Messages]) -> bool:
    """Return whether the answer is only the last call's reply, and that call starts a new chat about another's reply.

    A check looks like that, but so does the last step of a chain.
    """
    if not calls or any(span.output is not None and span.kind != "model" for span in path):
        return False
    last = prompt_in(request_messages(path[-1].input))
    question = question_in(last) or ""
    history = {question_in([message]) for message in last if role_of(message) == "user"}
    for call, prompt in zip(calls, prompts, strict=True):
        asked, said = question_in(prompt), as_text(final_answer(reply_messages(call.output))).strip()
        is_same_chat = asked in history or question in (asked or "")
        if said and not is_same_chat and said in question:
            return True
    return False


def _sent(tree: SpanTree, calls: Sequence[Span], prompts: Sequence[Messages]) -> list[_TraceExchange]:
    """Return the prompts that were sent, with their replies. A span around a call may have the question alone."""
    pairs = [(call, prompt) for call, prompt in zip(calls, prompts, strict=True) if prompt]
    wrappers = {outer.id for call, _ in pairs for outer in tree.around(call)}
    sent = ((call, prompt) for call, prompt in pairs if call.id not in wrappers or len(prompt) > 1)
    return [_TraceExchange(prompt, reply_messages(call.output)) for call, prompt in sent]


def _conversation(prompt: Messages, steps: Sequence[ToolStep], answer: Messages, asked_at: int) -> _TracedChat:
    """Put a trace's messages together. `asked_at` is when a model was first given the prompt."""
    in_history = [step for step in steps if step.time < asked_at - 1] if calls_in_messages(prompt) else []
    ending = list(takewhile(lambda message: not holds_tools(message), reversed(answer)))[::-1]
    whole = [*prompt, *step_messages(steps[len(in_history) :]), *ending]
    if _makes_just(prompt, in_history):
        return _TracedChat(whole, trajectory=whole)
    return _TracedChat(whole, trajectory=[*prompt[-1:], *step_messages(steps), *ending])


def _objects_judged_whole(fields: Mapping[str, Any], calls: Sequence[Span]) -> dict[str, str]:
    """Return a caveat for an input or output that is an object which no model read or wrote."""
    caveats = {}
    for name in ("input", "output"):
        if isinstance(value := decoded(fields[name]), dict) and not any(value in _said(call) for call in calls):
            choice = field_option(name, f"root.{name}.KEY")
            caveats[name] = f"the {name} is an object, and is judged whole as JSON. For one part of it, add {choice}."
    return caveats


def _said(call: Span) -> list[Any]:
    """Return what a model was last asked and what it answered, decoded if they are JSON."""
    question = question_in(prompt_in(request_messages(call.input)))
    return [decoded(question), decoded(final_answer(reply_messages(call.output)))]


def _has_all_calls(tree: SpanTree, steps: Sequence[ToolStep]) -> bool:
    """Return whether the steps name each call, have every tool that a span names, and some call if a model made one."""
    called = {call.part.name for step in steps for call in step.calls}
    if None in called or not {span.tool for span in tree.of_kind("model", "other") if span.tool} <= called:
        return False
    replies = (message for span in tree.of_kind("model") for message in reply_messages(span.output))
    return bool(called) or all(object_in(message).get("finish_reason") not in _STOPS_TO_CALL for message in replies)


def _prompt(
    path: Sequence[Span], sent: Sequence[_TraceExchange], answer: Messages, *, has_every_prompt: bool
) -> Messages:
    """Return what the application was asked or, if that is not on record, what the last model was.

    The system prompt is that of the call which gave the answer. If none did, it is one that every call had.
    """
    answering = [each for each in sent if _is_answer(each.reply, answer)][-1:]
    systems = [_system_in(each.prompt) for each in answering or (sent if has_every_prompt else ())]
    system = systems[0] if systems and all(each == systems[0] for each in systems) else []
    prompts = [[*system, *_after_system(each.prompt)] for each in sent]
    for span in path:
        if span.kind != "model" and span.input not in (None, "", {}, {"args": [], "kwargs": {}}):
            asked = asked_messages(span.input, prompts)
            return [*system, *asked] if asked and not _system_in(asked) else asked
    if prompts:
        return answering[0].prompt if answering else prompts[-1]
    unknown_request = next((span.input for span in path if span.kind == "model" and span.input), None)
    return asked_messages(unknown_request, []) if unknown_request else []


def _is_answer(reply: Messages, answer: Messages) -> bool:
    """Return whether a model's reply is the answer, or a value in the object that is."""
    said, given = (as_text(final_answer(messages)).strip() for messages in (reply, answer))
    if not said:
        return bool(reply) and reply == answer
    return decoded(said) in (decoded(given), *object_in(decoded(given)).values())


def _system_in(prompt: Messages) -> Messages:
    return list(takewhile(lambda message: role_of(message) == "system", prompt))


def _after_system(prompt: Messages) -> Messages:
    return prompt[len(_system_in(prompt)) :]


def _answer(tree: SpanTree, path: Sequence[Span], calls: Sequence[Span]) -> Messages | None:
    """Return what the outermost span gave. A failure gave no messages, and None means that nothing is on record."""
    for span in path:
        if span.output is None or (span.error and not span.output):
            if span.error:
                return []
        elif span.kind == "model":
            return reply_messages(span.output)
        else:
            sources = [span.input, *lists_of_passages(span.output, _passages(tree) or [])]
            return answer_messages(span.output, [reply_messages(call.output) for call in calls], sources)
    return None


def _makes_just(prompt: Messages, steps: Sequence[ToolStep]) -> bool:
    """Return whether the calls in a prompt's history are those of some steps."""
    made = [call.part for step in steps for call in step.calls]
    return sorted(map(call_signature, calls_in_messages(prompt))) == sorted(map(call_signature, made))


def _passages(tree: SpanTree) -> list[Any] | None:
    """Return all that was retrieved, or None if any of it is not on record. A reranker replaces what it was given."""
    spans = tree.of_kind("retriever", "reranker", outside=("retriever",))
    reranked: list[list[Any] | None] = []
    retrieved: list[list[Any] | None] = []
    for span in spans:
        passages = [] if span.error else passages_in(span)
        if span.kind == "retriever":
            retrieved.append(passages)
        elif passages is not None and not span.error:
            reranked.append(passages)
            retrieved = []
    found = [*reranked, *retrieved]
    if not found or None in found:
        return None
    context: list[Any] = []
    for passages in found:  # A repeat within one ranking takes up a place in it, and so counts.
        earlier = set(map(as_text, context))
        context += [passage for passage in passages or () if as_text(passage) not in earlier]
    return context


def _times(tree: SpanTree) -> dict[str, Any]:
    start = tree.root.start
    if not start:
        return {}
    end = max(span.end for span in tree.spans)
    started = EPOCH + timedelta(microseconds=start // 1000)
    return {"started": started.isoformat(), "latency": (end - start) / SECOND if end else None}
