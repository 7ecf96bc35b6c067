"""A target, and what it gives for one question."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from evenhand.core.outcomes import Cost, Planned
from evenhand.core.secrets import can_be_revealed, hide_fields
from evenhand.core.text import fingerprint
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.images.marking import CaseImage
from evenhand.jobs.on_disk import DiskDict
from evenhand.jobs.targets.sessions import Session
from evenhand.llm.gateway.journal import EvaluationRecorder
from evenhand.llm.gateway.loop import on_side_loop

T = TypeVar("T")

OUTPUTS = "outputs"
"""The kind under which outputs are recorded. They are no evaluation, so no report shows them."""


@dataclass(frozen=True, slots=True)
class Output:
    """What one target gave for one question. The records hold these fields.

    Attributes:
        question: The case that was asked.
        target: The target's name.
        value: The answer.
        context: The passages that the target retrieved, if it says.
        trajectory: The steps that it took, if it says.
        columns: Whatever else it returned.
        failure: What the target did wrong. The output is then blank, and gets the lowest score.
        unscored: Why there is nothing to judge, when that is not the target's doing.
        latency: The seconds that the call took which first made it.
        cost: The dollars for that call, if they are known.
        metric_faults: Why single metrics cannot judge it, by their names.
        images: The images that the marks in it stand for.
        is_outage: Whether it is unscored for a cause that may pass, such as a rate limit or a spent budget.
        asked: What the answer is to, where a conversation has gone on from the question's input.
        own_doing: What the target did that left it unscored, if it did. Asking again would erase that.
        waited: Where the latency is not known, as the trial was lost, the seconds that it was at least.
        verdicts: If it hides a value, what its expectations found while that was known. A rotated key is not.
    """

    question: Case
    target: str
    value: Any = ""
    context: Any = None
    trajectory: Any = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    failure: str | None = None
    unscored: str | None = None
    latency: float | None = None
    cost: Cost = None
    metric_faults: Mapping[str, str] | None = None
    images: tuple[CaseImage, ...] = ()
    is_outage: bool = False
    asked: Any = None
    own_doing: Literal["a crash", "an unreadable reply", "no text"] | None = None
    waited: float | None = None
    verdicts: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        texts = ("value", "context", "trajectory", "columns", "failure", "unscored", "metric_faults", "asked")
        hide_fields(self, texts)

    @classmethod
    def of(cls, case: Case) -> "Output":
        """Make one from a case that came with its output."""
        return cls(
            question=case,
            target=case.model or "",
            value=case.output,
            context=case.context,
            trajectory=case.trajectory,
            failure=case.failure,
            unscored=case.fault,
            images=tuple(image for image in case.images if not image.in_column),
        )

    @property
    def case(self) -> Case:
        """The question with this output filled in. A returned key that the file has too is called `output.KEY`."""
        question = self.question
        columns = {f"output.{name}" if name in question.metadata else name: each for name, each in self.columns.items()}
        return replace(
            question,
            input=question.input if self.asked is None else self.asked,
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
    def can_be_revealed(self) -> bool:
        """Whether code can be given it as it was. An earlier run's may hide a key or a value that has changed."""
        return can_be_revealed([self.value, self.context, self.trajectory, self.columns])

    @property
    def side(self) -> Case:
        """The case as one side of a pair, whose judge takes the context for what both sides were given."""
        return replace(self.case, context=self.question.context)


class Target(ABC):
    """Something that answers questions.

    A job calls `prepare`, then `given` on every question, `expect` on them all, `make` for each answer, and `close`.
    With `--batch` all that happens twice, so a target keeps what it has made.

    Attributes:
        name: What results call it.
        made: Its outputs so far, each under its question's `key`.
        recorder: What stores them, once there are any.
        reused: How many of them were taken from an earlier run, by resuming it.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.made = DiskDict[str, Output]()
        self.reused = 0
        self.recorder: EvaluationRecorder | None = None

    @property
    def identity(self) -> str | None:
        """What tells the user's function or service from others, so that its outputs can be resumed.

        It is None where they are kept anyway, as a model's are in the cache.
        """
        return None

    @property
    def model_name(self) -> str:
        """The name that a judge would have if it were the same model."""
        return self.name

    @property
    def may_block_the_loop(self) -> bool:
        """Whether it runs the user's code on the job's event loop, where it could add to other targets' latency."""
        return False

    async def aside(self, work: Callable[[], T]) -> T:
        """Do some reading of its replies where that cannot hold up the calls that are being timed."""

        async def read() -> T:
            return work()

        return await on_side_loop("reading", read()) if self.may_block_the_loop else work()

    def may_return(self, column: str) -> bool:
        """Return whether its outputs may come with this field or further column, so that a file need not have it."""
        return True

    def is_sent(self, field: str) -> bool:
        """Return whether it gets a question's `input` or `system`, alone or in `messages`, once prepared."""
        return True

    async def prepare(self, cases: Cases) -> None:  # noqa: B027
        """Get ready for a source's questions, and raise now if it could not answer them."""

    def expect(self, questions: Iterable[Case]) -> None:  # noqa: B027
        """Take note of all the questions that it may be asked, before the first of them."""

    def given(self, session: Session) -> object:
        """Return all that it is told in a session's next turn, or raise `InputError` if something is missing."""
        return session.question.prompt

    def key(self, question: Case) -> str:
        """Return what tells a question from the job's others."""
        return f"{question.id} {question.trial} {fingerprint(self.given(Session(question, id='')))}"

    @abstractmethod
    async def make(self, session: Session) -> Output | Planned:
        """Answer a session's question or, in a conversation, its last message. A dry run may give `Planned`."""

    async def close(self) -> None:  # noqa: B027
        """Release its process or connections."""
