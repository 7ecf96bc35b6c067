"""What is judged: one output with all that came with it, or two outputs for one prompt."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

from evenhand.core.errors import InputError
from evenhand.core.text import as_text

FIELDS = ("output", "input", "context", "expected", "trajectory")


@dataclass(frozen=True, slots=True)
class Case:
    """Values are as the user gave them, and None means absent."""

    output: Any = None
    input: Any = None
    context: Any = None
    expected: Any = None
    trajectory: Any = None
    id: str | int | None = None
    model: str | None = None
    """What wrote the output."""
    prompt_id: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Every other column."""

    @property
    def prompt(self) -> str:
        """What was asked, spelt so that copies which look the same are equal."""
        return normalize("NFC", self.text("input") or "").replace("\xa0", " ").replace("\r\n", "\n").strip()

    @property
    def group(self) -> str:
        """The same for cases that share a prompt. They rise and fall together, so statistics count them as one."""
        return self.prompt_id or self.prompt or f"\0{self.id}"

    def text(self, name: str) -> str | None:
        """A field as a judge reads it. Only the output can be present and blank."""
        value = getattr(self, name)
        if value is None:
            return None
        if name == "context" and isinstance(value, list | tuple):
            value = "\n\n".join(as_text(passage) for passage in value if passage is not None)
        text = as_text(value)
        return text if name == "output" or text.strip() else None


@dataclass(frozen=True, slots=True)
class Pair:
    """Two cases with the same prompt."""

    a: Case
    b: Case
    criteria: str | None = None

    @classmethod
    def of(cls, question: Any, output_a: Any, output_b: Any, criteria: str | None = None) -> "Pair":
        if output_a is None or output_b is None:
            raise InputError("A comparison needs two outputs, and one is None.")
        return cls(Case(output_a, question), Case(output_b, question), criteria)

    @property
    def question(self) -> str:
        return (self.a.text("input") or "").strip()

    @property
    def output_a(self) -> str:
        return self.a.text("output") or ""

    @property
    def output_b(self) -> str:
        return self.b.text("output") or ""

    @property
    def models(self) -> tuple[str, str]:
        return self.a.model or "a", self.b.model or "b"

    def swapped(self) -> "Pair":
        return Pair(self.b, self.a, self.criteria)
