import gc
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import warnings
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from evenhand.cli.app import main
from evenhand.core import host, secrets
from evenhand.core.errors import EvenhandWarning
from evenhand.llm.gateway import current
from harness.public_data import DATA
from harness.server import Server
from tests.support.wrappers import unwrapped_afterwards

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# With torch and the SDKs loaded, the cycle collector has millions of objects to scan, and would do so again and again.
gc.set_threshold(50_000)
CHILDREN_STARTUP = Path(__file__).parent / "support" / "startup"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(CHILDREN_STARTUP)]))
# Only other people's modules, so that each child still imports evenhand afresh.
multiprocessing.set_forkserver_preload(["openai", "aiohttp", "genai_prices"])

# The `test` extra leaves out what is large.
collect_ignore_glob = (
    []
    if find_spec("torch")
    else [
        "judging/judges/test_local_judge.py",
        "llm/providers/test_classifiers.py",
        "llm/providers/test_local.py",
        "llm/providers/test_transformers_serve.py",
    ]
)
collect_ignore_glob += [] if find_spec("ray") else ["llm/providers/test_ray.py"]


def pytest_collection_finish():
    gc.freeze()  # What has been imported is here to stay.


class PublicData:
    def path(self, name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is absent: set EVENHAND_TEST_DATA to the folder of public data")
        return DATA / name

    def rows(self, name):
        with self.path(name).open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]


@pytest.fixture(scope="session")
def data():
    return PublicData()


@pytest.fixture(scope="session")
def _server():
    server = Server().start()
    yield server
    server.stop()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, _server):
    """Every test has a folder and a run of its own, and no way to a real provider."""
    for name in os.environ:
        if name.startswith(("EVENHAND_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "AZURE_", "TYPESAFE_")):
            monkeypatch.delenv(name)
    for name, value in _server.environment.items():
        monkeypatch.setenv(name, value)
    # For a pytest that the test starts. These only slow its start and its end.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:hypothesispytest -p no:anyio -p no:unraisableexception")
    monkeypatch.setattr("evenhand.llm.gateway.sending.FIRST_WAIT", 0.01)
    monkeypatch.chdir(tmp_path)
    _server.reset()
    monkeypatch.setattr(host, "run_openers", [])
    monkeypatch.setitem(host.inherited_state(), host.OFFER_KEY, None)
    monkeypatch.setattr(current, "_process_run", None)
    # A process never forgets a secret. Earlier tests' would be looked for in every text, and could hide a leak.
    for name, empty in (("spellings", ()), ("_secrets", set()), ("_environment", {})):
        monkeypatch.setattr(secrets._known, name, empty)
    with unwrapped_afterwards():
        yield tmp_path
    if current._process_run:
        current._process_run.close()


@pytest.fixture
def server(_server):
    return _server


@pytest.fixture(params=["openai:gpt-4o-mini", "anthropic:claude-haiku-4-5", "gemini:gemini-2.5-flash"])
def any_judge(request):
    """The name of a judge, once for each SDK."""
    return request.param


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capfd):
    """Run the command in this process, which saves a second of imports each time."""

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["evenhand", *map(str, arguments)])
        with warnings.catch_warnings(record=True) as notes, pytest.raises(SystemExit) as stop:
            warnings.simplefilter("always", EvenhandWarning)
            main()
        out, err = capfd.readouterr()
        return Ran(stop.value.code or 0, out, err + "".join(f"Note: {note.message}\n" for note in notes))

    return run


@pytest.fixture
def spawn():
    """Start the command as a process of its own, for tests that interrupt or kill it."""
    if os.name == "nt":
        pytest.skip("needs POSIX signals")
    started = []

    def start(*arguments):
        command = [sys.executable, "-m", "evenhand", *map(str, arguments)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
