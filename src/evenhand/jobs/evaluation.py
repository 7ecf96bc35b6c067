"""What a job returns, which is also what the records hold and what a report shows."""

from dataclasses import field
from typing import TYPE_CHECKING, Any, ClassVar

from evenhand.core.json_output import to_json_data
from evenhand.report.displayable import Displayable
from evenhand.store.stored import StoredEvaluation


class Evaluation(Displayable):
    """One job's results. A subclass is a frozen dataclass, whose fields are stored as the job's summary."""

    __slots__ = ()
    kind: ClassVar[str]
    """Its name in the records."""

    if TYPE_CHECKING:  # Each is a field of some kinds and a property of others.

        @property
        def conclusion(self) -> str: ...
        @property
        def coverage(self) -> float: ...
        @property
        def conclusive(self) -> bool: ...

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Evaluation | None":
        """From the records. A kind that has items adds them, and makes what it can of a job that did not end."""
        return stored.summary(cls)

    def to_dict(self) -> dict[str, Any]:
        """The figures, as `--json` prints them."""
        data: dict[str, Any] = to_json_data(self)
        return data

    def __str__(self) -> str:
        return self.conclusion


def unstored_field(default: Any = ()) -> Any:
    """A field that is no part of the stored summary, such as the items, which are stored one by one as they come."""
    return field(default=default, repr=False, compare=False, metadata={"stored": False})
