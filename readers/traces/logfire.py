"""The spans of Logfire's own instrumentation of the providers' SDKs."""

from ..values import decoded
from .recorded import RawSpan, Recorded


def read(span: RawSpan) -> Recorded | None:
    given = span.attributes
    request = decoded(given.get("request_data"))
    if not isinstance(request, dict) or "messages" not in request:
        return None
    reply = given.get("response_data")
    is_streamed = isinstance(body := decoded(reply), dict) and "combined_chunk_content" in body
    return Recorded(
        "model", request, output=body["combined_chunk_content"] if is_streamed else reply
    )
