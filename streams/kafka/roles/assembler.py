"""The `assembler` role: folds `spans` into a case for each turn, and closes traces on time."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from ....readers.traces.assembler import AGE_MAX_S, LATE_S, Assembled, Assembler
from ....readers.traces.index import SpanIndex
from ....schemas import times
from ....schemas.records import Case
from ....schemas.spans import Receipt, Span, TraceEnd
from ....schemas.times import Timestamp
from ....schemas.topics import Topic
from ...totals import unseen_in
from ..assignments import Assignment, RecordBatch
from ..cluster import once_reachable
from .base import Context, Role
from .intake import take_in
from .large import LARGE_BYTES, size_of

# The clocks of two workers may differ by this much.
_SKEW_S = 300
_FORGET_EVERY_S = 60


@dataclass
class _State:
    assembler: Assembler
    # The closings that are written but not yet folded, so that each is written once.
    announced: set[tuple[str, int]] = field(default_factory=set)
    forgot_at: Timestamp = ""


class AssemblerRole(Role):
    name = "assembler"
    topics = (Topic.SPANS,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._contract = context.options.contract()

    async def handle(self, batches: list[RecordBatch]) -> None:
        assembled = Assembled()
        for batch in batches:
            own = batch.assignment
            own.state = own.state or await once_reachable(partial(self._restored, batch))
            own.state.assembler.fold(await self.decode(batch, Topic.SPANS), assembled)
        closings = [[one.trace_id, one.end_offset] for one in assembled.receipts]
        await self.publish(Topic.TOTALS, unseen_in(assembled.skipped, closings, times.now()))
        are_large = any(size_of(case) > LARGE_BYTES for case in assembled.cases)
        kept = await take_in(
            self.context, self._contract, assembled.cases, assembled.inherited, are_large=are_large
        )
        # Receipts last: a closing that has one is never assembled again.
        receipts = _with_sampling(assembled, kept)
        await self.publish(Topic.SPANS, receipts)
        self.context.notices.skipped(+assembled.skipped)
        for batch in batches:
            state: _State = batch.assignment.state
            state.assembler.update(receipts)
            batch.assignment.commit_limit = state.assembler.oldest_open_offset()
            self._forget(state, batch)
            batch.finish()

    async def tick(self, assignments: Collection[Assignment]) -> None:
        """A closing queues behind the spans already in the log, so none of those is missed."""
        now, ends = times.now(), []
        for state in (one.state for one in assignments if one.state):
            waiting = state.assembler.open
            due = state.assembler.due(now, self.context.options.waits)
            due = {(trace_id, waiting[trace_id].first_offset) for trace_id in due}
            ends += (TraceEnd(trace_id=key[0], at=now) for key in sorted(due - state.announced))
            state.announced = due
        await self.publish(Topic.SPANS, ends)

    async def _restored(self, batch: RecordBatch) -> _State:
        """Reads back the spans that a late one may still join, and every receipt since."""
        partition, first = batch.assignment.partition, batch.records[0]
        since_ms = first.timestamp - (AGE_MAX_S + LATE_S + _SKEW_S) * 1000
        start = await self.context.log.offset_at(Topic.SPANS, partition, since_ms)
        index = SpanIndex()
        reading = self.context.log.read(
            Topic.SPANS, partitions=[partition], start={partition: start}
        )
        async for entries in reading:
            earlier = (entry for entry in entries if entry.offset < first.offset)
            index.add((e.offset, e.record) for e in earlier if isinstance(e.record, Span))
            index.keep(entry.record for entry in entries if isinstance(entry.record, Receipt))
        return _State(Assembler(index, self.context.options.mapping.unit))

    def _forget(self, state: _State, batch: RecordBatch) -> None:
        """By the log's own time, so that a backlog loses nothing that its late spans need."""
        at = times.from_epoch_ms(batch.timestamp_ms)
        if at >= state.forgot_at:
            state.forgot_at = times.after(at, _FORGET_EVERY_S)
            state.assembler.forget(times.after(at, -LATE_S - _SKEW_S), batch.end)


def _with_sampling(assembled: Assembled, kept: list[Case]) -> list[Receipt]:
    chances = dict.fromkeys((case.case_key for case in assembled.cases), 0.0)
    chances |= {case.case_key: case.probability for case in kept}
    return [
        replace(
            receipt,
            turns=[
                replace(turn, probability=chances.get(turn.case_key, turn.probability))
                for turn in receipt.turns
            ],
        )
        for receipt in assembled.receipts
    ]
