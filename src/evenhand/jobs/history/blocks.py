"""The charts and tables of a history."""

import time
from collections.abc import Iterator, Sequence

from evenhand.core.figures import format_figure, format_interval
from evenhand.core.text import shorten
from evenhand.data.cases.slices import Slice
from evenhand.jobs.history.series import FollowedSeries, SeriesState
from evenhand.report.sections import Block, Table
from evenhand.report.timeline import Moment, Timeline

MOST_SLICES_DRAWN = 24
LAST_RUNS = 20
"""How many runs a terminal shows. With more than two metrics it shows half as many of each."""

_STATES: dict[SeriesState, str] = {
    "fell": "worse",
    "in doubt": "in doubt",
    "steady": "none found",
    "accepted": "accepted",
    "new": "new",
    "changed": "first run",
    "gap": "gap",
    "missing": "absent",
    "retired": "absent",
    "filtered out": "absent",
    "occasional": "absent",
}


def minute(timestamp: float) -> str:
    """Return a time in UTC, to the minute."""
    return time.strftime("%Y-%m-%d %H:%M", time.gmtime(timestamp))


def timelines(
    series: Sequence[FollowedSeries], labels: Sequence[str], filters: Sequence[str | None]
) -> Iterator[Block]:
    """Yield a timeline of each metric, and for each column a table of its slices, with timelines for a page."""
    notes = [shorten(text or "", 60) if len(set(filters)) > 1 else "" for text in filters]
    wholes = [each for each in series if not each.key.column]
    for each in sorted(wholes, key=lambda each: (each.state != "fell", not each.doubt)):
        yield _timeline(each, labels, notes, text_rows=LAST_RUNS if len(wholes) <= 2 else LAST_RUNS // 2)
    for column in dict.fromkeys(each.key.column for each in series if each.key.column):
        slices = [each for each in series if each.key.column == column]
        slices.sort(key=lambda each: (each.state != "fell", not each.doubt, len(labels) - 1 not in each.readings))
        yield _slices_table(column, slices, newest=len(labels) - 1, names_metric=len(wholes) > 1)
        yield from (_timeline(each, labels, notes, text_rows=0) for each in slices[:MOST_SLICES_DRAWN])


def runs_table(rows: Sequence[Sequence[str]]) -> Table:
    """Return the newest runs' conclusions, which is all that a history with no metric has."""
    caption = "Runs" if len(rows) <= LAST_RUNS else f"The last {LAST_RUNS} of {len(rows):,} runs"
    return Table(caption, ["Started (UTC)", "Run", "Conclusion"], rows[-LAST_RUNS:], (0, 1, 2))


def _timeline(series: FollowedSeries, labels: Sequence[str], filters: Sequence[str], text_rows: int) -> Timeline:
    levels = {
        place: fall.before for fall in series.falls for place in series.runs_of(fall) if series.is_fallen(place, fall)
    }
    marks = dict.fromkeys(series.accepted, "accepted") | {place: mark.kind for place, mark in series.marks.items()}
    moments = []
    for place in range(min(series.readings, default=0), len(labels)):
        reading = series.readings.get(place)
        moments.append(
            Moment(
                label=labels[place],
                value=reading.mean if reading else None,
                units=reading.units if reading else None,
                fell_from=levels.get(place),
                mark=marks.get(place, ""),
                covers=", ".join(filter(None, [_counted(series, place), filters[place]])),
            )
        )
    return Timeline(shorten(series.key.name, 200), moments, text_rows)


def _counted(series: FollowedSeries, place: int) -> str:
    if place not in series.readings:
        return ""
    if place not in series.counted:
        return "not counted"
    return "new rows only" if series.readings[place].counted == "new" else ""


def _state(series: FollowedSeries) -> str:
    """Return what the alarm found, and any change that parts it from the newest figure or from the older ones."""
    state = "in doubt" if series.doubt else _STATES[series.state]
    if fall := series.doubt.fall if series.doubt else next(reversed(series.standing), None):
        last = series.last_run_after(fall)
        mark = next((mark for place, mark in series.changes.items() if place > last), None)
        return f"{state} before the {mark.kind}" if mark else state
    if series.state == "steady" and any(fall.start >= max(series.accepted, default=0) for fall in series.falls):
        return "fell, and is back"
    if series.state == "steady" and series.accepted:
        return "accepted earlier"
    if series.state in ("steady", "changed"):
        marks = [
            mark for place, mark in series.changes.items() if min(series.readings) < place <= series.stretches[-1][0]
        ]
        return f"{state} since the {marks[-1].kind}" if marks else state
    return state


def _slices_table(column: str, slices: Sequence[FollowedSeries], newest: int, *, names_metric: bool) -> Table:
    rows, bars = [], []
    for each in slices:
        name = Slice(column, each.key.value, None).name
        if names_metric:
            name += f": {shorten(each.key.whole.name, 60)}"
        reading = each.readings.get(newest)
        mean = reading.mean if reading else None
        units = f"{reading.units:,}" if reading else "-"
        state = _state(each)
        if counted := _counted(each, newest):
            state += f", {counted}"
        rows.append([name, format_figure(mean), format_interval(mean), units, state])
        bars.append(mean)
    return Table(
        f"By {column}, in the newest run",
        [column, "Mean", "95% interval", "Units", "Drift"],
        rows,
        bars=bars,
        tones=["bad" if each.state == "fell" else "plain" for each in slices],
    )
