"""JSON in and out, and digests of it.

msgspec parses, since it keeps integers beyond 64 bits exact, and orjson writes. Both refuse half a
surrogate pair and NaN. Real traffic has them, so those documents go through the standard library.
"""

import json
import re
from hashlib import sha256
from typing import Any

import msgspec
import orjson

from .errors import Unreadable

Json = Any
JsonObject = dict[str, Any]

# Objects and arrays within one another, the record itself being the first.
NESTING_MAX = 250

_decode = msgspec.json.Decoder().decode
_SURROGATE = re.compile("[\ud800-\udfff]")


def loads(data: bytes, *, strict: bool = False) -> Json:
    """Parse UTF-8 JSON, or raise `ValueError`.

    Integers stay exact and half a surrogate pair becomes U+FFFD. NaN and Infinity become null,
    unless `strict`, which refuses them as the standard does.
    """
    try:
        return _decode(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        pass
    try:
        return repaired(json.loads(data.decode(), parse_constant=_refuse if strict else _null))
    except RecursionError:
        raise too_deep() from None


def dumps(value: Json, *, sort_keys: bool = False) -> bytes:
    """Compact JSON with its real characters."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None)
    except orjson.JSONEncodeError:
        return json.dumps(
            repaired(value), ensure_ascii=False, separators=(",", ":"), sort_keys=sort_keys
        ).encode()


def dumps_record(value: Json, *, sort_keys: bool = False) -> bytes:
    """As `dumps`, but a value nested past `NESTING_MAX` raises `ValueError`."""
    # orjson stops at 254 levels. With four more around the value, its check is ours, for free.
    try:
        return orjson.dumps([[[[value]]]], option=orjson.OPT_SORT_KEYS if sort_keys else None)[4:-4]
    except orjson.JSONEncodeError:
        if is_too_deep(value):
            raise too_deep() from None
        return dumps(value, sort_keys=sort_keys)


def as_text(value: Json) -> str:
    """Text as it is, anything else as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def digest(value: Json) -> str:
    """128 bits of SHA-256, in hex. The order of keys makes no difference."""
    return digest_bytes(dumps(value, sort_keys=True))


def digest_bytes(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


def repaired(value: Json, depth: int = 0) -> Json:
    """A copy in which all text can be written as UTF-8."""
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if not isinstance(value, dict | list | tuple):
        return value
    if depth > NESTING_MAX:
        raise too_deep()
    if isinstance(value, dict):
        return {repaired(key): repaired(inner, depth + 1) for key, inner in value.items()}
    return [repaired(inner, depth + 1) for inner in value]


def is_too_deep(value: Json) -> bool:
    level = [value]
    for _ in range(NESTING_MAX):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, (dict, list))
        ]
        if not level:
            return False
    return True


def too_deep() -> ValueError:
    return ValueError(f"it is nested more than {NESTING_MAX} levels deep")


def parse_record(data: bytes) -> Json:
    """Parse one incoming record, with a cause fit for a dead letter if that fails."""
    try:
        return loads(data)
    except UnicodeDecodeError as error:
        raise Unreadable("not_utf8", f"byte {error.start + 1} is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise Unreadable("not_json", f"not JSON: {error.msg} (column {error.colno})") from None
    except ValueError as error:
        raise Unreadable("past_limit", str(error)) from None


def _null(_constant: str) -> None:
    return None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
