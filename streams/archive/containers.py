"""A topic's records in Avro container files: the published schemas, and each record's offset."""

from collections.abc import Iterator
from functools import cache
from typing import Any, BinaryIO

import fastavro
import msgspec
from fastavro.write import Writer

from ...schemas import avsc, codec, jsontext  # noqa: F401  (codec registers the JSON fields)
from ...schemas.jsontext import Json
from ...schemas.records import Record
from ...schemas.topics import RECORD_TYPES, RECORDS, Topic

OFFSET_FIELD = "log_offset"
_BLOCK_BYTES = 256 * 1024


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
    blocks: Any = fastavro.block_reader(
        file, return_record_name=True, return_record_name_override=True
    )
    schema = blocks.writer_schema
    in_avro, in_json = (containing or "").encode(), jsontext.dumps(containing or "")[1:-1]
    for block in blocks:
        skip -= block.num_records
        if skip >= 0 or in_avro not in block.bytes_.getvalue():
            continue
        records = []
        for row in block:
            name, fields = row if isinstance(row, tuple) else (schema["name"], row)
            if fields[OFFSET_FIELD] >= start and (not in_json or in_json in jsontext.dumps(fields)):
                kind = RECORD_TYPES[name.rpartition(".")[2]]
                records.append((fields[OFFSET_FIELD], msgspec.convert(fields, kind)))
        yield records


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
