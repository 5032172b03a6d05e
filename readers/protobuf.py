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
from .telemetry import DETAILS_EVENT, Signal, read_log, read_span

_STATUS_ERROR = 2


def read_traces(data: bytes, reading: Reading) -> None:
    resources = _parse(ExportTraceServiceRequest, data).resource_spans
    for number, (shared, span) in enumerate(_entries(resources, "scope_spans", "spans")):
        with reading.entry(f"{reading.position}[{number}]", span.SerializeToString):
            attributes = shared | _attributes(span.attributes)
            for event in span.events:
                if event.name == DETAILS_EVENT:
                    attributes |= _attributes(event.attributes)
            failed = span.status.code == _STATUS_ERROR
            read_span(Signal(span.trace_id.hex(), span.span_id.hex(), attributes, failed), reading)


def read_logs(data: bytes, reading: Reading) -> None:
    resources = _parse(ExportLogsServiceRequest, data).resource_logs
    for number, (shared, log) in enumerate(_entries(resources, "scope_logs", "log_records")):
        with reading.entry(f"{reading.position}[{number}]", log.SerializeToString):
            signal = Signal(
                trace_id=log.trace_id.hex(),
                span_id=log.span_id.hex(),
                attributes=shared | _attributes(log.attributes),
                event_name=log.event_name,
                body=_value(log.body),
                time_ns=log.time_unix_nano or log.observed_time_unix_nano,
            )
            read_log(signal, reading)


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
    return {pair.key: _value(pair.value) for pair in pairs}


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
