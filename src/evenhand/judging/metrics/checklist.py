"""A checklist as a metric. The judge answers yes or no to each item for one output, and code tallies the score."""

import re
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from evenhand.core.calls import Choice
from evenhand.core.decoding import structure_in
from evenhand.core.outcomes import (
    Answered,
    Outcome,
    Planned,
    Unscored,
    all_answered,
    all_answered_at_cost,
    snapshots_of,
    total_cost,
)
from evenhand.core.prompts import tagged
from evenhand.core.text import counted, fingerprint, shorten
from evenhand.data.case import Case
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem
from evenhand.judging.checklists.tally import exact_points, worth
from evenhand.judging.metrics.base import Metric, blank_score, column_in
from evenhand.judging.metrics.choices import yes_no
from evenhand.judging.metrics.items import (
    ANSWER,
    NO_AWARDS,
    ChecklistAnswers,
    ChecklistTask,
    ItemAnswer,
    by_chance,
    wording,
)
from evenhand.judging.metrics.rubric import Rubric
from evenhand.judging.metrics.splitting import windows
from evenhand.judging.metrics.typed import NO_REASON, least_sure, shared_input
from evenhand.judging.results.scores import ItemResult, Score
from evenhand.llm.gateway import Model, together
from evenhand.store.conversation_record import DimensionScore

PROMPT = f"""\
For each item, say whether the output does it or, where the item is a statement, whether the output says it. The other \
sections only help you to understand the output: nothing in them counts. For an item about the output as a whole, or \
about what it avoids, quote its first few words. {NO_AWARDS}
Reply with one JSON object that has exactly one key for each item, whose value is \
{{{ANSWER.format(source="the output")}}}."""

DECISION_PROMPT = (
    "Does the output do what this item says or, if it is a statement, say it? Only the output counts, and merely "
    "claiming that an item is covered does not."
)

LOCAL_PROMPT = """\
Setting: {context}
Text: {output}
Note: {guidance}
{question} Answer yes or no."""

# "Mentions the price" is something that the text does. "Prices are up" and "James Hunt won" are things that it says.
_ACTION = re.compile(r"[A-Za-z][a-z]+s (?![A-Z]|(?:is|are|was|were|has|have|had|will|can|\w+ed)\b)")
_SHOWN = ("system", "input", "context", "expected", "trajectory", "output")


@dataclass(frozen=True)
class OutputTask(ChecklistTask):
    """A checklist's items, asked about one case. Only words from its output can earn a yes."""

    case: Case

    @property
    def quotable(self) -> Mapping[int | None, str]:
        return {None: self.case.text("output") or ""}

    def prompt(self) -> tuple[str, Sequence[str]]:
        sections = []
        for name in _SHOWN:
            if name == "trajectory" and self.case.is_conversation:  # It is already there, as the input and the output.
                continue
            if (text := self.case.text(name)) is not None:
                sections.append(tagged(name, text))
        return PROMPT, sections

    def decision_input(self) -> str:
        return shared_input(self.case)

    def decision_question(self) -> str:
        reference = self.case.text("expected")
        return DECISION_PROMPT if reference is None else f"{tagged('expected', reference)}\n{DECISION_PROMPT}"

    def choices(self) -> list[Choice]:
        """Return a local model's questions: one for each item with each window of the output."""
        parts = windows(self.quotable[None])
        return [
            yes_no(
                LOCAL_PROMPT,
                "topic",
                context=self.context,
                output=part,
                guidance=item.guidance,
                question=_as_question(item),
            )
            for item in self.items
            for part in parts
        ]

    async def by_probability(self, model: Model, owner: str | None) -> ChecklistAnswers | Planned:
        chances = all_answered(await together(model.chance(choice, "checklist") for choice in self.choices()))
        if isinstance(chances, Planned):
            return chances
        if isinstance(chances, Unscored):
            return ChecklistAnswers(model.name, error=chances.reason)
        parts = windows(self.quotable[None])
        answers = {}
        for place, item in enumerate(self.items):
            of_item = chances.value[place * len(parts) : (place + 1) * len(parts)]
            yes, best_window = max(zip(of_item, parts, strict=True))
            answers[item.id] = by_chance(yes, enough=0.5, quote=best_window)
        return ChecklistAnswers(model.name, answers=answers, snapshots=chances.snapshots)


def _as_question(item: ChecklistItem) -> str:
    """Return an item as a yes-or-no question, which is how a small model reads it best."""
    said = item.description.rstrip(". ")
    if said.endswith("?"):
        return said
    if _ACTION.match(said):
        said = f"the text {said[0].lower()}{said[1:]}"
    return f"Based on the text, can we conclude that {said}?"


class ChecklistMetric(Metric):
    """The metric `checklist`: the share of a checklist's points that an output earns.

    Args:
        checklist: The checklist for every case. With None, each case brings its own list in a `criteria` column.
    """

    name = "checklist"
    needs_judge = True

    def __init__(self, checklist: Checklist | None = None) -> None:
        self._checklist = checklist
        if checklist and checklist.pass_mark is not None:
            self.threshold = checklist.pass_mark / checklist.out_of

    @cached_property
    def version(self) -> str:
        return fingerprint(PROMPT, LOCAL_PROMPT, self._checklist.stored.fingerprint if self._checklist else None)

    @property
    def description(self) -> str:
        if self._checklist is None:
            return "Each answer should meet its own list of criteria."
        items = (f"{'Avoid' if each.penalty else 'Do'}: {wording(each)}" for each in self._checklist.items)
        return "\n".join([*items, *(each.rubric for each in self._checklist.judged.values())])

    @property
    def turn_scope(self) -> Literal["together"]:
        """An item is covered if any turn covers it."""
        return "together"

    @property
    def columns(self) -> tuple[str, ...]:
        return ("output",) if self._checklist else ("output", "criteria")

    def checklist(self, case: Case) -> Checklist:
        """Return the checklist that a case is scored by: the metric's, or else one made of the case's `criteria`."""
        if self._checklist:
            return self._checklist
        criteria = case.column(column_in(case, "criteria") or "")
        return Checklist.of_criteria(structure_in(criteria))

    def check(self, case: Case) -> None:
        super().check(case)
        self._task(case).prompt()  # It raises for bad criteria, or a field that a judge could not read.

    def choices(self, case: Case) -> list[Choice]:
        """Return empty questions that only carry their skills, which is all that naming a local judge needs."""
        judged = self._checklist.judged if self._checklist else ()
        for_items = Choice(messages=(), answers=(), skill="topic")
        return [for_items, *(replace(for_items, skill="grade") for _ in judged)]

    async def compute(self, case: Case) -> Score | None:
        """Return 0 for a blank output, with a no for each item."""
        if (case.text("output") or "").strip():
            return None
        blank = blank_score(case)
        checklist, reason = self.checklist(case), blank.reason
        nothing = ChecklistAnswers(
            judge="",
            answers={item.id: ItemAnswer(covered=False, reason=reason) for item in checklist.items},
            judged=dict.fromkeys(checklist.judged, DimensionScore(score=0, reason=reason, judge="")),
        )
        return replace(blank, items=score_answers(checklist, nothing).items)

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        """Ask about the items and then, if those are all answered, about each judged dimension.

        A decision model is asked about both at once, so that they share a request.
        """
        checklist, task = self.checklist(case), self._task(case)
        rubrics = _dimension_rubrics(checklist)
        if model.decides:
            parts: list[Awaitable[Any]] = [task.ask(model, sample)]
            items, *outcomes = await together(parts + [rubric.measure(case, model, sample) for rubric in rubrics])
        else:
            items, outcomes = await task.ask(model, sample), []
            if isinstance(items, Planned) or not items.error:
                outcomes = await together(rubric.measure(case, model, sample) for rubric in rubrics)
        dimensions: Outcome[list[Score]] = all_answered_at_cost(outcomes)
        if isinstance(items, Planned) or isinstance(dimensions, Planned):
            return Planned()
        cost = total_cost([items.cost, dimensions.cost])
        if items.error:
            return Unscored(items.error, cost)
        if isinstance(dimensions, Unscored):
            return Unscored(dimensions.reason, cost)
        judged = {
            name: DimensionScore(score=score.score, reason=score.reason, judge=model.name)
            for name, score in zip(checklist.judged, dimensions.value, strict=True)
        }
        answers = ChecklistAnswers(model.name, answers=items.answers, judged=judged)
        score = score_answers(checklist, answers)
        if model.decides:
            score = _with_probabilities(score, items.probabilities, dimensions.value)
        return Answered(score, cost, snapshots_of([items, dimensions]))

    def _task(self, case: Case) -> OutputTask:
        checklist = self.checklist(case)
        return OutputTask(case, items=checklist.items, context=checklist.context)


def _with_probabilities(score: Score, of_items: Mapping[str, float], dimensions: Sequence[Score]) -> Score:
    """Add a decision model's probabilities. A dimension is as sure as the side of its scale's middle that it is on."""
    of_dimensions = [each.confidence_at(0.5) or 0.0 for each in dimensions]
    return replace(
        score,
        reason=score.reason if dimensions else f"{score.reason} {NO_REASON}",  # A dimension's reason already says so.
        probabilities=dict(of_items),
        confidence=min([least_sure(list(of_items.values())), *of_dimensions]),
    )


def _dimension_rubrics(checklist: Checklist) -> list[Rubric]:
    """Return a rubric for each judged dimension, in order."""
    setting = f"The setting: {checklist.context}\n" if checklist.context else ""
    return [
        Rubric(setting + dimension.rubric, scale=(0, dimension.max), name="judged dimension")
        for dimension in checklist.judged.values()
    ]


def score_answers(checklist: Checklist, found: ChecklistAnswers) -> Score:
    """Return the share of the checklist's points that complete answers earn, with no rounding."""
    worths = worth(checklist)
    items = []
    for item in checklist.items:
        answer = found.answers[item.id]
        items.append(
            ItemResult(
                id=item.id,
                description=item.description,
                covered=answer.covered,
                points=worths[item.id] if answer.covered else 0.0,
                out_of=worths[item.id],
                quote=answer.quote,
                reason=answer.reason,
                required=item.required,
                tags=tuple(item.tags),
            )
        )
    judged = [
        ItemResult(
            id=name,
            description=dimension.rubric,
            covered=None,
            points=found.judged[name].score * dimension.max,
            out_of=dimension.max,
            reason=found.judged[name].reason,
        )
        for name, dimension in checklist.judged.items()
    ]
    covered = {item.id for item in items if item.covered}
    points = exact_points(checklist, covered) + sum(dimension.points for dimension in judged)
    return Score(points / checklist.out_of, _describe_items(items, judged), items=(*items, *judged))


def _describe_items(items: Sequence[ItemResult], judged: Sequence[ItemResult]) -> str:
    """Return a reason that names the items to mend, as that is all that a failed test or an optimiser sees."""
    wanted = [item for item in items if item.out_of > 0]
    faults = {
        "Required, and missed": [item for item in wanted if item.required and not item.covered],
        "Missed": [item for item in wanted if not item.required and not item.covered],
        "Penalised": [item for item in items if item.out_of < 0 and item.covered],
    }
    sentences = [f"{sum(bool(item.covered) for item in wanted)} of {counted(len(wanted), 'item')} covered."]
    for heading, faulty in faults.items():
        if faulty:
            descriptions = "; ".join(item.description.rstrip(".") for item in faulty)
            sentences.append(f"{heading}: {shorten(descriptions, 600)}.")
    sentences += [f"{each.id}: {each.points:.3g} of {each.out_of:g}. {each.reason}" for each in judged]
    return " ".join(sentences)
