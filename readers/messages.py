"""Reads one record of any known shape. Nothing here raises: what is unreadable is a dead letter."""

import json
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from datetime import date, time
from decimal import Decimal
from functools import partial

from ..schemas import jsontext
from ..schemas.cases import INPUT_BYTES_MAX, dead_letter, make_case, too_large
from ..schemas.errors import Unreadable, did_you_mean, quoted
from ..schemas.jsontext import Json, JsonObject
from ..schemas.records import Case, DeadLetter
from ..schemas.times import Timestamp
from .joiner import EventJoiner
from .mapping import Mapping
from .reading import ENTRIES_MAX, STAGE, Reading, too_many
from .shapes import SHAPES, flat, litellm, native

# Under these keys, APIs and exports wrap a list of records.
_LIST_KEYS = ("observations", "data", "cases", "records", "rows", "results")


def read_message(
    data: bytes,
    position: str,
    received_at: Timestamp,
    mapping: Mapping,
    skipped: Counter[str] | None = None,
    joiner: EventJoiner | None = None,
) -> list[Case | DeadLetter]:
    """The cases in one JSON message."""
    return read_json(data, Reading(position, received_at, mapping, skipped, joiner))


def read_value(
    value: Json,
    position: str,
    received_at: Timestamp,
    mapping: Mapping,
    skipped: Counter[str] | None = None,
) -> list[Case | DeadLetter]:
    """The cases in a parsed record. Times, bytes and decimals, as Avro has them, become text."""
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


def read_json(data: bytes, reading: Reading) -> list[Case | DeadLetter]:
    try:
        if len(data) > INPUT_BYTES_MAX:
            raise too_large()
        record = jsontext.parse_record(data.removeprefix(BOM_UTF8))
        # Nearly all traffic takes this way, so it comes first and does no more than it must.
        if isinstance(record, dict) and native.has_output(record) and not reading.mapping.paths:
            return [make_case(record, reading.position, reading.received_at)]
    except Unreadable as problem:
        return [dead_letter(problem, data, reading.position, STAGE, reading.received_at)]
    with reading.entry(reading.position, lambda: data):
        if isinstance(record, list):
            _read_each(record, reading)
        else:
            _read_record(record, reading, may_be_list=True)
    return reading.results


def _read_each(records: list[Json], reading: Reading) -> None:
    if len(records) > ENTRIES_MAX:
        raise too_many()
    for number, record in enumerate(records):
        with reading.entry(f"{reading.position}[{number}]", partial(jsontext.dumps, record)):
            _read_record(record, reading, may_be_list=False)


def _read_record(record: Json, reading: Reading, *, may_be_list: bool) -> None:
    if not isinstance(record, dict):
        raise Unreadable("unknown_shape", 'a record must be an object, such as {"output": "…"}')
    reading.original = record
    # A mapping meant for another source must not let a proxy's log of our judges through.
    if flat.is_mapped(record, reading.mapping) and not litellm.matches(record):
        return flat.read(record, reading)
    inner = _wrapped_list(record) if may_be_list else None
    # A Langfuse trace has an output of its own, which only repeats an observation's.
    if inner is None or "observations" not in record:
        for shape in SHAPES:
            if shape.matches(record):
                return shape.read(reading.mapping.without_labels(record), reading)
    if inner is None:
        raise _unknown_shape(record, reading.mapping)
    return _read_each(inner, reading)


def _wrapped_list(record: JsonObject) -> list[Json] | None:
    for key in _LIST_KEYS:
        inner = record.get(key)
        if isinstance(inner, list) and all(isinstance(one, dict) for one in inner):
            is_trace = key != "observations" or any("traceId" in one for one in inner)
            if is_trace and (inner or record.keys() <= {key, "meta", "object", "has_more"}):
                return inner
    return None


def _unknown_shape(record: JsonObject, mapping: Mapping) -> Unreadable:
    keys = flat.shown_keys(_paths(record))
    found = f"Its keys are {quoted(keys)}" if keys else "It has no keys"
    if path := mapping.paths.get("output"):
        message = f'it has no output at "{path}". {found}.{did_you_mean(path, keys)}'
    else:
        message = f"its shape is not known. {found}. Name the output's with --map output=PATH"
    return Unreadable("unknown_shape", message)


def _paths(record: JsonObject, depth: int = 2) -> Iterator[str]:
    for key, value in record.items():
        if isinstance(value, dict) and 0 < len(value) <= 8 and depth:
            yield from (f"{key}.{path}" for path in _paths(value, depth - 1))
        else:
            yield key
