"""A metric as a reward for reinforcement learning, in the form that TRL's trainers call."""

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
from evenhand.data.chats.conversations import is_conversation, makes_calls, split_prompt
from evenhand.data.values import to_builtin
from evenhand.judging.judges.base import JudgeLike, Scorer
from evenhand.judging.judges.questions import ScoreQuestion
from evenhand.judging.judges.recording import record
from evenhand.judging.judges.shortcuts import make_scorer
from evenhand.judging.judges.silence import SAID_NOTHING, score_for_learning
from evenhand.judging.metrics.registry import MetricLike
from evenhand.judging.results.scores import Result, Score, ScoredCase
from evenhand.llm.gateway import blocking, gather

Rewards = list[float | None]
# The lists that a trainer passes beside the training set's columns.
_TRAINER_ARGUMENTS = ("completion_ids", "environments")
# Mapped by name, because a training set's `question`, `answer` or `messages` column is not what is being judged.
_JUDGED_COLUMNS = {"input": "prompts", "output": "completions", "messages": "prompt_and_completion"}


@check_arguments
def reward_function(
    metric: MetricLike, judge: JudgeLike | None = None, *, fields: Mapping[str, str] | None = None, repeats: int = 1
) -> Callable[..., Rewards]:
    """Return a function `reward(prompts, completions, **columns)` that scores a batch of completions concurrently.

    Each reward is the metric's score. A blank gets 0, as does an answer in which a metric of claims finds none.
    If a completion cannot be judged, every completion of its prompt gets None.

    Args:
        metric: A built-in metric's name, a `Rubric`, `Classifier` or `Checklist`, or a function.
        judge: A judge or its name. By default it is the judge in the settings.
        fields: Which of the training set's columns holds a field, as in `{"expected": "solution"}`.
        repeats: How many times to ask the judge about each completion. The reward is then the mean.
    """
    return _BlockingReward(metric, judge, fields, repeats)


@check_arguments
def areward_function(
    metric: MetricLike, judge: JudgeLike | None = None, *, fields: Mapping[str, str] | None = None, repeats: int = 1
) -> Callable[..., Coroutine[Any, Any, Rewards]]:
    """Return an async `reward_function`, so that a trainer can await several rewards at once.

    Args:
        metric: A built-in metric's name, a `Rubric`, `Classifier` or `Checklist`, or a function.
        judge: A judge or its name. By default it is the judge in the settings.
        fields: Which of the training set's columns holds a field, as in `{"expected": "solution"}`.
        repeats: How many times to ask the judge about each completion. The reward is then the mean.
    """
    return _AwaitedReward(metric, judge, fields, repeats)


class _Reward:
    """A reward function. It is an object rather than a closure, because trainers pickle their rewards."""

    def __init__(
        self, metric: MetricLike, judge: JudgeLike | None, fields: Mapping[str, str] | None, repeats: int
    ) -> None:
        self._make_scorer = partial(make_scorer, metric, judge, repeats=repeats)
        self._fields = {**_JUDGED_COLUMNS, **(fields or {})}
        self.__name__ = self._make_scorer().metric.name  # What the trainer's logs call it.

    @check_arguments
    async def rewards(self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any) -> Rewards:
        """Return a reward for each completion: its score, or None if any completion of its prompt is unscored.

        Args:
            prompts: The prompt of each completion, as text or a list of messages.
            completions: What the model wrote, as text or a list of messages.
            **columns: The training set's other columns, each with a value for every completion.
        """
        rows = _as_rows(prompts, completions, columns)
        if not rows:
            return []
        scorer = self._make_scorer()
        has_messages = any(row["prompt_and_completion"] for row in rows)
        fields = self._fields if has_messages else self._fields | {"messages": ""}
        cases = Cases(rows, scorer.metric.columns, fields=fields, skip_invalid=True)
        read = (case for _, [case] in cases.by_row(scorer.check))
        checked = list(map(_without_earlier_calls, read, to_builtin(prompts)))
        results = await gather(checked, partial(_score_completion, scorer))
        rewards = _without_broken_groups(to_builtin(prompts), [each.score for each in results])
        if errors := [each.error for each in results if each.error]:
            unscored = f"{len(errors):,} of {len(results):,} completions could not be judged"
            withheld = f"{rewards.count(None):,} with the same prompts got no {self.__name__} reward"
            warn_all([f"{unscored}, so all {withheld}. {errors[0]}"])
        return rewards


class _BlockingReward(_Reward):
    __call__ = blocking(_Reward.rewards)


async def _reward_signature(prompts: Sequence[Any], completions: Sequence[Any], **columns: Any) -> None:
    """The signature that an awaited reward shows."""


class _AwaitedReward(_Reward):
    __call__ = _Reward.rewards
    # TRL 1.0 awaits a reward only if `inspect.iscoroutinefunction` holds. That takes any object with a function's
    # attributes, and Python 3.11 has no `markcoroutinefunction`.
    __code__ = _reward_signature.__code__
    __defaults__ = __kwdefaults__ = None
    __annotations__ = {}


def _without_broken_groups(prompts: Sequence[Any], scores: Rewards) -> Rewards:
    """Return the scores, with None for every completion of a prompt that has an unscored one.

    TRL adds None to other rewards as 0, and before 1.6 it did so even with no other. A lone None would then be the
    worst of its group. A whole group of them favours no completion.
    """
    broken = [prompt for prompt, score in zip(prompts, scores, strict=True) if score is None]
    return [None if prompt in broken else score for prompt, score in zip(prompts, scores, strict=True)]


def _as_rows(prompts: Sequence[Any], completions: Sequence[Any], columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return a row for each completion. One text serves for all rows, and an argument that is no list is no column."""
    for name, given in {"prompts": prompts, "completions": completions}.items():
        if isinstance(given, Mapping | set | frozenset):
            raise InputError(f"`{name}` must be a list, in the order of the rewards, not a {type(given).__name__}.")
    table = {"prompts": to_builtin(prompts), "completions": to_builtin(completions)}
    for name, given in columns.items():
        values = [given] * len(completions) if isinstance(given, str) else to_builtin(given)
        if isinstance(values, list | tuple) and name not in _TRAINER_ARGUMENTS:
            table[name] = values
    for name, values in table.items():
        if len(values) != len(completions):
            raise InputError(f"`{name}` has {len(values):,} values, and there are {len(completions):,} completions.")
    rows = [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]
    return [_with_conversation(row) for row in rows]


def _with_conversation(row: dict[str, Any]) -> dict[str, Any]:
    """Join a prompt and its completion if either is messages, so that their tool calls are in the trajectory."""
    prompt, completion = row["prompts"], row["completions"]
    if completion in (None, []):
        completion = ""
    if not is_conversation(prompt) and not is_conversation(completion):
        return row | {"completions": completion, "prompt_and_completion": None}
    asked = prompt if is_conversation(prompt) else [{"role": "user", "content": prompt}]
    answered = completion if is_conversation(completion) else [{"role": "assistant", "content": completion}]
    return row | {"prompts": None, "completions": None, "prompt_and_completion": [*asked, *answered]}


def _without_earlier_calls(case: Case, prompt: Any) -> Case:
    """Keep a prompt that has tool calls out of the trajectory, where they would count as the completion's."""
    if not (is_conversation(prompt) and is_conversation(case.trajectory) and makes_calls(prompt)):
        return case
    asked, answered = case.trajectory[: len(prompt)], case.trajectory[len(prompt) :]
    return replace(case, input=split_prompt(asked).input, trajectory=answered)


async def _score_completion(scorer: Scorer, case: Case) -> Result:
    """Score and record one completion. One that says nothing gets 0, whatever the metric would make of it."""
    question = ScoreQuestion(scorer.metric, case, scorer.threshold)
    zero = question.result(Score(0.0, SAID_NOTHING), scorer.judge_name)
    result = zero if Case(case.output).blank else await score_for_learning(scorer, case)
    if isinstance(result, Planned):
        return zero
    await record(ScoredCase(case, result))
    return result
