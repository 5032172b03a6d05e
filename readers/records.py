"""Reads one record of any known shape. Nothing here raises: what is unreadable is a dead letter."""

import json
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from functools import partial

from ..schemas import jsontext
from ..schemas.cases import INPUT_BYTES_MAX, dead_letter, make_case, too_large
from ..schemas.errors import Unreadable, did_you_mean, quoted
from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.messages import ROLES
from ..schemas.times import Timestamp
from .mapping import Mapping, find
from .providers.messages import CALL_KEYS, CONTENT_KEYS, in_chat_shape, role_of
from .providers.replies import stream_of
from .reading import (
    ENTRIES_MAX,
    RECORD_BYTES_MAX,
    STAGE,
    Found,
    Reading,
    record_too_large,
    too_many,
)
from .shapes import flat, litellm, native, reply, transcript
from .shapes.known import SHAPES
from .values import MISREAD, is_objects

# Under these keys, APIs and exports wrap a list of records.
_LIST_KEYS = ("data", "cases", "records", "rows", "results", "runs", "spans", "traces")
# Only a record that holds many cases or spans may be larger than one case.
_MANY_KEYS = (*_LIST_KEYS, "resource_?(?:[sS]pans|[lL]ogs)", "batches", "observations", "samples")
_MANY_KEYS += ("child_runs", "post")
_HOLDS_MANY = re.compile(rf'\A\s*\[|"(?:{"|".join(_MANY_KEYS)})"\s*:\s*\['.encode())
_WHOLE = {"candidates", "done"}
_SHEET_SHAPES = ("langfuse", "langsmith", "span_row", "flat", "transcript")


def read_message(
    data: bytes,
    position: str,
    received_at: Timestamp,
    mapping: Mapping,
    skipped: Counter[str] | None = None,
) -> list[Found]:
    """The cases and spans in one JSON message."""
    return read_json(data, Reading(position, received_at, mapping, skipped))


def read_value(
    value: Json,
    position: str,
    received_at: Timestamp,
    mapping: Mapping,
    skipped: Counter[str] | None = None,
) -> list[Found]:
    """As `read_message`, for a parsed record. Times, bytes and decimals become text."""
    try:
        data = json.dumps(value, default=_as_text, ensure_ascii=False, skipkeys=True)
    except (RecursionError, ValueError):
        problem = Unreadable("past_limit", str(jsontext.too_deep()))
        return [dead_letter(problem, b"", position, STAGE, received_at)]
    return read_message(jsontext.repaired(data).encode(), position, received_at, mapping, skipped)


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        # Text stays text, to be scanned, and binary ids stay distinct.
        return value.decode(errors="backslashreplace")
    if isinstance(value, Decimal):
        return format(value, "f")
    return value.isoformat() if isinstance(value, date | time) else str(value)


def read_json(data: bytes, reading: Reading) -> list[Found]:
    list_path = reading.mapping.records
    try:
        if len(data) > RECORD_BYTES_MAX:
            raise record_too_large()
        if len(data) > INPUT_BYTES_MAX and not (list_path or _HOLDS_MANY.search(data)):
            raise too_large()
        record = jsontext.parse_record(data.removeprefix(BOM_UTF8))
        # Nearly all traffic takes this way, so it comes first and does no more than it must.
        if isinstance(record, dict) and not list_path and _is_plain_case(record, reading.mapping):
            reading.mapping.shapes["native"] += 1
            return [make_case(record, reading.position, reading.received_at)]
    except Unreadable as problem:
        return [reading.dead_letter(problem, data)]
    with reading.entry(reading.position, lambda: data):
        if list_path:
            record = _list_at(record, list_path)
        if isinstance(record, list):
            _read_list(record, reading)
        else:
            read_record(record, reading, may_be_list=True)
    return reading.results


def _list_at(document: Json, path: str) -> list[Json]:
    listed = find(document, path)
    if isinstance(listed, list):
        return listed
    lists = flat.shown_keys(_paths(document, lists_only=True)) if isinstance(document, dict) else []
    found = f" Its lists are {quoted(lists)}" if lists else ""
    raise Unreadable("unknown_shape", f'it has no list at "{path}" for --records.{found}')


def _is_plain_case(record: JsonObject, mapping: Mapping) -> bool:
    try:
        return not mapping.paths and native.is_whole(record)
    except MISREAD:
        return False


def _read_list(records: list[Json], reading: Reading) -> None:
    if len(records) > ENTRIES_MAX:
        raise too_many()
    if read_together(records, reading):
        return
    for number, record in enumerate(records):
        with reading.entry(f"{reading.position}[{number}]", partial(jsontext.dumps, record)):
            read_record(record, reading, may_be_list=False)


def read_together(records: list[Json], reading: Reading) -> bool:
    """Reads a list that is one stream's chunks or one conversation. False for any other."""
    if not is_objects(records):
        return False
    if (stream := stream_of(records[0])) and all(map(stream.is_chunk, records)):
        # Gemini's and Ollama's whole replies have the shape of their chunks.
        ends = sum(stream.is_last(chunk) for chunk in records if chunk.keys() & _WHOLE)
        if ends > 1 or len({as_text(stream.id_of(one) or "") for one in records} - {""}) > 1:
            return False
        is_empty = all(one.get("choices") == [] for one in records)
        if is_empty and not any(map(stream.is_last, records)):
            return True
        reading.mapping.shapes["stream" if records[1:] else "reply"] += 1
        reading.original = stream.join(records)
        reply.read(reading.original, reading)
        return True
    if is_said(records[0]) and not all(map(reply.matches, records)):
        reading.mapping.shapes["transcript"] += 1
        transcript.read({"messages": records}, reading)
        return True
    return False


def is_said(record: JsonObject) -> bool:
    """Whether a record is one message of a conversation, and not a reply or a row."""
    chat = in_chat_shape(record)
    if not (chat and role_of(chat) in ROLES and chat.keys() & {*CONTENT_KEYS, *CALL_KEYS}):
        return False
    return not flat.matches(record) and not transcript.matches(record)


def read_record(record: Json, reading: Reading, *, may_be_list: bool) -> None:
    if not isinstance(record, dict):
        raise Unreadable("unknown_shape", 'a record must be an object, such as {"output": "…"}')
    reading.original, mapping = record, reading.mapping
    # A mapping meant for another source must not let a proxy's log of our judges through.
    if flat.is_mapped(record, mapping) and not litellm.matches(record):
        mapping.shapes["flat"] += 1
        return flat.read(record, reading)
    if reading.gather and reading.gather(record):
        return None
    if stream_of(record) and "candidates" not in record and not record.get("done"):
        raise Unreadable("no_output", "it is one chunk of a stream: send all its chunks as a list")
    for name, shape in SHAPES.items():
        if shape.matches(record):
            mapping.shapes[name] += 1
            return shape.read(mapping.without_labels(record), reading)
    inner = _wrapped_list(record) if may_be_list else None
    if inner is None:
        raise _unknown_shape(record, mapping)
    return _read_list(inner, reading)


def read_row(cells: JsonObject, reading: Reading) -> None:
    """A sheet's row is flat, unless the sheet is another tool's export or holds conversations."""
    reading.original = cells
    names = () if "output" in reading.mapping.paths else _SHEET_SHAPES
    name = next((name for name in names if SHAPES[name].matches(cells)), "flat")
    reading.mapping.shapes[name] += 1
    SHAPES[name].read(cells if name == "flat" else reading.mapping.without_labels(cells), reading)


def _wrapped_list(record: JsonObject) -> list[Json] | None:
    filled = [key for key in _LIST_KEYS if is_objects(record.get(key))]
    if filled:
        # A list under any other key, such as "failed", must not go ungraded if it has outputs.
        others = (key for key in record if key not in filled and is_objects(record[key]))
        filled += [key for key in others if _is_record(record[key][0], record[filled[0]][0])]
    if filled[1:]:
        message = f"it has the lists {quoted(filled)}. Name the one to grade with --records"
        raise Unreadable("unknown_shape", message)
    empty = (key for key in _LIST_KEYS if record.get(key) == [])
    is_empty_page = any(record.keys() <= {key, "meta", "object", "has_more"} for key in empty)
    return record[filled[0]] if filled else [] if is_empty_page else None


def _is_record(entry: JsonObject, known: JsonObject) -> bool:
    return entry.keys() >= known.keys() or any(shape.matches(entry) for shape in SHAPES.values())


def _unknown_shape(record: JsonObject, mapping: Mapping) -> Unreadable:
    keys = flat.shown_keys(_paths(record))
    found = f"Its keys are {quoted(keys)}" if keys else "It has no keys"
    if path := mapping.paths.get("output"):
        message = f'it has no output at "{path}". {found}.{did_you_mean(path, keys)}'
    else:
        message = f"its shape is not known. {found}. Name the output's with --map output=PATH"
    if lists := flat.shown_keys(_paths(record, lists_only=True)):
        message += f'. If its records are the list at "{lists[0]}", give --records {lists[0]}'
    return Unreadable("unknown_shape", message)


def _paths(record: JsonObject, depth: int = 2, *, lists_only: bool = False) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and 0 < len(value) <= 8 and depth:
            yield from (f"{key}.{path}" for path in _paths(value, depth - 1, lists_only=lists_only))
        elif is_objects(value) or not lists_only:
            yield key
