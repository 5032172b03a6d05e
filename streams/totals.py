"""The outputs that sampling left out: how they are logged, and how to count each once."""

from collections.abc import Callable, Sequence
from contextlib import closing

from ..schemas.jsontext import digest
from ..schemas.records import PolicyRef, Tally
from ..schemas.times import Timestamp
from ..schemas.topics import Topic
from .log import Log
from .scratch import scratch_database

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


async def has_screened(log: Log) -> bool:
    return any((await log.ends(Topic.TOTALS)).values())


async def screened_total(
    log: Log, policy_digest: str | None = None, has_time: Callable[[Timestamp], bool] = bool
) -> int:
    """How many outputs were screened and left out, under one policy or under any."""
    total = 0
    with closing(
        scratch_database("CREATE TABLE keys (key TEXT PRIMARY KEY) WITHOUT ROWID")
    ) as seen:
        async for entries in log.read(Topic.TOTALS, containing=policy_digest):
            tallies: list[Tally] = [
                entry.record
                for entry in entries
                if policy_digest in (None, entry.record.policy.digest) and has_time(entry.record.at)
            ]
            # An embedded run drops repeats before it samples, so its tallies name nothing.
            total += sum(tally.screened for tally in tallies if not tally.keys)
            keys = sorted((key,) for tally in tallies for key in tally.keys)
            total += seen.executemany("INSERT OR IGNORE INTO keys VALUES (?)", keys).rowcount
    return total
