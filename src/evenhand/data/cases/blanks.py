"""A blank output is its model's failure. A whole column of them is more likely a fault in the file."""

from evenhand.core.errors import InputError
from evenhand.data.advice import map_option
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases


class BlankCounter:
    def __init__(self, cases: Cases) -> None:
        self._name, self._columns = cases.name, cases.shape.columns
        self._filled: dict[str | None, bool] = {}

    def see(self, case: Case) -> None:
        column = case.model if case.model in self._columns else None
        self._filled[column] = self._filled.get(column) or not case.blank

    def check(self) -> None:
        for column in (column for column, filled in self._filled.items() if not filled):
            raise InputError(
                f"{self._name}: every output{f' of {column!r}' if column else ''} is blank. "
                + (
                    "Fill that column in, or leave it out."
                    if column
                    else f"If they are elsewhere, add {map_option('output', 'NAME')}."
                )
            )
