"""A Langfuse observation, or a trace with its observations."""

from functools import partial

from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject, as_text
from ..reading import Reading
from ..traces.langfuse import INPUT, OUTPUT, TYPE
from ..traces.recorded import RawSpan
from ..values import decoded, first_of, is_objects, object_at, plain_id
from .spans import SpanForm, time_ns

# The id of the span that stands for the trace itself.
_TRACE = "trace"


def matches(record: JsonObject) -> bool:
    if "observations" not in record and "trace" not in record:
        return _is_observation(record)
    listed = _observations_in(record)
    return _has_ids_only(record) or _is_observation(listed[0] if is_objects(listed) else record)


def _has_ids_only(record: JsonObject) -> bool:
    """As a row of the list of traces has."""
    listed = record.get("observations")
    return isinstance(listed, list) and "timestamp" in record and isinstance([*listed, 0][0], str)


def _observations_in(record: JsonObject) -> Json:
    return record.get("observations") or object_at(record, "trace").get("observations")


def _is_observation(record: JsonObject) -> bool:
    kind = as_text(record.get("type", ""))
    if "traceId" in record:
        return kind == "GENERATION" or (kind.isupper() and "startTime" in record)
    return "trace_id" in record and kind.isupper() and "start_time" in record


def read(record: JsonObject, reading: Reading) -> None:
    if _has_ids_only(record):
        raise Unreadable("no_output", "it only names its observations: export those themselves")
    alone = SpanForm(_trace_id, _span)
    if _is_observation(record):
        return alone.add(record, reading)
    observations = _observations_in(record)
    SpanForm(_trace_id, partial(_span, root=_TRACE)).add_each(observations, reading)
    trace = {**(object_at(record, "trace") or record), "observations": None}
    # Its time is that of its first event, which need not be the earliest.
    return alone.add({**trace, "id": _TRACE, "traceId": _trace_id(observations[0])}, reading)


def _trace_id(row: JsonObject) -> str:
    return plain_id(first_of(row, "traceId", "trace_id"))


def _span(row: JsonObject, root: str = "") -> RawSpan:
    metadata = decoded(row.get("metadata"))
    metadata = metadata if isinstance(metadata, dict) else {}
    named = {
        TYPE: row.get("type"),
        INPUT: row.get("input"),
        OUTPUT: row.get("output"),
        "session.id": first_of(row, "sessionId", "session_id"),
        "user.id": first_of(row, "userId", "user_id"),
        "llm.model_name": first_of(row, "model", "providedModelName", "provided_model_name"),
        "langfuse.observation.prompt.version": first_of(row, "promptVersion", "prompt_version"),
    }
    # The span's own attributes are in the metadata. The trace's only repeat those of its root.
    original = decoded(metadata.get("attributes")) if row.get("id") != _TRACE else None
    slices = {key: value for key, value in metadata.items() if key.startswith("vetoline.")}
    return RawSpan(
        trace_id=_trace_id(row),
        id=plain_id(row.get("id")),
        parent=plain_id(first_of(row, "parentObservationId", "parent_observation_id")) or root,
        name=as_text(row.get("name") or ""),
        start_ns=time_ns(first_of(row, "startTime", "start_time")),
        end_ns=time_ns(first_of(row, "endTime", "end_time")),
        failed=row.get("level") == "ERROR",
        attributes={
            **row,
            **(original if isinstance(original, dict) else {}),
            **slices,
            **{key: value for key, value in named.items() if value not in (None, "")},
        },
    )
