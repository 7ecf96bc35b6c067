"""Decides which models' figures are one line of a history, whichever other models each run had."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.jobs.history.readings import MeanReading, RunReadings, SeriesKey

Line = dict[int, str]
"""The places of a line's runs, in order, with the name that its model has in each."""


def with_lines(runs: Sequence[RunReadings]) -> list[RunReadings]:
    """Return the runs with each figure under its line's latest model, or under none if there is only one line.

    Several lines are joined by one of all the rows, under no model. It shows a fall that a change of model brought.
    """
    lines = _find_lines(runs)
    readings: list[dict[SeriesKey, MeanReading | None]] = [{} for _ in runs]
    for latest, line in lines.items():
        names = list(line.items())
        renamed = tuple(each for at, each in enumerate(names) if at == 0 or each[1] != names[at - 1][1])
        shown = latest if len(lines) > 1 else None
        for place, model in names:
            own = ((key, each) for key, each in runs[place].readings.items() if key.model == model)
            readings[place] |= {replace(key, model=shown, names=renamed): each for key, each in own}
    if len(lines) > 1:
        # A level that was accepted for a run's only model was accepted for all its rows.
        only_models = tuple((place, _only_model(run)) for place, run in enumerate(runs))
        for run, found in zip(runs, readings, strict=True):
            of_all = run.pooled or {key: each for key, each in run.readings.items() if key.model}
            found |= {replace(key, model=None, names=only_models): each for key, each in of_all.items()}
    return [
        replace(run, readings=own | {key: each for key, each in run.readings.items() if key.model is None})
        for run, own in zip(runs, readings, strict=True)
    ]


def _only_model(run: RunReadings) -> str | None:
    return None if run.pooled else next((key.model for key in run.readings if key.model), None)


def _find_lines(runs: Sequence[RunReadings]) -> dict[str, Line]:
    """Return each line by its latest model. No later run takes a run out of a line, so none can wipe a fall.

    A run's only model that takes the place of the last run's only model is a new version, and carries its line on.
    """
    lines: dict[str, Line] = {}
    models = [list(dict.fromkeys(key.model for key in run.readings if key.model)) for run in runs]
    last = None
    for place, own in enumerate(models):
        for model in own:
            if model not in lines:
                # Among several lines, another filter may simply have picked another model.
                follows = last is not None and (len(lines) == 1 or runs[last].row_filter == runs[place].row_filter)
                if last is not None and follows and len(own) == len(models[last]) == 1:
                    lines[model] = lines.pop(models[last][0])
                else:
                    lines[model] = {earlier: model for earlier in range(place) if model in models[earlier]}
            lines[model][place] = model
        last = place if own else last
    return lines
