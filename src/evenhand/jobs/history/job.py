"""Loading the history of a name, and accepting its new levels."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import get_args

from evenhand.core.advice import as_typed, option
from evenhand.core.arguments import as_sequence, check_arguments
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.settings import Settings, load_settings
from evenhand.core.usage import Usage
from evenhand.data.cases.slices import SliceColumns
from evenhand.data.files.columns import fold_name
from evenhand.evidence.changes import ChangeRule
from evenhand.jobs.history.acceptance import end_digest
from evenhand.jobs.history.backfill import with_backfills_in_place, with_replays_in_place
from evenhand.jobs.history.filters import RETIRED, FilterStanding, standings
from evenhand.jobs.history.lines import with_lines
from evenhand.jobs.history.marks import find_setups
from evenhand.jobs.history.mixes import with_mixes
from evenhand.jobs.history.novelty import RowsToCount
from evenhand.jobs.history.outputs import with_share_of_outputs
from evenhand.jobs.history.readings import (
    RunReadings,
    column_digest,
    on_new_rows,
    read_work,
    with_new_rows,
)
from evenhand.jobs.history.result import History, doubts_of
from evenhand.jobs.history.series import FollowedSeries, follow_all, partly_new
from evenhand.jobs.lifecycle import async_twin
from evenhand.jobs.stored_runs import recorded_runs
from evenhand.llm.gateway.current import open_run
from evenhand.store.names import NamedWork, NameStore, clean_name
from evenhand.store.records import open_records


@check_arguments
def load_history(
    name: str,
    *,
    by: SliceColumns = None,
    since: str | date | None = None,
    rows: RowsToCount | None = None,
    fail_on_drift: bool = False,
    accept: bool = False,
) -> History:
    """Return each metric over the runs of one name, and any fall beyond chance and ordinary variation between runs.

    Args:
        name: What the runs were given as `name`, or a suite's name.
        by: A column or several, for a history of each of their values too. A job's own `by` is always followed.
        since: Leave out what ran before this day, in UTC, or before the run with this id.
        rows: With "all", every run counts whole, as for fixed cases that are run again. With "new", only the rows
            count whose id and input no earlier run had, so each needs an id. By default the runs' rows decide.
        fail_on_drift: Make having no drift the bar, so that `assert history` checks it.
        accept: Record that each fall, proved or not, is the new level, and each missing metric is gone on purpose.
    """
    if run := open_run():
        run.journal.wait()
        if accept and run.dry_run:
            raise InputError("A dry run writes nothing, so it cannot accept a new level.")
    settings = run.settings if run else load_settings()
    return history_of(settings, name, by=by, since=since, rows=rows, fail_on_drift=fail_on_drift, accept=accept)


aload_history = async_twin(load_history)


def history_of(
    settings: Settings,
    name: str,
    *,
    by: SliceColumns,
    since: str | date | None,
    rows: RowsToCount | None,
    fail_on_drift: bool,
    accept: bool,
) -> History:
    """Return a history from the records that some settings name, with the options of `load_history`."""
    if rows is not None and rows not in get_args(RowsToCount):
        raise InputError(unknown_name("value of rows", rows, get_args(RowsToCount)))
    name, columns = clean_name(name), list({fold_name(each): each for each in as_sequence(by or ())}.values())
    with recorded_runs(settings) as store:
        names = NameStore(store.database)
        if not (named := names.work(name)):
            raise InputError(f"{unknown_name('name', name, names.all())} A job gets one with {option('name')}.")
        spellings = {fold_name(each): each for each in columns}
        runs: list[RunReadings] = []
        for work in _since(named, since):
            runs.append(read_work(store, work, runs, columns, spellings, rows))
        runs = with_mixes(with_backfills_in_place(store, with_replays_in_place(runs)))
        if rows == "new":
            _check_ids(runs)
        for place, (counted, beside) in enumerate(partly_new(runs, find_setups(runs), rows)):
            if counted:
                runs[place] = on_new_rows(store, runs[place], counted)
            if beside:
                runs[place] = with_new_rows(store, runs[place], beside)
        runs = with_share_of_outputs(runs)
        setups = find_setups(runs)
        runs = with_lines(runs)
    for column in columns:
        if any(run.readings for run in runs) and not any(column in run.columns for run in runs):
            raise InputError(f"{option('by')}: no case in the runs of {name} has a column {column!r}.")

    rule = ChangeRule.of(settings)
    accepted = []
    while True:  # The runs since an accepted fall may hold a further one, as those of a slide do.
        series = follow_all(runs, setups, rule)
        filters = standings(runs, setups, series, rule)
        if not accept or not (found := list(_to_accept(runs, filters, series, columns))):
            break
        for name_shown, place, digest in found:
            accepted.append(name_shown)
            for at, kept in ((place, digest), (-1, end_digest(runs[place], digest))):
                work = runs[at].work
                runs[at] = replace(runs[at], work=replace(work, accepted=work.accepted | {kept}))
    if accepted:
        with closing(open_records(settings.records_dir)) as database:
            NameStore(database).save_accepted(run.work for run in runs if run.work.accepted)
    if accept and runs[-1].mixes:  # A fall among the mixed runs has not been shown yet, so it is not accepted.
        history = history_of(settings, name, by=by, since=since, rows=rows, fail_on_drift=fail_on_drift, accept=False)
    else:
        history = History.of(name, runs, series, filters, columns, rows)
    return replace(history, fail_on_drift=fail_on_drift, accepted=list(dict.fromkeys(accepted)), usage=Usage())


def _check_ids(runs: Sequence[RunReadings]) -> None:
    """Rows told apart by their outputs would be picked by them: a stock reply would count once, however often given."""
    if lacking := [run.work.run for run in runs if run.given and not run.has_ids]:
        asked = as_typed("--rows new", 'rows="new"')
        raise InputError(
            f"{asked} needs an id on every row, as a new row may have the words of an old one. The run {lacking[-1]} "
            f"has rows with no id. Give the rows an `id` column, and leave out older runs with {option('since')}."
        )


def _since(named: Sequence[NamedWork], since: str | date | None) -> Sequence[NamedWork]:
    if since is None:
        return named
    started = next((work.started for work in named if work.run == since), None)
    if started is None:
        started = _timestamp(since, named[0].name)
    if started > named[-1].started:
        raise InputError(f"{option('since')}: no run of {named[0].name} is from {since} or later.")
    return [work for work in named if work.started >= started]


def _timestamp(since: str | date, name: str) -> float:
    try:
        moment = datetime.fromisoformat(since.strip() if isinstance(since, str) else since.isoformat())
    except ValueError:
        example = as_typed("--since 2027-01-31", 'since="2027-01-31"')
        raise InputError(f"{since!r} is neither the id of a run of {name} nor a day, as in {example}.") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _to_accept(
    runs: Sequence[RunReadings], filters: Sequence[FilterStanding], whole: Sequence[FollowedSeries], by: Sequence[str]
) -> Iterator[tuple[str, int, str]]:
    """Yield the name of each thing to accept, with the place of the run that keeps it and its digest there.

    A series begins anew where it fell or, if it is missing, at its filter's newest run.
    """
    newest, last = runs[-1], len(runs) - 1
    for mix in newest.mixes.values():
        if mix.digest not in newest.work.accepted:
            yield f"the mix of {mix.name}", last, mix.digest
    for column in newest.still_inherited:
        if newest.readings and column not in by:
            yield f"the end of the slices by {column}", last, column_digest(column)
    yield from ((each.key.name, at.start, each.key.digest(at.start)) for each in whole for at in each.standing)
    for standing in filters:
        open_series = [each for each in standing.series if each.can_be_accepted]
        for series in open_series:
            if not series.standing:
                place = series.doubt.fall.start if series.doubt else standing.place
                yield series.key.name, place, series.key.digest(place)
        if not open_series and standing is not filters[0] and any(doubts_of(runs, standing, by)):
            yield f"the doubt on {standing.row_filter}", standing.last_own, RETIRED
