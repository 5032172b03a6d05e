"""Reads JSON and YAML settings into typed values, with errors that say where and how to mend."""

import json
import re
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import inspect as shapes

from ..schemas.errors import UserError, did_you_mean, quoted
from ..schemas.jsontext import Json, JsonObject, as_text, repaired

T = TypeVar("T")

FILE_BYTES_MAX = 4 * 1024 * 1024

_SHAPES_OF = {
    str: shapes.LiteralType,
    list: shapes.ListType,
    dict: shapes.DictType | shapes.StructType,
}


class SettingError(Exception):
    """A setting is wrong. Whoever knows the file and the path to it adds those."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}" if key else problem)
        self.key = key
        self.problem = problem

    def under(self, parent: str) -> "SettingError":
        joint = "." if parent and self.key and not self.key.startswith("[") else ""
        return SettingError(f"{parent}{joint}{self.key}", self.problem)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > FILE_BYTES_MAX:
            raise UserError(f"{path}: it is larger than the limit of 4 MiB for a settings file.")
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}: line {line}: not UTF-8 text. Save it as UTF-8.") from None


def read_document(path: Path) -> Json:
    text = read_text(path)
    try:
        return _parse(text, path.suffix.lower())
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise UserError(f"{path}: {where}: not valid JSON: {_json_problem(error)}.") from None
    except RecursionError:
        raise UserError(f"{path}: it is nested too deeply.") from None
    except ValueError as error:
        raise UserError(f"{path}: {error}.") from None


def convert(value: Json, kind: type[T]) -> T:
    """`value` as a `kind`, or a `SettingError` that names the key and what it may be."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        value = _as_meant(value, _shape_of(kind))
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        key = path.rstrip("`").lstrip(".")
        raise SettingError(key, _with_cure(problem, _shape_at(kind, key))) from None


def _parse(text: str, suffix: str) -> Json:
    """The content decides the format, since files are renamed and pasted into."""
    if text.lstrip().startswith(("{", "[", "//", "/*")):
        try:
            return repaired(json.loads(text, object_pairs_hook=_without_repeats))
        except json.JSONDecodeError:
            # Read as YAML, JSON with a comma missing could mean something else.
            if suffix == ".json":
                raise
    from .yamltext import parse_yaml

    return parse_yaml(text)


def _json_problem(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :].lstrip(", \r\n\t")
    if rest.startswith(("//", "/*", "#")):
        return "it has a comment. Remove it, or write the file as YAML"
    if rest.startswith(("}", "]")) and (before.endswith(",") or "trailing comma" in error.msg):
        return "a comma follows the last entry. Remove it"
    return error.msg


@cache
def _shape_of(kind: type) -> shapes.Type:
    return shapes.type_info(kind)


def _as_meant(value: Json, shape: shapes.Type) -> Json:
    """Mend what can mean only one thing: `Critical`, 8 for "8", one name for a list of one."""
    match shape, value:
        case shapes.UnionType(), _:
            parts = [part for part in shape.types if not isinstance(part, shapes.NoneType)]
            if len(parts) > 1:
                parts = [p for p in parts if isinstance(p, _SHAPES_OF.get(type(value), ()))]
            return _as_meant(value, parts[0]) if len(parts) == 1 else value
        case shapes.LiteralType(), str():
            by_folded = {str(known).casefold(): known for known in shape.values}
            return by_folded.get(value.strip().casefold(), value)
        case shapes.StrType(), int() | float():
            return as_text(value)
        case shapes.ListType(), list():
            return [_as_meant(inner, shape.item_type) for inner in value]
        case shapes.ListType(item_type=shapes.StrType()), str() | int() if "," not in str(value):
            return [as_text(value)]
        case shapes.DictType(), dict():
            return {key: _as_meant(inner, shape.value_type) for key, inner in value.items()}
        case shapes.StructType(), dict():
            fields = {field.encode_name: field.type for field in shape.fields}
            return {k: _as_meant(v, fields[k]) if k in fields else v for k, v in value.items()}
    return value


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    found: JsonObject = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'the key "{key}" appears twice in one object; keep one')
        found[key] = value
    return found


def _shape_at(kind: type, key: str) -> shapes.Type | None:
    shape = _shape_of(kind)
    for name in [*re.findall(r"[^.\[\]]+", key), None]:
        if isinstance(shape, shapes.UnionType):
            named = shapes.StructType | shapes.LiteralType | shapes.ListType
            shape = next((part for part in shape.types if isinstance(part, named)), None)
        if name is None:
            break
        match shape:
            case shapes.StructType():
                shape = next((f.type for f in shape.fields if f.encode_name == name), None)
            case shapes.ListType():
                shape = shape.item_type
            case shapes.DictType():
                shape = shape.value_type
            case _:
                shape = None
    return shape


def _with_cure(problem: str, shape: shapes.Type | None) -> str:
    if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f'"{found[1]}" is missing. Add it.'
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", problem)
    if unknown and isinstance(shape, shapes.StructType):
        keys = [field.encode_name for field in shape.fields]
        near = did_you_mean(unknown[1], keys)
        return f'"{unknown[1]}" is not a key here.{near} The keys are {quoted(keys)}.'
    invalid = re.fullmatch(r"Invalid enum value '?(.*?)'?", problem)
    if invalid and isinstance(shape, shapes.LiteralType):
        return f'"{invalid[1]}" is not known. Use one of {quoted(map(str, shape.values))}.'
    return f"{problem[0].lower()}{problem[1:]}."
