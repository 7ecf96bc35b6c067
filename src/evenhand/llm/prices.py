"""What tokens cost."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from evenhand.core.calls import PriceListing, Provider, Tokens
from evenhand.core.settings import PriceSettings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

CACHE_WRITE = 1.25
_SLOT = 900  # Seconds. Listed prices change on the hour or the half hour.
_DAY = 86400
_UNLISTED_TIERS = {"flex": 0.5, "priority": 2.0, "fast": 2.0}  # Times the standard price.


@dataclass(frozen=True, slots=True)
class Rates:
    """Dollars per million tokens, for requests with more than `above` input tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above: int = -1


@dataclass(frozen=True, slots=True)
class Tariff:
    """A model's rates at one time, in one service tier."""

    bands: tuple[Rates, ...]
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
        return [rates for rates in self.bands if input_tokens > rates.above]


@dataclass(frozen=True, slots=True)
class FixedPrice:
    """The user's own price, which holds at all hours and in every tier."""

    tariff: Tariff

    def of(self, tokens: Tokens, tier: str | None = None) -> float:
        return self.tariff.of(tokens)

    def at_most(self, bound: Tokens, tier: str | None = None) -> float:
        return self.tariff.at_most(bound)


@dataclass(frozen=True, slots=True)
class ListedPrice:
    model: "ModelInfo"
    surcharge: float
    _tariffs: dict[tuple[int, str | None, int], tuple[Tariff, ...]] = field(default_factory=dict)

    def of(self, tokens: Tokens, tier: str | None = None) -> float:
        return self._over(_SLOT, tier)[0].of(tokens)

    def at_most(self, bound: Tokens, tier: str | None = None) -> float:
        """At any hour of the coming day. A call that asks for a cheaper tier may be served in the standard one."""
        return max(tariff.at_most(bound) for each in {tier, None} for tariff in self._over(_DAY + _SLOT, each))

    def _over(self, seconds: int, tier: str | None) -> tuple[Tariff, ...]:
        now = int(time.time()) // _SLOT * _SLOT
        if (key := (now, tier, seconds)) not in self._tariffs:
            if len(self._tariffs) > 100:
                self._tariffs.clear()
            self._tariffs[key] = tuple({self._at(moment, tier) for moment in range(now, now + seconds, _SLOT)})
        return self._tariffs[key]

    def _at(self, moment: int, tier: str | None) -> Tariff:
        listed = any(tier in variant.when.values() for variant in self.model.price_variants or ())
        context = {"service_tier": tier, "speed": tier} if tier else None
        price = self.model.get_prices(datetime.fromtimestamp(moment, UTC), context)
        return _flatten(price, self.surcharge * (1 if listed else _UNLISTED_TIERS.get(tier or "", 1)))


Price = FixedPrice | ListedPrice
FREE = FixedPrice(Tariff((Rates(0, 0, 0, 0),)))


def find_price(provider: Provider, own: Mapping[str, PriceSettings]) -> Price | None:
    if provider.hosted and (price := own.get(provider.name) or own.get(provider.model)):
        read = price.input if price.cached_input is None else price.cached_input
        write = price.input * CACHE_WRITE if price.cache_write is None else price.cache_write
        return FixedPrice(Tariff((Rates(price.input, price.output, read, write),)))
    return listed_price(provider.model, provider.listing) if provider.listing else FREE


def how_to_price(provider: Provider) -> str:
    """A table to fill in. An invented figure would be pasted, and the budget would then rest on it."""
    from genai_prices.data import providers

    name = provider.model.lower().rpartition("/")[2]
    hosts = [
        (host, model)
        for host in providers
        for model in host.models
        if (model.is_match(name) or model.id.lower().endswith(f"/{name}")) and _has_price(model)
    ]
    heading = f'[tool.evenhand.prices."{provider.model}"]   # in pyproject.toml; dollars per million tokens\n'
    if not hosts:
        return heading + "input =\noutput ="
    # Its maker's price, or else OpenRouter's, which follows the market.
    host, model = max(
        hosts,
        key=lambda each: (bool(each[0].model_match and each[0].model_match.is_match(name)), each[0].id == "openrouter"),
    )
    rates = _flatten(model.get_prices(datetime.now(UTC)), 1).bands[0]
    return (
        heading + f"input = {rates.input:g}   # as listed for {host.name}: check your host's\noutput = {rates.output:g}"
    )


@cache
def listed_price(model: str, listing: PriceListing) -> ListedPrice | None:
    from genai_prices.data_snapshot import get_snapshot  # Slow to import, and a rerun from the cache never needs it.

    # Another host of a vendor's API has prices of its own.
    for host, url in ((None, listing.url), (listing.host, None)):
        with suppress(LookupError):
            _, found = get_snapshot().find_provider_model(model, None, host, url)
            return ListedPrice(found, listing.surcharge) if _has_price(found) else None
    return None


def _has_price(model: "ModelInfo") -> bool:
    price = model.get_prices(datetime.now(UTC))
    return price.input_mtok is not None and price.output_mtok is not None


def _flatten(price: "ModelPrice", times: float) -> Tariff:
    """Plain floats: the library's own sum is slow beside the rest of a judgment, and has no worst case."""
    from genai_prices.types import TieredPrices

    listed = [price.input_mtok, price.output_mtok, price.cache_read_mtok, price.cache_write_mtok]
    listed = [listed[0] if rate is None else rate for rate in listed]

    def rate_above(rate: object, start: int) -> float:
        if isinstance(rate, TieredPrices):
            rate = [rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1]
        return float(str(rate or 0)) * times

    starts = {-1, *(tier.start for rate in listed if isinstance(rate, TieredPrices) for tier in rate.tiers)}
    bands = []
    for start in sorted(starts):
        fresh, output, cache_read, cache_write = (rate_above(rate, start) for rate in listed)
        bands.append(Rates(fresh, output, cache_read, cache_write, above=start))
    return Tariff(tuple(bands), per_request=rate_above(price.requests_kcount, -1) / 1000)
