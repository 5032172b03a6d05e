"""Reads messages and their parts, in any dialect. A part that none knows is kept as `unread`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from ...schemas import jsontext
from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.messages import ROLES, Message, ToolCall
from ..values import decoded, first_of, is_objects, object_at, text_or_none, without_bytes
from .dialect import Media, Part, Reasoning, Result
from .dialects import KEYS, PARTS, dialects_of
from .openai_chat import exact_call, exact_message, tool_call
from .vercel import is_ui_tool, ui_tool

ROLE_OF = {
    **dict.fromkeys(("assistant", "model", "ai", "gpt", "bot", "chatbot", "agent"), "assistant"),
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "tool-response"), "tool"),
    **dict.fromkeys(("toolresult", "tool_result", "function_response"), "tool"),
    **{"tool-call": "assistant", "system": "system", "developer": "developer"},
}
CONTENT_KEYS = ("content", "parts", "contents", "blocks", "text", "message")
CALL_KEYS = ("tool_calls", "toolCalls", "invalid_tool_calls", "function_call", "functionCall")
FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason")
MESSAGE_KEYS = {*CONTENT_KEYS, *CALL_KEYS, *FINISH_KEYS, "role", "type", "id", "name", "refusal"}
MESSAGE_KEYS |= {"annotations", "audio", "parsed", "reasoning", "reasoning_content", "thinking"}
MESSAGE_KEYS |= {"additional_kwargs", "response_metadata", "usage_metadata", "example", "model"}
MESSAGE_KEYS |= {"provider_specific_fields", "status", "usage", "index", "metadata", "source"}
MESSAGE_KEYS |= {"reasoning_details", "thinking_blocks", "phase", "createdAt", "timestamp"}

_REMEMBERED_BYTES_MAX = 4096
_CONTENT_ONLY_KEYS = {"role", "content", "parts", "finish_reason"}
_READ_KEYS = {*MESSAGE_KEYS, "tool_call_chunks"}
# Under such a key, a message may have done something that is new to us.
_MAY_ACT = re.compile("tool|function|call|action|step", re.IGNORECASE)
# A call in any notation, JSON or Python's: it names a tool, has arguments, or says what it is.
LIKE_CALL = re.compile(
    r"""\b(?:tool|function|action)(?:_?name)?(?:_\d+)?["']?[=:] ?["'][\w.-]+["']"""
    r"""|\b(?:arguments|args)(?:["']:|=)|(?:tool|action).?input["']?[=:]"""
    r"""|type["']?[=:] ?["'](?:tool|function).?(?:call|use)["']""",
    re.IGNORECASE,
)


class Unknown(str):
    """A part that no dialect knows, as JSON."""


Leaf = str | Reasoning | Media | Result | ToolCall


def messages_of(value: Json, role: str) -> list[Message]:
    """For text, a message, or a list of messages or parts. `role` is for what names none."""
    entries = value if isinstance(value, list) else [] if value is None else [value]
    messages: list[Message] = []
    loose: list[Json] = []
    for entry in entries:
        if exact := exact_message(entry):
            read = [exact]
        elif chat := in_chat_shape(entry):
            read = _read(chat, role)
        else:
            loose.append(entry)
            continue
        if loose:
            messages += _loose(loose, role)
            loose = []
        messages += read
    return messages + _loose(loose, role) if loose else messages


def prompt_messages(value: Json) -> list[Message]:
    """As `messages_of`, for a prompt. Each call of an agent repeats the messages of the last."""
    if not is_objects(value) or not all("role" in entry for entry in value):
        return messages_of(value, "user")
    messages: list[Message] = []
    for entry in value:
        written = jsontext.dumps(entry)
        is_short = len(written) <= _REMEMBERED_BYTES_MAX
        # A copy, since orjson's bytes keep a buffer many times their length.
        messages += (
            _remembered(bytes(memoryview(written))) if is_short else messages_of([entry], "user")
        )
    return messages


@lru_cache(1024)
def _remembered(entry: bytes) -> list[Message]:
    return messages_of([jsontext.loads(entry)], "user")


def in_chat_shape(entry: Json) -> JsonObject | None:
    """The entry as an object with a role, or None if it is not a message."""
    if isinstance(entry, dict):
        if "role" in entry and "toolInvocations" not in entry:
            return entry
        for dialect in dialects_of(entry):
            if dialect.message and (message := dialect.message(entry)):
                return message
    is_pair = isinstance(entry, list) and len(entry) == 2 and as_text(entry[0]) in ROLE_OF
    return {"role": entry[0], "content": entry[1]} if is_pair else None


def role_of(message: JsonObject) -> str:
    if message["role"] in ROLES:
        return message["role"]
    # Python writes a member of an enum as "MessageRole.USER".
    given = as_text(message["role"] or "").strip()
    return ROLE_OF.get(given.lower().rpartition(".")[2], given)


def role_in(entry: Json) -> str | None:
    """None if the entry is not a message."""
    message = in_chat_shape(entry)
    return role_of(message) if message else None


def calls_of(value: Json) -> list[ToolCall]:
    """For a call or a list of calls, perhaps as JSON text."""
    value = decoded(value)
    listed = value if isinstance(value, list) else [value] if value else []
    return [exact_call(one) or _call(one) for one in listed]


def calls_in(fields: JsonObject) -> list[ToolCall]:
    """The calls that an object lists under any usual key."""
    return [call for key in CALL_KEYS if key in fields for call in calls_of(fields[key])]


def text_of(content: Json) -> str:
    """What a tool returned, as text. JSON of its own stays JSON."""
    if isinstance(content, dict) and (message := in_chat_shape(content)):
        content = message.get("content") if role_of(message) == "tool" else content
    elif isinstance(content, dict) and content.keys() & {"isError", "is_error"}:
        content = first_of(content, "content", "blocks") or content
    if is_objects(content) and all(map(_is_block, content)):
        return without_bytes("\n".join(map(_shown, leaves_of(content))))
    return "" if content is None else without_bytes(as_text(content))


def same_call(call: ToolCall) -> tuple[str, bytes]:
    """Equal for two records of one call, however their arguments are spaced or ordered."""
    return call.name, jsontext.dumps(decoded(call.arguments or "{}"), sort_keys=True)


def new_calls(calls: Iterable[ToolCall], known: Sequence[ToolCall]) -> list[ToolCall]:
    """As `without_repeats`, where a call with a known id may have its arguments reworded."""
    ids = {(call.id, call.name) for call in known if call.id}
    return without_repeats((call for call in calls if (call.id, call.name) not in ids), known)


def without_repeats(calls: Iterable[ToolCall], known: Iterable[ToolCall]) -> list[ToolCall]:
    """The calls that are not among the known ones, each of which accounts for one."""
    left, new = Counter(map(same_call, known)), []
    for call in calls:
        key = same_call(call)
        left[key] -= 1
        if left[key] < 0:
            new.append(call)
    return new


def leaves_of(content: Json) -> Iterator[Leaf]:
    if isinstance(content, Leaf):
        yield content
    elif isinstance(content, list):
        for part in content:
            yield from leaves_of(part)
    elif isinstance(content, dict):
        yield from leaves_of(_translated(content))
    elif content is not None:
        yield as_text(content)


def _translated(part: JsonObject) -> Part:
    kind = part.get("type")
    if isinstance(kind, str) and kind in PARTS:
        return PARTS[kind](part)
    if is_ui_tool(part):
        return ui_tool(part)
    return Unknown(as_text(part)) if isinstance(kind, str) else list(_parts_by_key(part))


def _parts_by_key(part: JsonObject) -> Iterator[Part]:
    unknown = {}
    for key, value in part.items():
        if value is None or key == "block_type":
            continue
        if key in ("text", "content") and isinstance(value, str):
            yield Reasoning(value) if part.get("thought") is True else value
        elif key in KEYS and (isinstance(value, dict) or key.startswith(("thought", "json"))):
            yield KEYS[key](value)
        else:
            unknown[key] = value
    if unknown:
        yield Unknown(as_text(unknown))


def _is_block(part: JsonObject) -> bool:
    """Stricter than in a message, since a tool's own JSON may have a "type" too."""
    kind = part.get("type")
    if isinstance(kind, str):
        return kind in PARTS and (kind != "text" or "text" in part or "content" in part)
    return len(part) == 1 and ("text" in part or next(iter(part)) in KEYS)


def _call(given: Json) -> ToolCall:
    if isinstance(given, ToolCall):
        return given
    if not isinstance(given, dict):
        is_name = isinstance(given, str) and re.fullmatch(r"[\w.:/-]{1,128}", given)
        return ToolCall(given) if is_name else ToolCall("", as_text(given))
    if (call := tool_call(given)).name:
        return call
    return next((leaf for leaf in leaves_of(given) if isinstance(leaf, ToolCall)), call)


def _shown(leaf: Leaf) -> str:
    if isinstance(leaf, Media):
        return f"[{leaf.kind}]"
    return leaf if isinstance(leaf, str) else text_of(leaf.content) if type(leaf) is Result else ""


def _loose(entries: list[Json], role: str) -> list[Message]:
    """Parts outside any message, as the Responses API lists its calls and their results."""
    if all(isinstance(entry, list) for entry in entries):
        return [message for entry in entries for message in messages_of(entry, role)]
    objects = [entry for entry in entries if isinstance(entry, dict)]
    if any("tool_calls" in one or "toolCalls" in one for one in objects):
        said = (entry if isinstance(entry, dict) else {"content": entry} for entry in entries)
        return [message for one in said for message in _read({"role": "", **one}, "assistant")]
    if all(map(_is_roleless, entries)):
        return [message for one in objects for message in _read({**one, "role": ""}, role)]
    leaves = list(leaves_of(entries))
    is_models = any(isinstance(leaf, ToolCall | Reasoning) for leaf in leaves)
    return _gathered(leaves, "assistant" if is_models else role, {})


def _is_roleless(entry: Json) -> bool:
    has_content = isinstance(entry, dict) and ("parts" in entry or "content" in entry)
    return has_content and "type" not in entry


def _read(message: JsonObject, default_role: str) -> list[Message]:
    role, content = role_of(message) or default_role, first_of(message, *CONTENT_KEYS)
    if role == "tool":
        leaves = list(leaves_of(content)) if is_objects(content) else []
        if any(isinstance(leaf, Result) for leaf in leaves):
            return _gathered(leaves, role, message)
        call_id = first_of(message, "tool_call_id", "toolCallId", "id")
        name = first_of(message, "name", "function")
        return [_result_message(Result(content, call_id, name))]
    if "parts" in message and isinstance(content, str):
        # A UI message repeats its text beside its parts.
        content = message["parts"] or content
    # An object that is not a part is structured output, which some tracers store parsed.
    is_own_json = isinstance(content, dict) and not _is_block(content)
    leaves = list(leaves_of(as_text(content) if is_own_json else content))
    if role in ("system", "developer", "user"):
        return _gathered(leaves, role, message)
    if not message.keys() <= _CONTENT_ONLY_KEYS:
        if name := _tool_addressed(message):
            arguments = "".join(leaf for leaf in leaves if type(leaf) is str)
            leaves = [ToolCall(name, arguments), *(one for one in leaves if type(one) is not str)]
        leaves += _beside_content(message, leaves[:])
    return _gathered(_calls_in_text(leaves, message) or leaves, role, message)


def _tool_addressed(message: JsonObject) -> str | None:
    """In OpenAI's Harmony format, a call is a message to the tool."""
    name = message.get("recipient")
    if not isinstance(name, str) or name in ("all", *ROLES) or calls_in(message):
        return None
    is_tool = name.startswith("functions.") or message.get("channel") in ("analysis", "commentary")
    return name.removeprefix("functions.") if is_tool else None


def _calls_in_text(leaves: list[Leaf], message: JsonObject) -> list[Leaf]:
    """Koog writes a reply's calls as its content, and only the finish reason says so."""
    if message.get("finish_reason") != "tool_calls" or len(leaves) != 1:
        return []
    calls = calls_of(leaves[0]) if type(leaves[0]) is str and is_objects(decoded(leaves[0])) else []
    return [*calls] if all(call.name for call in calls) else []


def _beside_content(message: JsonObject, leaves: list[Leaf]) -> Iterator[Leaf]:
    """LangChain may give one call three times: as a part, as a call, and in its raw form."""
    known = [leaf for leaf in leaves if isinstance(leaf, ToolCall)]
    for fields in (message, object_at(message, "additional_kwargs")):
        if thought := first_of(fields, "reasoning_content", "reasoning", "thinking"):
            yield Reasoning(thought)
        yield from leaves_of(fields.get("refusal"))
        if audio := object_at(fields, "audio"):
            yield audio.get("transcript") or Media("audio")
        calls = new_calls(calls_in(fields), known) if known else calls_in(fields)
        known += calls
        yield from calls
        is_empty = not known and not any(leaves)
        has_no_content = is_empty and message.keys().isdisjoint(CONTENT_KEYS)
        for key, value in fields.items():
            is_new = value and key not in _READ_KEYS and isinstance(value, str | dict | list)
            if is_new and (has_no_content or _may_be_said(key, value, is_empty)):
                yield Unknown(as_text({key: value}))


def _may_be_said(key: str, value: Json, is_empty: bool) -> bool:
    """Whether a field that is new to us may be a part of its message, and not a note on it."""
    if isinstance(value, str):
        return False
    if key not in ("tools", "functions") and _MAY_ACT.search(key):
        return True
    if is_objects(value):
        text = as_text(value)
        return is_empty or 'type":"text"' in text or LIKE_CALL.search(text) is not None
    return is_empty and key in ("value", "output", "data")


def _gathered(leaves: list[Leaf], role: str, fields: JsonObject) -> list[Message]:
    """One message, cut in two wherever it holds the result of a tool that the application ran."""
    messages: list[Message] = []
    own: list[Leaf] = []
    for leaf in leaves:
        if isinstance(leaf, Result) and not leaf.is_built_in:
            messages += [*(_whole(own, role, {}) if own else ()), _result_message(leaf)]
            own = []
        else:
            own.append(leaf)
    last = _whole(own, role, fields) if own or not messages else []
    if last and messages and role == "user":
        last[0] = replace(last[0], call_id=messages[-1].call_id or "?")
    return [*messages, *last]


def _whole(leaves: list[Leaf], role: str, fields: JsonObject) -> list[Message]:
    texts, calls, reasoning, unread, results = [], [], [], [], []
    is_output = role == "assistant"
    for leaf in leaves:
        if isinstance(leaf, ToolCall):
            calls.append(leaf)
        elif isinstance(leaf, Reasoning):
            thoughts = (
                one.content if type(one) is Reasoning else one for one in leaves_of(leaf.content)
            )
            reasoning += (thought for thought in thoughts if isinstance(thought, str))
        elif isinstance(leaf, Result):
            results.append(_result_message(leaf))
        elif is_output and isinstance(leaf, Unknown | Media):
            unread.append(str(_shown(leaf)))
        else:
            texts.append(_shown(leaf))
            if isinstance(leaf, Unknown):
                unread.append(without_bytes(str(leaf))[:100])
    text = "".join(texts) if is_output else without_bytes("\n".join(texts))
    finish = first_of(fields, *FINISH_KEYS) or first_of(
        object_at(fields, "response_metadata"), *FINISH_KEYS
    )
    message = Message(
        role,
        str(text),
        tuple(calls),
        name=text_or_none(fields.get("name")),
        reasoning="\n".join(filter(None, reasoning)),
        unread=tuple(unread),
        finish=as_text(finish).lower().rpartition(".")[2] if finish else None,
    )
    return [message, *results]


def _result_message(result: Result) -> Message:
    call_id, name = text_or_none(result.call_id), text_or_none(result.name)
    return Message("tool", text_of(result.content), call_id=call_id, name=name)
