"""From the column names that people write to the ones that a job asks for."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.core.text import shorten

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
    "judge": "judge_name judge_model evaluator",
    "order": "ordering",
    "score": "rating",
    "messages": "conversation transcript turns dialogue",
    "description": "question text",
    "dimension": "category",
}
_IGNORED = re.compile(r"[\s_\-\ufeff\u200b]+")


def folded(name: str) -> str:
    return _IGNORED.sub("", name).casefold()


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
        free = {folded(column): column for column in header}
        found = {name: [free.pop(folded(name))] for name in self.names if folded(name) in free}
        for name in self.names:
            if name not in found:
                synonyms = [folded(synonym) for synonym in SYNONYMS.get(name, "").split()]
                if columns := [free.pop(key) for key in list(free) if key in synonyms]:
                    found[name] = columns
        return found

    def fits(self, header: Iterable[str]) -> bool:
        found = self.candidates(header)
        return bool(found) and all(name in found for name in self.required)

    def find(self, header: Sequence[str], where: str) -> dict[str, str]:
        """The column for each name that has one, or else what is wrong with the header."""
        seen: dict[str, str] = {}
        for column in header:
            if folded(column) in seen:
                raise InputError(
                    f"{where}: the columns {seen[folded(column)]!r} and {column!r} have the same name. "
                    "Rename or remove one."
                )
            seen[folded(column)] = column
        found = self.candidates(header)
        for name in self.required:
            if name not in found:
                others = [synonym for synonym in SYNONYMS.get(name, "").split() if synonym != name][:3]
                raise InputError(
                    f"{where}: there is no {name!r} column"
                    + (f" (or {', '.join(others)})" if others else "")
                    + f". The columns are: {shorten(', '.join(map(repr, header)), 300)}."
                )
        for name, columns in found.items():
            if len(columns) > 1:
                raise InputError(
                    f"{where}: {' and '.join(map(repr, columns))} could each be the {name!r} column. "
                    f"Rename the right one to {name!r}."
                )
        canonical = {columns[0]: name for name, columns in found.items()}
        # In instruction-tuning data these are two halves of one prompt.
        halves = sorted((seen[half] for half in ("instruction", "input") if half in seen), key=canonical.__contains__)
        if [half in canonical for half in halves] == [False, True]:
            warnings.warn(
                f"{where}: {halves[1]!r} is read as the prompt and {halves[0]!r} is not. "
                "If the judge needs both, join them in one column.",
                EvenhandWarning,
                stacklevel=2,
            )
        return {name: column for column, name in canonical.items()}
