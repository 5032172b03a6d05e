"""One span as plain JSON or as a row, as Phoenix and an SDK's console exporter write it."""

from ...schemas.jsontext import Json, JsonObject, as_text
from ..reading import Reading
from ..traces.openinference import KIND
from ..traces.recorded import RawSpan
from ..values import decoded, first_of, object_at, plain_id
from .spans import SpanForm, flattened, time_ns

_PREFIX = "attributes."
# In a sheet, these cells hold a list or an object as text.
_NESTED = {"llm.input_messages", "llm.output_messages", "llm.tools"}
_NESTED |= {"retrieval.documents", "vetoline"}


def matches(record: JsonObject) -> bool:
    if record.keys().isdisjoint(("context", "context.span_id", "span_id", "spanId")):
        return False
    has_attributes = "attributes" in record or any(key.startswith(_PREFIX) for key in record)
    return has_attributes and bool(_id_of(record, "trace") and _id_of(record, "span"))


def read(record: JsonObject, reading: Reading) -> None:
    SpanForm(lambda row: _id_of(row, "trace"), _span).add(record, reading)


def _span(record: JsonObject) -> RawSpan:
    columns = {k.removeprefix(_PREFIX): v for k, v in record.items() if k.startswith(_PREFIX)}
    for key in columns.keys() & _NESTED:
        columns[key] = decoded(columns[key])
    attributes = flattened(object_at(object_at(record, "resource"), "attributes"))
    attributes |= flattened({**(decoded(record.get("attributes")) or {}), **columns})
    if kind := record.get("span_kind"):
        attributes.setdefault(KIND, kind)
    status = object_at(record, "status") or record
    parent = first_of(record, "parent_id", "parent_span_id", "parentSpanId", "parentId")
    events = decoded(record.get("events")) or ()
    return RawSpan(
        trace_id=_id_of(record, "trace"),
        id=_id_of(record, "span"),
        parent=plain_id(parent),
        name=as_text(record.get("name") or ""),
        start_ns=time_ns(first_of(record, "start_time", "startTime", "timestamp")),
        end_ns=time_ns(first_of(record, "end_time", "endTime")),
        failed=as_text(first_of(status, "status_code", "code")).endswith(("ERROR", "2")),
        attributes=attributes,
        events=[(event["name"], object_at(event, "attributes")) for event in events],
    )


def _id_of(record: JsonObject, kind: str) -> str:
    names = (f"context.{kind}_id", f"{kind}_id", f"{kind}Id")
    given: Json = first_of(record, *names) or first_of(object_at(record, "context"), *names)
    return plain_id(given)
