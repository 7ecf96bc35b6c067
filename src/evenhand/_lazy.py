"""Importing an exported name when it is first used. To import them all takes half a second."""

import ast
from functools import cache
from importlib import import_module
from importlib.resources import files
from importlib.util import find_spec

from evenhand.core.signatures import spell_out_options


def attribute(name: str) -> object:
    """Return `evenhand.<name>`, which is an exported name, a subpackage or `__all__`."""
    if name == "__all__":
        return sorted(_modules())
    if name in _modules():
        exported = getattr(import_module(_modules()[name]), name)
        spell_out_options(exported)
        return exported
    if find_spec(f"evenhand.{name}"):
        return import_module(f"evenhand.{name}")
    raise AttributeError(f"module 'evenhand' has no attribute {name!r}")


@cache
def _modules() -> dict[str, str]:
    """Return the module of each exported name, read from `_public.py` without running it."""
    try:
        tree = ast.parse((files("evenhand") / "_public.py").read_bytes())
    except OSError:  # A frozen application has no source.
        return {name: "evenhand._public" for name in vars(import_module("evenhand._public")) if name[0].isalpha()}
    imports = [each for each in tree.body if isinstance(each, ast.ImportFrom)]
    return {alias.name: str(each.module) for each in imports for alias in each.names}
