"""Removing secrets from what a server sends back.

Servers echo what they were sent in their errors. They do so in replies too, where a proxy words its errors as replies.
"""

from collections.abc import Mapping
from typing import Any

from evenhand.core.credentials import Address, is_credential, redact, secrets_in
from evenhand.core.secrets import SHORT, hide
from evenhand.llm.providers.failures import proxy_for
from evenhand.llm.providers.wire import current_exchange


class Redactor:
    """Removes one provider's secrets from texts, along with those that the SDK put in the request under way."""

    def __init__(self, model: str, address: Address, headers: Mapping[str, str], body: Mapping[str, Any]) -> None:
        self._model = model
        self._address = address
        self._configured_secrets = {*address.secrets, *secrets_in(headers), *secrets_in(body)}
        self._header_values = {value for value in headers.values() if len(value) >= SHORT}

    def clean_error(self, text: str, key: str | None) -> str:
        """Return an error's text without any secret, any long header value, or the proxy's password."""
        proxy = proxy_for(self._address)
        proxy_secrets = proxy.secrets if proxy else ()
        return hide(redact(text, self._secrets(key or "", *self._header_values, *proxy_secrets)))

    def clean_reply(self, *texts: str, key: str | None) -> list[str]:
        """Return the texts of a reply without secrets.

        Short secrets and plain header values stay, because removing them would remove ordinary words too.
        """
        secrets = [secret for secret in self._secrets(key or "") if len(secret) >= SHORT]
        return [hide(redact(text, secrets)) for text in texts]

    def _secrets(self, *extra: str) -> set[str]:
        """Return every secret to remove. One that is part of the model's name stays, or the name would be garbled."""
        exchange = current_exchange.get()
        sent_headers = exchange.request.headers.items() if exchange and exchange.request else ()
        sent_secrets = secrets_in({name: value for name, value in sent_headers if is_credential(name)})
        return {secret for secret in (*self._configured_secrets, *sent_secrets, *extra) if secret not in self._model}
