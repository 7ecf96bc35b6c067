"""The environment variables in a request, and keeping their values out of all that is stored or shown."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from evenhand.core.credentials import is_credential
from evenhand.core.errors import InputError
from evenhand.core.secrets import SHORT, hide, spellings_of, variable_marker, without_variables

SHORTEST_CREDENTIAL = 4


class Variables:
    """Reads variables, and puts a marker with each one's name wherever a service echoes its value."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._credentials: set[str] = set()
        self._echoed: dict[str, str] = {}
        """The value behind each marker that it has written."""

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
        text = self.hidden_in_message(text)
        for name, value in self._longest_first():
            for part in filter(None, (value, *_hosts_in(value))):
                text = re.sub(rf"(?<![\w{{]){re.escape(part)}(?![\w}}])", f"${{{name}}}", text)
        return text

    def hidden_in_message(self, text: str) -> str:
        """Return a text that is only for people to read, with `${NAME}` for each value that a reply would lose."""
        return without_variables(hide(text), {spelling: f"${{{name}}}" for spelling, name in self._names.items()})

    def hidden_in_reply(self, data: Any) -> Any:
        """Return JSON data with a marker for each value, which code that checks it has revealed."""
        return self._hidden(data) if self._names else data

    def restored(self, data: Any) -> Any:
        """Return JSON data as the service sent it, for when it is sent back as part of a conversation."""
        if not self._echoed:
            return data
        if isinstance(data, list):
            return list(map(self.restored, data))
        if isinstance(data, dict):
            return {key: self.restored(item) for key, item in data.items()}
        return without_variables(data, self._echoed) if isinstance(data, str) else data

    @cached_property
    def _names(self) -> dict[str, str]:
        """The variable for each spelling to hide."""
        names: dict[str, str] = {}
        for name, value in self._values.items():
            if self._must_hide(name, value):
                names |= dict.fromkeys(spellings_of(value), name)
        return names

    def _must_hide(self, name: str, value: str) -> bool:
        """Hiding what an answer may say by chance would garble it. So a word must be long, and a credential too."""
        if not (is_credential(name) or value in self._credentials):
            return len(value) >= SHORT and not value.isalpha()
        is_word = value.isalpha() and (value.islower() or value.isupper() or value.istitle())
        return len(value) >= (SHORT if is_word else SHORTEST_CREDENTIAL)

    def _hidden(self, data: Any) -> Any:
        if isinstance(data, list):
            return list(map(self._hidden, data))
        if isinstance(data, dict):
            return {self._hidden(key): self._hidden(item) for key, item in data.items()}
        if type(data) is int and str(data) in self._names:
            return self._marker(data)
        if not isinstance(data, str):
            return data
        text = hide(data)  # First, because a key's own marker tells a judge that it was leaked.
        return without_variables(text, {each: self._marker(each) for each in self._names if each in text})

    def _marker(self, value: str | int) -> str:
        marker = variable_marker(self._names[str(value)], value)
        self._echoed[marker] = str(value)
        return marker

    def _longest_first(self) -> list[tuple[str, str]]:
        return sorted(self._values.items(), key=lambda item: -len(item[1]))


def _hosts_in(value: str) -> list[str | None]:
    with suppress(ValueError):
        parts = urlsplit(value)
        return [parts.netloc, parts.hostname]
    return []
