"""Ollama's own API. Its whole chat reply has the shape of one choice of a chat completion."""

from ...schemas.jsontext import JsonObject
from ..values import object_at
from .dialect import INTERRUPTED, Dialect, Reply, Stream, assistant


def _is_chunk(value: JsonObject) -> bool:
    """A reply that was not streamed is a last chunk with all the text in it."""
    has_content = "message" in value or "response" in value
    return isinstance(value.get("done"), bool) and "model" in value and has_content


def _message(chunk: JsonObject) -> JsonObject:
    generated = {"content": chunk.get("response"), "thinking": chunk.get("thinking")}
    return object_at(chunk, "message") or generated


def _reply(value: JsonObject) -> Reply | None:
    if not _is_chunk(value):
        return None
    finish = value.get("done_reason") if value["done"] else INTERRUPTED
    return Reply([{**assistant(None, finish), **_message(value)}], value["model"])


def _join(chunks: list[JsonObject]) -> JsonObject:
    pieces = [_message(chunk) for chunk in chunks]
    message = {key: [piece.get(key) for piece in pieces] for key in ("content", "thinking")}
    calls = [call for piece in pieces for call in piece.get("tool_calls") or ()]
    return {**chunks[-1], "message": {**message, "tool_calls": calls}}


DIALECT = Dialect(
    marks=("done",), reply=_reply, stream=Stream(_is_chunk, lambda chunk: chunk["done"], _join)
)
