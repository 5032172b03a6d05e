"""Finds what a row says of its turn beside its output: steps, calls and a finish reason."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from msgspec.structs import replace

from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.messages import ROLES, Message, ToolCall
from ..providers.messages import LIKE_CALL, calls_of, leaves_of, messages_of, without_repeats
from ..providers.openai_chat import tool_call
from ..traces.recorded import unflattened
from ..turn import last_reply
from ..values import decoded

# By what a field holds, its names in lower case and without separators.
_NAMES = {
    "calls": (
        *("toolcalls", "toolcall", "toolscalled", "toolsused", "usedtools", "tooluses"),
        *("functioncalls", "functioncall", "outputtools"),
    ),
    "tools": ("tools",),
    "finish": ("finishreason", "stopreason", "donereason"),
    "messages": ("messages", "conversation", "conversations", "transcript", "input", "userinput"),
    "steps": (
        *("intermediatesteps", "steps", "newitems", "trajectory", "events", "actions"),
        *("allmessages", "newmessages"),
    ),
}
_MEANINGS = {name: meaning for meaning, names in _NAMES.items() for name in names}
_SHOWS_CALL = re.compile(r"tool.?(?:call|use)|function.?call", re.IGNORECASE)
_DEPTH_MAX = 8


@dataclass
class Beside:
    calls: list[ToolCall] = field(default_factory=list)
    finish: str | None = None
    messages: list[Message] = field(default_factory=list)
    # Fields that show a call, in a form that no reader knows.
    unread: list[str] = field(default_factory=list)

    def added_to(self, said: list[Message]) -> list[Message]:
        """These messages, the last reply among them with the calls that none of them has."""
        if not (self.calls or self.finish or self.unread):
            return said
        at = last_reply(said) or 0
        more = without_repeats(self.calls, [call for one in said for call in one.calls])
        last = replace(
            said[at],
            calls=(*said[at].calls, *more),
            finish=self.finish or said[at].finish,
            unread=(*said[at].unread, *self.unread),
        )
        return [*said[:at], last, *said[at + 1 :]]


@lru_cache(1024)
def meaning_of(name: str) -> str | None:
    """pandas spreads a list over columns such as `tool_calls.0.function.name`."""
    head, dot, _ = name.strip().casefold().partition(".")
    meaning = _MEANINGS.get(re.sub("[_ -]", "", head))
    return meaning if not dot else "columns" if meaning == "calls" else None


def beside_output(fields: JsonObject, calls: list[ToolCall]) -> Beside:
    """`calls` are those that the row gives under our own name for them."""
    found, columns = Beside([*calls]), {}
    for name, value in fields.items():
        if not value or not (meaning := meaning_of(name)):
            continue
        listed: list[ToolCall] = []
        if meaning == "calls" and not isinstance(value, int | float):
            listed = calls_of(value) if isinstance(decoded(value), list | dict) else _named(value)
        elif meaning == "tools" and isinstance(entries := decoded(value), list):
            listed = calls_of([entry for entry in entries if _is_call(entry)])
        elif meaning == "columns":
            columns[name] = value
        elif meaning == "finish" and isinstance(value, str):
            found.finish = value.strip().lower()
        elif meaning == "messages" and not found.messages:
            _add_messages(value, found)
        elif meaning == "steps":
            listed, unread = _read_steps(decoded(value))
            found.unread += unread
        found.calls += without_repeats(listed, found.calls)
    if columns:
        spread = [call for listed in unflattened(columns).values() for call in calls_of(listed)]
        found.calls += without_repeats(spread, found.calls)
    return found


def _add_messages(value: Json, found: Beside) -> None:
    listed = decoded(value)
    if isinstance(listed, list):
        messages = messages_of(listed, "")
        strangers = [one.text for one in messages if one.role not in ROLES]
        found.unread += filter(_SHOWS_CALL.search, strangers)
        # An entry that is not known is no request, or it would make history of all before it.
        found.messages = [
            one if one.role in ROLES else replace(one, role="system") for one in messages
        ]
    elif isinstance(listed, str) and _shows_call(listed):
        found.unread.append(listed)


def _read_steps(steps: Json) -> tuple[list[ToolCall], list[str]]:
    """The calls, and the steps that seem to hold one but cannot be read."""
    calls, unread = [], []
    for step in steps if isinstance(steps, list) else [steps]:
        own = list(_calls_within(step, _DEPTH_MAX))
        calls += own
        if not own and LIKE_CALL.search(text := as_text(step)):
            unread.append(text)
    is_cut = isinstance(steps, str) and steps.lstrip().startswith(("[{", "[[{", "[(", '{"', "{'"))
    return calls, [as_text(steps)] if is_cut or (not calls and _shows_call(steps)) else unread


def _is_call(entry: Json) -> bool:
    """A column `tools` may list the tools on offer, or the calls: only a call has arguments."""
    if not isinstance(entry, dict):
        return False
    keys = inner.keys() if isinstance(inner := entry.get("function"), dict) else entry.keys()
    return "description" not in keys and bool(keys & {"arguments", "args", "input"})


def _shows_call(value: Json) -> bool:
    """Prose may speak of a tool call. A list that does is taken to hold one."""
    text = as_text(value)
    return text.lstrip().startswith(("[", "(")) and _SHOWS_CALL.search(text) is not None


def _calls_within(value: Json, depth: int) -> Iterator[ToolCall]:
    """The calls in an agent's own record of its steps."""
    if isinstance(value, list) and depth:
        for inner in value:
            yield from _calls_within(inner, depth - 1)
    elif isinstance(value, dict) and depth:
        own = [leaf for leaf in leaves_of(value) if isinstance(leaf, ToolCall) and leaf.name]
        if not own and value.keys() & {"tool", "tool_name", "toolName"}:
            own = [call for call in [tool_call(value)] if call.name]
        yield from own
        if not own:
            listed = [
                call for key in ("tool_calls", "toolCalls") for call in calls_of(value.get(key))
            ]
            yield from listed or _calls_within(list(value.values()), depth - 1)


def _named(cell: Json) -> list[ToolCall]:
    """A sheet may list only the tools' names, or count the calls."""
    words = (word.strip() for word in re.split(r"[,;\n]", cell))
    blanks = ("", "-", "none", "null", "nan", "n/a")
    return calls_of([word for word in words if not word.isdecimal() and word.lower() not in blanks])
