"""A source's rows as cases."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Unpack
from unicodedata import normalize

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import as_text
from evenhand.data.advice import map_option
from evenhand.data.case import FIELDS, Case
from evenhand.data.cases import shapes
from evenhand.data.cases.shapes import OutputShape, PairShape, WideShape
from evenhand.data.cases.wide import model_columns
from evenhand.data.chats.transcripts import calls_in
from evenhand.data.files import Dataset, ReadOptions, Row, Source
from evenhand.data.files.cells import structure_in
from evenhand.data.files.columns import Columns
from evenhand.data.values import is_conversation, is_reply, refuse_unanswered, split_conversation

_SHARED = ("id", "prompt_id", "system", "context", "expected", "trajectory", "messages")
"""With the input, the fields that all of a row's cases have in common."""

CaseCheck = Callable[[Case], object]
RowLocation = tuple[str, int]


class Cases:
    """Each iteration reads the source again, so a job can check every case before it pays for any.

    `needs` names the fields and other columns that must be there, and `also` any further ones that the job reads from
    the rows. `likely` columns only help to find the header. A ranking gives `models`, even if it is empty.
    """

    def __init__(
        self,
        source: Source,
        needs: Sequence[str] = (),
        also: Sequence[str] = (),
        models: Sequence[str] | None = None,
        likely: Sequence[str] = (),
        **reading: Unpack[ReadOptions],
    ) -> None:
        if reading.get("blanks", "judge") not in ("judge", "skip"):
            raise InputError(unknown_name("value of blanks", reading["blanks"], ["judge", "skip"]))
        expected = ["input", "instruction", *_SHARED, *shapes.COLUMNS, *also, *needs, *likely]
        dataset = Dataset(source, Columns((), expected), **reading)
        if models is not None and dataset.has("model_a", "model_b", "winner"):
            raise InputError(
                f"{dataset.name} holds votes, not answers. Rank it with {as_typed('--votes', 'rank_votes')}."
            )
        self.name, self._needs, self._skip_blanks = dataset.name, needs, reading.get("blanks") == "skip"
        self.shape = OutputShape() if "messages" in needs else shapes.shape_of(dataset, ranking=models is not None)
        self._inputs = _input_columns(dataset, self.shape, ranking=models is not None)
        # A conversation stands in for the fields that it holds, and a row of several outputs for `output`.
        talks = dataset.has("messages") or self.shape is shapes.PREFERENCE
        stood_in = (
            ("input", "output", "trajectory") if talks else () if type(self.shape) is OutputShape else ("output",)
        )
        fields = [name for name in needs if name in (*FIELDS, *_SHARED)]
        required = [self.prompt if name == "input" else name for name in fields if name not in stood_in]
        optional = [name for name in (*self._inputs, *_SHARED, *also) if not Columns([name]).fits(models or ())]
        self.rows = dataset.rows(Columns(required, [*optional, *self.shape.columns]))
        self.notes: list[str] = []
        self._outputs: Sequence[str] = ()
        """Columns that look like metadata, and are not."""
        if isinstance(self.shape, WideShape):
            self._outputs, self.notes = model_columns(self.rows, models or ())
            self.shape = WideShape(self._outputs)
        for name in needs:
            if name not in fields:
                self.column(name)
        self._checks: Sequence[CaseCheck] = ()
        self.ids_repeat = False
        """Whether models share ids. It is known once the cases are checked."""

    @property
    def prompt(self) -> str:
        """What the rows call the input."""
        return self._inputs[0]

    def column(self, name: str) -> str:
        """What a case calls the field or other column that the user has named."""
        if name == "model" and self.shape != OutputShape():
            return name
        found = self.rows.column(name)
        return "input" if found == self.prompt else found

    def __iter__(self) -> Iterator[Case]:
        return (case for _, cases in self.by_row() for case in cases)

    def by_row(
        self, *checks: CaseCheck, only: Container[RowLocation] | None = None
    ) -> Iterator[tuple[Row, list[Case]]]:
        """A row with no id gets its place in the source. With `skip_invalid`, a case that is refused has a `fault`."""
        seen = Counter[str]()
        for place, row in enumerate(self.rows, start=1):
            if only is not None and row.place not in only:
                continue
            unnamed = "messages" in self._needs and not ("id" in self.rows.fields and row.text("id"))
            id = _content_id(row, seen) if unnamed else _id_in(row, place)
            try:
                cases = self._cases(row, id)
            except InputError as error:
                bare = Case(input=row.value(self.prompt), id=id, metadata=row.others(self._outputs))
                cases = [self._refused(row, replace(bare, model=model), error) for model in self.shape.models(row)]
            yield row, [self._checked(row, case, checks or self._checks) for case in cases]

    def check(self, *checks: CaseCheck) -> int:
        """Look at every case before any is paid for, and count them."""
        seen: dict[tuple[str, str | None], RowLocation] = {}
        for row, cases in self.by_row(*checks):
            for case in cases:
                if (first := seen.setdefault((str(case.id), case.model), row.place)) != row.place:
                    elsewhere = "" if first[0] == row.place[0] else f" of {first[0]}"
                    advice = ""
                    if elsewhere and not case.model:
                        advice = f" If each file is a model's, add {map_option('model', 'file')}."
                    raise row.error(f"the id {case.id!r} is also in row {first[1]}{elsewhere}.{advice}")
        if not seen:
            raise InputError(f"{self.name}: every output is blank.")
        check_spelling(dict.fromkeys(model for _, model in seen if model), self.name)
        self.ids_repeat = len({id for id, _ in seen}) < len(seen)
        self._checks = checks if self.rows.lenient else ()  # Otherwise all have passed.
        return len(seen)

    def _checked(self, row: Row, case: Case, checks: Sequence[CaseCheck]) -> Case:
        try:
            for check in () if case.fault else checks:
                check(case)
        except InputError as error:
            return self._refused(row, case, error)
        return case

    def _refused(self, row: Row, case: Case, error: InputError) -> Case:
        if not self.rows.lenient:
            raise row.error(str(error)) from None
        return replace(case, fault=str(row.error(str(error))))

    def _cases(self, row: Row, id: str | int) -> list[Case]:
        if row.fault or ("id" in self._needs and not row.text("id")):
            raise InputError(row.fault or "it has no id.")
        fields = self.rows.layouts[0].fields
        shared: dict[str, Any] = {"id": id, "input": self._input(row), "metadata": row.others(self._outputs)}
        shared |= {name: row.structured(name) for name in ("context", "expected", "trajectory") if name in fields}
        shared |= {name: row.text(name) for name in ("system", "prompt_id") if name in fields}
        messages = row.structured("messages") if "messages" in fields else None
        if "messages" in self._needs:  # Its roles may be the checklist's own, so it is not split.
            return [replace(Case(**shared), trajectory=messages, model=row.text("model"))]
        if messages is not None and not is_conversation(messages):
            if self.shape == OutputShape() and not row.has("output"):
                raise InputError('messages must be a JSON list such as [{"role": "user", "content": "Hello"}].')
            shared["metadata"]["messages"], messages = messages, None
        cases = [
            self._with_messages(Case(output, model=model and normalize("NFC", model), **shared), messages)
            for model, output in self.shape.outputs(row)
        ]
        named = [name for name in ("id", self.prompt) if name in fields]
        if (
            named
            and "id" not in self._needs
            and not self._skip_blanks
            and not any(map(row.text, named))
            and all(case.blank for case in cases)
        ):
            raise InputError(f"it has no {', no '.join(named)} and no output. If it is a note, delete it.")
        return [case for case in cases if not (self._skip_blanks and case.blank)]

    def _input(self, row: Row) -> Any:
        if len(self._inputs) == 1:
            value = row.value(self.prompt)
            return found if is_conversation(found := structure_in(value)) else value
        halves = (as_text(half) for half in map(row.value, self._inputs) if half is not None)
        return "\n\n".join(half for half in halves if half.strip()) or None

    def _with_messages(self, case: Case, messages: list[Any] | None) -> Case:
        """The last assistant message is the output, what precedes it is the input, and all of it is the trajectory."""
        output = case.output
        if isinstance(self.shape, PairShape) and is_conversation(
            output
        ):  # The answer alone, or all that led up to it too.
            if case.input and messages is None and is_reply(output):
                steps = replace(case, output=split_conversation(output)[2], trajectory=case.trajectory or output)
                return steps if len(output) > 1 else case
            messages, output = output if len(output) > 1 else [*(messages or ()), *output], None
        if messages is None:
            return case
        system, before, output = split_conversation(messages, output)
        if output is None:
            if "output" in self._needs:
                refuse_unanswered(messages)
            return replace(case, input=case.input or before, trajectory=case.trajectory or messages)
        return replace(
            case,
            output=output,
            input=before if case.input is None or isinstance(before, list) else case.input,
            system=case.system or system,
            trajectory=case.trajectory or (messages if before or calls_in(messages) else None),
        )


def check_spelling(models: Iterable[str], where: object) -> None:
    seen: dict[str, str] = {}
    for model in models:
        plain = " ".join(normalize("NFKC", model).casefold().split()).rstrip(".,;")
        if (twin := seen.setdefault(plain, model)) != model:
            raise InputError(
                f"{where}: the models {twin!a} and {model!a} differ only in letter case or in how they were typed. "
                "Spell them alike if they are one model, or rename one."
            )


def _input_columns(dataset: Dataset, shape: OutputShape, ranking: bool) -> list[str]:
    """Where a file has two names for the input, the one that the manual gives for its layout is meant."""
    halves = ["instruction", "input"]  # Of one prompt.
    if dataset.is_mapped(*halves) or (dataset.is_named(*halves) and not (ranking and dataset.is_named("prompt"))):
        return halves
    return ["prompt" if ranking else "instruction" if shape is shapes.PAIR else "input"]


def _content_id(row: Row, seen: Counter[str]) -> str:
    """A conversation's id names a lasting record, so it cannot be a place. Equal conversations are numbered."""
    id = hashlib.sha256(json.dumps(row.structured("messages"), sort_keys=True, default=str).encode()).hexdigest()[:16]
    seen[id] += 1
    return f"chat-{id}" + f"-{seen[id]}" * (seen[id] > 1)


def _id_in(row: Row, place: int) -> str | int:
    id = row.get("id")
    if type(id) is int or (type(id) is float and id.is_integer() and not row.in_grid):  # A gap makes pandas use floats.
        return int(id)
    return row.text("id") or place
