"""What tokens cost."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from evenhand.config.settings import PriceSettings
from evenhand.core.calls import Provider, Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice


@dataclass(frozen=True, slots=True)
class Rates:
    """Dollars per million tokens, for requests with more than `above` input tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above: int = -1


@dataclass(frozen=True, slots=True)
class Price:
    tiers: tuple[Rates, ...]
    per_request: float = 0.0

    def of(self, tokens: Tokens) -> float:
        rates = self._reached(tokens.input)[-1]
        fresh = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
        millionths = (
            fresh * rates.input
            + tokens.cache_read * rates.cache_read
            + tokens.cache_write * rates.cache_write
            + tokens.output * rates.output
        )
        return self.per_request + millionths / 1e6

    def at_most(self, bound: Tokens) -> float:
        """The cost if every input token is billed at the dearest rate."""
        millionths = max(
            bound.input * max(rates.input, rates.cache_read, rates.cache_write) + bound.output * rates.output
            for rates in self._reached(bound.input)
        )
        return self.per_request + millionths / 1e6

    def _reached(self, input_tokens: int) -> list[Rates]:
        return [rates for rates in self.tiers if input_tokens > rates.above]


FREE = Price((Rates(0, 0, 0, 0),))


def find_price(provider: Provider, own: Mapping[str, PriceSettings]) -> Price | None:
    if not provider.hosted:
        return FREE
    if price := own.get(provider.name) or own.get(provider.model):
        cached = price.input if price.cached_input is None else price.cached_input
        return Price((Rates(price.input, price.output, cached, price.input),))
    return _published_price(provider.vendor, provider.model, provider.endpoint)


def how_to_price(provider: Provider) -> str:
    return (
        f'[tool.evenhand.prices."{provider.model}"]   # in pyproject.toml; dollars per million tokens\n'
        "input = 0.10\noutput = 0.30"
    )


@cache
def _published_price(vendor: str, model: str, endpoint: str) -> Price | None:
    from genai_prices import Usage, calc_price  # Slow to import, and a rerun from the cache never needs it.

    with suppress(LookupError):  # Another host of an OpenAI-style API has prices of its own.
        return _flatten(calc_price(Usage(), model, provider_api_url=endpoint).model_price)
    with suppress(LookupError):
        return _flatten(calc_price(Usage(), model, provider_id="google" if vendor == "gemini" else vendor).model_price)
    return None


def _flatten(price: "ModelPrice") -> Price | None:
    """Plain floats: the library's own sum is slow beside the rest of a judgment, and has no worst case."""
    from genai_prices.types import TieredPrices

    listed = [price.input_mtok, price.output_mtok, price.cache_read_mtok, price.cache_write_mtok]
    if listed[0] is None or listed[1] is None:
        return None
    listed = [listed[0] if rate is None else rate for rate in listed]

    def rate_above(rate: object, start: int) -> float:
        if isinstance(rate, TieredPrices):
            rate = [rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1]
        return float(str(rate))

    starts = {-1, *(tier.start for rate in listed if isinstance(rate, TieredPrices) for tier in rate.tiers)}
    tiers = []
    for start in sorted(starts):
        fresh, output, cache_read, cache_write = (rate_above(rate, start) for rate in listed)
        tiers.append(Rates(fresh, output, cache_read, cache_write, above=start))
    return Price(tuple(tiers), per_request=rate_above(price.requests_kcount or 0, -1) / 1000)
