"""A judge from its name. A name can stand for a panel or a cascade, whose members can be names in turn."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand.core.arguments import as_sequence, check_arguments
from evenhand.core.errors import InputError, SettingsError, unknown_name
from evenhand.core.settings import Settings, project_root
from evenhand.judging.judges.aligned import AlignedJudge
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.cascade import Cascade
from evenhand.judging.judges.model import DEFAULT_OPENAI_MODEL, ModelJudge, make_model
from evenhand.judging.judges.panel import Panel
from evenhand.judging.judges.saved import SUFFIX, read_judge
from evenhand.judging.judges.single import FunctionJudge
from evenhand.judging.judges.strategies import Strategy
from evenhand.llm.gateway import Model, current_run
from evenhand.llm.providers.vendors import VENDORS, split_name

NO_JUDGE = """\
No judge is set. Use --judge local (in Python, judge="local"), which needs no key, or name one in pyproject.toml:

[tool.evenhand]
judge_model = "openai:MODEL"   # or anthropic:MODEL, gemini:MODEL, openrouter:MODEL, ollama:MODEL, local"""


class ConsensusJudge(Panel):
    """Several judges, or their names, and a strategy. With `early_stop`, the cheapest are asked until it is settled."""

    @check_arguments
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
        for argument, given in {"judges": judges, "weights": weights}.items():
            if isinstance(given, Mapping) or (weights is not None and isinstance(given, set | frozenset)):
                raise InputError(
                    f"`{argument}` must be a list, not a {type(given).__name__}. "
                    "Give the judges in one list, and any weights in another, in the same order."
                )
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

    @check_arguments
    def __init__(
        self,
        cheap: JudgeLike | Sequence[JudgeLike],
        strong: JudgeLike,
        margin: float = 0.1,
        threshold: float | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(list(map(resolve_judge, [*as_sequence(cheap), strong])), margin, threshold, name)


def resolve_judge(judge: JudgeLike | None = None) -> Judge:
    """None is the default judge."""
    if isinstance(judge, Judge):
        return judge
    if callable(judge):
        return FunctionJudge(judge)
    run = current_run()
    name = _default_name(run.settings) if judge is None else os.fspath(judge) if isinstance(judge, PathLike) else judge
    if not isinstance(name, str):
        raise InputError(f"A judge is a name, a judge object or a function, not {type(name).__name__}.")
    key = name
    if name.endswith(SUFFIX):
        with suppress(OSError):  # It may have been aligned again since it was last read.
            key += f" {(stat := _path(name).stat()).st_mtime_ns} {stat.st_size}"
    if key not in run.judges:
        run.judges[key] = _named(name, run.settings, ())
    found: Judge = run.judges[key]
    return found


@check_arguments
def load_judge(path: str | PathLike[str], judge: JudgeLike | None = None) -> Judge:
    """The aligned judge in a file. `judge` is the one that was aligned, where the file cannot name it."""
    return _loaded(Path(path), current_run().settings, (), None if judge is None else resolve_judge(judge))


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
    if name in settings.judges:
        within = _entering(name, within)
        try:
            judge = _made(settings.judges[name].model_dump(exclude_none=True), settings, within, name)
        except (InputError, SettingsError) as error:
            raise SettingsError(f"[tool.evenhand.judges.{name}]: {error}") from None
    else:
        judge = _made({"model": name}, settings, within)
    judge.made_from = name
    return judge


def _made(given: str | dict[str, Any], settings: Settings, within: tuple[str, ...], name: str | None = None) -> Judge:
    """From a name, or from a table such as those in the settings."""
    if isinstance(given, str):
        return _named(given, settings, within)

    def member(each: str | dict[str, Any]) -> Judge:
        return _made(each, settings, within)

    if "judges" in given:
        return _build(ConsensusJudge, given | {"judges": list(map(member, given["judges"])), "name": name})
    if "strong" in given:
        members = {"cheap": list(map(member, as_sequence(given["cheap"]))), "strong": member(given["strong"])}
        return _build(CascadeJudge, given | members | {"name": name})
    model, threshold = given.pop("model"), given.pop("threshold", None)
    if not model.endswith(SUFFIX):
        judge = _model(model, given, settings)
    elif given:
        raise SettingsError(f"{min(given)} does not apply to an aligned judge, which keeps the options that it had.")
    else:
        judge = _loaded(_path(model), settings, _entering(model, within))
    if threshold is not None:
        judge.threshold = threshold
    return judge


def _entering(name: str, within: tuple[str, ...]) -> tuple[str, ...]:
    if name in within:
        raise SettingsError(f"The judge {name!r} contains itself: {' > '.join((*within, name))}.")
    return (*within, name)


def _path(name: str) -> Path:
    """One in the settings is meant from the project's folder, wherever the command is run."""
    in_project = project_root(Path.cwd()) / name
    return in_project if os.path.exists(in_project) and not os.path.exists(name) else Path(name)  # noqa: PTH110


def _loaded(path: Path, settings: Settings, within: tuple[str, ...], base: Judge | None = None) -> Judge:
    saved = read_judge(path)
    if base is None and saved.recipe is None:
        raise InputError(
            f"{path} was aligned with {saved.models}, which was set up in Python in a way that a file must not hold. "
            'Give that judge to load_judge(path, judge=...), or define it in the settings and put its name as "judge" '
            "in the file."
        )
    try:
        base = base or _made(saved.recipe or "", settings, within)
    except (InputError, SettingsError) as error:
        raise SettingsError(f"{path}: {error}") from None
    return AlignedJudge(base, saved.question, saved.learnt, saved.models, str(path))


def _model(name: str, options: dict[str, Any], settings: Settings) -> Judge:
    vendor, model = split_name(name)
    if vendor is None and not options.keys() & {"base_url", "azure_endpoint"}:
        nearest = unknown_name("judge", name, [*settings.judges, "local"])
        prefixes = ", ".join(f"{each}:MODEL" for each in VENDORS)
        raise SettingsError(f"{nearest} For another model, name its provider: {prefixes}.")
    return ModelJudge(make_model(vendor or "openai", model, options))


def _build(kind: Callable[..., Judge], options: dict[str, Any]) -> Judge:
    if stray := options.keys() - inspect.signature(kind).parameters.keys():
        raise SettingsError(f"{min(stray)} does not apply to a {kind.__name__}.")
    return kind(**options)
