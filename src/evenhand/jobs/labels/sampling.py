"""Drawing a blind random sample of outputs, conversations or pairs for people to label."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Generic, TypeVar, Unpack

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.images import MARK_OR_NOTE
from evenhand.core.text import as_text
from evenhand.data.case import PROMPT_FIELDS, Case, Pair
from evenhand.data.cases.loader import CaseCheck, Cases
from evenhand.data.cases.shapes import COLUMNS, TRAJECTORY_COLUMNS, PairShape, shape_of
from evenhand.data.chats.conversations import is_conversation, place_of_output
from evenhand.data.chats.messages import read_messages
from evenhand.data.files import Dataset, ReadOptions, Source
from evenhand.data.files.columns import Columns
from evenhand.data.images.marking import restored
from evenhand.jobs.answers import cases_in, read_answers
from evenhand.jobs.labels.draws import DRAW_COLUMN, SamplingFrame
from evenhand.jobs.selection import SelectedCases

T = TypeVar("T")
Cells = dict[str, Any]
"""One row of a table to label, by column."""

FEWEST_PROMPTS = 10
"""With fewer prompts than this, each case counts as independent. So few are the whole task, and not a sample."""
SOURCE_COLUMN = "source_key"
ORDER_COLUMN = "label_order"
"""A row's place in the draw, from 1. It tells a skipped row from one not yet reached, however the table is sorted."""
ROW_COLUMN = "label_row"
"""In a settled file, the row's place and how many rows there are, which shows if any was deleted."""
ANSWERS_COLUMN = "label_answers"
"""In a settled file, each rater's answer and note, for whoever settles it in a spreadsheet."""
RESERVED_COLUMNS = (
    *("label", "note", "covered", "asked", "label_scale", "label_revision", "rater", "escaped"),
    *(ORDER_COLUMN, DRAW_COLUMN, ROW_COLUMN, ANSWERS_COLUMN),
)
"""The columns that a table of labels uses for itself."""


class CaseCells(dict[str, Any]):
    """The cells of a row, with what a page can show of its cases and a table cannot.

    An image is a mark here, and `as_written` gives it as a table holds it.

    Attributes:
        cases: The row's case, or a pair's two.
        images: The images of those.
        outputs: Their outputs as they were given. In the cells, one that is a whole chat is its transcript.
        source_key: For a pair, what `source_key` makes of any id that it has in its source, then its `side_marks`.
    """

    def __init__(self, cells: Cells, cases: Sequence[Case]) -> None:
        super().__init__(cells)
        self.images = [image for case in cases for image in case.images]
        self.outputs = [case.output for case in cases]
        self.source_key: str | None = None
        self.cases = cases

    @property
    def endings(self) -> list[list[Any]]:
        """For each case, the messages after its output, if it is a conversation that was split there."""
        endings = []
        for case in self.cases:
            place = place_of_output(case.trajectory, case.output) if case.is_conversation else None
            endings.append([] if place is None else case.trajectory[place + 1 :])
        return endings


def cells_of(cells: Cells, *cases: Case) -> CaseCells:
    """Return a row's cells with its cases. The images that came beside the input get the column `images`."""
    marks = cases[0].beside_input.splitlines()
    column = {"images": marks[0] if len(marks) == 1 else marks} if marks else {}
    identity = {name: cells[name] for name in ("id", "prompt_id")}
    return CaseCells(identity | column | cells, cases)


def as_written(cells: Cells) -> Cells:
    """Return a row's cells with each image as it was given, so that a table of them can be judged in its turn."""
    if not isinstance(cells, CaseCells):
        return cells
    origin = {SOURCE_COLUMN: cells.source_key} if cells.source_key else {}
    if not cells.images:
        return cells | origin
    in_messages_first = sorted(cells.images, key=lambda image: image.in_column)
    return {
        name: restored(value, cells.images if name == "images" else in_messages_first, as_text=True)
        for name, value in cells.items()
    } | origin


def source_key(source_id: str, *, swapped: bool) -> str:
    """Return what ties a drawn pair to its row in the source. As a hash, it hides the sides from a rater."""
    return opaque_id("s", source_id, "ba" if swapped else "ab")


def side_marks(pair: Pair) -> list[str]:
    """Return a short hash of each side, by which it can be known after a spreadsheet has respelt it. It is stored."""
    texts = ["".join(filter(str.isalnum, text[:10_000])).casefold() for text in (pair.output_a, pair.output_b)]
    if texts[0] == texts[1]:
        texts = [f"{side.shown('output')} {side.shown('trajectory')}" for side in (pair.a, pair.b)]
    if texts[0].split() == texts[1].split():  # A hash ignores spacing, which is all that tells these apart.
        texts = [text.replace("\r\n", "\n").strip().encode(errors="replace").hex() for text in texts]
    return [opaque_id("", text)[:6] for text in texts]


def marks_in(key: str | None) -> list[str]:
    """Return the `side_marks` in a cell of the `SOURCE_COLUMN`, which are in the order that was drawn."""
    return (key or "").split("-")[1:]


@dataclass(frozen=True, slots=True)
class PoolRow:
    """One row that a pool can give.

    Attributes:
        index: The index of its item in the pool.
        cells: The row itself.
        part: Which of its item's rows it is, if each of them needs a label.
    """

    index: int
    cells: Cells
    part: int = 0

    @property
    def place(self) -> tuple[int, int]:
        """What it shares only with rows that take the same label, such as the same pair the other way round."""
        return self.index, self.part


@dataclass(frozen=True)
class Pool(Generic[T]):
    """All the items that a sample could be drawn from. Iterating over it yields every row of every item.

    Attributes:
        name: The source's name, for messages.
        items: A function that yields the items afresh, so that they need not fit in memory.
        rows_of: A function from an item to its row, with only what a judge would see. A pair has two rows, one for
            each order of its sides.
        needs_every_row: Whether all of an item's rows are to be labelled, as are the outputs for a case of a
            comparison, and not just one of them.
        is_numbered: Whether its tables get the `ORDER_COLUMN`, as those of any random draw do.
        frame: A function that gives what a job will hold its own rows against, if labels can correct one.
    """

    name: str
    items: Callable[[], Iterable[T]]
    rows_of: Callable[[T], list[Cells]]
    needs_every_row: bool = False
    is_numbered: bool = True
    frame: Callable[[], SamplingFrame] | None = None

    def draw(self, n: int, seed: int) -> list[PoolRow]:
        """Return the rows of up to `n` random items. A pair's sides, and a case's outputs, are in a random order.

        The items stay in the order drawn, so that any first few are a random sample too.
        """
        if n < 1:
            raise InputError(f"A sample needs at least one row, not {n}.")
        count = sum(1 for _ in self.items())
        if not count:
            raise InputError(f"{self.name}: no row can be labelled.")
        rng = random.Random(seed)
        indices = rng.sample(range(count), min(n, count))
        wanted = set(indices)
        rows = {index: self._rows(index, item) for index, item in enumerate(self.items()) if index in wanted}
        drawn = []
        for index in indices:
            if self.needs_every_row:
                drawn += rng.sample(rows[index], len(rows[index]))
            else:
                swap_sides = rng.random() < 0.5
                drawn.append(rows[index][-1] if swap_sides else rows[index][0])
        return drawn

    def draw_cells(self) -> Cells:
        """Return the record that each drawn row gets. It may read the whole source again."""
        return {DRAW_COLUMN: self.frame().record} if self.frame else {}

    def order_cells(self, place: int) -> Cells:
        return {ORDER_COLUMN: place} if self.is_numbered else {}

    def __iter__(self) -> Iterator[PoolRow]:
        for index, item in enumerate(self.items()):
            yield from self._rows(index, item)

    def _rows(self, index: int, item: T) -> list[PoolRow]:
        rows = enumerate(self.rows_of(item))
        return [PoolRow(index, cells, part if self.needs_every_row else 0) for part, cells in rows]


def output_pool(
    source: Source, shows: Sequence[str] = (), checks: Sequence[CaseCheck] = (), **reading: Unpack[ReadOptions]
) -> Pool[Case]:
    """Return the pool of a source's single outputs. `shows` names any further columns that people are to see."""
    cases = SelectedCases(source, ["output", *shows], **reading)
    cases.check(*checks)
    extra_columns = [cases.column(name) for name in shows]
    refuse_reserved(extra_columns)
    sample_id = sample_id_function(cases)

    def rows_of(case: Case) -> list[Cells]:
        return [output_cells(case, sample_id(case), extra_columns)]

    def frame() -> SamplingFrame:
        return output_frame(map(sample_id, cases))

    return Pool(name=cases.name, items=lambda: _valid_cases(cases), rows_of=rows_of, frame=frame)


def output_frame(sample_ids: Iterable[Any]) -> SamplingFrame:
    return SamplingFrame.of("outputs", (str(each).lstrip("'") for each in sample_ids))


def pair_frame(pairs: Iterable[Pair]) -> SamplingFrame:
    """A pair's id would not do as its key: that depends on which other prompts there are."""
    trials = Counter(opaque_id("p", pair.a.prompt, *sorted(pair.models)) for pair in pairs)
    return SamplingFrame.of("pairs", (f"{key} {trial}" for key, count in trials.items() for trial in range(count)))


def output_cells(case: Case, row_id: Any, extra_columns: Sequence[str] = ()) -> Cells:
    """Return the row in which people label one output."""
    cells = {"id": row_id, "prompt_id": case.prompt_id, "input": _plain_value(case, "input")}
    for name in (*PROMPT_FIELDS[1:], *extra_columns, "trajectory"):
        cells[name] = case.column(name)
    if case.output == "" and case.trajectory:
        cells["output"] = " "  # Beside a trajectory, an empty cell would be read back as no output at all.
    else:
        cells["output"] = _plain_value(case, "output")
    return cells_of(cells, case)


def refuse_reserved(columns: Sequence[str]) -> None:
    """Refuse to show a column under a name that a table of labels uses for itself."""
    clashes = Columns((), RESERVED_COLUMNS).candidates(columns)
    if clashes:
        reserved, clashing = clashes.popitem()
        column = clashing[0]
        renamed = as_typed(f"--map NAME={column}", f"fields={ {'NAME': column} }")
        raise InputError(f"{column!r} would be read as the labels' own `{reserved}`. Rename it with {renamed}.")


def place_in_draw(cell: str | None) -> int | None:
    """Return the number in a cell of the `ORDER_COLUMN`, if it has one. A spreadsheet may have made 7 into 7.0."""
    found = re.fullmatch(r"([0-9]{1,9})(?:[.,]0+)?", (cell or "").strip())
    return int(found[1]) if found else None


def _valid_cases(cases: Cases) -> Iterator[Case]:
    return (case for case in cases if not case.fault)


def conversation_pool(source: Source, roles: Sequence[str], **reading: Unpack[ReadOptions]) -> Pool[Case]:
    """Return the pool of a source's whole conversations, for a checklist with these roles."""
    cases = SelectedCases(source, ["messages"], **reading)
    cases.check(lambda case: read_messages(case.trajectory, roles), Case.images_in)
    sample_id = sample_id_function(cases)

    def rows_of(case: Case) -> list[Cells]:
        return [cells_of({"id": sample_id(case), "prompt_id": case.prompt_id, "messages": case.trajectory}, case)]

    return Pool(name=cases.name, items=lambda: _valid_cases(cases), rows_of=rows_of)


def pair_pool(source: Source, models: Sequence[str] = (), **reading: Unpack[ReadOptions]) -> Pool[Pair]:
    """Return the pool of a source's own pairs if its rows are pairs, and otherwise of every two answers to a prompt."""
    source = list(source) if isinstance(source, Iterator) else source  # It is read more than once.
    all_pairs: Callable[[], Iterable[Pair]]
    first_sides: dict[str, Case] = {}
    if _has_pairs(source, **reading) and not models:
        cases = SelectedCases(source, ["input", "output"], models=(), paired=True, **reading)
        in_rows = [sides for _, sides in cases.by_row(Case.check_comparable) if len(sides) == 2]
        pairs = list(map(_in_order_of_models, in_rows))
        name = cases.name
        pair_id = pair_id_function((pair.a for pair in pairs), lambda: pairs)
        distinct_pairs = {pair_id(pair): pair for pair in pairs}
        first_sides = {pair_id(pair): sides[0] for pair, sides in zip(pairs, in_rows, strict=True)}
        all_pairs = distinct_pairs.values
    else:
        answers = read_answers(source, models, **reading)
        name = answers.name
        pair_id = pair_id_function(cases_in(answers.by_prompt.values()), answers.pairs)
        all_pairs = answers.pairs

    def valid_pairs() -> Iterator[Pair]:
        return (pair for pair in all_pairs() if not (pair.a.fault or pair.b.fault))

    def rows_of(pair: Pair) -> list[Cells]:
        first = first_sides.get(pair_id(pair))
        rows: list[Cells] = []
        for ordered in (pair, pair.swapped()):
            origin = source_key(str(first.id), swapped=ordered.a is not first) if first and first.has_own_id else None
            rows.append(drawn_pair_cells(ordered, pair_id(ordered), origin))
        return rows

    return Pool(name=name, items=valid_pairs, rows_of=rows_of, frame=lambda: pair_frame(all_pairs()))


def can_be_ranked(source: Source, **reading: Unpack[ReadOptions]) -> bool:
    """Return whether `rank` takes a source that pairs were drawn from. Rows that are pairs need not suit it."""
    if _has_pairs(source, **reading):
        try:
            read_answers(source, **reading)
        except InputError:
            return False
    return True


def _in_order_of_models(sides: Sequence[Case]) -> Pair:
    first, second = sorted(sides, key=lambda case: case.model or "")
    return Pair(first, second)


def pair_cells(pair: Pair, pair_id: str) -> CaseCells:
    """Return the row in which people say which side of a pair is better."""
    cells: Cells = {"id": pair_id, "prompt_id": pair.a.prompt_id}
    cells["instruction"] = pair.a.input if is_conversation(pair.a.input) else _marked_or(pair.a.input, pair.question)
    cells |= {name: pair.a.column(name) for name in PROMPT_FIELDS[1:]}
    cells |= dict(zip(TRAJECTORY_COLUMNS, pair.steps, strict=True))
    cells["output_a"] = _marked_or(pair.a.output, pair.output_a)
    cells["output_b"] = _marked_or(pair.b.output, pair.output_b)
    return cells_of(cells, pair.a, pair.b)


def drawn_pair_cells(pair: Pair, pair_id: str, origin: str | None = None) -> CaseCells:
    """Return a drawn pair's row, with a key that tells which side was drawn first, should someone exchange them."""
    cells = pair_cells(pair, pair_id)
    cells.source_key = "-".join([origin or "s", *side_marks(pair)])  # With a letter first, it is never a number.
    return cells


def _marked_or(value: Any, text: str) -> Any:
    """Return a value's text, unless that has an image, which only the value itself can give back."""
    return value if not isinstance(value, str) and MARK_OR_NOTE.search(text) else text


def open_dataset(source: Source, **reading: Unpack[ReadOptions]) -> Dataset:
    """Open a source with no column required, in order to ask which columns it has."""
    return Dataset(source, Columns((), ("prompt", "messages", *COLUMNS)), **reading)


def has_outputs(source: Source, **reading: Unpack[ReadOptions]) -> bool:
    """Return whether each row is one output, rather than a pair or a prompt with several answers."""
    dataset = open_dataset(source, **reading)
    single = dataset.has("output") or dataset.has("messages") or not dataset.has("prompt")
    return single and not isinstance(shape_of(dataset, ranking=False), PairShape)


def has_only_conversations(source: Source, **reading: Unpack[ReadOptions]) -> bool:
    """Return whether the rows have `messages` and no `output`.

    A checklist then grades each conversation turn by turn, rather than its last message.
    """
    dataset = open_dataset(source, **reading)
    return dataset.has("messages") and not dataset.has("output")


def _has_pairs(source: Source, **reading: Unpack[ReadOptions]) -> bool:
    return isinstance(shape_of(open_dataset(source, **reading), ranking=False), PairShape)


def with_same_columns(rows: Collection[Cells]) -> list[Cells]:
    """Return the rows with the same columns in each: those in which some row has a value."""
    all_columns = dict.fromkeys(name for row in rows for name in row)
    used = {name for row in rows for name, value in row.items() if value is not None}
    columns = [name for name in all_columns if name in used]
    return [{name: row.get(name) for name in columns} for row in rows]


def sample_id_function(cases: Cases) -> Callable[[Case], Any]:
    """Return a function that gives a case its id in a sample. The cases must have been checked.

    That is its own id or, if several models or trials share that, one that hides them.
    """
    if not cases.ids_repeat:
        return lambda case: case.id
    rows = Counter((str(case.id), case.model) for case in cases)

    def sample_id(case: Case) -> str:
        # Labels that people have stored depend on their ids, so a trial is in one only where it has to be.
        trial = [str(case.trial)] if rows[str(case.id), case.model] > 1 else []
        return opaque_id("c", str(case.id), case.model or "", *trial)

    return sample_id


def pair_id_function(answers: Iterable[Case], pairs: Callable[[], Iterable[Pair]]) -> Callable[[Pair], str]:
    """Return a function that gives a pair its id in a sample. The id changes with an answer or the order of the sides.

    The question stands for the whole prompt, unless some question occurs in several prompts of the `answers`. The
    trial, or the steps, are in an id only if another pair has the very same prompt and outputs.
    """
    prompts, has_trials, has_steps = set(), False, False
    for case in answers:
        prompts.add(case.prompt)
        has_trials |= case.trial is not None
        has_steps |= case.trajectory is not None
    questions_repeat = len({prompt.partition("\0")[0] for prompt in prompts}) < len(prompts)

    def content_id(pair: Pair) -> str:
        prompt = pair.a.prompt if questions_repeat else pair.a.key("input")
        return opaque_id("p", prompt, *pair.models, pair.a.key("output"), pair.b.key("output"))

    if not has_trials and not has_steps:
        return content_id
    steps_by_trial: defaultdict[str, defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for pair in pairs():
        for key in (content_id(pair), content_id(pair.swapped())):
            steps_by_trial[key][str(pair.a.trial)].add(_steps_key(pair))

    def pair_id(pair: Pair) -> str:
        key, trial, steps = content_id(pair), str(pair.a.trial), _steps_key(pair)
        alike = steps_by_trial[key]
        if trial != min(alike):
            key = opaque_id("p", key, trial)
        return key if len(alike[trial]) == 1 else opaque_id("p", key, steps)

    return pair_id


def _steps_key(pair: Pair) -> str:
    """Return a hash of both sides' steps, whichever side is first."""
    return opaque_id("s", *sorted(side.key("trajectory") for side in (pair.a, pair.b)))


def opaque_id(letter: str, *texts: str) -> str:
    """Return an id that is a hash of some texts, whatever their spacing, and so reveals nothing about them.

    It starts with a letter, so that no spreadsheet takes it for a number.
    """
    joined = "\0".join(" ".join(text.split()) for text in texts)
    return letter + sha256(joined.encode(errors="replace")).hexdigest()[:16]


def _plain_value(case: Case, name: str) -> Any:
    """Return a field's value, with a provider's reply reduced to its text.

    The whole reply would name the model, and a table would give it back as JSON.
    """
    value = case.column(name)
    if isinstance(value, str | None) or (name == "input" and is_conversation(value)):
        return value
    text = case.shown(name)
    return value if text == as_text(value) else _marked_or(value, text)
