"""An object of the Responses API."""

from ...schemas.jsontext import JsonObject
from ..reading import Reading
from ..turns import is_response, messages_of, with_system
from .completion import call_fields

matches = is_response


def read(record: JsonObject, reading: Reading) -> None:
    prompt = with_system(record.get("instructions"), messages_of(record.get("input")))
    reading.add_call(call_fields(record), prompt, record)
