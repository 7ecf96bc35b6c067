"""Metrics that ask a judge for one point on a scale, and the user's own rubric."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.calls import Choice
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import Answered, Outcome
from evenhand.core.secrets import hide
from evenhand.core.text import shorten
from evenhand.data.case import FIELDS, Case
from evenhand.data.chats.transcripts import HOW_TO_READ
from evenhand.judging.metrics import choices
from evenhand.judging.metrics.base import REFERENCE, JudgedMetric, all_tagged
from evenhand.judging.metrics.levels import Levels
from evenhand.judging.metrics.replies import TEXT, number_in, object_schema, reason_in, verdict_in
from evenhand.judging.metrics.typed import shared_input
from evenhand.judging.results.scores import Score
from evenhand.llm.gateway import Model

MAX_SCALE_POINTS = 101
MEANINGS = {"expected": REFERENCE, "trajectory": HOW_TO_READ}


class ScaleMetric(JudgedMetric):
    """A metric whose judge gives one number on `scale`. The score is that number, rescaled to run from 0 to 1.

    A subclass sets `name`, `prompt`, `shows` and `local_prompts`.
    """

    scale: tuple[float, float] = (0, 10)

    def __init__(self) -> None:
        low, high = self.scale
        if not low < high:
            raise InputError(f"A scale must run from a lower number to a higher one, not from {low} to {high}.")
        points: dict[str, Any]
        if isinstance(low, int) and isinstance(high, int) and 1 < high - low < MAX_SCALE_POINTS:
            # An enum, because Anthropic's schemas have no minimum or maximum.
            kind, points = "a whole number", {"type": "integer", "enum": list(range(low, high + 1))}
        else:
            kind, points = "a number", {"type": "number"}
        self.schema = object_schema(reason=TEXT, score=points)
        self.reply_format = (
            'Reply with one JSON object: {"reason": "<a short justification>", '
            f'"score": <{kind} from {low:g} to {high:g}>}}'
        )

    def read(self, case: Case, reply: str) -> Score:
        low, high = self.scale
        verdict = verdict_in(reply, "score")
        points = number_in(verdict["score"], low, high)
        return Score((points - low) / (high - low), reason_in(verdict))

    def choices(self, case: Case) -> list[Choice]:
        if not self.local_prompts:
            raise InputError(f"{self.name} has no `local_prompts`, so it needs a judge that writes.")
        return [choices.yes_no(self.local_prompts[0], "grade", **self.local_fields(case))]

    def score_probabilities(self, case: Case, yes: Sequence[float]) -> Score:
        return Score(yes[0], f"The model's probability of yes is {yes[0]:.2f}.")

    async def decide(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        """Ask one question, which is the hosted judge's prompt with its levels as the answers."""
        levels = self._levels(case)
        question = levels.question(*self._notes_for_decision(case))
        about = shared_input(case, with_output=bool({"output", "trajectory"} & set(self.shows)))
        [outcome] = await model.decide(about, [question], self.name, sample)
        if not isinstance(outcome, Answered):
            return outcome
        return Answered(levels.score(outcome.value), outcome.cost, outcome.snapshots)

    def _levels(self, case: Case) -> Levels:
        return Levels.in_prompt(self.instructions(case), self.scale)


class UserQuestionMetric(JudgedMetric):
    """A metric whose question the user wrote. Its judge sees every field, and any further columns that are named."""

    shows: tuple[str, ...] = ("input", "context", "expected", "trajectory", "output")
    meanings = MEANINGS

    def show(self, columns: Sequence[str]) -> None:
        """Let the judge see these further columns, just before the output."""
        self._further_columns = tuple(dict.fromkeys(name for name in columns if name not in FIELDS))
        self.shows = (*self.shows[:-1], *self._further_columns, "output")

    @property
    def columns(self) -> tuple[str, ...]:
        return (*super().columns, *self._further_columns)

    def local_fields(self, case: Case) -> dict[str, str | None]:
        """Return the texts for a local model, whose template has only `context` for whatever else is shown."""
        fields = super().local_fields(case)
        further = (f"{name} - {fields[name]}" for name in self._further_columns if fields[name])
        context = "\n".join(filter(None, (case.text("system"), fields["context"], fields["trajectory"], *further)))
        return fields | {"context": context}


class Rubric(UserQuestionMetric, ScaleMetric):
    """A metric made of your own question or criteria, in any language, which a judge answers on a scale.

    Args:
        criteria: The question, or what a good output does. The top of the scale must be the best.
        scale: The lowest and the highest score. By default they are the ends of `levels`, or else 0 and 10.
        levels: What some or all of the scores mean, as in `{1: "Rude", 3: "Warm"}`.
        examples: Scored outputs to show the judge. Each has an `output` and its `score`, and may have a `reason` and
            any other field that the judge sees.
        name: What results call the metric. By default it is the start of the criteria.
        requires: The fields, such as "context", without which a case is refused.
        shows: Further columns that the judge sees.
    """

    local_prompts = (choices.MEETS_RUBRIC,)

    @check_arguments
    def __init__(
        self,
        criteria: str,
        scale: tuple[float, float] | None = None,
        *,
        levels: Mapping[float, str] | None = None,
        examples: Sequence[Mapping[str, Any]] = (),
        name: str | None = None,
        requires: Sequence[str] = (),
        shows: Sequence[str] = (),
    ) -> None:
        self.levels = dict(sorted((levels or {}).items(), reverse=True))
        if not scale:
            scale = (min(self.levels), max(self.levels)) if len(self.levels) > 1 else self.scale
        if not criteria.strip():
            raise InputError("A rubric needs some text.")
        if not -math.inf < scale[0] < scale[1] < math.inf:
            raise InputError(f"A rubric's scale is (lowest, highest), such as (0, 10), not {scale}.")
        if isinstance(examples, Mapping):
            raise InputError("`examples` must be a list of dictionaries, not one dictionary.")
        for field in requires:
            if field not in FIELDS:
                raise InputError(unknown_name("field", field, FIELDS))
        self.criteria = criteria = hide(criteria)
        self.name = name or shorten(criteria, 60)
        self.scale = scale
        self.requires = tuple(requires)
        self.examples = tuple(examples)
        self.show(shows)
        paragraphs = [
            f"Judge the output against these criteria.\n\n{criteria}",
            f"{self._describe_scale()}Judge nothing else, and give no credit for length.",
        ]
        if self.examples:
            paragraphs.append("These other outputs show how to score.")
            paragraphs += [self._describe_example(place, example) for place, example in enumerate(self.examples, 1)]
        self.prompt = "\n\n".join(paragraphs)
        super().__init__()

    def _levels(self, case: Case) -> Levels:
        return Levels.on_scale(self.prompt, self.scale, self.levels)

    def _describe_scale(self) -> str:
        low, high = self.scale
        for level, meaning in self.levels.items():
            self._check_score(level, "A level")
            if not meaning.strip():
                raise InputError(f"The level {level:g} has no description.")
        lines = "".join(f"{level:g}: {meaning}\n" for level, meaning in self.levels.items())
        if low in self.levels and high in self.levels:
            return f"The scores mean:\n{lines}\n"
        some_levels = f"Some scores mean:\n{lines}\n" if lines else ""
        return some_levels + (
            f"Unless the criteria say what the scores mean: {high:g} means that the output fully meets them "
            f"(for a question, a clear yes), {(low + high) / 2:g} that it partly does, and {low:g} that it "
            "does not at all (a clear no). "
        )

    def _describe_example(self, place: int, example: Mapping[str, Any]) -> str:
        known = (*self.shows, "score", "reason")
        try:
            for key in example:
                if key not in known:
                    raise InputError(unknown_name("key", key, known))
            if example.get("output") is None or example.get("score") is None:
                raise InputError("It needs an `output` and a `score`.")
            self._check_score(example["score"], "Its score")
            case = Case.of(**{name: example.get(name) for name in FIELDS}, metadata=example)
            texts = all_tagged(self.sections(case) | {"reason": case.text("reason")})
            if case.images:
                raise InputError("It has an image, and examples are part of the instructions, which take none.")
        except InputError as error:
            raise InputError(f"Example {place} of the rubric: {error}") from None
        return f"<example>\n{texts}\n\nScore: {example['score']:g}\n</example>"

    def _check_score(self, score: Any, subject: str) -> None:
        low, high = self.scale
        if isinstance(score, bool) or not isinstance(score, Real) or not low <= float(score) <= high:
            raise InputError(f"{subject}, {score!r}, is not on the scale from {low:g} to {high:g}.")

    def choices(self, case: Case) -> list[Choice]:
        """Return one question, as a small model is asked only whether the output reaches the top of the scale."""
        best = self.levels.get(self.scale[1])
        criteria = f"{self.criteria} At best - {best}" if best else self.criteria
        fields = self.local_fields(case) | {"criteria": criteria}
        return [choices.yes_no(self.local_prompts[0], "grade", **fields)]

    def score_probabilities(self, case: Case, yes: Sequence[float]) -> Score:
        scored = super().score_probabilities(case, yes)
        if not self.examples and not self.levels:
            return scored
        caveat = "A local judge reads no examples, and no level but the highest."
        return replace(scored, reason=f"{scored.reason} {caveat}")
