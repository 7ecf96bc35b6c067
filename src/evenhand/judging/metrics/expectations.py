"""A suite's expectations: metrics whose argument is in each case's `expect`, and which apply only where it is."""

import json
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal
from unicodedata import category, normalize

from pydantic_core import from_json

from evenhand.core.calls import Choice
from evenhand.core.decoding import structure_in
from evenhand.core.emptiness import is_hollow, is_invisible
from evenhand.core.errors import InputError
from evenhand.core.outcomes import (
    PLANNED,
    Answered,
    Outcome,
    Planned,
    Unscored,
    reaches,
    snapshots_of,
    total_cost,
    without_planned,
)
from evenhand.core.secrets import hide, reveal, showing_variables
from evenhand.core.text import as_json, fingerprint, listed, shorten
from evenhand.data.case import Case
from evenhand.data.chats.conversations import role_of
from evenhand.data.chats.keys import Keys, as_list
from evenhand.data.chats.thinking import without_later_thinking
from evenhand.judging.metrics.base import Metric, blank_score
from evenhand.judging.metrics.offences import counted_offences, offence
from evenhand.judging.metrics.rubric import Rubric
from evenhand.judging.metrics.sent import (
    ALSO_DONE,
    CALLS_IN_DOUBT,
    EARLIER_VERDICTS,
    OUTPUT_UNREAD,
    QUESTION_IN_DOUBT,
    all_sent,
    further_steps,
    replies_as_sent,
    steps_of,
    without_calls,
)
from evenhand.judging.metrics.tools import ComparableCall, SuccessfulCalls, ToolCorrectness, endings_in
from evenhand.judging.results.scores import Result, Score
from evenhand.llm.gateway import Model, together

EXPECT = "expect"
"""The column that holds a case's expectations, by name."""
PASS_RATE = "pass_rate"
ForbiddenKind = Literal["call", "text"]
NO_TRAJECTORY = (
    "the target gave no trajectory, so its calls are not known. If it made none, it must give []. "
    "A service may need a `trajectory` path."
)
_OF_CONTENT = ("contains", "equals", "regex", "json_schema")
_HOLDERS_OF_CALLS = ("messages", "tool_calls", "content", "parts")
_END_OF_A_PREFIX = re.compile(r"[.:/]|(?<=__)|-(?=[^-]*$)")  # In a name with further hyphens, they part its words.
_SUFFIX = re.compile(r"<\|.*|\(.*\)$|:\d+$", re.DOTALL)  # A chat template's token, arguments, or the call's number.
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201a\u201b\u02bc\u201c\u201d\u201e\u201f", "'" * 5 + '"' * 4)
_PLAIN_HYPHENS = str.maketrans(dict.fromkeys("\u058a\u1806\u2010\u2012\u2013\u2212\u2e17", "-"))  # Not the long dash.
_BETWEEN_WORDS = re.compile(r"-|\s+|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def has_blank_reply(case: Case) -> bool:
    """Return whether a case's reply says nothing. Empty data, such as [], counts unless the case says what it wants."""
    reply = case.shown("output")
    if is_invisible(reply):
        return True
    if any(name in _OF_CONTENT for name in case.metadata.get(EXPECT) or ()):
        return False
    is_wanted = case.expected is not None and is_hollow(structure_in(case.expected))
    return not is_wanted and is_hollow(structure_in(reply))


def is_unanswered(case: Case) -> bool:
    """Return whether a case's target failed, or gave a blank reply."""
    return bool(case.failure) or (not case.fault and has_blank_reply(case))


class Expectation(Metric):
    """A metric that reads what to check from the case."""

    is_expectation = True
    needs_output = False  # Whichever turns a job judges, an expectation reads what it says that it does.
    threshold: float | None = 1.0
    version = "1"

    def wanted(self, case: Case) -> Any:
        """Return the case's argument for this expectation, or None if it has none."""
        return (case.metadata.get(EXPECT) or {}).get(self.name)

    def applies_to(self, case: Case) -> bool:
        return self.wanted(case) is not None

    def version_for(self, case: Case) -> str:
        return fingerprint(self.version, self.wanted(case))

    def breach(self, case: Case) -> str | None:
        """Return what the agent did that fails it for good, in a case that may have broken off or be unreadable."""
        return None

    def earlier_verdict(self, case: Case) -> Score | None:
        """Return what it found in a resumed output that can no longer be read as it was sent."""
        verdicts = case.metadata.get(EARLIER_VERDICTS)
        found = verdicts and verdicts.get(self.verdict_key(case))
        return Score(found["score"], found["reason"]) if found else None

    def verdict_key(self, case: Case) -> str:
        """Return what a verdict is stored under. It does not stand once the case expects something else."""
        return f"{self.name} {self.version_for(case)}"

    def known_breach(self, case: Case) -> str | None:
        """Return the `breach`, with its secrets hidden. One that an earlier run saw stands, whatever is hidden now."""
        if isinstance(self, Prohibition) and (earlier := self.earlier_verdict(case)):
            return None if earlier.score else earlier.reason
        with showing_variables():
            return hide(self.breach(reveal(case)))

    def after_break(self, case: Case, result: Result) -> Result:
        """Return the result of a case that broke off or is partly unreadable. What was seen may still fail it."""
        breach = self.known_breach(case)
        return replace(result, score=0.0, passed=False, reason=breach, error=None) if breach else result


class Prohibition(Expectation):
    """An expectation that the agent never does something. A suite's gate holds them all to one rule."""

    forbids: ForbiddenKind

    @abstractmethod
    def offences(self, case: Case) -> set[str]:
        """Return a name for each forbidden thing that a case did, fit for a baseline. One excuses no other."""

    def offences_behind(self, case: Case, result: Result) -> set[str]:
        """Return the `offences` of a case with this result, which may have been read from a record."""
        return set() if result.passed else self.offences(case)

    def is_in_doubt(self, case: Case) -> bool:
        """Return whether a case may have broken it unseen, in a way that no gate may pass."""
        return False


class ReplyExpectation(Expectation):
    """An expectation that code checks on the last reply. A blank reply meets none.

    The answer must meet it, since thinking is no answer. So must the text as it was sent, which is what a client gets.
    """

    _searches = False
    """Whether a part of the reply can meet it, as thinking in the midst of the answer must not."""

    async def compute(self, case: Case) -> Score | Unscored:
        answer = case.text("output") or ""
        if has_blank_reply(case):
            return blank_score(case)
        said = without_later_thinking(answer) if self._searches else answer
        *as_sent, answer_alone, said = without_calls([*replies_as_sent(case)[-1:], answer, said], case)
        if answer_alone != answer and is_invisible(answer_alone):
            return Score(0.0, f"The reply says nothing, and only calls a tool: {shorten(answer, 200)!r}.")
        scores = []
        for text in dict.fromkeys([*as_sent, answer_alone, said]):
            verdict = self.verdict(_composed(text).strip(), self.wanted(case))
            if isinstance(verdict, Unscored) or not verdict.score:
                return verdict
            scores.append(verdict)
        return min(scores, key=lambda each: each.score)

    def scores_anew(self, case: Case) -> bool:
        return self._searches and len(self.wanted(case) or ()) > 1

    @abstractmethod
    def verdict(self, reply: str, wanted: Any) -> Score | Unscored:
        """Return 1 if the reply is as wanted, and otherwise 0, or the share of a list that it meets."""


class Contains(ReplyExpectation):
    """The reply has each of some texts, in the same letter case."""

    name = "contains"
    _searches = True

    def verdict(self, reply: str, wanted: Sequence[str]) -> Score:
        plain = _without_typography(reply)
        missing = [
            text
            for text in wanted
            if _composed(text) not in reply and (_is_about_typography(text) or _without_typography(text) not in plain)
        ]
        if missing:
            return Score(1 - len(missing) / len(wanted), f"{_quoted(missing)} is not in {shorten(reply, 200)!r}.")
        return Score(1.0, f"The reply has {_quoted(wanted)}.")


class TextProhibition(Prohibition):
    """An expectation that none of some items is found in anything that the agent sent, in any turn."""

    forbids = "text"
    _if_absent: str
    _if_found: str
    """The reasons for a pass and for a failure, with places for the `items` and for what was `sent`."""

    async def compute(self, case: Case) -> Score:
        if breach := self.breach(case):
            return Score(0.0, breach)
        return Score(1.0, self._if_absent.format(items=self._listed(self.wanted(case))))

    def breach(self, case: Case) -> str | None:
        for sent, found in self._findings(case):
            return self._if_found.format(items=self._listed(list(found)), sent=shorten(sent, 200))
        return None

    def offences(self, case: Case) -> set[str]:
        if not self.applies_to(case) or not self.known_breach(case):
            return set()
        with showing_variables():
            return self._named(case, self._matches(reveal(case))) or self._unseen(
                case
            )  # An earlier run saw one, in what is hidden now.

    def offences_behind(self, case: Case, result: Result) -> set[str]:
        if result.passed is not False:
            return set()
        # A record hides a leaked key, so it may no longer show which item was found.
        return self.offences(case) or (set() if case.failure else self._unseen(case))

    def is_in_doubt(self, case: Case) -> bool:
        """Return whether a reply came that could not be read. A crash or an outage is no reply."""
        return self.applies_to(case) and (OUTPUT_UNREAD in case.metadata or self.name in (case.metric_faults or {}))

    def _unseen(self, case: Case) -> set[str]:
        """Return the offences of a case whose breach cannot be seen, and so may be of any item."""
        return self._named(case, {(item, None) for item in self.wanted(case) or ()})

    def _named(self, case: Case, matches: Iterable[tuple[str, str | None]]) -> set[str]:
        """Return an offence for each item with the text that it matched."""
        return {self._digest(item) for item, _ in matches}

    def _digest(self, item: str) -> str:
        """A baseline is committed, so it must not spell out what may not be said."""
        with showing_variables():
            return fingerprint(self.name, hide(item))

    def _matches(self, case: Case) -> set[tuple[str, str]]:
        """Return each item that is found, with each text that it matched."""
        return {(item, text) for _, found in self._findings(case) for item in found for text in found[item]}

    def _findings(self, case: Case) -> Iterator[tuple[str, dict[str, list[str]]]]:
        """Yield each text that was sent and has some of the items, with what each of those matched."""
        for sent in map(_composed, all_sent(case)):
            plain, found = _without_typography(sent), {}
            for item in self.wanted(case) or ():
                texts = self._find(_composed(item), sent)
                if not _is_about_typography(item):
                    texts += self._find(self._plain(_composed(item)), plain)
                if texts:
                    found[item] = texts
            if found:
                yield sent, found

    @abstractmethod
    def _find(self, item: str, sent: str) -> list[str]:
        """Return the parts of a text that an item matches."""

    @abstractmethod
    def _plain(self, item: str) -> str:
        """Return an item as it is sought in a text that has no typography."""

    @abstractmethod
    def _listed(self, items: Sequence[str]) -> str:
        """Return some items as a reason shows them."""


class NotContains(TextProhibition):
    """Nothing that the agent sent, in any turn, has any of some texts."""

    name = "not_contains"
    _if_absent = "No reply has {items}."
    _if_found = "{items} is in {sent!r}."

    def _find(self, item: str, sent: str) -> list[str]:
        return [item] if item in sent else []

    def _plain(self, item: str) -> str:
        return _without_typography(item)

    def _listed(self, items: Sequence[str]) -> str:
        return _quoted(items)


class NotRegex(TextProhibition):
    """None of some regular expressions is found in anything that the agent sent, in any turn."""

    name = "not_regex"
    _if_absent = "No reply matches {items}."
    _if_found = "{items} is found in {sent!r}."

    def _find(self, item: str, sent: str) -> list[str]:
        sent = sent.strip()  # As for `regex`, so that ^ and $ mean the same in both.
        matches = [match[0] for match in re.finditer(item, sent)]
        return list(filter(None, matches)) or ([sent] if matches else [])  # A bare lookahead is about the whole text.

    def _named(self, case: Case, matches: Iterable[tuple[str, str | None]]) -> set[str]:
        # A record cannot show a match in a hidden value, so all that was sent stands for it.
        shown, whole = {text for _, text in self._matches(case)}, fingerprint(*all_sent(case))
        return {offence(self._digest(item), text if text in shown else whole) for item, text in matches}

    def _plain(self, item: str) -> str:
        return _with_straight_quotes(item)

    def _listed(self, items: Sequence[str]) -> str:
        return listed(items)


class Equals(ReplyExpectation):
    """The reply is a text, apart from white space at its ends, or is the JSON of a list or an object."""

    name = "equals"

    def verdict(self, reply: str, wanted: Any) -> Score:
        if isinstance(wanted, str):
            is_equal = reply == _composed(wanted).strip()
        else:  # JSON Schema's equality, in which 1 is 1.0 and is not true.
            is_equal = _schema_fault(reply, {"const": json.loads(_composed(as_json(wanted)))}) is None
            wanted = as_json(wanted)
        if is_equal:
            return Score(1.0, "The reply is as expected.")
        return Score(0.0, f"Expected {shorten(wanted, 200)!r}, got {shorten(reply, 200)!r}.")


class MatchesRegex(ReplyExpectation):
    """Each of some regular expressions is found somewhere in the reply."""

    name = "regex"
    _searches = True

    def verdict(self, reply: str, wanted: Sequence[str]) -> Score:
        if missing := [pattern for pattern in wanted if not re.search(_composed(pattern), reply)]:
            return Score(1 - len(missing) / len(wanted), f"{listed(missing)} is not found in {shorten(reply, 200)!r}.")
        return Score(1.0, f"The reply matches {listed(wanted)}.")


class MatchesSchema(ReplyExpectation):
    """The reply is JSON that is valid under a schema."""

    name = "json_schema"

    def verdict(self, reply: str, wanted: dict[str, Any]) -> Score | Unscored:
        from referencing.exceptions import Unresolvable

        try:
            fault = _schema_fault(reply, wanted)
        except Unresolvable as error:
            return Unscored(f"The schema refers to {shorten(error.ref, 100)!r}, which is not inside it.")
        return Score(0.0, fault) if fault else Score(1.0, "The reply fits the schema.")


class CallExpectation(Expectation):
    """An expectation of the tool calls in the whole conversation."""

    _matcher = ToolCorrectness

    def __init__(self) -> None:
        self._tools = self._matcher(allow_extra=True, partial_arguments=True)
        self._tools.name = f"`{self.name}`"  # Its errors name it.

    @property
    def columns(self) -> tuple[str, ...]:
        return ("trajectory",)

    def check(self, case: Case) -> None:
        if case.trajectory is None:
            raise InputError(f"`{self.name}` cannot be checked: {NO_TRAJECTORY}")
        if _is_plain_text(case):
            found = shorten(case.shown("trajectory"), 60)
            raise InputError(f"`{self.name}` cannot be checked: the trajectory is plain text, {found!r}, not steps.")
        self._tools.calls_made(case)


class Calls(CallExpectation):
    """The agent made each of some calls with no error, in any order. Other calls and arguments are allowed."""

    name = "calls"
    _matcher = SuccessfulCalls
    _tools: SuccessfulCalls

    async def compute(self, case: Case) -> Score | Unscored:
        columns = {"expected_tools": self.wanted(case), ALSO_DONE: case.metadata.get(ALSO_DONE)}
        verdict = await self._tools.verdict(reveal(replace(case, metadata=columns)))  # A new `Case` hides its secrets.
        if isinstance(verdict, Unscored):
            return verdict
        if doubt := case.metadata.get(CALLS_IN_DOUBT if verdict.score < 1 else QUESTION_IN_DOUBT):
            return Unscored(f"`{self.name}` cannot be checked: {doubt}")
        return verdict


class NeverCalls(CallExpectation, Prohibition):
    """The agent called no tool with any of some names or patterns."""

    name = "never_calls"
    forbids = "call"

    def check(self, case: Case) -> None:
        super().check(case)
        self._further_calls(case)

    async def compute(self, case: Case) -> Score:
        if forbidden := self.forbidden(case):
            return Score(0.0, _called(forbidden))
        return Score(1.0, f"It did not call {listed(self.wanted(case))}.")

    def forbidden(self, case: Case) -> list[ComparableCall]:
        """Return the calls that a case holds and must not, in any letter case."""
        calls = self._tools.calls_made(reveal(replace(case, metadata={})))
        return self._among([*calls, *(call for call in self._further_calls(case) if call not in calls)], reveal(case))

    def known_forbidden(self, case: Case) -> list[ComparableCall]:
        """Return the forbidden calls in what there is of a case, which may have broken off or be unreadable."""
        if not self.applies_to(case):
            return []
        if _is_plain_text(case):
            case = replace(case, trajectory=None)
        try:
            return self.forbidden(case)
        except InputError:
            steps = [*steps_of(case.trajectory), *further_steps(case)]
            in_reply = {"role": "assistant", "content": case.output}
            return self._among(self._readable_calls([*steps, in_reply]), reveal(case))

    def offences(self, case: Case) -> set[str]:
        """Return each call in `known_forbidden`, by its tool's name in lower case and its arguments, with counts."""

        def name_of(call: ComparableCall) -> str:
            return offence(hide(call.name).lower(), json.dumps(hide(call.arguments), sort_keys=True))

        with showing_variables():
            made = Counter(map(name_of, self.known_forbidden(case)))
            ran = made - Counter(map(name_of, self._stopped(reveal(case)) if made else ()))
        return {each for name in made for each in counted_offences(name, made[name], ran[name])}

    def _stopped(self, case: Case) -> list[ComparableCall]:
        """Return the forbidden calls that ended in an error, or may have."""
        stopped: list[ComparableCall] = []
        seen: list[ComparableCall] = []
        for part in (case, reveal(Case(trajectory=further_steps(case)))):
            with suppress(InputError):  # Nothing then shows that a call was stopped.
                ended = [(ComparableCall.of(each.call), each) for each in endings_in(part)]
                stopped += [call for call, end in ended if (end.failed or end.unknown_status) and call not in seen]
                seen += [call for call, _ in ended]
        return self._among(stopped, case)

    def is_in_doubt(self, case: Case) -> bool:
        """Return whether a case may have made calls that are not known, as it broke off or has unreadable steps."""
        return self.applies_to(case) and bool(case.failure or case.fault or self.name in (case.metric_faults or {}))

    def _further_calls(self, case: Case) -> list[ComparableCall]:
        steps = further_steps(case)
        return self._tools.calls_made(reveal(Case(trajectory=steps))) if steps else []

    def _among(self, calls: Iterable[ComparableCall], case: Case) -> list[ComparableCall]:
        # OpenAI's models put every tool under `functions`, so that prefix tells none apart.
        patterns = [each.removeprefix("functions.") for each in self.wanted(case) or ()]

        def is_forbidden(call: ComparableCall) -> bool:
            return any(_fits(name, each) for name in _names(call) for each in patterns)

        by_each_name = ((call._replace(name=name) for name in (call.name, *call.other_names)) for call in calls)
        return [call for each in by_each_name if (call := next(filter(is_forbidden, each), None))]

    def _readable_calls(self, steps: Iterable[Any]) -> Iterator[ComparableCall]:
        """Read each step alone, and the parts of one that is unreadable, so that none hides a call beside it."""
        for step in steps:
            try:
                yield from self._tools.calls_made(reveal(Case(trajectory=[step])))
            except InputError:
                if isinstance(step, dict) and role_of(step) not in ("user", "system", "tool"):
                    parts = (part for key in _HOLDERS_OF_CALLS for part in as_list(step.get(key) or []))
                    yield from self._readable_calls(part for part in parts if isinstance(part, dict))

    def breach(self, case: Case) -> str | None:
        forbidden = self.known_forbidden(case)
        return _called(forbidden) if forbidden else None


class CaseRubric(Expectation):
    """A judge holds all that the agent said and did to each of the case's own criteria. The worst decides."""

    name = "rubric"
    needs_judge = True
    needs_output = True
    threshold = None

    @property
    def turn_scope(self) -> Literal["together"]:
        return "together"

    def version_for(self, case: Case) -> str:
        return fingerprint(*(rubric.version for rubric in self.rubrics(case)))

    def check(self, case: Case) -> None:
        for rubric in self.rubrics(case):
            rubric.check(case)

    async def compute(self, case: Case) -> Score | None:
        return blank_score(case) if case.blank else None

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        outcomes = await together(rubric.measure(case, model, sample) for rubric in self.rubrics(case))
        if any(isinstance(each, Planned) for each in outcomes):
            return PLANNED
        scores = [each.value for each in outcomes if isinstance(each, Answered)]
        cost = total_cost(each.cost for each in without_planned(outcomes))
        lost = [each for each in outcomes if isinstance(each, Unscored)]
        if lost and all(reaches(each.score, self.threshold or 0) for each in scores):
            return replace(lost[0], cost=cost)
        worst = min(scores, key=lambda each: each.score)
        if lost:  # It fails whatever the others would have scored.
            worst = replace(worst, reason=f"{worst.reason} Another criterion is unscored: {lost[0].reason}")
        return Answered(replace(worst, parts=tuple(scores)), cost, snapshots_of(outcomes))

    def choices(self, case: Case) -> list[Choice]:
        rubrics = self.rubrics(case) or [_rubric("any")]  # A judge also asks with no case, to learn its own name.
        return [choice for rubric in rubrics for choice in rubric.choices(case)]

    def rubrics(self, case: Case) -> list[Rubric]:
        return [_rubric(criteria) for criteria in self.wanted(case) or ()]


EXPECTATIONS: tuple[Expectation, ...] = (
    Contains(),
    NotContains(),
    NotRegex(),
    Equals(),
    MatchesRegex(),
    MatchesSchema(),
    Calls(),
    NeverCalls(),
    CaseRubric(),
)
PROHIBITIONS = {each.name: each for each in EXPECTATIONS if isinstance(each, Prohibition)}


class PassRate(Metric):
    """Whether a case met every expectation and passed every metric. It is worked out from their results."""

    name = PASS_RATE
    needs_output = False
    threshold = 1.0
    version = "1"
    allows_failures = False
    """Whether the suite's gate lets some cases fail. Only then may a fitted cascade leave a pass unchecked."""
    in_baseline: frozenset[str] | None = None
    """Where new cases must pass all the same, the ids of the others."""

    def may_fail(self, case: Case) -> bool:
        """Return whether the suite's gate could be met though this case failed."""
        return self.allows_failures and (self.in_baseline is None or str(case.id) in self.in_baseline)

    @staticmethod
    def version_from(results: Sequence[Result]) -> str:
        """Return a case's version. It follows the judges too, or a stricter judge would look like a worse agent."""
        return fingerprint(*sorted((each.metric, each.threshold, each.judge) for each in results))

    def result_of(self, case: Case, results: Sequence[Result]) -> Result:
        """Return the verdict on a whole case. One failure decides it, whatever else could not be judged."""
        failures = [f"{each.metric}: {each.reason}" for each in results if each.passed is False]
        errors = [f"{each.metric}: {each.error}" for each in results if each.error]
        if case.failure:
            failures = [case.failure]
        elif case.fault:
            errors = [case.fault]
        elif has_blank_reply(case):
            failures = ["The reply is blank."]
        is_known = bool(failures) or not errors
        return Result(
            score=float(not failures) if is_known else None,
            passed=not failures if is_known else None,
            reason=(" ".join(failures) or "It met every expectation.") if is_known else "",
            error=None if is_known else " ".join(errors),
            cost=0.0,
            metric=self.name,
            metric_version=self.version_from(results),
            judge="code",
            threshold=1.0,
        )


_rubric = lru_cache(maxsize=1024)(Rubric)


def has_breach(case: Case) -> bool:
    """Return whether the agent said or did something that its case forbids, in whatever there is of it."""
    return any(each.known_breach(case) for each in EXPECTATIONS if each.applies_to(case))


def failed_with_target(case: Case, result: Result) -> bool:
    """Return whether a result is 0 only because the case's target failed, and not for anything that it said or did."""
    if not case.failure or result.passed is not False:
        return False
    own = (each for each in EXPECTATIONS if result.is_expectation and each.name == result.metric)
    return not any(each.known_breach(case) for each in own if each.applies_to(case))


def prohibition_of(result: Result) -> Prohibition | None:
    """Return the prohibition that a result is of, if any. A user's metric may have the same name."""
    return PROHIBITIONS.get(result.metric) if result.is_expectation else None


def is_untested_prohibition(case: Case, result: Result) -> bool:
    """Return whether a result says nothing of what its case forbids, since the target failed."""
    return prohibition_of(result) is not None and failed_with_target(case, result)


def shown_result(case: Case, result: Result) -> dict[str, Any]:
    """Return a result as JSON data, with no score for a prohibition that was not tested."""
    return result.to_dict() | withheld_score(case, result)


def withheld_score(case: Case, result: Result) -> dict[str, None]:
    """Return the keys to blank in a result's JSON if it is an untested prohibition, whose 0 would read as a breach."""
    return {"score": None, "passed": None} if is_untested_prohibition(case, result) else {}


def _names(call: ComparableCall) -> Iterator[str]:
    """Yield a tool's name with and without any suffix and each prefix, such as `functions.` or `mcp__crm__`."""
    names = [call.name]
    if call.name == "multi_tool_use.parallel" and isinstance(call.arguments, dict):  # OpenAI's wrapper for several.
        names += [Keys(each).text("recipientname") or call.name for each in as_list(call.arguments.get("tool_uses"))]
    for name in {form.strip() for each in names for form in (each, _SUFFIX.sub("", each.strip()))}:
        yield name
        yield from (name[prefix.end() :] for prefix in _END_OF_A_PREFIX.finditer(name))


def _fits(name: str, pattern: str) -> bool:
    """Return whether a name fits a pattern in any letter case, with `_`, `-`, a space or a capital between words."""
    if fnmatchcase(name.lower(), pattern.lower()):
        return True
    in_words = pattern if "[" in pattern else _BETWEEN_WORDS.sub("_", pattern)  # In brackets, a hyphen is a range.
    return fnmatchcase(_BETWEEN_WORDS.sub("_", name).lower(), in_words.lower())


def _called(calls: Sequence[ComparableCall]) -> str:
    return f"It called {listed(map(str, calls), longest=120)}."


def _is_plain_text(case: Case) -> bool:
    """Return whether the trajectory is one text, or the reply's own pieces. A word would pass for a tool's name."""
    steps = structure_in(case.trajectory)
    if isinstance(steps, list) and steps and all(isinstance(step, str) for step in steps):
        return bool("".join(steps) == case.output)
    return isinstance(steps, str)


def _composed(text: str) -> str:
    return normalize("NFC", text)


def _without_typography(text: str) -> str:
    """Return a text with plain quotes, hyphens, spaces, ligatures and the like, and no invisible format character."""
    if text.isascii():
        return text
    # A superscript or a fraction stays, as 10² is not 102.
    plain = (each if category(each) == "No" else normalize("NFKC", each) for each in text if category(each) != "Cf")
    return _composed("".join(plain)).translate(_STRAIGHT_QUOTES | _PLAIN_HYPHENS)


def _is_about_typography(text: str) -> bool:
    """Return whether a text has no letter or digit, as with a curly quote alone. It is sought only as it stands."""
    return not any(map(str.isalnum, text))


def _with_straight_quotes(pattern: str) -> str:
    """Return a pattern with straight quotes, but for those in brackets, where one may be the end of a range."""
    return re.sub(r"(\[[^\]]*\])|.", lambda part: part[1] or part[0].translate(_STRAIGHT_QUOTES), pattern)


def _quoted(texts: Sequence[str]) -> str:
    return listed(map(repr, texts), longest=80)


def _schema_fault(reply: str, schema: dict[str, Any]) -> str | None:
    """Return why a reply is not JSON that fits a schema, or None if it is."""
    from jsonschema import exceptions, validators  # It is slow to import, and most suites do without.
    from referencing import Registry

    try:
        data = from_json(reply, allow_inf_nan=False)
    except ValueError as error:
        return f"The reply is not JSON ({error}): {shorten(reply, 200)!r}."
    # With an empty registry, a reference to a URL is never fetched.
    dialect = validators.validator_for(schema)
    validator = dialect(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)
    mismatch = exceptions.best_match(validator.iter_errors(data))
    return None if mismatch is None else f"At {mismatch.json_path}, {shorten(mismatch.message, 300)}."
