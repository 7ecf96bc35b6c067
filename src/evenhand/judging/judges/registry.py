"""Making a judge from whatever the user gave for one: a name, a file, a function, or a list of members."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.arguments import as_sequence, check_arguments
from evenhand.core.errors import InputError, SettingsError, unknown_name
from evenhand.core.settings import Settings, project_root
from evenhand.judging.judges.aligned import AlignedJudge
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.cascade import MARGIN, Cascade
from evenhand.judging.judges.model import DEFAULT_OPENAI_MODEL, ModelJudge, make_model
from evenhand.judging.judges.panel import Panel
from evenhand.judging.judges.saved import SUFFIX, read_judge
from evenhand.judging.judges.single import FunctionJudge
from evenhand.judging.judges.strategies import Strategy
from evenhand.llm.gateway import Model, current_run
from evenhand.llm.providers.vendors import VENDORS, split_name

NO_JUDGE = """\
No judge is set. Use {local}, which needs no key, or name one in pyproject.toml:

[tool.evenhand]
judge_model = "openai:MODEL"   # or anthropic:MODEL, gemini:MODEL, openrouter:MODEL, ollama:MODEL, local"""


class ConsensusJudge(Panel):
    """A panel of judges whose votes make one verdict. It scores, compares and ranks as any judge does.

    If some members fail, the verdict stands only if nothing that they could have said would change it.

    Args:
        judges: The members, as judges or their names. One that is given twice is sampled twice.
        strategy: How scores are combined: "majority_vote" (the lower median), "average", "weighted_average",
            "trimmed_mean", "unanimous" (the lowest) or "any_pass" (the highest). "borda_count" only ranks and compares.
        weights: For "weighted_average", a weight for each judge, in the same order.
        threshold: The panel's pass mark, from 0 to 1.
        trim_percent: For "trimmed_mean", the share of the scores to drop at each end, under 0.5.
        early_stop: Whether to ask the cheapest judges first, and stop once the rest could not change the verdict.
        name: What messages call the panel. Results always name its strategy and members.
    """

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
        rule = Strategy(name=strategy, weights=None if weights is None else tuple(weights), trim_percent=trim_percent)
        members = [resolve_judge(judge) for judge in judges]
        super().__init__(members, strategy=rule, threshold=threshold, early_stop=early_stop, name=name)


class CascadeJudge(Cascade):
    """Cheap judges that decide the clear cases, and a strong one that is asked only about the rest.

    The strong judge decides when the cheap ones fail, disagree, flip with the order of a pair, or score near the pass
    mark, or when a decision model is unsure. If it fails too, the case is unscored.

    With `agreement`, the cut is fitted to each job's rows instead, from a random sample that the strong judge is asked
    about. Wherever figures cannot be corrected from that sample, as for a single check, the strong judge decides alone.

    Args:
        cheap: One judge or a list of them, as judges or their names.
        strong: The judge of the doubtful cases.
        margin: A cheap score is doubtful if it is within this distance of the pass mark.
        threshold: The cascade's pass mark, from 0 to 1. By default it is the strong judge's.
        name: What messages call the cascade. Results always name its members.
        agreement: The share of a job's rows on which it must match the strong judge, with 95% confidence.
    """

    @check_arguments
    def __init__(
        self,
        cheap: JudgeLike | Sequence[JudgeLike],
        strong: JudgeLike,
        margin: float = MARGIN,
        threshold: float | None = None,
        name: str | None = None,
        *,
        agreement: float | None = None,
    ) -> None:
        members = [resolve_judge(judge) for judge in [*as_sequence(cheap), strong]]
        super().__init__(members, margin=margin, threshold=threshold, name=name, agreement=agreement)


def resolve_judge(judge: JudgeLike | None = None) -> Judge:
    """Return the judge that a name, file or function stands for, or for None the default one.

    A run makes each named judge once.
    """
    if isinstance(judge, Judge):
        return judge
    if callable(judge):
        return FunctionJudge(judge)
    run = current_run()
    if judge is None:
        judge = _default_name(run.settings)
    name = os.fspath(judge) if isinstance(judge, PathLike) else judge
    if not isinstance(name, str):
        raise InputError(f"A judge is a name, a judge object or a function, not {type(name).__name__}.")
    key = name
    if name.endswith(SUFFIX):
        with suppress(OSError):  # It may have been aligned again since it was last read.
            stat = _find_file(name).stat()
            key += f" {stat.st_mtime_ns} {stat.st_size}"
    if key not in run.judges:
        run.judges[key] = _from_name(name, run.settings, parents=())
    found: Judge = run.judges[key]
    return found


@check_arguments
def load_judge(path: str | PathLike[str], judge: JudgeLike | None = None) -> Judge:
    """Load an aligned judge from the file that `align_judge` or `evenhand align` saved.

    Args:
        path: The file.
        judge: The judge that was aligned. It is needed only if the file cannot name it, as when it has its own address.
    """
    base = None if judge is None else resolve_judge(judge)
    return _from_file(Path(path), current_run().settings, parents=(), base=base)


def resolve_model(model: JudgeLike | None = None) -> Model:
    """Return the one model that a judge or its name stands for, for a job that needs a model to write."""
    found = resolve_judge(model)
    if not isinstance(found, ModelJudge):
        raise InputError(f"This job needs one model, and {found.name} is not one.")
    found.model.check_writes()
    return found.model


def has_default_judge() -> bool:
    """Return whether the settings or a key give a judge for a job that names none."""
    return bool(current_run().settings.judge_model or os.environ.get("OPENAI_API_KEY"))


def judge_files(names: Sequence[str], settings: Settings) -> list[Path]:
    """Return the files of the aligned judges that some names stand for, or with no name the default judge."""
    reached = list(names or filter(None, [settings.judge_model]))
    for name in reached:  # It grows by the members of each named judge.
        if table := settings.judges.get(name):
            members = (table.model, table.strong, *(table.judges or ()), *as_sequence(table.cheap or ()))
            reached += [each for each in members if each and each not in reached]
    return [_find_file(name) for name in reached if name.endswith(SUFFIX)]


def _default_name(settings: Settings) -> str:
    if settings.judge_model:
        return settings.judge_model
    if os.environ.get("OPENAI_API_KEY"):
        return f"openai:{DEFAULT_OPENAI_MODEL}"
    raise SettingsError(NO_JUDGE.format(local=as_typed("--judge local", 'judge="local"')))


def _from_name(name: str, settings: Settings, parents: tuple[str, ...]) -> Judge:
    """Make the judge that a name stands for. `parents` are the names of the judges that it is being made for."""
    if name in settings.judges:
        table = settings.judges[name].model_dump(exclude_none=True)
        parents = _add_parent(name, parents)
        try:
            judge = _from_table(table, settings, parents, name)
        except (InputError, SettingsError) as error:
            raise SettingsError(f"[tool.evenhand.judges.{name}]: {error}") from None
    else:
        judge = _from_table({"model": name}, settings, parents)
    judge.made_from = name
    return judge


def _from_name_or_table(given: str | dict[str, Any], settings: Settings, parents: tuple[str, ...]) -> Judge:
    if isinstance(given, str):
        return _from_name(given, settings, parents)
    return _from_table(given, settings, parents)


def _from_table(table: dict[str, Any], settings: Settings, parents: tuple[str, ...], name: str | None = None) -> Judge:
    """Make a panel, a cascade, a model or an aligned judge from a table like those in the settings."""
    if "judges" in table:
        judges = [_from_name_or_table(each, settings, parents) for each in table["judges"]]
        return _construct(ConsensusJudge, table | {"judges": judges, "name": name})
    if "strong" in table:
        cheap = [_from_name_or_table(each, settings, parents) for each in as_sequence(table["cheap"])]
        strong = _from_name_or_table(table["strong"], settings, parents)
        return _construct(CascadeJudge, table | {"cheap": cheap, "strong": strong, "name": name})
    options = dict(table)
    model, threshold = options.pop("model"), options.pop("threshold", None)
    if not model.endswith(SUFFIX):
        judge = _from_model_name(model, options, settings)
    elif options:
        raise SettingsError(f"{min(options)} does not apply to an aligned judge, which keeps the options that it had.")
    else:
        judge = _from_file(_find_file(model), settings, _add_parent(model, parents))
    if threshold is not None:
        judge.threshold = threshold
    return judge


def _from_file(path: Path, settings: Settings, parents: tuple[str, ...], base: Judge | None = None) -> Judge:
    saved = read_judge(path)
    if base is None:
        if saved.recipe is None:
            raise InputError(
                f"{path} was aligned with {saved.models}, which was set up in Python in a way that a file must not "
                "hold. Give that judge to load_judge(path, judge=...), or define it in the settings and put its name "
                'as "judge" in the file.'
            )
        try:
            base = _from_name_or_table(saved.recipe, settings, parents)
        except (InputError, SettingsError) as error:
            raise SettingsError(f"{path}: {error}") from None
    return AlignedJudge(base, subject=saved.question, learnt=saved.learnt, models=saved.models, origin=str(path))


def _from_model_name(name: str, options: dict[str, Any], settings: Settings) -> Judge:
    vendor, model = split_name(name)
    has_address = "base_url" in options or "azure_endpoint" in options
    if vendor is None and not has_address:
        nearest = unknown_name("judge", name, [*settings.judges, "local"])
        prefixes = ", ".join(f"{each}:MODEL" for each in VENDORS)
        raise SettingsError(f"{nearest} For another model, name its provider: {prefixes}.")
    return ModelJudge(make_model(vendor or "openai", model, options))


def _construct(kind: Callable[..., Judge], options: dict[str, Any]) -> Judge:
    if unknown := options.keys() - inspect.signature(kind).parameters.keys():
        raise SettingsError(f"{min(unknown)} does not apply to a {kind.__name__}.")
    return kind(**options)


def _add_parent(name: str, parents: tuple[str, ...]) -> tuple[str, ...]:
    if name in parents:
        raise SettingsError(f"The judge {name!r} contains itself: {' > '.join((*parents, name))}.")
    return (*parents, name)


def _find_file(name: str) -> Path:
    """Return a judge's file from the current folder or else, as the settings mean it, from the project's."""
    in_project = project_root(Path.cwd()) / name
    # Unlike `Path.exists`, this does not raise for a name that is too long.
    if os.path.exists(in_project) and not os.path.exists(name):  # noqa: PTH110
        return in_project
    return Path(name)
