"""Judging a contest: every pair, or only those that can still change who wins."""

import asyncio
import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

from evenhand.core.errors import InputError
from evenhand.core.pairs import Pair
from evenhand.core.text import counted, excerpt
from evenhand.gateway import blocking, current_run, gather
from evenhand.judges.base import Judge, JudgeLike, judge_pair
from evenhand.judges.names import resolve_judge
from evenhand.ranking.analysis import Control, analyse_pairs, check_options
from evenhand.ranking.answers import Source, read_answers
from evenhand.ranking.contest import Contest, Matchup, listed
from evenhand.ranking.judged import JudgedPair
from evenhand.ranking.labels import corrected_win_rates, read_labels
from evenhand.ranking.result import Adaptive, PairwiseAnalysisResult, announce
from evenhand.stats.sequential import Race

MAX_PAIRS = 2_000_000
RECORDED_CHARACTERS = 8000
_PROMPTS_AT_ONCE = 5  # Not tied to max_concurrency, so that a rerun asks for the same pairs.


async def arank_models(
    source: Source,
    judge: JudgeLike | None = None,
    *,
    criteria: str | None = None,
    models: Sequence[str] = (),
    adaptive: bool = False,
    control: Control | None = None,
    labels: Source | None = None,
    seed: int = 0,
) -> PairwiseAnalysisResult:
    """Rank the answers in a file or in rows: `prompt, model, output`, or `prompt` and one column a model."""
    check_options(control, seed)
    if adaptive and labels is not None:
        raise InputError("Labels correct a ranking of all pairs, so they do not go with an adaptive one.")
    contest = read_answers(source, models)
    if contest.pairs > MAX_PAIRS and not adaptive:
        raise InputError(
            f"These answers make {contest.pairs:,} pairs, over the limit of {MAX_PAIRS:,}. "
            "Use --adaptive, or fewer prompts or models."
        )
    labelled = None if labels is None else read_labels(labels, contest)
    run, found = current_run(), resolve_judge(judge)
    found.check(None)
    notes = announce([*contest.notes, *conflict_of_interest(found, contest.models)])

    if adaptive:
        pairs, running = await _race(contest, found, criteria, seed)
    else:
        pairs, running = await judge_matchups(list(contest.matchups()), found, criteria), None
    result = await asyncio.to_thread(
        analyse_pairs, contest.models, pairs, run.settings.min_coverage, seed, control, running
    )
    if running:
        left = [model for model in result.models if model in running]
        result = replace(result, adaptive=Adaptive(still_running=left, round_robin_comparisons=2 * contest.pairs))
    later = list(result.notes)
    if labelled is not None:
        result = replace(result, corrected=corrected_win_rates(pairs, labelled))
        if unused := sum(pair.share is None and pair.matchup in labelled for pair in pairs):
            later.append(f"Left out {counted(unused, 'label')} on pairs that the judge could not score.")
    result = replace(result, notes=notes + (() if run.dry_run else announce(later)))
    run.record("ranking", result.to_dict())
    await run.saved()
    return result


rank_models = blocking(arank_models)


async def judge_matchups(
    matchups: Sequence[Matchup], judge: Judge, criteria: str | None, max_concurrency: int | None = None
) -> list[JudgedPair]:
    run = current_run()

    async def judged(matchup: Matchup) -> JudgedPair:
        comparison = await judge_pair(judge, Pair(matchup.prompt, matchup.output_a, matchup.output_b, criteria))
        pair = JudgedPair.of(matchup, comparison)
        texts = {
            name: excerpt(getattr(matchup, name), RECORDED_CHARACTERS) for name in ("prompt", "output_a", "output_b")
        }
        run.record("pair", pair.to_dict() | texts | {"votes": [vote.to_dict() for vote in comparison.votes]})
        return pair

    return await gather(matchups, judged, max_concurrency)


async def _race(contest: Contest, judge: Judge, criteria: str | None, seed: int) -> tuple[list[JudgedPair], list[str]]:
    """The pairs judged, and the models that were not dropped."""
    models, race = contest.models, Race(len(contest.models), seed)
    number = {model: place for place, model in enumerate(models)}
    prompts = iter(random.Random(seed).sample(sorted(contest.answers), len(contest.answers)))
    pairs: list[JudgedPair] = []
    while not race.settled and (batch := list(islice(prompts, _PROMPTS_AT_ONCE))):
        current_run().progress.label = f"Judging {len(race.running)} of {len(models)} models"
        matchups = [
            contest.matchup(prompt, models[first], models[second])
            for prompt in batch
            for first, second in race.schedule({number[model] for model in contest.answers[prompt]})
        ]
        shares: dict[str, dict[tuple[int, int], float]] = {prompt: {} for prompt in batch}
        for pair in await judge_matchups(matchups, judge, criteria):
            pairs.append(pair)
            if (share := pair.share) is not None:
                shares[pair.matchup.prompt][number[pair.matchup.model_a], number[pair.matchup.model_b]] = share
        for each in shares.values():
            race.record(each)
    return pairs, [models[place] for place in race.running]


def conflict_of_interest(judge: Judge, contestants: Iterable[str]) -> list[str]:
    own = set(map(_bare, judge.models))
    both = [model for model in contestants if _bare(model) in own]
    return [f"The judge is also a contestant ({listed(both)}), and models favour their own answers."] if both else []


def _bare(model: str) -> str:
    """A model's name without its provider, release date or punctuation."""
    name = re.sub(r"^(openai|azure|anthropic|gemini|local):|^.*/|-(\d{4}-?\d\d-?\d\d|latest)$", "", model.casefold())
    return re.sub(r"[\s_.:-]", "", name)
