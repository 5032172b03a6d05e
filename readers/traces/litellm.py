"""LiteLLM's `otel` callback, which mixes two conventions and has its own names for a call."""

from ...schemas.jsontext import as_text
from .recorded import RawSpan, Recorded

REDACTED = "redacted-by-litellm"
CHAT_CALLS = ("completion", "responses", "messages", "generate_content")


def read(span: RawSpan) -> Recorded | None:
    call_type = as_text(span.attributes.get("llm.request.type") or "")
    if call_type.endswith(CHAT_CALLS):
        return Recorded("model")
    return Recorded("other") if call_type.endswith(("embedding", "rerank")) else None
