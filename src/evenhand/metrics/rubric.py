"""Metrics that ask for one point on a scale."""

import math
from collections.abc import Sequence
from typing import Any

from evenhand.core.arguments import checked
from evenhand.core.calls import Choice
from evenhand.core.cases import FIELDS, Case
from evenhand.core.errors import InputError, unknown
from evenhand.core.text import shorten
from evenhand.metrics import choices
from evenhand.metrics.base import JudgedMetric
from evenhand.metrics.replies import TEXT, number_in, object_schema, reason_in, verdict_in
from evenhand.results.scores import Score

MAX_SCALE_POINTS = 101


class ScaleMetric(JudgedMetric):
    scale: tuple[float, float] = (0, 10)

    def __init__(self) -> None:
        low, high = self.scale
        whole = isinstance(low, int) and isinstance(high, int) and 1 < high - low < MAX_SCALE_POINTS
        # An enum, because Anthropic's schemas have no minimum or maximum.
        points: dict[str, Any] = {"type": "number"}
        if whole:
            points = {"type": "integer", "enum": list(range(int(low), int(high) + 1))}
        self.schema = object_schema(reason=TEXT, score=points)
        self.reply_format = (
            'Reply with one JSON object: {"reason": "<a short justification>", '
            f'"score": <{"a whole number" if whole else "a number"} from {low:g} to {high:g}>}}'
        )

    def read(self, case: Case, reply: str) -> Score:
        low, high = self.scale
        verdict = verdict_in(reply, "score")
        return Score((number_in(verdict["score"], low, high) - low) / (high - low), reason_in(verdict))

    def choices(self, case: Case) -> list[Choice]:
        return [choices.yes_no(self.local_prompts[0], "grade", **self.local_fields(case))]

    def local_fields(self, case: Case) -> dict[str, str | None]:
        fields = self.sections(case)
        return fields | {"output": (fields.get("output") or "").strip() or "(nothing)"}

    def weigh(self, case: Case, yes: Sequence[float]) -> Score:
        return Score(yes[0], f"The model's probability of yes is {yes[0]:.2f}.")


class Rubric(ScaleMetric):
    """The user's own question or criteria, in any language. The top of the scale must be the best.

    `shows` names further columns that the judge sees.
    """

    shows: tuple[str, ...] = ("input", "context", "expected", "trajectory", "output")
    local_prompts = (choices.MEETS_RUBRIC,)

    @checked
    def __init__(
        self,
        criteria: str,
        scale: tuple[float, float] = (0, 10),
        *,
        name: str | None = None,
        requires: Sequence[str] = (),
        shows: Sequence[str] = (),
    ) -> None:
        if not criteria.strip():
            raise InputError("A rubric needs some text.")
        if not -math.inf < scale[0] < scale[1] < math.inf:
            raise InputError(f"A rubric's scale is (lowest, highest), such as (0, 10), not {scale}.")
        for field in requires:
            if field not in FIELDS:
                raise InputError(unknown("field", field, FIELDS))
        self.criteria = criteria
        self.name = name or shorten(criteria, 60)
        self.scale = scale
        self.requires = tuple(requires)
        self._further = tuple(dict.fromkeys(name for name in shows if name not in FIELDS))
        self.shows = (*self.shows[:-1], *self._further, "output")
        self.prompt = (
            f"Judge the output against these criteria.\n\n{criteria}\n\n"
            f"Unless the criteria say what the scores mean: {scale[1]:g} means that the output fully meets them "
            f"(for a question, a clear yes), {sum(scale) / 2:g} that it partly does, and {scale[0]:g} that it "
            "does not at all (a clear no). Judge nothing else, and give no credit for length."
        )
        super().__init__()

    @property
    def columns(self) -> tuple[str, ...]:
        return (*super().columns, *self._further)

    def local_fields(self, case: Case) -> dict[str, str | None]:
        fields = super().local_fields(case)
        further = (f"{name} - {fields[name]}" for name in self._further if fields[name])
        context = "\n".join(filter(None, (case.text("system"), fields["context"], fields["trajectory"], *further)))
        return fields | {"criteria": self.criteria, "context": context}
