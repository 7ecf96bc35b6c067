"""A trial, which is one run of one candidate on one example, and how it is scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from evenhand.core.errors import EvenhandError, InputError, JudgeError
from evenhand.core.outcomes import without_planned
from evenhand.core.secrets import hide_fields, reveal, safe_cause
from evenhand.data.case import Case
from evenhand.data.values import copy_containers
from evenhand.evidence.observations import Mark
from evenhand.jobs.marks import mark_of
from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.prompts import Candidate, Demo
from evenhand.jobs.optimize.returns import Misfit
from evenhand.jobs.optimize.trace import Execution, StepEvent, Trace
from evenhand.judging.judges.base import Scorer
from evenhand.judging.judges.silence import SAID_NOTHING, score_for_learning
from evenhand.llm.gateway import together
from evenhand.llm.gateway.user_functions import containing_exits


@dataclass(frozen=True, slots=True)
class Trial:
    """One run of one candidate on one example, with its scores.

    If the model or the judge failed, there are no scores. If the program itself failed, they are 0.
    """

    example: Example
    trace: Trace
    reason: str
    """The judge's reasons, or else why the run failed."""
    scores: tuple[float, ...] = ()
    """One score for each metric."""
    passed: bool | None = None
    output: Any = None
    crash: Exception | None = None
    """What the program's own code raised."""
    marks: tuple[Mark, ...] = ()
    """What each metric made of the answer, if it was judged. One that failed leaves the others' as they are."""

    def __post_init__(self) -> None:
        hide_fields(self, ("reason", "output"))

    @property
    def score(self) -> float | None:
        """The mean over the metrics, or None if the trial is unscored."""
        return fmean(self.scores) if self.scores else None

    @property
    def step_events(self) -> list[StepEvent]:
        """The calls of steps, without those of tools."""
        return [event for event in self.trace if isinstance(event, StepEvent)]

    def demos(self) -> dict[str, Demo]:
        """Return the last call of each step that ran, as a demo."""
        return {
            event.step: Demo(input=event.input.message, output=event.reply, source=self.example.key)
            for event in self.step_events
        }


async def run_trial(
    program: Program[..., Any], scorers: Sequence[Scorer], candidate: Candidate, example: Example, sample: int
) -> Trial:
    """Run a candidate on an example, and score its answer.

    A crash scores 0, unless neither a reply nor a new prompt can be to blame. That is a fault in the user's code, and
    raises `InputError`.
    """
    # An example that was shown its own answer would flatter every candidate that has demos.
    prompts = dict(candidate.without_demos_from(example.key).prompts)
    execution = program.with_prompts(prompts).new_execution(sample)
    trace = execution.trace
    zeros = (0.0,) * len(scorers)
    try:
        with containing_exits():
            output = await _run_program(program, example, execution)
        if output is None:
            raise ValueError("the program returned None instead of its final answer")
    except Exception as error:
        if execution.failure:
            return Trial(example, trace, reason=execution.failure)
        if isinstance(error, Misfit):
            return Trial(example, trace, reason=str(error), scores=zeros, passed=False)
        if isinstance(error, JudgeError):
            return Trial(example, trace, reason=str(error))
        if isinstance(error, EvenhandError):
            raise
        reason = f"{program.name} raised {error!r}"
        crashed = Trial(example, trace, reason=reason, scores=zeros, passed=False, crash=safe_cause(error))
        if not crashed.step_events and dict(candidate.prompts) == program.prompts:
            raise crash_error(crashed) from crashed.crash
        return crashed
    if execution.failure:
        return Trial(example, trace, reason=execution.failure)
    return await _score(Trial(example, trace, reason="", output=output), scorers)


def crash_error(trial: Trial) -> InputError:
    """Return the error that tells the user on which example their program crashed."""
    return InputError(f"{trial.example.location}: {trial.reason}")


async def _run_program(program: Program[..., Any], example: Example, execution: Execution) -> Any:
    if program.only_step and example.step_input is not None:
        return await program.only_step.asend(example.step_input, execution)
    args = copy_containers(reveal(list(example.bound.args)))
    kwargs = copy_containers(reveal(example.bound.kwargs))
    return await program.run(execution, args, kwargs)


async def _score(trial: Trial, scorers: Sequence[Scorer]) -> Trial:
    """Return the trial with its scores. If any metric fails, it has none."""
    trajectory = [event.trajectory_entry() for event in trial.trace]
    case = replace(trial.example.case, output=trial.output, trajectory=trajectory)
    try:
        for scorer in scorers:
            scorer.metric.precheck(case)
    except InputError as error:
        return replace(trial, reason=str(error))
    results = without_planned(await together(score_for_learning(scorer, case) for scorer in scorers))
    is_blank = Case(case.output).blank and not (case.expected is not None and Case(case.expected).blank)
    if is_blank or any(result.reason == SAID_NOTHING for result in results):
        return replace(trial, reason=SAID_NOTHING, scores=(0.0,) * len(scorers), passed=False)
    trial = replace(trial, marks=tuple(map(mark_of, results)))
    scores = tuple(result.score for result in results if result.score is not None)
    if len(scores) < len(scorers):
        errors = (result.error for result in results if result.error)
        return replace(trial, reason=next(errors, "It is unscored."))
    if len(results) == 1:
        reason = results[0].reason
    else:
        reason = "\n".join(f"{result.metric} {result.score:.2f}: {result.reason}" for result in results)
    return replace(trial, reason=reason, scores=scores, passed=all(result.passed for result in results))
