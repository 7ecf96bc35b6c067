"""The progress bar, on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

LOG_SECONDS = 30  # Between lines of progress when there is no screen to draw a bar on.


@dataclass(slots=True)
class Progress:
    done: int = 0
    total: int | None = None
    label: str = "Judging"

    def expect(self, more: int) -> None:
        self.total = max(self.total or 0, self.done + more)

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
            done, total = state.done - first, state.total and state.total - first
            bar.update(task, description=state.label, completed=done, total=total, spend=spend(), refresh=drawn)
            if not drawn:
                print(f"{state.label}: {done:,} of {total or 0:,}, {spend()}", file=sys.stderr)

    watcher = threading.Thread(target=watch, daemon=True)
    with ExitStack() as stack:
        if drawn:
            stack.enter_context(bar)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(ended.set)
        yield
