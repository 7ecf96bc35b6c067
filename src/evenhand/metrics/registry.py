"""A metric from whatever the user gave for one."""

from collections.abc import Callable, Mapping
from typing import Any

from evenhand.core.errors import InputError, SettingsError, unknown
from evenhand.metrics.base import JudgedMetric, Metric
from evenhand.metrics.claims import Faithfulness, Hallucination
from evenhand.metrics.computed import ExactMatch, FunctionMetric
from evenhand.metrics.quality import AnswerCorrectness, AnswerRelevance, Summarization, TrajectoryGoalCompletion

MetricLike = str | Metric | Callable[..., Any]

JUDGED: dict[str, JudgedMetric] = {
    metric.name: metric
    for metric in (
        Hallucination(),
        Faithfulness(),
        AnswerRelevance(),
        AnswerCorrectness(),
        Summarization(),
        TrajectoryGoalCompletion(),
    )
}
BUILT_IN: dict[str, Metric] = {**JUDGED, ExactMatch.name: ExactMatch()}


def get_metric(name: str) -> JudgedMetric:
    """A built-in metric, to read its `prompt` or to change it with `with_prompt`."""
    if name not in JUDGED:
        raise InputError(unknown("metric with a prompt", name, JUDGED))
    return JUDGED[name]


def resolve_metric(metric: MetricLike, prompts: Mapping[str, str]) -> Metric:
    """`prompts` is the setting of that name, and rewords the metrics that are given by name."""
    if isinstance(metric, Metric):
        return metric
    if callable(metric):
        return FunctionMetric(metric)
    for name in prompts:
        if name not in JUDGED:
            raise SettingsError(f"[tool.evenhand.prompts]: {unknown('metric', name, JUDGED)}")
    if not isinstance(metric, str) or metric not in BUILT_IN:
        raise InputError(unknown("metric", metric, BUILT_IN))
    return JUDGED[metric].with_prompt(prompts[metric]) if metric in prompts else BUILT_IN[metric]
