"""The decision, in a sentence."""

from collections.abc import Sequence

from evenhand.core.figures import Interval
from evenhand.core.text import counted, shorten
from evenhand.data.files.cells import scalar_in
from evenhand.jobs.compare.changes import Change
from evenhand.judging.metrics.pairwise import PURPOSE


def decision(baseline: str, overall: Sequence[Change], slices: Sequence[Change], more: int | None) -> str:
    """For one target's changes, with no full stop."""
    target, baseline = shorten(overall[0].target, 60), shorten(baseline, 60)
    alone = len(overall) == 1
    rose, fell = (_greatest(overall, finding) for finding in ("better", "worse"))
    rose_in, fell_in = (_greatest(slices, finding) for finding in ("better", "worse"))

    def metric(change: Change) -> str:
        return "" if alone else f" in {shorten(change.metric, 40)}"

    def whole(found: Sequence[Change]) -> str:
        where = "overall" if alone else f"on {shorten(found[0].metric, 40)}{_and_more(len(found), 'metric')}"
        return f"{where}, {_size(found[0])}"

    def within(found: Sequence[Change]) -> str:
        others = _and_more(len({each.part for each in found}), "slice")
        return f"on {_slice(found[0])}{others}: {_moved(found[0])}{metric(found[0])}"

    if rose and (fell or fell_in):
        return f"{target} is better {whole(rose)}, but worse {whole(fell) if fell else within(fell_in)}"
    if rose:
        return f"{target} is better than {baseline} {whole(rose)}"
    if fell and rose_in:
        return f"{target} is worse {whole(fell)}, but better {within(rose_in)}"
    if fell:
        where = f", most of all {within(fell_in)}" if len(fell_in) == 1 else ""
        return f"{target} is worse than {baseline} {whole(fell)}{where}"
    if fell_in and rose_in:
        return f"{target} is better {within(rose_in)}, but worse {within(fell_in)}"
    if fell_in:
        rest = f"; overall, {_size(overall[0])}" if alone else ""
        return f"{target} is worse than {baseline} {within(fell_in)}{rest}"
    if not (unknown := _greatest(overall, "unknown")):
        return f"{target} is the same as {baseline} " + (whole(overall) if alone else "on every metric")
    hint = f"; about {more:,} more should settle it" if more else ""
    cases = counted(unknown[0].cases, "case")
    if not any(each.better or each.worse for each in overall):
        return f"{target} ties with {baseline} on each of {cases}, too few to rule out a change{hint}"
    return f"{target} cannot be told from {baseline} on {cases}, {_size(unknown[0])}{metric(unknown[0])}{hint}"


def win_rate(difference: Interval) -> Interval:
    """In pairs, the difference is wins less losses."""
    return Interval(*((1 + each) / 2 for each in (difference.estimate, difference.low, difference.high)))


def change_in_words(change: Change) -> str:
    """As in "+0.14 (0.06 to 0.22)". An end that is not zero never shows as zero, which would belie the finding."""
    if (found := change.interval) is None:
        return "-"
    nearest = min(filter(None, (abs(found.low), abs(found.high))), default=1)
    places = 2 if nearest >= 0.005 else 3 if nearest >= 0.0005 else 4
    if change.metric == PURPOSE:
        rate, places = win_rate(found), places - 2 + (0.005 <= nearest < 0.01)
        return f"{rate.estimate:.{places}%} ({rate.low:.{places}%} to {rate.high:.{places}%})"
    return f"{found.estimate:+z.{places}f} ({found.low:z.{places}f} to {found.high:z.{places}f})"


def finding_in_words(change: Change) -> str:
    return f"{change.finding.capitalize()}: {_size(change)}; {_moved(change)}."


def _size(change: Change) -> str:
    return ("winning " if change.metric == PURPOSE else "") + change_in_words(change)


def _greatest(changes: Sequence[Change], finding: str) -> list[Change]:
    return sorted((each for each in changes if each.finding == finding), key=lambda each: -abs(each.difference or 0))


def _and_more(count: int, noun: str) -> str:
    return f" (and {counted(count - 1, f'more {noun}')})" if count > 1 else ""


def _moved(change: Change) -> str:
    count = change.worse if change.regressed else change.better
    verbs = ("won", "lost") if change.metric == PURPOSE else ("rose", "fell")
    return f"{count:,} of {change.cases:,} {verbs[change.regressed]}"


def _slice(change: Change) -> str:
    """A number or a flag means nothing without its column."""
    if change.value is None:
        return f"cases with no {change.column}"
    bare = scalar_in(change.value) is not None or len(change.value) < 4
    return f"{change.column} {change.slice_name}" if bare else change.slice_name
