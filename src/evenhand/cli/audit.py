"""`evenhand audit`."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.audit.job import RECHECK, audit_judges
from evenhand.audit.recommendation import Candidate
from evenhand.audit.results import Audit
from evenhand.cli.score import LabelScale, metric_named
from evenhand.cli.session import Judging, judging
from evenhand.cli.terminal import note, say, show_table
from evenhand.core.errors import Exit, InputError
from evenhand.core.outcomes import Cost
from evenhand.core.text import counted, dollars, shorten
from evenhand.metrics.rubric import Rubric
from evenhand.stats.intervals import Interval

JUDGES_A_TABLE = 3  # As many as fit in 80 columns.
SHOWN_DISAGREEMENTS = 5
CLOSE_ENOUGH = 0.02  # A cascade this near the recommendation is worth offering as well.
FIGURES = {
    "accuracy": ("Accuracy", ".1%"),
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


@judging
def audit(
    options: Judging,
    labels: Annotated[
        Path, typer.Argument(help="Rows with id, instruction, output_a, output_b and label; or output and label.")
    ],
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Recorded rows: id, judge, order, winner; or id, judge, score.")
    ] = None,
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="What single outputs are scored on.")] = None,
    rubric: Annotated[str | None, typer.Option(metavar="TEXT", help="Your own criteria for single outputs.")] = None,
    criteria: Annotated[str | None, typer.Option(metavar="TEXT", help="What makes one of a pair better.")] = None,
    threshold: Annotated[float | None, typer.Option(metavar="SCORE", help="The pass mark, from 0 to 1.")] = None,
    scale: Annotated[
        tuple[float, float] | None,
        typer.Option(metavar="LOW HIGH", help="The scale of recorded scores, and of labels. [default: 0 1]"),
    ] = None,
    label_scale: LabelScale = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Keep only these rows of either file. Repeatable.")
    ] = None,
    recheck: Annotated[int, typer.Option(metavar="N", help="Cases to ask twice, for repeatability.")] = RECHECK,
) -> None:
    """Measure judges against people's labels, and recommend how to use them.

    Each --judge is measured on its own. With --strategy, they are measured as one panel.

    \b
    Examples:
      evenhand audit labels.csv --judge gpt-4o-mini --judge gpt-4o --budget 1
      evenhand audit labels.csv --verdicts verdicts.jsonl
    """
    if metric and rubric:
        raise InputError("The labels answer one question, so give either --metric or --rubric.")
    measured = metric_named(metric) if metric else None if rubric is None else Rubric(rubric)
    conditions = _conditions(where or [])
    with options.session("audit", labels) as session:
        panel = session.judge() if options.strategy else None
        result = session.work(
            lambda: audit_judges(
                labels,
                panel or options.judge or [],
                verdicts=verdicts,
                metric=measured,
                criteria=criteria,
                threshold=threshold,
                scale=scale,
                label_scale=label_scale,
                where=conditions,
                recheck=recheck,
            )
        )
        for each in result.notes:
            note(f"Note: {each}")
        code = Exit.INCONCLUSIVE if result.inconclusive else Exit.DONE
        # A panel made on the command line has no name for the settings to use.
        session.finish(result.to_dict(), lambda: _show(result, with_settings=panel is None), code)


def _conditions(where: list[str]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for condition in where:
        column, equals, value = condition.partition("=")
        if not equals:
            raise InputError(f"--where takes COLUMN=VALUE, not {condition!r}.")
        conditions.setdefault(column.strip(), []).append(value.strip())
    return conditions


def _show(result: Audit, with_settings: bool) -> None:
    say(
        f"{counted(result.cases, 'pair' if result.pairs else 'output')}, {result.labelled:,} labelled; "
        f"{result.coverage:.1%} of verdicts scored. 95% intervals are in brackets."
    )
    _show_judges(result)
    if result.agreement and result.agreement.alpha:
        say(f"\nKrippendorff's alpha between the judges is {_figure(result.agreement.alpha, '.2f')}.")
        if votes := result.agreement.effective_votes:
            say(f"The {len(result.judges)} judges are worth {_figure(votes, '.1f')} independent votes.")
    if result.disagreements:
        say("\nWhere judges and people differ most:")
    for each in result.disagreements[:SHOWN_DISAGREEMENTS]:
        verdicts = ", ".join(f"{judge} {_verdict(verdict)}" for judge, verdict in each.verdicts.items())
        say(f"  {shorten(each.id, 40)}  {shorten(each.text, 60)}".rstrip())
        say(f"    people {_verdict(each.label)}; {verdicts}" + (f"\n    {each.reason}" if each.reason else ""))
    if len(result.candidates) > 1:
        say()
        rows: list[list[object]] = [
            [_described(each), _figure(Interval(each.accuracy, each.low, each.high), ".1%"), _a_thousand(each.cost)]
            for each in result.candidates
        ]
        show_table(["Way to use them", "Held-out accuracy", "Cost of 1,000"], rows)
        say("A tie is half right here. " * result.pairs + "The figure below allows for choosing among these ways.")
    say()
    say(result.conclusion, "bold")
    if with_settings and result.recommended and result.recommended.useful and not result.inconclusive:
        _show_settings(result.recommended, result.candidates)


def _show_judges(result: Audit) -> None:
    names = list(result.judges)
    for start in range(0, len(names), JUDGES_A_TABLE):
        judges = [result.judges[name] for name in names[start : start + JUDGES_A_TABLE]]
        rows: list[list[object]] = [
            [title, *(_figure(getattr(each, field), style) for each in judges)]
            for field, (title, style) in (FIGURES | (LENGTH_IN_PAIRS if result.pairs else LENGTH_IN_SCORES)).items()
            if any(getattr(each, field) is not None for each in judges)
        ]
        rows.append(["Cost of 1,000", *(_a_thousand(each.cost) for each in judges)])
        say()
        show_table(["", *names[start : start + JUDGES_A_TABLE]], rows)
    if any(each.errors for each in result.judges.values()):
        say()
    for name, figures in result.judges.items():
        for cause, count in figures.errors.items():
            say(f"{name}: {count:,} unscored: {cause}")


def _show_settings(best: Candidate, candidates: list[Candidate]) -> None:
    say(f"Add this to pyproject.toml, then use --judge {best.name}:\n\n{best.settings}\n")
    for each in candidates:
        near = each.method != best.method and each.accuracy >= best.accuracy - CLOSE_ENOUGH
        cheaper = each.cost is None or best.cost is None or each.cost <= best.cost
        if near and cheaper and each.strong_rate is not None and each.strong_rate <= 0.5:
            say(f"Or, to ask {each.judges[-1]} about only {each.strong_rate:.0%} of cases:\n\n{each.settings}\n")


def _described(candidate: Candidate) -> str:
    rate = candidate.strong_rate
    return candidate.description + ("" if rate is None else f" on {rate:.0%} of cases")


def _figure(value: Interval | float | None, style: str) -> str:
    if not isinstance(value, Interval):
        return "-" if value is None else format(value, style)
    ends = (format(end, "z.0%" if "%" in style else "z" + style.lstrip("+")) for end in (value.low, value.high))
    return f"{value.estimate:{style}} ({', '.join(ends).replace('%', '')})"


def _a_thousand(cost: Cost) -> str:
    return dollars(cost and 1000 * cost)


def _verdict(value: str | float | None) -> str:
    return f"{value:.2f}" if isinstance(value, float) else value or "unscored"
