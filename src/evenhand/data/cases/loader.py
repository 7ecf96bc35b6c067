"""The loader, which turns the rows of a source into checked cases."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, Unpack
from unicodedata import normalize

from evenhand.core.advice import as_typed, field_option
from evenhand.core.decoding import structure_in
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.core.text import as_text, counted, listed
from evenhand.data.case import FIELDS, TRIAL, Case, as_trial
from evenhand.data.cases import shapes
from evenhand.data.cases.escapes import ESCAPED_COLUMN, unescaped_case
from evenhand.data.cases.images import RowImages
from evenhand.data.cases.shapes import OutputShape, PairShape, WideShape
from evenhand.data.cases.sides import with_shared_prompt
from evenhand.data.cases.wide import model_columns
from evenhand.data.chats.conversations import (
    conversation_in,
    is_conversation,
    is_reply,
    makes_calls,
    refuse_unanswered,
    split_conversation,
)
from evenhand.data.files import Dataset, ReadOptions, Row, Source
from evenhand.data.files.columns import Columns, fold_name
from evenhand.data.files.reading import refuse_selection
from evenhand.data.values import steps_behind

_SHARED_FIELDS = ("id", "prompt_id", "system", "context", "expected", "trajectory", "messages")
"""The fields that all of a row's cases have in common, besides the input."""
_ALL_FIELDS = (*FIELDS, *_SHARED_FIELDS)
_BLANKS_CHOICES = ("judge", "skip")

CaseCheck = Callable[[Case], object]
"""A function that raises `InputError` for a case that the job cannot judge."""
RowLocation = tuple[str, int]
"""The name of a row's file and the row's number, as `Row.place` gives them."""


class Cases:
    """The cases in a source. A row gives one case for each output that it holds.

    Each iteration reads the source again, so a job can check every case before it pays for any.

    Args:
        source: A path, several paths, rows or a frame.
        needs: The fields and other columns that must be there.
        also: Further fields that the job reads from the rows itself, such as labels.
        models: For a ranking, the models that the user chose, which may be none. For any other job, None.
        likely: Further columns that the source may have. They only help to find the header.
        paired: Whether the two sides of a row are to be compared. Chats are then split where they start to differ.
        **reading: How to read the source.

    Attributes:
        name: What messages call the source.
        shape: How a row holds its outputs.
        rows: The rows that the cases are made from.
        notes: What the user should be told about how the source was read.
        skipped: How many blank outputs of each model the last reading left out, as the user asked.
        ids_repeat: Whether the cases of different models or trials share ids. It is known once `check` has run.
    """

    def __init__(
        self,
        source: Source,
        needs: Sequence[str] = (),
        also: Sequence[str] = (),
        models: Sequence[str] | None = None,
        likely: Sequence[str] = (),
        paired: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> None:
        blanks = reading.get("blanks", "judge")
        if blanks not in _BLANKS_CHOICES:
            raise InputError(unknown_name(f"value of {as_typed('--blanks', 'blanks=')}", blanks, _BLANKS_CHOICES))
        ranking = models is not None
        expected = ["input", "instruction", *_SHARED_FIELDS, *shapes.COLUMNS, *also, *needs, *likely]
        dataset = Dataset(source, Columns((), expected), **reading)
        refuse_selection(reading, dataset.name)  # Jobs that take one use `SelectedCases`.
        if ranking and dataset.has("model_a", "model_b", "winner"):
            raise InputError(
                f"{dataset.name} holds votes, not answers. Rank it with {as_typed('--votes', 'rank_votes')}."
            )

        self.name = dataset.name
        self.notes: list[str] = []
        self.ids_repeat = False
        self.skipped = Counter[str | None]()
        self.skipped_cases: list[Case] = []
        """Each case that was skipped for its blank output."""
        self._has_told_skipped = False
        self._kept_models: set[str | None] = set()
        self._needs = needs
        self._paired = paired
        self._skip_blanks = blanks == "skip"
        self._checks: Sequence[CaseCheck] = ()
        self._metric_checks: Mapping[str, CaseCheck] = {}
        self.shape = OutputShape() if "messages" in needs else shapes.shape_of(dataset, ranking)
        self._input_columns = _input_columns(dataset, self.shape, ranking)
        self.rows = dataset.rows(self._columns_to_read(dataset, also, models or ()))

        # The models' columns in a wide file are not fields, but must be kept out of the metadata.
        self._model_columns: Sequence[str] = ()
        if isinstance(self.shape, WideShape):
            self._model_columns, self.notes = model_columns(self.rows, models or ())
            self.shape = WideShape(self._model_columns)
        self._has_escapes = self.shape == OutputShape() and ESCAPED_COLUMN in self.rows.others
        self._trial_column = self._find_trial_column()
        self._images = RowImages(self.rows, needs, self._model_columns, reading)
        for name in needs:
            if name not in _ALL_FIELDS:
                self.column(name)  # This raises if there is no such column.

    @property
    def prompt(self) -> str:
        """The name that the rows have for the input."""
        return self._input_columns[0]

    def column(self, name: str) -> str:
        """Return a case's name for a field or another column that the user has named, or raise `InputError`."""
        if name == "model" and self.shape != OutputShape():
            return name
        column = self.rows.column(name)
        return "input" if column == self.prompt else column

    def __iter__(self) -> Iterator[Case]:
        return (case for _, cases in self.by_row() for case in cases)

    def by_row(
        self, *checks: CaseCheck, only: Container[RowLocation] | None = None
    ) -> Iterator[tuple[Row, list[Case]]]:
        """Yield each row with its cases, or only the rows at the locations in `only`.

        A case that cannot be read, or that fails a check, raises `InputError`. With `skip_invalid` it is yielded
        with a `fault` instead. A row with no id gets its position in the source.
        """
        checks_to_run = checks or self._checks
        conversations_seen = Counter[str]()
        self.skipped.clear()
        self.skipped_cases = []
        for position, (row, is_kept) in enumerate(self.rows.marked(), start=1):
            is_named_by_content = "messages" in self._needs and not ("id" in self.rows.fields and row.text("id"))
            if not is_kept or (only is not None and row.place not in only):
                if is_named_by_content:  # It may be a copy of a later one, whose id must not depend on what is kept.
                    with suppress(InputError):
                        _conversation_id(self._graded_messages(row, self._images.unreported()), conversations_seen)
                continue
            if is_named_by_content:
                id: str | int = _conversation_id(self._graded_messages(row, self._images), conversations_seen)
            else:
                id = _id_in(row, position)
            try:
                cases = self._cases_in(row, id)
                if self._has_escapes:
                    cases = [unescaped_case(case, row) for case in cases]
            except InputError as error:
                bare = Case(input=row.value(self.prompt), id=id, metadata=row.others(self._model_columns))
                bare = replace(bare, trial=self._trial_in(row))
                cases = [self._refuse(row, replace(bare, model=model), error) for model in self.shape.models(row)]
            yield row, [self._checked(row, case, checks_to_run) for case in cases]
        self._images.warn_of_omitted()
        if only is None:
            self._warn_of_skipped()

    def unreported(self) -> Iterator[tuple[Row, list[Case]]]:
        """Yield each row with all its cases, blank or not, and leave no mark on what is later said of the source."""
        twin = copy(self)
        twin.skipped, twin._skip_blanks, twin._images = Counter(), False, self._images.unreported()
        return twin.by_row()

    def check(self, *checks: CaseCheck, by_metric: Mapping[str, CaseCheck] | None = None) -> int:
        """Read and check every case, before any is paid for, and return how many there are.

        Besides running the checks, it refuses an id that one model has twice in one trial, and a model that is spelt
        two ways. With `skip_invalid`, a case that fails a check in `by_metric` is unscored for that metric alone.
        """
        self._metric_checks = by_metric or {}
        first_seen: dict[tuple[str, str | None, str | int | None], RowLocation] = {}
        for row, cases in self.by_row(*checks):
            location = row.place
            for case in cases:
                first_location = first_seen.setdefault((str(case.id), case.model, case.trial), location)
                if first_location != location:
                    raise _repeated_id(row, case, first_location)
        if not first_seen:
            raise InputError(f"{self.name}: every output is blank.")
        check_spelling(dict.fromkeys(model for _, model, _ in first_seen if model), self.name)
        self.ids_repeat = len({id for id, _, _ in first_seen}) < len(first_seen)
        # Later iterations must mark the same cases as faulty. Without `skip_invalid`, all have passed.
        if self.rows.lenient:
            self._checks = checks
        else:
            self._checks, self._metric_checks = (), {}
        return len(first_seen)

    def refuse_silent_models(self, chosen: Sequence[str] = ()) -> None:
        """Raise `InputError` if skipping blanks left a model no row, as it would then drop out of a gate unseen."""
        for model in self.skipped:
            if model and model not in self._kept_models and (not chosen or model in chosen):
                raise InputError(f"{self.name}: every output of {model!r} is blank. Fill them in, or leave it out.")

    def _warn_of_skipped(self) -> None:
        if not self.skipped or self._has_told_skipped:
            return
        self._has_told_skipped = True
        whose = listed(f"{count:,} of {model}" for model, count in self.skipped.items() if model)
        blanks = counted(self.skipped.total(), "blank output")
        warn_all([f"The figures leave out {blanks}, as asked{f': {whose}' if whose else ''}."])

    def _find_trial_column(self) -> str | None:
        """Return the column that numbers the trials. It stays among the further columns too."""
        left_out = self.rows.layouts[0].sheet.left_out
        if "messages" in self._needs or TRIAL in map(fold_name, left_out):  # A graded conversation's id is its own.
            return None
        others = (column for column in self.rows.others if column not in self._model_columns)
        return next((column for column in others if fold_name(column) == TRIAL), None)

    def _trial_in(self, row: Row) -> str | int | None:
        return None if self._trial_column is None else as_trial(row.text(self._trial_column))

    def _columns_to_read(self, dataset: Dataset, also: Sequence[str], models: Sequence[str]) -> Columns:
        """Return the fields that the rows must have and may have."""
        has_chats = self.shape is shapes.PAIR and shapes.PAIR.holds_chats(dataset, also)
        if dataset.has("messages") or self.shape is shapes.PREFERENCE or has_chats:
            derived = {"input", "output", "trajectory"}  # A conversation holds them all.
        elif type(self.shape) is not OutputShape:
            derived = {"output"}  # The row holds several outputs, under other names.
        else:
            derived = set()
        lacks_context = "output" in self._needs and "context" in self._needs and not dataset.has("context")
        if lacks_context and _has_messages(dataset):
            derived.add("context")  # The tools' results may stand for it. Each row's check tells.
        needed = [name for name in self._needs if name in _ALL_FIELDS and name not in derived]
        required = [self.prompt if name == "input" else name for name in needed]
        # A column that the user chose as a model is not a field, even if it has a field's name.
        optional = [name for name in (*self._input_columns, *_SHARED_FIELDS, *also) if not Columns([name]).fits(models)]
        return Columns(required, [*optional, *self.shape.columns])

    def _checked(self, row: Row, case: Case, checks: Sequence[CaseCheck]) -> Case:
        if case.fault:
            return case
        try:
            for check in checks:
                check(case)
        except InputError as error:
            return self._refuse(row, case, error)
        metric_faults = {}
        for metric, check in self._metric_checks.items():
            try:
                check(case)
            except InputError as error:
                metric_faults[metric] = self._refuse(row, case, error).fault or ""
        return replace(case, metric_faults=metric_faults) if metric_faults else case

    def _refuse(self, row: Row, case: Case, error: InputError) -> Case:
        """Raise the error with the row's location. With `skip_invalid`, return the case with that as its `fault`."""
        located = row.error(str(error))
        if not self.rows.lenient:
            raise located from None
        return replace(case, fault=str(located))

    def _cases_in(self, row: Row, id: str | int) -> list[Case]:
        if row.fault:
            raise InputError(row.fault)
        if "id" in self._needs and not row.text("id"):
            raise InputError("it has no id.")

        fields = self.rows.layouts[0].fields
        shared: dict[str, Any] = {"id": id, "input": self._input_in(row), "metadata": row.others(self._model_columns)}
        for name in ("context", "expected", "trajectory"):
            if name in fields:
                shared[name] = row.structured(name)
        for name in ("system", "prompt_id"):
            if name in fields:
                shared[name] = row.text(name)

        shared["has_own_id"] = "id" in fields and bool(row.text("id"))
        if self._trial_column is not None:
            shared["trial"] = self._trial_in(row)

        messages = row.structured("messages") if "messages" in fields else None
        if "messages" in self._needs:  # Its roles may be the checklist's own, so it is not split.
            case, messages = self._images.marked(row, Case(**shared), messages)
            return [replace(case, trajectory=conversation_in(messages) or messages, model=row.text("model"))]
        if messages is not None and conversation_in(messages) is None:
            if self.shape == OutputShape() and not row.has("output"):
                refuse_unanswered(messages)
            shared["metadata"]["messages"] = messages
        messages = conversation_in(messages)

        cases = []
        for side, (model, output) in enumerate(self.shape.outputs(row)):
            if model:
                model = normalize("NFC", model)
            case = Case(output=output, model=model, **shared)
            if self.shape is shapes.PAIR and (steps := row.structured(shapes.TRAJECTORY_COLUMNS[side])):
                case = replace(case, trajectory=steps)
            case, marked_messages = self._images.marked(row, case, messages)
            cases.append(self._with_conversation(case, marked_messages))
        if self._paired and isinstance(self.shape, PairShape):
            cases = self._with_one_prompt(row, cases)
        if self._skip_blanks:
            self.skipped.update(case.model for case in cases if case.blank)
            self.skipped_cases += [case for case in cases if case.blank]
            kept = [case for case in cases if not case.blank]
            self._kept_models.update(case.model for case in kept)
            return kept
        self._refuse_stray_note(row, cases)
        return cases

    def _with_one_prompt(self, row: Row, sides: list[Case]) -> list[Case]:
        """Give both sides of a pair the same input: the turns that they share, or else the row's own prompt."""
        split = with_shared_prompt(sides)
        if split[0].input is not None or all(side.input is None for side in sides):
            return split
        prompt, _ = self._images.marked(row, Case(input=self._input_in(row)), None)
        if prompt.input is None and "output" in self._needs:
            raise InputError("its two chats differ from their first message, so they answer no common prompt.")
        return [replace(side, input=prompt.input) for side in split]

    def _graded_messages(self, row: Row, images: RowImages) -> Any:
        """Return all that tells a conversation from another. That includes its images' bytes, but not their paths."""
        case, messages = images.marked(row, Case(metadata=row.others()), row.structured("messages"))
        return [case.beside_input, messages] if case.beside_input else messages

    def _refuse_stray_note(self, row: Row, cases: Sequence[Case]) -> None:
        """Raise `InputError` for a row with no id, input or output. It is probably a note under the table."""
        fields = self.rows.layouts[0].fields
        identifying = [name for name in ("id", self.prompt) if name in fields]
        if not identifying or "id" in self._needs or any(map(row.text, identifying)):
            return
        if all(case.blank for case in cases):
            raise InputError(f"it has no {', no '.join(identifying)} and no output. If it is a note, delete it.")

    def _input_in(self, row: Row) -> Any:
        if len(self._input_columns) == 1:
            value = row.value(self.prompt)
            decoded = structure_in(value)
            return decoded if is_conversation(decoded) else _messages_alone(decoded) or value
        parts = [as_text(value) for value in map(row.value, self._input_columns) if value is not None]
        return "\n\n".join(part for part in parts if part.strip()) or None

    def _with_conversation(self, case: Case, messages: list[Any] | None) -> Case:
        """Fill in a case from the row's `messages`, or from a side of a pair that is itself a list of messages."""
        if isinstance(self.shape, PairShape) and is_conversation(case.output):
            return self._with_side_split(case, messages)
        if messages is None:
            steps = None if case.trajectory else steps_behind(case.output)
            return replace(case, trajectory=steps) if steps else case
        return self._with_messages_split(case, messages, case.output)

    def _with_side_split(self, case: Case, messages: list[Any] | None) -> Case:
        """Split a side of a pair that holds messages: the answer alone, or also all that led up to it."""
        side = case.output
        if case.input and messages is None and is_reply(side):
            if len(side) == 1:
                return case
            _, _, answer = split_conversation(side)
            return replace(case, output=answer, trajectory=case.trajectory or side)
        if messages and (len(side) == 1 or (is_reply(side) and side[0] != messages[0])):
            side = [*messages, *side]
        return self._with_messages_split(case, side, output=None)

    def _with_messages_split(self, case: Case, messages: list[Any], output: Any) -> Case:
        """Make the assistant's last message the output, what precedes it the input, and the whole the trajectory.

        An `output` that the row gives apart from the messages is kept.
        """
        system, earlier, output = split_conversation(messages, output)
        if output is None:
            if "output" in self._needs:
                refuse_unanswered(messages)
            return replace(case, input=case.input or earlier, trajectory=case.trajectory or messages)
        trajectory = case.trajectory
        if not trajectory:
            trajectory = messages if earlier or makes_calls(messages) else None
        return replace(
            case,
            output=output,
            input=earlier if case.input is None or isinstance(earlier, list) else case.input,
            system=case.system or system,
            trajectory=trajectory,
        )


def _has_messages(dataset: Dataset) -> bool:
    """Return whether a source has a column for steps, or any input or output that is messages or a reply."""
    if dataset.has("messages") or dataset.has("trajectory"):
        return True
    values = (
        row.structured(name) for row in dataset.rows(Columns((), ["input", "output"])) for name in ("input", "output")
    )
    return any(conversation_in(value) or is_conversation([value]) for value in values)


def _messages_alone(value: Any) -> list[Any] | None:
    """Return the messages of an object that has nothing else, as the input of a graph does."""
    return conversation_in(value) if isinstance(value, dict) and len(value) == 1 else None


def check_spelling(models: Iterable[str], where: object) -> None:
    """Raise `InputError` if two models' names differ only in letter case, spacing or closing punctuation."""
    first_spellings: dict[str, str] = {}
    for model in models:
        folded = " ".join(normalize("NFKC", model).casefold().split()).rstrip(".,;")
        first = first_spellings.setdefault(folded, model)
        if first != model:
            raise InputError(
                f"{where}: the models {first!a} and {model!a} differ only in letter case or in how they were typed. "
                "Spell them alike if they are one model, or rename one."
            )


def _repeated_id(row: Row, case: Case, first_location: RowLocation) -> InputError:
    file, _ = row.place
    first_file, first_number = first_location
    cause = f"the id {case.id!r} is also in row {first_number}"
    if first_file == file:
        trials = " If they are trials of one case, number them in a `trial` column." if case.trial is None else ""
        return row.error(f"{cause}.{trials}")
    advice = "" if case.model else f" If each file is a model's, add {field_option('model', 'file')}."
    return row.error(f"{cause} of {first_file}.{advice}")


def _input_columns(dataset: Dataset, shape: OutputShape, ranking: bool) -> list[str]:
    """Return the column that holds the input, or the two columns that together make it.

    Where a file has two names for the input, the one that the manual gives for its layout is meant.
    """
    two_parts = ["instruction", "input"]
    if dataset.is_mapped(*two_parts):
        return two_parts
    if dataset.is_named(*two_parts) and not (ranking and dataset.is_named("prompt")):
        return two_parts
    if ranking:
        return ["prompt"]
    if shape is shapes.PAIR:
        return ["instruction"]
    return ["input"]


def _conversation_id(messages: Any, seen: Counter[str]) -> str:
    """Make an id from a conversation's content. Equal conversations are numbered, with the counts in `seen`.

    The id names a lasting record, so it cannot be the row's position.
    """
    content = json.dumps(messages, sort_keys=True, default=str)
    digest = hashlib.sha256(content.encode()).hexdigest()[:16]
    seen[digest] += 1
    if seen[digest] == 1:
        return f"chat-{digest}"
    return f"chat-{digest}-{seen[digest]}"


def _id_in(row: Row, position: int) -> str | int:
    id = row.get("id")
    if type(id) is int:
        return id
    if type(id) is float and id.is_integer() and not row.in_grid:  # A gap in a column makes pandas use floats.
        return int(id)
    return row.text("id") or position
