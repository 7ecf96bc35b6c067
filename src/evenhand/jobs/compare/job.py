"""Making and judging each target's outputs, beside the baseline's."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned, without_planned
from evenhand.data.case import Case, Pair
from evenhand.data.cases.slices import SliceColumns
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.adaptive import StoppingRule
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.compare.changes import changes_in, settled_parts
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.rank.job import conflict_of_interest
from evenhand.jobs.targets.base import Output
from evenhand.jobs.targets.names import Targets
from evenhand.jobs.targets.runner import TargetRunner, is_cut_short
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.judges.shortcuts import make_metrics, make_scorer
from evenhand.judging.metrics.registry import MetricLike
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
    adaptive: bool = False,
    seed: int = 0,
    fail_on_regression: bool = False,
    **reading: Unpack[ReadOptions],
) -> TargetComparison:
    """Compare each target with the first, on the same cases.

    Args:
        source: A path, several paths, rows or a frame. It holds questions or, with no `targets`, the models' answers.
        targets: Two or more functions, models or earlier runs, as a list or by name. The first is the baseline.
        metrics: One metric or a list. With none, the judge compares each pair of outputs in both orders.
        judge: A judge or its name. By default it is the setting `judge_model`.
        by: A column or several, for the change on each of their values.
        criteria: What makes one output of a pair better. It does not go with `metrics`.
        models: With no `targets`, the source's models to compare, baseline first.
        repeats: How many times to sample the judge on each output. The scores are averaged.
        adaptive: Draw cases at random, and stop once the answer is settled.
        seed: Sets the order in which an adaptive job draws cases.
        fail_on_regression: Let the result have `passed` only if no metric or slice is worse beyond chance.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    run, found = current_run(), make_metrics(metrics or ())
    if found and criteria:
        raise InputError("Criteria are for comparing pairs, so they do not go with a metric. Make them a rubric.")
    if not found and repeats != 1:
        raise InputError("Repeats are for a metric. A pair is judged once in each order.")
    if targets is not None and models:
        raise InputError(
            f"{as_typed('--model', 'models')} picks outputs that are in the file. A model can be a target."
        )
    scorers = [make_scorer(metric, judge, repeats=repeats) for metric in found]
    pair_judge = None if scorers else resolve_judge(judge)
    if pair_judge:
        pair_judge.check(None)
    if targets is None:
        lineup = TargetRunner.in_file(source, models or (), found, by, **reading)
    elif len((lineup := await TargetRunner.read(source, targets, found, by, **reading)).targets) < 2:
        raise InputError("A comparison needs at least two targets. The first is the baseline.")
    asked = pair_judge or next((each.judge for each in scorers if each.judge), None)
    if asked:
        warn_all(conflict_of_interest(asked, lineup.models))
    if adaptive and run.dry_run:
        warn_all([f"A dry run cannot know when {option('adaptive')} would stop, so it counts every case."])

    async def compare(answered: tuple[Case, list[Output]]) -> list[ComparedCase]:
        question, outputs = answered
        cases = await (_in_pairs(outputs, pair_judge, criteria) if pair_judge else _scored(outputs, scorers))
        group, slices = looks.group_of(question), tuple(lineup.slicer.keys(question))
        return [replace(each, group=group, slices=slices, overall=bool(looks.parts_of(group, ()))) for each in cases]

    looks = StoppingRule(lineup.questions, lineup.slicer, adaptive and not run.dry_run, seed)
    recording, compared = run.record(TargetComparison.kind), list[ComparedCase]()
    for questions in looks:
        outputs = await lineup.outputs(questions)
        run.progress.expect(len(questions))
        async for cases in stream(zip(questions, outputs, strict=True), compare):
            for case in cases:
                compared.append(case)
                recording.add(case)
        counted_in = [(case, looks.parts_of(case.group, case.slices)) for case in compared]
        changes, slices = await asyncio.to_thread(changes_in, counted_in, run.settings.min_effect, looks.level)
        coverage = sum(not case.errors for case in compared) / max(len(compared), 1)
        if cut_short := is_cut_short(coverage):
            break
        looks.settle(settled_parts([*changes, *slices], run.settings.min_coverage))
    await lineup.finish(coverage)
    result = TargetComparison.of(compared, changes, slices, run.settings, looks.level(None))
    if cut_short and adaptive and result.conclusive:  # Its coverage is only of the cases that it got to.
        result = result.undecided("Inconclusive: the run was cut short before the answer was settled.")
    sample = looks.sample if adaptive else None
    result = replace(result, adaptive=sample, fail_on_regression=fail_on_regression)
    return await finish(recording, replace(result, cases=recording.items(ComparedCase)))


compare_targets = blocking(acompare_targets)


async def _scored(outputs: Sequence[Output], scorers: Sequence[Scorer]) -> list[ComparedCase]:
    results = without_planned(await together(scorer(output.case) for output in outputs for scorer in scorers))
    if len(results) < len(outputs) * len(scorers):
        return []
    before, *rest = (results[start : start + len(scorers)] for start in range(0, len(results), len(scorers)))
    return [
        ComparedCase(outputs[0], output, tuple(zip(before, after, strict=True)))
        for output, after in zip(outputs[1:], rest, strict=True)
    ]


async def _in_pairs(outputs: Sequence[Output], judge: Judge, criteria: str | None) -> list[ComparedCase]:
    async def compare(before: Output, after: Output) -> ComparedCase | Planned:
        verdict = await judge.decide_pair(Pair(before.side, after.side, criteria))
        return verdict if isinstance(verdict, Planned) else ComparedCase(before, after, comparison=verdict)

    return without_planned(await together(compare(outputs[0], each) for each in outputs[1:]))
