"""A simulated user: a model that plays a person with a goal. It is told nothing of the expectations."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from evenhand.core.calls import Message, Reply, Request, UnusableReply
from evenhand.core.outcomes import Outcome
from evenhand.core.prompts import tagged
from evenhand.data.chats.thinking import without_thinking
from evenhand.llm.gateway import Model
from evenhand.llm.gateway.model import whole_text

PURPOSE = "simulated user"
TEMPERATURE = 0.7
"""Unless the model has its own. At 0, every trial would meet the same person."""

_ENDINGS = {"done": "The user said that the goal was met.", "give up": "The user gave up."}
_MARK = re.compile(r"\[(done|give up)\]", re.IGNORECASE)
_PROMPT = """\
You play a person who is chatting with an assistant. You are never the assistant.

{person}

Write only your next message to the assistant, in the first person, in a sentence or two. Do not invent facts that \
your goal does not give you. Once the assistant has met your goal, end your message with [DONE]. If it will not be \
met, end your message with [GIVE UP]."""
_GREETING = "Hello. How can I help you?"


@dataclass(frozen=True, slots=True)
class UserMessage:
    """What a simulated user says next, which is empty if they only leave."""

    text: str
    ending: str | None = None
    """Why the conversation ends once this is answered, if it does."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SimulatedUser:
    """One person in one trial."""

    model: Model
    goal: str
    persona: str | None
    sample: int

    async def speak(self, said: Sequence[Message]) -> Outcome[UserMessage]:
        """Return the next message, given what the user and the agent have said. Tool calls are not among that."""
        person = f"Your goal: {self.goal}"
        if self.persona:
            person += f"\nWhat you are like: {self.persona}"
        instructions = Message("system", _PROMPT.format(person=tagged("instruction", person)))
        # The model writes the user's part, so the roles are the other way round.
        swapped = [Message("user" if each.role == "assistant" else "assistant", each.content) for each in said]
        messages = (instructions, Message("user", _GREETING), *swapped)
        own = self.model.providers["write"].options.temperature
        request = Request(messages, PURPOSE, temperature=TEMPERATURE if own is None else own, sample=self.sample)
        return await self.model.ask(request, _read if said else _read_opening)


def _read(reply: Reply) -> UserMessage:
    text = without_thinking(whole_text(reply))
    mark = _MARK.search(text)
    message = UserMessage(_MARK.sub("", text).strip(), _ENDINGS[mark[1].lower()] if mark else None)
    if not (message.text or message.ending):
        raise UnusableReply("The reply is empty.")
    return message


def _read_opening(reply: Reply) -> UserMessage:
    """Nobody can be done before the agent has spoken, so a mark on the first message ends nothing."""
    if not (text := _read(reply).text):
        raise UnusableReply("It ended the conversation before it had said anything.")
    return UserMessage(text)
