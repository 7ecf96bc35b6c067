"""Targets from whatever the user gave for them."""

import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from importlib.util import module_from_spec, spec_from_file_location
from itertools import combinations
from pathlib import Path
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.arguments import as_sequence
from evenhand.core.errors import InputError
from evenhand.core.text import fingerprint, listed
from evenhand.jobs.targets.base import Target
from evenhand.jobs.targets.functions import FunctionTarget, explained
from evenhand.jobs.targets.models import ModelTarget, PromptedModel
from evenhand.jobs.targets.recorded import Recorded, outputs_of_run
from evenhand.judging.judges.base import Judge
from evenhand.llm.gateway import current_run
from evenhand.llm.providers.vendors import split_name

TargetLike = str | Callable[..., Any] | Judge | ModelTarget
"""`module:function`, `file.py:function`, a model's name or `run:ID`; or the function or the model itself."""
Targets = Mapping[str, TargetLike] | Sequence[TargetLike | Target] | TargetLike


def resolve_targets(given: Targets) -> list[Target]:
    if isinstance(given, Mapping):
        return named_targets(list(given.items()))
    return named_targets([(name_of(each), each) for each in as_sequence(given)])


def named_targets(given: Sequence[tuple[str, Any]]) -> list[Target]:
    names = [name for name, _ in given]
    if not given or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError("`targets` must hold at least one target, and the name of each must be text.")
    if len(set(names)) < len(names):
        example = as_typed("--target old=...", 'targets={"old": ...}')
        raise InputError(f"Two targets are both called {max(names, key=names.count)!r}. Name each, as in {example}.")
    _check_folders({file.parent for _, each in given if (file := _file_in(each))})
    return [_resolve(name, each) for name, each in given]


def name_of(target: object) -> str:
    if isinstance(target, ModelTarget):
        return name_of(target.model)
    if isinstance(target, str):
        return f"{file.stem}:{target.rpartition(':')[2]}" if (file := _file_in(target)) else target
    if isinstance(target, Target | Judge):
        return target.name
    return getattr(target, "__name__", type(target).__name__).strip("<>")


def is_model(name: str) -> bool:
    return name in current_run().settings.judges or (split_name(name)[0] is not None and not _file_in(name))


def _resolve(name: str, target: Any) -> Target:
    match target:
        case Target():
            return target
        case ModelTarget():
            return PromptedModel(name, target)
        case Judge():
            return PromptedModel(name, ModelTarget(target))
        case str() if target.startswith("run:"):
            return Recorded(name, outputs_of_run(target.removeprefix("run:")))
        case str() if is_model(target):
            return PromptedModel(name, ModelTarget(target))
        case str() if ":" in target:
            target = _imported(target)
    if not callable(target):
        raise InputError(
            f"The target {name} is not a function or a model. Give module:function, file.py:function, run:ID, "
            "or a model with its provider, such as openai:MODEL."
        )
    return FunctionTarget(name, target)


def _imported(reference: str) -> Any:
    file = _file_in(reference)
    for folder in map(str, [Path.cwd(), *([file.parent] if file else [])]):
        if folder not in sys.path:
            sys.path.insert(0, folder)
    try:
        if file is None:
            return pkgutil.resolve_name(reference)
        return reduce(getattr, reference.rpartition(":")[2].split("."), _module_at(file))
    except (Exception, SystemExit) as error:
        raise InputError(f"The target {reference} cannot be imported. {explained(error)}") from None


def _module_at(file: Path) -> Any:
    name = f"{file.stem}_{fingerprint(file)}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = module = module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _file_in(target: object) -> Path | None:
    path = target.rpartition(":")[0] if isinstance(target, str) else ""
    return Path(path).resolve() if path.endswith(".py") else None


def _check_folders(folders: set[Path]) -> None:
    """Python keeps one module of each name, so two copies of an app would both run the first one's helpers."""
    modules = {folder: {each.stem for each in folder.glob("*.py")} for folder in folders}
    for folder, own in modules.items():
        own |= {each.parent.name for each in folder.glob("*/*.py")}
    for first, second in combinations(sorted(folders), 2):
        if len(shared := modules[first] & modules[second] - {"__init__"}) > 1:
            scoring = as_typed("`evenhand score --target`", "score_file(targets=...)")
            raise InputError(
                f"{first} and {second} both hold {listed(sorted(shared))}, and one process can import only one of "
                f"each. Run {scoring} on one of them first, and then give it here as run:ID."
            )
