"""Interpreting a failed attempt: what to do next, and whether it may have been billed."""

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
    "|specified API usage limits|budget_exceeded|API_KEY_INVALID|credit_balance_exhausted|_spend_limit_exceeded"
)
# How servers reject one request for its own text or image.
_REJECTS_CONTENT = re.compile(
    r"content.?(filter|policy|management)|moderation|invalid_prompt|safety|data.?inspection|sensitive"
    r"|context.(length|window|size)|too long|input token count|image",
    re.IGNORECASE,
)


@dataclass
class HttpError(Exception):
    """A server's error, which came as an error status or inside the body of a 200."""

    status: int
    details: object
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, error: Exception) -> "HttpError | None":
        """Return the server's error that an SDK's exception reports, or None if it reports something else."""
        if isinstance(error, cls):
            return error
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        if not isinstance(status, int):
            return None
        details = getattr(error, "body", None) or getattr(error, "details", None) or str(error)
        response = getattr(error, "response", None)
        return cls(status, details, getattr(response, "headers", {}))

    def remedy(self) -> Remedy:
        """Return what the gateway should do about it."""
        status, details = self.status, str(self.details)
        if status == 402 and self.retry_after() is not None:  # OpenRouter's, while calls in flight hold the credit.
            return Remedy.SLOW_DOWN
        if status in (401, 402, 404, 407) or _UNUSABLE_ACCOUNT.search(details):
            return Remedy.STOP
        if status == 403:  # Some gateways refuse one text this way, and serve the rest.
            return Remedy.GIVE_UP if "moderation" in details.lower() else Remedy.STOP
        if status == 429:
            return Remedy.SLOW_DOWN
        if status in (408, 409) or status >= 500:
            return Remedy.RETRY
        if "json_validate_failed" in details:  # Groq's model did write, but not to the schema.
            return Remedy.ASK_AFRESH
        return Remedy.GIVE_UP

    def maybe_billed(self) -> bool:
        """Return whether the model may have run, so that the call may be billed."""
        match self.remedy():
            case Remedy.RETRY:  # A proxy that gave up waiting cannot say whether the model behind it went on.
                return self.status not in (409, 500, 503, 529)
            case Remedy.ASK_AFRESH:
                return True
            case Remedy.GIVE_UP:
                return self.status < 300
            case _:
                return False

    def may_recur(self) -> bool:
        """Return whether it rejects a request for something other than its content, as it may every request."""
        rejected = self.remedy() is Remedy.GIVE_UP and self.status != 413
        return rejected and not _REJECTS_CONTENT.search(str(self.details))

    def retry_after(self) -> float | None:
        """Return the seconds that the server asks us to wait, if it says."""
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after-ms"]) / 1000
        with suppress(KeyError, ValueError):
            return float(self.headers["retry-after"])
        with suppress(KeyError, ValueError):
            return parsedate_to_datetime(self.headers["retry-after"]).timestamp() - time.time()
        delay = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", str(self.details))  # Gemini says it in the body.
        return float(delay[1]) if delay else None


def connection_failure(error: Exception, name: str, address: Address, redact: Callable[[str], str]) -> CallFailed:
    """Return the failure for a call to the model `name` that got no response."""
    # The deepest cause decides: one SDK's transport calls a connection that dropped after sending a ConnectError too.
    root: BaseException = error
    for cause in causes(error):
        if type(cause).__module__.startswith(("aiohttp", "httpx")):
            root = cause
    class_names = {kind.__name__ for kind in type(root).__mro__}
    detail = redact(str(root) or type(root).__name__)
    if class_names & {"ProxyError", "ClientHttpProxyError", "ClientProxyConnectionError"}:
        reason = f"No call gets through {proxy_name(address)}: {detail}"
        return CallFailed(reason, Remedy.STOP if detail.startswith("407") else Remedy.RECONNECT)
    if class_names & {"ClientConnectorError", "ConnectError"}:
        return CallFailed(f"{address.shown} cannot be reached: {detail}", Remedy.RECONNECT)
    return CallFailed(f"The call to {name} broke off: {detail}", Remedy.RETRY, maybe_billed=True)


def complaint_in(details: object) -> str:
    """Return the message in an error's body, followed by its codes."""
    while isinstance(details, dict) and (inner := details.get("error") or details.get("detail")):
        details = inner
    if not isinstance(details, dict) or "message" not in details:
        return str(details)
    parts = [details["message"]]
    labels = [details.get(key) for key in ("param", "code", "type", "status")]
    codes = ", ".join(dict.fromkeys(label for label in labels if isinstance(label, str)))
    if codes:
        parts.append(f"({codes})")
    metadata = details.get("metadata")
    if isinstance(metadata, dict):  # OpenRouter says only that its provider failed, and puts that one's words here.
        parts.append(metadata.get("raw"))
    return " ".join(str(part) for part in parts if part)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an exception, and then each one that it was raised from."""
    while error:
        yield error
        error = error.__cause__


def proxy_name(address: Address) -> str:
    """Return how a message refers to the proxy on the way to an address."""
    proxy = proxy_for(address)
    return f"the proxy {proxy.shown}" if proxy else f"a proxy on the way to {address.shown}"


def proxy_for(address: Address) -> Address | None:
    """Return the proxy that the environment names for an address, if it names a valid one."""
    proxies = getproxies()
    scheme = address.url.partition(":")[0]
    url = proxies.get(scheme) or proxies.get("all")
    if not url:
        return None
    try:
        return Address.of(url if "://" in url else f"http://{url}")
    except SettingsError:
        return None
