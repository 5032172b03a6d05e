"""Records as Avro, in single-object encoding: a marker, the schema's fingerprint, the body."""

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
from .topics import RECORD_TYPES

MARKER = b"\xc3\x01"
_HEADER_BYTES = 10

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
