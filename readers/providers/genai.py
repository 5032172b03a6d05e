"""The message parts of OpenTelemetry's GenAI conventions."""

from ...schemas.jsontext import JsonObject, as_text
from ..values import first_of, object_at
from .dialect import Dialect, Media, Part, Result, call
from .openai_chat import tool_call


def _server_call(part: JsonObject) -> Part:
    given = object_at(part, "server_tool_call")
    if not given:
        return tool_call(part)
    return call(part.get("name") or given.get("type"), given, part.get("id"))


def _result(part: JsonObject) -> Result:
    content = first_of(part, "response", "result", "server_tool_call_response", "content")
    is_built_in = part["type"].startswith("server") or bool(part.get("builtin"))
    return Result(content, part.get("id"), part.get("name"), is_built_in)


def _media(part: JsonObject) -> Media:
    return Media(as_text(first_of(part, "mime_type", "media_type", "modality", "type")))


DIALECT = Dialect(
    parts={
        "tool_call": tool_call,
        "server_tool_call": _server_call,
        **dict.fromkeys(("tool_call_response", "server_tool_call_response"), _result),
        **dict.fromkeys(("blob", "uri", "binary", "video"), _media),
    }
)
