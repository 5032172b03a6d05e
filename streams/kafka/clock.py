"""Keeps a process on the broker's time, so that a machine's wrong clock misplaces no case."""

import logging
from time import time_ns

from ...schemas import times

log = logging.getLogger(__name__)

# The `timestamp_type` of a record that the broker has stamped.
LOG_APPEND_TIME = 1
# Within this the clock is left alone, since the brokers' own may differ by as much.
_TOLERANCE_MS = 1000


def follow_broker(stamp_ms: int, waited_s: float) -> None:
    """The broker gave this stamp at some moment in the last `waited_s`."""
    now_ms = times.now_ms()
    if not now_ms - 1000 * waited_s - _TOLERANCE_MS <= stamp_ms <= now_ms + _TOLERANCE_MS:
        times.correction_ms = stamp_ms - time_ns() // 1_000_000
        log.warning(
            "This machine's clock is %.0f s from the broker's. Going by the broker's.",
            abs(times.correction_ms) / 1000,
        )
