"""A run as it was recorded, whether or not it finished. Its evaluations are of the types that the jobs returned."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.settings import Settings, load_settings
from evenhand.core.streams import Reiterable
from evenhand.core.usage import Account, Usage
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.evaluation import Evaluation
from evenhand.jobs.grade.cohort import Grades
from evenhand.jobs.lifecycle import async_twin
from evenhand.jobs.optimize.result import Optimization
from evenhand.jobs.rank.result import Comparisons, PairwiseAnalysisResult
from evenhand.jobs.score.checks import Checks, SuiteOutcome
from evenhand.jobs.score.result import Scores
from evenhand.jobs.targets.base import OUTPUTS
from evenhand.jobs.trust.align.result import Alignment
from evenhand.jobs.trust.audit.item_results import ChecklistAudit
from evenhand.jobs.trust.audit.result import Audit
from evenhand.jobs.trust.probe.result import Probing
from evenhand.judging.results.scores import ScoredCase
from evenhand.llm.gateway.current import open_run
from evenhand.store.records import FILE_NAME, RunInfo, RunStore, read_records
from evenhand.store.stored import stored_evaluations

_KINDS: dict[str, type[Evaluation]] = {
    each.kind: each
    for each in (
        Scores,
        Checks,
        PairwiseAnalysisResult,
        Comparisons,
        Grades,
        Probing,
        Alignment,
        Audit,
        ChecklistAudit,
        Optimization,
        TargetComparison,
    )
}


@contextmanager
def recorded_runs(settings: Settings) -> Iterator[RunStore]:
    if not (settings.records_dir / FILE_NAME).exists():
        raise InputError(f"No run is recorded in {settings.records_dir} yet.")
    with closing(read_records(settings.records_dir)) as database:
        yield RunStore(database)


@dataclass(frozen=True)
class StoredRun:
    """A run as the records hold it, whether or not it finished.

    Attributes:
        id: Its id, as `evenhand runs` lists it.
        info: Its kind, title, start, budget and status.
        evaluations: The results of its jobs, of the types that the jobs returned.
        usage: The calls, cached replies and dollars of the whole run.
        spending: The same, for each model and purpose.
    """

    info: RunInfo
    evaluations: list[Evaluation]
    spending: dict[Account, Usage]

    @classmethod
    def load(cls, settings: Settings, id: str | None = None) -> "StoredRun":
        with recorded_runs(settings) as runs:
            info = runs.find(id)
            stored = stored_evaluations(runs.database, info)
            restored = (_KINDS[each.kind].restore(each) for each in stored if each.kind != OUTPUTS)
            run = cls(info, [each for each in restored if each is not None], runs.spending(info.id))
        # A test suite, a job that did not end and an earlier release store no usage. A command's one job used it all.
        if info.kind != "python" and len(run.evaluations) == 1 and run.evaluations[0].usage is None:
            return replace(run, evaluations=[replace(run.evaluations[0], usage=run.usage)])
        return run

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def usage(self) -> Usage:
        return sum(self.spending.values(), Usage())

    def usage_by(self, field: str) -> dict[str, Usage]:
        """By "model" or by "purpose"."""
        totals: defaultdict[str, Usage] = defaultdict(Usage)
        for account, usage in self.spending.items():
            totals[getattr(account, field)] += usage
        return dict(sorted(totals.items()))

    @property
    def scores(self) -> list[Scores]:
        """Its checks, and the files that it scored."""
        return [each for each in self.evaluations if isinstance(each, Scores) and each.metrics]

    @property
    def checks(self) -> Checks | None:
        return next((each for each in self.evaluations if isinstance(each, Checks)), None)

    @property
    def suite(self) -> SuiteOutcome | None:
        """How its tests ended, if it is a test suite that did end."""
        return None if self.checks is None else self.checks.suite

    def scored_cases(self) -> Iterable[ScoredCase]:
        return Reiterable(lambda: (item for each in self.scores for item in each.cases))

    @property
    def scored(self) -> str:
        return f"{sum(each.scored for each in self.scores):,} of {sum(each.asked for each in self.scores):,} checks"

    @property
    def conclusive(self) -> bool:
        return self.info.status == "done" and all(each.conclusive for each in self.scores)


@check_arguments
def load_run(id: str | None = None) -> StoredRun:
    """Read a run back from the records. Its `evaluations` are the results that its jobs returned.

    Args:
        id: The run's id. By default it is the last run.
    """
    if run := open_run():
        run.journal.wait()
    return StoredRun.load(run.settings if run else load_settings(), id)


aload_run = async_twin(load_run)
