"""An OTLP export request in JSON, of traces or logs; also in Grafana Tempo's older envelope."""

import re
from base64 import b64decode
from collections.abc import Iterator
from functools import partial

from ...schemas import jsontext
from ...schemas.jsontext import Json, JsonObject, as_text
from .. import telemetry
from ..reading import Reading
from ..turns import first_of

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
_HEX_ID = re.compile(r"(?:[0-9a-fA-F]{2})*|[0-9a-fA-F]{1,32}")


def matches(record: JsonObject) -> bool:
    resources = first_of(record, *_SPANS[0], *_LOGS[0])
    return isinstance(resources, list) and all(isinstance(one, dict) for one in resources)


def read(record: JsonObject, reading: Reading) -> None:
    for levels, read_one in ((_SPANS, telemetry.read_span), (_LOGS, telemetry.read_log)):
        for number, (resource, entry) in enumerate(_entries(record, levels)):
            with reading.entry(f"{reading.position}[{number}]", partial(jsontext.dumps, entry)):
                read_one(_signal(entry, resource), reading)


def _entries(
    record: JsonObject, levels: tuple[tuple[str, ...], ...]
) -> Iterator[tuple[JsonObject, JsonObject]]:
    resources, scopes, entries = levels
    for resource in first_of(record, *resources) or []:
        shared = _attributes((resource.get("resource") or {}).get("attributes"))
        for scope in first_of(resource, *scopes) or []:
            for entry in first_of(scope, *entries) or []:
                yield shared, entry


def _signal(entry: JsonObject, resource: JsonObject) -> telemetry.Signal:
    attributes = resource | _attributes(entry.get("attributes"))
    for event in entry.get("events") or []:
        if event.get("name") == telemetry.DETAILS_EVENT:
            attributes |= _attributes(event.get("attributes"))
    return telemetry.Signal(
        trace_id=_hex_id(first_of(entry, "traceId", "trace_id")),
        span_id=_hex_id(first_of(entry, "spanId", "span_id")),
        attributes=attributes,
        failed=(entry.get("status") or {}).get("code") in (2, "STATUS_CODE_ERROR"),
        event_name=first_of(entry, "eventName", "event_name") or "",
        body=_value(entry.get("body")),
        time_ns=int(entry.get("timeUnixNano") or 0) or int(entry.get("observedTimeUnixNano") or 0),
    )


def _hex_id(text: str | None) -> str:
    """The standard says hex, but tools built on protobuf's own JSON write base64."""
    text = text or ""
    return text.lower() if _HEX_ID.fullmatch(text) else b64decode(text, b"-_").hex()


def plain_id(value: Json) -> str | None:
    """Another tool's trace or span id: in lower case if it is hex, and otherwise as it is."""
    if value is None:
        return None
    text = as_text(value)
    return text.lower() if _HEX_ID.fullmatch(text) else text


def _attributes(pairs: Json) -> JsonObject:
    return {pair["key"]: _value(pair.get("value")) for pair in pairs or []}


def _value(wrapped: JsonObject | None) -> Json:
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
