"""`{{sample.transcript}}`: the conversation and the output, as text for a person or a judge."""

import re
from collections.abc import Iterator

from ..schemas.jsontext import Json, JsonObject, as_text, dumps
from .errors import GradingError
from .view import View, parse_json, read_tool_call

_REASONING = ("reasoning", "thinking", "redacted_thinking")
_MEDIA = ("image", "audio", "file", "document", "blob")


def transcript(messages: Json, view: View) -> str:
    if isinstance(messages, str):
        messages = parse_json(messages)
    if not isinstance(messages, list) or not all(isinstance(one, dict) for one in messages):
        raise GradingError("bad_value", "The case's item.messages is not a list of messages.")
    turns = [_turn(speaker_of(message), _said(message)) for message in messages]
    # An agent's log may hold its calls in both places. They are shown once, where they were made.
    shown = {
        dumps(call, sort_keys=True)
        for message in messages
        for call in calls_of(message)
        if isinstance(call, dict) and call.get("id")
    }
    calls = [c for c in view.sample["output_tools"] if dumps(c, sort_keys=True) not in shown]
    output = _said({"content": view.text, "tool_calls": calls})
    return "\n\n".join([*turns, _turn("assistant (the output)", output)])


def _turn(speaker: str, said: Iterator[str]) -> str:
    # Only a speaker starts at the margin, so no message can pose as another turn.
    lines = [f"  {line}" for part in said for line in part.splitlines()]
    return "\n".join([f"{speaker}:", *lines])


def speaker_of(message: JsonObject) -> str:
    role = as_text(message.get("role") or message.get("type") or "unknown")
    if role in ("tool", "function") and message.get("name"):
        role += f" ({as_text(message['name'])})"
    return re.sub(r"\s+", " ", role)


def _said(message: JsonObject) -> Iterator[str]:
    content = message.get("content", message.get("parts"))
    if content is None and "role" not in message:
        content = message
    for part in content if isinstance(content, list) else [content]:
        yield text_of_part(part)
    yield text_of_part(message.get("refusal"))
    for call in map(read_tool_call, calls_of(message)):
        yield f"calls {call.name}({call.arguments_text})"


def calls_of(message: JsonObject) -> list[Json]:
    calls = message.get("tool_calls") or message.get("function_call") or []
    return calls if isinstance(calls, list) else [calls]


def text_of_part(part: Json) -> str:
    if not isinstance(part, dict):
        return "" if part is None else as_text(part)
    kind = as_text(part.get("type", ""))
    if kind in _REASONING:
        return ""
    if kind in ("tool_use", "tool_call", "function_call"):
        call = read_tool_call(part)
        return f"calls {call.name}({call.arguments_text})"
    if kind.endswith("text"):
        return as_text(part.get("text", part.get("content", part)))
    return f"[{kind}]" if any(media in kind for media in _MEDIA) else as_text(part)
