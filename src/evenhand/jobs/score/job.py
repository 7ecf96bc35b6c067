"""Scoring many cases. They stream through to the records, so memory stays flat."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import without_planned
from evenhand.data.case import Case
from evenhand.data.cases.blanks import BlankCounter
from evenhand.data.cases.loader import Cases
from evenhand.data.cases.slices import SliceColumns, Slicer
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.labels.filled import output_labels
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.score.adaptive import PassMark
from evenhand.jobs.score.corrected import Correction, Judged
from evenhand.jobs.score.result import Scores, ScoresTally
from evenhand.jobs.targets.names import Targets
from evenhand.jobs.targets.runner import TargetRunner
from evenhand.judging.judges.base import JudgeLike
from evenhand.judging.judges.shortcuts import make_metrics, make_scorer
from evenhand.judging.metrics.classifier import allow_label_without_score
from evenhand.judging.metrics.registry import MetricLike
from evenhand.judging.results.scores import ScoredCase
from evenhand.llm.gateway import blocking, current_run, stream, together


@check_arguments
async def ascore_file(
    path: Source,
    metrics: MetricLike | Sequence[MetricLike],
    judge: JudgeLike | None = None,
    *,
    threshold: float | None = None,
    repeats: int = 1,
    labels: Source | None = None,
    label_scale: Scale | None = None,
    by: SliceColumns = None,
    targets: Targets | None = None,
    adaptive: bool = False,
    fail_under: float | None = None,
    **reading: Unpack[ReadOptions],
) -> Scores:
    """Score every row against one metric or several. All rows are checked before any call.

    `labels` holds people's labels for a random sample of the rows, which correct the mean in `corrected`.
    `by` names a column, for the same figures on each of its values.
    `targets` make the outputs. With `adaptive`, it stops once each mean is clearly above or below `fail_under`.
    """
    found = [
        each if adaptive or labels is not None else allow_label_without_score(each) for each in make_metrics(metrics)
    ]
    scorers = [make_scorer(metric, judge, threshold, repeats) for metric in found]
    if not found:
        raise InputError("There is nothing to score by. Give a metric or a rubric.")
    if labels is not None and len(found) > 1:
        raise InputError("The labels answer one question, so they go with one metric.")
    if labels is not None and (targets is not None or adaptive):
        raise InputError("Labels are for all the outputs in a file, so they do not go with a target or --adaptive.")
    run, lineup, labelled = current_run(), None, None
    rows: Iterable[Case]
    if targets is not None:
        lineup = await TargetRunner.read(path, targets, found, by, **reading)
        rows, slicer = lineup.questions, lineup.slicer
    else:
        rows = cases = Cases(path, [name for metric in found for name in metric.columns], **reading)
        slicer = Slicer.of(cases, by)
        blanks = BlankCounter(cases)
        run.progress.expect(cases.check(*(metric.check for metric in found), slicer.keys, blanks.see))
        if any(metric.needs_judge and metric.needs_output for metric in found):  # Code may well be looking for blanks.
            blanks.check()
        labelled = None if labels is None else output_labels(labels, label_scale, cases)
    mark = PassMark.of(rows, slicer, adaptive, fail_under)

    async def score_case(case: Case) -> list[ScoredCase]:
        return [
            ScoredCase(case, result) for result in without_planned(await together(scorer(case) for scorer in scorers))
        ]

    recording, tally, judged = run.record(Scores.kind), ScoresTally(run.settings.min_coverage, slicer=slicer), []
    for some in mark or [rows]:
        async for items in stream(await lineup.cases(list(some)) if lineup else some, score_case):
            for item in items:
                recording.add(item)
                tally.add(item, mark.add(item) if mark else None)
                if labelled is not None:
                    judged.append(Judged.of(item))
    corrected = Correction.of(labelled, judged) if labelled is not None and len(judged) == len(labelled) else None
    warn_all(corrected.notes if corrected else ())
    scores = tally.scores(recording.items(ScoredCase), corrected)
    if lineup:
        await lineup.finish(scores.coverage)
    return await recording.finished(replace(scores, adaptive=mark.looks.sample) if mark else scores)


score_file = blocking(ascore_file)
