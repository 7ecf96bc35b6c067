"""The gateway against servers that limit it, in simulated time, and the headers through the real SDKs."""

import asyncio
import random
import selectors
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

import evenhand
from evenhand.core.calls import CallFailed, RateLimit, Remedy, Reply, Tokens
from evenhand.llm.gateway import gather
from evenhand.llm.providers.limits import limits_in
from harness.server import Say

START = 1000.3


class SimulatedTime(selectors.DefaultSelector):
    """An event loop on this never waits, but moves its clock on. So a busy machine changes nothing."""

    now = START

    def monotonic(self):
        return self.now

    def select(self, timeout=None):
        self.now += (timeout or 0) + 1e-6
        return super().select(None if timeout is None else 0)


class Limited:
    """It allows `size` in each `period`, by token bucket or fixed window. A call takes `cost` of it."""

    def __init__(self, size=10, period=1, window=False, tells=None, cost=1, latency=0.05, trip=0.002):
        vars(self).update(size=size, period=period, window=window, tells=tells, cost=cost, latency=latency, trip=trip)
        self.level, self.filled, self.in_flight, self.refused = size, START, 0, 0
        self.random = random.Random(0)

    def allows(self, now):
        periods = now // self.period - self.filled // self.period if self.window else (now - self.filled) / self.period
        self.level, self.filled = min(self.size, self.level + periods * self.size), now
        allowed = self.level >= self.cost
        self.level -= allowed * self.cost
        return allowed

    async def __call__(self, provider, request):
        await asyncio.sleep(self.trip * self.random.uniform(0.8, 1.2))
        now = asyncio.get_running_loop().time()
        if not self.allows(now):
            self.refused += 1
            raise CallFailed("HTTP 429", Remedy.SLOW_DOWN, retry_after=1)
        until_full = self.period - now % self.period if self.window else self.period * (1 - self.level / self.size)
        limits = (RateLimit(self.tells, self.size, int(self.level), until_full),) if self.tells else ()
        self.in_flight += 1
        await asyncio.sleep(self.latency * self.random.uniform(0.5, 1.5))
        self.in_flight -= 1
        return Reply("Hello", provider.model, Tokens(10, 10), limits=limits)


@pytest.fixture
def job(monkeypatch):
    """Ask for `count` texts. It gives how many came, the seconds that it took, and the share of calls refused."""
    clock = SimulatedTime()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = clock.monotonic
    monkeypatch.setattr("evenhand.llm.gateway.asking.on_shared_loop", lambda work: work)
    monkeypatch.setattr("evenhand.llm.gateway.sending._jitter", random.Random(0))
    for module in ("sending", "throttle"):
        monkeypatch.setattr(f"evenhand.llm.gateway.{module}.time", clock)

    def run(server, count, **settings):
        async def write(number):
            with suppress(evenhand.JudgeError):
                return await model.agenerate(f"Text {number}", max_tokens=1000)

        model, started = evenhand.OpenAIChatModel("gpt-4o"), clock.now
        with evenhand.run(**{"max_concurrency": 64, "cache_enabled": False} | settings) as opened:
            opened.transport = server
            # Off the main thread, as the real loop is. Time would run on while it waited for the store's thread.
            answered = thread.submit(loop.run_until_complete, gather(range(count), write)).result().count("Hello")
        return answered, clock.now - started, server.refused / opened.usage.calls

    with closing(loop), ThreadPoolExecutor(1) as thread:
        yield run


@pytest.mark.parametrize("window", [False, True])
@pytest.mark.parametrize("tells", [None, "requests"])
def test_ten_a_second_are_used_and_few_are_refused(job, window, tells):
    answered, seconds, refused = job(Limited(window=window, tells=tells), 300)
    assert answered == 300 and seconds < 33
    assert refused < (0.05 if tells and not window else 0.15)


@pytest.mark.parametrize("window", [False, True])
def test_the_rate_is_found_from_afar_with_slow_replies(job, window):
    answered, seconds, refused = job(Limited(window=window, latency=2, trip=0.15), 900)
    assert answered == 900 and seconds < 100 and refused < 0.15


def test_a_minutes_window_loses_no_row(job):
    answered, seconds, refused = job(Limited(400, 60, window=True, latency=1, trip=0.1), 1000)
    assert answered == 1000 and seconds < 125 and refused < 0.2


def test_a_limit_on_tokens_is_kept_from_the_headers(job):
    told, untold = (job(Limited(30_000, 60, tells=tells, cost=1002), 90) for tells in ("tokens", None))
    assert told[0] == 90 and told[1] < 125
    assert told[2] < 0.1 and untold[2] > 0.3


def test_a_limit_on_calls_in_flight_is_mostly_used(job):
    server = Limited(latency=2)
    server.allows = lambda now: server.in_flight < 20
    answered, seconds, refused = job(server, 600)
    assert answered == 600 and seconds < 85 and refused < 0.2  # Kept full, it would take 60.


def test_a_rare_refusal_does_not_slow_a_job(job):
    server = Limited(latency=2, trip=0.1)
    server.allows = lambda now: server.random.random() > 0.01
    answered, seconds, _ = job(server, 960)
    assert answered == 960 and seconds < 42


def test_a_server_that_refuses_a_fifth_at_random_is_not_taken_for_a_limit(job):
    server = Limited(latency=2, trip=0.1)
    server.allows = lambda now: server.random.random() > 0.2
    answered, seconds, _ = job(server, 640)
    assert answered == 640 and seconds < 35  # With no refusals it takes 22.


def test_a_limit_just_under_what_the_concurrency_allows_is_found(job):
    answered, seconds, refused = job(Limited(latency=0.8, trip=0.05), 300, max_concurrency=10)
    assert answered == 300 and seconds < 35 and refused < 0.15


def test_a_job_picks_up_speed_after_an_outage(job):
    server = Limited(latency=2, trip=0.1)
    server.allows = lambda now: not 3 < now - START < 13
    answered, seconds, _ = job(server, 960)
    assert answered == 960 and seconds < 60


def test_rows_that_a_spent_budget_turns_away_wait_for_no_turn(job):
    answered, seconds, _ = job(Limited(), 300, budget=0.0125, requests_per_minute=60)
    assert 0 < answered < 20 and seconds < 30


@pytest.mark.parametrize(
    ("judge", "name"), [("gpt-4o", "x-ratelimit-{}-requests"), ("claude-haiku-4-5", "anthropic-ratelimit-requests-{}")]
)
def test_a_call_waits_for_an_allowance_that_the_headers_say_is_spent(server, judge, name):
    told = {"limit": "1", "remaining": "0", "reset": "400ms"}
    arrived = []

    def handler(call):
        arrived.append(time.monotonic())
        return Say({"score": 9}, headers={name.format(part).title(): value for part, value in told.items()})

    server.handler = handler
    assert all(evenhand.score(evenhand.Rubric("Polite?"), text, judge=judge) for text in "abc")
    assert arrived[2] - arrived[0] > 0.4


@pytest.mark.parametrize(
    ("limit", "remaining", "reset", "seconds"),
    [
        ("500", "499", "120ms", 0.12),
        ("500", "499", "2m59.56s", 179.56),
        ("500", "499", "1h0m0s", 3600),
        ("500", "499", "7", 7),
        ("500", "499", "2026-10-25T12:00:09Z", 9),
        ("-1", "-1", "0", None),
        ("500", "501", "1s", None),
        ("500", "499", "", None),
        ("500", "499", "soon", None),
        ("inf", "nan", "1s", None),
        ("9" * 400, "1", "1s", None),
        ("500", "499", "2026-10-25T11:00:00Z", None),
    ],
)
def test_headers_are_read_or_left_out(limit, remaining, reset, seconds):
    told = {"limit": limit, "remaining": remaining, "reset": reset}
    headers = {f"x-ratelimit-{part}-tokens": value for part, value in told.items()}
    found = list(limits_in(headers | {"date": "Sun, 25 Oct 2026 12:00:00 GMT"}))
    assert found == ([("tokens", 500, 499, pytest.approx(seconds))] if seconds else [])
