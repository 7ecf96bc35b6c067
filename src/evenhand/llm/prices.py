"""What a model's tokens cost: the user's own price, or else the one that genai-prices lists."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from evenhand.core.calls import BillingTerms, PriceListing, Provider, Tokens
from evenhand.core.settings import PriceSettings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, Provider as ListedHost

CACHE_WRITE_MARKUP = 1.25  # Times the input price, where the user gives no price for a write to the prompt cache.
LONG_CACHE_WRITE_MARKUP = 2.0  # The same, for a write that is kept for an hour.
STANDARD_TERMS = BillingTerms()
_SLOT_SECONDS = 900  # A listed price holds at least this long, because they change on the hour or the half hour.
_DAY_SECONDS = 86400
_UNLISTED_TIER_FACTORS = {"flex": 0.5, "priority": 2.0, "fast": 2.0}  # Times the standard price.


@dataclass(frozen=True, slots=True, kw_only=True)
class TokenRates:
    """Dollars per million tokens of each kind, for requests with more than `above` input tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    above: int = -1

    @property
    def long_cache_write(self) -> float:
        """The rate of a write that is kept for an hour."""
        return max(self.cache_write, self.input * LONG_CACHE_WRITE_MARKUP)

    def dearest_input(self, terms: BillingTerms) -> float:
        """Return the highest rate at which an input token can be billed on these terms."""
        return max(self.input, self.cache_read, self.long_cache_write if terms.long_cache_writes else self.cache_write)


@dataclass(frozen=True, slots=True)
class Tariff:
    """A model's rates at one time, in one service tier."""

    bands: tuple[TokenRates, ...]
    """The rates for requests of each size, smallest first."""
    per_request: float = 0.0

    def of(self, tokens: Tokens) -> float:
        """Return the cost in dollars of a call that used these tokens."""
        rates = self._bands_reached(tokens.input)[-1]
        uncached = max(0, tokens.input - tokens.cache_read - tokens.cache_write)
        millionths = (
            uncached * rates.input
            + tokens.cache_read * rates.cache_read
            + (tokens.cache_write - tokens.long_cache_write) * rates.cache_write
            + tokens.long_cache_write * rates.long_cache_write
            + tokens.output * rates.output
        )
        return self.per_request + millionths / 1e6

    def at_most(self, bound: Tokens, terms: BillingTerms) -> float:
        """Return the most that a call within `bound` can cost, with every input token at the dearest rate."""
        millionths = max(
            bound.input * rates.dearest_input(terms) + bound.output * rates.output
            for rates in self._bands_reached(bound.input)
        )
        return self.per_request + millionths / 1e6

    def _bands_reached(self, input_tokens: int) -> list[TokenRates]:
        return [rates for rates in self.bands if input_tokens > rates.above]


@dataclass(frozen=True, slots=True)
class FixedPrice:
    """A price that holds at all hours and in every tier and place, such as the user's own."""

    tariff: Tariff

    def of(self, tokens: Tokens, tier: str | None = None, surcharge: float = 1.0) -> float:
        """Return the cost in dollars of a call that used these tokens."""
        return self.tariff.of(tokens)

    def at_most(self, bound: Tokens, terms: BillingTerms = STANDARD_TERMS) -> float:
        """Return the most that a call within `bound` can cost."""
        return self.tariff.at_most(bound, terms)


@dataclass(frozen=True, slots=True)
class ListedPrice:
    """A price from genai-prices, which may depend on the hour and on the service tier."""

    model: "ModelInfo"
    surcharge: float
    """The factor by which this host or region is dearer than the listing."""
    _cached_tariffs: dict[tuple[int, str | None, int], tuple[Tariff, ...]] = field(default_factory=dict)

    def of(self, tokens: Tokens, tier: str | None = None, surcharge: float = 1.0) -> float:
        """Return the cost in dollars, at this hour, of a call that used these tokens."""
        [tariff] = self._tariffs_during(_SLOT_SECONDS, tier)
        return tariff.of(tokens) * surcharge

    def at_most(self, bound: Tokens, terms: BillingTerms = STANDARD_TERMS) -> float:
        """Return the most that a call within `bound` can cost at any hour of the coming day.

        The standard tier counts too, because a call that asks for a cheaper tier may be served in that one.
        """
        return terms.surcharge * max(
            tariff.at_most(bound, terms)
            for served_tier in {terms.tier, None}
            for tariff in self._tariffs_during(_DAY_SECONDS + _SLOT_SECONDS, served_tier)
        )

    def _tariffs_during(self, seconds: int, tier: str | None) -> tuple[Tariff, ...]:
        """Return the distinct tariffs that apply from the start of the present slot."""
        start = int(time.time()) // _SLOT_SECONDS * _SLOT_SECONDS
        key = (start, tier, seconds)
        if key not in self._cached_tariffs:
            if len(self._cached_tariffs) > 100:
                self._cached_tariffs.clear()
            moments = range(start, start + seconds, _SLOT_SECONDS)
            self._cached_tariffs[key] = tuple({self._tariff_at(moment, tier) for moment in moments})
        return self._cached_tariffs[key]

    def _tariff_at(self, moment: int, tier: str | None) -> Tariff:
        context = {"service_tier": tier, "speed": tier} if tier else None
        price = self.model.get_prices(datetime.fromtimestamp(moment, UTC), context)
        tier_is_listed = any(tier in variant.when.values() for variant in self.model.price_variants or ())
        tier_factor = 1 if tier_is_listed else _UNLISTED_TIER_FACTORS.get(tier or "", 1)
        return _to_tariff(price, self.surcharge * tier_factor)


Price = FixedPrice | ListedPrice
FREE = FixedPrice(Tariff((TokenRates(input=0, output=0, cache_read=0, cache_write=0),)))


def find_price(provider: Provider, user_prices: Mapping[str, PriceSettings]) -> Price | None:
    """Return a model's price, or None if it is not known. The user's own price comes before a listed one."""
    if provider.hosted:
        price = user_prices.get(provider.name) or user_prices.get(provider.model)
        if price:
            return _fixed_price(price)
    if provider.free or not provider.hosted:
        return FREE
    return listed_price(provider.model, provider.listing) if provider.listing else None


def how_to_price(provider: Provider) -> str:
    """Return the lines of pyproject.toml in which the user can give a model's price.

    The figures are those of another host that lists the model, or else blank. An invented figure would be pasted, and
    the budget would then rest on it.
    """
    from genai_prices.data import providers as hosts

    name = provider.model.lower().rpartition("/")[2]
    heading = f'[tool.evenhand.prices."{provider.model}"]   # in pyproject.toml; dollars per million tokens'
    listings = [
        (host, model)
        for host in hosts
        for model in host.models
        if (model.is_match(name) or model.id.lower().endswith(f"/{name}")) and _has_price(model)
    ]
    if not listings:
        return f"{heading}\ninput =\noutput ="

    def preference(listing: "tuple[ListedHost, ModelInfo]") -> tuple[bool, bool]:
        """Prefer the price of the model's maker, and then OpenRouter's, which follows the market."""
        host, _ = listing
        is_maker = bool(host.model_match and host.model_match.is_match(name))
        return is_maker, host.id == "openrouter"

    host, model = max(listings, key=preference)
    rates = _to_tariff(model.get_prices(datetime.now(UTC)), factor=1).bands[0]
    source = f"# as listed for {host.name}: check your host's"
    return f"{heading}\ninput = {rates.input:g}   {source}\noutput = {rates.output:g}"


@cache
def listed_price(model: str, listing: PriceListing) -> ListedPrice | None:
    """Return the price that genai-prices has for a model, or None if it has none."""
    from genai_prices.data_snapshot import get_snapshot  # Slow to import, and a rerun from the cache never needs it.

    # The address is tried first, because another host of a vendor's API has prices of its own.
    for host, url in ((None, listing.url), (listing.host, None)):
        if listing.free_output and not (host or url):  # The name alone might find a chat model.
            continue
        with suppress(LookupError):
            _, listed_model = get_snapshot().find_provider_model(model, None, host, url)
            has_price = _has_price(listed_model, listing.free_output)
            return ListedPrice(listed_model, listing.surcharge) if has_price else None
    return None


def _fixed_price(price: PriceSettings) -> FixedPrice:
    rates = TokenRates(
        input=price.input,
        output=price.output,
        cache_read=price.input if price.cached_input is None else price.cached_input,
        cache_write=price.input * CACHE_WRITE_MARKUP if price.cache_write is None else price.cache_write,
    )
    return FixedPrice(Tariff((rates,)))


def _has_price(model: "ModelInfo", free_output: bool = False) -> bool:
    price = model.get_prices(datetime.now(UTC))
    return price.input_mtok is not None and (free_output or price.output_mtok is not None)


def _to_tariff(price: "ModelPrice", factor: float) -> Tariff:
    """Convert a listed price to plain floats, multiplied by `factor`.

    The library's own sum is slow beside the rest of a judgment, and has no worst case.
    """
    from genai_prices.types import TieredPrices

    def dollars_above(rate: object, start: int) -> float:
        if isinstance(rate, TieredPrices):
            reached = [tier.price for tier in rate.tiers if tier.start <= start]
            rate = reached[-1] if reached else rate.base
        return float(str(rate or 0)) * factor

    # Where no rate of its own is listed for a kind of token, it costs as much as input.
    output = price.input_mtok if price.output_mtok is None else price.output_mtok
    cache_read = price.input_mtok if price.cache_read_mtok is None else price.cache_read_mtok
    cache_write = price.input_mtok if price.cache_write_mtok is None else price.cache_write_mtok
    starts = {-1}
    for rate in (price.input_mtok, output, cache_read, cache_write):
        if isinstance(rate, TieredPrices):
            starts.update(tier.start for tier in rate.tiers)
    bands = tuple(
        TokenRates(
            input=dollars_above(price.input_mtok, start),
            output=dollars_above(output, start),
            cache_read=dollars_above(cache_read, start),
            cache_write=dollars_above(cache_write, start),
            above=start,
        )
        for start in sorted(starts)
    )
    return Tariff(bands, per_request=dollars_above(price.requests_kcount, -1) / 1000)
