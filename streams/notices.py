"""Counts what live traffic brings that is not graded, and says why without flooding the log."""

import logging
from collections import Counter
from collections.abc import Sequence
from time import monotonic

from ..readers import SKIP_REASONS, skips
from ..schemas.records import DeadLetter

log = logging.getLogger(__name__)

_QUIET_S = 60
# The user can cure these. The other skips are part of any traffic.
_WORTH_A_WARNING = (skips.NO_TEXT, skips.REDACTED)


class Notices:
    def __init__(self, counts: Counter[tuple[str, str]]) -> None:
        self._counts = counts
        self._quiet_until: dict[tuple[str, str], float] = {}

    def skipped(self, skipped: Counter[str]) -> None:
        for reason, count in skipped.items():
            self._counts["skipped", reason] += count
            if reason in _WORTH_A_WARNING:
                self._warn("skipped", reason, f"Not graded: {SKIP_REASONS[reason]}.")

    def dead_letters(self, letters: Sequence[DeadLetter]) -> None:
        for letter in letters:
            self._counts["dead_letters", letter.cause] += 1
            message = f"A dead letter at {letter.position}: {letter.message}."
            self._warn("dead_letters", letter.cause, message)

    def refused(self, cause: str, message: str) -> None:
        self._counts["requests_refused", cause] += 1
        self._warn("requests_refused", cause, message)

    def capped(self, message: str) -> None:
        self._counts["judge_requests", "capped"] += 1
        self._warn("judge_requests", "capped", f"The judges' cap is reached. {message}")

    def behind(self, judge: str) -> None:
        self._counts["judge_requests", "behind"] += 1
        self._warn("judge_requests", "behind", f'The optional judge "{judge}" cannot keep up.')

    def _warn(self, event: str, kind: str, message: str) -> None:
        if (now := monotonic()) >= self._quiet_until.get((event, kind), now):
            self._quiet_until[event, kind] = now + _QUIET_S
            log.warning("%s (%s.%s=%d)", message, event, kind, self._counts[event, kind])
