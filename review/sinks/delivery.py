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

# Sleeps between attempts. It may raise, to leave the records to a later delivery.
Pause = Callable[[float], Awaitable[None]]


async def deliver(
    sink: Sink[Any], records: Sequence[Sent], pause: Pause, counts: Counter[tuple[str, str]]
) -> dict[int, Refused]:
    """Return the refusals by index in `records`. A refused batch is sent again in halves."""
    failures = 0
    while True:
        try:
            await sink.send(records)
            break
        except Refused as refusal:
            if len(records) == 1 or refusal.in_part:
                counts["sink_refused", sink.settings.type] += len(records)
                return dict.fromkeys(range(len(records)), refusal)
            half = len(records) // 2
            first = await deliver(sink, records[:half], pause, counts)
            second = await deliver(sink, records[half:], pause, counts)
            return first | {half + place: refused for place, refused in second.items()}
        except Exception as error:
            held = as_held(error)
        counts["sink_retries", sink.settings.type] += 1
        doubled_s = min(BACKOFF_S * 2 ** min(failures, 16), BACKOFF_MAX_S)
        wait_s = max(held.wait_s, doubled_s * random.uniform(0.75, 1))
        level = logging.ERROR if held.needs_person else logging.WARNING
        log.log(level, 'The sink "%s" is held: %s. Next try in %.0f s.', sink.name, held, wait_s)
        await pause(wait_s)
        failures += 1
    if failures:
        log.info('The sink "%s" is taking records again.', sink.name)
    counts["sink_sent", sink.settings.type] += len(records)
    return {}


def as_held(error: Exception) -> Held:
    """Even a bug in a sink must not stop the worker, which may be grading too."""
    if isinstance(error, Held):
        return error
    # Its message is left out, since it could quote a secret.
    where = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} in {Path(where.filename).name}, line {where.lineno}"
    return Held(f"it failed unexpectedly ({cause})", needs_person=True)
