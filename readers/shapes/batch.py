"""A row of a batch's output: OpenAI's, Anthropic's, Gemini's or Bedrock's."""

from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject, as_text
from .. import skips
from ..providers.replies import enveloped, is_embedding, unwrapped
from ..reading import Reading
from ..values import first_of, object_at

_ANTHROPIC_RESULTS = ("succeeded", "errored", "canceled", "expired")


def request_in(record: Json) -> Json:
    """The body, if this is a row of a batch's input file."""
    if not isinstance(record, dict) or "custom_id" not in record or "response" in record:
        return None
    return object_at(record, "body", "params") or None


def matches(record: JsonObject) -> bool:
    response = record.get("response")
    if "custom_id" not in record:
        has_request = isinstance(record.get("request"), dict) or "key" in record
        return "modelInput" in record or (has_request and unwrapped(response) is not None)
    if isinstance(response, dict):
        return "body" in response or "status_code" in response
    is_anthropic = object_at(record, "result").get("type") in _ANTHROPIC_RESULTS
    return is_anthropic or (response is None and bool(record.get("error") or request_in(record)))


def read(record: JsonObject, reading: Reading) -> None:
    if request_in(record):
        raise Unreadable("no_output", "it is a Batch request: give the batch's output file too")
    row_id = first_of(record, "custom_id", "recordId", "key", "id")
    request = first_of(record, "modelInput", "request")
    if "custom_id" in record and reading.batch_request:
        request = reading.batch_request(as_text(row_id))
    response = object_at(record, "response")
    status = int(response.get("status_code", 200))
    body = response.get("body") if "custom_id" in record else response
    body = body or record.get("modelOutput") or object_at(record, "result").get("message")
    if record.get("error") or not body or status != 200:
        detail = "" if status == 200 else f" with status {status}"
        raise Unreadable("failed_call", f"this request of the batch failed{detail}")
    if is_embedding(body):
        reading.skip(skips.NOT_CHAT)
    else:
        reading.add_call({"id": row_id}, request, enveloped(body))
