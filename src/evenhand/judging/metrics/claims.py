"""Metrics that have the judge list and mark the claims, and do the arithmetic in code."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from evenhand.core.calls import Choice, Message, Reply, Skill, UnusableReply
from evenhand.core.outcomes import Answered, Outcome, Unscored, all_answered, reaches, total_cost
from evenhand.core.text import as_text, counted, shorten
from evenhand.data.case import Case
from evenhand.judging.checklists.quotes import find_quote
from evenhand.judging.metrics import choices
from evenhand.judging.metrics.base import STAY_A_JUDGE, JudgedMetric
from evenhand.judging.metrics.replies import FLAG, TEXT, flag_in, object_schema, reason_in, verdict_in
from evenhand.judging.results.scores import Claim, Score
from evenhand.llm.gateway import Model, together
from evenhand.llm.gateway.model import first_probability

LISTING = """\
List every factual claim that the {text} makes, each as one short statement that stands alone. Read a short \
answer together with the input: "Paris", in reply to "What is France's capital?", claims that Paris is France's \
capital. Opinions, questions, greetings and refusals are not claims."""

AGAINST_CONTEXT = """\
Mark each claim against the context alone. First give the evidence: the shortest part of the context that settles the \
claim, copied word for word, or nothing if there is none.
- supported: the context states it, or it follows directly from the context.
- contradicted: the context says something that rules it out.
- unmentioned: the context does not settle it. Being true in the world does not help."""

_LISTING = LISTING.format(text="output")
_VERDICTS = ("supported", "contradicted", "unmentioned")

_ANY_CLAIM = f"""\
Does the output make any factual claim? Do not check whether it is true. A short answer to a factual question is a \
claim. Opinions, questions, greetings and refusals are not claims.

{STAY_A_JUDGE}
Reply with one JSON object: {{"reason": "<a short justification>", "makes_a_claim": <true or false>}}"""

# Why a judge listed no claims: there are none, or it would not look. Any reason that is unclear is followed up.
_FOUND_NONE = re.compile(
    r"\b(no|any|without|not) (\w+ ){0,2}(claim|fact|assert)|greeting|refusal|opinion|pleasantr", re.IGNORECASE
)
_DECLINED = re.compile(
    r"\b(unable|cannot|can.t|could ?n.t|won.t|(can|could) (not|be)|I (do|will|did) not|I don.t|not (able|possible)|"
    r"impossible|decline|insufficient|not enough|sorry)\b",
    re.IGNORECASE,
)
_ABOUT_THE_OUTPUT = re.compile(r"\b(says?|states?|saying|stating|declines|refuses)\b", re.IGNORECASE)

# A stop ends a sentence unless it follows an initial, a title or a list's number.
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z]\.)(?<!\b[DMS][rst]\.)(?<!Mrs\.)(?<!\b\d\.)(?<=[.!?])\s+(?![\sa-z])|(?<=[\u3002\uff01\uff1f])|\n"
)
_WORD = re.compile(r"\w+")

LIKELY = 0.7  # A local model supports a claim from this probability, which is the default pass mark.
WINDOW = 1_200  # Characters.
LONGEST_WINDOWED = 40_000  # More would take a small model hours. It goes whole, and is refused if too long.


class ClaimsMetric(JudgedMetric):
    claimant = "output"
    """The field whose claims are marked."""
    shows: tuple[str, ...] = ("input", "context", "output")
    schema = object_schema(
        claims={
            "type": "array",
            "items": object_schema(claim=TEXT, evidence=TEXT, verdict={"type": "string", "enum": list(_VERDICTS)}),
        },
        reason=TEXT,
    )
    reply_format = (
        'Reply with one JSON object: {"claims": [{"claim": "...", "evidence": "...", "verdict": <"supported", '
        '"contradicted" or "unmentioned">}], "reason": "<a short justification; if there are no claims, why not>"}'
    )

    def has_source(self, case: Case) -> bool:
        return case.text("context") is not None

    async def compute(self, case: Case) -> Score | Unscored | None:
        if (computed := await super().compute(case)) or (case.text("output") or "").strip():
            return computed
        return Unscored("The output has steps but no text, so it has no claims to check.")

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        if model.by_probability:
            asked = (model.ask(choice.request(self.name), _chance_and_label) for choice in self.choices(case))
            said = all_answered(await together(asked))
            if not isinstance(said, Answered):
                return said
            return Answered(self.weigh(case, *zip(*said.value, strict=True)), said.cost, said.snapshots)
        found = await super().measure(case, model, sample)
        if isinstance(found, Answered) and found.value.no_claims:
            return await self.without_claims(case, model, sample, found)
        return found

    async def without_claims(self, case: Case, model: Model, sample: int, found: Answered[Score]) -> Outcome[Score]:
        """An empty list of claims is also what a judge gives when it declines, so that is told apart."""
        reason = found.value.reason
        said_none, declined = _FOUND_NONE.search(reason), _DECLINED.search(reason)
        if declined and not said_none and not _ABOUT_THE_OUTPUT.search(reason):
            return Unscored(f"The judge declined: {reason}", found.cost)
        cost = found.cost
        if declined or not said_none:
            request = self.request(case)
            messages = (Message("system", _ANY_CLAIM), *request.messages[1:])
            request = replace(request, messages=messages, schema=object_schema(reason=TEXT, makes_a_claim=FLAG))
            any_claim = await model.answer(request, _makes_a_claim, sample)
            if not isinstance(any_claim, Answered | Unscored):
                return any_claim
            cost = total_cost((cost, any_claim.cost))
            if isinstance(any_claim, Unscored) or any_claim.value:
                return Unscored(f"The judge listed no claims, and did not confirm that there are none: {reason}", cost)
        return replace(found, value=replace(found.value, reason=f"No factual claims were found. {reason}"), cost=cost)

    def read(self, case: Case, reply: str) -> Score:
        verdict = verdict_in(reply, "claims")
        listed, reason = verdict["claims"], reason_in(verdict).strip()
        if not isinstance(listed, list) or not all(isinstance(each, dict) and "claim" in each for each in listed):
            raise UnusableReply("The reply's claims are not a list of claims, each marked supported or not.")
        if not listed:
            if not reason:
                raise UnusableReply("The judge listed no claims, and did not say why.")
            return Score(1.0, reason, no_claims=True)
        context = case.text("context")
        claims = tuple(_claim(each, context) for each in listed)
        return Score(
            fmean(claim.supported for claim in claims), f"{self._tally(case, claims)} {reason}".strip(), claims
        )

    def choices(self, case: Case) -> list[Choice]:
        sourced = self.has_source(case) or "context" in self.requires
        template = self.local_prompts[0 if sourced else -1]
        skill: Skill = "support" if sourced else "write"  # The model that writes knows the most.
        return claim_choices(template, skill, self.sections(case), self.claimant)

    def weigh(self, case: Case, yes: Sequence[float], labels: Sequence[str] = ()) -> Score:
        fields = self.sections(case)
        context, texts = fields["context"] or "", sentences(fields[self.claimant] or "")
        parts = windows(context)
        readings = list(zip(yes, labels or [""] * len(yes), parts * len(texts), strict=True))
        claims = tuple(
            _local_claim(text, readings[place * len(parts) : (place + 1) * len(parts)], context)
            for place, text in enumerate(texts)
        )
        mean = fmean(chance for _, chance in claim_support(fields[self.claimant] or "", yes))
        caveat = "" if self.has_source(case) else " A small model only guesses at any but the commonest facts."
        return Score(mean, f"{self._tally(case, claims)} Mean probability of support: {mean:.2f}.{caveat}", claims)

    def _tally(self, case: Case, claims: Sequence[Claim]) -> str:
        """It says what to mend, because it is all that a failed test or an optimiser is shown."""
        basis = "the context" if self.has_source(case) else "common knowledge"
        parts = [f"{sum(each.supported for each in claims)} of {counted(len(claims), 'claim')} supported by {basis}."]
        for verdict in ("contradicted", "not mentioned", "not supported"):
            if failed := [_cited(each) for each in claims if each.verdict == verdict]:
                parts.append(f"{verdict.capitalize()}: {'; '.join(failed)}.")
        return " ".join(parts)


class Hallucination(ClaimsMetric):
    name = "hallucination"
    prompt = f"Check whether the output makes things up.\n\n{_LISTING}\n\n{AGAINST_CONTEXT}"
    prompt_without_source = f"""\
Check whether the output makes things up.

{_LISTING}

Mark each claim against common knowledge, giving the evidence first.
- supported: it agrees with well-established knowledge, or repeats what the input says.
- contradicted: it is wrong.
- unmentioned: it is a specific name, figure, quotation or source that you cannot confirm."""
    local_prompts = (choices.SUPPORTED, choices.TRUE)


class Faithfulness(ClaimsMetric):
    name = "faithfulness"
    requires = ("context",)
    prompt = f"Check whether the output keeps to the context that it was given.\n\n{_LISTING}\n\n{AGAINST_CONTEXT}"
    local_prompts = (choices.SUPPORTED,)


def _claim(given: Mapping[str, Any], context: str | None) -> Claim:
    """A judge that follows a user's own prompt may mark a claim only as supported or not."""
    mark = given.get("verdict", given.get("supported"))
    verdict = re.sub(r"^not[ _]", "un", as_text(mark).strip().lower())
    supported = verdict == "supported" or (verdict not in (*_VERDICTS, "unsupported") and flag_in(mark))
    silent = verdict == "unmentioned" and context is not None
    contradicted = False if supported or silent else verdict == "contradicted" or None
    evidence = as_text(given.get("evidence") or "").strip()
    quote = find_quote(evidence, context) if context and not silent else None
    return Claim(as_text(given["claim"]), supported, contradicted, quote or evidence, quote is not None)


def _chance_and_label(reply: Reply) -> tuple[float, str]:
    return first_probability(reply), reply.text


def _local_claim(text: str, readings: Sequence[tuple[float, str, str]], context: str) -> Claim:
    """From each window's probability, label and text. A small model gives no evidence, so shared words point to it."""
    chance, label, window = max(readings)
    supported = reaches(chance, LIKELY)
    if not supported:  # A window on another subject is often called a contradiction.
        _, label, window = max(readings, key=lambda each: _shared_words(text, each[2]))
    nearest = max(sentences(window), key=partial(_shared_words, text))
    quote = find_quote(nearest, context) if _shared_words(text, nearest) else None
    if supported or (label == "contradiction" and quote):
        return Claim(text, supported, not supported, quote or "", quote is not None)
    return Claim(text, False, False if label == "neutral" else None)


def _shared_words(first: str, second: str) -> int:
    """In letters, so that "the" counts for little."""
    return sum(map(len, set(_WORD.findall(first.lower())) & set(_WORD.findall(second.lower()))))


def _cited(claim: Claim) -> str:
    text, evidence = f'"{shorten(claim.text, 120)}"', shorten(claim.evidence, 160)
    if not evidence or claim.contradicted is False:
        return text
    return f'{text} (the context says "{evidence}")' if claim.quoted else f"{text} (in the judge's words: {evidence})"


def _makes_a_claim(reply: str) -> bool:
    return flag_in(verdict_in(reply, "makes_a_claim")["makes_a_claim"])


def claim_choices(
    template: str, skill: Skill, fields: Mapping[str, str | None], claimant: str = "output"
) -> list[Choice]:
    """One for each sentence of the claimant and each window of the context."""
    parts = windows(fields["context"] or "")
    return [
        choices.yes_no(template, skill, **{**fields, "context": window, "claim": sentence})
        for sentence in sentences(fields[claimant] or "")
        for window in parts
    ]


def claim_support(output: str, yes: Sequence[float]) -> list[tuple[str, float]]:
    """Each sentence, with the probability from the window that supports it best."""
    claims = sentences(output)
    each = len(yes) // len(claims)
    return [(claim, max(yes[place * each : (place + 1) * each])) for place, claim in enumerate(claims)]


def windows(context: str) -> list[str]:
    """Parts that fit a 512-token model. They overlap by a quarter, so a sentence is whole in one of them."""
    if not WINDOW < len(context) <= LONGEST_WINDOWED:
        return [context]
    quarters = textwrap.wrap(context, WINDOW // 4, break_on_hyphens=False)
    return [" ".join(quarters[start : start + 4]) for start in range(0, max(len(quarters) - 1, 1), 3)]


def sentences(text: str) -> list[str]:
    """A small model cannot list claims, so each sentence stands for one."""
    return [part.strip() for part in _SENTENCE_END.split(text) if any(map(str.isalnum, part))] or [text.strip()]
