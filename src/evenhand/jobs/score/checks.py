"""The scores that a test suite, or any other code, asked for one at a time."""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from evenhand.core.secrets import hide_fields
from evenhand.core.streams import Reiterable
from evenhand.core.text import counted
from evenhand.jobs.evaluation import ONLY_REACHED
from evenhand.jobs.score.result import Scores, ScoresTally
from evenhand.judging.judges.cascade import names_a_fitted_cascade
from evenhand.judging.results.scores import Check, ScoredCase
from evenhand.report.sections import Bullets, Section
from evenhand.store.stored import StoredEvaluation, StoredItems

STOPPED_EARLY = "pytest stopped early, so some tests did not run"
STRONG_ONLY = (
    "A cascade with an `agreement` asks only its strong judge about single checks, so it saves nothing on them."
)


@dataclass(frozen=True, slots=True)
class SuiteOutcome:
    """How the tests of a pytest run ended, and which of them the user asked for."""

    counts: dict[str, int]
    """Tests by outcome: passed, failed, unjudged or skipped."""
    failures: list[str]
    raised: dict[str, str] = field(default_factory=dict, repr=False)
    """The type of exception that ended each failed test."""
    chosen: list[str] = field(default_factory=list, repr=False)
    """The files, folders and tests that the run was limited to, if any."""
    deselected: list[str] = field(default_factory=list, repr=False)
    """The tests that it left out on purpose."""
    ignored: list[str] = field(default_factory=list, repr=False)
    """Patterns of the paths that it left out on purpose."""
    by: list[str] = field(default_factory=list, repr=False)
    """The columns that `ci` sliced by, so that a later report says the same."""
    max_drop: float | None = field(default=None, repr=False)
    """The fall that `ci` had to rule out, for the same reason."""
    unfinished: list[str] = field(default_factory=list, repr=False)
    """The tests that did not pass, and so may not have made all their checks."""
    stopped_early: bool = field(default=False, repr=False)
    """Whether pytest left tests unrun, as under `-x`."""
    errors: int = field(default=0, repr=False)
    """How many of the tests that failed did so only in a fixture or on import, which pytest calls an error."""
    bad_settings: str | None = field(default=None, repr=False)
    """Under `ci`, the message of the first `SettingsError` that ended a test."""

    def __post_init__(self) -> None:
        hide_fields(self, ("failures", "raised", "chosen", "deselected", "unfinished"))

    @property
    def unjudged(self) -> int:
        """How many tests failed because a check could not be judged. They are not among the `failures`."""
        return self.counts.get("unjudged", 0)

    @property
    def tally(self) -> str:
        """The tests that failed, counted as pytest's last line counts them. It is empty if none did."""
        failed = len(self.failures) + self.unjudged - self.errors
        clauses = [f"{counted(failed, 'test')} failed"] if failed else []
        if failed and self.unjudged:
            clauses[0] += f" ({min(failed, self.unjudged):,} unscored)"
        if self.errors:
            clauses.append(f"{counted(self.errors, 'test')} had an error")
        return " and ".join(clauses)


@dataclass(frozen=True, repr=False, kw_only=True)
class Checks(Scores):
    """All the scores of a run that were asked for one at a time. Under pytest, it passes if every test did.

    Attributes:
        suite: How the tests ended. It is None outside pytest, and until pytest ends.
        states: How many checks passed, failed, were only measured and were unscored.
    """

    suite: SuiteOutcome | None = None
    states: dict[str, int] = field(default_factory=dict)

    kind = "checks"
    instead_of_truth = "Check `.conclusive`, or the `result` of each of its `.cases`."

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Checks":
        """Many processes add to it, so it is summed up only when it is read."""
        items = stored.items(ScoredCase)
        cases = Reiterable(partial(_numbered, replace(items, ids=_standing(items.field("check", Check | None)))))
        tally, states = ScoresTally(stored.run.min_coverage, so_far=stored.run.status != "done"), Counter[str]()
        judges = set()
        for item in cases:
            tally.add(item)
            judges.add(item.result.judge)
            states[_state(item)] += 1
        ordered = {state: states[state] for state in ("passed", "failed", "measured", "unscored") if states[state]}
        scores = tally.scores(cases)
        if any(map(names_a_fitted_cascade, judges)):
            scores = replace(scores, notes=(*scores.notes, STRONG_ONLY))
        return cls(**vars(scores), suite=stored.summary(SuiteOutcome), states=ordered)

    @property
    def has_bar(self) -> bool:
        return self.suite is not None

    @property
    def shortfalls(self) -> list[str]:
        if self.suite is None:
            return []
        counts = {"failed": len(self.suite.failures), "went unscored": self.suite.unjudged}
        return [f"{counted(count, 'test')} {outcome}." for outcome, count in counts.items() if count]

    @property
    def tally(self) -> str:
        """As in "12 checks: 9 passed, 2 failed, 1 unscored"."""
        parts = ", ".join(f"{count:,} {state}" for state, count in self.states.items())
        return f"{counted(self.asked, 'check')}: {parts}" if parts else "Nothing was judged"

    @property
    def conclusion(self) -> str:
        if self.suite is None and len(self.metrics) == 1:
            return super().conclusion
        failed = f"{self.suite.tally}; " if self.suite and self.suite.tally else ""
        short = "" if self.conclusive or not self.metrics else ", so the means are inconclusive"
        if self.so_far:
            return f"{failed}{self.tally}. The run did not finish, so the means are inconclusive. {ONLY_REACHED}"
        stop = f" {STOPPED_EARLY}." if self.suite and self.suite.stopped_early else ""
        return f"{failed}{self.tally}{short}.{stop}"

    def section(self) -> Section:
        section = super().section()
        caption = "Failed tests, less the unscored" if self.suite and self.suite.unjudged else "Failed tests"
        failed = Bullets(caption, self.suite.failures if self.suite else ())
        return replace(section, blocks=[failed, *section.blocks], notes=self.notes)


def _standing(checks: Iterable[tuple[int, Check | None]]) -> Sequence[int]:
    """The ids, test by test, as workers finish in any order. A test that was run again stands by its last attempt."""
    found = sorted((check.test, id, check.attempt) if check else ("", id, 0) for id, check in checks)
    last = {test: attempt for test, _, attempt in found}
    return array("q", (id for test, id, attempt in found if attempt == last[test]))


def _numbered(items: StoredItems[ScoredCase]) -> Iterator[ScoredCase]:
    for number, item in enumerate(items, 1):
        object.__setattr__(item.case, "id", number)  # Nothing else holds it yet. A copy would seek its secrets again.
        yield item


def _state(item: ScoredCase) -> str:
    if item.unscored:
        return "unscored"
    if not item.asserted:
        return "measured"
    return "failed" if item.failed else "passed"
