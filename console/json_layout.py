"""Lays JSON out for reading without changing what it says: numbers and repeated keys stay."""

import json

import msgspec

from ..graders.view import NotJson, parse_json

_CHARS_MAX = 400_000
_FIELDS_MAX = 50
_LINE_CHARS = 72


def indented(text: str) -> str | None:
    """The text laid out, or None unless it is a JSON object or list."""
    if len(text) > _CHARS_MAX or not text.lstrip().startswith(("{", "[")):
        return None
    if isinstance(parse_json(text), NotJson):
        return None
    try:
        if len(text) <= _LINE_CHARS:
            return _one_line(text)
        if text.lstrip().startswith("["):
            entries = msgspec.json.decode(text, type=list[msgspec.Raw])
            lines = [_one_line(bytes(entry).decode()) for entry in entries]
            if all(len(line) <= _LINE_CHARS for line in lines):
                return "[" + ",\n ".join(lines) + "]"
        return msgspec.json.format(text, indent=2)
    except (msgspec.DecodeError, RecursionError):
        return None


def _one_line(text: str) -> str:
    return msgspec.json.format(text, indent=0)


def fields_of(text: str) -> dict[str, str]:
    """Each value's own JSON, if this is a small object whose keys are distinct."""
    try:
        fields = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        keys = len(json.loads(text, object_pairs_hook=list, parse_int=str))
    except (ValueError, RecursionError):
        return {}
    fits = keys == len(fields) <= _FIELDS_MAX
    return {name: bytes(raw).decode() for name, raw in fields.items()} if fits else {}
