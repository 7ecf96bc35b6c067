"""Finds the means that mix snapshots of one model. Their shares shift as the cache ages, so none can be compared."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.text import fingerprint, listed
from evenhand.jobs.history.marks import DERIVED
from evenhand.jobs.history.readings import RunReadings, SnapshotMix
from evenhand.jobs.score.scored_by import is_mix


def with_mixes(runs: Sequence[RunReadings]) -> list[RunReadings]:
    """Return the runs with their mixes. One that was accepted is one judge in every run, and is left out."""
    accepted = {digest for run in runs for digest in run.work.accepted}
    found = []
    for run in runs:
        mixes = {
            metric: SnapshotMix(f"{listed(names)} behind {model}", digest)
            for metric, scored_by in run.scored_by.items()
            if metric not in DERIVED  # It has the snapshots of all the other metrics' models.
            for model, names in scored_by.snapshots.items()
            if is_mix(model, names) and (digest := fingerprint("a mix", model, *names)) not in accepted
        }
        found.append(replace(run, mixes=mixes))
    return found
