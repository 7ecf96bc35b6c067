"""Metrics in which the judge lists a text's claims and marks each, and code works out the share that is supported."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import fmean
from typing import Any, NamedTuple

from evenhand.core.calls import Choice, Message, Reply, Request, Skill, TypedQuestion, UnusableReply
from evenhand.core.outcomes import (
    Answered,
    Outcome,
    Planned,
    Unscored,
    all_answered,
    all_answered_at_cost,
    reaches,
    total_cost,
)
from evenhand.core.prompts import tagged
from evenhand.core.text import as_text, counted, shorten
from evenhand.data.case import Case
from evenhand.judging.checklists.quotes import find_quote
from evenhand.judging.metrics import choices
from evenhand.judging.metrics.base import STAY_A_JUDGE, JudgedMetric
from evenhand.judging.metrics.replies import FLAG, TEXT, flag_in, object_schema, reason_in, verdict_in
from evenhand.judging.metrics.splitting import Sentence, distinct_sentences, sentences, windows
from evenhand.judging.metrics.trajectories import tool_evidence, without_tools
from evenhand.judging.metrics.typed import NO_REASON, from_template, least_sure, share_distribution, shared_input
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

_TOOLS_IN_CONTEXT = "The context has what the assistant's tools returned. That is evidence; a call's arguments are not."
_TOOLS_BEFORE_KNOWLEDGE = "A claim that it bears out is supported, and one that it rules out is contradicted."

# A decision model cannot list claims, so it is asked about each sentence, and may say that one has none.
_SENTENCE_ANSWERS = ("yes", "it makes no factual claim", "no")

_WORD = re.compile(r"\w+")

LIKELY = 0.7  # A local model supports a claim from this probability, which is the default pass mark.


class _LocalAnswer(NamedTuple):
    """A local model's answer on whether one window of the context supports one sentence."""

    probability: float
    label: str
    """An entailment model's verdict, such as "contradiction" or "neutral". Other models give none."""


class _WindowReading(NamedTuple):
    """A `_LocalAnswer` with the window that it is about."""

    probability: float
    label: str
    window: str


class ClaimsMetric(JudgedMetric):
    """A metric whose score is the share of a text's claims that are supported. A text with none scores 1."""

    claims_field = "output"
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
    reads_transcripts = False  # The user's words would count as claims, and a tool's result would support itself.
    counts_tool_results = True
    """Whether what an agent's tools returned is evidence, beside the context."""

    def sections(self, case: Case) -> dict[str, str | None]:
        sections = super().sections(case)
        if results := self._tool_results(case):
            sections["context"] = "\n\n".join(filter(None, [sections["context"], *results]))
            if case.has_steps("input"):
                sections["input"] = without_tools(case.input) or None
        return sections

    def has_source(self, case: Case) -> bool:
        """Return whether claims are held to the evidence alone. Tools' results alone leave common knowledge in play."""
        if case.text("context") is not None:
            return True
        is_strict = "context" in self.requires or isinstance(case.context, list | tuple)
        return is_strict and bool(self._tool_results(case))

    def instructions(self, case: Case) -> str:
        prompt = super().instructions(case)
        if not self._tool_results(case):
            return prompt
        if self.has_source(case):
            return f"{prompt}\n{_TOOLS_IN_CONTEXT}"
        return f"{prompt}\n{_TOOLS_IN_CONTEXT} {_TOOLS_BEFORE_KNOWLEDGE}"

    def scores_anew(self, case: Case) -> bool:
        return self.counts_tool_results and (self._retrieved_nothing(case) or bool(self._tool_results(case)))

    def check(self, case: Case) -> None:
        # An empty list is not a missing context. It is a search that found nothing, and that can be scored.
        needs_no_context = case.text("context") is None and (self._retrieved_nothing(case) or self._tool_results(case))
        super().check(replace(case, context="Nothing.") if needs_no_context else case)

    def _tool_results(self, case: Case) -> list[str]:
        return tool_evidence(case) if self.counts_tool_results else []

    def _retrieved_nothing(self, case: Case) -> bool:
        """Return whether the context is a list with no text, as from a search that found nothing, and no tool helps."""
        return isinstance(case.context, list | tuple) and not self.has_source(case)

    async def compute(self, case: Case) -> Score | Unscored | None:
        computed = await super().compute(case)
        if computed is None and not (case.text("output") or "").strip():
            return Unscored("The output has steps but no text, so it has no claims to check.")
        return computed

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        if model.decides:
            return await self.decide(case, model, sample)
        if self._retrieved_nothing(case):
            return await self._measure_with_nothing_retrieved(case, model, sample)
        if model.by_probability:
            return await self._measure_by_probability(case, model)
        found = await super().measure(case, model, sample)
        if isinstance(found, Answered) and found.value.no_claims:
            return await self.without_claims(case, model, sample, found)
        return found

    async def decide(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        """Ask the local model's question about each distinct sentence, with the whole of the context."""
        texts = self.sections(case)
        said = distinct_sentences(texts[self.claims_field] or "")
        questions = [self._sentence_question(case, texts, each) for each in said]
        about = shared_input(case, with_output=self.needs_output)
        found = all_answered_at_cost(await model.decide(about, questions, self.name, sample))
        if not isinstance(found, Answered):
            return found
        # A sentence that recurs counts once, where it is likeliest to be false, so that no repeat can raise the share.
        answers: dict[str, Sequence[float]] = {}
        for each, answer in zip(said, found.value, strict=True):
            answers[each.text] = max(answers.get(each.text, answer), answer, key=lambda chances: chances[-1])
        score = self._score_sentences(case, answers)
        if score.no_claims and not self.needs_output:
            return Unscored(f"The judge found no claims in `{self.claims_field}`, so there is no share.", found.cost)
        return Answered(score, found.cost, found.snapshots)

    def _sentence_question(self, case: Case, texts: Mapping[str, str | None], sentence: Sentence) -> TypedQuestion:
        has_tools = bool(self._tool_results(case))
        is_strict = self.has_source(case) or self._retrieved_nothing(case)
        evidence = "the context section"
        if self._retrieved_nothing(case):
            evidence = "(nothing)"
        elif has_tools:
            evidence = "any context section, and what the assistant's tools returned, but not a call's arguments"
        template = self.local_prompts[0 if is_strict else -1]
        instructions = from_template(template, texts, context=evidence, claim=tagged("claim", sentence.text))
        if sentence.follows:
            previous = tagged("previous", sentence.follows)
            instructions += f"\nRead the answer as it stands after this sentence, which is not judged: {previous}"
        if has_tools and not is_strict:
            instructions += "\nWhat the assistant's tools returned is evidence, and comes before common knowledge."
        return TypedQuestion("choice", self._with_users_prompt(instructions), _SENTENCE_ANSWERS)

    def _score_sentences(self, case: Case, answers: Mapping[str, Sequence[float]]) -> Score:
        """Return the share of the sentences with a claim that are more likely supported than not."""
        has_evidence = not self._retrieved_nothing(case)
        support, of_no_among_unclaimed = {}, []
        for sentence, (yes, no_claim, no) in answers.items():
            if not has_evidence:
                yes, no = 0.0, yes + no
            if no_claim <= 0.5:
                support[sentence] = yes / (yes + no)
            if no_claim > yes:  # Its doubt is over whether it makes a claim at all.
                of_no_among_unclaimed.append(no)
        confidence = least_sure(of_no_among_unclaimed)
        if not support:
            return Score(1.0, f"No factual claims were found. {NO_REASON}", no_claims=True, confidence=confidence)
        claims = tuple(Claim(text=sentence, supported=chance > 0.5) for sentence, chance in support.items())
        return Score(
            fmean(claim.supported for claim in claims),
            f"{self._describe_claims(case, claims)} {NO_REASON}",
            claims=claims,
            probabilities={str(number): chance for number, chance in enumerate(support.values(), 1)},
            distribution=share_distribution(list(support.values())),
            confidence=confidence,
        )

    async def _measure_with_nothing_retrieved(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        """Return 0 for an output that makes any claim. To a local model, every sentence is one."""
        unsupported = Score(0.0, "Nothing was retrieved, so no claim is supported.")
        if model.by_probability:
            return Answered(unsupported, 0.0)
        any_claim = await model.answer(self._any_claim_request(case), _read_any_claim, sample)
        if not isinstance(any_claim, Answered):
            return any_claim
        silent = Score(1.0, "Nothing was retrieved, and no factual claims were found.", no_claims=True)
        return Answered(unsupported if any_claim.value else silent, any_claim.cost, any_claim.snapshots)

    async def _measure_by_probability(self, case: Case, model: Model) -> Outcome[Score]:
        asked = (model.ask(choice.request(self.name), _read_local_answer) for choice in self.choices(case))
        answers = all_answered(await together(asked))
        if not isinstance(answers, Answered):
            return answers
        yes = [answer.probability for answer in answers.value]
        labels = [answer.label for answer in answers.value]
        return Answered(self.score_probabilities(case, yes, labels), answers.cost, answers.snapshots)

    async def without_claims(self, case: Case, model: Model, sample: int, found: Answered[Score]) -> Outcome[Score]:
        """Return the outcome of a reply that lists no claims, which is also what a judge gives when it declines.

        So the judge is asked whether the output makes any claim.
        """
        reason = found.value.reason
        any_claim = await model.answer(self._any_claim_request(case), _read_any_claim, sample)
        if isinstance(any_claim, Planned):
            return any_claim
        cost = total_cost((found.cost, any_claim.cost))
        if isinstance(any_claim, Unscored) or any_claim.value:
            return Unscored(f"The judge listed no claims, and did not confirm that there are none: {reason}", cost)
        score = replace(found.value, reason=f"No factual claims were found. {reason}")
        return replace(found, value=score, cost=cost)

    def _any_claim_request(self, case: Case) -> Request:
        request = self.request(case)
        messages = (Message("system", _ANY_CLAIM), *request.messages[1:])
        return replace(request, messages=messages, schema=object_schema(reason=TEXT, makes_a_claim=FLAG))

    def read(self, case: Case, reply: str) -> Score:
        verdict = verdict_in(reply, "claims")
        listed, reason = verdict["claims"], reason_in(verdict).strip()
        if not isinstance(listed, list) or not all(isinstance(each, dict) and "claim" in each for each in listed):
            raise UnusableReply("The reply's claims are not a list of claims, each marked supported or not.")
        if not listed:
            if not reason:
                raise UnusableReply("The judge listed no claims, and did not say why.")
            return Score(1.0, reason, no_claims=True)
        context = self.sections(case)["context"]
        claims = tuple(_read_claim(each, context) for each in listed)
        share = fmean(claim.supported for claim in claims)
        return Score(share, f"{self._describe_claims(case, claims)} {reason}".strip(), claims=claims)

    def choices(self, case: Case) -> list[Choice]:
        fields = self.sections(case)
        if fields["context"] or "context" in self.requires:
            return claim_choices(self.local_prompts[0], "support", fields, self.claims_field)
        # With only common knowledge to go by, the model that writes is asked, because it knows the most.
        return claim_choices(self.local_prompts[-1], "write", fields, self.claims_field)

    def score_probabilities(self, case: Case, yes: Sequence[float], labels: Sequence[str] = ()) -> Score:
        """Return the mean probability of support. There is an answer for each sentence with each window, in order."""
        fields = self.sections(case)
        context, text = fields["context"] or "", fields[self.claims_field] or ""
        parts = windows(context)
        answers = zip(yes, labels or [""] * len(yes), strict=True)
        claims = []
        for sentence in sentences(text):
            readings = [
                _WindowReading(probability, label, window)
                for window, (probability, label) in zip(parts, islice(answers, len(parts)), strict=True)
            ]
            claims.append(_local_claim(sentence, readings, context))
        mean = mean_support(text, yes)
        reason = f"{self._describe_claims(case, claims)} Mean probability of support: {mean:.2f}."
        if not context:
            reason += " A small model only guesses at any but the commonest facts."
        return Score(mean, reason, claims=tuple(claims))

    def _describe_claims(self, case: Case, claims: Sequence[Claim]) -> str:
        """Return a reason that names the claims to mend, as that is all that a failed test or an optimiser sees."""
        basis = "the context"
        if not self.has_source(case):
            basis = "the tools' results or common knowledge" if self._tool_results(case) else "common knowledge"
        parts = [f"{sum(each.supported for each in claims)} of {counted(len(claims), 'claim')} supported by {basis}."]
        for verdict in ("contradicted", "not mentioned", "not supported"):
            if failed := [_with_evidence(each) for each in claims if each.verdict == verdict]:
                parts.append(f"{verdict.capitalize()}: {'; '.join(failed)}.")
        return " ".join(parts)


class Hallucination(ClaimsMetric):
    """The metric `hallucination`: the share of claims that the context, or else common knowledge, supports."""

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
    """The metric `faithfulness`: the share of the output's claims that the context supports."""

    name = "faithfulness"
    requires = ("context",)
    prompt = f"Check whether the output keeps to the context that it was given.\n\n{_LISTING}\n\n{AGAINST_CONTEXT}"
    local_prompts = (choices.SUPPORTED,)


def _read_claim(given: Mapping[str, Any], context: str | None) -> Claim:
    """Return one claim of a hosted judge's reply. Under a user's own prompt it may say only `supported` or not."""
    mark = given.get("verdict", given.get("supported"))
    verdict = re.sub(r"^not[ _]", "un", as_text(mark).strip().lower())
    supported = verdict == "supported" if verdict in (*_VERDICTS, "unsupported") else flag_in(mark)
    unmentioned = verdict == "unmentioned" and context is not None
    contradicted = None
    if supported or unmentioned:
        contradicted = False
    elif verdict == "contradicted":
        contradicted = True
    evidence = as_text(given.get("evidence") or "").strip()
    quote = find_quote(evidence, context) if context and not unmentioned else None
    return Claim(
        text=as_text(given["claim"]),
        supported=supported,
        contradicted=contradicted,
        evidence=quote or evidence,
        quoted=quote is not None,
    )


def _read_local_answer(reply: Reply) -> _LocalAnswer:
    return _LocalAnswer(probability=first_probability(reply), label=reply.text)


def _local_claim(text: str, readings: Sequence[_WindowReading], context: str) -> Claim:
    """Return a sentence as a claim. A small model gives no evidence, so that is the sentence most like the claim."""
    reading = max(readings)
    supported = reaches(reading.probability, LIKELY)
    if not supported:  # A window on another subject is often called a contradiction.
        reading = max(readings, key=lambda each: _shared_letters(text, each.window))
    nearest = max(sentences(reading.window), key=partial(_shared_letters, text))
    quote = find_quote(nearest, context) if _shared_letters(text, nearest) else None
    if supported or (reading.label == "contradiction" and quote):
        return Claim(
            text=text, supported=supported, contradicted=not supported, evidence=quote or "", quoted=quote is not None
        )
    return Claim(text=text, supported=False, contradicted=False if reading.label == "neutral" else None)


def _shared_letters(first: str, second: str) -> int:
    """Return the total length of the words that two texts share, so that a word such as "the" counts for little."""
    shared = set(_WORD.findall(first.lower())) & set(_WORD.findall(second.lower()))
    return sum(map(len, shared))


def _with_evidence(claim: Claim) -> str:
    text, evidence = f'"{shorten(claim.text, 120)}"', shorten(claim.evidence, 160)
    if not evidence or claim.contradicted is False:
        return text
    return f'{text} (the context says "{evidence}")' if claim.quoted else f"{text} (in the judge's words: {evidence})"


def _read_any_claim(reply: str) -> bool:
    return flag_in(verdict_in(reply, "makes_a_claim")["makes_a_claim"])


def claim_choices(
    template: str, skill: Skill, fields: Mapping[str, str | None], claims_field: str = "output"
) -> list[Choice]:
    """Return a local model's questions: one for each sentence of the field with each window of the context."""
    parts = windows(fields["context"] or "")
    return [
        choices.yes_no(template, skill, **{**fields, "context": window, "claim": sentence})
        for sentence in sentences(fields[claims_field] or "")
        for window in parts
    ]


def mean_support(text: str, yes: Sequence[float]) -> float:
    """Return the mean, over a text's sentences, of the probability from the window that supports each best."""
    per_sentence = len(yes) // len(sentences(text))
    return fmean(max(yes[start : start + per_sentence]) for start in range(0, len(yes), per_sentence))
