"""OpenAI's chat completions, and the many servers and tools that follow them."""

from collections import defaultdict
from typing import Any

from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.messages import Message, ToolCall
from ..values import decoded, first_of, is_objects, object_at, without_bytes
from .dialect import INTERRUPTED, Dialect, Reply, Stream, assistant, call, media

_NAME_KEYS = ("name", "toolName", "tool_name", "function_name", "function", "tool")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "params")
_ARGUMENT_KEYS += ("tool_input", "tool_kwargs", "input_parameters")
_ID_KEYS = ("call_id", "toolCallId", "tool_call_id", "id")
_PLAIN_KEYS = {*_NAME_KEYS, *_ID_KEYS, "type", "index", "status", "output", "result"}
_EXACT_KEYS = {
    **{role: {"role", "content"} for role in ("system", "developer", "user")},
    "assistant": {"role", "content", "tool_calls"},
    "tool": {"role", "content", "tool_call_id", "name"},
}
_TEXT_OR_NULL = (str, type(None))
_DELTA_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")


def exact_message(entry: Json) -> Message | None:
    """A message in exactly the chat shape, as most traffic and every case has it; else None.

    It is a shortcut, and a test holds it equal to the general reading.
    """
    if type(entry) is not dict or type(role := entry.get("role")) is not str:
        return None
    if role not in _EXACT_KEYS or not entry.keys() <= _EXACT_KEYS[role]:
        return None
    text = entry.get("content")
    if role == "assistant":
        listed = entry.get("tool_calls", ())
        if type(text) not in _TEXT_OR_NULL or type(listed) not in (list, tuple):
            return None
        calls: Any = tuple(map(exact_call, listed))
        return Message(role, text or "", calls) if all(calls) else None
    call_id, name = entry.get("tool_call_id"), entry.get("name")
    if type(text) is str and type(call_id) in _TEXT_OR_NULL and type(name) in _TEXT_OR_NULL:
        return Message(role, without_bytes(text), (), call_id or None, name or None)
    return None


def exact_call(given: Json) -> ToolCall | None:
    """As `exact_message`, for a call of a function."""
    if type(given) is not dict or len(given) != 3 or given.get("type") != "function":
        return None
    inner, call_id = given.get("function"), given.get("id", 0)
    if type(inner) is not dict or type(call_id) not in _TEXT_OR_NULL:
        return None
    name, arguments = inner.get("name"), inner.get("arguments")
    if name and type(name) is str and type(arguments) is str:
        return ToolCall(name, arguments, call_id or None)
    return None


def tool_call(given: JsonObject) -> ToolCall:
    """A call in the chat shape, or a name beside its arguments under any usual key."""
    inner = object_at(given, "function", "custom") or decoded(given.get("value"))
    inner = inner if isinstance(inner, dict) and "name" in inner else given
    name, arguments = first_of(inner, *_NAME_KEYS), first_of(inner, *_ARGUMENT_KEYS)
    if not name or not isinstance(name, str):
        return ToolCall("", as_text(given))
    if arguments is None:
        # Arguments under a key that is new to us must still be scanned.
        arguments = {k: v for k, v in inner.items() if v and k not in _PLAIN_KEYS} or None
    is_custom = given.get("type") in ("custom", "custom_tool_call")
    return call(name, arguments, first_of(given, *_ID_KEYS), is_custom=is_custom)


def _text(part: JsonObject) -> Json:
    if isinstance(inner := part.get("text"), dict):  # The Assistants API.
        return as_text(inner.get("value", inner))
    return first_of(part, "text", "content", "value")


def _reply(value: JsonObject) -> Reply | None:
    choices = value.get("choices")
    is_named = value.get("object") in ("chat.completion", "text_completion")
    if isinstance(choices, list) and (is_named or is_objects(choices) and _is_choice(choices[0])):
        if not choices:
            raise Unreadable("no_output", "the completion has no choices")
        return Reply([_choice(one) for one in choices], value.get("model"), value.get("id"))
    # One choice alone. Ollama's and Cohere's replies have this shape too.
    message = object_at(value, "message")
    if message.get("role") == "assistant" and len(message) > 1:
        return Reply([_choice(value)], value.get("model"), value.get("id"))
    return None


def _is_choice(choice: JsonObject) -> bool:
    message = choice.get("message")
    has_content = isinstance(message, dict) and bool(message.keys() & {"content", "tool_calls"})
    return has_content or ("finish_reason" in choice and "text" in choice)


def _choice(choice: JsonObject) -> JsonObject:
    finish = first_of(choice, "finish_reason", "finishReason", "stop_reason", "done_reason")
    message = first_of(choice, "message", "text")
    if isinstance(message, dict):
        return {**assistant(None, finish), **message, "role": "assistant"}
    return assistant(message, finish)


def _is_chunk(value: JsonObject) -> bool:
    choices = value.get("choices")
    # Azure begins a stream with a chunk that only reports on the prompt.
    if choices == [] and "prompt_filter_results" in value:
        return True
    first = choices[0] if is_objects(choices) else {}
    is_named = value.get("object") == "chat.completion.chunk"
    return is_named or ("delta" in first and not _is_choice(first))


def _is_last(chunk: JsonObject) -> bool:
    return any(choice.get("finish_reason") for choice in chunk.get("choices") or ())


def _join(chunks: list[JsonObject]) -> JsonObject:
    by_index: dict[int, list[JsonObject]] = defaultdict(list)
    for chunk in chunks:
        for choice in chunk.get("choices") or ():
            by_index[choice.get("index") or 0].append(choice)
    if not by_index:
        raise Unreadable("no_output", "its chunks have no choices")
    choices = [_joined_choice(by_index[index]) for index in sorted(by_index)]
    return {**chunks[-1], "object": "chat.completion", "choices": choices}


def _joined_choice(pieces: list[JsonObject]) -> JsonObject:
    deltas = [piece.get("delta") or {} for piece in pieces]
    message: JsonObject = {
        key: [delta[key] for delta in deltas if delta.get(key)] for key in _DELTA_TEXTS
    }
    message["content"] += [object_at(delta, "audio").get("transcript") for delta in deltas]
    fragments = [
        {**fragment, **object_at(fragment, "function", "custom")}
        for delta in deltas
        for fragment in [*(delta.get("tool_calls") or ()), delta.get("function_call")]
        if fragment
    ]
    message["tool_calls"] = joined_calls(fragments)
    finishes = (piece["finish_reason"] for piece in pieces if piece.get("finish_reason"))
    return {"message": message, "finish_reason": next(finishes, INTERRUPTED)}


def joined_calls(fragments: list[JsonObject]) -> list[JsonObject]:
    """Some servers give every call the same index, so a new id or name also begins a call."""
    calls: list[JsonObject] = []
    by_index: dict[Json, JsonObject] = {}
    for fragment in fragments:
        current = by_index.get(fragment.get("index"))
        own = {key: fragment[key] for key in ("id", "name", "type") if fragment.get(key)}
        if current is None or any(current.get(key, own[key]) != own[key] for key in own):
            current = by_index[fragment.get("index")] = {"arguments": []}
            calls.append(current)
        current |= own
        current["arguments"].append(as_text(first_of(fragment, *_ARGUMENT_KEYS) or ""))
    return [{**one, "arguments": "".join(one["arguments"])} for one in calls]


DIALECT = Dialect(
    parts={
        "text": _text,
        "refusal": lambda part: first_of(part, "refusal", "content"),
        "function": tool_call,
        "custom": tool_call,
        **dict.fromkeys(("image_url", "input_audio", "audio", "file", "video_url"), media),
    },
    marks=("choices", "message", "object"),
    reply=_reply,
    stream=Stream(_is_chunk, _is_last, _join, lambda chunk: chunk.get("id")),
)
