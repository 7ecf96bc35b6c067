"""Laying out a case for the labelling page. It shows no id, model's name or column that a judge would not see."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from evenhand.core.errors import EvenhandError
from evenhand.core.text import as_text, printable, shorten
from evenhand.data.case import Case
from evenhand.data.cases.shapes import TRAJECTORY_COLUMNS
from evenhand.data.chats.conversations import conversation_in, is_conversation, place_of_output
from evenhand.data.chats.messages import message_text
from evenhand.data.chats.parsing import calls_of, parse_messages
from evenhand.data.chats.parts import ChatMessage, ReasoningPart, without_parts
from evenhand.data.values import is_transcript, reply_steps
from evenhand.jobs.labels.sampling import CaseCells, Cells
from evenhand.jobs.trust.label.passages import Passage, chat_passages, text_passage

_QUESTION_COLUMNS = ("input", "instruction")
_TITLES = {
    "system": "Instructions to the assistant",
    "context": "Context",
    "images": "Images",
    "input": "Question",
    "instruction": "Question",
    "expected": "Reference answer",
    "trajectory": "Steps",
    "messages": "Conversation",
}
_ANSWER_TITLES = {"output": "Answer", "output_a": "Answer A", "output_b": "Answer B"}
_ENDING_TITLES = {"output": "After the answer", "output_a": "After answer A", "output_b": "After answer B"}
_TRAJECTORY_OF_ANSWER = dict(zip(("output_a", "output_b"), TRAJECTORY_COLUMNS, strict=True))


@dataclass(frozen=True, slots=True)
class CasePanel:
    """A title over some passages. Its `name` is its column's, or "answer"."""

    name: str
    title: str
    passages: Sequence[Passage]


def case_panels(cells: Cells) -> dict[str, Any]:
    """Return the panels for what the model was given, for its answers, and for what followed them."""
    panels = {"given": _prompt_panels(cells), "answers": _answer_panels(cells), "after": _ending_panels(cells)}
    return panels | {"images": _images(cells)}


def case_excerpt(cells: Cells, side: str | None) -> str:
    """Return a line by which a rater can tell a case from others: the starts of its question and its answer.

    Of a pair it quotes the `side` that was chosen, "a" or "b", or else both. Sides that open alike are quoted from
    where they differ.
    """
    given = [panel for panel in _prompt_panels(cells) if panel.name in (*_QUESTION_COLUMNS, "messages")]
    panels = _answer_panels(cells)
    answers = list(map(_opening, panels))
    if len(answers) == 2:
        if answers[0] == answers[1]:
            answers = _first_difference(*panels) or answers
        answers = [f"{name.upper()}: {text}" for name, text in zip("ab", answers, strict=True) if side in (name, None)]
    return " → ".join(filter(None, [*map(_opening, given[:1]), " · ".join(answers)]))


def _opening(panel: CasePanel) -> str:
    blocks = [block for passage in panel.passages[-1:] for block in passage.blocks]
    texts = (block.text or " ".join(block.rows[0]) for block in blocks[:3])
    return shorten(" ".join(texts)[:1000], 70)


def _first_difference(a: CasePanel, b: CasePanel) -> list[str]:
    """Return each side's words in the first passage that differs, or nothing if none does."""
    for texts in zip_longest(map(_words, a.passages), map(_words, b.passages), fillvalue="(nothing more)"):
        if texts[0] != texts[1]:
            place = next(place for place, (first, second) in enumerate(zip_longest(*texts)) if first != second)
            start = max(place - 40, 0)
            return [("…" if start else "") + shorten(text[start : start + 1000], 70) for text in texts]
    return []


def _words(passage: Passage) -> str:
    texts = (block.text or " ".join(map(" ".join, block.rows)) for block in passage.blocks)
    return " ".join(" ".join([passage.heading and f"{passage.heading}:", *texts, passage.details]).split())


def _images(cells: Cells) -> dict[str, dict[str, str]]:
    """Return, for the mark of each image that the row shows, its `source` as a data URL or else a `note`.

    The page loads no URL, because that would tell a server who is looking at what.
    """
    shown = {}
    texts = as_text([cells, _endings(cells)])
    for each in cells.images if isinstance(cells, CaseCells) else ():
        if each.omitted or each.mark not in texts:
            continue
        if each.image is None:
            shown[each.mark] = {"note": each.fault or "An image was here, which is not in the records."}
        elif each.image.url:
            shown[each.mark] = {"note": f"An image that this page does not load: {printable(each.image.url)}"}
        else:
            try:
                shown[each.mark] = {"source": each.image.as_url()}
            except EvenhandError as error:
                shown[each.mark] = {"note": str(error)}
    return shown


def _prompt_panels(cells: Cells) -> list[CasePanel]:
    hidden = {"id", "prompt_id", *_ANSWER_TITLES, *TRAJECTORY_COLUMNS}
    case = Case(cells.get("output"), cells.get("input"), trajectory=cells.get("trajectory"))
    if case.is_conversation:  # Its trajectory only repeats the input and the output.
        hidden.add("trajectory")
    panels = []
    for column in dict.fromkeys(("system", "context", *cells)):
        if column in hidden:
            continue
        value = cells.get(column)
        passages = list(_passages(column, value))
        if passages:
            panels.append(CasePanel(name=column, title=_title(column, value), passages=passages))
    return panels


def _title(column: str, value: Any) -> str:
    if column in _QUESTION_COLUMNS and is_conversation(value):
        return "The conversation so far"
    return _TITLES.get(column, column)


def _answer_panels(cells: Cells) -> list[CasePanel]:
    columns = [column for column in _ANSWER_TITLES if column in cells]
    outputs = cells.outputs if isinstance(cells, CaseCells) else [cells[column] for column in columns]
    panels = []
    for side, (column, output) in enumerate(zip(columns, outputs, strict=False)):
        steps = cells.get(_TRAJECTORY_OF_ANSWER.get(column, ""))
        passages = list(_passages("trajectory", steps))
        if is_transcript(output):
            passages += chat_passages(without_parts(parse_messages(output), ReasoningPart))
        elif place_of_output(steps, cells[column]) is None:  # Otherwise the steps have shown it.
            calling = _answer_with_calls(cells.cases[side]) if isinstance(cells, CaseCells) else []
            passages += chat_passages(calling) if calling else _passages("output", cells[column])
        panels.append(CasePanel(name="answer", title=_ANSWER_TITLES[column], passages=passages))
    return panels


def _answer_with_calls(case: Case) -> list[ChatMessage]:
    """Return the messages of an answer that calls a tool, if they hold just what a judge reads of it."""
    place = place_of_output(case.trajectory, case.output)
    steps = reply_steps(case.output) if place is None else parse_messages([case.trajectory[place]])
    if not steps or not any(calls_of(steps)):
        return []
    messages = [each for each in without_parts(steps, ReasoningPart) if isinstance(each, ChatMessage)]
    messages = [replace(each, details={}) for each in messages]  # A provider's reply would name its model there.
    return messages if "\n".join(map(message_text, messages)) == case.shown("output") else []


def _endings(cells: Cells) -> Sequence[list[Any]]:
    return cells.endings if isinstance(cells, CaseCells) else []


def _ending_panels(cells: Cells) -> list[CasePanel]:
    titles = [title for column, title in _ENDING_TITLES.items() if column in cells]
    return [
        CasePanel(name="after", title=title, passages=list(chat_passages(parse_messages(messages))))
        for title, messages in zip(titles, _endings(cells), strict=False)
        if messages
    ]


def _passages(column: str, value: Any) -> Iterator[Passage]:
    """Yield a cell's texts that are not blank: each part of a chat, each passage of context, or its one text."""
    has_steps = column in ("trajectory", "messages") and (isinstance(value, list) or conversation_in(value))
    if has_steps or is_conversation(value):
        yield from chat_passages(parse_messages(value))
        return
    parts = value if column in ("context", "images") and isinstance(value, list) else [value]
    for part in parts:
        text = Case(part).shown("output")
        if text.strip():
            yield text_passage(text)
