"""Delivers records to one sink in order, retrying until each is accepted or finally refused."""

import logging
import random
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from .base import Held, Refused, Sent, Sink

log = logging.getLogger(__name__)

BACKOFF_S = 1.0
BACKOFF_MAX_S = 60.0


class Delivery:
    """`pause` sleeps between attempts. It may raise, to leave the records to a later delivery."""

    def __init__(
        self,
        sink: Sink[Any],
        pause: Callable[[float], Awaitable[None]],
        counts: Counter[tuple[str, str]],
    ) -> None:
        self._sink = sink
        self._pause = pause
        self._counts = counts

    async def deliver(self, records: Sequence[Sent]) -> dict[int, Refused]:
        """Return the refusals by index in `records`. A refused batch is sent again in halves."""
        try:
            await self._send(records)
        except Refused as refusal:
            if len(records) == 1 or refusal.in_part:
                self._counts["sink_refused", self._sink.settings.type] += len(records)
                return dict.fromkeys(range(len(records)), refusal)
            half = len(records) // 2
            first, second = await self.deliver(records[:half]), await self.deliver(records[half:])
            return first | {half + place: refused for place, refused in second.items()}
        self._counts["sink_sent", self._sink.settings.type] += len(records)
        return {}

    async def _send(self, records: Sequence[Sent]) -> None:
        name, failures = self._sink.name, 0
        while True:
            try:
                await self._sink.send(records)
            except Refused:
                raise
            except Exception as error:
                held, failures = as_held(error), failures + 1
                self._counts["sink_retries", self._sink.settings.type] += 1
                wait_s = backoff_s(held, failures)
                level = logging.ERROR if held.needs_person else logging.WARNING
                log.log(level, 'The sink "%s" is held: %s. Next try in %.0f s.', name, held, wait_s)
            else:
                if failures:
                    log.info('The sink "%s" is taking records again.', name)
                return
            await self._pause(wait_s)


def as_held(error: Exception) -> Held:
    """Even a bug in a sink must not stop the worker, which may be grading too."""
    if isinstance(error, Held):
        return error
    # Its message is left out, since it could quote a secret.
    where = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} in {Path(where.filename).name}, line {where.lineno}"
    return Held(f"it failed unexpectedly ({cause})", needs_person=True)


def backoff_s(held: Held, failures: int) -> float:
    doubled = min(BACKOFF_S * 2 ** min(failures - 1, 16), BACKOFF_MAX_S)
    return max(held.wait_s, doubled * random.uniform(0.75, 1))
