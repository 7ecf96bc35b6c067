"""The pytest plugin. Every project that installs evenhand loads this module, so it does next to nothing.

The rest is imported, and the run opened, when a test first judges.
"""

import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from evenhand.core import host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator, Sequence
    from typing import Any

    from evenhand.pytest_plugin.check import Checker
    from evenhand.pytest_plugin.suite import Suite


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("evenhand")
    group.addoption("--evenhand-budget", metavar="DOLLARS", help="The most that all workers together may spend.")
    group.addoption("--evenhand-profile", metavar="NAME", help="A profile from [tool.evenhand.profiles].")
    group.addoption("--evenhand-offline", action="store_true", help="Use only cached replies.")
    group.addoption("--evenhand-name", metavar="NAME", help="What `evenhand history` knows this run by.")
    group.addoption("--evenhand-job", help="==SUPPRESS==")  # JSON from `evenhand ci` or `evenhand estimate`.


def pytest_configure(config: pytest.Config) -> None:
    hooks = Hooks(config)
    config.pluginmanager.register(hooks, "evenhand-hooks")
    cleanup = ExitStack()
    cleanup.callback(hooks.close)
    cleanup.enter_context(host.offering(lambda: hooks.opened().run, hooks.offer))
    config.add_cleanup(cleanup.close)
    if not config.pluginmanager.has_plugin("check"):  # pytest-check has a fixture of the same name.
        config.pluginmanager.register(_ShortName(), "evenhand-check")
    options = config.option
    given = (options.evenhand_budget, options.evenhand_profile, options.evenhand_offline, options.evenhand_job)
    if any(given) or options.evenhand_name is not None:
        from evenhand.core.errors import EvenhandError

        try:
            hooks.opened()
        except EvenhandError as error:
            pytest.exit(f"evenhand: {error}", error.exit_code)


@pytest.fixture
def evenhand_check() -> "Checker":
    """Assertions by a judge, within the run's budget."""
    from evenhand.pytest_plugin.check import Checker

    return Checker()


class _ShortName:
    """A plugin that gives the fixture its short name."""

    @pytest.fixture
    def check(self, evenhand_check: "Checker") -> "Checker":
        """Assertions by a judge, within the run's budget."""
        return evenhand_check


def _unjudged(report: pytest.TestReport) -> bool:
    return report.failed and getattr(report, "evenhand_raised", "") == "NotJudged"


def _offer(config: pytest.Config) -> host.SuiteOffer:
    """Describe this pytest run, which has not been opened. An xdist worker takes the controller's id."""
    from_controller = getattr(config, "workerinput", {})
    run_id = from_controller.get("evenhand_run", f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}")
    has_arguments = config.args_source is config.ArgsSource.ARGS
    return host.SuiteOffer(
        run_id=run_id,
        title=" ".join(config.args) if has_arguments else config.rootpath.name,
        root=str(config.rootpath),
        started_in=str(config.invocation_params.dir),
        environment={name: value for name, value in os.environ.items() if name.startswith("EVENHAND_")},
        workers=from_controller.get("workercount", 1),
        joined_marker=str(Path(tempfile.gettempdir(), f"evenhand-{run_id}")),
    )


class Hooks:
    """Follows the tests' outcomes, and opens the suite's run when something first judges."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.offer = _offer(config)
        self.suite: Suite | None = None
        self.test: str | None = None
        self.outcomes: dict[str, str] = {}
        self.raised: dict[str, str] = {}
        self.errors: set[str] = set()
        self.bad_settings: str | None = None
        self.deselected: list[str] = []
        self.worker_pids: dict[str, int] = {}
        getattr(config, "workeroutput", {})["evenhand_deselected"] = self.deselected  # Only xdist's workers collect.

    def opened(self) -> "Suite":
        """Return the suite, which is opened the first time."""
        if self.suite is None:
            from evenhand.pytest_plugin.suite import Suite

            self.suite = Suite(self.config, self.offer)
            self.suite.run.enter_test(self.test)
        return self.suite

    def close(self) -> None:
        if self.suite:
            self.suite.close()

    def pytest_deselected(self, items: "Sequence[pytest.Item]") -> None:
        self.deselected += (item.nodeid for item in items)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.outcomes[report.nodeid] = "failed"
            self.errors.add(report.nodeid)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> "Generator[None, Any, Any]":
        """Under `ci --fail-on new`, keep the tests out of pytest's exit code, so that it shows any plugin's failure."""
        result = yield
        if self.suite and self.suite.leaves_failures_to_the_gate:
            session.testsfailed = 0
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Note the test that starts. A plugin that reruns tests calls this once for each attempt."""
        self.test = item.nodeid
        if self.suite:
            self.suite.run.enter_test(self.test)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: "pytest.CallInfo[None]") -> "Generator[None, Any, Any]":
        report = yield
        if call.excinfo:  # xdist carries these attributes to the controller.
            report.evenhand_raised = call.excinfo.typename
            if self.config.option.evenhand_job:
                from evenhand.core.errors import SettingsError

                if call.excinfo.errisinstance(SettingsError):
                    report.evenhand_bad_settings = str(call.excinfo.value)
        if self.suite:
            report.evenhand_pid = os.getpid()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when not in ("setup", "teardown"):  # An earlier attempt's error no longer counts.
            self.errors.discard(report.nodeid)
        elif report.failed and not _unjudged(report) and self.outcomes.get(report.nodeid) in (None, "passed"):
            self.errors.add(report.nodeid)
        if report.failed:
            self.outcomes[report.nodeid] = "unjudged" if _unjudged(report) else "failed"
            self.raised[report.nodeid] = getattr(report, "evenhand_raised", "")
            self.bad_settings = self.bad_settings or getattr(report, "evenhand_bad_settings", None)
        elif report.when == "call" or report.skipped:
            self.outcomes[report.nodeid] = report.outcome
        if hasattr(report, "evenhand_pid"):
            self.opened()
            if node := getattr(report, "node", None):
                self.worker_pids[node.gateway.id] = report.evenhand_pid

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("failed", "U", "UNSCORED") if _unjudged(report) else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: "Any") -> None:
        node.workerinput["evenhand_run"] = self.offer["run_id"]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: "Any", error: object) -> None:
        self.deselected += getattr(node, "workeroutput", {}).get("evenhand_deselected", ())
        if error and self.suite and node.gateway.id in self.worker_pids:
            self.suite.abandon(self.worker_pids[node.gateway.id])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        marker = Path(self.offer["joined_marker"])
        if not hasattr(self.config, "workerinput") and marker.exists():  # A child process has judged.
            marker.unlink()
            self.opened()
        if self.suite:
            self.suite.finish(self.outcomes, self.raised, self.errors, self.deselected, self.bad_settings, session)

    def pytest_terminal_summary(self, terminalreporter: "Any") -> None:
        if self.suite and self.suite.summary:
            terminalreporter.section("evenhand")
            for line in self.suite.summary:
                terminalreporter.line(line)
