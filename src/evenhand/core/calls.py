"""The requests that go to a model, the replies that come back, and the `Provider` that carries them.

Requests and replies are plain data, so that they can be stored and sent to other processes.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, get_args

from evenhand.core.errors import InputError, SettingsError
from evenhand.core.images import Image, digests_in
from evenhand.core.model_options import ModelOptions
from evenhand.core.text import well_formed

Finish = Literal["stop", "length", "refusal", "broken"]
"""Why a reply ended."""

Skill = Literal["compare", "support", "grade", "topic", "write"]
"""A kind of question. The `local` judge has a small model for each."""
SKILLS: tuple[Skill, ...] = get_args(Skill)


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a chat.

    Attributes:
        role: Who speaks: "system", "user" or "assistant".
        content: The text. A lone surrogate in it, such as half an emoji, is replaced with U+FFFD. The mark of an
            image is sent as that image.
    """

    role: Literal["system", "user", "assistant"]
    content: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "content", well_formed(self.content))


@dataclass(frozen=True, slots=True)
class ClassifierInput:
    """The bare texts of a `Choice`, for a sequence classifier, which takes no instruction."""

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
    """The two allowed answers. Any further ones are other spellings of those two, in the same order."""
    skill: Skill
    texts: ClassifierInput | None = None

    def request(self, purpose: str, owner: str | None = None) -> "Request":
        """Return the request that asks this question. It has no sample number, because the answer never varies."""
        return Request(
            messages=self.messages,
            purpose=purpose,
            choices=self.answers,
            skill=self.skill,
            max_tokens=1,
            owner=owner,
            texts=self.texts,
        )


@dataclass(frozen=True, slots=True)
class TypedQuestion:
    """A question that a decision model answers with a probability for each answer."""

    kind: Literal["yes_no", "choice", "levels"]
    instructions: str
    options: tuple[str, ...] = ()
    """The choices, or the levels from the lowest up. A yes-or-no question has none, and its answers are yes and no."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "instructions", well_formed(self.instructions))
        object.__setattr__(self, "options", tuple(map(well_formed, self.options)))

    @property
    def answer_count(self) -> int:
        """The number of probabilities that it is answered with."""
        return len(self.options) or 2

    @property
    def size(self) -> int:
        """The size of its texts in UTF-8."""
        return sum(len(text.encode()) for text in (self.instructions, *self.options))


class DecisionLimits(NamedTuple):
    """The most that one request to a decision model can hold."""

    questions: int | None
    tokens: int


@dataclass(frozen=True, slots=True)
class Request:
    """One prompt for a model, with everything that shapes the reply."""

    messages: tuple[Message, ...]
    purpose: str
    """The metric or job that the cost is booked to. It is not part of the cache key."""
    schema: Mapping[str, Any] | None = None
    """A JSON schema for the reply."""
    choices: tuple[str, ...] = ()
    """The answers whose probabilities are wanted instead of text. Only a local model can give them."""
    skill: Skill = "write"
    max_tokens: int | None = None
    """The user's own output cap. Without one, the gateway fills in `max_output_tokens`, or a default that can grow."""
    keep_cut: bool = False
    """Whether to keep a reply to a schema that was cut off at the output cap."""
    temperature: float = 0.0
    sample: int = 0
    """The number of the sample. It is part of the cache key, so each number gets its own reply to the same prompt."""
    owner: str | None = None
    """The record whose deletion also deletes the cached reply."""
    min_tokens: int = 0
    """The tokens that a long answer is known to need. The default cap is at least this."""
    exact_temperature: bool = False
    """Whether the user chose the temperature. If so, a model that refuses it must not be asked without it."""
    shared: tuple[tuple[int, int], ...] = ()
    """Where each prefix that other requests share ends: the index of a message, and of a character in it.

    The gateway fills this in.
    """
    texts: ClassifierInput | None = None
    """The input for a sequence classifier. It repeats what the messages say, so it is not part of the cache key."""
    images: tuple[Image, ...] = ()
    """The image for each mark in the messages, in order. Its bytes are part of the cache key through its mark."""
    questions: tuple[TypedQuestion, ...] = ()
    """What a decision model is asked about the messages, in place of a reply in text."""
    mixed: bool = False
    """Whether the questions are those of several metrics, which are asked apart if the request is refused."""

    @property
    def digests(self) -> list[str]:
        """The digest of each image that the messages mark, in order."""
        return [digest for message in self.messages for digest in digests_in(message.content)]

    @property
    def system(self) -> str:
        """The text of all the system messages."""
        return "\n\n".join(message.content for message in self.messages if message.role == "system")


@dataclass(frozen=True, slots=True)
class Tokens:
    """The tokens that one call was billed for. `input` includes the cached ones, and `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    long_cache_write: int = 0
    """Those of `cache_write` that are kept for an hour, which costs more."""


class ImageTokens(NamedTuple):
    """The input tokens that one image is billed as."""

    likely: int
    most: int


USUAL_IMAGE = ImageTokens(likely=1600, most=5000)
"""OpenAI's models bill up to about 3,000 tokens for an image at high detail, Claude 4,784 and Gemini 1,120."""


LimitUnit = Literal["requests", "tokens", "input tokens"]
"""What a rate limit counts. `tokens` are those of the input and the output cap."""


class RateLimit(NamedTuple):
    """One of a server's rate limits, as it stood just after the server accepted a request."""

    unit: LimitUnit
    size: float
    remaining: float
    until_full: float
    """The seconds until the whole allowance is available again."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's reply to one request, with what it cost."""

    text: str
    model: str
    """The model that answered, as the provider names it."""
    tokens: Tokens | None = None
    finish: Finish = "stop"
    """Why the reply ended. After a refusal or a broken reply, `text` is the provider's explanation."""
    probabilities: tuple[float, ...] = ()
    """The probability of each of the request's `choices`. They sum to 1."""
    tier: str | None = None
    """The service tier that it is billed at."""
    billed: float | None = None
    """The dollars that the host says it charged, if it says."""
    seconds: float | None = None
    """How long the call that first got this reply took. The gateway fills it in, and the cache keeps it."""
    cost: float | None = None
    """What the call that first got this reply cost. The gateway fills it in, and the cache keeps it."""
    limits: tuple[RateLimit, ...] = ()
    surcharge: float = 1.0
    """The factor by which the place that served it is dearer than the listed price."""
    answers: tuple["Reply", ...] = ()
    """A decision model's answer to each question: its `probabilities`, or else a refusal or a fault."""


@dataclass(frozen=True, slots=True, kw_only=True)
class BillingTerms:
    """The dearest terms on which a provider's calls can be billed. A reply says which of them applied."""

    tier: str | None = None
    """The service tier that is asked for."""
    surcharge: float = 1.0
    """The most that `Reply.surcharge` can be."""
    long_cache_writes: bool = False
    """Whether prompts may be written to the cache for an hour."""


class PriceListing(NamedTuple):
    """Where to look up a model's price."""

    host: str
    """The provider's name in genai-prices."""
    url: str = ""
    surcharge: float = 1.0
    free_output: bool = False
    """Whether a listing with no price for output is complete, as a decision model's is."""


class Remedy(Enum):
    """What the gateway does about a failed attempt."""

    RETRY = auto()  # Wait, and send the request again.
    RECONNECT = auto()  # Retry, and stop if the endpoint has never answered.
    SLOW_DOWN = auto()  # The server is limiting the rate.
    ASK_AFRESH = auto()  # The response was not a model's reply. One more try may bring one.
    RESEND = auto()  # The provider dropped a parameter that the endpoint refused.
    GIVE_UP = auto()  # This request will never work, though others may.
    STOP = auto()  # No request will work: a bad key, no credit, no such model.


class CallFailed(Exception):
    """Raised by a provider when one attempt fails.

    Attributes:
        reason: What went wrong, worded for the user.
        remedy: What the gateway should do next.
        maybe_billed: Whether the provider may have charged for the attempt.
        retry_after: The seconds that the server asked the client to wait, if it did.
        status: The HTTP status, if a server's error is the cause.
        may_recur: Whether the server rejected the request for something that every other one may have too.
    """

    def __init__(
        self,
        reason: str,
        remedy: Remedy,
        maybe_billed: bool = False,
        retry_after: float | None = None,
        status: int | None = None,
        may_recur: bool = False,
    ) -> None:
        super().__init__(
            reason, remedy, maybe_billed, retry_after, status, may_recur
        )  # All of them, so that it pickles.
        self.reason = reason
        self.remedy = remedy
        self.maybe_billed = maybe_billed
        self.retry_after = retry_after
        self.status = status
        self.may_recur = may_recur


class UnusableReply(Exception):
    """Raised by a parser when a reply holds no verdict that can be trusted."""


class Provider(ABC):
    """One model at one endpoint. It sends a request once; the gateway owns the cache, budget and retries."""

    vendor: ClassVar[str]
    accepts: ClassVar[frozenset[str]] = frozenset()
    """The names of the `ModelOptions` that this provider takes."""
    options = ModelOptions()
    endpoint: str
    """Where the model is, without any secret. It is part of the cache key."""
    hosted: bool = True
    """Whether the model runs on a server, and so has a price, a time-out and rate limits."""
    listing: PriceListing | None = None
    """Where to look up the model's price, or None if it is in no list."""
    free: bool = False
    """Whether it costs nothing, though it is `hosted`."""
    decision_limits: DecisionLimits | None = None
    """What one request can hold, if it is a decision model, which answers typed questions and writes no text."""

    def __init__(self, model: str, options: ModelOptions = options) -> None:
        """Make a provider for one model.

        Args:
            model: The model's id, without the vendor's prefix.
            options: The user's options. One that is not in `accepts` is refused.
        """
        if unsupported := options.given - self.accepts:
            raise SettingsError(f"{min(unsupported)} does not apply to {self.vendor} models.")
        self.model = model
        self.options = options

    @property
    def name(self) -> str:
        """The model's full name, such as "openai:gpt-6-luna"."""
        return f"{self.vendor}:{self.model}"

    @property
    def account(self) -> str:
        """The name that spending is booked to. It includes the reasoning effort, on which a reply's cost depends."""
        effort = self.options.reasoning_effort
        return f"{self.name} ({effort} effort)" if effort else self.name

    @cached_property
    def identity(self) -> str:
        """The provider's part of the cache key. Providers with the same identity give the same replies."""
        return json.dumps([self.vendor, self.endpoint, self.model, self.options.identity, self.routing])

    def is_current(self, reply: Reply) -> bool | None:
        """Return whether a stored reply came from the weights that would answer now. None if they are not here yet.

        Args:
            reply: A reply from the cache.
        """
        return True

    @property
    def routing(self) -> object:
        """Anything else that decides which model answers, such as a gateway's headers."""
        return None

    @property
    def uncapped(self) -> Tokens:
        """The most tokens that a call can be billed for beyond a request's text and its output cap."""
        return Tokens()

    @property
    def terms(self) -> BillingTerms:
        """The dearest terms on which a call can be billed."""
        return BillingTerms(tier=self.options.service_tier)

    @property
    def marks_shared_text(self) -> bool:
        """Whether the provider must be told which text to keep in its prompt cache."""
        return False

    @property
    def cases_in_flight(self) -> int:
        """How many cases a job should work on at once to keep the model busy, if that is more than usual."""
        return 0

    def check_images(self, images: Sequence[Image]) -> None:
        """Raise `InputError` if one request could not carry these images. By default a model sees none."""
        if images:
            raise InputError(f"{self.name} cannot see images.")

    def image_tokens(self, image: Image) -> ImageTokens:
        """Return the tokens that an image is billed as. The budget reserves the most."""
        return USUAL_IMAGE

    @abstractmethod
    def check(self) -> None:
        """Raise `SettingsError` if no call could work, as when a key or a package is missing."""

    def prepare(self) -> None:  # noqa: B027
        """Do slow set-up, such as importing an SDK, before an attempt's clock starts."""

    @abstractmethod
    async def send(self, request: Request) -> Reply:
        """Make one attempt at a request, and return the reply or raise `CallFailed`. The gateway does any retries.

        Args:
            request: The messages, with the schema and the output cap to send.
        """
