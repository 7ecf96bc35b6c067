"""Making and judging each target's outputs, beside the baseline's."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.cases.looks import Looks, Part
from evenhand.cases.slices import By
from evenhand.comparing.cases import ComparedCase
from evenhand.comparing.changes import Change, changes_in
from evenhand.comparing.result import TargetComparison
from evenhand.core.arguments import checked
from evenhand.core.cases import Pair
from evenhand.core.errors import InputError, announce
from evenhand.core.outcomes import Planned, made, reaches
from evenhand.datasets import Reading, Source
from evenhand.gateway import blocking, current_run, stream, together
from evenhand.judges.base import Judge, JudgeLike, Scorer
from evenhand.judges.names import resolve_judge
from evenhand.judges.questions import ScoreQuestion
from evenhand.judges.shortcuts import make_metrics, make_scorer
from evenhand.metrics.registry import MetricLike
from evenhand.ranking.tournament import conflict_of_interest
from evenhand.results.pairs import Comparison, Winner
from evenhand.results.scores import Result, Score
from evenhand.targets.base import Output
from evenhand.targets.lineup import Lineup, is_cut_short
from evenhand.targets.names import Targets, resolve_targets

SLICE_MARGIN = 0.1  # An adaptive job follows a slice until it has fallen, or cannot have fallen by more than this.


@checked
async def acompare_targets(
    source: Source,
    targets: Targets | None = None,
    metrics: MetricLike | Sequence[MetricLike] | None = None,
    judge: JudgeLike | None = None,
    *,
    by: By = None,
    criteria: str | None = None,
    models: Sequence[str] | None = None,
    repeats: int = 1,
    adaptive: bool = False,
    seed: int = 0,
    **reading: Unpack[Reading],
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
        lineup = Lineup.in_file(source, models or (), found, by, **reading)
    elif len(resolved := await asyncio.to_thread(resolve_targets, targets)) < 2:
        raise InputError("A comparison needs at least two targets. The first is the baseline.")
    else:
        lineup = Lineup.read(source, resolved, found, by, **reading)
    asked = pair_judge or next((each.judge for each in scorers if each.judge), None)
    notes = (*lineup.notes, *announce(conflict_of_interest(asked, lineup.models) if asked else ()))
    if adaptive and run.dry_run:
        announce(["A dry run cannot know when --adaptive would stop, so it counts every case."])

    async def compare(job: tuple[int, list[Output]]) -> list[tuple[int, ComparedCase]]:
        place, outputs = job
        cases = await (_in_pairs(outputs, pair_judge, criteria) if pair_judge else _scored(outputs, scorers))
        slices, overall = tuple(lineup.slicer.keys(lineup.questions[place])), None in looks.parts_of(place)
        return [(place, replace(each, slices=slices, overall=overall)) for each in cases]

    looks = Looks(lineup.questions, lineup.slicer, adaptive and not run.dry_run, seed)
    recording, compared = run.record(TargetComparison.kind), list[tuple[int, ComparedCase]]()
    for places in looks:
        outputs = await lineup.outputs([lineup.questions[place] for place in places])
        run.progress.expect(len(places))
        async for done in stream(zip(places, outputs, strict=True), compare):
            compared += done
            for _, case in done:
                recording.add(case)
        counted_in = [(case, looks.parts_of(place)) for place, case in compared]
        changes, slices = await asyncio.to_thread(changes_in, counted_in, run.settings.min_effect, looks.level)
        if is_cut_short(run):
            break
        looks.settle(_settled([*changes, *slices], run.settings.min_coverage))
    await lineup.finish()
    result = TargetComparison.of([case for _, case in compared], changes, slices, run.settings, looks.level(None))
    sample, cases = looks.sample if adaptive else None, recording.items(ComparedCase)
    return await recording.finished(replace(result, adaptive=sample, notes=notes, cases=cases))


compare_targets = blocking(acompare_targets)


def _settled(changes: Sequence[Change], min_coverage: float) -> set[Part]:
    def is_settled(change: Change) -> bool:
        if change.low is None or not reaches(change.cases / change.asked, min_coverage):
            return False
        return change.regressed or change.low > -SLICE_MARGIN if change.part else change.finding != "unknown"

    return {each.part for each in changes} - {each.part for each in changes if not is_settled(each)}


async def _scored(outputs: Sequence[Output], scorers: Sequence[Scorer]) -> list[ComparedCase]:
    async def score(output: Output, scorer: Scorer) -> Result | Planned:
        if output.failure:
            return ScoreQuestion(scorer.metric, output.case, scorer.threshold).result(Score(0, output.failure), "code")
        return await scorer(output.case)

    results = made(await together(score(output, scorer) for output in outputs for scorer in scorers))
    if len(results) < len(outputs) * len(scorers):
        return []
    before, *rest = (results[start : start + len(scorers)] for start in range(0, len(results), len(scorers)))
    return [
        ComparedCase(outputs[0], output, tuple(zip(before, after, strict=True)))
        for output, after in zip(outputs[1:], rest, strict=True)
    ]


async def _in_pairs(outputs: Sequence[Output], judge: Judge, criteria: str | None) -> list[ComparedCase]:
    async def compare(before: Output, after: Output) -> ComparedCase | Planned:
        verdict: Comparison | Planned
        if (before.failure or after.failure) and not (before.unscored or after.unscored):
            winner = Winner.TIE if before.failure and after.failure else Winner.A if after.failure else Winner.B
            verdict = Comparison(winner, winner.share, after.failure or before.failure or "", None, 0.0, "code")
        else:
            verdict = await judge.decide_pair(Pair(before.side, after.side, criteria))
        return verdict if isinstance(verdict, Planned) else ComparedCase(before, after, comparison=verdict)

    return made(await together(compare(outputs[0], each) for each in outputs[1:]))
