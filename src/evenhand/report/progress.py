"""Counting a job's progress, and showing it on standard error."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
REDRAW_SECONDS = 0.2
LOG_SECONDS = 30  # Between lines of progress when there is no screen to draw a bar on.


@dataclass(slots=True)
class Progress:
    """A count of the work that is done. A job updates it, and `progress_bar` shows it."""

    done: int = 0
    total: int | None = None
    label: str = "Judging"
    stage: "Progress | None" = None
    """The count of some work other than judging. While there is one, it is shown instead."""

    def expect(self, more: int) -> None:
        """Raise the total so that it covers `more` further items, and stop showing any stage."""
        self.total = max(self.total or 0, self.done + more)
        self.stage = None

    def track(self, label: str, items: Iterable[T]) -> Iterator[T]:
        """Yield the items, and count them as a stage. The stage stays on show until other work replaces it."""
        total = len(items) if isinstance(items, Sized) else None
        stage = Progress(total=total, label=label)
        for item in items:
            self.stage = stage
            yield item
            stage.done += 1

    @contextmanager
    def counting(self, label: str, total: int) -> Iterator["Progress"]:
        """Yield a stage, and show it for the length of the block. Its work is no part of the count of judging."""
        self.stage = stage = Progress(total=total, label=label)
        try:
            yield stage
        finally:
            self.stage = None


@contextmanager
def progress_bar(state: Progress, spend: Callable[[], str]) -> Iterator[None]:
    """Show the progress that is made during the block, with the text that `spend` returns beside it.

    A terminal or a notebook gets a bar. Anything else, such as a CI log, gets a line every `LOG_SECONDS`.
    """
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.fields[spend]}", markup=False),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=None, spend=spend())
    done_before = state.done
    has_screen = console.is_terminal or console.is_jupyter
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(REDRAW_SECONDS if has_screen else LOG_SECONDS):
            now = state.stage or _since(state, done_before)
            if has_screen:
                bar.update(
                    task, description=now.label, completed=now.done, total=now.total, spend=spend(), refresh=True
                )
            else:
                of_total = f" of {now.total:,}" if now.total else ""
                print(f"{now.label}: {now.done:,}{of_total}, {spend()}", file=sys.stderr)

    watcher = threading.Thread(target=watch, daemon=True)
    with ExitStack() as stack:
        if has_screen:
            stack.enter_context(bar)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(ended.set)
        yield


def _since(state: Progress, done_before: int) -> Progress:
    """Return the progress without the work that was done before the bar started."""
    total = state.total
    if total:
        total = max(total, state.done) - done_before  # The last items of one pass may be counted within the next.
    return Progress(done=state.done - done_before, total=total, label=state.label)
