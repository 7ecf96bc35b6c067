"""Making and judging each target's outputs, beside the baseline's."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.core.arguments import check_arguments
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
from evenhand.jobs.rank.job import conflict_of_interest
from evenhand.jobs.targets.base import Output
from evenhand.jobs.targets.names import Targets
from evenhand.jobs.targets.runner import TargetRunner, is_cut_short
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.judges.shortcuts import make_metrics, make_scorer
from evenhand.judging.metrics.registry import MetricLike
from evenhand.llm.gateway import blocking, current_run, stream, together


@check_arguments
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
    **reading: Unpack[ReadOptions],
) -> TargetComparison:
    """Compare each target with the first, on the same cases.

    With no `targets`, the outputs are in the source, and `models` may choose and order them. With no `metrics`, the
    judge compares pairs in both orders, by `criteria`. With `adaptive`, it stops once the answer is settled.
    """
    run, found = current_run(), make_metrics(metrics or ())
    if found and criteria:
        raise InputError("Criteria are for comparing pairs, so they do not go with a metric. Make them a rubric.")
    if not found and repeats != 1:
        raise InputError("Repeats are for a metric. A pair is judged once in each order.")
    if targets is not None and models:
        raise InputError("--model (in Python, models=) picks outputs that are in the file. A model can be a target.")
    scorers = [make_scorer(metric, judge, repeats=repeats) for metric in found]
    pair_judge = None if scorers else resolve_judge(judge)
    if pair_judge:
        pair_judge.check(None)
    if targets is None:
        lineup = TargetRunner.in_file(source, models or (), found, by, **reading)
    elif len((lineup := await TargetRunner.read(source, targets, found, by, **reading)).targets) < 2:
        raise InputError("A comparison needs at least two targets. The first is the baseline.")
    asked = pair_judge or next((each.judge for each in scorers if each.judge), None)
    notes = (*lineup.notes, *warn_all(conflict_of_interest(asked, lineup.models) if asked else ()))
    if adaptive and run.dry_run:
        warn_all(["A dry run cannot know when --adaptive would stop, so it counts every case."])

    async def compare(job: tuple[Case, list[Output]]) -> list[ComparedCase]:
        question, outputs = job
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
    return await recording.finished(replace(result, adaptive=sample, notes=notes, cases=recording.items(ComparedCase)))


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
