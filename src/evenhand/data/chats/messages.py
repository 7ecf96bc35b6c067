"""Messages as a role and one text: a model's answer, or a turn of a graded conversation."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import as_text, shorten
from evenhand.data.chats.attachments import mark_of_attachment
from evenhand.data.chats.keys import SILENT_KEYS, Keys, folded
from evenhand.data.chats.parsing import NOTE, ROLES, is_item, parse_step, stated_role, usual_role
from evenhand.data.chats.parts import (
    ChatMessage,
    ChatStep,
    DataStep,
    ImagePart,
    Part,
    TextPart,
    ToolCallPart,
    ToolResultPart,
    UnreadablePart,
)
from evenhand.data.chats.thinking import may_think
from evenhand.data.chats.transcripts import result_text

MAX_MESSAGE_CHARACTERS = 1_000_000
MAX_MESSAGES = 10_000


def message_text(message: ChatMessage, *, with_results: bool = False) -> str:
    """Return what a message says and calls. Reasoning is neither, and nor is a tool's result in a user's message.

    Raises:
        InputError: If it holds something other than text, or only looks empty because its text is elsewhere.
    """
    if not message.parts and (strays := [key for key in message.details if folded(key) not in SILENT_KEYS]):
        raise InputError(f"The message has no 'content'. Is it under {min(map(str, strays))!r}?")
    texts = []
    for part in message.parts:
        match part:
            case TextPart():
                texts.append(part.text)
            case ToolCallPart():
                texts.append(printed_call(part))
            case ToolResultPart() if with_results or message.role == "tool":
                texts.append(result_text(part))
            case ToolResultPart():
                # An image in it must not be dropped in silence.
                texts += [mark_of_attachment(each) for each in part.content if not isinstance(each, TextPart)]
            case ImagePart() | UnreadablePart():
                texts.append(mark_of_attachment(part))
    return "\n".join(filter(None, texts))


def printed_call(call: ToolCallPart) -> str:
    """Return a call as it stands in a message's text."""
    return f"[calls {call.name or 'a tool'}({as_text(call.given or '')})]"


def answer_text(steps: Sequence[ChatStep]) -> str:
    """Return the answer in the steps of one reply.

    That leaves out reasoning, commentary, and the calls that were made on the way. Calls that end the reply stay.
    Text is commentary too if such a call and more text follow it.
    """
    messages = [message for message in only_messages(steps) if message.role != NOTE]
    last_said = max((place for place, message in enumerate(messages) if says_something(message)), default=0)
    messages = _with_commentary_marked(messages)
    has_answer = any(_is_answer(part) for message in messages for part in message.parts)
    texts = []
    for place, message in enumerate(messages):
        answered = {result.id for result in message.results}
        kept: list[Part] = []
        for part in message.parts:
            if isinstance(part, ToolCallPart):
                is_kept = not has_answer or (place >= last_said and part.id not in answered)
            elif isinstance(part, TextPart):
                is_kept = _is_answer(part) or not has_answer
            else:
                is_kept = not isinstance(part, ToolResultPart)
            kept += [part] if is_kept else []
        texts.append(message_text(replace(message, parts=tuple(kept), details={}) if message.parts else message))
    return "\n".join(filter(None, texts))


def _with_commentary_marked(messages: list[ChatMessage]) -> list[ChatMessage]:
    """Mark as commentary what was said before the last tool that ran on the way to the answer."""
    marked = []
    answer_follows = tool_follows = False
    for message in reversed(messages):
        is_before_answer = answer_follows  # OpenAI lists a call that it ran as an item, with no result.
        parts = []
        for part in reversed(message.parts):
            if isinstance(part, ToolResultPart):
                tool_follows |= answer_follows
            elif isinstance(part, ToolCallPart):
                tool_follows |= is_before_answer
            elif isinstance(part, TextPart) and tool_follows:
                part = replace(part, kind="commentary")
            elif isinstance(part, TextPart) and _is_answer(part):
                answer_follows |= bool(part.text.strip())
            parts.append(part)
        marked.append(replace(message, parts=tuple(reversed(parts))))
    return marked[::-1]


def says_something(message: ChatMessage) -> bool:
    """Return whether a message has any text, besides its reasoning and tools."""
    return any(isinstance(part, TextPart) and part.text.strip() for part in message.parts)


def _is_answer(part: Part) -> bool:
    return isinstance(part, TextPart) and part.kind != "commentary"


def only_messages(steps: Sequence[ChatStep]) -> list[ChatMessage]:
    """Return steps that must all be messages, or raise `InputError` with the shape of one that is not."""
    messages = []
    for step in steps:
        if not isinstance(step, DataStep):
            messages.append(step)
        elif isinstance(step.value, dict):
            raise InputError(f"The message has no role, and no shape that is known: it is {Keys(step.value).shape()}.")
        else:
            raise InputError(f"Expected an object, but found {shorten(as_text(step.value), 40)!r}.")
    return messages


def role_named(role: object, known: Collection[str]) -> str:
    """Return the one of the known roles that a name stands for, or raise `InputError`."""
    if isinstance(role, str):
        for name in (role.strip().casefold(), usual_role(role)):
            if name in known:
                return name
    raise InputError(
        unknown_name("role", role if isinstance(role, str) else type(role).__name__, known)
        + " Other roles can be listed under `roles` in the checklist."
    )


def read_messages(messages: Any, roles: Collection[str]) -> list[tuple[str, str]]:
    """Return the role and the text of each message of a conversation, or raise `InputError` with its number."""
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError('messages must be a JSON list such as [{"role": "user", "content": "Hello"}].')
    if len(messages) > MAX_MESSAGES:
        raise InputError(f"There are {len(messages):,} messages, over the limit of {MAX_MESSAGES:,}.")
    read = []
    for place, message in enumerate(messages, 1):
        try:
            read.append(read_message(message, roles))
        except InputError as error:
            raise InputError(f"message {place}: {error}") from None
    return read


def with_images_first(messages: Sequence[tuple[str, str]], marks: str) -> list[tuple[str, str]]:
    """Put the marks of the images that came beside a conversation at the start of the user's first message.

    A mark that a message has already is not repeated.
    """
    with_images = list(messages)
    if unseen := [mark for mark in marks.splitlines() if not any(mark in text for _, text in messages)]:
        speakers = [place for place, (role, _) in enumerate(messages) if role != "system"] or [0]
        first = next((place for place in speakers if messages[place][0] == "user"), speakers[0])
        role, text = messages[first]
        with_images[first] = role, "\n".join([*unseen, text]).rstrip()
    return with_images


def read_message(message: Any, roles: Collection[str]) -> tuple[str, str]:
    """Return the role and the text of one message. `roles` are the speakers that are known besides the usual ones."""
    match message:
        case {"role": "user" | "assistant" | "system" as role, "content": str(text)} if len(message) == 2 and (
            not may_think(text) and ";base64," not in text
        ):
            pass  # The usual shape. Parsing it would slow a large regrade.
        case _:
            role, text = _role_and_text(message, roles)
    if len(text) > MAX_MESSAGE_CHARACTERS:
        raise InputError(f"The message is over the limit of {MAX_MESSAGE_CHARACTERS:,} characters.")
    return role, text.encode(errors="replace").decode()  # Half of a cut emoji cannot be stored.


def _role_and_text(message: Any, roles: Collection[str]) -> tuple[str, str]:
    stated = stated_role(message)
    if stated is None and not is_item(message):
        if Keys(message).has("role"):
            role_named(Keys(message).get("role"), ROLES)
        only_messages([DataStep(message)])
    role = None if stated is None else role_named(stated, (*ROLES, *roles))
    if role is not None and role not in ROLES and usual_role(role) in ROLES:
        message = {**message, "role": "speaker"}  # The checklist's own "observation" or "bot" is only a speaker.
    steps = parse_step(message)
    if role is not None and any(isinstance(step, DataStep) for step in steps):  # A speaker who has no content.
        steps = parse_step({**message, "content": ""})
    parsed = [each for each in only_messages(steps) if each.role != NOTE]
    if role is None:
        role = "assistant" if any(each.calls for each in parsed) else "tool"
    elif len(parsed) > 1:  # A request of Pydantic AI may hold the system prompt too.
        parsed = [each for each in parsed if each.role == parsed[-1].role]
    return role, "\n".join(filter(None, map(message_text, parsed)))
