"""Amazon Bedrock's Converse API, whose blocks Strands Agents uses too."""

from collections import defaultdict

from ...schemas.jsontext import JsonObject, as_text
from ..values import object_at
from .dialect import (
    INTERRUPTED,
    Dialect,
    Media,
    Reasoning,
    Reply,
    Result,
    Stream,
    assistant,
    call,
    function,
    nothing,
)

_EVENTS = {"messageStart", "contentBlockStart", "contentBlockDelta", "contentBlockStop"}
_EVENTS |= {"messageStop"}


def _reply(value: JsonObject) -> Reply | None:
    message = object_at(object_at(value, "output"), "message")
    if message.get("role") != "assistant":
        return None
    return Reply([{**assistant(None, value.get("stopReason")), **message}])


def _is_chunk(value: JsonObject) -> bool:
    return len(value) == 1 and (
        not _EVENTS.isdisjoint(value) or "usage" in object_at(value, "metadata")
    )


def _join(events: list[JsonObject]) -> JsonObject:
    starts: dict[int, JsonObject] = {}
    deltas: dict[int, list[JsonObject]] = defaultdict(list)
    finish = INTERRUPTED
    for event in events:
        if start := event.get("contentBlockStart"):
            starts[start.get("contentBlockIndex", 0)] = object_at(start, "start")
        elif delta := event.get("contentBlockDelta"):
            deltas[delta.get("contentBlockIndex", 0)].append(object_at(delta, "delta"))
        elif "messageStop" in event:
            finish = object_at(event, "messageStop").get("stopReason")
    content = []
    for index in sorted({*starts, *deltas}):
        used = [delta["toolUse"].get("input", "") for delta in deltas[index] if "toolUse" in delta]
        if used or "toolUse" in starts.get(index, {}):
            started = object_at(starts.get(index, {}), "toolUse")
            content.append({"toolUse": {**started, "input": "".join(used)}})
        content += (delta for delta in deltas[index] if "toolUse" not in delta)
    return {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": finish}


def _tool(tool: JsonObject) -> list[JsonObject] | None:
    if spec := object_at(tool, "toolSpec"):
        schema = object_at(spec, "inputSchema").get("json")
        return [function(spec.get("name"), spec.get("description"), schema)]
    return [] if "cachePoint" in tool else None


DIALECT = Dialect(
    keys={
        "toolUse": lambda use: call(use.get("name"), use.get("input"), use.get("toolUseId")),
        "toolResult": lambda result: Result(result.get("content"), result.get("toolUseId")),
        "reasoningContent": lambda r: Reasoning((object_at(r, "reasoningText") or r).get("text")),
        "citationsContent": lambda cited: cited.get("content"),
        "guardContent": lambda guarded: guarded.get("text") or Media("image"),
        "json": as_text,
        **{kind: lambda _, kind=kind: Media(kind) for kind in ("image", "document", "video")},
        **dict.fromkeys(("cachePoint", "citation"), nothing),
    },
    marks=("output", "metadata", *_EVENTS),
    reply=_reply,
    tool=_tool,
    stream=Stream(
        _is_chunk,
        lambda event: "messageStop" in event,
        _join,
        is_first=lambda event: "messageStart" in event,
    ),
)
