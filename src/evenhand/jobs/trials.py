"""Summing up one metric's trials, and showing them."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from evenhand.core.figures import format_figure, format_interval
from evenhand.core.text import as_text, counted, listed
from evenhand.data.case import Case
from evenhand.evidence.trials import (
    CaseTrials,
    TrialKeys,
    TrialSummary,
    are_uneven,
    count_trials,
    group_trials,
    summarise_trials,
    usual_trials,
)
from evenhand.report.sections import Block, Facts, Table


class TrialTally:
    """Collects the trials of one metric, one row at a time. It keeps no text but ids."""

    def __init__(self) -> None:
        self._keys: list[TrialKeys] = []
        self._trials: list[Hashable] = []
        self._passes: list[bool | None] = []
        self._ids: list[str | int] = []
        self._prompt_ids: list[str | None] = []

    def add(self, case: Case, passed: bool | None, name: str | None = None) -> None:
        """Add a row. `name` is what to call its case, if not by its id."""
        self._keys.append(TrialKeys.of(case))
        self._trials.append(case.trial)
        self._passes.append(passed)
        self._ids.append(name or ("" if case.id is None else case.id))
        self._prompt_ids.append(case.prompt_id)

    def cases(self) -> list[tuple[int, CaseTrials]]:
        """Return each case's counts, with the place of its first row."""
        groups, _ = group_trials(self._keys, self._trials)
        usual = usual_trials(groups) if groups else 1
        return [(places[0], count_trials([self._passes[at] for at in places], usual)) for places in groups]

    def is_uneven(self) -> bool:
        """Return whether the cases' numbers of trials differ enough to skew a mean."""
        return are_uneven(group_trials(self._keys, self._trials)[0])

    def summary(self, units: Sequence[Hashable]) -> TrialSummary | None:
        """Return the figures, or None if the rows are not trials. `units` has the unit of each row."""
        cases = self.cases()
        if not cases:
            return None
        _, told_by = group_trials(self._keys, self._trials)
        names = [(told_by == "prompt_id" and self._prompt_ids[at]) or self._ids[at] for at, _ in cases]
        summary = summarise_trials([counts for _, counts in cases], [units[at] for at, _ in cases], names)
        return summary and replace(summary, missing=sum(counts.asked for _, counts in cases) - len(self._keys))


def trial_blocks(name: str, summary: TrialSummary) -> Iterator[Block]:
    """Yield the table of pass^k and pass@k, and the flaky cases."""
    rows = []
    for k, every in summary.pass_all.items():
        some = summary.pass_any[k]
        rows.append(
            [k, format_figure(every, ".3f"), format_interval(every), format_figure(some, ".3f"), format_interval(some)]
        )
    headers = ["k", "All pass (pass^k)", "95% interval", "Any passes (pass@k)", "95% interval"]
    yield Table(f"Trials of {name}, on {counted(summary.cases, 'case')}", headers, rows, text_columns=())
    if summary.flaky:
        names = listed(map(as_text, summary.flaky), 12)
        yield Facts([("Flaky", f"{counted(len(summary.flaky), 'case')} both passed and failed: {names}")])
