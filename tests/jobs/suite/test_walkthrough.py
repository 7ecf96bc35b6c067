"""The manual's walk-through, as its reader would type it, and the files that a suite starts from."""

import json
import re
import runpy
import shlex
import threading
from pathlib import Path

import jsonschema
import pytest

from evenhand.jobs.suite.document import SuiteDocument
from harness.public_data import ROOT

BLOCK = re.compile(r"^```(\w+)[^\n]*\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture
def start_agent():
    make_server, servers = runpy.run_path(ROOT / "examples/web/support_agent.py")["make_server"], []

    def start(fixed):
        servers.append(make_server(0, fixed))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_an_empty_folder_becomes_a_red_and_then_a_green_gate(cli, start_agent, monkeypatch, server):
    monkeypatch.setenv("COLUMNS", "200")
    for name in server.environment:
        monkeypatch.delenv(name)
    codes = []
    for language, block in BLOCK.findall((ROOT / "docs/first-suite.md").read_text()):
        if language == "yaml":
            Path("evals.yaml").write_text(block)
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE):
            program, *arguments = shlex.split(command)
            if program == "python":
                url = start_agent(fixed="--fixed" in arguments)
            elif program == "export":
                monkeypatch.setenv(arguments[0].partition("=")[0], url)
            elif program == "echo":
                assert int(shown) == codes[-1]
            else:
                ran = cli(*arguments)
                codes.append(ran.code)
                printed = " ".join((ran.out + ran.err).split())
                assert [line for line in shown.splitlines() if line not in printed] == [], ran.out + ran.err
    assert codes == [0, 0, 1, 0, 0, 0, 0]
    assert "It is order 7." in Path("report.html").read_text()


def test_init_overwrites_nothing(cli):
    Path("toy_bot.py").write_text("mine")
    ran = cli("init")
    assert ran.code == 2 and "toy_bot.py exists already" in ran.err
    assert Path("toy_bot.py").read_text() == "mine" and not Path("evals.yaml").exists()


def test_the_published_schema_is_current_and_takes_every_example(cli):
    schema = json.loads((ROOT / "docs/evals.schema.json").read_text())
    assert schema.keys() == (current := cli("init", "--schema").json).keys()
    assert schema["$defs"].keys() == current["$defs"].keys()
    for name, part in {"": schema, **schema["$defs"]}.items():
        assert part["properties"].keys() == current["$defs"].get(name, current)["properties"].keys()
    cli("init")
    Path("manual.yaml").write_text(dict(BLOCK.findall((ROOT / "docs/suites.md").read_text()))["yaml"])
    for path in (Path("evals.yaml"), Path("manual.yaml"), ROOT / "examples/suite/evals.yaml"):
        jsonschema.validate(SuiteDocument.read(path).data, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"targets": {"a": "a:b"}, "cases": [{"expect": {"contain": "x"}}]}, schema)
