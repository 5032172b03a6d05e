"""A span as an exporter sent it, and what the file of a convention finds in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ...schemas.jsontext import Json, JsonObject
from ..values import decoded
from .steps import Kind

_NUMBERED = re.compile(r"(.+?)\.(\d{1,6}(?:\..+)?)")
# OpenInference names each element of a list again: `tool_calls.0.tool_call.id`.
_ELEMENT_NAMES = ("message", "message_content", "tool_call", "document", "tool")


@dataclass(slots=True, kw_only=True)
class RawSpan:
    """A span or a log record, whichever encoding or export it came in."""

    trace_id: str
    id: str
    parent: str = ""
    name: str = ""
    start_ns: int = 0
    end_ns: int = 0
    failed: bool = False
    attributes: JsonObject
    # Each is a name and its attributes. A log record is a span with one event.
    events: Sequence[tuple[str, JsonObject]] = ()
    is_log: bool = False
    has_dropped_attributes: bool = False
    _trees: JsonObject | None = field(default=None, init=False)

    def listed(self, prefix: str) -> list[Json]:
        """The list that was flattened into attributes such as `PREFIX.0.tool_calls.1.name`."""
        if self._trees is None:
            self._trees = _trees_in(self.attributes)
        return _with_lists(self._trees.get(prefix, {})) or []


def log_as_span(
    trace_id: str, span_id: str, time_ns: int, name: str, attributes: JsonObject, body: Json
) -> RawSpan:
    fields = decoded(body)
    return RawSpan(
        trace_id=trace_id,
        id="",
        parent=span_id,
        start_ns=time_ns,
        attributes=attributes,
        events=[(name or attributes.get("event.name", ""), fields if type(fields) is dict else {})],
        is_log=True,
    )


class Recorded(NamedTuple):
    """What one convention says of a span. Each value is as it came, perhaps as JSON text."""

    kind: Kind | None = None
    # A model's messages, a tool's arguments, or what an agent was asked.
    input: Json = None
    system: Json = None
    tools: Json = None
    # A model's output as a list of messages, each of which may be a choice.
    messages: Json = None
    # Any other output: a whole reply, plain text, a tool's result or an agent's state.
    output: Json = None
    finish: Json = None
    tool_name: Json = None
    call_id: Json = None
    documents: Json = None


def unflattened(fields: JsonObject) -> JsonObject:
    """By prefix, each list that was flattened into these fields."""
    return {prefix: _with_lists(tree) for prefix, tree in _trees_in(fields).items()}


@lru_cache(4096)
def _path_of(key: str) -> tuple[tuple[str, ...], str] | None:
    numbered = _NUMBERED.fullmatch(key)
    if not numbered:
        return None
    *inner, leaf = numbered[2].split(".")
    return (numbered[1], *(step for step in inner if step not in _ELEMENT_NAMES)), leaf


def _trees_in(attributes: JsonObject) -> JsonObject:
    trees: JsonObject = {}
    for key, value in attributes.items():
        if len(key) <= 256 and (path := _path_of(key)):
            node = trees
            for step in path[0]:
                if not isinstance(node.get(step), dict):
                    node[step] = {}
                node = node[step]
            node.setdefault(path[1], value)
    return trees


def _with_lists(node: Json) -> Json:
    if not isinstance(node, dict):
        return node
    if all(map(str.isdecimal, node)):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(v) if isinstance(v, dict) else v for key, v in node.items()}
