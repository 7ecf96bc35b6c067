"""The baseline file: one line for each check, sorted, with scores but none of the judged text."""

import fnmatch
import json
import re
import sys
from collections.abc import Callable, Container, Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter
from pydantic.dataclasses import dataclass

from evenhand.core.errors import EvenhandError, InputError, JudgeError
from evenhand.core.outcomes import reaches
from evenhand.core.settings import project_root
from evenhand.core.text import fingerprint
from evenhand.data.case import Case
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.evidence.observations import Mark
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.gate.identities import identify, masked
from evenhand.jobs.marks import mark_of
from evenhand.jobs.score.checks import SuiteOutcome
from evenhand.jobs.score.result import Scores
from evenhand.jobs.score.scored_by import snapshots_by_model
from evenhand.jobs.stored_runs import StoredRun
from evenhand.jobs.suite_gate import SCRIPT
from evenhand.judging.metrics.expectations import PASS_RATE, is_unanswered, prohibition_of
from evenhand.judging.metrics.revisions import NEW_MESSAGES, SHARES, is_revised
from evenhand.judging.metrics.versions import same_metric
from evenhand.judging.results.scores import ScoredCase
from evenhand.store.run_files import SUFFIX, is_run_file

FILE_NAME = "evenhand-baseline.json"
FORMAT = "evenhand-baseline"
VERSION = 2
"""Version 1 has none of the fields after `snapshots`, so its checks all pair by name."""
PLACES = 4

# A baseline may have 100,000 lines, so they share the values that repeat.
_Name = Annotated[str, AfterValidator(sys.intern)]
_parsed_once = lru_cache(json.loads)
_Snapshots = Annotated[
    dict[str, list[str]], AfterValidator(lambda each: _parsed_once(json.dumps(each) if each else "{}"))
]


class CheckScoring(NamedTuple):
    """How a check was scored, which decides whether its score can be compared with a line's."""

    metric: str
    metric_version: str
    source_version: str | None
    judge: str
    snapshots: tuple[tuple[str, tuple[str, ...]], ...]
    """Each model that answered, with what its provider called it."""

    @staticmethod
    def of(item: ScoredCase) -> "CheckScoring":
        result = item.result
        snapshots = tuple((model, tuple(names)) for model, names in snapshots_by_model(item).items())
        return _shared_scoring(result.metric, result.metric_version, result.source_version, result.judge, snapshots)


_shared_scoring = lru_cache(CheckScoring)


@dataclass(slots=True)
class BaselineScore:
    """One check's line in the baseline."""

    check: str
    metric: _Name
    score: Annotated[float, Field(ge=0, le=1)]
    passed: bool
    judge: _Name
    metric_version: _Name
    snapshots: _Snapshots = Field(default_factory=dict, validate_default=True)
    """For each model that answered, what its provider called it."""
    no_claims: bool = False
    unfloored: Annotated[float, Field(ge=0, le=1)] | None = None
    has_required: bool | None = None
    blank: bool = False
    prompt: str | None = None
    """A digest of the prompt, for a check whose name is only its place in a file or a loop."""
    unit: str | None = None
    """A digest of such a check's unit."""
    fixed_unit: str | None = None
    """The unit that it must count in, where a later version could change that by retrieving other contexts."""
    row_of_suite: bool = False
    """Whether it is a row of a file that a test scored."""
    reader: int = 1
    """The number of the way in which it was read and scored."""
    suite_file: _Name | None = None
    """The name of the suite file that it is a case of."""
    unchecked: bool = False
    """Whether it is a fitted cascade's cheap pass."""
    cheap_score: Annotated[float, Field(ge=0, le=1)] | None = None
    """The cheap judge's score, if the check is in the sample that corrects those."""
    stands_for: Annotated[float, Field(ge=0)] = 0.0
    """How many of them it stands for."""
    forbidden: tuple[str, ...] = ()
    """For a prohibition, its `offences`, in which texts and arguments are only digests. They are excused later."""
    question: str | None = None
    """With those, a digest of what the case asked. They are then excused for no other question."""
    unanswered: bool = False
    """For a suite's `pass_rate`, whether the target failed or gave a blank reply."""

    @property
    def mark(self) -> Mark:
        if self.no_claims:
            return Mark(None, applies=False, cheap_score=self.cheap_score, stands_for=self.stands_for)
        return Mark(
            self.score,
            failed=not self.passed,
            unfloored=self.unfloored,
            has_required=self.has_required,
            is_blank=self.blank,
            is_unchecked=self.unchecked,
            cheap_score=self.cheap_score,
            stands_for=self.stands_for,
        )

    @property
    def unit_if_vanished(self) -> str:
        """The unit to count it in when the run lacks this check: the one that was stored, or else its test or row."""
        return self.fixed_unit or self.unit or re.sub(r" #\d+$|, trial .*$", "", self.check)

    def is_missed(
        self, suite: SuiteOutcome | None, is_selected: Callable[[str], bool], suite_files: Set[str | None]
    ) -> bool:
        """Return whether a run that lacks this check should have had it.

        Tests, scored files and each suite file miss only their own. `suite_files` are those of the run's checks.
        """
        if self.suite_file:
            return self.suite_file in suite_files
        if suite is None and suite_files and None not in suite_files:
            return False
        is_from_suite = self.row_of_suite or "::" in self.check
        return is_from_suite == (suite is not None) and is_selected(self.check)

    def why_not_comparable(self, new: CheckScoring) -> str | None:
        """Return why the check's new score cannot be compared with this one, if it cannot."""
        if self.judge != new.judge:
            return f"judged by {self.judge} then, and {new.judge} now"
        if not same_metric(self.metric_version, new.metric_version, new.source_version):
            if new.metric == PASS_RATE:
                return "the case's judges, metrics or pass marks have changed"
            return "the metric's text, or a value that it holds, has changed"
        if self.reader < NEW_MESSAGES and is_revised(new.metric_version, NEW_MESSAGES):
            return "this release reads or scores its messages in a new way"
        if self.reader < SHARES and is_revised(new.metric_version, SHARES) and not self.passed:
            return "the baseline's 0 does not say how many of the listed items were met"
        # Model by model, because a cascade does not always ask the same ones.
        for model, now in new.snapshots:
            if (then := self.snapshots.get(model)) and set(then).isdisjoint(now):
                return f"{model} was {' and '.join(then)} then, and is {' and '.join(now)} now"
        return None


_LINE = TypeAdapter(BaselineScore)


class Baseline(BaseModel):
    """The scores that later runs are compared with."""

    checks: list[BaselineScore]
    failed_tests: dict[str, str] = {}
    """The tests that failed outside a check, each with the type of its exception."""

    @classmethod
    def of(cls, cases: Iterable[ScoredCase], suite: SuiteOutcome | None) -> "Baseline":
        """Return the baseline of one run. Its unscored checks are left out."""
        return RunLines(cases, suite).baseline()

    def new_failures(self, explained: Container[str], suite: SuiteOutcome | None) -> list[str]:
        """Return the tests that failed with no failed check to explain it, and did not fail in that way before."""
        failed = _failed_outside_checks(explained, suite)
        return [test for test, why in failed.items() if self.failed_tests.get(masked(test)) != why]


class RunLines:
    """A run's checks as a baseline would hold them, from one reading of its cases.

    Attributes:
        identities: What each check is known by.
        lines: Each check's line, or None if it is unscored.
        unscored: The name of each check that could not be judged.
    """

    def __init__(self, cases: Iterable[ScoredCase], suite: SuiteOutcome | None) -> None:
        self._suite = suite
        self._tests_with_failed_check: set[str] = set()
        self.lines: list[BaselineScore | None] = []
        self.unscored: list[str] = []
        self.identities = identify(cases, self._add)
        for line, identity in zip(self.lines, self.identities.checks, strict=True):  # Units depend on all the cases.
            if line and identity.is_positional:
                line.prompt, line.unit = as_hex(identity.prompt), as_hex(identity.question)
            if line and identity.unit_follows_context:
                line.fixed_unit = as_hex(identity.unit)

    def _add(self, item: ScoredCase, name: str) -> None:
        score = item.result.score
        self.lines.append(None if score is None else _line_of(item, score, name, is_in_suite=self._suite is not None))
        if score is None and item.result.error:
            self.unscored.append(name)
        if item.check and item.failed:
            self._tests_with_failed_check.add(item.check.test)

    def baseline(self) -> Baseline:
        failed = _failed_outside_checks(self._tests_with_failed_check, self._suite)
        failed_tests = {masked(test): why for test, why in failed.items()}
        return Baseline(checks=list(filter(None, self.lines)), failed_tests=failed_tests)


def default_path() -> Path:
    return project_root(Path.cwd()) / FILE_NAME


def was_selected(suite: SuiteOutcome | None) -> Callable[[str], bool]:
    """Return a function that says whether the user asked for a test or a check, by its name in the baseline.

    A skipped test was asked for, because a missing key can skip them all.
    """
    suite = suite or SuiteOutcome({}, [])
    chosen, deselected = set(map(masked, suite.chosen)), set(map(masked, suite.deselected))

    def is_selected(name: str) -> bool:
        holders = enclosing_names(name)
        if holders & deselected or any(fnmatch.filter(holders, pattern) for pattern in suite.ignored):
            return False
        return not chosen or bool(holders & chosen)

    return is_selected


def suites_run_in_part(results: Iterable[Scores]) -> set[str]:
    """Return the names of the suite files of which `where` or `sample` left out some cases."""
    return {each.gate.name for each in results if each.gate and each.selection and each.selection.is_partial}


def enclosing_names(name: str) -> set[str]:
    """Return a check's name, with those of its test, class, file and folders."""
    return {name, *(name[: end.start()] for end in re.finditer(r"/|::|\[| \(| #", name))}


def baseline_mark(item: ScoredCase) -> Mark:
    """Return a check's mark, rounded as the baseline's are, so that an unchanged score is no change."""
    mark = mark_of(item.result, item.case)
    score, unfloored, cheap_score = _rounded(mark.score), _rounded(mark.unfloored), _rounded(mark.cheap_score)
    if (score, unfloored, cheap_score) == (mark.score, mark.unfloored, mark.cheap_score):
        return mark
    return replace(mark, score=score, unfloored=unfloored, cheap_score=cheap_score)


def mean_mark(line: BaselineScore, trials: Sequence[BaselineScore]) -> Mark:
    """Return a line's mark, with the mean of its case's trials for its score.

    A fitted cascade's marks stay as they are, since each sampled score is read beside its own cheap one.
    """
    if line.no_claims or any(each.unchecked or each.cheap_score is not None for each in trials):
        return line.mark
    score = fmean(each.score for each in trials if not each.no_claims)
    if all(each.unfloored is None for each in trials):
        return replace(line.mark, score=score)
    unfloored = fmean(each.score if each.unfloored is None else each.unfloored for each in trials)
    return replace(line.mark, score=score, unfloored=unfloored)


def as_hex(digest: int) -> str:
    """Return a digest as the baseline spells it."""
    return f"{digest % 16**12:012x}"


def offences_in(item: ScoredCase) -> tuple[str, ...]:
    """Return the forbidden things that a check found, if it is of a prohibition."""
    prohibition = prohibition_of(item.result)
    return tuple(sorted(prohibition.offences_behind(item.case, item.result))) if prohibition else ()


def is_unanswered_trial(item: ScoredCase) -> bool:
    """Return whether a check is a suite's `pass_rate`, on a trial whose target failed or gave a blank reply."""
    return bool(item.suite) and item.result.metric == PASS_RATE and not item.result.passed and is_unanswered(item.case)


def question_digest(case: Case) -> str:
    """Return a digest of what a suite's case asks. A conversation's input has the replies too, so its plan is used."""
    plan = [case.metadata.get(SCRIPT), case.metadata.get("user")]
    return fingerprint(plan if any(plan) else case.key("input"), case.key("system"))


def _rounded(score: float | None) -> float | None:
    return None if score is None else round(score, PLACES)


def _line_of(item: ScoredCase, score: float, name: str, *, is_in_suite: bool) -> BaselineScore:
    result, mark = item.result, baseline_mark(item)
    forbidden = offences_in(item)
    return BaselineScore(
        check=name,
        metric=result.metric,
        score=round(score, PLACES),
        passed=bool(result.passed),
        judge=result.judge,
        metric_version=result.metric_version,
        snapshots=snapshots_by_model(item),
        no_claims=result.no_claims,
        reader=result.reader,
        unfloored=mark.unfloored,
        has_required=mark.has_required,
        blank=mark.is_blank,
        row_of_suite=is_in_suite and item.check is None,
        suite_file=item.suite,
        unchecked=mark.is_unchecked,
        cheap_score=mark.cheap_score,
        stands_for=mark.stands_for,
        forbidden=forbidden,
        question=question_digest(item.case) if forbidden else None,
        unanswered=is_unanswered_trial(item),
    )


def _failed_outside_checks(explained: Container[str], suite: SuiteOutcome | None) -> dict[str, str]:
    """Return the tests whose failure no failed check accounts for, each with the type of its exception."""
    raised = {test: suite.raised.get(test, "AssertionError") for test in suite.failures} if suite else {}
    return {test: why for test, why in raised.items() if why != "AssertionError" or test not in explained}


def write_baseline(baseline: Baseline, path: Path) -> None:
    """Write the file with one sorted line for each check, so that a change to it is easy to review."""
    checks = sorted(baseline.checks, key=attrgetter("check", "metric"))
    encode = json.JSONEncoder(ensure_ascii=False).encode
    lines = (encode(_LINE.dump_python(each, exclude_defaults=True)) for each in checks)
    head = {"format": FORMAT, "version": VERSION} | baseline.model_dump(exclude={"checks"}, exclude_defaults=True)
    with atomic_write(path) as file:
        file.write(json.dumps(head, indent=2, ensure_ascii=False).removesuffix("\n}"))
        file.write(',\n  "checks": [')
        file.writelines(f"{',' if place else ''}\n    {line}" for place, line in enumerate(lines))
        file.write("\n  ]\n}\n")


def load_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise InputError(f"There is no baseline at {path}. Run the tests, then save one with: evenhand baseline save")
    if is_run_file(path) or path.suffix == SUFFIX:
        return _baseline_of_run(path)
    return read_versioned(path, Baseline, FORMAT, VERSION, "baseline", _as_line)


def _baseline_of_run(path: Path) -> Baseline:
    """Return the baseline that saving an exported run would give."""
    run = StoredRun.of_file(path)
    try:
        check_fit_for_baseline(run)
    except EvenhandError as error:
        raise InputError(f"{path} cannot be the baseline. {error}") from None
    baseline = Baseline.of(run.scored_cases(), run.suite)
    baseline.checks.sort(key=attrgetter("check", "metric"))
    return baseline


_END_THE_RUN = (
    "Save it once the process has ended, or make the calls inside `with evenhand.run():`, which ends the run."
)


def check_fit_for_baseline(run: StoredRun) -> None:
    """Raise unless a run has scores, and none is lacking."""
    if not run.scores and any(isinstance(each, TargetComparison) for each in run.evaluations):
        raise InputError(
            f"The run {run.info.id} compared several targets, and a baseline holds the scores of one. "
            "Run that target alone, and save that run."
        )
    is_cut_short = run.info.kind in ("run", "run_suite") and run.info.status != "done"
    resume = " To go on from where it stopped, repeat `evenhand run` with --resume." if is_cut_short else ""
    if not run.scores:
        others = resume or " `evenhand runs` lists the others."
        raise InputError(f"The run {run.info.id} ({run.info.kind}) has no scores.{others}")
    is_covered = all(reaches(each.share_scored, run.info.min_coverage) for each in run.scores)
    if run.info.status == "unfinished" and is_covered:
        raise JudgeError(
            f"The run {run.info.id} is unfinished: its process is still going, or was killed, so it may lack checks. "
            + (resume.strip() or _END_THE_RUN)
        )
    if not run.conclusive:
        state = "" if run.info.status == "done" else f" ({run.info.status})"
        ending = " before it stopped" if state else ""
        if not state and any(scores.so_far for scores in run.scores):
            ending = ", and one of its jobs did not finish"
        raise JudgeError(
            f"The run {run.info.id}{state} scored {run.scored}{ending}, so a baseline from it would have gaps."
            + (resume or " Run it again first.")
        )


def _as_line(found: dict[str, Any]) -> Any:
    """Return an object of the file as a line, if it is one. A damaged line stays as it is, for the error to name."""
    with suppress(ValueError):
        return _LINE.validate_python(found) if "check" in found else found
    return found
