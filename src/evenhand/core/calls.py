"""What goes to a model and what comes back. Everything here is plain data, so it serialises."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, get_args

from evenhand.core.errors import SettingsError
from evenhand.core.model_options import ModelOptions
from evenhand.core.text import well_formed

Finish = Literal["stop", "length", "refusal", "broken"]

Skill = Literal["compare", "support", "grade", "topic", "write"]
"""A kind of question. The `local` judge has a small model for each."""
SKILLS: tuple[Skill, ...] = get_args(Skill)


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a chat."""

    role: Literal["system", "user", "assistant"]
    content: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "content", well_formed(self.content))


@dataclass(frozen=True, slots=True)
class ClassifierInput:
    """A choice as a sequence classifier reads it, with no instruction."""

    model: Literal["entailment", "reward"]
    """The kind of classifier that can answer."""
    given: str
    """A premise, or a prompt."""
    judged: tuple[str, ...]
    """One text for a yes or a no, or two to choose between."""


@dataclass(frozen=True, slots=True)
class Choice:
    """A short prompt that a small model answers by the probability of each allowed answer."""

    messages: tuple[Message, ...]
    answers: tuple[str, ...]
    """Two answers. Any more are other spellings of them, in the same order."""
    skill: Skill
    texts: ClassifierInput | None = None

    def request(self, purpose: str, owner: str | None = None) -> "Request":
        """Its answer never varies, so every sample is the same request."""
        return Request(self.messages, purpose, None, self.answers, self.skill, 1, owner=owner, texts=self.texts)


@dataclass(frozen=True, slots=True)
class Request:
    """One request to a model, in the same form for every provider."""

    messages: tuple[Message, ...]
    purpose: str
    """The metric or job that the cost is booked to. It is not part of the cache key."""
    schema: Mapping[str, Any] | None = None
    """A JSON schema for the reply."""
    choices: tuple[str, ...] = ()
    """Ask for the probability of each of these answers instead of text. Only a local model can."""
    skill: Skill = "write"
    max_tokens: int | None = None
    """The user's own output cap. Without one, the gateway fills in `max_output_tokens`, or a default that can grow."""
    keep_cut: bool = False
    """A reply to a schema that reaches the cap is wanted as it stands."""
    temperature: float = 0.0
    sample: int = 0
    """Another number gets another reply to the same prompt, through the cache."""
    owner: str | None = None
    """The record whose deletion also deletes the cached reply."""
    min_tokens: int = 0
    """Room that a long answer is known to need. The default cap is at least this."""
    exact_temperature: bool = False
    """The user chose it, so a model that refuses it must not be asked without it."""
    shared: tuple[tuple[int, int], ...] = ()
    """Where text that other requests share ends, as a message and a character in it. The gateway fills this in."""
    texts: ClassifierInput | None = None
    """For a sequence classifier. They say what the messages say, so they are not part of the cache key."""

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


LimitUnit = Literal["requests", "tokens", "input tokens"]
"""What a rate limit counts. `tokens` are those of the input and the output cap."""


class RateLimit(NamedTuple):
    """A server's allowance, as it stood once it had taken a request."""

    unit: LimitUnit
    size: float
    remaining: float
    until_full: float
    """Seconds."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's reply to one request, in the same form for every provider."""

    text: str
    model: str
    """The model that answered, as the provider names it."""
    tokens: Tokens | None = None
    finish: Finish = "stop"
    """After a refusal or a broken reply, `text` is the provider's explanation."""
    probabilities: tuple[float, ...] = ()
    """One for each of the request's `choices`, summing to 1."""
    tier: str | None = None
    """The service tier that it is billed at."""
    billed: float | None = None
    """Dollars, where the host says."""
    seconds: float | None = None
    cost: float | None = None
    """Both are those of the call that first got it. The gateway fills them in, and the cache keeps them."""
    limits: tuple[RateLimit, ...] = ()


class PriceListing(NamedTuple):
    """Where to look up a model's price."""

    host: str
    """As genai-prices names it."""
    url: str = ""
    surcharge: float = 1.0


class Remedy(Enum):
    """What the gateway does about a failed attempt."""

    RETRY = auto()
    RECONNECT = auto()  # Retry, and stop if the endpoint has never answered.
    SLOW_DOWN = auto()
    ASK_AFRESH = auto()  # Something came that is no reply. One more try may bring one.
    RESEND = auto()  # The provider dropped a parameter that the endpoint refused.
    GIVE_UP = auto()  # This request will never work, though others may.
    STOP = auto()  # No request will work: a bad key, no credit, no such model.


class CallFailed(Exception):
    """Raised by a provider when an attempt fails. Its `remedy` tells the gateway what to do next."""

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
    listing: PriceListing | None = None
    """None if it is free."""

    def __init__(self, model: str, options: ModelOptions = options) -> None:
        if stray := options.given - self.accepts:
            raise SettingsError(f"{min(stray)} does not apply to {self.vendor} models.")
        self.model = model
        self.options = options

    @property
    def name(self) -> str:
        return f"{self.vendor}:{self.model}"

    @property
    def account(self) -> str:
        """What its spending is booked to. One effort's replies say little about another's cost."""
        effort = self.options.reasoning_effort
        return f"{self.name} ({effort} effort)" if effort else self.name

    @cached_property
    def identity(self) -> str:
        """Providers that agree in this give the same replies."""
        return json.dumps([self.vendor, self.endpoint, self.model, self.options.identity, self.routing])

    @property
    def routing(self) -> object:
        """What else decides who answers, such as a gateway's headers."""
        return None

    @property
    def uncapped(self) -> Tokens:
        """The most that it can bill beyond a request's text and its output cap."""
        return Tokens()

    @property
    def marks_shared_text(self) -> bool:
        """Whether it must be told which text to keep in its prompt cache."""
        return False

    @abstractmethod
    def check(self) -> None:
        """Raise `SettingsError` if no call could work, as when a key or a package is missing."""

    def prepare(self) -> None:  # noqa: B027
        """Do slow set-up, such as importing an SDK, before an attempt's clock starts."""

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """Make one attempt, or raise `CallFailed`."""
