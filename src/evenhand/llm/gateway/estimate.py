"""What a dry run would have cost, counted from its real requests."""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from evenhand.core.calls import Provider, Request, Tokens
from evenhand.core.usage import Account, Usage
from evenhand.llm.gateway.caps import Caps, request_bytes, token_bound
from evenhand.llm.gateway.planned import PlannedRequests
from evenhand.llm.prices import Price
from evenhand.llm.providers.hosted import HostedProvider

# Until a run has shown how this model and metric really behave.
BYTES_A_TOKEN = 4
TYPICAL_REPLY_TOKENS = 150
REASONING_TOKENS = {"none": 0, "minimal": 100, "low": 500, "medium": 1500, "high": 4000, "xhigh": 8000, "max": 12000}
_THINKS_UNASKED = re.compile(
    r"(^|/)o\d|gpt-(5(?!\.[1-4]\b)|[6-9]|oss)|claude-[a-z]+-[5-9]|gemini-(2\.5|[3-9])(?!.*lite)|grok-(?!.*non-)"
    r"|qwen3|qwq|deepseek-(r|v4)|thinking|reasoner"
)


@dataclass(slots=True)
class CostLine:
    calls: int = 0
    cached: int = 0
    expected: float = 0.0
    at_most: float = 0.0
    unpriced: int = 0

    def to_dict(self) -> dict[str, Any]:
        costs = {"expected": None, "at_most": None} if self.unpriced else {}
        return {"calls": self.calls, "cached": self.cached, "expected": self.expected, "at_most": self.at_most} | costs


class Estimate:
    """The calls that a dry run would have made, and what they would have cost."""

    def __init__(self, planned: PlannedRequests | None = None) -> None:
        self.planned = planned
        self.batched = False
        self.lines: dict[Account, CostLine] = {}
        self.history: dict[Account, Usage] = {}
        self.seen: set[str] = set()
        """Keys of requests that the cache would hold by now."""

    def add_cached(self, account: Account) -> None:
        self.lines.setdefault(account, CostLine()).cached += 1

    def add_call(
        self, provider: Provider, key: str, request: Request, caps: Caps, price: Price | None, retries: int
    ) -> None:
        account = Account(provider.account, request.purpose)
        line = self.lines.setdefault(account, CostLine())
        line.calls += 1
        rate, attempts = 1.0, 1 + retries + (len(caps) > 1)
        if isinstance(provider, HostedProvider):
            if self.planned:
                self.planned.add(provider, key, request)
            if self.batched:
                rate, attempts = provider.batch_rate, 1
        if price is None:
            line.unpriced += 1
        else:
            tier = provider.options.service_tier
            line.expected += price.of(_expected_tokens(provider, request, caps[0], self.history[account]), tier) * rate
            line.at_most += price.at_most(token_bound(request, caps[0], provider.uncapped), tier) * rate * attempts

    @property
    def total(self) -> CostLine:
        return _sum(self.lines.values())

    def to_dict(self) -> dict[str, Any]:
        def grouped(by: str) -> dict[str, Any]:
            names = sorted({getattr(account, by) for account in self.lines})
            return {
                name: _sum(line for key, line in self.lines.items() if getattr(key, by) == name).to_dict()
                for name in names
            }

        return self.total.to_dict() | {
            "by_metric": grouped("purpose"),
            "by_model": grouped("model"),
            "unpriced": sorted({account.model for account, line in self.lines.items() if line.unpriced}),
        }


def _sum(lines: Iterable[CostLine]) -> CostLine:
    return CostLine(*map(sum, zip(*(asdict(line).values() for line in lines), strict=True)))


def _expected_tokens(provider: Provider, request: Request, cap: int, past: Usage) -> Tokens:
    size, most = request_bytes(request), cap + provider.uncapped.output
    if not past.request_bytes:
        effort = provider.options.reasoning_effort or ("medium" if _THINKS_UNASKED.search(provider.model) else "none")
        return Tokens(round(size / BYTES_A_TOKEN), min(most, TYPICAL_REPLY_TOKENS + REASONING_TOKENS[effort]))
    scale = size / past.request_bytes
    output = min(most, round(past.output_tokens / past.replies))
    return Tokens(round(past.input_tokens * scale), output, round(past.cached_tokens * scale))
