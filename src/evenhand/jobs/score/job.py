"""Scoring many cases. They stream through to the records, so memory stays flat."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.core.advice import option
from evenhand.core.defaults import Turns
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import without_planned
from evenhand.data.case import Case
from evenhand.data.cases.blanks import BlankCounter
from evenhand.data.cases.slices import SliceColumns, Slicer
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.cascade.scoring import JobScoring
from evenhand.jobs.labels.filled import output_labels
from evenhand.jobs.labels.questions import JudgedQuestion
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.score.adaptive import AdaptiveScoring
from evenhand.jobs.score.corrected import Correction, JudgedRow
from evenhand.jobs.score.result import Scores, ScoresTally
from evenhand.jobs.selection import SelectedCases, followed, gated, seeded
from evenhand.jobs.skipped import SkippedBlanks
from evenhand.jobs.targets.names import Targets
from evenhand.jobs.targets.questions import validate_trials
from evenhand.jobs.targets.recorded import replayed_by
from evenhand.jobs.targets.resuming import lost_by_judge, validate_resume
from evenhand.jobs.targets.runner import TargetRunner
from evenhand.judging.judges.base import JudgeLike, validate_threshold
from evenhand.judging.judges.shortcuts import make_metrics, make_scorer
from evenhand.judging.metrics.classifier import allow_label_without_score
from evenhand.judging.metrics.registry import MetricLike
from evenhand.judging.metrics.turns import with_turns
from evenhand.judging.results.scores import ScoredCase
from evenhand.llm.gateway import blocking, current_run, stream


@job
async def ascore_file(
    source: Source,
    metrics: MetricLike | Sequence[MetricLike],
    judge: JudgeLike | None = None,
    *,
    threshold: float | None = None,
    repeats: int = 1,
    labels: Source | None = None,
    label_scale: Scale | None = None,
    by: SliceColumns = None,
    targets: Targets | None = None,
    trials: int = 1,
    resume: bool = False,
    turns: Turns = "last",
    adaptive: bool = False,
    fail_under: float | None = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> Scores:
    """Score every row of a source against one metric or several. All rows are checked before any call.

    Args:
        source: A path, several paths, rows or a frame, with `output` and whatever else the metrics need.
        metrics: One metric or a list: built-in names, rubrics, checklists, functions or `Metric`s.
        judge: A judge or its name. By default it is the setting `judge_model`.
        threshold: The score from which one row passes, from 0 to 1.
        repeats: How many times to sample the judge on each row. The scores are averaged.
        labels: People's labels for a random sample of the rows, which correct the mean in `corrected`.
        label_scale: The lowest and highest label, if they are numbers on a scale other than 0 to 1.
        by: A column or several, for the same figures on each of their values.
        targets: Functions, services or models that make the outputs, in place of those in the source.
        trials: How many times to run each target on each case. A file of outputs says so in a `trial` column.
        resume: Reuse the targets' outputs from the last run of this job, if it was cut short or met an outage.
        turns: With "all", each of the assistant's turns in a conversation is judged, and the worst decides.
        adaptive: Draw rows at random, and stop once each mean is clearly above or below `fail_under`.
        fail_under: The mean that each metric and model must reach for the result to have `passed`. With `labels`, it
            is the corrected mean.
        seed: Another number draws another `sample`.
        from_: The tool in whose layout the source is, such as "otel".
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
        images: With "omit", a note takes the place of each image.
        image_folder: A folder in which an image's path may be, besides the file's own.
    """
    reading = gated(seeded(reading, seed), has_bar=fail_under is not None)
    reading = followed(reading, has_labels=labels is not None)
    validate_threshold(fail_under)
    validate_trials(trials, has_targets=targets is not None)
    validate_resume(resume, has_targets=targets is not None)
    if adaptive and fail_under is None:
        raise InputError(f"{option('adaptive')} needs the mark to settle. Give {option('fail_under')} too.")
    found = [with_turns(each, turns, of_targets=targets is not None) for each in make_metrics(metrics)]
    if fail_under is None and labels is None:  # Both need a mean, and so a score for every row.
        found = [allow_label_without_score(each) for each in found]
    scorers = [make_scorer(metric, judge, threshold, repeats) for metric in found]
    if not found:
        raise InputError("There is nothing to score by. Give a metric or a rubric.")
    if labels is not None and len(found) > 1:
        raise InputError("The labels answer one question, so they go with one metric.")
    if labels is not None and (targets is not None or adaptive):
        raise InputError(
            f"Labels are for all the outputs in a file, so they do not go with a target or {option('adaptive')}."
        )
    run, runner, labelled, skipped = current_run(), None, None, None
    rows: Iterable[Case]
    if targets is not None:
        runner = await TargetRunner.read(source, targets, found, by, trials, resume, **reading)
        if not reading.get("skip_invalid"):
            runner.check_images([scorer.judge for scorer in scorers])
        rows, slicer = runner.questions, runner.slicer
    else:
        rows = cases = SelectedCases(source, [name for metric in found for name in metric.columns], **reading)
        slicer = Slicer.of(cases, by)
        blanks = BlankCounter(cases)
        by_metric = {scorer.metric.name: scorer.check for scorer in scorers}
        count = cases.check(slicer.keys, blanks.see, by_metric=by_metric)
        run.progress.expect(count)
        skipped = SkippedBlanks.of(count, cases.skipped_cases, slicer.columns)
        if any(metric.needs_judge and metric.needs_output for metric in found):  # Code may well be looking for blanks.
            blanks.check()
        if fail_under is not None:
            cases.refuse_undrawn_models()
            cases.refuse_silent_models()
        labelled = None if labels is None else output_labels(labels, label_scale, cases, JudgedQuestion.of(found[0]))
    sampler = AdaptiveScoring(rows, slicer, fail_under) if adaptive and fail_under is not None else None
    scoring = JobScoring(scorers, adaptive=adaptive, has_labels=labels is not None)

    async def score_case(row: tuple[int, Case]) -> list[ScoredCase]:
        place, case = row
        return [ScoredCase(case, result) for result in without_planned(await scoring.score(place, case))]

    recording, judged = run.record(Scores.kind), []
    tally = ScoresTally(run.settings.min_coverage, slicer=slicer, is_filtered=not runner and bool(reading.get("where")))
    judge_failed = False
    for some in sampler or [rows]:
        answered = await runner.cases(some) if runner else some
        await scoring.fit(answered, lambda _, case: slicer.keys(case))
        async for items in stream(enumerate(answered), score_case):
            for item in items:
                recording.add(item)
                judge_failed |= lost_by_judge(item.case, item.result)
                tally.add(item, sampler.add(item) if sampler else None)
                if labelled is not None:
                    judged.append(JudgedRow.of(item))
    corrected = None
    if labelled is not None and len(judged) == len(labelled.drawn.values):
        corrected = Correction.of(labelled.drawn, judged, pass_fail=labelled.pass_fail)
    scores = replace(tally.scores(recording.items(ScoredCase), corrected), skipped=skipped)
    if fail_under is not None and not adaptive:
        warn_all(scores.notes_on_uneven_models())
    if runner:
        await runner.finish(scores.share_scored, judge_failed=judge_failed)
        scores = replace(scores, targets=runner.activity, replayed=replayed_by(runner.targets))
    sample = sampler.stopping.sample if sampler else None
    return await finish(recording, replace(scores, adaptive=sample, fail_under=fail_under, cascade=scoring.summary))


score_file = blocking(ascore_file)
