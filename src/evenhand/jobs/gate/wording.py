"""The gate's verdict as a sentence, and as a section of a report."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence

from evenhand.core.figures import format_fall, format_figure
from evenhand.core.text import counted, listed
from evenhand.evidence.changes import Change
from evenhand.evidence.gating import what_is_ruled_out, without_doubts
from evenhand.jobs.compare.blocks import tone_of
from evenhand.jobs.compare.wording import change_with_interval
from evenhand.jobs.gate.changes import TRIAL_IN_NAME, BaselineChanges
from evenhand.jobs.suite_gate import TARGET_FAILED
from evenhand.judging.metrics.expectations import PASS_RATE
from evenhand.report.sections import Block, Bullets, Facts, Filter, Section, Table

# Saving the run in hand would accept any fall that came with the change.
SCORE_AGAIN = "Score a version that you trust with the new judge or metric, and then: evenhand baseline save"


def gate_conclusion(gate: BaselineChanges) -> str:
    """Return the verdict in a sentence or two."""
    if gate.verdict == "regressed":
        return _regression(gate) + _worst_slice(gate)
    if gate.verdict == "inconclusive":
        lead, also = _target_failures(gate)
        return f"Inconclusive: {lead}{gate.obstacle}.{also}"
    if gate.unanswered_rise and not gate.unexcused_cases:
        return f"More trials go unanswered. {_what_holds(gate, 'Nothing else is proved worse')}"
    if not gate.unexcused_cases:
        return _what_holds(gate, "No regression")
    breach = f"A prohibition is broken newly, or more often, in {counted(gate.unexcused_cases, 'case')}."
    return f"{breach} {_what_holds(gate, 'Nothing else is proved worse')}"


def _what_holds(gate: BaselineChanges, no_fall: str) -> str:
    compared = f"{counted(gate.paired, 'check')} compared with the baseline"
    lacking = {"vanished": len(gate.vanished), "not reached": gate.not_reached}
    if any(lacking.values()):
        compared += f" ({', '.join(f'{count:,} {how}' for how, count in lacking.items() if count)})"
    if gate.max_drop is not None:
        return f"{what_is_ruled_out(gate.metrics, gate.max_drop)}, in {compared}."
    worst = min(gate.metrics, key=lambda change: (change.partial, change.difference or 0))
    if worst.interval is None or worst.interval.estimate >= 0:
        return f"{no_fall} in {compared}."
    not_ruled_out = f"a fall of {-worst.interval.low:.2f}"
    if gate.verdict == "no regression":
        doubt = f", though {not_ruled_out} in {worst.name} is not ruled out" if worst.interval.high >= 0 else ""
        return f"{no_fall} in {compared}{doubt}."
    among = f" among {len(gate.metrics)} metrics" if worst.interval.high < 0 else ""
    chance = f"which could be chance{among} (95% interval {_interval(worst)})"
    return f"{_fell(worst)}, {chance}; {not_ruled_out} is not ruled out."


def gate_section(gate: BaselineChanges, source: Sequence[tuple[str, str]] = (), *, is_partial: bool = False) -> Section:
    """Return each metric's and slice's change, and the lists of checks.

    `source` has facts about the baseline. A run `is_partial` if `where` or `sample` left out some of its rows.
    """
    metrics, slices = gate.metrics, _slices_to_show(gate)
    if gate.verdict in ("unproven", "no regression"):
        metrics, slices = without_doubts(metrics), without_doubts(slices)
    blocks: list[Block] = [_table("By metric, with the p of a fall adjusted for the number of tests", metrics)]
    for column in dict.fromkeys(change.column for change in slices):
        blocks.append(_table(f"By {column}, worst first", [each for each in slices if each.column == column]))
    falls = [
        [each.check, each.metric, f"{each.before:.2f}", f"{each.after:.2f}", each.reason] for each in gate.fell_most
    ]
    crashed = set(gate.failed_with_target)
    blocks += [
        Facts(source),
        _checks("Newly failing", gate.newly_failing, crashed, gate.failed_as_often),
        Bullets("Newly failing outside a check", gate.newly_broken, counted(len(gate.newly_broken), "test")),
        _checks("New and failing", gate.new_and_failing, crashed),
        Table("Fell most", ["Check", "Metric", "Before", "After", "Reason"], falls, (0, 1, 4)),
        _checks("Already failing in the baseline", gate.still_failing, crashed),
        Bullets("Not comparable", gate.not_comparable, counted(len(gate.not_comparable), "check")),
        _checks("New", gate.new),
        _checks("Vanished", gate.vanished),
    ]
    if gate.not_reached:
        checks = counted(gate.not_reached, "check")
        did_not = "did not pass or did not run" if gate.stopped_early else "did not pass"
        blocks.append(Facts([("Not reached", f"{checks} of the baseline, in tests that {did_not}")]))
    if any(change.doubt == "few units" for change in gate.metrics):
        advice = "Rows with one input are one unit, as are a test's checks. Add cases, each with its own input."
        blocks.append(Facts([("Units", advice)]))
    if gate.vanished and gate.verdict == "inconclusive" and is_partial and not gate.is_mostly_new:
        blocks.append(Facts([("Rows", "The run had only some of its rows. Run it with no --where or --sample.")]))
    elif gate.vanished and gate.verdict == "inconclusive":
        blocks.append(Facts([("If meant", "Remove what has vanished with: evenhand baseline save --prune")]))
    elif gate.is_mostly_new and not gate.not_comparable:
        blocks.append(Facts([("If meant", "Save a new baseline with: evenhand baseline save")]))
    if gate.not_comparable:
        blocks.append(Facts([("To compare", SCORE_AGAIN)]))
    return Section("Changes from the baseline", gate_conclusion(gate), blocks)


def _slices_to_show(gate: BaselineChanges) -> list[Change]:
    """A suite goes by whole cases, so a slice of one expectation is shown only if the verdict rests on it."""
    if not any(change.metric == PASS_RATE for change in gate.metrics):
        return gate.slices
    deciding = ("regressed", "inconclusive")
    return [each for each in gate.slices if each.metric == PASS_RATE or gate.verdict_of(each) in deciding]


def _checks(caption: str, labels: Sequence[str], crashed: Container[str] = (), failed_as_often: int = 0) -> Bullets:
    """Return a list with a line for each case. It counts checks, as the filters of a page do.

    A suite's list counts only cases, since its checks include a pass rate that the lines leave out.
    """
    lines, amount = _by_case(labels, crashed), counted(len(labels), "check")
    # Labels that were withheld no longer show which case they are of.
    if (len(lines) < len(labels) or failed_as_often) and all(": " in label for label in labels):
        cases = counted(len(lines), "case")
        amount = cases if any(label.endswith(f": {PASS_RATE}") for label in labels) else f"{amount} in {cases}"
        if failed_as_often:  # A suite's own count leaves these out.
            amount += f", of which {failed_as_often:,} used to fail on another check or trial"
    return Bullets(caption, lines, amount)


def _by_case(labels: Iterable[str], crashed: Container[str]) -> list[str]:
    """Return a line for each case, from a `name: metric` for each of its trials and metrics."""
    metrics, trials = defaultdict[str, dict[str, None]](dict), defaultdict[str, set[str]](set)
    for label in labels:
        name, _, metric = label.rpartition(": ")
        case = TRIAL_IN_NAME.sub("", name)
        metrics[case][TARGET_FAILED if label in crashed else metric] = None
        trials[case].update(TRIAL_IN_NAME.findall(name))
    lines = []
    for case, own in metrics.items():
        causes = [metric for metric in own if metric != PASS_RATE] or list(own)  # The pass rate only sums them up.
        how_often = f", in {counted(len(trials[case]), 'trial')}" if trials[case] else ""
        lines.append(f"{case}: {listed(causes, len(causes), longest=400)}{how_often}")
    return lines


def _failed(gate: BaselineChanges) -> list[Change]:
    """Return the falls to name, less the slices of a metric that fell as a whole.

    Where the cause is that the target failed, the pass rate leads, as an expectation's name would suggest another.
    """
    failed = gate.outcome.failed
    wholes = {each.metric for each in failed if not each.part}
    named = [each for each in failed if not (each.part and each.metric in wholes)]
    if gate.is_mostly_target_failures:
        named.sort(key=lambda each: (bool(each.part), each.metric != PASS_RATE))
    return named


def what_fell(gate: BaselineChanges) -> str:
    """Return a clause that names the falls of a gate that has regressed."""
    worst, *others = _failed(gate)
    also = f", and {listed((each.name for each in others), 2, 200)} fell too" if others else ""
    return f"{_fell(worst)} over {counted(worst.cases, 'check')}{also}"


def _regression(gate: BaselineChanges) -> str:
    lead, also = _target_failures(gate)
    return f"Regression: {lead}{what_fell(gate)}. That is worse beyond chance.{also}"


def _target_failures(gate: BaselineChanges) -> tuple[str, str]:
    """Return a clause to lead with if the target's failing is the main cause, and else any sentence to end with."""
    how_often = listed(counted(count, noun) for noun, count in gate.target_failures.items())
    if gate.is_mostly_target_failures:
        return f"{TARGET_FAILED} on {how_often}, and ", ""
    return "", f" The target also failed on {how_often}." if how_often else ""


def _worst_slice(gate: BaselineChanges) -> str:
    """Return a sentence on the slice in which the first failed metric fell furthest, of those proved to fall."""
    whole = _failed(gate)[0]
    fallen = [each for each in gate.slices if each.regressed and each.metric == whole.metric and not whole.part]
    worst = min(fallen, key=lambda each: (each.difference or 0, -each.cases), default=None)
    if worst is None:
        return ""
    return f" Where {worst.column} is {worst.slice_name}, {worst.metric} {format_fall(worst.before, worst.after)}."


def _fell(change: Change) -> str:
    return f"{change.name} {format_fall(change.before, change.after)}"


def _interval(change: Change) -> str:
    return "-" if change.interval is None else f"{change.low:+.2f} to {change.high:+.2f}"


def _table(caption: str, changes: Sequence[Change]) -> Table:
    rows = [
        [
            f"{change.slice_name}: {change.metric}" if change.part else change.metric,
            f"{change.cases:,}",
            f"{format_figure(change.before)} → {format_figure(change.after)}",
            change_with_interval(change),
            _p_value(change.p_value if change.cases else None),
            change.finding_in_words,
        ]
        for change in changes
    ]
    return Table(
        caption,
        ["Metric", "Checks", "Mean", "Change (95% interval)", "Adjusted p", "Finding"],
        rows,
        bars=[change.interval for change in changes],
        bar_style="g",
        bar_origin=0,
        tones=[tone_of(change) for change in changes],
        links=[_link(change) for change in changes],
    )


def _link(change: Change) -> Filter:
    in_slice = {change.column: change.slice_name} if change.column else {}
    return Filter({**in_slice, "metric": change.metric})


def _p_value(p_value: float | None) -> str:
    return "<0.001" if p_value is not None and p_value < 0.001 else format_figure(p_value, ".3f")
