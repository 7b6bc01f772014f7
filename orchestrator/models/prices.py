"""Prices and context windows of hosted models, from the data bundled with genai-prices. No network is used."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypeAlias

from planact.core.data.json import JsonObject
from planact.core.errors import ConfigError
from planact.core.llm.messages import Usage
from planact.models.http.endpoint import Address
from planact.models.lenient_json import as_object, text_of
from planact.models.providers import AZURE

Terms: TypeAlias = tuple[tuple[str, str], ...]
"""What a price depends on beside the model, such as (("service_tier", "flex"),)."""

_CLOSED_WEIGHTS = re.compile(r"(gpt-\d|o\d(-|$)|claude-|gemini-|grok-[3-9])[\w.-]*$")


@dataclass(frozen=True)
class Rates:
    """Dollars for a million tokens, for prompts longer than `above`."""

    input: float
    output: float
    cached: float
    cache_write: float
    above: int = -1
    per_request: float = 0


@dataclass(frozen=True)
class ModelPrices:
    rates: Sequence[Rates] = ()
    context_window: int | None = None


class Prices:
    """One model's prices: the user's, or else those of the list, for the service tier that its requests get."""

    def __init__(
        self,
        name: str,
        address: Address,
        given: Sequence[float] | None,
        settings: JsonObject,
        *,
        write_factor: float,
        on_window: Callable[[int | None], None] = lambda window: None,
    ) -> None:
        """`settings` are those that the user adds to each request, which may choose a tier or a lasting cache."""
        self._name, self._address, self._on_window = name, address, on_window
        self._for_an_hour = as_object(settings.get("cache_control")).get("ttl") == "1h"
        self._given = None if given is None else [_given_rates(given, 2 if self._for_an_hour else write_factor)]
        self._listed: dict[Terms, ModelPrices] = {}
        self._terms = terms_in(settings)
        """The dearest that were asked for, or that a reply has named."""
        self._tier_is_known = "service_tier" in dict(self._terms)

    def listed(self, terms: Terms = ()) -> ModelPrices:
        if terms not in self._listed:
            is_first = not self._listed
            self._listed[terms] = _look_up(self._name, self._address, self._for_an_hour, terms)
            if is_first:
                self._on_window(self._listed[terms].context_window)
        return self._listed[terms]

    def cost(self, usage: Usage) -> float | None:
        """A project can make priority its default, so an estimate allows for that until a reply has shown the tier."""
        if usage.estimated and not self._tier_is_known:
            return self._cost(usage, (*self._terms, ("service_tier", "priority")))
        return self._cost(usage, self._terms)

    def cost_as_served(self, usage: Usage, completion: JsonObject) -> float | None:
        """Learns the tier from a reply. Returns its cost only if that differs from what `cost` gives from now on."""
        served = terms_in(dict(self._terms) | as_object(completion.get("usage")) | completion)
        self._tier_is_known = True
        if served == self._terms or (usd := self._cost(usage, served)) is None:
            return None
        if usd >= (self._cost(usage, self._terms) or 0):
            self._terms = served
            return None
        return usd

    def batch_cost(self, usage: Usage) -> float | None:
        """Through a Batch API. Where no price is listed for that, it is half, as OpenAI and Anthropic charge."""
        live, batch = self._cost(usage, ()), self._cost(usage, (("processing", "batch"),))
        return live / 2 if live and batch == live else batch

    def _cost(self, usage: Usage, terms: Terms) -> float | None:
        for tier in reversed(self._given or self.listed(terms).rates):
            if usage.input_tokens > tier.above:
                cached = min(usage.cached_tokens, usage.input_tokens)
                written = min(usage.cache_write_tokens, usage.input_tokens - cached)
                tokens = (usage.input_tokens - cached - written) * tier.input + usage.output_tokens * tier.output
                tokens += cached * tier.cached + written * tier.cache_write
                return tokens / 1e6 + tier.per_request * max(usage.model_calls, 1)
        return None


def terms_in(fields: JsonObject) -> Terms:
    named = ((name, text_of(fields.get(name))) for name in ("service_tier", "speed", "inference_geo"))
    return tuple((name, value) for name, value in named if value not in ("", "auto"))


def _given_rates(price: Sequence[float], write_factor: float) -> Rates:
    numbers = isinstance(price, tuple | list) and all(isinstance(n, int | float) and 0 <= n < math.inf for n in price)
    if not numbers or len(price) not in (2, 3, 4):
        raise ConfigError(f"price must be dollars for a million tokens, in and out, such as (0.25, 2), not {price!r}.")
    cached, written = (*price[2:], *(price[0], price[0] * write_factor)[len(price) - 2 :])
    return Rates(price[0], price[1], cached, written)


def _look_up(name: str, address: Address, for_an_hour: bool, terms: Terms) -> ModelPrices:
    """Slow the first time: call it off the loop."""
    if address.is_loopback and not _CLOSED_WEIGHTS.match(name.rpartition("/")[2].lower()):
        return ModelPrices()  # and the import is saved
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    try:
        provider = snapshot.find_provider(None, "azure" if address.provider is AZURE else None, address.base_url)
    except LookupError:
        # A gateway, or the user's own machine. Only a model that nobody can host for themselves has a sure price.
        if not _CLOSED_WEIGHTS.match(name := name.rpartition("/")[2].lower()):
            return ModelPrices()
        provider = None
    try:
        _, model = snapshot.find_provider_model(name, provider, None, None)
    except LookupError:
        return ModelPrices()
    # Where the price follows the clock, the dearest hour keeps a budget a ceiling.
    today = datetime.now(UTC)
    schedules = (_tiers(model.get_prices(today.replace(hour=hour), dict(terms)), for_an_hour) for hour in range(24))
    return ModelPrices(max(schedules, key=lambda tiers: tiers[0].output if tiers else 0), model.context_window)


def _tiers(prices: Any, for_an_hour: bool) -> list[Rates]:
    if prices.input_mtok is None and prices.output_mtok is None and any(vars(prices).values()):
        return []  # not priced by the token
    cached = prices.input_mtok if prices.cache_read_mtok is None else prices.cache_read_mtok
    written = (for_an_hour and prices.cache_write_1h_mtok) or prices.cache_write_mtok or prices.input_mtok
    columns = (prices.input_mtok, prices.output_mtok, cached, written)
    starts = sorted({-1, *(tier.start for column in columns for tier in getattr(column, "tiers", ()))})
    per_request = _rate(prices.requests_kcount, -1) / 1000
    rows = ((start, [_rate(column, start) for column in columns]) for start in starts)
    return [Rates(row[0], row[1], row[2], max(row[3], row[0]), start, per_request) for start, row in rows]


def _rate(price: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)
