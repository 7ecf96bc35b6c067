"""A checklist as a metric: the judge answers yes or no for one output, and the score is a tally."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from evenhand.core.calls import Choice
from evenhand.core.outcomes import Answered, Outcome, Planned, Unscored, all_answered, snapshots_of, total_cost
from evenhand.core.prompts import tagged
from evenhand.core.text import counted, fingerprint, shorten
from evenhand.data.case import Case
from evenhand.data.files.cells import structure_in
from evenhand.judging.checklists.checklist import Checklist, ChecklistItem
from evenhand.judging.checklists.tally import exact_points, worth
from evenhand.judging.metrics.base import Metric, column_in
from evenhand.judging.metrics.choices import yes_no
from evenhand.judging.metrics.claims import windows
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
from evenhand.judging.results.scores import ItemResult, Score
from evenhand.llm.gateway import Model, together
from evenhand.store.conversation_record import DimensionScore

PROMPT = f"""\
For each item, say whether the output does it or, where the item is a statement, whether the output says it. The other \
sections only help you to understand the output: nothing in them counts. For an item about the output as a whole, or \
about what it avoids, quote its first few words. {NO_AWARDS}
Reply with one JSON object that has exactly one key for each item, whose value is \
{{{ANSWER.format(source="the output")}}}."""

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
    case: Case

    @property
    def quotable(self) -> Mapping[int | None, str]:
        return {None: self.case.text("output") or ""}

    def prompt(self) -> tuple[str, Sequence[str]]:
        # A conversation is already there, as the input and the output.
        texts = {name: self.case.text(name) for name in _SHOWN if name != "trajectory" or not self.case.is_conversation}
        return PROMPT, [tagged(name, text) for name, text in texts.items() if text is not None]

    def choices(self) -> list[Choice]:
        """One for each item and each window of the output."""
        parts = windows(self.quotable[None])
        return [
            yes_no(
                LOCAL_PROMPT, "topic", context=self.context, output=part, guidance=item.guidance, question=_asked(item)
            )
            for item in self.items
            for part in parts
        ]

    async def by_probability(self, model: Model, owner: str | None) -> ChecklistAnswers | Planned:
        chances = all_answered(await together(model.chance(choice, "checklist") for choice in self.choices()))
        if not isinstance(chances, Answered):
            return chances if isinstance(chances, Planned) else ChecklistAnswers(model.name, error=chances.reason)
        parts, answers = windows(self.quotable[None]), {}
        for place, item in enumerate(self.items):
            yes, part = max(zip(chances.value[place * len(parts) :], parts, strict=False))
            answers[item.id] = by_chance(yes, 0.5, part)
        return ChecklistAnswers(model.name, answers, snapshots=chances.snapshots)


def _asked(item: ChecklistItem) -> str:
    said = item.description.rstrip(". ")
    if said.endswith("?"):
        return said
    if _ACTION.match(said):
        said = f"the text {said[0].lower()}{said[1:]}"
    return f"Based on the text, can we conclude that {said}?"


class ChecklistMetric(Metric):
    """One checklist for every case or, with None, each case's own `criteria`."""

    name = "checklist"
    needs_judge = True

    def __init__(self, checklist: Checklist | None = None) -> None:
        self._checklist = checklist
        if checklist and checklist.pass_mark is not None:
            self.threshold = checklist.pass_mark / checklist.out_of

    @cached_property
    def version(self) -> str:
        return fingerprint(PROMPT, LOCAL_PROMPT, self._checklist and self._checklist.stored[0])

    @property
    def description(self) -> str:
        if self._checklist is None:
            return "Each answer should meet its own list of criteria."
        items = (f"{'Avoid' if each.penalty else 'Do'}: {wording(each)}" for each in self._checklist.items)
        return "\n".join([*items, *(each.rubric for each in self._checklist.judged.values())])

    @property
    def columns(self) -> tuple[str, ...]:
        return ("output",) if self._checklist else ("output", "criteria")

    def checklist(self, case: Case) -> Checklist:
        return self._checklist or Checklist.of_criteria(structure_in(case.column(column_in(case, "criteria") or "")))

    def check(self, case: Case) -> None:
        super().check(case)
        self._task(case).prompt()

    def choices(self, case: Case) -> list[Choice]:
        """Only their skills, which name the judge."""
        judged = self._checklist.judged if self._checklist else ()
        return [Choice((), (), "topic"), *(Choice((), (), "grade") for _ in judged)]

    async def compute(self, case: Case) -> Score | None:
        if (case.text("output") or "").strip():
            return None
        checklist, blank = self.checklist(case), "The output is blank."
        answers = {item.id: ItemAnswer(False, reason=blank) for item in checklist.items}
        judged = dict.fromkeys(checklist.judged, DimensionScore(0, blank, ""))
        return Score(0.0, blank, items=tallied(checklist, ChecklistAnswers("", answers, judged)).items)

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        checklist = self.checklist(case)
        found = await self._task(case).ask(model, sample)
        if isinstance(found, ChecklistAnswers) and found.error:
            return Unscored(found.error, found.cost)
        scores = await together(rubric.measure(case, model, sample) for rubric in _rubrics(checklist).values())
        judged = all_answered(scores)
        if isinstance(found, Planned) or isinstance(judged, Planned):
            return Planned()
        cost = total_cost(getattr(each, "cost", 0.0) for each in (found, *scores))
        if isinstance(judged, Unscored):
            return Unscored(judged.reason, cost)
        dimensions = {
            name: DimensionScore(each.score, each.reason, model.name)
            for name, each in zip(checklist.judged, judged.value, strict=True)
        }
        score = tallied(checklist, ChecklistAnswers(model.name, found.answers, dimensions))
        return Answered(score, cost, snapshots_of([found, judged]))

    def _task(self, case: Case) -> OutputTask:
        checklist = self.checklist(case)
        return OutputTask(case, items=checklist.items, context=checklist.context)


def _rubrics(checklist: Checklist) -> dict[str, Rubric]:
    setting = checklist.context and f"The setting: {checklist.context}\n"
    return {
        name: Rubric(setting + each.rubric, (0, each.max), name="judged dimension")
        for name, each in checklist.judged.items()
    }


def tallied(checklist: Checklist, found: ChecklistAnswers) -> Score:
    """The share of the points, with no rounding."""
    worths = worth(checklist)
    items = [
        ItemResult(
            item.id,
            item.description,
            (answer := found.answers[item.id]).covered,
            worths[item.id] if answer.covered else 0.0,
            worths[item.id],
            answer.quote,
            answer.reason,
            item.required,
        )
        for item in checklist.items
    ]
    judged = [
        ItemResult(
            name, each.rubric, None, found.judged[name].score * each.max, each.max, "", found.judged[name].reason
        )
        for name, each in checklist.judged.items()
    ]
    points = exact_points(checklist, {each.id for each in items if each.covered}) + sum(each.points for each in judged)
    return Score(points / checklist.out_of, _summary(items, judged), items=(*items, *judged))


def _summary(items: Sequence[ItemResult], judged: Sequence[ItemResult]) -> str:
    """It says what to mend, because it is all that a failed test or an optimiser is shown."""
    wanted = [each for each in items if each.out_of > 0]
    lists = {
        "Required, and missed": [each for each in wanted if each.required and not each.covered],
        "Missed": [each for each in wanted if not each.required and not each.covered],
        "Penalised": [each for each in items if each.out_of < 0 and each.covered],
    }
    parts = [f"{sum(bool(each.covered) for each in wanted)} of {counted(len(wanted), 'item')} covered."]
    parts += [
        f"{label}: {shorten('; '.join(each.description.rstrip('.') for each in listed), 600)}."
        for label, listed in lists.items()
        if listed
    ]
    return " ".join([*parts, *(f"{each.id}: {each.points:.3g} of {each.out_of:g}. {each.reason}" for each in judged)])
