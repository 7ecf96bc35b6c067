"""What the three hosted providers share: keys, clients and the reading of failures."""

import os
import re
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any, ClassVar
from urllib.parse import urlsplit

from evenhand.core.calls import CallFailed, Provider, Remedy, Reply, Request
from evenhand.core.errors import EvenhandError, SettingsError, require_extra
from evenhand.core.options import ModelOptions
from evenhand.core.text import shorten

SHORT_KEY = 8  # Anything shorter is a stand-in, and may well be an ordinary word.
NO_KEY = "no-key"  # The SDKs want some key, even for a server that checks none.
_OUT_OF_CREDIT = re.compile(
    "insufficient_quota|billing_not_active|(enforced|contract)_spend_limit_reached|credit balance is too low"
)

# Judges that differ only in their model share connections. A forked child has its own, and must keep its
# parent's untouched: closing them, or letting them be collected, would leave the parent deaf to them.
_clients: defaultdict[int, dict[tuple[object, ...], Any]] = defaultdict(dict)


async def close_clients() -> None:
    for client in _clients.pop(os.getpid(), {}).values():
        await client.close()


class HostedProvider(Provider):
    accepts = frozenset({"base_url", "api_key", "api_key_env", "headers", "max_output_tokens"})
    key_variables: ClassVar[tuple[str, ...]]
    url_variable: ClassVar[str]
    default_url: ClassVar[str]
    sdk: ClassVar[tuple[str, ...]] = ()
    """The modules that the vendor's extra brings."""
    _structured = True

    def __init__(self, model: str, options: ModelOptions) -> None:
        super().__init__(model, options)
        base_url, api_key_env = options.base_url, options.api_key_env
        if not model:
            raise SettingsError(f"Name a model, as in {self.vendor}:MODEL.")
        if api_key_env and not api_key_env.isidentifier():
            raise SettingsError("api_key_env is the name of a variable that holds the key, not the key itself.")
        self.base_url = base_url or os.environ.get(self.url_variable) or self.default_url
        self.endpoint = _without_secrets(self.base_url)
        # The vendor's key and headers are for the vendor. Another server gets only what is named for it.
        self._foreign = base_url is not None
        self._variables = (api_key_env,) if api_key_env else () if self._foreign else self.key_variables
        self._headers = options.headers or {}

    @property
    def key(self) -> str | None:
        found = self.options.api_key or next(filter(None, map(os.environ.get, self._variables)), None)
        return found and found.strip()

    @property
    def batch_rate(self) -> float:
        """The vendors charge half for a batch. What another server charges is not known."""
        return 1.0 if self._foreign and self.vendor != "azure" else 0.5

    def check(self) -> None:
        require_extra(self.vendor, *self.sdk)
        if self._variables and not self.key:
            raise SettingsError(
                f"{self.name} needs a key. Set {self._variables[0]}, or use --judge local, which needs none."
            )
        if not all(text.isascii() and text.isprintable() for text in (self.key or "", *self._headers.values())):
            raise SettingsError(f"The key or a header of {self.name} holds a character that HTTP does not allow.")

    @property
    def client(self) -> Any:
        identity = (
            type(self),
            self.base_url,
            self._foreign,
            self.key,
            *self._headers.items(),
            self.options.api_version,
        )
        own = _clients[os.getpid()]
        if identity not in own:
            own[identity] = self._connect()
        return own[identity]

    def prepare(self) -> None:
        with self.explained():
            _ = self.client

    async def send(self, request: Request) -> Reply:
        body = self.body(request)
        with self.explained(body):
            data = await self._post(body)
        return self.read(data)

    def read(self, data: Any) -> Reply:
        try:
            reply = self._reply(data)
        except (LookupError, TypeError, AttributeError, ValueError):
            shown = self.redact(str(data))
            raise CallFailed(f"{self.endpoint} sent no model reply: {shown}", Remedy.RETRY, True) from None
        key = self.key or ""
        echoed = len(key) >= SHORT_KEY and key in reply.text  # As from a proxy that words its errors as replies.
        return replace(reply, text=reply.text.replace(key, "[hidden]")) if echoed else reply

    @abstractmethod
    def body(self, request: Request) -> dict[str, Any]:
        """The request as the vendor's API takes it."""

    @abstractmethod
    def _connect(self) -> Any:
        """An SDK client with its own retries off."""

    @abstractmethod
    async def _post(self, body: dict[str, Any]) -> Any: ...

    @abstractmethod
    def _reply(self, data: Any) -> Reply: ...

    def adapt(self, complaint: str, body: Mapping[str, Any]) -> bool:
        """Stop sending an optional parameter that a 400 names. True if the request is worth resending."""
        return False

    @contextmanager
    def explained(self, body: Mapping[str, Any] | None = None) -> Iterator[None]:
        """Turn whatever an SDK raises into `CallFailed`, cut loose from the original, which holds the key."""
        try:
            yield
        except (CallFailed, EvenhandError):
            raise
        except Exception as error:
            raise self._failure(error, body or {}) from None

    def _failure(self, error: Exception, body: Mapping[str, Any]) -> CallFailed:
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if not isinstance(status, int):
            return self._connection_failure(error)

        details = getattr(error, "body", None) or getattr(error, "details", None) or str(error)
        complaint = complaint_in(details)
        reason = f"HTTP {status} from {self.name}: {self.redact(complaint)}"
        if status in (401, 402, 404) or _OUT_OF_CREDIT.search(str(details)) or "API_KEY_INVALID" in str(details):
            return CallFailed(reason, Remedy.STOP)
        if status == 403:  # Some gateways refuse one text this way, and serve the rest.
            return CallFailed(reason, Remedy.GIVE_UP if "moderation" in str(details).lower() else Remedy.STOP)
        if status in (400, 422) and self.adapt(complaint, body):
            return CallFailed(reason, Remedy.RESEND)
        wait = _retry_after(getattr(getattr(error, "response", None), "headers", {}), str(details))
        if status == 429:
            return CallFailed(reason, Remedy.SLOW_DOWN, retry_after=wait)
        if status in (408, 409) or status >= 500:
            # A proxy that gave up waiting cannot say whether the model behind it went on.
            return CallFailed(reason, Remedy.RETRY, status not in (409, 500, 503, 529), wait)
        return CallFailed(reason, Remedy.GIVE_UP, maybe_billed=status < 400)

    def _connection_failure(self, error: BaseException) -> CallFailed:
        from aiohttp import ClientConnectorError

        while error.__cause__ and not isinstance(error, ClientConnectorError):
            error = error.__cause__
        cause = self.redact(str(error) or type(error).__name__)
        if isinstance(error, ClientConnectorError):
            return CallFailed(f"{self.endpoint} cannot be reached: {cause}", Remedy.RECONNECT)
        return CallFailed(f"The call to {self.name} broke off: {cause}", Remedy.RETRY, maybe_billed=True)

    def redact(self, text: str) -> str:
        """Servers echo keys in their errors."""
        url = urlsplit(self.base_url)
        tokens = [word for value in self._headers.values() for word in value.split() if len(word) >= SHORT_KEY]
        for secret in filter(None, (self.key, url.password, url.query, *tokens)):
            edge = r"\b" if len(secret) < SHORT_KEY else ""
            text = re.sub(edge + re.escape(secret) + edge, "[hidden]", text)
        return shorten(text, 400)

    def _sdk_headers(self, variable: str, omit: object) -> dict[str, Any]:
        """The judge's own headers, less those that the SDK would add from `variable` for a foreign server."""
        lines = os.environ.get(variable, "").splitlines() if self._foreign else []
        ambient = {line.partition(":")[0].strip() for line in lines if ":" in line}
        own = {name.lower() for name in self._headers}
        return {name: omit for name in ambient if name.lower() not in own} | self._headers


def _without_secrets(url: str) -> str:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    raise SettingsError("A base URL must look like http://localhost:8000/v1.")


def complaint_in(details: object) -> str:
    while isinstance(details, dict) and (inner := details.get("error") or details.get("detail")):
        details = inner
    if not isinstance(details, dict) or "message" not in details:
        return str(details)
    labels = [details.get(key) for key in ("param", "code", "type", "status")]
    named = ", ".join(dict.fromkeys(label for label in labels if isinstance(label, str)))
    return f"{details['message']} ({named})" if named else str(details["message"])


def _retry_after(headers: Mapping[str, str], details: str) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    delay = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", details)  # Gemini says it in the body.
    return float(delay[1]) if delay else None
