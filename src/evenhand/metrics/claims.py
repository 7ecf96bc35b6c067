"""Metrics that have the judge list and mark the claims, and do the arithmetic in code."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from evenhand.core.calls import Choice, Message, Skill, UnusableReply
from evenhand.core.cases import Case
from evenhand.core.outcomes import Answered, Outcome, Unscored, total_cost
from evenhand.core.text import as_text, counted, shorten
from evenhand.gateway import Model
from evenhand.metrics import choices
from evenhand.metrics.base import STAY_A_JUDGE, JudgedMetric
from evenhand.metrics.replies import FLAG, TEXT, flag_in, object_schema, reason_in, verdict_in
from evenhand.results.scores import Claim, Score

_LISTING = """\
List every factual claim that the output makes, each as one short statement that stands alone. Read a short \
answer together with the input: "Paris", in reply to "What is France's capital?", claims that Paris is France's \
capital. Opinions, questions, greetings and refusals are not claims."""

_AGAINST_CONTEXT = """\
Mark each claim against the context alone, giving the evidence first.
- true: the context states it, or it follows directly from the context.
- false: the context contradicts it, or says nothing about it. Being true in the world does not help."""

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

WINDOW = 1_200  # Characters.
LONGEST_WINDOWED = 40_000  # More would take a small model hours. It goes whole, and is refused if too long.


class ClaimsMetric(JudgedMetric):
    shows = ("input", "context", "output")
    schema = object_schema(
        claims={"type": "array", "items": object_schema(claim=TEXT, evidence=TEXT, supported=FLAG)}, reason=TEXT
    )
    reply_format = (
        'Reply with one JSON object: {"claims": [{"claim": "...", "evidence": "...", "supported": <true or false>}], '
        '"reason": "<a short justification; if there are no claims, why not>"}'
    )

    def has_source(self, case: Case) -> bool:
        return case.text("context") is not None

    async def compute(self, case: Case) -> Score | Unscored | None:
        if (computed := await super().compute(case)) or (case.text("output") or "").strip():
            return computed
        return Unscored("The output has steps but no text, so it has no claims to check.")

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        """An empty list of claims is also what a judge gives when it declines, so that is told apart."""
        found = await super().measure(case, model, sample)
        if not (isinstance(found, Answered) and found.value.no_claims):
            return found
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
        claims = tuple(Claim(as_text(each["claim"]), flag_in(each.get("supported"))) for each in listed)
        return Score(
            fmean(claim.supported for claim in claims), f"{self._tally(case, claims)} {reason}".strip(), claims
        )

    def choices(self, case: Case) -> list[Choice]:
        template = self.local_prompts[0 if self.has_source(case) else -1]
        skill: Skill = "support" if self.has_source(case) else "write"  # The model that writes knows the most.
        return claim_choices(template, skill, self.sections(case))

    def weigh(self, case: Case, yes: Sequence[float]) -> Score:
        support = claim_support(case.text("output") or "", yes)
        claims = tuple(Claim(sentence, chance >= 0.5) for sentence, chance in support)
        mean = fmean(chance for _, chance in support)
        caveat = "" if self.has_source(case) else " A small model only guesses at any but the commonest facts."
        return Score(mean, f"{self._tally(case, claims)} Mean probability of support: {mean:.2f}.{caveat}", claims)

    def _tally(self, case: Case, claims: Sequence[Claim]) -> str:
        basis = "the context" if self.has_source(case) else "common knowledge"
        failed = [f'"{shorten(claim.text, 120)}"' for claim in claims if not claim.supported]
        tally = f"{len(claims) - len(failed)} of {counted(len(claims), 'claim')} supported by {basis}."
        return f"{tally} Not supported: {'; '.join(failed)}." if failed else tally


class Hallucination(ClaimsMetric):
    name = "hallucination"
    prompt = f"Check whether the output makes things up.\n\n{_LISTING}\n\n{_AGAINST_CONTEXT}"
    prompt_without_source = f"""\
Check whether the output makes things up.

{_LISTING}

Mark each claim against common knowledge, giving the evidence first.
- true: it agrees with well-established knowledge, or repeats what the input says.
- false: it is wrong, or it is a specific name, figure, quotation or source that you cannot confirm."""
    local_prompts = (choices.SUPPORTED, choices.TRUE)


class Faithfulness(ClaimsMetric):
    name = "faithfulness"
    requires = ("context",)
    prompt = f"Check whether the output keeps to the context that it was given.\n\n{_LISTING}\n\n{_AGAINST_CONTEXT}"
    local_prompts = (choices.SUPPORTED,)


def _makes_a_claim(reply: str) -> bool:
    return flag_in(verdict_in(reply, "makes_a_claim")["makes_a_claim"])


def claim_choices(template: str, skill: Skill, fields: Mapping[str, str | None]) -> list[Choice]:
    """One for each sentence of the output and each window of the context."""
    parts = windows(fields["context"] or "")
    return [
        choices.yes_no(template, skill, **{**fields, "context": window, "claim": sentence})
        for sentence in sentences(fields["output"] or "")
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
