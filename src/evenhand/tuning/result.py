"""What an optimiser found, in words and as a file."""

import json
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from textwrap import indent
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from evenhand.core.errors import InputError
from evenhand.core.outcomes import Cost, reaches
from evenhand.core.tabular import Tabular
from evenhand.core.text import counted, dollars, printable, shorten
from evenhand.datasets.atomic import replacing
from evenhand.tuning.gain import FEWEST_TO_PROVE
from evenhand.tuning.program import Program
from evenhand.tuning.prompts import Prompt

Tuned = TypeVar("Tuned", bound=Program[..., Any])

FORMAT = "evenhand-optimization"
VERSION = 1
MAX_BYTES = 64 << 20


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
class Findings:
    """All but the code, so all that is saved. The scores are means over held-out examples that both prompts have."""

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


@dataclass(frozen=True, repr=False)
class Optimization(Findings, Tabular, Generic[Tuned]):
    program: Tuned
    """The function with the best prompts found. Adopt it if `improved`."""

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

    def to_dict(self) -> dict[str, Any]:
        return {
            "conclusion": self.conclusion,
            "conclusive": self.conclusive,
            "improved": self.improved,
            "gain": self.gain,
            **{each.name: getattr(self, each.name) for each in fields(Findings)},
            "steps": [
                {"step": each.step, "before": each.before.to_dict(), "after": each.after.to_dict()}
                for each in self.steps
            ],
            "history": [{"calls": each.calls, "score": each.score} for each in self.history],
        }

    def save(self, path: str | PathLike[str]) -> None:
        text = json.dumps({"format": FORMAT, "version": VERSION} | self.to_dict(), ensure_ascii=False, indent=2)
        with replacing(path) as file:
            file.write(text + "\n")

    @staticmethod
    def load(path: str | PathLike[str], program: Tuned) -> "Optimization[Tuned]":
        """A file holds prompts and never code, so the decorated function is needed too."""
        found = _read(Path(path))
        try:
            tuned = program.with_prompts({change.step: change.after for change in found.steps})
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return Optimization(**vars(found), program=tuned)


def _read(path: Path) -> Findings:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_BYTES >> 20} MB for a saved optimization.")
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise InputError(f"{path} is not a saved optimization.")
    if data.get("version") != VERSION:
        raise InputError(
            f"{path} has version {data.get('version')!r}, and this release reads {VERSION}. Upgrade evenhand."
        )
    try:
        return TypeAdapter(Findings).validate_python(data)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
