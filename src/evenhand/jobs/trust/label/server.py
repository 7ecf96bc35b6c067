"""The labelling page, served to this computer's own browser and to nothing else."""

import base64
import errno
import hashlib
import os
import secrets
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
from evenhand.jobs.trust.label.session import LabellingSession, Move

LOOPBACK = "127.0.0.1"
MAX_BODY_BYTES = 1_000_000
MAX_NOTE_CHARACTERS = 10_000
_MOVE = TypeAdapter(Move)


class LabelServer(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # On Windows it would let two programs share the port.
    desk: LabellingSession
    page: str
    policy: str

    def __init__(self, port: int = 0) -> None:
        """It takes the port at once, so that one in use is refused before any file is touched."""
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except OSError as error:
            cause = "it is in use" if error.errno == errno.EADDRINUSE else str(error.strerror).lower()
            raise InputError(f"Cannot listen on port {port}: {cause}. Leave out --port to get a free one.") from None
        self.token = secrets.token_urlsafe(24)

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_address[1]}/?token={self.token}"

    def show(self, book: LabelFile) -> None:
        shared = (files("evenhand.report") / "templates" / "page.css").read_text("utf-8")
        page, style, script = (
            (files(__package__) / "templates" / f"label.{suffix}").read_text("utf-8")
            for suffix in ("html", "css", "js")
        )
        template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(page)
        values = {"style": Markup(shared + style), "script": Markup(script), "longest_note": MAX_NOTE_CHARACTERS}
        self.desk, self.page = (
            LabellingSession(book),
            printable(template.render(form=book.form, file=book.path.name, **values)),
        )
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        self.policy = (
            f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; "
            "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )


class _Handler(BaseHTTPRequestHandler):
    server: LabelServer
    timeout = 30

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:  # A tab was closed.
            return

    def do_GET(self) -> None:
        if self._admitted():
            self._send(HTTPStatus.OK, self.server.page, "text/html")

    def do_POST(self) -> None:
        if not self._admitted():
            return
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or len(length) > 9 or int(length) > MAX_BODY_BYTES:
            self._send(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too long, or does not say its length.")
            return
        try:
            state = self.server.desk.handle(_MOVE.validate_json(self.rfile.read(int(length))))
        except ValidationError:
            self._send(HTTPStatus.BAD_REQUEST, "The request is not one that the page makes.")
        except InputError as error:
            self._send(HTTPStatus.CONFLICT, str(error))
        else:
            self._send(HTTPStatus.OK, as_json(state), "application/json")

    def _admitted(self) -> bool:
        """Another site can point its own name at this address, so the host is checked as well as the origin.

        The port is not, as a tunnel may give it another.
        """
        host, query = self.headers.get("Host", ""), parse_qs(self.path.partition("?")[2])
        name, _, port = host.partition(":")
        own = name in (LOOPBACK, "localhost") and (port or "80").isdecimal()
        if not own or self.headers.get("Origin") not in (None, f"http://{host}"):
            self._send(HTTPStatus.FORBIDDEN, "This page answers only its own address.")
        elif not secrets.compare_digest(query.get("token", [""])[0].encode(), self.server.token.encode()):
            self._send(
                HTTPStatus.FORBIDDEN, "Open the whole address that `evenhand label` printed when it last started."
            )
        else:
            return True
        return False

    def _send(self, status: HTTPStatus, text: str, kind: str = "text/plain") -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Content-Security-Policy": self.server.policy,
            "Cache-Control": "no-store",
            "Referrer-Policy": "same-origin",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line holds the token."""
