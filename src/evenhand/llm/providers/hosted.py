"""The base class of hosted providers: addresses, keys, clients, and learning what an endpoint accepts."""

import copy
import json
import os
import re
import zlib
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar, Self, get_args

from evenhand.core.advice import as_typed
from evenhand.core.calls import (
    CallFailed,
    ImageTokens,
    Message,
    PriceListing,
    Provider,
    RateLimit,
    Remedy,
    Reply,
    Request,
    Tokens,
)
from evenhand.core.credentials import Address, credentials_in, secrets_in, without_credentials
from evenhand.core.errors import EvenhandError, SettingsError, require_extra
from evenhand.core.images import Image, digests_in, split_at_images
from evenhand.core.model_options import Effort, ModelOptions
from evenhand.core.secrets import add_secrets
from evenhand.core.text import listed, shorten
from evenhand.llm.providers.failures import TOO_LONG, HttpError, causes, complaint_in, connection_failure, proxy_name
from evenhand.llm.providers.families import suits_temperature_zero
from evenhand.llm.providers.limits import limits_in
from evenhand.llm.providers.redaction import Redactor
from evenhand.llm.providers.user_clients import private_part
from evenhand.llm.providers.vision import ImageLimits, tokens_of
from evenhand.llm.providers.wire import Exchange, current_exchange, guarded

REGIONAL_SURCHARGE = 1.1
NO_KEY = "no-key"  # The SDKs want some key, even for a server that checks none.
_SIGN_IN_OPTIONS = {"base_url", "api_key", "api_key_env", "headers"}
_OPTIONS_THAT_A_CLIENT_HOLDS = {*_SIGN_IN_OPTIONS, "azure_endpoint", "api_version", "region", "project"}
_HEADER_SET_BY_SDK = re.compile(
    r"x-stainless-|x-goog-api-client|user-agent|accept|content-type|anthropic-version", re.I
)
_NO_SYSTEM_ROLE = re.compile(
    r"system\W+(role|message|instruction)|role.{0,80}\bsystem|developer instruction|roles must alternate", re.I
)
_REFUSES_SCHEMA = re.compile(r"schema|grammar|too many states|response.?format", re.I)
_SEES_NO_IMAGES = re.compile(
    r"image_url is only supported|unknown variant .image_url|not a multi-?modal model"
    r"|support (image input|images(?! \w))|only supports text"
    r"|(images|image inputs?|image input modality) (is|are) not (supported|enabled)",
    re.I,
)
# The words by which a server's complaint refers to each option.
_OPTION_PATTERNS = {
    "temperature": "temperature",
    "reasoning_effort": "effort|thinking.?(level|budget)",
    "service_tier": "service.?tier",
}

# Both are by process id, and then by `_client_identity`, so judges that differ only in their model share connections.
# A forked child has its own, and must keep its parent's untouched: closing them, or letting them be collected, would
# leave the parent deaf to them.
_sdk_clients: defaultdict[int, dict[tuple[object, ...], Any]] = defaultdict(dict)
_http_clients: defaultdict[int, dict[tuple[object, ...], Any]] = defaultdict(dict)


async def close_clients() -> None:
    """Close every HTTP client that this process opened."""
    for http_client in _http_clients.pop(os.getpid(), {}).values():
        await http_client.aclose()


class HostedProvider(Provider):
    """A model behind an HTTP API, called through its vendor's SDK.

    A subclass sets the class attributes, and implements `body` and the other abstract methods. When an endpoint refuses
    a parameter that the user did not ask for, the provider stops sending it: see `adapt`.

    Attributes:
        address: Where the endpoint is.
        foreign: Whether the user gave a `base_url`, so that the server may not be the vendor's.
    """

    accepts = frozenset({*_SIGN_IN_OPTIONS, "client", "max_output_tokens", "reasoning_effort", "extra_body"})
    efforts: ClassVar[tuple[str, ...]] = get_args(Effort)
    """The values of `reasoning_effort` that it takes."""
    key_variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables that may hold its key, in the order in which they are tried."""
    needs_key: ClassVar[bool] = True
    """False where the SDK can sign in by itself, or nobody checks."""
    url_variable: ClassVar[str]
    """The environment variable that replaces `default_url`."""
    default_url: str
    headers_variable: ClassVar[str] = ""
    """The environment variable from which the SDK reads extra headers of its own accord."""
    uses_own_sdk: ClassVar[bool] = True
    """False if the SDK is another vendor's, whose variables are not meant for this one."""
    sdk_modules: ClassVar[tuple[str, ...]] = ()
    """The modules that the vendor's extra installs."""
    listed_as: ClassVar[str]
    """The host's name in genai-prices."""
    has_batches: ClassVar[bool] = False
    """Whether it has a batch API."""
    image_limits: ClassVar[ImageLimits]
    """The images that its API takes."""

    # What `adapt` has learnt about the endpoint.
    _takes_schemas = True
    _takes_system_role = True

    _prepared_in_process: int | None = None

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        self._check_options()
        self.foreign = options.base_url is not None
        self._usable_key_variables = self._find_key_variables()
        if options.client is None:
            self.address = Address.of(self._find_url())
            login = {"Authorization": self.address.login} if self.address.login else {}
            self._headers = (options.headers or {}) | login
        else:
            self.address, client_headers = self._inspect_client(options.client)
            self._headers = {
                name: value
                for name, value in client_headers.items()
                if isinstance(value, str) and not _HEADER_SET_BY_SDK.match(name)
            }
        # Like the vendor's key, the headers in the vendor's variable are for the vendor alone.
        self._ambient_headers = self._headers_in_environment() if self.uses_own_sdk and not self.foreign else {}
        self._redactor = Redactor(model, self.address, self._ambient_headers | self._headers, options.extra_body or {})
        self._sends_temperature = suits_temperature_zero(model, options.reasoning_effort)
        self._refused_schemas: set[int] = set()
        """The hash of each schema that the endpoint has refused."""
        self._user_client_copies: dict[int, Any] = {}
        self.endpoint = self.address.shown
        self.listing = PriceListing(self.listed_as, self.address.url)
        self._credentials = self._find_credentials()
        add_secrets([self.key, *self._credentials])

    @property
    def key(self) -> str | None:
        """The API key, from the options or else from the environment as it is now."""
        key = self.options.api_key or first_variable(*self._usable_key_variables)
        return key.strip() if key else None

    @property
    def routing(self) -> object:
        """The headers and the query, without credentials. A gateway may choose the model by them."""
        headers = {name.lower(): value for name, value in (self._ambient_headers | self._headers).items()}
        return [sorted(without_credentials(values).items()) for values in (headers, self.address.query)]

    @property
    def uncapped(self) -> Tokens:
        """The most that `extra_body` can add to the input, at one token a character."""
        extra_body = self.options.extra_body
        return Tokens(input=len(json.dumps(extra_body)) if extra_body else 0)

    @property
    def batch_rate(self) -> float:
        """The share of the price that a batch costs. Vendors charge half, and what other servers charge is unknown."""
        return 1.0 if self.foreign and self.vendor != "azure" else 0.5

    def check(self) -> None:
        """Raise `SettingsError` if the SDK or the key is missing, or if the key or a header cannot be sent."""
        add_secrets([self.key, *self._credentials])  # Again, for a key that was set later or a copy in another process.
        require_extra(self.vendor, *self.sdk_modules)
        vendor_needs_key = self._usable_key_variables and self.needs_key and not self.address.login
        if (self.options.api_key_env or vendor_needs_key) and not self.key:
            local_judge = as_typed("--judge local", 'judge="local"')
            raise SettingsError(
                f"{self.name} needs a key. Set {self._usable_key_variables[0]}, or use {local_judge}, which needs none."
            )
        if not all(text.isascii() and text.isprintable() for text in (self.key or "", *self._headers.values())):
            raise SettingsError(f"The key or a header of {self.name} holds a character that HTTP does not allow.")

    def check_images(self, images: Sequence[Image]) -> None:
        """Raise `InputError` if the images are past the API's limits, or if one is a URL and the API needs bytes."""
        self.image_limits.check(images, self.name)

    def image_tokens(self, image: Image) -> ImageTokens:
        """Return the tokens that an image is billed as by the big vendors' models."""
        return tokens_of(image, any_model=False)

    @property
    def client(self) -> Any:
        """The SDK client for this process, which is made on first use."""
        process = os.getpid()
        if self.options.client is not None:  # The copy is kept on the provider, so that it is freed with its judge.
            if process not in self._user_client_copies:
                self._user_client_copies[process] = self._copy_client(self.options.client)
            return self._user_client_copies[process]
        clients = _sdk_clients[process]
        identity = self._client_identity()
        if identity not in clients:
            clients[identity] = self._new_client()
        return clients[identity]

    def prepare(self) -> None:
        """Import the SDK and make its client, once in each process."""
        if self._prepared_in_process != os.getpid():
            with self.explained():
                _ = self.client
            self._prepared_in_process = os.getpid()

    async def send(self, request: Request) -> Reply:
        """Make one attempt, or raise `CallFailed`."""
        body = self.body(request)
        with self.explained(request, body) as exchange:
            data = await self._post(body)
            return self.read(data, tuple(limits_in(exchange.headers)))

    def read(self, data: Any, limits: tuple[RateLimit, ...] = ()) -> Reply:
        """Return the reply in a response's body, with secrets removed. Raise `CallFailed` if it holds none."""
        try:
            reply = self._parse_reply(json.loads(data) if isinstance(data, bytes) else data)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            received = data.decode(errors="replace") if isinstance(data, bytes) else str(data)
            raise self._no_reply_failure(received) from None
        text, model = self._redactor.clean_reply(reply.text, reply.model, key=self.key)
        # A vendor refuses a tier that it cannot give. Another server may never have heard of it.
        assumed_tier = None if self.foreign else self.terms.tier
        return replace(reply, text=text, model=model, tier=reply.tier or assumed_tier, limits=limits)

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]:
        """Return a request in the form that the vendor's API takes."""

    @abstractmethod
    def _image_part(self, image: Image) -> dict[str, Any]:
        """Return an image as a part of a message, in the form that the vendor's API takes."""

    @abstractmethod
    def _new_client(self) -> Any:
        """Return a new SDK client that uses `_http_client` and makes no retries of its own."""

    @abstractmethod
    def _new_http_client(self) -> Any:
        """Return a new httpx client of the kind that the SDK takes."""

    @abstractmethod
    async def _post(self, body: dict[str, Any]) -> Any:
        """Send a body through the SDK, and return the response as JSON bytes or as the SDK's own object."""

    @abstractmethod
    def _parse_reply(self, data: Any) -> Reply:
        """Return the reply in a decoded response."""

    @abstractmethod
    def _has_schema(self, body: Mapping[str, Any]) -> bool:
        """Return whether a body asks for a schema to be enforced."""

    @abstractmethod
    def _adapt_to_vendor(self, complaint: str, body: Mapping[str, Any]) -> bool:
        """Do the part of `adapt` that concerns the vendor's own parameters."""

    def snapshot(self) -> Self:
        """Return a copy whose `body` stays as it is now, whatever this provider learns later."""
        snapshot = copy.copy(self)
        snapshot._refused_schemas = set(self._refused_schemas)
        return snapshot

    def adapt(self, complaint: str, request: Request, body: Mapping[str, Any]) -> bool:
        """Stop sending what a 400 complains of, and return whether the request is then worth resending.

        Nothing that the user asked for is dropped.
        """
        if self._refused_option(complaint) or (request.exact_temperature and "temperature" in complaint):
            return False
        if self._has_schema(body) and _REFUSES_SCHEMA.search(complaint):  # The prompt gives the same format in words.
            self._refused_schemas.add(_hash_of(request.schema))
            return True
        if request.system and _NO_SYSTEM_ROLE.search(complaint) and not TOO_LONG.search(complaint):
            self._takes_system_role = False
            return True
        return self._adapt_to_vendor(complaint, body)

    @contextmanager
    def explained(self, request: Request | None = None, body: Mapping[str, Any] | None = None) -> Iterator[Exchange]:
        """Turn whatever an SDK raises inside the block into `CallFailed`.

        The original exception is not chained to it, because that holds the key.
        """
        exchange = current_exchange.get() or Exchange(self._without_secrets)
        token = current_exchange.set(exchange)
        try:
            yield exchange
        except EvenhandError:
            raise
        except Exception as error:
            raise self._failure_from(error, exchange, request, body or {}) from None
        finally:
            current_exchange.reset(token)

    def redact(self, text: str) -> str:
        """Return a server's text without secrets, and short enough for a message."""
        return shorten(self._without_secrets(text), 400)

    def _without_secrets(self, text: str) -> str:
        return self._redactor.clean_error(text, self.key)

    def _failure_from(
        self, error: Exception, exchange: Exchange, request: Request | None, body: Mapping[str, Any]
    ) -> CallFailed:
        for cause in causes(error):
            if isinstance(cause, CallFailed):  # It is ours, though the SDK may have wrapped it.
                reason = self._without_secrets(cause.reason)
                return CallFailed(reason, *cause.args[1:])
        if http_error := HttpError.of(error):
            return self._http_failure(http_error, request, body)
        if exchange.request is None:  # Nothing was sent, as when signing in fails.
            return CallFailed(f"{self.name} cannot be called: {self.redact(str(error))}", Remedy.STOP)
        if isinstance(error, ValueError | TypeError | AttributeError):  # From an SDK that reads the reply itself.
            return self._no_reply_failure(getattr(error, "doc", None) or str(error))
        return connection_failure(error, self.name, self.address, self.redact)

    def _http_failure(self, error: HttpError, request: Request | None, body: Mapping[str, Any]) -> CallFailed:
        complaint = complaint_in(error.details)
        sender = proxy_name(self.address) if error.status == 407 else self.name
        reason = f"HTTP {error.status} from {sender}: {self.redact(complaint)}"
        remedy = error.remedy()
        if request and request.images and _SEES_NO_IMAGES.search(complaint):
            omitting = as_typed("--images omit", 'images="omit"')
            return CallFailed(f"The model cannot see images. Choose another, or add {omitting}. {reason}", Remedy.STOP)
        if request and remedy is Remedy.GIVE_UP and error.status in (400, 422):
            if option := self._refused_option(complaint):
                return CallFailed(f"The model does not take this {option}. {reason}", Remedy.STOP)
            if self.adapt(complaint, request, body):
                return CallFailed(reason, Remedy.RESEND)
        return CallFailed(reason, remedy, error.maybe_billed(), error.retry_after(), error.status, error.may_recur())

    def _no_reply_failure(self, received: str) -> CallFailed:
        reason = f"{self.name} at {self.endpoint} sent no model reply: {self.redact(received)}"
        return CallFailed(reason, Remedy.ASK_AFRESH, maybe_billed=True)

    def _refused_option(self, complaint: str) -> str | None:
        """Return the option that a complaint is about, if it is one that the user set.

        The first pattern that matches decides, so a complaint about the temperature is about that even if it gives the
        effort as its reason.
        """
        set_by_user = self.options.given | (self.options.extra_body or {}).keys()
        for name, pattern in _OPTION_PATTERNS.items():
            if re.search(pattern, complaint, re.IGNORECASE):
                return name if name in set_by_user else None
        return None

    def _check_options(self) -> None:
        options = self.options
        if not self.model:
            raise SettingsError(f"Name a model, as in {self.vendor}:MODEL.")
        if options.api_key_env and not options.api_key_env.isidentifier():
            raise SettingsError("api_key_env is the name of a variable that holds the key, not the key itself.")
        if options.reasoning_effort not in (None, *self.efforts):
            raise SettingsError(f"{self.name} takes a reasoning_effort of only {listed(self.efforts, 9)}.")
        clashing = options.given & _OPTIONS_THAT_A_CLIENT_HOLDS
        if options.client is not None and clashing:
            raise SettingsError(f"{min(clashing)} cannot go with client, which has its own.")

    def _find_key_variables(self) -> tuple[str, ...]:
        """Return the variables to read the key from. Another server than the vendor gets only a key named for it."""
        if self.options.api_key_env:
            return (self.options.api_key_env,)
        if self.foreign or self.options.client is not None:
            return ()
        return self.key_variables

    def _find_credentials(self) -> list[str | None]:
        """Return the credentials that it has besides `key`: in its address, headers, body or the user's client."""
        credentials: list[str | None] = [self.address.password]
        for values in (self._ambient_headers, self._headers, self.address.query, self.options.extra_body or {}):
            credentials += credentials_in(values)
        for name in ("api_key", "auth_token"):
            value = getattr(self.options.client, name, None)
            if isinstance(value, str):
                credentials.append(value)
        return credentials

    def _find_url(self) -> str:
        return self.options.base_url or os.environ.get(self.url_variable) or self.default_url

    def _inspect_client(self, client: Any) -> tuple[Address, Mapping[str, Any]]:
        """Return the address and the headers of the user's own client."""
        address = Address.of(str(client.base_url))
        query = address.query | {name: str(value) for name, value in client.default_query.items()}
        secrets = (*address.secrets, *secrets_in(query))
        return replace(address, query=query, secrets=secrets), client.default_headers

    def _copy_client(self, client: Any) -> Any:
        """Return a copy of the user's client that has our guards, and no retries or time-out of its own.

        It shares the user's HTTP client only if they configured one. The SDK's default one would be tied to their event
        loop.
        """
        users_http_client = private_part(client, "_client")
        is_sdk_default = type(users_http_client).__name__ == "AsyncHttpxClientWrapper"
        http_client = self._http_client() if is_sdk_default else guarded(users_http_client)
        return client.with_options(max_retries=0, timeout=None, http_client=http_client)

    def _http_client(self) -> Any:
        """Return this process's guarded HTTP client for the endpoint, which is made on first use."""
        clients = _http_clients[os.getpid()]
        identity = self._client_identity()
        if identity not in clients:
            clients[identity] = guarded(self._new_http_client())
        return clients[identity]

    def _client_identity(self) -> tuple[object, ...]:
        """Return all that two providers must have in common to share a client."""
        endpoint = (self.address.url, *self.address.query.items(), self.options.api_version, self.foreign)
        sign_in = (self.key, *self._ambient_headers.items(), *self._headers.items())
        return type(self), *endpoint, *sign_in

    def _client_options(self, omit: object) -> dict[str, Any]:
        """Return the options that OpenAI's and Anthropic's clients share. The gateway keeps the time, and retries.

        `omit` is the SDK's marker for a header that it must not send.
        """
        our_names = {name.lower() for name in self._headers}
        meant_for_another = [name for name in self._headers_in_environment() if name not in self._ambient_headers]
        omitted = {name: omit for name in meant_for_another if name.lower() not in our_names}
        return {
            "default_headers": omitted | self._headers,
            "default_query": self.address.query,
            "max_retries": 0,
            "timeout": None,
            "http_client": self._http_client(),
        }

    def _headers_in_environment(self) -> dict[str, str]:
        headers = {}
        for line in os.environ.get(self.headers_variable, "").splitlines():
            name, colon, value = line.partition(":")
            if colon:
                headers[name.strip()] = value.strip()
        return headers

    def _temperature_field(self, request: Request) -> dict[str, float]:
        """Return the request's temperature, unless it is only our default and does not suit the model."""
        set_by_user = request.exact_temperature or self.options.temperature is not None
        return {"temperature": request.temperature} if set_by_user or self._sends_temperature else {}

    def _enforceable_schema(self, request: Request) -> Mapping[str, Any] | None:
        """Return the request's schema, unless this endpoint has refused it."""
        refused = self._refused_schemas and _hash_of(request.schema) in self._refused_schemas
        return request.schema if self._takes_schemas and not refused else None

    def _render_messages(self, request: Request, cache_mark: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        """Return a request's messages as dictionaries of `role` and `content`.

        With a `cache_mark`, a message in which shared text ends has a list of parts for its content, and the part that
        ends there carries the mark. So has a message with an image.
        """
        rendered = self._render_texts(request, cache_mark)
        images = {image.digest: image for image in request.images}
        for message in rendered if images else ():
            content = message["content"]
            parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
            if any(digests_in(part["text"]) for part in parts):
                message["content"] = [piece for part in parts for piece in self._split_at_images(part, images)]
        return rendered

    def _split_at_images(self, part: dict[str, Any], images: Mapping[str, Image]) -> list[dict[str, Any]]:
        """Return a part of text as parts of text and images. A cache mark stays at its end, if that is text."""
        pieces = [
            {"type": "text", "text": piece} if isinstance(piece, str) else self._image_part(piece)
            for piece in split_at_images(part["text"], images)
        ]
        if pieces and "text" in pieces[-1]:
            pieces[-1] = part | pieces[-1]
        return pieces

    def _render_texts(self, request: Request, cache_mark: Mapping[str, Any] | None) -> list[dict[str, Any]]:
        if request.system and not self._takes_system_role:
            return [{"role": message.role, "content": message.content} for message in _without_system_role(request)]
        messages = request.messages
        rendered: list[dict[str, Any]] = [{"role": message.role, "content": message.content} for message in messages]
        if cache_mark:
            for index in {index for index, _ in request.shared}:
                ends = [end for message_index, end in request.shared if message_index == index]
                rendered[index]["content"] = _marked_parts(messages[index].content, ends, cache_mark)
        return rendered


def _hash_of(schema: Mapping[str, Any] | None) -> int:
    return zlib.crc32(str(schema).encode(errors="replace"))  # Unlike `hash`, it is the same in every process.


def _without_system_role(request: Request) -> list[Message]:
    """Return a request's messages with the system's text moved to the start of the first user message."""
    messages = [message for message in request.messages if message.role != "system"]
    first_text = ""
    if messages and messages[0].role == "user":
        first_text = messages.pop(0).content
    return [Message("user", f"{request.system}\n\n{first_text}"), *messages]


def _marked_parts(text: str, ends: list[int], mark: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Split a text at each of `ends`, and add the mark to every part that ends at one."""
    parts = []
    for start, end in pairwise(sorted({0, *ends, len(text)})):
        part = {"type": "text", "text": text[start:end]}
        if end in ends:
            part.update(mark)
        parts.append(part)
    return parts


def deep_merge(body: dict[str, Any], extra: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return `body` with `extra` added. Objects are merged key by key, so an addition to one leaves the rest of it."""
    for name, value in (extra or {}).items():
        both_are_objects = isinstance(value, Mapping) and isinstance(body.get(name), dict)
        body = body | {name: deep_merge(body[name], value) if both_are_objects else value}
    return body


def first_variable(*names: str) -> str | None:
    """Return the value of the first of these environment variables that is set and not empty."""
    for name in names:
        if value := os.environ.get(name):
            return value
    return None
