"""Targets from whatever the user gave for them."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.arguments import as_sequence
from evenhand.core.credentials import Address
from evenhand.core.errors import InputError, SettingsError
from evenhand.jobs.targets.base import Target
from evenhand.jobs.targets.functions.folders import PythonTarget, workplace_of
from evenhand.jobs.targets.functions.importing import file_in, import_reference
from evenhand.jobs.targets.functions.process import ProcessTarget
from evenhand.jobs.targets.functions.target import ObjectTarget
from evenhand.jobs.targets.models import ModelTarget, PromptedModel
from evenhand.jobs.targets.recorded import recorded_target
from evenhand.jobs.targets.services.description import HttpTarget, is_url
from evenhand.judging.judges.base import Judge
from evenhand.llm.gateway import current_run
from evenhand.llm.providers.vendors import split_name

TargetLike = str | Callable[..., Any] | Judge | ModelTarget | HttpTarget | PythonTarget
"""`module:function`, `file.py:function`, a URL, a model's name or `run:ID`; or the function, model or service."""
Targets = Mapping[str, TargetLike | Target] | Sequence[TargetLike | Target] | TargetLike


def resolve_targets(given: Targets) -> list[Target]:
    """Return the targets that a job was given. No function is imported yet, and no service is called."""
    if isinstance(given, Mapping):
        return named_targets(list(given.items()))
    return named_targets([(name_of(each), each) for each in as_sequence(given)])


def named_targets(given: Sequence[tuple[str, Any]]) -> list[Target]:
    """Return a target for each name and description, or raise `InputError` if two names are the same."""
    names = [name for name, _ in given]
    if not given or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError("`targets` must hold at least one target, and the name of each must be text.")
    if len(set(names)) < len(names):
        example = as_typed("--target old=...", 'targets={"old": ...}')
        raise InputError(f"Two targets are both called {max(names, key=names.count)!r}. Name each, as in {example}.")
    files = {file for _, each in given if isinstance(each, str) and (file := file_in(each))}
    return [_resolve(name, each, files) for name, each in given]


def name_of(target: object) -> str:
    """Return the name of a target that was given none."""
    match target:
        case ModelTarget():
            return name_of(target.model)
        case PythonTarget():
            return name_of(target.function)
        case HttpTarget():
            return _name_of_url(target.url)
        case Target() | Judge():
            return target.name
        case str() if is_url(target):
            return _name_of_url(target)
        case str():
            file = file_in(target)
            return f"{file.stem}:{target.rpartition(':')[2]}" if file else target
    return getattr(target, "__name__", type(target).__name__).strip("<>")


def is_model(name: str) -> bool:
    """Return whether a text names a model or one of the user's judges."""
    if is_url(name) or file_in(name):
        return False
    return name in current_run().settings.judges or split_name(name)[0] is not None


def _name_of_url(url: str) -> str:
    """Return a URL as it was written, without its scheme or any part that may hold a key."""
    without_query = url.strip().partition("?")[0]
    try:
        return Address.of(without_query).shown.partition("://")[2]
    except SettingsError:  # A variable stands for its start or its port.
        return without_query.rpartition("@")[2].split("://")[-1]


def _has_own_process(reference: str) -> bool:
    is_other = reference.startswith(("run:", "__main__:")) or is_url(reference) or is_model(reference)
    return ":" in reference and not is_other


def _resolve(name: str, target: Any, files: set[Path]) -> Target:
    match target:
        case Target():
            return target
        case ModelTarget():
            return PromptedModel(name, target)
        case PythonTarget(function=reference):
            if not _has_own_process(reference):
                raise InputError(f"The target {name} has a folder, so it must be module:function or file.py:function.")
            return ProcessTarget(name, reference, workplace_of(file_in(reference), target.folder, files))
        case Judge():
            return PromptedModel(name, ModelTarget(target))
        case HttpTarget():
            from evenhand.jobs.targets.services.target import ServiceTarget  # Its HTTP client is slow to import.

            return ServiceTarget(name, target)
        case str() if is_url(target):
            return _resolve(name, HttpTarget(target), files)
        case str() if target.startswith("run:"):
            return recorded_target(name, target.removeprefix("run:"))
        case str() if is_model(target):
            return PromptedModel(name, ModelTarget(target))
        case str() if target.startswith("__main__:"):  # No other process could import the running script.
            return ObjectTarget(name, import_reference(target, "target"))
        case str() if ":" in target:
            return ProcessTarget(name, target, workplace_of(file_in(target), None, files))
        case _ if callable(target):
            return ObjectTarget(name, target)
    raise InputError(
        f"The target {name} is not a function or a model. Give module:function, file.py:function, a URL with its "
        "http:// or https://, run:ID, or a model with its provider, such as openai:MODEL."
    )
