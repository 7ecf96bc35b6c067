"""Ranks models by having a judge compare their answers. This is the job behind `evenhand rank`."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Unpack

from evenhand.core.advice import as_typed, option
from evenhand.core.defaults import Control
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import without_planned
from evenhand.core.text import listed
from evenhand.data.case import Case
from evenhand.data.cases.slices import Slice, SliceColumns, SliceKey, Slicer
from evenhand.data.files import ReadOptions, Source
from evenhand.evidence.label_correction import DrawnLabels
from evenhand.evidence.sequential import LEVEL_AFTER
from evenhand.jobs.answers import ModelAnswers, cases_in, read_answers
from evenhand.jobs.labels.filled import pair_labels
from evenhand.jobs.labels.questions import JudgedQuestion
from evenhand.jobs.lifecycle import finish, job
from evenhand.jobs.rank.analysis import analyse_pairs, check_options, with_unusable_rows
from evenhand.jobs.rank.context import AnalysisContext
from evenhand.jobs.rank.prompt_units import PromptUnits, first_value
from evenhand.jobs.rank.result import PairwiseAnalysisResult, RaceSummary
from evenhand.jobs.rank.schedules import compare_pairs, run_race
from evenhand.jobs.selection import seeded
from evenhand.jobs.targets.names import Targets
from evenhand.jobs.targets.resuming import validate_resume
from evenhand.jobs.targets.runner import TargetRunner
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.images import check_images_seen
from evenhand.judging.judges.model import ModelJudge
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.results.pairs import ComparedPair
from evenhand.llm.gateway import blocking, current_run
from evenhand.llm.providers.vendors import split_name

MAX_PAIRS = 2_000_000
_PUBLISHER_OR_RELEASE = re.compile(r"^.*/|-(\d{4}-?\d\d-?\d\d|latest)$")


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
    resume: bool = False,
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
        seed: Sets any `sample`, the resampling behind the intervals, and the adaptive schedule.
        by: A column or several, for a ranking on each of their values.
        targets: Functions, services or models that make the answers. The source then holds only the prompts.
        resume: Reuse the targets' outputs from the last run of this job, if it was cut short or met an outage.
        from_: The tool in whose layout the source is, such as "otel".
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
        images: With "omit", a note takes the place of each image.
        image_folder: A folder in which an image's path may be, besides the file's own.
    """
    check_options(control, seed)
    reading = seeded(reading, seed)
    if adaptive and labels is not None:
        raise InputError("Labels correct a ranking of all pairs, so they do not go with an adaptive one.")
    if adaptive and by:
        raise InputError("An adaptive ranking stops on the whole, having barely seen some slices, so it has none.")

    validate_resume(resume, has_targets=targets is not None)
    runner = None
    if targets is None:
        answers = read_answers(source, models or (), by, **reading)
    else:
        if models or labels is not None:
            raise InputError(
                f"{as_typed('--model', 'models')} and {option('labels')} are for outputs in the file, "
                "so they do not go with a target."
            )
        resolve_judge(judge).check(None)  # Before the targets are paid for.
        runner = await TargetRunner.read(source, targets, (), by, resume=resume, **reading)
        if not reading.get("skip_invalid"):
            runner.check_images([resolve_judge(judge)])
        answers = await runner.answers()
    if answers.pair_count > MAX_PAIRS and not adaptive:
        raise InputError(
            f"These answers make {answers.pair_count:,} pairs, over the limit of {MAX_PAIRS:,}. "
            f"Use {option('adaptive')}, or fewer prompts or models."
        )
    label_shares = None if labels is None else pair_labels(labels, answers, JudgedQuestion.of(None, criteria))

    run = current_run()
    resolved_judge = resolve_judge(judge)
    resolved_judge.check(None)
    if targets is None and not reading.get("skip_invalid"):
        cases = (case for by_model in answers.by_prompt.values() for case in by_model.values())
        check_images_seen([resolved_judge], cases, answers.name)
    contestants = runner.models if runner else answers.models
    warn_all([*answers.notes, *conflict_of_interest(resolved_judge, contestants)])

    recording = run.record(PairwiseAnalysisResult.kind)
    context = AnalysisContext(min_coverage=run.settings.min_coverage, seed=seed, progress=run.progress)
    if adaptive:
        race = await run_race(answers, resolved_judge, recording, criteria, seed)
        pairs = race.pairs
        context = replace(context, still_running=race.still_running, level=LEVEL_AFTER)
    else:
        pairs = without_planned(await compare_pairs(list(answers.pairs(criteria)), resolved_judge, recording))

    result = await asyncio.to_thread(analyse_answers, answers, pairs, context, control, label_shares)
    if runner:
        await runner.finish(result.coverage, judge_failed=result.coverage < 1 and runner.is_all_usable)
    return await finish(recording, result)


rank_models = blocking(arank_models)


def analyse_answers(
    answers: ModelAnswers,
    pairs: Sequence[ComparedPair],
    context: AnalysisContext,
    control: Control | None = None,
    labels: DrawnLabels | None = None,
) -> PairwiseAnalysisResult:
    """Return the whole result from the judged pairs: the ranking, its slices, and what an adaptive race saved."""
    units = PromptUnits(answers.prompts)
    if labels is not None and len(labels.values) != len(pairs):  # A dry run judges only the pairs in the cache.
        labels = None
    cases = list(cases_in(answers.prompts))
    result = analyse_pairs(answers.models, cases, pairs, units, context, control, labels)
    if context.still_running:
        race = RaceSummary(
            still_running=[model for model in result.models if model in context.still_running],
            round_robin_comparisons=2 * answers.pair_count,
        )
        result = replace(result, adaptive=race)
    result = with_unusable_rows(
        result, answers.unusable, pairs_per_row=len(answers.models) - 1, min_coverage=context.min_coverage
    )
    if answers.slicer.columns:
        result = replace(result, slices=rank_slices(answers.slicer, answers.prompts, pairs, units, context))
    return result


def rank_slices(
    slicer: Slicer,
    prompts: Iterable[Mapping[str, Case]],
    pairs: Sequence[ComparedPair],
    units: PromptUnits,
    context: AnalysisContext,
) -> list[Slice[PairwiseAnalysisResult]]:
    """Return a ranking for each slice that has a pair. Each of the prompts is given as its answers by model."""
    pairs_by_prompt: defaultdict[str, list[ComparedPair]] = defaultdict(list)
    for compared in pairs:
        pairs_by_prompt[compared.pair.a.prompt_and_trial].append(compared)

    cases_by_slice: defaultdict[SliceKey, list[Case]] = defaultdict(list)
    pairs_by_slice: defaultdict[SliceKey, list[ComparedPair]] = defaultdict(list)
    for by_model in prompts:
        cases = list(by_model.values())
        for column in slicer.columns:
            for key in slicer.keys_in(column, first_value(cases, column)):
                cases_by_slice[key] += cases
                pairs_by_slice[key] += pairs_by_prompt[cases[0].prompt_and_trial]

    keys = [key for key, slice_pairs in pairs_by_slice.items() if slice_pairs]
    context = context.for_slices(units.count(cases_by_slice[key]).count for key in keys)
    rankings = {}
    for key in keys:
        models = {model for compared in pairs_by_slice[key] for model in compared.pair.models}
        rankings[key] = analyse_pairs(list(models), cases_by_slice[key], pairs_by_slice[key], units, context)
    return slicer.ordered(rankings)


def conflict_of_interest(judge: Judge, contestants: Iterable[str]) -> list[str]:
    """Return a note if one of the judge's models is also a contestant, and otherwise no note."""
    judge_models = [part.model for part in judge.parts() if isinstance(part, ModelJudge)]
    judge_names = {_bare_name(provider.model) for model in judge_models for provider in model.providers.values()}
    on_both_sides = [model for model in contestants if _bare_name(model) in judge_names]
    if not on_both_sides:
        return []
    return [f"The judge is also a contestant ({listed(on_both_sides)}), and models favour their own answers."]


def _bare_name(model: str) -> str:
    """Return a model's name without its provider, release date or punctuation."""
    _, name = split_name(model.casefold())
    return re.sub(r"[\s_.:-]", "", _PUBLISHER_OR_RELEASE.sub("", name))
