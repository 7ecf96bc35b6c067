"""What an optimiser may change: each step's instruction and demos."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from evenhand.core.calls import Message
from evenhand.core.secrets import hide_fields


@dataclass(frozen=True, slots=True)
class Demo:
    input: str
    output: str
    source: str = field(default="", compare=False, repr=False, metadata={"stored": False})
    """The key of the example that it was made from."""

    def __post_init__(self) -> None:
        hide_fields(self, ("input", "output"))


@dataclass(frozen=True, slots=True)
class Prompt:
    instruction: str
    demos: tuple[Demo, ...] = ()

    def __post_init__(self) -> None:
        hide_fields(self, ("instruction",))

    def messages(self, message: str, reply_format: str = "") -> tuple[Message, ...]:
        """What never changes comes first, where providers can cache it."""
        turns = [
            turn for demo in self.demos for turn in (Message("user", demo.input), Message("assistant", demo.output))
        ]
        system = f"{self.instruction}\n\n{reply_format}" if reply_format else self.instruction
        return (Message("system", system), *turns, Message("user", message))


@dataclass(frozen=True, slots=True)
class Candidate:
    """A prompt for each step of a program."""

    prompts: tuple[tuple[str, Prompt], ...]

    def __getitem__(self, step: str) -> Prompt:
        return dict(self.prompts)[step]

    def with_instruction(self, step: str, instruction: str) -> "Candidate":
        return self._with({step: replace(self[step], instruction=instruction)})

    def with_demos(self, demos: Mapping[str, Iterable[Demo]]) -> "Candidate":
        return self._with({step: replace(self[step], demos=tuple(each)) for step, each in demos.items()})

    def without(self, source: str) -> "Candidate":
        """Without the demos made from one example."""
        return self.with_demos(
            {step: [demo for demo in prompt.demos if demo.source != source] for step, prompt in self.prompts}
        )

    def _with(self, changed: Mapping[str, Prompt]) -> "Candidate":
        return Candidate(tuple((step, changed.get(step, prompt)) for step, prompt in self.prompts))
