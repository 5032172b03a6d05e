"""Anthropic's Messages API, with thinking and server tools."""

from collections import defaultdict

from ...schemas.jsontext import JsonObject, as_text
from ..values import first_of, object_at
from .dialect import (
    INTERRUPTED,
    Dialect,
    Media,
    Part,
    Reasoning,
    Reply,
    Result,
    Stream,
    assistant,
    media,
    nothing,
)
from .openai_chat import tool_call

_SERVER_TOOLS = ("web_search", "web_fetch", "code_execution", "bash_code_execution", "mcp")
_SERVER_TOOLS += ("text_editor_code_execution", "tool_search")
_EVENTS = {"message_start", "message_delta", "message_stop", "ping"}
_EVENTS |= {"content_block_start", "content_block_delta", "content_block_stop"}
# The field of a block that each kind of delta adds to.
_DELTA_FIELDS = {"text": "text", "thinking": "thinking", "partial_json": "input"}
_SIDE_DELTAS = ("signature_delta", "citations_delta")


def _server_result(block: JsonObject) -> Result:
    return Result(block.get("content"), block.get("tool_use_id"), is_built_in=True)


def _document(block: JsonObject) -> Part:
    source = object_at(block, "source")
    is_text = source.get("type") in ("text", "content")
    return first_of(source, "data", "content") if is_text else Media("document")


def _reply(value: JsonObject) -> Reply | None:
    is_named = value.get("type") == "message" and value.get("role") == "assistant"
    if not (is_named or "stop_reason" in value) or not isinstance(value.get("content"), list):
        return None
    message = assistant(value["content"], value.get("stop_reason"))
    return Reply([message], value.get("model"), value.get("id"))


def _message(value: JsonObject) -> JsonObject | None:
    """The Agent SDK and Claude Code wrap each message in an event."""
    inner = object_at(value, "message")
    return inner if inner and inner.get("role") == value.get("type") is not None else None


def _join(events: list[JsonObject]) -> JsonObject:
    message: JsonObject = {"type": "message", "role": "assistant"}
    blocks: dict[int, JsonObject] = {}
    pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
    unknown = []
    for event in events:
        delta, index = object_at(event, "delta"), event.get("index", 0)
        match event["type"]:
            case "message_start":
                message |= object_at(event, "message")
            case "content_block_start":
                blocks[index] = object_at(event, "content_block")
            case "content_block_delta":
                if key := next((key for key in _DELTA_FIELDS if key in delta), None):
                    pieces[index, _DELTA_FIELDS[key]].append(delta[key])
                elif delta.get("type") not in _SIDE_DELTAS:
                    unknown.append(delta)
            case "message_delta":
                message |= delta
    for (index, field), texts in pieces.items():
        block = blocks.get(index) or {"type": "tool_use" if field == "input" else field}
        blocks[index] = {**block, field: "".join([as_text(block.get(field) or ""), *texts])}
    is_whole = events[-1]["type"] == "message_stop"
    finish = message.get("stop_reason") or (None if is_whole else INTERRUPTED)
    content = [*(message.get("content") or ()), *blocks.values(), *unknown]
    return {**message, "content": content, "stop_reason": finish}


DIALECT = Dialect(
    parts={
        "thinking": lambda block: Reasoning(first_of(block, "thinking", "text", "content")),
        "redacted_thinking": nothing,
        **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), tool_call),
        "tool_result": lambda block: Result(block.get("content"), block.get("tool_use_id")),
        **{f"{name}_tool_result": _server_result for name in _SERVER_TOOLS},
        "document": _document,
        **dict.fromkeys(("image", "container_upload"), media),
    },
    marks=("type", "stop_reason"),
    message=_message,
    reply=_reply,
    stream=Stream(
        lambda value: isinstance(value.get("type"), str) and value["type"] in _EVENTS,
        lambda event: event["type"] == "message_stop",
        _join,
        is_first=lambda event: event["type"] == "message_start",
    ),
)
