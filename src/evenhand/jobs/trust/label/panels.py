"""Laying out a case for the labelling page. It shows no id, model's name or column that a judge would not see."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from evenhand.core.errors import EvenhandError
from evenhand.core.text import as_text, printable
from evenhand.data.case import Case
from evenhand.data.chats.conversations import is_conversation
from evenhand.jobs.labels.sampling import TRAJECTORY_COLUMNS, Cells, MarkedCells
from evenhand.judging.metrics.trajectories import transcript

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
_TRAJECTORY_OF_ANSWER = dict(zip(("output_a", "output_b"), TRAJECTORY_COLUMNS, strict=True))
_SPEAKER = re.compile(r"(assistant calls|[\w. ()-]{1,80}(?=:)):? ")


class _Passage(NamedTuple):
    """A text in a panel, with its speaker if it is a step of a transcript. The page receives it as an array."""

    speaker: str
    text: str


def case_panels(cells: Cells) -> dict[str, Any]:
    """Return the panels for what the model was given, and those for its answers. A panel is a title over passages."""
    return {"given": _prompt_panels(cells), "answers": _answer_panels(cells), "images": _images(cells)}


def _images(cells: Cells) -> dict[str, dict[str, str]]:
    """Return, for the mark of each image that the row shows, its `source` as a data URL or else a `note`.

    The page loads no URL, because that would tell a server who is looking at what.
    """
    shown = {}
    texts = as_text(cells)
    for each in cells.images if isinstance(cells, MarkedCells) else ():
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


def _prompt_panels(cells: Cells) -> list[dict[str, Any]]:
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
            panels.append({"name": column, "title": _title(column, value), "passages": passages})
    return panels


def _title(column: str, value: Any) -> str:
    if column in _QUESTION_COLUMNS and is_conversation(value):
        return "The conversation so far"
    return _TITLES.get(column, column)


def _answer_panels(cells: Cells) -> list[dict[str, Any]]:
    panels = []
    for column, title in _ANSWER_TITLES.items():
        if column not in cells:
            continue
        passages: list[_Passage] = []
        if column in _TRAJECTORY_OF_ANSWER:
            passages += _passages("trajectory", cells.get(_TRAJECTORY_OF_ANSWER[column]))
        passages += _passages("output", cells[column])
        panels.append({"name": "answer", "title": title, "passages": passages})
    return panels


def _passages(column: str, value: Any) -> Iterator[_Passage]:
    """Yield a cell's texts that are not blank: each step of a transcript, each passage of context, or its one text."""
    if isinstance(value, list) and (column in ("trajectory", "messages") or is_conversation(value)):
        yield from _transcript_steps(value)
        return
    parts = value if column in ("context", "images") and isinstance(value, list) else [value]
    for part in parts:
        text = Case(part).shown("output")
        if text.strip():
            yield _Passage(speaker="", text=printable(text))


def _transcript_steps(steps: list[Any]) -> Iterator[_Passage]:
    """Yield each step of the numbered transcript that a judge would be shown."""
    for step in re.split(r"(?m)^\d+\. ", printable(transcript(steps)))[1:]:
        text = step.replace("\n   | ", "\n").strip()
        speaker = _SPEAKER.match(text)
        if speaker:
            yield _Passage(speaker=speaker[1], text=text[speaker.end() :])
        else:
            yield _Passage(speaker="step", text=text)
