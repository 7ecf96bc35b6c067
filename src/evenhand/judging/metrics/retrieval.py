"""Metrics of what was retrieved, whatever was then made of it. The judge marks, and code does the arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from statistics import fmean
from typing import Any, NamedTuple

from evenhand.core.calls import Choice, Message, Request, TypedQuestion
from evenhand.core.decoding import structure_in
from evenhand.core.errors import InputError
from evenhand.core.outcomes import Answered, Outcome, Unscored, all_answered_at_cost
from evenhand.core.prompts import tagged
from evenhand.core.text import as_text, counted, listed, shorten
from evenhand.data.case import Case
from evenhand.judging.metrics import choices
from evenhand.judging.metrics.base import JudgedMetric
from evenhand.judging.metrics.claims import AGAINST_CONTEXT, LISTING, ClaimsMetric
from evenhand.judging.metrics.items import TOKENS_PER_ITEM, ChecklistTask, chance_of_yes, one_each
from evenhand.judging.metrics.replies import FLAG, TEXT, flag_in, object_schema, reason_in, verdict_in
from evenhand.judging.metrics.splitting import windows
from evenhand.judging.metrics.typed import NO_REASON, from_template, least_sure, passages, shared_input
from evenhand.judging.results.scores import ItemResult, Score
from evenhand.llm.gateway import Model, together

NOTHING_RETRIEVED = Score(0.0, "Nothing was retrieved.")
_NO_CONTEXT = "{} needs `context`, which is missing or empty. If nothing was retrieved, give []."


class PassageMark(NamedTuple):
    """A judge's verdict on whether one passage helps to answer the input."""

    useful: bool
    reason: str


class ContextPrecision(JudgedMetric):
    """The metric `context_precision`: average precision, which is 1 when the useful passages all come first."""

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
    """The schema of one passage's mark. A reply has one for each passage that it was asked about."""

    def check(self, case: Case) -> None:
        if case.context is None:
            raise InputError(_NO_CONTEXT.format(self.name))
        found = structure_in(case.context)
        if not isinstance(found, list | tuple):
            text = as_text(found)
            hint = ", though it starts like one. It may have been cut short" if text.lstrip().startswith("[") else ""
            raise InputError(
                f"{self.name} needs `context` as a list of passages, best first, and {shorten(text, 40)!r} "
                f'is not one{hint}. In a CSV cell or a sheet, write ["First passage.", "Second passage."].'
            )
        if len(found) == 1 and isinstance(found[0], list) and all(isinstance(each, str) for each in found[0]):
            raise InputError(
                f"{self.name} needs a list of passages, and `context` is a list in a list. Give the inner one."
            )
        passages(case)  # It raises for a passage that a judge could not read.
        if not any(self.sections(case).values()):
            raise InputError(f"{self.name} needs the question as `input`, or `expected`, and there is neither.")

    async def compute(self, case: Case) -> Score | None:
        return None if _passages_by_rank(case) else NOTHING_RETRIEVED

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        if model.by_probability or model.decides:
            return await super().measure(case, model, sample)
        ranked, per_call = list(_passages_by_rank(case).items()), ChecklistTask.items_a_call
        batches = [dict(ranked[start : start + per_call]) for start in range(0, len(ranked), per_call)]
        outcomes = await together(
            model.answer(self._request(case, batch), partial(_read_marks, batch), sample) for batch in batches
        )
        found = all_answered_at_cost(outcomes)
        if not isinstance(found, Answered):
            return found
        marks = {rank: mark for batch in found.value for rank, mark in batch.items()}
        return Answered(self._score(case, marks), found.cost, found.snapshots)

    async def decide(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        """Ask a yes-or-no question about each passage, of an input that has no output."""
        ranks, texts = list(_passages_by_rank(case)), self.sections(case)
        worded = (from_template(self.local_prompts[0], texts, context=f"passage {rank} alone") for rank in ranks)
        questions = [TypedQuestion("yes_no", self._with_users_prompt(each)) for each in worded]
        about = shared_input(case, with_output=False)
        found = all_answered_at_cost(await model.decide(about, questions, self.name, sample))
        if not isinstance(found, Answered):
            return found
        chances = {rank: yes for rank, (yes, _) in zip(ranks, found.value, strict=True)}
        marks = {rank: PassageMark(useful=yes > 0.5, reason=chance_of_yes(yes)) for rank, yes in chances.items()}
        score = self._score(case, marks)
        score = replace(
            score,
            reason=f"{score.reason} {NO_REASON}",
            probabilities=chances,
            confidence=least_sure(list(chances.values())),
        )
        return Answered(score, found.cost, found.snapshots)

    def read(self, case: Case, reply: str) -> Score:
        return self._score(case, _read_marks(_passages_by_rank(case), reply))

    def choices(self, case: Case) -> list[Choice]:
        """Return a local model's questions: one for each window of each passage."""
        fields = self.sections(case)
        return [
            choices.yes_no(self.local_prompts[0], "grade", context=window, **fields)
            for text in _passages_by_rank(case).values()
            for window in windows(text)
        ]

    def score_probabilities(self, case: Case, yes: Sequence[float]) -> Score:
        """Return the score, with a passage marked as useful if any of its windows probably is."""
        chances = iter(yes)
        marks = {}
        for rank, text in _passages_by_rank(case).items():
            best = max(next(chances) for _ in windows(text))
            marks[rank] = PassageMark(useful=best >= 0.5, reason=chance_of_yes(best))
        return self._score(case, marks)

    def _request(self, case: Case, part: Mapping[str, str]) -> Request:
        request = self.request(case)
        system, asked = request.messages
        shown = [asked.content, *(tagged("context", f"Passage {number}:\n{text}") for number, text in part.items())]
        return replace(
            request,
            messages=(system, Message("user", "\n\n".join(shown))),
            schema=object_schema(**dict.fromkeys(part, self.schema)),
            min_tokens=TOKENS_PER_ITEM * len(part),
        )

    def _score(self, case: Case, by_rank: Mapping[str, PassageMark]) -> Score:
        texts = passages(case)
        blank = PassageMark(useful=False, reason="It is blank.")
        marks = [by_rank.get(str(rank), blank) for rank in range(1, len(texts) + 1)]
        points = precision_points([mark.useful for mark in marks])
        useful_count = sum(mark.useful for mark in marks)
        items = tuple(
            ItemResult(
                id=str(rank),
                description=f"Passage {rank}: {shorten(text, 120)}",
                covered=mark.useful,
                points=earned,
                out_of=1 / useful_count if mark.useful else 0.0,
                reason=mark.reason,
            )
            for rank, (text, mark, earned) in enumerate(zip(texts, marks, points, strict=True), 1)
        )
        return Score(min(1.0, sum(points)), _describe_passages(items), items=items)


class ContextRecall(ClaimsMetric):
    """The metric `context_recall`: the share of the expected answer's claims that the context supports."""

    name = "context_recall"
    needs_output = False
    requires = ("context", "expected")
    claims_field = "expected"
    counts_tool_results = False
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
        """Return the texts that the judge sees, in which a list of expected facts has one on each line."""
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

    def score_probabilities(self, case: Case, yes: Sequence[float], labels: Sequence[str] = ()) -> Score:
        score = super().score_probabilities(case, yes, labels)
        return replace(score, score=fmean(claim.supported for claim in score.claims))


def precision_points(useful: Sequence[bool]) -> list[float]:
    """Return each passage's part of the average precision. A useful one earns the precision down to its rank."""
    total = sum(useful)
    ranked = enumerate(zip(useful, accumulate(useful), strict=True), 1)
    return [so_far / rank / total if mark else 0.0 for rank, (mark, so_far) in ranked]


def _describe_passages(items: Sequence[ItemResult]) -> str:
    """Return a reason that names the useful passages, and the others that cost points."""
    useful = [item.id for item in items if item.covered]
    reason = f"{len(useful)} of {counted(len(items), 'passage')} useful"
    if useful:
        reason += f", ranked {listed(useful, 12)}."
        heading = "Ahead of a useful one, and not useful"
        costly = [item for item in items[: int(useful[-1])] if not item.covered]
    else:
        reason += "."
        heading = "Not useful"
        costly = list(items)
    if not costly:
        return reason
    causes = (f"{item.id} ({shorten(item.reason, 100)})" if item.reason else item.id for item in costly)
    return f"{reason} {heading}: {listed(causes, 6, 120)}."


def _passages_by_rank(case: Case) -> dict[str, str]:
    """Return the passages that are not blank, by their rank as text, which is their key in a reply."""
    return {str(rank): text for rank, text in enumerate(passages(case), 1) if text}


def _read_marks(asked: Mapping[str, str], reply: str) -> dict[str, PassageMark]:
    answers = one_each(verdict_in(reply, None), asked)
    # `one_each` puts a bare true or false under "covered".
    return {
        rank: PassageMark(useful=flag_in(answer.get("useful", answer.get("covered"))), reason=reason_in(answer))
        for rank, answer in answers.items()
    }
