"""What the page asks for, and what it is shown. It never gets an id, a model's name or a column that no judge sees."""

import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from evenhand.core.errors import InputError
from evenhand.core.text import printable
from evenhand.data.case import Case
from evenhand.data.values import is_conversation
from evenhand.jobs.labels.sampling import STEPS, Cells
from evenhand.jobs.trust.label.forms import LabelValue
from evenhand.jobs.trust.label.label_file import LabelFile, RaterAnswer
from evenhand.judging.metrics.trajectories import transcript

_ASKING = ("input", "instruction")
_TITLES = {
    "system": "Instructions to the assistant",
    "context": "Context",
    **dict.fromkeys(_ASKING, "Question"),
    "expected": "Reference answer",
    "trajectory": "Steps",
    "messages": "Conversation",
}
_ANSWERS = {"output": ("Answer", None), "output_a": ("Answer A", STEPS[0]), "output_b": ("Answer B", STEPS[1])}
_SPEAKER = re.compile(r"(assistant calls|[\w. ()-]{1,80}(?=:)):? ")
_TAKEN = "This one has just been labelled somewhere else, as marked. Answer again to change that, or skip to keep it."


@dataclass(frozen=True, slots=True)
class Move:
    tab: str
    action: Literal["show", "label", "skip", "undo", "revisit"]
    key: str = ""
    label: LabelValue = None
    note: str = ""
    seen: RaterAnswer = RaterAnswer()  # noqa: RUF009
    """What the tab takes to be on file. It changes nothing that it has not seen."""


class LabellingSession:
    def __init__(self, book: LabelFile) -> None:
        self.book, self.lock = book, threading.Lock()
        self._showing: dict[str, str] = {}

    def handle(self, move: Move) -> dict[str, Any]:
        with self.lock:
            book, stay = self.book, None
            book.sync()
            if move.action == "revisit":
                book.save({key: replace(book.answer(key), skipped=False) for key in book.skipped})
            elif move.action != "show":
                sets = move.action == "label" or (move.action == "undo" and move.label is not None)
                if move.key not in book.entries or (sets and not book.form.accepts(move.label)):
                    raise InputError("This page is out of date. Reload it.")
                if not self._apply(move):
                    return self._state(move.tab, move.key) | {"conflict": _TAKEN}
                stay = move.key if move.action == "undo" else None
            return self._state(move.tab, stay)

    def _apply(self, move: Move) -> bool:
        """False if it would wipe out a label that the tab has not seen."""
        now = self.book.answer(move.key)
        clash = move.action != "skip" and now.label not in (move.seen.label, move.label)
        note = move.note if now.note in (move.seen.note, move.note) else f"{now.note}\n{move.note}".strip()
        label = now.label if clash or move.action == "skip" else move.label
        self.book.save({move.key: RaterAnswer(label, note, move.action == "skip")})
        return not clash

    def _state(self, tab: str, key: str | None) -> dict[str, Any]:
        """Each tab gets a case of its own while there are enough."""
        book = self.book
        waiting = [each for each in book.entries if (said := book.answer(each)).label is None and not said.skipped]
        own, held = self._showing.pop(tab, None), set(self._showing.values())
        key = key or min(waiting, key=lambda each: (each != own, each in held), default=None)
        counts = {"total": len(book.entries), "labelled": book.labelled, "skipped": len(book.skipped)}
        if key is None:
            return counts | {"case": None}
        self._showing[tab] = key
        return counts | {"case": {"key": key, "answer": book.answer(key), **_panels(book.entries[key].cells)}}


def _panels(cells: Cells) -> dict[str, Any]:
    """What was given, and the answers to it. Each is a title over some passages."""
    case = Case(cells.get("output"), cells.get("input"), trajectory=cells.get("trajectory"))
    hidden = ("id", "prompt_id", *_ANSWERS, *STEPS, *["trajectory"] * case.is_conversation)
    names = [name for name in dict.fromkeys(("system", "context", *cells)) if name not in hidden]
    titles = _TITLES | {name: "The conversation so far" for name in _ASKING if is_conversation(cells.get(name))}
    given = [
        {"name": name, "title": titles.get(name, name), "passages": passages}
        for name in names
        if (passages := list(_passages(name, cells.get(name))))
    ]
    answers = [
        {
            "name": "answer",
            "title": title,
            "passages": [*_passages("trajectory", cells.get(steps or "")), *_passages("output", cells[name])],
        }
        for name, (title, steps) in _ANSWERS.items()
        if name in cells
    ]
    return {"given": given, "answers": answers}


def _passages(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Texts, each with who said it, if it is a step of a transcript."""
    if isinstance(value, list) and (name in ("trajectory", "messages") or is_conversation(value)):
        for step in re.split(r"(?m)^\d+\. ", printable(transcript(value)))[1:]:
            text = step.replace("\n   | ", "\n").strip()
            yield (said[1], text[said.end() :]) if (said := _SPEAKER.match(text)) else ("step", text)
        return
    for each in value if name == "context" and isinstance(value, list) else [value]:
        if (text := Case(each).shown("output")).strip():
            yield "", printable(text)
