"""LangChain's messages, in each of the ways that it and its tracers write them down."""

from ...schemas.jsontext import JsonObject
from ..values import first_of, is_objects, object_at
from .dialect import Dialect, Reply, Result, Stream, assistant
from .openai_chat import joined_calls, tool_call

_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_ROLES |= {"function": "tool", "chat": "", "remove": "system"}
_CHUNK = "AIMessageChunk"


def _fields(value: JsonObject) -> JsonObject:
    """The message's own fields, with the name of its class as its type if it has no other."""
    if value.get("type") == "constructor" and isinstance(value.get("id"), list):
        return {"type": value["id"][-1], **object_at(value, "kwargs")}
    data = value.get("data")
    return {"type": value.get("type"), **data} if isinstance(data, dict) else value


def _message(value: JsonObject) -> JsonObject | None:
    fields = _fields(value)
    kind = fields.get("type")
    if not isinstance(kind, str) or "content" not in fields:
        return None
    role = _ROLES.get(kind.lower().removesuffix("chunk").removesuffix("message"))
    return None if role is None else {**fields, "role": role or fields.get("role")}


def _reply(value: JsonObject) -> Reply | None:
    """An `LLMResult`, which has a list of generations for each prompt."""
    listed = value.get("generations")
    if not isinstance(listed, list):
        return None
    generations = [one for some in listed for one in (some if isinstance(some, list) else [some])]
    is_known = is_objects(generations) and (
        "llm_output" in value or generations[0].keys() & {"message", "generation_info"}
    )
    return Reply([_generation(one) for one in generations]) if is_known else None


def _generation(given: JsonObject) -> JsonObject:
    generation = _fields(given)
    finish = object_at(generation, "generation_info").get("finish_reason")
    message = generation.get("message")
    if isinstance(message, dict):
        return {**assistant(None, finish), **_fields(message), "role": "assistant"}
    return assistant(generation.get("text"), finish)


def _finish(chunk: JsonObject) -> str | None:
    return first_of(object_at(_fields(chunk), "response_metadata"), "finish_reason", "stop_reason")


def _join(chunks: list[JsonObject]) -> JsonObject:
    if len(chunks) == 1:
        return {**_fields(chunks[0]), "type": "ai"}
    pieces = [_fields(chunk) for chunk in chunks]
    calls = joined_calls([one for piece in pieces for one in piece.get("tool_call_chunks") or ()])
    finish = next(filter(None, map(_finish, chunks)), None)
    return {**assistant([piece.get("content") for piece in pieces], finish), "tool_calls": calls}


DIALECT = Dialect(
    parts={
        "invalid_tool_call": tool_call,
        "server_tool_result": lambda part: Result(part.get("output"), is_built_in=True),
    },
    marks=("type", "data", "generations"),
    message=_message,
    reply=_reply,
    stream=Stream(
        lambda value: _fields(value).get("type") == _CHUNK,
        lambda chunk: bool(_finish(chunk)),
        _join,
        lambda chunk: _fields(chunk).get("id"),
    ),
)
