"""A comparison's decision, in words."""

import re
from collections.abc import Sequence

from evenhand.core.figures import Interval
from evenhand.core.text import counted, shorten
from evenhand.data.files.cells import scalar_in
from evenhand.evidence.changes import Change
from evenhand.evidence.gating import why_undecided
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.judging.metrics.pairwise import PURPOSE

TOO_FEW_TIES = ", too few to rule out a change"


def decision(
    baseline: str, overall: Sequence[Change], slices: Sequence[Change], more: int | None, noun: str = "case"
) -> str:
    """Return what one target's changes come to, as a sentence with no full stop. `noun` is what they count."""
    target, baseline = shorten(overall[0].target, 60), shorten(baseline, 60)
    is_one_metric = len(overall) == 1
    # Making more claims is no gain in itself.
    rose = [change for change in _greatest(overall, "better") if change.measure in ("metric", "pool")]
    rose_in = [change for change in _greatest(slices, "better") if change.measure == "metric"]
    fell, fell_in = _greatest(overall, "worse"), _greatest(slices, "worse")

    def in_metric(change: Change) -> str:
        return "" if is_one_metric else f" in {shorten(change.metric, 60)}"

    def whole(changes: Sequence[Change]) -> str:
        if is_one_metric:
            return f"overall, {_size(changes[0])}"
        return f"on {shorten(changes[0].metric, 60)}{_and_more(len(changes), 'metric')}, {_size(changes[0])}"

    def within(changes: Sequence[Change]) -> str:
        others = _and_more(len({change.part for change in changes}), "slice")
        moved = _size(changes[0]) if changes[0].unchecked else _moved(changes[0])
        return f"on {_slice(changes[0])}{others}: {moved}{in_metric(changes[0])}"

    if fell and rose:
        also = f", and {within(fell_in)}" if fell_in else ""
        return f"{target} is better {whole(rose)}, but worse {whole(fell)}{also}"
    if fell and rose_in:
        also = f", including {within(fell_in)}" if fell_in else ""
        return f"{target} is worse {whole(fell)}{also}, but better {within(rose_in)}"
    if fell:
        also = f", including {within(fell_in)}" if len({change.part for change in fell_in}) == 1 else ""
        return f"{target} is worse than {baseline} {whole(fell)}{also}"
    if fell_in and rose:
        return f"{target} is better {whole(rose)}, but worse {within(fell_in)}"
    if fell_in and rose_in:
        return f"{target} is better {within(rose_in)}, but worse {within(fell_in)}"
    if fell_in:
        rest = f"; overall, {_size(overall[0])}" if is_one_metric else ""
        return f"{target} is worse than {baseline} {within(fell_in)}{rest}"
    if doubted := [change for change in (*overall, *slices) if change.doubt]:
        first = doubted[0]
        why = why_undecided(first, named=False, row=noun)
        if first.doubt == "skipped labels":
            where = whole([first]) if first.part is None else f"on {_slice(first)}, {_size(first)}{in_metric(first)}"
            return f"{target} cannot be told from {baseline} {where}, and the skipped rows leave it open: {why}"
        return f"{target} may be worse than {baseline}: {why}"
    if rose:
        return f"{target} is better than {baseline} {whole(rose)}"

    applicable = [change for change in overall if change.cases and not change.partial]
    if not applicable:
        return f"{target} cannot be told from {baseline}, as no case has a score on both sides"
    unsettled = _greatest(applicable, "unknown") or [change for change in applicable if change.finding != "same"]
    if not unsettled:
        where = whole(overall) if is_one_metric else "on every metric"
        return f"{target} is the same as {baseline} {where}"
    first = unsettled[0]
    cases = counted(first.cases, noun)
    if first.units is not None and first.units < min(first.cases, FEWEST_TO_PROVE):
        cases += f" in {counted(first.units, 'independent unit')}"
    of_what = "" if noun == "case" else ", of new cases,"
    advice = f"; about {more:,} more{of_what} should settle it" if more else ""
    if not any(change.better or change.worse or change.difference or change.unchecked for change in overall):
        return f"{target} ties with {baseline} on each of {cases}{TOO_FEW_TIES}{advice}"
    return f"{target} cannot be told from {baseline} on {cases}, {_size(first)}{in_metric(first)}{advice}"


def without_more_cases(conclusion: str) -> str:
    """Return a conclusion without its advice on how many more cases would settle it."""
    return re.sub(r"; about [\d,]+ more(, of new cases,)? should settle it", "", conclusion)


def greatest_fall(baseline: str, falls: Sequence[Change]) -> str:
    """Return a short sentence on where the greatest of some falls is."""
    worst = max(falls, key=lambda each: abs(each.difference or 0))
    where = shorten(worst.metric, 60) if worst.part is None else _slice(worst)
    return f"{shorten(worst.target, 60)} is worse than {shorten(baseline, 60)} on {where}."


def win_rate(difference: Interval) -> Interval:
    """Return the win rate that goes with a difference between pairs, which is wins less losses."""
    return Interval((1 + difference.estimate) / 2, (1 + difference.low) / 2, (1 + difference.high) / 2)


def tied(change: Change) -> int:
    """Return how many of the scored pairs neither side led in."""
    return change.cases - change.better - change.worse


def change_in_words(change: Change) -> str:
    """Return a change as "+0.14 (0.06 to 0.22)", with enough places that an end which is not zero does not look it."""
    if (interval := change.interval) is None:
        return "-"
    if change.metric != PURPOSE:
        return change_with_interval(change)
    rate = win_rate(interval)
    places = _places(interval) - (1 if 0.005 <= _nearest_end(interval) < 0.01 else 2)
    return f"{rate.estimate:.{places}%} ({rate.low:.{places}%} to {rate.high:.{places}%})"


def change_with_interval(change: Change) -> str:
    """Return a change as a difference, even if it is in pairs."""
    if (interval := change.interval) is None:
        return "-"
    places = _places(interval)
    return f"{interval.estimate:+z.{places}f} ({interval.low:z.{places}f} to {interval.high:z.{places}f})"


def _nearest_end(interval: Interval) -> float:
    """Return the size of the end that is nearest to zero without being it."""
    return min(filter(None, (abs(interval.low), abs(interval.high))), default=1)


def _places(interval: Interval) -> int:
    places = 2
    while places < 4 and _nearest_end(interval) < 5 / 10 ** (places + 1):
        places += 1
    return places


def finding_in_words(change: Change) -> str:
    """Return one change as a sentence."""
    moved = "" if change.unchecked else f"; {_moved(change)}"
    return f"{change.finding_in_words.capitalize()}: {_size(change)}{moved}."


def _size(change: Change) -> str:
    return f"winning {change_in_words(change)}" if change.metric == PURPOSE else change_in_words(change)


def _greatest(changes: Sequence[Change], finding: str) -> list[Change]:
    return sorted((each for each in changes if each.finding == finding), key=lambda each: -abs(each.difference or 0))


def _and_more(count: int, noun: str) -> str:
    return f" (and {counted(count - 1, f'more {noun}')})" if count > 1 else ""


def _moved(change: Change) -> str:
    """Return how many cases moved. No cascade corrects that, so it is not for a change with unchecked cases."""
    if change.metric == PURPOSE:
        return f"{change.better:,} won, {tied(change):,} tied and {change.worse:,} lost"
    count, verb = (change.worse, "fell") if change.regressed else (change.better, "rose")
    return f"{count:,} of {change.cases:,} {verb}"


def _slice(change: Change) -> str:
    """Return a slice's name, with its column if it is a number or a flag, which means nothing alone."""
    if change.value is None:
        return f"cases with no {change.column}"
    is_bare = scalar_in(change.value) is not None or len(change.value) < 4
    return f"{change.column} {change.slice_name}" if is_bare else change.slice_name
