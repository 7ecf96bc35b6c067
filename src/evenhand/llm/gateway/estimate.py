"""What a dry run would have cost, counted from its real requests."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from evenhand.core.calls import Provider, Request, Tokens
from evenhand.core.text import counted, dollars, listed
from evenhand.core.usage import Account, Usage
from evenhand.llm.gateway.caps import BYTES_A_TOKEN, Caps, request_bytes, token_bound
from evenhand.llm.gateway.planned import PlannedRequests
from evenhand.llm.prices import Price
from evenhand.llm.providers.hosted import HostedProvider

# These are assumed until a run has shown how this model and metric really behave.
TYPICAL_REPLY_TOKENS = 150
REASONING_TOKENS = {"none": 0, "minimal": 100, "low": 500, "medium": 1500, "high": 4000, "xhigh": 8000, "max": 12000}
_REASONS_BY_DEFAULT = re.compile(
    r"(^|/)o\d|gpt-(5(?!\.[1-4]\b)|[6-9]|oss)|claude-[a-z]+-[5-9]|gemini-(2\.5|[3-9])(?!.*lite)|grok-(?!.*non-)"
    r"|qwen3|qwq|deepseek-(r|v4)|thinking|reasoner"
)


@dataclass(slots=True, kw_only=True)
class CostLine:
    """The calls that would be made for one model and purpose, or for several together, and their cost in dollars."""

    calls: int = 0
    cached: int = 0
    expected: float = 0.0
    at_most: float = 0.0
    unpriced: int = 0
    """How many of the calls have no known price, and so are missing from both costs."""

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain data. The costs are None if any call has no known price."""
        return {
            "calls": self.calls,
            "cached": self.cached,
            "expected": None if self.unpriced else self.expected,
            "at_most": None if self.unpriced else self.at_most,
        }


class Estimate:
    """The calls that a dry run would have made, and what they would cost.

    Args:
        planned: Where to keep the requests themselves, for a batch that will send them.
    """

    def __init__(self, planned: PlannedRequests | None = None) -> None:
        self.planned = planned
        self.batched = False
        """Whether hosted calls are priced as a batch's."""
        self.lines: dict[Account, CostLine] = {}
        self.history: dict[Account, Usage] = {}
        """What the last few real runs used, from which the expected cost is found."""
        self.seen: set[str] = set()
        """The keys of the requests so far, whose replies the cache would hold by now."""

    def add_cached(self, account: Account) -> None:
        """Count a request that the cache would answer."""
        self.lines.setdefault(account, CostLine()).cached += 1

    def add_call(
        self, provider: Provider, key: str, request: Request, caps: Caps, price: Price | None, retries: int
    ) -> None:
        """Count a request that would be sent. Its account's `history` must have been filled in.

        Args:
            provider: Who would get it.
            key: Its key in the cache.
            request: The request.
            caps: The output caps that it could be sent with.
            price: The model's price, if it is known.
            retries: How many times it could be tried again.
        """
        account = Account(provider.account, request.purpose)
        line = self.lines.setdefault(account, CostLine())
        line.calls += 1
        rate = 1.0
        attempts = 1 + retries
        if len(caps) > 1:  # A reply that is cut off is asked for once more, with a larger cap.
            attempts += 1
        if isinstance(provider, HostedProvider):
            if self.planned:
                self.planned.add(provider, key, request)
            if self.batched:
                rate, attempts = provider.batch_rate, 1
        if price is None:
            line.unpriced += 1
        else:
            terms = provider.terms
            tokens = _expected_tokens(provider, request, caps[0], self.history[account])
            line.expected += price.of(tokens, terms.tier) * rate
            line.at_most += price.at_most(token_bound(provider, request, caps[0]), terms) * rate * attempts

    @property
    def total(self) -> CostLine:
        """All the lines together."""
        return _sum(self.lines.values())

    def to_dict(self) -> dict[str, Any]:
        """Return what `--dry-run --json` prints: the total, the same by metric and by model, and unpriced models."""

        def grouped(by: str) -> dict[str, Any]:
            names = sorted({getattr(account, by) for account in self.lines})
            return {
                name: _sum(line for account, line in self.lines.items() if getattr(account, by) == name).to_dict()
                for name in names
            }

        return self.total.to_dict() | {
            "by_metric": grouped("purpose"),
            "by_model": grouped("model"),
            "unpriced": self._unpriced_models(),
        }

    def __str__(self) -> str:
        total = self.total
        calls = f"{counted(total.calls, 'call')} to make, and {total.cached:,} cached."
        if total.unpriced:
            return f"{calls} The cost is unknown, because no price is known for {listed(self._unpriced_models())}."
        return (
            f"{calls} Expected cost {dollars(total.expected)}; at most {dollars(total.at_most)}, "
            "if every call used its largest cap and all its retries."
        )

    def __repr__(self) -> str:
        return f"<Estimate: {self}>"

    def _unpriced_models(self) -> list[str]:
        return sorted({account.model for account, line in self.lines.items() if line.unpriced})


def _sum(lines: Iterable[CostLine]) -> CostLine:
    total = CostLine()
    for line in lines:
        total.calls += line.calls
        total.cached += line.cached
        total.expected += line.expected
        total.at_most += line.at_most
        total.unpriced += line.unpriced
    return total


def _expected_tokens(provider: Provider, request: Request, cap: int, past: Usage) -> Tokens:
    """Return the tokens that a request is likely to be billed for, by past runs if there were any."""
    size, most_output = request_bytes(provider, request), cap + provider.uncapped.output
    if not past.request_bytes:
        output = TYPICAL_REPLY_TOKENS + REASONING_TOKENS[_likely_effort(provider)]
        return Tokens(input=round(size / BYTES_A_TOKEN), output=min(most_output, output))
    scale = size / past.request_bytes
    return Tokens(
        input=round(past.input_tokens * scale),
        output=min(most_output, round(past.output_tokens / past.replies)),
        cache_read=round(past.cached_tokens * scale),
    )


def _likely_effort(provider: Provider) -> str:
    if provider.options.reasoning_effort:
        return provider.options.reasoning_effort
    return "medium" if _REASONS_BY_DEFAULT.search(provider.model) else "none"
