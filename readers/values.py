"""Helpers for JSON of unknown shape."""

import ast
import re
import warnings
from contextlib import suppress
from typing import TypeGuard

from ..schemas import jsontext
from ..schemas.jsontext import Json, JsonObject, as_text

HEX_ID = re.compile(r"(?:[0-9a-fA-F]{2})*|[0-9a-fA-F]{1,32}")

# Readers take a recognised shape at its word, and any field can be of any type or depth.
MISREAD = (AttributeError, LookupError, TypeError, ValueError, RecursionError)

# Python's parser takes about a hundred times a text's size in memory.
_LITERAL_CHARS_MAX = 1024 * 1024
_BASE64_CHARS_MIN = 512
_DATA_URL = re.compile(r"data:([\w.+-]{1,40}/[\w.+-]{1,80});base64,[A-Za-z0-9+/=_-]*+")
_BASE64 = re.compile(rf"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{{{_BASE64_CHARS_MIN},}}+=*+")


def first_of(record: JsonObject, *keys: str) -> Json:
    """The first of these fields that is not null."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def object_at(record: JsonObject, *keys: str) -> JsonObject:
    """The first of these fields if it is an object, or else an empty one."""
    value = first_of(record, *keys)
    return value if isinstance(value, dict) else {}


def is_objects(value: Json) -> TypeGuard[list[JsonObject]]:
    """Whether this is a list of one or more objects."""
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def text_or_none(value: Json) -> str | None:
    return None if value is None or value == "" else as_text(value)


def plain_id(value: Json) -> str:
    """Another tool's trace or span id: in lower case if it is hex, and otherwise as it is."""
    text = text_or_none(value) or ""
    return text.lower().removeprefix("0x") if HEX_ID.fullmatch(text.removeprefix("0x")) else text


def decoded(value: Json) -> Json:
    """Tracers and sheets keep structures as text: JSON, sometimes twice over, or as Python
    prints them. Other text stays as it is."""
    if not isinstance(value, str):
        return value
    text = value.lstrip()
    if not text.startswith(("{", "[", '"{', '"[')):
        return value
    try:
        parsed = decoded(jsontext.loads(text.encode()))
        return value if isinstance(parsed, str) else parsed
    except ValueError:
        return _python_literal(text) or value


def unquoted(value: Json) -> Json:
    """Some tracers write a value that is text as a JSON string."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return jsontext.loads(value.encode())
    return value


def _python_literal(text: str) -> Json:
    if text.startswith(("{'", "[{'", "[[{'", "[('")) and len(text) <= _LITERAL_CHARS_MAX:
        errors = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)
        with suppress(*errors), warnings.catch_warnings(action="ignore"):
            return jsontext.loads(jsontext.dumps(ast.literal_eval(text)))
    return None


def without_bytes(text: str) -> str:
    """The text with a marker in place of each image or file that it holds in base64."""
    if ";base64," in text:
        text = _DATA_URL.sub(r"[\1]", text)
    if len(text) < _BASE64_CHARS_MIN:
        return text
    # A long run covers one of these windows, and prose has a space in each.
    step = _BASE64_CHARS_MIN // 2
    if all(text.find(" ", n, n + step) >= 0 for n in range(0, len(text) - step + 1, step)):
        return text
    return _BASE64.sub(_marker, text)


def _marker(run: re.Match[str]) -> str:
    """A row of dashes, a gene or a long number is no file: base64 has letters of both cases."""
    text = run[0]
    is_base64 = text != text.lower() and text != text.upper()
    return f"[{len(text):,} characters of base64]" if is_base64 else text
