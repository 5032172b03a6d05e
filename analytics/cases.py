"""Folds cases, decisions, labels and feedback, in any order, into a row for each case."""

import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from functools import lru_cache
from math import ceil, log

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ..policy.routes import FEEDBACK, priority_and_owner
from ..schemas import times
from ..schemas.cases import SHARED_DIGITS
from ..schemas.feedback import Feedback, is_negative, reference
from ..schemas.labels import DISPOSITION, Label, by_case, labels_on
from ..schemas.records import Case, Decision, Grade
from ..schemas.times import Timestamp
from ..streams.log import Entry
from .cache import LIST, as_list, by_partition
from .feedback import add_feedback, expire_feedback, feedback_named
from .profiles import PENDING, Counted, Profile, Routing, profile_of, with_labels
from .summary import Spending
from .timeline import Timeline

# A row's number begins with the millisecond in which the case was received, so a page or a span of
# time is a range of numbers. These low bits tell apart the cases of one millisecond.
TIME_SHIFT = 20
NUMBER_MAX = 2**63 - 1
# Latencies are counted in steps of 2%.
LATENCY_STEP = 1.02
_CASES_AT_ONCE = 2000

SCHEMA = """
CREATE TABLE profiles (id INTEGER PRIMARY KEY, profile BLOB UNIQUE);
CREATE TABLE slice_sets (id INTEGER PRIMARY KEY, slices BLOB UNIQUE);
CREATE TABLE slice_values (name, value, slices, PRIMARY KEY (name, value, slices)) WITHOUT ROWID;
CREATE TABLE cases (
    number INTEGER PRIMARY KEY, case_key, profile, slices, counted, conversation, expires_at,
    content, case_id, trace_id, partition, case_offset, decision_offset, facts);
CREATE INDEX cases_by_key ON cases (case_key);
CREATE INDEX cases_by_time ON cases (profile, number, slices);
CREATE INDEX cases_by_slices ON cases (profile, slices);
CREATE INDEX turns ON cases (conversation, profile, slices) WHERE conversation IS NOT NULL;
CREATE INDEX copies ON cases (content) WHERE content IS NOT NULL;
CREATE INDEX repeats ON cases (case_key) WHERE counted IN (1, 2);
CREATE INDEX expiries ON cases (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX undecided ON cases (number) WHERE decision_offset IS NULL;
CREATE TABLE calls (
    number INTEGER, grader, profile, slices, latency_step, requests, reused, input_tokens,
    output_tokens, cost_usd, PRIMARY KEY (number, grader)) WITHOUT ROWID;
CREATE INDEX calls_by_latency ON calls (
    profile, grader, latency_step, number, slices, requests, reused, input_tokens, output_tokens,
    cost_usd);
CREATE TABLE labels (case_key, label, may_object);
CREATE INDEX objecting_labels ON labels (case_key) WHERE may_object;
CREATE INDEX labels_by_case ON labels (case_key);
CREATE TABLE replaced (case_key PRIMARY KEY, partition, offset) WITHOUT ROWID;
CREATE TABLE overrides (override, position, partition, offset);
CREATE TABLE old_contents (case_key PRIMARY KEY, content) WITHOUT ROWID;
CREATE TABLE gists (case_key PRIMARY KEY, case_id, gist) WITHOUT ROWID;
CREATE INDEX alike ON gists (case_id, gist);
"""

# A judge's name, its latency's step (None for a reused answer) and the fields of `Spending`.
_Call = tuple[str, int | None, int, int, int, int, float | None]


class Arrival(Struct, array_like=True, gc=False):
    """One time that an output was received. All of it is masked."""

    number: int
    received_at: Timestamp
    slices: dict[str, str]
    conversation_id: str | None
    probability: float
    # The partition and offset in `cases`. They are None if the arrival is known from a decision.
    partition: int | None = None
    offset: int | None = None


class LastDecision(Struct, array_like=True, gc=False):
    id: str
    case_id: str
    revision: int
    grades_offset: int
    partition: int
    # Of every revision, in `dispositions`.
    offsets: list[int]
    # The id of the profile that the decision alone gives.
    profile: int
    expires_at: Timestamp | None
    calls: list[_Call]
    # By grader.
    error_messages: dict[str, str]
    content_key: str | None
    # Labels on this key hold too.
    unsliced_key: str | None
    # Feedback names the case by these: its id, and its trace id if that differs.
    refs: tuple[str, str | None]


class CaseFacts(Struct, array_like=True, gc=False):
    """All that is kept of a case. Its rows follow from this, its labels and the timeline."""

    # The one that its decision is about, once it has one.
    arrival: Arrival
    is_excluded: bool = False
    decision: LastDecision | None = None
    repeats: dict[str, Arrival] = {}


_encode = msgspec.msgpack.Encoder().encode
_decode_label = msgspec.msgpack.Decoder(Label).decode
decode_facts = msgspec.msgpack.Decoder(CaseFacts).decode
decode_profile = lru_cache(maxsize=None)(msgspec.msgpack.Decoder(Profile).decode)
decode_slices = lru_cache(maxsize=4096)(msgspec.msgpack.Decoder(dict[str, str]).decode)


@lru_cache(maxsize=1024)
def number_at(moment: Timestamp) -> int:
    """The first number of this millisecond. However wrong a clock is, the number fits SQLite."""
    return min(max(times.epoch_ms(moment), 0), (NUMBER_MAX >> TIME_SHIFT) - 1) << TIME_SHIFT


def labels_of(
    database: sqlite3.Connection, cases: Mapping[str, CaseFacts]
) -> dict[str, list[Label]]:
    """Each labelled case's labels, including those given on its key without slices."""
    if not database.execute("SELECT 1 FROM labels").fetchone():
        return {}
    unsliced = {key: one.decision and one.decision.unsliced_key for key, one in cases.items()}
    labelled = labels_by_key(database, [*cases, *filter(None, unsliced.values())])
    found = (key for key, other in unsliced.items() if key in labelled or other in labelled)
    return {key: labels_on(labelled, key, unsliced[key]) for key in found}


def labels_by_key(database: sqlite3.Connection, keys: Collection[str]) -> dict[str, list[Label]]:
    query = f"SELECT label FROM labels WHERE case_key IN {LIST} ORDER BY rowid"
    return by_case(_decode_label(label) for (label,) in database.execute(query, (as_list(keys),)))


def keys_like(database: sqlite3.Connection, label_keys: Iterable[str]) -> set[str]:
    """The cases that labels on these keys may be about: an unsliced key begins as a case's does."""
    found = database.execute(
        "SELECT case_key FROM json_each(?) CROSS JOIN cases "
        "ON case_key >= value AND case_key < value || '~'",
        (as_list({key[:SHARED_DIGITS] for key in label_keys}),),
    )
    return {case_key for (case_key,) in found}


def feedback_of(
    database: sqlite3.Connection, cases: Mapping[str, CaseFacts]
) -> dict[str, list[Feedback]]:
    """For each decided case that has feedback, the latest feedback of each name."""
    if not database.execute("SELECT 1 FROM feedback").fetchone():
        return {}
    refs = {key: (key, *one.decision.refs) for key, one in cases.items() if one.decision}
    return feedback_named(database, refs)


def facts_of(database: sqlite3.Connection, case_keys: Collection[str]) -> dict[str, CaseFacts]:
    query = f"SELECT case_key, facts FROM cases WHERE case_key IN {LIST} AND facts IS NOT NULL"
    rows = database.execute(query, (as_list(case_keys),))
    return {case_key: decode_facts(facts) for case_key, facts in rows}


def keys_where(database: sqlite3.Connection, where: str) -> Iterator[set[str]]:
    """In batches, the keys of the cases that have such a row. Rows may change between batches."""
    query = f"SELECT number, case_key FROM cases WHERE number > ? AND {where} ORDER BY 1 LIMIT ?"
    after = -1
    while keys := dict(database.execute(query, (after, _CASES_AT_ONCE))):
        after = max(keys)
        yield set(keys.values())


class CaseWriter:
    """Writes the cases' rows during one update. Call its methods inside a transaction."""

    def __init__(self, database: sqlite3.Connection, timeline: Timeline, now: Timestamp) -> None:
        self._database = database
        self._timeline = timeline
        self._now = now
        self.has_dropped = False
        # By the first number of a millisecond, the next that is free.
        self._free_numbers: dict[int, int] = {}
        self._profile_id = lru_cache(maxsize=8192)(self._stored_profile)
        self._profile = lru_cache(maxsize=4096)(self._loaded_profile)
        self._slices_id = lru_cache(maxsize=100_000)(self._stored_slices)

    def add_decisions(self, entries: Sequence[Entry]) -> None:
        replaced = {one.replaces: (one.replaces, n, at) for n, at, one in entries if one.replaces}
        self._database.executemany("REPLACE INTO replaced VALUES (?, ?, ?)", replaced.values())
        known = facts_of(self._database, {*replaced, *(e.record.case_key for e in entries)})
        changed = {key: known[key] for key in replaced if key in known}
        for partition, offset, decision in entries:
            if decision.override:
                override = _encode(replace(decision.override, content_key=decision.content_key))
                row = override, decision.grades_offset, partition, offset
                self._database.execute("INSERT INTO overrides VALUES (?, ?, ?, ?)", row)
            facts = changed.get(decision.case_key) or known.get(decision.case_key)
            last = facts and facts.decision
            # Revisions start again if a case comes back after its decisions have expired.
            order = decision.grades_offset, decision.revision
            if facts and last and order <= (last.grades_offset, last.revision):
                if decision.id == last.id:
                    # Retention takes the later copy last.
                    last.offsets[-1], changed[decision.case_key] = offset, facts
                continue
            if facts is None:
                facts = CaseFacts(self._arrival(decision))
            elif not _is_same_arrival(facts.arrival, decision):
                self._move_to_arrival_of(decision, facts)
            facts.arrival.probability = decision.probability
            facts.is_excluded = decision.sentinel or decision.replaced_by is not None
            offsets = [*last.offsets, offset] if last else [offset]
            facts.decision = self._last_decision(decision, partition, offsets)
            changed[decision.case_key] = facts
        self._write(changed, known)

    def add_cases(self, entries: Sequence[Entry]) -> None:
        known = facts_of(self._database, {entry.record.case_key for entry in entries})
        changed: dict[str, CaseFacts] = {}
        for partition, offset, raw in entries:
            facts = changed.get(raw.case_key) or known.get(raw.case_key)
            if facts and _is_same_arrival(facts.arrival, raw):
                continue
            deployments = self._timeline.deployments
            # Plans of format 1 had no key.
            unkeyed = facts and replace(raw, slices=deployments.masker.value(raw.slices))
            if facts and unkeyed and _is_same_arrival(facts.arrival, unkeyed):
                continue
            mask = deployments.keyed_masker.value
            slices, conversation_id = mask([raw.slices, raw.conversation_id])
            case = replace(raw, slices=slices, conversation_id=conversation_id)
            if facts is None:
                arrival = self._arrival(case, partition, offset)
                changed[case.case_key] = CaseFacts(arrival, is_excluded=case.sentinel)
            elif not (_is_same_arrival(facts.arrival, case) or _arrival_key(case) in facts.repeats):
                facts.repeats[_arrival_key(case)] = self._arrival(case, partition, offset)
                changed[case.case_key] = facts
        self._write(changed, known)

    def add_labels(self, entries: Sequence[Entry]) -> None:
        rows = [(one.case_key, _encode(one), one.may_object) for _, _, one in entries]
        self._database.executemany("INSERT INTO labels VALUES (?, ?, ?)", rows)
        self.refresh(keys_like(self._database, (row[0] for row in rows)))

    def add_feedback(self, entries: Sequence[Entry]) -> None:
        self.refresh(add_feedback(self._database, {offset: one for _, offset, one in entries}))

    def expire_feedback(self, starts: Mapping[int, int]) -> None:
        self.refresh(expire_feedback(self._database, starts[0]))

    def expire_decisions(self, starts: Mapping[int, int]) -> None:
        """A case goes with its last decision. Its repeats stay, since one may be on its way."""

        def left(_key: str, facts: CaseFacts) -> list[Arrival]:
            assert (last := facts.decision)
            last.offsets = [offset for offset in last.offsets if offset >= starts[last.partition]]
            repeats = [one for one in facts.repeats.values() if one.offset is not None]
            facts.decision = last if last.offsets else None
            return [facts.arrival, *repeats] if last.offsets else repeats

        self._trim(f"decision_offset < {by_partition(starts)}", left)
        for table in ("replaced", "overrides"):
            self._database.execute(f"DELETE FROM {table} WHERE offset < {by_partition(starts)}")

    def expire_cases(self, starts: Mapping[int, int]) -> None:
        self._drop_arrivals(f"case_offset < {by_partition(starts)}", starts)
        self._database.execute("DELETE FROM old_contents")
        self._database.execute("DELETE FROM gists")

    def drop_finished(
        self, up_to: int, checked_to: Mapping[int, int], still_open: Set[str]
    ) -> None:
        """Drop the undecided cases, up to this number, that the roles have finished with."""
        self._drop_arrivals(
            f"decision_offset IS NULL AND number <= {up_to}", checked_to, still_open
        )

    def drop_unused_slices(self) -> None:
        """A slice such as a user's id has new values for ever. Call it last."""
        used = "(SELECT slices FROM cases INDEXED BY cases_by_slices)"
        self._database.execute(f"DELETE FROM slice_sets WHERE id NOT IN {used}")
        self._database.execute(
            "DELETE FROM slice_values WHERE slices NOT IN (SELECT id FROM slice_sets)"
        )

    def _drop_arrivals(self, where: str, before: Mapping[int, int], kept: Set[str] = set()) -> None:
        def left(key: str, facts: CaseFacts) -> list[Arrival]:
            return [
                one
                for one in (facts.arrival, *facts.repeats.values())
                if key in kept
                or (facts.decision and one is facts.arrival)
                or one.offset is None
                or one.offset >= before.get(one.partition or 0, 0)
            ]

        self._trim(where, left)

    def _trim(self, where: str, left: Callable[[str, CaseFacts], list[Arrival]]) -> None:
        """Each case with such a row keeps the arrivals that `left` gives, or goes if none."""
        for keys in keys_where(self._database, where):
            known, changed = facts_of(self._database, keys), {}
            for key, facts in known.items():
                if arrivals := left(key, facts):
                    facts.arrival, changed[key] = arrivals[0], facts
                    facts.repeats = {_arrival_key(one): one for one in arrivals[1:]}
            self.has_dropped = True
            self._delete(known)
            self._write(changed, ())

    def refresh(self, case_keys: Collection[str]) -> None:
        """Derive these cases' rows again, after a change to something besides their facts."""
        known = facts_of(self._database, case_keys)
        self._write(known, known)

    def _move_to_arrival_of(self, decision: Decision, facts: CaseFacts) -> None:
        repeat = facts.repeats.pop(_arrival_key(decision), None)
        if repeat is None and facts.arrival.received_at == decision.received_at:
            # It is the same arrival, whose slices the worker masked in another way.
            facts.arrival.slices = decision.slices
        else:
            facts.repeats[_arrival_key(facts.arrival)] = facts.arrival
            facts.arrival = repeat or self._arrival(decision)

    def _delete(self, case_keys: Collection[str]) -> None:
        run, old = self._database.execute, (as_list(case_keys),)
        old_numbers = f"SELECT number FROM cases WHERE case_key IN {LIST}"
        run(f"DELETE FROM calls WHERE number IN ({old_numbers})", old)
        run(f"DELETE FROM cases WHERE case_key IN {LIST}", old)

    def _write(self, changed: dict[str, CaseFacts], known: Collection[str]) -> None:
        run = self._database.execute
        self._delete([key for key in changed if key in known])
        labels = labels_of(self._database, changed)
        feedback = feedback_of(self._database, changed)
        found = run(f"SELECT case_key FROM replaced WHERE case_key IN {LIST}", (as_list(changed),))
        for (case_key,) in found.fetchall():
            changed[case_key].is_excluded = True
        cases, calls = [], []
        for key, facts in changed.items():
            profile, expires_at = self._current(facts.decision, labels.get(key))
            if key in feedback:
                profile = self._with_feedback(profile, facts, feedback[key], labels.get(key, ()))
            content = facts.decision and facts.decision.content_key
            refs = facts.decision.refs if facts.decision else (None, None)
            for arrival in (facts.arrival, *facts.repeats.values()):
                counted = self._counted(facts, arrival, profile)
                own = PENDING if counted is Counted.AS_REGRADE else profile
                ids = self._ids(key, arrival, own, counted)
                kept = _encode(facts) if arrival is facts.arrival else None
                rest = (arrival.conversation_id, expires_at, content, *refs)
                place = _place(facts, arrival)
                cases.append((arrival.number, key, *ids, counted, *rest, *place, kept))
                for grader, *figures in facts.decision.calls if facts.decision else ():
                    calls.append((arrival.number, grader, *ids, *figures))
        self._database.executemany(f"INSERT INTO cases VALUES (?{', ?' * 13})", cases)
        self._database.executemany(f"REPLACE INTO calls VALUES (?{', ?' * 9})", calls)
        self._free_numbers.clear()

    def _current(
        self, decision: LastDecision | None, labels: Sequence[Label] | None
    ) -> tuple[Profile, Timestamp | None]:
        """The case's profile now, and the time at which that will change by itself."""
        if decision is None:
            return PENDING, None
        profile, expires_at = self._profile(decision.profile), decision.expires_at
        # An override ends on time, even where no resolver is running to say so.
        if expires_at and expires_at <= self._now:
            profile, expires_at = profile.before_override or profile, None
        return with_labels(profile, decision.id, labels) if labels else profile, expires_at

    def _with_feedback(
        self, profile: Profile, facts: CaseFacts, given: list[Feedback], labels: Sequence[Label]
    ) -> Profile:
        """A pass that a user disliked is routed, until a person labels or overrides it."""
        deployments, routings = self._timeline.deployments, profile.routings
        limits, policy = deployments.negative_at_most, deployments.policies.get(profile.versions[0])
        is_reviewed = profile.before_override or any(x.criterion == DISPOSITION for x in labels)
        is_open = profile.disposition == "pass" and not is_reviewed
        is_disliked = any(is_negative(one.name, one.value, limits) for one in given)
        if policy and is_open and is_disliked and not profile.is_routed_to(FEEDBACK):
            to = priority_and_owner(policy, FEEDBACK, False, profile.reasons, facts.arrival.slices)
            routings = (*routings, Routing(FEEDBACK, *to))
        return replace(profile, has_feedback=True, routings=routings)

    def _counted(self, facts: CaseFacts, arrival: Arrival, profile: Profile) -> Counted:
        if facts.is_excluded:
            return Counted.NEVER
        if arrival is facts.arrival:
            return Counted.ALWAYS
        deployments = self._timeline.deployments
        is_later = arrival.received_at > max(facts.arrival.received_at, deployments.switched_at)
        is_regraded = (
            facts.decision and is_later and deployments.current not in (None, profile.versions)
        )
        return Counted.AS_REGRADE if is_regraded else Counted.AS_REPEAT

    def _ids(
        self, key: str, arrival: Arrival, profile: Profile, counted: Counted
    ) -> tuple[int, int]:
        """The ids of a row's profile and of its slices."""
        at, conversation, slices = arrival.received_at, arrival.conversation_id, arrival.slices
        own = self._profile_id(
            profile,
            counted=counted,
            probability=arrival.probability,
            stratum=self._timeline.stratum(conversation or key, at, slices, arrival.probability),
            in_conversation=conversation is not None,
            period_start=self._timeline.period_start(at),
        )
        return own, self._slices_id(_encode(slices))

    def _last_decision(
        self, decision: Decision, partition: int, offsets: list[int]
    ) -> LastDecision:
        policy = self._timeline.deployments.policies.get(decision.policy.digest)
        grades, case_id = decision.grades, reference(decision.case_id)
        trace_id = reference(given) if (given := decision.source.get("trace_id")) else case_id
        return LastDecision(
            decision.id,
            decision.case_id,
            decision.revision,
            decision.grades_offset,
            partition,
            offsets,
            self._profile_id(profile_of(decision, policy)),
            decision.override and decision.override.expires_at,
            [_call(grade) for grade in grades if grade.call],
            {g.grader: str(g.evidence.get("message", "")) for g in grades if g.status == "error"},
            decision.content_key,
            # The labels of a case that a late span replaced do not carry over.
            None if decision.replaces else decision.unsliced_key,
            (case_id, None if trace_id == case_id else trace_id),
        )

    def _arrival(self, record: Case | Decision, *place: int) -> Arrival:
        first = number_at(record.received_at)
        if (number := self._free_numbers.get(first)) is None:
            query = "SELECT max(number) + 1 FROM cases WHERE number >= ? AND number < ?"
            bounds = (first, first + (1 << TIME_SHIFT))
            number = self._database.execute(query, bounds).fetchone()[0] or first
        self._free_numbers[first] = number + 1
        about = record.received_at, record.slices, record.conversation_id, record.probability
        return Arrival(number, *about, *place)

    def _stored_profile(self, profile: Profile, **changes: object) -> int:
        return self._interned("profiles", "profile", _encode(replace(profile, **changes)))

    def _loaded_profile(self, profile_id: int) -> Profile:
        query = "SELECT profile FROM profiles WHERE id = ?"
        return decode_profile(self._database.execute(query, (profile_id,)).fetchone()[0])

    def _stored_slices(self, slices: bytes) -> int:
        slices_id = self._interned("slice_sets", "slices", slices)
        rows = [(*pair, slices_id) for pair in decode_slices(slices).items()]
        self._database.executemany("INSERT OR IGNORE INTO slice_values VALUES (?, ?, ?)", rows)
        return slices_id

    def _interned(self, table: str, column: str, value: bytes) -> int:
        run = self._database.execute
        if found := run(f"SELECT id FROM {table} WHERE {column} = ?", (value,)).fetchone():
            return found[0]
        return run(f"INSERT INTO {table} ({column}) VALUES (?)", (value,)).lastrowid or 0


def _place(facts: CaseFacts, arrival: Arrival) -> tuple[int | None, int | None, int | None]:
    """A row's partition, and the offsets in `cases` and `dispositions` whose expiry changes it."""
    if (last := facts.decision) is None:
        return arrival.partition, arrival.offset, None
    return last.partition, None if arrival is facts.arrival else arrival.offset, last.offsets[0]


def _is_same_arrival(arrival: Arrival, record: Case | Decision) -> bool:
    return arrival.received_at == record.received_at and arrival.slices == record.slices


def _arrival_key(one: Arrival | Case | Decision) -> str:
    return f"{one.received_at} {sorted(one.slices.items())}"


def _call(grade: Grade) -> _Call:
    assert grade.call
    spent = Spending()
    spent.add(grade.call, grade.status == "error")
    step = None if grade.call.reused else ceil(log(max(grade.call.latency_ms, 1), LATENCY_STEP))
    tokens = spent.input_tokens, spent.output_tokens
    return grade.grader, step, spent.requests, spent.reused, *tokens, spent.cost_usd
