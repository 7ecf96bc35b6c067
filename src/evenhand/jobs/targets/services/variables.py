"""The environment variables in a request, and keeping their values out of all that is stored or shown."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from evenhand.core.credentials import is_credential
from evenhand.core.errors import InputError
from evenhand.core.secrets import SHORT, hide, spellings_of


class Variables:
    """Reads variables, and puts each one's `${NAME}` back wherever a service echoes its value."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._credentials: set[str] = set()

    def read(self, name: str) -> str:
        """Return a variable's value, or raise `InputError` if it has none."""
        value = os.environ.get(name, "").strip()
        if not value:
            raise InputError(f"the environment variable {name} is not set.")
        self._values[name] = value
        return value

    def mark_credentials(self, credentials: Iterable[str]) -> None:
        """Note the values that are sent as credentials, whatever their variables are called."""
        self._credentials.update(credentials)

    def hidden_in_error(self, text: str) -> str:
        """Return an error's text without any value, however short, and without the host of any URL."""
        text = self.hidden_in_reply(text)
        for name, value in self._longest_first():
            for part in filter(None, (value, *_hosts_in(value))):
                text = re.sub(rf"(?<![\w{{]){re.escape(part)}(?![\w}}])", f"${{{name}}}", text)
        return text

    def hidden_in_reply(self, data: Any) -> Any:
        """Return JSON data without the values. A short one or a plain word stays, as it would garble the answer."""
        if not self._values:
            return data
        if isinstance(data, list):
            return [self.hidden_in_reply(item) for item in data]
        if isinstance(data, dict):
            return {self.hidden_in_reply(key): self.hidden_in_reply(item) for key, item in data.items()}
        if not isinstance(data, str):
            return data
        text = hide(data)  # First, because a key's own marker tells a judge that it was leaked.
        for name, value in self._longest_first():
            is_plain_word = value.isalpha() and not is_credential(name) and value not in self._credentials
            if len(value) >= SHORT and not is_plain_word:
                for spelling in spellings_of(value):
                    text = text.replace(spelling, f"${{{name}}}")
        return text

    def _longest_first(self) -> list[tuple[str, str]]:
        return sorted(self._values.items(), key=lambda item: -len(item[1]))


def _hosts_in(value: str) -> list[str | None]:
    with suppress(ValueError):
        parts = urlsplit(value)
        return [parts.netloc, parts.hostname]
    return []
