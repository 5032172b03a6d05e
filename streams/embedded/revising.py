"""Resolves overrides, expiries and retries in a store, as the resolver role does on Kafka."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ...policy.policy import Policy
from ...policy.resolver import Resolver
from ...schemas import times
from ...schemas.overrides import standing
from ...schemas.records import Decision, Expiry, GradesRecord, Override
from ...schemas.times import Timestamp
from ...schemas.topics import Topic
from ..log import LastDecisions, OverrideRefused
from .store import Store

# No process watches a store's clock, so whoever opens it next must find these quickly.
_EXPIRING = """CREATE TABLE IF NOT EXISTS expiring (
    expires_at TEXT, run INTEGER, case_key TEXT, override_id TEXT, decision_offset INTEGER)"""


def revise(store: Store, records: Sequence[GradesRecord], last: LastDecisions) -> list[Decision]:
    """Call it inside a transaction, which a refusal undoes. It brings `last` up to date."""
    run = last.partition
    # A lone record's case is found without decoding the rest of the run.
    only_key = records[0].case_key if len(records) == 1 else None
    for _, _, decision in store.entries(run, Topic.DISPOSITIONS, last.read_to, only_key):
        if decision.supersedes:
            last.by_key[decision.case_key] = decision
    logged = (entry.record for entry in store.entries(run, Topic.POLICIES))
    policies = {one.digest: Policy.from_definition(one) for one in logged if one.kind == "policy"}
    first = store.append(run, Topic.GRADES, records)
    resolved = Resolver(policies).fold(enumerate(records, first), last.by_key)
    if resolved.refusals:
        raise OverrideRefused(resolved.refusals[0].message)
    first = store.append(run, Topic.DISPOSITIONS, resolved.decisions)
    store.append(run, Topic.REVIEWS, resolved.reviews)
    if not only_key:
        last.read_to = first + len(resolved.decisions)
    for offset, decision in enumerate(resolved.decisions, first):
        if (override := decision.override) and override.expires_at:
            store.database.execute(_EXPIRING)
            row = (override.expires_at, run, decision.case_key, override.id, offset)
            store.database.execute("INSERT INTO expiring VALUES (?, ?, ?, ?, ?)", row)
    return resolved.decisions


def standing_overrides(store: Store, now: Timestamp) -> dict[str, Override]:
    return standing(store.all_of_kind(Topic.GRADES, Override), now)


def renew_objections(
    store: Store, run: int, overrides: Mapping[str, Override], decisions: Sequence[Decision]
) -> list[Decision]:
    """Apply the overrides that are not to `pass` to a new run's decisions. Otherwise grading again
    would pass what a person stopped."""
    renewed = [
        replace(override, case_key=one.case_key, content_key=one.content_key, amends=one.id)
        for one in decisions
        if (override := overrides.get(one.case_key) or overrides.get(one.unsliced_key or ""))
        and override.to != "pass"
        and one.disposition in {"pass", "review"} - {override.to}
    ]
    if not renewed:
        return []
    by_key = {one.case_key: one for one in decisions}
    return revise(store, renewed, LastDecisions(by_key, run, store.end(run, Topic.DISPOSITIONS)))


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
            # The resolver passes over the expiry of an override that no longer stands.
            revise(store, [Expiry(case_key, override_id, now)], LastDecisions({}, run, offset))
        database.execute(f"DELETE {due}", (now,))
