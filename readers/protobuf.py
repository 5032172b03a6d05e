"""OTLP export requests in protobuf. Importing this is slow, so it is done on first use."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ..schemas.errors import Unreadable
from ..schemas.jsontext import Json, JsonObject
from .reading import Reading
from .shapes.spans import add_span
from .traces.recorded import RawSpan, log_as_span

_STATUS_ERROR = 2


def read_traces(data: bytes, reading: Reading) -> None:
    resources = _parse(ExportTraceServiceRequest, data).resource_spans
    for number, (shared, span) in enumerate(_entries(resources, "scope_spans", "spans")):
        with reading.entry(f"{reading.position}[{number}]", span.SerializeToString):
            raw = RawSpan(
                trace_id=_hex(span.trace_id),
                id=_hex(span.span_id),
                parent=_hex(span.parent_span_id),
                name=span.name,
                start_ns=span.start_time_unix_nano,
                end_ns=span.end_time_unix_nano,
                failed=span.status.code == _STATUS_ERROR,
                attributes=shared | _attributes(span.attributes),
                events=[(event.name, _attributes(event.attributes)) for event in span.events],
                has_dropped_attributes=bool(span.dropped_attributes_count),
            )
            add_span(raw, reading)


def read_logs(data: bytes, reading: Reading) -> None:
    resources = _parse(ExportLogsServiceRequest, data).resource_logs
    for number, (shared, log) in enumerate(_entries(resources, "scope_logs", "log_records")):
        with reading.entry(f"{reading.position}[{number}]", log.SerializeToString):
            raw = log_as_span(
                _hex(log.trace_id),
                _hex(log.span_id),
                log.time_unix_nano or log.observed_time_unix_nano,
                log.event_name,
                shared | _attributes(log.attributes),
                _value(log.body),
            )
            add_span(raw, reading)


def _hex(given: bytes) -> str:
    return given.hex() if any(given) else ""


def _entries(resources: Any, scopes: str, entries: str) -> Iterator[tuple[JsonObject, Any]]:
    for resource in resources:
        shared = _attributes(resource.resource.attributes)
        for scope in getattr(resource, scopes):
            yield from ((shared, entry) for entry in getattr(scope, entries))


def _parse(request_type: Any, data: bytes) -> Any:
    try:
        return request_type.FromString(data)
    except DecodeError:
        message = f"it is not an {request_type.__name__} in protobuf"
        raise Unreadable("not_otlp", message) from None


def _attributes(pairs: Iterable[Any]) -> JsonObject:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(wrapped: Any) -> Json:
    match kind := wrapped.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_value(inner) for inner in wrapped.array_value.values]
        case "kvlist_value":
            return _attributes(wrapped.kvlist_value.values)
        case "bytes_value":
            return b64encode(wrapped.bytes_value).decode()
    return getattr(wrapped, kind)
