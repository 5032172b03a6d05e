"""A chat completion, a case for each choice; or Anthropic's counterpart, a message."""

from ...schemas.jsontext import JsonObject
from ..reading import Reading
from ..turns import is_completion, is_reply


def matches(record: JsonObject) -> bool:
    return is_completion(record) or (record.get("type") == "message" and is_reply(record))


def read(record: JsonObject, reading: Reading) -> None:
    # The API does not echo the prompt, but people who log completions often add it.
    reading.add_call(call_fields(record), record.get("messages"), record)


def call_fields(record: JsonObject) -> JsonObject:
    """A reply's id, and any fields of a case that were added beside it."""
    keys = ("id", "slices", "labels", "conversation_id")
    return {key: record[key] for key in keys if key in record}
