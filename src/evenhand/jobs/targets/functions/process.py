"""A function that is given by name, as a target with a process of its own."""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from inspect import Signature
from itertools import count
from pathlib import Path
from queue import SimpleQueue

import psutil

from evenhand.core.errors import EvenhandError, InputError
from evenhand.core.notes import warn_all
from evenhand.core.secrets import add_secrets
from evenhand.core.threads import start_thread
from evenhand.jobs.lifecycle import add_usage_elsewhere
from evenhand.jobs.targets.functions.calling import (
    CallArguments,
    CallInterrupted,
    CallResult,
    Failed,
    Outage,
    timed_out,
    with_pieces,
)
from evenhand.jobs.targets.functions.errors import explained
from evenhand.jobs.targets.functions.importing import Workplace, file_in
from evenhand.jobs.targets.functions.messages import GREETING, START, Assignment, CallOrder, WorkerAnswer, Yielded
from evenhand.jobs.targets.functions.target import FunctionTarget
from evenhand.jobs.targets.outages import INTERRUPTED
from evenhand.jobs.targets.sessions import Session, new_session_id
from evenhand.llm.gateway import Run, current_run
from evenhand.llm.gateway.runs import GRACE_SECONDS

LEAST_IMPORT_SECONDS = 120.0  # A short `timeout` is meant for answers, and an app may take long to load.
SILENCE_SECONDS = 2.0  # How long past the time limit a worker may say nothing before it counts as stuck.
POLL_SECONDS = 0.5
# The worker gets this process's path, so it finds the same evenhand and the same packages.
_PROGRAM = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    "from evenhand.jobs.targets.functions.worker import main; main()"
)


class ProcessTarget(FunctionTarget):
    """A function that runs in a process of its own, where its imports, prints, hangs and exits affect nothing else.

    If that process dies or gets stuck, another is started. The calls that were under way are then made again, one at
    a time, so that only the case which was to blame fails. If none does it again, none of them is cleared.
    """

    def __init__(self, name: str, reference: str, workplace: Workplace | None = None) -> None:
        super().__init__(name)
        self._workplace = workplace
        self._reference = reference
        self._process: WorkerProcess | None = None
        self._starting_calls = asyncio.Lock()

    @property
    def identity(self) -> str:
        elsewhere = f" in {self._workplace.folder}" if self._workplace else ""
        return f"{file_in(self._reference) or Path.cwd()} {self._reference}{elsewhere}"

    async def _find_signature(self) -> Signature:
        return (await self._running_process()).signature

    async def _call(self, session: Session) -> list[CallResult]:
        async with self._starting_calls:
            process = await self._running_process()
            if session.kept.setdefault("process", process.pid) != process.pid:
                return [Outage("Its process was restarted during the conversation, and so has forgotten it.")]
            call = process.call(self._arguments(session))
        process.unsettled += 1
        first = None
        try:
            first = await process.result_of(call)
            if not isinstance(first, LostCall):
                return [first]
            if first.was_alone:
                return [first.failure]
            again: CallResult | LostCall
            if len(session.turns) > 1:
                again = Outage("Its process ended during the conversation, while it had other cases under way too.")
            else:
                again = await self._call_alone(session)
            if isinstance(again, LostCall) or (isinstance(again, Failed) and again.timed_out):
                process.has_culprit |= first.was_under_way
                return [first.failure, again.failure if isinstance(again, LostCall) else again]
        except asyncio.CancelledError as stop:
            if not (isinstance(first, LostCall) and first.was_under_way):
                raise
            so_far = stop.results if isinstance(stop, CallInterrupted) else ()
            raise CallInterrupted(first.failure, *so_far, Outage(first.failure.cause, is_crash=True)) from None
        finally:
            process.unsettled -= 1
        if not first.was_under_way or await process.finds_culprit() or isinstance(again, Failed):
            return [first.failure, again]
        cause = f"{first.failure.cause} Several cases were under way, and which was to blame is not known."
        warn_all([f"The target {self.name} broke down, and the cases that it had then are unscored. {cause}"])
        return [first.failure, again, Outage(cause, is_crash=True)]

    async def _call_alone(self, session: Session) -> "CallResult | LostCall":
        session.id = new_session_id()  # The first attempt may have left something under the old one.
        async with self._starting_calls:
            if self._process is not None:
                await self._process.idle()
            process = await self._running_process()
            session.kept["process"] = process.pid
            return await process.result_of(process.call(self._arguments(session)))

    async def _running_process(self) -> "WorkerProcess":
        if self._process is not None and not self._process.is_usable:
            await self._stop_process()
        if self._process is None:
            self._process = WorkerProcess(self._reference, self._workplace, current_run())
            await self._process.imported()
        return self._process

    async def _stop_process(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            if process.ended_between_calls:
                warn_all([f"The process of the target {self.name} ended by itself, with no case under way."])
            await process.stop()

    async def close(self) -> None:
        await self._stop_process()
        self._starting_calls = asyncio.Lock()  # The next job may have another event loop.


@dataclass(frozen=True, slots=True)
class LostCall:
    """The result of a call whose process died or got stuck. It is to blame only if it was the only one under way."""

    failure: Failed
    was_alone: bool
    was_under_way: bool


@dataclass(frozen=True, slots=True)
class SentCall:
    """A message to a worker. Its `answer` ends with None if there will never be one."""

    number: int
    answer: "Future[WorkerAnswer | None]"


class WorkerProcess:
    """One process that serves calls to a function. Two threads carry the messages, so that no pipe blocks the loop.

    Attributes:
        signature: The function's, once it has been imported.
        pid: Its process id.
        is_usable: Whether it can take more calls.
        unsettled: How many of its calls are under way, or are being made again elsewhere.
        has_culprit: Whether a call that it lost has ended another process too.
    """

    signature: Signature

    def __init__(self, reference: str, workplace: Workplace | None, run: Run) -> None:
        self.is_usable = True
        self.unsettled = 0
        self.has_culprit = False
        self._reference = reference
        self._run = run
        self._numbers = count(START + 1)
        self._unanswered: dict[int, Future[WorkerAnswer | None]] = {}
        """Each ends with the answer, or with None if there will never be one."""
        self._lock = threading.Lock()
        self._has_ended = False
        self._lost_calls: set[int] = set()
        self._yielded: dict[int, list[Yielded]] = {}
        self._is_stuck = False
        self._has_hung = False
        self._last_heard = time.monotonic()
        self._outbox: SimpleQueue[bytes | None] = SimpleQueue()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM, json.dumps(list(map(str, sys.path)))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | run.environment,  # For the programs that the function starts in its turn.
        )
        self.pid = self._process.pid
        settings = run.settings
        assignment = Assignment(
            reference=reference,
            workplace=workplace,
            ticket=run.ticket,
            timeout=settings.timeout,
            one_at_a_time=settings.max_concurrency == 1,
        )
        self._import = self._send(START, assignment)
        start_thread(self._write_orders, "target-writer")
        start_thread(self._read_answers, "target-reader")

    async def imported(self) -> None:
        """Wait until the function has been imported, or raise `InputError`."""
        limit = max(self._run.settings.timeout, LEAST_IMPORT_SECONDS)
        answer = await self._wait_for(self._import.answer, silence=limit)
        if answer is None:
            late = f"It was still loading after {limit:g} s (the setting is timeout)."
            cause = late if self._is_stuck else await self._how_it_ended()
            raise InputError(f"The target {self._reference} cannot be imported. {cause}")
        if isinstance(answer.result, EvenhandError):
            self.is_usable = False
            raise answer.result
        assert isinstance(answer.result, Signature)
        self.signature = answer.result

    def call(self, arguments: CallArguments) -> SentCall:
        """Start a call, and return what to give to `result_of`."""
        try:
            pickled = pickle.dumps(arguments)
        except Exception as error:
            raise InputError(
                f"A value in a row cannot be sent to the process of {self._reference}. {explained(error)}"
            ) from None
        number = next(self._numbers)
        return self._send(number, CallOrder(number, pickled))

    async def result_of(self, call: SentCall) -> CallResult | LostCall:
        """Wait for a call to end."""
        timeout, started = self._run.settings.timeout, time.monotonic()
        try:
            answer = await self._wait_for(call.answer, silence=timeout + SILENCE_SECONDS)
            if answer is None:
                seconds = time.monotonic() - started
                failure = timed_out(timeout) if self._is_stuck else Failed(await self._how_it_ended(), seconds)
                failure = with_pieces(failure, self._take_pieces(call))
                return LostCall(failure, self._lost_calls == {call.number}, call.number in self._lost_calls)
        except asyncio.CancelledError:
            lost = Outage(INTERRUPTED, seconds=time.monotonic() - started)
            raise CallInterrupted(with_pieces(lost, self._take_pieces(call))) from None
        self._yielded.pop(call.number, None)
        result = answer.result
        if isinstance(result, EvenhandError):
            raise result
        assert not isinstance(result, Signature)
        if isinstance(result, Failed) and result.timed_out:
            self._has_hung = True
            if self._run.settings.max_concurrency == 1:  # The call still has the only thread.
                self.is_usable = False
        return result

    @property
    def ended_between_calls(self) -> bool:
        """Whether it died while it was serving, with no call that could be blamed."""
        return self._has_ended and not self._lost_calls and hasattr(self, "signature")

    async def finds_culprit(self) -> bool:
        """Wait until the calls that it lost have been made again, and return whether one did the same alone."""
        while self.unsettled and not self.has_culprit:
            await asyncio.sleep(0.01)
        return self.has_culprit

    async def idle(self) -> None:
        """Wait until no call is under way."""
        while self._unanswered:
            await asyncio.sleep(0.01)

    async def stop(self) -> None:
        """End the process, after it has had time to store the replies that it has paid for and to flush its files."""
        self.is_usable = False
        hung_programs = self._descendants() if self._has_hung or self._unanswered else []
        self._outbox.put(None)
        await self._exit_code(patience=SILENCE_SECONDS if self._is_stuck else 2 * GRACE_SECONDS)
        for program in hung_programs:
            with suppress(psutil.Error):
                program.kill()
        if self._run.budget is not None and not self._run.ended:
            self._run.budget.abandon(self.pid)

    def _take_pieces(self, call: SentCall) -> list[object]:
        yielded = self._yielded.pop(call.number, [])
        add_secrets([secret for each in yielded for secret in each.secrets])
        return [each.piece for each in yielded]

    async def _wait_for(self, pending: "Future[WorkerAnswer | None]", silence: float) -> WorkerAnswer | None:
        """Return an answer, or None if the worker dies or says nothing for `silence` seconds."""
        waiting = asyncio.wrap_future(pending)
        while not waiting.done():
            await asyncio.wait([waiting], timeout=POLL_SECONDS)
            if not pending.done() and time.monotonic() - self._last_heard > silence:
                self._is_stuck = self._has_hung = True
                self._give_up()
        answer = waiting.result()
        if answer is not None:
            add_usage_elsewhere(answer.usage)
            if answer.budget_refusal and self._run.budget is not None:
                self._run.budget.refused = answer.budget_refusal
        return answer

    async def _how_it_ended(self) -> str:
        code = await self._exit_code(patience=SILENCE_SECONDS)
        if code == -signal.SIGTERM:  # If the job got it too, this call is about to be cancelled, and is not to blame.
            await asyncio.sleep(POLL_SECONDS)
        return f"Its process was killed by signal {-code}." if code < 0 else f"Its process ended with code {code}."

    async def _exit_code(self, patience: float) -> int:
        """Wait for the process to end, and kill it if that takes more than `patience` seconds."""
        deadline = time.monotonic() + patience
        while (code := self._process.poll()) is None:
            if time.monotonic() > deadline:
                self._process.kill()
            await asyncio.sleep(0.005)
        return code

    def _descendants(self) -> list[psutil.Process]:
        if self._process.poll() is None:  # Otherwise its id may be another process's by now.
            with suppress(psutil.Error):
                return list(psutil.Process(self.pid).children(recursive=True))
        return []

    def _send(self, number: int, message: Assignment | CallOrder) -> SentCall:
        pending: Future[WorkerAnswer | None] = Future()
        with self._lock:
            if self._has_ended:
                pending.set_result(None)
            else:
                self._unanswered[number] = pending
                self._outbox.put(pickle.dumps(message))
        return SentCall(number, pending)

    def _write_orders(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError), self._process.stdin as pipe:
            for message in iter(self._outbox.get, None):
                pipe.write(message)
                pipe.flush()

    def _read_answers(self) -> None:
        assert self._process.stdout is not None
        try:
            with suppress(EOFError, pickle.UnpicklingError), self._process.stdout as pipe:
                for line in pipe:
                    if line.endswith(GREETING):
                        break
                while True:
                    self._receive(pickle.load(pipe))
        finally:
            self._give_up()

    def _receive(self, message: object) -> None:
        self._last_heard = time.monotonic()
        if isinstance(message, Yielded) and message.number in self._unanswered:
            self._yielded.setdefault(message.number, []).append(message)
        elif isinstance(message, WorkerAnswer):
            with self._lock:
                if pending := self._unanswered.pop(message.number, None):
                    pending.set_result(message)

    def _give_up(self) -> None:
        """Tell every call that is under way that it will get no answer."""
        with self._lock:
            if not self._has_ended:
                self._has_ended, self.is_usable = True, False
                self._lost_calls = set(self._unanswered)
                while self._unanswered:
                    self._unanswered.popitem()[1].set_result(None)
