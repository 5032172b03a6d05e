"""The records on `spans`, from which the assembler makes the cases of live traces."""

from .jsontext import digest
from .records import Record
from .times import Timestamp


class TraceRecord(Record, frozen=True, kw_only=True):
    """A record about one trace."""

    trace_id: str

    @property
    def key(self) -> str:
        """Chooses the partition. Trace ids need not be hex, or evenly spread."""
        return digest(self.trace_id)


class Span(TraceRecord, frozen=True, kw_only=True):
    """One span or log record, in the same form for every convention. Its text is raw."""

    is_root: bool
    # A `readers.traces.steps.Step` as JSON, which is parsed only when the trace closes.
    step: str
    received_at: Timestamp


class TraceEnd(TraceRecord, frozen=True, kw_only=True):
    """A trace has waited long enough. It is a record so that the assembler needs no clock."""

    at: Timestamp


class PublishedTurn(Record, frozen=True, kw_only=True):
    """The case that stands for one turn of a trace."""

    first_span: str
    case_key: str
    # Of the case's content and metadata, to tell whether a late span changed anything.
    digest: str
    # The chance that sampling had of keeping it, or 0 if sampling left it out.
    probability: float = 1.0


class Receipt(TraceRecord, frozen=True, kw_only=True):
    """The cases of a closed trace are on the broker. A late span replaces these."""

    # Of the `TraceEnd` that it answers, and of the trace's first span.
    end_offset: int
    first_offset: int
    spans: int
    turns: list[PublishedTurn]
    first_closed_at: Timestamp
    has_root: bool
    # It stayed open past the limit, so none of its cases may pass.
    is_too_old: bool
