"""The built-in metrics by name, and making a metric from whatever the user gave for one."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, SettingsError, unknown_name
from evenhand.judging.checklists.checklist import Checklist
from evenhand.judging.metrics.base import JudgedMetric, Metric
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.judging.metrics.claims import Faithfulness, Hallucination
from evenhand.judging.metrics.computed import ExactMatch, FunctionMetric
from evenhand.judging.metrics.quality import AnswerCorrectness, AnswerRelevance, Summarization, TrajectoryGoalCompletion
from evenhand.judging.metrics.retrieval import ContextPrecision, ContextRecall
from evenhand.judging.metrics.tools import ToolCorrectness

MetricLike = str | Metric | Checklist | Callable[..., Any]
"""A metric, the name of a built-in one, a checklist, or a function."""

JUDGED: dict[str, JudgedMetric] = {
    metric.name: metric
    for metric in (
        Hallucination(),
        Faithfulness(),
        ContextPrecision(),
        ContextRecall(),
        AnswerRelevance(),
        AnswerCorrectness(),
        Summarization(),
        TrajectoryGoalCompletion(),
    )
}
BUILT_IN: dict[str, Metric] = {
    metric.name: metric
    for metric in (
        *JUDGED.values(),
        ExactMatch(),
        ToolCorrectness(),
        ToolCorrectness(ordered=True),
        ToolCorrectness(allow_extra=True),
        ChecklistMetric(),
    )
}


@check_arguments
def get_metric(name: str) -> JudgedMetric:
    """Return a built-in metric that has a prompt, to read its `prompt` or to reword it with `with_prompt`.

    Args:
        name: The metric's name, such as "faithfulness".
    """
    if name not in JUDGED:
        raise InputError(unknown_name("metric with a prompt", name, JUDGED))
    return JUDGED[name]


def resolve_metric(metric: MetricLike, prompts: Mapping[str, str]) -> Metric:
    """Return the metric that a name, a checklist or a function stands for.

    `prompts` is the setting of that name. It rewords only the metrics that are given by name.
    """
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, Checklist):
        return ChecklistMetric(metric)
    if callable(metric):
        return FunctionMetric(metric)
    for name in prompts:
        if name not in JUDGED:
            raise SettingsError(f"[tool.evenhand.prompts]: {unknown_name('metric', name, JUDGED)}")
    if not isinstance(metric, str) or metric not in BUILT_IN:
        raise InputError(unknown_name("metric", metric, BUILT_IN))
    return JUDGED[metric].with_prompt(prompts[metric]) if metric in prompts else BUILT_IN[metric]


def with_distinct_names(metrics: Sequence[Metric]) -> list[Metric]:
    """Return the metrics with a number after each name that repeats, because results go by their metric's name.

    Two rubrics can start alike, and all lambdas share a name. The very same metric twice is an error.
    """
    named: dict[str, Metric] = {}
    for place, metric in enumerate(metrics):
        namesakes = [earlier for earlier in metrics[:place] if earlier.name == metric.name]
        if any(earlier.version == metric.version for earlier in namesakes):
            raise InputError(f"Two metrics are both called {metric.name!r}, and have one version. Rename one.")
        if namesakes:
            metric = copy(metric)
            metric.name = f"{metric.name} #{len(namesakes) + 1}"
        named[metric.name] = metric
    return list(named.values())
