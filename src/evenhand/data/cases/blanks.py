"""Refusing a source in which a whole column of outputs is blank.

One blank output is its model's failure. A whole column of them is more likely a fault in the file.
"""

from evenhand.core.advice import field_option
from evenhand.core.errors import InputError
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases


class BlankCounter:
    """A record of which output columns have had anything in them. Call `see` for every case, and then `check`."""

    def __init__(self, cases: Cases) -> None:
        self._source = cases.name
        self._output_columns = cases.shape.columns
        # The key is None for the cases whose model has no column of its own.
        self._has_output: dict[str | None, bool] = {}

    def see(self, case: Case) -> None:
        """Note whether the case's output is blank."""
        column = case.model if case.model in self._output_columns else None
        if not self._has_output.get(column):
            self._has_output[column] = not case.blank

    def check(self) -> None:
        """Raise `InputError` if every output that was seen in some column is blank."""
        for column, has_output in self._has_output.items():
            if has_output:
                continue
            if column:
                raise InputError(
                    f"{self._source}: every output of {column!r} is blank. Fill that column in, or leave it out."
                )
            raise InputError(
                f"{self._source}: every output is blank. If they are elsewhere, add {field_option('output', 'NAME')}."
            )
