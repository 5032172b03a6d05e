"""Overrides, expiries and labels on a store. Each is folded and kept in one transaction."""

from collections.abc import Sequence

from ...policy.policy import Policy
from ...policy.resolver import Resolver
from ...schemas import times
from ...schemas.labels import Label
from ...schemas.records import Decision, Expiry, Override
from ...schemas.times import Timestamp
from ...schemas.topics import Topic
from ..desk import Known, Refused
from ..log import Entry
from .store import Store, StoreLog

# No process watches a store's clock, so whoever opens it next must find these quickly.
_EXPIRING = """CREATE TABLE IF NOT EXISTS expiring (
    expires_at TEXT, run INTEGER, case_key TEXT, override_id TEXT, decision_offset INTEGER)"""


class StoreDesk:
    def __init__(self, log: StoreLog) -> None:
        self._store = log.store
        self._run = log.run

    async def override(self, override: Override, known: Known) -> Decision:
        store, run = self._store, known.partition
        with store.transaction():
            last = _last_since(store, run, override.case_key, known.read_to) or known.decision
            offset = store.end(run, Topic.DISPOSITIONS)
            decision = _fold(store, run, override, last)
            if override.expires_at and decision is not last:
                store.database.execute(_EXPIRING)
                row = (override.expires_at, run, override.case_key, override.id, offset)
                store.database.execute("INSERT INTO expiring VALUES (?, ?, ?, ?, ?)", row)
        return decision

    async def label(self, labels: Sequence[Label]) -> None:
        with self._store.transaction():
            self._store.append(self._run or self._store.runs()[-1].number, Topic.LABELS, labels)


def expire_overrides(store: Store, now: Timestamp | None = None) -> None:
    """Give a new revision to each case whose override's time is up."""
    database, now = store.database, now or times.now()
    due = "FROM expiring WHERE expires_at <= ?"
    has_table = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'expiring'").fetchone()
    if not has_table or not database.execute(f"SELECT 1 {due}", (now,)).fetchone():
        return
    with store.transaction():
        rows = database.execute(f"SELECT * {due} ORDER BY expires_at", (now,)).fetchall()
        for _, run, case_key, override_id, offset in rows:
            last = _last_since(store, run, case_key, offset)
            if last and last.override and last.override.id == override_id:
                _fold(store, run, Expiry(case_key, override_id, now), last)
        database.execute(f"DELETE {due}", (now,))


def _fold(store: Store, run: int, record: Override | Expiry, last: Decision) -> Decision:
    """The case's last decision after this record. A refusal undoes the transaction."""
    logged = (entry.record for entry in _entries(store, run, Topic.POLICIES, 0))
    policies = {one.digest: Policy.from_definition(one) for one in logged if one.kind == "policy"}
    offset = store.append(run, Topic.GRADES, [record])
    decided = {last.case_key: last}
    resolved = Resolver(policies).fold([(offset, record)], decided)
    if resolved.refusals:
        raise Refused(resolved.refusals[0].message)
    store.append(run, Topic.DISPOSITIONS, resolved.decisions)
    store.append(run, Topic.REVIEWS, resolved.reviews)
    return decided[last.case_key]


def _last_since(store: Store, run: int, case_key: str, start: int) -> Decision | None:
    found = (entry.record for entry in _entries(store, run, Topic.DISPOSITIONS, start, case_key))
    own = [decision for decision in found if decision.case_key == case_key]
    return own[-1] if own else None


def _entries(
    store: Store, run: int, topic: Topic, start: int, containing: str | None = None
) -> list[Entry]:
    entries: list[Entry] = []
    end = store.end(run, topic)
    while page := store.page(run, topic, start, end, containing):
        entries += page
        start = page[-1].offset + 1
    return entries
