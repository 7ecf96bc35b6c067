"""A job's targets and questions. Outputs are made and stored before any is judged."""

import asyncio
import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import aclosing, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Unpack

from evenhand.core.advice import as_typed, field_option, option
from evenhand.core.emptiness import is_hollow
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned
from evenhand.core.streams import Reiterable
from evenhand.core.text import counted, shorten
from evenhand.data.case import Case
from evenhand.data.cases.slices import SliceColumns, Slicer
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.answers import ModelAnswers, check_field, read_answers
from evenhand.jobs.lifecycle import at_job_end
from evenhand.jobs.on_disk import DiskDict, DiskList
from evenhand.jobs.selection import SelectedCases
from evenhand.jobs.skipped import SkippedBlanks
from evenhand.jobs.targets.activity import TargetActivity
from evenhand.jobs.targets.attempts import Interrupted
from evenhand.jobs.targets.base import Output, Target
from evenhand.jobs.targets.checks import (
    FIRST_CASES,
    FirstOutputs,
    check_side,
    first_fault,
    notes_on_mixed_sources,
    ready_to_judge,
    returned_columns,
    with_hidden_values_noted,
)
from evenhand.jobs.targets.dry_runs import dry_run_notes, stand_in
from evenhand.jobs.targets.names import Targets, resolve_targets
from evenhand.jobs.targets.prompts import told_apart
from evenhand.jobs.targets.questions import as_question, questions_in, with_trials
from evenhand.jobs.targets.recorded import InFile, Recorded
from evenhand.jobs.targets.resuming import OutputRecord, is_kept_on_resuming, target_lost_a_trial
from evenhand.jobs.targets.sessions import Session
from evenhand.jobs.targets.unsent import check_all_is_used, notes_on_unsent
from evenhand.judging.judges.base import Judge
from evenhand.judging.judges.images import check_images_seen
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.expectations import PassRate
from evenhand.judging.metrics.sent import EARLIER_VERDICTS
from evenhand.judging.metrics.turns import check_turns
from evenhand.llm.gateway import current_run, stream, together


class _OutputToMake(NamedTuple):
    """A target, and the place of the question that it is to answer."""

    target: Target
    place: int


class TargetRunner:
    """Makes a job's outputs. It is made by `read` or `in_file`, inside the job, and is closed when the job ends.

    Attributes:
        name: What messages call the source.
        targets: The first is the baseline of a comparison.
        metrics: What the outputs will be judged by. With none, they are for pairs.
        slicer: Gives each question's slices.
        questions: One for each case and trial.
        skipped: The skipped blanks that are in no question. One that is in a question counts as unscored.
    """

    def __init__(
        self, name: str, targets: Sequence[Target], metrics: Sequence[Metric], slicer: Slicer, selection_key: str = ""
    ) -> None:
        self.name = name
        self.targets = targets
        self.metrics = metrics
        self.slicer = slicer
        self.questions = DiskList[Case]()
        self.skipped: SkippedBlanks | None = None
        self._returned = returned_columns(targets, metrics)
        self._watched: dict[Target, FirstOutputs] = {}
        self._records = {target: OutputRecord(target, name + selection_key) for target in targets}
        at_job_end(self._close)

    @classmethod
    async def read(
        cls,
        source: Source,
        given: Targets,
        metrics: Sequence[Metric] = (),
        by: SliceColumns = None,
        trials: int = 1,
        resume: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> "TargetRunner":
        """Read a source's questions, and check each against the targets and the metrics before any of them runs."""
        if reading.get("blanks") == "skip":
            skipping = as_typed("--blanks skip", 'blanks="skip"')
            raise InputError(f"{skipping} is for outputs that are in the file, so it does not go with a target.")
        targets = await asyncio.to_thread(resolve_targets, given)  # An earlier run's outputs are read from disk.
        returned = returned_columns(targets, metrics)
        needs = [name for metric in metrics for name in metric.columns if name not in returned]
        if recorded := [each for each in targets if isinstance(each, Recorded)]:  # It has only what its run drew.
            reading["_draws_afresh"] = any(each.drew_afresh for each in recorded)
        if sampled := [each for each in recorded if each.is_sample]:  # Its draw may rest on columns that are gone.
            reading["_drawn_first"] = lambda case: sum(each.likeness(case) for each in sampled)
        cases = SelectedCases(source, needs if metrics else ["input"], **reading)
        runner = cls(cases.name, targets, metrics, Slicer.of(cases, by), cases.selection_key)
        with current_run().unbatched():  # A process that starts now lasts into the part of a batch that is real.
            await together(target.prepare(cases) for target in targets)
        by_metric = {metric.name: partial(runner._check_metric, metric) for metric in metrics}
        cases.check(runner._check_question, by_metric=by_metric)
        questions = questions_in(cases)
        if runner._is_suite:
            questions = told_apart(questions, targets)
        runner.questions = runner._with_recorded_trials(with_trials(questions, trials, cases.name))

        notes = []
        if "output" in cases.rows.fields and "expected" not in cases.rows.fields:
            notes.append(
                f"The outputs in {cases.name} are not used, as the targets make their own. "
                f"If they are the right answers, add {field_option('expected', 'COLUMN')}."
            )
        for target in targets:
            notes += notes_on_unsent(runner._usable, target)
            notes += runner._assign_questions(target, resume)
        warn_all([*notes, *dry_run_notes(targets, metrics)])
        return runner

    @classmethod
    def in_file(
        cls,
        source: Source,
        models: Sequence[str],
        metrics: Sequence[Metric],
        by: SliceColumns,
        **reading: Unpack[ReadOptions],
    ) -> "TargetRunner":
        """Make a target of each model in a file of answers, in the order of `models` or else of the file."""
        try:
            answers = read_answers(source, models, by, own_contexts=bool(metrics), job="a comparison", **reading)
        except InputError as error:
            hint = ""
            if "two models" in str(error) and field_option("model", "file") not in str(error):
                hint = f" If these are only questions, give {as_typed('a --target', 'targets')} for each version."
            raise InputError(f"{error}{hint}") from None
        prompts = [*answers.by_prompt.values(), *answers.alone]
        in_order = answers.baseline_first(models)
        # The baseline's row comes first, as it stands for the question.
        prompts = [{model: cases[model] for model in in_order if model in cases} for cases in prompts]
        by_prompt = {InFile.key_of(next(iter(cases.values()))): cases for cases in prompts}
        targets = [InFile(model, by_prompt) for model in in_order if model in answers.models]
        runner = cls(answers.name, targets, metrics, answers.slicer)
        gone = list(answers.skipped_with_their_prompts())
        runner.skipped = SkippedBlanks.of(len(prompts), gone, answers.slicer.columns)
        for cases in prompts:
            for case in cases.values():
                if not reading.get("skip_invalid") and (fault := first_fault(case, metrics)):
                    raise InputError(f"{runner.name}, {case.model} on {shorten(case.shown('input'), 40)!r}: {fault}")
            # A column's value may stand on only one of a prompt's rows.
            given = [item for case in cases.values() for item in case.metadata.items() if item[1] not in (None, "")]
            runner.questions.append(replace(next(iter(cases.values())), metadata=dict(given)))
        for place, unusable in enumerate(answers.unusable, 1):
            runner.questions.append(Case(id=f"unread {place}", fault=unusable))
        warn_all(answers.notes)
        return runner

    @property
    def models(self) -> list[str]:
        """The names that a judge could share with a target."""
        return [target.model_name for target in self.targets]

    @property
    def has_stand_ins(self) -> bool:
        """Whether some outputs may be made up, as in a dry run with a target that has yet to run."""
        estimate = current_run().estimate
        is_estimating = estimate is not None and estimate.planned is None  # The first pass of a batch does run them.
        return is_estimating and not all(isinstance(each, InFile | Recorded) for each in self.targets)

    @property
    def activity(self) -> dict[str, TargetActivity]:
        """Each target's counts, cost and latency so far, by its name."""
        return {target.name: TargetActivity.of(target.made.values()) for target in self.targets}

    @property
    def is_all_usable(self) -> bool:
        """Whether there is something to judge for every question, so that any gap is the judge's."""
        outputs = (output for target in self.targets for output in target.made.values())
        return not any(each.fault for each in self.questions) and not any(output.unscored for output in outputs)

    def check_images(self, judges: Sequence[Judge | None]) -> None:
        """Raise `InputError` now if a judge could not be sent the images of a question, or of an output in the file."""
        questions = (replace(question, output=None) for question in self.questions if question.images)
        check_images_seen(judges, questions, self.name)
        for target in self.targets:
            if isinstance(target, InFile):
                check_images_seen(judges, target.cases, self.name)

    async def outputs(self, asked: Iterable[Case]) -> Iterable[list[Output]]:
        """Return each question's outputs, in the order of the targets. They can be read more than once."""
        run, questions = current_run(), DiskList(asked)
        found = {target: DiskDict[int, Output]() for target in self.targets}

        async def make(wanted: _OutputToMake) -> tuple[_OutputToMake, Output]:
            return wanted, await self._output(wanted.target, questions[wanted.place])

        with run.progress.counting("Making outputs", len(questions) * len(self.targets)) as progress, run.unbatched():
            without_text = []
            for phase in self._phases(len(questions)):
                outputs: Any = stream(phase, make, run.settings.max_concurrency, progress)
                async with aclosing(outputs):
                    async for wanted, output in outputs:
                        found[wanted.target][wanted.place] = output
                        if output.own_doing == "no text":
                            without_text.append(wanted)
                        if wanted.target in self._watched:
                            self._watched[wanted.target].see(output)
            # This waits for all the replies, so that no verdict depends on which came first.
            with_text = set(filter(_has_given_text, {each.target for each in without_text}))
            for target, place in without_text:
                if target in with_text:
                    await self._fail_as_blank(target, questions[place])
                    found[target][place] = await self._output(target, questions[place])
        made = Reiterable(lambda: ([own[place] for own in found.values()] for place in range(len(questions))))
        warn_all(notes_on_mixed_sources(made))
        return made

    async def cases(self, questions: Iterable[Case]) -> Iterable[Case]:
        """Make the outputs for some questions, and return each as a case to score. They can be read more than once."""
        cases = DiskList(output.case for outputs in await self.outputs(questions) for output in outputs)
        current_run().progress.expect(len(cases))
        return cases

    async def answers(self) -> ModelAnswers:
        """Make every output, and return them as the answers for a ranking."""
        names = sorted(each.name for each in self.targets)
        check_field(names, self.name)
        ids: dict[str, object] = {}
        for each in self._usable:
            if (twin := ids.setdefault(each.prompt_and_trial, each.id)) != each.id:
                raise InputError(f"{self.name}: the cases {twin} and {each.id} have the same prompt. Keep one.")
        by_prompt = {
            outputs[0].question.prompt_and_trial: {each.target: each.side for each in outputs}
            for outputs in await self.outputs(self._usable)
        }
        unusable = tuple(each.fault for each in self.questions if each.fault)
        return ModelAnswers(self.name, tuple(names), by_prompt, self.slicer, unusable=unusable)

    async def finish(self, coverage: float, *, judge_failed: bool) -> None:
        """Close the records of the outputs, unless the job lost a trial or was cut short.

        Every target's is then left to be resumed, as asking any of them afresh would erase its failures.
        """
        run = current_run()
        if run.dry_run:
            return
        cut_short = is_cut_short(coverage)
        is_lost = judge_failed or any(target_lost_a_trial(target) for target in self.targets)
        if not cut_short and not is_lost:
            for record in self._records.values():
                await record.finish()
            return
        made = Reiterable(lambda: (output for each in self.targets if each.identity for output in each.made.values()))
        count = sum(not (output.failure or output.unscored) for output in made)
        would_ask_again = any(output.is_outage and not is_kept_on_resuming(output) for output in made)
        if count and (cut_short or judge_failed or would_ask_again):
            if any(record.is_resumed for record in self._records.values()):
                warn_all(["This run did not finish either. Run it again in the same way to go on."])
            else:
                warn_all([f"To go on with the {counted(count, 'output')} made so far, add {option('resume')}."])

    async def _close(self) -> None:
        for target in self.targets:
            self._records[target].release()
        await asyncio.gather(*(target.close() for target in self.targets))

    @property
    def _is_suite(self) -> bool:
        return any(isinstance(metric, PassRate) for metric in self.metrics)

    @property
    def _usable(self) -> Iterable[Case]:
        return _without_faults(self.questions)

    def _with_recorded_trials(self, questions: DiskList[Case]) -> DiskList[Case]:
        """Repeat each question for which an earlier run has several outputs, so that they are all used."""
        usable = _without_faults(questions)
        counts = [(target, target.trials_of(usable)) for target in self.targets if isinstance(target, Recorded)]
        if not any(trials > 1 for _, by_key in counts for trials in by_key.values()):
            return questions
        repeated = DiskList[Case]()
        for question in questions:
            trials = max(by_key.get(target.key(question), 1) for target, by_key in counts)
            if trials == 1 and question.trial is not None:
                repeated.append(question)
            else:
                for trial in range(1, trials + 1):
                    repeated.append(replace(question, trial=trial))
        return repeated

    def _check_question(self, row: Case) -> None:
        question = as_question(row)
        self.slicer.keys(question)
        for target in self.targets:
            target.given(Session(question, id=""))
        if self._is_suite:
            check_all_is_used(question, self.targets, self.metrics)
        if not self.metrics:
            check_side(stand_in(self.targets[0], question).case)

    def _check_metric(self, metric: Metric, row: Case) -> None:
        check_turns(metric, stand_in(self.targets[0], as_question(row), self._returned).case)

    def _assign_questions(self, target: Target, resume: bool) -> list[str]:
        """Tell a target what it will be asked, and return any notes on the outputs that it has already."""
        target.expect(self._usable)
        if isinstance(target, Recorded):
            return self._check_recorded(target)
        if target.made:  # This is the second pass of a batch.
            return []
        self._watched[target] = FirstOutputs(target, sum(1 for _ in self._usable), is_gated=self._is_suite)
        return self._records[target].resume(self._usable) if resume else []

    def _check_recorded(self, target: Recorded) -> list[str]:
        """Raise `InputError` if an earlier run has no usable output, and return any notes on its outputs."""
        outputs = list(map(target.find, self._usable))
        found = [output for output in outputs if output and not output.unscored]
        asked = counted(len(outputs), "case")
        summary = f"{target.name} has outputs for {len(found):,} of the {asked} in {self.name}."
        if not found:
            raise InputError(summary)
        if all(output.failure or first_fault(output.case, self.metrics) for output in found):
            raise InputError(f"{summary} {found[0].failure or first_fault(found[0].case, self.metrics)}")
        notes = [summary] if len(found) < len(outputs) else []
        if changed := sum(map(target.had_another_context, self._usable)):
            notes.append(
                f"{counted(changed, 'case')} had another `context` in {target.name}. Its outputs are judged on the "
                f"one in {self.name}, which they may never have seen."
            )
        return notes

    def _phases(self, question_count: int) -> Iterator[Iterable[_OutputToMake]]:
        """Yield the outputs to make, in groups that do not overlap in time.

        Usually the targets all answer side by side. If one could hold up the others they take turns, with a short
        first turn each, so that a broken target is still found early.
        """
        # In random order, or a sorted file would show a target only one kind of case first.
        places = random.Random(0).sample(range(question_count), question_count)
        if len(self.targets) == 1 or not any(target.may_block_the_loop for target in self.targets):
            yield (_OutputToMake(target, place) for place in places for target in self.targets)
            return
        first_turn = max(FIRST_CASES, current_run().settings.max_concurrency)
        for turn in (places[:first_turn], places[first_turn:]):
            for target in self.targets:
                yield (_OutputToMake(target, place) for place in turn)

    async def _output(self, target: Target, question: Case) -> Output:
        if question.fault:
            return Output(question, target.name, unscored=question.fault)
        key, record = target.key(question), self._records[target]
        output = target.made.get(key) or await self._make(target, question, key)
        if isinstance(output, Planned):
            output = stand_in(target, question, self._returned)
        elif key not in target.made and not current_run().dry_run:
            target.made[key] = output = record.with_lost(key, output)
            await record.add(output)
        if isinstance(target, Recorded) or EARLIER_VERDICTS in output.columns:
            output = with_hidden_values_noted(output, self.metrics)
        return await target.aside(partial(ready_to_judge, output, self.metrics))

    async def _make(self, target: Target, question: Case, key: str) -> Output | Planned:
        """Ask a target. If that is interrupted, store what had come, or resuming would erase it."""
        save = partial(self._records[target].add_part, key)
        with current_run().kept_open() if target.identity else nullcontext():
            try:
                return await target.make(Session(question, save=save))
            except Interrupted as stop:
                await save(stop.output)
                raise

    async def _fail_as_blank(self, target: Target, question: Case) -> None:
        key = target.key(question)
        failure = f"Its reply is blank where others have their answer. {target.made[key].unscored}"
        target.made[key] = output = replace(target.made[key], failure=failure, unscored=None, own_doing=None)
        await self._records[target].add(output)


def _has_given_text(target: Target) -> bool:
    return any(not (each.failure or each.unscored or is_hollow(each.value)) for each in target.made.values())


def _without_faults(questions: DiskList[Case]) -> Iterable[Case]:
    return Reiterable(lambda: (question for question in questions if not question.fault))


def is_cut_short(coverage: float) -> bool:
    """Return whether a job has gaps, and the budget is spent or a provider is out of use."""
    return coverage < 1 and current_run().halted(or_resting=True) is not None
