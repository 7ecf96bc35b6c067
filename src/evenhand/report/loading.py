"""A report from the records."""

from pathlib import Path

from evenhand.config.settings import Settings
from evenhand.conversation.history import load_conversation
from evenhand.gateway import Run
from evenhand.gateway.current import entered
from evenhand.report import baseline as baselines
from evenhand.report.changes import Changes
from evenhand.report.content import Report
from evenhand.report.stored import StoredRun, recorded_runs


def load_report(settings: Settings, run_id: str | None = None, baseline: Path | None = None) -> Report:
    """With no `baseline`, the project's own is used if it knows any of the run's checks."""
    with recorded_runs(settings) as runs:
        run = StoredRun.load(runs, run_id)

    changes = None
    if baseline or (run.checks and baselines.default_path().exists()):
        old = baselines.load(baseline or baselines.default_path())
        if baseline or not old.keys().isdisjoint(baselines.keyed(run.checks)):
            changes = Changes.between(old, run, settings.min_effect)

    # A run holds only the ids of conversations, so that deleting one also takes it out of later reports.
    conversations = []
    if graded := run.of("conversation"):
        with entered(Run(settings)):
            conversations = [load_conversation(each["id"], each["revision"]) for each in graded]
    return Report(run, changes, tuple(filter(None, conversations)))
