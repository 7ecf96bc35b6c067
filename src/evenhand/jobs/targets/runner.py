"""A job's targets and questions. Outputs are made and stored before any is judged."""

import asyncio
import random
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Unpack

from evenhand.core.advice import as_typed, field_option
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned
from evenhand.core.text import as_text, counted, shorten
from evenhand.data.case import Case
from evenhand.data.cases.loader import CaseCheck, Cases
from evenhand.data.cases.slices import SliceColumns, Slicer
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.answers import ModelAnswers, check_field, read_answers
from evenhand.jobs.targets.base import Output, Target
from evenhand.jobs.targets.dry_runs import dry_run_notes, stand_in
from evenhand.jobs.targets.models import PromptedModel
from evenhand.jobs.targets.names import Targets, resolve_targets
from evenhand.jobs.targets.questions import as_question, questions_in, with_trials
from evenhand.jobs.targets.recorded import InFile, Recorded
from evenhand.jobs.targets.resuming import resume, store
from evenhand.judging.judges.base import Judge
from evenhand.judging.judges.images import check_images_seen
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.turns import check_turns
from evenhand.llm.gateway import current_run, stream

FIRST_CASES = 10  # A target that fails on this many, drawn at random, is broken.


@dataclass
class TargetRunner:
    name: str
    targets: Sequence[Target]
    metrics: Sequence[Metric]
    """With none, the outputs are for pairs."""
    slicer: Slicer
    questions: list[Case] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _misses: dict[Target, list[Output]] = field(default_factory=dict)
    """Of the targets that have not yet given one usable output."""

    @classmethod
    async def read(
        cls,
        source: Source,
        given: Targets,
        metrics: Sequence[Metric] = (),
        by: SliceColumns = None,
        trials: int = 1,
        **reading: Unpack[ReadOptions],
    ) -> "TargetRunner":
        """Check every question against the targets and the metrics, before any of them runs."""
        if reading.get("blanks") == "skip":
            skipping = as_typed("--blanks skip", 'blanks="skip"')
            raise InputError(f"{skipping} is for outputs that are in the file, so it does not go with a target.")
        targets = await asyncio.to_thread(resolve_targets, given)  # A module may block on evenhand as it is imported.
        made = ("output", "context", "trajectory") if all(each.gives_context for each in targets) else ("output",)
        needs = [name for each in metrics for name in each.columns if name not in made] if metrics else ["input"]
        cases = Cases(source, needs, **reading)
        self = cls(cases.name, targets, metrics, Slicer.of(cases, by))
        for target in targets:
            target.prepare(cases)
        cases.check(self._check_question, by_metric={each.name: partial(self._check_metric, each) for each in metrics})
        self.questions = self._with_recorded_trials(with_trials(questions_in(cases), trials, cases.name))
        if "output" in cases.rows.fields and "expected" not in cases.rows.fields:
            self.notes.append(
                f"The outputs in {cases.name} are not used, as the targets make their own. "
                f"If they are the right answers, add {field_option('expected', 'COLUMN')}."
            )
        for target in targets:
            target.expect(self._usable)
            if isinstance(target, Recorded):
                self._check_recorded(target)
            elif not target.made:
                self._misses[target] = []
                self.notes += resume(target, self._usable)
        self.notes += dry_run_notes(targets, metrics)
        warn_all(self.notes)
        return self

    @classmethod
    def in_file(
        cls,
        source: Source,
        models: Sequence[str],
        metrics: Sequence[Metric],
        by: SliceColumns,
        **reading: Unpack[ReadOptions],
    ) -> "TargetRunner":
        """Each model of a file of answers is a target, in the order of `models` or else of the file."""
        try:
            answers = read_answers(source, models, by, own_contexts=bool(metrics), **reading)
        except InputError as error:
            hint = ""
            if "two models" in str(error):
                hint = f" If these are only questions, give {as_typed('a --target', 'targets')} for each version."
            raise InputError(f"{error}{hint}") from None
        prompts = [*answers.by_prompt.values(), *answers.alone]
        in_order = dict.fromkeys([*models, *(model for cases in prompts for model in cases)])
        # The baseline's row comes first, as it stands for the question.
        prompts = [{model: cases[model] for model in in_order if model in cases} for cases in prompts]
        by_prompt = {InFile.key_of(next(iter(cases.values()))): cases for cases in prompts}
        targets = [InFile(model, by_prompt) for model in in_order if model in answers.models]
        self = cls(answers.name, targets, metrics, answers.slicer, notes=list(answers.notes))
        for cases in prompts:
            for case in cases.values():
                if not reading.get("skip_invalid") and (fault := self._first_fault(case)):
                    raise InputError(f"{self.name}, {case.model} on {shorten(case.shown('input'), 40)!r}: {fault}")
            # A column's value may stand on only one of a prompt's rows.
            given = [item for case in cases.values() for item in case.metadata.items() if item[1] not in (None, "")]
            self.questions.append(replace(next(iter(cases.values())), metadata=dict(given)))
        self.questions += [Case(id=f"unread {place}", fault=each) for place, each in enumerate(answers.unusable, 1)]
        warn_all(self.notes)
        return self

    @property
    def models(self) -> list[str]:
        """The names that a judge could share with a target."""
        return [each.model.name if isinstance(each, PromptedModel) else each.name for each in self.targets]

    @property
    def has_stand_ins(self) -> bool:
        """Whether some outputs may be made up, as in a dry run with a target that has yet to run."""
        estimate = current_run().estimate
        is_estimating = estimate is not None and estimate.planned is None  # The first pass of a batch does run them.
        return is_estimating and not all(isinstance(each, InFile | Recorded) for each in self.targets)

    def check_images(self, judges: Sequence[Judge | None]) -> None:
        """Raise `InputError` now if a judge could not be sent the images of a question, or of an output in the file."""
        questions = (replace(question, output=None) for question in self.questions if question.images)
        check_images_seen(judges, questions, self.name)
        for target in self.targets:
            if isinstance(target, InFile):
                check_images_seen(judges, target.cases, self.name)

    async def outputs(self, questions: Sequence[Case]) -> list[list[Output]]:
        """For each question, one from each target."""
        run = current_run()
        # In random order, or a sorted file would show a target only one kind of case first.
        places = random.Random(0).sample(range(len(questions)), len(questions))
        work = [(place, target) for place in places for target in self.targets]
        found: list[list[Output]] = [[] for _ in questions]

        async def make(job: tuple[int, Target]) -> tuple[int, Target, Output]:
            return *job, await self._output(job[1], questions[job[0]])

        run.progress.expect(len(work))
        with run.progress.labelled("Making outputs"), run.unbatched():
            outputs: Any = stream(work, make, run.settings.max_concurrency)
            async with aclosing(outputs):
                async for place, target, output in outputs:
                    found[place].append(output)
                    self._watch(target, output)
        return found

    async def cases(self, questions: Sequence[Case]) -> list[Case]:
        cases = [output.case for outputs in await self.outputs(questions) for output in outputs]
        current_run().progress.expect(len(cases))
        return cases

    async def answers(self) -> ModelAnswers:
        """For a ranking."""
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

    async def finish(self, coverage: float) -> None:
        """The next job makes its outputs afresh, unless this one was cut short."""
        for target in () if current_run().dry_run or is_cut_short(coverage) else self.targets:
            if target.recording:
                await target.recording.finished(target.name)

    @cached_property
    def _usable(self) -> list[Case]:
        return [each for each in self.questions if not each.fault]

    def _with_recorded_trials(self, questions: list[Case]) -> list[Case]:
        """Repeat each question for which an earlier run has several outputs, so that they are all used."""
        usable = [question for question in questions if not question.fault]
        counts = [(target, target.trials_of(usable)) for target in self.targets if isinstance(target, Recorded)]
        if not any(trials > 1 for _, by_key in counts for trials in by_key.values()):
            return questions
        repeated = []
        for question in questions:
            trials = max(by_key.get(target.key(question), 1) for target, by_key in counts)
            if trials == 1 and question.trial is not None:
                repeated.append(question)
            else:
                repeated += [replace(question, trial=trial) for trial in range(1, trials + 1)]
        return repeated

    def _check_question(self, row: Case) -> None:
        question = as_question(row)
        self.slicer.keys(question)
        for target in self.targets:
            target.given(question)
            if not self.metrics:
                _check_side(stand_in(target, question, ()).case)

    def _check_metric(self, metric: Metric, row: Case) -> None:
        for target in self.targets:
            check_turns(metric, stand_in(target, as_question(row), self.metrics).case)

    def _checked(self, output: Output) -> Output:
        """Return an output with the reason why each metric, or a pair's judge, cannot judge it."""
        if output.failure or output.unscored:
            return output
        case = output.case
        if not self.metrics:
            return replace(output, unscored=_fault(_check_side, case))
        faults = {each.name: fault for each in self.metrics if (fault := _fault(partial(check_turns, each), case))}
        return replace(output, metric_faults=faults) if faults else output

    def _first_fault(self, case: Case) -> str | None:
        checks: list[CaseCheck] = [partial(check_turns, metric) for metric in self.metrics] or [_check_side]
        return next(filter(None, (_fault(check, case) for check in checks)), None)

    def _check_recorded(self, target: Recorded) -> None:
        found = [each for each in map(target.find, self._usable) if each and not each.unscored]
        said = (
            f"{target.name} has outputs for {len(found):,} of the {counted(len(self._usable), 'case')} in {self.name}."
        )
        if all(each.failure or self._first_fault(each.case) for each in found):
            raise InputError(f"{said} {found[0].failure or self._first_fault(found[0].case)}" if found else said)
        if len(found) < len(self._usable):
            self.notes.append(said)

    async def _output(self, target: Target, question: Case) -> Output:
        if question.fault:
            return Output(question, target.name, unscored=question.fault)
        output = await _made_once(target, question)
        if isinstance(output, Planned):
            output = stand_in(target, question, self.metrics)
        return self._checked(output)

    def _watch(self, target: Target, output: Output) -> None:
        """Stop at a target that has given nothing usable, before the judge is paid."""
        if target not in self._misses or output.question.fault or output.question.metric_faults:
            return
        if not (output.failure or output.unscored or output.metric_faults):
            del self._misses[target]
            return
        (misses := self._misses[target]).append(output)
        if len(misses) == min(FIRST_CASES, len(self._usable)):
            first = misses[0]
            kind = JudgeError if isinstance(target, PromptedModel) else InputError
            cause = first.failure or first.unscored or " ".join((first.metric_faults or {}).values())
            raise kind(
                f"The target {target.name} failed on each of its first {counted(len(misses), 'case')}, so nothing was "
                f"judged. On case {as_text(first.question.id)}: {cause}"
            )


def _fault(check: CaseCheck, case: Case) -> str | None:
    try:
        check(case)
    except InputError as error:
        return str(error)
    return None


def is_cut_short(coverage: float) -> bool:
    """Whether a job has gaps, and the budget is spent or a provider is out of use."""
    return coverage < 1 and current_run().halted(or_resting=True) is not None


def _check_side(case: Case) -> None:
    if not case.text("input"):
        raise InputError("the prompt is missing.")
    case.check_comparable()


async def _made_once(target: Target, question: Case) -> Output | Planned:
    run, key = current_run(), target.key(question)
    if key in target.made:
        return target.made[key]
    earlier = target.resumed.get(key)
    output = replace(earlier, question=question) if earlier else await target.make(question)
    if not (isinstance(output, Planned) or run.dry_run):
        target.made[key] = output
        await store(target, output)
    return output
