"""Avro for a run of texts and whole numbers: the ids, times and text that each case has of its own.

These few fields took a quarter of a worker's time in fastavro. A test holds the bytes equal to its.
"""

from collections.abc import Iterable
from sys import intern

from . import jsontext
from .jsontext import JsonObject, loads

_TEXT = "string"
_LONG = "long"
_JSON = {"type": "string", "logicalType": "json"}
_TEXT_OR_NULL = ["null", "string"]
_KINDS = (_TEXT, _LONG, _JSON, _TEXT_OR_NULL)
_LONG_BITS_MAX = 70


class FlatFields:
    def __init__(self, fields: Iterable[JsonObject]) -> None:
        # Interned, since msgspec matches a field's name by identity first.
        self._kinds = [(intern(one["name"]), _KINDS[_KINDS.index(one["type"])]) for one in fields]

    def blank(self) -> JsonObject:
        """A value of the right type for each field."""
        return {name: {} if k is _JSON else 0 if k is _LONG else "" for name, k in self._kinds}

    def write(self, record: object) -> bytes:
        parts: list[bytes] = []
        for name, kind in self._kinds:
            value = getattr(record, name)
            if kind is _TEXT:
                data = value.encode()
            elif kind is _JSON:
                data = jsontext.dumps(value) if value else b"{}"
            elif kind is _LONG:
                parts.append(_long(value))
                continue
            elif value is None:
                parts.append(b"\0")
                continue
            else:
                parts.append(b"\2")
                data = value.encode()
            size = len(data)
            parts += _SIZES[size] if size < len(_SIZES) else _long(size), data
        return b"".join(parts)

    def read(self, data: bytes, at: int) -> tuple[JsonObject, int]:
        """The fields from this offset on, and the offset after them. Damage raises."""
        fields: JsonObject = {}
        for name, kind in self._kinds:
            zigzag = data[at]
            at += 1
            if kind is _TEXT_OR_NULL:
                if zigzag == 0:
                    fields[name] = None
                    continue
                if zigzag != 2:
                    raise ValueError("no such branch of the union")
                zigzag = data[at]
                at += 1
            if zigzag >= 0x80:
                zigzag, at = _varint(data, at - 1)
            if kind is _LONG:
                fields[name] = (zigzag >> 1) ^ -(zigzag & 1)
                continue
            if zigzag & 1:
                raise ValueError("no such length")
            start, at = at, at + (zigzag >> 1)
            if kind is not _JSON:
                fields[name] = data[start:at].decode()
            elif type(value := loads(data[start:at])) is dict:
                fields[name] = value
            else:
                raise ValueError("not a JSON object")
        if at > len(data):
            raise ValueError("the record is cut short")
        return fields, at


def _long(number: int) -> bytes:
    zigzag, data = (number << 1) ^ (number >> 63), []
    while zigzag >= 0x80:
        data.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    data.append(zigzag)
    return bytes(data)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at + 1] < 0x80:
        return data[at] & 0x7F | data[at + 1] << 7, at + 2
    number = 0
    for shift in range(0, _LONG_BITS_MAX, 7):
        number |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return number, at
    raise ValueError("the number does not end")


_SIZES = [_long(size) for size in range(2048)]
