"""Judging every turn of a conversation: the case that each turn makes, and one result from all of theirs."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.defaults import Turns
from evenhand.core.errors import InputError
from evenhand.core.outcomes import snapshots_of, total_cost
from evenhand.core.text import counted, listed, shorten
from evenhand.data.case import Case
from evenhand.data.chats.conversations import (
    conversation_in,
    is_conversation,
    last_turn,
    place_of_output,
    role_of,
    speaks,
    split_conversation,
    split_prompt,
    turns_in,
)
from evenhand.data.chats.keys import as_list
from evenhand.data.values import is_transcript, readable
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.trajectories import tool_evidence
from evenhand.judging.results.scores import Result


def with_turns(metric: Metric, turns: Turns, *, of_targets: bool = False) -> Metric:
    """Return a copy of a metric that judges the last turn of a conversation, or all of them.

    With `of_targets`, the turns in a case's input are left alone. They are the question's, and no target wrote them.
    """
    changed = copy(metric)
    changed.turns = turns
    changed.judges_input_turns = not of_targets
    return changed


def check_turns(metric: Metric, case: Case) -> None:
    """Raise `InputError` if a metric cannot score a case or, where it is to judge all the turns, one of those."""
    if metric.is_expectation and not metric.applies_to(case):
        return
    cases = turn_cases(metric, case)
    for number, turn in enumerate(cases, 1):
        try:
            metric.precheck(turn)
        except InputError as error:
            if len(cases) == 1:
                raise
            raise InputError(f"turn {number}: {error}") from None


def turns_judged(metric: Metric, case: Case) -> Turns | None:
    """Return which turns of a case a metric judges, or None where there is no choice or nothing is left out."""
    if metric.turns is None or not metric.needs_output:
        return None
    if _judges_all_turns(metric, case):
        return "all"
    if case.trajectory is None and isinstance(case.output, str) and not isinstance(case.input, list):
        return None
    if is_transcript(case.output):
        return None  # The judge reads all of it as the output.
    return "last" if sum(map(speaks, _whole_conversation(metric, case))) > 1 else None


def turn_cases(metric: Metric, case: Case) -> list[Case]:
    """Return the cases to judge: one for each turn in which the assistant says anything, or else the case itself."""
    if not _judges_all_turns(metric, case) or case.fault or case.failure:
        return [case]
    messages = _whole_conversation(metric, case)
    turns = turns_in(messages)
    spoken = [turn for turn in turns if any(speaks(messages[place]) for place in turn)]
    has_one_output = case.output is not None and not (conversation_in(case.output) and len(messages) > 1)
    if not turns or (has_one_output and sum(map(speaks, messages)) <= 1 and spoken in ([], turns[-1:])):
        return [case]
    if turns[-1] not in spoken:
        spoken.append(turns[-1])  # To end on a blank or on a call is judged, as it is without `turns`.

    shared = case
    if "context" in metric.requires and case.context is None and tool_evidence(case):
        shared = replace(case, context=[])  # Before the first result there is no evidence, which is no fault.
    if metric.turn_scope == "together":
        whole = range(spoken[0].start, len(messages))
        return [_case_of_turn(shared, messages, whole)]
    cases = [_case_of_turn(shared, messages, turn) for turn in spoken]
    if has_one_output and sum(speaks(messages[place]) for place in spoken[-1]) <= 1:
        cases[-1] = case  # The very request that is made without `turns`, so the cache has it.
    if "input" in metric.requires and len(cases) > 1 and not cases[0].input:
        del cases[0]  # An opening greeting answers nothing.
    # The reference is for the last answer.
    return [*(replace(each, expected=None) for each in cases[:-1]), cases[-1]]


def _judges_all_turns(metric: Metric, case: Case) -> bool:
    if metric.turns != "all" and (metric.reads_transcripts or not is_transcript(case.output)):
        return False
    return metric.turn_scope != "last"


def _whole_conversation(metric: Metric, case: Case) -> list[Any]:
    """Return all of a case's messages, wherever they are: in its input, its trajectory or its output."""
    in_output = conversation_in(case.output)
    steps = conversation_in(case.trajectory) or []
    if in_output and (len(in_output) > 1 or not isinstance(case.output, list)):
        steps = in_output
    elif case.output is not None and place_of_output(steps, case.output) is None:
        if not steps and not is_conversation(case.input):
            return []
        steps = [*steps, *_as_messages(case.output, steps)]
    if not metric.judges_input_turns or not is_conversation(case.input) or case.is_conversation:
        return steps
    has_its_prompt = len(last_turn(steps)) < len(steps) and role_of(steps[0]) != "assistant"
    return [*(_history_before(case.input, steps) if has_its_prompt else case.input), *steps]


def _history_before(prompt: list[Any], steps: list[Any]) -> list[Any]:
    """Return the part of a prompt that is missing from steps which start with only its last message."""
    if steps[0] == prompt[-1] and steps[: len(prompt)] != prompt:
        return prompt[:-1]
    return []


def _as_messages(output: Any, steps: list[Any]) -> list[Any]:
    """Return an output as a message to follow some steps, or nothing if they already end with it."""
    try:
        text = readable(output, is_answer=True)
    except InputError:
        return as_list(output) if is_conversation(as_list(output)) else [{"role": "assistant", "content": [output]}]
    return [] if place_of_output(steps, text) is not None else [{"role": "assistant", "content": text}]


def _case_of_turn(case: Case, messages: list[Any], turn: range) -> Case:
    """Return a turn as a case. Its output is all that the assistant says in it, and its input is what came before."""
    steps = messages[turn.start : turn.stop]
    said = [each for each in steps if speaks(each)] or [each for each in steps if role_of(each) == "assistant"][-1:]
    texts = [split_conversation([each]).output for each in said]
    unreadable = next((text for text in texts if not isinstance(text, str)), None)
    output = unreadable or "\n\n".join(texts)

    before = [*_prompt_apart(case, messages), *messages[: turn.start]]
    system, earlier, _ = split_prompt(before)
    trajectory = steps if len(steps) > 1 else [*before, *steps]
    return replace(case, output=output, input=earlier, system=case.system or system, trajectory=trajectory)


def _prompt_apart(case: Case, messages: list[Any]) -> list[Any]:
    """Return as much of a case's input as the messages to judge do not start with."""
    if not case.input or case.is_conversation:
        return []
    if role_of(messages[0]) != "assistant":
        return _history_before(case.input, messages) if is_conversation(case.input) else []
    if not is_conversation(case.input):
        return [{"role": "user", "content": case.shown("input")}]
    return [] if messages[: len(case.input)] == case.input else list(case.input)


def worst_turn(cases: Sequence[Case], results: Sequence[Result]) -> Result:
    """Return the result of a conversation, which is that of its worst turn.

    One failed turn fails it. Otherwise, if a turn is unscored, so is the whole.
    """
    cost = total_cost(result.cost for result in results)
    numbered = list(enumerate(results, 1))
    failed = [number for number, result in numbered if result.passed is False]
    unscored = [number for number, result in numbered if result.error]
    if unscored and not failed:
        number, result = numbered[unscored[0] - 1]
        error = f"Turn {number} of {len(results)} is unscored. {result.error}"
        return replace(result, error=error, cost=cost, turn=number)

    scored = (each for each in numbered if not each[1].error)
    number, worst = min(scored, key=lambda each: (each[1].no_claims, each[1].passed is True, each[1].score or 0.0))
    said = shorten(cases[number - 1].shown("output"), 80)
    others = ", ".join(str(each) for each in failed if each != number)
    also = f" Also failed: turn {shorten(others, 80)}." if others else ""
    if unscored:
        also += f" Unscored: turn {shorten(', '.join(map(str, unscored)), 80)}."
    reason = f'Turn {number} of {len(results)}, "{said}": {worst.reason}{also}'
    if worst.passed and worst.confidence is not None:  # The whole passes only if every turn does.
        worst = replace(worst, confidence=min(each.confidence for each in results if each.confidence is not None))
    return replace(worst, reason=reason, cost=cost, turn=number, snapshots=snapshots_of(results))


class UnjudgedTurns:
    """Counts the results that judged only the last of several turns, so that an evaluation can say so."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def add(self, result: Result) -> None:
        """Count one result, if it left turns out."""
        if result.turns == "last":
            self._counts[result.metric] += 1

    @property
    def notes(self) -> list[str]:
        """One note, or none if no turn was left out."""
        if not self._counts:
            return []
        conversations = counted(max(self._counts.values()), "conversation")
        every_turn = as_typed("--turns all", 'turns="all"')
        return [
            f"In {conversations}, only the last turn was judged by {listed(self._counts)}. "
            f"With {every_turn}, every turn is judged by each metric that needs no reference."
        ]
