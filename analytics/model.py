"""The read model: what questions about a log need, kept on local disk and brought up to date.

It holds no raw text and nothing that the log lacks, so it can be deleted at any time.
"""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..readers.skips import FAILED_CALL
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.feedback import Feedback
from ..schemas.jsontext import digest
from ..schemas.labels import Label
from ..schemas.records import Attempt, DeadLetter, Skipped
from ..schemas.times import Timestamp
from ..schemas.topics import Topic
from ..streams import sqlite
from ..streams.log import Entry, Log, masking_key, records_of, role_positions
from . import cases, feedback
from .alerts import AlertHistory
from .cache import FOLDER_NAME, LIST, Expire, Extent, LogCache, OnProgress, as_list, cache_folder
from .candidate import EVERYTHING, Candidate
from .case_set import CaseSet, IndexedCase, cases_in
from .cases import CaseWriter, keys_where, labels_of, number_at
from .deployments import Deployments
from .timeline import Timeline

# Raise it when the same records would give other rows. A change of schema needs no new number.
FORMAT = 2

_SCHEMA = f"""{cases.SCHEMA}{feedback.SCHEMA}
CREATE TABLE letters (id UNIQUE, at, stage, cause, position, message, is_lost_output, offset);
CREATE TABLE resends (id PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE exposures (case_key, viewer, offset, PRIMARY KEY (case_key, viewer)) WITHOUT ROWID;
CREATE TABLE attempts (at);
CREATE TABLE skipped (id, reason, count, at, offset);
CREATE TABLE screened (
    policy, case_key, at, count, offset, PRIMARY KEY (policy, case_key, at)) WITHOUT ROWID;
"""
# Labels and feedback are about an output, and a freeze lasts until it is lifted, so they outlast
# a store's run.
_ACROSS_RUNS = (
    *(Topic.LABELS, Topic.MASKED_FEEDBACK, Topic.EXPOSURES),
    *(Topic.ALERTS, Topic.KEYS, Topic.ERASURES),
)
_OF_THE_RUN = (
    *(Topic.DISPOSITIONS, Topic.CASES, Topic.JUDGE_REQUESTS),
    *(Topic.DEAD_LETTERS, Topic.RESENDS, Topic.TOTALS, Topic.POLICIES),
)
_OPEN_LETTERS = "FROM letters WHERE id NOT IN resends AND at >= ? AND at < ?"
# It holds the indexes on keys and conversations, which are written at random, of a million cases.
_MEMORY_MB = 100


class OpenLetter(NamedTuple):
    """A dead letter that has been neither sent again nor dismissed, without its payload."""

    # Its place among all letters, the later the higher.
    number: int
    id: str
    at: Timestamp
    stage: str
    cause: str
    position: str
    message: str
    is_lost_output: bool


def ignore_progress(_records: int) -> None:
    pass


@asynccontextmanager
async def current_model(
    log: Log, folder: Path, on_progress: OnProgress = ignore_progress
) -> AsyncIterator["ReadModel"]:
    """The model of this log, up to date. No other process changes it inside the block."""
    with cache_folder(log, folder) as usable, closing(await model_of(log, usable)) as model:
        async with model.updated(log, on_progress):
            yield model


async def model_of(log: Log, folder: Path, *, keeps_run: bool = False) -> "ReadModel":
    """Each new run of a store takes over the last one's cache, so that caches do not pile up.
    With `keeps_run`, this run has a cache of its own."""
    if log.host == "kafka":
        name = digest(await log.identity())[:12]
    else:
        runs = await log.across_runs().ends(Topic.POLICIES)
        name = "latest" if log.run == max(runs) and not keeps_run else f"run-{log.run}"
    return ReadModel(folder / FOLDER_NAME / name)


class ReadModel:
    def __init__(self, folder: Path) -> None:
        self.cache = LogCache(folder, _SCHEMA, _MEMORY_MB)
        self.deployments, self.alerts = Deployments.of([]), AlertHistory()
        self.timeline = Timeline(self.deployments, self.alerts)
        # What the log held when the last update began.
        self.extents: Mapping[Topic, Extent] = {}
        self._identity = ""
        self._resolved_to: Mapping[int, int] | None = None

    def close(self) -> None:
        self.cache.close()

    @asynccontextmanager
    async def updated(
        self, log: Log, on_progress: OnProgress = ignore_progress, *, pending: bool = True
    ) -> AsyncIterator[None]:
        """Read the log to its end. Without `pending`, the large topic `cases` is left unread."""
        async with self.cache.locked(on_progress):
            await self._follow(log, pending)
            if pending and self._has_doubts():
                await self._drop_expired_cases(log)
            yield

    def cases(self, candidate: Candidate = EVERYTHING) -> CaseSet:
        """Each case of the candidate once, pending or at its last revision."""
        return cases_in(self.cache.database, candidate)

    def case(self, case_key: str) -> IndexedCase | None:
        """A decided case, even one that counts nowhere."""
        facts = cases.facts_of(self.cache.database, [case_key]).get(case_key)
        found = self.numbered([facts.arrival.number]) if facts else []
        return found[0] if found else None

    def numbered(self, numbers: Sequence[int]) -> list[IndexedCase]:
        return IndexedCase.load(self.cache.database, numbers)

    def numbers_of(self, case_keys: Collection[str]) -> list[tuple[int, str]]:
        """These cases' numbers in order, each with its key. A repeat has a number of its own."""
        query = f"SELECT number, case_key FROM cases WHERE case_key IN {LIST} ORDER BY 1"
        return self.cache.run(query, as_list(case_keys)).fetchall()

    def slice_names(self) -> list[str]:
        return self.cache.column("SELECT DISTINCT name FROM slice_values")

    def slice_values(self, name: str, count: int) -> list[str]:
        query = "SELECT DISTINCT value FROM slice_values WHERE name = ? LIMIT ?"
        return self.cache.column(query, name, count)

    def labels(self, case_key: str) -> list[Label]:
        facts = cases.facts_of(self.cache.database, [case_key])
        return labels_of(self.cache.database, facts).get(case_key, [])

    def feedback(self, case_key: str) -> list[Feedback]:
        facts = cases.facts_of(self.cache.database, [case_key])
        return cases.feedback_of(self.cache.database, facts).get(case_key, [])

    def feedback_without_case(self, candidate: Candidate) -> Iterator[Feedback]:
        return feedback.feedback_without_case(self.cache.database, candidate)

    def was_shown(self, case_key: str, viewers: Collection[str]) -> bool:
        """Whether the console has shown this audited case's verdict to one of these."""
        query = f"SELECT count(*) FROM exposures WHERE case_key = ? AND viewer IN {LIST}"
        return bool(self.cache.value(query, case_key, as_list(viewers)))

    def letter_counts(self, candidate: Candidate = EVERYTHING) -> Counter[tuple[str, str]]:
        """Open dead letters, by stage and cause. A letter has no slices to narrow it by."""
        query = f"SELECT stage, cause, count(*) {_OPEN_LETTERS} GROUP BY 1, 2"
        rows = self.cache.run(query, *candidate.times)
        return Counter({(stage, cause): count for stage, cause, count in rows})

    def latest_letters(
        self, cause: str | None, count: int, candidate: Candidate = EVERYTHING, before: int = 0
    ) -> list[OpenLetter]:
        """The newest first, or those just older than the number `before`."""
        rows = self.cache.database.execute(
            "SELECT rowid, id, at, stage, cause, position, message, is_lost_output "
            f"{_OPEN_LETTERS} AND cause = coalesce(?, cause) "
            "AND rowid < ? ORDER BY rowid DESC LIMIT ?",
            (*candidate.times, cause, before or cases.NUMBER_MAX, count),
        )
        return [OpenLetter(*row) for row in rows]

    def unreadable_outputs(self, candidate: Candidate) -> int:
        """The open dead letters that stand for an output, since the current contract began."""
        since, until = candidate.times
        query = f"SELECT count(*) {_OPEN_LETTERS} AND is_lost_output"
        return self.cache.value(query, max(since, self.deployments.current_since), until)

    def skipped_outputs(self, candidate: Candidate) -> dict[str, int]:
        """By reason, the outputs that could not be seen, since the current contract began."""
        return {why: n for why, n in self._skipped(candidate).items() if why != FAILED_CALL}

    def failed_calls(self, candidate: Candidate) -> int:
        """The requests that got no output at all, since the current contract began."""
        return self._skipped(candidate).get(FAILED_CALL, 0)

    def _skipped(self, candidate: Candidate) -> dict[str, int]:
        since, until = candidate.times
        rows = self.cache.database.execute(
            "SELECT reason, sum(count) FROM (SELECT DISTINCT id, reason, count FROM skipped "
            "WHERE at >= ? AND at < ?) GROUP BY 1",
            (max(since, self.deployments.current_since), until),
        )
        return dict(rows)

    @property
    def last_attempt(self) -> Timestamp | None:
        """When `grade` was last started after this run began."""
        return self.cache.value("SELECT max(at) FROM attempts")

    @property
    def has_screened(self) -> bool:
        return bool(self.cache.value("SELECT 1 FROM screened LIMIT 1"))

    def screened(self, policy_digest: str, candidate: Candidate) -> int:
        """How many outputs sampling left out under this policy."""
        query = (
            "SELECT total(count) FROM (SELECT count FROM screened "
            "WHERE policy = ? AND at >= ? AND at < ? "
            # A late span can give a turn that was left out a case, whose key begins as its did.
            "AND case_key NOT IN (SELECT substr(case_key, 1, 16) FROM replaced) GROUP BY case_key)"
        )
        return int(self.cache.value(query, policy_digest, *candidate.times))

    @property
    def expired_decisions(self) -> int:
        return sum(held.start for held in self.extents.get(Topic.DISPOSITIONS, {}).values())

    async def _follow(self, log: Log, pending: bool) -> None:
        await self.look_at(log)
        await self.cache.update(self._identity, lambda: self._catch_up(log, pending))

    def _has_doubts(self) -> bool:
        """Whether a case that has no decision may have had one, which retention then removed."""
        cache, undecided = self.cache, "FROM cases WHERE decision_offset IS NULL"
        if (cache.note("expired") or 0) != self.expired_decisions:
            cache.set_note("doubted_to", cache.value(f"SELECT max(number) {undecided}") or 0)
            cache.set_note("expired", self.expired_decisions)
            self._resolved_to = None
        query = f"SELECT EXISTS (SELECT 1 {undecided} AND number <= ?)"
        return bool(cache.value(query, cache.note("doubted_to")))

    async def _drop_expired_cases(self, log: Log) -> None:
        """A case that the roles have finished with, and that has no decision, is not pending."""
        checked_to, resolved_to = await role_positions(log, "checks", "resolver")
        # Commits are a few seconds ahead. Without them, a case only stays pending for longer.
        with suppress(UserError):
            checked_to |= await log.commits("checks")
            resolved_to |= await log.commits("resolver")
        if resolved_to == self._resolved_to:
            return
        unresolved = log.read(Topic.GRADES, start=resolved_to)
        still_open = {entry.record.case_key async for entries in unresolved for entry in entries}
        # Again, for the decisions that were made meanwhile.
        await self._follow(log, pending=True)
        self._has_doubts()
        held, doubted_to = self.extents[Topic.DISPOSITIONS], self.cache.note("doubted_to")
        checked_to = {n: end for n, end in checked_to.items() if held[n].start}
        writer = CaseWriter(self.cache.database, self.timeline, times.now())
        with sqlite.transaction(self.cache.database):
            writer.drop_finished(doubted_to or -1, checked_to, still_open)
        self._resolved_to = resolved_to

    async def look_at(self, log: Log) -> None:
        """Note the log's extents first, so that the timeline covers every record in them."""
        extents = await log.extents(_OF_THE_RUN) | await log.across_runs().extents(_ACROSS_RUNS)
        # An erasure changes records that were read already.
        erasures = sum(held.stop for held in extents[Topic.ERASURES].values())
        identity = f"{FORMAT} {await log.identity()} {log.run} {erasures}"
        topics = (Topic.POLICIES, Topic.ALERTS, Topic.KEYS)
        if identity != self._identity or any(extents[t] != self.extents[t] for t in topics):
            key = await masking_key(log.across_runs())
            deployments = Deployments.of(await records_of(log, Topic.POLICIES), key)
            self.deployments, self.alerts = deployments, await AlertHistory.of(log)
            self.timeline = Timeline(self.deployments, self.alerts)
        self._identity, self.extents = identity, extents

    async def _catch_up(self, log: Log, pending: bool) -> None:
        now = times.now()
        writer = CaseWriter(self.cache.database, self.timeline, now)
        for case_keys in filter(None, self._outdated(now)):
            with sqlite.transaction(self.cache.database):
                writer.refresh(case_keys)
        takers: Mapping[Topic, Callable[[Sequence[Entry]], None]] = {
            # Labels first, so that a case that was settled never shows in a queue.
            Topic.LABELS: writer.add_labels,
            Topic.DISPOSITIONS: writer.add_decisions,
            Topic.MASKED_FEEDBACK: writer.add_feedback,
            # A store never holds a case without its decision.
            **({Topic.CASES: writer.add_cases} if pending and log.host == "kafka" else {}),
            Topic.RESENDS: self._add_resends,
            Topic.DEAD_LETTERS: self._add_letters,
            Topic.TOTALS: self._add_totals,
            Topic.EXPOSURES: self._add_exposures,
        }
        expirers: Mapping[Topic, Expire] = {
            Topic.MASKED_FEEDBACK: writer.expire_feedback,
            Topic.DISPOSITIONS: writer.expire_decisions,
            Topic.CASES: writer.expire_cases,
            Topic.DEAD_LETTERS: partial(self._expire, ["letters"]),
            Topic.TOTALS: partial(self._expire, ["skipped", "screened"]),
            Topic.EXPOSURES: partial(self._expire, ["exposures"]),
        }
        for topic, take in takers.items():
            source = log.across_runs() if topic in _ACROSS_RUNS else log
            await self.cache.catch_up(source, topic, self.extents[topic], take, expirers.get(topic))
        if writer.has_dropped:
            writer.drop_unused_slices()

    def _expire(self, tables: Sequence[str], starts: Mapping[int, int]) -> None:
        """Delete the rows of expired records. These tables' topics have one partition each."""
        for table in tables:
            self.cache.run(f"DELETE FROM {table} WHERE offset < ?", min(starts.values()))

    def _outdated(self, now: Timestamp) -> Iterator[Collection[str]]:
        """Batches of the cases whose rows time, a deployment or a freeze has changed.

        A change is noted as dealt with only after its last batch has been taken.
        """
        cache, points = self.cache, self.timeline.turning_points()
        yield cache.column("SELECT case_key FROM cases WHERE expires_at <= ?", now)
        if changes := points ^ set((cache.note("turning_points") or "").splitlines()):
            since = min(changes).partition(" ")[0]
            first = number_at(since) if since else 0
            yield from keys_where(cache.database, f"(number >= {first} OR counted IN (1, 2))")
            cache.set_note("turning_points", "\n".join(points))
        if cache.note("negative") != (limits := digest(self.deployments.negative_at_most)):
            yield self.cases().having(lambda profile: profile.has_feedback).case_keys()
            cache.set_note("negative", limits)

    def _add_resends(self, entries: Sequence[Entry]) -> None:
        rows = [(entry.record.letter_id,) for entry in entries]
        self.cache.database.executemany("REPLACE INTO resends VALUES (?)", rows)

    def _add_letters(self, entries: Sequence[Entry]) -> None:
        mask = self.deployments.masker.value
        rows = [
            (x.id, x.at, x.stage, x.cause, *mask([x.position, x.message]), _is_lost_output(x), n)
            for _, n, x in entries
        ]
        query = "INSERT INTO letters VALUES (?, ?, ?, ?, ?, ?, ?, ?8) ON CONFLICT DO UPDATE"
        self.cache.database.executemany(f"{query} SET offset = ?8", rows)

    def _add_exposures(self, entries: Sequence[Entry]) -> None:
        rows = [(one.case_key, one.viewer, offset) for _, offset, one in entries]
        self.cache.database.executemany("REPLACE INTO exposures VALUES (?, ?, ?)", rows)

    def _add_totals(self, entries: Sequence[Entry]) -> None:
        """On Kafka a tally names its outputs, since one can be delivered twice. An embedded run
        drops repeats before it samples, so its tallies only count, each under its offset."""
        run = self.cache.database.executemany
        for _, offset, one in entries:
            if isinstance(one, Attempt):
                self.cache.run("INSERT INTO attempts VALUES (?)", one.at)
            elif isinstance(one, Skipped):
                rows = [(one.id, *count, one.at, offset) for count in one.counts.items()]
                run("INSERT INTO skipped VALUES (?, ?, ?, ?, ?)", rows)
            else:
                counts = dict.fromkeys(one.keys, 1) or {offset: one.screened}
                rows = [(one.policy.digest, key, one.at, n, offset) for key, n in counts.items()]
                run("REPLACE INTO screened VALUES (?, ?, ?, ?, ?)", rows)


def _is_lost_output(letter: DeadLetter) -> bool:
    """False for an override that was refused, and for a delivery that failed."""
    if letter.stage in ("resolver", "publisher"):
        # Its case gets no decision, and under retention would at last pass for an expired one.
        is_review = f".{Topic.REVIEWS}/" in letter.position
        return letter.cause in ("unknown_policy", "past_limit") and not is_review
    topic = letter.position.rsplit(":", 2)[0]
    return letter.stage in ("intake", "checks") and not topic.endswith(f".{Topic.OVERRIDES}")
