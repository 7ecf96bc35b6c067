"""Leaves a gap in a name's history when its command fails before it has a run, so that no older run passes for it."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import typer

from evenhand.core.errors import EvenhandError, SettingsError


@contextmanager
def recording_gap(kind: str, name: str, profile: str | None) -> Iterator[None]:
    """Record a run of that name with no result, if the block ends in an error and has recorded none."""
    began = time.time()
    try:
        yield
    except typer.Exit:
        raise
    except BaseException as error:
        with suppress(EvenhandError, OSError):  # The user needs the first error, which may well be this one too.
            _record(kind, name, profile, began, error)
        raise


def _record(kind: str, name: str, profile: str | None, began: float, error: BaseException) -> None:
    from evenhand.core.settings import load_settings
    from evenhand.llm.gateway import Run
    from evenhand.llm.gateway.current import status_after
    from evenhand.store.names import NameStore, clean_name
    from evenhand.store.records import open_records

    name = clean_name(name)
    try:
        settings = load_settings(profile, cache_enabled=False)
    except SettingsError:  # The profile's name may be the error.
        settings = load_settings(cache_enabled=False)
    with closing(open_records(settings.records_dir)) as database:
        is_recorded = any(work.started >= began for work in NameStore(database).work(name))
    if not is_recorded:
        Run(settings, kind, name=name).close(status_after(error))
