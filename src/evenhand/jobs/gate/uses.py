"""The baseline that a run had, and its verdict against it. Both stay with the run, whatever is saved later."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.core.settings import Settings, project_root
from evenhand.jobs.evaluation import unstored_field
from evenhand.jobs.gate.baseline import Baseline, load_baseline
from evenhand.jobs.gate.changes import BaselineChanges
from evenhand.jobs.stored_runs import BASELINE_USE, StoredRun
from evenhand.llm.gateway.journal import EvaluationRecorder, Journal
from evenhand.store.records import RunInfo, RunStore, open_records
from evenhand.store.run_files import is_run_file


@dataclass(frozen=True, kw_only=True)
class BaselineUse:
    """A baseline as it was at one moment, and how a run's checks compare with it.

    Attributes:
        file: Its path, from the project's root if it is in the project.
        changes: The verdict. It is None if there was no baseline, or nothing was held to it, as under plain pytest.
        suite: The name of the suite file whose checks were compared, or None for all the run's checks.
        undecided: Why `ci` had no verdict, if it was asked for one. It is a clause with no text of the user's.
        texts: The file's content, or nothing if there was no file. The records hold equal texts once, for all runs.
    """

    file: str
    changes: BaselineChanges | None = None
    suite: str | None = None
    undecided: str | None = None
    texts: Iterable[str] = unstored_field()

    @classmethod
    def of(cls, path: Path) -> tuple["BaselineUse", Baseline | None]:
        """Read the file at a path, and return its use and its lines. One that is damaged is an `InputError`."""
        root, absolute = project_root(Path.cwd()), path.absolute()
        file = (absolute.relative_to(root) if absolute.is_relative_to(root) else path).as_posix()
        if not path.exists():
            return cls(file=file), None
        baseline = load_baseline(path)
        text = baseline.model_dump_json(exclude_defaults=True) if is_run_file(path) else path.read_text("utf-8-sig")
        return cls(file=file, texts=[text]), baseline

    @classmethod
    def all_in(cls, run: StoredRun) -> list["BaselineUse"]:
        """Return what a run stored: that of its tests, or else that of the last run of each suite file."""
        by_suite = {}
        for stored in run.baseline_uses:
            if use := stored.summary(cls):
                by_suite[use.suite] = replace(use, texts=stored.items(str))
        return [by_suite[None]] if None in by_suite else list(by_suite.values())

    def baseline(self) -> Baseline | None:
        """Return the baseline as it was, or None if there was none."""
        return next(map(Baseline.model_validate_json, self.texts), None)

    def record(self, recorder: EvaluationRecorder) -> None:
        """Add it to a run that is open."""
        for text in self.texts:
            recorder.add(text)
        recorder.finish(self)

    def add_to(self, run: RunInfo, settings: Settings) -> None:
        """Add it to a run of tests that has ended."""
        with closing(open_records(settings.records_dir)) as database:
            journal = Journal(RunStore(database), run)
            self.record(EvaluationRecorder(journal, BASELINE_USE, BASELINE_USE))
            journal.wait()
