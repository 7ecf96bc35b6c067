"""The runs around a run, and how another program learns of them. Their budgets cap it, and its spending is theirs."""

import json
import multiprocessing
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from evenhand.core.errors import SettingsError
from evenhand.store.records import RunInfo

VARIABLE = "EVENHAND_OUTER_RUNS"


@dataclass(frozen=True, slots=True)
class OuterRun:
    """A reference to a run's ledger and record, which works in any process and after the run. It holds no secret."""

    info: RunInfo
    records_dir: Path


@dataclass(frozen=True, slots=True)
class Surroundings:
    """The runs that a program was started in, innermost first."""

    runs: tuple[OuterRun, ...] = ()
    offline: bool = False
    """Whether the program may send nothing, as inside a dry run."""


def environment_for(runs: Sequence[OuterRun], *, offline: bool) -> dict[str, str]:
    """Return the environment variables that put a program inside these runs."""
    listed = [{"info": asdict(run.info), "records_dir": str(run.records_dir)} for run in runs]
    return {VARIABLE: json.dumps({"pid": os.getpid(), "runs": listed, "offline": offline})}


def inherited() -> Surroundings:
    """Return the runs that this program was started in."""
    if not os.environ.get(VARIABLE):
        return Surroundings()
    try:
        exported = json.loads(os.environ[VARIABLE])
        runs = tuple(OuterRun(RunInfo(**run["info"]), Path(run["records_dir"])) for run in exported["runs"])
        exporter, offline = exported["pid"], exported["offline"]
    except (ValueError, TypeError, KeyError):
        raise SettingsError(f"{VARIABLE} cannot be read. Only this release of evenhand sets it.") from None
    # A `multiprocessing` child goes by its ticket instead, because its environment may be that of an earlier run.
    parent = multiprocessing.parent_process()
    if exporter == os.getpid() or (parent is not None and exporter == parent.pid):
        return Surroundings()
    return Surroundings(runs, offline)
