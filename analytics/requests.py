"""Finds what the user asked in a case's item."""

from ..graders.objections import objects_in
from ..schemas.jsontext import Json, JsonObject


def request_in(item: JsonObject) -> Json:
    """What the user asked. The system prompt, tools and documents belong to the version."""
    return item.get("question") or item.get("input") or _said_in(item) or item


def whole_request(item: JsonObject) -> Json:
    """It covers the user's earlier messages too, since "yes" can answer anything."""
    return [_said_in(item)[:-1], request_in(item)]


def _said_in(item: JsonObject) -> list[Json]:
    messages = objects_in(item.get("messages"))
    return [one.get("content") for one in messages if one.get("role") == "user"]
