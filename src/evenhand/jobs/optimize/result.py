"""The result of an optimisation, with its report and the files that it writes."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from os import PathLike
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import GetPydanticSchema

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.core.figures import Interval, format_apart, format_figure
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import Cost, reaches
from evenhand.core.text import counted, dollars, listed, printable
from evenhand.core.usage import Usage
from evenhand.data.case import Case
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.evidence.changes import Finding, finding_of_interval
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.evidence.units import UnitCount
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, unstored_field
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.prompts import Prompt
from evenhand.jobs.optimize.requests import RequestSpec
from evenhand.jobs.optimize.search import Milestone
from evenhand.jobs.optimize.steps import render_chat
from evenhand.jobs.optimize.trials import Trial
from evenhand.report.sections import Block, Facts, Listing, Plot, Point, Section, Table, Verbatim

ProgramT = TypeVar("ProgramT", bound=Program[..., Any])

FORMAT = "evenhand-optimization"
VERSION = 2
EXPORT_FORMAT = "evenhand-requests"
EXPORT_VERSION = 1


@dataclass(frozen=True, slots=True)
class PromptChange:
    """One step's prompt, before and after the search.

    Attributes:
        step: The step's name.
        before: The starting prompt.
        after: The best prompt that was found.
        form: The rest of the step's request, which the search does not change.
    """

    step: str
    before: Prompt
    after: Prompt
    form: RequestSpec = field(default_factory=RequestSpec)

    def rendered(self, prompt: Prompt) -> str:
        """Return the step's chat under one of its prompts, as text."""
        return render_chat(to_json_data(self.form.messages(prompt)))


@dataclass(frozen=True, slots=True)
class MetricGain:
    """The change in one of several metrics, on the held-out examples.

    Attributes:
        metric: The metric's name.
        baseline_score: Its mean with the starting prompts.
        score: Its mean with the best prompts.
        gain_interval: The 95% interval of the gain.
        finding: What the gain shows, given the number of metrics: "better", "worse", "same" or "unknown".
        fell: Whether it is worse.
    """

    metric: str
    baseline_score: float
    score: float
    gain_interval: tuple[float, float]
    finding: Finding | None = None

    def __post_init__(self) -> None:
        if self.finding is None:
            object.__setattr__(self, "finding", finding_of_interval(*self.gain_interval))

    @property
    def fell(self) -> bool:
        return self.finding == "worse"

    def __str__(self) -> str:
        low, high = self.gain_interval
        interval = f"95% interval {low:+.2f} to {high:+.2f}"
        return f"{self.metric} went from {self.baseline_score:.2f} to {self.score:.2f} ({interval})"


@dataclass(frozen=True, slots=True)
class HeldOutExample:
    """One held-out example, run with the starting prompts and with the best.

    Attributes:
        input: The example's input, as text.
        expected: Its reference, as text.
        output_before: The answer with the starting prompts, or None if there was none.
        output_after: The answer with the best prompts, or None if there was none.
        before: The score with the starting prompts, or None if it is unscored.
        after: The score with the best prompts, or None if it is unscored.
        reason: Why the best prompts scored as they did, or why they could not be scored.
    """

    input: str
    expected: str
    output_before: str | None
    output_after: str | None
    before: float | None
    after: float | None
    reason: str

    @classmethod
    def of(cls, before: Trial, after: Trial) -> "HeldOutExample":
        """Make one from an example's trials with the starting prompts and with the best."""
        case = after.example.case
        return cls(
            input=case.shown("input"),
            expected=case.shown("expected"),
            output_before=_output_of(before),
            output_after=_output_of(after),
            before=before.score,
            after=after.score,
            reason=after.reason,
        )

    @property
    def change(self) -> float:
        """How far the score rose. It is 0 if either is unscored."""
        return 0.0 if self.before is None or self.after is None else round(self.after - self.before, 9)

    @property
    def flags(self) -> dict[str, bool]:
        """What a report can filter by."""
        is_unscored = self.before is None or self.after is None
        return {
            "worse": self.change < 0,
            "better": self.change > 0,
            "unchanged": not (self.change or is_unscored),
            "unscored": is_unscored,
        }

    @property
    def worst_first(self) -> tuple[float, float]:
        """A sort key for a report: the greatest falls, and then the lowest scores."""
        return min(self.change, 0), self.after or 0


def about_untried(causes: tuple[str, ...]) -> str:
    """Return the conclusion of a search that found no gain, but could not try all of its candidates."""
    return f"Inconclusive: no gain was found, but {counted(len(causes), 'candidate')} could not be tried. {causes[0]}"


def _output_of(trial: Trial) -> str | None:
    return None if trial.output is None else Case.of(trial.output).shown("output")


@dataclass(frozen=True, repr=False, kw_only=True)
class Optimization(Evaluation, Generic[ProgramT]):
    """The result of a search for better prompts. Its bar is a proved gain, so `passed` is `improved`.

    The scores are means over the held-out examples that both prompts have. It has the members of every `Evaluation`,
    and these.

    Attributes:
        program: The function with the best prompts. Adopt it if `improved`. It is None in a run that was read back.
        improved: Whether the gain is beyond chance, and no metric fell or is in doubt.
        name: The function's name.
        optimizer: The optimiser's name.
        model: The models that ran the program.
        metric: What the search raised.
        judge: What scored it.
        threshold: The score from which a run passes.
        steps: Each step's prompt before and after.
        history: The best training score against the calls made.
        trained_on: How many examples the search used.
        held_out: How many examples were kept for the check.
        min_coverage: The coverage that it needed to be conclusive.
        baseline_score: The score of the starting prompts.
        score: The score of the best prompts.
        gain: `score` less `baseline_score`.
        gain_interval: The 95% interval of the gain.
        finding: What the gain shows, as in a comparison: "better", "worse", "same" or "unknown".
        doubts: For each of several metrics that could be hiding a fall, why.
        units: How many independent units the held-out examples are, and what told them apart.
        baseline_pass_rate: The share of runs that pass with the starting prompts.
        pass_rate: The share of runs that pass with the best prompts.
        error: Why a held-out example is unscored.
        stopped: Why the search ended early.
        untried: A cause for each candidate that failed calls kept from being tried.
        calls: Requests sent, as in `usage`.
        cached: Replies reused, as in `usage`.
        cost: Dollars spent, as in `usage`.
        metrics: With several metrics, the change in each.
        said_nothing: How many held-out answers scored 0 for saying nothing, before and after.
        cases: A `HeldOutExample` for each held-out example. A result that was loaded from a file has none.
    """

    name: str
    optimizer: str
    model: str
    metric: str
    judge: str
    threshold: float
    steps: tuple[PromptChange, ...]
    history: tuple[Milestone, ...]
    trained_on: int
    held_out: int
    min_coverage: float
    baseline_score: float | None
    score: float | None
    baseline_pass_rate: float | None
    pass_rate: float | None
    gain_interval: tuple[float, float] | None
    error: str | None
    stopped: str | None
    calls: int
    cached: int
    cost: Cost
    coverage: float = 0.0
    metrics: tuple[MetricGain, ...] = ()
    said_nothing: tuple[int, ...] = (0, 0)
    finding: Finding | None = None
    doubts: tuple[str, ...] = ()
    untried: tuple[str, ...] = ()
    units: UnitCount | None = None
    cases: Iterable[HeldOutExample] = unstored_field()
    program: Annotated[ProgramT, GetPydanticSchema(lambda _, schema: schema(Any))] = unstored_field(None)

    kind = "optimization"
    case_type = HeldOutExample
    derived = ("improved", "gain")

    def __post_init__(self) -> None:
        if self.usage is None:  # A saved file, and an earlier release's record, hold it as these three fields.
            unpriced = self.calls if self.cost is None else 0
            usage = Usage(calls=self.calls, cached=self.cached, spent=self.cost or 0.0, unpriced=unpriced)
            object.__setattr__(self, "usage", usage)
        if self.finding is None and self.gain_interval:
            object.__setattr__(self, "finding", finding_of_interval(*self.gain_interval))

    def without_figures(self) -> Self:
        """Return the result as it is, because a dry run makes no search and so has no figures to drop."""
        return self

    @property
    def gain(self) -> float | None:
        return None if self.score is None or self.baseline_score is None else self.score - self.baseline_score

    @property
    def conclusive(self) -> bool:
        return self.gain is not None and reaches(self.coverage, self.min_coverage) and not self._gain_may_be_missed

    @property
    def _gain_may_be_missed(self) -> bool:
        unchanged = all(change.before == change.after for change in self.steps)
        return bool(self.untried) and (unchanged or (self.gain is not None and reaches(0, self.gain)))

    @property
    def improved(self) -> bool:
        proved = self.conclusive and self.finding == "better"
        return proved and not self.doubts and not any(change.fell for change in self.metrics)

    @property
    def has_bar(self) -> bool:
        return True

    @property
    def shortfalls(self) -> list[str]:
        return [] if self.improved else ["No gain was proved."]

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        examples = counted(self.held_out, "held-out example")
        if self._gain_may_be_missed and not self.stopped:
            return about_untried(self.untried)
        if all(change.before == change.after for change in self.steps):
            why = "the search stopped before any candidate" if self.stopped else "no candidate"
            return f"No gain: {why} beat the starting prompt on the training examples."
        if not self.held_out:
            return "The gain is unproven: there were too few examples to hold any out."
        if not self.conclusive or self.gain_interval is None:
            return f"The gain is unproven: only {round(self.coverage * self.held_out)} of {examples} could be scored."
        low, high = self.gain_interval
        change = (
            f"{self.metric} went from {self.baseline_score:.2f} to {self.score:.2f} on {examples} "
            f"({self.gain:+.2f}, 95% interval {low:+.2f} to {high:+.2f})"
        )
        if self.improved:
            return f"Improved: {change}."
        if self.finding == "worse":
            return f"Worse, so keep the starting prompt: {change}."
        if fallen := [metric.metric for metric in self.metrics if metric.fell]:
            return f"No gain, because {listed(fallen)} fell beyond chance: {change}."
        if self.finding == "better":
            return f"The gain is unproven: {change}, but {self.doubts[0]}."
        if low > 0:
            return f"No gain: {change}, which is less than min_effect."
        unit_count = self.units.count if self.units else self.held_out
        if unit_count >= FEWEST_TO_PROVE:
            return f"The gain is unproven: {change}, which could be chance."
        in_units = f"in {counted(unit_count, 'independent unit')}, " if unit_count < self.held_out else ""
        return f"The gain is unproven: {change}, {in_units}too few to prove any gain."

    @property
    def _next_step(self) -> str:
        if self.improved:
            return "Use the result's `program`, and keep it with `save(path)` or `export(path)`."
        keep = "Keep the starting prompt."
        if self.stopped:
            return f"{keep} The search stopped early, so lift what stopped it and run it again."
        if self._gain_may_be_missed:
            return f"{keep} Mend the cause of the failed calls, and run it again."
        if all(change.before == change.after for change in self.steps):
            return f"{keep} Try a longer search or another optimiser, or add examples that it gets wrong."
        if self.held_out and not self.conclusive:
            return f"{keep} Mend the cause of the unscored examples, and run it again."
        if self.finding in ("worse", "same") or any(change.fell for change in self.metrics):
            return f"{keep} Read the held-out examples that fell, add more like them, and search again."
        return f"{keep} To tell whether the new one is better, run it again with more examples."

    @property
    def _said_nothing_note(self) -> str | None:
        before, after = self.said_nothing
        if not (before or after):
            return None
        return f"Answers that said nothing scored 0: {before:,} before, and {after:,} after."

    def __str__(self) -> str:
        lines = []
        for change in self.steps:
            heading = f"{change.step} (unchanged):" if change.before == change.after else f"{change.step}:"
            lines += [heading, indent(change.rendered(change.after), "  "), ""]
        lines.append(self.conclusion)
        lines += [f"  {change}." for change in self.metrics]
        if self._said_nothing_note:
            lines.append(self._said_nothing_note)
        if self.error:
            lines.append(f"Coverage {format_apart(self.coverage, 1, '.0%')}. {self.error}")
        if self.stopped:
            lines.append(f"The search stopped early. {self.stopped}")
        lines.append(f"Cost {dollars(self.cost)}: {counted(self.calls, 'call')}, and {self.cached:,} cached.")
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        return f"<Optimization of {self.name}. {self.conclusion}>"

    def to_rows(self) -> list[dict[str, Any]]:
        """Return each step's prompt before and after, with the whole program's held-out score."""
        rows = []
        for change in self.steps:
            rows.append(_prompt_row(change.step, "before", change.before, self.baseline_score, self.baseline_pass_rate))
            rows.append(_prompt_row(change.step, "after", change.after, self.score, self.pass_rate))
        return rows

    def section(self) -> Section:
        """Return the result as a section of a report."""
        rows = [
            ["Before", format_figure(self.baseline_score), format_figure(self.baseline_pass_rate, ".0%")],
            ["After", format_figure(self.score), format_figure(self.pass_rate, ".0%")],
        ]
        of_those = f"{round(self.coverage * self.held_out):,} of " if self.held_out and self.coverage < 1 else ""
        how = f"{self.optimizer} ran {self.model} on {counted(self.trained_on, 'example')}, scored by {self.judge}."
        facts = {"Search": how, "Stopped": self.stopped, "Unscored": self.error, "Silence": self._said_nothing_note}
        if self.units and self.units.count < self.held_out:
            facts["Units"] = self.units.among(self.held_out)
        facts |= {change.metric: f"{change}." for change in self.metrics}
        facts["Next"] = self._next_step
        caveat = "The search chose by this score, so it flatters. The held-out figures do not."
        points = [Point(best.calls, Interval(best.score, best.score, best.score)) for best in self.history]
        blocks: list[Block] = [
            Table(
                f"On {of_those}{counted(self.held_out, 'held-out example')}", ["Prompt", self.metric, "Passed"], rows
            ),
            Facts([(label, text) for label, text in facts.items() if text]),
            Plot("Best training score against calls", caveat, "Calls", "{:,.0f}", points, stepped=True),
        ]
        for change in self.steps:
            for when, prompt in (("before", change.before), ("after", change.after)):
                blocks.append(Verbatim(f"The prompt of {change.step}, {when}", change.rendered(prompt)))
        caption, worst_first = "Every held-out example, worst first", attrgetter("worst_first")
        blocks.append(Listing(caption, "examples", "held_out_example", lambda: self.cases, order=worst_first))
        return Section(f"Optimising {self.name}", self.conclusion, blocks, self.notes)

    @check_arguments
    def save(self, path: str | PathLike[str]) -> None:
        """Write the prompts and the figures to a file, for `load`.

        Args:
            path: The JSON file to write.
        """
        summary = {key: value for key, value in self.to_dict().items() if key != "usage"}
        _write_json(path, {"format": FORMAT, "version": VERSION} | summary)

    @check_arguments
    def export(self, path: str | PathLike[str]) -> None:
        """Write each step's tested request to a file, for a program that does not use evenhand.

        Args:
            path: The JSON file to write.
        """
        if not all(change.form.model for change in self.steps):
            raise InputError("This result was saved without its requests. Optimise again: cached replies cost nothing.")
        steps = {change.step: change.form.exported(change.after) for change in self.steps}
        header = {"format": EXPORT_FORMAT, "version": EXPORT_VERSION}
        _write_json(path, header | {"conclusion": self.conclusion, "steps": steps})
        without_template = [change.step for change in self.steps if change.form.template is None]
        if without_template:
            note = (
                f"No template gives every message of {listed(without_template)}, "
                "so the other program must build it as yours does."
            )
            warnings.warn(note, EvenhandWarning, stacklevel=3)

    @staticmethod
    @check_arguments
    def load(path: str | PathLike[str], program: ProgramT) -> "Optimization[ProgramT]":
        """Read a result that `save` wrote.

        Args:
            path: The saved file.
            program: The decorated function. A file holds prompts and never code, so this is needed too.
        """
        saved = read_versioned(Path(path), Optimization[Any], FORMAT, VERSION, "saved optimization")
        try:
            tuned = program.with_prompts({change.step: change.after for change in saved.steps})
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return replace(saved, program=tuned)


def _prompt_row(step: str, when: str, prompt: Prompt, score: float | None, pass_rate: float | None) -> dict[str, Any]:
    return {
        "step": step,
        "prompt": when,
        "instruction": prompt.instruction,
        "demos": len(prompt.demos),
        "score": score,
        "pass_rate": pass_rate,
    }


def _write_json(path: str | PathLike[str], data: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(data, ensure_ascii=False, indent=2) + "\n")
