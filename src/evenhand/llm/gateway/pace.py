"""The pace of calls to a server that does not state its limit: additive increase with multiplicative decrease.

Pacing starts from the rate that the server last accepted, and ends if the rate doubles or halves from there. Doubled,
the limit has gone. Halved, slowing down does not help: a busy server refuses a share of the calls however slowly they
come. From then on only a streak of refusals starts it, which a limit gives and chance does not.
"""

from collections import OrderedDict, deque
from dataclasses import dataclass

SCATTERED = 10  # Refusals, within ten times as many calls, that start the pacing.
STREAK = 6  # A server that refuses a fifth of the calls at random gives one in 20,000 calls.
INCREASE = 0.05  # Calls a second, for each reply.
DECREASE = 0.8
FIRST_BURST = 10


@dataclass(slots=True)
class Bucket:
    """A token bucket. What is larger than the bucket goes when it is full, and leaves a debt."""

    size: float
    rate: float
    level: float
    at: float

    def wait(self, amount: float, now: float) -> float:
        """Return the seconds until it holds this much."""
        self.level, self.at = min(self.size, self.level + (now - self.at) * self.rate), now
        return (min(amount, self.size) - self.level) / self.rate


class Pace:
    """The rate at which one model's calls may go. Calls are numbered as they are sent."""

    def __init__(self, now: float) -> None:
        self._bucket = Bucket(size=FIRST_BURST, rate=FIRST_BURST**2, level=FIRST_BURST, at=now)
        self._first_rate: float | None = None
        """The rate at which pacing started, or None while calls are not paced."""
        self._slowed_in_vain = False
        self._sent = 0
        self._sent_at_decrease = 0
        self._accepted: OrderedDict[int, float] = OrderedDict()
        """When each call of the last second was sent, unless it has been refused."""
        self._refused: deque[int] = deque(maxlen=100)

    def wait(self, now: float) -> float:
        """Return the seconds until the next call may go."""
        return self._bucket.wait(1, now)

    def take(self, now: float) -> int:
        """Count a call that is about to be sent, and return its number."""
        self._sent += 1
        self._bucket.level -= 1
        self._accepted[self._sent] = now
        while next(iter(self._accepted.values())) < now - 1:
            self._accepted.popitem(last=False)
        if self._first_rate is None:  # A refusal comes far sooner than a reply, so a short ramp spares a flood of them.
            self._bucket.size += 1
            self._bucket.rate += FIRST_BURST
        return self._sent

    def give_back(self, number: int) -> None:
        """Take back a call that was not sent after all."""
        self._bucket.level += 1
        self._accepted.pop(number, None)

    def succeeded(self) -> None:
        """Raise the rate for a reply."""
        if self._first_rate is not None:
            self._set_rate(self._bucket.rate + INCREASE, self._first_rate)

    def refused(self, number: int) -> None:
        """Lower the rate for a refusal."""
        self._accepted.pop(number, None)
        self._refused.append(number)
        if self._is_in_streak(number) or (self._first_rate is None and self._is_worth_pacing()):
            rate = first_rate = max(1.0, len(self._accepted))
        elif self._first_rate is not None and number > self._sent_at_decrease:  # Earlier ones went at the old rate.
            rate, first_rate = DECREASE * self._bucket.rate, self._first_rate
        else:
            return
        self._set_rate(rate, first_rate)
        self._slowed_in_vain = self._slowed_in_vain or self._first_rate is None
        self._sent_at_decrease = self._sent
        self._bucket.level = min(self._bucket.level, 0)

    def _set_rate(self, rate: float, first_rate: float) -> None:
        self._bucket.rate = rate
        self._bucket.size = 1 + rate / 10  # A late timer may catch up a tenth of a second.
        self._first_rate = first_rate if first_rate / 2 < rate < first_rate * 2 else None

    def _is_worth_pacing(self) -> bool:
        recent = sum(number > self._sent - 10 * SCATTERED for number in self._refused)
        return recent >= SCATTERED and not self._slowed_in_vain

    def _is_in_streak(self, number: int) -> bool:
        """Return whether a call is one of `STREAK` refused in a row, in the order of sending and not of answering."""
        refused = set(self._refused)
        starts = range(number - STREAK + 1, number + 1)
        return any(refused.issuperset(range(start, start + STREAK)) for start in starts)
