"""Making a request from an `HttpTarget` and a case's values. Those are put in once, and are never read as templates."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from evenhand.core.credentials import Address, credentials_in, without_credentials
from evenhand.core.errors import InputError, SettingsError
from evenhand.core.secrets import add_secrets
from evenhand.core.text import as_text, fingerprint, well_formed
from evenhand.data.chats.attachments import as_data
from evenhand.jobs.targets.services.description import HttpTarget, HttpTargetError
from evenhand.jobs.targets.services.variables import Variables

_SAMPLE = "x"  # The value of every placeholder, while the template is checked.
_NAME = r"[^\W\d][\w-]*"
_SLOT = re.compile(rf"\$\{{(?P<variable>[^{{}}]*)\}}|\{{(?P<literal>\{{{_NAME}\}})\}}|\{{(?P<column>{_NAME})\}}")
_WHOLE_ORIGIN = re.compile(r"[^/]*//[^/?#]+[/?]")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_NOT_IN_A_HEADER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


@dataclass(frozen=True, slots=True)
class ValueSlot:
    """A placeholder, `{name}`, in a template."""

    name: str


@dataclass(frozen=True, slots=True)
class TextTemplate:
    """A text with its variables filled in, split around its placeholders."""

    parts: tuple[str | ValueSlot, ...]

    def fill(self, values: Mapping[str, Any], escape: Callable[[str], str] = str) -> str:
        """Return the text with each value in its place, as `escape` makes it. An absent value is empty."""
        texts = []
        for part in self.parts:
            if isinstance(part, str):
                texts.append(part)
            elif values[part.name] is not None:
                texts.append(escape(well_formed(as_text(values[part.name]))))
        return "".join(texts)


@dataclass(frozen=True, slots=True, repr=False)
class ServiceRequest:
    """One request, ready to send. It holds the values of variables, so it is never stored or shown."""

    url: str
    headers: dict[str, str]
    body: Any


class RequestTemplate:
    """The URL, headers and body of an `HttpTarget`, checked and with their variables read.

    Attributes:
        variables: Those that it uses.
        placeholders: For each name in braces, the first argument of the `HttpTarget` that has it.
        address: Where the requests go.
        credentials: The keys and passwords that they carry.
        identity: A hash of the request, which stays the same when a key is changed.
    """

    def __init__(self, wanted: HttpTarget, target_name: str) -> None:
        self.variables = Variables()
        self.placeholders: dict[str, str] = {}
        self._target_name = target_name
        with self._blaming("url"):
            self._url = self._parse(wanted.url.strip(), "url")
            self.address = self._check_url()
        with self._blaming("headers"):
            self._headers = {name: self._parse(value.strip(), "headers") for name, value in wanted.headers.items()}
            headers = self._fill_headers(self._samples)
            if self.address.login and "authorization" in map(str.lower, headers):
                raise InputError("there is an Authorization header, and a login in the URL too. Keep one.")
        with self._blaming("body"):
            self._body = self._parse_json(as_data(wanted.body))

        sample = self.fill(self._samples)
        body = sample.body if isinstance(sample.body, dict) else {"": sample.body}
        sent = {"query": self.address.query, "headers": sample.headers, "body": body}
        self.credentials = set(filter(None, [self.address.password, *credentials_in(sent)])) - {_SAMPLE}
        add_secrets(self.credentials)
        self.variables.mark_credentials(self.credentials)
        self.identity = fingerprint(self.address.url, without_credentials(sent))

    def fill(self, values: Mapping[str, Any]) -> ServiceRequest:
        """Return the request with a value for each placeholder, or raise `InputError` if one cannot be sent."""
        url = self._url.fill(values, escape=_escaped)
        if {".", ".."} & set(url.partition("?")[0].split("/")):
            raise InputError('"." and ".." cannot be in the path of a URL, as they would lead somewhere else.')
        return ServiceRequest(url, self._fill_headers(values), _fill_json(self._body, values))

    @property
    def _samples(self) -> dict[str, str]:
        return dict.fromkeys(self.placeholders, _SAMPLE)

    @contextmanager
    def _blaming(self, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise HttpTargetError(f"The target {self._target_name}, in its {key}: {error}", key) from None

    def _parse(self, text: str, key: str) -> TextTemplate:
        parts: list[str | ValueSlot] = []
        literal = ""
        end = 0
        for slot in _SLOT.finditer(text):
            literal += text[end : slot.start()]
            end = slot.end()
            if slot["column"]:
                self.placeholders.setdefault(slot["column"], key)
                parts += [literal, ValueSlot(slot["column"])]
                literal = ""
            elif slot["literal"]:
                literal += slot["literal"]
            else:
                value = self.variables.read(slot["variable"])
                is_in_query = key == "url" and "?" in text[: slot.start()]
                literal += _escaped(value) if is_in_query else value
        parts.append(literal + text[end:])
        return TextTemplate(tuple(part for part in parts if part))

    def _parse_json(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self._parse_json(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self._parse_json(item) for item in data]
        return self._parse(data, "body") if isinstance(data, str) else data

    def _check_url(self) -> Address:
        first, *rest = self._url.parts or [""]
        if not isinstance(first, str) or (rest and not _WHOLE_ORIGIN.match(first)):
            raise InputError("a case's value can go in the path or the query, but cannot choose the host.")
        try:
            return Address.of(self._url.fill(self._samples))
        except SettingsError:
            raise InputError("with any variables filled in, it must look like http://localhost:8000/chat.") from None

    def _fill_headers(self, values: Mapping[str, Any]) -> dict[str, str]:
        headers = {name: template.fill(values) for name, template in self._headers.items()}
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise InputError("a header's name can have no space or colon.")
            if _NOT_IN_A_HEADER.search(value):
                raise InputError(f"the header {name} would hold a line break, or another character that HTTP forbids.")
        return headers


def _escaped(text: str) -> str:
    return quote(text, safe="")


def _fill_json(template: Any, values: Mapping[str, Any]) -> Any:
    match template:
        case dict():
            return {key: _fill_json(item, values) for key, item in template.items()}
        case list():
            return [_fill_json(item, values) for item in template]
        case TextTemplate(parts=[ValueSlot(name)]):
            return values[name]
        case TextTemplate():
            return template.fill(values)
    return template
