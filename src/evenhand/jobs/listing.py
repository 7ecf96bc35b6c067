"""Lists the recorded runs with their names and conclusions, without reading their results."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

from evenhand.core.json_output import to_json_data
from evenhand.core.settings import Settings
from evenhand.core.text import counted
from evenhand.core.usage import Usage
from evenhand.store.database import Database
from evenhand.store.names import NameStore
from evenhand.store.records import RunInfo, RunStore, open_records, read_records
from evenhand.store.stored import ListedEvaluation, listed_evaluations, stored_evaluations

MOST_ITEMS_READ = 2000
"""An evaluation with no stored conclusion is summed up for the list only if it has no more items than this."""

# The types of results are slow to import, so their kinds are repeated here. A run's checks have their kind as key.
_CHECKS = "checks"
_NOT_RESULTS = ("outputs", "baseline")


@dataclass(frozen=True, slots=True, kw_only=True)
class ListedRun:
    """One run, as `evenhand runs` lists it.

    Attributes:
        info: Its id, kind, title, start and status.
        names: Its own name, and then those of its jobs.
        conclusion: What it found, in a sentence.
        usage: Its calls and their cost.
    """

    info: RunInfo
    names: list[str]
    conclusion: str
    usage: Usage

    def to_dict(self) -> dict[str, Any]:
        names = {"name": next(iter(self.names), None), "names": self.names}
        return {**to_json_data(self.info), **names, "conclusion": self.conclusion, "usage": self.usage.to_dict()}


def list_runs(settings: Settings, limit: int) -> list[ListedRun]:
    """Return the newest runs, the last one first."""
    with closing(read_records(settings.records_dir)) as database:
        runs, names = RunStore(database), NameStore(database)
        return [
            ListedRun(
                info=info,
                names=names.of_run(info.id),
                conclusion=conclusion_of_run(database, info),
                usage=sum(runs.spending(info.id).values(), Usage()),
            )
            for info in runs.newest(limit)
        ]


def conclude_checks(settings: Settings, run: str, conclusion: str) -> None:
    """Record what a pytest run is listed with. Many processes add to its checks, so no job has summed them up."""
    with closing(open_records(settings.records_dir)) as database:
        RunStore(database).conclude(run, _CHECKS, conclusion)


def conclusion_of_run(database: Database, info: RunInfo) -> str:
    """Return what a run found, in a sentence."""
    evaluations = [each for each in listed_evaluations(database, info.id) if _holds_a_result(each)]
    if tests := [each for each in evaluations if each.kind == _CHECKS and each.finished]:
        finding = _conclusion_of(tests[0], database, info)
    elif len(evaluations) > 1:
        finding = f"{len(evaluations):,} evaluations. The last: {_conclusion_of(evaluations[-1], database, info)}"
    elif evaluations:
        finding = _conclusion_of(evaluations[0], database, info)
    else:
        return "Nothing was judged."
    return finding if info.status == "done" else f"So far: {finding}"


def _holds_a_result(listed: ListedEvaluation) -> bool:
    """Targets' outputs are no result, and nor are the checks of a pytest run that only scored files."""
    if listed.kind == _CHECKS:
        return bool(listed.items or listed.conclusion)
    return listed.kind not in _NOT_RESULTS


def _conclusion_of(listed: ListedEvaluation, database: Database, info: RunInfo) -> str:
    """Return an evaluation's conclusion. None is stored by earlier releases, for single checks or by a killed job."""
    if listed.conclusion is not None:
        return listed.conclusion
    if listed.items > MOST_ITEMS_READ and (listed.kind == _CHECKS or not listed.finished):
        return f"{counted(listed.items, 'judgment')}, which `evenhand report {info.id}` sums up."
    from evenhand.jobs.stored_runs import restored

    [stored] = stored_evaluations(database, info, key=listed.key)
    evaluation = restored(stored)
    return "The job did not end." if evaluation is None else evaluation.conclusion
