"""Outputs in the records. A job that was cut short leaves its record of them open, and the next one goes on from it."""

import time
from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.advice import as_typed
from evenhand.core.text import counted
from evenhand.data.case import Case
from evenhand.jobs.targets.base import OUTPUTS, Output, Target
from evenhand.llm.gateway import current_run
from evenhand.store.outputs import unfinished
from evenhand.store.stored import StoredItems


async def store(target: Target, output: Output) -> None:
    run = current_run()
    if target.recording is None:
        opened = run.record(OUTPUTS)
        target.recording = replace(opened, key=f"{target.version or ''}-{opened.key}")
    target.recording.add(output)
    if target.version:  # The cache has a model's outputs, but nothing else has a function's.
        await run.journal.saved()


def resume(target: Target, questions: Sequence[Case]) -> list[str]:
    """Returns what to tell the user. Failures are tried again, as they may be why the job was stopped."""
    run = current_run()
    if not (target.version and run.cache):
        return []
    run.journal.wait()
    since = 0 if run.settings.cache_ttl is None else time.time() - run.settings.cache_ttl
    left = unfinished(run.records, OUTPUTS, target.version, since)
    outputs = (each for id, key in left for each in StoredItems(run.settings.records_dir, id, key, Output))
    target.resumed = {target.key(each.question): each for each in outputs if not (each.failure or each.unscored)}
    if not (count := left and sum(target.key(each) in target.resumed for each in questions)):
        return []
    no_cache = as_typed("--no-cache", "run(cache_enabled=False)")
    return [
        f"Resuming with {counted(count, 'output')} of {target.name} from the unfinished run {left[-1][0]}. "
        f"If a file, variable or service that it reads has changed since, start afresh with {no_cache}."
    ]
