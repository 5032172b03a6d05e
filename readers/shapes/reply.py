"""A provider's reply, in any dialect. Each choice is a case."""

from ...schemas.jsontext import JsonObject
from ..providers.messages import in_chat_shape
from ..providers.replies import answer_of, unwrapped
from ..providers.requests import request_of
from ..reading import Reading
from ..values import first_of

_BESIDE = ("id", "slices", "labels", "conversation_id")


def matches(record: JsonObject) -> bool:
    """A row that has an output of its own beside its calls is not a message."""
    has_calls = "tool_calls" in record or "toolCalls" in record
    if has_calls and "finishReason" not in record and not in_chat_shape(record):
        return False
    return unwrapped(record) is not None


def read(record: JsonObject, reading: Reading) -> None:
    answer = answer_of(record)
    # Few APIs repeat the prompt, but people who log replies often add it.
    prompt = first_of(record, "messages", "contents", "request")
    request = request_of(prompt, record.get("system"), record.get("tools")) if prompt else None
    fields = {"id": answer.id, **{key: record[key] for key in _BESIDE if key in record}}
    reading.add_call(fields, request, answer)
