"""Messages as Confluent's serializers write them: a schema's id, and a body in that schema."""

import json
from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import Any, NamedTuple
from uuid import UUID

import fastavro

from ..schemas import jsontext
from ..schemas.cases import INPUT_BYTES_MAX, too_large
from ..schemas.errors import Unreadable
from ..schemas.jsontext import Json

_HEADER = "__value_schema_id"

# A number, or the GUID by which newer registries also know a schema.
SchemaId = int | UUID


class Framed(NamedTuple):
    schema_id: SchemaId
    body: bytes


def unframed(value: bytes, headers: Iterable[tuple[str, bytes | None]]) -> Framed | None:
    """The id is in a header, or else before the body. None if it is in neither."""
    header = dict(headers).get(_HEADER)
    schema_id, rest = _split(header or value)
    if schema_id is None:
        return None
    return Framed(schema_id, value if header else rest)


def _split(data: bytes) -> tuple[SchemaId | None, bytes]:
    if data.startswith(b"\x00") and len(data) >= 5:
        return int.from_bytes(data[1:5]), data[5:]
    if data.startswith(b"\x01") and len(data) >= 17:
        return UUID(bytes=data[1:17]), data[17:]
    return None, data


class WriterSchema:
    def __init__(self, kind: str, text: str, references: Sequence[str] = ()) -> None:
        """`references` are the schemas that it names, each after those that it needs in turn."""
        if kind not in ("AVRO", "JSON"):
            raise Unreadable("unsupported_schema", f"its schema is {kind}, not Avro or JSON")
        self._avro = _parsed(text, references) if kind == "AVRO" else None

    def decode(self, body: bytes) -> Json:
        if len(body) > INPUT_BYTES_MAX:
            raise too_large()
        if self._avro is None:
            return jsontext.parse_record(body)
        buffer = BytesIO(body)
        try:
            value = fastavro.schemaless_reader(buffer, self._avro, handle_unicode_errors="replace")
            if buffer.tell() == len(body):
                return value
        except Exception:  # fastavro has no one class for damaged input.
            pass
        raise Unreadable("bad_avro", "its body does not fit the schema that it names")


def _parsed(text: str, references: Sequence[str]) -> Any:
    named: dict[str, Any] = {}
    try:
        # Registries accept defaults that fastavro would refuse, and a reader never uses them.
        *_, schema = (
            fastavro.parse_schema(json.loads(one), named, _ignore_default_error=True)
            for one in (*references, text)
        )
    except Exception:
        raise Unreadable("unsupported_schema", "its schema is not valid Avro") from None
    return schema
