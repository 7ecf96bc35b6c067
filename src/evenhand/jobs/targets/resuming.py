"""Outputs in the records. A job that is cut short or loses a trial leaves them open, for `resume` to go on from."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, takewhile
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from evenhand.core.advice import option
from evenhand.core.errors import InputError
from evenhand.core.text import as_text, counted, fingerprint
from evenhand.data.case import Case
from evenhand.jobs.on_disk import DiskDict
from evenhand.jobs.targets.attempts import after_lost
from evenhand.jobs.targets.base import OUTPUTS, Output, Target
from evenhand.jobs.targets.verdicts import as_resumed, with_verdicts
from evenhand.judging.metrics.expectations import has_breach
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import current_run
from evenhand.llm.gateway.journal import EvaluationRecorder
from evenhand.store.outputs import OutputsEntry, outputs_entries
from evenhand.store.stored import StoredItems

# These differ between two runs of one command in one shell.
_PASSING_VARIABLES = ("EVENHAND_", "_", "OLDPWD", "SHLVL", "PYTEST_CURRENT_TEST")


def validate_resume(resume: bool, *, has_targets: bool) -> None:
    """Raise `InputError` if a job has nothing that it could resume."""
    if resume and not has_targets:
        raise InputError(
            f"{option('resume')} reuses the outputs of targets, and there is none. A judge's replies are always reused."
        )


def target_lost_a_trial(target: Target) -> bool:
    """Return whether an output is unscored through no doing of the target's, so that a later run might have it."""
    if not target.identity:  # A file's gaps stay, and a model is asked again only for what the cache lacks.
        return any(output.is_outage for output in target.made.values())
    return any(output.unscored and not output.own_doing for output in target.made.values())


def is_kept_on_resuming(output: Output) -> bool:
    """Return whether an output can be used again, or shows a failure that a second try would erase."""
    return bool(not output.unscored or output.failure or output.own_doing or has_breach(output.case))


def lost_by_judge(case: Case, result: Result) -> bool:
    """Return whether a judge was asked about a case and gave no verdict."""
    is_faulty = case.fault or result.metric in (case.metric_faults or ())
    return bool(result.error) and result.judge != "code" and not is_faulty


class OutputRecord:
    """The record of one target's outputs in one job.

    Its key starts with a hash of the command, which is the target and the source with any selection from it, and then
    one of the environment. While the job runs it holds a lock, so that no job takes it for one that was cut short.
    """

    def __init__(self, target: Target, source: str) -> None:
        self._target = target
        self._run = current_run()
        self._command = fingerprint(target.identity, target.name, source) if target.identity else ""
        self._environment = _environment_hash()
        self._lock: BaseFileLock | None = None
        self._lost = DiskDict[str, Output]()
        self.is_resumed = False

    def with_lost(self, key: str, output: Output) -> Output:
        """Return a trial's output with whatever still counts from the run that lost it."""
        return after_lost(output, self._lost[key]) if self.is_resumed and key in self._lost else output

    async def add_part(self, key: str, output: Output) -> None:
        """Store a trial that is under way, if it could be resumed. Any later output of that trial replaces it."""
        if self._command and not self._run.dry_run:
            await self.add(self.with_lost(key, output))

    async def add(self, output: Output) -> None:
        """Store an output. One that cannot be had again from the cache is on disk before this returns."""
        self._opened().add(await with_verdicts(output) if self._command else output)
        if self._command:
            await self._run.journal.saved()

    def resume(self, questions: Iterable[Case]) -> list[str]:
        """Give the target the outputs of this command's last run, if that did not finish, and return what to say.

        A trial is asked again only if it was lost through no doing of the target's. A second try could erase a failure.

        Raises:
            InputError: If the questions lack one of that run's trials, and so might hide a failure.
        """
        target = self._target
        if not self._command:
            return []
        self._run.journal.wait()
        entries = outputs_entries(self._run.records, OUTPUTS, self._command)
        if not entries or entries[0].finished:
            if run := self._unfinished_namesake():
                differs = "the target, its file of cases or the selection from that is not the same as then"
                return [f"The run {run} of {target.name} is unfinished, but {differs}, so it answers every case."]
            return [f"There is no unfinished run of {target.name} to resume, so it answers every case."]
        entry, *older = entries  # An older run's answers may be those of a version that has since been broken.
        if cause := self._why_not_resumable(entry, older):
            return [f"The last run of {target.name}, {entry.run}, {cause}, so {target.name} answers every case."]

        stored = StoredItems(self._run.settings.records_dir, entry.run, entry.key, Output)
        earlier = DiskDict[str, Output]()
        for output in stored:
            with suppress(InputError):  # The target may need a column that the question then lacked.
                earlier[self._trial_key(output.question)] = output
        _refuse_dropping(earlier.values(), questions, entry.run)
        self.is_resumed = True
        for question in questions:
            key = target.key(question)
            if found := earlier.get(self._trial_key(question)):
                output = as_resumed(replace(found, question=question))
                if is_kept_on_resuming(output):
                    target.made[key] = output
                elif output.unscored:
                    self._lost[key] = output
        target.reused = len(target.made)
        note = f"Resuming with {counted(len(target.made), 'output')} of {target.name} from the run {entry.run}."
        if failed := sum(bool(output.failure or output.unscored) for output in target.made.values()):
            note += (
                f" That includes {failed:,} that went wrong, which only a run without {option('resume')} asks again."
            )
        if not self._has_this_environment(entry):
            note += " That run had other environment variables."
        # They are all copied now, so that this run can be resumed in its turn, wherever it stops.
        with self._run.unbatched():
            for output in () if self._run.dry_run else chain(target.made.values(), self._lost.values()):
                self._opened().add(output)
        return [note]

    async def finish(self) -> None:
        """Mark the record as whole, so that it is never resumed."""
        if self._target.recorder is not None:
            await self._target.recorder.finished(self._target.name)

    def release(self) -> None:
        """Let other jobs see that this one is over."""
        if self._lock is not None:
            _release(self._lock)
            self._lock = None

    def _trial_key(self, question: Case) -> str:
        """A lone trial has no number, and is the first in a run with more."""
        return self._target.key(replace(question, trial=_trial_of(question)))

    def _opened(self) -> EvaluationRecorder:
        if self._target.recorder is None:
            recorder = self._run.record(OUTPUTS)
            self._target.recorder = replace(recorder, key=f"{self._command}-{self._environment}-{recorder.key}")
        if self._command and self._lock is None:
            self._lock = FileLock(self._lock_path(self._target.recorder.key), thread_local=False)
            self._lock.acquire()
        return self._target.recorder

    def _unfinished_namesake(self) -> str | None:
        """Return any run since this command's last that left a target of the same name unfinished."""
        entries = outputs_entries(self._run.records, OUTPUTS, "")
        for entry in takewhile(lambda each: not each.key.startswith(self._command), entries):
            if not entry.finished:
                first = next(iter(StoredItems(self._run.settings.records_dir, entry.run, entry.key, Output)), None)
                if first and first.target == self._target.name:
                    return entry.run
        return None

    def _why_not_resumable(self, last: OutputsEntry, older: Iterable[OutputsEntry]) -> str | None:
        """Return why the command's last run, which is unfinished, cannot be used."""
        if self._is_being_written(last):
            return "is still running"
        # A new terminal or a new key is no cause. But going back to a known environment may be choosing a version.
        if not self._has_this_environment(last) and any(map(self._has_this_environment, older)):
            return "had other environment variables than this run and an earlier one"
        return None

    def _has_this_environment(self, entry: OutputsEntry) -> bool:
        return entry.key.startswith(f"{self._command}-{self._environment}-")

    def _is_being_written(self, entry: OutputsEntry) -> bool:
        path = self._lock_path(entry.key)
        if not path.exists():
            return False
        lock = FileLock(path)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return True
        _release(lock)  # Its job was killed.
        return False

    def _lock_path(self, key: str) -> Path:
        return self._run.settings.records_dir / f"outputs-{key}.lock"


def _refuse_dropping(earlier: Iterable[Output], questions: Iterable[Case], run: str) -> None:
    """Raise `InputError` if a case is asked in fewer trials than an earlier run has of it."""
    asked = {(question.id, _trial_of(question)) for question in questions}
    ids = {id for id, _ in asked}
    for output in earlier:
        id, trial = output.question.id, _trial_of(output.question)
        if (id, trial) not in asked and id in ids:
            raise InputError(
                f"The run {run} has trial {trial} of case {as_text(id)}, which this one would drop. "
                f"Give {option('trials')} as in that run, or leave out {option('resume')}."
            )


def _trial_of(question: Case) -> str | int:
    return 1 if question.trial is None else question.trial


def _release(lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()


def _environment_hash() -> str:
    return fingerprint(sorted(item for item in os.environ.items() if not item[0].startswith(_PASSING_VARIABLES)))
