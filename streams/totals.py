"""Logs the outputs that sampling left out."""

from collections.abc import Sequence

from ..schemas.jsontext import digest
from ..schemas.records import PolicyRef, Tally
from ..schemas.times import Timestamp

# 64 bits: among a billion outputs, the odds are against even one being counted as another.
_KEY_DIGITS = 16
_TALLY_KEYS_MAX = 1000


def tallies_of(case_keys: Sequence[str], policy: PolicyRef, at: Timestamp) -> list[Tally]:
    """They name their outputs, since a client or the broker may deliver one again."""
    keys = [key[:_KEY_DIGITS] for key in dict.fromkeys(case_keys)]
    parts = (keys[n : n + _TALLY_KEYS_MAX] for n in range(0, len(keys), _TALLY_KEYS_MAX))
    return [
        Tally(id=digest([policy.digest, part]), policy=policy, screened=len(part), keys=part, at=at)
        for part in parts
    ]
