"""The metrics that compare the tool calls which an agent made with those that it should have made."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from evenhand.core.errors import InputError
from evenhand.core.text import as_json, as_text, counted, listed, shorten
from evenhand.data.case import Case
from evenhand.data.chats.tool_calls import Keys, ToolCall
from evenhand.data.chats.transcripts import TranscriptStep, UnknownStep, Utterance, calls_in, steps_in
from evenhand.data.files.cells import structure_in
from evenhand.judging.metrics.base import BLANK_OUTPUT, Metric, column_in
from evenhand.judging.results.scores import Score

MAX_EXPECTED = 1_000
MOST_NAMED = 5
_NAME = re.compile(r"\w+([.:/-]\w+)*")
_ABOUT_A_CALL = re.compile(r"(tool|function|action|call)s?(_?(name|call|invocation|used|called)s?)?", re.IGNORECASE)
_EXAMPLE = 'a list such as [{"name": "search", "arguments": {"city": "Oslo"}}], or [] if no tool should be called'


class ComparableCall(NamedTuple):
    """A tool call, in a form in which equal calls are equal whichever vendor wrote them."""

    name: str
    arguments: Any
    """It is None in an expected call that takes any arguments."""
    malformed: bool = False

    @classmethod
    def of(cls, call: ToolCall) -> "ComparableCall":
        arguments = _normalised(json.loads(as_json(call.arguments)))
        return cls(call.name or "a tool with no name", arguments, not (call.free_text or isinstance(arguments, dict)))

    @property
    def keys(self) -> list[str]:
        """The keys of the expected calls that this call can match: with its arguments, and then with any."""
        return [] if self.malformed else [self.key, self._replace(arguments=None).key]

    @property
    def key(self) -> str:
        """The name and arguments as JSON, which unlike Python tells true from 1."""
        return json.dumps([self.name, self.arguments], sort_keys=True)

    def __str__(self) -> str:
        return shorten(self.name + ("" if self.arguments is None else f"({as_text(self.arguments or '')})"), 120)


class ToolCorrectness(Metric):
    """The metrics `tool_correctness` and `tool_correctness_ordered`, which are code.

    The score is the number of calls that match, over the number expected or the number made, whichever is greater.
    """

    description = "The agent makes each expected tool call, with the expected arguments, and no other call."
    needs_output = False
    threshold = 1.0  # One wrong call among many can be the one that does harm.
    version = "1"

    def __init__(self, ordered: bool = False) -> None:
        self.ordered = ordered
        self.name = "tool_correctness_ordered" if ordered else "tool_correctness"

    @property
    def columns(self) -> tuple[str, ...]:
        return ("expected_tools",)

    def check(self, case: Case) -> None:
        self._expected(case)
        self._made(case)

    async def compute(self, case: Case) -> Score:
        wanted, made = self._expected(case), self._made(case)
        if case.blank and _steps(case) is None:
            return BLANK_OUTPUT
        if not wanted and not made:
            return Score(1.0, "No call was expected, and none was made.")
        missing, spare = _unmatched(wanted, made)
        right = len(wanted) - len(missing)
        faults = _differences(missing, spare)
        if self.ordered and (in_order := _longest_in_order(wanted, made)) < right:
            right = in_order
            faults.insert(0, f"Out of order: expected {_sequence(wanted)}, got {_sequence(made)}.")
        if not made and _steps(case) is None:
            faults.insert(0, "There is no trajectory, and the output holds no call.")
        if len(faults) > MOST_NAMED:
            faults[MOST_NAMED - 1 :] = [f"And {len(faults) - MOST_NAMED + 1:,} more."]
        tally = f"{right:,} of {counted(len(wanted), 'expected call')} made." if wanted else "No call was expected."
        return Score(right / max(len(wanted), len(made)), " ".join([tally, *faults]))

    def _expected(self, case: Case) -> list[ComparableCall]:
        given = _column(case, "expected_tools")
        if not isinstance(given, list | tuple):
            found = "It is missing." if given is None else f"It is {shorten(as_text(given), 60)!r}."
            raise InputError(f"{self.name} needs `expected_tools`: {_EXAMPLE}. {found}")
        if len(given) > MAX_EXPECTED:
            raise InputError(f"`expected_tools` has {len(given):,} calls, over the limit of {MAX_EXPECTED:,}.")
        return [_expected_call(place, each) for place, each in enumerate(given, 1)]

    def _made(self, case: Case) -> list[ComparableCall]:
        """Return the trajectory's calls, and then the output's unless the trajectory ends with them."""
        steps = _steps(case)
        if steps is None and case.output is None:
            raise InputError(f"{self.name} needs a `trajectory` or an `output`, and there is neither.")
        made = []
        for step in steps_in([] if steps is None else steps):
            if isinstance(step, UnknownStep) and (name := _only_a_name(step.value)):
                made.append(ComparableCall(name, {}))
            elif isinstance(step, ToolCall):
                made.append(ComparableCall.of(step))
            elif doubt := _could_be_a_call(step):
                raise InputError(
                    f"{self.name} cannot tell whether {shorten(doubt, 60)!r} in the trajectory is a "
                    'tool call. Give messages, or calls such as {"name": "search", "arguments": {}}.'
                )
        last = [ComparableCall.of(call) for call in calls_in(structure_in(case.output))]
        return made if made[-len(last) :] == last else made + last


def _column(case: Case, name: str) -> Any:
    return structure_in(case.column(column_in(case, name) or name))


def _steps(case: Case) -> Any:
    """Return the trajectory or, if that has no calls, those in a `tool_calls` or `tools_called` column."""
    beside = (_column(case, name) for name in ("tool_calls", "tools_called"))
    calls, steps = next((each for each in beside if isinstance(each, list)), None), _column(case, "trajectory")
    if calls is None or calls_in(steps):
        return steps
    return [{"tool_calls": [{"name": each} if isinstance(each, str) else each for each in calls]}]


def _only_a_name(value: Any) -> str | None:
    """Return the tool's name, if a step is nothing but that."""
    keys = Keys(value)
    name = value if isinstance(value, str) else keys.take("name", "tool")
    return name if isinstance(name, str) and _NAME.fullmatch(name) and not keys.rest() else None


def _could_be_a_call(step: TranscriptStep) -> str | None:
    """Return the text of a step that was not understood and may be a call, or None if it cannot be one."""
    if isinstance(step, UnknownStep):
        kind = Keys(step.value).type
        return as_text(step.value) if not kind or _ABOUT_A_CALL.fullmatch(kind) else None
    rest = step.rest if isinstance(step, Utterance) and step.role == "assistant" else {}
    return as_text(rest) if any(_ABOUT_A_CALL.fullmatch(str(key)) for key in rest) else None


def _expected_call(place: int, given: Any) -> ComparableCall:
    call = ToolCall.of(Keys({"name": given} if isinstance(given, str) else given))
    read = ComparableCall.of(call)
    if not (call.name and _NAME.fullmatch(call.name.replace(" ", "_"))):
        fault = "has no tool's name"
    elif read.malformed:
        fault = "has arguments that are not an object"
    elif call.given is None and (strays := sorted(call.rest.keys() - {"description", "reasoning"})):
        # A slip in the key would let any arguments pass.
        fault = f"has {listed(map(repr, strays))} and no 'arguments'"
    else:
        return read._replace(arguments=None) if call.given is None else read
    raise InputError(f"Call {place} of `expected_tools`, {shorten(as_text(given), 60)}, {fault}. Give {_EXAMPLE}.")


def _normalised(value: Any) -> Any:
    """Return arguments without the differences that come from a format, such as 4.0 for 4, or null for absent."""
    if isinstance(value, dict):
        return {key: _normalised(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_normalised(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _unmatched(
    wanted: Sequence[ComparableCall], made: Sequence[ComparableCall]
) -> tuple[list[ComparableCall], list[ComparableCall]]:
    """Return the expected calls that were not made, and the calls that were not expected.

    A call goes first to an expected one with the same arguments, so that as many as possible match.
    """
    waiting: dict[str, deque[ComparableCall]] = defaultdict(deque)
    for call in wanted:
        waiting[call.key].append(call)
    spare = []
    for call in made:
        if queue := next(filter(None, map(waiting.get, call.keys)), None):
            queue.popleft()
        else:
            spare.append(call)
    return [call for queue in waiting.values() for call in queue], spare


def _longest_in_order(wanted: Sequence[ComparableCall], made: Sequence[ComparableCall]) -> int:
    """Return how many calls match in order, which is the length of the longest common subsequence."""
    keys, row = [call.key for call in wanted], [0] * (len(wanted) + 1)
    for matches in (call.keys for call in made):
        above, row = row, [0]
        for place, key in enumerate(keys):
            row.append(above[place] + 1 if key in matches else max(above[place + 1], row[place]))
    return row[-1]


def _differences(missing: Sequence[ComparableCall], spare: Sequence[ComparableCall]) -> list[str]:
    """Return a sentence for each call that is missing, has wrong arguments or was not expected."""
    faults, left = list[str](), list(spare)
    for wanted in missing:
        # Only the first few are shown, so only those are worth the search for the nearest call.
        namesakes = [call for call in left if call.name == wanted.name][: None if len(faults) < MOST_NAMED else 1]
        if namesakes:
            nearest = min(namesakes, key=lambda call: len(_wrong_arguments(wanted, call)))
            left.remove(nearest)
            faults.append(f"{shorten(wanted.name, 60)}: {listed(_wrong_arguments(wanted, nearest), 4, 200)}.")
        else:
            faults.append(f"Missing: {wanted}.")
    return faults + [f"Not expected: {call}." for call in left]


def _wrong_arguments(wanted: ComparableCall, made: ComparableCall) -> list[str]:
    if made.malformed:
        return [f"its arguments cannot be parsed as a JSON object: {shorten(as_text(made.arguments), 80)}"]
    if not (isinstance(wanted.arguments, dict) and isinstance(made.arguments, dict)):
        return [f"its input is {_shown(made.arguments)}, not {_shown(wanted.arguments)}"]
    faults = []
    for name in wanted.arguments | made.arguments:
        right, got = wanted.arguments.get(name), made.arguments.get(name)
        if got is None:
            faults.append(f"`{name}` is missing (expected {_shown(right)})")
        elif right is None:
            faults.append(f"`{name}` was not expected")
        elif ComparableCall(name, right).key != ComparableCall(name, got).key:
            faults.append(f"`{name}` is {_shown(got)}, not {_shown(right)}")
    return faults


def _shown(value: Any) -> str:
    return shorten(as_json(value), 70)


def _sequence(calls: Sequence[ComparableCall]) -> str:
    """Return calls as a list of names, with their arguments where the names alone would not show the order."""
    alike = len({call.name for call in calls}) < len(calls)
    return shorten(", ".join(str(call) if alike else call.name for call in calls), 300)
