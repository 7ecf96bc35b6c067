"""Holding a suite's results to its gate: the pass rate, the latency and the baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evenhand.core.outcomes import reaches
from evenhand.core.settings import Settings
from evenhand.core.streams import Reiterable
from evenhand.core.text import counted
from evenhand.data.case import Case
from evenhand.jobs.compare.result import TargetComparison
from evenhand.jobs.gate.baseline import Baseline
from evenhand.jobs.gate.changes import BaselineChanges
from evenhand.jobs.gate.wording import gate_conclusion
from evenhand.jobs.score.result import Scores
from evenhand.jobs.suite.model import GateEntry
from evenhand.jobs.suite_gate import ENDED, PassCounts, SuiteGate, TargetPasses
from evenhand.judging.metrics.expectations import PASS_RATE


@dataclass(frozen=True, slots=True)
class _CaseTrial:
    """How one trial of one case went."""

    id: str
    passed: bool | None
    ended: str | None

    @classmethod
    def of(cls, case: Case, passed: bool | None) -> "_CaseTrial":
        return cls(str(case.id), passed, case.metadata.get(ENDED))


def gated_scores(scores: Scores, name: str, wanted: GateEntry) -> Scores:
    """Return one target's scores with the suite's verdict on them, apart from that of any baseline."""
    trials = [_CaseTrial.of(item.case, item.result.passed) for item in scores.cases if item.result.metric == PASS_RATE]
    [(target, activity)] = scores.targets.items()
    gate = _gate(name, wanted, {target: _passes(trials, activity.latency_p95)}, held=[target])
    return replace(scores, gate=replace(gate, by=list(dict.fromkeys(each.column for each in scores.slices))))


def against_baseline(scores: Scores, baseline: Baseline | None, path: Path, settings: Settings) -> Scores:
    """Return gated scores with their changes from a baseline. With none, that part of the gate is in doubt."""
    gate = scores.gate
    assert gate is not None
    if baseline is None:
        doubt = f"Inconclusive: {path} has no baseline of this suite. To make this run that: evenhand baseline save"
        return replace(scores, gate=replace(gate, doubts=[*gate.doubts, doubt]))
    cases = Reiterable(scores.cases_for_baseline)
    changes = BaselineChanges.between(baseline, cases, None, settings, gate.by, gate.max_drop)
    conclusion = gate_conclusion(changes)
    gate = replace(gate, changes={"conclusion": conclusion} | changes.to_dict())
    if changes.verdict == "regressed":
        gate = replace(gate, shortfalls=[*gate.shortfalls, conclusion])
    elif changes.verdict == "inconclusive":
        if changes.vanished or changes.not_comparable:
            conclusion += " If you changed the suite, run: evenhand baseline save --prune"
        gate = replace(gate, doubts=[*gate.doubts, conclusion])
    return replace(scores, gate=gate)


def gated_comparison(comparison: TargetComparison, name: str, wanted: GateEntry) -> TargetComparison:
    """Return a comparison with the suite's verdict on it. The first target is held to nothing."""
    _, *candidates = comparison.targets
    trials: defaultdict[str, list[_CaseTrial]] = defaultdict(list)
    for case in comparison.cases:
        before, after = case.results[0]
        trials[case.after.target].append(_CaseTrial.of(case.after.case, after.passed))
        if case.after.target == candidates[0]:
            trials[case.before.target].append(_CaseTrial.of(case.before.case, before.passed))
    passes = {target: _passes(trials[target], each.latency_p95) for target, each in comparison.targets.items()}
    gate = _gate(name, wanted, passes, held=candidates)
    return replace(
        comparison,
        gate=gate,
        conclusive=comparison.conclusive and not gate.doubts,
        conclusion=" ".join([comparison.conclusion, *gate.doubts]),
    )


def _passes(trials: Sequence[_CaseTrial], latency_p95: float | None) -> TargetPasses:
    by_case = defaultdict(set)
    for trial in trials:
        by_case[trial.id].add(trial.passed)
    return TargetPasses(
        cases=PassCounts.of(map(_all_passed, by_case.values())),
        trials=PassCounts.of(trial.passed for trial in trials),
        latency_p95=latency_p95,
        endings=dict(Counter(trial.ended for trial in trials if trial.ended).most_common()),
    )


def _all_passed(passes: set[bool | None]) -> bool | None:
    if False in passes:
        return False
    return None if None in passes else True


def _gate(name: str, wanted: GateEntry, targets: dict[str, TargetPasses], held: Iterable[str]) -> SuiteGate:
    shortfalls, doubts = [], []
    for target in held:
        passes, rate, limit = targets[target], wanted.pass_rate or 0.0, wanted.latency_p95
        trials = passes.trials
        noun = "trial" if trials.total > passes.cases.total else "case"
        found = f"{target} passed {trials.passed:,} of {counted(trials.total, noun)}, and the gate needs"
        needed = "every one" if rate == 1 else f"{100 * rate:g}%"
        if not reaches((trials.passed + trials.unscored) / trials.total, rate):
            shortfalls.append(f"{found} {needed}.")
        elif not reaches(trials.passed / trials.total, rate):
            doubts.append(f"Inconclusive: {found} {needed}, so it turns on the {trials.unscored:,} not judged.")
        if limit is not None and passes.latency_p95 is None:
            doubts.append(f"Inconclusive: the latency of {target} is not known.")
        elif limit is not None and passes.latency_p95 is not None and passes.latency_p95 > limit:
            shortfalls.append(f"The latency_p95 of {target}, {passes.latency_p95:.3g} s, is over {limit:g} s.")
    return SuiteGate(name=name, targets=targets, shortfalls=shortfalls, doubts=doubts, max_drop=wanted.max_drop)
