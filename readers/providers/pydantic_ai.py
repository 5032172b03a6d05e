"""Pydantic AI's own messages, as `all_messages_json` writes them."""

from ...schemas.jsontext import JsonObject
from ..values import is_objects
from .dialect import Dialect, Part, Reasoning, Result, call


def _message(value: JsonObject) -> JsonObject | None:
    parts = value.get("parts")
    if not (is_objects(parts) and "part_kind" in parts[0]):
        return None
    kinds = {part.get("part_kind") for part in parts}
    is_reply = value.get("kind") == "response" or not kinds.isdisjoint(("text", "tool-call"))
    role = "assistant" if is_reply else "user" if "user-prompt" in kinds else "system"
    content = [
        _part(part) for part in parts if role != "user" or part["part_kind"] != "system-prompt"
    ]
    return {"role": role, "content": content, "finish_reason": value.get("finish_reason")}


def _part(part: JsonObject) -> Part:
    kind, content = part.get("part_kind", ""), part.get("content")
    if kind.endswith("tool-call"):
        return call(part.get("tool_name"), part.get("args"), part.get("tool_call_id"))
    if kind.endswith("tool-return") or kind == "retry-prompt":
        return Result(content, part.get("tool_call_id"), part.get("tool_name"), "builtin" in kind)
    if kind == "thinking":
        return Reasoning(content)
    return content if kind in ("text", "user-prompt", "system-prompt") else {"type": kind, **part}


DIALECT = Dialect(marks=("parts",), message=_message)
