"""Recognising a file that is one conversation or one reply, and so is one row rather than many."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.chats.conversations import is_conversation, role_of
from evenhand.data.chats.frameworks import in_reply
from evenhand.data.chats.keys import Keys, as_list, folded
from evenhand.data.chats.parsing import ROLES, is_item
from evenhand.data.chats.tools import tool_parts
from evenhand.data.files.columns import Columns
from evenhand.data.files.rows import Fault, row_error

MAX_DEPTH = 3
"""How far into a document its messages are looked for."""
_NAMES_A_CONVERSATION = re.compile(
    r"(conv|conversation|session|thread|chat|dialog|dialogue|trace|case|episode|example|sample|task)(id|uuid|index)?"
)


def messages_in_document(document: dict[str, Any], expected: Columns) -> list[Any] | None:
    """Return the messages of an object that is a reply, or that holds one conversation and no rows. Or else None."""
    if "messages" not in expected.names:
        return None
    fields = _fields_in(document, expected)
    if in_reply(document) is not None or document.get("role") == "assistant":
        return None if fields - {"output"} or not _is_whole_reply(document, fields) else [document]
    first_items = (value[0] for value in document.values() if isinstance(value, list) and value)
    if fields - {"prompt_id"} or any(isinstance(item, dict) and _fields_in(item, expected) for item in first_items):
        return None
    match list(_conversations_in(document, MAX_DEPTH)):
        case [messages] if _splitting_key(messages) is None:
            system = Keys(document).get("systeminstruction")  # Gemini's request.
            return (
                [{"role": "system", "content": Keys(system).get("parts") or system}, *messages] if system else messages
            )
    return None


def row_of_document(document: dict[str, Any], messages: list[Any], expected: Columns) -> dict[str, Any]:
    """Return the row of a document that is one conversation. One that names its task keeps its other keys."""
    if "prompt_id" not in _fields_in(document, expected):
        return {"messages": messages}
    return {key: value for key, value in document.items() if value is not messages} | {"messages": messages}


def messages_in_records(name: str, records: Iterable[tuple[int, Any]], expected: Columns) -> list[Any] | None:
    """Return the messages of records that are one conversation, an agent's log of one, or a stream. Or else None.

    Raises:
        InputError: If they are the messages of several conversations, or one of them cannot be read.
    """
    if "messages" not in expected.names:
        return None
    entries, faults = [], []
    for number, record in records:
        if isinstance(record, Fault):
            faults.append(row_error(name, number, record))
        elif _may_be_an_entry(record, expected):
            entries.append(record)
        else:
            return None
    streamed = in_reply(entries)
    messages = streamed or _without_log(name, entries)
    if not streamed and not is_dialogue(messages):
        return None
    if faults:
        raise faults[0]
    if not _is_one_chain(entries) and (key := _splitting_key(entries)):
        raise InputError(
            f"{name} has a message in each row, and {key!r} shows that they are of several conversations. "
            "Give each conversation its own file, or a row with its `messages`."
        )
    return messages


def _fields_in(record: Mapping[str, Any], expected: Columns) -> set[str]:
    """Return the fields and mapped columns that a record fills. A message may have an id and a model of its own."""
    filled = [str(key) for key, value in record.items() if value is not None]
    return expected.candidates(filled).keys() - {"id", "model"}


def _is_whole_reply(document: dict[str, Any], fields: set[str]) -> bool:
    """A row of the user's may have a message as its `output`, and only OpenAI's and Bedrock's own is the reply's."""
    return not fields or document.get("object") == "response" or "stopReason" in document


def _may_be_an_entry(record: Any, expected: Columns) -> bool:
    if not isinstance(record, dict):
        return False
    is_in_a_log = "sessionId" in record and "type" in record
    return (
        is_in_a_log
        or is_item(record)
        or (not _fields_in(record, expected) and ("type" in record or role_of(record) is not None))
    )


def _without_log(name: str, entries: list[dict[str, Any]]) -> list[Any]:
    """Return the messages in a log of Codex's or Claude Code's. Their other records are settings, or repeat these."""
    if any(each.get("type") == "response_item" for each in entries):
        items = list(_codex_items(entries))
        for item in items:
            if role_of(item) is None and not is_item(item):
                raise InputError(f"{name}: the log has an item {Keys(item).shape()}, which is no shape that is known.")
        return items
    if any("sessionId" in each and isinstance(each.get("message"), dict) for each in entries):
        return _claude_code_messages([each for each in entries if isinstance(each.get("message"), dict)])
    return entries


def _claude_code_messages(entries: list[dict[str, Any]]) -> list[Any]:
    """Return a log's messages. Of a sub-agent, or of turns that were taken back, only the calls and results count.

    A sub-agent's task and answer are in its parent's call.
    """
    aside = {place for place, each in enumerate(entries) if each.get("isSidechain")}
    aside = (aside if len(aside) < len(entries) else set()) | _taken_back(entries)
    messages = []
    for place, entry in enumerate(entries):
        message = entry["message"]
        if place not in aside:
            messages.append(message)
        elif steps := _calls_and_results(message):
            messages.append(message | {"content": steps})
    return messages


def _calls_and_results(message: dict[str, Any]) -> list[Any]:
    return [part for part in as_list(message.get("content")) if tool_parts(Keys(part))]


def _taken_back(entries: list[dict[str, Any]]) -> set[int]:
    """Return the places of the entries that the user replaced, by going back to write another message."""
    places: set[int] = set()
    asked_after: dict[str, int] = {}
    for place, entry in enumerate(entries):
        message, parent = entry["message"], entry.get("parentUuid")
        has_results = bool(_calls_and_results(message))
        if isinstance(parent, str) and message.get("role") == "user" and not (has_results or entry.get("isMeta")):
            places.update(range(asked_after.get(parent, place), place))
            asked_after[parent] = place
    return places


def _codex_items(entries: list[dict[str, Any]]) -> Iterator[Any]:
    """Yield a log's items, and each call that only an event records."""
    items = (each.get("payload") for each in entries if each.get("type") == "response_item")
    call_ids = {Keys(item).text("callid") for item in items}
    for entry in entries:
        match entry:
            case {"type": "response_item", "payload": item} if Keys(item).type != "ghostsnapshot":
                yield item
            case {"payload": {"type": "mcp_tool_call_end", "call_id": str(id), "invocation": dict(call)} as event}:
                if id not in call_ids:
                    given = {"name": call.get("tool"), "arguments": call.get("arguments")}
                    yield {"type": "mcp_call", "id": id, **given, "output": event.get("result")}
            case {"type": "event_msg", "payload": event} if is_item(event) and tool_parts(Keys(event)):
                if Keys(event).text("callid") not in call_ids - {None}:
                    yield event


def is_dialogue(value: Any) -> bool:
    """Return whether a value is a list of messages in which both a user and an assistant speak."""
    if not is_conversation(value):
        return False
    return {"user", "assistant"} <= set(map(role_of, value)) <= {*ROLES, None}


def _conversations_in(document: dict[str, Any], depth: int) -> Iterator[list[Any]]:
    for key, value in document.items():
        if is_dialogue(value):
            yield value
        elif key == "events" and is_dialogue(said := _said_in_events(value)):
            yield said
        elif isinstance(value, dict) and depth > 1:
            yield from _conversations_in(value, depth - 1)


def _said_in_events(events: Any) -> list[Any]:
    """Return the messages in a session of Google's ADK. An event with none only changes the session's state."""
    return [content for event in as_list(events) if (content := Keys(event).get("content"))]


def _is_one_chain(entries: list[dict[str, Any]]) -> bool:
    """Return whether a log's messages all follow from its first, as when a session is resumed under a new id."""
    messages = [each for each in entries if "message" in each and not each.get("isSidechain")]
    known = {each["uuid"] for each in entries if isinstance(each.get("uuid"), str)}
    return len(messages) > 1 and all(Keys(each).text("parentuuid") in known for each in messages[1:])


def _splitting_key(entries: list[Any]) -> str | None:
    """Return a key that says which conversation an entry is of, if it has several values."""
    first_values: dict[str, Any] = {}
    for entry in entries:
        for key, value in entry.items() if isinstance(entry, dict) else ():
            if _NAMES_A_CONVERSATION.fullmatch(folded(key)) and first_values.setdefault(key, value) != value:
                return str(key)
    return None
