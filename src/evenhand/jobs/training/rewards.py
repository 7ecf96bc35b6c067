"""A metric as a reward for reinforcement learning, in the call shape of TRL's trainers."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.values import is_conversation, to_builtin
from evenhand.judging.judges.base import JudgeLike, Scorer
from evenhand.judging.judges.questions import ScoreQuestion
from evenhand.judging.judges.recording import record
from evenhand.judging.judges.shortcuts import make_scorer
from evenhand.judging.metrics.registry import MetricLike
from evenhand.judging.metrics.silence import SAID_NOTHING, says_nothing
from evenhand.judging.results.scores import Result, Score, ScoredCase
from evenhand.llm.gateway import blocking, gather

Rewards = list[float | None]
_TRAINERS_OWN = ("completion_ids", "environments")
# Mapped by name, because a training set's `question`, `answer` or `messages` column is not what is being judged.
_JUDGED = {"input": "prompts", "output": "completions", "messages": "prompt_and_completion"}


@check_arguments
def reward_function(
    metric: MetricLike, judge: JudgeLike | None = None, *, fields: Mapping[str, str] | None = None, repeats: int = 1
) -> Callable[..., Rewards]:
    """`reward(prompts=, completions=, **columns)` gives each completion its score, or None where judging failed.

    A blank or a refusal gets 0. `fields` says which column is which, as in `{"expected": "solution"}`.
    """
    return _BlockingReward(metric, judge, fields, repeats)


@check_arguments
def areward_function(
    metric: MetricLike, judge: JudgeLike | None = None, *, fields: Mapping[str, str] | None = None, repeats: int = 1
) -> Callable[..., Coroutine[Any, Any, Rewards]]:
    """`reward_function` for awaiting, so that a trainer runs several rewards at once."""
    return _AwaitedReward(metric, judge, fields, repeats)


class _Reward:
    """An object rather than a closure, because trainers pickle their rewards."""

    def __init__(
        self, metric: MetricLike, judge: JudgeLike | None, fields: Mapping[str, str] | None, repeats: int
    ) -> None:
        self._scorer = partial(make_scorer, metric, judge, None, repeats)
        self._fields = {**_JUDGED, **(fields or {})}
        self.__name__ = self._scorer().metric.name  # What the trainer's logs call it.

    @check_arguments
    async def rewards(self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any) -> Rewards:
        if not (rows := _rows(prompts, completions, columns)):
            return []
        scorer = self._scorer()
        cases = Cases(rows, scorer.metric.columns, fields=self._fields, skip_invalid=True)
        results = await gather([case for _, [case] in cases.by_row(scorer.metric.check)], partial(_judged, scorer))
        if errors := [each.error for each in results if each.error]:
            warn_all([f"{len(errors):,} of {len(results):,} completions got no {self.__name__} reward. {errors[0]}"])
        return [each.score for each in results]


class _BlockingReward(_Reward):
    __call__ = blocking(_Reward.rewards)


class _AwaitedReward(_Reward):
    __call__ = _Reward.rewards


def _rows(prompts: Sequence[Any], completions: Sequence[Any], columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A column has a value for each completion, or one text for all. Trainers pass other things too."""
    for name, given in {"prompts": prompts, "completions": completions}.items():
        if isinstance(given, Mapping | set | frozenset):
            raise InputError(f"`{name}` must be a list, in the order of the rewards, not a {type(given).__name__}.")
    table = {"prompts": to_builtin(prompts), "completions": to_builtin(completions)}
    for name, given in columns.items():
        values = [given] * len(completions) if isinstance(given, str) else to_builtin(given)
        if isinstance(values, list | tuple) and name not in _TRAINERS_OWN:
            table[name] = values
    for name, values in table.items():
        if len(values) != len(completions):
            raise InputError(f"`{name}` has {len(values):,} values, and there are {len(completions):,} completions.")
    return [_with_exchange(dict(zip(table, values, strict=True))) for values in zip(*table.values(), strict=True)]


def _with_exchange(row: dict[str, Any]) -> dict[str, Any]:
    """Messages on either side make one conversation, so that tool calls are in the trajectory."""
    prompt, completion = row["prompts"], "" if row["completions"] in (None, []) else row["completions"]
    if not is_conversation(prompt) and not is_conversation(completion):
        return row | {"completions": completion, "prompt_and_completion": None}
    asked = prompt if is_conversation(prompt) else [{"role": "user", "content": prompt}]
    said = completion if is_conversation(completion) else [{"role": "assistant", "content": completion}]
    return row | {"prompts": None, "completions": None, "prompt_and_completion": [*asked, *said]}


async def _judged(scorer: Scorer, case: Case) -> Result:
    nothing = ScoreQuestion(scorer.metric, case, scorer.threshold).result(Score(0.0, SAID_NOTHING), scorer.judge_name)
    result = nothing if case.blank or says_nothing(case) else await scorer(case)
    if isinstance(result, Planned):
        return nothing
    if says_nothing(case, result):
        result = replace(nothing, cost=result.cost)
    await record(ScoredCase(case, result, None))
    return result
