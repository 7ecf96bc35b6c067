"""Shows a dry run's estimate in the terminal."""

from collections.abc import Mapping
from typing import Any

from evenhand.core.text import counted, dollars


def show_estimate(estimate: Mapping[str, Any], budget: float | None) -> None:
    """Print the calls and cost for each metric and each model, then the totals, and whether they pass the budget."""
    from evenhand.report.sections import Table
    from evenhand.report.terminal import say, show_table

    for group, heading in (("by_metric", "Metric"), ("by_model", "Model")):
        rows = [
            [name, f"{line['calls']:,}", f"{line['cached']:,}", dollars(line["expected"]), dollars(line["at_most"])]
            for name, line in estimate[group].items()
        ]
        if rows:
            show_table(Table("", [heading, "Calls", "Cached", "Expected", "At most"], rows))
            say()
    say(
        f"{counted(estimate['calls'], 'call')} to make, and {estimate['cached']:,} cached. "
        f"Expected cost {dollars(estimate['expected'])}; at most {dollars(estimate['at_most'])}, "
        "if every call used its largest cap and all its retries.",
        "bold",
    )
    if estimate["unpriced"]:
        say(f"No price is known for {', '.join(estimate['unpriced'])}. Add one under [tool.evenhand.prices].")
    if budget is not None and (estimate["expected"] or 0) > budget:
        say(f"That is more than the budget of {dollars(budget)}, so the run would stop early.")
    say("Nothing was sent to a judge.")
