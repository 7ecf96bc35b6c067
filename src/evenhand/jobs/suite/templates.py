"""Refusing a template where nothing fills one in. A check would look for its braces, and a model be sent them."""

import re
from collections.abc import Container, Iterator, Sequence
from typing import Any

from evenhand.core.errors import InputError
from evenhand.jobs.suite.cases import SuiteCase
from evenhand.jobs.suite.document import SuiteDocument
from evenhand.jobs.suite.model import SuiteFile
from evenhand.jobs.suite.prohibitions import how_to_forbid
from evenhand.judging.metrics.expectations import NotContains, NotRegex

_DOUBLE = re.compile(r"\{\{\s*(?:vars\.)?([\w-]+(?: [\w-]+)*)[^{}]{0,80}\}\}")
_SINGLE = re.compile(r"\{([\w -]+)\}")
_IN_EACH_CASE = "Write the value itself in each case"
_BY_A_FUNCTION = "Make the target a function that fills in the prompt, or write the value itself in each case"


def check_no_templates(suite: SuiteFile, document: SuiteDocument, cases: Sequence[SuiteCase]) -> None:
    """Raise `InputError` if an expectation, a rubric or what a model is sent has {{name}} for a column of a case."""
    has_model = any(target.model for target in suite.targets.values())
    columns = set[str]()
    for case in cases:
        own = {name for name, value in case.entry if value is not None}
        columns |= own
        for key, wanted in case.expectations.items():
            _check(wanted, own, f"{case.place}: `{key}`", _IN_EACH_CASE)
            if key in (NotContains.name, NotRegex.name):
                _check_prohibition(wanted, own, f"{case.place}: `{key}`")
        if has_model:  # Any other target may fill it in.
            for key in ("input", "turns", "system"):
                _check(getattr(case.entry, key), own - {key}, f"{case.place}: `{key}`", _BY_A_FUNCTION)
    for index, metric in enumerate(suite.metrics):
        place = f"{document.place('metrics', index, 'rubric')}: `rubric`"
        _check(metric.rubric, columns, place, "Give each case its own `rubric`, with the value itself")
    for name, target in suite.targets.items():
        place = f"{document.place('targets', name, 'system')}: `system`"
        for slot in (_DOUBLE, _SINGLE):  # A service's `body` takes single braces, so they are tried here too.
            _check(target.system, columns, place, _BY_A_FUNCTION, slot)


def _check_prohibition(texts: Sequence[str], columns: Container[str], place: str) -> None:
    """Refuse single braces too. Any other check would fail on them, but a prohibition would pass every case."""
    for found in (each for text in texts for each in _SINGLE.finditer(text) if each[1] in columns):
        cause = f"{found[0]} names a column, but this text is never expanded"
        raise InputError(f"{place}: {cause}. {_IN_EACH_CASE}. {how_to_forbid(found[0])}")


def _check(value: Any, columns: Container[str], place: str, remedy: str, slot: re.Pattern[str] = _DOUBLE) -> None:
    for text in _texts_in(value):
        if found := next((each for each in slot.finditer(text) if each[1] in columns), None):
            raise InputError(
                f"{place}: {found[0]} names a column, but this text is never expanded. {remedy}. "
                "If the braces are meant, rename the column."
            )


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(part)
