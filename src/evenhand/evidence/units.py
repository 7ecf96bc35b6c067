"""The one rule for which rows are independent evidence.

Rows that answer the same question rise and fall together, so every interval and test counts them as one unit.

1. Rows are one unit if they share a `prompt_id` or, with none, an input.
2. An input that more than ten different prompts share is an instruction, such as "Summarise this". The rest of the
   prompt (the system prompt, the context and the reference) then tells its rows apart.
3. A row with no input is told apart by its context or, with none, by its id.
4. The trials of one case are one unit, and so are the checks of one test, unless it loops over more than ten prompts.
5. A suite's cases that give the target different values, such as a customer's id, are different prompts. Each is made
   a variant, which is a `prompt_id` of its own.

Nothing here depends on the order of the rows.
"""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from hashlib import blake2b

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evenhand.core.text import as_text, counted
from evenhand.data.case import Case

MOST_PROMPTS = 10
"""An input or a test with more different prompts than this is an instruction or a loop."""

_VARIANT = "~case "

Digests = NDArray[np.int64]


class _Basis(IntEnum):
    """What tells a row's unit from the others."""

    PROMPT_ID = 0
    INPUT = 1
    PROMPT = 2
    CONTEXT = 3
    ROW = 4
    TEST = 5


@dataclass(frozen=True, slots=True)
class UnitCount:
    """How many independent units a result rests on.

    Attributes:
        count: The number of units.
        by: What told most of them apart: "prompt_id", "input", "prompt", "context", "row" or "test".
    """

    count: int
    by: str

    def among(self, rows: int) -> str:
        """Return a sentence that says how so many rows came to be so few units."""
        shared = self.by.replace("row", "case").removesuffix("_id")  # The user may have given no such column.
        return (
            f"{counted(rows, 'row')} are {counted(self.count, 'independent unit')}, "
            f"as those with the same {shared} count together."
        )

    def too_few(self, rows: int) -> str:
        """Return `among`, with what to do about it, for a job that needs more units."""
        return f"{self.among(rows)} Add other prompts or, if the rows are unrelated, give each its own `prompt_id`."


@dataclass(frozen=True, slots=True)
class Units:
    """The unit of each of some rows, in the order in which the rows were given."""

    keys: Digests
    """Equal for the rows of one unit. A unit has the same key in every process."""
    _bases: NDArray[np.int8]

    def numbers(self) -> NDArray[np.intp]:
        """Return each row's unit as a number from 0."""
        return np.unique(self.keys, return_inverse=True)[1]

    def select(self, rows: ArrayLike) -> "Units":
        """Return the units of some of the rows, such as a slice's. They stay as they were found for the whole."""
        places = np.asarray(rows, dtype=np.intp)
        return Units(self.keys[places], self._bases[places])

    def with_copies_joined(self, texts: Iterable[str]) -> "Units":
        """Merge the units that hold copies of one row, so that nothing is learnt from a row that is also held out.

        `texts` has a text for each row, which is equal for copies, and empty where that cannot be told.
        """
        links = np.array([digest(text) if text else 0 for text in texts], dtype=np.int64)
        return self.joined(links)

    def joined(self, links: Digests) -> "Units":
        """Merge the units of the rows that share a link. `links` has a number for each row, and 0 is no link."""
        return Units(_joined(self.keys, links), self._bases)

    def divided(self, keys: Digests) -> "Units":
        """Return smaller groups of the same rows. `keys` has a number for each row, which is equal within a group."""
        return Units(keys, self._bases)

    def held_by_test(self) -> NDArray[np.bool_]:
        """Return, for each row, whether it is in one unit with all the other checks of its test."""
        return np.asarray(self._bases == _Basis.TEST)

    def told_by_context(self) -> NDArray[np.bool_]:
        """Return, for each row, whether its unit depends on its context, which a version may have retrieved itself."""
        return np.isin(self._bases, (_Basis.PROMPT, _Basis.CONTEXT))

    def count(self) -> UnitCount:
        """Return how many units there are, and what told most of the rows apart."""
        commonest = _Basis(int(np.bincount(self._bases, minlength=1).argmax()))
        return UnitCount(len(np.unique(self.keys)), commonest.name.lower())


class UnitFinder:
    """Finds the units of rows that are given one at a time. It keeps a few numbers for each row, and no text."""

    def __init__(self) -> None:
        self._bases = array("b")
        self._names = array("q")
        self._prompts = array("q")
        self._attempts = array("q")
        self._tests = array("q")
        self._tried_cases = array("q")

    def __len__(self) -> int:
        return len(self._names)

    def add(self, case: Case, test: str | None = None, prompt: str | None = None) -> None:
        """Add a row. `test` names the test that judged it, if one did. `prompt` is the case's, if that is at hand."""
        prompt = prompt or case.prompt
        basis, name = _name_of(case, prompt)
        self._bases.append(basis)
        self._names.append(digest(name))
        self._prompts.append(self._names[-1] if prompt == name else digest(case.prompt_id or prompt))
        self._attempts.append(hash((case.model, case.trial)))
        self._tests.append(0 if test is None else digest(test))
        self._tried_cases.append(0 if case.trial is None or test is not None else digest(as_text(case.id)))

    def units(self) -> Units:
        """Return the units of the rows so far."""
        bases, names, prompts = np.array(self._bases), np.array(self._names), np.array(self._prompts)
        # Each model, and each trial, may retrieve its own context for one question, so each is counted by itself.
        is_instruction = (bases == _Basis.INPUT) & _has_many_prompts(names, prompts, np.array(self._attempts))
        bases[is_instruction] = _Basis.PROMPT
        keys = np.where(is_instruction, prompts, names)

        tests = np.array(self._tests)
        if tests.any():
            tests[_has_many_prompts(tests, prompts, np.zeros_like(tests))] = 0
            bases[tests != 0] = _Basis.TEST
            # A check's id is only its place in the run, and must not decide the key.
            keys = np.where((tests != 0) & (np.array(self._bases) == _Basis.ROW), tests, keys)
        return Units(_joined(keys, np.where(tests != 0, tests, np.array(self._tried_cases))), bases)


def find_units(cases: Iterable[Case]) -> Units:
    """Return the units of rows that no test judged."""
    finder = UnitFinder()
    for case in cases:
        finder.add(case)
    return finder.units()


def name_units(cases: Iterable[Case]) -> tuple[list[str], UnitCount]:
    """Return a text for each case that is equal within a unit, and the units' count.

    Random draws of whole units are seeded by these texts, so that a file with a few more rows is drawn much as before.
    `cases` is read twice.
    """
    units = find_units(cases)
    keys = units.keys.tolist()
    names: dict[int, str] = {}
    for case, key, basis in zip(cases, keys, units._bases, strict=True):
        name = case.prompt if basis == _Basis.PROMPT else _name_of(case, case.prompt)[1]
        names[key] = min(name, names.get(key, name))
    return [names[key] for key in keys], units.count()


def as_variant(case: Case, name: str) -> Case:
    """Return a case that shares a unit only with the other cases of this variant of its prompt."""
    return replace(case, prompt_id=f"{case.prompt_id or ''}{_VARIANT}{name}")


def without_variant(case: Case) -> Case:
    """Return a case as it was before `as_variant`, or the very same one if it is no variant."""
    shared, is_variant, _ = as_text(case.prompt_id or "").partition(_VARIANT)
    return replace(case, prompt_id=shared or None) if is_variant else case


def shared_key(case: Case) -> int | None:
    """Return the key of the unit that all of a prompt's variants would make, or None if the case is no variant."""
    plain = without_variant(case)
    return None if plain is case else digest(_name_of(plain, plain.prompt)[1])


def digest(text: str) -> int:
    """Return a 64-bit hash of a text that, unlike `hash`, is the same in every process."""
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)


def _name_of(case: Case, prompt: str) -> tuple[_Basis, str]:
    """Return what a row shares with the others of its unit, before instructions are known."""
    if case.prompt_id:
        return _Basis.PROMPT_ID, case.prompt_id
    if asked := prompt.partition("\0")[0]:
        return _Basis.INPUT, asked
    if context := case.shown("context").strip():
        return _Basis.CONTEXT, f"\0\0{context}"
    return _Basis.ROW, f"\0{case.id}"


def _has_many_prompts(owners: Digests, prompts: Digests, attempts: Digests) -> NDArray[np.bool_]:
    """Return, for each row, whether its owner has more than `MOST_PROMPTS` different prompts in any one attempt."""
    order = np.lexsort((prompts, attempts, owners))
    rows = np.stack([owners, attempts, prompts])[:, order]
    differs = np.ones(rows.shape, dtype=bool)
    differs[:, 1:] = rows[:, 1:] != rows[:, :-1]
    starts_attempt = differs[0] | differs[1]
    prompt_counts = np.bincount(starts_attempt.cumsum() - 1, differs.any(axis=0))
    return np.isin(owners, rows[0, starts_attempt][prompt_counts > MOST_PROMPTS])


def _joined(keys: Digests, links: Digests) -> Digests:
    """Merge the units of rows that share a link other than 0. A merged unit takes the least of its keys."""
    linked = links != 0
    by_link = np.flatnonzero(linked)[np.argsort(links[linked])]
    earlier, later = by_link[:-1], by_link[1:]
    if not np.any((links[earlier] == links[later]) & (keys[earlier] != keys[later])):
        return keys
    from scipy.sparse import coo_array  # Slow to import, and most links join no two units.
    from scipy.sparse.csgraph import connected_components

    distinct, numbers = np.unique(keys, return_inverse=True)
    link_numbers = len(distinct) + np.unique(links[linked], return_inverse=True)[1]
    size = int(link_numbers.max()) + 1
    graph = coo_array((np.ones(len(link_numbers)), (numbers[linked], link_numbers)), shape=(size, size))
    components = connected_components(graph, directed=False)[1][: len(distinct)]
    first_of_component = np.unique(components, return_index=True)[1]  # `distinct` is sorted, so the first is the least.
    merged: Digests = distinct[first_of_component][components][numbers]
    return merged
