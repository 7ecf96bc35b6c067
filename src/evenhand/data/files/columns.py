"""Matching the column names that people write to the fields that a job asks for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache

from evenhand.core.advice import as_typed, field_option, option
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import caseless, shorten

_QUESTION = "prompt input instruction question query user_input"
SYNONYMS = {
    "prompt": _QUESTION,
    "input": _QUESTION,
    "instruction": _QUESTION,
    "question": _QUESTION,
    "output": "response answer completion reply prediction actual_output model_output",
    "model": "model_name model_id generator",
    "id": "uid case_id example_id row_id pair_id item_id conversation_id",
    "context": "contexts retrieved_contexts retrieval_context documents passages",
    "expected": "reference target expected_output expected_answer reference_answer ground_truth gold",
    "trajectory": "trace steps",
    "model_a": "model_1 left",
    "model_b": "model_2 right",
    "winner": "verdict preference preferred outcome",
    "prompt_id": "question_id instruction_id task_id",
    "output_a": "output_1 response_a response_1 answer_a answer_1 completion_a completion_1",
    "output_b": "output_2 response_b response_2 answer_b answer_2 completion_b completion_2",
    "label": "human_label gold_label winner preference preferred",
    "note": "notes comment comments remark remarks critique rationale explanation feedback",
    "rater": "annotator",
    "judge": "judge_name judge_model evaluator",
    "order": "ordering",
    "score": "rating",
    "messages": "conversation conversations transcript turns dialogue",
    "system": "system_prompt system_message",
    "chosen": "chosen_response",
    "rejected": "rejected_response",
    "completions": "responses outputs generations",
    "description": "question text",
    "dimension": "category",
}
"""The other names that each field may have in a file, separated by spaces."""
UNNAMED = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")  # A data frame's index.
_BLANK_NAME = re.compile(r"\s*|Unnamed: [1-9]\d*")  # The second is how pandas reads the first.
_IGNORED = re.compile(r"[\s_\-\ufeff\u200b]+")


@lru_cache(4096)  # Metrics look a column up again for every row.
def fold_name(name: str) -> str:
    """Return the form in which names are compared: in lower case, and without spaces, underscores or hyphens."""
    return caseless(_IGNORED.sub("", name))


@lru_cache(1024)
def field_named(name: str, fields: tuple[str, ...]) -> str | None:
    """Return the one of the fields that has this name or this synonym, or None."""
    matches = Columns((), fields).candidates([name])
    return next(iter(matches), None)


def nameless_columns(header: Sequence[str]) -> list[int]:
    """Return the indexes of the columns that lack a name and are no frame's index, which would come first."""
    first_named = next((index for index, name in enumerate(header) if not UNNAMED.fullmatch(name)), len(header))
    return [index for index in range(first_named, len(header)) if _BLANK_NAME.fullmatch(header[index])]


def note_nameless(source: object, index: int) -> None:
    """Say that one of the `nameless_columns` has values. They are remarks in a margin, as a rule, so it is no error."""
    warn_all([f"{source}: column {index + 1} has values but no name, so it is not read. Name it to keep them."])


def check_names(header: Iterable[str], where: str) -> None:
    """Raise `InputError` if two columns have the same name once their names are folded."""
    seen: dict[str, str] = {}
    for column in header:
        folded = fold_name(column)
        if folded in seen:
            raise InputError(f"{where}: the columns {seen[folded]!r} and {column!r} have the same name. Rename one.")
        seen[folded] = column


class UnmatchedField(InputError):
    """No one column is a field that a job asks for.

    Attributes:
        field: The field.
        cause: The message without its advice, which is to map the field.
    """

    def __init__(self, cause: str, field: str = "", advice: str = "") -> None:
        super().__init__(cause + advice)
        self.cause, self.field = cause, field


class MissingColumn(UnmatchedField):
    """A required column is not in the header."""


@contextmanager
def without_mapping(argument: str) -> Iterator[None]:
    """Open in the block a file that the user's mapping is not for, so that no error advises one."""
    try:
        yield
    except UnmatchedField as error:
        raise InputError(
            f"{error.cause} Rename the column that holds it to {error.field!r}, as {as_typed('--map', 'fields=')} "
            f"does not reach {option(argument)}."
        ) from None


@dataclass(frozen=True, slots=True)
class Columns:
    """The columns that a job asks for."""

    required: Sequence[str]
    optional: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        """All the names, with the required ones first."""
        return list(dict.fromkeys([*self.required, *self.optional]))

    def candidates(self, header: Iterable[str]) -> dict[str, list[str]]:
        """Return the columns that could be each name: the column of that name, or else those named by its synonyms.

        A column is a candidate for one name at most. A name with no candidate is left out.
        """
        unclaimed = {fold_name(column): column for column in header}
        names = self.names
        candidates = {}
        for name in names:
            if fold_name(name) in unclaimed:
                candidates[name] = [unclaimed.pop(fold_name(name))]
        for name in names:
            if name in candidates:
                continue
            synonyms = [fold_name(synonym) for synonym in SYNONYMS.get(name, "").split()]
            matches = [folded for folded in unclaimed if folded in synonyms]
            if matches:
                candidates[name] = [unclaimed.pop(folded) for folded in matches]
        return candidates

    def fits(self, header: Iterable[str]) -> bool:
        """Return whether a header has every required column, and at least one of the columns that are asked for."""
        candidates = self.candidates(header)
        return bool(candidates) and all(name in candidates for name in self.required)

    def find(self, header: Sequence[str], where: str) -> dict[str, str]:
        """Return the column for each name that has one. `where` says in an error whose header it is.

        Raises:
            MissingColumn: If a required name has no column.
            InputError: If two columns have the same name, or could each be the same field.
        """
        check_names(header, where)
        candidates = self.candidates(header)
        for name in self.required:
            if name not in candidates:
                raise _missing_column(name, header, where)
        if "context" in candidates:  # Beside the passages that were retrieved, `context` is often the ideal ones.
            other_columns = [column for column in header if column not in candidates["context"]]
            candidates["context"] += Columns(["context"]).candidates(other_columns).get("context", [])
        for name, columns in candidates.items():
            if len(columns) > 1:
                choices = " or ".join(field_option(name, column) for column in columns)
                cause = f"{where}: {' and '.join(map(repr, columns))} could each be the {name!r} column."
                raise UnmatchedField(cause, name, f" Choose with {choices}.")
        return {name: columns[0] for name, columns in candidates.items()}

    def refuse_near_misses(self, names: Iterable[str]) -> None:
        """Raise `InputError` if a mapped name looks like a misspelt field.

        Otherwise it would become a further column, which no judge sees.
        """
        for name in names:
            if nearest := get_close_matches(name.lower(), self.names, n=1, cutoff=0.8):
                raise InputError(f"Unknown field {name!r}. Did you mean {nearest[0]!r}?")


def _missing_column(name: str, header: Sequence[str], where: str) -> MissingColumn:
    wanted = f"{name!r} column"
    synonyms = [synonym for synonym in SYNONYMS.get(name, "").split() if synonym != name]
    if synonyms:
        wanted += f" (or {', '.join(synonyms[:3])})"
    columns = shorten(", ".join(map(repr, header)), 300)
    return MissingColumn(f"{where}: there is no {wanted}. The columns are: {columns}.", name)
