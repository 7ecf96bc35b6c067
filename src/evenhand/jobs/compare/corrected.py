"""A comparison's changes as people's labels correct them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from evenhand.core.advice import option
from evenhand.core.errors import InputError
from evenhand.core.text import counted
from evenhand.evidence.changes import Change, ChangeRule, Changes
from evenhand.evidence.corrected_changes import LabelledObservation, correct_changes, despite_skips, picked_by
from evenhand.evidence.observations import Mark, Observation
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.jobs.compare.blocks import change_tables
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.labels.compared_labels import MatchedLabels, SideLabels
from evenhand.jobs.on_disk import DiskList
from evenhand.jobs.targets.base import Output
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.report.sections import Table

MEAN_LABEL = "people's mean label"
"""What changes when people rated each output, and the judge had no metric."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CorrectedChanges:
    """The changes that people would find, going by their labels on a random sample and the judge's scores on all.

    Attributes:
        changes: Each target's change: in the mean label or, if people compared pairs, in wins less losses. Its `cases`,
            `units`, `better` and `worse` count only what people labelled. With too few labels it has no figures.
        slices: The same for each slice.
        labels: How many labels were used.
        labels_by_target: How many of them each target's change rests on.
        chosen_by: What the labelled cases were plainly picked by. They then correct nothing: no change has figures.
        skipped: How many cases have a row that people passed over. The intervals hold whatever it deserved.
    """

    changes: list[Change]
    slices: list[Change]
    labels: int
    labels_by_target: dict[str, int] = field(default_factory=dict)
    chosen_by: str | None = None
    skipped: int = 0

    @classmethod
    def of(
        cls,
        cases: DiskList[ComparedCase],
        labels: MatchedLabels,
        judged: Changes,
        rule: ChangeRule,
        max_drop: float | None,
    ) -> "CorrectedChanges":
        """Correct the changes that the judge found on these cases."""
        observations = [_labelled(case, own, labels.are_pairs) for case, own in zip(cases, labels.sides, strict=True)]
        trait = picked_by(observations)
        if trait:
            observations = [replace(each, before=None, after=None) for each in observations]
        found = correct_changes(observations, judged, rule, max_drop)
        skipped = labels.skipped

        def with_skips_as(candidate: float) -> Changes:
            sides = (own.with_skips_as(candidate) for own in labels.sides)
            filled = [_labelled(case, own, labels.are_pairs) for case, own in zip(cases, sides, strict=True)]
            return correct_changes(filled, judged, rule, max_drop)

        if skipped and not trait:
            found = despite_skips(found, worst=with_skips_as(0.0), best=with_skips_as(1.0))
        used: Counter[str] = Counter()
        for each, own in zip(observations, labels.sides, strict=True):
            used[each.judged.target] += own.used
        return cls(
            changes=found.overall,
            slices=found.slices,
            labels=labels.count,
            labels_by_target=dict(used),
            chosen_by=trait,
            skipped=skipped,
        )

    @property
    def obstacle(self) -> str | None:
        """A clause that says why some target has no corrected change, if one has none."""
        if self.chosen_by:
            return f"the labels correct nothing, as they are not a random sample: they depend on {self.chosen_by}"
        for change in self.changes:
            if change.interval is None:
                units = counted(FEWEST_TO_PROVE, "independent unit")
                return f"{change.target} and the baseline each need labels in at least {units}"
        return None

    def in_place_of(self, judged: Changes) -> Changes:
        """Return the changes that decide: these, and the judge's in what labels do not measure, such as claims."""
        return Changes(
            overall=[*self.changes, *(change for change in judged.overall if change.measure != "metric")],
            slices=[*self.slices, *(change for change in judged.slices if change.measure != "metric")],
        )

    def tables(self, targets: Sequence[str], judged: Iterable[Table], unit: str) -> Iterator[Table]:
        """Yield the tables of these changes and then the judge's own, each with a caption that says whose it is."""
        for table in () if self.chosen_by else change_tables(targets, self.changes, self.slices, unit):
            yield replace(table, caption=f"{table.caption}, corrected by people's labels")
        for table in judged:
            yield replace(table, caption=f"{table.caption}, by the judge alone")


def validate_labels(*, metrics: int, adaptive: bool) -> None:
    if metrics > 1:
        raise InputError("The labels answer one question, so they go with one metric, or with none.")
    if adaptive:
        raise InputError(f"Labels correct a comparison of all the cases, so they do not go with {option('adaptive')}.")


def _labelled(case: ComparedCase, labels: SideLabels, are_pairs: bool) -> LabelledObservation:
    (judged,) = case.observations((None, *case.slices))
    if are_pairs:
        judged = _as_pair(judged)
    elif judged.metric == PURPOSE:
        judged = replace(judged, metric=MEAN_LABEL)
    labels = _with_failures(labels, case, are_pairs)
    return LabelledObservation(
        judged,
        before=labels.before,
        after=labels.after,
        has_outputs=not (case.before.unscored or case.after.unscored),
        is_emptied=_is_empty(case.after) and not _is_empty(case.before),
    )


def _as_pair(judged: Observation) -> Observation:
    """Return two scores as a verdict on their pair, which the higher one wins."""
    before, after = judged.before.score, judged.after.score
    if before is None or after is None:
        return replace(judged, metric=PURPOSE)
    share = float(1 + np.sign(round(before - after, 9))) / 2
    return replace(judged, metric=PURPOSE, before=Mark(share), after=Mark(1 - share))


def _with_failures(labels: SideLabels, case: ComparedCase, are_pairs: bool) -> SideLabels:
    """People see a failure as an empty output. Whatever they make of that, it gets the lowest label, or loses."""
    before_failed, after_failed = bool(case.before.failure), bool(case.after.failure)
    if not are_pairs:
        return SideLabels(
            before=0.0 if before_failed and labels.before is not None else labels.before,
            after=0.0 if after_failed and labels.after is not None else labels.after,
        )
    if labels.before is None or not (before_failed or after_failed):
        return labels
    return SideLabels.of_pair((1 + after_failed - before_failed) / 2)


def _is_empty(output: Output) -> bool:
    return bool(output.failure) or (not output.unscored and output.case.blank)
