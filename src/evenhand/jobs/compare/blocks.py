"""A comparison's tables and plots."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from evenhand.core.figures import Interval, format_figure
from evenhand.core.outcomes import Cost
from evenhand.core.text import counted, dollars
from evenhand.jobs.compare.changes import Change
from evenhand.jobs.compare.wording import change_in_words, win_rate
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.report.sections import Plot, Point, Table

_TONES = {"better": "good", "worse": "bad"}


@dataclass(frozen=True, slots=True)
class TargetSummary:
    outputs: int
    failed: int
    blank: int
    cost: Cost
    """Of all its outputs, when they were first made. Unknown for a function that does not return its `cost`."""
    latency_p50: float | None
    latency_p95: float | None
    scores: dict[str, Interval | None]
    """Each metric's mean or, in pairs, the win rate against the baseline."""
    failure: str | None = None
    """The commonest."""

    @property
    def cost_of_1000(self) -> Cost:
        return None if self.cost is None else 1000 * self.cost / self.outputs


@dataclass(frozen=True, slots=True)
class Fall:
    id: str
    input: str
    target: str
    metric: str
    change: float
    reason: str


def change_tables(targets: Sequence[str], changes: Sequence[Change], slices: Sequence[Change]) -> Iterator[Table]:
    """One for the whole. Then one for each column, target and metric, in the order of their worst slices."""
    if not changes:
        return
    several_targets, several_metrics = len(targets) > 2, len({each.metric for each in changes}) > 1
    by_target = several_targets or changes[0].metric == PURPOSE
    names = [_name((each.target, by_target), (each.metric, several_metrics or not by_target)) for each in changes]
    caption = _name(
        (f"{'Each' if several_targets else targets[1]} against {targets[0]}", True),
        (f"by {changes[0].metric}", several_targets and not several_metrics and changes[0].metric != PURPOSE),
        (f"on {counted(changes[0].asked, 'case')}", True),
    )
    yield _table(caption, "Target" if by_target else "Metric", names, changes)
    tables = defaultdict(list)
    for each in slices:
        tables[each.column or "", each.target, each.metric].append(each)
    for (column, target, metric), own in tables.items():
        whose = _name((target, several_targets), (metric, several_metrics))
        caption = f"{whose} by" if whose else "By"
        yield _table(f"{caption} {column}, worst first", column, [each.slice_name for each in own], own)


def _table(caption: str, noun: str, names: Sequence[str], changes: Sequence[Change]) -> Table:
    pairs, sliced = changes[0].metric == PURPOSE, changes[0].part is not None
    rows = [
        [
            name,
            *([f"{each.cases:,}"] * sliced),
            *([] if pairs else [f"{format_figure(each.before)} → {format_figure(each.after)}"]),
            change_in_words(each),
            f"{each.better:,}",
            f"{each.worse:,}",
            "unclear" if each.finding == "unknown" else each.finding,
        ]
        for name, each in zip(names, changes, strict=True)
    ]
    figures = ["Win rate (95% interval)", "Won", "Lost"] if pairs else ["Mean", "Change (95% interval)", "Rose", "Fell"]
    return Table(
        caption,
        [noun, *(["Cases"] * sliced), *figures, "Finding"],
        rows,
        bars=[win_rate(found) if (found := each.interval) and pairs else found for each in changes],
        bar_style=".0%" if pairs else "g",
        bar_origin=0.5 if pairs else 0,
        tones=[_TONES.get(each.finding, "plain") for each in changes],
    )


def falls_table(falls: Sequence[Fall], targets: Mapping[str, TargetSummary]) -> Table:
    metrics = [name for each in list(targets.values())[:1] for name in each.scores]
    rows = []
    for each in falls:
        whose = _name((each.target, len(targets) > 2), (each.metric, len(metrics) > 1))
        change = "lost" if each.metric == PURPOSE else f"{each.change:+.2f}"
        rows.append([each.id, each.input, change, f"{whose}: {each.reason}" if whose else each.reason])
    return Table("Cases that fell most", ["Case", "Input", "Change", "Reason"], rows, (0, 1, 3))


def targets_table(targets: Mapping[str, TargetSummary]) -> Table:
    """Without the columns that nothing is known of."""
    columns: dict[str, list[str]] = defaultdict(list)
    for each in targets.values():
        for metric, score in each.scores.items():
            columns[_title(metric)].append(format_figure(score, _style(metric)))
        columns["Failed"].append(f"{each.failed:,}")
        columns["Blank"].append(f"{each.blank:,}" if each.blank else "-")
        columns["Cost (of 1,000)"].append("-" if each.cost is None else dollars(each.cost_of_1000))
        times = [_seconds(seconds) for seconds in (each.latency_p50, each.latency_p95) if seconds is not None]
        columns["Latency (p95)"].append("{} ({})".format(*times) if times else "-")
    known = {header: cells for header, cells in columns.items() if set(cells) != {"-"}}
    rows = list(zip(targets, *known.values(), strict=True))
    bars = [score for each in targets.values() if len(each.scores) == 1 for score in each.scores.values()]
    style = ".0%" if _title(PURPOSE) in known else "g"
    return Table("Each target", ["Target", *known], rows, bars=bars, bar_style=style, bar_scale=(0, 1))


def plots(targets: Mapping[str, TargetSummary]) -> Iterator[Plot]:
    """Each metric against cost or, where that is unknown, against latency."""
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
        yield Plot(f"{_title(metric)} against {noun}", note, title, style, points, y_style=_style(metric))


def _title(metric: str) -> str:
    return "Win rate" if metric == PURPOSE else metric.replace("_", " ")


def _style(metric: str) -> str:
    return ".0%" if metric == PURPOSE else ".2f"


def _name(*parts: tuple[str, bool]) -> str:
    return ", ".join(text for text, needed in parts if needed)


def _seconds(latency: float) -> str:
    return "<1 ms" if latency < 0.001 else f"{1000 * latency:.0f} ms" if latency < 1 else f"{latency:.1f} s"
