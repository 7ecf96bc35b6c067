"""Asking a decision model. Questions about one input go out in one request, and are cached one by one.

The input is most of the bill, and it is billed once a request. A case's metrics run side by side and know nothing of
each other, so their questions are collected here.
"""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evenhand.core.calls import Provider, Reply, Request, TypedQuestion, UnusableReply
from evenhand.core.outcomes import Answered, Cost, Outcome, Planned, Unscored, total_cost
from evenhand.core.target_calls import current_call, start_request
from evenhand.core.usage import Account
from evenhand.llm.gateway.asking import ask, may_reuse_reply
from evenhand.llm.gateway.current import current_run
from evenhand.llm.gateway.fanout import together
from evenhand.llm.gateway.loop import on_shared_loop
from evenhand.llm.gateway.replies import question_keys
from evenhand.llm.gateway.sending import call_limit, own_slots

Probabilities = tuple[float, ...]
"""The probability of each of a question's answers, in order."""
_Outcomes = dict[TypedQuestion, Outcome[Probabilities]]

# A bundle leaves when nothing has joined it for this many turns of the event loop. Each panel, cascade or repeat
# around a metric delays its questions by one turn. Counting turns, unlike time, gives the same requests under any load.
QUIET_TURNS = 12
DENSE_BYTES_A_TOKEN = 3  # Fewer than most text has, so that a request which is split by size does fit.

_collecting: dict[tuple[object, ...], "_Bundle"] = {}


async def decide(provider: Provider, request: Request) -> list[Outcome[Probabilities]]:
    """Return the outcome of each of a request's questions. They are sent with any others about the same input."""
    if not request.questions:
        return []
    job = (asyncio.get_running_loop(), current_run(), current_call(), id(own_slots.get()), id(call_limit.get()))
    key = (*job, provider, request.messages, request.sample, request.owner)
    if key not in _collecting:
        _collecting[key] = _Bundle(key, provider, request)
    return await _collecting[key].join(request)


class _Bundle:
    """The questions that are being asked of one model about one input."""

    def __init__(self, key: tuple[object, ...], provider: Provider, first: Request) -> None:
        self._key = key
        self._provider = provider
        self._first = first
        self._purposes: dict[TypedQuestion, str] = {}
        """Each distinct question, with the purpose of the first request that had it."""
        self._charged: set[TypedQuestion] = set()
        self._waiters = 0
        self._count_reuse = start_request()
        self._task = asyncio.create_task(self._collect_and_ask())

    async def join(self, request: Request) -> list[Outcome[Probabilities]]:
        """Add a request's questions, and wait for their outcomes."""
        for question in request.questions:
            self._purposes.setdefault(question, request.purpose)
        self._waiters += 1
        try:
            outcomes = await asyncio.shield(self._task)
        finally:
            self._waiters -= 1
            if not self._waiters:
                self._stop_collecting()
                self._task.cancel()
        return [self._charged_once(question, outcomes[question]) for question in request.questions]

    def _charged_once(self, question: TypedQuestion, outcome: Outcome[Probabilities]) -> Outcome[Probabilities]:
        if question in self._charged and not isinstance(outcome, Planned):
            return replace(outcome, cost=0.0)
        self._charged.add(question)
        return outcome

    def _stop_collecting(self) -> None:
        if _collecting.get(self._key) is self:
            del _collecting[self._key]

    async def _collect_and_ask(self) -> _Outcomes:
        waiters = 0
        while waiters != self._waiters:
            waiters = self._waiters
            for _ in range(QUIET_TURNS):
                await asyncio.sleep(0)
        self._stop_collecting()
        return await on_shared_loop(self._outcomes())

    async def _outcomes(self) -> _Outcomes:
        outcomes = self._from_cache()
        missing = [question for question in self._purposes if question not in outcomes]
        for answered in await together(map(self._ask, self._within_limits(missing))):
            outcomes |= answered
        return outcomes

    def _from_cache(self) -> _Outcomes:
        """Return the stored answers. Together they are booked as one reply from the cache."""
        run, questions = current_run(), list(self._purposes)
        if run.cache is None or not may_reuse_reply(run, self._first):
            return {}
        outcomes: _Outcomes = {}
        saved = 0.0
        for question, key in zip(questions, question_keys(self._provider, self._request(questions)), strict=True):
            stored = run.cache.get(key)
            if stored and len(stored.value.probabilities) == question.answer_count:
                outcomes[question] = Answered(stored.value.probabilities, 0.0, (stored.value.model,))
                saved += stored.cost or 0.0
                self._count_reuse(stored.value.seconds)
        if outcomes:
            run.breakers[self._provider.identity].succeeded()
            account = Account(self._provider.account, self._request(list(outcomes)).purpose)
            if run.estimate is None:
                run.journal.book(account, cached=1, saved=saved)
            else:
                run.estimate.add_cached(account)
        return outcomes

    def _within_limits(self, questions: Sequence[TypedQuestion]) -> Iterator[list[TypedQuestion]]:
        """Yield the questions in as few groups as the vendor's limits allow."""
        limits = self._provider.decision_limits
        assert limits is not None
        most_bytes = limits.tokens * DENSE_BYTES_A_TOKEN
        input_bytes = sum(len(message.content.encode()) for message in self._first.messages)
        # An input that seems to leave no room may yet fit. The server decides, and is not asked once a question.
        room = max(most_bytes - input_bytes, most_bytes // 10)
        group: list[TypedQuestion] = []
        size = 0
        for question in questions:
            if group and (len(group) == limits.questions or size + question.size > room):
                yield group
                group, size = [], 0
            group.append(question)
            size += question.size
        if group:
            yield group

    def _request(self, questions: Sequence[TypedQuestion]) -> Request:
        purposes = sorted({self._purposes[question] for question in questions})
        return replace(self._first, questions=tuple(questions), purpose=" + ".join(purposes), mixed=len(purposes) > 1)

    async def _ask(self, questions: Sequence[TypedQuestion]) -> _Outcomes:
        """Send one request. Its cost is divided equally among its questions."""
        request = self._request(questions)
        outcome = await ask(self._provider, request, _read_answers)
        if isinstance(outcome, Planned):
            return dict.fromkeys(questions, outcome)
        share = None if outcome.cost is None else outcome.cost / len(questions)
        if isinstance(outcome, Answered):
            answers = zip(questions, outcome.value, strict=True)
            return {question: _outcome_of(answer, share, outcome.snapshots) for question, answer in answers}
        if outcome.refused and request.mixed:
            return await self._ask_apart(questions, share)
        return dict.fromkeys(questions, replace(outcome, cost=share))

    async def _ask_apart(self, questions: Sequence[TypedQuestion], spent_on_each: Cost) -> _Outcomes:
        """Ask each metric's questions on their own, because a server may refuse a whole request for one of them."""
        by_purpose: dict[str, list[TypedQuestion]] = {}
        for question in questions:
            by_purpose.setdefault(self._purposes[question], []).append(question)
        outcomes: _Outcomes = {}
        for answered in await together(map(self._ask, by_purpose.values())):
            for question, outcome in answered.items():
                assert not isinstance(outcome, Planned)
                outcomes[question] = replace(outcome, cost=total_cost([outcome.cost, spent_on_each]))
        return outcomes


def _read_answers(reply: Reply) -> tuple[Reply, ...]:
    """Return a reply's answers, unless all are broken. It is then asked for again, as any unusable reply is."""
    if all(answer.finish == "broken" for answer in reply.answers):
        raise UnusableReply(_fault_in(reply.answers[0]))
    return reply.answers


def _outcome_of(answer: Reply, cost: Cost, snapshots: tuple[str, ...]) -> Outcome[Probabilities]:
    if answer.finish == "stop":
        return Answered(answer.probabilities, cost, snapshots)
    return Unscored(_fault_in(answer), cost)


def _fault_in(answer: Reply) -> str:
    if answer.finish == "refusal":
        return "The model refused the question."
    return f"The model gave no usable answer: {answer.text}"
