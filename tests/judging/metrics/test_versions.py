import re
import runpy
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

import evenhand
from evenhand import FunctionMetric, InputError, Rubric
from evenhand.judging.metrics.versions import same_metric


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


def defined(project, source):
    """The `metric` of a new module with this source."""
    path = project / f"metric_{len(list(project.iterdir()))}.py"
    path.write_text(source)
    return runpy.run_path(str(path))["metric"]


def test_two_lambdas_on_one_line_are_two_metrics():
    scores = evenhand.score_file([{"output": "Hi"}], [lambda output: output == "Hi", lambda output: output == "Bye"])
    assert [(row["metric"], row["score"]) for row in scores.to_rows()] == [("lambda", 1), ("lambda #2", 0)]
    (one, two), same = (lambda: (lambda output: 1, lambda output: 0))(), lambda output: 1
    assert version(one) == version(same) != version(two)


def test_so_are_two_that_have_no_source():
    one, two, same = eval("lambda output: 1, lambda output: 0, lambda output: 1")
    assert version(one) == version(same) != version(two)


@pytest.mark.parametrize(
    ("source", "restyled"),
    [
        (
            "def metric(output):\n    return len(output) < 20 and 'a' in output\n",
            'def metric(\n  output,\n):\n  """Short."""\n  # Why.\n  return (len(output)<20\n    and "a" in output)\n',
        ),
        ("metric = lambda output: len(output) < 20", "x = 1; metric = (\n  lambda output:  # Why.\n  len(output)<20)"),
        (
            "def make(words):\n  def fits(output):\n    return output in words\n  return fits\nmetric = make([20])",
            "def make(words):\n def fits(output):\n# words.append(1)\n  return output in words\n return fits\n"
            "metric = make([20])",
        ),
        (
            "class Fits:\n  def __call__(self, output):\n    return len(output) < 20\nmetric = Fits(); metric.log = 1",
            "class Fits:\n  def __call__(self, output):\n    return len(output) < 20  # No self.log.\n"
            "metric = Fits(); metric.log = 1",
        ),
    ],
    ids=["function", "lambda", "closure", "object"],
)
def test_comments_and_layout_keep_the_version_and_an_edit_does_not(project, source, restyled):
    edited = source.replace("20", "30")
    first, second, third = (version(defined(project, each)) for each in (source, restyled, edited))
    assert first == second != third


WITH_HELPERS = """
import re
try:
    LIMIT = 20
except ImportError:
    pass
BANNED, seen = ["darn"], {}
def words(text):
    return re.split(" ", text)  # Roughly.
def fits(text):
    return len(words(text)) < LIMIT or fits(text[1:])
class Manners:
    def hold(self, text):
        return not set(words(text)) & set(BANNED)
def output(question):
    return "The bot's answer"
"""


@pytest.mark.parametrize(
    "metric",
    [
        "def metric(output):\n    seen[output] = 1\n    return fits(output) and Manners().hold(output)",
        "metric = lambda output: fits(output) and Manners().hold(output)",
        "class Good:\n  def __call__(self, output):\n    return fits(output) and Manners().hold(output)\n"
        "metric = Good()",
    ],
    ids=["function", "lambda", "object"],
)
def test_the_version_follows_the_helpers_and_constants_that_are_used_and_no_others(project, metric):
    def after(old, new):
        return version(defined(project, WITH_HELPERS.replace(old, new) + metric))

    function = defined(project, WITH_HELPERS + metric)
    function("Text")
    first = version(function)
    assert first == after("Roughly", "About") == after("The bot's answer", "Another answer")
    assert first not in {after("20", "30"), after("darn", "drat"), after('" "', '","'), after("not set", "set")}


def test_a_docstring_that_may_be_a_prompt_is_part_of_the_version(project):
    source = 'def metric(output):\n    """Polite?"""\n    return ask(metric.__doc__)\n'
    assert version(defined(project, source)) != version(defined(project, source.replace("Polite", "Brief")))


def test_the_version_is_the_same_in_every_version_of_python(project):
    source = """
import statistics
def make(limit, mean=statistics.mean):
    async def fits(output, *rest, strict: bool = True, **columns):
        match output.split():
            case [first, *_] if first != u"no":
                return mean(len(word) for word in output) < limit, f"{first!r:>{limit}} " "and" f" {columns['a']=}"
        return (lambda: -1.5)(), b"x"[::2], {**columns}
    return fits
metric = make(3)
"""
    assert version(defined(project, source)) == "1e22b376"


def test_a_stated_version_and_name_are_the_metrics_own():
    result = evenhand.score(FunctionMetric(lambda output: 1, name="always", version="2"), "Hi")
    assert (result.metric, result.metric_version) == ("always", "2")
    held = [version(closure(FunctionMetric(within, version=each))) for each in "112"]
    assert held[0] == held[1] != held[2]
    with pytest.raises(InputError, match="`version` must be text"):
        FunctionMetric(within, version=2)


# What 0.2.0 wrote in a baseline for each of MAKERS at 10, and for `within`. 0.1.0 wrote the part before the hyphen.
RELEASED = {
    "closure": "ca031ab2-51691f4d",
    "default": "09853f43-51691f4d",
    "nested": "12c71f17-31ed1786",
    "partial": "4a58350b-dccdd7c8",
    "object": "40b7232a-6df8f368",
    "method": "2fd4e8be-51691f4d",
    "list": "ca031ab2-59c627bf",
    "mapping": "ca031ab2-83af96ae",
    "pattern": "ca031ab2-ffad6a4a",
    "dataclass": "ca031ab2-4f7bcbed",
    "rubric": "ca031ab2-dceb8987",
    "plain": "969fd673",
}


@pytest.mark.parametrize("kind", RELEASED)
def test_a_released_baseline_still_matches_an_unchanged_function(kind):
    def versions(metric):
        return metric.version, metric.source_version

    function = within if kind == "plain" else MAKERS[kind](10)
    then = RELEASED[kind]
    assert same_metric(then, *versions(FunctionMetric(function)))
    assert same_metric(then.partition("-")[0], *versions(FunctionMetric(function)))
    assert not same_metric(then, *versions(FunctionMetric(MAKERS.get(kind, closure)(20))))
    assert not same_metric(then, *versions(FunctionMetric(function, version="2")))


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
