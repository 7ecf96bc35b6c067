"""The cases of a comparison as rows for people to label.

A row's id is made from what people see, and not from a version's name. So its label follows an output from a file to a
run and from one name to another, and fits no output that people did not see.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Unpack

from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import as_text, fingerprint
from evenhand.data.case import Case, Pair
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.answers import read_answers
from evenhand.jobs.labels.draws import SamplingFrame
from evenhand.jobs.labels.sampling import Cells, Pool, drawn_pair_cells, opaque_id, output_cells, refuse_reserved

OUTPUT_ID = re.compile(r"v[0-9a-f]{16}-[0-9a-f]{8}")
PAIR_ID = re.compile(r"v[0-9a-f]{16}-[0-9a-f]{8}-[0-9a-f]{8}")
"""An id is the key of a case, and then the key of each output that the row shows."""


@dataclass(frozen=True, slots=True)
class AnsweredCase:
    """One case of a comparison.

    Attributes:
        question: What was asked.
        outputs: Each version's output, the baseline's first. One that is missing has a `fault`.
    """

    question: Case
    outputs: Sequence[Case]

    @classmethod
    def of(cls, questions: Sequence[Case], outputs: Sequence[Case]) -> "AnsweredCase":
        """In a file, each version's row may have its own context. Which stands for them must not depend on order."""
        return cls(min(questions, key=attrgetter("prompt")), outputs)


@dataclass(frozen=True, slots=True)
class KeyedCase:
    """A case with the keys that its rows' ids are made of.

    Attributes:
        key: It is this case's alone.
        outputs: Each version's output, the baseline's first.
        output_keys: The key of each output, or None if it is missing. Equal outputs have one key, and so one label.
    """

    key: str
    outputs: Sequence[Case]
    output_keys: Sequence[str | None]

    @property
    def can_be_drawn(self) -> bool:
        return sum(map(bool, self.output_keys)) > 1

    def row_id(self, *versions: int) -> str | None:
        """Return the id of the row that shows the outputs of one version or two, or None if one is missing."""
        keys = [key for version in versions if (key := self.output_keys[version])]
        return "-".join([self.key, *keys]) if len(keys) == len(versions) else None


def case_key_in(row_id: str) -> str:
    return row_id.partition("-")[0]


def with_keys(cases: Sequence[AnsweredCase]) -> list[KeyedCase]:
    """Return the cases with their keys, which do not depend on the order of the cases or of the versions."""
    by_prompt: defaultdict[str, list[int]] = defaultdict(list)
    for place, case in enumerate(cases):
        by_prompt[opaque_id("v", case.question.prompt_and_trial)].append(place)

    def other_columns(place: int) -> tuple[str, str]:
        question = cases[place].question
        return as_text([question.prompt_id, question.metadata]), as_text(question.id)

    keys = {}
    for prompt, places in by_prompt.items():
        for twin, place in enumerate(sorted(places, key=other_columns)):
            keys[place] = opaque_id("v", prompt, str(twin))
    return [KeyedCase(keys[place], case.outputs, _output_keys(keys[place], case)) for place, case in enumerate(cases)]


def usual_pair_id(case_key: str, pair: Pair) -> str:
    """Return the id of a pair's row, if no other version gave one of its outputs."""
    return "-".join([case_key, *(fingerprint(_text_key(case_key, side), 0) for side in (pair.a, pair.b))])


def _text_key(case_key: str, case: Case) -> str:
    return fingerprint(case_key, case.prompt, case.key("output").replace("\r\n", "\n"), case.key("trajectory"))


def _output_keys(case_key: str, case: AnsweredCase) -> list[str | None]:
    """Spacing counts, as it does in code. So does any further column in which equal outputs differ: it may be shown."""
    texts = [_text_key(case_key, each) for each in case.outputs]
    columns: defaultdict[str, set[str]] = defaultdict(set)
    for text, output in zip(texts, case.outputs, strict=True):
        if not output.fault:
            columns[text].add(as_text(output.metadata))
    return [
        None if output.fault else fingerprint(text, sorted(columns[text]).index(as_text(output.metadata)))
        for text, output in zip(texts, case.outputs, strict=True)
    ]


def cases_in_file(
    source: Source, models: Sequence[str], **reading: Unpack[ReadOptions]
) -> tuple[str, list[AnsweredCase]]:
    """Return the name of a source of answers, and its cases. The baseline is the first of `models`, or of the file."""
    answers = read_answers(source, models, own_contexts=True, **reading)
    in_order = answers.baseline_first(models)
    missing = Case(fault="There is no output for this case.")
    return answers.name, [
        AnsweredCase.of(list(by_model.values()), [by_model.get(model, missing) for model in in_order])
        for by_model in answers.by_prompt.values()
    ]


def case_frame(cases: Sequence[KeyedCase]) -> SamplingFrame:
    return SamplingFrame.of("cases", (case.key for case in cases if case.can_be_drawn))


def case_pool(name: str, cases: Sequence[AnsweredCase], shows: Sequence[str] = ()) -> Pool[KeyedCase]:
    """Return the pool of whole cases. Each gives a row for each different output, and a failure is an empty one."""
    usable = [case for case in with_keys(cases) if case.can_be_drawn]
    columns = {column: None for case in usable for output in case.outputs for column in output.metadata}
    for column in shows:
        if column not in columns:
            raise InputError(f"{name}: {unknown_name('further column', column, columns)}")
    refuse_reserved(shows)

    def rows_of(case: KeyedCase) -> list[Cells]:
        by_id = {row_id: output for version, output in enumerate(case.outputs) if (row_id := case.row_id(version))}
        return [output_cells(by_id[row_id], row_id, shows) for row_id in sorted(by_id)]

    return Pool(
        name=name,
        items=lambda: usable,
        rows_of=rows_of,
        needs_every_row=True,
        frame=lambda: case_frame(usable),
    )


def baseline_pair_pool(name: str, cases: Sequence[AnsweredCase]) -> Pool[tuple[KeyedCase, int]]:
    """Return the pool of the pairs that each version makes with the baseline."""
    keyed = with_keys(cases)

    def pairs() -> Iterator[tuple[KeyedCase, int]]:
        for case in keyed:
            by_id = {case.row_id(0, version): version for version in range(1, len(case.outputs))}
            yield from ((case, version) for row_id, version in by_id.items() if row_id)

    def rows_of(item: tuple[KeyedCase, int]) -> list[Cells]:
        case, version = item
        sides = case.outputs[0], case.outputs[version]
        if sides[0].prompt != sides[1].prompt:  # A pair shows one context, so neither side's own may stand for both.
            sides = replace(sides[0], context=None), replace(sides[1], context=None)
        pair = Pair(*sides)
        by_id = {case.row_id(0, version): pair, case.row_id(version, 0): pair.swapped()}
        return [drawn_pair_cells(ordered, row_id) for row_id, ordered in by_id.items() if row_id]

    return Pool(name=name, items=pairs, rows_of=rows_of, frame=lambda: case_frame(keyed))
