"""The hourly cap on judge calls and their cost: one partition's share, and what is spent of it."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from ..graders.judges.remote import remote_parts
from ..graders.judges.transport import pricing_of
from ..schemas.errors import UserError
from .contract import Contract
from .file import Sampling

JUDGE_CAP = "judge_cap"
WINDOW_S = 3600

_CALLS_KEY = "sampling.maxJudgeCallsPerHour"
_COST_KEY = "sampling.maxJudgeCostPerHour"
# Sums are of whole billionths of a dollar, so that what is added can be taken off exactly.
_NANO = 10**9


class Spend(NamedTuple):
    calls: int
    cost_usd: float | None


def is_capped(sampling: Sampling) -> bool:
    return (sampling.max_judge_calls_per_hour, sampling.max_judge_cost_per_hour) != (None, None)


def require_prices(contract: Contract) -> None:
    if contract.file.sampling.max_judge_cost_per_hour is None:
        return
    for judge in contract.judges:
        for part in remote_parts(judge).values():
            settings = part.settings
            model = getattr(settings, "model", None) or settings.embedding_model
            if not pricing_of(settings).price(model):
                raise UserError(
                    f'{_COST_KEY} cannot be kept: the price of "{model}", which "{judge.name}" '
                    'calls, is not known. Give that judge a "price", or cap calls instead.'
                )


@dataclass
class Allowance:
    """A sliding hour. Times are seconds since the epoch."""

    sampling: Sampling
    partition: int = 0
    partitions: int = 1

    def __post_init__(self) -> None:
        calls, cost = self.sampling.max_judge_calls_per_hour, self.sampling.max_judge_cost_per_hour
        # The shares of calls are whole, and add up to the cap exactly.
        self._calls_max = (
            math.inf if calls is None else len(range(self.partition, calls, self.partitions))
        )
        self._nano_max = math.inf if cost is None else cost * _NANO / self.partitions + 0.5
        self._by_second: dict[int, Counter[str]] = {}
        self._spent: Counter[str] = Counter()
        self._in_flight: Counter[str] = Counter()
        self._swept_to = 0
        # For calls in the log whose cost the server never told.
        self._dearest_call_usd = 0.0

    def refusal(self, asked: Spend, now: float) -> str | None:
        """Why this may not be spent, whatever the calls in flight turn out to cost."""
        self._forget_before(math.floor(now) - WINDOW_S)
        if not asked.calls:
            return None
        if self._spent["calls"] + self._in_flight["calls"] + asked.calls > self._calls_max:
            return self._past(_CALLS_KEY, f"{self._calls_max:,} calls")
        if self._nano_max == math.inf:
            return None
        if asked.cost_usd is None:
            return f"Not sent: the model's price is not known, so {_COST_KEY} could not be kept."
        self._dearest_call_usd = max(self._dearest_call_usd, asked.cost_usd / asked.calls)
        if self._nano_after(asked) > self._nano_max:
            return self._past(_COST_KEY, f"${self._nano_max / _NANO:.4g}")
        return None

    def must_wait(self, asked: Spend) -> bool:
        """Whether it fits only if calls in flight cost less than was estimated, as they may."""
        in_flight = self._in_flight["nano"]
        return in_flight > 0 and self._nano_after(asked) + in_flight > self._nano_max

    def reserve(self, asked: Spend) -> None:
        self._in_flight.update(_amounts(asked))

    def release(self, asked: Spend) -> None:
        self._in_flight.subtract(_amounts(asked))

    def charge(self, spent: Spend, at: float) -> None:
        self._by_second.setdefault(math.floor(at), Counter()).update(_amounts(spent))
        self._spent.update(_amounts(spent))

    def _nano_after(self, asked: Spend) -> int:
        unpriced_usd = self._spent["unpriced"] * self._dearest_call_usd
        return self._spent["nano"] + round((unpriced_usd + (asked.cost_usd or 0)) * _NANO)

    def _forget_before(self, second: int) -> None:
        if second != self._swept_to:
            self._swept_to = second
            for old in [old for old in self._by_second if old < second]:
                self._spent.subtract(self._by_second.pop(old))

    def _past(self, key: str, share: str) -> str:
        whose = f"this partition's share (1 of {self.partitions}) of " * (self.partitions > 1)
        return (
            f"Not sent: it would pass {share} in an hour, {whose}{key}. "
            "Raise that cap, or lower sampling.rate."
        )


def _amounts(spend: Spend) -> dict[str, int]:
    if spend.cost_usd is None:
        return {"calls": spend.calls, "unpriced": spend.calls}
    return {"calls": spend.calls, "nano": round(spend.cost_usd * _NANO)}
