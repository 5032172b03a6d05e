"""Reads the bodies of HTTP requests, once they are decompressed and within the server's limit.

A body that is wholly malformed raises `Unreadable`. One bad entry is only a dead letter.
"""

from collections import Counter
from io import BytesIO, TextIOWrapper
from typing import Literal

from ..schemas import jsontext
from ..schemas.errors import Unreadable
from ..schemas.records import DeadLetter
from ..schemas.times import Timestamp
from .files.splitting import json_pieces
from .mapping import Mapping
from .reading import ENTRIES_MAX, Found, Reading, too_many
from .shapes import otlp
from .values import MISREAD

_MALFORMED = ("not_json", "not_utf8")


def read_body(
    data: bytes,
    position: str,
    received_at: Timestamp,
    mapping: Mapping,
    skipped: Counter[str] | None = None,
) -> list[Found]:
    """The cases and spans in a body that holds one record, an array of them or JSON lines."""
    if not data or data.isspace():
        raise Unreadable("not_json", "the body is empty")
    results: list[Found] = []
    any_json = False
    for piece in json_pieces(TextIOWrapper(BytesIO(data), "utf-8-sig", "surrogateescape")):
        reading = Reading(f"{position}:{piece.place}", received_at, mapping, skipped)
        found = piece.read(reading)
        any_json = any_json or not found or not _is_malformed(found[0])
        results += found
        if len(results) > ENTRIES_MAX:
            raise too_many()
    if not any_json and results and isinstance(first := results[0], DeadLetter):
        raise Unreadable(first.cause, first.message)
    return results


def _is_malformed(result: Found) -> bool:
    return isinstance(result, DeadLetter) and result.cause in _MALFORMED


def read_otlp(
    data: bytes,
    position: str,
    received_at: Timestamp,
    mapping: Mapping,
    skipped: Counter[str] | None = None,
    *,
    signal: Literal["traces", "logs"],
    encoding: Literal["protobuf", "json"],
) -> list[Found]:
    """The spans in an OTLP export request. A dead letter is one rejected span or log record."""
    reading = Reading(position, received_at, mapping, skipped)
    if encoding == "protobuf":
        from . import protobuf

        (protobuf.read_traces if signal == "traces" else protobuf.read_logs)(data, reading)
        return reading.results
    request = jsontext.parse_record(data or b"{}")
    problem = Unreadable("not_otlp", f"it is not an OTLP export request for {signal}")
    if not isinstance(request, dict) or (request and not otlp.matches(request)):
        raise problem
    try:
        otlp.read(request, reading)
    except MISREAD:
        raise problem from None
    return reading.results
