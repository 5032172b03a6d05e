"""The spans of Logfire's own instrumentation of the providers' SDKs."""

from ..values import decoded
from .recorded import RawSpan, Recorded


def read(span: RawSpan) -> Recorded | None:
    given = span.attributes
    request = decoded(given.get("request_data"))
    if not isinstance(request, dict) or "messages" not in request:
        return None
    reply = given.get("response_data")
    if isinstance(body := decoded(reply), dict):
        reply = body.get("combined_chunk_content", reply)
    return Recorded("model", request, output=reply)
