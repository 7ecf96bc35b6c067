"""Judging models' answers: every pair, or only those that can still change who wins."""

import asyncio
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.defaults import Control
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned, without_planned
from evenhand.core.text import listed
from evenhand.data.case import Case, Pair
from evenhand.data.cases.slices import Slice, SliceColumns, SliceKey, Slicer
from evenhand.data.files import ReadOptions, Source
from evenhand.evidence.intervals import Floats
from evenhand.evidence.resampling import LEVEL
from evenhand.evidence.sequential import LEVEL_AFTER, Match, Race
from evenhand.jobs.answers import ModelAnswers, read_answers
from evenhand.jobs.labels.filled import pair_labels
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.rank.analysis import analyse_pairs, check_options, units, with_unusable
from evenhand.jobs.rank.lead import Terms
from evenhand.jobs.rank.result import Adaptive, PairwiseAnalysisResult
from evenhand.jobs.targets.names import Targets
from evenhand.jobs.targets.runner import TargetRunner
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.model import ModelJudge
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.results.pairs import ComparedPair
from evenhand.llm.gateway import blocking, current_run, gather
from evenhand.llm.gateway.journal import EvaluationRecorder
from evenhand.llm.providers.vendors import split_name

MAX_PAIRS = 2_000_000
_PROMPTS_AT_ONCE = 5  # Not tied to max_concurrency, so that a rerun asks for the same pairs.


@job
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
    by: SliceColumns = None,
    targets: Targets | None = None,
    **reading: Unpack[ReadOptions],
) -> PairwiseAnalysisResult:
    """Rank models by having a judge compare their answers, pair by pair and in both orders.

    Args:
        source: A path, several paths, rows or a frame, with `prompt, model, output`, or `prompt` and a column a model.
        judge: A judge or its name. By default it is the setting `judge_model`.
        criteria: What makes one answer better.
        models: Rank only these of the source's models.
        adaptive: Drop models once they are beaten, and stop when one is left.
        control: With "length", also rank as if all answers were equally long.
        labels: People's labels for a random sample of the pairs, which correct the win rates.
        seed: Sets the resampling behind the intervals, and the adaptive schedule.
        by: A column or several, for a ranking on each of their values.
        targets: Functions or models that make the answers. The source then holds only the prompts.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    check_options(control, seed)
    if adaptive and labels is not None:
        raise InputError("Labels correct a ranking of all pairs, so they do not go with an adaptive one.")
    if adaptive and by:
        raise InputError("An adaptive ranking stops on the whole, having barely seen some slices, so it has none.")
    lineup = None
    if targets is not None:
        if models or labels is not None:
            raise InputError(
                f"{as_typed('--model', 'models')} and {option('labels')} are for outputs in the file, "
                "so they do not go with a target."
            )
        resolve_judge(judge).check(None)
        lineup = await TargetRunner.read(source, targets, (), by, **reading)
    answers = await lineup.answers() if lineup else read_answers(source, models or (), by, **reading)
    if answers.pair_count > MAX_PAIRS and not adaptive:
        raise InputError(
            f"These answers make {answers.pair_count:,} pairs, over the limit of {MAX_PAIRS:,}. "
            f"Use {option('adaptive')}, or fewer prompts or models."
        )
    labelled = None if labels is None else pair_labels(labels, answers)
    run, found = current_run(), resolve_judge(judge)
    found.check(None)
    warn_all([*answers.notes, *conflict_of_interest(found, lineup.models if lineup else answers.models)])
    recording = run.record(PairwiseAnalysisResult.kind)
    terms = Terms(run.settings.min_coverage, seed, progress=run.progress)
    if adaptive:
        pairs, running = await _race(answers, found, recording, criteria, seed)
        terms = replace(terms, running=running, level=LEVEL_AFTER)
    else:
        pairs = without_planned(await compare_pairs(list(answers.pairs(criteria)), found, recording))
    result = await asyncio.to_thread(conclude, answers, pairs, terms, control, labelled)
    if lineup:
        await lineup.finish(result.coverage)
    return await finish(recording, result)


rank_models = blocking(arank_models)


def conclude(
    answers: ModelAnswers,
    pairs: Sequence[ComparedPair],
    terms: Terms,
    control: Control | None = None,
    labels: Floats | None = None,
) -> PairwiseAnalysisResult:
    prompts = [*answers.by_prompt.values(), *answers.alone]
    labels = labels if labels is not None and len(labels) == len(pairs) else None  # A dry run judges only some.
    result = analyse_pairs(answers.models, pairs, terms.among(_cases(prompts)), control, labels)
    if terms.running:
        left = [model for model in result.models if model in terms.running]
        result = replace(result, adaptive=Adaptive(still_running=left, round_robin_comparisons=2 * answers.pair_count))
    result = with_unusable(result, answers.unusable, len(answers.models) - 1, terms.min_coverage)
    return replace(result, slices=_slices(pairs, prompts, answers.slicer, terms)) if answers.slicer.columns else result


async def compare_pairs(
    pairs: Sequence[Pair], judge: Judge, recording: EvaluationRecorder, max_concurrency: int | None = None
) -> list[ComparedPair | Planned]:
    async def compare(pair: Pair) -> ComparedPair | Planned:
        if isinstance(comparison := await judge.decide_pair(pair), Planned):
            return comparison
        recording.add(compared := ComparedPair(pair, comparison))
        return compared

    return await gather(pairs, compare, max_concurrency)


async def _race(
    answers: ModelAnswers, judge: Judge, recording: EvaluationRecorder, criteria: str | None, seed: int
) -> tuple[list[ComparedPair], list[str]]:
    """The pairs judged, and the models that were not dropped."""
    models, race = answers.models, Race(len(answers.models), seed)
    number = {model: place for place, model in enumerate(models)}
    alike: defaultdict[int, list[Mapping[str, Case]]] = defaultdict(list)
    for prompt, unit in units(_cases(answers.by_prompt.values())).items():
        alike[unit].append(answers.by_prompt[prompt])
    waiting = iter(random.Random(seed).sample(list(alike.values()), len(alike)))
    begun: list[Mapping[str, Case]] = []
    compared: list[ComparedPair] = []

    def begin(cases: Mapping[str, Case]) -> list[tuple[int, Match]]:
        begun.append(cases)
        return [(len(begun) - 1, match) for match in race.schedule({number[model] for model in cases})]

    async def play(matches: Sequence[tuple[int, Match]]) -> list[float | None]:
        pairs = [Pair(begun[at][models[a]], begun[at][models[b]], criteria) for at, (a, b) in matches]
        judged = await compare_pairs(pairs, judge, recording)
        compared.extend(without_planned(judged))
        return [None if isinstance(each, Planned) else each.comparison.share for each in judged]

    while not race.settled and (batch := list(islice(waiting, _PROMPTS_AT_ONCE))):
        current_run().progress.label = f"Judging {len(race.running)} of {len(models)} models"
        rounds = [[each for cases in prompts for each in begin(cases)] for prompts in batch]
        shares = iter(await play([each for matches in rounds for each in matches]))
        for matches in rounds:
            race.record([(match, next(shares)) for _, match in matches])
    await play(list(race.fill()))
    return compared, [models[place] for place in race.running]


def _cases(prompts: Iterable[Mapping[str, Case]]) -> Iterable[Case]:
    return (case for cases in prompts for case in cases.values())


def _slices(
    pairs: Sequence[ComparedPair], prompts: Iterable[Mapping[str, Case]], slicer: Slicer, terms: Terms
) -> list[Slice[PairwiseAnalysisResult]]:
    on_prompt: defaultdict[str, list[ComparedPair]] = defaultdict(list)
    for each in pairs:
        on_prompt[each.pair.a.prompt].append(each)
    rows: defaultdict[SliceKey, list[Case]] = defaultdict(list)
    parts: defaultdict[SliceKey, list[ComparedPair]] = defaultdict(list)
    for cases in (list(each.values()) for each in prompts):
        for column in slicer.columns:  # The value may stand on only one of a prompt's rows.
            value = next((found for case in cases if (found := case.column(column)) not in (None, "")), None)
            for key in slicer.keys_in(column, value):
                rows[key] += cases
                parts[key] += on_prompt[cases[0].prompt]
    models = {key: list({model for each in part for model in each.pair.models}) for key, part in parts.items() if part}
    terms = replace(terms, level=LEVEL / max(1, len(models)))
    return slicer.ordered({key: analyse_pairs(models[key], parts[key], terms.among(rows[key])) for key in models})


def conflict_of_interest(judge: Judge, contestants: Iterable[str]) -> list[str]:
    models = [each.model for each in judge.parts() if isinstance(each, ModelJudge)]
    own = {_bare(provider.model) for model in models for provider in model.providers.values()}
    both = [model for model in contestants if _bare(model) in own]
    return [f"The judge is also a contestant ({listed(both)}), and models favour their own answers."] if both else []


def _bare(model: str) -> str:
    """A model's name without its provider, release date or punctuation."""
    name = re.sub(r"^.*/|-(\d{4}-?\d\d-?\d\d|latest)$", "", split_name(model.casefold())[1])
    return re.sub(r"[\s_.:-]", "", name)
