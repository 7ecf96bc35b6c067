"""Making and judging each target's outputs, beside the baseline's."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.defaults import Turns
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned, without_planned
from evenhand.core.streams import Reiterable
from evenhand.data.case import Pair
from evenhand.data.cases.slices import SliceColumns
from evenhand.data.files import ReadOptions, Source
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.findings import find_changes
from evenhand.evidence.gating import validate_max_drop
from evenhand.evidence.planning import sensitivity
from evenhand.evidence.units import UnitCount, name_units
from evenhand.jobs.adaptive import DrawnCase, StoppingRule
from evenhand.jobs.cascade.scoring import JobScoring
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.compare.corrected import CorrectedChanges, validate_labels
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.compare.sampling import answered_case
from evenhand.jobs.compare.stopping import settled_parts
from evenhand.jobs.compare.summaries import item_changes
from evenhand.jobs.compare.trials import trial_changes
from evenhand.jobs.labels.compared_labels import ComparisonLabels
from evenhand.jobs.labels.questions import JudgedQuestion
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.on_disk import DiskList
from evenhand.jobs.rank.job import conflict_of_interest
from evenhand.jobs.selection import followed, gated, seeded
from evenhand.jobs.targets.base import Output
from evenhand.jobs.targets.names import Targets
from evenhand.jobs.targets.questions import validate_trials
from evenhand.jobs.targets.recorded import replayed_by
from evenhand.jobs.targets.resuming import validate_resume
from evenhand.jobs.targets.runner import TargetRunner, is_cut_short
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.judges.shortcuts import make_metrics, make_scorer
from evenhand.judging.metrics.registry import MetricLike
from evenhand.judging.metrics.turns import UnjudgedTurns, with_turns
from evenhand.llm.gateway import blocking, current_run, stream, together


@job
async def acompare_targets(
    source: Source,
    targets: Targets | None = None,
    metrics: MetricLike | Sequence[MetricLike] | None = None,
    judge: JudgeLike | None = None,
    *,
    by: SliceColumns = None,
    criteria: str | None = None,
    models: Sequence[str] | None = None,
    repeats: int = 1,
    trials: int = 1,
    resume: bool = False,
    turns: Turns = "last",
    adaptive: bool = False,
    seed: int = 0,
    fail_on_regression: bool = False,
    max_drop: float | None = None,
    labels: Source | None = None,
    label_scale: Scale | None = None,
    **reading: Unpack[ReadOptions],
) -> TargetComparison:
    """Compare each target with the first, on the same cases.

    Args:
        source: A path, several paths, rows or a frame. It holds questions or, with no `targets`, the models' answers.
        targets: Two or more functions, services, models or earlier runs, as a list or by name, baseline first.
        metrics: One metric or a list. With none, the judge compares each pair of outputs in both orders.
        judge: A judge or its name. By default it is the setting `judge_model`.
        by: A column or several, for the change on each of their values.
        criteria: What makes one output of a pair better. It does not go with `metrics`.
        models: With no `targets`, the source's models to compare, baseline first.
        repeats: How many times to sample the judge on each output. The scores are averaged.
        trials: How many times to run each target on each case. A file of answers says so in a `trial` column.
        resume: Reuse the targets' outputs from the last run of this job, if it was cut short or met an outage.
        turns: With "all", each of the assistant's turns in a conversation is judged, and the worst decides.
        adaptive: Draw cases at random, and stop once the answer is settled.
        seed: Sets any `sample`, and the order in which an adaptive job draws cases.
        fail_on_regression: Let the result have `passed` only if no metric or slice is worse beyond chance.
        max_drop: Let the result have `passed` only if a fall of this size is ruled out for every metric. It takes
            the place of `fail_on_regression`, so a smaller fall passes even if it is proved.
        labels: People's labels for a random sample, such as `sample_cases` draws. They correct each change, in
            `corrected`, and the conclusion, the verdict and `passed` then follow that.
        label_scale: The lowest and highest label, if they are numbers on a scale other than 0 to 1.
        from_: The tool in whose layout the source is, such as "otel".
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
        images: With "omit", a note takes the place of each image.
        image_folder: A folder in which an image's path may be, besides the file's own.
    """
    reading = gated(seeded(reading, seed), has_bar=fail_on_regression or max_drop is not None)
    reading = followed(reading, has_labels=labels is not None)
    validate_max_drop(max_drop)
    validate_trials(trials, has_targets=targets is not None)
    validate_resume(resume, has_targets=targets is not None)
    run = current_run()
    found = [with_turns(each, turns, of_targets=targets is not None) for each in make_metrics(metrics or ())]
    if not found and turns == "all":
        raise InputError(f"{option('turns')} goes with a metric or a rubric. A pair is judged on its two answers.")
    if found and criteria:
        raise InputError("Criteria are for comparing pairs, so they do not go with a metric. Make them a rubric.")
    if not found and repeats != 1:
        raise InputError("Repeats are for a metric. A pair is judged once in each order.")
    if targets is not None and models:
        raise InputError(
            f"{as_typed('--model', 'models')} picks outputs that are in the file. A model can be a target."
        )
    label_table = None
    if labels is not None:
        validate_labels(metrics=len(found), adaptive=adaptive)
        source = list(source) if isinstance(source, Iterator) else source  # It may be read for the labels too.
        answers = source if targets is None else None
        question = JudgedQuestion.of(found[0] if found else None, criteria)
        label_table = ComparisonLabels.read(labels, label_scale, answers, models or (), question, **reading)
    scorers = [make_scorer(metric, judge, repeats=repeats) for metric in found]
    pair_judge = None if scorers else resolve_judge(judge)
    if pair_judge:
        pair_judge.check(None)
    if targets is None:
        runner = TargetRunner.in_file(source, models or (), found, by, **reading)
    else:
        runner = await TargetRunner.read(source, targets, found, by, trials, resume, **reading)
    if len(runner.targets) < 2:
        raise InputError("A comparison needs at least two targets. The first is the baseline.")
    if not reading.get("skip_invalid"):
        runner.check_images([pair_judge, *(scorer.judge for scorer in scorers)])
    asked = pair_judge or next((each.judge for each in scorers if each.judge), None)
    if asked:
        warn_all(conflict_of_interest(asked, runner.models))
    if adaptive and run.dry_run:
        warn_all([f"A dry run cannot know when {option('adaptive')} would stop, so it counts every case."])

    stopping = StoppingRule(runner.questions, runner.slicer, adaptive and not run.dry_run, seed)
    if run.dry_run and run.estimate is not None and run.estimate.planned is None:
        warn_all([sensitivity(stopping.units.count)])
    rule = ChangeRule.of(run.settings, max_drop)
    scoring = JobScoring(scorers, adaptive=adaptive, has_labels=labels is not None)

    async def compare(answered: tuple[int, tuple[DrawnCase, list[Output]]]) -> tuple[DrawnCase, list[ComparedCase]]:
        number, (drawn, outputs) = answered
        cases = await (_in_pairs(outputs, pair_judge, criteria) if pair_judge else _scored(number, outputs, scoring))
        group, is_overall = stopping.unit_names[drawn.unit], bool(stopping.parts_of(drawn.unit, ()))
        return drawn, [replace(case, group=group, slices=drawn.slices, overall=is_overall) for case in cases]

    recording, drawn_cases = run.record(TargetComparison.kind), DiskList[ComparedCase]()
    drawn_as, fully_scored, labelled = list[DrawnCase](), 0, None
    for new in stopping:
        outputs = await runner.outputs(runner.questions[drawn.place] for drawn in new)
        if label_table and not runner.has_stand_ins:
            labelled = label_table.match([answered_case(each) for each in outputs])
        run.progress.expect(len(new))
        await _fit(scoring, new, outputs, len(runner.targets))
        async for drawn, cases in stream(enumerate(zip(new, outputs, strict=True)), compare):
            for case in cases:
                drawn_cases.append(case)
                drawn_as.append(drawn)
                fully_scored += not case.errors
                recording.add(case)
        del outputs  # Its index makes room for the statistics.
        parts = (stopping.parts_of(drawn.unit, drawn.slices) for drawn in drawn_as)
        compared, units = in_units(drawn_cases, stopping.units)
        observations = (each for case, own in zip(compared, parts, strict=True) for each in case.observations(own))
        changes = await asyncio.to_thread(find_changes, observations, rule, stopping.level)
        coverage = fully_scored / max(len(compared), 1)
        if cut_short := is_cut_short(coverage):
            break
        stopping.settle(settled_parts([*changes.overall, *changes.slices], run.settings.min_coverage, max_drop))
    await runner.finish(coverage, judge_failed=coverage < 1 and any(case.judge_failed for case in drawn_cases))

    corrected = None
    if labelled and not run.dry_run:
        corrected = await asyncio.to_thread(CorrectedChanges.of, compared, labelled, changes, rule, max_drop)
    cascade = scoring.summary
    result = TargetComparison.of(
        compared,
        changes,
        run.settings,
        trial_changes(compared, rule, stopping.level),
        fail_on_regression=fail_on_regression,
        max_drop=max_drop,
        corrected=corrected,
        unchecked=cascade.unchecked if cascade else 0,
    )
    # An adaptive job's coverage is only of the cases that it got to.
    if cut_short and adaptive and result.conclusive and not result.shortfalls:
        result = result.undecided("Inconclusive: the run was cut short before the answer was settled.")
    unjudged_turns = UnjudgedTurns()
    for case in compared:
        for _, after in case.results:
            unjudged_turns.add(after)
    warn_all(unjudged_turns.notes)
    result = replace(
        result,
        items=item_changes(compared, rule, stopping.level),
        units=units,
        cascade=cascade,
        skipped=runner.skipped,
        replayed=replayed_by(runner.targets[-1:]),
        adaptive=stopping.sample if adaptive else None,
        cases=recording.items(ComparedCase),
    )
    return await finish(recording, result)


compare_targets = blocking(acompare_targets)


def in_units(cases: DiskList[ComparedCase], drawn: UnitCount) -> tuple[DiskList[ComparedCase], UnitCount]:
    """Return the cases with the units that `score` would find in the baseline's outputs.

    They differ from the questions' only where the baseline brings its own contexts. The other targets have no say, or
    one could hide its failures by giving them all one context.
    """
    if all(case.before.context in (None, case.before.question.context) for case in cases):
        return cases, drawn
    names, count = name_units(Reiterable(lambda: (case.before.case for case in cases)))
    return DiskList(replace(case, group=name) for case, name in zip(cases, names, strict=True)), count


async def _fit(scoring: JobScoring, drawn: Sequence[DrawnCase], outputs: Iterable[list[Output]], targets: int) -> None:
    """Fit any cascade to all the outputs, question by question. An output is in its question's slices."""
    cases = Reiterable(lambda: (output.case for own in outputs for output in own))
    await scoring.fit(cases, lambda place, _: drawn[place // targets].slices)


async def _scored(number: int, outputs: Sequence[Output], scoring: JobScoring) -> list[ComparedCase]:
    """Score the outputs for the question with this number, by their places in `_fit`."""
    places = enumerate(outputs, start=number * len(outputs))
    by_output = await together(scoring.score(place, output.case) for place, output in places)
    if any(isinstance(result, Planned) for results in by_output for result in results):
        return []
    before, *rest = map(without_planned, by_output)
    return [
        ComparedCase(outputs[0], output, tuple(zip(before, after, strict=True)))
        for output, after in zip(outputs[1:], rest, strict=True)
    ]


async def _in_pairs(outputs: Sequence[Output], judge: Judge, criteria: str | None) -> list[ComparedCase]:
    async def compare(before: Output, after: Output) -> ComparedCase | Planned:
        verdict = await judge.decide_pair(Pair(before.side, after.side, criteria))
        return verdict if isinstance(verdict, Planned) else ComparedCase(before, after, comparison=verdict)

    return without_planned(await together(compare(outputs[0], each) for each in outputs[1:]))
