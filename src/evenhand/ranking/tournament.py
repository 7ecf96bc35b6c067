"""Judging models' answers: every pair, or only those that can still change who wins."""

import asyncio
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Unpack

import numpy as np

from evenhand.cases.answers import Answers, read_answers
from evenhand.cases.slices import By, Key, Slice
from evenhand.core.arguments import checked
from evenhand.core.cases import Pair
from evenhand.core.errors import InputError, announce
from evenhand.core.outcomes import Planned, made
from evenhand.core.text import listed
from evenhand.datasets import Reading, Source
from evenhand.gateway import blocking, current_run, gather
from evenhand.gateway.journal import Recording
from evenhand.judges.base import Judge, JudgeLike
from evenhand.judges.model import ModelJudge
from evenhand.judges.names import resolve_judge
from evenhand.labels.correction import corrected_mean
from evenhand.labels.filled import pair_labels
from evenhand.providers.vendors import split_name
from evenhand.ranking.analysis import Control, analyse_pairs, check_options, with_unusable
from evenhand.ranking.result import Adaptive, Corrected, PairwiseAnalysisResult
from evenhand.results.pairs import ComparedPair
from evenhand.stats.intervals import Floats
from evenhand.stats.sequential import Race

MAX_PAIRS = 2_000_000
_PROMPTS_AT_ONCE = 5  # Not tied to max_concurrency, so that a rerun asks for the same pairs.


@checked
async def arank_models(
    source: Source,
    judge: JudgeLike | None = None,
    *,
    criteria: str | None = None,
    models: Sequence[str] | None = None,
    adaptive: bool = False,
    control: Control | None = None,
    labels: Source | None = None,
    seed: int = 0,
    by: By = None,
    **reading: Unpack[Reading],
) -> PairwiseAnalysisResult:
    """Rank the answers in a file or in rows: `prompt, model, output`, or `prompt` and one column a model."""
    check_options(control, seed)
    if adaptive and labels is not None:
        raise InputError("Labels correct a ranking of all pairs, so they do not go with an adaptive one.")
    if adaptive and by:
        raise InputError("An adaptive ranking stops on the whole, having barely seen some slices, so it has none.")
    answers = read_answers(source, models or (), by, **reading)
    if answers.pair_count > MAX_PAIRS and not adaptive:
        raise InputError(
            f"These answers make {answers.pair_count:,} pairs, over the limit of {MAX_PAIRS:,}. "
            "Use --adaptive, or fewer prompts or models."
        )
    labelled = None if labels is None else pair_labels(labels, answers)
    run, found = current_run(), resolve_judge(judge)
    found.check(None)
    notes = announce([*answers.notes, *conflict_of_interest(found, answers.models)])
    recording = run.record(PairwiseAnalysisResult.kind)
    if adaptive:
        pairs, running = await _race(answers, found, recording, criteria, seed)
    else:
        pairs, running = made(await compare_pairs(list(answers.pairs(criteria)), found, recording)), None
    result = await asyncio.to_thread(
        analyse_pairs, answers.models, pairs, run.settings.min_coverage, seed, control, running
    )
    if running:
        left = [model for model in result.models if model in running]
        result = replace(result, adaptive=Adaptive(still_running=left, round_robin_comparisons=2 * answers.pair_count))
    if labelled is not None and len(labelled) == len(pairs):
        result = replace(result, corrected=_corrected(result.models, pairs, labelled))
    result = with_unusable(result, answers.unusable, len(answers.models) - 1, run.settings.min_coverage)
    if by:
        result = replace(
            result, slices=await asyncio.to_thread(_slices, pairs, answers, run.settings.min_coverage, seed)
        )
    return await recording.finished(replace(result, notes=notes + announce(result.notes)))


rank_models = blocking(arank_models)


async def compare_pairs(
    pairs: Sequence[Pair], judge: Judge, recording: Recording, max_concurrency: int | None = None
) -> list[ComparedPair | Planned]:
    async def compare(pair: Pair) -> ComparedPair | Planned:
        if isinstance(comparison := await judge.decide_pair(pair), Planned):
            return comparison
        recording.add(compared := ComparedPair(pair, comparison))
        return compared

    return await gather(pairs, compare, max_concurrency)


async def _race(
    answers: Answers, judge: Judge, recording: Recording, criteria: str | None, seed: int
) -> tuple[list[ComparedPair], list[str]]:
    """The pairs judged, and the models that were not dropped."""
    models, race = answers.models, Race(len(answers.models), seed)
    number = {model: place for place, model in enumerate(models)}
    prompts = iter(random.Random(seed).sample(sorted(answers.by_prompt), len(answers.by_prompt)))
    compared: list[ComparedPair] = []
    while not race.settled and (batch := list(islice(prompts, _PROMPTS_AT_ONCE))):
        current_run().progress.label = f"Judging {len(race.running)} of {len(models)} models"
        pairs = [
            Pair(cases[models[first]], cases[models[second]], criteria)
            for cases in map(answers.by_prompt.__getitem__, batch)
            for first, second in race.schedule({number[model] for model in cases})
        ]
        shares: dict[str, dict[tuple[int, int], float]] = {prompt: {} for prompt in batch}
        for each in made(await compare_pairs(pairs, judge, recording)):
            compared.append(each)
            if (share := each.comparison.share) is not None:
                shares[each.pair.a.prompt][number[each.pair.models[0]], number[each.pair.models[1]]] = share
        for on_one_prompt in shares.values():
            race.record(on_one_prompt)
    return compared, [models[place] for place in race.running]


def _slices(
    pairs: Sequence[ComparedPair], answers: Answers, min_coverage: float, seed: int
) -> list[Slice[PairwiseAnalysisResult]]:
    parts: defaultdict[Key, list[ComparedPair]] = defaultdict(list)
    for each in pairs:
        cases = answers.by_prompt[each.pair.a.prompt].values()
        for column in answers.slicer.columns:  # The value may stand on only one of a prompt's rows.
            value = next((found for case in cases if (found := case.column(column)) not in (None, "")), None)
            for key in answers.slicer.keys_in(column, value):
                parts[key].append(each)
    models = {key: list({model for each in part for model in each.pair.models}) for key, part in parts.items()}
    return answers.slicer.ordered(
        {key: analyse_pairs(models[key], part, min_coverage, seed) for key, part in parts.items()}
    )


def _corrected(models: Sequence[str], pairs: Sequence[ComparedPair], labels: Floats) -> dict[str, Corrected]:
    """For each model that has a label."""
    sides = np.array([each.pair.models for each in pairs])
    shares = np.column_stack([labels, np.array([each.comparison.share for each in pairs], dtype=float)])
    corrected = {}
    for model in models:
        own = np.concatenate([shares[sides[:, 0] == model], 1 - shares[sides[:, 1] == model]])
        if found := corrected_mean(*own.T):
            rate, count = found
            corrected[model] = Corrected(win_rate=rate.estimate, low=rate.low, high=rate.high, labels=count)
    return corrected


def conflict_of_interest(judge: Judge, contestants: Iterable[str]) -> list[str]:
    models = [each.model for each in judge.parts() if isinstance(each, ModelJudge)]
    own = {_bare(provider.model) for model in models for provider in model.providers.values()}
    both = [model for model in contestants if _bare(model) in own]
    return [f"The judge is also a contestant ({listed(both)}), and models favour their own answers."] if both else []


def _bare(model: str) -> str:
    """A model's name without its provider, release date or punctuation."""
    name = re.sub(r"^.*/|-(\d{4}-?\d\d-?\d\d|latest)$", "", split_name(model.casefold())[1])
    return re.sub(r"[\s_.:-]", "", name)
