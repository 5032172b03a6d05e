"""Shares one server among judges: slots, pace, retries, and failing fast while it is down.

A call's deadline starts when it has a slot and its turn, so a long queue at a healthy server
times nothing out. At a dead one the breaker opens, and the queue empties at once.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import TYPE_CHECKING

from ..errors import GradingError
from .meter import Meter
from .remote import RemoteSettings
from .slots import Slots
from .transport import Address, CallFailed, Transport

if TYPE_CHECKING:
    import httpx2

CONCURRENCY = 16
ATTEMPTS_MAX = 4
BACKOFF_S = 0.5
BACKOFF_MAX_S = 8.0
# This many calls that fail for good, with no answer to any call meanwhile, make an outage.
OUTAGE_FAILURES = 5
OUTAGE_REST_S = 5.0
# However long a server asks us to stay away, we look again after this.
PAUSE_MAX_S = 600.0


class Breaker:
    """A circuit breaker. While open it fails calls at once; later each call gets one attempt."""

    def __init__(self) -> None:
        self.cause: CallFailed | None = None
        self._failures = 0
        self._answered_at = self._open_until = float("-inf")

    def check(self) -> None:
        if self.cause and monotonic() < self._open_until:
            raise GradingError(self.cause.code, f"Not sent, after earlier failures: {self.cause}")

    def answered(self) -> None:
        self.cause, self._failures, self._answered_at = None, 0, monotonic()

    def failed(self, failure: CallFailed, began_at: float) -> None:
        if failure.scope == "case":
            return self.answered()
        if self._answered_at < began_at:
            self._failures += 1
        if failure.scope == "all" or self.cause or self._failures >= OUTAGE_FAILURES:
            self.cause, self._open_until = failure, monotonic() + OUTAGE_REST_S
        return None


class Endpoint:
    def __init__(self, address: Address, users: Sequence[RemoteSettings]) -> None:
        """Where its judges set different limits, the strictest holds."""
        self.address = address
        self.concurrency = int(_least(user.concurrency for user in users) or CONCURRENCY)
        self._request_s = 60 / (_least(u.requests_per_minute for u in users) or float("inf"))
        self._token_s = 60 / (_least(u.tokens_per_minute for u in users) or float("inf"))
        self._slots = Slots(self.concurrency, [user.name for user in users])
        self._turns = asyncio.Lock()
        self._next_turn_at = self._paused_until = float("-inf")
        # By judge and model: a gateway can lose one model, and one judge can be too slow.
        self._breakers: defaultdict[tuple[str, str], Breaker] = defaultdict(Breaker)
        self._transport: Transport | None = None

    async def call(
        self, path: str, body: bytes, model: str, tokens: int, user: RemoteSettings, meter: Meter
    ) -> "httpx2.Response":
        if self.address.problem:
            raise GradingError("not_configured", self.address.problem)
        transport = self._transport = self._transport or Transport(self.address, self.concurrency)
        breaker, timeout_s = self._breakers[user.name, model], user.timeout_s
        breaker.check()
        with self._slots.claimed_by(user.name) as slot:
            await slot
            if meter.timeout:
                raise GradingError(meter.timeout.code, str(meter.timeout))
            await self._turn(breaker, tokens, timeout_s)
            began_at = monotonic()
            deadline, attempts = began_at + timeout_s, 0
            try:
                async with asyncio.timeout(timeout_s):
                    while True:
                        attempts += 1
                        meter.sent()
                        try:
                            response = await transport.post(path, body)
                        except CallFailed as failure:
                            wait_s = self._backoff_s(failure, attempts)
                            if wait_s is None or breaker.cause or monotonic() + wait_s >= deadline:
                                breaker.failed(failure, began_at)
                                raise
                            await asyncio.sleep(wait_s)
                            await self._turn(breaker, tokens, deadline - monotonic())
                        else:
                            breaker.answered()
                            return response
            except TimeoutError:
                message = f'The judge gave no answer within {timeout_s:g} s ("timeout_s").'
                failure = meter.timeout = CallFailed("timeout", message, "maybe_all")
                breaker.failed(failure, began_at)
                raise failure from None

    async def close(self) -> None:
        """A later call connects again, on any event loop."""
        transport, self._transport = self._transport, None
        self._turns = asyncio.Lock()
        if transport:
            await transport.close()

    async def _turn(self, breaker: Breaker, tokens: int, patience_s: float) -> None:
        """Wait until both our own rate limits and the server's Retry-After allow a request."""
        async with self._turns:
            while True:
                breaker.check()
                now = monotonic()
                if (pause_s := self._paused_until - now) > patience_s:
                    message = f"Not sent: the server asked for {pause_s:.0f} s more without calls."
                    raise GradingError("rate_limited", message)
                if (wait_s := max(pause_s, self._next_turn_at - now)) <= 0:
                    break
                await asyncio.sleep(wait_s)
            self._next_turn_at = now + max(self._request_s, tokens * self._token_s)

    def _backoff_s(self, failure: CallFailed, attempts: int) -> float | None:
        """The wait before a retry, or None to give up. Only the deadline limits a 429."""
        if failure.code == "rate_limited":
            pause_s = min(failure.wait_s, PAUSE_MAX_S)
            self._paused_until = max(self._paused_until, monotonic() + pause_s)
        elif attempts >= ATTEMPTS_MAX:
            return None
        if not failure.retry:
            return None
        doubled = min(BACKOFF_S * 2 ** min(attempts - 1, 16), BACKOFF_MAX_S)
        return failure.wait_s or doubled * random.uniform(0.75, 1)


def _least(limits: Iterable[float | None]) -> float | None:
    return min((limit for limit in limits if limit is not None), default=None)
