"""The program that runs in a function's own process. It ends when the job closes its input, or dies."""

import asyncio
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from inspect import Signature
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, BinaryIO

from evenhand.core import host
from evenhand.core.carrying import Handover, hand_over
from evenhand.core.errors import EvenhandError, InputError
from evenhand.core.secrets import hide, secrets_behind
from evenhand.core.target_calls import process_is_a_targets
from evenhand.data.chats.attachments import as_data
from evenhand.data.values import to_builtin
from evenhand.jobs.targets.functions.calling import (
    CallResult,
    FunctionCall,
    ThreadRunner,
    in_new_thread,
    is_async,
    signature_of,
)
from evenhand.jobs.targets.functions.errors import explained
from evenhand.jobs.targets.functions.importing import import_reference
from evenhand.jobs.targets.functions.messages import (
    GREETING,
    START,
    Assignment,
    CallOrder,
    Heartbeat,
    WorkerAnswer,
    Yielded,
)

if TYPE_CHECKING:
    from evenhand.llm.gateway import Run

HEARTBEAT_SECONDS = 0.5
STOP_SECONDS = 1.0  # For the main thread to stop serving. It cannot if a call has hung in it.
EXIT_SECONDS = 5.0  # For the app's own threads and exit hooks, which may be sending logs.
LONGEST_KEY = 4096  # Characters. A key may be yielded in several pieces.


def main() -> None:
    """Import the function that the job names, and serve calls to it."""
    # Ctrl-C reaches this process too, but the job decides when it stops. Unlike SIG_IGN, no program inherits this.
    signal.signal(signal.SIGINT, lambda *_: None)
    orders, answers = _take_standard_streams()
    with suppress(EOFError, BrokenPipeError):
        answers.write(GREETING)
        answers.flush()
        Worker(pickle.load(orders), orders, answers).serve()


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Keep the pipes to the job for ourselves. The function and its programs read nothing, and print to stderr."""
    orders, answers = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    if hasattr(os, "register_at_fork"):  # A fork that kept the pipe open would hide this process's death from the job.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, answers, inheritable=False))
    return os.fdopen(orders, "rb"), os.fdopen(answers, "wb")


class Worker:
    """Serves calls to one function.

    The main thread imports it, and so owns whatever its module opens, such as an SQLite connection. That thread then
    runs the event loop for an async function or, when calls come one at a time, a plain function's calls.
    """

    def __init__(self, assignment: Assignment, orders: BinaryIO, answers: BinaryIO) -> None:
        self._assignment = assignment
        self._orders = orders
        self._answers = answers
        self._writing = threading.Lock()
        self._loop = asyncio.new_event_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._function: Any = None
        self._run_in_thread: ThreadRunner = in_new_thread
        self._main_thread_work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._is_stopping = False
        self._has_stopped = threading.Event()
        self._run: Run | None = None
        self._usage_reported: dict[str, float] = {}

    def serve(self) -> None:
        """Serve until the job has no more calls."""
        host.run_openers.append(self._join_run)
        hand_over(Handover(pid=os.getpid(), ticket=self._assignment.ticket))
        host.inside_metric.set(True)
        process_is_a_targets.set()
        asyncio.set_event_loop(self._loop)  # A module may take hold of the loop as it is imported.
        threading.Thread(target=self._read_orders, daemon=True).start()
        try:
            self._function = self._import()
        except InputError as error:
            self._answer(START, error)
        else:
            self._serve_calls()
        self._function = None  # So that its module is freed at exit, and any file that it left open is flushed.
        self._has_stopped.set()

    def _import(self) -> Any:
        reference = self._assignment.reference
        function = import_reference(reference, "target", self._assignment.workplace)
        if not callable(function):
            raise InputError(f"The target {reference} is not a function or a model.")
        return function

    def _serve_calls(self) -> None:
        calls_in_main_thread = self._assignment.one_at_a_time and not is_async(self._function)
        if calls_in_main_thread:
            self._run_in_thread = self._main_thread_work.put
        if self._loop.is_closed():  # The module has used it up.
            self._loop = asyncio.new_event_loop()
        self._loop.call_soon(self._beat)
        self._answer(START, signature_of(self._function))
        if not calls_in_main_thread:
            self._run_loop()
            return
        threading.Thread(target=self._run_loop, daemon=True).start()
        for work in iter(self._main_thread_work.get, None):
            work()

    def _run_loop(self) -> None:
        asyncio.set_event_loop(self._loop)
        while not self._is_stopping:
            # asyncio stops the whole loop when a task raises one of these, although the task's waiter gets it too.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()

    def _read_orders(self) -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                order = pickle.load(self._orders)
                self._loop.call_soon_threadsafe(self._start, order)
        self._stop()

    def _start(self, order: CallOrder) -> None:
        task = self._loop.create_task(self._call(order))
        self._tasks.add(task)
        task.add_done_callback(self._check_answered)

    async def _call(self, order: CallOrder) -> None:
        try:
            call = FunctionCall(
                self._function, self._arguments_of(order), self._run_in_thread, self._relay(order.number)
            )
            self._answer(order.number, await call.result(self._assignment.timeout))
        except EvenhandError as error:
            self._answer(order.number, error)

    def _relay(self, number: int) -> Callable[[Any], None]:
        """Return a function that tells the job of each piece that a call yields."""
        latest_text = ""

        def relay(piece: Any) -> None:
            nonlocal latest_text
            with suppress(Exception):  # The call's result reports a piece that cannot be read.
                if isinstance(piece, str):
                    data = as_data(to_builtin(piece))
                    latest_text = latest_text[-LONGEST_KEY:] + piece
                    searched: Any = latest_text
                else:
                    searched = data = {"trajectory": as_data(to_builtin(piece["trajectory"]))}
                hidden = hide(searched)
                self._send(Yielded(number, data, () if hidden is searched else secrets_behind(hidden)))

        return relay

    def _arguments_of(self, order: CallOrder) -> Any:
        try:
            return pickle.loads(order.arguments)
        except Exception as error:
            raise InputError(
                f"A value in a row cannot be sent to the process of {self._assignment.reference}. {explained(error)}"
            ) from None

    def _check_answered(self, task: asyncio.Task[None]) -> None:
        """Exit if a call got no answer, as when the function cancels every task. The job finds the one to blame."""
        self._tasks.discard(task)
        if task.cancelled() or task.exception():
            os._exit(1)

    def _beat(self) -> None:
        self._send(Heartbeat())
        self._loop.call_later(HEARTBEAT_SECONDS, self._beat)

    def _join_run(self) -> "Run":
        """Return the job's run. The gateway is imported only if the function uses evenhand."""
        from evenhand.llm.gateway.runs import joined

        self._run = joined(self._assignment.ticket)
        return self._run

    def _answer(self, number: int, result: Signature | CallResult | EvenhandError) -> None:
        if self._run is None:
            self._send(WorkerAnswer(number, result))
            return
        usage = asdict(self._run.usage)
        new_usage = {name: amount - self._usage_reported.get(name, 0) for name, amount in usage.items()}
        self._usage_reported = usage
        self._run.journal.flush()
        budget = self._run.budget
        self._send(WorkerAnswer(number, result, new_usage, budget.refused if budget else None))

    def _send(self, message: WorkerAnswer | Yielded | Heartbeat) -> None:
        with self._writing, suppress(OSError):  # If the job has gone, the reader is about to find out.
            self._answers.write(pickle.dumps(message))
            self._answers.flush()

    def _stop(self) -> None:
        """Let the process end as a program does, and end it by force if it does not."""
        self._is_stopping = True
        self._main_thread_work.put(None)
        try:
            if self._run is not None:
                self._run.close(None)  # It waits for the replies that are already paid for.
        finally:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self._loop.stop)
            if self._has_stopped.wait(STOP_SECONDS):
                time.sleep(EXIT_SECONDS)
            os._exit(0)
