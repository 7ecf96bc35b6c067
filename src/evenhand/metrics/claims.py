"""Metrics that have the judge list and mark the claims, and do the arithmetic in code."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from statistics import fmean

from evenhand.core.calls import Choice, Skill, UnusableReply
from evenhand.core.cases import Case
from evenhand.core.outcomes import Unscored
from evenhand.core.text import as_text, counted, shorten
from evenhand.metrics import choices
from evenhand.metrics.base import JudgedMetric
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

    async def compute(self, case: Case) -> Unscored | None:
        return (
            None
            if (case.text("output") or "").strip()
            else Unscored("The output is empty, so it has no claims to check.")
        )

    def read(self, case: Case, reply: str) -> Score:
        verdict = verdict_in(reply, "claims")
        listed, reason = verdict["claims"], reason_in(verdict).strip()
        if not isinstance(listed, list) or not all(isinstance(each, dict) and "claim" in each for each in listed):
            raise UnusableReply("The reply's claims are not a list of claims, each marked supported or not.")
        if not listed:
            if not reason:
                raise UnusableReply("The judge listed no claims, and did not say why.")
            return Score(1.0, f"No factual claims were found. {reason}")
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
