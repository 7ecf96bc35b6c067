"""A target that holds a conversation with another: a script, a simulated user, or the one and then the other."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.outcomes import Planned, Unscored, total_cost
from evenhand.core.text import as_text
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.chats.conversations import (
    conversation_in,
    last_turn,
    place_of_output,
    role_of,
    split_conversation,
    turns_in,
)
from evenhand.data.chats.keys import as_list
from evenhand.data.chats.messages import printed_call
from evenhand.data.chats.parsing import calls_of, parse_step
from evenhand.data.chats.parts import ChatMessage
from evenhand.data.values import reply_steps
from evenhand.jobs.suite.users import SimulatedUser, UserMessage
from evenhand.jobs.suite_gate import ENDED, SCRIPT
from evenhand.jobs.targets.attempts import Interrupted, as_unread, with_seen
from evenhand.jobs.targets.base import Output, Target
from evenhand.jobs.targets.dry_runs import stand_in, stand_in_text
from evenhand.jobs.targets.sessions import Session
from evenhand.jobs.targets.unsent import how_to_send
from evenhand.judging.metrics.expectations import NO_TRAJECTORY, Calls, NeverCalls, has_blank_reply
from evenhand.judging.metrics.sent import (
    ALSO_DONE,
    ALSO_SAID,
    AS_SENT,
    BEFORE_BREAK,
    CALLS_IN_DOUBT,
    NOT_SENT,
    QUESTION_IN_DOUBT,
    all_sent,
    further_steps,
    with_thinking_noted,
)
from evenhand.judging.metrics.tools import ToolCorrectness
from evenhand.llm.gateway import Model


class ConversingTarget(Target):
    """An agent, with which each case that has `turns` or a `user` is a conversation. Any other case is passed on.

    Args:
        agent: The target that answers each message.
        user_models: The model for each name that a case's user gives, and under None the one for the others.
    """

    def __init__(self, agent: Target, user_models: Mapping[str | None, Model]) -> None:
        super().__init__(agent.name)
        self._agent = agent
        self._user_models = user_models

    @property
    def identity(self) -> str | None:
        return self._agent.identity

    @property
    def model_name(self) -> str:
        return self._agent.model_name

    @property
    def may_block_the_loop(self) -> bool:
        return self._agent.may_block_the_loop

    def may_return(self, column: str) -> bool:
        return self._agent.may_return(column)

    def is_sent(self, field: str) -> bool:
        return self._agent.is_sent(field)

    async def prepare(self, cases: Cases) -> None:
        await self._agent.prepare(cases)

    def expect(self, questions: Iterable[Case]) -> None:
        self._agent.expect(questions)

    def given(self, session: Session) -> object:
        columns = session.question.metadata
        if (columns.get(SCRIPT) or columns.get("user")) and not self.is_sent("input"):
            raise InputError(f"it is a conversation, but {self.name} would be sent none of it. {how_to_send('input')}")
        return [self._agent.given(session), columns.get(SCRIPT), columns.get("user")]

    async def close(self) -> None:
        await self._agent.close()

    async def make(self, session: Session) -> Output | Planned:
        question = session.question
        script, wanted_user = question.metadata.get(SCRIPT) or [], question.metadata.get("user")
        if not (script or wanted_user):
            return await self._agent.make(session)

        dialogue = _Dialogue(self._agent, session)
        for turn, message in enumerate(script, 1):
            if ending := await dialogue.send(message):
                return await dialogue.output(ending)
            if wanted_user or turn < len(script):
                await dialogue.save()
        if not wanted_user:
            return await dialogue.output("The script ended.")

        user = SimulatedUser(
            model=self._user_models[wanted_user.get("model")],
            goal=wanted_user["goal"],
            persona=wanted_user.get("persona"),
            sample=int(question.trial or 1) - 1,
        )
        for _ in range(len(script), wanted_user["max_turns"]):
            outcome = await user.speak(session.turns)
            if isinstance(outcome, Unscored):
                return await dialogue.broken_off("The simulated user failed.", outcome.reason)
            if isinstance(outcome, Planned):  # A dry run goes on to the limit, to count the most calls there could be.
                said = UserMessage(stand_in_text(self, question, len(session.turns)))
            else:
                said = outcome.value
            ending = await dialogue.send(said.text) if said.text else None
            if ending := ending or said.ending:
                return await dialogue.output(ending)
            await dialogue.save()
        return await dialogue.output("It reached max_turns.")


class _Dialogue:
    """One conversation as it is held, and then as one output."""

    def __init__(self, agent: Target, session: Session) -> None:
        self._agent = agent
        self._session = session
        self._replies: list[Output] = []
        self._messages: list[Any] = []
        """All that was said, with the agent's steps."""
        self._sent: list[Any] = []
        """Each reply as it came, with any thinking."""
        self._answered: dict[str, Any] = {}
        """The column that holds the conversation as of its last whole reply."""
        self._said: dict[str, None] = {}
        """Each text in any reply, in order."""
        self._further_steps: list[Any] = []

    async def send(self, text: str) -> str | None:
        """Have the agent answer a message, and return why the conversation cannot go on, if it cannot."""
        self._session.add("user", text)
        self._messages.append({"role": "user", "content": text})
        try:
            reply = await self._agent.make(self._session)
        except Interrupted as stop:
            self._take(stop.output)
            raise Interrupted(self._whole("The run stopped.")) from None
        return await self._agent.aside(partial(self._take, reply))

    def _take(self, reply: Output | Planned) -> str | None:
        if isinstance(reply, Planned):
            reply = stand_in(self._agent, self._session.question, ["context", "trajectory"], len(self._session.turns))
        if not (reply.failure or reply.unscored):
            self._sent += reply.columns.get(AS_SENT) or [reply.value]
            reply = _with_text(reply)
        self._replies.append(reply)
        self._said |= dict.fromkeys(all_sent(reply.case))
        self._further_steps += further_steps(reply.case)
        if reply.failure or reply.unscored:
            self._messages += _steps_of(reply)
            return "The agent failed." if reply.failure else "The agent's reply could not be had."
        self._session.add("assistant", reply.value)
        self._messages += _turn_of(reply)
        fields = {
            "input": split_conversation(self._messages, reply.value).input,
            "output": reply.value,
            "context": self._context(),
            "trajectory": list(self._messages),
            "metadata": dict(reply.columns),
        }
        self._answered = {BEFORE_BREAK: [{name: each for name, each in fields.items() if each is not None}]}
        return "The agent's reply was blank." if has_blank_reply(reply.case) else None

    async def save(self) -> None:
        """Store the turns so far, so that stopping the run cannot erase what the agent did in them."""
        if self._session.save:
            await self._session.save(await self.broken_off("The run stopped.", "The conversation was not over."))

    async def output(self, ending: str) -> Output:
        """Return the last reply, with all that came before it."""
        return await self._agent.aside(partial(self._whole, ending))

    def _whole(self, ending: str) -> Output:
        last, turn = self._replies[-1], f"Turn {len(self._replies)}:"
        is_timed = not last.unscored and all(reply.latency is not None for reply in self._replies)
        columns = {name: each for name, each in last.columns.items() if name not in (ALSO_SAID, ALSO_DONE)}
        if last.unscored:
            columns |= self._answered
        if others := [step for reply in self._replies for step in reply.columns.get(NOT_SENT, ())]:
            columns[NOT_SENT] = others
        doubts = [self._gap_in_steps(), *(reply.columns.get(CALLS_IN_DOUBT) for reply in self._replies)]
        if doubt := next(filter(None, doubts), None):
            columns[CALLS_IN_DOUBT] = doubt
        if doubt := next(filter(None, (reply.columns.get(QUESTION_IN_DOUBT) for reply in self._replies)), None):
            columns[QUESTION_IN_DOUBT] = doubt
        whole = replace(
            last,
            asked=split_conversation(self._messages, last.value).input,
            context=self._context(),
            trajectory=self._messages,
            columns={**columns, **with_thinking_noted(self._sent), ENDED: ending},
            failure=last.failure and f"{turn} {last.failure}",
            unscored=last.unscored and f"{turn} {last.unscored}",
            latency=self._longest_wait() if is_timed else None,
            waited=None if is_timed else self._longest_wait(),
            cost=total_cost(reply.cost for reply in self._replies),
            images=tuple(image for reply in self._replies for image in reply.images),
            metric_faults=self._why_calls_are_unknown(),
        )
        return self._with_all_seen(whole)

    async def broken_off(self, ending: str, why: str) -> Output:
        """Return what there is of a conversation that stopped between turns, which is not the agent's fault."""
        cause = f"{ending} {why}"
        so_far = Output(
            replace(self._session.question, fault=cause),
            self._agent.name,
            trajectory=self._messages or None,
            columns={**with_thinking_noted(self._sent), **self._answered, ENDED: ending},
            unscored=cause,
            images=tuple(image for reply in self._replies for image in reply.images),
            is_outage=True,
            waited=self._longest_wait(),
        )
        return await self._agent.aside(partial(self._with_all_seen, so_far))

    def _context(self) -> list[Any] | None:
        contexts = [reply.context for reply in self._replies if reply.context is not None]
        return [passage for context in contexts for passage in as_list(context)] if contexts else None

    def _longest_wait(self) -> float | None:
        waits = (each for reply in self._replies for each in (reply.latency, reply.waited) if each is not None)
        return max(waits, default=None)

    def _with_all_seen(self, whole: Output) -> Output:
        """Add whatever any reply said or did that was lost in making one list of messages of them all."""
        kept_texts = set(all_sent(whole.case))
        kept_steps = further_steps(whole.case) if self._further_steps else []
        said = (text for text in self._said if text not in kept_texts)
        return with_seen(whole, said, (step for step in self._further_steps if step not in kept_steps))

    def _gap_in_steps(self) -> str | None:
        """Return which turn gave no trajectory, if another gave one."""
        answered = [reply for reply in self._replies if not (reply.failure or reply.unscored)]
        gaps = [turn for turn, reply in enumerate(answered, 1) if reply.trajectory is None]
        return f"in turn {gaps[0]}, {NO_TRAJECTORY}" if 0 < len(gaps) < len(answered) else None

    def _why_calls_are_unknown(self) -> dict[str, str] | None:
        """The whole conversation is always a trajectory, so it is the agent's own steps that must be checked."""
        with_steps = [reply for reply in self._replies if reply.trajectory is not None]
        faults = {}
        for expectation in (Calls(), NeverCalls()):
            if not expectation.applies_to(self._session.question):
                continue
            try:
                so_far: list[Any] = []  # A result may come in a later turn than its call.
                for reply in with_steps or self._replies:
                    steps = conversation_in(reply.trajectory) or reply.trajectory
                    has_results = isinstance(steps, list) and any(map(_is_result, steps))
                    expectation.check(replace(reply.case, trajectory=so_far + steps) if has_results else reply.case)
                    so_far += _steps_of(reply)
            except InputError as error:
                faults[expectation.name] = str(error)
        if NeverCalls().applies_to(self._session.question) and (gap := self._gap_in_steps()):
            faults.setdefault(NeverCalls.name, f"`{NeverCalls.name}` cannot be checked: {gap}")
        return faults or None


def _with_text(reply: Output) -> Output:
    """Return a reply whose value is text, which is all that a user could answer."""
    try:
        text = reply.case.text("output") or ""
        printed = _calls_printed_in(text, reply)
        return with_seen(replace(reply, value=text), [], [*printed, *_calls_only_in_reply(reply, printed)])
    except InputError as error:
        return as_unread(replace(reply, unscored=str(error), own_doing="an unreadable reply"))


def _calls_printed_in(text: str, reply: Output) -> list[Any]:
    """Return the calls in a reply's text as they were given, so that they can still be told from its words."""
    calls = calls_of(reply_steps(reply.value) or [])
    return [{"name": call.name, "arguments": call.given or ""} for call in calls if printed_call(call) in text]


def _calls_only_in_reply(reply: Output, kept: list[Any]) -> list[Any]:
    """Return the calls in a reply that are not among its steps, and will be only words once it is text."""
    if isinstance(reply.value, str) or reply.trajectory is None:
        return []
    tools = ToolCorrectness()
    with suppress(InputError):  # An expectation of calls reports what cannot be read.
        in_steps = tools.calls_made(Case(trajectory=reply.trajectory))
        further = tools.calls_made(Case(reply.value, trajectory=reply.trajectory))[len(in_steps) :]
        known = tools.calls_made(Case(trajectory=kept))
        return [{"name": call.name, "arguments": call.arguments} for call in further if call not in known]
    return []


def _steps_of(reply: Output) -> list[Any]:
    """Return an agent's steps as messages, without any that are a user's, which would count as further turns."""
    if messages := conversation_in(reply.trajectory):
        last = last_turn(messages)
        earlier = messages[: len(messages) - len(last)]
        return [*(earlier[place] for turn in turns_in(earlier) for place in turn), *last]
    return [_as_message(step) for step in as_list(reply.trajectory or [])]


def _turn_of(reply: Output) -> list[Any]:
    """Return an agent's steps and its reply as messages."""
    messages = _steps_of(reply)
    if place_of_output(messages, reply.value) is None:
        return [*messages, {"role": "assistant", "content": reply.value}]
    return messages


def _is_result(step: Any) -> bool:
    with suppress(InputError):
        return any(each.results and not each.calls for each in parse_step(step) if isinstance(each, ChatMessage))
    return False


def _as_message(step: Any) -> Any:
    """Return a step of an agent's own log as a message. One of no known shape is kept, for a judge to read."""
    if conversation_in([{"role": "user", "content": ""}, step]):
        return step
    if _is_result(step):
        return step if role_of(step) else {"role": "tool", "content": [step]}
    with suppress(InputError):
        if ToolCorrectness().calls_made(Case(trajectory=[step])):
            return {"role": "assistant", "tool_calls": [step]}
    return {"role": "tool", "content": as_text(step)}
