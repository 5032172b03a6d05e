"""Adds up the time, tokens and cost of one grade's calls."""

from time import monotonic

from ...schemas.jsontext import Json, JsonObject
from ...schemas.records import JudgeCall
from ..errors import GradingError
from .prices import Pricing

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
        self, reply: JsonObject, model: str, pricing: Pricing, billed: str | None
    ) -> int | None:
        """Count a reply, and return its prompt's tokens. `billed` is a gateway's own figure."""
        reported = reply.get("model")
        if isinstance(reported, str) and 0 < len(reported) <= _MODEL_CHARS_MAX:
            model = reported
        self._models[model] = None
        usage = reply.get("usage")
        usage = usage if isinstance(usage, dict) else {}
        sent, received = _count(usage, "prompt_tokens"), _count(usage, "completion_tokens")
        if received is None and sent is not None and "data" in reply:
            received = 0  # Embeddings have no completion.
        # OpenRouter's figure is only its fee where the user has brought their own key.
        cost = _dollars(billed or (not usage.get("is_byok") and usage.get("cost")))
        if sent is not None and received is not None:
            received += _uncounted_reasoning(usage, sent, received)
            if (pricing.own or cost is None) and (price := pricing.price(model, sent)):
                details = usage.get("prompt_tokens_details")
                cached = min(_count(details, "cached_tokens") or 0, sent)
                written = _count(details, "cache_write_tokens", "cache_creation_tokens") or 0
                cost = price.cost_usd(sent, received, cached, min(written, sent - cached))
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


def _uncounted_reasoning(usage: JsonObject, sent: int, received: int) -> int:
    """Gemini and Grok leave reasoning out of `completion_tokens`, and bill it as output."""
    if (total := _count(usage, "total_tokens")) and total > sent + received:
        return total - sent - received
    reasoning = _count(usage.get("completion_tokens_details"), "reasoning_tokens") or 0
    return reasoning if reasoning > received else 0


def _count(usage: Json, *keys: str) -> int | None:
    values = map(usage.get, keys) if isinstance(usage, dict) else ()
    return next((value for value in values if type(value) is int and 0 <= value < 2**31), None)


def _dollars(figure: Json) -> float | None:
    try:
        dollars = float(figure) if figure else 0
    except (TypeError, ValueError, OverflowError):
        return None
    # LiteLLM reports 0 for a model that it has no price for.
    return dollars if 0 < dollars < float("inf") else None
