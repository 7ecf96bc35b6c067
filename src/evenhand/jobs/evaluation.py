"""What a job returns, which is also what the records hold and what a report shows."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, dataclass, field, replace
from typing import Any, ClassVar, Self

from evenhand.core.json_output import json_fields, to_json_data
from evenhand.core.selection import Selection
from evenhand.core.usage import Usage
from evenhand.report.displayable import Displayable
from evenhand.store.stored import StoredEvaluation

DRY_RUN = "This was a dry run, so nothing was judged."
ONLY_REACHED = "The figures are of the rows that it reached, which are no random sample."


def unstored_field(default: Any = ()) -> Any:
    """Declare a field that is no part of the stored summary or the JSON, such as the cases, which are stored apart."""
    # Its own name may be another field's stored name, so it is read from a key that no record has.
    metadata = {"stored": False, "validation_alias": "(unstored)"}
    return field(default=default, repr=False, compare=False, metadata=metadata)


def stored_as(name: str, default: Any = MISSING) -> Any:
    """Declare a field that has another name in the records and in JSON."""
    return field(default=default, metadata={"alias": name})


@dataclass(frozen=True, repr=False, kw_only=True)
class Evaluation(Displayable):
    """The result of one job, such as `score_file` or `compare_targets`. Every job's result has these members.

    `assert result` checks `passed`, and raises `TypeError` if that is None.

    Attributes:
        conclusion: The finding, in one sentence.
        conclusive: Whether enough was judged for the figures to stand. It never was in a job that did not finish.
        coverage: The share of what was asked that could be judged, from 0 to 1. It is None if the job did not finish.
        passed: Whether the job met its bar, such as `fail_under`. It is None if the job had none.
        shortfalls: A sentence for each way in which the job missed its bar.
        cases: What was judged, as typed items. Most jobs read them from the records each time they are iterated.
        notes: Each warning that the job raised, and a sentence on any `selection`.
        usage: This job's calls, cached replies and dollars. It is None where the records do not say.
        selection: The part of the source that `where` and `sample` kept. It is None if the job had neither.
        dry_run: Whether the job only counted its calls. Such a result has no figures and no cases.
    """

    notes: tuple[str, ...] = ()
    usage: Usage | None = field(default=None, compare=False)
    selection: Selection | None = None
    cases: Iterable[Any] = unstored_field()
    dry_run: bool = unstored_field(False)

    # A kind is a dataclass with the same options, whose fields are stored as the job's summary. It also declares these.
    kind: ClassVar[str]
    """Its name in the records."""
    case_type: ClassVar[type[Any]]
    """The type of its `cases`."""
    derived: ClassVar[tuple[str, ...]] = ()
    """The properties of its own that its JSON has, beside the fields."""
    instead_of_truth: ClassVar[str]
    """What to write in place of `assert result` when there is no bar."""

    # A kind either works these three out, or stores them in fields that have defaults.
    @property
    @abstractmethod
    def conclusion(self) -> str: ...

    @property
    @abstractmethod
    def conclusive(self) -> bool: ...

    @property
    @abstractmethod
    def coverage(self) -> float | None: ...

    @property
    def has_bar(self) -> bool:
        """Whether the job had a bar to meet, and so can pass or fail."""
        return False

    @property
    def shortfalls(self) -> list[str]:
        return []

    @property
    def passed(self) -> bool | None:
        if not self.has_bar:
            return None
        return self.conclusive and not self.shortfalls

    def __bool__(self) -> bool:
        if self.passed is None:
            raise TypeError(
                f"This {type(self).__name__} had no bar to meet, so it is neither true nor false. "
                f"{self.instead_of_truth}"
            )
        return self.passed

    def results(self) -> Iterator[dict[str, Any]]:
        """Yield each of the `cases` as a plain dictionary."""
        return map(to_json_data, self.cases)

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as plain data, as `--json` prints it."""
        common = {"conclusion": self.conclusion, "conclusive": self.conclusive, "coverage": self.coverage}
        return common | json_fields(self)

    @abstractmethod
    def without_figures(self) -> Self:
        """Return what a dry run gives in its place: what the job was asked, and nothing that it found."""

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Evaluation | None":
        """Read it from the records. A job that did not end gives None, unless its kind can sum up the cases so far."""
        summary = stored.summary(cls)
        return None if summary is None else replace(summary, cases=stored.items(cls.case_type))

    def __str__(self) -> str:
        return self.conclusion

    def __repr__(self) -> str:
        """pytest shows this when `assert result` fails, so it says why."""
        unsaid = [each for each in self.shortfalls if each not in self.conclusion]
        return f"<{type(self).__name__}: {' '.join([self.conclusion, *unsaid])}>"
