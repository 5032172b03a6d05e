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
_shape_of = cache(shapes.type_info)


class SettingError(Exception):
    """A setting is wrong. Whoever knows the file and the path to it adds those."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}" if key else problem)
        self.key = key
        self.problem = problem

    def under(self, parent: str) -> "SettingError":
        return SettingError(_path(parent, self.key), self.problem)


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
        if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
            raise SettingError(key, f'"{found[1]}" is missing. Add it.') from None
        raise SettingError(key, f"{problem[0].lower()}{problem[1:]}.") from None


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


def _as_meant(value: Json, shape: shapes.Type, key: str = "") -> Json:
    """Mend what can mean only one thing: `Critical`, 8 for "8", one name for a list of one.

    An unknown key or word is refused here, where the known ones can be listed.
    """
    match shape, value:
        case shapes.UnionType(), _:
            parts = [part for part in shape.types if not isinstance(part, shapes.NoneType)]
            if len(parts) > 1:
                parts = [p for p in parts if isinstance(p, _SHAPES_OF.get(type(value), ()))]
            return _as_meant(value, parts[0], key) if len(parts) == 1 else value
        case shapes.LiteralType(), str() | int():
            for known in shape.values:
                if str(known).casefold() == str(value).strip().casefold():
                    return known
            cure = f"Use one of {quoted(map(str, shape.values))}."
            raise SettingError(key, f'"{value}" is not known. {cure}')
        case shapes.StrType(), int() | float():
            return as_text(value)
        case shapes.ListType(), list():
            return [_as_meant(v, shape.item_type, f"{key}[{n}]") for n, v in enumerate(value)]
        case shapes.ListType(item_type=shapes.StrType()), str() | int() if "," not in str(value):
            return [as_text(value)]
        case shapes.DictType(), dict():
            return {k: _as_meant(v, shape.value_type, _path(key, k)) for k, v in value.items()}
        case shapes.StructType(), dict():
            fields = {field.encode_name: field.type for field in shape.fields}
            for name in value:
                if shape.forbid_unknown_fields and name not in (*fields, shape.tag_field):
                    cure = f"{did_you_mean(str(name), fields)} The keys are {quoted(fields)}."
                    raise SettingError(key, f'"{name}" is not a key here.{cure}')
            return value | {
                k: _as_meant(v, fields[k], _path(key, k)) for k, v in value.items() if k in fields
            }
    return value


def _path(parent: str, key: str) -> str:
    joint = "." if parent and key and not str(key).startswith("[") else ""
    return f"{parent}{joint}{key}"


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    found: JsonObject = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'the key "{key}" appears twice in one object; keep one')
        found[key] = value
    return found
