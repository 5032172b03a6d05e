"""Logs the outputs that did not become cases."""

from collections.abc import Mapping, Sequence

from ..readers import skips
from ..schemas.jsontext import Json, digest
from ..schemas.records import PolicyRef, Skipped, Tally
from ..schemas.times import Timestamp

# 64 bits: among a billion outputs, the odds are against even one being counted as another.
_KEY_DIGITS = 16
_TALLY_KEYS_MAX = 1000
# The other reasons to skip a record say that no answer was due.
_UNSEEN = (skips.NO_TEXT, skips.REDACTED, skips.UNANSWERED, skips.FAILED_CALL)


def tallies_of(case_keys: Sequence[str], policy: PolicyRef, at: Timestamp) -> list[Tally]:
    """They name their outputs, since a client or the broker may deliver one again."""
    keys = [key[:_KEY_DIGITS] for key in dict.fromkeys(case_keys)]
    parts = (keys[n : n + _TALLY_KEYS_MAX] for n in range(0, len(keys), _TALLY_KEYS_MAX))
    return [
        Tally(id=digest([policy.digest, part]), policy=policy, screened=len(part), keys=part, at=at)
        for part in parts
    ]


def unseen_in(skipped: Mapping[str, int], source: Json, at: Timestamp) -> list[Skipped]:
    """A record of the outputs among these, if there are any. `source` identifies their input."""
    counts = {reason: skipped[reason] for reason in _UNSEEN if skipped.get(reason)}
    return [Skipped(id=digest([source, counts]), counts=counts, at=at)] if counts else []
