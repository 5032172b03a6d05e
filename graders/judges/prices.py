"""What calls cost. A price that is not known is None, never zero."""

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from ...schemas.jsontext import JsonObject
from .questions import (
    Call,
    CosineQuestion,
    PromptMessage,
    calls_in,
    conversations,
    read_question,
    text_of,
)

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

Dollars = Annotated[float, Meta(ge=0)]

CHARS_PER_TOKEN = 4
_REPLY_TOKENS = 150


class Price(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """US dollars for a million tokens."""

    input_per_million: Dollars
    output_per_million: Dollars
    cached_input_per_million: Dollars | None = None
    cache_write_per_million: Dollars | None = None
    per_thousand_calls: Dollars = 0

    def cost_usd(self, sent: float, received: int, cached: int = 0, written: int = 0) -> float:
        """The cost of one call. `sent` includes the tokens read from or written to a cache."""
        total = sent * self.input_per_million + received * self.output_per_million
        if self.cached_input_per_million is not None:
            total += cached * (self.cached_input_per_million - self.input_per_million)
        if self.cache_write_per_million is not None:
            total += written * (self.cache_write_per_million - self.input_per_million)
        return total / 1e6 + self.per_thousand_calls / 1e3


class Pricing(NamedTuple):
    """A judge's own price, or else the list price at its URL."""

    own: Price | None = None
    url: str = ""

    def price(self, model: str, sent: float = 0) -> Price | None:
        if self.own:
            return self.own
        tiers = _list_prices(model, self.url, int(time.time() // 60))
        return next((price for start, price in tiers if sent > start), None)


class CostEstimate(NamedTuple):
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


@lru_cache(maxsize=256)
def _list_prices(model: str, url: str, minute: int) -> list[tuple[int, Price]]:
    """Each price with the prompt length above which it applies, the longest first.

    The library takes 0.1 ms to price a call, so only its rates are used. They are looked up once
    a minute, since some change with the time of day.
    """
    if not (listed := _listed_model(model, url)):
        return []
    found = listed.get_prices(datetime.fromtimestamp(minute * 60, UTC))
    kinds = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "requests_kcount")
    rates = [getattr(found, kind) for kind in kinds]
    starts = {-1, *(tier.start for rate in rates for tier in getattr(rate, "tiers", ()))}
    prices = []
    for start in sorted(starts, reverse=True):
        sent, received, cached, written, calls = (_rate_above(start, rate) for rate in rates)
        prices.append((start, Price(sent or 0, received or 0, cached, written, calls or 0)))
    return prices


def _rate_above(start: int, rate: Any) -> float | None:
    if hasattr(rate, "tiers"):
        rate = [rate.base, *(tier.price for tier in rate.tiers if tier.start <= start)][-1]
    return None if rate is None else float(rate)


@lru_cache(maxsize=256)
def _listed_model(model: str, url: str) -> "ModelInfo | None":
    """Look the model up in the prices that came with the library. None are fetched."""
    from genai_prices.data_snapshot import get_snapshot

    # An unknown URL is taken for a gateway to the model's maker, unless the name has Ollama's tag.
    makers = () if ":" in model else ("litellm", "openai")
    for provider, at in ((None, url), *((maker, None) for maker in makers)):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(model, None, provider, at)[1]
    return None


def estimate(question: JsonObject, pricings: Mapping[str, Pricing] = {}) -> CostEstimate:
    """The expected calls, tokens and cost, without retries. `pricings` is by key in a `multi`."""
    parts = [
        _estimate(call, pricings.get(key, Pricing()))
        for key, call in calls_in(read_question(question)).items()
    ]
    costs = [part.cost_usd for part in parts if part.cost_usd is not None]
    return CostEstimate(
        sum(part.calls for part in parts),
        sum(part.input_tokens for part in parts),
        sum(part.output_tokens for part in parts),
        sum(costs) if len(costs) == len(parts) else None,
    )


def chars_in(messages: Iterable[PromptMessage]) -> int:
    return sum(len(text_of(message)) for message in messages)


def _estimate(question: Call, pricing: Pricing) -> CostEstimate:
    round_ = conversations(question)
    repeats, reply_tokens = 1, 0
    if not isinstance(question, CosineQuestion):
        given = question.parameters
        repeats = question.repeats
        reply_tokens = given.get("max_completion_tokens", given.get("max_tokens", _REPLY_TOKENS))
    calls = repeats * len(round_)
    sent = repeats * sum(chars_in(messages) // CHARS_PER_TOKEN + 1 for messages in round_)
    received = calls * reply_tokens
    price = pricing.price(question.model, sent / calls)
    cost_usd = calls * price.cost_usd(sent / calls, reply_tokens) if price else None
    return CostEstimate(calls, sent, received, cost_usd)
