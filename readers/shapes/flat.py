"""A sheet's row, or a record like one: an output beside other fields, which become `item`."""

import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject
from ...schemas.messages import Message, ToolCall
from ..mapping import GROUPS, MISSING, Mapping, find, without
from ..providers.messages import calls_of, messages_of, without_repeats
from ..providers.replies import answer_of, conversation_in, may_be_wrapped, unwrapped
from ..providers.requests import Request
from ..reading import Reading
from ..turn import request_end
from ..values import decoded

OUTPUT_NAMES = ("output", "output_text", "sample.output_text")
_TOOLS_NAMES = ("output_tools", "sample.output_tools")
# Other tools' names for the calls, less underscores. Such a field is also left in `item`.
_CALLS_NAMES = ("toolcalls", "toolcall", "toolscalled", "functioncalls", "functioncall")
_FINISH_NAMES = ("finishreason", "stopreason")
_KEYS_SHOWN_MAX = 30
# A key that does not look like a name may be data, and messages never quote data.
_NAME = re.compile(r"(?!.*\w{24})(?!(.*\d){5})[\w .?()/-]{1,48}")


def folded(name: str) -> str:
    return name.strip().casefold()


def shown_keys(keys: Iterable[str]) -> list[str]:
    return [key if _NAME.fullmatch(key) else "…" for key in list(keys)[:_KEYS_SHOWN_MAX]]


def matches(record: JsonObject) -> bool:
    return any(folded(key) in OUTPUT_NAMES for key in record)


def is_mapped(record: JsonObject, mapping: Mapping) -> bool:
    """Whether the record has an output or tool calls where the mapping says."""
    paths = mapping.paths
    if "output" in paths and find(record, paths["output"]) is not MISSING:
        return True
    return "tools" in paths and _is_call_only(record, paths)


def _is_call_only(record: JsonObject, paths: dict[str, str]) -> bool:
    if find(record, paths["tools"]) in (MISSING, None, []):
        return False
    # With no text where it should be, the path may be misspelt: only a null on it excuses that.
    steps = paths.get("output", "").split(".")
    return "output" not in paths or any(
        find(record, ".".join(steps[:taken])) is None for taken in range(1, len(steps))
    )


def read(record: JsonObject, reading: Reading) -> None:
    paths = reading.mapping.paths
    output_path = paths.get("output") or _key_among(record, OUTPUT_NAMES)
    tools_path = paths.get("tools") or _key_among(record, _TOOLS_NAMES)
    output, tools = find(record, output_path), find(record, tools_path)
    if output is MISSING and not is_mapped(record, reading.mapping):
        where = output_path if "output" in paths else "output"
        raise Unreadable("unknown_shape", f'it has no output at "{where}": give --map output=PATH')
    calls = [] if tools in (MISSING, None, "") else _tool_calls(decoded(tools))
    for path in (output_path, tools_path, *paths.values()):
        record = without(record, path)
    fields = sorted_fields(record)
    add_output(fields, None if output is MISSING else output, calls, fields["item"], reading)


def add_output(
    fields: JsonObject, output: Json, calls: list[ToolCall], beside: JsonObject, reading: Reading
) -> None:
    """Make the cases of an output. `beside` has the fields that may say more about it."""
    finish, given = None, None
    for name, value in beside.items():
        plain = _plain(name)
        if plain in _CALLS_NAMES and not isinstance(value, int | float):
            listed = calls_of(value) if isinstance(decoded(value), list | dict) else _named(value)
            calls = [*calls, *without_repeats(listed, calls)]
        elif plain in _FINISH_NAMES and isinstance(value, str):
            finish = value.strip().lower()
        elif plain == "messages" and isinstance(listed := decoded(value), list):
            given = messages_of(listed, "user")
    may_be_state = not isinstance(output, str) or may_be_wrapped(output)
    if may_be_state and not unwrapped(output) and (talk := conversation_in(output)):
        reading.add_conversation(fields, Request(_with_calls(talk, calls, finish), []))
        return
    answer = answer_of(output)
    choices = [_with_calls(choice, calls, finish) for choice in answer.choices]
    start = _first_step(given or [], choices[0][-1]) if reading.mapping.unit == "turn" else None
    if given and start is not None and len(choices) == 1:
        is_repeated = given[-1].role == "assistant" and given[-1].text == choices[0][-1].text
        steps = _joined(given[start:], choices[0], is_repeated)
        reading.add_turn(fields, Request(given[:start], []), steps)
    else:
        reading.add_call(fields, Request([], []), answer._replace(choices=choices))


def says_more(name: str) -> bool:
    """Whether a field beside an output gives its calls, or why the model stopped."""
    return _plain(name) in (*_CALLS_NAMES, *_FINISH_NAMES)


@lru_cache(1024)
def _plain(name: str) -> str:
    return folded(name).replace("_", "").replace(" ", "")


def _first_step(messages: list[Message], answer: Message) -> int | None:
    """Messages that end in the answer are a transcript. Otherwise what follows the request was
    done to answer it."""
    replies = [number for number, one in enumerate(messages) if one.role == "assistant"]
    if not replies or not answer.text and not answer.calls:
        return None
    if replies[-1] == len(messages) - 1 and messages[-1].text == answer.text:
        return replies[0]
    return next((number for number in replies if number >= request_end(messages)), None)


def _joined(steps: list[Message], reply: list[Message], is_repeated: bool) -> list[Message]:
    """A row may list its calls both among its messages and with its output."""
    known = [call for one in steps for call in one.calls]
    reply = [replace(one, calls=tuple(without_repeats(one.calls, known))) for one in reply]
    if not is_repeated:
        return [*steps, *reply]
    return [*steps[:-1], *reply[:-1], replace(reply[-1], calls=steps[-1].calls + reply[-1].calls)]


def _with_calls(said: list[Message], calls: list[ToolCall], finish: str | None) -> list[Message]:
    if not calls and not finish:
        return said
    at = max((n for n, one in enumerate(said) if one.role == "assistant"), default=0)
    more = without_repeats(calls, [call for one in said for call in one.calls])
    last = replace(said[at], calls=(*said[at].calls, *more), finish=finish or said[at].finish)
    return [*said[:at], last, *said[at + 1 :]]


def _tool_calls(calls: Json) -> list[ToolCall]:
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise Unreadable("bad_field", "its tool calls must be a JSON list of objects")
    return calls_of(calls)


def _named(cell: Json) -> list[ToolCall]:
    """A sheet may list only the tools' names, or count the calls."""
    words = (word.strip() for word in re.split(r"[,;\n]", cell or ""))
    blanks = ("", "-", "none", "null", "nan", "n/a")
    return calls_of([w for w in words if not w.isdecimal() and w.lower() not in blanks])


def _key_among(record: JsonObject, names: tuple[str, ...]) -> str:
    keys = {folded(key): key for key in record}
    return next((keys[name] for name in names if name in keys), names[-1])


def sorted_fields(record: JsonObject) -> JsonObject:
    """Our own shape, less the sample. A field that has no other place goes to `item`."""
    fields: JsonObject = {group: {} for group in GROUPS}
    for key, value in record.items():
        head, _, name = key.strip().partition(".")
        group = folded(head)
        if group in ("id", "conversation_id") and not name:
            fields[group] = _trimmed(value)
        elif group == "item" and name:
            fields["item"][name] = value
        elif group in GROUPS and name:
            if _trimmed(value) not in (None, ""):
                # In "SLICES.LANGUAGE" the capitals are the header's style, not the name's.
                fields[group][name.strip() if head == group else folded(name)] = _trimmed(value)
        elif group in GROUPS and isinstance(members := decoded(value), dict):
            fields[group] |= members
        elif group not in ("labels", "slices"):
            fields["item"][key] = value
        elif value:
            raise Unreadable(
                "bad_field", f'"{group}" must be a JSON object, or be named "{group}.NAME"'
            )
    return fields


def _trimmed(value: Json) -> Json:
    return value.strip() if isinstance(value, str) else value
