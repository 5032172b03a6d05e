"""Reads JSON and YAML settings into typed values, with errors that say where and how to mend."""

import json
import re
from pathlib import Path
from typing import TypeVar

import msgspec

from ..schemas.errors import UserError, did_you_mean, quoted
from ..schemas.jsontext import Json, JsonObject

T = TypeVar("T")

FILE_BYTES_MAX = 4 * 1024 * 1024


class SettingError(Exception):
    """A setting is wrong. Whoever knows the file and the path to it adds those."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(f"{key}: {problem}" if key else problem)
        self.key = key
        self.problem = problem

    def under(self, parent: str) -> "SettingError":
        joint = "." if parent and self.key and not self.key.startswith("[") else ""
        return SettingError(f"{parent}{joint}{self.key}", self.problem)


def read_document(path: Path) -> Json:
    try:
        if path.stat().st_size > FILE_BYTES_MAX:
            raise UserError(f"{path}: it is larger than the limit of 4 MiB for a settings file.")
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}.") from None
    try:
        if path.suffix.lower() == ".json":
            return json.loads(data, object_pairs_hook=_without_repeats)
        return _parse_yaml(data)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise UserError(f"{path}: {where}: not valid JSON: {error.msg}.") from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: {error}.") from None


def convert(value: Json, kind: type[T]) -> T:
    """`value` as a `kind`, or a `SettingError` that names the key and what it may be."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        key = path.rstrip("`").lstrip(".")
        raise SettingError(key, _with_cure(problem, _shape_at(kind, key))) from None


def _parse_yaml(data: bytes) -> Json:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    try:
        # Through builtins, so that dates are text and keys are strings, as in JSON.
        return msgspec.to_builtins(YAML(typ="safe", pure=True).load(data), str_keys=True)
    except MarkedYAMLError as error:
        # The library's own message quotes the line, which could hold a credential.
        mark = error.problem_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        problem = str(error.problem).partition(" with value")[0]
        raise ValueError(f"{where}not valid YAML: {problem}") from None
    except (YAMLError, TypeError):
        raise ValueError(
            'not valid YAML. Save it as UTF-8, and put quotes around a "{{template}}"'
        ) from None


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    found: JsonObject = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'the key "{key}" appears twice in one object; keep one')
        found[key] = value
    return found


def _shape_at(kind: type, key: str) -> msgspec.inspect.Type | None:
    shapes = msgspec.inspect
    shape = shapes.type_info(kind)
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


def _with_cure(problem: str, shape: msgspec.inspect.Type | None) -> str:
    if found := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return f'"{found[1]}" is missing. Add it.'
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", problem)
    if unknown and isinstance(shape, msgspec.inspect.StructType):
        keys = [field.encode_name for field in shape.fields]
        near = did_you_mean(unknown[1], keys)
        return f'"{unknown[1]}" is not a key here.{near} The keys are {quoted(keys)}.'
    invalid = re.fullmatch(r"Invalid enum value '?(.*?)'?", problem)
    if invalid and isinstance(shape, msgspec.inspect.LiteralType):
        return f'"{invalid[1]}" is not known. Use one of {quoted(map(str, shape.values))}.'
    return f"{problem[0].lower()}{problem[1:]}."
