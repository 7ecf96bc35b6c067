"""A judge from its name. A name can stand for a panel or a cascade, whose members can be names in turn."""

import inspect
import os
from collections.abc import Callable, Sequence
from typing import Any

from evenhand.config.settings import Settings
from evenhand.core.arguments import checked, one_or_more
from evenhand.core.errors import InputError, SettingsError, unknown
from evenhand.gateway import Model, current_run
from evenhand.judges.base import Judge, JudgeLike
from evenhand.judges.cascade import Cascade
from evenhand.judges.model import DEFAULT_OPENAI_MODEL, ModelJudge, make_model
from evenhand.judges.panel import Panel
from evenhand.judges.single import FunctionJudge
from evenhand.judges.strategies import Strategy
from evenhand.providers.vendors import VENDORS, split_name

NO_JUDGE = """\
No judge is set. Use --judge local (in Python, judge="local"), which needs no key, or name one in pyproject.toml:

[tool.evenhand]
judge_model = "openai:MODEL"   # or anthropic:MODEL, gemini:MODEL, openrouter:MODEL, ollama:MODEL, local"""


class ConsensusJudge(Panel):
    """Several judges, or their names, and a strategy. With `early_stop`, the cheapest are asked until it is settled."""

    @checked
    def __init__(
        self,
        judges: Sequence[JudgeLike],
        strategy: str = "majority_vote",
        weights: Sequence[float] | None = None,
        threshold: float | None = None,
        trim_percent: float = 0.1,
        early_stop: bool = False,
        name: str | None = None,
    ) -> None:
        if not len(judges):
            raise InputError("A panel needs a list of at least one judge.")
        if weights is not None and len(weights) != len(judges):
            raise InputError(f"There are {len(judges)} judges but {len(weights)} weights.")
        rule = Strategy(strategy, None if weights is None else tuple(weights), trim_percent)
        super().__init__(list(map(resolve_judge, judges)), rule, threshold, early_stop, name)


class CascadeJudge(Cascade):
    """`cheap` is one judge or several. `strong` decides only when they fail, disagree, flip with the order of a pair,
    or score within `margin` of the threshold. If it then fails too, the case is unscored.
    """

    @checked
    def __init__(
        self,
        cheap: JudgeLike | Sequence[JudgeLike],
        strong: JudgeLike,
        margin: float = 0.1,
        threshold: float | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(list(map(resolve_judge, [*one_or_more(cheap), strong])), margin, threshold, name)


def resolve_judge(judge: JudgeLike | None = None) -> Judge:
    """None is the default judge."""
    if isinstance(judge, Judge):
        return judge
    if callable(judge):
        return FunctionJudge(judge)
    run = current_run()
    name = _default_name(run.settings) if judge is None else judge
    if not isinstance(name, str):
        raise InputError(f"A judge is a name, a judge object or a function, not {type(name).__name__}.")
    if name not in run.judges:
        run.judges[name] = _named(name, run.settings, ())
    found: Judge = run.judges[name]
    return found


def resolve_model(model: JudgeLike | None = None) -> Model:
    """For jobs that need one model to write."""
    found = resolve_judge(model)
    if not isinstance(found, ModelJudge):
        raise InputError(f"This job needs one model, and {found.name} is not one.")
    return found.model


def _default_name(settings: Settings) -> str:
    if settings.judge_model:
        return settings.judge_model
    if os.environ.get("OPENAI_API_KEY"):
        return f"openai:{DEFAULT_OPENAI_MODEL}"
    raise SettingsError(NO_JUDGE)


def _named(name: str, settings: Settings, within: tuple[str, ...]) -> Judge:
    if name not in settings.judges:
        return _model(name, {}, settings)
    if name in within:
        raise SettingsError(f"The judge {name!r} contains itself: {' > '.join((*within, name))}.")

    def member(each: str) -> Judge:
        return _named(each, settings, (*within, name))

    given = settings.judges[name].model_dump(exclude_none=True)
    try:
        if "model" in given:
            return _model(given.pop("model"), given, settings)
        if "judges" in given:
            return _build(ConsensusJudge, given | {"judges": list(map(member, given["judges"])), "name": name})
        members = {"cheap": list(map(member, one_or_more(given["cheap"]))), "strong": member(given["strong"])}
        return _build(CascadeJudge, given | members | {"name": name})
    except (InputError, SettingsError) as error:
        raise SettingsError(f"[tool.evenhand.judges.{name}]: {error}") from None


def _model(name: str, options: dict[str, Any], settings: Settings) -> Judge:
    vendor, model = split_name(name)
    if vendor is None and not options.keys() & {"base_url", "azure_endpoint"}:
        nearest = unknown("judge", name, [*settings.judges, "local"])
        prefixes = ", ".join(f"{each}:MODEL" for each in VENDORS)
        raise SettingsError(f"{nearest} For another model, name its provider: {prefixes}.")
    threshold = options.pop("threshold", None)
    judge = ModelJudge(make_model(vendor or "openai", model, options))
    judge.threshold = threshold
    return judge


def _build(kind: Callable[..., Judge], options: dict[str, Any]) -> Judge:
    if stray := options.keys() - inspect.signature(kind).parameters.keys():
        raise SettingsError(f"{min(stray)} does not apply to a {kind.__name__}.")
    return kind(**options)
