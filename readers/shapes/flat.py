"""A sheet's row, or a record like one: an output beside other fields, which become `item`."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from ...schemas.errors import Unreadable, quoted
from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.messages import Message, ToolCall
from ..mapping import GROUPS, MISSING, Mapping, find, without
from ..providers.messages import calls_of, without_repeats
from ..providers.replies import answer_of, conversation_in, may_be_wrapped, unwrapped
from ..providers.requests import Request
from ..reading import Reading
from ..turn import request_end
from ..values import decoded
from .beside import beside_output

OUTPUT_NAMES = ("output", "output_text", "sample.output_text")
_TOOLS_NAMES = ("output_tools", "sample.output_tools")
_KEYS_SHOWN_MAX = 30
# A key that does not look like a name may be data, and messages never quote data.
_NAME = re.compile(r"(?!.*\w{24})(?!(.*\d){5})[\w .?()/-]{1,48}")


def folded(name: str) -> str:
    return name.strip().casefold()


def shown_keys(keys: Iterable[str]) -> list[str]:
    return [key if _NAME.fullmatch(key) else "…" for key in list(keys)[:_KEYS_SHOWN_MAX]]


def matches(record: JsonObject) -> bool:
    return not {*OUTPUT_NAMES}.isdisjoint(map(folded, record))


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
    if "output" not in paths:
        _refuse_two_outputs(record, output)
    if output is MISSING and not is_mapped(record, reading.mapping):
        where = output_path if "output" in paths else "output"
        raise Unreadable("unknown_shape", f'it has no output at "{where}": give --map output=PATH')
    calls = [] if tools in (MISSING, None, "") else _tool_calls(decoded(tools))
    for path in (output_path, tools_path, *paths.values()):
        record = without(record, path)
    fields = sorted_fields(record)
    add_output(fields, None if output is MISSING else output, calls, fields["item"], reading)


def add_output(
    fields: JsonObject, output: Json, calls: list[ToolCall], others: JsonObject, reading: Reading
) -> None:
    """Make the cases of an output. `others` are the fields that may say more about it."""
    beside = beside_output(others, calls)
    if talk := _state_in(output, others):
        reading.add_conversation(fields, Request(beside.added_to(talk), []))
        return
    answer = answer_of(output)
    choices, given = [beside.added_to(choice) for choice in answer.choices], beside.messages
    start = _first_step(given, choices[0][-1]) if reading.mapping.unit == "turn" else None
    if start is not None and len(choices) == 1:
        is_repeated = given[-1].role == "assistant" and given[-1].text == choices[0][-1].text
        steps = _joined(given[start:], choices[0], is_repeated)
        reading.add_turn(fields, Request(given[:start], []), steps)
    else:
        reading.add_call(fields, None, answer._replace(choices=choices))


def _refuse_two_outputs(record: JsonObject, output: Json) -> None:
    keys = [key for key in record if folded(key) in OUTPUT_NAMES and record[key]]
    differs = any(record[key] != output for key in keys)
    if differs and not unwrapped(output):
        message = f"{quoted(keys)} could each be its output. Name one with --map output=PATH"
        raise Unreadable("unknown_shape", message)


def _state_in(output: Json, others: JsonObject) -> list[Message] | None:
    """The messages, if the output is an agent's state. Text that is only a dialogue, and not
    about this row's request, is one that the model wrote."""
    is_text = isinstance(output, str)
    if (is_text and not may_be_wrapped(output)) or unwrapped(output):
        return None
    talk = conversation_in(output)
    if not talk or not is_text or any(one.calls or one.role == "tool" for one in talk):
        return talk
    asked = as_text(next((one.text for one in talk if one.role == "user"), None))
    is_frameworks = re.search(r"""["'](?:ai|AIMessage|parts)\\*["']""", output)
    return talk if is_frameworks or as_text([asked])[2:-2] in as_text(others) else None


def _first_step(messages: list[Message], answer: Message) -> int | None:
    """Messages that end in the answer are a transcript. Otherwise what follows the request was
    done to answer it."""
    steps = [number for number, one in enumerate(messages) if one.role in ("assistant", "tool")]
    if not steps or not (answer.text or answer.calls):
        return None
    if messages[-1].role == "assistant" and messages[-1].text == answer.text:
        return steps[0]
    start = request_end(messages)
    return next((number for number in steps if number >= start), None)


def _joined(steps: list[Message], reply: list[Message], is_repeated: bool) -> list[Message]:
    """A row may list its calls both among its messages and with its output."""
    known = [call for one in steps for call in one.calls]
    reply = [replace(one, calls=tuple(without_repeats(one.calls, known))) for one in reply]
    if not is_repeated:
        return [*steps, *reply]
    return [*steps[:-1], *reply[:-1], replace(reply[-1], calls=steps[-1].calls + reply[-1].calls)]


def _tool_calls(calls: Json) -> list[ToolCall]:
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise Unreadable("bad_field", "its tool calls must be a JSON list of objects")
    return calls_of(calls)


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
