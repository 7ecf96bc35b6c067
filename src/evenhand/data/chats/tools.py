"""Tool calls and their results, in each vendor's shape and in the looser ones of logs."""

import ast
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from evenhand.core.decoding import decoded
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.data.chats.attachments import Attachment, attachment_in_data, data_text, text_and_attachments
from evenhand.data.chats.failure_marks import is_error, is_failed_result, is_failure_event, status_in_name
from evenhand.data.chats.keys import ID_KEYS, SILENT_KEYS, Keys, as_list, folded, unpacked
from evenhand.data.chats.parts import TextPart, ToolCallPart, ToolResultPart, UnreadablePart

ToolPart = ToolCallPart | ToolResultPart

TEXT_TYPES = ("text", "inputtext", "outputtext", "summarytext", "reasoningtext", "textplain")
_CALL_WRAPPERS = ("function", "custom", "functioncall", "toolcall", "tooluse", "servertoolcall")
_RESULT_WRAPPERS = ("functionresponse", "toolresponse", "toolresult")
_CALL_TYPE = re.compile("(call|tooluse)$")
_RESULT_TYPE = re.compile("(tool|call|function).*(result|output|response|return)$")
# A tool that the provider runs, such as "web_search_call", has only a type.
_BUILT_IN_TOOL = re.compile(r"(?!function_|tool_call|custom_)(\w+)_call")
_NAME_KEYS = ("name", "toolname", "tool", "function", "tooltype")
FURTHER_NAME_KEYS = ("tool", "toolname", "toolcallname", "functionname", "function")
_NAMES_OF_A_STEP = ("tool", "toolcall", "functioncall")
_BARE_ARGUMENT_KEYS = ("arguments", "args", "inputparameters", "toolinput", "toolkwargs")
ARGUMENT_KEYS = (*_BARE_ARGUMENT_KEYS, "input", "parameters", "params", "action")
RESULT_KEYS = ("result", "output", "observation", "tooloutput", "toolresult", "returnvalue", "response", "content")
# A tool's own message has its result under `content`, whatever else it has.
_VALUE_KEYS = ("content", "output", "response", *RESULT_KEYS, "parts", "text", "value", "servertoolcallresponse")
_OF_AN_MCP_RESULT = {"content", "structuredcontent", "iserror", "meta"}
_MOST_WRAPPERS = 8
INVALID = {"status": "error"}
"""The details of a call that LangChain could not parse, and so never ran."""
_LISTED_CALLS = "Calling tools:"
CODE_RUNNER = "python_interpreter"
"""The tool that smolagents says was called, when its agent has written code."""
_CALL_IN_TEXT = re.compile(r"<tool_call>\s*+(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_OTHER_CALL_MARKUP = re.compile(
    r"(?!<tool_call>)<(?i:[\w|\uff5c\u2581:]{0,30}(?:tool|function)[_\u2581]?(?:call|use|code|request)|use_\w{0,20}tool)"
    r"|<function=|<invoke name=|\[TOOL_(?:CALLS|REQUEST)\]|<\|(?:python_tag|call)\|>|```tool_(?:code|call)"
    r"|(?:assistant|analysis|commentary) to=\w"  # OpenAI's harmony format.
    r"|(?m:^Action(?: \d+)?:.*+\s++Action(?: \d+)? Input(?: \d+)?:)"  # ReAct.
    # Llama's JSON, or Python's printout of it, with any quotes or none.
    r"""|\A\s*+(?:\[\s*+)?\{\s*+["']?name["']?\s*+:[^,{]{1,200}+,\s*+["']?(?:parameters|params|arguments|args)["']?\s*+:"""
    r"|\A\s*+\[[\w.]++\((?:\w++=|\)[,\]])"  # Llama's calls in Python's syntax, and printouts of an SDK's blocks.
    r'|<details type="tool_calls"'  # Open WebUI.
)
_IN_ANY_CALL_MARKUP = ("<", "[", "```tool_", " to=", "Action", "{")
"""Each kind of markup has one of these. Looking for them is many times quicker than the search."""


def has_call_markup(text: str) -> bool:
    """Return whether a model's raw text starts a tool call, under any of the common chat templates."""
    if not any(piece in text for piece in _IN_ANY_CALL_MARKUP):
        return False
    return "<tool_call>" in text or _OTHER_CALL_MARKUP.search(text) is not None


def tool_parts(keys: Keys) -> list[ToolPart]:
    """Return the call, the result or both that an object is, or nothing if it is neither."""
    if keys.unwrap("executablecode"):  # Gemini runs code as a tool of its own.
        return [ToolCallPart("code_execution", keys.rest())]
    if keys.unwrap("codeexecutionresult"):
        return [replace(read_result(keys), name="code_execution")]
    if keys.stated_type.startswith("tool-") and keys.has("state"):  # The AI SDK's UI messages.
        call, *result = read_call(keys)
        return [replace(call, name=keys.stated_type.removeprefix("tool-")), *result]
    if keys.type == "toolcall" and not keys.has(*_NAME_KEYS, *_CALL_WRAPPERS) and keys.has("value"):  # LLaMA-Factory.
        return list(calls_in_json(keys.get("value")))
    is_whole_call = keys.has(*_NAME_KEYS) and keys.has(*_BARE_ARGUMENT_KEYS)  # It may hold its own result.
    if _RESULT_TYPE.search(keys.type) or (not is_whole_call and keys.unwrap(*_RESULT_WRAPPERS)):
        return [read_result(keys)]
    return read_call(keys) if _is_call(keys) else []


def _is_call(keys: Keys) -> bool:
    if _CALL_TYPE.search(keys.type):
        return True
    if any(Keys(keys.get(name)).has(*_NAME_KEYS) for name in filter(keys.has, _CALL_WRAPPERS)):
        return True
    # A name with an `input` could be anything, unless something says that it is a tool's.
    is_a_tools = keys.has("tool", "toolname") or keys.type in ("tool", "function")
    return keys.text(*_NAME_KEYS) is not None and keys.has(*(ARGUMENT_KEYS if is_a_tools else _BARE_ARGUMENT_KEYS))


def read_call(keys: Keys) -> list[ToolPart]:
    """Return a call, followed by its result if the same object holds that."""
    status = status_in_name(keys)
    names = _names_in(keys)
    while keys.unwrap(*_CALL_WRAPPERS):
        names += _names_in(keys)
    built_in = _BUILT_IN_TOOL.fullmatch(keys.stated_type)
    name = keys.take_text(*_NAME_KEYS) or (built_in[1] if built_in else None)
    if folded(name) in _NAMES_OF_A_STEP:  # That is the step's own name, if it names a tool too.
        name = keys.take_text(*_NAME_KEYS) or name
    given, id = keys.take(*ARGUMENT_KEYS), _take_id(keys)
    failed = is_error(error := keys.take("error"))
    ending = error if failed else _take_result(keys, has_arguments=given is not None)
    sources = {}
    if built_in:
        given = _built_in_arguments(keys) if given is None else given
        ending = keys.take("results", "outputs") if ending is None else ending
        if isinstance(given, dict) and keys.type == "websearchcall":  # The pages that it found are no argument.
            given = dict(given)
            sources = {"sources": pages} if (pages := given.pop("sources", None)) else {}
    if keys.type == "imagegenerationcall" and isinstance(ending, str):
        ending = {"type": "image", "data": ending}
    details = keys.rest() | sources | (INVALID if keys.type == "invalidtoolcall" else {})
    if status and not is_failure_event(keys):
        details = {"status": status} | details
    others = tuple(each for each in dict.fromkeys(names) if each != name)
    call = ToolCallPart(name, given, id, keys.type.startswith("custom"), details, is_failure_event(keys), others)
    return [call] if ending is None else [call, ToolResultPart(_result_content(ending), name, id, failed)]


def _take_result(keys: Keys, *, has_arguments: bool) -> Any:
    """`content` may instead be a message's words, or the arguments of a call that has no others."""
    has_content = has_arguments and keys.get("content") and not keys.has("role")
    return keys.take_filled(*(key for key in RESULT_KEYS if has_content or key != "content"))


def call_by_names(step: Any) -> ToolCallPart | None:
    """Return the call that a step is, if it has nothing but its own name and a tool's."""
    keys = Keys(step)
    own, tool = keys.take_text("name"), keys.take_text(*FURTHER_NAME_KEYS)
    return ToolCallPart(tool, other_names=(own,)) if own and tool and not keys.rest() else None


def _names_in(keys: Keys) -> list[str]:
    names = (keys.text(key) or Keys(keys.get(key)).text("name") for key in ("name", *FURTHER_NAME_KEYS))
    return [name for name in names if name and folded(name) not in _NAMES_OF_A_STEP]


def _built_in_arguments(keys: Keys) -> Any:
    """Return the arguments of one of the Responses API's own tools, each of which has a key of its own for them."""
    if keys.has("operation"):
        return keys.take("operation")
    return {name: keys.take(name) for name in ("queries", "code", "actions") if keys.has(name)} or None


def read_result(keys: Keys) -> ToolResultPart:
    """Return the result that a tool's message or a part of a message holds."""
    name, id = keys.take_text(*_NAME_KEYS), _take_id(keys)
    value, error = keys.take_filled(*_VALUE_KEYS, *_RESULT_WRAPPERS), keys.take("error")
    if value is None and isinstance(keys.get("data"), str | list):  # As in a streamed event that is no object.
        value = decoded(keys.take("data"))
    failed = is_error(keys.take("iserror")) or is_error(error)
    if keys.get("status") == "error":
        failed = bool(keys.take("status"))
    match unpacked(value):
        case {"type": "text" | "json" | "content" | "error-text" | "error-json" as kind, "value": inner}:  # The AI SDK.
            value, failed = inner, failed or kind.startswith("error")
    content = _result_content(value)
    if is_error(error) and error is not True:
        content += _result_content(error)
    # What the tool gave may be under a key of the log's own.
    if not content or (isinstance(value, list) and not value and not error):
        strays = {key: keys.take(folded(key)) for key in keys.rest() if folded(key) not in SILENT_KEYS}
        content = _result_content(strays) if strays else content
    return ToolResultPart(content, name, id, failed, keys.rest())


def objects_returned(result: ToolResultPart) -> list[dict[str, Any]]:
    """Return the objects that a tool gave, as data or as JSON in a text."""
    return objects_among(part.text for part in result.content if isinstance(part, TextPart))


def returns_failure(result: ToolResultPart, is_failed: Callable[[dict[str, Any]], bool] = is_failed_result) -> bool:
    """Return whether a tool gave an object that is marked as a failure, or a list of nothing else."""
    return any(holds_failure(part.text, is_failed) for part in result.content if isinstance(part, TextPart))


def holds_failure(value: Any, is_failed: Callable[[dict[str, Any]], bool] = is_failed_result, depth: int = 0) -> bool:
    """Return whether some data or JSON is a failed object or a list of nothing else, in standard wrappers or none."""

    def fails(item: Any) -> bool:
        if not isinstance(item, dict) or depth > _MOST_WRAPPERS:
            return False
        return is_failed(item) or any(holds_failure(each, is_failed, depth + 1) for each in wrapped_in(item))

    items = as_list(_data_in(value))
    return bool(items) and all(map(fails, items))


def wrapped_in(data: dict[str, Any]) -> list[Any]:
    """Return what a tool gave, if an object is only MCP's or Gemini's wrapper around that."""
    keys, names = Keys(data), set(map(folded, data))
    if names in ({"result"}, {"output"}) or "jsonrpc" in names:
        return [keys.get("result", "output")]
    if names <= _OF_AN_MCP_RESULT:
        return [keys.get("structuredcontent"), *(Keys(part).text("text") for part in as_list(keys.get("content")))]
    return []


def objects_among(values: Iterable[Any]) -> list[dict[str, Any]]:
    """Return the values that are objects, as data or as JSON in a text."""
    return [value for value in map(_data_in, values) if isinstance(value, dict)]


def _data_in(value: Any) -> Any:
    return decoded(_unfenced(value)) if isinstance(value, str) else value


def _unfenced(text: str) -> str:
    return text.strip().removeprefix("```json").strip("`")


def without_repeats(calls: Iterable[ToolPart], earlier: list[Any]) -> list[Any]:
    """Return a message's parts with further calls added. LangChain gives each call up to three times.

    A call that repeats an earlier one takes its place if that has no arguments, as when it was streamed.
    """
    parts = list(earlier)
    unpaired = [place for place, part in enumerate(parts) if isinstance(part, ToolCallPart)]
    for call in calls:
        twin = None
        if isinstance(call, ToolCallPart):
            twin = next((place for place in unpaired if _is_same_call(parts[place], call)), None)
        if twin is None:
            parts.append(call)
            continue
        unpaired.remove(twin)
        if not parts[twin].arguments:
            parts[twin] = call
    return parts


def with_invalid_marked(parts: list[Any], invalid: list[ToolPart]) -> list[Any]:
    """Return a message's parts with a mark of failure on each copy of a call in its `invalid_tool_calls`."""
    calls = [each for each in invalid if isinstance(each, ToolCallPart)]
    return [
        replace(part, details={**part.details, **INVALID})
        if isinstance(part, ToolCallPart) and any(_is_same_call(part, call) for call in calls)
        else part
        for part in parts
    ]


def _is_same_call(first: ToolCallPart, second: ToolCallPart) -> bool:
    if first.name != second.name:
        return False
    return first.id == second.id if first.id and second.id else bool(first.arguments == second.arguments)


def calls_in_text(text: str) -> list[ToolCallPart]:
    """Return the calls that a model wrote as JSON between `<tool_call>` tags, or raise for any other markup."""
    if other := _OTHER_CALL_MARKUP.search(text):
        raise InputError(f"it has a tool call in markup that is not known: {shorten(text[other.start() :], 60)!r}.")
    if holds_a_call(_json_in(text)):
        raise InputError(f"its text is JSON that holds a tool call, which may have been run: {shorten(text, 60)!r}.")
    return [call for block in _CALL_IN_TEXT.findall(text) for call in calls_in_json(block)]


def holds_a_call(value: Any) -> bool:
    """Return whether some data has, at any depth, a named call, or a name beside what could be its arguments."""
    waiting = [value]
    while waiting:
        each = waiting.pop()
        keys = Keys(each)
        if keys.text(*_NAME_KEYS) and (_is_call(keys) or isinstance(keys.get("parameters", "params"), dict)):
            return True
        if isinstance(each, dict | list):
            waiting += each.values() if isinstance(each, dict) else each
    return False


def _json_in(text: str) -> Any:
    """Return the data that a text is, with or without a fence around it, or else None."""
    try:
        return json.loads(_unfenced(text))
    except (ValueError, RecursionError):
        return None


def calls_in_json(value: Any) -> list[ToolCallPart]:
    """Return the calls in an object, a list or the JSON of either. Broken JSON is one call that has no name."""
    if isinstance(value, str) and value.startswith(_LISTED_CALLS):
        return _printed_calls(value)
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return [ToolCallPart(None, value)]
    parts = (part for each in as_list(value) for part in read_call(Keys(each)))
    return [part for part in parts if isinstance(part, ToolCallPart)]


def _printed_calls(text: str) -> list[ToolCallPart]:
    """Return the calls that smolagents retells to its model, as Python prints a list."""
    try:
        listed = ast.literal_eval(text.removeprefix(_LISTED_CALLS).strip())
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return [ToolCallPart(None, text)]
    calls = calls_in_json(as_list(listed))
    return [replace(call, free_text=call.name == CODE_RUNNER and isinstance(call.given, str)) for call in calls]


def _take_id(keys: Keys) -> str | None:
    id = keys.take(*ID_KEYS)
    return None if id is None else as_text(id)


def _result_content(value: Any) -> tuple[TextPart | Attachment, ...]:
    """Return what a tool gave as parts. It may give any data, so what is no known part is JSON and not an error."""
    value = unpacked(value)
    if value is None or value == "":
        return ()
    if isinstance(value, str):
        return tuple(text_and_attachments(value))
    items = [unpacked(each) for each in as_list(value)]
    parts = [_known_result_part(each) for each in items]
    if any(parts):
        return tuple(part or _data_part(item) for part, item in zip(parts, items, strict=True))
    return (_data_part(list(map(_without_cipher, items)) if isinstance(value, list | tuple) else value),)


def _known_result_part(value: Any) -> TextPart | Attachment | None:
    if attachment := attachment_in_data(value):
        return attachment
    keys = Keys(value)
    text_keys = ("text", "value", "content") if keys.type in TEXT_TYPES else ("text",)
    text, data = keys.take_text(*text_keys), keys.take("json")
    is_bare = keys.type in TEXT_TYPES or (not keys.type and not keys.has(*ID_KEYS))  # Bedrock's parts have no type.
    if not is_bare or keys.rest() or (text is None) == (data is None):
        return None
    return _data_part(data) if text is None else TextPart(text)


def _data_part(value: Any) -> TextPart | UnreadablePart:
    try:
        return TextPart(data_text(value))
    except InputError as error:
        return UnreadablePart(str(error))


def _without_cipher(value: Any) -> Any:
    if isinstance(value, dict) and value.get("type") == "web_search_result":
        return {key: each for key, each in value.items() if key != "encrypted_content"}
    return value
