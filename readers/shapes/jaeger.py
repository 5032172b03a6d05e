"""A trace as Jaeger's page downloads it, and as its query API gives it."""

from functools import partial

from ...schemas.jsontext import Json, JsonObject, as_text
from ..reading import Reading
from ..traces.recorded import RawSpan
from ..values import first_of, object_at, plain_id
from .spans import SpanForm


def matches(record: JsonObject) -> bool:
    return "traceID" in record and isinstance(record.get("spans"), list)


def read(record: JsonObject, reading: Reading) -> None:
    form = SpanForm(_trace_id, partial(_span, object_at(record, "processes")))
    form.add_each(record["spans"], reading)


def _trace_id(span: JsonObject) -> str:
    """Jaeger leaves out an id's leading zeros."""
    return plain_id(span["traceID"]).rjust(32, "0")


def _span(processes: JsonObject, span: JsonObject) -> RawSpan:
    process = span.get("process") or processes.get(span.get("processID", "")) or {}
    attributes = _tags(process.get("tags")) | _tags(span.get("tags"))
    own = (one for one in span.get("references") or () if one.get("traceID") == span["traceID"])
    logs = [_tags(log.get("fields")) for log in span.get("logs") or ()]
    start_us = int(span.get("startTime", 0))
    return RawSpan(
        trace_id=_trace_id(span),
        id=plain_id(span["spanID"]),
        parent=plain_id(next((one["spanID"] for one in own), span.get("parentSpanID"))),
        name=span.get("operationName", ""),
        start_ns=start_us * 1000,
        end_ns=(start_us + int(span.get("duration", 0))) * 1000,
        failed=attributes.get("error") is True,
        attributes=attributes,
        events=[(as_text(first_of(fields, "event", "event.name")), fields) for fields in logs],
    )


def _tags(tags: Json) -> JsonObject:
    return {tag["key"]: tag.get("value") for tag in tags or ()}
