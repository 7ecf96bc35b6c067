"""An HTTP service as a target: sending each request, and deciding whose fault an error is."""

import asyncio
import os
import random
import time
from dataclasses import replace
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

from evenhand.core.credentials import redact
from evenhand.core.emptiness import is_hollow
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import PLANNED, Planned
from evenhand.core.secrets import reveal
from evenhand.core.text import as_json, fingerprint, shorten, well_formed
from evenhand.data.cases.loader import Cases
from evenhand.data.images.marking import ImageMarker
from evenhand.jobs.targets.attempts import Interrupted, as_unread, last_of, with_seen
from evenhand.jobs.targets.base import Output, Target
from evenhand.jobs.targets.functions.calling import timed_out
from evenhand.jobs.targets.outages import BUSY_STATUSES, INTERRUPTED
from evenhand.jobs.targets.returned import with_fields
from evenhand.jobs.targets.services.blanks import NoTextFound
from evenhand.jobs.targets.services.bodies import ReplyBody
from evenhand.jobs.targets.services.description import HttpTarget, HttpTargetError
from evenhand.jobs.targets.services.replies import OtherFieldNotFound, ReplyReader, finds_messages
from evenhand.jobs.targets.services.reply_checks import FailedReply
from evenhand.jobs.targets.services.templates import RequestTemplate, ServiceRequest
from evenhand.jobs.targets.sessions import MESSAGES, SESSION, Session, find_column
from evenhand.jobs.targets.threads import own_steps
from evenhand.judging.metrics.sent import ALSO_DONE
from evenhand.llm.gateway import current_run, sending
from evenhand.llm.gateway.loop import on_side_loop
from evenhand.llm.providers.failures import HttpError
from evenhand.llm.providers.wire import MAX_ERROR_BYTES

CONNECT_SECONDS = 10.0
# Servers close an idle connection after as little as two seconds. A request that crossed with that could not be resent.
KEEP_ALIVE_SECONDS = 1.0
REFUSED_SIGN_IN = (401, 407)
_jitter = random.Random()  # Its own generator, so that retries leave users' seeded sequences alone.


class _Refusal(Exception):
    """An attempt that never got its turn. Unless its reply shows steps, it is safe to make another."""

    def __init__(self, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class ServiceTarget(Target):
    """The target that an `HttpTarget` describes. Its outputs are never cached.

    Raises:
        HttpTargetError: If the description has a mistake, or names a variable that is not set.
    """

    def __init__(self, name: str, wanted: HttpTarget) -> None:
        super().__init__(name)
        self._wanted = wanted
        self._template = RequestTemplate(wanted, name)
        self._reader = ReplyReader(wanted.paths, self._template.variables, name, wanted.end)
        self._columns: dict[str, str] = {}
        """The column for each placeholder."""
        self._client: aiohttp.ClientSession | None = None

    @property
    def identity(self) -> str:
        end = {"end": self._wanted.end} if self._wanted.end else {}
        return fingerprint(self._wanted.method, self._template.identity, self._wanted.paths | end)

    def may_return(self, column: str) -> bool:
        if column == "trajectory" and finds_messages(self._wanted.output or ""):
            return True
        return column in self._wanted.paths or self._wanted.output is None

    def is_sent(self, field: str) -> bool:
        return not {field, MESSAGES}.isdisjoint(self._columns.values())

    async def prepare(self, cases: Cases) -> None:
        self._columns = {}
        for name, key in self._template.placeholders.items():
            column = find_column(cases, name)
            if column is None:
                unknown = unknown_name("column", name, {*cases.rows.columns, MESSAGES, SESSION} - {name})
                raise HttpTargetError(
                    f"The target {self.name}, in its {key}: {{{name}}} is not in {cases.name}. {unknown} "
                    f"To send the braces themselves, write {{{{{name}}}}}.",
                    key,
                )
            self._columns[name] = column
        if set(self._columns.values()) <= {SESSION}:
            raise HttpTargetError(
                f"The target {self.name} would send the same request for every case. Put {{input}}, {{messages}} or a "
                "column in its body or URL, in single braces.",
                "body",
            )

    def given(self, session: Session) -> ServiceRequest:
        columns = self._columns.values()
        if session.has_recorded_history and "input" in columns and MESSAGES not in columns:
            raise InputError(
                f"it has earlier turns, which {self.name} would not be sent. Add {{messages}} to its body."
            )
        session = session.as_given(as_text=True)
        values = {name: session.value(column, with_messages=True) for name, column in self._columns.items()}
        if any(values[name] is None for name, column in self._columns.items() if column in ("input", MESSAGES)):
            raise InputError(f"{self.name} needs `input`, which is missing or empty.")
        return self._template.fill(self._template.variables.restored(reveal(values)))

    async def make(self, session: Session) -> Output | Planned:
        run = current_run()
        if run.dry_run:
            return PLANNED
        request = self.given(session)
        attempts: list[Output] = []
        started = time.monotonic()
        for retries in range(run.settings.max_retries + 1):
            spent = time.monotonic() - started
            body = ReplyBody()
            try:
                output, refusal = await self._attempt(request, session, run.settings.timeout, body)
            except asyncio.CancelledError:
                raise Interrupted(last_of([*attempts, self._interrupted(session, body, spent)])) from None
            # A client waits through the retries too.
            if output.latency is None:
                attempts.append(replace(output, waited=time.monotonic() - started))
            else:
                attempts.append(replace(output, latency=spent + output.latency))
            if refusal is None or not is_hollow(output.trajectory) or ALSO_DONE in output.columns:
                break
            wait = sending.FIRST_WAIT * 2**retries if refusal.retry_after is None else refusal.retry_after
            if retries == run.settings.max_retries or wait > sending.LONGEST_WAIT:
                break
            try:
                if session.save and not session.turns:
                    await session.save(last_of(attempts))
                await asyncio.sleep(wait * _jitter.uniform(1, 1.25))
            except asyncio.CancelledError:
                raise Interrupted(replace(last_of(attempts), waited=time.monotonic() - started)) from None
        return last_of(attempts)

    async def close(self) -> None:
        warn_all(self._reader.endings.take_notes(self.name))
        client, self._client = self._client, None
        if client is not None:
            await on_side_loop("exchanges", client.close())

    async def _attempt(
        self, request: ServiceRequest, session: Session, timeout: float, body: ReplyBody
    ) -> tuple[Output, _Refusal | None]:
        """Send a request once. However that ends, the output has all that the reply was seen to say and do."""
        refusal = None
        try:
            output = await self._exchange(request, session, timeout, body)
        except _Refusal as error:
            output, refusal = Output(session.question, self.name, unscored=str(error), is_outage=True), error
        if not (output.failure or output.unscored):
            return output, None
        return self._with_remains(output, body, session), refusal

    def _interrupted(self, session: Session, body: ReplyBody, spent: float) -> Output:
        """Return the output of an attempt that was cancelled, and came after `spent` seconds of others."""
        output = Output(session.question, self.name, waited=spent + body.seconds_so_far())
        try:
            body.check_has_no_error()
        except FailedReply as error:
            return self._with_remains(replace(output, failure=self._cleaned(str(error))), body, session)
        return self._with_remains(replace(output, unscored=INTERRUPTED, is_outage=True), body, session)

    def _with_remains(self, output: Output, body: ReplyBody, session: Session) -> Output:
        text, steps, calls = self._reader.remains(body, session)
        if output.failure and body.is_plain_error:  # An outage's words are a gateway's, and not the agent's.
            text = text or self._template.variables.hidden_in_reply(body.so_far[:MAX_ERROR_BYTES])
        if body.is_error:  # It may echo any part of the request.
            text = redact(self._template.variables.hidden_in_error(text), self._template.credentials)
        marker = ImageMarker(known=session.question.images)
        steps = marker.marked(own_steps(steps, session))
        calls = marker.marked(calls)
        return with_seen(replace(output, trajectory=steps, images=marker.images), [text], calls)

    async def _exchange(self, request: ServiceRequest, session: Session, timeout: float, body: ReplyBody) -> Output:
        """Return the output of one request, and leave in `body` whatever came, however it ends."""
        output = Output(session.question, self.name)
        try:
            try:
                response = await self._send(request, session, timeout, body)
                if not 200 <= response.status < 300:
                    return self._after_error_status(response, replace(output, latency=body.seconds), body)
            except (TimeoutError, aiohttp.ClientError, OSError) as error:
                if not body.is_whole_after(error):
                    raise
            latency = body.take_as_whole()
            marker = ImageMarker(known=session.question.images)
            fields = {name: marker.marked(value) for name, value in self._reader.fields(body, session).items()}
            return with_fields(replace(output, latency=latency, images=marker.images), fields, session)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise _Refusal(f"It cannot be reached: {_why_unreachable(error)}.") from None
        except TimeoutError:
            return replace(output, failure=timed_out(timeout).cause, latency=timeout)
        except (aiohttp.ClientError, OSError) as error:  # Its own words would give the address away.
            cause = (
                f"The connection broke off ({type(error).__name__}). It may have had an effect, so it is not resent."
            )
            return replace(output, unscored=cause, is_outage=True)
        except FailedReply as error:
            return replace(output, failure=self._cleaned(str(error)), latency=body.seconds)
        except InputError as error:
            cause = self._template.variables.hidden_in_message(str(error))
            if not isinstance(error, OtherFieldNotFound):
                output = as_unread(output)
            if isinstance(error, NoTextFound):
                return replace(output, unscored=cause, own_doing="no text", latency=body.seconds)
            return replace(output, unscored=cause, own_doing="an unreadable reply")

    async def _send(
        self, request: ServiceRequest, session: Session, timeout: float, body: ReplyBody
    ) -> aiohttp.ClientResponse:
        """Send a request and receive its reply, on a loop where no other reply is being read while the clock runs."""
        headers = dict(request.headers)
        data = None
        if request.body is not None:
            data = well_formed(as_json(request.body)).encode()
            if "content-type" not in map(str.lower, headers):
                headers["Content-Type"] = "application/json"
        cookies = session.kept.setdefault("cookies", {})

        async def transfer() -> aiohttp.ClientResponse:
            # A redirect could take the headers, and so a key, to another host.
            pending = self._connect(timeout).request(
                self._wanted.method,
                request.url,
                headers=headers,
                data=data,
                cookies=cookies or None,
                allow_redirects=False,
            )
            with body.timed():
                async with asyncio.timeout(timeout), pending as response:
                    cookies.update(response.cookies)
                    if 200 <= response.status < 300:
                        await body.receive(response)
                    elif not 300 <= response.status < 400:
                        await body.receive_error(response)
            return response

        return await on_side_loop("exchanges", transfer())

    def _after_error_status(self, response: aiohttp.ClientResponse, output: Output, body: ReplyBody) -> Output:
        status = response.status
        if 300 <= status < 400:
            where = self._cleaned(response.headers.get("Location", "").partition("?")[0] or "another address")
            return replace(output, unscored=f"It redirects to {where}, which is not followed. Make that its URL.")
        cause = f"It answered with status {status}."
        if complaint := self._cleaned(body.complaint):
            cause = f"It answered with status {status}: {complaint}"
        headers = {name.lower(): value for name, value in response.headers.items()}
        retry_after = HttpError(status, "", headers).retry_after()
        if status == 429 or (status == 503 and retry_after is not None):
            raise _Refusal(cause, retry_after)
        if status in BUSY_STATUSES or status in REFUSED_SIGN_IN:
            return replace(output, unscored=cause, is_outage=status in BUSY_STATUSES, latency=None)
        return replace(output, failure=cause)

    def _cleaned(self, complaint: str) -> str:
        """Return a service's words about an error on one line, without what it may have echoed of the request."""
        template = self._template
        return shorten(redact(template.variables.hidden_in_error(complaint), template.credentials), 300)

    def _connect(self, timeout: float) -> aiohttp.ClientSession:
        if self._client is None:
            url = self._template.address.url
            # The certificates that the providers' SDKs trust. Loading them is slow, so plain HTTP does without.
            certificates = httpx2.create_ssl_context() if url.startswith("https") else True
            self._client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS, ssl=certificates),
                cookie_jar=aiohttp.DummyCookieJar(),  # Each session has its own.
                timeout=aiohttp.ClientTimeout(total=None, connect=min(CONNECT_SECONDS, timeout / 2)),
                proxy=_proxy_for(url),
            )
        return self._client


def _proxy_for(url: str) -> str | None:
    """Return the environment's proxy for a URL. aiohttp would look it up for every request, and read `.netrc` too."""
    parts = urlsplit(url)
    proxies = getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _why_unreachable(error: aiohttp.ClientError) -> str:
    """Return the cause of a failure to connect, without the address, which may be a variable's value."""
    match error:
        case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError():
            return "no call gets through the proxy"
        case aiohttp.ClientConnectorCertificateError():
            return "its certificate is not trusted"
        case aiohttp.ClientSSLError():
            return "no TLS connection can be made"
        case aiohttp.ClientConnectorDNSError():
            return "its host's name is not known"
        case aiohttp.ClientConnectorError() if error.errno:
            return os.strerror(error.errno).lower()
    return "nothing answers at its address"
