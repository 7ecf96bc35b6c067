"""Cost on the screen: before a job, as an estimate, and during it, beside the progress bar."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from rich import progress as bars

from evenhand.cli.terminal import err, note, say, show_table
from evenhand.core.text import counted, dollars
from evenhand.gateway import Run

LOG_SECONDS = 30  # Between lines of progress when there is no terminal to draw a bar on.


def show_estimate(estimate: Mapping[str, Any], budget: float | None) -> None:
    for group, heading in (("by_metric", "Metric"), ("by_model", "Model")):
        rows: list[list[object]] = [
            [name, f"{line['calls']:,}", f"{line['cached']:,}", dollars(line["expected"]), dollars(line["at_most"])]
            for name, line in estimate[group].items()
        ]
        if rows:
            show_table([heading, "Calls", "Cached", "Expected", "At most"], rows)
            say()
    say(
        f"{counted(estimate['calls'], 'call')} to make, and {estimate['cached']:,} from the cache. "
        f"Expected cost {dollars(estimate['expected'])}; at most {dollars(estimate['at_most'])}, "
        "if every call used all its tokens and retries.",
        "bold",
    )
    if estimate["unpriced"]:
        say(f"No price is known for {', '.join(estimate['unpriced'])}. Add one under [tool.evenhand.prices].")
    if budget is not None and (estimate["expected"] or 0) > budget:
        say(f"That is more than the budget of {dollars(budget)}, so the run would stop early.")
    say("Nothing was sent to a judge.")


@contextmanager
def progress_bar(run: Run) -> Iterator[None]:
    def spend() -> str:
        cap = "" if run.settings.budget is None else f" of {dollars(run.settings.budget)}"
        return f"spent {dollars(run.usage.cost)}{cap}"

    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.fields[spend]}", markup=False),
        bars.TimeRemainingColumn(),
        console=err,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=None, spend="")
    done = threading.Event()

    def watch() -> None:
        state = run.progress
        while not done.wait(0.2 if err.is_terminal else LOG_SECONDS):
            if err.is_terminal:
                bar.update(
                    task, description=state.label, completed=state.done, total=state.total, spend=spend(), refresh=True
                )
            else:
                note(f"{state.label}: {state.done:,} of {state.total or 0:,}, {spend()}")

    watcher = threading.Thread(target=watch, daemon=True)
    with ExitStack() as stack:
        if err.is_terminal:
            stack.enter_context(bar)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(done.set)
        yield
