"""Prices and context windows of hosted models, from the data bundled with genai-prices. No network is used."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from planact.core.errors import ConfigError
from planact.core.llm.messages import Usage
from planact.models.http.endpoint import Address

_CLOSED_WEIGHTS = re.compile(r"(gpt-\d|o\d(-|$)|claude-|gemini-|grok-[3-9])[\w.-]*$")


@dataclass(frozen=True)
class Rates:
    """Dollars for a million tokens, for prompts longer than `above`."""

    input: float
    output: float
    cached: float
    above: int = -1
    per_request: float = 0


@dataclass(frozen=True)
class ModelPrices:
    rates: Sequence[Rates] = ()
    context_window: int | None = None


def given_rates(price: Sequence[float]) -> list[Rates]:
    numbers = isinstance(price, tuple | list) and all(isinstance(n, int | float) and 0 <= n < math.inf for n in price)
    if not numbers or len(price) not in (2, 3):
        raise ConfigError(f"price must be dollars for a million tokens, in and out, such as (0.25, 2), not {price!r}.")
    return [Rates(price[0], price[1], price[2] if len(price) == 3 else price[0])]


def cost(rates: Sequence[Rates], usage: Usage) -> float | None:
    for tier in reversed(rates):
        if usage.input_tokens > tier.above:
            cached = min(usage.cached_tokens, usage.input_tokens)
            tokens = (usage.input_tokens - cached) * tier.input + cached * tier.cached
            return (tokens + usage.output_tokens * tier.output) / 1e6 + tier.per_request * max(usage.model_calls, 1)
    return None


def look_up(name: str, address: Address) -> ModelPrices:
    """Slow the first time: call it off the loop."""
    if address.is_loopback and not _CLOSED_WEIGHTS.match(name.rpartition("/")[2].lower()):
        return ModelPrices()  # and the import is saved
    from genai_prices.data_snapshot import get_snapshot

    snapshot = get_snapshot()
    try:
        provider = snapshot.find_provider(None, "azure" if address.is_azure else None, address.base_url)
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
    schedules = (_tiers(model.get_prices(today.replace(hour=hour))) for hour in range(24))
    return ModelPrices(max(schedules, key=lambda tiers: tiers[0].output if tiers else 0), model.context_window)


def _tiers(prices: Any) -> list[Rates]:
    if prices.input_mtok is None and prices.output_mtok is None and any(vars(prices).values()):
        return []  # not priced by the token
    cached = prices.input_mtok if prices.cache_read_mtok is None else prices.cache_read_mtok
    columns = (prices.input_mtok, prices.output_mtok, cached)
    starts = sorted({-1, *(tier.start for column in columns for tier in getattr(column, "tiers", ()))})
    per_request = _rate(prices.requests_kcount, -1) / 1000
    return [
        Rates(_rate(columns[0], start), _rate(columns[1], start), _rate(columns[2], start), start, per_request)
        for start in starts
    ]


def _rate(price: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)
