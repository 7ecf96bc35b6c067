"""A checklist audit's labels as arrays, with an entry for each item of each case."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.data.cases.slices import Slice
from evenhand.evidence.grouped import Groups, grouped_mean, numbered
from evenhand.evidence.intervals import Floats
from evenhand.evidence.raters import RaterLabels, raters_alpha
from evenhand.evidence.tie_breaks import tie_breaks
from evenhand.evidence.weak_spots import CaseParts
from evenhand.jobs.trust.audit.item_cases import CasesWithItems
from evenhand.jobs.trust.audit.raters import RatedAnswers
from evenhand.jobs.trust.audit.slices import AuditedSlice, JudgeInSlice, members_by_clause, members_of


@dataclass(frozen=True, kw_only=True)
class ItemLabels:
    """What people said to each question, which is one item asked of one case.

    Attributes:
        cases: The number of each question's case.
        ids: The id of each question's item.
        names: The name under which each is reported.
        labels: Each rater's answer to each question, as 1 or 0.
        units: The number of each case's unit.
        own_lists: Whether each case has its own list of criteria.
    """

    cases: Groups
    ids: Sequence[str]
    names: Sequence[str]
    labels: RaterLabels
    units: Groups
    own_lists: bool = False

    @classmethod
    def of(cls, read: CasesWithItems, *, own_lists: bool) -> "ItemLabels":
        """Lay out the ratings of these cases."""
        raters = {name: number for number, name in enumerate(read.ratings.raters)}
        cases: list[int] = []
        ids, names, labels = [], [], []
        for index, (items, rated) in enumerate(zip(read.items, read.ratings.cases, strict=True)):
            for item_id, name in items.items():
                labels += [(len(cases), raters[each.rater], float(item_id in each.label)) for each in rated.ratings]
                cases.append(index)
                ids.append(item_id)
                names.append(name)
        return cls(
            cases=np.array(cases, dtype=np.intp),
            ids=ids,
            names=names,
            labels=RaterLabels.of(labels, len(cases), nominal=True),
            units=read.units.numbers(),
            own_lists=own_lists,
        )

    @cached_property
    def truth(self) -> Floats:
        """The majority's answer to each question, or NaN where the raters are evenly split."""
        share = self.labels.by_case(self.labels.values)
        return np.where(share == 0.5, np.nan, share.round())

    @cached_property
    def guesses(self) -> Floats:
        """The commonest answer to each question's item.

        A row's own criterion may be asked only once, and then hindsight is always right. So those share one answer.
        """
        items = np.zeros_like(self.cases) if self.own_lists else numbered(self.names)
        return (np.bincount(items, self.truth == 1) > np.bincount(items, self.truth == 0)).astype(float)[items]

    def answers(self, found: Sequence[Collection[str] | None]) -> Floats:
        """Return a judge's answer to each question, given the ids that it found in each case. None is unscored."""
        of_questions = ((found[case], item_id) for case, item_id in zip(self.cases.tolist(), self.ids, strict=True))
        return np.array([np.nan if own is None else item_id in own for own, item_id in of_questions], dtype=float)

    def agreement(self, answers: Floats) -> Floats:
        """Return the share of each case's answers that are people's, or NaN if there is none to compare."""
        known = np.isfinite(answers + self.truth)
        counts = np.bincount(self.cases[known], minlength=len(self.units))
        right = np.bincount(self.cases[known], (answers == self.truth)[known], minlength=len(self.units))
        shares: Floats = right / np.where(counts > 0, counts, np.nan)
        return shares

    def majorities(self) -> list[list[str]]:
        """Return, for each case, the ids of the items that most of its raters found."""
        found: list[list[str]] = [[] for _ in self.units]
        for question in np.flatnonzero(self.truth == 1).tolist():
            found[self.cases[question]].append(self.ids[question])
        return found

    def with_judges(self, read: CasesWithItems, answers: dict[str, Floats]) -> RatedAnswers:
        """Return the raters' answers beside these judges', who were asked every question."""
        # A rare item can hide a fault as a slice can. Rows' own criteria are too many and too rare to be tested.
        items = [[] if self.own_lists else [("the item", name)] for name in self.names]
        slices = [[*read.slices[case], *item] for case, item in zip(self.cases.tolist(), items, strict=True)]
        return RatedAnswers(
            names=read.ratings.raters,
            labels=self.labels,
            cases=self.cases,
            units=self.units[self.cases],
            verdicts=answers,
            asked=dict.fromkeys(answers, np.ones(len(self.cases), dtype=bool)),
            guesses=self.guesses,
            parts=CaseParts(spell=lambda label: "yes" if label else "no", slices=members_by_clause(slices)),
        )

    def slices(self, read: CasesWithItems, answers: dict[str, Floats]) -> list[Slice[AuditedSlice]]:
        """Return the figures of each slice. A judge's accuracy is the share of its answers that are people's."""
        agreements = {judge: self.agreement(own) for judge, own in answers.items()}
        is_labelled = np.isfinite(self.agreement(self.truth))
        unprompted = tie_breaks(self.labels).rest

        def of_judges(members: Groups) -> dict[str, JudgeInSlice]:
            return {
                judge: JudgeInSlice(accuracy=grouped_mean(own[members], self.units[members]))
                for judge, own in agreements.items()
            }

        figures = {}
        for key, members in members_of(read.slices).items():
            figures[key] = AuditedSlice(
                cases=len(members),
                labelled=int(is_labelled[members].sum()),
                alpha=raters_alpha(unprompted.of_cases(np.isin(self.cases, members)), self.units[self.cases]),
                judges=of_judges(members),
            ).with_common_cases(members, agreements.values(), of_judges)
        return read.slicer.ordered(figures)
