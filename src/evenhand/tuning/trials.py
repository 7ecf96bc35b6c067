"""One run of one candidate on one example, and its score."""

from dataclasses import dataclass, replace
from typing import Any

from evenhand.core.errors import EvenhandError, InputError, JudgeError
from evenhand.core.outcomes import Planned
from evenhand.judges.base import Scorer
from evenhand.tuning.examples import Example
from evenhand.tuning.program import Program
from evenhand.tuning.prompts import Candidate, Demo


@dataclass(frozen=True, slots=True)
class Trial:
    """If the model, the program or the judge failed, there is no score, and `reason` says why."""

    example: Example
    trace: list[dict[str, str]]
    reason: str
    score: float | None = None
    passed: bool | None = None
    output: Any = None

    def demos(self) -> dict[str, Demo]:
        """For each step that ran, its last exchange."""
        return {each["step"]: Demo(each["input"], each["output"], self.example.key) for each in self.trace}


async def attempt(
    program: Program[..., Any], scorer: Scorer, candidate: Candidate, example: Example, sample: int
) -> Trial:
    # An example that was shown its own answer would flatter every candidate that has demos.
    execution = program.with_prompts(dict(candidate.without(example.key).prompts)).execution(sample)
    try:
        if program.only_step and example.message is not None:
            output = await program.only_step.asend(example.message, execution)
        else:
            output = await program.run(execution, _fresh(list(example.bound.args)), _fresh(example.bound.kwargs))
        if output is None:
            raise ValueError("the program returned None instead of its final answer")
    except JudgeError as error:
        return Trial(example, execution.trace, str(error))
    except EvenhandError:
        raise
    except Exception as error:
        reason = execution.failure or f"{program.name} raised {error!r}"
        # With the user's own prompts it is a fault to fix. With ours, it is one more bad candidate.
        if not execution.failure and not sample and dict(candidate.prompts) == program.prompts:
            raise InputError(f"{example.place}: {reason}") from error
        return Trial(example, execution.trace, reason)
    if execution.failure:
        return Trial(example, execution.trace, execution.failure)
    result = await scorer(replace(example.case, output=output, trajectory=execution.trace))
    if isinstance(result, Planned):
        return Trial(example, execution.trace, result.stand_in)
    return Trial(example, execution.trace, result.error or result.reason, result.score, result.passed, output)


def _fresh(value: Any) -> Any:
    """A body that appends to its argument must not change the example for later trials. Objects are shared."""
    if type(value) is dict:
        return {key: _fresh(each) for key, each in value.items()}
    return [_fresh(each) for each in value] if type(value) is list else value
