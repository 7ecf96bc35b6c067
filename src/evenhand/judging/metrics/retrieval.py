"""Metrics of what was retrieved, whatever was then made of it. The judge marks, and code does the arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

from evenhand.core.calls import Choice, Message, Request
from evenhand.core.errors import InputError
from evenhand.core.outcomes import Answered, Outcome, Unscored, all_answered, total_cost
from evenhand.core.prompts import tagged
from evenhand.core.text import as_text, counted, listed, shorten
from evenhand.data.case import Case
from evenhand.data.files.cells import structure_in
from evenhand.judging.metrics import choices
from evenhand.judging.metrics.base import JudgedMetric
from evenhand.judging.metrics.claims import AGAINST_CONTEXT, LISTING, ClaimsMetric, windows
from evenhand.judging.metrics.items import TOKENS_AN_ITEM, ChecklistTask, chance_of_yes, one_each
from evenhand.judging.metrics.replies import FLAG, TEXT, flag_in, object_schema, reason_in, verdict_in
from evenhand.judging.results.scores import ItemResult, Score
from evenhand.llm.gateway import Model, together

NOTHING_RETRIEVED = Score(0.0, "Nothing was retrieved.")
_NO_CONTEXT = "{} needs `context`, which is missing or empty. If nothing was retrieved, give []."


class Mark(NamedTuple):
    useful: bool
    reason: str


class ContextPrecision(JudgedMetric):
    """Average precision: 1 when every useful passage comes before every other."""

    name = "context_precision"
    needs_output = False
    requires = ("context",)
    shows = ("input", "expected")
    local_prompts = (choices.USEFUL,)
    prompt = """\
A search returned the numbered passages in the context sections. Mark each on its own, whatever its place and \
whatever the others say.
- true: it gives a fact that helps to answer the input. If there is an expected answer, take it as right: the \
passage must help to reach that answer.
- false: it is off the subject, or on the subject but of no help."""
    reply_format = (
        "Reply with one JSON object that has exactly one key for each passage, its number, whose value is "
        '{"reason": "<a few words>", "useful": <true or false>}.'
    )
    schema: Mapping[str, Any] = object_schema(reason=TEXT, useful=FLAG)
    """For one passage."""

    def check(self, case: Case) -> None:
        if case.context is None:
            raise InputError(_NO_CONTEXT.format(self.name))
        if not isinstance(found := structure_in(case.context), list | tuple):
            cut = ", though it starts like one. It may have been cut short" * as_text(found).lstrip().startswith("[")
            raise InputError(
                f"{self.name} needs `context` as a list of passages, best first, and {shorten(as_text(found), 40)!r} "
                f'is not one{cut}. In a CSV cell or a sheet, write ["First passage.", "Second passage."].'
            )
        if len(found) == 1 and isinstance(found[0], list) and all(isinstance(each, str) for each in found[0]):
            raise InputError(
                f"{self.name} needs a list of passages, and `context` is a list in a list. Give the inner one."
            )
        passages(case)
        if not any(self.sections(case).values()):
            raise InputError(f"{self.name} needs the question as `input`, or `expected`, and there is neither.")

    async def compute(self, case: Case) -> Score | None:
        return None if _filled(case) else NOTHING_RETRIEVED

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        if model.by_probability:
            return await super().measure(case, model, sample)
        filled, most = list(_filled(case).items()), ChecklistTask.items_a_call
        parts = [dict(filled[start : start + most]) for start in range(0, len(filled), most)]
        outcomes = await together(
            model.answer(self._request(case, part), partial(_marks_in, part), sample) for part in parts
        )
        found = all_answered(outcomes)
        if isinstance(found, Answered):
            marks = {number: mark for part in found.value for number, mark in part.items()}
            return Answered(self._score(case, marks), found.cost, found.snapshots)
        cost = total_cost(getattr(each, "cost", 0.0) for each in outcomes)
        return replace(found, cost=cost) if isinstance(found, Unscored) else found

    def read(self, case: Case, reply: str) -> Score:
        return self._score(case, _marks_in(_filled(case), reply))

    def choices(self, case: Case) -> list[Choice]:
        """One for each window of each passage."""
        fields = self.sections(case)
        return [
            choices.yes_no(self.local_prompts[0], "grade", context=window, **fields)
            for text in _filled(case).values()
            for window in windows(text)
        ]

    def weigh(self, case: Case, yes: Sequence[float]) -> Score:
        chances = iter(yes)
        best = {number: max(next(chances) for _ in windows(text)) for number, text in _filled(case).items()}
        return self._score(case, {number: Mark(each >= 0.5, chance_of_yes(each)) for number, each in best.items()})

    def _request(self, case: Case, part: Mapping[str, str]) -> Request:
        request = self.request(case)
        system, asked = request.messages
        shown = [asked.content, *(tagged("context", f"Passage {number}:\n{text}") for number, text in part.items())]
        return replace(
            request,
            messages=(system, Message("user", "\n\n".join(shown))),
            schema=object_schema(**dict.fromkeys(part, self.schema)),
            min_tokens=TOKENS_AN_ITEM * len(part),
        )

    def _score(self, case: Case, given: Mapping[str, Mark]) -> Score:
        texts = dict(enumerate(passages(case), 1))
        marks = [given.get(str(rank), Mark(False, "It is blank.")) for rank in texts]
        points = precision_points([mark.useful for mark in marks])
        useful = [rank for rank, mark in zip(texts, marks, strict=True) if mark.useful]
        items = tuple(
            ItemResult(
                str(rank),
                f"Passage {rank}: {shorten(text, 120)}",
                mark.useful,
                earned,
                1 / len(useful) if mark.useful else 0.0,
                reason=mark.reason,
            )
            for (rank, text), mark, earned in zip(texts.items(), marks, points, strict=True)
        )
        reason = f"{len(useful)} of {counted(len(texts), 'passage')} useful"
        reason += f", ranked {listed(map(str, useful), 12)}." if useful else "."
        if ahead := [each for each in items[: max(useful, default=len(items))] if not each.covered]:
            why = (f"{each.id} ({shorten(each.reason, 100)})" if each.reason else each.id for each in ahead)
            reason += f" {'Ahead of a useful one, and not' if useful else 'Not'} useful: {listed(why, 6, 120)}."
        return Score(min(1.0, sum(points)), reason, items=items)


class ContextRecall(ClaimsMetric):
    name = "context_recall"
    needs_output = False
    requires = ("context", "expected")
    claimant = "expected"
    shows = ("input", "context", "expected")
    local_prompts = (choices.SUPPORTED,)
    prompt = (
        "Check whether the context has all that is needed to give the expected answer.\n\n"
        f"{LISTING.format(text='expected answer')}\n\n{AGAINST_CONTEXT}"
    )

    def check(self, case: Case) -> None:
        sections = self.sections(case)
        if sections["context"] is None and not isinstance(case.context, list | tuple):
            raise InputError(_NO_CONTEXT.format(self.name))
        if sections["expected"] is None:
            raise InputError(f"{self.name} needs `expected`, which is missing or empty.")

    def sections(self, case: Case) -> dict[str, str | None]:
        """A list of expected facts is read one to a line."""
        facts = case.expected
        if isinstance(facts, list | tuple) and all(isinstance(each, str) for each in facts):
            case = replace(case, expected="\n".join(facts))
        return super().sections(case)

    async def compute(self, case: Case) -> Score | None:
        return None if self.has_source(case) else NOTHING_RETRIEVED

    async def without_claims(self, case: Case, model: Model, sample: int, found: Answered[Score]) -> Unscored:
        return Unscored(
            f"The judge listed no claims in `expected`, so there is no share: {found.value.reason}", found.cost
        )

    def weigh(self, case: Case, yes: Sequence[float], labels: Sequence[str] = ()) -> Score:
        score = super().weigh(case, yes, labels)
        return replace(score, score=fmean(claim.supported for claim in score.claims))


def precision_points(useful: Sequence[bool]) -> list[float]:
    """Each passage's part of the average precision. A useful one earns the precision of the list down to it."""
    total = sum(useful)
    ranked = enumerate(zip(useful, accumulate(useful), strict=True), 1)
    return [so_far / rank / total if mark else 0.0 for rank, (mark, so_far) in ranked]


def passages(case: Case) -> list[str]:
    """Their texts, best first. A blank one keeps its place."""
    found = structure_in(case.context)
    return [Case(context=[each]).text("context") or "" for each in ([found] if isinstance(found, str) else found or ())]


def _filled(case: Case) -> dict[str, str]:
    """The passages that are not blank, by their rank."""
    return {str(rank): text for rank, text in enumerate(passages(case), 1) if text}


def _marks_in(asked: Mapping[str, str], reply: str) -> dict[str, Mark]:
    given = one_each(verdict_in(reply, None), asked)
    return {key: Mark(flag_in(each.get("useful", each.get("covered"))), reason_in(each)) for key, each in given.items()}
