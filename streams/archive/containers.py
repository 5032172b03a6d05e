"""A topic's records in Avro container files: the published schemas, and each record's offset."""

import shutil
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, BinaryIO

import fastavro
import msgspec
from fastavro.write import Writer

from ...schemas import avsc, codec, jsontext  # noqa: F401  (codec registers the JSON fields)
from ...schemas.jsontext import Json, JsonObject
from ...schemas.records import Record
from ...schemas.topics import RECORD_TYPES, RECORDS, Topic

OFFSET_FIELD = "log_offset"
_BLOCK_BYTES = 256 * 1024
_SYNC_BYTES = 16


class ContainerWriter:
    def __init__(self, file: BinaryIO, topic: Topic) -> None:
        self._is_union = len(RECORDS[topic]) > 1
        # Every Avro library must have deflate; the faster codecs are optional.
        self._writer = Writer(file, _schema(topic), "deflate", _BLOCK_BYTES, compression_level=3)

    def write(self, offset: int, record: Record) -> None:
        fields = {OFFSET_FIELD: offset, **msgspec.to_builtins(record)}
        named: Any = (f"vetoline.{type(record).__name__}", fields)
        self._writer.write(named if self._is_union else fields)

    def flush(self) -> None:
        self._writer.flush()


def read_container(
    file: BinaryIO, start: int, containing: str | None, skip: int
) -> Iterator[list[tuple[int, Record]]]:
    """Each block's records from this offset on. An unknown kind of record is a `KeyError`.

    The first `skip` records are known to come before it, and need not be decoded.
    """
    blocks = _block_reader(file)
    schema = blocks.writer_schema
    in_avro, in_json = (containing or "").encode(), jsontext.dumps(containing or "")[1:-1]
    for block in blocks:
        skip -= block.num_records
        if skip >= 0 or in_avro not in block.bytes_.getvalue():
            continue
        records = []
        for row in block:
            kind, fields = _named(row, schema)
            if fields[OFFSET_FIELD] >= start and (not in_json or in_json in jsontext.dumps(fields)):
                records.append((fields[OFFSET_FIELD], msgspec.convert(fields, kind)))
        yield records


def changed_blocks(
    file: BinaryIO, may_change: Callable[[bytes], bool], change: Callable[[Record], Record]
) -> list[range]:
    """The bytes of each block in which `change` alters a record."""
    blocks = _block_reader(file)
    return [
        range(block.offset, block.offset + block.size)
        for block in blocks
        if may_change(block.bytes_.getvalue())
        and any(_changed(row, blocks.writer_schema, change) is not row for row in block)
    ]


def copy_container(
    old: BinaryIO, new: BinaryIO, places: list[range], change: Callable[[Record], Record]
) -> None:
    """Write the blocks at these places again, in the file's own schema, and copy the rest."""
    old.seek(0)
    blocks = _block_reader(old)
    schema, copied_to = blocks.writer_schema, old.tell()
    old.seek(copied_to - _SYNC_BYTES)
    sync = old.read(_SYNC_BYTES)
    writer = Writer(new, schema, "deflate", _BLOCK_BYTES, sync_marker=sync, compression_level=3)
    for place in places:
        while left := place.start - old.tell():
            new.write(old.read(min(left, _BLOCK_BYTES)))
        for row in next(iter(blocks)):
            writer.write(_changed(row, schema, change))
        writer.flush()
    shutil.copyfileobj(old, new)


def _block_reader(file: BinaryIO) -> Any:
    return fastavro.block_reader(file, return_record_name=True, return_record_name_override=True)


def _named(row: Any, schema: Json) -> tuple[type[Record], JsonObject]:
    name, fields = row if isinstance(row, tuple) else (schema["name"], row)
    return RECORD_TYPES[name.rpartition(".")[2]], fields


def _changed(row: Any, schema: Json, change: Callable[[Record], Record]) -> Any:
    kind, fields = _named(row, schema)
    record = msgspec.convert(fields, kind)
    if (new := change(record)) == record:
        return row
    fields = fields | msgspec.to_builtins(new)
    return (row[0], fields) if isinstance(row, tuple) else fields


@cache
def _schema(topic: Topic) -> Json:
    offset = {"name": OFFSET_FIELD, "type": "long", "doc": "Its offset in the partition."}
    defined: set[str] = set()
    schemas = [
        _defined_once({**schema, "fields": [offset, *schema["fields"]]}, defined)
        for schema in map(avsc.derive, RECORDS[topic])
    ]
    return schemas if len(schemas) > 1 else schemas[0]


def _defined_once(schema: Json, defined: set[str]) -> Json:
    """Avro lets a schema define a record once; after that it goes by its name."""
    if isinstance(schema, list):
        return [_defined_once(part, defined) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if schema["type"] == "record":
        if schema["name"] in defined:
            return schema["name"]
        defined.add(schema["name"])
    inner = ("type", "fields", "items", "values")
    return {k: _defined_once(v, defined) if k in inner else v for k, v in schema.items()}
