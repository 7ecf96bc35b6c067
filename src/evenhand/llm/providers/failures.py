"""What a failed attempt means: what to do next, and whether it may have been billed."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from urllib.request import getproxies

from evenhand.core.calls import CallFailed, Remedy
from evenhand.core.credentials import Address
from evenhand.core.errors import SettingsError

TOO_LONG = re.compile(r"context.(length|window)|too (large|long)|range|maximum|at most|less than|exceed", re.IGNORECASE)
_UNUSABLE_ACCOUNT = re.compile(
    "insufficient_quota|billing_not_active|(enforced|contract)_spend_limit_reached|credit balance is too low"
    "|specified API usage limits|budget_exceeded|API_KEY_INVALID"
)


@dataclass
class HttpError(Exception):
    """An error status, or an error that came inside a 200."""

    status: int
    details: object
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, error: Exception) -> "HttpError | None":
        if isinstance(error, cls):
            return error
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        details = getattr(error, "body", None) or getattr(error, "details", None) or str(error)
        headers = getattr(getattr(error, "response", None), "headers", {})
        return cls(status, details, headers) if isinstance(status, int) else None

    def remedy(self) -> tuple[Remedy, bool]:
        """With whether it may have been billed."""
        status, details = self.status, str(self.details)
        if status == 402 and self.retry_after() is not None:  # OpenRouter's, while calls in flight hold the credit.
            return Remedy.SLOW_DOWN, False
        if status in (401, 402, 404, 407) or _UNUSABLE_ACCOUNT.search(details):
            return Remedy.STOP, False
        if status == 403:  # Some gateways refuse one text this way, and serve the rest.
            return Remedy.GIVE_UP if "moderation" in details.lower() else Remedy.STOP, False
        if status == 429:
            return Remedy.SLOW_DOWN, False
        if status in (408, 409) or status >= 500:
            # A proxy that gave up waiting cannot say whether the model behind it went on.
            return Remedy.RETRY, status not in (409, 500, 503, 529)
        if "json_validate_failed" in details:  # Groq's model did write, but not to the schema.
            return Remedy.ASK_AFRESH, True
        return Remedy.GIVE_UP, status < 300

    def retry_after(self) -> float | None:
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after-ms"]) / 1000
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after"])
        with suppress(KeyError, ValueError):
            return parsedate_to_datetime(self.headers["retry-after"]).timestamp() - time.time()
        delay = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", str(self.details))  # Gemini says it in the body.
        return float(delay[1]) if delay else None


def connection_failure(error: Exception, name: str, address: Address, redact: Callable[[str], str]) -> CallFailed:
    # By the first cause: one SDK's transport calls a connection that dropped after sending a ConnectError too.
    root = [error, *(each for each in causes(error) if type(each).__module__.startswith(("aiohttp", "httpx")))][-1]
    kinds, cause = {kind.__name__ for kind in type(root).__mro__}, redact(str(root) or type(root).__name__)
    if kinds & {"ProxyError", "ClientHttpProxyError", "ClientProxyConnectionError"}:
        reason = f"No call gets through {proxy_name(address)}: {cause}"
        return CallFailed(reason, Remedy.STOP if cause.startswith("407") else Remedy.RECONNECT)
    if kinds & {"ClientConnectorError", "ConnectError"}:
        return CallFailed(f"{address.shown} cannot be reached: {cause}", Remedy.RECONNECT)
    return CallFailed(f"The call to {name} broke off: {cause}", Remedy.RETRY, maybe_billed=True)


def complaint_in(details: object) -> str:
    while isinstance(details, dict) and (inner := details.get("error") or details.get("detail")):
        details = inner
    if not isinstance(details, dict) or "message" not in details:
        return str(details)
    labels = [details.get(key) for key in ("param", "code", "type", "status")]
    named = ", ".join(dict.fromkeys(label for label in labels if isinstance(label, str)))
    # OpenRouter says only that its provider failed, and puts that provider's own words here.
    raw = metadata.get("raw") if isinstance(metadata := details.get("metadata"), dict) else None
    return " ".join(map(str, filter(None, [details["message"], named and f"({named})", raw])))


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def proxy_name(address: Address) -> str:
    proxy = proxy_for(address)
    return f"the proxy {proxy.shown}" if proxy else f"a proxy on the way to {address.shown}"


def proxy_for(address: Address) -> Address | None:
    """The one that the environment names."""
    proxies = getproxies()
    with suppress(SettingsError):
        if url := proxies.get(address.url.partition(":")[0]) or proxies.get("all"):
            return Address.of(url if "://" in url else f"http://{url}")
    return None
