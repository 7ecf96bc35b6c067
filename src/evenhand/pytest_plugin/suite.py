"""One process's part in a pytest run. xdist's workers share the controller's run, and so its budget and record."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Set
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from evenhand.core.errors import InputError
from evenhand.core.figures import format_apart
from evenhand.core.host import SuiteOffer
from evenhand.core.settings import Settings, project_root, suite_settings
from evenhand.core.text import counted, dollars
from evenhand.jobs.gate.baseline import FILE_NAME
from evenhand.jobs.gate.uses import BaselineUse
from evenhand.jobs.listing import conclude_checks
from evenhand.jobs.score.checks import STRONG_ONLY, Checks, SuiteOutcome
from evenhand.jobs.stored_runs import BASELINE_USE, StoredRun
from evenhand.llm.gateway import Run
from evenhand.llm.gateway.current import carry_runs
from evenhand.llm.gateway.estimate import Estimate
from evenhand.llm.gateway.whole_process import announced
from evenhand.pytest_plugin.selection import chosen, ignored
from evenhand.store.records import RunStore


class Suite:
    """The run of a pytest session, from its first judgment to its summary."""

    def __init__(self, config: pytest.Config, offer: SuiteOffer) -> None:
        self._job = json.loads(config.option.evenhand_job or "{}")
        self._config = config
        self._is_worker = hasattr(config, "workerinput")
        self._closed = False
        self.summary: list[str] = []
        name = config.option.evenhand_name
        self.run = Run(
            self._settings(offer),
            "tests",
            offer["title"],
            name=self._job.get("name") if name is None else name,
            id=self._job.get("run", offer["run_id"]),
            estimate=Estimate() if "estimate" in self._job else None,
        )
        self._announcement = ExitStack()
        self._announcement.enter_context(announced(self.run, carry_runs))

    def _settings(self, offer: SuiteOffer) -> Settings:
        options = self._config.option
        flags = {"budget": options.evenhand_budget, "offline": options.evenhand_offline or None}
        arguments = self._job.get("settings", {}) | {key: value for key, value in flags.items() if value is not None}
        return suite_settings(
            Path(offer["root"]),
            Path(offer["started_in"]),
            {**offer["environment"], **os.environ},
            offer["workers"],
            profile=options.evenhand_profile or self._job.get("profile"),
            arguments=arguments,
        )

    @property
    def leaves_failures_to_the_gate(self) -> bool:
        """Whether `evenhand ci` decides which failed tests fail the run."""
        return bool(self._job.get("only_new")) and not self._is_worker

    def abandon(self, pid: int) -> None:
        """Count what a dead worker had set aside as spent, so that no other worker waits for it."""
        if self.run.budget:
            self.run.budget.abandon(pid)

    def finish(
        self,
        outcomes: Mapping[str, str],
        raised: Mapping[str, str],
        errors: Set[str],
        deselected: list[str],
        bad_settings: str | None,
        session: pytest.Session,
    ) -> None:
        """Record how the tests ended, close the run and word its summary. A worker only closes its own part.

        Args:
            outcomes: Each test's outcome, by node id.
            raised: For each failed test, the name of its exception's type.
            errors: The node ids of the tests that failed only in a fixture or on import.
            deselected: The node ids of the tests that were left out.
            bad_settings: Under `ci`, the message of the first `SettingsError` that ended a test.
            session: pytest's session, which has ended.
        """
        counts = Counter(outcomes.values())
        if self.run.estimate is not None:
            tests = {"tests": len(outcomes) - counts["skipped"], "failed_tests": counts["failed"]}
            Path(self._job["estimate"]).write_text(json.dumps(self.run.estimate.to_dict() | tests))
        if self._is_worker or self.run.dry_run:
            self.close()
            return
        judged = self._judged()
        if judged or self._job:
            failures = sorted(test for test, outcome in outcomes.items() if outcome == "failed")
            # A test that is named twice is collected twice. Under xdist, only the workers have the items.
            collected = len({item.nodeid for item in session.items}) or session.testscollected
            outcome = SuiteOutcome(
                counts=counts,
                failures=failures,
                raised={test: raised.get(test, "") for test in failures},
                chosen=chosen(self._config, outcomes),
                deselected=sorted(set(deselected)),
                ignored=ignored(self._config),
                by=self._job.get("by", []),
                max_drop=self._job.get("max_drop"),
                unfinished=sorted(test for test, outcome in outcomes.items() if outcome != "passed"),
                stopped_early=len(outcomes) < collected,
                errors=sum(test in errors for test in failures),
                bad_settings=bad_settings,
            )
            self.run.record(Checks.kind, shared=True).finish(outcome)
            if not self._job:  # `ci` stores its own, with the verdict.
                self._keep_baseline()
        if session.exitstatus == pytest.ExitCode.INTERRUPTED:  # So it also is when a file cannot be collected.
            self.close("failed" if errors - raised.keys() else "interrupted")
        else:
            self.close("failed" if bad_settings else "done")
        if judged:
            stored = StoredRun.load(self.run.settings, self.run.id)
            self.summary = _summary(stored)
            if stored.checks is not None and stored.checks.metrics:
                conclude_checks(self.run.settings, self.run.id, stored.checks.conclusion)

    def close(self, status: str | None = None) -> None:
        """Close this process's part in the run. With no status, another process records how it ended."""
        if not self._closed:
            self._closed = True
            self._announcement.close()
            self.run.close(status)

    def _keep_baseline(self) -> None:
        """Store the project's baseline with the run, so that its report is the same after another is saved."""
        with suppress(InputError):  # A damaged one is no concern of the tests. The report will say so.
            use, _ = BaselineUse.of(project_root(self._config.invocation_params.dir) / FILE_NAME)
            use.record(self.run.record(BASELINE_USE))

    def _judged(self) -> bool:
        self.run.journal.wait()
        return RunStore(self.run.records).has(self.run.id)


def _summary(run: StoredRun) -> list[str]:
    checks, usage = run.checks, run.usage
    lines = []
    if checks is not None and checks.metrics:
        judges = ", ".join(sorted({each.result.judge for each in checks.cases}))
        coverage = f" Coverage {format_apart(checks.share_scored, 1, '.0%')}." if run.info.status == "done" else ""
        lines = [f"{checks.tally}.{coverage}", f"Judged by {judges}."]
        if STRONG_ONLY in checks.notes:
            lines.append(STRONG_ONLY)
    budget = "" if run.info.budget is None else f" of {dollars(run.info.budget)}"
    saved = f"saved {dollars(usage.saved)} on " if usage.saved else ""
    return [
        *lines,
        f"Spent {dollars(usage.cost)}{budget} on {counted(usage.calls, 'call')}; {saved}{usage.cached:,} cached.",
        f"For the details: evenhand report {run.info.id}",
    ]
