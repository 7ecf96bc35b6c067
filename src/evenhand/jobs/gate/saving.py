"""Saving a run's scores in the baseline, without losing the checks that the run did not make."""

from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.core.errors import InputError
from evenhand.core.text import counted
from evenhand.jobs.gate.baseline import (
    Baseline,
    BaselineScore,
    RunLines,
    check_fit_for_baseline,
    enclosing_names,
    load_baseline,
    was_selected,
    write_baseline,
)
from evenhand.jobs.gate.changes import TRIAL_IN_NAME
from evenhand.jobs.gate.identities import masked
from evenhand.jobs.gate.pairing import pair
from evenhand.jobs.score.checks import SuiteOutcome
from evenhand.jobs.stored_runs import StoredRun
from evenhand.store.run_files import is_run_file


@dataclass(frozen=True, slots=True)
class SavedBaseline:
    """What saving a run did to the baseline."""

    checks: int
    """The run's checks, which were added or updated."""
    kept: int = 0
    """The baseline's other checks, which stay."""
    stale: int = 0
    """Those of the kept checks that the run should have had."""
    removed: int = 0
    selection: str | None = None
    """Which of its rows the run had, if it did not have them all."""
    unscored: int = 0
    """The run's checks that were left out, as they could not be judged."""
    unscored_cases: int = 0
    """How many cases those are in."""

    @property
    def others(self) -> str:
        """The sentences that say what became of the checks that did not run, or have no score."""
        sentences = []
        if self.selection:
            sentences.append(f"The run had {self.selection}. To save them all, run with no --where or --sample.")
        if self.unscored:
            where = f"{counted(self.unscored, 'unscored check')} in {counted(self.unscored_cases, 'case')}"
            sentences.append(f"Left out {where}. To add them, run and save again.")
        if self.kept:
            sentences.append(f"Kept {counted(self.kept, 'check')} that did not run.")
        if self.stale:
            sentences.append(f"The gate will miss {self.stale:,} of them. If they are gone for good, add --prune.")
        if self.removed:
            sentences.append(f"Removed {counted(self.removed, 'check')} that the run no longer has.")
        return " ".join(sentences)


def save_baseline(run: StoredRun, path: Path, *, prune: bool = False) -> SavedBaseline:
    """Add the run's checks to the baseline at `path`, in place of their earlier scores.

    With `prune`, the checks that have been deleted from the suite are removed.
    """
    check_fit_for_baseline(run)
    parts = (each.selection.brief for each in run.evaluations if each.selection and each.selection.is_partial)
    selection = next(parts, None)
    if prune and selection:
        raise InputError(
            f"The run {run.info.id} had only some of its rows, so --prune would remove checks that still exist. "
            "Run again with no --where or --sample, or save without --prune."
        )
    own = RunLines(run.scored_cases(), run.suite)
    new = own.baseline()
    cases = {TRIAL_IN_NAME.sub("", name) for name in own.unscored}
    saved = SavedBaseline(len(new.checks), selection=selection, unscored=len(own.unscored), unscored_cases=len(cases))
    if not path.exists():
        write_baseline(new, path)
        return saved

    old = _load_to_update(path)
    pairing = pair(old.checks, own.identities.checks)
    selected = was_selected(run.suite)
    is_gone = _gone_for_good(run.suite, own.identities.suite_files)
    stale = [line for line in pairing.unpaired if is_gone(line)]
    kept = [line for line in pairing.unpaired if not (prune and is_gone(line))]
    # A check that could not be judged this time keeps its earlier score.
    kept += [earlier for line, earlier in zip(own.lines, pairing.lines, strict=True) if earlier and not line]
    other_failures = {test: why for test, why in old.failed_tests.items() if run.suite is None or not selected(test)}
    write_baseline(Baseline(checks=[*new.checks, *kept], failed_tests=other_failures | new.failed_tests), path)
    replaced = len(pairing.further_trials)  # Kept, an older version's trials would count in their cases' means.
    if prune:
        return replace(saved, kept=len(kept), removed=len(stale) + replaced)
    return replace(saved, kept=len(kept), stale=0 if selection else len(stale), removed=replaced)


def _gone_for_good(suite: SuiteOutcome | None, suite_files: Set[str | None]) -> Callable[[BaselineScore], bool]:
    """Return a function that says whether a check which did not run has been deleted.

    A test that failed, was skipped or was never reached may still have its checks.
    """
    selected = was_selected(suite)
    unfinished = set(map(masked, suite.unfinished)) if suite else set()
    is_whole = suite is None or not suite.stopped_early

    def is_gone(line: BaselineScore) -> bool:
        if not is_whole or (line.row_of_suite and unfinished):  # A row does not know which test scored its file.
            return False
        return line.is_missed(suite, selected, suite_files) and unfinished.isdisjoint(enclosing_names(line.check))

    return is_gone


def _load_to_update(path: Path) -> Baseline:
    if is_run_file(path):
        raise InputError(f"Cannot save a baseline to {path}: it is an exported run. Choose another name.")
    try:
        return load_baseline(path)
    except InputError as error:
        raise InputError(f"{error} To start the baseline afresh, delete that file first.") from None
