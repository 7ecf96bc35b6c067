"""A metric that asks a judge to choose one label."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from evenhand.core.arguments import check_arguments
from evenhand.core.calls import Choice, Reply, Request, TypedQuestion, UnusableReply
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import Answered, Outcome, Unscored, reaches
from evenhand.core.text import as_json, as_text, caseless, fingerprint, listed, shorten
from evenhand.data.case import Case
from evenhand.data.files.cells import cell_text
from evenhand.judging.metrics.base import blank_score
from evenhand.judging.metrics.choices import yes_no
from evenhand.judging.metrics.replies import TEXT, object_schema, reason_in, verdict_in
from evenhand.judging.metrics.rubric import UserQuestionMetric
from evenhand.judging.metrics.typed import NO_REASON, median_score, shared_input
from evenhand.judging.results.scores import Score
from evenhand.llm.gateway import Model

T = TypeVar("T")
MAX_CHOICES = 250
LOCAL_PROMPT = """\
Context: {context}
Question: {input}
Reference: {expected}
Text: {output}
{question}
Options: {options}"""


class Classifier(UserQuestionMetric):
    """A metric made of your own question, which a judge answers with one label. The label is in `result.label`.

    Args:
        question: What to ask about the output or, if there is none, about the input.
        choices: The labels. With a list, a label scores 1 if it is the case's `expected`, which the judge never sees.
            With a dictionary, each label has its own score from 0 to 1.
        name: What results call the metric. By default it is the start of the question.
        shows: Further columns that the judge sees.
    """

    shows: tuple[str, ...] = ("input", "context", "trajectory", "output")
    local_prompts = (LOCAL_PROMPT,)

    @check_arguments
    def __init__(
        self,
        question: str,
        choices: Mapping[str, float] | Sequence[str],
        *,
        name: str | None = None,
        shows: Sequence[str] = (),
    ) -> None:
        self.scores = dict(choices) if isinstance(choices, Mapping) else None
        # A set's own order changes between processes, and would change the version.
        self.labels = tuple(sorted(choices) if isinstance(choices, set | frozenset) else choices)
        _check_choices(question, self.labels, self.scores or {})
        self._by_folded_label = {_folded(label): label for label in self.labels}
        self.question = question
        self.name = name or shorten(question, 60)
        self.needs_output = self.scores is not None  # What is sorted into classes may be an input, with no answer yet.
        self.requires = () if self.scores else ("expected",)
        self.show(shows)
        if "expected" in shows:
            if not self.scores:
                raise InputError("A classifier is scored against `expected`, so its judge cannot be shown that.")
            self.shows = (*self.shows[:2], "expected", *self.shows[2:])  # After the context, as in a rubric.
        self.prompt = (
            "Answer this question about the output or, if there is none, about the input.\n\n"
            f"{question}\n\nChoose the one label that fits best."
        )
        self.schema = object_schema(reason=TEXT, label={"type": "string", "enum": list(self.labels)})
        self.reply_format = (
            'Reply with one JSON object: {"reason": "<a short justification>", '
            f'"label": <one of {", ".join(map(as_json, self.labels))}>}}'
        )

    @cached_property
    def version(self) -> str:
        return fingerprint(super().version, self.scores)

    def check(self, case: Case) -> None:
        if case.output is None:
            if self.needs_output:
                raise InputError(f"{self.name} needs an output.")
            if not case.text("input") and not case.text("trajectory"):
                raise InputError(f"{self.name} needs an output or an input.")
        self.sections(case)  # It raises for a field that a judge could not read.
        if self.scores or self.expected_label(case):
            return
        if case.text("expected"):
            raise InputError(f"`expected`: {unknown_name('label', shorten(cell_text(case.expected), 60), self.labels)}")
        if self.requires:
            raise InputError(
                f"{self.name} needs `expected` to give a score. Or score each choice, as in {{'yes': 0, 'no': 1}}."
            )

    def expected_label(self, case: Case) -> str | None:
        """Return the choice that the case's `expected` names, unless it names none or the judge is shown it."""
        return None if case.expected is None or "expected" in self.shows else self._find_label(case.expected)

    def can_score(self, case: Case) -> bool:
        """Return whether a label can be scored: by its own score, or against the expected one."""
        return bool(self.scores or self.expected_label(case))

    async def compute(self, case: Case) -> Score | None:
        return blank_score(case) if case.output is not None and case.blank else None

    def score_label(self, case: Case, label: object, reason: str) -> Score:
        """Return the score of a label that a judge chose. If it cannot be scored, `LabelQuestion` drops the 0."""
        found = self._find_label(label)
        if found is None:
            raise UnusableReply(f"The label {shorten(as_text(label), 40)!r} is not one of the choices.")
        if self.scores:
            return Score(float(self.scores[found]), reason, label=found)
        return Score(1.0 if found == self.expected_label(case) else 0.0, reason, label=found)

    def read(self, case: Case, reply: str) -> Score:
        verdict = verdict_in(reply, "label")
        return self.score_label(case, verdict["label"], reason_in(verdict))

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        if not model.by_probability:
            return await super().measure(case, model, sample)
        [choice] = self.choices(case)
        request = Request(choice.messages, purpose=self.name, choices=choice.answers, skill=choice.skill, max_tokens=1)
        return await model.ask(request, partial(self._read_probabilities, case))

    async def decide(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        """Ask one question, whose choices are the labels. If two are the likeliest, the case is unscored."""
        instructions = "\n\n".join([self.prompt, *self._notes_for_decision(case)])
        question = TypedQuestion("choice", instructions, tuple(" ".join(label.split()) for label in self.labels))
        [outcome] = await model.decide(shared_input(case), [question], self.name, sample)
        if not isinstance(outcome, Answered):
            return outcome
        by_label, highest = dict(zip(self.labels, outcome.value, strict=True)), max(outcome.value)
        if len(likeliest := [label for label in self.labels if by_label[label] == highest]) > 1:
            return Unscored(f"The model is undecided between {listed(likeliest)}.", outcome.cost)
        score = self._decided(case, by_label)
        score = replace(score, reason=f"{score.reason} {NO_REASON}", probabilities=by_label)
        return Answered(replace(score, confidence=score.probability), outcome.cost, outcome.snapshots)

    def _decided(self, case: Case, by_label: Mapping[str, float]) -> Score:
        """Return a score that passes just when the passing labels together are more likely than the others."""
        if self.scores:
            median = median_score(sorted((self.scores[label], chance) for label, chance in by_label.items()))
            of_median = [chance if self.scores[label] == median else 0.0 for label, chance in by_label.items()]
            return self.score_probabilities(case, of_median)
        score = self.score_probabilities(case, list(by_label.values()))
        if score.score and reaches(0.5, max(by_label.values())):  # The label stays, as `expected` must not steer it.
            return replace(score, score=0.0, reason=f"{score.reason} The others together are at least as likely.")
        return score

    def choices(self, case: Case) -> list[Choice]:
        """Return one question, whose allowed answers are the labels."""
        fields = self.local_fields(case)
        answers = tuple(label.replace("_", " ") for label in self.labels)
        if case.output is None and fields["input"]:
            fields |= {"input": None, "output": fields["input"]}
        asked = yes_no(self.local_prompts[0], "grade", **fields, question=self.question, options=", ".join(answers))
        return [replace(asked, answers=answers)]

    def score_probabilities(self, case: Case, yes: Sequence[float]) -> Score:
        """Return the score of the likeliest label. Here `yes` has a probability for each label."""
        chance, label = max(zip(yes, self.labels, strict=True))
        scored = self.score_label(case, label, f"The model's probability of {label} is {chance:.2f}.")
        return replace(scored, probability=chance)

    def _read_probabilities(self, case: Case, reply: Reply) -> Score:
        if len(reply.probabilities) != len(self.labels) or not all(0 <= each <= 1 for each in reply.probabilities):
            raise UnusableReply("The model gave no usable probability for each label.")
        return self.score_probabilities(case, reply.probabilities)

    def _find_label(self, label: object) -> str | None:
        """Return the choice that a value names, in any letter case or spacing, or None if it names none."""
        if isinstance(label, bool) and {"yes", "no"} <= self._by_folded_label.keys():
            label = "yes" if label else "no"
        return None if label is None else self._by_folded_label.get(_folded(cell_text(label)))


def allow_label_without_score(metric: T) -> T:
    """Return a classifier as a copy that takes cases with no `expected`, and any other metric as it is.

    It is for jobs that can report a label with no score. All others need the score, and so refuse such a case.
    """
    if isinstance(metric, Classifier):
        metric = copy.copy(metric)
        metric.requires = ()
    return metric


def _check_choices(question: str, labels: Sequence[str], scores: Mapping[str, float]) -> None:
    if not question.strip():
        raise InputError("A classifier needs a question.")
    if not 2 <= len(labels) <= MAX_CHOICES:
        raise InputError(f"A classifier needs at least two choices and at most {MAX_CHOICES}, not {len(labels):,}.")
    seen = set()
    for label in labels:
        if not isinstance(label, str) or not label.strip():
            raise InputError(f"Each of a classifier's choices must be some text, not {label!r}.")
        if _folded(label) in seen:
            raise InputError(f"{label!r} is twice among the choices.")
        seen.add(_folded(label))
        score = scores.get(label, 0)
        if not (isinstance(score, int | float) and 0 <= score <= 1):
            raise InputError(f"The score of the choice {label!r} must be from 0 to 1, not {score!r}.")


def _folded(label: str) -> str:
    return caseless(" ".join(label.split()))
