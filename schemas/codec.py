"""Records as Avro, in single-object encoding: a marker, the schema's fingerprint, the body."""

import re
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from io import BytesIO
from operator import attrgetter
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS
from fastavro.schema import fingerprint, to_parsing_canonical_form
from fastavro.write import LOGICAL_WRITERS
from msgspec.structs import replace

from . import avsc, jsontext
from .errors import Unreadable
from .flat_avro import FlatFields
from .jsontext import JsonObject
from .records import Record
from .topics import RECORD_TYPES, RECORDS, Topic

MARKER = b"\xc3\x01"
_HEADER_BYTES = 10
_TIME_CHARS = 24

# The topics that the stages read, which route by case key and do arithmetic on times.
_STAGED = (Topic.CASES, Topic.JUDGE_REQUESTS, Topic.GRADES, Topic.DISPOSITIONS, Topic.REVIEWS)
_TIME_FIELDS = {
    kind: {"at", "deadline", "received_at", "decided_at", "expires_at"} & {*kind.__struct_fields__}
    for topic in _STAGED
    for kind in RECORDS[topic]
}
_is_case_key = re.compile("[0-9a-f]{32}").fullmatch
_has_time_shape = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z").fullmatch

_REMEMBERED_MAX = 512
_REMEMBERED_BYTES_MAX = 4096

_to_json = msgspec.json.Encoder().encode

LOGICAL_WRITERS["string-json"] = lambda value, *_: jsontext.as_text(value) if value else "{}"
LOGICAL_READERS["string-json"] = lambda text, *_: jsontext.loads(text.encode())


class _Version:
    """One schema of a record."""

    def __init__(self, kind: type[Record], schema: JsonObject) -> None:
        self.kind = kind
        canonical = to_parsing_canonical_form(schema)
        self.header = MARKER + bytes.fromhex(fingerprint(canonical, "CRC-64-AVRO"))
        self._schema = fastavro.parse_schema(schema)

    def write(self, record: Record) -> bytes:
        return self.header + self._written(msgspec.to_builtins(record))

    def read(self, data: bytes) -> Record:
        return msgspec.convert(self._fields_in(data[_HEADER_BYTES:]), self.kind)

    def _written(self, fields: JsonObject) -> bytes:
        buffer = BytesIO()
        fastavro.schemaless_writer(buffer, self._schema, fields)
        return buffer.getvalue()

    def _fields_in(self, data: bytes) -> Any:
        buffer = BytesIO(data)
        fields = fastavro.schemaless_reader(buffer, self._schema)
        if buffer.read(1):
            raise ValueError("bytes follow the record")
        return fields


class _VersionOfEveryCase(_Version):
    """fastavro takes a microsecond a field. Most fields of these records are as in some record
    just before, so its work on those is remembered."""

    def __init__(self, kind: type[Record], schema: JsonObject) -> None:
        super().__init__(kind, schema)
        own, recurring = avsc.halves(schema)
        self._own = FlatFields(own)
        self._schema = fastavro.parse_schema({**schema, "fields": recurring})
        names = [field["name"] for field in recurring]
        self._recurring_of = attrgetter(*names)
        self._ending_of = _remembered(
            lambda values: self._written(dict(zip(names, jsontext.loads(values), strict=True)))
        )
        self._blank = self._own.blank()
        self._alike_for = _remembered(
            lambda data: msgspec.convert(self._blank | self._fields_in(data), kind)
        )

    def write(self, record: Record) -> bytes:
        ending = self._ending_of(_to_json(self._recurring_of(record)))
        return b"".join((self.header, self._own.write(record), ending))

    def read(self, data: bytes) -> Record:
        fields, end = self._own.read(data, _HEADER_BYTES)
        return replace(self._alike_for(data[end:]), **fields)


def _remembered(work: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
    cached = lru_cache(_REMEMBERED_MAX)(work)
    return lambda data: (cached if len(data) <= _REMEMBERED_BYTES_MAX else work)(data)


def _versions_of(name: str, kind: type[Record]) -> list[_Version]:
    make = _VersionOfEveryCase if name in avsc.OF_EVERY_CASE else _Version
    return [make(kind, schema) for schema in avsc.versions(name)]


_READERS = {v.header: v for pair in RECORD_TYPES.items() for v in _versions_of(*pair)}
# The last of each kind, which is its newest.
_WRITERS = {version.kind: version for version in _READERS.values()}


def encode(record: Record) -> bytes:
    return _WRITERS[type(record)].write(record)


def decode(data: bytes) -> Record:
    """Read a record of any version. Fields added since take their defaults."""
    version = _READERS.get(data[:_HEADER_BYTES])
    if version is None:
        if not data.startswith(MARKER):
            raise Unreadable("not_avro", "it does not begin with Avro's single-object marker")
        raise Unreadable(
            "unknown_schema",
            f"its Avro schema, {data[2:_HEADER_BYTES].hex()}, is not one of this release's",
        )
    try:
        return version.read(data)
    except Exception:  # fastavro has no one class for damaged input.
        name = version.kind.__name__
        raise Unreadable("bad_avro", f"its body is not a whole {name} record") from None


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
    return len(text) == _TIME_CHARS and _is_short_time(text)


@lru_cache(_REMEMBERED_MAX)
def _is_short_time(text: str) -> bool:
    try:
        return bool(_has_time_shape(text) and datetime.fromisoformat(text))
    except ValueError:
        return False
