"""Puts pairs to the judge: either all that it is given, or only those that can still change which model wins."""

import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from evenhand.core.outcomes import Planned, without_planned
from evenhand.data.case import Case, Pair
from evenhand.evidence.sequential import Match, Race
from evenhand.jobs.answers import ModelAnswers
from evenhand.jobs.rank.prompt_units import PromptUnits
from evenhand.judging.judges.base import Judge
from evenhand.judging.results.pairs import ComparedPair
from evenhand.llm.gateway import current_run, gather
from evenhand.llm.gateway.journal import EvaluationRecorder


async def compare_pairs(
    pairs: Sequence[Pair], judge: Judge, recording: EvaluationRecorder, max_concurrency: int | None = None
) -> list[ComparedPair | Planned]:
    """Judge each pair in both orders, record it, and return the verdicts in the order of the pairs."""

    async def compare(pair: Pair) -> ComparedPair | Planned:
        comparison = await judge.decide_pair(pair)
        if isinstance(comparison, Planned):
            return comparison
        compared = ComparedPair(pair, comparison)
        recording.add(compared)
        return compared

    return await gather(pairs, compare, max_concurrency)


@dataclass(frozen=True, slots=True, kw_only=True)
class RaceOutcome:
    """The pairs that an adaptive race had judged, and the models that it did not drop."""

    pairs: list[ComparedPair]
    still_running: list[str]


@dataclass(frozen=True, slots=True)
class _ScheduledMatch:
    """Two models, by their numbers in the race, and the answers to the prompt on which they meet."""

    models: Match
    answers: Mapping[str, Case]


async def run_race(
    answers: ModelAnswers, judge: Judge, recording: EvaluationRecorder, criteria: str | None, seed: int
) -> RaceOutcome:
    """Judge prompts in random order, dropping models as they are beaten, until one is left or the prompts run out."""
    models = answers.models
    number_of = {model: number for number, model in enumerate(models)}
    race = Race(len(models), seed)
    started_prompts: list[Mapping[str, Case]] = []
    compared: list[ComparedPair] = []

    def schedule(unit: Sequence[Mapping[str, Case]]) -> list[_ScheduledMatch]:
        matches = []
        for by_model in unit:
            started_prompts.append(by_model)
            present = {number_of[model] for model in by_model}
            matches += [_ScheduledMatch(numbers, by_model) for numbers in race.schedule(present)]
        return matches

    async def play(matches: Sequence[_ScheduledMatch]) -> list[float | None]:
        pairs = []
        for match in matches:
            first, second = match.models
            pairs.append(Pair(match.answers[models[first]], match.answers[models[second]], criteria))
        outcomes = await compare_pairs(pairs, judge, recording)
        compared.extend(without_planned(outcomes))
        return [None if isinstance(outcome, Planned) else outcome.comparison.share for outcome in outcomes]

    all_units = _shuffled_units(answers, seed)
    waiting, largest = iter(all_units), max(map(len, all_units))
    while not race.settled and (units := list(islice(waiting, race.prompts_at_once))):
        current_run().progress.label = f"Judging {len(race.running)} of {len(models)} models"
        matches_by_unit = [schedule(unit) for unit in units]
        shares = iter(await play([match for matches in matches_by_unit for match in matches]))
        for unit, matches in zip(units, matches_by_unit, strict=True):
            race.record([(match.models, next(shares)) for match in matches], len(unit) / largest)
    await play([_ScheduledMatch(numbers, started_prompts[prompt]) for prompt, numbers in race.fill()])
    return RaceOutcome(pairs=compared, still_running=[models[number] for number in race.running])


def _shuffled_units(answers: ModelAnswers, seed: int) -> list[list[Mapping[str, Case]]]:
    """Group the prompts into independent units, and return those in random order."""
    units: defaultdict[int, list[Mapping[str, Case]]] = defaultdict(list)
    number_of = PromptUnits(answers.prompts).number_of
    for prompt, by_model in sorted(answers.by_prompt.items()):
        units[number_of[prompt]].append(by_model)
    return random.Random(seed).sample(list(units.values()), len(units))
