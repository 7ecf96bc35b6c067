"""The parts of a program that an optimiser may change: each step's instruction and demos."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from evenhand.core.calls import Message
from evenhand.core.secrets import hide_fields


@dataclass(frozen=True, slots=True)
class Demo:
    """A few-shot demonstration: a user's message, and the reply that it should get."""

    input: str
    output: str
    source: str = field(default="", compare=False, repr=False, metadata={"stored": False})
    """The key of the example that it was made from."""

    def __post_init__(self) -> None:
        hide_fields(self, ("input", "output"))


@dataclass(frozen=True, slots=True)
class Prompt:
    """The instruction and the demos of one step."""

    instruction: str
    demos: tuple[Demo, ...] = ()

    def __post_init__(self) -> None:
        hide_fields(self, ("instruction",))

    def messages(self, message: str, reply_format: str = "") -> tuple[Message, ...]:
        """Return the chat for one user message. What never changes comes first, where providers can cache it."""
        system = f"{self.instruction}\n\n{reply_format}" if reply_format else self.instruction
        messages = [Message("system", system)]
        for demo in self.demos:
            messages += [Message("user", demo.input), Message("assistant", demo.output)]
        return (*messages, Message("user", message))


@dataclass(frozen=True, slots=True)
class Candidate:
    """One version of a program that a search can try: a prompt for each step."""

    prompts: tuple[tuple[str, Prompt], ...]
    """The items of a mapping from step name to prompt. They are a tuple so that a candidate can be hashed."""

    def __getitem__(self, step: str) -> Prompt:
        return dict(self.prompts)[step]

    def with_instruction(self, step: str, instruction: str) -> "Candidate":
        """Return a copy in which one step has another instruction."""
        return self._with_prompts({step: replace(self[step], instruction=instruction)})

    def with_demos(self, demos_by_step: Mapping[str, Iterable[Demo]]) -> "Candidate":
        """Return a copy in which the named steps have other demos."""
        changed = {step: replace(self[step], demos=tuple(demos)) for step, demos in demos_by_step.items()}
        return self._with_prompts(changed)

    def without_demos_from(self, example_key: str) -> "Candidate":
        """Return a copy without the demos that were made from one example."""
        kept = {}
        for step, prompt in self.prompts:
            kept[step] = [demo for demo in prompt.demos if demo.source != example_key]
        return self.with_demos(kept)

    def _with_prompts(self, changed: Mapping[str, Prompt]) -> "Candidate":
        return Candidate(tuple((step, changed.get(step, prompt)) for step, prompt in self.prompts))
