"""Records as Avro, in single-object encoding: a marker, the schema's fingerprint, the body."""

import re
from datetime import datetime
from io import BytesIO
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS
from fastavro.schema import fingerprint, to_parsing_canonical_form
from fastavro.write import LOGICAL_WRITERS

from . import avsc, jsontext
from .errors import Unreadable
from .records import Record
from .topics import RECORD_TYPES, RECORDS, Topic

MARKER = b"\xc3\x01"
_HEADER_BYTES = 10

# The topics that the stages read, which route by case key and do arithmetic on times.
_STAGED = (Topic.CASES, Topic.JUDGE_REQUESTS, Topic.GRADES, Topic.DISPOSITIONS, Topic.REVIEWS)
_TIME_FIELDS = {
    kind: {"at", "deadline", "received_at", "decided_at", "expires_at"} & {*kind.__struct_fields__}
    for topic in _STAGED
    for kind in RECORDS[topic]
}
_is_case_key = re.compile("[0-9a-f]{32}").fullmatch
_has_time_shape = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z").fullmatch

LOGICAL_WRITERS["string-json"] = lambda value, *_: jsontext.as_text(value) if value else "{}"
LOGICAL_READERS["string-json"] = lambda text, *_: (
    {} if text == "{}" else jsontext.loads(text.encode())
)

_readers: dict[bytes, tuple[Any, type[Record]]] = {}
_writers: dict[type[Record], tuple[bytes, Any]] = {}
for _name, _kind in RECORD_TYPES.items():
    for _schema in map(fastavro.parse_schema, avsc.versions(_name)):
        _print = fingerprint(to_parsing_canonical_form(_schema), "CRC-64-AVRO")
        _header = MARKER + bytes.fromhex(_print)
        _readers[_header] = (_schema, _kind)
        _writers[_kind] = (_header, _schema)


def encode(record: Record) -> bytes:
    header, schema = _writers[type(record)]
    buffer = BytesIO()
    buffer.write(header)
    fastavro.schemaless_writer(buffer, schema, msgspec.to_builtins(record))
    return buffer.getvalue()


def decode(data: bytes) -> Record:
    """Read a record of any version. Fields added since take their defaults."""
    known = _readers.get(data[:_HEADER_BYTES])
    if known is None:
        if not data.startswith(MARKER):
            raise Unreadable("not_avro", "it does not begin with Avro's single-object marker")
        raise Unreadable(
            "unknown_schema",
            f"its Avro schema, {data[2:_HEADER_BYTES].hex()}, is not one of this release's",
        )
    schema, kind = known
    buffer = BytesIO(data)
    buffer.seek(_HEADER_BYTES)
    try:
        record = msgspec.convert(fastavro.schemaless_reader(buffer, schema), kind)
    except Exception:  # fastavro has no one class for damaged input.
        record = None
    if record is None or buffer.tell() != len(data):
        raise Unreadable("bad_avro", f"its body is not a whole {kind.__name__} record")
    return record


def decode_from(topic: Topic, data: bytes) -> Any:
    """As `decode`, for a record that belongs on this topic and is safe to hand to a stage."""
    record: Any = decode(data)
    kind = type(record)
    if kind not in RECORDS[topic]:
        raise Unreadable("wrong_record", f"a {kind.__name__} does not belong on {topic}")
    if topic in _STAGED:
        if not _is_case_key(record.case_key):
            raise Unreadable("bad_field", '"case_key" must be 32 lower-case hex digits')
        for name in _TIME_FIELDS[kind]:
            if (text := getattr(record, name)) is not None and not _is_time(text):
                raise Unreadable("bad_field", f'"{name}" must be like 2026-01-31T12:00:00.000Z')
    return record


def _is_time(text: str) -> bool:
    try:
        return bool(_has_time_shape(text) and datetime.fromisoformat(text))
    except ValueError:
        return False
