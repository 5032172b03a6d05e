"""A row of an OpenAI Batch output file, with its request if the input file was given."""

from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject, as_text
from .. import skips
from ..reading import Reading
from ..turns import is_reply


def is_request(record: Json) -> bool:
    return (
        isinstance(record, dict)
        and {"custom_id", "body"} <= record.keys()
        and "response" not in record
    )


def matches(record: JsonObject) -> bool:
    if "custom_id" not in record:
        return False
    response = record.get("response")
    if isinstance(response, dict):
        return "body" in response or "status_code" in response
    return (response is None and bool(record.get("error"))) or is_request(record)


def read(record: JsonObject, reading: Reading) -> None:
    if is_request(record):
        raise Unreadable("no_output", "it is a Batch request: give the batch's output file too")
    custom_id = as_text(record["custom_id"])
    request = reading.batch_request(custom_id) if reading.batch_request else None
    response = record.get("response") or {}
    status = int(response.get("status_code", 200))
    if record.get("error") or not response or status != 200:
        detail = "" if status == 200 else f" with status {status}"
        raise Unreadable("failed_call", f"this request of the batch failed{detail}")
    if is_reply(response["body"]):
        reading.add_call({"id": custom_id}, request, response["body"])
    else:
        reading.skip(skips.NOT_CHAT)
