"""Metrics that are code, and need no judge."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any
from unicodedata import is_normalized, normalize

from evenhand.core.arguments import check_arguments
from evenhand.core.decoding import structure_in
from evenhand.core.errors import EvenhandError, InputError, JudgeError, unknown_name
from evenhand.core.outcomes import Unscored
from evenhand.core.secrets import reveal
from evenhand.core.text import as_text, shorten
from evenhand.data.case import FIELDS, Case
from evenhand.data.chats.conversations import is_reply
from evenhand.data.chats.parsing import parse_messages
from evenhand.data.chats.thinking import without_thinking
from evenhand.data.files.cells import cell_text
from evenhand.data.files.columns import field_named
from evenhand.data.values import copy_containers, readable
from evenhand.judging.metrics.base import Metric, column_in
from evenhand.judging.metrics.versions import function_version, source_version
from evenhand.judging.results.scores import Score
from evenhand.llm.gateway.user_functions import call_function, wrong_return


class FunctionMetric(Metric):
    """A metric that is your own function. A bare function works too: wrap it to state its name or version.

    Args:
        function: Its parameters are named after the fields and other columns that it needs. It returns a bool or a
            score from 0 to 1, alone or in a tuple with a reason, and may be async. If it raises, the case is unscored.
        name: What results call the metric. By default it is the function's name.
        version: The regression gate compares only scores with the same version. By default it is a hash of the
            function's code, the helpers and constants that it uses from its own file, and the values that it holds.
    """

    @check_arguments
    def __init__(self, function: Callable[..., Any], *, name: str | None = None, version: str | None = None) -> None:
        for argument, text in {"name": name, "version": version}.items():
            if text is not None and not text.strip():
                raise InputError(f"The `{argument}` of a function metric cannot be blank.")
        self.function = function
        self._function_name = getattr(function, "__name__", type(function).__name__).strip("<>")
        self.name = name or self._function_name
        self.stated_version = version

        parameters = inspect.signature(function).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        self.parameters = [each.name for each in named]
        if any(each.kind is each.VAR_KEYWORD for each in parameters):
            self.parameters += FIELDS
        needed = [each.name for each in named if each.default is each.empty]
        # In `lambda text: ...`, the first parameter is the output whatever its name, unless it names a column.
        self._positional: str | None = None
        if needed and needed[0] not in FIELDS and "output" not in needed:
            self._positional = needed[0]
        self.requires = tuple(name for name in needed if name not in ("output", self._positional))

    def check(self, case: Case) -> None:
        """Raise if a field that the function needs is missing. It gets values as they are, so they need not be text."""
        if is_reply(case.output):  # With a part of no known shape, the function would get messages in place of text.
            parse_messages(case.output)
        for name in ("output", *self.requires):
            column = column_in(case, name)
            if column is None:
                raise InputError(f"The metric {self.name}: {unknown_name('field', name, [*FIELDS, *case.metadata])}")
            if column in case.metadata:  # A further column may have empty cells.
                continue
            value = case.column(column)
            is_blank = isinstance(value, str) and not value.strip()
            if value is None or (is_blank and name != "output"):
                raise InputError(f"{self.name} needs `{name}`, which is missing or empty.")

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @cached_property
    def version(self) -> str:
        return self.stated_version or function_version(self.function, self._function_name)

    @cached_property
    def source_version(self) -> str | None:
        return None if self.stated_version else source_version(self.function, self._function_name)

    async def compute(self, case: Case) -> Score | Unscored:
        """Call the function. Any exception leaves the case unscored, unless it is a fault in the input or settings."""
        # A new `Case` hides its secrets again, and the function may be looking for one.
        case = reveal(replace(case, output=_as_answer(case.output), expected=_as_answer(case.expected)))
        args, kwargs = copy_containers([self._positional_arguments(case), self._keyword_arguments(case)])
        try:
            return self._as_score(await call_function(self.function, *args, **kwargs))
        except JudgeError as error:
            return Unscored(str(error))
        except EvenhandError:
            raise
        except Exception as error:
            return Unscored(f"{self.name} raised {error!r}")

    def _positional_arguments(self, case: Case) -> list[Any]:
        name = self._positional
        if name is None:
            return []
        column = column_in(case, name)
        means_output = name == "text" or field_named(name, ("output",))
        if column is not None and column in case.metadata and not means_output:
            return [case.column(column)]
        return [case.output]

    def _keyword_arguments(self, case: Case) -> dict[str, Any]:
        """Return a value for each parameter. One with a default keeps it if the case has no value."""
        arguments = {}
        for name in self.parameters:
            column = column_in(case, name)
            if not column or name == self._positional:
                continue
            value = case.column(column)
            if value is not None or name in self.requires:
                arguments[name] = value
        return arguments

    def _as_score(self, returned: Any) -> Score | Unscored:
        if hasattr(returned, "score") and hasattr(returned, "error"):  # It passed on a judge's result.
            return Unscored(returned.error) if returned.error else self._as_score((returned.score, returned.reason))
        score, reason = returned, ""
        if isinstance(returned, tuple) and len(returned) == 2:
            score, reason = returned
        if hasattr(score, "__float__") and 0 <= score <= 1:
            return Score(float(score), as_text(reason))
        return Unscored(wrong_return(self.name, returned, "a score from 0 to 1"))


def _as_answer(value: Any) -> Any:
    return without_thinking(value) if isinstance(value, str) else value


class ExactMatch(Metric):
    """The metric `exact_match`: 1 if the output is the expected text, data or number, and otherwise 0."""

    name = "exact_match"
    description = "The same text, apart from white space at the ends. Of a list of expected texts, any one will do."
    requires = ("expected",)
    version = "1"

    def check(self, case: Case) -> None:
        if case.expected != []:  # An empty list may be the very answer.
            super().check(case)

    def scores_anew(self, case: Case) -> bool:
        """Those releases compared code points, so an accent that was encoded in two ways was a difference."""
        if all(isinstance(each, str) and is_normalized("NFC", each) for each in (case.output, case.expected)):
            return False
        return _matches(case, _as_given) != _matches(case, _composed)

    async def compute(self, case: Case) -> Score:
        if _matches(case, _composed):
            return Score(1.0, "The output is the expected text.")
        output, expected = case.text("output") or "", case.text("expected") or "[]"
        return Score(0.0, f"Expected {shorten(expected, 200)!r}, got {shorten(output, 200)!r}.")


def _matches(case: Case, form: Callable[[Any], Any]) -> bool:
    """Return whether the output is the expected text, data or number, once both are put in one form."""
    output = form((case.text("output") or "").strip())
    if output == form((case.text("expected") or "[]").strip()):
        return True
    if isinstance(case.expected, list | dict) and form(structure_in(_as_answer(case.output))) == form(case.expected):
        return True
    # An empty cell elsewhere in a frame's column turns 42 into 42.0.
    if cell_text(_as_answer(case.output)).strip() == cell_text(case.expected).strip():
        return True
    if isinstance(case.output, list) or not isinstance(case.expected, list | tuple | set | frozenset):
        return False
    return any(output == form(readable(each).strip()) for each in case.expected)


def _as_given(value: Any) -> Any:
    return value


def _composed(value: Any) -> Any:
    """Return a value with each text in it in NFC, in which an accented letter has only one encoding."""
    if isinstance(value, str):
        return normalize("NFC", value)
    if isinstance(value, list):
        return [_composed(item) for item in value]
    if isinstance(value, dict):
        return {_composed(key): _composed(item) for key, item in value.items()}
    return value
