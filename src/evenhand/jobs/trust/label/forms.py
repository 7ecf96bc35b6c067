"""What the person who labels is asked, and the answers that they can give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, repeat

from evenhand.core.errors import InputError
from evenhand.data.files import Row
from evenhand.jobs.labels.spellings import SCALE, read_covered, read_flag, read_scores, read_shares
from evenhand.judging.checklists.checklist import Checklist

LabelValue = str | list[str] | None
"""An option's value or, for a checklist, the ids of the items found."""

ASKED = "asked"
TOP_POINT = 10  # Each point has a key of its own.
_ITEM_KEYS = "1234567890abcdefghijklmnopqtvxyz"  # The page keeps r, s, u and w for itself.


@dataclass(frozen=True, slots=True)
class Option:
    value: str
    text: str
    key: str
    hint: str = ""


@dataclass(frozen=True)
class LabelForm:
    question: str
    options: Sequence[Option]
    read: Callable[[Sequence[Row]], Sequence[LabelValue]]
    """A table's labels as the options spell them, however people did."""
    hint: str = ""
    scale: str | None = None
    checklist: Checklist | None = None

    @property
    def column(self) -> str:
        return "covered" if self.checklist else "label"

    @property
    def terms(self) -> dict[str, str | None]:
        """What a label means. Each row holds it, so that the file needs no option and takes no other question."""
        asked = f"checklist {self.checklist.version}" if self.checklist else self.question
        return {ASKED: asked, SCALE: self.scale}

    def accepts(self, label: LabelValue) -> bool:
        values = [option.value for option in self.options]
        return isinstance(label, list) and set(label) <= set(values) if self.checklist else label in values


def yes_or_no(question: str | None) -> LabelForm:
    def read(rows: Sequence[Row]) -> list[LabelValue]:
        return [{True: "yes", False: "no", None: None}[read_flag(row, "label")] for row in rows]

    return LabelForm(question or "Is this answer good?", [Option("yes", "Yes", "y"), Option("no", "No", "n")], read)


def points(question: str | None, low: int, high: int) -> LabelForm:
    if not 0 <= low < high <= TOP_POINT:
        raise InputError(f"A scale rises through whole numbers within 0 to {TOP_POINT}, not from {low} to {high}.")

    def read(rows: Sequence[Row]) -> list[LabelValue]:
        read_scores(rows, (low, high))  # Refuses one outside the scale.
        return [None if (point := row.number_in("label")) is None else f"{point:g}" for row in rows]

    ten = "0" if low else "t"
    options = [Option(str(point), str(point), ten if point == 10 else str(point)) for point in range(low, high + 1)]
    hint = f"{low} is the worst, and {high} the best."
    return LabelForm(question or "How good is this answer?", options, read, hint, f"{low} to {high}")


def better_side(question: str | None) -> LabelForm:
    def read(rows: Sequence[Row]) -> list[LabelValue]:
        return [{1: "a", 0: "b", 0.5: "tie", None: None}[share] for share in read_shares(rows)]

    options = [Option("a", "Answer A", "a"), Option("tie", "Tie", "t"), Option("b", "Answer B", "b")]
    return LabelForm(question or "Which answer is better?", options, read)


def items_found(checklist: Checklist, who: str = "answer") -> LabelForm:
    options = [
        Option(item.id, item.description, key, item.guidance)
        for item, key in zip(checklist.items, chain(_ITEM_KEYS, repeat("")), strict=False)
    ]
    read = partial(_items_in, checklist)
    return LabelForm(
        f"Which of these {len(options)} hold for the {who}?", options, read, checklist.context, checklist=checklist
    )


def _items_in(checklist: Checklist, rows: Sequence[Row]) -> list[LabelValue]:
    ids = checklist.questions
    return [sorted(read_covered(row, ids), key=list(ids).index) if row.text("covered") else None for row in rows]
