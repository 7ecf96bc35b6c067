"""What an optimiser found, in words and as a file."""

import json
import warnings
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any, Generic, TypeVar

from pydantic import GetPydanticSchema

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.core.figures import Interval, format_figure
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import Cost, reaches
from evenhand.core.text import counted, dollars, listed, printable
from evenhand.data.files.atomic import atomic_write
from evenhand.data.files.versioned import read_versioned
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.jobs.evaluation import Evaluation, unstored_field
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.prompts import Prompt
from evenhand.jobs.optimize.requests import Form
from evenhand.jobs.optimize.steps import rendered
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


@dataclass(frozen=True, repr=False)
class Optimization(Evaluation, Generic[Tuned]):
    """The scores are means over held-out examples that both prompts have."""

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
    coverage: float
    min_coverage: float
    baseline_score: float | None
    score: float | None
    baseline_pass_rate: float | None
    pass_rate: float | None
    gain_interval: tuple[float, float] | None
    error: str | None
    """Why a held-out example is unscored."""
    stopped: str | None
    """Why the search ended early."""
    calls: int
    cached: int
    cost: Cost
    metrics: tuple[MetricChange, ...] = ()
    said_nothing: tuple[int, ...] = (0, 0)
    """The held-out answers that scored 0 for it, before and after."""
    program: Annotated[Tuned, GetPydanticSchema(lambda _, schema: schema(Any))] = unstored_field(None)
    """The function with the best prompts found. Adopt it if `improved`. None in a run that was read back."""

    kind = "optimization"
    derived = ("conclusion", "conclusive", "improved", "gain")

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

    def __bool__(self) -> bool:
        return self.improved

    @property
    def conclusion(self) -> str:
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
        """Each step's prompt before and after, with the whole program's held-out score."""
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
        return Section(f"Optimising {self.name}", self.conclusion, blocks)

    @check_arguments
    def save(self, path: str | PathLike[str]) -> None:
        """The prompts and the figures, for `load`."""
        _write(path, {"format": FORMAT, "version": VERSION} | self.to_dict())

    @check_arguments
    def export(self, path: str | PathLike[str]) -> None:
        """Each step's tested request, for a program that does not use evenhand."""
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
        """A file holds prompts and never code, so the decorated function is needed too."""
        found = read_versioned(Path(path), Optimization[Any], FORMAT, VERSION, "saved optimization")
        try:
            tuned = program.with_prompts({change.step: change.after for change in found.steps})
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return replace(found, program=tuned)


def _write(path: str | PathLike[str], data: dict[str, Any]) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(data, ensure_ascii=False, indent=2) + "\n")
