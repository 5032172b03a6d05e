"""A Langfuse observation. Only generations are outputs."""

from ...schemas.jsontext import JsonObject, as_text
from .. import skips
from ..reading import Reading
from ..turns import decoded, first_of, is_reply
from .otlp import plain_id


def matches(record: JsonObject) -> bool:
    kind = as_text(record.get("type", ""))
    if "traceId" in record:
        return kind == "GENERATION" or (kind.isupper() and "startTime" in record)
    return "trace_id" in record and kind.isupper() and "start_time" in record


def read(record: JsonObject, reading: Reading) -> None:
    if record["type"] != "GENERATION":
        return reading.skip(skips.NOT_CHAT)
    raw = record.get("output")
    if raw is None:
        return reading.skip(skips.FAILED_CALL if record.get("level") == "ERROR" else skips.NO_TEXT)
    # JSON that the model itself wrote is graded as it was written.
    output = parsed if is_reply(parsed := decoded(raw)) else raw
    fields = {
        "id": record.get("id"),
        "conversation_id": first_of(record, "sessionId", "session_id"),
        "source": {
            "model": first_of(record, "model", "providedModelName", "provided_model_name"),
            "trace_id": plain_id(first_of(record, "traceId", "trace_id")),
            "span_id": plain_id(record.get("id")),
            "prompt_version": first_of(record, "promptVersion", "prompt_version"),
        },
    }
    return reading.add_call(fields, decoded(record.get("input")), output)
