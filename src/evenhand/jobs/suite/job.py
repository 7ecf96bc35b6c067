"""Running a suite: one target goes to `score` and several to `compare`, and the gate is held to the result."""

import asyncio
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand.core.advice import naming_suite_keys, option
from evenhand.core.arguments import check_arguments
from evenhand.core.errors import EvenhandError, InputError
from evenhand.core.notes import warn_all
from evenhand.core.selection import Where
from evenhand.data.files.rows import Sheet
from evenhand.evidence.gating import validate_max_drop
from evenhand.jobs.compare.job import acompare_targets
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.gate.baseline import Baseline
from evenhand.jobs.lifecycle import amend, record_start
from evenhand.jobs.score.job import ascore_file
from evenhand.jobs.score.result import Scores
from evenhand.jobs.stored_runs import BASELINE_USE
from evenhand.jobs.suite.baselines import SuiteBaseline, from_records, saved_at
from evenhand.jobs.suite.cases import read_cases, sheet_of
from evenhand.jobs.suite.document import SuiteDocument
from evenhand.jobs.suite.gate import (
    against_baseline,
    changes_from,
    gated_comparison,
    gated_scores,
    with_gaps_said,
    with_leaks,
    with_unscored_checks_said,
    without_baseline,
)
from evenhand.jobs.suite.leaks import notes_on_leaks, shortfalls_of_leaks
from evenhand.jobs.suite.mistakes import located, validated
from evenhand.jobs.suite.model import GateEntry, SuiteFile
from evenhand.jobs.suite.parts import notes_on_lost_turns, notes_on_unread, suite_metrics, suite_targets
from evenhand.jobs.suite.templates import check_no_templates
from evenhand.jobs.suite_gate import SuiteGate
from evenhand.jobs.targets.activity import p95_at_worst
from evenhand.jobs.targets.base import Target
from evenhand.jobs.targets.recorded import run_files
from evenhand.jobs.targets.services.description import HttpTargetError
from evenhand.judging.judges.base import JudgeLike
from evenhand.judging.judges.registry import judge_files, resolve_judge
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.expectations import PASS_RATE, PassRate
from evenhand.llm.gateway import blocking, current_run

DEFAULT_FILE = "evals.yaml"


@dataclass(frozen=True, kw_only=True)
class LoadedSuite:
    """A suite that has been read and checked. Its targets keep their outputs, as a batch runs it twice."""

    document: SuiteDocument
    suite: SuiteFile
    cases: Sheet
    targets: list[Target]
    metrics: list[Metric]
    judge: JudgeLike | None
    notes: tuple[str, ...]

    @classmethod
    def load(cls, path: Path, judge: JudgeLike | None, *, name: str | None, is_whole: bool) -> "LoadedSuite":
        """Read a suite inside a run, or raise `InputError` for its first mistake. `judge` overrides the file's.

        One whose cases, metrics or targets cannot be loaded leaves a gap in the history that it would have entered.
        `name` is any that the user gave, and `is_whole` says whether every case is to be run.
        """
        document = SuiteDocument.read(path)
        suite = validated(SuiteFile, document.data, document.place)
        try:
            return cls._with_parts(document, suite, judge)
        except EvenhandError:
            if history := _history_of(name, suite.name or path.stem, is_whole=is_whole):
                record_start(history)
            raise

    @classmethod
    def _with_parts(cls, document: SuiteDocument, suite: SuiteFile, judge: JudgeLike | None) -> "LoadedSuite":
        cases = read_cases(suite, document)
        check_no_templates(suite, document, cases)
        metrics = suite_metrics(suite, document, cases)
        if judge is None and suite.judge:
            with located(document.place("judge")):
                judge = resolve_judge(suite.judge)
        targets = suite_targets(suite, document, cases, judge)
        return cls(
            document=document,
            suite=suite,
            cases=sheet_of(cases, document.path),
            targets=targets,
            metrics=metrics,
            judge=judge,
            notes=warn_all([*notes_on_unread(cases, metrics), *notes_on_lost_turns(suite, document, cases)]),
        )

    @property
    def name(self) -> str:
        return self.suite.name or self.document.path.stem

    @property
    def files(self) -> list[Path]:
        """The suite's own file, and those of its further cases, checklists, judge, exported runs and baseline."""
        path, suite = self.document.path, self.suite
        beside = [*suite.files, *(metric.checklist for metric in suite.metrics if metric.checklist)]
        return [
            path,
            *(path.parent / name for name in beside),
            *(judge_files([suite.judge], current_run().settings) if suite.judge else ()),
            *run_files(each.target for each in suite.targets.values() if each.target),
            *filter(None, [saved_at(path, self.name)]),
        ]

    async def arun(
        self,
        *,
        trials: int | None = None,
        resume: bool = False,
        fail_on_regression: bool = False,
        max_drop: float | None = None,
        baseline: Path | None = None,
        where: Where | None = None,
        sample: int | None = None,
        seed: int = 0,
        name: str | None = None,
    ) -> Scores | TargetComparison:
        """Run the suite, with the options of `run_suite`."""
        validate_max_drop(max_drop)
        gate = self._gate(max_drop)
        on_changes = fail_on_regression or baseline is not None or gate.max_drop is not None or gate.pass_rate == 0
        options: dict[str, Any]
        options = {"by": self.suite.by, "trials": self.suite.trials if trials is None else trials, "resume": resume}
        options |= {"where": where, "sample": sample, "seed": seed, "_is_gate": True}
        options["_draws_afresh"] = False  # Its cases are paired with those of a baseline, now or later.
        options["name"] = _history_of(name, self.name, is_whole=not where and sample is None)
        try:
            with naming_suite_keys():
                if len(self.targets) == 1:
                    return await self._score(gate, baseline, on_changes, options)
                if baseline:
                    raise InputError(f"{option('baseline')} is for one target. Several are compared with the first.")
                return await self._compare(gate, on_changes, options)
        except HttpTargetError as error:  # A placeholder is checked only once the columns are known.
            name = next((each.name for each in self.targets if f"target {each.name}," in str(error)), "")
            raise InputError(f"{self.document.place('targets', name, error.key)}: {error}") from None

    run = blocking(arun)

    def _gate(self, max_drop: float | None) -> GateEntry:
        """Return the file's gate with the options and defaults. One with a `max_drop` lets some cases fail."""
        gate = self.suite.gate
        max_drop = gate.max_drop if max_drop is None else max_drop
        pass_rate = gate.pass_rate
        if pass_rate is None and max_drop is None:
            pass_rate = 1.0
        return gate.model_copy(update={"pass_rate": pass_rate, "max_drop": max_drop})

    def _metrics_for(self, gate: GateEntry, baseline: Baseline | None = None) -> list[Metric]:
        """Return the metrics, with a pass rate that says which cases the gate would let fail."""
        pass_rate = PassRate()
        pass_rate.allows_failures = gate.pass_rate != 1
        if baseline and not gate.pass_rate:
            # A line with a prompt is paired by that, so its name does not show that a case is known.
            names = (line.check for line in baseline.checks if line.metric == PASS_RATE and not line.prompt)
            prefix = f"{self.name}: "
            pass_rate.in_baseline = frozenset(name.removeprefix(prefix) for name in names if name.startswith(prefix))
        return [pass_rate if isinstance(each, PassRate) else each for each in self.metrics]

    def _slowest(self) -> dict[str, float]:
        return {target.name: p95_at_worst(target.made.values()) for target in self.targets}

    def _with_reuse(self, gate: SuiteGate | None) -> SuiteGate:
        assert gate is not None
        return replace(gate, reused=sum(target.reused for target in self.targets))

    async def _score(self, gate: GateEntry, path: Path | None, on_changes: bool, options: dict[str, Any]) -> Scores:
        # First, as a damaged one is an error.
        found = await asyncio.to_thread(SuiteBaseline.find, self.document.path, self.name, path)
        metrics = self._metrics_for(gate, found.baseline)
        scores = await ascore_file([self.cases], metrics, self.judge, targets=self.targets, turns="all", **options)
        if scores.dry_run:
            return scores
        run = current_run()
        file = from_records(self.document.path, run.settings)
        scores = await asyncio.to_thread(gated_scores, scores, self.name, gate, file, self._slowest())
        changes = None
        if found.baseline:
            changes = await asyncio.to_thread(changes_from, found.baseline, scores, run.settings, is_needed=on_changes)
            scores = await asyncio.to_thread(against_baseline, scores, changes, gate)
        else:
            doubt = await asyncio.to_thread(found.doubt, scores, is_needed=on_changes)
            scores = await asyncio.to_thread(without_baseline, scores, doubt)
        assert scores.gate is not None
        said = await asyncio.to_thread(shortfalls_of_leaks, self.targets)
        scores = replace(scores, gate=with_leaks(scores.gate, said))
        scores = await asyncio.to_thread(with_unscored_checks_said, with_gaps_said(scores))
        scores = replace(scores, gate=self._with_reuse(scores.gate))
        replace(found.use, changes=changes, suite=self.name).record(run.record(BASELINE_USE))
        leaks = warn_all(await asyncio.to_thread(notes_on_leaks, self.targets))
        return await amend(replace(scores, notes=(*leaks, *self.notes, *warn_all(found.notes), *scores.notes)))

    async def _compare(self, gate: GateEntry, on_changes: bool, options: dict[str, Any]) -> TargetComparison:
        saved = await asyncio.to_thread(saved_at, self.document.path, self.name)
        comparison = await acompare_targets(
            [self.cases],
            self.targets,
            self._metrics_for(gate),
            self.judge,
            turns="all",
            fail_on_regression=True,
            max_drop=gate.max_drop,
            **options,
        )
        if comparison.dry_run:
            return comparison
        needed = current_run().settings.min_coverage if on_changes else 0.0
        said = await asyncio.to_thread(shortfalls_of_leaks, self.targets[1:])
        comparison = await asyncio.to_thread(
            gated_comparison, comparison, self.name, gate, self._slowest(), needed, said
        )
        verdict = self._with_reuse(comparison.gate)
        comparison = replace(comparison, gate=verdict, conclusion=" ".join([comparison.conclusion, *verdict.reuse]))
        unused = f"The baseline {saved} was not used, as several targets are compared with the first."
        notes = warn_all([unused] if saved else [])
        leaks = warn_all(await asyncio.to_thread(notes_on_leaks, self.targets))
        return await amend(replace(comparison, notes=(*leaks, *self.notes, *notes, *comparison.notes)))


def _history_of(given: str | None, own_name: str, *, is_whole: bool) -> str | None:
    """Return the history that a suite's run enters. The mean of some cases would look like drift in that of all."""
    return (current_run().name or (own_name if is_whole else None)) if given is None else given


@check_arguments
async def arun_suite(
    path: str | PathLike[str] = DEFAULT_FILE,
    judge: JudgeLike | None = None,
    *,
    trials: int | None = None,
    resume: bool = False,
    fail_on_regression: bool = False,
    max_drop: float | None = None,
    baseline: str | PathLike[str] | None = None,
    where: Where | None = None,
    sample: int | None = None,
    seed: int = 0,
    name: str | None = None,
) -> Scores | TargetComparison:
    """Run a suite file. One target gives `Scores`, and several a `TargetComparison`. `passed` is the gate's verdict.

    Args:
        path: The suite's file.
        judge: A judge or its name, in place of the file's. A metric that names its own keeps that.
        trials: How many times to run each target on each case, in place of the file's number.
        resume: Reuse the targets' outputs from the last run of this suite, if it was cut short or met an outage.
        fail_on_regression: Require a baseline. The rest of the gate still holds.
        max_drop: The fall that must be ruled out, in place of the file's.
        baseline: The baseline's file, if it is not the evenhand-baseline.json of the suite's project.
        where: For any column, the value or values that a case must have to be run.
        sample: How many independent units to draw at random from those cases.
        seed: Another number draws another `sample`.
        name: The history that this run is an entry in. By default it is the run's name or, if every case is run,
            the suite's.
    """
    is_whole = not where and sample is None
    suite = await asyncio.to_thread(LoadedSuite.load, Path(path), judge, name=name, is_whole=is_whole)
    return await suite.arun(
        trials=trials,
        resume=resume,
        fail_on_regression=fail_on_regression,
        max_drop=max_drop,
        baseline=None if baseline is None else Path(baseline),
        where=where,
        sample=sample,
        seed=seed,
        name=name,
    )


run_suite = blocking(arun_suite)
