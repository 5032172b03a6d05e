"""Derives the `.avsc` files from the records. Run it after changing one.

A changed record gets a new file and the old one stays: single-object encoding names a schema
by its fingerprint, so a reader must hold every schema that was ever written with.
"""

import inspect
import json
from pathlib import Path

from fastavro.schema import fingerprint, to_parsing_canonical_form
from msgspec import NODEFAULT
from msgspec import inspect as shapes

from .jsontext import Json, JsonObject
from .topics import RECORD_TYPES

FOLDER = Path(__file__).parent / "avro"
# For subscribers in other languages: the file for each fingerprint.
FINGERPRINTS = FOLDER / "fingerprints.json"

_PRIMITIVES = {
    shapes.StrType: "string",
    # Not an Avro enum, so that a new value does not break an old reader.
    shapes.LiteralType: "string",
    shapes.IntType: "long",
    shapes.FloatType: "double",
    shapes.BoolType: "boolean",
}

# In the records that every case has, these fields tend to have the same values from one case to
# the next. They come last in Avro, so that the codec can reuse its work on them.
OF_EVERY_CASE = ("Case", "Plan", "Decision")
_RECURRING = {
    *("policy", "grades", "awaited", "retries", "empty_output", "excerpt", "override"),
    *("revision", "supersedes", "disposition", "vetoed", "reasons", "missing", "routes"),
    *("slices", "probability", "sentinel", "flaws", "replaces", "replaced_by"),
}


def versions(name: str) -> list[JsonObject]:
    """A record's schemas, oldest first."""
    paths = sorted(FOLDER.glob(f"{name}.v*.avsc"), key=lambda path: int(path.suffixes[0][2:]))
    return [json.loads(path.read_bytes()) for path in paths]


def fingerprint_of(schema: JsonObject) -> str:
    """In hex, in the order in which a record has these bytes after its marker."""
    return fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")


def derive(kind: type) -> JsonObject:
    schema = {"namespace": "vetoline", **_avro(shapes.type_info(kind))}
    schema["fields"].sort(key=lambda field: _recurs(schema, field))
    return schema


def halves(schema: JsonObject) -> tuple[list[JsonObject], list[JsonObject]]:
    """Its own fields, and the recurring ones at its end. A record's bytes are those of both."""
    fields = schema["fields"]
    cut = 1 + max(n for n, field in enumerate(fields) if not _recurs(schema, field))
    return fields[:cut], fields[cut:]


def _recurs(schema: JsonObject, field: JsonObject) -> bool:
    return schema["name"] in OF_EVERY_CASE and field["name"] in _RECURRING


def _avro(shape: shapes.Type) -> Json:
    match shape:
        case shapes.StructType():
            return {
                "type": "record",
                "name": shape.cls.__name__,
                "doc": inspect.cleandoc(shape.cls.__doc__ or "").splitlines()[0],
                "fields": [_field(field) for field in shape.fields],
            }
        case shapes.DictType(value_type=shapes.AnyType()):
            return {"type": "string", "logicalType": "json"}
        case shapes.DictType():
            return {"type": "map", "values": _avro(shape.value_type)}
        case shapes.ListType():
            return {"type": "array", "items": _avro(shape.item_type)}
        case shapes.UnionType():
            (present,) = (part for part in shape.types if not isinstance(part, shapes.NoneType))
            return ["null", _avro(present)]
        case _:
            return _PRIMITIVES[type(shape)]


def _field(field: shapes.Field) -> JsonObject:
    avro = {"name": field.name, "type": _avro(field.type)}
    if field.required:
        return avro
    default = field.default_factory() if field.default is NODEFAULT else field.default
    is_json = isinstance(avro["type"], dict) and "logicalType" in avro["type"]
    return {**avro, "default": json.dumps(default) if is_json else default}


def main() -> None:
    for name, kind in RECORD_TYPES.items():
        known, current = versions(name), derive(kind)
        if known[-1:] != [current]:
            path = FOLDER / f"{name}.v{len(known) + 1}.avsc"
            path.write_text(json.dumps(current, indent=1) + "\n")
            print(path)
    files = sorted(FOLDER.glob("*.avsc"))
    index = {fingerprint_of(json.loads(path.read_bytes())): path.name for path in files}
    FINGERPRINTS.write_text(json.dumps(index, indent=1) + "\n")


if __name__ == "__main__":
    main()
