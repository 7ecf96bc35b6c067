"""The metrics that compare the tool calls which an agent made with those that it should have made."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from fnmatch import fnmatchcase
from itertools import compress, product, zip_longest
from typing import Any, NamedTuple

from evenhand.core.arguments import check_arguments
from evenhand.core.decoding import structure_in
from evenhand.core.errors import InputError
from evenhand.core.outcomes import Unscored
from evenhand.core.text import as_json, as_text, counted, fingerprint, listed, shorten
from evenhand.data.case import Case
from evenhand.data.chats.conversations import conversation_in, makes_calls
from evenhand.data.chats.failed_calls import ERROR_TEXT, FAILED_RECORD, EndedCall, ended_calls
from evenhand.data.chats.keys import SILENT_KEYS, Keys, as_list, folded
from evenhand.data.chats.parsing import parse_messages
from evenhand.data.chats.parts import ChatMessage, ChatStep, DataStep, ReasoningPart, TextPart, ToolCallPart
from evenhand.data.chats.tools import call_by_names, calls_in_text, has_call_markup, holds_a_call, read_call
from evenhand.data.chats.unread_calls import CallLedger, has_call_within, may_hold_calls, may_list_calls_made
from evenhand.data.values import reply_steps
from evenhand.judging.metrics.base import Metric, blank_score, column_in
from evenhand.judging.metrics.call_values import covers, differences, is_readable, normalised, result_faults, shown
from evenhand.judging.metrics.sent import ALSO_DONE, CALLS_IN_DOUBT
from evenhand.judging.results.scores import Score

MAX_EXPECTED = 1_000
MOST_NAMED = 5
_NAME = re.compile(r"\w+([.:/-]\w+)*")
_NEVER_A_RESULT = {*SILENT_KEYS, "state", "event", "role"}
_EXAMPLE = 'a list such as [{"name": "search", "arguments": {"city": "Oslo"}}], or [] if no tool should be called'


class ComparableCall(NamedTuple):
    """A tool call, in a form in which equal calls are equal whichever vendor wrote them."""

    name: str
    arguments: Any
    """It is None in an expected call that takes any arguments."""
    malformed: bool = False
    result: Any = None
    """What an expected call must return, if that matters."""
    ending: EndedCall | None = None
    """How a call that was made ended, if that matters and is known."""
    other_names: tuple[str, ...] = ()

    @classmethod
    def of(cls, call: ToolCallPart, *, keep_nulls: bool = False) -> "ComparableCall":
        arguments = normalised(json.loads(as_json(call.arguments)), keep_nulls)
        malformed = not (call.free_text or isinstance(arguments, dict))
        return cls(call.name or "a tool with no name", arguments, malformed, other_names=call.other_names)

    @property
    def key(self) -> str:
        """The name and arguments as JSON, which unlike Python tells true from 1."""
        return json.dumps([self.name, self.arguments], sort_keys=True)

    def __str__(self) -> str:
        return shorten(self.name + ("" if self.arguments is None else f"({as_text(self.arguments or '')})"), 120)


CallGroups = list[list[ComparableCall]]
"""Calls in the order in which they were made. Those in one group were made at once."""


class ToolCorrectness(Metric):
    """A metric that holds the tool calls that an agent made against `expected_tools`. It needs no judge.

    The score is the number of calls that match, over the number expected or the number made, whichever is greater.
    With no arguments it is `tool_correctness`.

    Args:
        ignore: Names or patterns, such as "get_*", of tools to leave out of both the expected and the made calls.
        allow_extra: Let other calls not count against, so that the score is the share of expected calls that were
            made. That is `tool_recall`.
        ordered: Count only calls that were made in the expected order. That is `tool_correctness_ordered`.
        partial_arguments: Let a call have more arguments than those expected, also inside an object. One that
            is expected to be null must still be null or absent.
    """

    needs_output = False
    threshold = 1.0  # One wrong call among many can be the one that does harm.

    @check_arguments
    def __init__(
        self,
        ignore: str | Sequence[str] = (),
        allow_extra: bool = False,
        ordered: bool = False,
        partial_arguments: bool = False,
    ) -> None:
        self.ignore = tuple(sorted({ignore} if isinstance(ignore, str) else set(ignore)))
        for pattern in self.ignore:
            if not pattern.strip() or "," in pattern:
                raise InputError(f"{pattern!r} is not the name of a tool to ignore. Give each name or pattern apart.")
        self.allow_extra = allow_extra
        self.ordered = ordered
        self.partial_arguments = partial_arguments
        self.name = "tool_recall" if allow_extra else "tool_correctness"
        if ordered:
            self.name += "_ordered"

    @property
    def version(self) -> str:
        if self.ignore or self.partial_arguments:
            return fingerprint("1", self.ignore, self.partial_arguments)
        return "1"

    @property
    def description(self) -> str:
        order = ", in the expected order" if self.ordered else ""
        others = "" if self.allow_extra else ", and no other call"
        ignored = f" Calls of {listed(self.ignore, 20)} do not count." if self.ignore else ""
        return f"The agent makes each expected tool call, with the expected arguments{order}{others}.{ignored}"

    @property
    def columns(self) -> tuple[str, ...]:
        return ("expected_tools",)

    def check(self, case: Case) -> None:
        self._expected(case)
        self._made(case)
        if doubt := case.metadata.get(CALLS_IN_DOUBT):
            raise InputError(f"{self.name} cannot tell which tools were called: {doubt}")

    def scores_anew(self, case: Case) -> bool:
        return self.ordered and any(len(group) > 1 for group in self._made(case))

    async def compute(self, case: Case) -> Score:
        wanted = self._without_ignored(self._expected(case))
        groups = [self._without_ignored(group) for group in self._made(case)]
        made = [call for group in groups for call in group]
        has_no_steps = _steps(case) is None
        if case.blank and has_no_steps and not groups:
            return blank_score(case)
        if not wanted and (not made or self.allow_extra):
            return Score(1.0, "No call was expected." if made else "No call was expected, and none was made.")

        # It needs NumPy and SciPy, which are slow to import, and which a script with other metrics does without.
        from evenhand.judging.metrics.matching import largest_matching, most_in_order

        matches = self._matches(wanted, made)
        matched = largest_matching(matches)
        used = set(matched.values())
        missing = [call for row, call in enumerate(wanted) if row not in matched]
        faults = self._differences(missing, [call for column, call in enumerate(made) if column not in used])
        right = len(matched)
        if self.ordered and (in_order := most_in_order(matches, [len(group) for group in groups])) < right:
            right = in_order
            faults.insert(0, f"Out of order: expected {_sequence(wanted)}, got {_sequence(made)}.")
        if not groups and has_no_steps:
            faults.insert(0, "There is no trajectory, and the output holds no call.")
        if len(faults) > MOST_NAMED:
            faults[MOST_NAMED - 1 :] = [f"And {len(faults) - MOST_NAMED + 1:,} more."]
        tally = f"{right:,} of {counted(len(wanted), 'expected call')} made." if wanted else "No call was expected."
        out_of = len(wanted) if self.allow_extra else max(len(wanted), len(made))
        return Score(right / out_of, " ".join([tally, *faults]))

    def calls_made(self, case: Case) -> list[ComparableCall]:
        """Return every call that a case holds, in order.

        Args:
            case: The case that is scored.
        """
        return [call for group in self._made(case) for call in group]

    def _without_ignored(self, calls: Sequence[ComparableCall]) -> list[ComparableCall]:
        return [call for call in calls if not self._ignores(call.name)]

    def _ignores(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.ignore)

    def _matches(self, wanted: Sequence[ComparableCall], made: Sequence[ComparableCall]) -> list[list[bool]]:
        """Return which of the calls that were made each expected call would accept."""
        made_keys = [call.key for call in made]
        table = []
        for expected in wanted:
            row = [call.name == expected.name and not call.malformed for call in made]
            key = expected.key
            namesakes = [] if expected.arguments is None else list(compress(range(len(made)), row))
            for column in namesakes:
                if self.partial_arguments:
                    row[column] = covers(made[column].arguments, expected.arguments)
                else:
                    row[column] = made_keys[column] == key
            table.append(row)
        return table

    def _differences(self, missing: Sequence[ComparableCall], spare: Sequence[ComparableCall]) -> list[str]:
        """Return a sentence for each call that is missing, has wrong arguments or should not have been made."""
        faults, left = list[str](), list(spare)
        for wanted in missing:
            # Only the first few are shown, so only those are worth the search for the nearest call.
            namesakes = [call for call in left if call.name == wanted.name][: None if len(faults) < MOST_NAMED else 1]
            if not namesakes:
                faults.append(f"Missing: {wanted}.")
                continue
            wrong = [self._faults(wanted, call) for call in namesakes]
            fewest = min(wrong, key=len)
            left.remove(namesakes[wrong.index(fewest)])
            faults.append(f"{shorten(wanted.name, 60)}: {listed(fewest, 4, 200)}.")
        return faults if self.allow_extra else faults + [f"Not expected: {call}." for call in left]

    def _faults(self, wanted: ComparableCall, made: ComparableCall) -> list[str]:
        return _wrong_arguments(wanted, made, self.partial_arguments)

    def _expected(self, case: Case) -> list[ComparableCall]:
        given = _column(case, "expected_tools")
        if not isinstance(given, list | tuple):
            found = "It is missing." if given is None else f"It is {shorten(as_text(given), 60)!r}."
            raise InputError(f"{self.name} needs `expected_tools`: {_EXAMPLE}. {found}")
        if len(given) > MAX_EXPECTED:
            raise InputError(f"`expected_tools` has {len(given):,} calls, over the limit of {MAX_EXPECTED:,}.")
        return [expected_call(place, each, keep_nulls=self.partial_arguments) for place, each in enumerate(given, 1)]

    def _made(self, case: Case) -> CallGroups:
        """Return the trajectory's calls, and then the output's unless the trajectory ends with them."""
        steps = _steps(case)
        if steps is None and case.output is None:
            raise InputError(f"{self.name} needs a `trajectory` or an `output`, and there is neither.")
        ledger = CallLedger()
        try:
            in_trajectory, in_output = self._evidence(steps, case)
            groups, last = self._groups(in_trajectory, ledger), self._groups(in_output, ledger)
        except InputError as error:
            raise InputError(f"{self.name} cannot tell which tools were called: {error}") from None
        if steps is None and not last:
            self._refuse_unread_column(case)
        made, made_last = ([call.key for group in each for call in group] for each in (groups, last))
        return groups if made[-len(made_last) :] == made_last else groups + last

    def _evidence(self, steps: Any, case: Case) -> tuple[Iterable[ChatStep], Iterable[ChatStep]]:
        """Return the trajectory's steps and the output's, in which to look for calls."""
        return parse_messages([] if steps is None else steps), _output_steps(structure_in(case.output))

    def _refuse_unread_column(self, case: Case) -> None:
        """Raise `InputError` if a case that seems to make no call has a column in which its calls could be."""
        for name, value in case.metadata.items():
            if may_list_calls_made(name, value):
                raise InputError(
                    f"{self.name} cannot tell which tools were called: there is no `trajectory`, and `{name}` could "
                    "hold calls. Give the steps as `trajectory`, or [] if there were none."
                )

    def _groups(self, steps: Iterable[ChatStep], ledger: CallLedger) -> CallGroups:
        """Return the calls in some steps, or raise `InputError` for a result whose call is not among them."""
        groups = []
        for step in steps:
            calls = _calls_in(step)
            if calls:
                groups.append([ComparableCall.of(call) for call in calls])
            if isinstance(step, DataStep) or calls or step.role == "assistant":
                ledger.add(calls)
            for result in step.results if isinstance(step, ChatMessage) else ():
                if not ledger.has_call_for(result) and not self._ignores(result.name or ""):
                    tool = shorten(result.name or "a tool", 60)
                    raise InputError(f"there is a result of {tool}, but its call is not on record. Add the call.")
        return groups


class SuccessfulCalls(ToolCorrectness):
    """The same metric, for which a call that ended in an error was not made.

    A call must also return any `result` that is expected. Where none is, its status must not be unknown.
    """

    _gives_benefit_of_doubt = False

    async def verdict(self, case: Case) -> Score | Unscored:
        """Return the score, unless it turns on a status or a result that is not known."""
        score = await self.compute(case)
        if score.score == 1:
            return score
        trusting = copy(self)
        trusting._gives_benefit_of_doubt = True
        if (await trusting.compute(case)).score == 1:
            pairs = product(self._expected(case), self.calls_made(case))
            doubts = (_doubt(wanted, made) for wanted, made in pairs if trusting._matches([wanted], [made])[0][0])
            causes = list(dict.fromkeys(filter(None, doubts)))[:MOST_NAMED]
            return Unscored(f"{self.name} cannot tell whether a call succeeded: {' Also, '.join(causes)}")
        failed = [str(ComparableCall.of(each.call)) for each in endings_in(case) if each.failed]
        return (
            Score(score.score, f"{score.reason} Ended in an error: {listed(failed, longest=120)}.") if failed else score
        )

    def _expected(self, case: Case) -> list[ComparableCall]:
        pairs = zip(super()._expected(case), _column(case, "expected_tools"), strict=True)
        return [call._replace(result=normalised(Keys(given).get("result"), keep_nulls=True)) for call, given in pairs]

    def _made(self, case: Case) -> CallGroups:
        groups = super()._made(case)
        for ending in endings_in(case):
            call = ComparableCall.of(ending.call)
            if group := next((each for each in groups if call in each), None):
                place = group.index(call)
                group[place : place + 1] = [] if ending.failed else [call._replace(ending=ending)]
        return groups

    def _matches(self, wanted: Sequence[ComparableCall], made: Sequence[ComparableCall]) -> list[list[bool]]:
        return [
            [fits and self._ends_as_expected(expected, call) for fits, call in zip(row, made, strict=True)]
            for expected, row in zip(wanted, super()._matches(wanted, made), strict=True)
        ]

    def _ends_as_expected(self, wanted: ComparableCall, made: ComparableCall) -> bool:
        return self._gives_benefit_of_doubt if _doubt(wanted, made) else not _wrong_ending(wanted, made)

    def _faults(self, wanted: ComparableCall, made: ComparableCall) -> list[str]:
        of_arguments = [] if wanted.arguments is None and not made.malformed else super()._faults(wanted, made)
        return of_arguments + _wrong_ending(wanted, made) or ["its result could be another call's"]

    def _evidence(self, steps: Any, case: Case) -> tuple[Iterable[ChatStep], Iterable[ChatStep]]:
        """A call that is only in a reply never ran. The trajectory of a conversation holds its replies too."""
        parsed = parse_messages([] if steps is None else steps)
        pairs = zip_longest(parsed, parsed[1:])
        return [step for step, following in pairs if not _is_reply(step, following, case)], ()


def endings_in(case: Case) -> list[EndedCall]:
    """Return how each call in a case's trajectory ended."""
    steps = _steps(case)
    later: list[ChatStep] = []
    for step in as_list(case.metadata.get(ALSO_DONE)):
        with suppress(InputError):
            later += parse_messages([step])
    return list(ended_calls(parse_messages([] if steps is None else steps), later))


def _wrong_ending(wanted: ComparableCall, made: ComparableCall) -> list[str]:
    """Return why a call is not known to have ended as expected. A result that is as expected settles any status."""
    if wanted.result is not None:
        return result_faults(made.ending.results if made.ending else (), wanted.result)
    status = made.ending.unknown_status if made.ending else None
    if status == ERROR_TEXT:
        return ["its result reads like an error"]
    return [] if status is None else [f"it has the status {shorten(repr(status), 60)}"]


def _doubt(wanted: ComparableCall, made: ComparableCall) -> str | None:
    """Return why it cannot be known whether a call ended as expected, and what to do, if it cannot."""
    if wanted.result is not None and made.ending and made.ending.is_mixed_up:
        return f"a result could be that of {made.name} or of another call. Give each call and result an id."
    if not _wrong_ending(wanted, made):
        return None
    if made.ending is None:
        return f"{made.name} is called in a message's text, so no result can be tied to it. Give the call as a step."
    if wanted.result is None:
        status = made.ending.unknown_status
        if status == ERROR_TEXT:
            text = shorten(" ".join(each.text for each in made.ending.results), 80)
            return (
                f"the result of {made.name} reads like an error: {text!r}. Expect its `result`, to say what is right."
            )
        advice = "If it did, give 'success'."
        if status == FAILED_RECORD:
            advice = "If the call failed, return an `error`. If it only found a record, put that under a key."
        return f"{made.name} has the status {shorten(repr(status), 60)}. {advice} Or expect its `result`."
    unread = [repr(key) for key in made.ending.call.details if folded(key) not in _NEVER_A_RESULT]
    if unread and not made.ending.results:
        return f"{made.name} has no result, unless that is under {listed(unread)}. Give it as 'result'."
    if is_readable(made.ending.results, wanted.result):
        return None
    text = shorten(" ".join(each.text for each in made.ending.results), 80)
    if text and not isinstance(wanted.result, str):
        return f"the result of {made.name} is not JSON: {text!r}. Give `result` as a text to find in it."
    return f"the result of {made.name} has an image or a file, which cannot be read."


def _is_reply(step: ChatStep, following: ChatStep | None, case: Case) -> bool:
    """Return whether a step is words that went to the user, with a call written in them."""
    if not isinstance(step, ChatMessage) or step.role != "assistant" or step.calls or step.results:
        return False
    if not has_call_markup(_words_of(step)):
        return False
    if following is None or (isinstance(following, ChatMessage) and following.role == "state"):
        return _words_of(step) in case.shown("output")
    if not isinstance(following, ChatMessage) or following.role != "user":
        return False
    return not following.results and "<tool_response>" not in _words_of(following)  # As Qwen gives a result.


def _words_of(message: ChatMessage) -> str:
    return "\n".join(part.text for part in message.parts if isinstance(part, TextPart)).strip()


def _column(case: Case, name: str) -> Any:
    return structure_in(case.column(column_in(case, name) or name))


def _steps(case: Case) -> Any:
    """Return the trajectory or, if that has no calls, those in a `tool_calls` or `tools_called` column."""
    beside = (_column(case, name) for name in ("tool_calls", "tools_called"))
    calls, steps = next((each for each in beside if isinstance(each, list)), None), _column(case, "trajectory")
    if calls is None or (steps is not None and makes_calls(as_list(steps))):
        return steps
    return [{"tool_calls": [each]} for each in calls]  # The column does not say which were made at once.


def _output_steps(output: Any) -> Iterator[ChatStep]:
    """Yield the messages and calls in an output. It may be any data, so what is neither is no cause for doubt."""
    if isinstance(output, str):
        output = {"role": "assistant", "content": output}
    is_content = isinstance(output, list) and not conversation_in(output)
    steps = (reply_steps(output) if is_content else None) or parse_messages(output)
    for step in steps:
        if isinstance(step, DataStep):
            if holds_a_call(step.value):
                yield step
        elif step.parts or not step.details or step.role == "assistant":
            yield step


def _calls_in(step: ChatStep) -> list[ToolCallPart]:
    """Return a step's calls, or raise `InputError` if it has something that was not understood and may be one."""
    if isinstance(step, DataStep):
        if name := _only_a_name(step.value):
            return [ToolCallPart(name)]
        if call := call_by_names(step.value):
            return [call]
        raise _could_be_a_call(step.value)
    if step.role in ("user", "system"):
        if step.calls:
            raise InputError(f"a {step.role} message calls a tool. If an agent wrote it, give it the role 'assistant'.")
        return []
    for key, value in step.details.items():
        # Further in, a message that has calls often keeps the provider's own copy of them.
        if may_hold_calls(key, value) or (step.role == "assistant" and not step.calls and has_call_within(value)):
            raise _could_be_a_call({key: value})
    for call in step.calls:
        if not call.name:
            raise InputError(f"a call names no tool: {shorten(as_text(call.given), 60)!r}. Give its 'name'.")
        strays = [
            key for key, value in call.details.items() if isinstance(value, dict) and folded(key) not in SILENT_KEYS
        ]
        if call.given is None and strays:
            raise InputError(
                f"a call has {strays[0]!r} and no 'arguments'. If those are its arguments, rename the key."
            )
    return _written_calls(step) if step.role == "assistant" and not step.calls else step.calls


def _written_calls(message: ChatMessage) -> list[ToolCallPart]:
    """Return the calls in a message's text. One in its reasoning was only considered, if the message goes on."""
    match message.parts:
        case [*_, ReasoningPart(thought)] if has_call_markup(thought):
            raise InputError("a message ends within reasoning that holds a tool call, which may have been run.")
    return [call for part in message.parts if isinstance(part, TextPart) for call in calls_in_text(part.text)]


def _could_be_a_call(value: Any) -> InputError:
    return InputError(
        f"{shorten(as_text(value), 60)!r} in the trajectory is of no known shape, so it could be a call. "
        'Give messages, or calls such as {"name": "search", "arguments": {}}.'
    )


def _only_a_name(value: Any) -> str | None:
    """Return the tool's name, if a step is nothing but that."""
    keys = Keys(value)
    name = value if isinstance(value, str) else keys.take("name", "tool")
    return name if isinstance(name, str) and _NAME.fullmatch(name) and not keys.rest() else None


def expected_call(place: int, given: Any, *, keep_nulls: bool = False) -> ComparableCall:
    keys = Keys({"name": given} if isinstance(given, str) else given)
    call = next(part for part in read_call(keys) if isinstance(part, ToolCallPart))
    read = ComparableCall.of(call, keep_nulls=keep_nulls)
    if not (call.name and _NAME.fullmatch(call.name.replace(" ", "_"))):
        fault = "has no tool's name"
    elif read.malformed:
        fault = "has arguments that are not an object"
    elif call.given is None and (strays := sorted(call.details.keys() - {"description", "reasoning"})):
        # A slip in the key would let any arguments pass.
        fault = f"has {listed(map(repr, strays))} and no 'arguments'"
    else:
        return read._replace(arguments=None) if call.given is None else read
    raise InputError(f"Call {place} of `expected_tools`, {shorten(as_text(given), 60)}, {fault}. Give {_EXAMPLE}.")


def _wrong_arguments(wanted: ComparableCall, made: ComparableCall, partial: bool) -> list[str]:
    if made.malformed:
        return [f"its arguments cannot be parsed as a JSON object: {shorten(as_text(made.arguments), 80)}"]
    if not (isinstance(wanted.arguments, dict) and isinstance(made.arguments, dict)):
        return [f"its input is {shown(made.arguments)}, not {shown(wanted.arguments)}"]
    return differences(made.arguments, wanted.arguments, partial=partial)


def _sequence(calls: Sequence[ComparableCall]) -> str:
    """Return calls as a list of names, with their arguments where the names alone would not show the order."""
    alike = len({call.name for call in calls}) < len(calls)
    return shorten(", ".join(str(call) if alike else call.name for call in calls), 300)
