"""Finding the rate of a server from its refusals.

At a refusal the server's allowance is empty. So what it accepted between two refusals, over the time between them,
is its rate, whether it counts requests or tokens, in a bucket or in a window.
"""

import math
import time
from collections import deque
from dataclasses import dataclass

FIRST_BURST = 10
LONGEST_GAP = 1.0  # Seconds between calls.
BASELINE_CALLS, BASELINE_SECONDS = 30, 10.0  # A rate is measured over at least both, once there are so many.
FEWEST_CALLS = 5
HEADROOM = 1.03
# After either of these with no refusal the pace is 2.7 times as fast. It rises slowly at first, and then steeply.
PROBE_CALLS, PROBE_SECONDS = 150, 10.0
MEMORY_SECONDS = 15.0  # With no refusal for so long, the rate is forgotten.
IDLE_SECONDS = 0.1  # Until there is a rate, calls are counted from the last lull.


@dataclass(slots=True)
class Bucket:
    """A token bucket. What is larger than the bucket goes when it is full, and leaves a debt."""

    size: float
    rate: float
    level: float
    at: float

    def wait(self, amount: float, now: float) -> float:
        """Seconds until it holds this much."""
        self.level, self.at = min(self.size, self.level + (now - self.at) * self.rate), now
        return (min(amount, self.size) - self.level) / self.rate


@dataclass(slots=True)
class _Spell:
    """Refusals with no call accepted between them, by when they were sent."""

    start: float
    end: float
    accepted: int
    """Calls before it."""
    in_flight: float = math.inf
    """The fewest other calls at any of its refusals."""

    @property
    def resume(self) -> float:
        """While nothing gets through, the pauses grow."""
        return self.end + min((self.end - self.start) / 2, LONGEST_GAP)

    def is_baseline_for(self, later: "_Spell", seconds: float = BASELINE_SECONDS) -> bool:
        return later.accepted - self.accepted >= BASELINE_CALLS and later.end - self.end >= seconds


class Pace:
    _rate: float | None
    """Calls a second. None until one is refused."""
    _slowest: float
    _safe_in_flight: float
    _spells: deque[_Spell]

    def __init__(self) -> None:
        self.bucket = Bucket(FIRST_BURST, 1, FIRST_BURST, time.monotonic())
        self.calls = self.lost = self.in_flight = 0
        """Of the calls, `lost` were refused or never sent."""
        self._last_asked = -math.inf
        self._forget(time.monotonic())

    def wait(self, now: float) -> float:
        """Seconds until the next call may go."""
        since, limit = (self._spells[-1].end, MEMORY_SECONDS) if self._rate else (self._last_asked, IDLE_SECONDS)
        if now - since > limit:
            self._forget(now)
        self._last_asked = now
        last, bucket, accepted = self._spells[-1], self.bucket, self.calls - self.lost
        if self._rate:
            calm = max((now - last.end) / PROBE_SECONDS, (accepted - last.accepted) / PROBE_CALLS)
            bucket.rate = self._rate * math.exp(min(calm, 3) ** 2)
            # A late timer may catch up a tenth of a second, once enough calls have shown that the rate is real.
            bucket.size = 1.5 + min(bucket.rate, accepted / 2) / 10
        else:  # A refusal comes far sooner than a reply, so a ramp of under half a second can spare a flood of them.
            bucket.size = max(self.calls, FIRST_BURST)
            bucket.rate = 10 * bucket.size
        if now < last.resume:
            return last.resume - now
        bucket.level = max(bucket.level, -1 - self._safe_in_flight)
        paced = bucket.wait(1, now)
        return 0 if self.in_flight < self._safe_in_flight else paced

    def refused(self, sent: float, number: int) -> None:
        """`number` calls went before it."""
        spells, latest = self._spells, _Spell(sent, sent, number - self.lost, self.in_flight - 1)
        self.lost += 1
        if not self._rate and sent < spells[0].end:  # The count started while it was on its way.
            spells[0] = latest
        if self._rate and latest.accepted <= spells[-1].accepted:
            last = spells.pop()
            latest = _Spell(last.start, max(sent, last.end), last.accepted, min(latest.in_flight, last.in_flight))
        elif self._rate and spells[1].is_baseline_for(spells[-1], seconds=1):
            # A busy server refuses a share of the calls however slowly they come. That must not slow them for ever.
            self._slowest = max(self._slowest, self._rate / 4)
        spells.append(latest)
        self.bucket.level, self.bucket.at = min(self.bucket.level, 0), max(self.bucket.at, latest.resume)
        while len(spells) > 2 and spells[1].is_baseline_for(latest):
            spells.popleft()
        self._rate = max(min(self.bucket.rate, HEADROOM * self._measured()), self._slowest)
        # A server that limits the calls in flight can take another as soon as one lands.
        self._safe_in_flight = min(each.in_flight for each in spells) if spells[0].is_baseline_for(latest) else 0

    def _measured(self) -> float:
        """The lower of two rates that err upwards: since the first spell, which may count a burst, and a later one."""
        first, *later = self._spells
        latest = later[-1]
        # Calls that go together come back in any order, so a count is not exact, and a small one says nothing.
        fewest = min(max(FEWEST_CALLS, 0.3 * (latest.accepted - first.accepted)), BASELINE_CALLS)
        enough = max(fewest, 0.7 * (latest.accepted - later[0].accepted))
        origins = [first, *[each for each in later if latest.accepted - each.accepted >= enough][-1:]]
        # Part of another call may have been due.
        spans = [(latest.accepted - each.accepted + 0.5, latest.end - each.resume) for each in origins]
        return min((calls / seconds for calls, seconds in spans if seconds > 0), default=math.inf)

    def _forget(self, now: float) -> None:
        self._rate = None
        self._slowest, self._safe_in_flight = 1 / LONGEST_GAP, 0.0
        self._spells = deque([_Spell(now, now, self.calls - self.lost)])  # No refusal, but where the count starts.
