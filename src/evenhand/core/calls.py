"""What goes to a model and what comes back. Everything here is plain data, so it serialises."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Literal, get_args

from evenhand.core.errors import SettingsError
from evenhand.core.options import ModelOptions
from evenhand.core.text import well_formed

Finish = Literal["stop", "length", "refusal", "broken"]

Skill = Literal["compare", "support", "grade", "topic", "write"]
"""A kind of question. The `local` judge has a small model for each."""
SKILLS: tuple[Skill, ...] = get_args(Skill)


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["system", "user", "assistant"]
    content: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "content", well_formed(self.content))


@dataclass(frozen=True, slots=True)
class Choice:
    """A short prompt that a small model answers by the probability of each allowed answer."""

    messages: tuple[Message, ...]
    answers: tuple[str, ...]
    """Two answers. Any more are other spellings of them, in the same order."""
    skill: Skill


@dataclass(frozen=True, slots=True)
class Request:
    messages: tuple[Message, ...]
    purpose: str
    """The metric or job that the cost is booked to. It is not part of the cache key."""
    schema: Mapping[str, Any] | None = None
    """A JSON schema for the reply."""
    choices: tuple[str, ...] = ()
    """Ask for the probability of each of these answers instead of text. Only a local model can."""
    skill: Skill = "write"
    max_tokens: int | None = None
    """The output cap. The gateway fills in `max_output_tokens` when there is none."""
    keep_cut: bool = False
    """A reply to a schema that reaches the cap is wanted as it stands."""
    temperature: float = 0.0
    sample: int = 0
    """Another number gets another reply to the same prompt, through the cache."""
    owner: str | None = None
    """The record whose deletion also deletes the cached reply."""

    @property
    def system(self) -> str:
        return "\n\n".join(message.content for message in self.messages if message.role == "system")


@dataclass(frozen=True, slots=True)
class Tokens:
    """Billed tokens. `input` includes the cached ones, and `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    model: str
    """The model that answered, as the provider names it."""
    tokens: Tokens | None = None
    finish: Finish = "stop"
    """After a refusal or a broken reply, `text` is the provider's explanation."""
    probabilities: tuple[float, ...] = ()
    """One for each of the request's `choices`, summing to 1."""


class Remedy(Enum):
    """What the gateway does about a failed attempt."""

    RETRY = auto()
    RECONNECT = auto()  # Retry, and stop if the endpoint has never answered.
    SLOW_DOWN = auto()
    RESEND = auto()  # The provider dropped a parameter that the endpoint refused.
    GIVE_UP = auto()  # This request will never work, though others may.
    STOP = auto()  # No request will work: a bad key, no credit, no such model.


class CallFailed(Exception):
    def __init__(
        self, reason: str, remedy: Remedy, maybe_billed: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(reason, remedy, maybe_billed, retry_after)  # All four, so that it pickles.
        self.reason = reason
        self.remedy = remedy
        self.maybe_billed = maybe_billed
        self.retry_after = retry_after


class UnusableReply(Exception):
    """Raised by a parser when a reply holds no verdict that can be trusted."""


class Provider(ABC):
    """One model at one endpoint. It sends a request once; the gateway owns the cache, budget and retries."""

    vendor: ClassVar[str]
    accepts: ClassVar[frozenset[str]] = frozenset()
    """The options that it can take."""
    options = ModelOptions()
    endpoint: str
    """Where the model is, without any secret. It is part of the cache key."""
    hosted: bool = True
    """A hosted model has a price, a time-out and rate limits."""

    def __init__(self, model: str, options: ModelOptions = options) -> None:
        if stray := options.model_dump(exclude_none=True).keys() - self.accepts:
            raise SettingsError(f"{min(stray)} does not apply to {self.vendor} models.")
        self.model = model
        self.options = options

    @property
    def name(self) -> str:
        return f"{self.vendor}:{self.model}"

    @abstractmethod
    def check(self) -> None:
        """Raise `SettingsError` if no call could work, as when a key or a package is missing."""

    def prepare(self) -> None:  # noqa: B027
        """Do slow set-up, such as importing an SDK, before an attempt's clock starts."""

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """Make one attempt, or raise `CallFailed`."""
