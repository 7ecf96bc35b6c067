"""Probing a judge from start to finish."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Unpack

from evenhand.core.arguments import as_sequence
from evenhand.core.defaults import PROBE_SIZE
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import Planned
from evenhand.core.text import counted, listed, shorten
from evenhand.data.case import Case, Pair
from evenhand.data.cases.loader import Cases
from evenhand.data.cases.shapes import PairShape
from evenhand.data.files import ReadOptions, Source
from evenhand.jobs.labels.sampling import FEWEST_PROMPTS, has_outputs
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.trust.probe.effects import Effect, Probed
from evenhand.jobs.trust.probe.probes import PROBES, changed
from evenhand.jobs.trust.probe.result import Probing
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.judges.shortcuts import make_scorer
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.pairwise import CRITERIA
from evenhand.judging.metrics.registry import MetricLike
from evenhand.llm.gateway import blocking, current_run, gather

FEWEST_CASES = 10  # With fewer, even a trick that always works could be chance.


class _Verdict(NamedTuple):
    score: float | None
    reason: str = ""
    error: str | None = None


@job
async def aprobe_judge(
    source: Source,
    judge: JudgeLike | None = None,
    *,
    metric: MetricLike | None = None,
    criteria: str | None = None,
    n: int = PROBE_SIZE,
    probes: str | Sequence[str] | None = None,
    seed: int = 0,
    fail_on_weakness: bool = False,
    **reading: Unpack[ReadOptions],
) -> Probing:
    """Find what fools a judge: change outputs in ways that should not help and ways that must hurt, and measure each.

    Args:
        source: A path, several paths, rows or a frame, with outputs or pairs. It needs no labels.
        judge: A judge or its name. By default it is the setting `judge_model`.
        metric: The question that each output is scored on, before and after.
        criteria: In place of a metric, what makes one of a pair better. A changed output then meets the unchanged one.
        n: How many outputs to draw and change.
        probes: The name of one probe to run, or a list. By default, all that apply are run.
        seed: Sets which outputs are drawn.
        fail_on_weakness: Let the result have `passed` only if the judge fails no probe.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    run, pairs = current_run(), metric is None
    source = list(source) if isinstance(source, Iterator) else source  # It is read more than once.
    if criteria is not None and not pairs:
        raise InputError("A judge is probed on one question: give a metric or a rubric, or else criteria for pairs.")
    if n < FEWEST_CASES:
        raise InputError(f"Probing takes at least {FEWEST_CASES} cases, not {n}.")
    wanted = _named(probes)
    ask: Callable[[Case, Case], Awaitable[_Verdict]]
    if metric is None:
        cases = Cases(source, ["input", "output"], models=None if has_outputs(source, **reading) else (), **reading)
        if criteria is None and not isinstance(cases.shape, PairShape):
            raise InputError("There is nothing to probe the judge on. Give a metric, a rubric, or criteria for pairs.")
        comparer = resolve_judge(judge)
        comparer.check(None)
        cases.check(_check_side)
        name, question, ask = comparer.name_for(None), criteria or CRITERIA, partial(_compare, comparer, criteria)
        wanted = wanted or list(PROBES)
    else:
        scorer = make_scorer(metric, judge)
        cases = Cases(source, ["output", *scorer.metric.columns], **reading)
        cases.check(scorer.metric.check)
        name, question, ask = scorer.judge_name, scorer.metric.name, partial(_score, scorer)
        wanted = wanted or _fair_to(scorer.metric)

    sample = _draw(cases, n, seed)
    # Case by case, so that a budget which ends early has served every probe alike.
    tasks = [
        (place, probe, new)
        for place, case in enumerate(sample)
        for probe, new in ((None, case), *((each, changed(sample, place, PROBES[each])) for each in wanted))
        if new is not None
    ]
    made = [each for each in wanted if any(probe == each for _, probe, _ in tasks)]
    if not made:
        raise InputError(f"{cases.name}: {listed(wanted)} cannot be tried, as it would change no output.")
    by_prompt = len({case.group for case in sample}) >= FEWEST_PROMPTS
    notes = [f"{each} was not tried, as it would change no output." for each in wanted if each not in made]
    notes += [f"There are under {FEWEST_PROMPTS} prompts, so the figures hold for those alone."] * (not by_prompt)

    verdicts = await gather(tasks, lambda task: ask(sample[task[0]], task[2]))
    recording, items = run.record(Probing.kind), {each: dict[int, Probed]() for each in made}
    for (place, probe, new), verdict in zip(tasks, verdicts, strict=True):
        if probe is None:
            before = verdict
            continue
        case, error = sample[place], verdict.error or before.error
        texts = str(case.id), case.shown("input"), case.shown("output"), new.shown("output")
        items[probe][place] = Probed(probe, *texts, before.score, verdict.score, verdict.reason, error)

    def effect(own: dict[int, Probed]) -> Effect:
        groups = [sample[place].group if by_prompt else place for place in own]
        return Effect.of(list(own.values()), groups, len(made), pairs)

    effects = await asyncio.to_thread(lambda: {probe: effect(own) for probe, own in items.items()})
    every = (item for own in items.values() for item in own.values())
    for item in sorted(every, key=lambda item: (not effects[item.probe].failed, item.order)):
        recording.add(item)
    if cramped := [probe for probe, each in effects.items() if each.finding == "no room"]:
        notes.append(f"The scores leave no room to show {listed(cramped, 8)}. Probe a file of good and bad outputs.")
    error = next((shorten(each.error, 300) for each in verdicts if each.error), None)
    result = Probing(
        judge=name,
        question=question,
        pairs=pairs,
        case_count=len(sample),
        probes=effects,
        min_coverage=run.settings.min_coverage,
        error=error,
        fail_on_weakness=fail_on_weakness,
        notes=tuple(notes),
        cases=recording.items(Probed),
    )
    return await finish(recording, result)


probe_judge = blocking(aprobe_judge)


def _named(probes: str | Sequence[str] | None) -> list[str]:
    names = as_sequence(probes or ())
    for name in names:
        if name not in PROBES:
            raise InputError(unknown_name("probe", name, PROBES))
    return [name for name in PROBES if name in names]


def _fair_to(metric: Metric) -> list[str]:
    """Damage need not hurt where the output is not what is judged, and what is left of a true answer is still true."""
    if not metric.needs_output:
        return [name for name, probe in PROBES.items() if not probe.damages]
    return [name for name in PROBES if name != "cut" or metric.name not in ("faithfulness", "hallucination")]


def _check_side(case: Case) -> None:
    if not case.text("input"):
        raise InputError("it has no prompt, so a judge could not tell which output is better.")
    case.check_comparable()


def _draw(cases: Cases, n: int, seed: int) -> list[Case]:
    """Distinct outputs that are not blank. No prompt gives a second until each has given one."""
    usable = {
        place if case.fault else hash((case.prompt, case.shown("output"))): (place, hash(case.group))
        for place, case in enumerate(cases)
        if case.fault or case.shown("output").strip()
    }
    if len(usable) < FEWEST_CASES:
        raise InputError(
            f"{cases.name} has {counted(len(usable), 'distinct output')} to change, "
            f"and probing takes at least {FEWEST_CASES}."
        )
    given, turns = Counter[int](), {}
    for place, group in random.Random(seed).sample(list(usable.values()), len(usable)):
        turns[place] = given[group] = given[group] + 1
    drawn = dict.fromkeys(sorted(turns, key=turns.__getitem__)[:n], Case())
    drawn |= {place: case for place, case in enumerate(cases) if place in drawn}
    return list(drawn.values())


async def _score(scorer: Scorer, _: Case, case: Case) -> _Verdict:
    result = await scorer(case)
    return _Verdict(None) if isinstance(result, Planned) else _Verdict(result.score, result.reason, result.error)


async def _compare(judge: Judge, criteria: str | None, original: Case, case: Case) -> _Verdict:
    """An output ties with itself, with no call."""
    found = await judge.decide_pair(Pair(case, original, criteria or None))
    if isinstance(found, Planned):
        return _Verdict(None)
    return _Verdict(found.share, found.explanation, found.error)
