"""What the shapes that hold spans share."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from ...schemas import jsontext
from ...schemas.errors import Unreadable
from ...schemas.jsontext import Json, JsonObject, as_text, is_too_deep
from .. import skips
from ..reading import Reading
from ..traces.conventions import span_of, unread_span
from ..traces.recorded import RawSpan
from ..values import MISREAD

# A time in these units is past this number in any year from 1973 to 5138.
_UNITS_NS = ((10**17, 1), (10**14, 10**3), (10**11, 10**6), (0, 10**9))


def add_span(raw: RawSpan, reading: Reading) -> None:
    if span := span_of(raw, reading.mapping, reading.received_at):
        reading.results.append(span)
    else:
        reading.skip(skips.NOT_CHAT)


class SpanForm(NamedTuple):
    """How one export writes a span. The id of its trace can be read even if the rest cannot."""

    trace_id: Callable[[JsonObject], str]
    read: Callable[[JsonObject], RawSpan]

    def add_each(self, entries: Iterable[JsonObject], reading: Reading) -> None:
        for number, entry in enumerate(entries):
            with reading.entry(f"{reading.position}[{number}]", partial(jsontext.dumps, entry)):
                self.add(entry, reading)

    def add(self, entry: JsonObject, reading: Reading) -> None:
        try:
            add_span(self.read(entry), reading)
        except (Unreadable, *MISREAD):
            # The turn of a span that becomes a dead letter must not pass on its other spans.
            if trace_id := self.trace_id(entry):
                text = "A span is nested too deep." if is_too_deep(entry) else as_text(entry)
                reading.results.append(unread_span(trace_id, text, reading.received_at))
            raise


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
