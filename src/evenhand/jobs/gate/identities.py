"""What a baseline knows each of a run's checks by: its name and, where the name is only a position, its content."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from evenhand.core.text import as_text, fingerprint
from evenhand.evidence.units import UnitCount, UnitFinder, digest, shared_key
from evenhand.judging.results.scores import ScoredCase

_PARAMETERS = re.compile(r"(?<=\[).*(?=\])", re.DOTALL)


@dataclass(slots=True)
class CheckIdentity:
    """One check of a run, without its texts."""

    name: str
    metric: str
    prompt: int
    """A digest of its whole prompt, and of the test or model that it belongs to."""
    question: int = 0
    """The same for its unit, which stays as it is when a version retrieves another context."""
    unit: int = 0
    unit_follows_context: bool = False
    is_positional: bool = False
    """Whether its name is only its place in a file or a loop, which another run may give to another case."""


@dataclass(frozen=True, slots=True)
class RunIdentities:
    """The identity of each of a run's checks, in the run's order."""

    checks: list[CheckIdentity]
    units: UnitCount | None
    """Those of the metric that has most."""
    suite_files: frozenset[str | None]
    """The names of the suite files that the checks are from. None stands for any other check."""


class _RowModels:
    """Whether the rows of a run's files need their models to tell them apart. A test's checks are not rows."""

    def __init__(self, items: Iterable[ScoredCase]) -> None:
        counts, models = Counter[int](), set()
        for item in items:
            if not item.check:
                counts[self._key(item)] += 1
                models.add(item.case.model)
        self.are_several = len(models) > 1
        self._shared = {key for key, count in counts.items() if count > 1}

    def shares_id(self, item: ScoredCase) -> bool:
        return self._key(item) in self._shared

    @staticmethod
    def _key(item: ScoredCase) -> int:
        return hash((item.case.id, item.case.trial, item.result.metric))


def identify(items: Iterable[ScoredCase], note: Callable[[ScoredCase, str], object] | None = None) -> RunIdentities:
    """Return what each check is known by. `items` may be read twice, and is never held whole.

    `note` is given each item with its name, which spares the caller a reading of its own.
    """
    models = cache(partial(_RowModels, items))  # Only a row that names its model needs the further reading.
    checks: list[CheckIdentity] = []
    owners: list[int] = []
    shared_keys: dict[int, int] = {}
    suite_files = set()
    finders: defaultdict[str, UnitFinder] = defaultdict(UnitFinder)
    places: defaultdict[str, list[int]] = defaultdict(list)
    for item, name in _named(items, models):
        if note:
            note(item, name)
        case, metric = item.case, item.result.metric
        test = item.check.test if item.check else None
        suite_files.add(item.suite)
        owner = digest(_owner_of(item, models))
        prompt = case.prompt
        finders[metric].add(case, test, prompt)
        is_positional = bool(prompt) and (not item.check.label if item.check else as_text(case.id).isdigit())
        if case.has_own_id:  # It may still be a row's number, so the input must agree. The context need not.
            prompt = f"{case.id} {case.key('input')}"
        places[metric].append(len(checks))
        checks.append(CheckIdentity(name, metric, owner ^ digest(prompt), is_positional=is_positional))
        owners.append(owner)
        # Which cases are variants depends on the target and on the other cases, so that must not decide the pairing.
        if (shared := shared_key(case)) is not None:
            shared_keys[len(checks) - 1] = shared

    counts = []
    for metric, finder in finders.items():
        units = finder.units()
        counts.append(units.count())
        traits = zip(units.keys.tolist(), units.held_by_test().tolist(), units.told_by_context().tolist(), strict=True)
        for place, (key, is_held, follows_context) in zip(places[metric], traits, strict=True):
            check = checks[place]
            check.unit_follows_context = follows_context
            check.unit, check.question = key, owners[place] ^ shared_keys.get(place, key)
            check.is_positional &= not is_held  # The checks of one unit add up to the same however they are paired.
    return RunIdentities(checks, max(counts, key=lambda each: each.count, default=None), frozenset(suite_files))


def check_names(items: Iterable[ScoredCase]) -> Iterator[tuple[str, str]]:
    """Yield each check's name and metric, as `identify` gives them, without reading further than is asked."""
    return ((name, item.result.metric) for item, name in _named(items, cache(partial(_RowModels, items))))


def masked(test: str) -> str:
    """Return a test's id with its parameters hashed. pytest builds it from their values, which may be judged text."""
    return _PARAMETERS.sub(lambda values: fingerprint(values[0]), test)


def _owner_of(item: ScoredCase, models: Callable[[], _RowModels]) -> str:
    """Return the name of the test, suite or model that an item belongs to, if it matters."""
    if owner := (item.check and item.check.test) or item.suite:
        return owner
    return item.case.model if item.case.model and models().are_several else ""


def _named(items: Iterable[ScoredCase], models: Callable[[], _RowModels]) -> Iterator[tuple[ScoredCase, str]]:
    """Yield each item with a name that no other item of its metric has."""
    seen = Counter[int]()  # By hash, which is far smaller than a name.
    for item in items:
        case, metric = item.case, item.result.metric
        if item.check:
            name = masked(item.check.test) + item.name.removeprefix(item.check.test)
        else:
            name = f"{item.suite}: {case.id}" if item.suite else as_text(case.id)
            if case.model and not item.suite and models().shares_id(item):
                name += f" ({case.model})"
            if case.trial is not None:
                name += f", trial {case.trial}"
        key = hash((name, metric))
        seen[key] += 1
        yield item, name if seen[key] == 1 else f"{name} #{seen[key]}"
