"""LiteLLM's standard logging payload."""

from ...schemas.jsontext import JsonObject
from .. import skips
from ..providers.replies import answer_of, enveloped, unwrapped
from ..providers.requests import request_of
from ..reading import Reading
from ..traces.litellm import CHAT_CALLS, REDACTED
from ..values import object_at, plain_id

_OWN_KEYS = {"litellm_call_id", "response_cost", "model_group", "messages", "error_str"}


def matches(record: JsonObject) -> bool:
    return "call_type" in record and "status" in record and not _OWN_KEYS.isdisjoint(record)


def read(record: JsonObject, reading: Reading) -> None:
    output = record.get("response")
    if record.get("status") == "failure":
        return reading.skip(skips.FAILED_CALL)
    if output in (REDACTED, {"text": REDACTED}):
        return reading.skip(skips.REDACTED)
    if not record["call_type"].endswith(CHAT_CALLS) and not unwrapped(output):
        return reading.skip(skips.NOT_CHAT)
    if not output:
        return reading.skip(skips.NO_TEXT)
    answer = answer_of(output) if isinstance(output, str) else enveloped(output)
    if any(one.text == REDACTED and not one.calls for one in answer.messages):
        return reading.skip(skips.REDACTED)
    source = {
        "model": record.get("model"),
        "trace_id": plain_id(record.get("trace_id")),
        "user_id": record.get("end_user"),
    }
    tools = object_at(record, "model_parameters").get("tools")
    request = request_of(record.get("messages"), tools=tools)
    return reading.add_call({"id": record.get("id"), "source": source}, request, answer)
