"""The runs around a run. Their budgets cap it, and its spending is theirs too."""

import json
import multiprocessing
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import SettingsError
from evenhand.store.records import RunInfo

VARIABLE = "EVENHAND_OUTER_RUNS"


class OuterRun(NamedTuple):
    """Enough to reach a run's ledger and record from any process, even after it has ended. It holds no secret."""

    info: RunInfo
    records_dir: Path


@contextmanager
def exported(runs: Sequence[OuterRun]) -> Iterator[None]:
    """Programs that are started meanwhile are inside these runs."""
    before = os.environ.get(VARIABLE)
    os.environ[VARIABLE] = json.dumps([os.getpid(), [(astuple(info), str(folder)) for info, folder in runs]])
    try:
        yield
    finally:
        os.environ.pop(VARIABLE, None)
        if before:
            os.environ[VARIABLE] = before


def inherited() -> tuple[OuterRun, ...]:
    """The runs that this program was started in."""
    try:
        exporter, runs = json.loads(os.environ.get(VARIABLE) or "[0, []]")
        found = tuple(OuterRun(RunInfo(*info), Path(folder)) for info, folder in runs)
    except (ValueError, TypeError):
        raise SettingsError(f"{VARIABLE} cannot be read. Only evenhand sets it.") from None
    # A pool's worker is told its run with each task. Its environment may be that of an earlier run.
    parent = multiprocessing.parent_process()
    return () if exporter in (os.getpid(), parent and parent.pid) else found
