"""What calls cost. A price that is not known is None, never zero."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, NamedTuple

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

Dollars = Annotated[float, Meta(ge=0)]

CHARS_PER_TOKEN = 4
_REPLY_TOKENS = 150


class Price(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """US dollars for a million tokens."""

    input_per_million: Dollars
    output_per_million: Dollars
    cached_input_per_million: Dollars | None = None

    def cost_usd(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float:
        total = input_tokens * self.input_per_million + output_tokens * self.output_per_million
        if self.cached_input_per_million is not None:
            total -= cached_tokens * (self.input_per_million - self.cached_input_per_million)
        return total / 1e6


# OpenAI's list prices.
_KNOWN = {
    "gpt-6-luna": Price(0.10, 0.50),
    "gpt-4.1": Price(2.00, 8.00, 0.50),
    "gpt-4.1-mini": Price(0.40, 1.60, 0.10),
    "gpt-4o": Price(2.50, 10.00, 1.25),
    "gpt-4o-2024-05-13": Price(5.00, 15.00),
    "gpt-4o-mini": Price(0.15, 0.60, 0.075),
    "text-embedding-3-large": Price(0.13, 0),
    "text-embedding-3-small": Price(0.02, 0),
}


class CostEstimate(NamedTuple):
    calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


@lru_cache(maxsize=256)
def known_price(model: str) -> Price | None:
    return _KNOWN.get(model) or _KNOWN.get(undated(model))


def undated(model: str) -> str:
    return re.sub(r"-\d{4}-\d\d-\d\d$", "", model)


def estimate(
    question: JsonObject, prices: Mapping[str, Price | None] | None = None
) -> CostEstimate:
    """The expected calls, tokens and cost, without retries. `prices` is by key in a `multi`."""
    parts = [
        _estimate(call, (prices or {}).get(key) or known_price(call.model))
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


def _estimate(question: Call, price: Price | None) -> CostEstimate:
    round_ = conversations(question)
    repeats, reply_tokens = 1, 0
    if not isinstance(question, CosineQuestion):
        given = question.parameters
        repeats = question.repeats
        reply_tokens = given.get("max_completion_tokens", given.get("max_tokens", _REPLY_TOKENS))
    calls = repeats * len(round_)
    sent = repeats * sum(chars_in(messages) // CHARS_PER_TOKEN + 1 for messages in round_)
    received = calls * reply_tokens
    return CostEstimate(calls, sent, received, price.cost_usd(sent, received) if price else None)
