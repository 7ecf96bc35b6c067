"""Turns judged pairs into rows for preference training."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from evenhand.data.case import Case, Pair
from evenhand.data.chats.conversations import is_conversation, is_reply, place_of_output, role_of, split_conversation
from evenhand.data.chats.messages import read_message
from evenhand.data.chats.parsing import ROLES
from evenhand.judging.results.pairs import ComparedPair, Winner

ChatMessages = list[dict[str, Any]]


class _PromptAndReply(NamedTuple):
    """A case as chat messages: those that were put to the model, and those that it answered with."""

    prompt: ChatMessages
    answer: ChatMessages


def preference_rows(pairs: Iterable[ComparedPair], best_vs_worst: bool) -> list[dict[str, Any]]:
    """Return a row of `prompt, chosen, rejected` for each pair that has a winner and no blank answer.

    If any row needs chat messages, all have them, because a trainer tells the format from the first row.
    """
    judged = [compared for compared in pairs if _is_usable(compared)]
    wins = []  # In each of these, side a is the winner.
    for compared in judged:
        if compared.comparison.winner is Winner.A:
            wins.append(compared.pair)
        elif compared.comparison.winner is Winner.B:
            wins.append(compared.pair.swapped())
    as_chat = any(_is_chat(case) for pair in wins for case in (pair.a, pair.b))
    if best_vs_worst:
        wins = _widest_wins(wins, judged)
    rows = ((pair, _row(pair, as_chat)) for pair in wins)
    return [pair.b.restored(pair.a.restored(row, as_text=True), as_text=True) for pair, row in rows]


def _is_usable(compared: ComparedPair) -> bool:
    return compared.comparison.winner is not None and not compared.pair.a.blank and not compared.pair.b.blank


def _widest_wins(wins: Sequence[Pair], judged: Sequence[ComparedPair]) -> list[Pair]:
    """Return, for each prompt, the win between the two answers whose win rates in their trial are furthest apart."""
    shares_by_answer: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    for compared in judged:
        trial = compared.pair.a.prompt_and_trial
        share = compared.comparison.share or 0.0
        shares_by_answer[trial, compared.pair.a.model].append(share)
        shares_by_answer[trial, compared.pair.b.model].append(1 - share)
    win_rates = {answer: fmean(shares) for answer, shares in shares_by_answer.items()}

    widest_gap: dict[str, float] = {}
    widest_win: dict[str, Pair] = {}
    for pair in wins:
        prompt, trial = pair.a.prompt, pair.a.prompt_and_trial
        gap = win_rates[trial, pair.a.model] - win_rates[trial, pair.b.model]
        if gap > widest_gap.get(prompt, 0.0):  # Where the wins go round in a circle, no answer is best.
            widest_gap[prompt] = gap
            widest_win[prompt] = pair
    return list(widest_win.values())


def _row(win: Pair, as_chat: bool) -> dict[str, Any]:
    row: dict[str, Any]
    if as_chat:
        chosen, rejected = _split_prompt_and_reply(win.a), _split_prompt_and_reply(win.b)
        row = {"prompt": chosen.prompt, "chosen": chosen.answer, "rejected": rejected.answer}
    else:
        row = {"prompt": win.a.shown("input"), "chosen": _as_written(win.a), "rejected": _as_written(win.b)}
    other_columns = {name: value for name, value in win.metadata.items() if name not in row}
    for name in ("system", "context", "expected"):
        value = getattr(win.a, name)
        if value is not None:
            row[name] = value
    return row | other_columns


def _as_written(case: Case) -> str:
    """Return an output's text with any `<think>` block, which the judge did not see but the model is trained on."""
    return case.output if isinstance(case.output, str) else case.shown("output")


def _is_chat(case: Case) -> bool:
    return (
        bool(case.system)
        or case.is_conversation
        or is_conversation(case.input)
        or is_conversation(case.output)
        or is_reply(case.trajectory)
        or _goes_on_from_input(case)
    )


def _goes_on_from_input(case: Case) -> bool:
    """Return whether a trajectory is the rest of a chat in which more was asked, or which has its own system prompt."""
    if not is_conversation(case.trajectory) or case.is_conversation:
        return False
    if is_conversation(case.input) and role_of(case.input[-1]) == "assistant":
        return True
    return role_of(case.trajectory[0]) == "system" and is_reply(case.trajectory[1:])


def _split_prompt_and_reply(case: Case) -> _PromptAndReply:
    prompt = case.input if is_conversation(case.input) else [{"role": "user", "content": case.shown("input")}]
    answer = case.output if is_conversation(case.output) else [{"role": "assistant", "content": _as_written(case)}]
    output_index = place_of_output(case.trajectory, case.output)
    if case.is_conversation:
        prompt = case.trajectory
        if output_index is not None:
            prompt, answer = prompt[:output_index], prompt[output_index:]
    elif is_reply(case.trajectory) or _goes_on_from_input(case):
        answer = [*case.trajectory, *answer] if output_index is None else case.trajectory
    if case.system and split_conversation(prompt)[0] is None:  # The messages have no system prompt of their own.
        prompt = [{"role": "system", "content": case.shown("system")}, *prompt]
    return _PromptAndReply(
        prompt=[_for_chat_template(message) for message in prompt],
        answer=[_for_chat_template(message) for message in answer],
    )


def _for_chat_template(message: dict[str, Any]) -> dict[str, Any]:
    """Return a message as it came, if a chat template can read it. Other shapes, such as ShareGPT's, are converted."""
    if (
        isinstance(message, dict)
        and message.get("role") in (*ROLES, "developer")
        and message.keys() & {"content", "tool_calls"}
    ):
        return message
    role, text = read_message(message, ())
    return {"role": role, "content": text}
