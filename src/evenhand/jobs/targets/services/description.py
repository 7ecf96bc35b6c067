"""`HttpTarget`, with which users describe a service."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError, unknown_name

METHODS = ("POST", "GET")
REPLY_FIELDS = ("output", "context", "trajectory", "cost")
DEFAULT_BODY = {"input": "{input}", "messages": "{messages}", "session": "{session}"}


class HttpTargetError(InputError):
    """A mistake in the description of a service.

    Attributes:
        key: The argument that holds it, such as "url" or "output". A suite finds its line by that.
    """

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


@dataclass(init=False)
class HttpTarget:
    """An HTTP service as a target. It may answer with JSON, plain text or server-sent events.

    In the URL, the headers and the body, `{input}` is the question, `{messages}` is the conversation so far,
    `{session}` is an id that is new for each trial, and any other `{name}` is that column. `${NAME}` is an environment
    variable, whose value is never stored or shown.

    Args:
        url: Where to send each request. Values are escaped.
        body: The JSON to send. A text that is only a placeholder becomes that value, with its type. By default a POST
            has the keys `input`, `messages` and `session`.
        headers: Further headers, such as `{"Authorization": "Bearer ${AGENT_KEY}"}`.
        method: "POST" or "GET".
        output: The JMESPath of the answer in the reply or, in a stream, of its piece in each event. Plain text needs
            none, and nor does JSON that a function target could return.
        context: The JMESPath of the passages that were retrieved.
        trajectory: The JMESPath of the steps or tool calls.
        cost: The JMESPath of the answer's cost, in dollars.
        end: The name of the event that ends a stream. One that stops without it has failed.
    """

    url: str = field(repr=False)  # These three may have a key written into them.
    body: Any = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    method: str
    output: str | None
    context: str | None
    trajectory: str | None
    cost: str | None
    end: str | None

    @check_arguments
    def __init__(
        self,
        url: str,
        *,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        method: str = "POST",
        output: str | None = None,
        context: str | None = None,
        trajectory: str | None = None,
        cost: str | None = None,
        end: str | None = None,
    ) -> None:
        self.method = method.upper()
        if self.method not in METHODS:
            raise HttpTargetError(unknown_name("method", method, METHODS), "method")
        self.url = url
        self.body = dict(DEFAULT_BODY) if body is None and self.method == "POST" else body
        self.headers = dict(headers or {})
        self.output = output
        self.context = context
        self.trajectory = trajectory
        self.cost = cost
        self.end = end

    @property
    def paths(self) -> dict[str, str]:
        """The JMESPaths that were given, by the field that each finds."""
        return {name: getattr(self, name) for name in REPLY_FIELDS if getattr(self, name) is not None}


def is_url(text: str) -> bool:
    """Return whether the name of a target is a URL, or starts with a variable that holds one."""
    return text.lower().startswith(("http://", "https://", "${"))
