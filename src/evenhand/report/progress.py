"""The progress bar, on standard error."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
LOG_SECONDS = 30  # Between lines of progress when there is no screen to draw a bar on.


@dataclass(slots=True)
class Progress:
    done: int = 0
    total: int | None = None
    label: str = "Judging"
    stage: "Progress | None" = None
    """Work that is no judging, and is counted apart."""

    def expect(self, more: int) -> None:
        self.total, self.stage = max(self.total or 0, self.done + more), None

    def track(self, label: str, items: Iterable[T]) -> Iterator[T]:
        """The items, counted as a stage. It stays on show until the next one."""
        stage = Progress(0, len(items) if isinstance(items, Sized) else None, label)
        for item in items:
            self.stage = stage
            yield item
            stage.done += 1

    @contextmanager
    def labelled(self, label: str) -> Iterator[None]:
        before, self.label = self.label, label
        try:
            yield
        finally:
            self.label = before


@contextmanager
def progress_bar(state: Progress, spend: Callable[[], str]) -> Iterator[None]:
    from rich import progress as bars
    from rich.console import Console

    screen = Console(stderr=True)
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.fields[spend]}", markup=False),
        bars.TimeRemainingColumn(),
        console=screen,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    task, first = bar.add_task("", total=None, spend=spend()), state.done
    ended, drawn = threading.Event(), screen.is_terminal or screen.is_jupyter

    def watch() -> None:
        while not ended.wait(0.2 if drawn else LOG_SECONDS):
            now = state.stage or Progress(state.done - first, state.total and state.total - first, state.label)
            bar.update(task, description=now.label, completed=now.done, total=now.total, spend=spend(), refresh=drawn)
            if not drawn:
                print(
                    f"{now.label}: {now.done:,}{f' of {now.total:,}' if now.total else ''}, {spend()}", file=sys.stderr
                )

    watcher = threading.Thread(target=watch, daemon=True)
    with ExitStack() as stack:
        if drawn:
            stack.enter_context(bar)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(ended.set)
        yield
