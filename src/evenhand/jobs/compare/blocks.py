"""A comparison's tables and plots."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from evenhand.core.figures import Interval, format_figure
from evenhand.core.text import counted, dollars, shorten
from evenhand.evidence.changes import Change
from evenhand.jobs.compare.summaries import FallenCase, TargetSummary
from evenhand.jobs.compare.wording import change_in_words, tied, win_rate
from evenhand.jobs.targets.activity import latency_text
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.report.sections import Filter, Plot, Point, Table

_TONES = {"better": "good", "worse": "bad"}


def change_tables(
    targets: Sequence[str],
    changes: Sequence[Change],
    slices: Sequence[Change],
    unit: str,
    all_slices: Sequence[Change] = (),
) -> Iterator[Table]:
    """Yield a table for the whole, and then one for each column, target and metric, the worst slices' first.

    `unit` is what the changes count: "case" or "trial". If `slices` leaves some out, `all_slices` has those too.
    """
    if not changes:
        return
    several_targets, several_metrics = len(targets) > 2, len({each.metric for each in changes}) > 1
    is_pairs = changes[0].metric == PURPOSE
    by_target = several_targets or is_pairs
    names = [_row_name(each.target, each.metric, by_target, several_metrics or not by_target) for each in changes]
    caption = [f"{'Each' if several_targets else targets[1]} against {targets[0]}"]
    if several_targets and not several_metrics and not is_pairs:
        caption.append(f"by {changes[0].metric}")
    caption.append(f"on {_compared(changes, unit)}")
    yield _table(", ".join(caption), "Target" if by_target else "Metric", names, changes, unit)

    tables = defaultdict(list)
    for change in slices:
        tables[change.column or "", change.target, change.metric].append(change)
    totals = Counter((each.column or "", each.target, each.metric) for each in all_slices)
    for (column, target, metric), own in tables.items():
        total = totals[column, target, metric]
        which = f"only the {len(own):,} of {total:,} that fell or may have" if len(own) < total else "worst first"
        whose = _row_name(target, metric, several_targets, several_metrics)
        start = f"{whose} by" if whose else "By"
        yield _table(
            f"{start} {column}, {which}", column, [each.slice_name for each in own], own, unit, with_cases=True
        )


def _compared(changes: Sequence[Change], unit: str) -> str:
    """Return how many cases the figures are of. Where the rows differ in that, each has its own count."""
    asked, counts = max(each.asked for each in changes), {each.cases for each in changes}
    if counts == {asked}:
        return counted(asked, unit)
    return f"{'up to ' if len(counts) > 1 else ''}{max(counts):,} of {counted(asked, unit)}"


def tone_of(change: Change) -> str:
    """Return the tone of a change's row in a table."""
    return _TONES.get(change.finding, "plain")


def _link(change: Change) -> Filter:
    """Return what picks out a change's cases: a slice's, or else those that fell on its metric."""
    facets = {"target": change.target}
    if change.column:
        facets[change.column] = change.slice_name
    if change.worse and change.metric != PURPOSE and change.part is None:
        facets["fell on"] = change.metric
    return Filter(facets)


def further_changes(
    caption: str, noun: str, targets: Sequence[str], changes: Sequence[Change], unit: str = "case"
) -> list[Table]:
    """Return a table of changes that explain the verdict, such as a checklist's items, if there are any."""
    if not changes:
        return []
    names = [_row_name(each.target, shorten(each.metric, 60), len(targets) > 2, True) for each in changes]
    return [_table(caption, noun, names, changes, unit, with_cases=True)]


def _table(
    caption: str, noun: str, names: Sequence[str], changes: Sequence[Change], unit: str, *, with_cases: bool = False
) -> Table:
    is_pairs = changes[0].metric == PURPOSE
    with_cases = with_cases or any(change.partial for change in changes) or len({each.cases for each in changes}) > 1
    headers = [noun, f"{unit.title()}s"] if with_cases else [noun]
    if is_pairs:
        headers += ["Win rate (95% interval)", "Won", "Tied", "Lost"]
    else:
        headers += ["Mean", "Change (95% interval)", "Rose", "Fell"]
    rows, bars = [], []
    for name, change in zip(names, changes, strict=True):
        row = [name, f"{change.cases:,}"] if with_cases else [name]
        if not is_pairs:
            row.append(f"{format_figure(change.before)} → {format_figure(change.after)}")
        counts = (change.better, tied(change), change.worse) if is_pairs else (change.better, change.worse)
        rows.append([*row, change_in_words(change), *(f"{count:,}" for count in counts), change.finding_in_words])
        bars.append(win_rate(change.interval) if change.interval and is_pairs else change.interval)
    return Table(
        caption,
        [*headers, "Finding"],
        rows,
        bars=bars,
        bar_style=".0%" if is_pairs else "g",
        bar_origin=0.5 if is_pairs else 0,
        tones=[tone_of(change) for change in changes],
        links=[_link(change) for change in changes],
    )


def falls_table(falls: Sequence[FallenCase], targets: Mapping[str, TargetSummary]) -> Table:
    metrics = [name for each in list(targets.values())[:1] for name in each.scores]
    rows = []
    for each in falls:
        whose = _row_name(each.target, each.metric, len(targets) > 2, len(metrics) > 1)
        change = "lost" if each.metric == PURPOSE else f"{each.change:+.2f}"
        rows.append([each.id, each.input, change, f"{whose}: {each.reason}" if whose else each.reason])
    return Table("Cases that fell most", ["Case", "Input", "Change", "Reason"], rows, (0, 1, 3))


def targets_table(targets: Mapping[str, TargetSummary]) -> Table:
    """Return each target's own figures, without the columns that nothing is known of."""
    columns: dict[str, list[str]] = defaultdict(list)
    targets = _head_to_head(targets)
    baseline = next(iter(targets), None)
    for name, each in targets.items():
        for metric, score in each.scores.items():
            if metric == PURPOSE and len(targets) > 2:
                columns[f"Win rate (against {baseline})"].append(
                    "-" if name == baseline else format_figure(score, ".0%")
                )
            else:
                columns[_title(metric)].append(format_figure(score, _style(metric)))
        columns["No output"].append(f"{each.failed:,}")
        columns["Blank"].append(f"{each.blank:,}" if each.blank else "-")
        columns["Cost (of 1,000)"].append("-" if each.cost is None else dollars(each.cost_of_1000))
        times = [latency_text(seconds) for seconds in (each.latency_p50, each.latency_p95) if seconds is not None]
        columns["Latency (p95)"].append("{} ({})".format(*times) if times else "-")
    known = {header: cells for header, cells in columns.items() if set(cells) != {"-"}}
    rows = list(zip(targets, *known.values(), strict=True))
    bars = [score for each in targets.values() if len(each.scores) == 1 for score in each.scores.values()]
    style = ".0%" if any(PURPOSE in each.scores for each in targets.values()) else "g"
    return Table("Each target", ["Target", *known], rows, bars=bars, bar_style=style, bar_scale=(0, 1))


def _head_to_head(targets: Mapping[str, TargetSummary]) -> Mapping[str, TargetSummary]:
    """Return two targets with the baseline's win rate against the other. It is stored as 50%, against itself."""
    if len(targets) != 2:
        return targets
    (name, baseline), (_, other) = targets.items()
    if PURPOSE not in baseline.scores:
        return targets
    rate = other.scores.get(PURPOSE)
    rest = rate and Interval(1 - rate.estimate, 1 - rate.high, 1 - rate.low)
    return {**targets, name: replace(baseline, scores={**baseline.scores, PURPOSE: rest})}


def plots(targets: Mapping[str, TargetSummary]) -> Iterator[Plot]:
    """Yield a plot of each metric against cost or, where that is unknown, against latency."""
    targets = _head_to_head(targets)
    costs = {name: each.cost_of_1000 for name, each in targets.items() if each.cost_of_1000 is not None}
    times = {name: each.latency_p50 for name, each in targets.items() if each.latency_p50 is not None}
    if len(costs) > 1 and any(costs.values()):
        across, noun, title, style = costs, "cost", "Dollars for 1,000 outputs", "${:g}"
    elif len(times) > 1 and max(times.values()) >= 0.001:
        across, noun, title, style = times, "latency", "Median seconds for an output", "{:g}"
    else:
        return
    absent = "".join(f" The {noun} of {name} is unknown." for name in targets if name not in across)
    for metric in next(iter(targets.values())).scores:
        points = [Point(x, y, label=name) for name, x in across.items() if (y := targets[name].scores[metric])]
        note = f"Up and to the left is better. Lines are 95% intervals.{absent}"
        if metric == PURPOSE and len(targets) > 2:
            note += f" Each rate is against {next(iter(targets))}, which is drawn at 50%."
        yield Plot(f"{_title(metric)} against {noun}", note, title, style, points, y_style=_style(metric))


def _title(metric: str) -> str:
    return "Win rate" if metric == PURPOSE else metric.replace("_", " ")


def _style(metric: str) -> str:
    return ".0%" if metric == PURPOSE else ".2f"


def _row_name(target: str, metric: str, with_target: bool, with_metric: bool) -> str:
    parts = [target] if with_target else []
    if with_metric:
        parts.append(metric)
    return ", ".join(parts)
