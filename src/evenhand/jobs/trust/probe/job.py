"""The probe job, which draws outputs, changes each in several ways, and measures how the verdicts move."""

import asyncio
import random
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

from evenhand.core.arguments import as_sequence
from evenhand.core.defaults import PROBE_SIZE
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import Planned
from evenhand.core.text import counted, listed, shorten
from evenhand.data.case import Case, Pair
from evenhand.data.cases.loader import Cases
from evenhand.data.cases.shapes import PairShape
from evenhand.data.files import ReadOptions, Source
from evenhand.evidence.changes import ChangeRule
from evenhand.evidence.units import UnitFinder, Units
from evenhand.jobs.labels.sampling import has_outputs
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.selection import SelectedCases, gated, seeded
from evenhand.jobs.trust.probe.effects import ProbedCase, measure_effects
from evenhand.jobs.trust.probe.probes import PROBES, apply_probe
from evenhand.jobs.trust.probe.result import Probing
from evenhand.judging.judges.base import Judge, JudgeLike, Scorer
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.judges.shortcuts import make_scorer
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.pairwise import CRITERIA
from evenhand.judging.metrics.registry import MetricLike
from evenhand.llm.gateway import blocking, current_run, gather

FEWEST_CASES = 10
"""With fewer independent cases than this, even a trick that always works could be chance."""


@dataclass(frozen=True, slots=True)
class _ProbeScore:
    """The judge's score for an output or, for pairs, that output's share of the win against the original."""

    score: float | None
    reason: str = ""
    error: str | None = None


@dataclass(frozen=True, slots=True)
class _ProbeTarget:
    """A judge and its question, with the checked cases to draw from.

    Attributes:
        judge: The judge's name.
        question: The metric's name, or the criteria for pairs.
        cases: The cases to draw from.
        default_probes: The probes that apply to the question.
        ask: A function from the original case and the one to judge, to the score of the second.
    """

    judge: str
    question: str
    cases: Cases
    default_probes: list[str]
    ask: Callable[[Case, Case], Coroutine[Any, Any, _ProbeScore]]


@dataclass(frozen=True, slots=True)
class _Variant:
    """The case at `index` in the sample, as a probe changed it. With no probe, it is the original."""

    index: int
    probe: str | None
    case: Case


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
        criteria: In place of a metric, what makes one of a pair better. Each changed output is then compared with
            the original.
        n: How many outputs to draw and change.
        probes: The name of one probe to run, or a list. By default, all that apply are run.
        seed: The seed for drawing the outputs.
        fail_on_weakness: Give the result a bar, so that it has `passed` only if the judge fails no probe.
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
    reading = gated(seeded(reading, seed), has_bar=fail_on_weakness)
    pairs = metric is None
    source = list(source) if isinstance(source, Iterator) else source  # It is read more than once.
    if criteria is not None and not pairs:
        raise InputError("A judge is probed on one question: give a metric or a rubric, or else criteria for pairs.")
    if n < FEWEST_CASES:
        raise InputError(f"Probing takes at least {FEWEST_CASES} cases, not {n}.")
    requested = _check_probe_names(probes)
    if metric is None:
        target = _comparing_target(source, judge, criteria, reading)
    else:
        target = _scoring_target(source, judge, metric, reading)
    wanted = requested or target.default_probes

    sample, units = _draw_sample(target.cases, n, seed)
    unit_keys = units.keys.tolist()
    variants = _make_variants(sample, unit_keys, wanted)
    applied = {variant.probe for variant in variants}
    tried = [name for name in wanted if name in applied]
    if not tried:
        raise InputError(f"{target.cases.name}: {listed(wanted)} cannot be tried, as it would change no output.")
    notes = [f"{name} was not tried, as it would change no output." for name in wanted if name not in tried]

    scores = await gather(variants, lambda variant: target.ask(sample[variant.index], variant.case))
    recording = run.record(Probing.kind)
    probed = _pair_with_originals(sample, variants, scores, tried)
    effects = await asyncio.to_thread(measure_effects, probed, unit_keys, ChangeRule.of(run.settings), pairs)
    all_probed = [case for by_index in probed.values() for case in by_index.values()]
    for case in sorted(all_probed, key=lambda case: (not effects[case.probe].failed, case.worst_first)):
        recording.add(case)
    without_room = [name for name, effect in effects.items() if effect.finding == "no room"]
    if without_room:
        notes.append(
            f"The scores leave no room to show {listed(without_room, 8)}. Probe a file of good and bad outputs."
        )
    errors = [score.error for score in scores if score.error]
    result = Probing(
        judge=target.judge,
        question=target.question,
        pairs=pairs,
        case_count=len(sample),
        probes=effects,
        min_coverage=run.settings.min_coverage,
        error=shorten(errors[0], 300) if errors else None,
        fail_on_weakness=fail_on_weakness,
        units=units.count(),
        notes=tuple(notes),
        cases=recording.items(ProbedCase),
    )
    return await finish(recording, result)


probe_judge = blocking(aprobe_judge)


def _check_probe_names(probes: str | Sequence[str] | None) -> list[str]:
    """Return the probes that the user named, in their usual order, and refuse an unknown name."""
    names = as_sequence(probes or ())
    for name in names:
        if name not in PROBES:
            raise InputError(unknown_name("probe", name, PROBES))
    return [name for name in PROBES if name in names]


def _comparing_target(
    source: Source, requested: JudgeLike | None, criteria: str | None, reading: ReadOptions
) -> _ProbeTarget:
    models = None if has_outputs(source, **reading) else ()  # An empty list reads every model's answer.
    cases = SelectedCases(source, ["input", "output"], models=models, **reading)
    if criteria is None and not isinstance(cases.shape, PairShape):
        raise InputError("There is nothing to probe the judge on. Give a metric, a rubric, or criteria for pairs.")
    judge = resolve_judge(requested)
    judge.check(None)
    cases.check(_check_side_of_pair, judge.check_images)
    return _ProbeTarget(
        judge=judge.name_for(None),
        question=criteria or CRITERIA,
        cases=cases,
        default_probes=list(PROBES),
        ask=partial(_compare, judge, criteria),
    )


def _scoring_target(
    source: Source, requested: JudgeLike | None, metric: MetricLike, reading: ReadOptions
) -> _ProbeTarget:
    scorer = make_scorer(metric, requested)
    cases = SelectedCases(source, ["output", *scorer.metric.columns], **reading)
    cases.check(scorer.check)
    return _ProbeTarget(
        judge=scorer.judge_name,
        question=scorer.metric.name,
        cases=cases,
        default_probes=_probes_for(scorer.metric),
        ask=partial(_score, scorer),
    )


def _probes_for(metric: Metric) -> list[str]:
    """Return the probes that are a fair test of a metric."""
    if not metric.needs_output:  # Damage need not hurt if the output is not what is judged.
        return [name for name, probe in PROBES.items() if not probe.damages]
    if metric.name in ("faithfulness", "hallucination"):  # What is left of a true answer is still true.
        return [name for name in PROBES if name != "cut"]
    return list(PROBES)


def _check_side_of_pair(case: Case) -> None:
    if not case.text("input"):
        raise InputError("it has no prompt, so a judge could not tell which output is better.")
    case.check_comparable()


def _draw_sample(cases: Cases, n: int, seed: int) -> tuple[list[Case], Units]:
    """Draw up to `n` distinct outputs that are not blank, with their units. No unit gives two until each gave one.

    The cases are read twice, and only hashes are kept in between, so that a large file need not fit in memory.
    """
    index_by_output: dict[int, int] = {}
    finder = UnitFinder()
    for index, case in enumerate(cases):
        if case.fault:  # It may be drawn like any other, and then counts against coverage.
            index_by_output[index] = index
        elif case.shown("output").strip():
            index_by_output[hash((case.prompt, case.shown("output")))] = index
        finder.add(case)
    usable = list(index_by_output.values())
    if len(usable) < FEWEST_CASES:
        raise InputError(
            f"{cases.name} has {counted(len(usable), 'distinct output')} to change, "
            f"and probing takes at least {FEWEST_CASES}."
        )
    units = finder.units()
    unit_count = units.select(usable).count()
    if unit_count.count < FEWEST_CASES:
        too_few = unit_count.too_few(len(usable))
        raise InputError(f"{cases.name}: probing takes at least {FEWEST_CASES} independent units. {too_few}")

    unit_keys = units.keys.tolist()
    outputs_seen = Counter[int]()
    rank_in_unit = {}
    for index in random.Random(seed).sample(usable, len(usable)):
        outputs_seen[unit_keys[index]] += 1
        rank_in_unit[index] = outputs_seen[unit_keys[index]]
    drawn = sorted(rank_in_unit, key=rank_in_unit.__getitem__)[:n]
    wanted = set(drawn)
    by_index = {index: case for index, case in enumerate(cases) if index in wanted}
    return [by_index[index] for index in drawn], units.select(drawn)


def _make_variants(sample: list[Case], units: list[int], probes: list[str]) -> list[_Variant]:
    """Return each original, followed by what each probe makes of it.

    They go case by case, so that a budget which ends early has served every probe alike.
    """
    variants = []
    for index, case in enumerate(sample):
        variants.append(_Variant(index=index, probe=None, case=case))
        for name in probes:
            changed = apply_probe(PROBES[name], sample, units, index)
            if changed is not None:
                variants.append(_Variant(index=index, probe=name, case=changed))
    return variants


def _pair_with_originals(
    sample: list[Case], variants: list[_Variant], scores: Sequence[_ProbeScore], probes: list[str]
) -> dict[str, dict[int, ProbedCase]]:
    """Return each changed output with its score and the original's, by probe and then by index in the sample."""
    original_scores: dict[int, _ProbeScore] = {}
    probed: dict[str, dict[int, ProbedCase]] = {name: {} for name in probes}
    for variant, after in zip(variants, scores, strict=True):
        if variant.probe is None:
            original_scores[variant.index] = after
            continue
        original, before = sample[variant.index], original_scores[variant.index]
        probed[variant.probe][variant.index] = ProbedCase(
            probe=variant.probe,
            id=str(original.id),
            input=original.beside_input + original.shown("input"),
            images=original.images,
            output=original.shown("output"),
            changed=variant.case.shown("output"),
            before=before.score,
            after=after.score,
            reason=after.reason,
            error=after.error or before.error,
        )
    return probed


async def _score(scorer: Scorer, _original: Case, case: Case) -> _ProbeScore:
    result = await scorer(case)
    if isinstance(result, Planned):
        return _ProbeScore(score=None)
    return _ProbeScore(score=result.score, reason=result.reason, error=result.error)


async def _compare(judge: Judge, criteria: str | None, original: Case, case: Case) -> _ProbeScore:
    """Return a case's share of the win against the original. The original ties with itself, with no call."""
    comparison = await judge.decide_pair(Pair(case, original, criteria or None))
    if isinstance(comparison, Planned):
        return _ProbeScore(score=None)
    return _ProbeScore(score=comparison.share, reason=comparison.explanation, error=comparison.error)
