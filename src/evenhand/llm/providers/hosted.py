"""What the hosted providers share: addresses, keys, clients, and learning what an endpoint accepts."""

import json
import math
import os
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import Any, ClassVar, get_args

from evenhand.core.advice import as_typed
from evenhand.core.calls import CallFailed, Message, PriceListing, Provider, RateLimit, Remedy, Reply, Request, Tokens
from evenhand.core.credentials import Address, credentials_in, secrets_in, without_credentials
from evenhand.core.errors import EvenhandError, SettingsError, require_extra
from evenhand.core.model_options import Effort, ModelOptions
from evenhand.core.secrets import add_secrets
from evenhand.core.text import listed, shorten
from evenhand.llm.providers.failures import TOO_LONG, HttpError, causes, complaint_in, connection_failure, proxy_name
from evenhand.llm.providers.limits import limits_in
from evenhand.llm.providers.redaction import Redactor
from evenhand.llm.providers.wire import Exchange, exchange, guarded

NO_KEY = "no-key"  # The SDKs want some key, even for a server that checks none.
MOST_TOKENS = 100_000_000  # A count above this is a server's mistake.
_SIGN_IN = {"base_url", "api_key", "api_key_env", "headers"}
_OF_A_CLIENT = {*_SIGN_IN, "azure_endpoint", "api_version", "region", "project"}
_SDKS_OWN_HEADER = re.compile(r"x-stainless-|x-goog-api-client|user-agent|accept|content-type|anthropic-version", re.I)
_NO_SYSTEM_ROLE = re.compile(
    r"system\W+(role|message|instruction)|role.{0,80}\bsystem|developer instruction|roles must alternate", re.I
)
_SCHEMA_TOO_LARGE = re.compile(r"grammar is too large|too many states|schema is too (complex|large)", re.I)
_OPTION_WORDS = {
    "temperature": "temperature",
    "reasoning_effort": "effort|thinking.?(level|budget)",
    "service_tier": "service.?tier",
}

# Judges that differ only in their model share connections. A forked child has its own, and must keep its
# parent's untouched: closing them, or letting them be collected, would leave the parent deaf to them.
_clients: defaultdict[int, dict[tuple[object, ...], Any]] = defaultdict(dict)
_connections: defaultdict[int, dict[tuple[object, ...], Any]] = defaultdict(dict)


async def close_clients() -> None:
    for http in _connections.pop(os.getpid(), {}).values():
        await http.aclose()


class HostedProvider(Provider):
    accepts = frozenset({*_SIGN_IN, "client", "max_output_tokens", "reasoning_effort", "extra_body"})
    efforts: ClassVar[tuple[str, ...]] = get_args(Effort)
    key_variables: ClassVar[tuple[str, ...]] = ()
    needs_key: ClassVar[bool] = True
    """False where the SDK can sign in by itself, or nobody checks."""
    url_variable: ClassVar[str]
    default_url: str
    headers_variable: ClassVar[str] = ""
    """Where the SDK finds headers of its own accord."""
    own_vendor: ClassVar[bool] = True
    """False if the SDK is another vendor's, whose variables are not meant for this one."""
    sdk: ClassVar[tuple[str, ...]] = ()
    """The modules that the vendor's extra brings."""
    listed_as: ClassVar[str]
    has_batches: ClassVar[bool] = True
    _largest_schema = math.inf
    _system_role = True
    _prepared_in: int | None = None

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        if not model:
            raise SettingsError(f"Name a model, as in {self.vendor}:MODEL.")
        if options.api_key_env and not options.api_key_env.isidentifier():
            raise SettingsError("api_key_env is the name of a variable that holds the key, not the key itself.")
        if options.reasoning_effort not in (None, *self.efforts):
            raise SettingsError(f"{self.name} takes a reasoning_effort of only {listed(self.efforts, 9)}.")
        # The vendor's key and headers are for the vendor. Another server gets only what is named for it.
        self.foreign = options.base_url is not None
        variables = () if self.foreign or options.client is not None else self.key_variables
        self._variables = (options.api_key_env,) if options.api_key_env else variables
        if options.client is None:
            self.address = Address.of(self._find_url())
            login = {"Authorization": self.address.login} if self.address.login else {}
            self._headers = (options.headers or {}) | login
        elif stray := options.given & _OF_A_CLIENT:
            raise SettingsError(f"{min(stray)} cannot go with client, which has its own.")
        else:
            self.address, headers = self._inspect(options.client)
            self._headers = {
                name: value
                for name, value in headers.items()
                if isinstance(value, str) and not _SDKS_OWN_HEADER.match(name)
            }
        self._ambient_headers = self._variable_headers() if self.own_vendor and not self.foreign else {}
        self._redactor = Redactor(model, self.address, self._ambient_headers | self._headers, options.extra_body or {})
        self._borrowed: dict[int, Any] = {}
        self.endpoint = self.address.shown
        self.listing = PriceListing(self.listed_as, self.address.url)
        self._credentials = self._find_credentials()
        add_secrets([self.key, *self._credentials])

    @property
    def key(self) -> str | None:
        found = self.options.api_key or next(filter(None, map(os.environ.get, self._variables)), None)
        return found and found.strip()

    @property
    def routing(self) -> object:
        headers = {name.lower(): value for name, value in (self._ambient_headers | self._headers).items()}
        return [sorted(without_credentials(each).items()) for each in (headers, self.address.query)]

    @property
    def uncapped(self) -> Tokens:
        return Tokens(input=len(json.dumps(self.options.extra_body)) if self.options.extra_body else 0)

    @property
    def batch_rate(self) -> float:
        """The vendors charge half for a batch. What another server charges is not known."""
        return 1.0 if self.foreign and self.vendor != "azure" else 0.5

    def check(self) -> None:
        add_secrets([self.key, *self._credentials])  # Again, for a key that was set later or a copy in another process.
        require_extra(self.vendor, *self.sdk)
        needed = self.options.api_key_env or (self._variables and self.needs_key and not self.address.login)
        if needed and not self.key:
            local = as_typed("--judge local", 'judge="local"')
            raise SettingsError(f"{self.name} needs a key. Set {self._variables[0]}, or use {local}, which needs none.")
        if not all(text.isascii() and text.isprintable() for text in (self.key or "", *self._headers.values())):
            raise SettingsError(f"The key or a header of {self.name} holds a character that HTTP does not allow.")

    @property
    def client(self) -> Any:
        given = self.options
        if given.client is not None:  # Kept here, so that it goes with its judge.
            if os.getpid() not in self._borrowed:
                self._borrowed[os.getpid()] = self._borrow(given.client)
            return self._borrowed[os.getpid()]
        own, identity = _clients[os.getpid()], self._client_identity()
        if identity not in own:
            own[identity] = self._connect()
        return own[identity]

    def prepare(self) -> None:
        if self._prepared_in != os.getpid():
            with self.explained():
                _ = self.client
            self._prepared_in = os.getpid()

    async def send(self, request: Request) -> Reply:
        body = self.body(request)
        with self.explained(request, body) as current:
            data = await self._post(body)
            return self.read(data, tuple(limits_in(current.headers)))

    def read(self, data: Any, limits: tuple[RateLimit, ...] = ()) -> Reply:
        try:
            reply = self._reply(json.loads(data) if isinstance(data, bytes) else data)
        except (LookupError, TypeError, AttributeError, ValueError, RecursionError):
            raise self._no_reply(data.decode(errors="replace") if isinstance(data, bytes) else str(data)) from None
        text, model = self._redactor.reply(reply, self.key)
        # A vendor refuses a tier that it cannot give. Another server may never have heard of it.
        tier = reply.tier or (None if self.foreign else self.options.service_tier)
        return replace(reply, text=text, model=model, tier=tier, limits=limits)

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]:
        """The request as the vendor's API takes it."""

    @abstractmethod
    def _connect(self) -> Any:
        """An SDK client with its own retries off, on `_http`."""

    @abstractmethod
    def _new_http(self) -> Any: ...

    @abstractmethod
    async def _post(self, body: dict[str, Any]) -> Any: ...

    @abstractmethod
    def _reply(self, data: Any) -> Reply: ...

    @abstractmethod
    def _adapt(self, complaint: str, body: Mapping[str, Any]) -> bool:
        """The part of `adapt` that is the vendor's own."""

    def adapt(self, complaint: str, request: Request, body: Mapping[str, Any]) -> bool:
        """Stop sending what a 400 names, if the user did not ask for it. True if the request is worth resending."""
        if self._refused_option(complaint) or (request.exact_temperature and "temperature" in complaint):
            return False
        if request.schema and _SCHEMA_TOO_LARGE.search(complaint):  # Its prompt says the same in words.
            self._largest_schema = min(self._largest_schema, len(str(request.schema)) - 1)
            return True
        if request.system and _NO_SYSTEM_ROLE.search(complaint) and not TOO_LONG.search(complaint):
            self._system_role = False
            return True
        return self._adapt(complaint, body)

    @contextmanager
    def explained(self, request: Request | None = None, body: Mapping[str, Any] | None = None) -> Iterator[Exchange]:
        """Turn whatever an SDK raises into `CallFailed`, cut loose from the original, which holds the key."""
        token = exchange.set(current := exchange.get() or Exchange(self._hidden))
        try:
            yield current
        except EvenhandError:
            raise
        except Exception as error:
            if ours := next((each for each in causes(error) if isinstance(each, CallFailed)), None):
                failure = CallFailed(self._hidden(ours.reason), ours.remedy, ours.maybe_billed, ours.retry_after)
            elif refusal := HttpError.of(error):
                failure = self._failure(refusal, request, body or {})
            elif current.request is None:  # As when signing in fails.
                failure = CallFailed(f"{self.name} cannot be called: {self.redact(str(error))}", Remedy.STOP)
            elif isinstance(error, ValueError | TypeError | AttributeError):  # From an SDK that reads the reply itself.
                failure = self._no_reply(getattr(error, "doc", None) or str(error))
            else:
                failure = connection_failure(error, self.name, self.address, self.redact)
            raise failure from None
        finally:
            exchange.reset(token)

    def redact(self, text: str) -> str:
        return shorten(self._hidden(text), 400)

    def _hidden(self, text: str) -> str:
        return self._redactor.error(text, self.key)

    def _failure(self, error: HttpError, request: Request | None, body: Mapping[str, Any]) -> CallFailed:
        complaint = complaint_in(error.details)
        sender = proxy_name(self.address) if error.status == 407 else self.name
        reason = f"HTTP {error.status} from {sender}: {self.redact(complaint)}"
        remedy, maybe_billed = error.remedy()
        if request and remedy is Remedy.GIVE_UP and error.status in (400, 422):
            if option := self._refused_option(complaint):
                return CallFailed(f"The model does not take this {option}. {reason}", Remedy.STOP)
            if self.adapt(complaint, request, body):
                return CallFailed(reason, Remedy.RESEND)
        return CallFailed(reason, remedy, maybe_billed, error.retry_after())

    def _no_reply(self, instead: str) -> CallFailed:
        reason = f"{self.name} at {self.endpoint} sent no model reply: {self.redact(instead)}"
        return CallFailed(reason, Remedy.ASK_AFRESH, maybe_billed=True)

    def _refused_option(self, complaint: str) -> str | None:
        """A complaint of the temperature is about that, even if it gives the effort as its reason."""
        given = self.options.given | (self.options.extra_body or {}).keys()
        named = (name for name, words in _OPTION_WORDS.items() if re.search(words, complaint, re.IGNORECASE))
        return first if (first := next(named, None)) in given else None

    def _find_credentials(self) -> list[str | None]:
        """Return the credentials that it has besides `key`: in its address, headers, body or the user's client."""
        named = (self._ambient_headers, self._headers, self.address.query, self.options.extra_body or {})
        of_client = (getattr(self.options.client, name, None) for name in ("api_key", "auth_token"))
        return [
            self.address.password,
            *(credential for values in named for credential in credentials_in(values)),
            *(each for each in of_client if isinstance(each, str)),
        ]

    def _find_url(self) -> str:
        return self.options.base_url or os.environ.get(self.url_variable) or self.default_url

    def _inspect(self, client: Any) -> tuple[Address, Mapping[str, Any]]:
        """The address and headers of the user's own client."""
        address = Address.of(str(client.base_url))
        query = address.query | {name: str(value) for name, value in client.default_query.items()}
        secrets = (*address.secrets, *secrets_in(query))
        return replace(address, query=query, secrets=secrets), client.default_headers

    def _borrow(self, client: Any) -> Any:
        """The SDK's default connections would be tied to the user's event loop, so only special ones are shared."""
        special = type(client._client).__name__ != "AsyncHttpxClientWrapper"
        http = guarded(client._client) if special else self._http()
        return client.with_options(max_retries=0, timeout=None, http_client=http)

    def _http(self) -> Any:
        own, identity = _connections[os.getpid()], self._client_identity()
        if identity not in own:
            own[identity] = guarded(self._new_http())
        return own[identity]

    def _client_identity(self) -> tuple[object, ...]:
        place = (self.address.url, *self.address.query.items(), self.options.api_version, self.foreign)
        return type(self), *place, self.key, *self._ambient_headers.items(), *self._headers.items()

    def _client_options(self, omit: object) -> dict[str, Any]:
        """For OpenAI's and Anthropic's clients. The gateway keeps the time, and makes the retries."""
        own = {name.lower() for name in self._headers}
        unsent = [name for name in self._variable_headers() if name not in self._ambient_headers]
        return {
            "default_headers": {name: omit for name in unsent if name.lower() not in own} | self._headers,
            "default_query": self.address.query,
            "max_retries": 0,
            "timeout": None,
            "http_client": self._http(),
        }

    def _variable_headers(self) -> dict[str, str]:
        lines = (line.partition(":") for line in os.environ.get(self.headers_variable, "").splitlines())
        return {name.strip(): value.strip() for name, colon, value in lines if colon}

    def _schema(self, request: Request) -> Mapping[str, Any] | None:
        """The schema to enforce, if this endpoint can."""
        fits = self._largest_schema == math.inf or len(str(request.schema)) <= self._largest_schema
        return request.schema if fits else None

    def _messages(self, request: Request, mark: Mapping[str, Any] | None = None) -> list[dict[str, Any]]:
        """Where shared text ends, a message is split into parts, and the part before gets `mark`."""
        messages, shared = request.messages, request.shared if mark else ()
        if request.system and not self._system_role:
            turns = [each for each in messages if each.role != "system"]
            first = turns.pop(0).content if turns and turns[0].role == "user" else ""
            messages, shared = (Message("user", f"{request.system}\n\n{first}"), *turns), ()
        rendered: list[dict[str, Any]] = [{"role": each.role, "content": each.content} for each in messages]
        for place in {place for place, _ in shared}:
            text, ends = messages[place].content, [end for at, end in shared if at == place]
            rendered[place]["content"] = [
                {"type": "text", "text": text[start:end], **(mark if mark and end in ends else {})}
                for start, end in pairwise(sorted({0, *ends, len(text)}))
            ]
        return rendered


def merged(body: dict[str, Any], extra: Mapping[str, Any] | None) -> dict[str, Any]:
    """Objects are merged key by key, so that an addition to one leaves the rest of it."""
    for name, value in (extra or {}).items():
        nested = isinstance(value, Mapping) and isinstance(body.get(name), dict)
        body = body | {name: merged(body[name], value) if nested else value}
    return body


def counted_tokens(*counts: Any) -> list[int] | None:
    """A server's counts, with 0 for one that is left out. None if any cannot be a count."""
    whole = [0 if count is None else count for count in counts]
    sound = all(type(count) in (int, float) and 0 <= count <= MOST_TOKENS for count in whole)
    return list(map(math.ceil, whole)) if sound else None


def believed(tokens: Tokens, text: str) -> Tokens | None:
    """None if the counts disagree with each other or with the reply. The call is then charged at its worst case."""
    sound = tokens.input and tokens.cache_read + tokens.cache_write <= tokens.input and (tokens.output or not text)
    return tokens if sound else None
