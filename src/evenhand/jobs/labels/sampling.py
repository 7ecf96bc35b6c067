"""A blind random sample for people to label."""

import random
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Generic, TypeVar, Unpack

from evenhand.core.advice import as_typed
from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.case import PROMPT_FIELDS, Case, Pair
from evenhand.data.cases.loader import CaseCheck, Cases
from evenhand.data.cases.shapes import COLUMNS, PairShape, shape_of
from evenhand.data.chats.messages import read_messages
from evenhand.data.files import Dataset, ReadOptions, Source
from evenhand.data.files.columns import Columns
from evenhand.data.values import is_conversation
from evenhand.jobs.answers import read_answers
from evenhand.jobs.lifecycle import async_twin

T = TypeVar("T")
Cells = dict[str, Any]

FEWEST_PROMPTS = 10
"""A handful of prompts is the whole task, not a sample of prompts, so with fewer each case stands alone."""
STEPS = ("trajectory_a", "trajectory_b")
OWN_COLUMNS = ("label", "note", "covered", "asked", "label_scale", "escaped")


@dataclass(frozen=True)
class Pool(Generic[T]):
    """All that could be drawn."""

    name: str
    items: Callable[[], Iterable[T]]
    faces: Callable[[T], list[Cells]]
    """An item's row, with only what a judge would see. A pair has one for each order of its sides."""

    def draw(self, n: int, seed: int) -> dict[int, Cells]:
        """Rows by their items' places. They stay in the order drawn, so that any first few are a random sample."""
        if n < 1:
            raise InputError(f"A sample needs at least one row, not {n}.")
        if not (count := sum(1 for _ in self.items())):
            raise InputError(f"{self.name}: no row can be labelled.")
        rng = random.Random(seed)
        drawn: dict[int, list[Cells]] = {place: [] for place in rng.sample(range(count), min(n, count))}
        drawn |= {place: self.faces(item) for place, item in enumerate(self.items()) if place in drawn}
        return {place: faces[-1 if rng.random() < 0.5 else 0] for place, faces in drawn.items()}

    def __iter__(self) -> Iterator[tuple[int, Cells]]:
        return ((place, face) for place, item in enumerate(self.items()) for face in self.faces(item))


@check_arguments
def sample_outputs(source: Source, n: int, seed: int = 0, **reading: Unpack[ReadOptions]) -> list[dict[str, Any]]:
    """Draw random rows for people to label. Each has only what a judge would see, and an empty `label`.

    Args:
        source: A path, several paths, rows or a frame, as for `score_file`.
        n: The most rows to draw.
        seed: Another number draws another sample.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    return [row | {"label": ""} for row in as_table(output_pool(source, **reading).draw(n, seed).values())]


@check_arguments
def sample_pairs(
    source: Source, n: int, seed: int = 0, models: Sequence[str] | None = None, **reading: Unpack[ReadOptions]
) -> list[dict[str, Any]]:
    """Draw random pairs for people to label. Each has its sides shuffled, no model names and an empty `label`.

    Args:
        source: A path, several paths, rows or a frame, as for `rank_models`.
        n: The most pairs to draw.
        seed: Another number draws another sample.
        models: Draw only from these of the source's models.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    return [row | {"label": ""} for row in as_table(pair_pool(source, models or (), **reading).draw(n, seed).values())]


asample_outputs = async_twin(sample_outputs)
asample_pairs = async_twin(sample_pairs)


def output_pool(
    source: Source, shows: Sequence[str] = (), checks: Sequence[CaseCheck] = (), **reading: Unpack[ReadOptions]
) -> Pool[Case]:
    cases = Cases(source, ["output", *shows], **reading)
    cases.check(*checks)
    further = [cases.column(name) for name in shows]
    if taken := Columns((), OWN_COLUMNS).candidates(further):
        name, (column, *_) = taken.popitem()
        renamed = as_typed(f"--map NAME={column}", f"fields={ {'NAME': column} }")
        raise InputError(f"{column!r} would be read as the labels' own `{name}`. Rename it with {renamed}.")

    def row(case: Case) -> list[Cells]:
        cells = {"id": case_id(case, cases), "prompt_id": case.prompt_id, "input": _plain(case, "input")}
        cells |= {name: case.column(name) for name in (*PROMPT_FIELDS[1:], *further, "trajectory")}
        # Beside a trajectory an empty cell is no output at all, and a space is a blank one.
        return [cells | {"output": " " if case.output == "" and case.trajectory else _plain(case, "output")}]

    return Pool(cases.name, lambda: (case for case in cases if not case.fault), row)


def conversation_pool(source: Source, roles: Sequence[str], **reading: Unpack[ReadOptions]) -> Pool[Case]:
    cases = Cases(source, ["messages"], **reading)
    cases.check(lambda case: read_messages(case.trajectory, roles))
    return Pool(
        cases.name,
        lambda: (case for case in cases if not case.fault),
        lambda case: [{"id": case_id(case, cases), "prompt_id": case.prompt_id, "messages": case.trajectory}],
    )


def pair_pool(source: Source, models: Sequence[str] = (), **reading: Unpack[ReadOptions]) -> Pool[Pair]:
    """The file's own pairs if its rows are pairs, and else every two answers to each prompt."""
    source = list(source) if isinstance(source, Iterator) else source  # It is read more than once.
    pairs: Callable[[], Iterable[Pair]]
    if has_sides(source, **reading) and not models:
        cases = Cases(source, ["input", "output"], models=(), **reading)
        rows = (sorted(found, key=lambda case: case.model or "") for _, found in cases.by_row(Case.check_comparable))
        given = [Pair(sides[0], sides[1]) for sides in rows if len(sides) == 2]
        name, pair_id = cases.name, pair_ids({pair.a.prompt for pair in given})
        pairs = {pair_id(pair): pair for pair in given}.values
    else:
        answers = read_answers(source, models, **reading)
        name, pair_id, pairs = answers.name, pair_ids(answers.by_prompt), answers.pairs

    def row(pair: Pair) -> Cells:
        cells = {"id": pair_id(pair), "prompt_id": pair.a.prompt_id}
        cells |= {"instruction": pair.a.input if is_conversation(pair.a.input) else pair.question}
        cells |= {name: pair.a.column(name) for name in PROMPT_FIELDS[1:]} | dict(zip(STEPS, pair.steps, strict=True))
        return cells | {"output_a": pair.output_a, "output_b": pair.output_b}

    return Pool(
        name,
        lambda: (pair for pair in pairs() if not (pair.a.fault or pair.b.fault)),
        lambda pair: [row(pair), row(pair.swapped())],
    )


def open_dataset(source: Source, **reading: Unpack[ReadOptions]) -> Dataset:
    """To ask which columns a source has."""
    return Dataset(source, Columns((), ("prompt", "messages", *COLUMNS)), **reading)


def has_outputs(source: Source, **reading: Unpack[ReadOptions]) -> bool:
    """Whether each row is one output, rather than a prompt with several."""
    dataset = open_dataset(source, **reading)
    single = dataset.has("output") or dataset.has("messages") or not dataset.has("prompt")
    return single and not isinstance(shape_of(dataset, ranking=False), PairShape)


def has_only_conversations(source: Source, **reading: Unpack[ReadOptions]) -> bool:
    """A checklist then grades each conversation turn by turn, rather than its last message."""
    dataset = open_dataset(source, **reading)
    return dataset.has("messages") and not dataset.has("output")


def has_sides(source: Source, **reading: Unpack[ReadOptions]) -> bool:
    return isinstance(shape_of(open_dataset(source, **reading), ranking=False), PairShape)


def as_table(rows: Collection[Cells]) -> list[Cells]:
    """Every row with the same columns: those that some row has a value in."""
    used = {name for row in rows for name, value in row.items() if value is not None}
    columns = [name for name in dict.fromkeys(name for row in rows for name in row) if name in used]
    return [{name: row.get(name) for name in columns} for row in rows]


def case_id(case: Case, cases: Cases) -> Any:
    """Its own id, unless several models share that."""
    return blind("c", str(case.id), case.model or "") if cases.ids_repeat else case.id


def pair_ids(prompts: Collection[str]) -> Callable[[Pair], str]:
    """A pair's id changes if an answer does. The question stands for the prompt, unless it has several."""
    repeats = len({prompt.partition("\0")[0] for prompt in prompts}) < len(prompts)
    return lambda pair: blind(
        "p", pair.a.prompt if repeats else pair.a.key("input"), *pair.models, pair.a.key("output"), pair.b.key("output")
    )


def blind(letter: str, *texts: str) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    words = "\0".join(" ".join(text.split()) for text in texts)
    return letter + sha256(words.encode(errors="replace")).hexdigest()[:16]


def _plain(case: Case, name: str) -> Any:
    """A provider's reply becomes its text. Whole, it would name the model, and a table would give it back as JSON."""
    value = case.column(name)
    if isinstance(value, str | None) or (name == "input" and is_conversation(value)):
        return value
    return value if case.shown(name) == as_text(value) else case.shown(name)
