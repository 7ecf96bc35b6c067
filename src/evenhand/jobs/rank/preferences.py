"""Judged pairs as rows for preference training."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from evenhand.data.case import Case, Pair
from evenhand.data.chats.messages import ROLES, read_message
from evenhand.data.values import is_conversation, is_reply, place_of_output, split_conversation
from evenhand.judging.results.pairs import ComparedPair, Winner

Messages = list[dict[str, Any]]


def preference_rows(pairs: Iterable[ComparedPair], best_vs_worst: bool) -> list[dict[str, Any]]:
    """If any row needs messages, all have them: a trainer tells the format from the first."""
    judged = [
        each for each in pairs if each.comparison.winner is not None and not (each.pair.a.blank or each.pair.b.blank)
    ]
    won = [
        each.pair if each.comparison.winner is Winner.A else each.pair.swapped()
        for each in judged
        if each.comparison.winner is not Winner.TIE
    ]
    chats = any(_is_chat(case) for pair in won for case in (pair.a, pair.b))
    return [_row(pair, chats) for pair in (_widest(won, judged) if best_vs_worst else won)]


def _widest(won: Sequence[Pair], judged: Sequence[ComparedPair]) -> Iterable[Pair]:
    """For each prompt, the win between the answers whose win rates on it are furthest apart."""
    shares: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
    for each in judged:
        prompt, share = each.pair.a.prompt, each.comparison.share or 0.0
        shares[prompt, each.pair.a.model].append(share)
        shares[prompt, each.pair.b.model].append(1 - share)
    rates = {answer: fmean(found) for answer, found in shares.items()}
    widest: dict[str, tuple[float, Pair]] = {}
    for pair in won:
        prompt = pair.a.prompt
        gap = rates[prompt, pair.a.model] - rates[prompt, pair.b.model]
        if gap > widest.get(prompt, (0.0,))[0]:  # Where the wins go round in a circle, none is best.
            widest[prompt] = gap, pair
    return (pair for _, pair in widest.values())


def _row(won: Pair, chats: bool) -> dict[str, Any]:
    row: dict[str, Any] = {"prompt": won.a.shown("input"), "chosen": won.output_a, "rejected": won.output_b}
    if chats:
        (prompt, chosen), (_, rejected) = _exchange(won.a), _exchange(won.b)
        row = {"prompt": prompt, "chosen": chosen, "rejected": rejected}
    given = {name: value for name in ("system", "context", "expected") if (value := getattr(won.a, name)) is not None}
    return row | given | {name: value for name, value in won.metadata.items() if name not in row}


def _is_chat(case: Case) -> bool:
    return (
        bool(case.system)
        or case.is_conversation
        or any(map(is_conversation, (case.input, case.output)))
        or is_reply(case.trajectory)
    )


def _exchange(case: Case) -> tuple[Messages, Messages]:
    """What was asked and what was answered."""
    asked = case.input if is_conversation(case.input) else [{"role": "user", "content": case.shown("input")}]
    said = case.output if is_conversation(case.output) else [{"role": "assistant", "content": case.shown("output")}]
    last = place_of_output(case.trajectory, case.output)
    if case.is_conversation:
        asked = case.trajectory
        if last is not None:
            asked, said = asked[:last], asked[last:]
    elif is_reply(case.trajectory):
        said = [*case.trajectory, *said] if last is None else case.trajectory
    if case.system and split_conversation(asked)[0] is None:
        asked = [{"role": "system", "content": case.shown("system")}, *asked]
    return list(map(_message, asked)), list(map(_message, said))


def _message(given: dict[str, Any]) -> dict[str, Any]:
    """As it came, if a chat template can read that. Other shapes, such as ShareGPT's, become role and content."""
    if given.get("role") in (*ROLES, "developer") and given.keys() & {"content", "tool_calls"}:
        return given
    role, text = read_message(given, ())
    return {"role": role, "content": text}
