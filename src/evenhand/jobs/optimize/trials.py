"""One run of one candidate on one example, and its score."""

import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from evenhand.core.errors import EvenhandError, InputError, JudgeError
from evenhand.core.outcomes import without_planned
from evenhand.core.secrets import hide, hide_fields, reveal
from evenhand.evidence.paired import Difference, paired_difference
from evenhand.jobs.optimize.examples import Example
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.prompts import Candidate, Demo
from evenhand.jobs.optimize.returns import Misfit
from evenhand.jobs.optimize.trace import Execution, Trace, Turn
from evenhand.judging.judges.base import Scorer
from evenhand.judging.metrics.silence import SAID_NOTHING, says_nothing
from evenhand.llm.gateway import together
from evenhand.llm.gateway.user_functions import containing_exits


@dataclass(frozen=True, slots=True)
class Trial:
    """If the model or the judge failed, there are no scores, and `reason` says why. If the program did, they are 0."""

    example: Example
    trace: Trace
    reason: str
    scores: tuple[float, ...] = ()
    """One for each metric."""
    passed: bool | None = None
    output: Any = None
    crash: Exception | None = None

    def __post_init__(self) -> None:
        hide_fields(self, ("reason", "output"))

    @property
    def score(self) -> float | None:
        return fmean(self.scores) if self.scores else None

    @property
    def turns(self) -> list[Turn]:
        return [each for each in self.trace if isinstance(each, Turn)]

    def demos(self) -> dict[str, Demo]:
        """For each step that ran, its last exchange."""
        return {turn.step: Demo(turn.asked.message, turn.reply, self.example.key) for turn in self.turns}


async def attempt(
    program: Program[..., Any], scorers: Sequence[Scorer], candidate: Candidate, example: Example, sample: int
) -> Trial:
    # An example that was shown its own answer would flatter every candidate that has demos.
    execution = program.with_prompts(dict(candidate.without(example.key).prompts)).execution(sample)
    trace, zeros = execution.trace, (0.0,) * len(scorers)
    try:
        with containing_exits():
            output = await _output_of(program, example, execution)
        if output is None:
            raise ValueError("the program returned None instead of its final answer")
    except Exception as error:
        if execution.failure:
            return Trial(example, trace, execution.failure)
        if isinstance(error, Misfit):
            return Trial(example, trace, str(error), zeros, False)
        if isinstance(error, JudgeError):
            return Trial(example, trace, str(error))
        if isinstance(error, EvenhandError):
            raise
        crashed = Trial(example, trace, f"{program.name} raised {error!r}", zeros, False, crash=_safe_to_show(error))
        if not crashed.turns and dict(candidate.prompts) == program.prompts:  # No reply and no prompt is to blame.
            raise fault_in(crashed) from crashed.crash
        return crashed
    if execution.failure:
        return Trial(example, trace, execution.failure)
    return await _scored(Trial(example, trace, "", output=output), scorers)


async def _output_of(program: Program[..., Any], example: Example, execution: Execution) -> Any:
    if program.only_step and example.asked is not None:
        return await program.only_step.asend(example.asked, execution)
    args, kwargs = reveal(list(example.bound.args)), reveal(example.bound.kwargs)
    return await program.run(execution, _fresh(args), _fresh(kwargs))


def _safe_to_show(error: Exception) -> Exception:
    """Return the error to give as a cause: itself or, if its traceback quotes a secret, that text with it hidden."""
    printed = "".join(traceback.format_exception(error))
    return error if hide(printed) == printed else RuntimeError(hide(printed))


async def _scored(trial: Trial, scorers: Sequence[Scorer]) -> Trial:
    case = replace(trial.example.case, output=trial.output, trajectory=[each.entry() for each in trial.trace])
    try:
        for scorer in scorers:
            scorer.metric.check(case)
    except InputError as error:
        return replace(trial, reason=str(error))
    results = without_planned(await together(scorer(case) for scorer in scorers))
    if any(says_nothing(case, result) for result in results):
        return replace(trial, reason=SAID_NOTHING, scores=(0.0,) * len(scorers), passed=False)
    scores = tuple(result.score for result in results if result.score is not None)
    if len(scores) < len(scorers):
        return replace(trial, reason=next((each.error for each in results if each.error), "It was not judged."))
    reasons = [f"{each.metric} {each.score:.2f}: {each.reason}" if results[1:] else each.reason for each in results]
    return replace(trial, reason="\n".join(reasons), scores=scores, passed=all(each.passed for each in results))


def fault_in(trial: Trial) -> InputError:
    return InputError(f"{trial.example.place}: {trial.reason}")


def difference(before: Sequence[Trial], after: Sequence[Trial], metric: int | None = None) -> Difference | None:
    """In one metric, or else in their mean."""

    def score(trial: Trial) -> float | None:
        return trial.score if metric is None or not trial.scores else trial.scores[metric]

    groups = [each.example.group for each in before]
    return paired_difference([(score(old), score(new)) for old, new in zip(before, after, strict=True)], groups)


def _fresh(value: Any) -> Any:
    """A body that appends to its argument must not change the example for later trials. Objects are shared."""
    if type(value) is dict:
        return {key: _fresh(each) for key, each in value.items()}
    return [_fresh(each) for each in value] if type(value) is list else value
