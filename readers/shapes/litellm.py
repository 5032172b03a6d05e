"""LiteLLM's standard logging payload."""

from ...schemas.jsontext import JsonObject
from .. import skips
from ..reading import Reading
from ..turns import is_reply, samples_of
from .otlp import plain_id

_REDACTED = "redacted-by-litellm"
_OWN_KEYS = {"litellm_call_id", "response_cost", "model_group", "messages", "error_str"}
_CHAT_CALLS = ("completion", "responses", "messages")


def matches(record: JsonObject) -> bool:
    return "call_type" in record and "status" in record and not _OWN_KEYS.isdisjoint(record)


def read(record: JsonObject, reading: Reading) -> None:
    output = record.get("response")
    if record.get("status") == "failure":
        return reading.skip(skips.FAILED_CALL)
    if output in (_REDACTED, {"text": _REDACTED}):
        return reading.skip(skips.REDACTED)
    is_chat_text = isinstance(output, str) and record["call_type"].endswith(_CHAT_CALLS)
    if not (is_reply(output) or is_chat_text):
        return reading.skip(skips.NOT_CHAT)
    samples = samples_of(output)
    if any(sample["output_text"] == _REDACTED for sample in samples):
        return reading.skip(skips.REDACTED)
    source = {"model": record.get("model"), "trace_id": plain_id(record.get("trace_id"))}
    tools = (record.get("model_parameters") or {}).get("tools")
    fields = {"id": record.get("id"), "source": source, "item": {"tools": tools} if tools else {}}
    return reading.add_call(fields, record.get("messages"), output, samples)
