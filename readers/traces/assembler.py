"""The assembler: a fold over one partition of `spans`.

Invariants:
- A trace is open from a span to the next `TraceEnd`. Only then are its spans read.
- The index holds nothing but records of the log, and the fold has no clock. So folding again from
  the oldest open trace gives the same cases, and passes over each closing that has a receipt.
- A turn has one current case. A late span that changes it gives a case that replaces that one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from ...schemas import jsontext, times
from ...schemas.records import Case
from ...schemas.spans import PublishedTurn, Receipt, Span, TraceEnd, TraceRecord
from ...schemas.times import Timestamp
from ..mapping import Unit
from .cases import TracedTurn, turns_of
from .index import SpanIndex

# How long a trace may stay open, and for how long after closing a span is still its own.
AGE_MAX_S = 3600
LATE_S = 3600
# So many digits of its key are the same in every case of one turn. They choose its partition.
_TURN_DIGITS = 16


class Waits(NamedTuple):
    """How long after its root a trace closes, and after how long a silence."""

    root_s: float = 7
    silence_s: float = 180


@dataclass(slots=True)
class OpenTrace:
    first_offset: int
    first_at: Timestamp
    last_at: Timestamp
    root_at: Timestamp | None
    # The receipt of the closing that a late span has undone.
    before: Receipt | None


@dataclass
class Assembled:
    cases: list[Case] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    # For each case that replaces one which sampling kept, the probability of that one.
    inherited: dict[str, float] = field(default_factory=dict)


class Assembler:
    def __init__(self, index: SpanIndex, unit: Unit) -> None:
        self.index = index
        self._unit: Unit = unit
        # In the order of opening.
        self.open: dict[str, OpenTrace] = {}
        self._unsampled: set[tuple[str, int]] = set()

    def fold(self, records: Sequence[tuple[int, TraceRecord]], assembled: Assembled) -> None:
        self.index.add((offset, one) for offset, one in records if isinstance(one, Span))
        for offset, record in records:
            if isinstance(record, Span):
                self._add(offset, record)
            elif isinstance(record, TraceEnd) and (trace := self.open.pop(record.trace_id, None)):
                known = self.index.receipt(record.trace_id, offset)
                if known is None or known.end_offset != offset:
                    self._close(record, offset, trace, assembled)

    def update(self, receipts: Iterable[Receipt]) -> None:
        """Take back this fold's receipts, once the host has noted in them what sampling kept."""
        self.index.keep(
            one for one in receipts if (one.trace_id, one.end_offset) in self._unsampled
        )
        self._unsampled.clear()

    def forget(self, closed_before: Timestamp, next_offset: int) -> None:
        firsts = ((trace.before or trace).first_offset for trace in self.open.values())
        self.index.forget(closed_before, min(firsts, default=next_offset))

    def due(self, now: Timestamp, waits: Waits) -> list[str]:
        rooted_by = times.after(now, -waits.root_s)
        silent_since = times.after(now, -waits.silence_s)
        opened_by = times.after(now, -AGE_MAX_S)
        return [
            trace_id
            for trace_id, trace in self.open.items()
            if (trace.root_at is not None and trace.root_at <= rooted_by)
            or trace.last_at <= silent_since
            or trace.first_at <= opened_by
        ]

    def oldest_open_offset(self) -> int | None:
        return next((trace.first_offset for trace in self.open.values()), None)

    def _add(self, offset: int, span: Span) -> None:
        at = span.received_at
        trace = self.open.get(span.trace_id)
        if trace is None:
            before = self._undone(span, offset)
            root_at = at if before and before.has_root else None
            trace = self.open[span.trace_id] = OpenTrace(offset, at, at, root_at, before)
        trace.last_at = max(trace.last_at, at)
        if span.is_root and trace.root_at is None:
            trace.root_at = at

    def _undone(self, span: Span, offset: int) -> Receipt | None:
        """A case is replaced only while all of its spans are at hand."""
        before = self.index.receipt(span.trace_id, offset)
        if (
            before is None
            or times.seconds_between(before.first_closed_at, span.received_at) > LATE_S
        ):
            return None
        held = self.index.count(span.trace_id, range(before.first_offset, before.end_offset))
        return before if held == before.spans else None

    def _close(self, end: TraceEnd, offset: int, trace: OpenTrace, assembled: Assembled) -> None:
        # The receipt may have been brought up to date since the trace opened.
        before = trace.before and (self.index.receipt(end.trace_id, offset) or trace.before)
        offsets = range(before.first_offset if before else trace.first_offset, offset)
        is_too_old = bool(before and before.is_too_old) or _is_too_old(trace, end)
        earlier = {one.first_span: one for one in before.turns} if before else {}
        skipped = Counter[str]() if before else assembled.skipped
        steps = self.index.steps(end.trace_id, offsets)
        turns = turns_of(
            end.trace_id, steps, self._unit, trace.last_at, skipped, earlier, is_too_old
        )
        published = list(_published(turns, earlier, assembled))
        receipt = Receipt(
            trace_id=end.trace_id,
            end_offset=offset,
            first_offset=offsets.start,
            spans=self.index.count(end.trace_id, offsets),
            turns=published,
            first_closed_at=before.first_closed_at if before else end.at,
            has_root=trace.root_at is not None,
            is_too_old=is_too_old,
        )
        self.index.keep([receipt])
        self._unsampled.add((end.trace_id, offset))
        assembled.receipts.append(receipt)


def _is_too_old(trace: OpenTrace, end: TraceEnd) -> bool:
    """An assembler that was away closes whole traces late, and those are not too old."""
    is_unfinished = trace.root_at is None and times.seconds_between(trace.last_at, end.at) < 600
    newest = end.at if is_unfinished else trace.last_at
    return times.seconds_between(trace.first_at, newest) >= AGE_MAX_S


def _published(
    turns: list[TracedTurn], earlier: dict[str, PublishedTurn], assembled: Assembled
) -> Iterator[PublishedTurn]:
    """Each turn, in place of the one that it was before; then any that has no turn now."""
    left = dict(earlier)
    found = [
        next((left.pop(span) for span in sorted(turn.spans & left.keys())), None) for turn in turns
    ]
    for turn, old in zip(turns, found, strict=True):
        # A late span can be a better record of the call with which the old turn began.
        yield _publish(turn, old or (left.pop(next(iter(left))) if left else None), assembled)
    yield from left.values()


def _publish(turn: TracedTurn, old: PublishedTurn | None, assembled: Assembled) -> PublishedTurn:
    case = turn.case
    digest = jsontext.digest([case.case_key, case.slices, case.conversation_id, case.source])
    if old and old.digest == digest:
        return replace(old, first_span=turn.first_span)
    if old:
        own = jsontext.digest([old.case_key, digest])
        key = old.case_key[:_TURN_DIGITS] + own[_TURN_DIGITS:]
        case = replace(case, case_key=key, replaces=old.case_key)
        if old.probability:
            assembled.inherited[key] = old.probability
    assembled.cases.append(case)
    return PublishedTurn(first_span=turn.first_span, case_key=case.case_key, digest=digest)
