"""Matching people's labels to the outputs of a comparison, before any of them is judged."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, permutations
from typing import NamedTuple, Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, listed, shorten
from evenhand.data.case import Case, Pair
from evenhand.data.files import ReadOptions, Rows, Source
from evenhand.jobs.answers import read_answers
from evenhand.jobs.labels.compared import (
    OUTPUT_ID,
    PAIR_ID,
    AnsweredCase,
    KeyedCase,
    case_frame,
    case_key_in,
    with_keys,
)
from evenhand.jobs.labels.filled import FilledSample, open_sample, output_labels, pair_labels, with_lowercase_ids
from evenhand.jobs.labels.questions import JudgedQuestion
from evenhand.jobs.labels.ratings import RatedCase, rater_rows
from evenhand.jobs.labels.same_cases import RaterRow
from evenhand.jobs.labels.shown_texts import check_output_row
from evenhand.jobs.labels.skips import skipped_ids
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.selection import SelectedCases

_RANKED_PAIR_ID = re.compile(r"p[0-9a-f]{16}")


class SideLabels(NamedTuple):
    """People's labels for the baseline's output and another version's, from 0 to 1. In a pair, each has its share."""

    before: float | None = None
    after: float | None = None
    before_skipped: bool = False
    """Whether people passed over the baseline's output, and went on to later rows."""
    after_skipped: bool = False
    are_one: bool = False
    """Whether both come from one label: that of a pair, or of two equal outputs."""

    @property
    def used(self) -> int:
        """How many of people's labels these are."""
        given = (self.before is not None) + (self.after is not None)
        return min(given, 1) if self.are_one else given

    def with_skips_as(self, candidate: float) -> "SideLabels":
        """Return them with this label for a skipped output of the candidate's, and its opposite for the baseline's."""
        return SideLabels(
            before=1 - candidate if self.before_skipped else self.before,
            after=candidate if self.after_skipped else self.after,
        )

    @classmethod
    def of_pair(cls, baseline_share: float | None) -> "SideLabels":
        return cls() if baseline_share is None else cls(baseline_share, 1 - baseline_share, are_one=True)


@dataclass(frozen=True, slots=True)
class MatchedLabels:
    """The labels of a comparison, in the order of its cases.

    Attributes:
        sides: The labels for each case and, within a case, for each version but the baseline.
        count: How many labels were used.
        are_pairs: Whether people said which of two outputs is better, and did not rate each one.
        skipped: How many cases have a row that people passed over.
    """

    sides: list[SideLabels]
    count: int
    are_pairs: bool
    skipped: int = 0

    @classmethod
    def of(cls, by_case: Sequence[Sequence[SideLabels]], count: int, *, are_pairs: bool) -> "MatchedLabels":
        skipped = sum(any(own.before_skipped or own.after_skipped for own in sides) for sides in by_case)
        return cls([own for sides in by_case for own in sides], count, are_pairs, skipped)


class ComparisonLabels(ABC):
    """A table of labels that has been read and checked, and awaits the outputs that are to be compared."""

    @staticmethod
    def read(
        labels: Source,
        scale: Scale | None,
        answers: Source | None,
        models: Sequence[str],
        question: JudgedQuestion,
        **reading: Unpack[ReadOptions],
    ) -> "ComparisonLabels":
        """Read any kind of sample, which its ids tell. `answers` is the source of the outputs, unless targets are."""
        labels = list(labels) if isinstance(labels, Iterator) else labels  # It is read more than once.
        tables = open_sample(labels)
        name = listed((table.name for table in tables), most=3, longest=1000)
        rows = with_lowercase_ids(rater_rows(tables))
        ids = {each.id or "" for each in rows}
        are_ranked_pairs, are_pairs = any(map(_RANKED_PAIR_ID.fullmatch, ids)), any(map(PAIR_ID.fullmatch, ids))
        if scale is not None and (are_ranked_pairs or are_pairs):
            raise InputError(f"{name} holds pairs, labelled a, b or tie, so it takes no {option('label_scale')}.")
        if question.is_of_pairs != (are_ranked_pairs or are_pairs):  # No one wording suits a pair and a single output.
            question = replace(question, is_written=False)
        if are_pairs or any(map(OUTPUT_ID.fullmatch, ids)):
            return _DrawnCases(tables, rows, FilledSample.of(tables, rows, scale, question, pairs=are_pairs))
        if answers is None:
            raise InputError(
                f"{name} was not drawn from a comparison, so it cannot be told whether people saw the outputs "
                f"of these targets. Compare them with no labels, and then label what {_sampler()} draws."
            )
        if are_ranked_pairs:
            return _RankedPairs(labels, answers, models, question, **reading)
        return _ScoredOutputs(labels, scale, answers, models, question, **reading)

    @abstractmethod
    def match(self, cases: Sequence[AnsweredCase]) -> MatchedLabels:
        """Return the labels of these cases. Raise `InputError` if people saw other outputs."""


class _DrawnCases(ComparisonLabels):
    """A sample that was drawn for a comparison, from a file or a run."""

    def __init__(self, tables: Sequence[Rows], rows: Sequence[RaterRow], sample: FilledSample) -> None:
        self._ids = {each.id for each in rows}
        self._sample = sample
        self._filled = sample.by_id
        self._are_pairs = sample.kind == "pair"
        self._skipped = skipped_ids(tables, rows, self._filled)

    def match(self, cases: Sequence[AnsweredCase]) -> MatchedLabels:
        keyed = with_keys(cases)
        self._refuse_other_outputs({case.key: case for case in keyed})
        for case in () if self._are_pairs else keyed:
            self._check_texts(case)
        case_frame(keyed).refuse_other_draws(self._sample.rows)
        used_ids = [row_id for case in keyed for row_id in self._ids_with_baseline(case) if row_id in self._filled]
        _note_unused(len(self._filled) - len(used_ids))
        rated = [each for case in keyed for each in self._rated(case) if each]
        self._sample.note_raters(rated)
        by_case = [[self._sides(case, version) for version in range(1, len(case.outputs))] for case in keyed]
        return MatchedLabels.of(by_case, len(rated), are_pairs=self._are_pairs)

    def _check_texts(self, case: KeyedCase) -> None:
        for version, output in enumerate(case.outputs):
            rated = self._filled.get(case.row_id(version) or "")
            for each in rated.rows if rated else ():
                check_output_row(each, output, "this comparison")

    def _rated(self, case: KeyedCase) -> list[RatedCase[float] | None]:
        """Return the ratings of each different output of a case or, for pairs, of each pair with the baseline."""
        if self._are_pairs:
            versions = {case.row_id(0, version): version for version in range(1, len(case.outputs))}
            return [self._pair(case, version) for version in versions.values()]
        return [self._filled.get(row_id or "") for row_id in self._ids_with_baseline(case)]

    def _pair(self, case: KeyedCase, version: int) -> RatedCase[float] | None:
        pair = Pair(case.outputs[0], case.outputs[version])
        return self._sample.pair(pair, case.row_id(0, version), case.row_id(version, 0))

    def _sides(self, case: KeyedCase, version: int) -> SideLabels:
        if not self._are_pairs:
            before, after = (self._filled.get(case.row_id(each) or "") for each in (0, version))
            # A case's rows stand together, so once people have reached one of them, the other counts as skipped.
            ids = {case.row_id(0), case.row_id(version)}
            is_begun = before is not None or after is not None or not self._skipped.isdisjoint(ids)

            def is_skipped(row_id: str | None) -> bool:
                differ = case.row_id(0) != case.row_id(version)  # Equal outputs are no change, whatever their label.
                is_empty = row_id is not None and row_id not in self._filled
                return differ and is_empty and is_begun

            return SideLabels(
                before=self._sample.label(before) if before else None,
                after=self._sample.label(after) if after else None,
                before_skipped=is_skipped(case.row_id(0)),
                after_skipped=is_skipped(case.row_id(version)),
                are_one=len(ids) == 1,
            )
        forward_id, swapped_id = case.row_id(0, version), case.row_id(version, 0)
        if rated := self._pair(case, version):
            # If the outputs are equal, there is no telling which one people chose.
            return SideLabels.of_pair(0.5 if forward_id == swapped_id else self._sample.label(rated))
        passed_over = not self._skipped.isdisjoint({forward_id, swapped_id})
        return SideLabels(before_skipped=passed_over, after_skipped=passed_over)

    def _ids_with_baseline(self, case: KeyedCase) -> set[str | None]:
        """Return the ids of the rows that this comparison can use."""
        versions = range(len(case.outputs))
        if self._are_pairs:
            return {case.row_id(*order) for order in permutations(versions, 2) if 0 in order}
        return {case.row_id(version) for version in versions}

    def _refuse_other_outputs(self, by_key: Mapping[str, KeyedCase]) -> None:
        """A label for a further version is spare. That is known only where people saw all those that are compared."""
        strays = [row_id for row_id in self._filled if not self._is_explained(row_id, by_key.get(case_key_in(row_id)))]
        if not strays:
            return
        row, others = self._filled[strays[0]].row, f"{counted(len(strays), 'label')} in all"
        case = by_key.get(case_key_in(strays[0]))
        if case is None:
            raise row.error(
                f"the id {shorten(strays[0], 40)!r} is of no case in this comparison ({others}). The case has gone, or "
                "its input, system prompt, context, reference or trial has changed. Compare the cases that the sample "
                "was drawn from, or label a new one."
            )
        asked = next((output.shown("input") for output in case.outputs if output.input), "")
        raise row.error(
            f"people saw an output for {shorten(asked, 40)!r} that none of these versions gives ({others}), so the "
            "labels say nothing of this comparison. Compare the outputs that the sample was drawn from (a run's are "
            "the targets run:ID:NAME), or label a new one."
        )

    def _is_explained(self, row_id: str, case: KeyedCase | None) -> bool:
        if case is None:
            return False
        if set(row_id.split("-")[1:]) <= set(case.output_keys) and "-" in row_id:
            return True
        return not self._are_pairs and all(each in self._ids for each in self._ids_with_baseline(case))


class _RankedPairs(ComparisonLabels):
    """A sample of pairs that was drawn from the file as for a ranking."""

    def __init__(
        self,
        labels: Source,
        source: Source,
        models: Sequence[str],
        question: JudgedQuestion,
        **reading: Unpack[ReadOptions],
    ) -> None:
        answers = read_answers(source, models, **reading)
        self._shares: dict[tuple[str, str | None, str | None], float] = {}
        self._skipped: set[tuple[str, frozenset[str | None]]] = set()
        drawn = pair_labels(labels, answers, question)
        for pair, share, is_skipped in zip(answers.pairs(), drawn.values.tolist(), drawn.skipped, strict=True):
            if is_skipped:
                self._skipped.add((pair.a.prompt_and_trial, frozenset((pair.a.model, pair.b.model))))
            if not math.isnan(share):
                self._shares[pair.a.prompt_and_trial, pair.a.model, pair.b.model] = share
                self._shares[pair.a.prompt_and_trial, pair.b.model, pair.a.model] = 1 - share

    def match(self, cases: Sequence[AnsweredCase]) -> MatchedLabels:
        def labels_of(before: Case, after: Case) -> SideLabels:
            if (before.prompt_and_trial, frozenset((before.model, after.model))) in self._skipped:
                return SideLabels(before_skipped=True, after_skipped=True)
            return SideLabels.of_pair(self._shares.get((before.prompt_and_trial, before.model, after.model)))

        by_case = _against_baseline(cases, labels_of)
        used = sum(each.before is not None for sides in by_case for each in sides)
        _note_unused(len(self._shares) // 2 - used)
        return MatchedLabels.of(by_case, used, are_pairs=True)


class _ScoredOutputs(ComparisonLabels):
    """A sample of single outputs that was drawn from the file as for a score, or a column of the file itself."""

    def __init__(
        self,
        labels: Source,
        scale: Scale | None,
        source: Source,
        models: Sequence[str],
        question: JudgedQuestion,
        **reading: Unpack[ReadOptions],
    ) -> None:
        cases = SelectedCases(source, ["input", "output"], **reading)
        cases.check()
        drawn = output_labels(labels, scale, cases, question, models).drawn
        keys = [(case.prompt_and_trial, case.model) for case in cases]
        found = zip(keys, drawn.values.tolist(), strict=True)
        self._labels = {key: label for key, label in found if not math.isnan(label)}
        self._skipped = set(compress(keys, drawn.skipped))

    def match(self, cases: Sequence[AnsweredCase]) -> MatchedLabels:
        def label_of(output: Case) -> float | None:
            return self._labels.get((output.prompt_and_trial, output.model))

        def is_skipped(output: Case) -> bool:
            return (output.prompt_and_trial, output.model) in self._skipped

        def labels_of(before: Case, after: Case) -> SideLabels:
            return SideLabels(label_of(before), label_of(after), is_skipped(before), is_skipped(after))

        by_case = _against_baseline(cases, labels_of)
        used = sum(label_of(output) is not None for case in cases for output in case.outputs)
        _note_unused(len(self._labels) - used)
        return MatchedLabels.of(by_case, used, are_pairs=False)


def _against_baseline(
    cases: Sequence[AnsweredCase], labels_of: Callable[[Case, Case], SideLabels]
) -> list[list[SideLabels]]:
    return [[labels_of(case.outputs[0], output) for output in case.outputs[1:]] for case in cases]


def _note_unused(count: int) -> None:
    if count:
        warn_all([f"Left out {counted(count, 'label')} for outputs or pairs that are not being compared."])


def _sampler() -> str:
    return as_typed("`evenhand sample run:ID`", "sample_cases(result, n)")
