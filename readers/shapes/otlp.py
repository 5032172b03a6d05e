"""An OTLP export request in JSON, of traces or logs; also in Grafana Tempo's older envelope."""

from base64 import b64decode
from functools import partial

from ...schemas.jsontext import Json, JsonObject, as_text
from ..reading import Reading
from ..traces.recorded import RawSpan, log_as_span
from ..values import HEX_ID, first_of, object_at
from .spans import SpanForm

_SPANS = (
    ("resourceSpans", "resource_spans", "batches"),
    ("scopeSpans", "scope_spans", "instrumentationLibrarySpans"),
    ("spans",),
)
_LOGS = (
    ("resourceLogs", "resource_logs"),
    ("scopeLogs", "scope_logs", "instrumentationLibraryLogs"),
    ("logRecords", "log_records"),
)


def matches(record: JsonObject) -> bool:
    resources = first_of(record, *_SPANS[0], *_LOGS[0])
    return isinstance(resources, list) and all(isinstance(one, dict) for one in resources)


def read(record: JsonObject, reading: Reading) -> None:
    for (resources, scopes, entries), read_one in ((_SPANS, _span), (_LOGS, _log)):
        for resource in first_of(record, *resources) or []:
            shared = _attributes(object_at(resource, "resource").get("attributes"))
            scoped = first_of(resource, *scopes) or []
            listed = (entry for scope in scoped for entry in first_of(scope, *entries) or [])
            SpanForm(_trace_id, partial(read_one, shared)).add_each(listed, reading)


def _trace_id(entry: JsonObject) -> str:
    return _hex_id(first_of(entry, "traceId", "trace_id"))


def _span(resource: JsonObject, entry: JsonObject) -> RawSpan:
    dropped = first_of(entry, "droppedAttributesCount", "dropped_attributes_count")
    return RawSpan(
        trace_id=_trace_id(entry),
        id=_hex_id(first_of(entry, "spanId", "span_id")),
        parent=_hex_id(first_of(entry, "parentSpanId", "parent_span_id")),
        name=as_text(entry.get("name") or ""),
        start_ns=int(first_of(entry, "startTimeUnixNano", "start_time_unix_nano") or 0),
        end_ns=int(first_of(entry, "endTimeUnixNano", "end_time_unix_nano") or 0),
        failed=object_at(entry, "status").get("code") in (2, "STATUS_CODE_ERROR"),
        attributes=resource | _attributes(entry.get("attributes")),
        events=[
            (e.get("name"), _attributes(e.get("attributes"))) for e in entry.get("events") or ()
        ],
        has_dropped_attributes=bool(int(dropped or 0)),
    )


def _log(resource: JsonObject, entry: JsonObject) -> RawSpan:
    keys = ("timeUnixNano", "time_unix_nano", "observedTimeUnixNano", "observed_time_unix_nano")
    return log_as_span(
        _trace_id(entry),
        _hex_id(first_of(entry, "spanId", "span_id")),
        next(filter(None, (int(entry.get(key) or 0) for key in keys)), 0),
        first_of(entry, "eventName", "event_name") or "",
        resource | _attributes(entry.get("attributes")),
        _value(entry.get("body")),
    )


def _hex_id(text: str | None) -> str:
    """The standard says hex, but tools built on protobuf's own JSON write base64."""
    text = text or ""
    digits = text.lower() if HEX_ID.fullmatch(text) else b64decode(text, b"-_").hex()
    return digits if digits.strip("0") else ""


def _attributes(pairs: Json) -> JsonObject:
    return {pair["key"]: _value(pair.get("value")) for pair in pairs or []}


def _value(wrapped: JsonObject | None) -> Json:
    if wrapped and "stringValue" in wrapped:
        return wrapped["stringValue"]
    for kind, value in (wrapped or {}).items():
        match kind.replace("_v", "V"):
            case "stringValue" | "boolValue" | "doubleValue" | "bytesValue":
                return value
            case "intValue":
                return int(value)
            case "arrayValue":
                return [_value(inner) for inner in value.get("values") or []]
            case "kvlistValue":
                return _attributes(value.get("values"))
    return None
