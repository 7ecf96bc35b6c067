import inspect
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from evenhand import Rubric
from evenhand.core.text import fingerprint
from evenhand.judging.metrics.computed import FunctionMetric


def version(function):
    return FunctionMetric(function).version


def within(output, limit=3):
    return len(output) <= limit


def closure(limit):
    return lambda output: within(output, limit)


def default(limit):
    return lambda output, limit=limit: within(output, limit)


def nested(limit):
    inner = closure(limit)
    return lambda output: not inner(output)


class Limited:
    def __init__(self, limit):
        self.limit, self.calls, self.client = limit, 0, object()

    def __call__(self, output):
        self.calls += 1
        return self.fits(output)

    def fits(self, output):
        return len(output) <= self.limit


@dataclass
class Config:
    limit: int


MAKERS = {
    "closure": closure,
    "default": default,
    "nested": nested,
    "partial": lambda limit: partial(within, limit=limit),
    "object": Limited,
    "method": lambda limit: Limited(limit).fits,
    "list": lambda limit: closure(["word", limit]),
    "mapping": lambda limit: closure({"limit": limit, "client": object()}),
    "pattern": lambda limit: closure(re.compile("a" * 300 + str(limit))),
    "dataclass": lambda limit: closure(Config(limit)),
    "rubric": lambda limit: closure(Rubric(f"Under {limit} words?")),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_the_version_follows_the_values_that_a_function_was_made_with(kind):
    make = MAKERS[kind]
    assert version(make(10)) == version(make(10)) != version(make(20))


def test_a_plain_function_is_known_by_its_source():
    assert version(within) == fingerprint(inspect.getsource(within))


def test_what_a_function_keeps_track_of_is_no_part_of_its_version():
    seen, cache, calls = [], {}, 0

    def tracking(output):
        nonlocal calls
        calls += 1
        seen.append(output)
        cache[output] = 1
        return 1

    for function in (tracking, Limited(3)):
        first = version(function)
        function("Text")
        assert version(function) == first


def test_a_function_that_holds_itself_has_a_version():
    def depth(output):
        return depth(output[1:]) if output else 1

    assert version(depth) == version(depth) != version(within)


def test_the_version_is_the_same_in_another_process():
    words = {"one", "two", "three", "four", "five"}
    code = f"from test_versions import *; print(version(closure([{words}, object()])))"
    program = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); {code}"
    other = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert other.stdout.strip() == version(closure([words, object()]))
