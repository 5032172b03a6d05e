"""OpenAI's Responses API, with its built-in and custom tools."""

from ...schemas.errors import Unreadable
from ...schemas.jsontext import JsonObject, as_text
from ..values import first_of, object_at
from .dialect import (
    INTERRUPTED,
    Dialect,
    Part,
    Reasoning,
    Reply,
    Result,
    Stream,
    assistant,
    call,
    media,
    nothing,
)
from .openai_chat import tool_call

_BUILT_IN = ("web_search", "file_search", "code_interpreter", "computer", "image_generation")
_BUILT_IN += ("shell", "local_shell", "apply_patch", "tool_search")
_NOT_ARGUMENTS = {"type", "id", "call_id", "status", "results", "outputs", "result"}
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def _built_in_call(item: JsonObject) -> Part:
    """The tool's name is in the item's type, and its arguments are the item's other fields."""
    name, call_id = item["type"].removesuffix("_call"), first_of(item, "call_id", "id")
    given = {k: v for k, v in item.items() if v is not None and k not in _NOT_ARGUMENTS}
    return _with_result(call(name, given, call_id), first_of(item, "results", "outputs"))


def _with_result(made: Part, result: Part) -> Part:
    return [made, Result(result, is_built_in=True)] if result else made


def _result(item: JsonObject) -> Result:
    return Result(first_of(item, "output", "tools"), item.get("call_id"))


def _reply(value: JsonObject) -> Reply | None:
    output = value.get("output")
    is_named = value.get("object") == "response" and "output" in value
    if not (is_named or isinstance(output, list) and as_text(value.get("id")).startswith("resp_")):
        return None
    status = value.get("status")
    if status in ("failed", "queued", "in_progress", "cancelled") and not output:
        raise Unreadable("failed_call", f'the response is "{status}", with no output')
    finish = None if status in (None, "completed") else "incomplete"
    request = {key: value.get(key) for key in ("instructions", "input", "tools")}
    return Reply([assistant(output, finish)], value.get("model"), value.get("id"), request)


def _is_chunk(value: JsonObject) -> bool:
    kind = value.get("type")
    return isinstance(kind, str) and kind.startswith("response.")


def _join(events: list[JsonObject]) -> JsonObject:
    last = next((e for e in reversed(events) if isinstance(e.get("response"), dict)), {})
    response = {**object_at(last, "response"), "object": "response"}
    is_whole = last.get("type") in _LAST_EVENTS
    if is_whole and response.get("output"):
        return response
    items: dict[int, JsonObject] = {}
    deltas: dict[int, list[str]] = {}
    for event in events:
        index = event.get("output_index", 0)
        if isinstance(event.get("item"), dict):
            items[index], deltas[index] = event["item"], []
        elif isinstance(event.get("delta"), str) and "reasoning" not in event["type"]:
            items.setdefault(index, {"type": "message"})
            deltas.setdefault(index, []).append(event["delta"])
    for index, pieces in deltas.items():
        if pieces:
            key = "content" if items[index].get("type") == "message" else "arguments"
            items[index] = {**items[index], key: "".join(pieces)}
    status = response.get("status") if is_whole else INTERRUPTED
    return {**response, "output": list(items.values()), "status": status}


def _tool(tool: JsonObject) -> list[JsonObject] | None:
    """A built-in tool is given the name that its calls have."""
    kind = as_text(tool.get("type"))
    if not kind.startswith(_BUILT_IN):
        return None
    return [{"name": next(filter(kind.startswith, _BUILT_IN)), **tool}]


DIALECT = Dialect(
    parts={
        "message": lambda item: item.get("content"),
        **dict.fromkeys(("input_text", "output_text"), lambda part: part.get("text")),
        **dict.fromkeys(("summary_text", "reasoning_text"), lambda p: Reasoning(p.get("text"))),
        "reasoning": lambda part: Reasoning(
            [part.get(key) for key in ("summary", "content", "text", "reasoning")]
        ),
        **dict.fromkeys(("function_call", "custom_tool_call", "mcp_approval_request"), tool_call),
        "mcp_call": lambda item: _with_result(tool_call(item), item.get("output")),
        **{f"{name}_call": _built_in_call for name in _BUILT_IN},
        **{f"{name}_call_output": _result for name in (*_BUILT_IN, "function", "custom_tool")},
        "tool_search_output": _result,
        **dict.fromkeys(("input_image", "input_file", "computer_screenshot"), media),
        **dict.fromkeys(
            ("mcp_list_tools", "mcp_approval_response", "item_reference", "compaction"), nothing
        ),
    },
    marks=("output", "type"),
    reply=_reply,
    tool=_tool,
    stream=Stream(
        _is_chunk,
        lambda event: event["type"] in _LAST_EVENTS,
        _join,
        is_first=lambda event: event["type"] == "response.created",
    ),
)
