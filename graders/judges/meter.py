"""Adds up the time, tokens and cost of one grade's calls."""

from time import monotonic

from ...schemas.jsontext import Json, JsonObject
from ...schemas.records import JudgeCall
from ..errors import GradingError
from .prices import Price, known_price

_MODEL_CHARS_MAX = 200


class Meter:
    """A total is None unless every reply reported its own figure."""

    def __init__(self) -> None:
        # Once one call has used up the grade's time, those still queued are not sent.
        self.timeout: GradingError | None = None
        self._requests = 0
        self._began_at = 0.0
        self._models: dict[str, None] = {}
        self._shares: list[tuple[int | None, int | None, float | None]] = []

    def sent(self) -> None:
        self._began_at = self._began_at or monotonic()
        self._requests += 1

    def received(
        self, reply: JsonObject, model: str, price: Price | None, billed: str | None
    ) -> int | None:
        """Count a reply, and return its prompt's tokens. `billed` is a gateway's own figure."""
        reported = reply.get("model")
        if isinstance(reported, str) and 0 < len(reported) <= _MODEL_CHARS_MAX:
            model = reported
        self._models[model] = None
        usage = reply.get("usage")
        sent, received = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
        if received is None and sent is not None and "data" in reply:
            received = 0  # Embeddings have no completion.
        cost = _dollars(billed)
        price = price or (known_price(model) if cost is None else None)
        if price and sent is not None and received is not None and isinstance(usage, dict):
            cached = _count(usage.get("prompt_tokens_details"), "cached_tokens") or 0
            cost = price.cost_usd(sent, received, min(cached, sent))
        self._shares.append((sent, received, cost))
        return sent

    def total(self, asked_model: str) -> JudgeCall | None:
        if not self._requests:
            return None
        columns = zip(*self._shares or [(None, None, None)], strict=True)
        sent, received, cost = (None if None in column else sum(column) for column in columns)
        return JudgeCall(
            model=", ".join(sorted(self._models)) or asked_model,
            latency_ms=round((monotonic() - self._began_at) * 1000),
            requests=self._requests,
            input_tokens=sent,
            output_tokens=received,
            cost_usd=cost,
        )


def _count(usage: Json, key: str) -> int | None:
    value = usage.get(key) if isinstance(usage, dict) else None
    return value if type(value) is int and 0 <= value < 2**31 else None


def _dollars(text: str | None) -> float | None:
    try:
        dollars = float(text) if text else 0
    except ValueError:
        return None
    # LiteLLM reports 0 for a model that it has no price for.
    return dollars if 0 < dollars < float("inf") else None
