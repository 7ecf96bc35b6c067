"""A target, and what it gives for one question."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evenhand.core.outcomes import Cost, Planned
from evenhand.core.secrets import hide_fields
from evenhand.core.text import fingerprint
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.images.marking import CaseImage
from evenhand.llm.gateway.journal import EvaluationRecorder

OUTPUTS = "outputs"
"""The kind under which outputs are recorded. They are no evaluation, so no report shows them."""


@dataclass(frozen=True, slots=True)
class Output:
    question: Case
    target: str
    value: Any = ""
    context: Any = None
    trajectory: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else a function returned."""
    failure: str | None = None
    """What the target did wrong. Its output is then blank, and gets the lowest score."""
    unscored: str | None = None
    """Why there is nothing to judge, when that is not the target's doing."""
    latency: float | None = None
    cost: Cost = None
    """Like `latency`, that of the call which first made it."""
    metric_faults: Mapping[str, str] | None = None
    """Why single metrics cannot judge it, by their names."""
    images: tuple[CaseImage, ...] = ()
    """The images that the marks in it stand for."""

    def __post_init__(self) -> None:
        hide_fields(self, ("value", "context", "trajectory", "columns", "failure", "unscored", "metric_faults"))

    @classmethod
    def of(cls, case: Case) -> "Output":
        """From a case that came with its output."""
        output = cls(case, case.model or "", case.output, case.context, case.trajectory, {}, case.failure, case.fault)
        return replace(output, images=tuple(each for each in case.images if not each.in_column))

    @property
    def case(self) -> Case:
        question = self.question
        columns = {f"output.{name}" if name in question.metadata else name: each for name, each in self.columns.items()}
        return replace(
            question,
            output=self.value,
            model=self.target,
            context=question.context if self.context is None else self.context,
            trajectory=self.trajectory,
            metadata={**question.metadata, **columns},
            fault=self.unscored,
            failure=self.failure,
            metric_faults=self.metric_faults,
            images=(*question.images, *self.images),
        )

    @property
    def side(self) -> Case:
        """As one side of a pair, whose judge takes the context for what both sides were given."""
        return replace(self.case, context=self.question.context)


class Target(ABC):
    """It serves one job, and keeps what it made: `--batch` runs the job twice."""

    gives_context = True
    """Whether its outputs may come with a context and a trajectory."""
    version: str | None = None
    """Set by a target whose outputs are worth resuming."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.made: dict[str, Output] = {}
        self.resumed: dict[str, Output] = {}
        self.recording: EvaluationRecorder | None = None

    def prepare(self, cases: Cases) -> None:  # noqa: B027
        """Raise now if it could not answer these questions."""

    def expect(self, questions: Sequence[Case]) -> None:  # noqa: B027
        """Take note of all the questions that it may be asked, before the first of them."""

    def given(self, question: Case) -> object:
        """All that it is told of a question. Raises if the question lacks something that it needs."""
        return question.prompt

    def key(self, question: Case) -> str:
        """Return what tells a question from the job's others."""
        return f"{question.id} {question.trial} {fingerprint(self.given(question))}"

    @abstractmethod
    async def make(self, question: Case) -> Output | Planned: ...
