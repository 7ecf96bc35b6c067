"""A model as a target."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.calls import Message, Reply, Request
from evenhand.core.errors import InputError
from evenhand.core.images import Image, digests_in
from evenhand.core.outcomes import Planned, Unscored
from evenhand.core.prompts import tagged
from evenhand.core.secrets import hide
from evenhand.core.text import fingerprint
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.chats.conversations import is_conversation
from evenhand.data.chats.messages import message_text, only_messages, role_named, with_images_first
from evenhand.data.chats.parsing import NOTE, ROLES, parse_messages
from evenhand.data.images.marking import ImageMarker, how_to_omit
from evenhand.jobs.targets.base import Output, Target
from evenhand.jobs.targets.questions import trial_order
from evenhand.jobs.targets.sessions import Session
from evenhand.judging.judges.base import Judge
from evenhand.judging.judges.registry import resolve_model
from evenhand.llm.gateway.model import whole_text

PURPOSE = "targets"


@dataclass(init=False)
class ModelTarget:
    """A model as a target, with a system prompt of its own.

    Args:
        model: The model, or its name.
        system: The prompt that it gets ahead of each row's own.
    """

    model: Judge | str
    system: str | None

    @check_arguments
    def __init__(self, model: Judge | str, system: str | None = None) -> None:
        self.model, self.system = model, system


class PromptedModel(Target):
    """The target that a `ModelTarget` describes. Its calls go through the gateway, and so the cache and the budget."""

    def __init__(self, name: str, wanted: ModelTarget) -> None:
        super().__init__(name)
        self.model = resolve_model(wanted.model)
        self.system = hide(wanted.system)
        self._samples: dict[str, int] = {}

    @property
    def model_name(self) -> str:
        return self.model.name

    def may_return(self, column: str) -> bool:
        return False

    async def prepare(self, cases: Cases) -> None:
        self.model.check()

    def expect(self, questions: Iterable[Case]) -> None:
        """Number the questions that make the same request, or the cache would give them all one reply."""
        times_asked = Counter[str]()
        for question in sorted(questions, key=trial_order):
            request = fingerprint(self.given(Session(question)))
            self._samples[self.key(question)] = times_asked[request]
            times_asked[request] += 1

    def given(self, session: Session) -> list[Message]:
        """Return its system prompt, then the row's, then the context and the input. Never the expected answer."""
        question = session.question
        asked = question.text("input") or ""
        if not asked and not question.beside_input:
            raise InputError(f"{self.name} needs `input`, which is missing or empty.")
        is_chat = session.turns or is_conversation(question.input)
        turns = _turns_of(hide(session.conversation)) if is_chat else [("user", asked)]
        turns = with_images_first(turns, question.beside_input)
        if context := question.text("context"):
            role, text = turns[-1]
            turns[-1] = (role, f"{tagged('context', context)}\n\n{text}")
        prompts = [self.system, question.text("system"), *(text for role, text in turns if role == "system")]
        system = "\n\n".join(filter(None, prompts))
        said = [
            Message("assistant" if role == "assistant" else "user", text) for role, text in turns if role != "system"
        ]
        messages = [Message("system", system), *said] if system else said
        if question.images:
            self._check_images(question, messages)
        return messages

    def _check_images(self, question: Case, messages: Sequence[Message]) -> None:
        images = _images_of(question)
        try:
            if any(message.role != "user" and digests_in(message.content) for message in messages):
                raise InputError(f"{self.name} takes an image only in a message from the user.")
            self.model.check_images(images)
        except InputError as error:
            raise InputError(f"{error} {how_to_omit()}") from None

    async def make(self, session: Session) -> Output | Planned:
        question = session.question
        temperature = self.model.providers["write"].options.temperature or 0.0
        sample = self._samples[self.key(question)]
        request = Request(tuple(self.given(session)), PURPOSE, temperature=temperature, sample=sample)
        outcome = await self.model.seeing(_images_of(question)).ask(request, _whole)
        if isinstance(outcome, Planned):
            return outcome
        if isinstance(outcome, Unscored):
            return Output(question, self.name, unscored=outcome.reason, is_outage=True)
        reply = outcome.value
        marker = ImageMarker()
        text = marker.marked(reply.text)
        return Output(question, self.name, text, latency=reply.seconds, cost=reply.cost, images=marker.images)


def _images_of(question: Case) -> list[Image]:
    return question.images_in("system", "context", "input")


def _turns_of(conversation: list[Any]) -> list[tuple[str, str]]:
    """Return each message's role and text. Tools' calls and results are text too, and reasoning is left out."""
    turns = []
    for message in only_messages(parse_messages(conversation)):
        text = message_text(message, with_results=True)
        if message.role != NOTE and (text or not message.parts):
            turns.append((role_named(message.role, ROLES), text))
    if not turns:
        raise InputError("`input` has no message with any text.")
    return turns


def _whole(reply: Reply) -> Reply:
    """Return a reply unless our cap cut it off. An empty one is the model's answer."""
    if reply.finish == "length":
        whole_text(reply)
    return reply
