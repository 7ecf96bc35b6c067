"""What an optimiser found, in words and as a file."""

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any, Generic, Self, TypeVar

from pydantic import GetPydanticSchema

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.core.figures import Interval, format_figure
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import Cost, reaches
from evenhand.core.text import counted, dollars, listed, printable
from evenhand.core.usage import Usage
from evenhand.data.case import Case
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, unstored_field
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.prompts import Prompt
from evenhand.jobs.optimize.requests import Form
from evenhand.jobs.optimize.steps import rendered
from evenhand.jobs.optimize.trials import Trial
from evenhand.report.sections import Block, Facts, Plot, Point, Section, Table, Verbatim

Tuned = TypeVar("Tuned", bound=Program[..., Any])

FORMAT = "evenhand-optimization"
VERSION = 2
EXPORT_FORMAT = "evenhand-requests"
EXPORT_VERSION = 1


@dataclass(frozen=True, slots=True)
class Change:
    step: str
    before: Prompt
    after: Prompt
    form: Form = field(default_factory=Form)

    def rendered(self, prompt: Prompt) -> str:
        return rendered(to_json_data(self.form.messages(prompt)))


@dataclass(frozen=True, slots=True)
class MetricChange:
    """One of several metrics, on the held-out examples."""

    metric: str
    baseline_score: float
    score: float
    gain_interval: tuple[float, float]

    @property
    def fell(self) -> bool:
        return self.gain_interval[1] < 0

    def __str__(self) -> str:
        low, high = self.gain_interval
        interval = f"95% interval {low:+.2f} to {high:+.2f}"
        return f"{self.metric} went from {self.baseline_score:.2f} to {self.score:.2f} ({interval})"


@dataclass(frozen=True, slots=True)
class Milestone:
    calls: int
    score: float
    """The best on the training examples. It flatters, as the search chose by it."""


@dataclass(frozen=True, slots=True)
class HeldOutExample:
    """One held-out example, run with the starting prompts and with the best. A score of None is unscored."""

    input: str
    expected: str
    output_before: str | None
    output_after: str | None
    before: float | None
    after: float | None
    reason: str
    """Why the best prompts scored as they did, or why they could not be scored."""

    @classmethod
    def of(cls, before: Trial, after: Trial) -> "HeldOutExample":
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


def _output_of(trial: Trial) -> str | None:
    return None if trial.output is None else Case.of(trial.output).shown("output")


@dataclass(frozen=True, repr=False, kw_only=True)
class Optimization(Evaluation, Generic[Tuned]):
    """The result of a search for better prompts. Its bar is a proved gain, so `passed` is `improved`.

    The scores are means over the held-out examples that both prompts have. It has the members of every `Evaluation`,
    and these.

    Attributes:
        program: The function with the best prompts. Adopt it if `improved`. It is None in a run that was read back.
        improved: Whether the gain is beyond chance, and no metric fell.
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
        baseline_pass_rate: The share of runs that pass with the starting prompts.
        pass_rate: The share of runs that pass with the best prompts.
        error: Why a held-out example is unscored.
        stopped: Why the search ended early.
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
    steps: tuple[Change, ...]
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
    metrics: tuple[MetricChange, ...] = ()
    said_nothing: tuple[int, ...] = (0, 0)
    cases: Iterable[HeldOutExample] = unstored_field()
    program: Annotated[Tuned, GetPydanticSchema(lambda _, schema: schema(Any))] = unstored_field(None)

    kind = "optimization"
    case_type = HeldOutExample
    derived = ("improved", "gain")

    def __post_init__(self) -> None:
        if self.usage is None:  # A saved file, and an earlier release's record, hold it as these three fields.
            usage = Usage(self.calls, self.cached, self.cost or 0.0, unpriced=self.calls if self.cost is None else 0)
            object.__setattr__(self, "usage", usage)

    def without_figures(self) -> Self:
        """A dry run makes no search, so it has none to drop."""
        return self

    @property
    def gain(self) -> float | None:
        return None if self.score is None or self.baseline_score is None else self.score - self.baseline_score

    @property
    def conclusive(self) -> bool:
        return self.gain is not None and reaches(self.coverage, self.min_coverage)

    @property
    def improved(self) -> bool:
        proved = self.conclusive and self.gain_interval is not None and self.gain_interval[0] > 0
        return proved and not any(each.fell for each in self.metrics)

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
        if high < 0:
            return f"Worse, so keep the starting prompt: {change}."
        if fallen := [each.metric for each in self.metrics if each.fell]:
            return f"No gain, because {listed(fallen)} fell beyond chance: {change}."
        why = "too few to prove any gain" if self.held_out < FEWEST_TO_PROVE else "which could be chance"
        return f"The gain is unproven: {change}, {why}."

    @property
    def _silence(self) -> str | None:
        before, after = self.said_nothing
        return (
            f"Answers that said nothing scored 0: {before:,} before, and {after:,} after." if before or after else None
        )

    def __str__(self) -> str:
        lines = []
        for change in self.steps:
            lines += [f"{change.step}{' (unchanged)' * (change.before == change.after)}:"]
            lines += [indent(change.rendered(change.after), "  "), ""]
        lines += [self.conclusion, *(f"  {each}." for each in self.metrics)]
        lines += [self._silence] if self._silence else []
        lines += [f"Coverage {self.coverage:.0%}. {self.error}"] if self.error else []
        lines += [f"The search stopped early. {self.stopped}"] if self.stopped else []
        lines.append(f"Cost {dollars(self.cost)}: {counted(self.calls, 'call')}, and {self.cached:,} from the cache.")
        return printable("\n".join(lines))

    def __repr__(self) -> str:
        return f"<Optimization of {self.name}. {self.conclusion}>"

    def to_rows(self) -> list[dict[str, Any]]:
        """Return each step's prompt before and after, with the whole program's held-out score."""
        return [
            {"step": change.step, "prompt": when, "instruction": prompt.instruction, "demos": len(prompt.demos)}
            | {"score": score, "pass_rate": pass_rate}
            for change in self.steps
            for when, prompt, score, pass_rate in (
                ("before", change.before, self.baseline_score, self.baseline_pass_rate),
                ("after", change.after, self.score, self.pass_rate),
            )
        ]

    def section(self) -> Section:
        rows = [
            ["Before", format_figure(self.baseline_score), format_figure(self.baseline_pass_rate, ".0%")],
            ["After", format_figure(self.score), format_figure(self.pass_rate, ".0%")],
        ]
        how = f"{self.optimizer} ran {self.model} on {counted(self.trained_on, 'example')}, scored by {self.judge}."
        facts = {"Search": how, "Stopped": self.stopped, "Unscored": self.error, "Silence": self._silence}
        facts |= {each.metric: f"{each}." for each in self.metrics}
        flatters = "The search chose by this score, so it flatters. The held-out figures do not."
        points = [Point(each.calls, Interval(each.score, each.score, each.score)) for each in self.history]
        blocks: list[Block] = [
            Table(f"On {counted(self.held_out, 'held-out example')}", ["Prompt", self.metric, "Passed"], rows),
            Facts([(label, text) for label, text in facts.items() if text]),
            Plot("Best training score against calls", flatters, "Calls", "{:,.0f}", points, stepped=True),
        ]
        for change in self.steps:
            for when, prompt in (("before", change.before), ("after", change.after)):
                blocks.append(Verbatim(f"The prompt of {change.step}, {when}", change.rendered(prompt)))
        return Section(f"Optimising {self.name}", self.conclusion, blocks, self.notes)

    @check_arguments
    def save(self, path: str | PathLike[str]) -> None:
        """Write the prompts and the figures to a file, for `load`.

        Args:
            path: The JSON file to write.
        """
        summary = {key: value for key, value in self.to_dict().items() if key != "usage"}
        _write(path, {"format": FORMAT, "version": VERSION} | summary)

    @check_arguments
    def export(self, path: str | PathLike[str]) -> None:
        """Write each step's tested request to a file, for a program that does not use evenhand.

        Args:
            path: The JSON file to write.
        """
        if not all(change.form.model for change in self.steps):
            raise InputError("This result was saved without its requests. Optimise again: stored replies cost nothing.")
        steps = {change.step: change.form.exported(change.after) for change in self.steps}
        _write(
            path, {"format": EXPORT_FORMAT, "version": EXPORT_VERSION, "conclusion": self.conclusion, "steps": steps}
        )
        if coded := [change.step for change in self.steps if change.form.template is None]:
            note = (
                f"No template gives every message of {listed(coded)}, so the other program must build it as yours does."
            )
            warnings.warn(note, EvenhandWarning, stacklevel=3)

    @staticmethod
    @check_arguments
    def load(path: str | PathLike[str], program: Tuned) -> "Optimization[Tuned]":
        """Read a result that `save` wrote.

        Args:
            path: The saved file.
            program: The decorated function. A file holds prompts and never code, so this is needed too.
        """
        found = read_versioned(Path(path), Optimization[Any], FORMAT, VERSION, "saved optimization")
        try:
            tuned = program.with_prompts({change.step: change.after for change in found.steps})
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return replace(found, program=tuned)


def _write(path: str | PathLike[str], data: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(data, ensure_ascii=False, indent=2) + "\n")
