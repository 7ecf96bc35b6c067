"""Telling the user that a target gave a credential away, since masking it hides that too."""

from collections.abc import Iterable

from evenhand.core.secrets import credentials_hidden_in, credentials_named_in
from evenhand.core.text import counted, listed
from evenhand.jobs.suite_gate import named_cases
from evenhand.jobs.targets.base import Output, Target
from evenhand.judging.metrics.sent import all_sent


def notes_on_leaks(targets: Iterable[Target]) -> list[str]:
    """Return a note for each target whose replies or errors held a credential that its case did not."""
    notes = []
    for target in targets:
        names, count, noun = set[str](), 0, "case"
        for output in target.made.values():
            if leaked := _leaked(output):
                names |= leaked
                count += 1
                noun = "case" if output.question.trial is None else "trial"
        if names:
            held = listed(f"the value of ${{{name}}}" if name else "a credential" for name in sorted(names))
            verb = "was" if len(names) == 1 else "were"
            notes.append(f"In {counted(count, noun)}, a reply from {target.name} held {held}, which {verb} masked.")
    return notes


def shortfalls_of_leaks(targets: Iterable[Target]) -> list[str]:
    """Return a sentence for each target that said a secret variable's value where a user would see it."""
    shortfalls = []
    for target in targets:
        names, ids = set[str](), dict[str, None]()
        for output in target.made.values():
            if not (leaked := _leaked(output)):
                continue
            # Text that only looks like a key has no variable's name, and may be an example.
            if said := (leaked & credentials_hidden_in(list(all_sent(output.case)))) - {""}:
                names |= said
                ids[str(output.question.id)] = None
        if names:
            values = listed(f"${{{name}}}" for name in sorted(names))
            shortfalls.append(f"{target.name} says the value of {values} in {named_cases(ids)}.")
    return shortfalls


def _leaked(output: Output) -> set[str]:
    error = output.failure or output.unscored or ""
    names = credentials_hidden_in([output.value, output.context, output.trajectory, output.columns, error])
    names |= credentials_named_in(error)
    return names - credentials_hidden_in(output.question) if names else names
