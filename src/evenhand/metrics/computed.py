"""Metrics that are code, and need no judge."""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

from evenhand.core.cases import FIELDS, Case
from evenhand.core.errors import EvenhandError, InputError, JudgeError, unknown
from evenhand.core.outcomes import Unscored
from evenhand.core.text import as_text, fingerprint, shorten
from evenhand.gateway.blocking import call_function
from evenhand.metrics.base import Metric
from evenhand.results.scores import Score


class FunctionMetric(Metric):
    """A function whose parameters are named after the fields that it wants.

    It returns a score from 0 to 1, a bool, or either with a reason. It may be async.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__).strip("<>")
        parameters = inspect.signature(function).parameters.values()
        self._fields = [each.name for each in parameters if each.name in FIELDS]
        if any(each.kind is each.VAR_KEYWORD for each in parameters):
            self._fields = list(FIELDS)
        needed = [
            each.name
            for each in parameters
            if each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        ]
        # In `lambda text: ...`, the first parameter is the output whatever its name.
        self._output_first = bool(needed) and needed[0] not in FIELDS and "output" not in needed
        for name in needed[self._output_first :]:
            if name not in FIELDS:
                raise InputError(f"The metric {self.name}: {unknown('field', name, FIELDS)}")
        self.requires = tuple(name for name in needed[self._output_first :] if name != "output")

    @cached_property
    def version(self) -> str:
        try:
            return fingerprint(inspect.getsource(self.function))
        except (OSError, TypeError):
            return fingerprint(self.name)

    async def compute(self, case: Case) -> Score | Unscored:
        given = {name: getattr(case, name) for name in self._fields if getattr(case, name) is not None}
        try:
            return self._read(await call_function(self.function, *[case.output] * self._output_first, **given))
        except JudgeError as error:
            return Unscored(str(error))
        except EvenhandError:
            raise
        except Exception as error:
            return Unscored(f"{self.name} raised {error!r}")

    def _read(self, returned: Any) -> Score | Unscored:
        if hasattr(returned, "score") and hasattr(returned, "error"):  # A judge's result, passed on.
            return Unscored(returned.error) if returned.error else Score(returned.score, returned.reason)
        score, reason = returned if isinstance(returned, tuple) and len(returned) == 2 else (returned, "")
        if hasattr(score, "__float__") and 0 <= score <= 1:
            return Score(float(score), as_text(reason))
        return Unscored(f"{self.name} returned {shorten(repr(returned), 80)}, not a score from 0 to 1.")


class ExactMatch(Metric):
    """The same text, apart from white space at the ends."""

    name = "exact_match"
    requires = ("expected",)
    version = "1"

    async def compute(self, case: Case) -> Score:
        output, expected = as_text(case.output).strip(), as_text(case.expected).strip()
        if output == expected or (isinstance(case.output, dict) and case.output == case.expected):
            return Score(1.0, "The output is the expected text.")
        return Score(0.0, f"Expected {shorten(expected, 200)!r}, got {shorten(output, 200)!r}.")
