"""Finding the baseline's line for each of a run's checks."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from evenhand.jobs.gate.baseline import BaselineScore, as_hex
from evenhand.jobs.gate.identities import CheckIdentity


@dataclass(frozen=True, slots=True)
class Pairing:
    """A run's checks beside a baseline's lines."""

    lines: list[BaselineScore | None]
    """For each check in turn. None is a check that the baseline does not know."""
    unpaired: list[BaselineScore]
    further_trials: list[BaselineScore]
    """The lines of trials beyond the run's number, for cases that the run has. They are not missing from it."""


@dataclass(frozen=True, slots=True)
class _PairingKeys:
    """One way to pair. A line whose key is None takes no part in it."""

    of_line: Callable[[BaselineScore], Hashable]
    of_check: Callable[[CheckIdentity], Hashable]


_TRIAL = re.compile(r", trial (\d{1,9})(?=( #\d+)?$)")


def _trial_of(name: str) -> int:
    """Return the number of a check's trial. A lone trial has none in its name, and is the first."""
    found = _TRIAL.search(name)
    return int(found[1]) if found else 1


def _case_and_trial(name: str) -> tuple[str, int]:
    return _TRIAL.sub("", name), _trial_of(name)


# From the surest. A line whose name was only a position has digests of its content, and never pairs by name alone.
_WAYS_TO_PAIR = (
    _PairingKeys(lambda line: None if line.prompt else line.check, lambda check: check.name),
    _PairingKeys(
        lambda line: line.prompt and (line.check, line.prompt), lambda check: (check.name, as_hex(check.prompt))
    ),
    _PairingKeys(
        lambda line: None if line.prompt else _case_and_trial(line.check), lambda check: _case_and_trial(check.name)
    ),
    _PairingKeys(
        lambda line: line.prompt and (_trial_of(line.check), line.prompt),
        lambda check: (_trial_of(check.name), as_hex(check.prompt)),
    ),
    _PairingKeys(lambda line: line.prompt, lambda check: as_hex(check.prompt)),
    _PairingKeys(
        lambda line: line.unit and (line.check, line.unit), lambda check: (check.name, as_hex(check.question))
    ),
    _PairingKeys(lambda line: line.unit, lambda check: as_hex(check.question)),
)


def pair(lines: Sequence[BaselineScore], checks: Sequence[CheckIdentity]) -> Pairing:
    """Pair each check with at most one line of the same metric, and each line with at most one check."""
    found: list[BaselineScore | None] = [None] * len(checks)
    unpaired = list(lines)
    for match in _WAYS_TO_PAIR:
        waiting: defaultdict[Hashable, list[int]] = defaultdict(list)
        if any(map(match.of_line, unpaired)):
            for place in reversed(range(len(checks))):  # So that `pop` gives them in order.
                if found[place] is None:
                    waiting[checks[place].metric, match.of_check(checks[place])].append(place)
        left = []
        for line in unpaired:
            if places := waiting.get((line.metric, match.of_line(line))):
                found[places.pop()] = line
            else:
                left.append(line)
        unpaired = left
    if not unpaired:
        return Pairing(found, [], [])

    last_trial = max((_trial_of(check.name) for check in checks), default=1)
    paired_cases = {_case_of(line) for line in found if line}
    missing, further = list[BaselineScore](), list[BaselineScore]()
    for line in unpaired:
        is_further = _trial_of(line.check) > last_trial and _case_of(line) in paired_cases
        (further if is_further else missing).append(line)
    return Pairing(found, missing, further)


def trials_to_average(pairing: Pairing, checks: Sequence[CheckIdentity]) -> dict[int, list[BaselineScore]]:
    """Return, by a check's place, all the lines of its case, where those are more or fewer than the case's checks."""
    places: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place, check in enumerate(checks):
        if pairing.further_trials or _TRIAL.search(check.name):
            places[check.metric, _TRIAL.sub("", check.name)].append(place)
    further: defaultdict[Hashable, list[BaselineScore]] = defaultdict(list)
    for line in pairing.further_trials:
        further[_case_of(line)].append(line)

    found: dict[int, list[BaselineScore]] = {}
    for own in _joined_by_prompt(list(places.values()), checks):
        lines = [paired for place in own if (paired := pairing.lines[place])]
        lines += [line for case in dict.fromkeys(map(_case_of, lines)) for line in further.get(case, ())]
        if lines and len(lines) != len(own):
            found |= dict.fromkeys(own, lines)
    return found


def _joined_by_prompt(cases: list[list[int]], checks: Sequence[CheckIdentity]) -> list[list[int]]:
    """Return each case's places. In a file with no ids, every trial has a name of its own, and the prompt tells."""
    if any(len(own) > 1 or not _TRIAL.search(checks[own[0]].name) for own in cases):
        return cases
    by_prompt: defaultdict[Hashable, list[int]] = defaultdict(list)
    for [place] in cases:
        by_prompt[checks[place].metric, checks[place].prompt].append(place)
    is_told = all(len({_trial_of(checks[place].name) for place in own}) == len(own) for own in by_prompt.values())
    return list(by_prompt.values()) if is_told else cases


def _case_of(line: BaselineScore) -> Hashable:
    return line.metric, _TRIAL.sub("", line.check)
