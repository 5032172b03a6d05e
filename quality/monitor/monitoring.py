"""The monitor's loop, which runs in one worker at a time.

Each step is written in this order, so that a crash neither loses an alert nor begins one twice:
1. The checkpoint: the watch, the offsets that it has seen, and the alerts that it has found.
2. Those alerts, and the sentinels of a new round.
Whoever comes next starts from the last checkpoint, and sends what of step 2 is not in the log.
"""

import asyncio
import logging
import time
from collections import Counter
from contextlib import aclosing, suppress

import msgspec
from aiokafka.errors import KafkaError
from msgspec import Struct, field

from ...analytics.alerts import AlertHistory
from ...analytics.freezes import last_checkpoint
from ...policy.contract import Contract
from ...schemas import codec, times
from ...schemas.alerts import Alert, Checkpoint
from ...schemas.errors import Unreadable, UserError
from ...schemas.records import Case, Decision
from ...schemas.times import Timestamp
from ...schemas.topics import Topic
from ...streams.kafka.assignments import Assignment, KafkaRecord
from ...streams.kafka.log import KafkaLog
from ...streams.kafka.losses import log_losses
from ...streams.kafka.publisher import ProducerRecord, Publisher
from ...streams.log import Entry
from ...streams.repeats import Repeats
from ...streams.tasks import cancel_all
from .backlogs import Oldest
from .counters import DecisionCounters, Outcome, outcomes_of
from .probes import Probe, probe
from .rounds import round_of, rounds_digest
from .watch import Watch

log = logging.getLogger(__name__)

_STEP_S = 1
_PROBE_S = 5
# A monitor with no checkpoint does not raise alerts about the distant past.
_FIRST_LOOK_BACK_S = 3600
# A fetch costs as much as dozens of decisions, so a trickle is left to gather.
_GATHER_S = 0.25
_FULL_BATCH = 500


class MonitorState(Struct):
    watch: Watch = field(default_factory=Watch)
    # By partition of `dispositions`: the next offset, and what `Repeats` knows.
    offsets: dict[int, int] = {}
    highest: dict[int, int] = {}
    alerts: list[Alert] = []


class ActiveMonitor:
    def __init__(
        self,
        contract: Contract,
        kafka: KafkaLog,
        publisher: Publisher,
        history: AlertHistory,
        counters: DecisionCounters,
    ) -> None:
        self._contract = contract
        self._kafka = kafka
        self._publisher = publisher
        self._counters = counters
        self._digest = rounds_digest(contract)
        self._uncounted: Counter[Outcome] = Counter()
        self.history = history
        self.state = MonitorState()
        self.watched_to: Timestamp | None = None
        self.oldest_request: Oldest | None = None
        self._held: dict[int, range] = {}

    async def run(self, assignment: Assignment) -> None:
        """Work until the assignment is revoked."""
        await self._take_over()
        jobs = self._read(), self._look(), self._steps(assignment)
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            await cancel_all(tasks)

    async def _take_over(self) -> None:
        if checkpoint := await last_checkpoint(self._kafka):
            self.watched_to = checkpoint.watched_to
            with suppress(msgspec.ValidationError):
                self.state = msgspec.convert(checkpoint.state, MonitorState, str_keys=True)
        state, ends = self.state, await self._kafka.ends(Topic.DISPOSITIONS)
        # Offsets past the end are those of a topic that has been deleted and made again.
        if not state.offsets or any(n > ends.get(p, 0) for p, n in state.offsets.items()):
            since = times.after(times.now(), -_FIRST_LOOK_BACK_S)
            state.offsets = await self._kafka.offsets_at(Topic.DISPOSITIONS, since)
            state.highest = {}
        state.watch.fit(self._contract)
        await self._announce()
        rounds = state.watch.rounds
        if rounds.sent_at and not rounds.settled:
            cases = round_of(self._contract.sentinels, rounds.sent_at)
            await self._publisher.publish(Topic.CASES, list(filter(rounds.is_out, cases)))

    async def _read(self) -> None:
        state, repeats = self.state, Repeats()
        repeats.highest = state.highest
        reading = self._kafka.read_raw(Topic.DISPOSITIONS, start=dict(state.offsets), follow=True)
        async with aclosing(reading):
            async for batch in reading:
                decisions = [entry.record for entry in repeats.dropped_from(_entries(batch))]
                state.watch.add(decisions)
                self._uncounted.update(outcomes_of(decisions))
                state.offsets.update((raw.partition, raw.offset + 1) for raw in batch)
                await asyncio.sleep(0 if len(batch) >= _FULL_BATCH else _GATHER_S)

    async def _look(self) -> None:
        """Probe the other roles, and advance the watch's clock.

        The clock stops while Kafka is away or the monitor is behind, since no sentinel or role is
        then to blame for being late.
        """
        watch, sentinels = self.state.watch, self._contract.file.sentinels
        wanted_s = min(watch.timeout_s / 5, sentinels.every_seconds if sentinels else _PROBE_S)
        interval_s = min(max(wanted_s, _STEP_S), _PROBE_S)
        looked_at = time.monotonic()
        while True:
            now, found = await self._probe()
            self._held = found.decisions
            while self.lag():
                await asyncio.sleep(_GATHER_S)
            passed_s = min(time.monotonic() - looked_at, 2 * interval_s)
            looked_at, self.watched_to = time.monotonic(), now
            watch.rounds.waited_s += passed_s
            for role, waiting in found.waiting.items():
                watch.backlogs.add(role, waiting, passed_s)
            watch.backlogs.add_oldest(found.oldest_request, watch.timeout_s)
            self.oldest_request = found.oldest_request
            await asyncio.sleep(interval_s)

    async def _probe(self) -> tuple[Timestamp, Probe]:
        is_first_try = True
        while True:
            try:
                now, found = times.now(), await probe(self._kafka)
                await log_losses(self._kafka, self._publisher, found.overtaken)
                return now, found
            except (UserError, KafkaError, TimeoutError) as error:
                if is_first_try:
                    log.warning("The monitor cannot see the other roles, and waits: %s", error)
                is_first_try = False
                await asyncio.sleep(_STEP_S)

    def lag(self) -> int:
        offsets = self.state.offsets
        return sum(
            len(range(max(r.start, offsets.get(p, 0)), r.stop)) for p, r in self._held.items()
        )

    async def _steps(self, assignment: Assignment) -> None:
        state, written = self.state, None
        while not assignment.revoked:
            now = times.now()
            state.alerts = state.watch.review(self.history, self.watched_to, now)
            cases = self._next_round(now)
            progress = (self.watched_to, sum(state.offsets.values()))
            if state.alerts or cases or progress != written:
                await self._save(now)
                if assignment.revoked:
                    return
                await self._announce()
                await self._publisher.publish(Topic.CASES, cases)
                written = progress
            await asyncio.sleep(_STEP_S)

    def _next_round(self, now: Timestamp) -> list[Case]:
        contract, rounds = self._contract, self.state.watch.rounds
        settings = contract.file.sentinels
        if settings is None or not rounds.is_due(self._digest, settings.every_seconds, now):
            return []
        cases = round_of(contract.sentinels, now)
        rounds.begin(self._digest, [case.id for case in contract.sentinels], cases)
        return cases

    async def _save(self, now: Timestamp) -> None:
        state = msgspec.to_builtins(self.state, str_keys=True)
        saved = codec.encode(Checkpoint(watched_to=self.watched_to, state=state, at=now))
        outcomes, self._uncounted = self._uncounted, Counter()
        # One key, so that compaction keeps the last.
        await self._publisher.send(Topic.CHECKPOINTS, [ProducerRecord("0" * 8, saved)])
        # Only now, for the next monitor reads again whatever a checkpoint does not cover.
        self._counters.add(outcomes)

    async def _announce(self) -> None:
        alerts = [alert for alert in self.state.alerts if alert.id not in self.history.logged]
        await self._publisher.publish(Topic.ALERTS, alerts)
        self.history.add(alerts)
        for alert in alerts:
            about = {"kind": alert.kind, "subject": alert.subject, "freezes": alert.freezes}
            verb = "begins" if alert.state == "begin" else "ends"
            log.warning("An alert %s.", verb, extra={"fields": about})


def _entries(batch: list[KafkaRecord]) -> list[Entry]:
    """Decode without the stages' checks on times, which the watch only compares."""
    entries = []
    for raw in batch:
        try:
            record = codec.decode(raw.value)
        except Unreadable:
            continue
        if isinstance(record, Decision):
            entries.append(Entry(raw.partition, raw.offset, record))
    return entries
