"""The manual's examples run, against the loopback server."""

import re
import runpy
import shlex
import shutil
import sys
import tomllib

import pytest

import evenhand
from evenhand.cli.app import COMMANDS
from evenhand.core.settings import Settings
from evenhand.llm.providers.local import DEFAULT_MODELS
from evenhand.pytest_plugin.check import Checker
from harness.public_data import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(autouse=True)
def examples(project):
    shutil.copytree(ROOT / "examples", project / "examples")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, cli):
    namespace = {"__name__": "manual"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "toml" and "[tool.evenhand" in code:
            table = tomllib.loads(code)["tool"]["evenhand"]
            for values in (*table.pop("profiles", {}).values(), table):
                Settings.model_validate(values)
        elif language == "console":
            for command in re.findall(r"^\$ evenhand (.*)", code, re.MULTILINE):
                ran = cli(*shlex.split(command, comments=True))
                assert ran.code == 0, f"{command}\n{ran.out}\n{ran.err}"
    for name, test in list(namespace.items()):
        if name.startswith("test_"):
            test(Checker())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize(
    "command",
    ["", *COMMANDS, "baseline save", "runs delete", "runs export", "runs import", "cache clear", "cache stats"],
)
def test_every_help_has_an_example(cli, command):
    assert re.search(r"Examples?:\n +\S.*evenhand|Examples?:\n +evenhand", cli(*command.split(), "--help").out)


def test_the_references_name_every_setting_and_command():
    settings, commands = ((ROOT / "docs" / name).read_text() for name in ("settings.md", "commands.md"))
    assert [key for key in Settings.model_fields if f"`{key}`" not in settings] == []
    assert [name for name in COMMANDS if f"`{name}" not in commands] == []


def test_every_exported_name_has_a_docstring_and_is_listed():
    names, page = evenhand.__all__, (ROOT / "docs" / "api.md").read_text()
    own = {name: getattr(evenhand, name).__doc__ for name in names}
    assert [name for name, text in own.items() if not text or text.startswith(f"{name}(")] == []  # A dataclass's own.
    assert [name for name in names if f"`{name}`" not in page and not (name[0] == "a" and name[1:] in names)] == []


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("[!t]*.py")), ids=lambda script: script.name)
def test_an_example_runs_with_no_key(script, monkeypatch, capsys, server):
    pytest.importorskip("torch")
    for name in server.environment:
        if name.endswith("KEY"):
            monkeypatch.delenv(name)
    for skill in DEFAULT_MODELS:  # The smallest real model stands in for the default ones, which are gigabytes.
        monkeypatch.setitem(DEFAULT_MODELS, skill, "google/flan-t5-small")
    monkeypatch.setattr(sys, "argv", [script.name])
    runpy.run_path(f"examples/{script.name}", run_name="__main__")
    assert capsys.readouterr().out
    assert not server.calls
