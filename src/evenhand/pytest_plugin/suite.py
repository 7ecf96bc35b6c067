"""One process's part in a pytest run. xdist's workers share the controller's run, and so its budget and record."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from os import environ as current_environ
from pathlib import Path

import pytest

from evenhand.core.settings import Settings, has_settings, settings_at
from evenhand.core.text import counted, dollars
from evenhand.jobs.score.checks import Checks, SuiteOutcome
from evenhand.jobs.stored_runs import StoredRun
from evenhand.llm.gateway import Run
from evenhand.llm.gateway.estimate import Estimate
from evenhand.llm.gateway.outer import exported
from evenhand.pytest_plugin.selection import chosen, ignored
from evenhand.store.records import RunStore


class Suite:
    def __init__(self, config: pytest.Config, run_id: str, environ: Mapping[str, str]) -> None:
        self._job = json.loads(config.option.evenhand_job or "{}")
        self._config = config
        self._is_worker = hasattr(config, "workerinput")
        self._closed = False
        self.summary: list[str] = []
        self.run = Run(
            self._settings(config, {**environ, **current_environ}),
            "tests",
            " ".join(config.args) if config.args_source is config.ArgsSource.ARGS else config.rootpath.name,
            id=self._job.get("run", run_id),
            estimate=Estimate() if "estimate" in self._job else None,
        )
        self._exporting = ExitStack()
        self._exporting.enter_context(exported(self.run.lineage))

    def _settings(self, config: pytest.Config, environ: Mapping[str, str]) -> Settings:
        options = config.option
        flags = {"budget": options.evenhand_budget, "offline": options.evenhand_offline or None}
        arguments = self._job.get("settings", {}) | {key: value for key, value in flags.items() if value is not None}
        # Never the current folder: a test may have moved away from the project and its budget.
        folder = config.rootpath if has_settings(config.rootpath) else config.invocation_params.dir
        settings = settings_at(folder, environ, options.evenhand_profile or self._job.get("profile"), arguments)
        workers = getattr(config, "workerinput", {}).get("workercount", 1)
        limits = settings.model_dump(include={"requests_per_minute", "tokens_per_minute"}, exclude_none=True)
        return settings.model_copy(update={name: limit / workers for name, limit in limits.items()})

    def abandon(self, pid: int) -> None:
        if self.run.budget:
            self.run.budget.ledger.abandon(pid)

    def finish(
        self, outcomes: Mapping[str, str], raised: Mapping[str, str], deselected: list[str], exit_status: int
    ) -> None:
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
            outcome = SuiteOutcome(
                counts,
                failures,
                {test: raised.get(test, "") for test in failures},
                chosen(self._config, outcomes),
                sorted(set(deselected)),
                ignored(self._config),
                self._job.get("by", []),
            )
            self.run.record(Checks.kind, shared=True).finish(outcome)
        self.close("interrupted" if exit_status == pytest.ExitCode.INTERRUPTED else "done")
        if judged:
            self.summary = _summary(StoredRun.load(self.run.settings, self.run.id))

    def close(self, status: str | None = None) -> None:
        if not self._closed:
            self._closed = True
            self._exporting.close()
            self.run.close(status)

    def _judged(self) -> bool:
        self.run.journal.wait()
        return RunStore(self.run.records).has(self.run.id)


def _summary(run: StoredRun) -> list[str]:
    checks, usage = run.checks, run.usage
    lines = []
    if checks is not None and checks.metrics:
        judges = ", ".join(sorted({each.result.judge for each in checks.cases}))
        lines = [f"{checks.tally}. Coverage {checks.coverage:.0%}.", f"Judged by {judges}."]
    budget = "" if run.info.budget is None else f" of {dollars(run.info.budget)}"
    return [
        *lines,
        f"Spent {dollars(usage.cost)}{budget} on {counted(usage.calls, 'call')}; "
        f"saved {dollars(usage.saved)} on {usage.cached:,} from the cache.",
        f"For the details: evenhand report {run.info.id}",
    ]
