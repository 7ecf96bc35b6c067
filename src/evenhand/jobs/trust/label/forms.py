"""The questions that a rater can be asked, and the answers that they can give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from evenhand.core.errors import InputError
from evenhand.data.files import Row
from evenhand.jobs.labels.backup import LabelValue
from evenhand.jobs.labels.questions import HOW_GOOD, IS_GOOD, WHICH_IS_BETTER
from evenhand.jobs.labels.spellings import ASKED_COLUMN, SCALE_COLUMN, read_covered, read_flag, read_scores, read_shares
from evenhand.judging.checklists.checklist import Checklist

TOP_POINT = 10
"""The highest point that a scale may have, since each point needs a key on the keyboard."""
_ITEM_KEYS = "1234567890abcdefghijklmnopqtvxyz"
"""The keys for a checklist's items. The page keeps r, s, u and w for itself."""


@dataclass(frozen=True, slots=True)
class Option:
    """One answer that the page offers.

    Attributes:
        value: What is written in the labels file.
        text: What the page shows.
        key: The keyboard shortcut, if there is one.
        hint: Guidance to show under the text.
    """

    value: str
    text: str
    key: str
    hint: str = ""


@dataclass(frozen=True)
class LabelForm:
    """The question that a rater is asked about each case, and its options.

    Attributes:
        question: The question, as the page shows it.
        options: The answers to choose from or, for a checklist, the items to tick.
        read: A function that gives a table's labels as the options' values, however people spelled them.
        hint: Guidance to show under the question.
        scale: The scale, as "1 to 5", if the options are points on one.
        checklist: The checklist, if the options are its items.
        is_recorded: Whether the file may say that this was the question. It may not if others' question is unknown.
    """

    question: str
    options: Sequence[Option]
    read: Callable[[Sequence[Row]], Sequence[LabelValue]]
    hint: str = ""
    scale: str | None = None
    checklist: Checklist | None = None
    is_recorded: bool = True

    @property
    def column(self) -> str:
        """The column that holds the labels."""
        return "covered" if self.checklist else "label"

    @property
    def question_cells(self) -> dict[str, str | None]:
        """The cells that say what a label means: the question and any scale.

        Every row holds them, so that the file can be read with no options and takes no labels for another question.
        """
        question = f"checklist {self.checklist.version}" if self.checklist else self.question
        return {ASKED_COLUMN: question if self.is_recorded else None, SCALE_COLUMN: self.scale}

    def worded(self, label: LabelValue) -> str:
        """Return a label as the page words it. For a checklist, that is how many items it has."""
        if isinstance(label, list):
            return f"{len(label)} of {len(self.options)} items"
        return next((option.text for option in self.options if option.value == label), label or "No label")

    def accepts(self, label: LabelValue) -> bool:
        """Return whether a label is one that this form could have given."""
        values = [option.value for option in self.options]
        if self.checklist:
            return isinstance(label, list) and set(label) <= set(values)
        return label in values


def yes_or_no(question: str | None) -> LabelForm:
    """Return a form that asks a yes-or-no question about one output."""

    def read(rows: Sequence[Row]) -> list[LabelValue]:
        values = {True: "yes", False: "no", None: None}
        return [values[read_flag(row, "label")] for row in rows]

    options = [Option(value="yes", text="Yes", key="y"), Option(value="no", text="No", key="n")]
    return LabelForm(question=question or IS_GOOD, options=options, read=read)


def points(question: str | None, low: int, high: int) -> LabelForm:
    """Return a form that asks for a whole number from `low` to `high`."""
    if not 0 <= low < high <= TOP_POINT:
        raise InputError(f"A scale rises through whole numbers within 0 to {TOP_POINT}, not from {low} to {high}.")

    def read(rows: Sequence[Row]) -> list[LabelValue]:
        read_scores(rows, (low, high))  # This refuses a label that is outside the scale.
        numbers = [row.number_in("label") for row in rows]
        return [None if number is None else f"{number:g}" for number in numbers]

    key_for_ten = "t" if low == 0 else "0"
    options = [
        Option(value=str(point), text=str(point), key=key_for_ten if point == 10 else str(point))
        for point in range(low, high + 1)
    ]
    return LabelForm(
        question=question or HOW_GOOD,
        options=options,
        read=read,
        hint=f"{low} is the worst, and {high} the best.",
        scale=f"{low} to {high}",
    )


def better_side(question: str | None) -> LabelForm:
    """Return a form that asks which output of a pair is better."""

    def read(rows: Sequence[Row]) -> list[LabelValue]:
        values = {1: "a", 0: "b", 0.5: "tie", None: None}
        return [values[share] for share in read_shares(rows)]

    options = [
        Option(value="a", text="Answer A", key="a"),
        Option(value="tie", text="Tie", key="t"),
        Option(value="b", text="Answer B", key="b"),
    ]
    return LabelForm(question=question or WHICH_IS_BETTER, options=options, read=read)


def items_found(checklist: Checklist, subject: str = "answer") -> LabelForm:
    """Return a form that asks which of a checklist's items hold for the `subject`: the answer, or the graded role."""
    options = []
    for index, item in enumerate(checklist.items):
        key = _ITEM_KEYS[index] if index < len(_ITEM_KEYS) else ""
        options.append(Option(value=item.id, text=item.description, key=key, hint=item.guidance))
    return LabelForm(
        question=f"Which of these {len(options)} hold for the {subject}?",
        options=options,
        read=partial(_read_items, checklist),
        hint=checklist.context,
        checklist=checklist,
    )


def _read_items(checklist: Checklist, rows: Sequence[Row]) -> list[LabelValue]:
    """Return each row's items in the checklist's order, or None where `covered` is blank."""
    ids = checklist.questions
    labels: list[LabelValue] = []
    for row in rows:
        if row.text("covered"):
            covered = read_covered(row, ids)
            labels.append([item_id for item_id in ids if item_id in covered])
        else:
            labels.append(None)
    return labels
