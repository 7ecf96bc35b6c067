"""Made-up outputs, with which questions are checked before any target runs, and a dry run counts its calls."""

from collections.abc import Sequence

from evenhand.core.outcomes import Planned
from evenhand.core.text import as_text, fingerprint, listed
from evenhand.data.case import Case
from evenhand.jobs.targets.base import Output, Target
from evenhand.judging.metrics.base import Metric, column_in
from evenhand.judging.metrics.computed import FunctionMetric
from evenhand.llm.gateway import current_run

TYPICAL_OUTPUT = 600  # Characters.


def stand_in_text(target: Target, question: Case, place: int = 0) -> str:
    """Return a text for the message at a `place` in a trial. No two are equal, or one would count as cached."""
    own = fingerprint(question.prompt_and_trial, as_text(question.metadata), place)
    return f"{target.name}, {question.id}, {own}. {Planned.stand_in}"


def stand_in(target: Target, question: Case, returned: Sequence[str] = (), place: int = 0) -> Output:
    """Return an output with the fields and columns in `returned`."""
    text = stand_in_text(target, question, place).ljust(TYPICAL_OUTPUT, ".")
    return Output(
        question,
        target.name,
        value=text,
        context=[text] if "context" in returned and not question.context else None,
        trajectory=[{"role": "assistant", "content": text}] if "trajectory" in returned else None,
        columns={name: text for name in returned if column_in(question, name) is None},
    )


def dry_run_notes(targets: Sequence[Target], metrics: Sequence[Metric]) -> list[str]:
    """Return what a dry run must say of its estimate. In any other run there is nothing."""
    estimate = current_run().estimate
    if estimate is None or estimate.planned is not None:
        return []
    sentences = []
    if uncalled := listed(target.name for target in targets if target.identity):
        sentences.append(f"A dry run checks {uncalled} but calls no target, and cannot count what they spend.")
    if functions := listed(metric.name for metric in metrics if isinstance(metric, FunctionMetric)):
        sentences.append(f"It does run your metric {functions}.")
    sentences.append(f"An output that is not yet made is taken to be {TYPICAL_OUTPUT} characters long.")
    return [" ".join(sentences)]
