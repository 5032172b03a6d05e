"""Avro for a run of texts and whole numbers: the ids, times and text that each case has of its own.

These few fields took a quarter of a worker's time in fastavro. A test holds the bytes equal to its.
"""

from collections.abc import Iterable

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
        self._kinds = [(field["name"], _KINDS[_KINDS.index(field["type"])]) for field in fields]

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
            if kind is _TEXT_OR_NULL:
                at += 1
                if data[at - 1] == 0:
                    fields[name] = None
                    continue
                if data[at - 1] != 2:
                    raise ValueError("no such branch of the union")
            zigzag, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
            if kind is _LONG:
                fields[name] = (zigzag >> 1) ^ -(zigzag & 1)
                continue
            start, at = at, at + (zigzag >> 1)
            if zigzag & 1 or at > len(data):
                raise ValueError("no such length")
            fields[name] = loads(data[start:at]) if kind is _JSON else data[start:at].decode()
        return fields, at


def _long(number: int) -> bytes:
    zigzag, data = (number << 1) ^ (number >> 63), bytearray()
    while zigzag >= 0x80:
        data.append(zigzag & 0x7F | 0x80)
        zigzag >>= 7
    return bytes([*data, zigzag])


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, _LONG_BITS_MAX, 7):
        number |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return number, at
    raise ValueError("the number does not end")


_SIZES = [_long(size) for size in range(2048)]
