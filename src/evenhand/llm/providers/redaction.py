"""Servers echo what they were sent: in errors, and in replies, where a proxy words its errors as replies."""

from collections.abc import Mapping
from typing import Any

from evenhand.core.calls import Reply
from evenhand.core.credentials import Address, is_credential, redact, secrets_in
from evenhand.core.secrets import SHORT, hide
from evenhand.llm.providers.failures import proxy_for
from evenhand.llm.providers.wire import exchange


class Redactor:
    """It knows a provider's own secrets, and those that the SDK put in the request under way."""

    def __init__(self, model: str, address: Address, headers: Mapping[str, str], body: Mapping[str, Any]) -> None:
        self._model, self._address = model, address
        self._known = {*address.secrets, *secrets_in(headers), *secrets_in(body)}
        self._header_values = {value for value in headers.values() if len(value) >= SHORT}

    def error(self, text: str, key: str | None) -> str:
        proxy = proxy_for(self._address)
        proxy_secrets = proxy.secrets if proxy else ()
        return hide(redact(text, self._secrets(key or "", *self._header_values, *proxy_secrets)))

    def reply(self, reply: Reply, key: str | None) -> tuple[str, str]:
        """Its text and its model. Short secrets and plain header values stay, or ordinary words would go."""
        secrets = [each for each in self._secrets(key or "") if len(each) >= SHORT]
        return hide(redact(reply.text, secrets)), hide(redact(reply.model, secrets))

    def _secrets(self, *more: str) -> set[str]:
        sent = current.request.headers.items() if (current := exchange.get()) and current.request else ()
        found = secrets_in({name: value for name, value in sent if is_credential(name)})
        return {each for each in (*self._known, *found, *more) if each not in self._model}
