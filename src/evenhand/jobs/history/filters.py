"""How each filter's runs stand after the newest of them, so that no verdict depends on which command came last."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evenhand.core.selection import RowFilter
from evenhand.core.text import fingerprint
from evenhand.evidence.changes import ChangeRule
from evenhand.jobs.history.marks import Measuring
from evenhand.jobs.history.readings import RunReadings
from evenhand.jobs.history.series import FollowedSeries, follow_again

RETIRED = fingerprint("the doubts of this run")
"""Among what a run has accepted, it says that the run casts no more doubt once another filter has a later one."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FilterStanding:
    """The series of one filter's runs, as they stood after the newest of them, which is at `place`."""

    row_filter: RowFilter
    place: int
    last_own: int
    """The last run that is known to have had the filter. A gap after it may have had it too."""
    series: Sequence[FollowedSeries]


def standings(
    runs: Sequence[RunReadings],
    setups: Sequence[Mapping[str, Measuring]],
    series: Sequence[FollowedSeries],
    rule: ChangeRule,
) -> list[FilterStanding]:
    """Return the standing of each filter that is not retired, newest first."""
    by_filter = defaultdict[RowFilter, list[int]](list)
    unknown = 0  # A run that ended with no figure and no filter may have had any filter.
    for place, run in enumerate(runs):
        if run.readings or run.row_filter.text:
            by_filter[run.row_filter].append(place)
        else:
            unknown = place
    last = len(runs) - 1
    if len(by_filter) < 2:
        return [FilterStanding(row_filter=runs[-1].row_filter, place=last, last_own=last, series=series)]
    found: list[FilterStanding] = []
    for row_filter, places in sorted(by_filter.items(), key=lambda each: -each[1][-1]):
        if not found or RETIRED not in runs[places[-1]].work.accepted:
            newest = max(places[-1], unknown)
            own = follow_again(series, places, runs[: newest + 1], setups, rule)
            found.append(FilterStanding(row_filter=row_filter, place=newest, last_own=places[-1], series=own))
    return found
