"""An alignment from end to end: check and split the labels, learn, and then judge the held-out labels once."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Unpack, get_args

import numpy as np

from evenhand.core.advice import as_typed, option
from evenhand.core.defaults import ALIGN_HOLDOUT, Stage
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import reaches
from evenhand.core.selection import Where
from evenhand.core.text import counted, listed
from evenhand.data.case import Pair
from evenhand.data.files import ReadOptions, Rows, Source
from evenhand.data.files.columns import field_named
from evenhand.jobs.labels.spellings import Scale, check_scale
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.optimize.forecast import Forecast, forecast_search, print_forecast
from evenhand.jobs.optimize.search import SearchStopped
from evenhand.jobs.selection import seeded
from evenhand.jobs.trust.align.fitting import TriedAdjustments, apply_calibration, choose_adjustments
from evenhand.jobs.trust.align.held_out import LearningOutcome, measure_alignment
from evenhand.jobs.trust.align.labels import Label, LabelSplit, check_labels, labels_in, split_labels, units_of
from evenhand.jobs.trust.align.question import AlignmentTask, CaseVerdict
from evenhand.jobs.trust.align.result import Alignment
from evenhand.jobs.trust.align.search import EXAMPLES_SHOWN, JudgeSearch, search_workload
from evenhand.jobs.trust.audit.analysis import raters_of
from evenhand.jobs.trust.audit.cases import LabelledCases, where_advice
from evenhand.jobs.trust.audit.job import open_labels
from evenhand.jobs.trust.audit.live import check_metrics
from evenhand.jobs.trust.audit.raters import RaterFigures
from evenhand.jobs.trust.audit.recorded import open_verdicts, read_verdicts
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge, LabelledExample, check_unaligned, guidable
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer, validate_threshold
from evenhand.judging.judges.images import check_images_seen
from evenhand.judging.judges.model import ModelJudge
from evenhand.judging.judges.registry import resolve_judge, resolve_model
from evenhand.judging.judges.saved import check_output, recipe_of, write_judge
from evenhand.judging.judges.shortcuts import make_metrics
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.registry import MetricLike
from evenhand.llm.gateway import Model, blocking, current_run, gather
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
        seed: Sets any `sample`, the split and the search.
        threshold: The score from which an output passes, from 0 to 1.
        verdicts: Verdicts that were recorded earlier, to fit a calibration to with no call.
        scale: The lowest and highest recorded score. It is also the labels' scale, unless `label_scale` is given.
        label_scale: The lowest and highest label.
        quiet: Do not print the estimate of the cost.
        from_: The tool in whose layout the source is, such as "otel".
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
        images: With "omit", a note takes the place of each image.
        image_folder: A folder in which an image's path may be, besides the file's own.
    """
    run = current_run()
    reading = seeded(reading, seed)
    if up_to not in get_args(Stage):
        raise InputError(unknown_name("value of up_to", up_to, get_args(Stage)))
    if not 0 < holdout < 1:
        raise InputError(f"holdout must be a share between 0 and 1, not {holdout!r}.")
    check_scale(scale)
    if output is not None:
        check_output(output)
    metrics = [] if metric is None else list(make_metrics(metric))
    for chosen_metric in metrics:
        _check_alignable(chosen_metric)
    verdict_rows = None if verdicts is None else open_verdicts(verdicts)
    if verdict_rows and output is not None and judge is None:
        raise InputError(f"To save a judge from recorded verdicts, name the one that gave them with {option('judge')}.")
    cases = open_labels(source, verdict_rows, metrics, criteria, label_scale, scale, reading)
    base = None if verdict_rows and judge is None else resolve_judge(judge)
    if base:
        check_metrics(metrics, cases.pairs)
        check_unaligned(base)
    units = units_of(cases)
    labels = labels_in(cases, units)
    raters = raters_of(cases, [])
    warn_all(_notes_on_raters(cases, raters))
    check_labels(labels, cases.name)
    task = _make_task(labels, base, metrics[0] if metrics else None, criteria, validate_threshold(threshold))

    notes = []
    if verdict_rows:
        judge_name, recorded = _read_recorded(verdict_rows, cases, reading.get("where") or {}, scale)
        if missing := sum(label.index not in recorded for label in labels):
            notes.append(f"{judge_name} has no verdict on {counted(missing, 'label')}, left out of the figures.")
            labels = [label for label in labels if label.index in recorded]
            check_labels(labels, f"{cases.name}, with {verdict_rows.name}")
        split = split_labels(labels, units, holdout, seed, cases.name)
        outcome = _learn_from_recorded(task, split, recorded)
    else:
        assert base is not None
        if not reading.get("skip_invalid"):
            check_images_seen([base], cases.items, cases.name)
        judge_name = base.name_for(task.metric)
        split = split_labels(labels, units, holdout, seed, cases.name)
        outcome = await _learn_from_judge(task, base, split, proposer=proposer, up_to=up_to, seed=seed, quiet=quiet)
    notes += outcome.notes
    notes += _useless_threshold_notes(outcome.adjustments)

    aligned = AlignedJudge(base, task.question, outcome.adjustments, base.name_for(task.metric)) if base else None
    result = replace(
        measure_alignment(task, judge_name, split, outcome),
        judge=aligned,
        raters=raters,
        scale=cases.scale,
        disputes_left_out=cases.disputes_left_out,
        notes=tuple(notes),
    )
    if output is not None and aligned and not run.dry_run:
        result = replace(result, saved=_save_judge(result, aligned, task, output))
    recording = run.record(result.kind)
    for case in result.cases:
        recording.add(case)
    return await finish(recording, result)


align_judge = blocking(aalign_judge)


def _check_alignable(metric: Metric) -> None:
    if not metric.needs_judge:
        raise InputError(f"{metric.name} is code and asks no judge, so there is nothing to align.")
    if isinstance(metric, Classifier) and not metric.scores:
        raise InputError("Labels are held against scores, so give each choice one, as in {'yes': 0, 'no': 1}.")
    for column in metric.columns:
        if field_named(column, ("label", "note")):
            raise InputError(
                f"The judge must not see {column!r}, which gives away what people thought. If not, rename it."
            )


def _notes_on_raters(cases: LabelledCases, raters: RaterFigures | None) -> Iterator[str]:
    """Yield what the user should know of several raters' labels, while there is still time to stop the job."""
    if split := cases.split_count:
        yield f"Left out {counted(split, 'case')} on which the raters are evenly split."
    if raters:
        yield from raters.notes_on_tie_breaks()
    if raters and raters.barely_agree:
        yield raters.conclusion


def _make_task(
    labels: list[Label], judge: Judge | None, metric: Metric | None, criteria: str | None, threshold: float | None
) -> AlignmentTask:
    if judge and metric:
        threshold = Scorer(judge, metric, threshold).threshold
    if threshold is None:
        threshold = current_run().settings.threshold
    pairs = isinstance(labels[0].item, Pair)
    return AlignmentTask(
        pairs=pairs,
        metric=metric,
        criteria=criteria or None,
        threshold=threshold,
        pass_or_fail=not pairs and all(label.value in (0, 1) for label in labels),
    )


def _read_recorded(
    rows: Rows, cases: LabelledCases, where: Where, scale: Scale | None
) -> tuple[str, dict[int, CaseVerdict]]:
    """Return the name of the one judge in a file of verdicts, and its verdicts by the index of the case."""
    recorded, *other_judges = read_verdicts(rows, cases, where, scale, 0.5)
    if other_judges:
        names = listed(verdicts.judge for verdicts in (recorded, *other_judges))
        advice = where_advice("judge", recorded.judge)
        raise InputError(f"{rows.name} has verdicts by {names}. Choose one, as in {advice}.")
    errors = dict(recorded.errors)
    by_index = {}
    for index in np.flatnonzero(recorded.seen).tolist():
        value = float(recorded.final[index])
        if np.isnan(value):
            by_index[index] = CaseVerdict.unscored(errors.get(index, ""))
        else:
            score_or_lean = 2 * value - 1 if cases.pairs else value
            reason = recorded.reasons.get(index, "")
            by_index[index] = CaseVerdict(value=value, calibration_input=score_or_lean, reason=reason)
    return recorded.judge, by_index


def _learn_from_recorded(task: AlignmentTask, split: LabelSplit, recorded: dict[int, CaseVerdict]) -> LearningOutcome:
    """Fit a calibration to recorded verdicts, and apply it to the held-out ones. No judge is called."""
    training_verdicts = [recorded[label.index] for label in split.training]
    unadjusted = TriedAdjustments(adjustments=task.no_adjustments, verdicts=training_verdicts)
    adjustments = choose_adjustments(task, split.training, [unadjusted]).adjustments
    before = [recorded[label.index] for label in split.held_out]
    after = [apply_calibration(adjustments, verdict) for verdict in before]
    return LearningOutcome(adjustments=adjustments, before=before, after=after)


async def _learn_from_judge(
    task: AlignmentTask,
    judge: Judge,
    split: LabelSplit,
    *,
    proposer: JudgeLike | None,
    up_to: Stage,
    seed: int,
    quiet: bool,
) -> LearningOutcome:
    """Search on the training labels, and then judge the held-out ones without and with what was learnt."""
    notes = []
    guidable_models = guidable(judge)
    judge.check(task.metric)
    if not guidable_models:
        up_to = "calibration"
        if proposer is not None:
            notes.append(f"{judge.name} cannot follow guidelines, so the proposer was not asked.")
    writers = [model for model in guidable_models if not model.decides]
    if up_to == "guidelines" and proposer is None and not writers:
        up_to = "examples"
        notes.append(f"{judge.name} cannot write guidelines, so none were tried. Name a chat model as the proposer.")
    proposer_model = None
    if up_to == "guidelines":
        proposer_model = writers[-1] if proposer is None else resolve_model(proposer)
        proposer_model.check()

    forecast = await _forecast(task, judge, split, proposer_model, up_to)
    if current_run().dry_run:
        return LearningOutcome(adjustments=task.no_adjustments, stopped="This is a dry run.")
    if forecast.calls and not quiet:
        print_forecast(f"Aligning {judge.name}", forecast)

    search = JudgeSearch(
        task=task, judge=judge, labels=split.training, proposer=proposer_model, reserve=forecast.reserve, seed=seed
    )
    stopped = None
    try:
        await search.explore(up_to)
    except SearchStopped as stop:
        stopped = str(stop)
    if failed := search.failed_proposals:
        notes.append(f"{counted(len(failed), 'proposal')} failed, so fewer guidelines were tried. {failed[0]}")
    adjustments = search.choose().adjustments
    before = await gather(split.held_out, partial(task.ask, judge, task.no_adjustments))
    after = await gather(split.held_out, partial(task.ask, judge, adjustments)) if adjustments else before
    return LearningOutcome(
        adjustments=adjustments, before=before, after=after, stopped=stopped, untried=search.untried(), notes=notes
    )


async def _forecast(
    task: AlignmentTask, judge: Judge, split: LabelSplit, proposer: Model | None, up_to: Stage
) -> Forecast:
    """Return the forecast for the search, priced with a full set of examples in the prompt if it may get them."""
    shown = [] if up_to == "calibration" else split.training[:EXAMPLES_SHOWN]
    examples = tuple(LabelledExample(task.describe_case(label.item), "") for label in shown)
    typical = replace(task.no_adjustments, examples=examples)

    async def plan_trial(label: Label) -> None:
        if any(isinstance(part, ModelJudge) for part in judge.parts()):  # A judge that is code would really run.
            await task.ask(judge, typical, label)

    return await forecast_search(
        workload=search_workload(len(split.training), up_to),
        training=split.training,
        held_out=len(split.held_out),
        plan_trial=plan_trial,
        proposer=proposer,
        estimate=current_run().estimate or Estimate(),
    )


def _useless_threshold_notes(adjustments: Adjustments) -> list[str]:
    """Return a note if every calibrated score is on the same side of the threshold."""
    threshold = adjustments.threshold
    if not adjustments.calibration or threshold is None:
        return []
    _, lowest = adjustments.calibration[0]
    _, highest = adjustments.calibration[-1]
    if reaches(lowest, threshold) != reaches(highest, threshold):
        return []
    span = f"Calibrated scores run from {lowest:.2f} to {highest:.2f}"
    return [f"{span}, so the pass mark of {threshold:g} tells none of them apart. Give a threshold between."]


def _save_judge(result: Alignment, judge: AlignedJudge, task: AlignmentTask, path: str | PathLike[str]) -> str:
    """Write the judge to a file, and return the words that say what was saved.

    Adjustments that did no better on the held-out labels are not saved, and then an earlier file is left as it is.
    """
    if not result.promising and Path(path).exists():
        return f"Nothing. {path} is as it was."
    if not result.conclusive:
        return "Nothing."
    saved = f"{path}"
    if not result.promising:
        judge = AlignedJudge(judge.base, task.question, task.no_adjustments, judge.models)
        saved += ", with the judge unchanged"
    write_judge(judge, result.conclusion, path)
    if recipe_of(judge.base):
        usage = as_typed(f"--judge {path}", f"judge={str(path)!r}")
    else:
        usage = f"load_judge({str(path)!r}, judge=...)"
    return f"{saved}. Use it with {usage}"
