"""Which tests the user asked for, in the terms of pytest's node ids."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

import pytest


def chosen(config: pytest.Config, ran: Iterable[str]) -> list[str]:
    """Return the files, folders and tests that the command line limits the run to, or none if it sets no limit."""
    if config.getoption("lf", False):  # It drops tests without a word.
        return sorted(ran)
    if config.args_source is not config.ArgsSource.ARGS or config.option.pyargs:
        return []
    ids = [_node_id(config, argument) for argument in config.args]
    return [] if "." in ids else ids


def ignored(config: pytest.Config) -> list[str]:
    """Return patterns for the files and folders that the command line leaves out."""
    paths = (glob.escape(_node_id(config, each)) for each in config.option.ignore or ())
    return [*paths, *(_node_id(config, each) for each in config.option.ignore_glob or ())]


def _node_id(config: pytest.Config, argument: str) -> str:
    """Return a command-line argument as a node id. A path outside the project's root stands for the root."""
    path, colons, names = argument.partition("::")
    whole = Path(os.path.normpath(config.invocation_params.dir / path))
    if not whole.is_relative_to(config.rootpath):
        return "."
    return whole.relative_to(config.rootpath).as_posix() + colons + names
