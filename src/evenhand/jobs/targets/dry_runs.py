"""Targets in a dry run."""

from collections.abc import Sequence

from evenhand.core.outcomes import Planned
from evenhand.core.text import listed
from evenhand.data.case import Case
from evenhand.jobs.targets.base import Output, Target
from evenhand.jobs.targets.functions import FunctionTarget
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.computed import FunctionMetric
from evenhand.llm.gateway import current_run

TYPICAL_OUTPUT = 600  # Characters.


def stand_in(target: Target, question: Case, metrics: Sequence[Metric]) -> Output:
    """With all that the metrics need of the target. Each is different, so that a dry run counts a call for each."""
    text = f"{target.name}, {question.id}. {Planned.stand_in}".ljust(TYPICAL_OUTPUT, ".")
    needs = {name for each in metrics for name in each.columns} if target.gives_context else set()
    context = [text] if "context" in needs and not question.context else None
    trajectory = [{"role": "assistant", "content": text}] if "trajectory" in needs else None
    return Output(question, target.name, text, context, trajectory)


def dry_run_notes(targets: Sequence[Target], metrics: Sequence[Metric]) -> list[str]:
    estimate = current_run().estimate
    if estimate is None or estimate.planned is not None:
        return []
    functions = listed(each.name for each in targets if isinstance(each, FunctionTarget))
    code = listed(each.name for each in metrics if isinstance(each, FunctionMetric))
    return [
        (f"A dry run imports {functions} but calls no target, and cannot count what they spend. " if functions else "")
        + (f"It does run your metric {code}. " if code else "")
        + f"An output that is not yet made is taken to be {TYPICAL_OUTPUT} characters long."
    ]
