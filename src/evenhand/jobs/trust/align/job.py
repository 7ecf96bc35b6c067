"""An alignment from end to end: check, split, estimate, learn, and then one look at the held-out labels."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Unpack, get_args

import numpy as np

from evenhand.core.advice import as_typed, option
from evenhand.core.defaults import ALIGN_HOLDOUT, Stage
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, listed
from evenhand.data.case import Pair
from evenhand.data.files import ReadOptions, Rows, Source
from evenhand.data.files.columns import field_named
from evenhand.jobs.labels.spellings import Scale, check_scale
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.optimize.forecast import forecast_cost, print_forecast
from evenhand.jobs.optimize.search import SearchStopped
from evenhand.jobs.trust.align.fitting import choose, corrected
from evenhand.jobs.trust.align.held_out import Found, measured
from evenhand.jobs.trust.align.labels import Label, check_labels, labels_in, split
from evenhand.jobs.trust.align.question import Said, Task
from evenhand.jobs.trust.align.result import Alignment
from evenhand.jobs.trust.align.search import EXAMPLES, JudgeSearch, workload
from evenhand.jobs.trust.audit.cases import LabelledCases, RowFilter, where_advice
from evenhand.jobs.trust.audit.job import open_labels
from evenhand.jobs.trust.audit.live import check_metrics
from evenhand.jobs.trust.audit.recorded import open_verdicts, read_verdicts
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge, LabelledExample, check_unaligned, guidable
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer, validate_threshold
from evenhand.judging.judges.model import ModelJudge
from evenhand.judging.judges.registry import resolve_judge, resolve_model
from evenhand.judging.judges.saved import check_output, recipe_of, write_judge
from evenhand.judging.judges.shortcuts import make_metrics
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.registry import MetricLike
from evenhand.llm.gateway import blocking, current_run, gather
from evenhand.llm.gateway.estimate import Estimate


@job
async def aalign_judge(
    source: Source,
    judge: JudgeLike | None = None,
    *,
    metric: MetricLike | None = None,
    criteria: str | None = None,
    proposer: JudgeLike | None = None,
    output: str | PathLike[str] | None = None,
    up_to: Stage = "guidelines",
    holdout: float = ALIGN_HOLDOUT,
    seed: int = 0,
    threshold: float | None = None,
    verdicts: Source | None = None,
    scale: Scale | None = None,
    label_scale: Scale | None = None,
    where: RowFilter | None = None,
    quiet: bool = False,
    **reading: Unpack[ReadOptions],
) -> Alignment:
    """Make a judge agree with people's labels, and measure that on labels that it never saw.

    It tries a calibration, then examples, then guidelines. The result's `judge` is the aligned one.

    Args:
        source: A path, several paths, rows or a frame, with labelled outputs or pairs and optionally a `note`.
        judge: A judge or its name. By default it is the setting `judge_model`.
        metric: For single outputs, the question that the labels answer.
        criteria: For pairs, what makes one better.
        proposer: The model that writes the guidelines. By default it is the judge's own.
        output: A .json file to save the judge in. It gets what was learnt only if that did better.
        up_to: The last thing to try: "calibration", "examples" or "guidelines".
        holdout: The share of the labels that is kept for the check.
        seed: Sets the split and the search.
        threshold: The score from which an output passes, from 0 to 1.
        verdicts: Verdicts that were recorded earlier, to fit a calibration to with no call.
        scale: The lowest and highest recorded score. It is also the labels' scale, unless `label_scale` is given.
        label_scale: The lowest and highest label.
        where: For any column, the value or values that a row must have to be kept.
        quiet: Do not print the estimate of the cost.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    run, where, notes = current_run(), where or {}, []
    if up_to not in get_args(Stage):
        raise InputError(unknown_name("value of up_to", up_to, get_args(Stage)))
    if not 0 < holdout < 1:
        raise InputError(f"holdout must be a share between 0 and 1, not {holdout!r}.")
    check_scale(scale)
    if output is not None:
        check_output(output)
    metrics = [] if metric is None else [_alignable(each) for each in make_metrics(metric)]
    recorded = None if verdicts is None else open_verdicts(verdicts)
    if recorded and output is not None and judge is None:
        raise InputError(f"To save a judge from recorded verdicts, name the one that gave them with {option('judge')}.")
    cases = open_labels(source, recorded, metrics, criteria, where, label_scale, scale, reading)
    base = None if recorded and judge is None else resolve_judge(judge)
    if base:
        check_metrics(metrics, cases.pairs)
        check_unaligned(base)
    known = labels_in(cases)
    check_labels(known, cases.name)
    task = _task(known, base, next(iter(metrics), None), criteria, validate_threshold(threshold))

    name = base.name_for(task.metric) if base else ""
    if recorded:
        name, said = _recorded(recorded, cases, where, scale)
        if absent := sum(each.place not in said for each in known):
            notes.append(f"{name} has no verdict on {counted(absent, 'label')}, left out of the figures.")
            check_labels(known := [each for each in known if each.place in said], f"{cases.name}, with {recorded.name}")
    training, unseen = split(known, holdout, seed, cases.name)
    if base and not recorded:
        found = await _learn(task, base, training, unseen, proposer, up_to, seed, quiet)
    else:
        learnt, _ = choose(task, training, [(task.nothing_learnt, [said[each.place] for each in training])])
        before = [said[each.place] for each in unseen]
        found = Found(learnt, before, [corrected(learnt, each) for each in before])

    aligned = AlignedJudge(base, task.subject, found.learnt, base.name_for(task.metric)) if base else None
    notes += [*found.notes, *_one_sided(found.learnt)]
    result = replace(measured(task, name, len(training), unseen, found), judge=aligned, notes=tuple(notes))
    if output is not None and aligned and not run.dry_run:
        result = replace(result, saved=_save(result, aligned, task, output))
    recording = run.record(result.kind)
    for item in result.cases:
        recording.add(item)
    return await finish(recording, result)


align_judge = blocking(aalign_judge)


def _alignable(metric: Metric) -> Metric:
    if not metric.needs_judge:
        raise InputError(f"{metric.name} is code and asks no judge, so there is nothing to align.")
    if isinstance(metric, Classifier) and not metric.scores:
        raise InputError("Labels are held against scores, so give each choice one, as in {'yes': 0, 'no': 1}.")
    if shown := next((name for name in metric.columns if field_named(name, ("label", "note"))), None):
        raise InputError(f"The judge must not see {shown!r}, which gives away what people thought. If not, rename it.")
    return metric


def _task(
    labels: list[Label], judge: Judge | None, metric: Metric | None, criteria: str | None, threshold: float | None
) -> Task:
    if judge and metric:
        threshold = Scorer(judge, metric, threshold).threshold
    pairs = isinstance(labels[0].item, Pair)
    pass_or_fail = not pairs and all(each.value in (0, 1) for each in labels)
    mark = current_run().settings.threshold if threshold is None else threshold
    return Task(pairs, metric, criteria or None, mark, pass_or_fail)


def _recorded(table: Rows, cases: LabelledCases, where: RowFilter, scale: Scale | None) -> tuple[str, dict[int, Said]]:
    """The judge's name, and its verdict at each place."""
    verdicts, *others = read_verdicts(table, cases, where, scale, 0.5)
    if others:
        names = listed(each.judge for each in (verdicts, *others))
        advice = where_advice("judge", verdicts.judge)
        raise InputError(f"{table.name} has verdicts by {names}. Choose one, as in {advice}.")
    said, errors = {}, dict(verdicts.errors)
    for place in np.flatnonzero(verdicts.seen).tolist():
        if np.isnan(value := float(verdicts.final[place])):
            said[place] = Said(None, None, errors.get(place, ""))
        else:
            said[place] = Said(value, 2 * value - 1 if cases.pairs else value, verdicts.reasons.get(place, ""))
    return verdicts.judge, said


async def _learn(
    task: Task,
    judge: Judge,
    training: list[Label],
    unseen: list[Label],
    proposer: JudgeLike | None,
    up_to: Stage,
    seed: int,
    quiet: bool,
) -> Found:
    run, readers, notes = current_run(), guidable(judge), []
    judge.check(task.metric)
    if not readers:
        up_to = "calibration"
        notes += [f"{judge.name} cannot follow guidelines, so the proposer was not asked."] * (proposer is not None)
    writer = None if up_to != "guidelines" else readers[-1] if proposer is None else resolve_model(proposer)
    if writer:
        writer.check()

    shown = (LabelledExample(task.shown(each.item), "") for each in training[: EXAMPLES * (up_to != "calibration")])
    typical = replace(task.nothing_learnt, examples=tuple(shown))

    async def rehearse(label: Label) -> None:
        if any(isinstance(each, ModelJudge) for each in judge.parts()):  # One that is code would really run.
            await task.ask(judge, typical, label)

    load = workload(len(training), up_to)
    ahead = await forecast_cost(load, training, len(unseen), rehearse, writer, run.estimate or Estimate())
    if run.dry_run:
        return Found(task.nothing_learnt, stopped="This is a dry run.")
    if ahead.calls and not quiet:
        print_forecast(f"Aligning {judge.name}", ahead)

    search, stopped = JudgeSearch(task, judge, training, writer, ahead.reserve, seed), None
    try:
        await search.explore(up_to)
    except SearchStopped as stop:
        stopped = str(stop)
    if failed := search.failed_proposals:
        notes.append(f"{counted(len(failed), 'proposal')} failed, so fewer guidelines were tried. {failed[0]}")
    learnt, _ = search.choice()
    before = await gather(unseen, partial(task.ask, judge, task.nothing_learnt))
    after = await gather(unseen, partial(task.ask, judge, learnt)) if learnt else before
    return Found(learnt, before, after, stopped, notes)


def _one_sided(learnt: Adjustments) -> list[str]:
    if not learnt.calibration or learnt.threshold is None:
        return []
    (_, lowest), *_, (_, highest) = learnt.calibration
    if reaches(lowest, learnt.threshold) != reaches(highest, learnt.threshold):
        return []
    span = f"Calibrated scores run from {lowest:.2f} to {highest:.2f}"
    return [f"{span}, so the pass mark of {learnt.threshold:g} tells none of them apart. Give a threshold between."]


def _save(result: Alignment, judge: AlignedJudge, task: Task, path: str | PathLike[str]) -> str:
    """What did no better on the held-out labels is not put to work, nor does it replace an earlier judge."""
    if not result.conclusive or (not result.promising and Path(path).exists()):
        return f"Nothing. {path} is as it was." if Path(path).exists() else "Nothing."
    if not result.promising:
        judge = AlignedJudge(judge.base, task.subject, task.nothing_learnt, judge.models)
    write_judge(judge, result.conclusion, path)
    if recipe_of(judge.base):
        use = as_typed(f"--judge {path}", f"judge={str(path)!r}")
    else:
        use = f"load_judge({str(path)!r}, judge=...)"
    return f"{path}{'' if result.promising else ', with the judge unchanged'}. Use it with {use}"
