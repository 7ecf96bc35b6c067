"""From the column names that people write to the ones that a job asks for."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache

from evenhand.core.errors import InputError
from evenhand.core.text import shorten
from evenhand.data.advice import map_option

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
UNNAMED = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__")  # A data frame's index.
_IGNORED = re.compile(r"[\s_\-\ufeff\u200b]+")


@lru_cache(4096)  # Metrics look a column up again for every row.
def fold_name(name: str) -> str:
    return _IGNORED.sub("", name).casefold()


@lru_cache(1024)
def field_named(name: str, fields: tuple[str, ...]) -> str | None:
    """The field that this is the name or a synonym of."""
    return next(iter(Columns((), fields).candidates([name])), None)


def check_names(header: Iterable[str], where: str) -> None:
    seen: dict[str, str] = {}
    for column in header:
        if fold_name(column) in seen:
            raise InputError(
                f"{where}: the columns {seen[fold_name(column)]!r} and {column!r} have the same name. Rename one."
            )
        seen[fold_name(column)] = column


class MissingColumn(InputError):
    pass


@dataclass(frozen=True, slots=True)
class Columns:
    """The columns that a job asks for."""

    required: Sequence[str]
    optional: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.required, *self.optional]))

    def candidates(self, header: Iterable[str]) -> dict[str, list[str]]:
        """For each name, the columns that could be it: itself if it is there, or else its synonyms."""
        free = {fold_name(column): column for column in header}
        found = {name: [free.pop(fold_name(name))] for name in self.names if fold_name(name) in free}
        for name in self.names:
            if name not in found:
                synonyms = [fold_name(synonym) for synonym in SYNONYMS.get(name, "").split()]
                if columns := [free.pop(key) for key in list(free) if key in synonyms]:
                    found[name] = columns
        return found

    def fits(self, header: Iterable[str]) -> bool:
        found = self.candidates(header)
        return bool(found) and all(name in found for name in self.required)

    def find(self, header: Sequence[str], where: str) -> dict[str, str]:
        """The column for each name that has one, or else what is wrong with the header."""
        check_names(header, where)
        found = self.candidates(header)
        for name in self.required:
            if name not in found:
                others = [synonym for synonym in SYNONYMS.get(name, "").split() if synonym != name][:3]
                raise MissingColumn(
                    f"{where}: there is no {name!r} column"
                    + (f" (or {', '.join(others)})" if others else "")
                    + f". The columns are: {shorten(', '.join(map(repr, header)), 300)}."
                )
        if "context" in found:  # Beside the passages that were retrieved, `context` is often the ideal ones.
            rivals = Columns(["context"]).candidates(column for column in header if column not in found["context"])
            found["context"] += rivals.get("context", [])
        for name, columns in found.items():
            if len(columns) > 1:
                choices = " or ".join(map_option(name, column) for column in columns)
                raise InputError(
                    f"{where}: {' and '.join(map(repr, columns))} could each be the {name!r} column. "
                    f"Choose with {choices}."
                )
        return {name: column for name, (column,) in found.items()}

    def refuse_near_misses(self, names: Iterable[str]) -> None:
        """A slip in a field's name would make a further column of it, which no judge sees."""
        for name in names:
            if nearest := get_close_matches(name.lower(), self.names, n=1, cutoff=0.8):
                raise InputError(f"Unknown field {name!r}. Did you mean {nearest[0]!r}?")
