"""A sheet's row, or a record like one: an output beside other fields, which become `item`."""

import re
from collections.abc import Iterable

from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject
from ..mapping import GROUPS, MISSING, Mapping, find, without
from ..reading import Reading
from ..turns import decoded, samples_of, source_of, tool_call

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
        raise Unreadable("unknown_shape", f'it has no output at "{output_path}"')
    samples = samples_of(None if output is MISSING else output)
    if tools not in (MISSING, None, ""):
        calls = _tool_calls(decoded(tools))
        samples = [{**sample, "output_tools": calls} for sample in samples]
    for path in (output_path, tools_path, *paths.values()):
        record = without(record, path)
    fields = sorted_fields(record)
    fields["source"] |= source_of(output)
    reading.add(fields, samples)


def _tool_calls(calls: Json) -> list[JsonObject]:
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise Unreadable("bad_field", "its tool calls must be a JSON list of objects")
    # A call with no name is of some other shape. Kept as it is, it can still be scanned.
    return [chat if _is_named(chat := tool_call(call)) else call for call in calls]


def _is_named(call: JsonObject) -> bool:
    return bool(call[call["type"]]["name"])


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
