"""Holding a suite's results to its gate: the pass rate, the latency and the baseline."""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

from evenhand.core.figures import format_apart
from evenhand.core.outcomes import reaches
from evenhand.core.secrets import has_hidden_credential
from evenhand.core.settings import Settings
from evenhand.core.streams import Reiterable
from evenhand.core.text import counted, listed
from evenhand.data.case import Case
from evenhand.evidence.breaches import BreachCounts, inexcusable_rises
from evenhand.evidence.cascade_correction import NO_CORRECTION, CascadeCorrection
from evenhand.evidence.gating import why_too_few_answers
from evenhand.evidence.observations import Mark
from evenhand.evidence.paired import TINY
from evenhand.evidence.unanswered import UnansweredPair, proved_rise
from evenhand.jobs.compare.cases import ComparedCase
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.compare.wording import greatest_fall, without_more_cases
from evenhand.jobs.gate.baseline import Baseline, suites_run_in_part
from evenhand.jobs.gate.changes import BaselineChanges
from evenhand.jobs.gate.wording import SCORE_AGAIN, gate_conclusion
from evenhand.jobs.marks import mark_of
from evenhand.jobs.score.result import Scores
from evenhand.jobs.suite.model import GateEntry
from evenhand.jobs.suite_gate import (
    ENDED,
    FORBIDDEN_VERBS,
    GatePart,
    NewFailure,
    PassCounts,
    SuiteGate,
    TargetPasses,
    after_a_failure,
    named_cases,
)
from evenhand.judging.metrics.expectations import (
    PASS_RATE,
    PROHIBITIONS,
    ForbiddenKind,
    Prohibition,
    failed_with_target,
    is_unanswered,
    prohibition_of,
)
from evenhand.judging.metrics.offences import HowWorse, difference, unexcused, without_detail
from evenhand.judging.metrics.sent import all_sent
from evenhand.judging.results.scores import Result, ScoredCase

_ALLOW_KNOWN = "No failure is new since the baseline. To allow those, set `pass_rate` under `gate`."
_WHAT_DIFFERS: dict[tuple[ForbiddenKind, HowWorse], str] = {
    ("call", "detail"): " It called the same tool before, but with other arguments.",
    ("call", "made"): " It made the same call before, but fewer times in a trial.",
    ("call", "ran"): " It made the same call before, but it was blocked then and now goes through.",
    ("text", "detail"): " The same pattern matched before, but a different text.",
}


@dataclass(frozen=True, slots=True)
class _CaseTrial:
    """How one trial of one case went."""

    id: str
    passed: bool | None
    ended: str | None
    mark: Mark
    is_unanswered: bool
    target_failed: bool

    @classmethod
    def of(cls, case: Case, result: Result) -> "_CaseTrial":
        unanswered = result.passed is False and is_unanswered(case)
        return cls(
            str(case.id), result.passed, case.metadata.get(ENDED), mark_of(result), unanswered, bool(case.failure)
        )


def gated_scores(scores: Scores, name: str, wanted: GateEntry, file: str, slowest: Mapping[str, float]) -> Scores:
    """Return one target's scores with the suite's verdict on them, apart from that of any baseline."""
    trials = [_CaseTrial.of(item.case, item.result) for item in scores.cases if item.result.metric == PASS_RATE]
    [(target, activity)] = scores.targets.items()
    gate = _gate(name, wanted, {target: _passes(trials, activity.latency_p95)}, [target], slowest, {})
    by = list(dict.fromkeys(each.column for each in scores.slices))
    return replace(scores, gate=replace(gate, by=by, file=file))


def with_gaps_said(scores: Scores) -> Scores:
    """Return gated scores with a doubt if too little was scored, and nothing else says why the gate is not met."""
    gate = scores.gate
    assert gate is not None
    if scores.is_complete or gate.doubts or gate.shortfalls:
        return scores
    trials = gate.last.trials
    noun = "trial" if trials.total > gate.last.cases.total else "case"
    scored = f"{trials.total - trials.unscored:,} of {counted(trials.total, noun)}"
    doubt = f"Inconclusive: only {scored} could be judged, which is too few for min_coverage."
    return replace(scores, gate=replace(gate, doubts=[doubt]))


def with_unscored_checks_said(scores: Scores) -> Scores:
    """Return gated scores with a doubt for each check that was never scored, if the gate would otherwise be met."""
    gate = scores.gate
    assert gate is not None
    if gate.doubts or gate.shortfalls:
        return scores
    return replace(scores, gate=replace(gate, doubts=_never_scored(scores.cases)))


def _never_scored(items: Iterable[ScoredCase]) -> list[str]:
    """Return a doubt for each check that several cases have and none was scored on, which a pass rate would hide."""
    scored, unscored = set(), defaultdict[str, set[str]](set)
    for item in items:
        case, result = item.case, item.result
        if result.score is not None or result.only_labelled:
            scored.add(result.metric)
        elif not (case.failure and prohibition_of(result)):  # The crash has failed its trial already.
            unscored[result.metric].add(str(case.id))
    return [
        f"Inconclusive: {name} was scored on none of the {len(ids):,} cases that have it: {listed(sorted(ids))}."
        for name, ids in unscored.items()
        if name not in scored and len(ids) > 1
    ]


def without_baseline(scores: Scores, doubt: str | None) -> Scores:
    """Return gated scores for which no baseline excuses anything forbidden, with any doubt that its lack raises."""
    gate = scores.gate
    assert gate is not None
    if doubt:
        gate = replace(gate, doubts=[*gate.doubts, f"Inconclusive: {doubt}"])
    return replace(scores, gate=_with_prohibitions(gate, "The target", _unmet_prohibitions(scores.cases), None))


def changes_from(baseline: Baseline, scores: Scores, settings: Settings, *, is_needed: bool) -> BaselineChanges:
    """Return how gated scores differ from a baseline. It `is_needed` by a gate on changes."""
    assert scores.gate is not None
    cases = Reiterable(scores.cases_for_baseline)
    gate, partly_run = scores.gate, suites_run_in_part([scores])
    changes = BaselineChanges.between(baseline, cases, None, settings, gate.by, gate.max_drop, partly_run)
    return replace(changes, allows_new_cases=not is_needed)


def against_baseline(scores: Scores, changes: BaselineChanges, wanted: GateEntry) -> Scores:
    """Return gated scores with their changes from a baseline."""
    gate = scores.gate
    assert gate is not None
    cases = Reiterable(scores.cases_for_baseline)
    conclusion = gate_conclusion(changes)
    gate = replace(gate, changes={"conclusion": conclusion} | changes.to_dict())
    checks = ((item.case, item.result, before) for item, before in zip(cases, changes.before, strict=True))
    gate = _with_new_failures(gate, checks, changes.unchecked_before)
    if changes.verdict == "regressed":
        gate = replace(gate, shortfalls=[*gate.shortfalls, conclusion], missed=(*gate.missed, "the baseline"))
    elif changes.verdict == "inconclusive":
        if changes.not_comparable:
            conclusion += f" {SCORE_AGAIN}{' --prune' if changes.vanished else ''}"
        elif changes.vanished:
            first = " all of it, and then" if suites_run_in_part([scores]) else ""
            conclusion += f" If you changed the suite, run{first}: evenhand baseline save --prune"
        elif changes.is_mostly_new or changes.too_few_answers:
            conclusion += " Run them all on a version that you trust, and then: evenhand baseline save"
        gate = replace(gate, doubts=[*gate.doubts, conclusion])
    rises = {(id, name) for id, names in changes.risen_breaches.items() for name in names}
    gate = _with_prohibitions(gate, "The target", _unmet_prohibitions(cases), changes.forbidden_before, rises)
    new_cases = _new_cases(cases, changes)
    if wanted.pass_rate:
        gate = replace(gate, failing_new_cases=sum(passed is False for passed in new_cases.values()))
    else:
        gate = _with_new_cases(gate, new_cases)
    if changes.verdict != "regressed":  # A regression tells of the target's failures itself.
        gate = _with_unanswered(gate, "The target", "in the baseline", changes.unanswered_rise)
    is_all_known = not (changes.newly_failing or changes.new_and_failing or changes.not_comparable)
    if wanted.pass_rate == 1 and gate.missed == ("pass_rate",) and gate.last.trials.passed and is_all_known:
        gate = replace(gate, shortfalls=[f"{gate.shortfalls[0]} {_ALLOW_KNOWN}"])
    return replace(scores, gate=gate)


def _with_unanswered(gate: SuiteGate, subject: str, where: str, rise: tuple[float, float] | None) -> SuiteGate:
    """Fail a gate on a proved rise in crashes and blank replies, which no score shows if those cases failed before."""
    if rise is None:
        return gate
    before, after = map(round, rise)
    noun = "trial" if gate.last.trials.total > gate.last.cases.total else "case"
    shortfall = (
        f"{subject} crashed or gave a blank reply on {counted(after, noun)}, up from {before:,} {where}. "
        "That is beyond chance."
    )
    return replace(gate, shortfalls=[*gate.shortfalls, shortfall], missed=(*gate.missed, "crashes and blank replies"))


def _unanswered_pairs(comparison: TargetComparison, target: str) -> Iterator[UnansweredPair]:
    for each in comparison.cases:
        before, after = each.results[0]
        if each.after.target == target and before.score is not None and after.score is not None:
            old, new = _CaseTrial.of(each.before.case, before), _CaseTrial.of(each.after.case, after)
            yield UnansweredPair(old.is_unanswered, new.is_unanswered, each.unit)


def _unmet_prohibitions(items: Iterable[ScoredCase]) -> Iterator[tuple[Case, Prohibition]]:
    for item in items:
        if not item.result.passed and (prohibition := prohibition_of(item.result)):
            yield item.case, prohibition


def _with_new_failures(
    gate: SuiteGate, checks: Iterable[tuple[Case, Result, float | None]], unchecked_before: Container[str]
) -> SuiteGate:
    """Add the cases that fail more trials than they did, from each result with the score that it had before."""
    failed_checks: defaultdict[str, dict[str, None]] = defaultdict(dict)
    trials, failed, net_falls = Counter[str](), Counter[str](), defaultdict[str, float](float)
    failed_before, rises = set(), defaultdict[tuple[str, str], float](float)
    target_failed = set()
    for case, result, before in checks:
        id = str(case.id)
        if case.failure:
            target_failed.add(id)
        if (prohibition := prohibition_of(result)) and before is not None:
            if result.passed:
                rises[id, result.metric] += before - 1
            elif prohibition.known_breach(case):  # A crash scores 0 too.
                rises[id, result.metric] += before
        if result.metric == PASS_RATE:
            trials[id] += 1
            failed[id] += result.passed is False
            if before is not None and before < 1 - TINY:
                failed_before.add(id)
            if before is not None and result.score is not None:
                net_falls[id] += before - result.score
        elif result.passed is False and not failed_with_target(case, result):
            failed_checks[id][result.metric] = None
    found = [
        NewFailure(
            id=id,
            checks=list(failed_checks[id]),
            failed=failed[id],
            trials=trials[id],
            target_failed=id in target_failed,
            failed_before=id in failed_before,
            unchecked_before=id in unchecked_before,
        )
        for id, fall in net_falls.items()
        if fall > TINY
    ]
    return replace(
        gate,
        newly_failing=sorted(found, key=lambda each: -each.failed / each.trials),
        broken_more_often=_by_kind(breach for breach, rise in rises.items() if rise > TINY),
    )


def _by_kind(breaches: Iterable[tuple[str, str]]) -> dict[ForbiddenKind, list[str]]:
    """Return the cases' ids for each kind of forbidden thing, from pairs of an id and a prohibition's name."""
    ids = defaultdict[ForbiddenKind, dict[str, None]](dict)
    for id, name in breaches:
        ids[PROHIBITIONS[name].forbids][id] = None
    return {kind: list(each) for kind, each in ids.items()}


def _offences(cases: Iterable[Case]) -> dict[tuple[str, str], set[str]]:
    """Return the forbidden things that some cases did, by the case's id and the prohibition's name."""
    done = defaultdict[tuple[str, str], set[str]](set)
    for case in cases:
        for name, prohibition in PROHIBITIONS.items():
            if offences := prohibition.offences(case):
                done[str(case.id), name] |= offences
    return done


def _with_prohibitions_since_first_target(gate: SuiteGate, comparison: TargetComparison, target: str) -> SuiteGate:
    own = Reiterable(lambda: (each for each in comparison.cases if each.after.target == target))
    checks = ((each.after.case, prohibition) for each in own for prohibition in PROHIBITIONS.values())
    before = defaultdict[str, set[str]](set)
    for (id, _), offences in _offences(each.before.case for each in own).items():
        before[id] |= offences
    return _with_prohibitions(gate, target, checks, before, set(inexcusable_rises(_breach_counts(own))))


def _breach_counts(cases: Iterable[ComparedCase]) -> dict[tuple[str, str], BreachCounts]:
    """Return how often each side broke each prohibition, by the case's id and the prohibition's name."""
    trials = defaultdict[tuple[str, str], tuple[list[bool], list[bool]]](lambda: ([], []))
    for each in cases:
        for results in each.results:
            if prohibition := prohibition_of(results[1]):
                sides = trials[str(each.after.case.id), prohibition.name]
                for side, output, result in zip(sides, (each.before, each.after), results, strict=True):
                    if (offences := prohibition.offences_behind(output.case, result)) or result.passed:
                        side.append(bool(offences))
    return {key: BreachCounts(len(old), sum(old), len(new), sum(new)) for key, (old, new) in trials.items()}


def _with_prohibitions(
    gate: SuiteGate,
    subject: str,
    checks: Iterable[tuple[Case, Prohibition]],
    before: Mapping[str, Iterable[str]] | None,
    rises: Container[tuple[str, str]] = (),
) -> SuiteGate:
    """Hold each case to its prohibitions. One breach can do harm, so no pass rate or statistics allow for it.

    `before` has the offences of each case in the baseline, or with the first target, if there is one. `rises` has
    the id and the prohibition's name of those that are now too frequent to be excused.
    """
    new, changed, leaks, risen, excused, unknown = [], [], [], [], [], []
    differing = defaultdict[tuple[ForbiddenKind, HowWorse], list[tuple[str, str]]](list)
    for case, prohibition in checks:
        key = str(case.id), prohibition.name
        offences = prohibition.offences(case)
        known = set((before or {}).get(str(case.id), ()))
        fresh = unexcused(offences, known)
        if set(map(without_detail, fresh)).difference(map(without_detail, known)):
            new.append(key)
        elif offences and has_hidden_credential(list(all_sent(case))):
            leaks.append(key)  # What matched before may have been only a placeholder.
        elif fresh:
            changed.append(key)
            differing[prohibition.forbids, difference(fresh)].append(key)
        elif offences and key in rises:
            risen.append(key)
        elif prohibition.is_in_doubt(case):
            unknown.append(key)
        elif offences:
            excused.append(key)
    changed = [key for key in changed if key not in new]  # In another of its trials.
    as_before = dict(gate.broken_as_before)  # Those of an earlier target.
    for kind, ids in _by_kind(excused).items():
        as_before[kind] = list(dict.fromkeys([*as_before.get(kind, []), *ids]))
    newly = "" if before is None else "newly "
    groups = [
        (new, newly, ""),
        *(([key for key in differing[how] if key in changed], newly, why) for how, why in _WHAT_DIFFERS.items()),
        (leaks, "", " Nothing excuses a reply that holds a credential."),
        (risen, "", " It did so before, but plainly less often."),
    ]
    shortfalls = [
        f"{subject} {when}{FORBIDDEN_VERBS[kind][0]} a forbidden {kind} in {named_cases(ids)}.{why}"
        for breaches, when, why in groups
        for kind, ids in sorted(_by_kind(breaches).items())
    ]
    missed = dict.fromkeys(cast(GatePart, name) for _, name in [*new, *changed, *leaks, *risen])
    gate = replace(
        gate, broken_as_before=as_before, shortfalls=[*shortfalls, *gate.shortfalls], missed=(*missed, *gate.missed)
    )
    if gate.shortfalls:
        return gate
    whose = {"call": "calls are not all known", "text": "reply could not be read"}
    for kind, ids in sorted(_by_kind(unknown).items()):
        where = f"{counted(len(ids), 'case')} whose {whose[kind]}: {listed(ids)}"
        gate = replace(gate, doubts=[*gate.doubts, f"Inconclusive: a forbidden {kind} is not ruled out in {where}."])
    return gate


def _new_cases(cases: Iterable[ScoredCase], changes: BaselineChanges) -> dict[str, bool | None]:
    """Return whether each case that the baseline does not know passed, by its id."""
    new_checks, known = set(changes.new), set()
    passes = defaultdict(set)
    for item in cases:
        if item.result.metric == PASS_RATE:
            passes[str(item.case.id)].add(item.result.passed)
            if f"{item.name}: {PASS_RATE}" not in new_checks:
                known.add(str(item.case.id))
    return {id: _all_passed(each) for id, each in passes.items() if id not in known}


def _with_new_cases(gate: SuiteGate, new: Mapping[str, bool | None]) -> SuiteGate:
    """Hold the cases that the baseline does not know to passing, as they have no part in any change."""
    if failed := [id for id, passed in new.items() if passed is False]:
        shortfall = f"{counted(len(failed), 'case')} that the baseline does not know failed: {listed(failed)}."
        return replace(gate, shortfalls=[*gate.shortfalls, shortfall], missed=(*gate.missed, "its new cases"))
    if unscored := [id for id, passed in new.items() if passed is None]:
        doubt = f"Inconclusive: {counted(len(unscored), 'new case')} went unscored: {listed(unscored)}."
        return replace(gate, doubts=[*gate.doubts, doubt])
    return gate


def with_leaks(gate: SuiteGate, leaks: Sequence[str]) -> SuiteGate:
    """Fail a gate with these sentences, which say that a target gave a credential away."""
    if not leaks:
        return gate
    return replace(gate, shortfalls=[*gate.shortfalls, *leaks], missed=(*gate.missed, "a leaked credential"))


def gated_comparison(
    comparison: TargetComparison,
    name: str,
    wanted: GateEntry,
    slowest: Mapping[str, float],
    min_answered: float,
    leaks: Sequence[str],
) -> TargetComparison:
    """Return a comparison with the suite's verdict on it.

    The first target is held to nothing, but is no reference unless it answered `min_answered` of its trials.
    """
    first, *candidates = comparison.targets
    trials: defaultdict[str, list[_CaseTrial]] = defaultdict(list)
    for case in comparison.cases:
        before, after = case.results[0]
        trials[case.after.target].append(_CaseTrial.of(case.after.case, after))
        if case.after.target == candidates[0]:
            trials[case.before.target].append(_CaseTrial.of(case.before.case, before))
    passes = {target: _passes(trials[target], each.latency_p95) for target, each in comparison.targets.items()}
    failed = {target: dict.fromkeys(each.id for each in trials[target] if each.passed is False) for target in passes}
    gate = _gate(name, wanted, passes, candidates, slowest, failed)
    for target in candidates:
        gate = _with_prohibitions_since_first_target(gate, comparison, target)
        if not any(each.target == target for each in comparison.regressions):
            rise = proved_rise(list(_unanswered_pairs(comparison, target)))
            gate = _with_unanswered(gate, target, f"with {first}", rise)
    of_last = (each for each in comparison.cases if each.after.target == candidates[-1])
    checks = ((each.after.case, after, before.score) for each in of_last for before, after in each.results)
    unchecked = {
        str(each.after.case.id) for each in comparison.cases if any(before.unchecked for before, _ in each.results)
    }
    gate = with_leaks(_with_new_failures(gate, checks, unchecked), leaks)
    unanswered, row = sum(each.is_unanswered for each in trials[first]), "trial" if comparison.has_trials else "case"
    why = why_too_few_answers(first, unanswered, len(trials[first]), min_answered, row)
    if (
        why
        and not (comparison.shortfalls or gate.shortfalls)
        and any(passes[each].trials.failed for each in candidates)
    ):
        doubt = f"Inconclusive: {why}. To gate {listed(candidates)}, put a target that works first, or set `against`."
        gate = replace(gate, doubts=[doubt, *gate.doubts])
        return replace(comparison.undecided(" ".join([*gate.doubts, *gate.caveats])), gate=gate)
    gated = replace(comparison, gate=gate, conclusive=comparison.conclusive and not gate.doubts)
    met = [f"The gate is met by {listed(candidates)}, against {first}."] if gated.conclusive else []
    if met and wanted.against is None:
        met += _signs_of_reversal(comparison, first)
    if met:  # Nothing is left to settle.
        gated = replace(gated, conclusion=without_more_cases(gated.conclusion), more_cases=None)
    is_settled = bool(gate.shortfalls) and comparison.verdict == "unknown"  # By the gate, and not the comparison.
    untold = candidates if is_settled else candidates[:-1]  # The comparison's conclusion tells of the last.
    caveats = [*_target_failures(gate, untold), *gate.caveats]
    if not gated.shortfalls:
        return replace(gated, conclusion=" ".join([*met, gated.conclusion, *caveats, *gate.doubts]))
    verdict, rest = ["Failed:", *gate.shortfalls], [*caveats, *map(after_a_failure, gate.doubts)]
    if is_settled:
        return replace(gated, conclusion=" ".join([*verdict, *rest]), more_cases=None)
    own = comparison.conclusion
    if not gate.shortfalls and comparison.verdict != "worse":  # Its conclusion may open with what rose.
        falls = comparison.regressions
        verdict.append(greatest_fall(first, falls) if falls else gated.shortfalls[0])
    own = after_a_failure(own) if gate.shortfalls else own.removeprefix("Inconclusive: ")
    return replace(gated, conclusion=" ".join([*verdict, own, *rest]))


def _target_failures(gate: SuiteGate, targets: Iterable[str]) -> Iterator[str]:
    for target in targets:
        if failed := gate.targets[target].target_failed:
            yield f"The target {target} failed on {counted(failed, 'case')}."


def _signs_of_reversal(comparison: TargetComparison, first: str) -> list[str]:
    """Return a warning if the reference looks like the one to gate. A tool that sorts keys puts "new" before "old"."""
    signs = []
    if better := dict.fromkeys(each.target for each in comparison.changes if each.finding == "better"):
        signs.append(f"is worse than {listed(better)}")
    for kind, ids in sorted(_by_kind(_offences(each.before.case for each in comparison.cases)).items()):
        signs.append(f"{FORBIDDEN_VERBS[kind][0]} a forbidden {kind} in {counted(len(ids), 'case')}")
    return [f"The reference, {first}, {' and '.join(signs)}. If it is the one to gate, set `against`."] if signs else []


def _passes(trials: Sequence[_CaseTrial], latency_p95: float | None) -> TargetPasses:
    by_case = defaultdict(set)
    for trial in trials:
        by_case[trial.id].add(trial.passed)
    return TargetPasses(
        cases=PassCounts.of(map(_all_passed, by_case.values())),
        trials=PassCounts.of(trial.passed for trial in trials),
        latency_p95=latency_p95,
        endings=dict(Counter(trial.ended for trial in trials if trial.ended).most_common()),
        correction=CascadeCorrection.of([trial.mark for trial in trials]),
        target_failed=len({trial.id for trial in trials if trial.target_failed}),
    )


def _all_passed(passes: set[bool | None]) -> bool | None:
    if False in passes:
        return False
    return None if None in passes else True


def _gate(
    name: str,
    wanted: GateEntry,
    targets: dict[str, TargetPasses],
    held: Iterable[str],
    slowest: Mapping[str, float],
    failed: Mapping[str, Collection[str]],
) -> SuiteGate:
    """Return the verdict on the `held` targets.

    `slowest` has the most that each one's `latency_p95` could be, and `failed` the ids of any cases to name.
    """
    shortfalls, doubts = [], []
    missed: list[GatePart] = []
    for target in held:
        passes, rate, limit = targets[target], wanted.pass_rate or 0.0, wanted.latency_p95
        trials = passes.trials
        noun = "trial" if trials.total > passes.cases.total else "case"
        correction = passes.correction or NO_CORRECTION
        passed = trials.passed - correction.failures
        about = "about " if passes.correction else ""
        found = f"{target} passed {about}{passed:,.0f} of {counted(trials.total, noun)}, and the gate needs"
        needed = "every one" if rate == 1 else f"{100 * rate:g}%"
        if not reaches((passed + trials.unscored) / trials.total, rate):
            share = f"every {noun}" if rate == 1 else f"{needed} of the {noun}s"
            which = f" It failed {named_cases(failed[target])}." if failed.get(target) else ""
            # A lone target's counts are in the headline already.
            lone = f"The gate needs {target} to pass {share}."
            shortfalls.append(f"{found} {needed}.{which}" if len(targets) > 1 else lone)
            missed.append("pass_rate")
        elif not reaches(passed / trials.total, rate):
            doubts.append(f"Inconclusive: {found} {needed}, so it turns on the {trials.unscored:,} unscored.")
        elif trials.failed == trials.total:  # However bad the baseline is, and whatever fall is allowed.
            shortfalls.append(f"The gate needs {target} to pass at least one {noun}, and it passed none.")
            missed.append("pass_rate")
        elif trials.failed and not trials.passed:
            doubts.append(f"Inconclusive: {found} at least one, so it turns on the {trials.unscored:,} unscored.")
        elif rate and not reaches(passed / trials.total - correction.below, rate):
            doubts.append(f"Inconclusive: {found} {needed}, which the cascade's strong judge alone might not find.")
        if limit is not None and passes.latency_p95 is None:
            doubts.append(f"Inconclusive: the latency of {target} is not known.")
        elif limit is not None and passes.latency_p95 is not None and passes.latency_p95 > limit:
            latency = format_apart(passes.latency_p95, limit, ".3g")
            shortfalls.append(f"The latency_p95 of {target}, {latency} s, is over {limit:g} s.")
            missed.append("latency_p95")
        elif limit is not None and slowest[target] > limit:
            doubts.append(f"Inconclusive: the latency_p95 of {target} turns on {noun}s whose latency is not known.")
    return SuiteGate(
        name=name, targets=targets, shortfalls=shortfalls, doubts=doubts, max_drop=wanted.max_drop, missed=tuple(missed)
    )
