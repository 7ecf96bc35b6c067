"""Hooks for the pytest that `estimate` and `ci` start, which must work whether or not it loads plugins by itself."""

import json
from collections.abc import Generator
from importlib import import_module
from typing import Any

import pytest

PLUGIN = "evenhand.pytest_plugin"


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, Any]:
    """Load evenhand's plugin if nothing else has, as under PYTEST_DISABLE_PLUGIN_AUTOLOAD."""
    result = yield
    plugin = import_module(PLUGIN)
    if not early_config.pluginmanager.is_registered(plugin):
        early_config.pluginmanager.register(plugin, PLUGIN)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    """Keep an estimate in one process. `-n0` would be an error where xdist is installed and not loaded."""
    if hasattr(config.option, "numprocesses") and "estimate" in json.loads(config.option.evenhand_job or "{}"):
        config.option.numprocesses = 0
    return (yield)
