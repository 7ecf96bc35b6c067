"""The HTTP server for the labelling page, which answers this computer's own browser and nothing else."""

import base64
import errno
import hashlib
import os
import secrets
from contextvars import copy_context
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from pydantic import TypeAdapter, ValidationError

from evenhand.core.errors import InputError
from evenhand.core.text import as_json, printable
from evenhand.jobs.trust.label.label_file import LabelFile
from evenhand.jobs.trust.label.session import LabellingSession, PageRequest

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 1_000_000
MAX_NOTE_CHARACTERS = 10_000
_PAGE_REQUEST = TypeAdapter(PageRequest)


class LabelServer(ThreadingTCPServer):
    """A server on the loopback address for one labels file. Call `show` before `serve_forever`.

    Attributes:
        token: A secret that is part of `url`, and that every request must carry.
        desk: The `LabellingSession` that handles the page's requests.
        page: The page's HTML.
        policy: The content security policy, which lets no script run but the page's own.
    """

    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # On Windows it would let two programs share the port.
    desk: LabellingSession
    page: str
    policy: str

    def __init__(self, port: int = 0) -> None:
        """Take the port at once, so that one in use is refused before any file is touched. 0 is any free port."""
        try:
            super().__init__((LOOPBACK, port), _PageHandler)
        except OSError as error:
            cause = "it is in use" if error.errno == errno.EADDRINUSE else str(error.strerror).lower()
            raise InputError(f"Cannot listen on port {port}: {cause}. Leave out --port to get a free one.") from None
        self.token = secrets.token_urlsafe(24)
        self._context = copy_context()

    def finish_request(self, request: Any, client_address: Any) -> None:
        """Handle it in the command's context, so that advice names the command's options."""
        self._context.copy().run(super().finish_request, request, client_address)

    @property
    def url(self) -> str:
        """The address to open in a browser."""
        return f"http://{LOOPBACK}:{self.server_address[1]}/?token={self.token}"

    def show(self, labels: LabelFile) -> None:
        """Prepare the page on which this file is labelled."""
        shared_style = (files("evenhand.report") / "templates" / "page.css").read_text("utf-8")
        script = _read_template("drawing.js") + _read_template("label.js")
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        page = environment.from_string(_read_template("label.html")).render(
            form=labels.form,
            file=labels.path.name,
            rater=labels.rater,
            done=labels.done,
            style=Markup(shared_style + _read_template("label.css")),
            script=Markup(script),
            longest_note=MAX_NOTE_CHARACTERS,
        )
        self.desk = LabellingSession(labels)
        self.page = printable(page)
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        self.policy = (
            f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; "
            "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )


def _read_template(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


class _PageHandler(BaseHTTPRequestHandler):
    """The handler for one connection. A GET returns the page, and a POST is a `PageRequest` as JSON."""

    server: LabelServer
    timeout = 30

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:  # A tab was closed.
            return

    def do_GET(self) -> None:
        if self._admit():
            self._send(HTTPStatus.OK, self.server.page, "text/html")

    def do_POST(self) -> None:
        if not self._admit():
            return
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_BODY_BYTES:
            self._send(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too long, or does not say its length.")
            return
        try:
            request = _PAGE_REQUEST.validate_json(self.rfile.read(int(length)))
            state = self.server.desk.handle(request)
        except ValidationError:
            self._send(HTTPStatus.BAD_REQUEST, "The request is not one that the page makes.")
        except InputError as error:
            self._send(HTTPStatus.CONFLICT, str(error))
        else:
            self._send(HTTPStatus.OK, as_json(state), "application/json")

    def _admit(self) -> bool:
        """Return whether the request may go on. If it may not, the refusal has been sent."""
        if not self._is_own_address():
            refusal = "This page answers only its own address."
        elif not self._has_token():
            refusal = "Open the whole address that `evenhand label` printed when it last started."
        else:
            return True
        self._send(HTTPStatus.FORBIDDEN, refusal)
        return False

    def _is_own_address(self) -> bool:
        """Return whether both the host and the origin are this computer.

        The host is checked because another site can point its own name at this address. Any port is accepted, because
        a tunnel may give the page another.
        """
        host = self.headers.get("Host", "")
        name, _, port = host.partition(":")
        is_local = name in (LOOPBACK, "localhost") and (port or "80").isdecimal()
        return is_local and self.headers.get("Origin") in (None, f"http://{host}")

    def _has_token(self) -> bool:
        query = parse_qs(self.path.partition("?")[2])
        token = query.get("token", [""])[0]
        return secrets.compare_digest(token.encode(), self.server.token.encode())

    def _send(self, status: HTTPStatus, text: str, media_type: str = "text/plain") -> None:
        body = text.encode(errors="replace")
        headers = {
            "Content-Type": f"{media_type}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": self.server.policy,
            "Cache-Control": "no-store",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing, because a request's line holds the token."""
