"""Listing the arguments that a function takes through `**options`, so that `help` and `inspect` show them all."""

import ast
import inspect
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, Unpack, get_args, get_origin

_INDENT = "    "
_ARGS_SECTION = re.compile(r"^Args:\n(?:[ ]+\S.*(?:\n|$))*", re.MULTILINE)


class _NotGiven:
    """The default that is shown for a key of a `TypedDict`, which has none of its own."""

    def __repr__(self) -> str:
        return "..."


@dataclass(frozen=True, kw_only=True)
class KeywordArgument:
    """One of the names that a function's `**options` accepts."""

    name: str
    annotation: Any
    description: str
    default: Any


def spell_out_options(function: Callable[..., Any]) -> None:
    """List the keys of a function's `**options: Unpack[SomeOptions]`, if it has that, in its signature and docstring.

    Each key is described by the docstring that follows it in the `TypedDict`.
    """
    if not inspect.isfunction(function):
        return
    for parameter in inspect.signature(function).parameters.values():
        if get_origin(parameter.annotation) is Unpack:
            [options] = get_args(parameter.annotation)
            list_keywords(function, _keywords_of(options))


def list_keywords(function: Callable[..., Any], keywords: Sequence[KeywordArgument]) -> None:
    """Put these arguments in place of the `**` parameter in a function's signature, and add them under its `Args:`."""
    signature = inspect.signature(function)
    named = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    added = [
        inspect.Parameter(each.name, inspect.Parameter.KEYWORD_ONLY, default=each.default, annotation=each.annotation)
        for each in keywords
    ]
    function.__signature__ = signature.replace(parameters=[*named, *added])  # type: ignore[attr-defined]
    function.__doc__ = _with_entries(inspect.cleandoc(function.__doc__ or ""), keywords)


def _with_entries(doc: str, keywords: Sequence[KeywordArgument]) -> str:
    """Return the docstring with an entry for each keyword that lacks one, in place of any entry for `**options`."""
    if not _ARGS_SECTION.search(doc):
        doc += "\n\nArgs:\n"

    def extended(section: re.Match[str]) -> str:
        kept = re.sub(rf"^{_INDENT}\*\*\w+:.*\n(?:{_INDENT} .*\n)*", "", section[0].rstrip() + "\n", flags=re.MULTILINE)
        missing = [each for each in keywords if f"\n{_INDENT}{each.name}:" not in kept]
        return kept + "".join(_entry(each) for each in missing)

    return _ARGS_SECTION.sub(extended, doc, count=1).strip()


def _entry(keyword: KeywordArgument) -> str:
    text = f"{keyword.name}: {keyword.description}"
    return textwrap.fill(text, 116, initial_indent=_INDENT, subsequent_indent=2 * _INDENT) + "\n"


@cache
def _keywords_of(options: type) -> list[KeywordArgument]:
    descriptions = _attribute_docstrings(options)
    fallback = f"See `{options.__name__}`."
    return [
        KeywordArgument(
            name=name, annotation=annotation, description=descriptions.get(name, fallback), default=_NotGiven()
        )
        for name, annotation in options.__annotations__.items()
        if not name.startswith("_")
    ]


def _attribute_docstrings(options: type) -> dict[str, str]:
    """Return the text that follows each field of a class. Python does not keep it, so it is read from the source."""
    try:
        [definition] = ast.parse(inspect.getsource(options)).body
    except OSError:  # A frozen application has no source.
        return {}
    assert isinstance(definition, ast.ClassDef)
    found = {}
    for statement, following in pairwise(definition.body):
        match statement, following:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = " ".join(text.split())
    return found
