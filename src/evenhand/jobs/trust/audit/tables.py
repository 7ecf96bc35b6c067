"""An audit's figures as tables and charts."""

from collections.abc import Iterator, Mapping, Sequence

from evenhand.core.advice import as_typed
from evenhand.core.figures import Interval, format_figure
from evenhand.core.outcomes import Cost
from evenhand.core.text import dollars
from evenhand.jobs.trust.audit.measures import Agreement, JudgeFigures
from evenhand.jobs.trust.audit.recommendation import Setup
from evenhand.report.sections import Block, Facts, Plot, Point, Table, Verbatim

JUDGES_A_TABLE = 3  # As many as fit in 80 columns.
CLOSE_ENOUGH = 0.02  # A cascade this near the recommendation is worth offering as well.
FIGURES = {
    "accuracy": ("Accuracy", ".1%"),
    "bad_passed": ("Bad answers passed", ".0%"),
    "good_failed": ("Good answers failed", ".0%"),
    "kappa": ("Kappa", ".2f"),
    "rank_correlation": ("Rank correlation", ".2f"),
    "best_threshold": ("Best threshold", ".4g"),
    "consistency": ("Same in both orders", ".0%"),
    "first_slot_rate": ("First slot wins", ".0%"),
    "repeatability": ("Repeats itself", ".0%"),
    "failure_rate": ("Fails", ".1%"),
}
LENGTH_IN_PAIRS = {"length_preference": ("Longer wins", ".0%"), "length_bias": ("  beyond people", "+.0%")}
LENGTH_IN_SCORES = {"length_preference": ("Follows length", ".2f"), "length_bias": ("  beyond people", "+.2f")}


def judge_blocks(
    judges: Mapping[str, JudgeFigures], agreement: Agreement | None, best: Setup | None, pairs: bool
) -> Iterator[Block]:
    names = list(judges)
    for start in range(0, len(names), JUDGES_A_TABLE):
        shown = [judges[name] for name in names[start : start + JUDGES_A_TABLE]]
        rows = [
            [title, *(_bracketed(getattr(each, field), style) for each in shown)]
            for field, (title, style) in (FIGURES | (LENGTH_IN_PAIRS if pairs else LENGTH_IN_SCORES)).items()
            if any(getattr(each, field) is not None for each in shown)
        ]
        rows.append(["Cost of 1,000", *(_a_thousand(each.cost) for each in shown)])
        yield Table(
            "" if start else "Each judge, with 95% intervals", ["", *names[start : start + JUDGES_A_TABLE]], rows
        )
    yield _confusion(judges)
    facts = [("Unscored", f"{name}, {count:,}: {why}") for name in names for why, count in judges[name].errors.items()]
    if agreement and agreement.alpha:
        facts.append(("Agreement", f"Krippendorff's alpha between the judges is {_bracketed(agreement.alpha, '.2f')}."))
        if votes := agreement.effective_votes:
            facts.append(
                ("Together", f"The {len(names)} judges are worth {_bracketed(votes, '.1f')} independent votes.")
            )
    yield Facts(facts)
    marked = [(str(place), each.cost, each.verdict_accuracy) for place, each in enumerate(judges.values(), 1)]
    marked += [("★", best.cost, _accuracy(best))] if best else []
    points = [Point(1000 * cost, found, mark) for mark, cost, found in marked if cost is not None and found]
    if any(point.x for point in points):
        key = "; ".join(f"{place} is {name}" for place, name in enumerate(names, 1))
        note = f"One verdict a case, with a tie half right. {key}{'; the recommendation is ringed' if best else ''}."
        yield Plot("Accuracy against cost", note, "Dollars for 1,000 judgments", "${:g}", points)


def _confusion(judges: Mapping[str, JudgeFigures]) -> Table:
    found = [(name, label, counts) for name, each in judges.items() for label, counts in each.confusion.items()]
    verdicts = [verdict.capitalize() for _, _, counts in found[:1] for verdict in counts]
    rows = [[name, label, *(f"{count:,}" for count in counts.values())] for name, label, counts in found]
    return Table("Each judge's verdicts, by what people said", ["Judge", "People", *verdicts], rows, (0, 1))


def setup_blocks(best: Setup | None, setups: Sequence[Setup], pairs: bool) -> Iterator[Block]:
    if len(setups) > 1:
        rows = [[_described(each), _bracketed(_accuracy(each), ".1%"), _a_thousand(each.cost)] for each in setups]
        caption = (
            "Ways to use them" + ", with a tie half right" * pairs + ". The conclusion allows for choosing among them"
        )
        yield Table(
            caption,
            ["Way", "Held-out accuracy", "Cost of 1,000"],
            rows,
            bars=list(map(_accuracy, setups)),
            bar_style=".0%",
        )
    if best and best.useful:
        use = as_typed(f"--judge {best.name}", f"judge={best.name!r}")
        yield Verbatim(f"Add this to pyproject.toml, then use {use}", best.settings)
        for each in setups:
            near = each.useful and each.method != best.method and each.accuracy >= best.accuracy - CLOSE_ENOUGH
            cheaper = each.cost is None or best.cost is None or each.cost <= best.cost
            if near and cheaper and each.strong_rate is not None and each.strong_rate <= 0.5:
                yield Verbatim(
                    f"Or, to ask {each.judges[-1]} about only {each.strong_rate:.0%} of cases", each.settings
                )


def _accuracy(setup: Setup) -> Interval:
    return Interval(setup.accuracy, setup.low, setup.high)


def _described(setup: Setup) -> str:
    return setup.description + ("" if setup.strong_rate is None else f" on {setup.strong_rate:.0%} of cases")


def _bracketed(value: Interval | float | None, style: str) -> str:
    if not isinstance(value, Interval):
        return format_figure(value, style)
    ends = (format(end, "z.0%" if "%" in style else "z" + style.lstrip("+")) for end in (value.low, value.high))
    return f"{value.estimate:{style}} ({', '.join(ends).replace('%', '')})"


def _a_thousand(cost: Cost) -> str:
    return dollars(cost and 1000 * cost)
