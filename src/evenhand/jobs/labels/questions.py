"""Holding the question that labels answer against the one that a judge is asked."""

from dataclasses import dataclass
from itertools import takewhile
from operator import eq

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import shorten
from evenhand.jobs.labels.ratings import Ratings
from evenhand.jobs.labels.spellings import ASKED_COLUMN
from evenhand.jobs.labels.tables import question_key
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.pairwise import CRITERIA
from evenhand.judging.metrics.rubric import Rubric

IS_GOOD, HOW_GOOD, WHICH_IS_BETTER = "Is this answer good?", "How good is this answer?", "Which answer is better?"
"""What the labelling page asks if the user gives it no question."""
_LONGEST_SHOWN = 200


@dataclass(frozen=True, slots=True)
class JudgedQuestion:
    """What a judge is asked.

    Attributes:
        text: The question or, for a metric that has none in words, its name.
        is_written: Whether the user wrote it as a question, so that another wording may mean something else.
        is_of_pairs: Whether it is which of two outputs is better.
    """

    text: str
    is_written: bool
    is_of_pairs: bool = False

    @classmethod
    def of(cls, metric: Metric | None, criteria: str | None = None) -> "JudgedQuestion":
        """Return the question of a metric or, for None, that of pairs under these criteria."""
        if metric is None:
            return cls(criteria or WHICH_IS_BETTER, is_written=bool(criteria), is_of_pairs=True)
        if isinstance(metric, Rubric | Classifier):
            return cls(metric.criteria if isinstance(metric, Rubric) else metric.question, is_written=True)
        return cls(metric.name, is_written=False)

    def check_correction_by(self, ratings: Ratings[float]) -> None:
        """Refuse to correct a figure by labels for another question. If the user did not write both, it is a note."""
        difference = self._difference_from(ratings)
        if difference and self.is_written and ratings.question not in (IS_GOOD, HOW_GOOD, WHICH_IS_BETTER):
            raise InputError(
                f"{ratings.name}: {difference} Labels for one question cannot correct the figures of another. Ask the "
                "judge what people were asked or, if the two mean the same, "
                f"delete the labels' `{ASKED_COLUMN}` column."
            )
        self.note_difference_from(ratings)

    def note_difference_from(self, ratings: Ratings[float]) -> None:
        """Show both questions if they differ. People reword a rubric on purpose, and keep their labels to test it."""
        if difference := self._difference_from(ratings):
            warn_all([f"{difference} The figures hold only if the two mean the same."], first=True)

    def _difference_from(self, ratings: Ratings[float]) -> str | None:
        if not ratings.question or question_key(ratings.question) == question_key(self.text):
            return None
        judged_by = CRITERIA if self.is_of_pairs and not self.is_written else self.text
        people, judge = _where_they_part(ratings.question, judged_by)
        return f"People were asked {people!r}, but the judging is by {judge!r}."


def _where_they_part(first: str, second: str) -> list[str]:
    """Shorten two texts so that the first place at which they differ still shows."""
    shared = sum(takewhile(bool, map(eq, first, second)))
    start = shared - _LONGEST_SHOWN // 4 if shared > _LONGEST_SHOWN // 2 else 0
    return [("..." if start else "") + shorten(text[start:], _LONGEST_SHOWN) for text in (first, second)]
