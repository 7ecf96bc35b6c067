"""A metric that asks for one label."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from evenhand.core.arguments import check_arguments
from evenhand.core.calls import Choice, Reply, Request, UnusableReply
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import Outcome
from evenhand.core.text import as_json, as_text, fingerprint, shorten
from evenhand.data.case import Case
from evenhand.data.files.cells import cell_text
from evenhand.judging.metrics.choices import yes_no
from evenhand.judging.metrics.replies import TEXT, object_schema, reason_in, verdict_in
from evenhand.judging.metrics.rubric import OwnQuestion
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


class Classifier(OwnQuestion):
    """The user's own question, which the judge answers with one of `choices`, in `result.label`.

    With a list, the label scores 1 if it is the `expected` one, which the judge never sees. With a dictionary, each
    label has its own score from 0 to 1. `shows` names further columns that the judge sees.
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
        self._spellings = {_folded(label): label for label in self.labels}
        self.question = question
        self.name = name or shorten(question, 60)
        self.needs_output = self.scores is not None  # What is sorted into classes may be an input, with no answer yet.
        self.requires = () if self.scores else ("expected",)
        self.show(shows)
        if "expected" in shows:
            if not self.scores:
                raise InputError("A classifier is scored against `expected`, so its judge cannot be shown that.")
            self.shows = (*self.shows[:2], "expected", *self.shows[2:])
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
        if case.output is None and (self.needs_output or not (case.text("input") or case.text("trajectory"))):
            raise InputError(f"{self.name} needs an output{'' if self.needs_output else ' or an input'}.")
        self.sections(case)
        if self.scores or self.expected_label(case):
            return
        if case.text("expected"):
            raise InputError(f"`expected`: {unknown_name('label', shorten(cell_text(case.expected), 60), self.labels)}")
        if self.requires:
            raise InputError(
                f"{self.name} needs `expected` to give a score. Or score each choice, as in {{'yes': 0, 'no': 1}}."
            )

    def expected_label(self, case: Case) -> str | None:
        return None if case.expected is None or "expected" in self.shows else self._spelt(case.expected)

    def can_score(self, case: Case) -> bool:
        return bool(self.scores or self.expected_label(case))

    async def compute(self, case: Case) -> Score | None:
        return Score(0.0, "The output is blank.") if case.output is not None and case.blank else None

    def labelled(self, case: Case, label: object, reason: str) -> Score:
        """Where it cannot score, `LabelQuestion` leaves the score out of the result."""
        if (found := self._spelt(label)) is None:
            raise UnusableReply(f"The label {shorten(as_text(label), 40)!r} is not one of the choices.")
        score = self.scores[found] if self.scores else found == self.expected_label(case)
        return Score(float(score), reason, label=found)

    def read(self, case: Case, reply: str) -> Score:
        verdict = verdict_in(reply, "label")
        return self.labelled(case, verdict["label"], reason_in(verdict))

    async def measure(self, case: Case, model: Model, sample: int) -> Outcome[Score]:
        if not model.by_probability:
            return await super().measure(case, model, sample)
        [choice] = self.choices(case)
        request = Request(choice.messages, self.name, None, choice.answers, choice.skill, max_tokens=1)
        return await model.ask(request, partial(self._likeliest, case))

    def choices(self, case: Case) -> list[Choice]:
        fields, answers = self.local_fields(case), tuple(label.replace("_", " ") for label in self.labels)
        if case.output is None and fields["input"]:
            fields |= {"input": None, "output": fields["input"]}
        asked = yes_no(self.local_prompts[0], "grade", **fields, question=self.question, options=", ".join(answers))
        return [replace(asked, answers=answers)]

    def weigh(self, case: Case, yes: Sequence[float]) -> Score:
        """Here there is a probability for each label."""
        chance, label = max(zip(yes, self.labels, strict=True))
        scored = self.labelled(case, label, f"The model's probability of {label} is {chance:.2f}.")
        return replace(scored, probability=chance)

    def _likeliest(self, case: Case, reply: Reply) -> Score:
        if len(reply.probabilities) != len(self.labels) or not all(0 <= each <= 1 for each in reply.probabilities):
            raise UnusableReply("The model gave no usable probability for each label.")
        return self.weigh(case, reply.probabilities)

    def _spelt(self, label: object) -> str | None:
        if isinstance(label, bool) and {"yes", "no"} <= self._spellings.keys():
            label = "yes" if label else "no"
        return None if label is None else self._spellings.get(_folded(cell_text(label)))


def allow_label_without_score(metric: T) -> T:
    """For a job that can report a label with no score. All others need the score, and so refuse such a case."""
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
    return " ".join(label.split()).casefold()
