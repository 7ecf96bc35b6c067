"""From votes to a ranking, and one sentence that says how far to trust it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from evenhand.core.defaults import Control
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.outcomes import reaches, total_cost
from evenhand.core.text import counted
from evenhand.data.case import Case
from evenhand.evidence.bradley_terry import Votes, games, is_round_robin
from evenhand.evidence.intervals import Floats
from evenhand.evidence.resampling import LEVEL
from evenhand.jobs.answers import never_compared
from evenhand.jobs.rank.corrected import Labels
from evenhand.jobs.rank.lead import Terms, lead, level_at
from evenhand.jobs.rank.ratings import Fitted
from evenhand.jobs.rank.result import PairwiseAnalysisResult
from evenhand.judging.results.pairs import ComparedPair, Slot


def check_options(control: str | None, seed: int) -> None:
    if control not in (None, "length"):
        raise InputError(unknown_name("control", control, ["length"]))
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")


def units(cases: Iterable[Case]) -> dict[str, int]:
    """A number for each prompt, the same for those that share an input, unless all do: then that is just the task."""
    groups: dict[str, str] = {}
    for case in cases:
        prompt, group = case.prompt, case.group
        groups[prompt] = min(groups.get(prompt, group), group)
    if len(set(groups.values())) == 1:
        groups = {prompt: prompt for prompt in groups}
    numbers: dict[str, int] = {}
    return {prompt: numbers.setdefault(groups[prompt], len(numbers)) for prompt in sorted(groups)}


def analyse_pairs(
    models: Sequence[str],
    pairs: Sequence[ComparedPair],
    terms: Terms,
    control: Control | None = None,
    labels: Floats | None = None,
) -> PairwiseAnalysisResult:
    models = sorted(models)
    number = {model: place for place, model in enumerate(models)}
    # A case is in many pairs, and its prompt is slow to spell.
    cases = {id(each.pair.a): each.pair.a for each in pairs}
    unit, prompt_of = units(cases.values()), {key: case.prompt for key, case in cases.items()}
    verdicts, prompts = [each.comparison for each in pairs], [prompt_of[id(each.pair.a)] for each in pairs]
    first, second = np.array([[number[model] for model in each.pair.models] for each in pairs], int).reshape(-1, 2).T
    shares = np.array([each.share for each in verdicts], dtype=float)
    asked = Votes(len(models), first, second, shares, np.array([unit[each] for each in prompts], int))
    lengths = np.array([(len(each.pair.output_a), len(each.pair.output_b)) for each in pairs]) if control else None
    slots = [both for each in verdicts if each.winner is not None for both in each.slots()]
    wins = [slot for both in slots for slot in both if slot is not Slot.TIE]
    return replace(
        analyse(models, asked, terms, lengths, labels),
        prompts=len({prompt for prompt, verdict in zip(prompts, verdicts, strict=True) if verdict.winner is not None}),
        total_comparisons=2 * len(pairs),
        flip_rate=sum(one.share + other.share != 1 for one, other in slots) / len(slots) if slots else None,
        first_slot_rate=wins.count(Slot.A) / len(wins) if wins else None,
        judge=", ".join(sorted({each.judge for each in verdicts})) or None,
        errors=dict(Counter(each.error for each in verdicts if each.error).most_common(5)),
        cost=total_cost(each.cost for each in verdicts),
        cases=tuple(pairs),
    )


def analyse(
    models: Sequence[str], asked: Votes, terms: Terms, lengths: Floats | None = None, labels: Floats | None = None
) -> PairwiseAnalysisResult:
    """An unscored vote has a share of NaN, and so does a vote with no label."""
    scored = ~np.isnan(asked.share)
    wins, due = asked.table(), replace(asked, share=np.ones(len(scored))).table()
    prompts = len(np.unique(asked.prompt[scored]))
    doubt = _doubt(models, due, wins, terms.min_coverage)
    rates, matrix = _win_rates(models, wins)
    fitted = Fitted(models, asked, terms.seed, terms.progress) if rates else None
    predicted = fitted is not None and not is_round_robin(due)
    if fitted and predicted:
        rates |= fitted.field_rates()
    control, notes = None, []
    if fitted and lengths is not None and not (control := fitted.at_equal_length(lengths)):
        notes.append("Length cannot be controlled for: it hardly varies, except from model to model.")
    people = None if labels is None else Labels.of(models, asked, labels)
    if people and people.chosen_by:
        notes.append(
            f"Which pairs have a label depends on {people.chosen_by}, so the labels correct nothing. "
            "Label the ones that `evenhand sample` draws."
        )

    running = terms.running or models
    order = sorted(rates, key=lambda model: (model not in running, -round(rates[model], 9), model))
    merit = {model: each["win_rate"] for model, each in people.rates.items()} if people and people.rates else rates
    best, significant, conclusion = None, False, f"Inconclusive: {doubt}"
    if fitted and not doubt:
        best, significant, conclusion = lead(models, merit, asked, fitted, people, terms, prompts)
    bottom = level_at(min, merit)
    return PairwiseAnalysisResult(
        conclusion=f"{conclusion}{_blanks(terms.blanks)}.",
        models=order + [model for model in models if model not in rates],
        rankings=[(model, rates[model]) for model in order],
        win_rates={model: rates[model] for model in order},
        win_matrix={model: matrix[model] for model in order},
        best_model=best,
        worst_model=bottom[0] if len(bottom) == 1 and len(merit) == len(rates) and not doubt else None,
        total_comparisons=len(scored),
        ratings=fitted.ratings if fitted else {},
        significant=significant,
        coverage=int(scored.sum()) / max(1, len(scored)),
        inconclusive=doubt is not None,
        prompts=prompts,
        length_control=control,
        corrected=(people and people.rates) or None,
        notes=tuple(notes),
        predicted=predicted,
        blanks=dict(sorted(terms.blanks.items())),
    )


def _blanks(blanks: Mapping[str, int]) -> str:
    if not (count := sum(blanks.values())):
        return ""
    most = max(sorted(blanks), key=blanks.__getitem__)
    whose = f"from {most}" if len(blanks) == 1 else f"({blanks[most]:,} from {most})"
    return f"; {counted(count, 'answer')} {whose} {'was' if count == 1 else 'were'} blank"


def with_unusable(
    result: PairwiseAnalysisResult, faults: Sequence[str], each: int, min_coverage: float
) -> PairwiseAnalysisResult:
    """Count rows that made no pair against coverage, as `each` unscored pairs or votes."""
    if not faults:
        return result
    orders = 2 if result.judge else 1
    asked = result.total_comparisons + len(faults) * each * orders
    coverage = result.coverage * result.total_comparisons / asked
    result = replace(
        result, total_comparisons=asked, coverage=coverage, errors=result.errors | {faults[0]: len(faults) * each}
    )
    if result.inconclusive or reaches(coverage, min_coverage):
        return result
    conclusion = f"Inconclusive: {counted(len(faults), 'row')} could not be used."
    return replace(
        result, conclusion=conclusion, inconclusive=True, significant=False, best_model=None, worst_model=None
    )


def _win_rates(models: Sequence[str], wins: Floats) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """Overall and head to head."""
    rates, matrix = {}, {}
    for model, won, played in zip(models, wins.tolist(), games(wins).tolist(), strict=True):
        if any(played):
            rates[model] = sum(won) / sum(played)
            matrix[model] = {rival: won[at] / played[at] for at, rival in enumerate(models) if played[at]}
    return rates, matrix


def _doubt(models: Sequence[str], asked: Floats, wins: Floats, min_coverage: float) -> str | None:
    """Why nobody can be crowned, if so."""
    due, scored = games(asked).sum(axis=1), games(wins).sum(axis=1)
    all_due, all_scored = round(asked.sum()), round(wins.sum())
    if not all_scored or not reaches(all_scored / all_due, min_coverage):
        return f"only {all_scored:,} of {counted(all_due, 'pair')} could be scored"
    for model, own_due, own_scored in zip(models, due.round(), scored.round(), strict=True):
        if own_due and (
            not own_scored
            or (
                not reaches(own_scored / own_due, min_coverage)
                and _by_luck(own_due - own_scored, all_due - all_scored, own_due / all_due) < LEVEL / len(models)
            )
        ):
            return f"only {own_scored:,.0f} of the {counted(int(own_due), 'pair')} with {model} could be scored"
    return never_compared(models, wins)


def _by_luck(own: float, failures: int, exposure: float) -> float:
    """Chernoff's bound on the chance that so many of the failures fall on one model, if they fall evenly."""
    part = own / failures
    if part <= exposure:
        return 1.0
    return float((exposure / part) ** own * ((1 - exposure) / max(1 - part, 1e-9)) ** (failures - own))
