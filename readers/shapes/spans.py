"""What the shapes that hold spans share."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial

from ...schemas import jsontext
from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.records import DeadLetter
from .. import skips
from ..reading import Reading
from ..traces.conventions import span_of, unread_span
from ..traces.recorded import RawSpan
from ..values import first_of, plain_id

# A time in these units is past this number in any year from 1973 to 5138.
_UNITS_NS = ((10**17, 1), (10**14, 10**3), (10**11, 10**6), (0, 10**9))


def add_span(raw: RawSpan, reading: Reading) -> None:
    if span := span_of(raw, reading.mapping, reading.received_at):
        reading.results.append(span)
    else:
        reading.skip(skips.NOT_CHAT)


def add_each(
    entries: Iterable[JsonObject], read: Callable[[JsonObject], RawSpan], reading: Reading
) -> None:
    for number, entry in enumerate(entries):
        count = len(reading.results)
        with reading.entry(f"{reading.position}[{number}]", partial(jsontext.dumps, entry)):
            add_span(read(entry), reading)
        if reading.results[count:] and isinstance(reading.results[-1], DeadLetter):
            _mark_trace(entry, reading)


def _mark_trace(entry: Json, reading: Reading) -> None:
    """The turn of a span that became a dead letter must not pass on its other spans."""
    trace_id = (
        first_of(entry, "traceId", "trace_id", "traceID") if isinstance(entry, dict) else None
    )
    if trace_id:
        text = as_text(entry) if not jsontext.is_too_deep(entry) else "A span is nested too deep."
        reading.results.append(unread_span(plain_id(trace_id), text, reading.received_at))


def time_ns(value: Json) -> int:
    """For ISO 8601, or a count since 1970 in any unit. With no time, steps keep their order."""
    if isinstance(value, list) and len(value) == 2:
        return int(value[0]) * 10**9 + int(value[1])
    text = as_text(value or 0).strip()
    try:
        if text.replace(".", "", 1).isdecimal():
            number = int(text) if text.isdecimal() else float(text)
            return int(number * next(unit for least, unit in _UNITS_NS if number >= least))
        moment = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        message = "a span's time is not in ISO 8601, such as 2026-01-31T12:00:00.000Z"
        raise Unreadable("bad_field", message) from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 10**6) * 1000


def flattened(value: Json, prefix: str = "") -> JsonObject:
    """Attributes with dotted names, from an export that has nested them."""
    if isinstance(value, dict) and value:
        pairs: Iterable[tuple[Json, Json]] = value.items()
    elif isinstance(value, list) and prefix.startswith(("llm.", "retrieval.", "reranker.")):
        pairs = enumerate(value)
    else:
        return {prefix.rstrip("."): value} if value not in (None, "", {}) else {}
    if prefix.endswith(("value.", "arguments.", "json_schema.", "result.", "parameters.")):
        return {prefix.rstrip("."): value}
    return {k: v for key, inner in pairs for k, v in flattened(inner, f"{prefix}{key}.").items()}
