"""What an optimiser found, in words and as a file."""

import json
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any, Generic, TypeVar

from pydantic import GetPydanticSchema

from evenhand.core.arguments import checked
from evenhand.core.errors import InputError
from evenhand.core.figures import Interval, figure
from evenhand.core.outcomes import Cost, reaches
from evenhand.core.text import counted, dollars, printable, shorten
from evenhand.datasets.atomic import replacing
from evenhand.datasets.versioned import read_versioned
from evenhand.display.sections import Block, Facts, Plot, Point, Section, Table, Verbatim
from evenhand.results.evaluation import Evaluation, apart
from evenhand.stats.paired import FEWEST_TO_PROVE
from evenhand.tuning.program import Program
from evenhand.tuning.prompts import Prompt

Tuned = TypeVar("Tuned", bound=Program[..., Any])

FORMAT = "evenhand-optimization"
VERSION = 1


@dataclass(frozen=True, slots=True)
class Change:
    step: str
    before: Prompt
    after: Prompt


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
    program: Annotated[Tuned, GetPydanticSchema(lambda _, schema: schema(Any))] = apart(None)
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
        return self.conclusive and self.gain_interval is not None and self.gain_interval[0] > 0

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
        why = "too few to prove any gain" if self.held_out < FEWEST_TO_PROVE else "which could be chance"
        return f"The gain is unproven: {change}, {why}."

    def __str__(self) -> str:
        lines = []
        for change in self.steps:
            lines += [f"{change.step}{' (unchanged)' * (change.before == change.after)}:"]
            lines += [indent(change.after.instruction, "  ")]
            lines += [f"  Demo: {shorten(each.input, 70)} -> {shorten(each.output, 40)}" for each in change.after.demos]
            lines += [""]
        lines.append(self.conclusion)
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
            ["Before", figure(self.baseline_score), figure(self.baseline_pass_rate, ".0%")],
            ["After", figure(self.score), figure(self.pass_rate, ".0%")],
        ]
        how = f"{self.optimizer} ran {self.model} on {counted(self.trained_on, 'example')}, scored by {self.judge}."
        facts = {"Search": how, "Stopped": self.stopped, "Unscored": self.error}
        flatters = "The search chose by this score, so it flatters. The held-out figures do not."
        points = [Point(each.calls, Interval(each.score, each.score, each.score)) for each in self.history]
        blocks: list[Block] = [
            Table(f"On {counted(self.held_out, 'held-out example')}", ["Prompt", self.metric, "Passed"], rows),
            Facts([(label, text) for label, text in facts.items() if text]),
            Plot("Best training score against calls", flatters, "Calls", "{:,.0f}", points, stepped=True),
        ]
        for change in self.steps:
            for when, prompt in (("before", change.before), ("after", change.after)):
                demos = (f"{demo.input} → {demo.output}" for demo in prompt.demos)
                blocks.append(
                    Verbatim(f"The prompt of {change.step}, {when}", "\n\n".join([prompt.instruction, *demos]))
                )
        return Section(f"Optimising {self.name}", self.conclusion, blocks)

    @checked
    def save(self, path: str | PathLike[str]) -> None:
        text = json.dumps({"format": FORMAT, "version": VERSION} | self.to_dict(), ensure_ascii=False, indent=2)
        with replacing(path) as file:
            file.write(text + "\n")

    @staticmethod
    @checked
    def load(path: str | PathLike[str], program: Tuned) -> "Optimization[Tuned]":
        """A file holds prompts and never code, so the decorated function is needed too."""
        found = read_versioned(Path(path), Optimization[Any], FORMAT, VERSION, "saved optimization")
        try:
            tuned = program.with_prompts({change.step: change.after for change in found.steps})
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return replace(found, program=tuned)
