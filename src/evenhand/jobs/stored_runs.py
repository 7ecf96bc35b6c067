"""Reads a run back from the records, whether or not it finished, with results of the types that its jobs returned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from os import PathLike
from pkgutil import resolve_name

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.images import ImageFinder
from evenhand.core.settings import Settings, load_settings
from evenhand.core.streams import Reiterable
from evenhand.core.text import counted
from evenhand.core.usage import Account, Usage
from evenhand.jobs.evaluation import Evaluation
from evenhand.jobs.lifecycle import async_twin
from evenhand.jobs.score.checks import Checks, SuiteOutcome
from evenhand.jobs.score.result import Scores
from evenhand.jobs.targets.base import OUTPUTS
from evenhand.judging.results.scores import ScoredCase
from evenhand.llm.gateway.current import open_run
from evenhand.store.database import Database
from evenhand.store.images import image_finder
from evenhand.store.records import FILE_NAME, RunInfo, RunStore, read_records
from evenhand.store.run_files import RunFile, names_a_file
from evenhand.store.stored import StoredEvaluation, stored_evaluations

BASELINE_USE = "baseline"
"""The kind under which a run's baseline and its verdict are recorded. Like `OUTPUTS`, it is no result of a job."""

RESULT_TYPES = {
    "scores": "evenhand.jobs.score.result:Scores",
    "checks": "evenhand.jobs.score.checks:Checks",
    "ranking": "evenhand.jobs.rank.result:PairwiseAnalysisResult",
    "comparisons": "evenhand.jobs.rank.result:Comparisons",
    "grades": "evenhand.jobs.grade.cohort:Grades",
    "probe": "evenhand.jobs.trust.probe.result:Probing",
    "causes": "evenhand.jobs.found_causes:Causes",
    "alignment": "evenhand.jobs.trust.align.result:Alignment",
    "audit": "evenhand.jobs.trust.audit.result:Audit",
    "checklist audit": "evenhand.jobs.trust.audit.item_results:ChecklistAudit",
    "optimization": "evenhand.jobs.optimize.result:Optimization",
    "targets": "evenhand.jobs.compare.result:TargetComparison",
}
"""The type of each kind of result, by name. Importing them all would load every job to read the run of one."""


def restored(stored: StoredEvaluation) -> Evaluation | None:
    """Return an evaluation as the type that its job returned, or None if it holds no result."""
    if stored.kind in (OUTPUTS, BASELINE_USE):
        return None
    if stored.kind not in RESULT_TYPES:
        raise InputError(f"{stored.database.path} holds a kind of result from a newer evenhand. Upgrade to read it.")
    result_type: type[Evaluation] = resolve_name(RESULT_TYPES[stored.kind])
    return result_type.restore(stored)


@contextmanager
def recorded_runs(settings: Settings) -> Iterator[RunStore]:
    """Open the records for reading, and raise `InputError` if there are none yet."""
    if not (settings.records_dir / FILE_NAME).exists():
        raise InputError(f"No run is recorded in {settings.records_dir} yet.")
    with closing(read_records(settings.records_dir)) as database:
        yield RunStore(database)


def current_settings() -> Settings:
    """Return the settings of the open run, once all that it has recorded is on disk, or else the project's."""
    run = open_run()
    if not run:
        return load_settings()
    run.journal.wait()
    return run.settings


@dataclass(frozen=True)
class StoredRun:
    """A run as the records hold it, whether or not it finished.

    Attributes:
        id: Its id, as `evenhand runs` lists it.
        info: Its kind, title, start, budget and status.
        evaluations: The results of its jobs, of the types that the jobs returned.
        usage: The calls, cached replies and dollars of the whole run.
        spending: The same, for each model and purpose.
        find_image: A function from the digest in an image's mark to the stored image, or to None.
        baseline_uses: The records of the baseline that it had, which its report reads.
    """

    info: RunInfo
    evaluations: list[Evaluation]
    spending: dict[Account, Usage]
    find_image: ImageFinder = field(default=lambda digest: None, repr=False, compare=False)
    baseline_uses: Sequence[StoredEvaluation] = field(default=(), repr=False, compare=False)

    @classmethod
    def load(cls, settings: Settings, id: str | PathLike[str] | None = None) -> "StoredRun":
        """Read a run from the records that some settings name. `load_run` does so with the current settings.

        Args:
            settings: The settings whose `records_dir` holds the run.
            id: The run's id, or the file that it was exported to. By default it is the last run.
        """
        if id is not None and names_a_file(id):
            return cls.of_file(id)
        with recorded_runs(settings) as runs:
            return cls._read(runs.database, runs.find(None if id is None else str(id)))

    @classmethod
    def of_file(cls, path: str | PathLike[str]) -> "StoredRun":
        """Read a run from its file, without adding it to the records.

        Args:
            path: A file that `export_run` wrote.
        """
        file = RunFile(path)
        with file.refusing_damage():
            return cls._read(file, RunStore(file).find(file.run))

    @classmethod
    def _read(cls, database: Database, info: RunInfo) -> "StoredRun":
        evaluations = []
        for stored in stored_evaluations(database, info):
            evaluation = restored(stored)
            if evaluation is not None:
                evaluations.append(evaluation)
        uses = stored_evaluations(database, info, BASELINE_USE)
        run = cls(info, evaluations, RunStore(database).spending(info.id), image_finder(database), uses)
        # A test suite, a job that did not end and an earlier release store no usage. A command's one job used it all.
        if info.kind != "python" and len(evaluations) == 1 and evaluations[0].usage is None:
            return replace(run, evaluations=[replace(evaluations[0], usage=run.usage)])
        return run

    @property
    def id(self) -> str:
        """The run's id, as `evenhand runs` lists it."""
        return self.info.id

    @property
    def usage(self) -> Usage:
        """The calls, cached replies and dollars of the whole run."""
        return sum(self.spending.values(), Usage())

    def usage_by(self, field: str) -> dict[str, Usage]:
        """Return the run's usage for each model, or for each purpose, sorted by name.

        Args:
            field: Either "model" or "purpose". A call's purpose is usually the name of its metric.
        """
        totals: defaultdict[str, Usage] = defaultdict(Usage)
        for account, usage in self.spending.items():
            totals[getattr(account, field)] += usage
        return dict(sorted(totals.items()))

    @property
    def scores(self) -> list[Scores]:
        """The evaluations that hold scores: the run's checks, its scored files, and the last run of each suite."""
        found = [result for result in self.evaluations if isinstance(result, Scores) and result.metrics]
        last = {result.gate.name: result for result in found if result.gate}
        return [result for result in found if result.gate is None or last[result.gate.name] is result]

    @property
    def checks(self) -> Checks | None:
        """The checks that the run made one by one, such as those of a test suite, or None if it made none."""
        return next((result for result in self.evaluations if isinstance(result, Checks)), None)

    @property
    def suite(self) -> SuiteOutcome | None:
        """How the run's tests ended. It is None unless the run is a test suite that reached its end."""
        return None if self.checks is None else self.checks.suite

    def scored_cases(self) -> Iterable[ScoredCase]:
        """Return the cases of all its `scores`. They are read from the records each time they are iterated."""
        return Reiterable(lambda: (case for scores in self.scores for case in scores.cases_for_baseline()))

    @property
    def scored(self) -> str:
        """How many checks were scored, in words, such as "9 of 10 checks"."""
        scored = sum(scores.scored for scores in self.scores)
        # It is not recorded how many more there would have been.
        if self.info.status != "done" or any(scores.so_far for scores in self.scores):
            return counted(scored, "check")
        asked = sum(scores.asked for scores in self.scores)
        return f"{scored:,} of {asked:,} checks"

    @property
    def conclusive(self) -> bool:
        """Whether the run finished and each of its `scores` is conclusive."""
        return self.info.status == "done" and all(scores.is_complete for scores in self.scores)


@check_arguments
def load_run(id: str | PathLike[str] | None = None) -> StoredRun:
    """Read a run back from the records. Its `evaluations` are the results that its jobs returned.

    Args:
        id: The run's id, or the file that it was exported to. By default it is the last run.
    """
    return StoredRun.load(current_settings(), id)


aload_run = async_twin(load_run)
