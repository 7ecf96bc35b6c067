"""Gives each prompt of a ranking its independent unit, by the rule in `evidence/units.py`."""

from collections.abc import Iterable, Mapping

from evenhand.data.case import Case
from evenhand.evidence.grouped import numbered
from evenhand.evidence.units import UnitCount, find_units
from evenhand.jobs.answers import cases_in


class PromptUnits:
    """The units of some prompts, each of which is given as its answers by model.

    Attributes:
        number_of: The number of each prompt's unit, by `Case.prompt_and_trial`, in the sorted order of those.
    """

    def __init__(self, prompts: Iterable[Mapping[str, Case]]) -> None:
        cases = list(cases_in(prompts))
        keys = [case.prompt_and_trial for case in cases]
        # Answers that are compared with each other are never independent, even if their `prompt_id`s differ.
        self._units = find_units(cases).with_copies_joined(keys)
        self._row_of = {key: row for row, key in enumerate(keys)}
        in_order = sorted(self._row_of)
        numbers = numbered(self._units.keys[[self._row_of[key] for key in in_order]].tolist())
        self.number_of = dict(zip(in_order, numbers.tolist(), strict=True))

    def count(self, cases: Iterable[Case]) -> UnitCount:
        """Return how many units some of the answers are, such as a slice's."""
        return self._units.select([self._row_of[case.prompt_and_trial] for case in cases]).count()


def first_value(cases: Iterable[Case], column: str) -> object:
    """Return a column's value for a prompt. It may be filled in on only one of the prompt's rows."""
    for case in cases:
        value = case.column(column)
        if value not in (None, ""):
            return value
    return None
