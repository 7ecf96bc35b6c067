"""What a report says, whatever its format: sections of sentences, tables and lists, all plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.text import counted, dollars
from evenhand.report.changes import Changes
from evenhand.report.stored import Entry, StoredRun

_AUDIT_FIGURES = {
    "accuracy": ("Accuracy", ".1%"),
    "kappa": ("Kappa", ".2f"),
    "rank_correlation": ("Rank correlation", ".2f"),
    "consistency": ("Order consistency", ".0%"),
    "first_slot_rate": ("First slot", ".0%"),
    "length_bias": ("Length bias", "+.2f"),
    "repeatability": ("Repeatability", ".0%"),
    "failure_rate": ("Failures", ".1%"),
}


@dataclass(frozen=True, slots=True)
class Table:
    caption: str
    headers: list[str]
    rows: list[list[Any]]
    text_columns: tuple[int, ...] = (0,)
    """The others hold figures."""


@dataclass(frozen=True, slots=True)
class Section:
    kind: str
    title: str
    conclusion: str = ""
    tables: Sequence[Table] = ()
    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    entry: Entry = field(default_factory=dict)
    """What was recorded, for the formats that draw it."""


def figure(value: float | None, style: str = ".2f") -> str:
    return "-" if value is None else format(value, style)


def span(low: float | None, high: float | None, style: str = ".2f") -> str:
    return "-" if low is None or high is None else f"{low:{style}} to {high:{style}}"


def ranking_section(entry: Entry) -> Section:
    def rated(ratings: Entry, model: str) -> list[str]:
        rating = ratings.get(model, {})
        return [figure(rating.get("rating"), ".0f"), span(rating.get("low"), rating.get("high"), ".0f")]

    rows = [[model, f"{rate:.1%}", *rated(entry["ratings"], model)] for model, rate in entry["rankings"]]
    tables = [Table("Leaderboard", ["Model", "Win rate", "Rating", "95% interval"], rows)]
    if control := entry["length_control"]:
        rows = [[model, *rated(control["ratings"], model)] for model in control["ratings"]]
        tables.append(Table("At equal length", ["Model", "Rating", "95% interval"], rows))
    if corrected := entry["corrected"]:
        rows = [
            [model, f"{each['win_rate']:.1%}", span(each["low"], each["high"], ".0%"), each["labels"]]
            for model, each in corrected.items()
        ]
        tables.append(Table("Corrected by people's labels", ["Model", "Win rate", "95% interval", "Labels"], rows))
    bias = []
    if entry["flip_rate"] is not None:
        bias.append(f"{entry['flip_rate']:.0%} of verdicts changed when the answers swapped places.")
    if entry["first_slot_rate"] is not None:
        bias.append(f"{entry['first_slot_rate']:.0%} of wins went to the first answer; 50% is even.")
    lists = {
        f"Bias of {entry['judge'] or 'the voters'}": bias,
        "Unscored": _causes(entry["errors"], "pair"),
        "Notes": entry["notes"],
    }
    return Section("ranking", "Ranking", entry["conclusion"], tables, lists, entry)


def scores_section(run: StoredRun) -> Section:
    rows, causes = [], []
    for name, summary in run.metrics.items():
        each = summary.to_dict()
        scored = f"{each['scored']:,} of {each['asked']:,}"
        rows.append(
            [name, figure(each["mean"]), span(each["low"], each["high"]), figure(each["pass_rate"], ".0%"), scored]
        )
        causes += _causes(dict(summary.causes.most_common(3)), f"{name} check")
    table = Table("Metrics", ["Metric", "Mean", "95% interval", "Passed", "Scored"], rows)
    judges = sorted({check["judge"] for check in run.checks})
    failures = [test for entry in run.of("tests") for test in entry["failures"]]
    conclusion = " ".join(summary.conclusion for summary in run.metrics.values())
    if run.info.kind == "tests" or len(run.metrics) > 2:
        enough = all(summary.conclusive for summary in run.metrics.values())
        conclusion = f"{run.tally}." + ("" if enough else " Too few were judged, so the means are inconclusive.")
        if failures:
            conclusion = f"{counted(len(failures), 'test')} failed. {conclusion}"
    return Section(
        "scores", "Scores", conclusion, [table], {"Judged by": judges, "Unscored": causes, "Failed tests": failures}
    )


def corrected_section(entry: Entry) -> Section:
    rows = [
        [
            name,
            figure(each["raw_pass_rate" if entry["pass_fail"] else "raw_mean"]),
            figure(each["mean"]),
            span(each["low"], each["high"]),
            each["labels"],
        ]
        for name, each in {"All": entry, **entry["models"]}.items()
    ]
    table = Table(entry["metric"], ["Outputs", "Raw", "Corrected", "95% interval", "Labels"], rows)
    return Section("corrected", "Corrected by people's labels", entry["conclusion"], [table], entry=entry)


def changes_section(changes: Changes) -> Section:
    rows = [
        [
            each.metric,
            f"{each.pairs:,}",
            *map(figure, (each.before, each.after)),
            f"{each.after - each.before:+z.3f}",
            f"{each.p_value:.3f}" if each.p_value >= 0.001 else "under 0.001",
            each.verdict,
        ]
        for each in changes.metrics
    ]
    table = Table("By metric", ["Metric", "Pairs", "Before", "After", "Change", "p", "Verdict"], rows, (0, 6))
    return Section("changes", "Changes from the baseline", changes.conclusion, [table], changes.lists())


def grades_section(entry: Entry, conversations: Sequence[Entry], deleted: int) -> Section:
    rows = [
        [
            each["id"],
            "incomplete" if each["total"] is None else f"{each['total']} of {each['out_of']}",
            each["method"],
            ", ".join(each["covered"]),
        ]
        for each in conversations
    ]
    table = Table("Grades", ["Conversation", "Points", "Method", "Covered"], rows, (0, 2, 3))
    notes = [f"Deleted since this run, and so left out: {counted(deleted, 'conversation')}."] if deleted else []
    return Section("grades", "Conversations", entry["conclusion"], [table], {"Notes": notes}, entry)


def audit_section(entry: Entry) -> Section:
    judges = entry["judges"]

    def cell(judge: Entry, name: str, style: str) -> str:
        interval = judge["intervals"].get(name)
        return figure(judge.get(name), style) + (f" ({span(interval[0], interval[1], style)})" if interval else "")

    shown = {
        name: how for name, how in _AUDIT_FIGURES.items() if any(each.get(name) is not None for each in judges.values())
    }
    rows = [
        [name, *(cell(judge, key, style) for key, (_, style) in shown.items()), dollars(judge["cost"])]
        for name, judge in judges.items()
    ]
    headers = ["Judge", *(title for title, _ in shown.values()), "Cost a judgment"]
    ways = [
        [each["description"], f"{each['accuracy']:.1%}", span(each["low"], each["high"], ".1%"), dollars(each["cost"])]
        for each in entry["candidates"]
    ]
    cases = [
        [
            each["id"],
            each["text"],
            each["label"],
            "; ".join(
                f"{judge}: {'unscored' if said is None else said if isinstance(said, str) else figure(said)}"
                for judge, said in each["verdicts"].items()
            ),
            each["reason"],
        ]
        for each in entry["disagreements"]
    ]
    tables = [
        Table("Each judge, with 95% intervals", headers, rows),
        Table("Ways to use them", ["Way", "Held-out accuracy", "95% interval", "Cost a judgment"], ways),
        Table(
            "Where judges and people differ most",
            ["Case", "Text", "People", "Judges", "Reason"],
            cases,
            (0, 1, 2, 3, 4),
        ),
    ]
    between = []
    if (agreement := entry["agreement"]) and agreement["alpha"] is not None:
        between.append(f"Krippendorff's alpha is {agreement['alpha']:.2f}.")
        if agreement["effective_votes"] is not None:
            between.append(f"The {len(judges)} judges are worth {agreement['effective_votes']:.1f} independent votes.")
    return Section(
        "audit", "Audit", entry["conclusion"], tables, {"Between judges": between, "Notes": entry["notes"]}, entry
    )


def optimization_section(entry: Entry) -> Section:
    rows = [
        [when, figure(entry[f"{prefix}score"]), figure(entry[f"{prefix}pass_rate"], ".0%")]
        for when, prefix in (("Before", "baseline_"), ("After", ""))
    ]
    table = Table(f"On {counted(entry['held_out'], 'held-out example')}", ["Prompt", entry["metric"], "Passed"], rows)
    how = f"{entry['optimizer']} ran {entry['model']} on {counted(entry['trained_on'], 'example')}"
    notes = [f"{how}, scored by {entry['judge']}.", *filter(None, (entry["stopped"], entry["error"]))]
    return Section("optimization", f"Optimising {entry['name']}", entry["conclusion"], [table], {"Notes": notes}, entry)


def cost_section(run: StoredRun) -> Section:
    tables = [
        Table(
            f"By {noun.lower()}",
            [noun, "Calls", "Cached", "Spent", "Saved"],
            [
                [name, f"{usage.calls:,}", f"{usage.cached:,}", dollars(usage.cost), dollars(usage.saved)]
                for name, usage in run.usage_by(by).items()
            ],
        )
        for noun, by in (("Metric", "purpose"), ("Model", "model"))
    ]
    return Section("cost", "Cost", tables=tables)


def _causes(counts: Mapping[str, int], noun: str) -> list[str]:
    return [f"{counted(count, noun)}: {cause}" for cause, count in counts.items()]
