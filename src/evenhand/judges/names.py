"""A judge from its name."""

import inspect
import os
import re
from collections.abc import Callable
from typing import Any

from evenhand.config.settings import JudgeSettings, Settings
from evenhand.core.errors import InputError, SettingsError, unknown
from evenhand.gateway import current_run
from evenhand.judges.base import Judge, JudgeLike
from evenhand.judges.hosted import DEFAULT_OPENAI_MODEL, AnthropicJudge, GeminiJudge, OpenAIJudge
from evenhand.judges.local import LocalJudge
from evenhand.judges.model import ModelJudge
from evenhand.judges.panel import ConsensusJudge
from evenhand.judges.single import FunctionJudge

_VENDORS: dict[str, type[ModelJudge]] = {
    "openai": OpenAIJudge,
    "azure": OpenAIJudge,
    "anthropic": AnthropicJudge,
    "gemini": GeminiJudge,
    "local": LocalJudge,
}
_PLAIN_IDS = {"openai": r"gpt-(?!oss)|chatgpt-|o\d(-|$)|ft:gpt-", "anthropic": "claude-", "gemini": "gemini-"}

NO_JUDGE = """\
No judge is set. Use --judge local (in Python, judge="local"), which needs no key, or name one in pyproject.toml:

[tool.evenhand]
judge_model = "openai:MODEL"   # or anthropic:MODEL, gemini:MODEL, local"""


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


def resolve_model(model: JudgeLike | None = None) -> ModelJudge:
    """For jobs that need one model to write or to answer their own questions."""
    found = resolve_judge(model)
    if not isinstance(found, ModelJudge):
        raise InputError(f"This job needs one model, and {found.name} is not one.")
    return found


def _default_name(settings: Settings) -> str:
    if settings.judge_model:
        return settings.judge_model
    if os.environ.get("OPENAI_API_KEY"):
        return f"openai:{DEFAULT_OPENAI_MODEL}"
    raise SettingsError(NO_JUDGE)


def _named(name: str, settings: Settings, within: tuple[str, ...]) -> Judge:
    spec = settings.judges.get(name)
    if spec is None:
        return _model(name, JudgeSettings(model=name), settings)
    if name in within:
        raise SettingsError(f"The judge {name!r} contains itself: {' > '.join((*within, name))}.")

    def members(names: list[str] | str) -> list[Judge]:
        return [_named(each, settings, (*within, name)) for each in ([names] if isinstance(names, str) else names)]

    options = spec.model_dump(exclude_none=True) | {"name": name}
    try:
        if spec.judges is not None:
            return _build(ConsensusJudge, options | {"judges": members(spec.judges)})
        if spec.cheap is not None and spec.strong is not None:
            from evenhand.judges.cascade import CascadeJudge

            return _build(CascadeJudge, options | {"cheap": members(spec.cheap), "strong": members(spec.strong)[0]})
        return _model(spec.model or name, spec, settings)
    except (InputError, SettingsError) as error:
        raise SettingsError(f"[tool.evenhand.judges.{name}]: {error}") from None


def _model(name: str, spec: JudgeSettings, settings: Settings) -> Judge:
    vendor, _, model = name.partition(":")
    if vendor not in _VENDORS or not (model or vendor == "local"):
        model = name
        plain = [vendor for vendor, pattern in _PLAIN_IDS.items() if re.match(pattern, name)]
        if not plain and not spec.base_url and not spec.azure_endpoint:
            nearest = unknown("judge", name, [*settings.judges, "local"])
            raise SettingsError(
                f"{nearest} For another model, name its provider: {', '.join(f'{each}:MODEL' for each in _VENDORS)}."
            )
        vendor = plain[0] if plain else "openai"
    options = spec.model_dump(exclude_none=True) | {"model": model or None}
    if vendor == "azure":
        options.setdefault("azure_endpoint", "")
    options.pop("threshold", None)
    judge = _build(_VENDORS[vendor], options)
    judge.threshold = spec.threshold
    return judge


def _build(kind: Callable[..., Judge], options: dict[str, Any]) -> Judge:
    if stray := options.keys() - inspect.signature(kind).parameters.keys():
        raise SettingsError(f"{min(stray)} does not apply to a {kind.__name__}.")
    return kind(**options)
