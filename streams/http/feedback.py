"""Reads the body of `POST /v1/feedback`. Intake masks it, as it does for every Kafka client."""

from ...graders.masking import Masker
from ...schemas import jsontext
from ...schemas.errors import Unreadable
from ...schemas.feedback import checked_request
from ..kafka.publisher import ProducerRecord
from ..kafka.sending import SendBuffer

PATH = "/v1/feedback"
_ENTRIES_MAX = 10_000


def read_feedback(body: bytes) -> SendBuffer:
    """One entry or a list. A bad entry refuses them all, so the client can simply send it again."""
    sent, mask = jsontext.parse_record(body), Masker().value
    entries = sent if isinstance(sent, list) else [sent]
    if len(entries) > _ENTRIES_MAX:
        raise Unreadable("past_limit", f"it has more than {_ENTRIES_MAX:,} entries")
    buffer = SendBuffer(size_bytes=len(body))
    for number, entry in enumerate(entries):
        try:
            key = jsontext.digest(str(checked_request(entry, mask).ref))
        except Unreadable as problem:
            place = f"[{number}]: " if entries is sent else ""
            raise Unreadable(problem.cause, f"{place}{problem}") from None
        # A copy, since orjson's bytes keep a buffer many times their length.
        buffer.feedback.append(ProducerRecord(key, memoryview(jsontext.dumps(entry)).tobytes()))
    return buffer
