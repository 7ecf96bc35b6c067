"""Finding the parts of a conversation: its system prompt, its input, its answer and its turns.

Messages are returned as the user gave them, because ids are made from them and functions are given them.
"""

from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

from evenhand.core.errors import InputError
from evenhand.core.text import listed
from evenhand.data.chats.frameworks import in_reply, with_roles
from evenhand.data.chats.keys import Keys, as_list, folded, unpacked
from evenhand.data.chats.messages import answer_text, message_text, only_messages, read_messages, says_something
from evenhand.data.chats.parsing import (
    CALL_KEYS,
    CONTENT_KEYS,
    ROLE_KEYS,
    calls_of,
    is_item,
    parse_messages,
    parse_step,
    stated_role,
    usual_role,
)
from evenhand.data.chats.parts import ChatMessage, ReasoningPart

_OF_A_MESSAGE = {*CONTENT_KEYS, *CALL_KEYS, "refusal", "reasoning", "reasoningcontent", "thinking", "audio", "images"}


class SplitConversation(NamedTuple):
    """A conversation as the fields of a case."""

    system: str | None
    input: Any
    """The text of a lone message from the user, or else the messages before the answer."""
    output: Any


def is_conversation(value: Any) -> bool:
    """Return whether a value is a list of messages. Their content is not read."""
    if not isinstance(value, list):
        return False
    has_speaker = False
    for each in value:
        if isinstance(each, str):  # The commonest list is of passages, and this is the quick way to tell it.
            return False
        role = stated_role(each)
        if role is None and not is_item(each):
            return False
        # A list of things whose `type` is "tool" need not be a conversation.
        has_speaker = has_speaker or (role is not None and (role != "tool" or Keys(each).has(*ROLE_KEYS)))
    return has_speaker


def are_only_people(entries: list[Any]) -> bool:
    """Return whether some objects that have roles are data, as none has a key for content or calls.

    An assistant with no name is a message all the same, whose text is missing or is under an unknown key.
    """
    return not any(
        not isinstance(each, dict)
        or _OF_A_MESSAGE.intersection(map(folded, each))
        or (role_of(each) == "assistant" and not Keys(each).has("name"))
        or is_item(each)
        or in_reply(each)
        or with_roles(each)
        for each in map(unpacked, entries)
    )


def conversation_in(value: Any) -> list[Any] | None:
    """Return the messages that a value is, or that it has under `messages` as a graph's state does. Or else None."""
    if value is None or isinstance(value, str):
        return None
    messages = value if isinstance(value, list) else Keys(value).get("messages")
    return messages if is_conversation(messages) else None


def role_of(message: Any) -> str | None:
    """Return the usual name of whoever wrote an entry of a conversation, even if its content cannot be read."""
    if (role := stated_role(message)) is not None:
        return usual_role(role)
    keys = Keys(message)
    return "assistant" if keys.type == "reasoning" or keys.stated_type.endswith("_call") else None


def is_reply(value: Any) -> bool:
    """Return whether a value is messages that answer a prompt which is not among them."""
    return is_conversation(value) and role_of(value[0]) == "assistant"


def makes_calls(messages: list[Any]) -> bool:
    """Return whether some messages hold a tool call, or may hold one, as they cannot be read."""
    try:
        return bool(calls_of(parse_messages(messages)))
    except InputError:
        return True


def split_conversation(messages: list[Any], output: Any = None) -> SplitConversation:
    """Split a conversation before the assistant's last message, which is the output unless another is given."""
    last = _last_answer(messages)
    said = _answer(output) if in_reply(output) else output  # Inspect logs the provider's reply beside the messages.
    if last is not None and said in (None, answer := _answer(messages[last])):
        while last and role_of(messages[last - 1]) == "assistant" and _is_only_reasoning(messages[last - 1]):
            last -= 1  # It belongs to the answer, and is no part of the input.
        messages, output = messages[:last], answer
    return split_prompt(messages)._replace(output=output)


def split_prompt(messages: list[Any]) -> SplitConversation:
    """Split messages that are all prompt, and so give no output."""
    try:
        return SplitConversation(*_system_and_input(messages), output=None)
    except InputError:  # What cannot be read stays whole, to be refused if a judge is to read it.
        return SplitConversation(None, messages, output=None)


def _system_and_input(messages: list[Any]) -> tuple[str | None, Any]:
    system = None
    if messages and role_of(messages[0]) == "system":
        system, messages = answer_text(parse_step(messages[0])), messages[1:]
    if len(messages) == 1 and role_of(messages[0]) == "user" and not _has_image(messages[0]):
        with suppress(InputError):
            match only_messages(parse_step(messages[0])):
                case [asked] if not asked.results:
                    return system, message_text(asked)
                case [ChatMessage(role="system") as instructions, asked] if system is None:
                    return message_text(instructions), message_text(asked)
    return system, messages or None


def _has_image(message: Any) -> bool:
    """A message with an image stays whole, so that the user's own code is given it as it came."""
    with suppress(InputError):
        return any(each.images for each in only_messages(parse_step(message)))
    return False


def place_of_output(messages: Any, output: Any) -> int | None:
    """Return where a conversation holds this output as the assistant's last message, if it does."""
    last = _last_answer(messages) if is_conversation(messages) else None
    return last if last is not None and _answer(messages[last]) == output else None


def turns_in(messages: list[Any]) -> list[range]:
    """Return where each of the assistant's turns is. A turn is all that it says and does until someone else speaks."""
    turns = []
    start = None
    for place, message in enumerate(messages):
        if start is None and role_of(message) == "assistant":
            start = place
        elif start is not None and _is_another_speakers(message):
            turns.append(range(start, place))
            start = None
    return turns if start is None else [*turns, range(start, len(messages))]


def last_turn(messages: list[Any]) -> list[Any]:
    """Return what follows the last thing that anyone but the assistant said."""
    spoken = (place for place in reversed(range(len(messages))) if _is_another_speakers(messages[place]))
    return messages[next(spoken, -1) + 1 :]


def speaks(message: Any) -> bool:
    """Return whether an entry of a conversation is the assistant's and has text, or may have, as it cannot be read."""
    if role_of(message) != "assistant":
        return False
    try:
        return any(says_something(each) or each.images for each in only_messages(parse_step(message)))
    except InputError:
        return True


def _is_another_speakers(message: Any) -> bool:
    if role_of(message) in ("assistant", "tool", "system", None):
        return False
    try:  # Anthropic and Gemini put a tool's result in a message from the user.
        return any(says_something(each) or not each.results for each in only_messages(parse_step(message)))
    except InputError:
        return True


def _last_answer(messages: list[Any]) -> int | None:
    """Return where the assistant's last message is. One that is only reasoning counts if its turn has no other."""
    only_reasoning = None
    for place in reversed(range(len(messages))):
        if role_of(messages[place]) == "assistant":
            if not _is_only_reasoning(messages[place]):
                return place
            only_reasoning = place
        elif only_reasoning is not None:
            break
    return only_reasoning


def _is_only_reasoning(message: Any) -> bool:
    try:
        steps = only_messages(parse_step(message))
    except InputError:
        return False
    return all(step.parts and all(isinstance(part, ReasoningPart) for part in step.parts) for step in steps)


def ends_in_reasoning(messages: Any) -> bool:
    """Return whether the last thing in a reply or a conversation is reasoning, with no answer after it."""
    try:
        steps = only_messages(parse_messages(messages))
    except InputError:
        return False
    if not steps or says_something(steps[-1]):
        return False
    return any(isinstance(part, ReasoningPart) for part in steps[-1].parts)


def _answer(message: Any) -> Any:
    """Return a message's text. If that cannot be read the message stays whole, to be refused if a judge needs it."""
    try:
        return [message] if _has_image(message) else answer_text(parse_step(message))
    except InputError:
        return [message]


def final_answer(messages: list[Any]) -> Any:
    """Return the text that a conversation ends with, which is blank if the assistant did not answer.

    A message whose text cannot be read stays whole.
    """
    turn = last_turn(messages)
    last = _last_answer(turn)
    return "" if last is None else _answer(turn[last])


def refuse_unanswered(messages: Any) -> NoReturn:
    """Raise an `InputError` that says why some messages gave no output."""
    roles = {role.strip().casefold() for role in map(stated_role, as_list(messages)) if role}
    read_messages(messages, roles)
    raise InputError(
        f"no message is the assistant's, so there is no output to judge. The roles are: {listed(sorted(roles))}."
    )
